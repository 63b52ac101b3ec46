//! A code object: a shared ELF file of AMDGPU machine code, with its kernels and variables.

use std::collections::HashMap;
use std::ops::Range;

use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{
    LittleEndian, Object, ObjectKind, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget,
};

use crate::descriptor::Descriptor;
use crate::metadata::{Metadata, Note};
use crate::{Error, field, span};

const WHAT: &str = "code object";
const CUT_OFF: Error = Error::CutOff(WHAT);
const EM_AMDGPU: u64 = 224;
const ELFOSABI_AMDGPU_HSA: u8 = 64;
const PT_LOAD: u64 = 1;
const NT_AMDGPU_METADATA: u32 = 32;
const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_RELATIVE64: u32 = 13;
/// No address in an image is beyond this.
const MAX_ADDRESS: u64 = 1 << 40;

type Elf<'a> = ElfFile64<'a, LittleEndian>;

/// A part of the loaded image. Addresses here and below count from the image's start.
#[derive(Debug, Clone)]
pub struct Segment {
    pub address: u64,
    /// What the file doesn't have of it is zero.
    pub size: u64,
    pub is_writable: bool,
    pub is_executable: bool,
    stored: Range<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SymbolKind {
    /// A kernel's code, or a function's.
    Function,
    Variable,
    /// A kernel's `NAME.kd`.
    Descriptor,
}

/// A symbol that lies within one segment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Symbol {
    pub name: String,
    pub kind: SymbolKind,
    pub address: u64,
    pub size: u64,
    /// Whether the host can find it by name.
    pub is_global: bool,
}

/// The 8 bytes at `address` hold the loaded address of `target`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Relocation {
    pub address: u64,
    pub target: u64,
}

#[derive(Debug, Clone)]
pub struct Kernel {
    /// The address of its first instruction, which is in an executable segment.
    pub entry: u64,
    pub descriptor: Descriptor,
    pub metadata: Metadata,
}

#[derive(Debug)]
pub struct CodeObject {
    /// What to call it in messages.
    pub name: String,
    /// Such as `gfx942` or `gfx11-generic`.
    pub processor: String,
    /// 4 to 6.
    pub version: u8,
    /// In order of address, and apart.
    pub segments: Vec<Segment>,
    /// In order of address. A stripped file has only the global ones.
    pub symbols: Vec<Symbol>,
    pub relocations: Vec<Relocation>,
    pub kernels: Vec<Kernel>,
    /// For each section: its address, which is 0 unless it is loaded, and where it is in the file.
    sections: HashMap<String, (u64, Range<usize>)>,
    symbols_by_name: HashMap<String, usize>,
    kernels_by_name: HashMap<String, usize>,
    bytes: Vec<u8>,
}

pub fn is_code_object(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x7fELF\x02\x01") && field(bytes, 18, 2) == Some(EM_AMDGPU)
}

fn damaged(what: impl ToString) -> Error {
    Error::Damaged(WHAT, what.to_string())
}

/// The file and its version.
fn open(bytes: &[u8]) -> Result<(Elf<'_>, u8), Error> {
    if !is_code_object(bytes) {
        return Err(Error::Unrecognized);
    }
    let file = Elf::parse(bytes).map_err(|error| match field(bytes, 40, 8).zip(field(bytes, 60, 2)) {
        Some((table, count)) if span(bytes, table, count * 64).is_some() => damaged(error),
        _ => CUT_OFF,
    })?;
    let version = bytes[8].saturating_add(2);
    let refusal = if bytes[7] != ELFOSABI_AMDGPU_HSA {
        "the code object is for a graphics driver, not for HSA".into()
    } else if !(4..=6).contains(&version) {
        format!("the code object has version {version}, and warpstep reads 4 to 6")
    } else if file.kind() != ObjectKind::Dynamic {
        "the code object has not been linked".into()
    } else {
        return Ok((file, version));
    };
    Err(Error::Unsupported(refusal))
}

/// The processor, and all notes as one. A link of several objects keeps the note of each.
fn notes(file: &Elf) -> Result<(String, Note), Error> {
    let mut all = Note { kernels: Vec::new(), target: None };
    for header in file.elf_program_headers() {
        for note in header.notes(LittleEndian, file.data()).map_err(damaged)?.into_iter().flatten() {
            let note = note.map_err(damaged)?;
            if note.name() == b"AMDGPU" && note.n_type(LittleEndian).0 == NT_AMDGPU_METADATA {
                let Note { kernels, target } = Note::parse(note.desc())?;
                all.kernels.extend(kernels);
                all.target = all.target.or(target);
            }
        }
    }
    let target = all.target.as_deref().and_then(|target| target[target.find("gfx")?..].split(':').next());
    Ok((target.ok_or_else(|| damaged("it has no metadata that names its target"))?.to_owned(), all))
}

pub(crate) fn processor_of(bytes: &[u8]) -> Result<String, Error> {
    Ok(notes(&open(bytes)?.0)?.0)
}

fn segments(file: &Elf) -> Result<Vec<Segment>, Error> {
    let mut segments: Vec<Segment> = Vec::new();
    for header in file.elf_header().program_headers(LittleEndian, file.data()).map_err(damaged)? {
        let number = |offset, width| field(object::bytes_of(header), offset, width).unwrap_or(0);
        let (flags, address, stored, size) = (number(4, 4), number(16, 8), number(32, 8), number(40, 8));
        if number(0, 4) != PT_LOAD {
            continue;
        }
        let after = segments.last().map_or(0, |last| last.address + last.size);
        if address < after || stored > size || address.saturating_add(size) > MAX_ADDRESS {
            return Err(damaged("its segments overlap or are too large"));
        }
        let stored = span(file.data(), number(8, 8), stored).ok_or(CUT_OFF)?;
        segments.push(Segment {
            address,
            size,
            is_writable: flags & 2 != 0,
            is_executable: flags & 1 != 0,
            stored,
        });
    }
    Ok(segments)
}

fn symbols(file: &Elf) -> Result<Vec<Symbol>, Error> {
    let mut symbols = Vec::new();
    // Names may share their ends, so together they can be far longer than the file.
    let mut allowance = file.data().len().saturating_mul(16);
    for symbol in file.symbols().chain(file.dynamic_symbols()).filter(|it| it.section_index().is_some()) {
        let name = symbol.name().map_err(damaged)?;
        allowance = allowance.checked_sub(name.len()).ok_or_else(|| damaged("its symbols are too long"))?;
        let kind = match symbol.kind() {
            object::SymbolKind::Text => SymbolKind::Function,
            object::SymbolKind::Data if name.ends_with(".kd") => SymbolKind::Descriptor,
            object::SymbolKind::Data => SymbolKind::Variable,
            _ => continue,
        };
        let (address, size, is_global) = (symbol.address(), symbol.size(), symbol.is_global());
        symbols.push(Symbol { name: name.to_owned(), kind, address, size, is_global });
    }
    symbols.sort_by(|a, b| (a.address, &a.name).cmp(&(b.address, &b.name)));
    symbols.dedup_by(|a, b| (a.address, &a.name) == (b.address, &b.name));
    Ok(symbols)
}

fn relocations(file: &Elf) -> Result<Vec<Relocation>, Error> {
    let resolve = |(address, relocation): (u64, object::Relocation)| {
        let object::RelocationFlags::Elf { r_type } = relocation.flags() else {
            unreachable!("the file is ELF")
        };
        let base = match (r_type.0, relocation.target()) {
            (R_AMDGPU_RELATIVE64, _) => 0,
            (R_AMDGPU_ABS64, RelocationTarget::Symbol(index)) => {
                let table =
                    file.dynamic_symbol_table().ok_or_else(|| damaged("it has no dynamic symbols"))?;
                let symbol = table.symbol_by_index(index).map_err(damaged)?;
                if symbol.is_undefined() {
                    let name = symbol.name().map_err(damaged)?;
                    return Err(Error::Unsupported(format!(
                        "the code object uses {name}, but does not define it"
                    )));
                }
                symbol.address()
            }
            (other, _) => {
                return Err(Error::Unsupported(format!("the code object has a relocation of type {other}")));
            }
        };
        Ok(Relocation { address, target: base.wrapping_add_signed(relocation.addend()) })
    };
    file.dynamic_relocations().into_iter().flatten().map(resolve).collect()
}

impl CodeObject {
    pub fn parse(name: String, bytes: Vec<u8>) -> Result<CodeObject, Error> {
        let (file, version) = open(&bytes)?;
        let (processor, note) = notes(&file)?;
        let (segments, symbols, relocations) = (segments(&file)?, symbols(&file)?, relocations(&file)?);
        let sections = file.sections().filter_map(|section| {
            let (offset, size) = section.file_range()?;
            let name = section.name().ok().filter(|name| name.len() < 64)?;
            Some((name.to_owned(), (section.address(), span(&bytes, offset, size)?)))
        });
        let mut object = CodeObject {
            name,
            processor,
            version,
            segments,
            symbols_by_name: symbols.iter().map(|symbol| symbol.name.clone()).zip(0..).collect(),
            symbols,
            relocations,
            kernels: Vec::new(),
            kernels_by_name: note.kernels.iter().map(|kernel| kernel.name.clone()).zip(0..).collect(),
            sections: sections.collect(),
            bytes,
        };
        if let Some(symbol) = object.symbols.iter().find(|it| object.segment(it.address, it.size).is_none()) {
            return Err(damaged(format_args!("{} lies outside its segments", symbol.name)));
        }
        if object.relocations.iter().any(|it| object.segment(it.address, 8).is_none()) {
            return Err(damaged("a relocation lies outside its segments"));
        }
        object.kernels = note.kernels.into_iter().map(|it| object.describe(it)).collect::<Result<_, _>>()?;
        Ok(object)
    }

    fn describe(&self, metadata: Metadata) -> Result<Kernel, Error> {
        let found = self.symbol(&metadata.symbol).and_then(|symbol| {
            let descriptor = Descriptor::parse(self.stored(symbol.address, Descriptor::BYTES)?)?;
            let entry = symbol.address.wrapping_add_signed(descriptor.entry_offset);
            self.segment(entry, 4)?.is_executable.then_some((entry, descriptor))
        });
        let (entry, descriptor) =
            found.ok_or_else(|| damaged(format_args!("{} has no valid descriptor", metadata.name)))?;
        Ok(Kernel { entry, descriptor, metadata })
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The segment that holds all of these bytes.
    pub fn segment(&self, address: u64, size: u64) -> Option<&Segment> {
        let segment = self.segments[..self.segments.partition_point(|it| it.address <= address)].last()?;
        (address.checked_add(size)? <= segment.address + segment.size).then_some(segment)
    }

    /// What the file has of these bytes of the image, before relocation. The rest of them are zero.
    pub fn stored(&self, address: u64, size: u64) -> Option<&[u8]> {
        let segment = self.segment(address, size)?;
        let rest = self.bytes[segment.stored.clone()].get((address - segment.address) as usize..);
        Some(rest.map_or(&[], |rest| &rest[..rest.len().min(size as usize)]))
    }

    /// A section's address, which is 0 unless it is loaded, and its contents.
    pub fn section(&self, name: &str) -> Option<(u64, &[u8])> {
        self.sections.get(name).map(|(address, range)| (*address, &self.bytes[range.clone()]))
    }

    pub fn symbol(&self, name: &str) -> Option<&Symbol> {
        self.symbols_by_name.get(name).map(|&index| &self.symbols[index])
    }

    /// The symbol that an address is inside.
    pub fn symbol_at(&self, address: u64) -> Option<&Symbol> {
        let before = &self.symbols[..self.symbols.partition_point(|it| it.address <= address)];
        before.iter().rfind(|it| it.size > 0).filter(|it| address - it.address < it.size)
    }

    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.kernels_by_name.get(name).map(|&index| &self.kernels[index])
    }
}
