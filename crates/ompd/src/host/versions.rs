//! Tells a loaded libgomp's release by the symbol versions in its ELF image.

use crate::layout::{RELEASES, Release, VERSIONS_BEFORE};
use crate::tool::Memory;

const PAGE: u64 = 4096;
/// libgomp's code ends within a hundred pages of its header.
const MOST_PAGES: u64 = 256;
const MOST_ENTRIES: u64 = 128;

/// The start of a 64-bit little-endian file.
const MAGIC: [u8; 6] = *b"\x7fELF\x02\x01";
const EM_X86_64: u32 = 62;
const PT_DYNAMIC: u32 = 2;
const DT_STRTAB: u64 = 5;
const DT_VERDEF: u64 = 0x6fff_fffc;
const DT_VERDEFNUM: u64 = 0x6fff_fffd;

/// That of the library which has code at `inside`. A version too many or too few makes it unknown.
pub fn release(memory: &Memory, inside: u64) -> Option<&'static Release> {
    let mut pages = (0..MOST_PAGES).map_while(|back| (inside & !(PAGE - 1)).checked_sub(back * PAGE));
    let base = pages.find(|&page| memory.bytes(memory.at(page, 0)) == Ok(MAGIC))?;
    let dynamic = dynamic_section(memory, base)?;
    let entry = |wanted| {
        let tags = (0..MOST_ENTRIES).map_while(|index| memory.pointer(dynamic, 16 * index).ok());
        let index = tags.take_while(|&tag| tag != 0).position(|tag| tag == wanted)?;
        memory.pointer(dynamic, 16 * index as u64 + 8).ok()
    };
    // The loader relocates some entries and not others.
    let address = |tag| entry(tag).map(|value| if value < base { value.wrapping_add(base) } else { value });
    let (strings, definitions, count) = (address(DT_STRTAB)?, address(DT_VERDEF)?, entry(DT_VERDEFNUM)?);
    let next = |&at: &u64| Some(at.wrapping_add(memory.word(at, 16).ok()?.into()));
    let name_of = |definition| {
        let name = memory.word(definition, memory.word(definition, 12).ok()?.into()).ok()?;
        Some(strings.wrapping_add(name.into()))
    };
    let mut expected = VERSIONS_BEFORE;
    let release = RELEASES.iter().find(|release| {
        expected += release.adds.len();
        expected as u64 == count
    })?;
    let names = || core::iter::successors(Some(definitions), next).take(expected).filter_map(name_of);
    release.adds.iter().all(|wanted| names().any(|name| memory.has_string(name, wanted))).then_some(release)
}

fn dynamic_section(memory: &Memory, base: u64) -> Option<u64> {
    let half = |offset| memory.word(base, offset).ok().map(|word| word & 0xffff);
    half(18).filter(|&machine| machine == EM_X86_64)?;
    let headers = base.wrapping_add(memory.pointer(base, 32).ok()?);
    let mut offsets = (0..MOST_ENTRIES.min(half(56)?.into())).map(|index| 56 * index);
    let offset = offsets.find(|&offset| memory.word(headers, offset) == Ok(PT_DYNAMIC))?;
    Some(base.wrapping_add(memory.pointer(headers, offset + 16).ok()?))
}
