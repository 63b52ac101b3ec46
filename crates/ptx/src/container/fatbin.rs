//! Fatbins: one translation unit's device code in several forms, each perhaps compressed.
//!
//! All fields are little-endian. A fatbin is a header and a run of entries:
//!
//! | offset | fatbin header       | entry header                          |
//! |--------|---------------------|---------------------------------------|
//! | 0      | u32 magic           | u16 kind                              |
//! | 4      | u16 version         | u32 header size                       |
//! | 6      | u16 header size     |                                       |
//! | 8      | u64 size of entries | u64 payload size, with padding        |
//! | 16     |                     | u32 compressed size                   |
//! | 20     |                     | u32 offset of the options' place      |
//! | 28     |                     | u32 compute capability                |
//! | 40     |                     | u64 flags                             |
//! | 56     |                     | u64 decompressed size                 |
//!
//! The options are those for ptxas, as text in the entry's header. Their place is a u32 offset and a u32 size.

use std::cmp::Reverse;

use super::{Capability, Found, LoadProblem, MachineCode, Registers, Search};

const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
const HEADER_BYTES: usize = 16;
const ENTRY_HEADER_BYTES: usize = 48;
const KIND_PTX: usize = 1;
const KIND_CUBIN: usize = 2;
const FLAG_LZ4: usize = 0x2000;
const FLAG_ZSTD: usize = 0x8000;
/// Marks code for a target such as `sm_90a`.
const FLAG_SPECIFIC: usize = 0x10_0000;
const NEWEST_DEVICE: Capability = Capability(90);

pub(super) fn is_fatbin(bytes: &[u8]) -> bool {
    !bytes.is_empty() && MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())])
}

/// The field of `width` bytes at `offset`.
pub(super) fn field(bytes: &[u8], offset: usize, width: usize) -> Option<usize> {
    let field = bytes.get(offset..offset + width)?;
    Some(field.iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte)))
}

fn damaged(what: &str) -> LoadProblem {
    LoadProblem::Damaged(format!("the fatbin is damaged: {what}"))
}

struct Entry<'a> {
    kind: usize,
    capability: Capability,
    flags: usize,
    compressed_size: usize,
    decompressed_size: usize,
    options: &'a [u8],
    payload: &'a [u8],
}

impl<'a> Entry<'a> {
    /// Takes an entry off the front of `bytes`.
    fn split_off(bytes: &mut &'a [u8]) -> Option<Self> {
        let header = bytes.split_off(..field(bytes, 4, 4).filter(|&size| size >= ENTRY_HEADER_BYTES)?)?;
        let options = || {
            let place = field(header, 20, 4).filter(|&place| place != 0)?;
            header.get(field(header, place, 4)?..)?.get(..field(header, place + 4, 4)?)
        };
        Some(Entry {
            options: options().unwrap_or_default(),
            kind: field(header, 0, 2)?,
            capability: Capability(field(header, 28, 4)? as u32),
            flags: field(header, 40, 8)?,
            compressed_size: field(header, 16, 4)?,
            decompressed_size: field(header, 56, 8).unwrap_or(0),
            payload: bytes.split_off(..field(header, 8, 8)?)?,
        })
    }

    fn register_limit(&self) -> Option<u32> {
        let text = String::from_utf8_lossy(self.options).replace('=', " ");
        text.split_once("maxrregcount")?.1.split_whitespace().next()?.parse().ok()
    }

    fn may_fuse(&self) -> bool {
        let text = String::from_utf8_lossy(self.options).replace('=', " ");
        let words: Vec<&str> = text.split_whitespace().map(|word| word.trim_start_matches('-')).collect();
        !words.contains(&"O0")
            && !words.windows(2).any(|pair| matches!(pair, ["fmad", "false"] | ["O" | "opt-level", "0"]))
    }
}

/// Takes a fatbin off the front of `bytes`.
fn split_off_fatbin<'a>(bytes: &mut &'a [u8]) -> Result<Vec<Entry<'a>>, LoadProblem> {
    const CUT_OFF: LoadProblem = LoadProblem::CutOff("fatbin");
    if !is_fatbin(bytes) {
        return Err(damaged("a header has the wrong magic number"));
    }
    let (header_size, size) = field(bytes, 6, 2).zip(field(bytes, 8, 8)).ok_or(CUT_OFF)?;
    if header_size < HEADER_BYTES {
        return Err(damaged("a header is too short"));
    }
    let mut rest = &bytes.split_off(..header_size.saturating_add(size)).ok_or(CUT_OFF)?[header_size..];
    let mut entries = Vec::new();
    while !rest.is_empty() {
        entries.push(Entry::split_off(&mut rest).ok_or_else(|| damaged("an entry does not fit in it"))?);
    }
    Ok(entries)
}

impl Search {
    /// Reads fatbins that follow one another. `is_linked` tells from a fatbin's offset whether
    /// its machine code was linked from units that are found elsewhere.
    pub(super) fn fatbins(&mut self, all: &[u8], is_linked: impl Fn(usize) -> bool) -> Found {
        let mut rest = all;
        // Linkers pad with zeros.
        while let Some(start) = rest.iter().position(|&byte| byte != 0) {
            rest = &rest[start..];
            let is_linked = is_linked(all.len() - rest.len());
            self.fatbin(&split_off_fatbin(&mut rest)?, is_linked)?;
        }
        Ok(())
    }

    pub(super) fn count_registers(&mut self, mut fatbins: &[u8], registers: &mut Registers) {
        while let Ok(entries) = split_off_fatbin(&mut fatbins) {
            registers.limit =
                registers.limit.or(self.best(&entries, KIND_PTX).and_then(Entry::register_limit));
            if let Some(Ok(cubin)) = self.best(&entries, KIND_CUBIN).map(|entry| self.unpack(entry)) {
                registers.add_cubin(&cubin);
            }
        }
    }

    fn fatbin(&mut self, entries: &[Entry], is_linked: bool) -> Found {
        if let Some(entry) = self.best(entries, KIND_PTX) {
            let mut text = if self.is_survey { Vec::new() } else { self.unpack(entry)? };
            text.truncate(memchr::memchr(0, &text).unwrap_or(text.len()));
            self.add_ptx(text, Some(entry.capability).filter(|_| !self.stands_in(entry, entries)))?;
            self.units.last_mut().into_iter().for_each(|unit| unit.may_fuse = entry.may_fuse());
            Ok(())
        } else if is_linked || entries.is_empty() {
            Ok(())
        } else if let Some(entry) = self.best(entries, KIND_CUBIN) {
            if self.is_survey && entry.capability <= self.device {
                return Ok(());
            }
            let cubin = self.unpack(entry)?;
            self.cubin(&cubin, Some(entry.capability))
        } else {
            self.add(None, Some(LoadProblem::MachineCodeOnly(MachineCode::LtoIr(entries[0].capability))))
        }
    }

    /// Prebuilt libraries have machine code for each GPU, and PTX only for the newest. Where the device
    /// would run that machine code and no `--arch` is new enough for the PTX, the PTX runs in its place.
    fn stands_in(&self, ptx: &Entry, entries: &[Entry]) -> bool {
        let suits =
            |code: &Entry| code.capability.0 / 10 == self.device.0 / 10 && code.capability <= self.device;
        ptx.capability > NEWEST_DEVICE && entries.iter().any(|entry| entry.kind == KIND_CUBIN && suits(entry))
    }

    /// The newest entry that the device can run, as a driver picks it, or else the oldest.
    fn best<'e, 'a>(&self, entries: &'e [Entry<'a>], kind: usize) -> Option<&'e Entry<'a>> {
        let of_kind = entries.iter().filter(|entry| entry.kind == kind);
        let runnable = of_kind.clone().filter(|entry| entry.capability <= self.device);
        let newest = runnable.min_by_key(|entry| Reverse((entry.capability, entry.flags & FLAG_SPECIFIC)));
        newest.or_else(|| of_kind.min_by_key(|entry| entry.capability))
    }

    fn unpack(&mut self, entry: &Entry) -> Result<Vec<u8>, LoadProblem> {
        if entry.flags & (FLAG_LZ4 | FLAG_ZSTD) == 0 {
            return match entry.compressed_size {
                0 => self.copy(entry.payload),
                _ => {
                    Err(LoadProblem::Damaged("the fatbin uses a compression other than zstd and LZ4".into()))
                }
            };
        }
        let packed = entry.payload.get(..entry.compressed_size);
        let packed = packed.ok_or_else(|| damaged("compressed data does not fit in its entry"))?;
        self.spend(entry.decompressed_size)?;
        let mut bytes = vec![0; entry.decompressed_size];
        let size = if entry.flags & FLAG_ZSTD != 0 {
            ruzstd::decoding::FrameDecoder::new().decode_all(packed, &mut bytes).ok()
        } else {
            lz4_flex::block::decompress_into(packed, &mut bytes).ok()
        };
        if size == Some(bytes.len()) { Ok(bytes) } else { Err(damaged("an entry does not decompress")) }
    }
}
