//! Offload bundles: one translation unit's code for several targets, perhaps compressed as a whole.
//!
//! A plain bundle is its magic string, a count, and for each entry an offset, a size, and an ID after its
//! length. All are u64. A compressed one is `CCOB`, a u16 version, a u16 method, its own size (not in
//! version 1), the plain size, and a u64 hash. Those sizes are u32 until version 3, which made them u64.

use std::borrow::Cow;
use std::ops::Range;

use crate::elf::{is_code_object, processor_of};
use crate::{Error, MAX_BYTES, field, span};

const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_MAGIC: &[u8] = b"CCOB";
const WHAT: &str = "offload bundle";
const CUT_OFF: Error = Error::CutOff(WHAT);
const MAX_ENTRIES: u64 = 4096;
const MAX_ID_BYTES: u64 = 4096;
const ZLIB: u64 = 0;
const ZSTD: u64 = 1;

/// One target's code in a bundle.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// Such as `gfx942`, `gfx11-generic` or `amdgcnspirv`, without features such as `:xnack-`.
    pub processor: String,
    range: Range<usize>,
}

/// A bundle, or a code object on its own, which counts as a bundle of one.
#[derive(Debug, Clone)]
pub struct Bundle<'a> {
    plain: Cow<'a, [u8]>,
    /// The host's entry is left out.
    pub entries: Vec<Entry>,
}

fn damaged(what: &str) -> Error {
    Error::Damaged(WHAT, what.into())
}

pub(crate) fn is_bundle(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(COMPRESSED_MAGIC)
}

/// Whether code that was built for `processor` is meant for a `device`, such as `gfx1100`.
pub fn serves(processor: &str, device: &str) -> bool {
    processor == device
        || match processor {
            "gfx9-4-generic" => matches!(device, "gfx942" | "gfx950"),
            "gfx11-generic" => device.len() == 7 && device.starts_with("gfx11"),
            "gfx12-generic" => device.starts_with("gfx120"),
            _ => false,
        }
}

/// How long a container is, for a caller that has only a pointer to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Exactly(usize),
    /// Ask again with this many bytes.
    AtLeast(usize),
}

/// `None` if these are not the first bytes of a bundle that tells its size.
pub fn extent(start: &[u8]) -> Option<Extent> {
    let size = if start.len() < MAGIC.len() {
        Err(MAGIC.len() as u64)
    } else if start.starts_with(COMPRESSED_MAGIC) {
        Ok(field(start, 8, size_width(field(start, 4, 2).filter(|&version| version > 1)?))?)
    } else if start.starts_with(MAGIC) {
        match table(start) {
            Ok((end, rows)) => Ok(rows.iter().map(|row| row.end()).fold(end as u64, u64::max)),
            Err(Flaw::Needs(size)) => Err(size),
            Err(Flaw::Absurd) => return None,
        }
    } else {
        return None;
    };
    let limited = |size: u64| usize::try_from(size).ok().filter(|&size| size <= MAX_BYTES);
    size.map_or_else(|size| limited(size).map(Extent::AtLeast), |size| limited(size).map(Extent::Exactly))
}

fn size_width(version: u64) -> usize {
    if version < 3 { 4 } else { 8 }
}

struct Row<'a> {
    offset: u64,
    size: u64,
    id: &'a [u8],
}

impl Row<'_> {
    fn end(&self) -> u64 {
        self.offset.saturating_add(self.size)
    }

    /// An ID is a kind, a triple and a target, as in `hipv4-amdgcn-amd-amdhsa--gfx942:xnack-`.
    fn processor(&self) -> Option<String> {
        let id = String::from_utf8_lossy(self.id);
        let target = &id[id.find("gfx").or_else(|| id.find("amdgcnspirv"))?..];
        Some(target.split(':').next()?.to_owned())
    }
}

enum Flaw {
    Needs(u64),
    Absurd,
}

/// Where a plain bundle's table ends, and its rows.
fn table(bytes: &[u8]) -> Result<(usize, Vec<Row<'_>>), Flaw> {
    let number = |at: usize| field(bytes, at, 8).ok_or(Flaw::Needs(at as u64 + 8));
    let count = Some(number(MAGIC.len())?).filter(|&count| count <= MAX_ENTRIES).ok_or(Flaw::Absurd)?;
    let (mut at, mut rows) = (MAGIC.len() + 8, Vec::new());
    for _ in 0..count {
        let length = Some(number(at + 16)?).filter(|&length| length <= MAX_ID_BYTES).ok_or(Flaw::Absurd)?;
        let end = at + 24 + length as usize;
        let id = bytes.get(at + 24..end).ok_or(Flaw::Needs(end as u64))?;
        rows.push(Row { offset: number(at)?, size: number(at + 8)?, id });
        at = end;
    }
    Ok((at, rows))
}

/// The plain bundle, and how many of the bytes held it.
fn expand(bytes: &[u8], allowance: &mut usize) -> Result<(Vec<u8>, usize), Error> {
    let (version, method) = field(bytes, 4, 2).zip(field(bytes, 6, 2)).ok_or(CUT_OFF)?;
    if !(1..=3).contains(&version) {
        return Err(Error::Unsupported(format!(
            "the compressed offload bundle has version {version}, and warpstep reads 1 to 3"
        )));
    }
    let width = size_width(version);
    let (total, at) = match version {
        1 => (bytes.len() as u64, 8),
        _ => (field(bytes, 8, width).ok_or(CUT_OFF)?, 8 + width),
    };
    let size = field(bytes, at, width).ok_or(CUT_OFF)?;
    let all = &bytes[span(bytes, 0, total).ok_or(CUT_OFF)?];
    let packed = all.get(at + width + 8..).ok_or(CUT_OFF)?;
    let left = allowance.checked_sub(usize::try_from(size).unwrap_or(usize::MAX));
    *allowance = left.ok_or_else(|| damaged("it claims to hold more than 1 GiB"))?;
    // Zeroed pages cost nothing until the data reaches them, so a false size is harmless.
    let mut plain = vec![0; size as usize];
    let written = match method {
        ZLIB => miniz_oxide::inflate::decompress_slice_iter_to_slice(
            &mut plain,
            [packed].into_iter(),
            true,
            false,
        )
        .ok(),
        ZSTD => ruzstd::decoding::FrameDecoder::new().decode_all(packed, &mut plain).ok(),
        _ => return Err(Error::Unsupported("the offload bundle's compression is not zstd or zlib".into())),
    };
    if written == Some(plain.len()) { Ok((plain, all.len())) } else { Err(damaged("it does not decompress")) }
}

impl<'a> Bundle<'a> {
    /// Reads the bundle or the code object at the start of `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        Self::split_off(&mut { bytes }, &mut { MAX_BYTES })
    }

    /// `allowance` is how many bytes may still be decompressed.
    pub(crate) fn split_off(bytes: &mut &'a [u8], allowance: &mut usize) -> Result<Self, Error> {
        if is_code_object(bytes) {
            let entries = vec![Entry { processor: processor_of(bytes)?, range: 0..bytes.len() }];
            return Ok(Bundle { plain: Cow::Borrowed(std::mem::take(bytes)), entries });
        }
        let (plain, packed_size) = match bytes.starts_with(COMPRESSED_MAGIC) {
            true => expand(bytes, allowance).map(|(plain, size)| (Cow::Owned(plain), Some(size)))?,
            false => (Cow::Borrowed(*bytes), None),
        };
        if !plain.starts_with(MAGIC) {
            return Err(Error::Unrecognized);
        }
        let (mut end, rows) = table(&plain).map_err(|flaw| match flaw {
            Flaw::Needs(_) => CUT_OFF,
            Flaw::Absurd => damaged("its table of entries is too long"),
        })?;
        let mut entries = Vec::new();
        for row in rows {
            let range = span(&plain, row.offset, row.size).ok_or(CUT_OFF)?;
            end = end.max(range.end);
            entries.extend(row.processor().map(|processor| Entry { processor, range }));
        }
        *bytes = &bytes[packed_size.unwrap_or(end)..];
        Ok(Bundle { plain, entries })
    }

    /// The code that a runtime would load on `device`: its own, or else generic code.
    pub fn entry_for(&self, device: &str) -> Option<&Entry> {
        let serving = self.entries.iter().filter(|entry| serves(&entry.processor, device));
        serving.min_by_key(|entry| entry.processor != device)
    }

    /// A code object, unless the unit was built with `-fgpu-rdc` and not linked, or for SPIR-V.
    pub fn contents(&self, entry: &Entry) -> &[u8] {
        &self.plain[entry.range.clone()]
    }
}
