//! Finds host code in executables and libraries, so that a host debugger starts only for a place that has some.
//!
//! nvcc gives each kernel and device function a host function of the same name and lines. Those don't count.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use debuginfo::DebugInfo;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSymbol, SymbolKind};
use sources::Sources;

use crate::source::is_same_file;
use crate::{CodeLocation, LocationSpec, SourceLine, read_source};

/// The files that a process has mapped as code.
pub(crate) fn code_of(process: i32) -> Vec<(Range<u64>, PathBuf)> {
    let maps = std::fs::read(format!("/proc/{process}/maps")).unwrap_or_default();
    let mapping = |line: &[u8]| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
        let path = fields.next().filter(|rights| rights.contains(&b'x')).and(fields.nth(3))?.trim_ascii();
        let path: &std::ffi::OsStr = std::os::unix::ffi::OsStrExt::from_bytes(path);
        Some((u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?, path.into()))
    };
    maps.split(|&byte| byte == b'\n').filter_map(mapping).collect()
}

/// Whether a device function is declared for the host too.
pub(super) fn is_for_both(sources: &Sources, heading: &SourceLine) -> bool {
    let text = read_source(sources, &heading.file).unwrap_or_default();
    let mut own = Vec::from_iter(text.lines().take(heading.line as usize)).into_iter().rev();
    let (last, before) = (own.next(), own.next().filter(|line| !line.contains([';', '{', '}'])));
    last.into_iter().chain(before).any(|line| line.contains("__host__"))
}

/// Host code at a place.
#[derive(Debug, Clone)]
pub(crate) struct HostSite {
    pub(super) binary: PathBuf,
    /// The place, with its file and line as the binary has them.
    pub(super) place: LocationSpec,
}

pub(super) struct Binary {
    path: PathBuf,
    lines: Loader,
    bytes: Vec<u8>,
    /// Its debug file, if it is stripped.
    symbols: Option<Vec<u8>>,
    device: OnceCell<Vec<DebugInfo>>,
    is_program: bool,
    sources: Sources,
}

impl Binary {
    /// A library counts only if it has lines: a kernel that is yet to be compiled may well share its name
    /// with something in the C library.
    pub fn open(sources: &Sources, path: &Path, is_program: bool) -> Option<Binary> {
        // The system's libraries may have debug files, and still aren't the user's.
        let is_users =
            is_program || !["/usr/lib", "/lib", "/usr/lib64", "/lib64"].iter().any(|it| path.starts_with(it));
        let separate = is_users.then(|| debugfile::of(path)).flatten();
        let lines = Loader::new(separate.as_deref().unwrap_or(path)).ok()?;
        let counts = is_program || lines.get_section_range(b".debug_line").is_some();
        let bytes = counts.then(|| std::fs::read(path).ok())??;
        let symbols = separate.and_then(|file| std::fs::read(file).ok());
        Some(Binary {
            sources: sources.clone(),
            path: path.to_owned(),
            lines,
            bytes,
            symbols,
            device: OnceCell::new(),
            is_program,
        })
    }

    pub fn has_lines(&self) -> bool {
        self.rows(1..u64::MAX).next().is_some()
    }

    pub fn device_code(&self) -> Vec<&DebugInfo> {
        // The host has the same stand-ins for every architecture's code, so any will do.
        self.device.get_or_init(|| engine::debug_info_in(&self.bytes)).iter().collect()
    }

    fn stands_for_device_code(&self, symbol: &str) -> bool {
        let (modules, place) =
            (self.device_code(), LocationSpec::Function { file: None, name: debuginfo::demangle(symbol) });
        let site = place.sites(&self.sources, &modules).ok().and_then(|sites| sites.first().copied());
        // GCC's functions are real on both sides, and its libraries' names say nothing of the host's.
        let is_gccs = modules.iter().any(|info| info.has_constructs());
        let site = site.filter(|_| !is_gccs || symbol.contains("._omp_fn."));
        symbol.contains("__device_stub_")
            || site.is_some_and(|site| {
                !crate::frame::heading(&modules, site).is_some_and(|at| is_for_both(&self.sources, &at))
            })
    }

    fn rows(&self, range: Range<u64>) -> impl Iterator<Item = (u64, &str, u32)> {
        let rows = self.lines.find_location_range(range.start, range.end).into_iter().flatten();
        rows.filter_map(|(address, _, at)| Some((address, at.file?, at.line.filter(|&line| line > 0)?)))
    }

    pub fn find(&self, place: &LocationSpec) -> Option<(HostSite, CodeLocation)> {
        let (symbol, address, line) = match place {
            LocationSpec::Function { file, name } => self.function(file.as_deref(), name)?,
            LocationSpec::Line { file, line } => self.line(file.as_ref()?, *line)?,
            LocationSpec::Address(_) => return None,
        };
        let place = match (place, line) {
            (LocationSpec::Line { .. }, Some((file, line))) => {
                LocationSpec::Line { file: Some(file.to_owned()), line }
            }
            _ => place.clone(),
        };
        let location = CodeLocation {
            symbol,
            source: line
                .map(|(file, line)| SourceLine { file: device::restore_name(&self.sources, file), line }),
            ptx_line: address as u32,
            module: self.path.display().to_string(),
        };
        Some((HostSite { binary: self.path.clone(), place }, location))
    }

    /// A function that the program only imports counts too, at no address.
    fn function(&self, file: Option<&str>, name: &str) -> Option<Found<'_>> {
        let elf = ElfFile64::<Endianness>::parse(&*self.bytes).ok()?;
        let full = ElfFile64::<Endianness>::parse(&**self.symbols.as_ref().unwrap_or(&self.bytes)).ok()?;
        let functions =
            full.symbols().chain(elf.dynamic_symbols()).filter(|symbol| symbol.kind() == SymbolKind::Text);
        functions.filter(|function| self.is_program || function.is_definition()).find_map(|function| {
            let symbol = function.name().ok().filter(|symbol| debuginfo::name_matches(name, symbol))?;
            // As GDB does, take the second row for the end of the prologue.
            let mut rows = self.rows(function.address()..function.address() + function.size());
            let row = rows.next().map(|first| rows.find(|row| row.1 == first.1).unwrap_or(first));
            let is_in_file = file.is_none_or(|file| {
                row.is_some_and(|row| {
                    is_same_file(&self.sources, file, &device::restore_name(&self.sources, row.1))
                })
            });
            (is_in_file && !self.stands_for_device_code(symbol)).then(|| {
                (
                    symbol.to_owned(),
                    row.map_or(function.address(), |row| row.0),
                    row.map(|row| (row.1, row.2)),
                )
            })
        })
    }

    fn line(&self, wanted: &str, from: u32) -> Option<Found<'_>> {
        let mut verdicts = HashMap::new();
        let is_wanted = |&(_, file, line): &(u64, _, u32)| {
            line >= from
                && *verdicts.entry(file).or_insert_with(|| {
                    is_same_file(&self.sources, wanted, &device::restore_name(&self.sources, file))
                })
        };
        let (address, file, line) =
            self.rows(1..u64::MAX).filter(is_wanted).min_by_key(|&(address, _, line)| (line, address))?;
        let innermost =
            self.lines.find_frames(address).ok().and_then(|mut frames| frames.next().ok()??.function);
        let inlined = innermost.as_ref().and_then(|function| function.raw_name().ok());
        let symbol =
            inlined.as_deref().filter(|name| name.starts_with("_Z")).or(self.lines.find_symbol(address))?;
        (!self.stands_for_device_code(symbol)).then(|| (symbol.to_owned(), address, Some((file, line))))
    }
}

/// A function's symbol, an address in it, and that address's file and line.
type Found<'a> = (String, u64, Option<(&'a str, u32)>);
