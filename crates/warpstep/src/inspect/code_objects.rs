//! What `inspect` says about AMD's code objects.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use codeobject::{ArgumentKind, CodeObject, Error, SymbolKind};
use protocol::AmdGpu;

use super::inventory::{
    FunctionEntry, KernelEntry, Location, ModuleEntry, ParameterEntry, Resources, Symbol, UnsupportedEntry,
    VariableEntry,
};

/// A translation unit's code for one target.
pub struct Unit {
    pub object: Arc<CodeObject>,
    other_targets: Vec<String>,
}

/// What a run would load from each of a file's bundles. Empty if the file has no code of AMD's.
pub fn units(name: &str, file: &[u8], asked: Option<AmdGpu>) -> Result<Vec<Unit>> {
    let bundles = match codeobject::bundles(file) {
        // The search for PTX says what is wrong with a host's file.
        Err(Error::Unrecognized | Error::Damaged("ELF file" | "archive", _) | Error::CutOff("ELF file")) => {
            Vec::new()
        }
        found => found.context(name.to_owned())?,
    };
    let unit = |(number, bundle): (usize, &codeobject::Bundle)| {
        let name = if bundles.len() > 1 { format!("{name}[{number}]") } else { name.to_owned() };
        let mut targets = Vec::from_iter(bundle.entries.iter().map(|entry| entry.processor.clone()));
        let gpu = asked.or_else(|| AmdGpu::first(|gpu| bundle.entry_for(gpu).is_some()));
        let Some(entry) = gpu.and_then(|gpu| bundle.entry_for(gpu.name())) else {
            bail!("{name}: {}", AmdGpu::no_code(&targets, asked));
        };
        targets.retain(|target| *target != entry.processor);
        let object = CodeObject::parse(name.clone(), bundle.contents(entry).to_vec()).context(name)?;
        Ok(Unit { object: Arc::new(object), other_targets: targets })
    };
    (1..).zip(&bundles).map(unit).collect()
}

fn kernel_entry(kernel: &codeobject::Kernel) -> KernelEntry {
    let codeobject::Kernel { descriptor, metadata, .. } = kernel;
    let parameters =
        metadata.arguments.iter().filter(|it| !it.kind.is_hidden()).map(|argument| ParameterEntry {
            name: argument.name.clone().unwrap_or_default(),
            r#type: if argument.kind == ArgumentKind::GlobalBuffer { "pointer" } else { "value" }.to_owned(),
            offset: argument.offset.into(),
            size: argument.size.into(),
            align: None,
        });
    KernelEntry {
        symbol: Symbol::new(&metadata.name),
        parameters: parameters.collect(),
        max_threads: Some([metadata.max_workgroup_size, 1, 1]),
        required_threads: metadata.required_workgroup_size,
        resources: Some(Resources {
            wave_size: descriptor.wave_size(),
            scalar_registers: metadata.scalar_registers,
            vector_registers: metadata.vector_registers,
            shared: descriptor.group_segment_bytes,
            scratch: descriptor.private_segment_bytes,
        }),
    }
}

/// A managed variable `x` is a pointer of that name, and its value in `x.managed`.
fn variables(object: &CodeObject) -> BTreeMap<&'static str, Vec<VariableEntry>> {
    let mut spaces =
        BTreeMap::from(["global", "constant", "shared", "local"].map(|space| (space, Vec::new())));
    for symbol in object.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Variable) {
        if symbol.name.starts_with("__hip_cuid_")
            || object.symbol(&format!("{}.managed", symbol.name)).is_some()
        {
            continue;
        }
        let is_writable = object.segment(symbol.address, symbol.size).is_some_and(|it| it.is_writable);
        let managed = symbol.name.strip_suffix(".managed");
        spaces.entry(if is_writable { "global" } else { "constant" }).or_default().push(VariableEntry {
            symbol: Symbol::new(managed.unwrap_or(&symbol.name)),
            r#type: None,
            size: symbol.size,
            align: None,
            external: false,
            managed: managed.is_some(),
            function: None,
        });
    }
    spaces
}

impl Unit {
    pub fn entry(self, number: usize, warnings: &mut Vec<String>) -> ModuleEntry {
        let Unit { object, other_targets } = self;
        let info = engine::code_object_debug_info(object.clone());
        let module = info.module();
        let cannot_run = engine::unsupported_in(&object).unwrap_or_else(|error| {
            warnings
                .push(format!("module {number} can't run, so its instructions were not checked: {error}"));
            Vec::new()
        });
        let indices: BTreeMap<&str, usize> =
            module.functions().iter().map(|it| it.name.as_str()).zip(0..).collect();
        let locate = |engine::Unsupported { function, line, opcode, reason }| {
            let frames = indices.get(function.as_str()).and_then(|&index| {
                let statement =
                    (0..).map_while(|it| info.instruction(index, it)).position(|it| it.line == line)?;
                Some(info.frames_at(index, statement))
            });
            let locations =
                frames.into_iter().flatten().map(|it| Location { file: it.file, line: it.line }).collect();
            let ptx_text = module.line(line).unwrap_or_default();
            UnsupportedEntry { opcode, reason, function, ptx_line: line, ptx_text, locations }
        };
        let functions = module.functions().iter().filter(|function| !function.is_kernel);
        ModuleEntry {
            number,
            name: object.name.clone(),
            ptx_version: None,
            code_object_version: Some(object.version),
            target: object.processor.clone(),
            target_options: Vec::new(),
            other_targets,
            address_size: 64,
            kernels: object.kernels.iter().map(kernel_entry).collect(),
            functions: functions
                .map(|it| FunctionEntry { symbol: Symbol::new(&it.name), external: false })
                .collect(),
            variables: variables(&object),
            source_files: module.files().values().cloned().collect(),
            unsupported: cannot_run.into_iter().map(locate).collect(),
        }
    }

    /// Each instruction, after its address.
    pub fn disassemble(&self, out: &mut impl Write) -> io::Result<()> {
        let info = engine::code_object_debug_info(self.object.clone());
        for (function, symbol) in info.module().functions().iter().enumerate() {
            writeln!(out, "{}:", crate::report::printable(&symbol.name))?;
            for (index, instruction) in (0..).map_while(|it| info.instruction(function, it)).enumerate() {
                writeln!(out, "  {:#x}  {}", instruction.line, info.module().listing(function, index))?;
            }
        }
        Ok(())
    }
}
