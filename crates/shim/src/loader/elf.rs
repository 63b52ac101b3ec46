//! Reads the symbols of a binary from its file.

use std::fs::File;
use std::path::Path;

use memmap2::Mmap;
use object::Endianness;
use object::elf::{FileHeader64, SHT_DYNSYM, SHT_SYMTAB, STT_FUNC};
use object::read::elf::{FileHeader, Sym};

/// Only a whole runtime has both, unlike a library that wraps a few of its functions.
pub const RUNTIME_MARKS: [&[u8]; 2] = [b"__cudaRegisterFatBinary", b"cudaGetExportTable"];

pub fn contains(bytes: &[u8], part: &[u8]) -> bool {
    // SAFETY: both are live slices.
    !unsafe { libc::memmem(bytes.as_ptr().cast(), bytes.len(), part.as_ptr().cast(), part.len()) }.is_null()
}

pub fn map_file(path: &Path) -> Option<Mmap> {
    // SAFETY: the loader has this file mapped already, so a change to it would wreck the process anyway.
    unsafe { Mmap::map(&File::open(path).ok()?) }.ok()
}

/// The functions that a file defines, with those that it doesn't export.
pub fn all_functions(file: &[u8]) -> Option<Vec<(u64, &[u8])>> {
    defined_functions(file, false)
}

fn defined_functions(file: &[u8], are_exported: bool) -> Option<Vec<(u64, &[u8])>> {
    let header = FileHeader64::<Endianness>::parse(file).ok()?;
    let order = header.endian().ok()?;
    let sections = header.sections(order, file).ok()?;
    let symbols = sections.symbols(order, file, if are_exported { SHT_DYNSYM } else { SHT_SYMTAB }).ok()?;
    let defined = symbols.iter().filter(|symbol| symbol.st_type() == STT_FUNC && !symbol.is_undefined(order));
    let named = defined
        .filter_map(|symbol| Some((symbol.st_value(order), symbol.name(order, symbols.strings()).ok()?)));
    Some(named.collect())
}

/// The functions that a file defines, by address, if any might be CUDA's.
pub fn functions(file: &[u8], is_library: bool) -> Option<Vec<(u64, &[u8])>> {
    let mut functions = defined_functions(file, is_library)?;
    let is_runtime = RUNTIME_MARKS.iter().all(|mark| functions.iter().any(|(_, name)| name == mark));
    (is_library || is_runtime).then(|| {
        functions.sort_unstable_by_key(|&(address, _)| address);
        functions
    })
}
