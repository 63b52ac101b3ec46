//! `warpstep inspect`: what device code a file holds.

mod code_objects;
mod inventory;
mod listing;

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::num::NonZeroUsize;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use ptx::{Capability, LoadError, LoadProblem, Source};

use crate::recordings;
use crate::report::say;
use code_objects::Unit;
use inventory::{Inventory, ModuleEntry};

#[derive(clap::Args)]
pub struct InspectArgs {
    /// An executable, library, object, archive, fatbin, cubin, PTX file, offload bundle, code object or recording
    file: PathBuf,
    /// Write the listing as JSON
    #[arg(long)]
    json: bool,
    /// Write the device code itself instead of a listing
    #[arg(long, value_name = "FORMAT", conflicts_with = "json")]
    emit: Option<Format>,
    /// Only the Nth module, counted from 1
    #[arg(long, value_name = "N")]
    module: Option<NonZeroUsize>,
    #[command(flatten)]
    arch: crate::options::ArchOption,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Ptx,
    /// AMD's machine code, as text
    Asm,
    /// AMD's machine code, as an ELF file
    CodeObject,
}

enum Code {
    Ptx(Source),
    Amd(Unit),
}

pub fn inspect(args: InspectArgs) -> Result<u8> {
    let Some(file) = session::recordings::recognise(&args.file)? else {
        let name = args.file.to_string_lossy();
        let bytes = read(&args.file).with_context(|| format!("cannot read `{name}`"))?;
        if matches!(**bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            bail!("{name}: it is UTF-16, in which no driver takes PTX; save it as UTF-8");
        }
        let units = code_objects::units(&name, &bytes, args.arch.choice().amd_gpu)?;
        let (sources, warnings) = match sources(&name, &bytes, args.arch.choice().capability_for(&bytes)) {
            Err(_) if !units.is_empty() => Default::default(),
            found => found?,
        };
        return list(&args, (sources, units), warnings).map(|()| 0);
    };
    let recording = recordings::open(&args.file, file)?;
    let (sources, objects) = session::recordings::device_code(&recording)?;
    let units = objects.iter().map(|(name, bytes)| code_objects::units(name, bytes, None));
    let units: Vec<Unit> = units.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    say(&recordings::summary(&recording, units.first().map(|unit| unit.object.processor.as_str())));
    let cut = recordings::cut(&args.file, &recording).inspect(|cut| say(&format!("error: {cut}")));
    list(&args, (sources, units), Vec::new())?;
    Ok(if cut.is_some() { crate::failure::STATUS } else { 0 })
}

fn list(
    args: &InspectArgs,
    (sources, units): (Vec<Source>, Vec<Unit>),
    mut warnings: Vec<String>,
) -> Result<()> {
    let name = args.file.to_string_lossy();
    let all = sources.into_iter().map(Code::Ptx).chain(units.into_iter().map(Code::Amd));
    let mut chosen: Vec<(usize, Code)> = (1..).zip(all).collect();
    let count = chosen.len();
    if let Some(wanted) = args.module {
        chosen.retain(|(number, _)| *number == wanted.get());
        if chosen.is_empty() {
            bail!("{name}: there is no module {wanted}; the last is module {count}");
        }
    }
    let warn = |warnings: &[String]| warnings.iter().for_each(|warning| say(&format!("warning: {warning}")));

    if let Some(format) = args.emit {
        warn(&warnings);
        return emit(&name, format, chosen.into_iter().map(|(_, code)| code));
    }
    let modules = chosen.into_iter().map(|(number, code)| match code {
        Code::Ptx(source) => ModuleEntry::new(number, source, &mut warnings),
        Code::Amd(unit) => Ok(unit.entry(number, &mut warnings)),
    });
    let modules = modules.collect::<Result<_>>()?;
    warn(&warnings);
    let inventory = Inventory::new(&name, modules, warnings);
    to_stdout(|out| match args.json {
        true => serde_json::to_writer_pretty(&mut *out, &inventory)
            .map_err(Into::into)
            .and_then(|()| writeln!(out)),
        false => listing::write(&inventory, out),
    })
}

/// Maps a file, since device code is a small part of a large library. A pipe has to be read.
fn read(path: &Path) -> Result<Box<dyn Deref<Target = [u8]>>> {
    let file = File::open(path)?;
    // SAFETY: the bytes are only read, and parsed as untrusted input. If another process shortens
    // the file meanwhile, this one dies of SIGBUS, as the program in that file would.
    if let Ok(mapped) = unsafe { memmap2::Mmap::map(&file) }
        && !mapped.is_empty()
    {
        return Ok(Box::new(mapped));
    }
    let mut bytes = Vec::new();
    file.take(ptx::MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    match bytes.len() {
        0 => bail!("it is empty"),
        1..=ptx::MAX_TEXT_BYTES => Ok(Box::new(bytes)),
        _ => bail!("a stream may have at most 1 GiB; save it to a file first"),
    }
}

/// Every module, even one that is too new to run, and a warning for each kind of unit that won't run.
fn sources(name: &str, bytes: &[u8], device: Capability) -> Result<(Vec<Source>, Vec<String>), LoadError> {
    let (mut sources, mut problems) = (Vec::new(), Vec::<LoadError>::new());
    for mut unit in ptx::units(name, bytes, device)? {
        problems.extend(unit.problem.take().map(|problem| LoadError { name: unit.name.clone(), problem }));
        sources.extend(unit.into_source());
    }
    if sources.is_empty() {
        let problem = problems.pop().map_or(LoadProblem::NoDeviceCode, |last| last.problem);
        return Err(LoadError { name: name.to_owned(), problem });
    }
    problems.dedup();
    let warnings = problems.into_iter().map(|error| match error.problem {
        LoadProblem::MachineCodeOnly(_) => format!("part of {}: {}", error.name, error.problem),
        _ => error.to_string(),
    });
    Ok((sources, warnings.collect()))
}

fn emit(name: &str, format: Format, chosen: impl Iterator<Item = Code>) -> Result<()> {
    let (mut sources, mut units) = (Vec::new(), Vec::new());
    chosen.for_each(|code| match code {
        Code::Ptx(source) => sources.push(source),
        Code::Amd(unit) => units.push(unit),
    });
    match (format, &units[..]) {
        (Format::Ptx, [_, ..]) if sources.is_empty() => {
            bail!("{name}: it has AMD's machine code and no PTX; use `--emit asm` or `--emit code-object`")
        }
        (Format::Ptx, _) => emit_ptx(sources),
        (_, []) => bail!("{name}: it has none of AMD's machine code; use `--emit ptx`"),
        (Format::Asm, _) => to_stdout(|out| units.iter().try_for_each(|unit| unit.disassemble(out))),
        (Format::CodeObject, [unit]) => to_stdout(|out| out.write_all(unit.object.bytes())),
        (Format::CodeObject, _) => {
            bail!("{name}: it has {} code objects; choose one with `--module N`", units.len())
        }
    }
}

fn emit_ptx(sources: Vec<Source>) -> Result<()> {
    let texts: Vec<&[u8]> = sources.iter().map(|source| source.text.as_slice()).collect();
    if texts.len() > 1 {
        let count = texts.len();
        say(&format!(
            "writing {count} modules as one text; tools other than warpstep need one, from `--module N`"
        ));
    }
    to_stdout(|out| ptx::bundle(&texts, out))?;
    // Checked afterwards, so that the line in an error can be looked up in the output.
    for source in sources {
        let module = source.parse()?;
        (0..module.functions.len()).try_for_each(|function| module.body(function).map(drop))?;
    }
    Ok(())
}

fn to_stdout(write: impl FnOnce(&mut BufWriter<io::StdoutLock>) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}
