//! Device code in the host's executables, shared libraries, objects and static archives.

use std::collections::{HashMap, HashSet};

use memchr::{memchr, memmem};
use object::read::archive::ArchiveFile;
use object::read::elf::{ElfFile64, ElfSection64};
use object::{LittleEndian, Object, ObjectKind, ObjectSection};

use super::fatbin::field;
use super::{Found, LoadProblem, Search};

const FATBINS: &str = ".nv_fatbin";
/// With `-rdc=true` each unit's fatbin is here, and the linked one in `FATBINS` has no PTX.
const RELOCATABLE_FATBINS: &str = "__nv_relfatbin";
/// The `__fatBinC_Wrapper_t`s of CUDA's `fatbinary_section.h`: magic, version, and two pointers.
const WRAPPERS: &str = ".nvFatBinSegment";
const WRAPPER_BYTES: usize = 24;
const LINKED_WRAPPER_VERSION: usize = 2;
/// GCC's offloading stores each module as a C string that starts like this.
const GCC_MODULE_START: &[u8] = b"// BEGIN PREAMBLE\n";

type Elf<'a> = ElfFile64<'a, LittleEndian>;

pub(super) fn is_elf(bytes: &[u8]) -> bool {
    // The class and byte order follow the magic number.
    bytes.starts_with(b"\x7fELF\x02\x01")
}

pub(super) fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(b"!<arch>\n")
}

pub(super) fn parse_elf<'a>(bytes: &'a [u8], what: &'static str) -> Result<Elf<'a>, LoadProblem> {
    Elf::parse(bytes).map_err(|error| {
        let table_end = |offset, entry_size, count| {
            field(bytes, offset, 8)?.checked_add(field(bytes, entry_size, 2)? * field(bytes, count, 2)?)
        };
        match (table_end(32, 54, 56), table_end(40, 58, 60)) {
            (Some(segments), Some(sections)) if segments.max(sections) <= bytes.len() => {
                LoadProblem::Damaged(format!("the {what} is damaged: {error}"))
            }
            _ => LoadProblem::CutOff(what),
        }
    })
}

pub(super) fn section_data<'a>(
    section: &ElfSection64<'a, '_, LittleEndian>,
    what: &'static str,
) -> Result<&'a [u8], LoadProblem> {
    section.data().map_err(|_| LoadProblem::CutOff(what))
}

/// The addresses of the fatbins that the device linker made from relocatable units.
fn linked_fatbins(file: &Elf) -> HashSet<u64> {
    // The units of `nvcc -dlink`'s object are in other objects.
    let has_units =
        file.section_by_name(RELOCATABLE_FATBINS).is_some() || file.kind() == ObjectKind::Relocatable;
    let Some(wrappers) = file.section_by_name(WRAPPERS).filter(|_| has_units) else { return HashSet::new() };
    let mut pointers = HashMap::new();
    let contents = wrappers.data().unwrap_or_default();
    for (wrapper, offset) in contents.chunks_exact(WRAPPER_BYTES).zip((8..).step_by(WRAPPER_BYTES)) {
        if field(wrapper, 4, 4) == Some(LINKED_WRAPPER_VERSION) {
            pointers
                .insert(wrappers.address().wrapping_add(offset), field(wrapper, 8, 8).unwrap_or(0) as u64);
        }
    }
    // Some linkers leave a position-independent pointer to its relocation.
    for (address, relocation) in file.dynamic_relocations().into_iter().flatten() {
        if let Some(pointer @ 0) = pointers.get_mut(&address) {
            *pointer = relocation.addend() as u64;
        }
    }
    pointers.into_values().collect()
}

impl Search {
    pub(super) fn host_file(&mut self, bytes: &[u8]) -> Found {
        const WHAT: &str = "ELF file";
        let file = parse_elf(bytes, WHAT)?;
        let linked = linked_fatbins(&file);
        let units_before = self.units.len();
        for section in file.sections() {
            match section.name().unwrap_or_default() {
                FATBINS => {
                    let is_linked = |offset| linked.contains(&section.address().wrapping_add(offset as u64));
                    self.fatbins(section_data(&section, WHAT)?, is_linked)?;
                }
                RELOCATABLE_FATBINS => self.fatbins(section_data(&section, WHAT)?, |_| false)?,
                ".rodata" => self.gcc_modules(section_data(&section, WHAT)?)?,
                _ => {}
            }
        }
        if self.units.len() == units_before { Err(LoadProblem::NoDeviceCode) } else { Ok(()) }
    }

    fn gcc_modules(&mut self, mut data: &[u8]) -> Found {
        while let Some(start) = memmem::find(data, GCC_MODULE_START) {
            let text;
            (text, data) = data[start..].split_at(memchr(0, &data[start..]).unwrap_or(data.len() - start));
            if text[GCC_MODULE_START.len()..].trim_ascii_start().starts_with(b".version") {
                let text = self.copy(text)?;
                self.add_ptx(text, None)?;
            }
        }
        Ok(())
    }

    pub(super) fn archive(&mut self, bytes: &[u8]) -> Found {
        let unreadable = |error| LoadProblem::Damaged(format!("the archive is cut off or damaged: {error}"));
        let archive = self.name.clone();
        for member in ArchiveFile::parse(bytes).map_err(unreadable)?.members() {
            let member = member.map_err(unreadable)?;
            let contents = member.data(bytes).map_err(|_| LoadProblem::CutOff("archive"))?;
            self.name = format!("{archive}({})", String::from_utf8_lossy(member.name()));
            match self.file(contents) {
                Ok(()) | Err(LoadProblem::NoDeviceCode | LoadProblem::Unrecognized) => {}
                Err(problem) => return Err(problem),
            }
            self.name.clone_from(&archive);
        }
        if self.units.is_empty() { Err(LoadProblem::NoDeviceCode) } else { Ok(()) }
    }
}
