//! Makes exported or imported functions resolve to others, and leaves their own code callable.

use std::collections::BTreeMap;
use std::io;

use object::Endianness;
use object::elf::{FileHeader64, SHT_DYNSYM, STT_FUNC, Sym64};
use object::read::elf::{FileHeader, Rela, SectionHeader, Sym};

use super::elf;
use super::objects::{self, Object};
use crate::ffi::host_memory;

/// A function in a library's table of dynamic symbols. The addresses are the file's.
pub struct Export<'a> {
    pub name: &'a [u8],
    pub address: u64,
    /// Where the table holds `address`.
    entry: u64,
}

pub fn exports(file: &[u8]) -> Option<Vec<Export<'_>>> {
    let header = FileHeader64::<Endianness>::parse(file).ok()?;
    let order = header.endian().ok()?;
    let sections = header.sections(order, file).ok()?;
    let symbols = sections.symbols(order, file, SHT_DYNSYM).ok()?;
    let table = sections.section(symbols.section()).ok()?.sh_addr(order);
    let entries = (table + std::mem::offset_of!(Sym64<Endianness>, st_value) as u64..)
        .step_by(size_of::<Sym64<Endianness>>());
    let defined =
        symbols.iter().zip(entries).filter(|(it, _)| it.st_type() == STT_FUNC && !it.is_undefined(order));
    let export = |(symbol, entry): (&Sym64<Endianness>, u64)| {
        Some(Export {
            name: symbol.name(order, symbols.strings()).ok()?,
            address: symbol.st_value(order),
            entry,
        })
    };
    Some(defined.filter_map(export).collect())
}

/// Gives these exports of the library at `bias` new addresses, for `dlsym` and for all that import them.
pub fn redirect(bias: u64, changes: &[(&Export, u64)]) -> io::Result<()> {
    let Some((first, _)) = changes.first() else { return Ok(()) };
    let shared =
        |(export, _): &(&Export, u64)| export.name.iter().zip(first.name).take_while(|(a, b)| a == b).count();
    let prefix = &first.name[..changes.iter().map(shared).min().unwrap_or(0)];
    let by_address: BTreeMap<u64, u64> =
        changes.iter().map(|(export, to)| (bias + export.address, *to)).collect();
    let mut result = Ok(());
    objects::for_each(|object| {
        let mut words = Vec::new();
        if object.bias == bias {
            words.extend(changes.iter().map(|(export, to)| (bias + export.entry, to.wrapping_sub(bias))));
        } else if elf::contains(object.dynamic_strings(), prefix) {
            // What was loaded along with the library may be bound to it already.
            words.extend(
                object.relocated_words().filter_map(|(at, value)| Some((at, *by_address.get(&value)?))),
            );
        }
        if result.is_ok() {
            result = words.into_iter().try_for_each(|(at, value)| overwrite(object, at, value));
        }
    });
    result
}

/// A word that the loader fills with another object's function. The address is the file's.
struct Import<'a> {
    word: u64,
    name: &'a [u8],
    version: Option<&'a [u8]>,
}

fn imports(file: &[u8]) -> object::Result<Vec<Import<'_>>> {
    let header = FileHeader64::<Endianness>::parse(file)?;
    let order = header.endian()?;
    let sections = header.sections(order, file)?;
    let symbols = sections.symbols(order, file, SHT_DYNSYM)?;
    let versions = sections.versions(order, file)?.unwrap_or_default();
    let mut imports = Vec::new();
    for section in sections.iter() {
        let table = section.rela(order, file)?.filter(|&(_, link)| link == symbols.section());
        for relocation in table.into_iter().flat_map(|(relocations, _)| relocations) {
            let Some(index) = relocation.symbol(order, false) else { continue };
            let symbol = symbols.symbol(index)?;
            if symbol.is_undefined(order) && relocation.r_addend(order) == 0 {
                imports.push(Import {
                    word: relocation.r_offset(order),
                    name: symbol.name(order, symbols.strings())?,
                    version: versions
                        .version(versions.version_index(order, index).index())?
                        .map(|it| it.name()),
                });
            }
        }
    }
    Ok(imports)
}

/// Binds each import of the object at `bias` to what `choose` gives, if anything, for its name and version.
pub fn rebind(
    file: &[u8],
    bias: u64,
    choose: impl Fn(&[u8], Option<&[u8]>) -> Option<u64>,
) -> io::Result<()> {
    let imports = imports(file).map_err(|error| io::Error::other(error.to_string()))?;
    let words: Vec<_> =
        imports.iter().filter_map(|it| Some((it.word, choose(it.name, it.version)?))).collect();
    let mut result = Ok(());
    objects::for_each(|object| {
        if object.bias == bias {
            result = words.iter().try_for_each(|&(word, value)| overwrite(object, bias + word, value));
        }
    });
    result
}

fn overwrite(object: &Object, at: u64, value: u64) -> io::Result<()> {
    let protection =
        object.protection(at).filter(|_| at.is_multiple_of(8)).ok_or(io::ErrorKind::InvalidData)?;
    let page = rustix::param::page_size();
    let protect = |protection| {
        // SAFETY: the page is the object's, and keeps all the rights that its segment has.
        let is_done =
            unsafe { libc::mprotect(host_memory(at - at % page as u64).cast(), page, protection) } == 0;
        if is_done { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    protect(protection | libc::PROT_WRITE)?;
    // SAFETY: the word is aligned and now writable, and holds a function's address before and after.
    unsafe { host_memory(at).cast::<u64>().write_volatile(value) };
    protect(protection)
}
