//! Which bytes of global memory were never set, and where the unset values in them came from.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::sync::{Arc, Mutex};

use ir::CodeAddress;

use crate::backing::Backing;
use crate::host_stores::HostWords;
use crate::locking::lock;
use crate::object::{Object, Origin, OutOfMemory};

const SOURCE_PAGE: u64 = 1024;
const LARGE: u64 = 1 << 18;

/// A bit for each byte of one object.
pub struct UnsetBytes {
    /// A byte for each word, whose low four bits are set where a byte is no longer as it was born.
    /// The high four are set where a byte counts as set, but has some bits in `partial`.
    flipped: Backing,
    born_unset: u8,
    size: u64,
    /// All bytes before this one are set, apart from holes.
    prefix: AtomicU64,
    /// An unset value was moved in.
    holes: AtomicBool,
    /// For such values, their source's number, by word.
    sources: Mutex<HashMap<u64, Box<[u32; SOURCE_PAGE as usize]>>>,
    /// The unset bits of such bytes, by offset.
    partial: Mutex<BTreeMap<u64, u8>>,
    /// Only for memory that the host can store to.
    pub(crate) host: Option<Box<HostWords>>,
}

impl UnsetBytes {
    pub fn new(size: u64, set: bool) -> Result<UnsetBytes, OutOfMemory> {
        Ok(UnsetBytes {
            flipped: Backing::new(size.div_ceil(4))?,
            born_unset: if set { 0 } else { 0xf },
            size,
            prefix: AtomicU64::new(if set { size } else { 0 }),
            holes: AtomicBool::new(false),
            sources: Mutex::default(),
            partial: Mutex::default(),
            host: None,
        })
    }

    /// For reuse by another object of the kernels' heap.
    pub fn renew(&self) {
        self.flipped.fill(self.flipped.len(), 0);
        self.prefix.store(if self.born_unset == 0 { self.size } else { 0 }, Relaxed);
        lock(&self.sources).clear();
    }

    #[inline]
    pub fn is_all_set(&self) -> bool {
        self.prefix.load(Relaxed) >= self.size && !self.holes.load(Relaxed)
    }

    /// `is_all_set`, after a look at what kernels have written. Each byte is looked at once it is set.
    pub fn has_become_all_set(&self) -> bool {
        let known = self.prefix.load(Relaxed);
        if known < self.size && !self.holes.load(Relaxed) {
            let last = (self.size - 1) / 4;
            let wanted = |word: u64| if word == last { 0xf >> (4 * (last + 1) - self.size) } else { 0xf };
            let gap = (known / 4..=last).find(|&word| self.unset(word) & wanted(word) != 0);
            self.prefix.fetch_max(gap.map_or(self.size, |word| word * 4), Relaxed);
        }
        self.is_all_set()
    }

    /// False also if the words are out of range.
    #[inline(always)]
    pub fn are_words_set(&self, words: Range<usize>) -> bool {
        let Some(cells) = self.flipped.atomic_bytes().get(words) else { return false };
        let mut unset = 0;
        for cell in cells {
            unset |= cell.load(Relaxed) ^ self.born_unset;
        }
        unset == 0
    }

    /// Tells whether the words are in range.
    #[inline(always)]
    pub fn set_words(&self, words: Range<usize>) -> bool {
        let (Some(cells), set) = (self.flipped.atomic_bytes().get(words), self.born_unset) else {
            return false;
        };
        for cell in cells {
            cell.store(set, Relaxed);
        }
        true
    }

    #[inline]
    fn cell(&self, word: u64) -> &AtomicU8 {
        &self.flipped.atomic_bytes()[word as usize]
    }

    /// A bit for each unset byte of the word, and above those four, for each that has only some bits unset.
    #[inline]
    pub fn unset(&self, word: u64) -> u8 {
        let unset = self.cell(word).load(Relaxed) ^ self.born_unset;
        match &self.host {
            Some(host) if unset != 0 => self.unset_after(host, word, unset),
            _ => unset,
        }
    }

    #[inline(never)]
    fn unset_after(&self, host: &HostWords, word: u64, unset: u8) -> u8 {
        let left = host.still_unset(word, unset);
        if left == 0 {
            self.mark(word, unset, 0);
        }
        left
    }

    /// Says which of the word's `bytes` are `unset` now.
    #[inline]
    pub fn mark(&self, word: u64, bytes: u8, unset: u8) {
        let (cell, flipped) = (self.cell(word), (unset ^ self.born_unset) & bytes);
        if bytes == 0xf {
            cell.store(flipped, Relaxed);
        } else if cell.load(Relaxed) & (bytes * 0x11) != flipped {
            // Another block may be setting the word's other bytes.
            cell.fetch_and(!(bytes * 0x11) | flipped, Relaxed);
            cell.fetch_or(flipped, Relaxed);
        }
    }

    /// A mask of the word's unset bits.
    #[inline]
    pub fn bits(&self, word: u64) -> u32 {
        let unset = u32::from(self.unset(word));
        let mut bits = (((unset & 0xf) * 0x20_4081) & 0x0101_0101) * 0xff;
        for byte in (0..4).filter(|byte| unset >> 4 >> byte & 1 != 0) {
            bits |=
                u32::from(lock(&self.partial).get(&(word * 4 + byte)).copied().unwrap_or(0)) << (8 * byte);
        }
        bits
    }

    /// Some bits of a byte that has just been marked as set are not.
    pub fn unset_bits(&self, offset: u64, bits: u8, source: u32) {
        lock(&self.partial).insert(offset, bits);
        self.cell(offset / 4).fetch_or(0x10 << (offset % 4), Relaxed);
        self.set_source(offset / 4, source);
    }

    /// Such bytes in a range, as their offset in it, their unset bits and their source.
    pub fn partial_bytes(&self, start: u64, len: u64) -> Vec<(u64, u8, u32)> {
        let partial = lock(&self.partial);
        let current = partial
            .range(start..start + len)
            .filter(|(at, _)| self.unset(*at / 4) >> 4 >> (*at % 4) & 1 != 0);
        current.map(|(at, &bits)| (at - start, bits, self.source(at / 4))).collect()
    }

    /// 0 if the word's unset bytes have never been read.
    pub fn source(&self, word: u64) -> u32 {
        if !self.holes.load(Relaxed) {
            return 0;
        }
        lock(&self.sources).get(&(word / SOURCE_PAGE)).map_or(0, |page| page[(word % SOURCE_PAGE) as usize])
    }

    pub fn set_source(&self, word: u64, source: u32) {
        self.holes.store(true, Relaxed);
        let mut pages = lock(&self.sources);
        let page = pages.entry(word / SOURCE_PAGE).or_insert_with(|| Box::new([0; _]));
        page[(word % SOURCE_PAGE) as usize] = source;
    }

    pub fn set_range(&mut self, start: u64, len: u64) {
        // A large object's shadow needs no pages until some of it is unset again.
        if len == self.size
            && len >= LARGE
            && !self.is_all_set()
            && let Ok(set) = UnsetBytes::new(len, true)
        {
            *self = UnsetBytes { host: self.host.take(), ..set };
        }
        if self.is_all_set() {
            return;
        }
        let end = start + len;
        let (first, last) = (start.next_multiple_of(4).min(end), (end / 4 * 4).max(start));
        for byte in (start..first).chain(last..end) {
            self.mark(byte / 4, 1 << (byte % 4), 0);
        }
        if first < last {
            self.flipped.bytes_mut()[first as usize / 4..last as usize / 4].fill(self.born_unset);
        }
        if start <= *self.prefix.get_mut() {
            self.prefix.fetch_max(end, Relaxed);
        }
        if len == self.size {
            *self.holes.get_mut() = false;
            lock(&self.partial).clear();
            lock(&self.sources).clear();
        }
    }

    /// The offset of the first unset byte in a range.
    pub fn first_gap(&self, start: u64, len: u64) -> Option<u64> {
        const STRIDE: u64 = 4096;
        let end = start + len;
        let from = if self.holes.load(Relaxed) { start } else { start.max(self.prefix.load(Relaxed)) };
        let parts = (from..end).step_by(STRIDE as usize).map(|at| at..end.min(at + STRIDE));
        let mut bytes = parts
            .filter(|it| !self.are_words_set(it.start as usize / 4..it.end.div_ceil(4) as usize))
            .flatten();
        bytes.find(|byte| self.unset(byte / 4) >> (byte % 4) & 1 != 0)
    }

    /// The runs of unset bytes in a range, as their offset in it, their length and their source.
    pub fn gaps(&self, start: u64, len: u64) -> Vec<(u64, u64, u32)> {
        let mut gaps: Vec<(u64, u64, u32)> = Vec::new();
        let is_all_set = if self.host.is_some() { self.has_become_all_set() } else { self.is_all_set() };
        let mut byte = if is_all_set { start + len } else { start };
        while byte < start + len {
            let unset = self.unset(byte / 4);
            let whole = byte % 4 == 0 && byte + 4 <= start + len && matches!(unset, 0 | 0xf);
            let step = if whole { 4 } else { 1 };
            if unset >> (byte % 4) & 1 != 0 {
                let source = self.source(byte / 4);
                match gaps.last_mut() {
                    Some(gap) if gap.0 + gap.1 == byte - start && gap.2 == source => gap.1 += step,
                    _ => gaps.push((byte - start, step, source)),
                }
            }
            byte += step;
        }
        gaps
    }

    /// These words are as if they had never been written or read.
    pub fn forget_words(&self, words: Range<u64>) {
        if self.prefix.load(Relaxed) > words.start * 4 {
            self.prefix.fetch_min(words.start * 4, Relaxed);
        }
        // Most of a large range may never have been touched.
        words.clone().filter(|&word| self.unset(word) != 0xf).for_each(|word| self.mark(word, 0xf, 0xf));
        if self.holes.load(Relaxed) {
            let mut pages = lock(&self.sources);
            for word in words {
                pages.entry(word / SOURCE_PAGE).and_modify(|page| page[(word % SOURCE_PAGE) as usize] = 0);
            }
        }
    }

    pub fn unset_range(&self, start: u64, len: u64, source: u32) {
        self.holes.store(true, Relaxed);
        for word in start / 4..(start + len).div_ceil(4) {
            let inside = |byte: u64| u8::from((start..start + len).contains(&(word * 4 + byte))) << byte;
            self.mark(word, (0..4).map(inside).sum(), 0xf);
            if source != 0 {
                self.set_source(word, source);
            }
        }
    }
}

type SourceKey = (u64, Arc<[CodeAddress]>, Option<(Origin, Option<String>, u64)>, u8);

/// Numbers the sources of unset values, from 1. Values keep their number across launches.
#[derive(Default)]
pub struct Sources {
    list: Vec<Arc<UnsetSource>>,
    numbers: HashMap<SourceKey, u32>,
}

impl Sources {
    pub fn number(&mut self, source: UnsetSource) -> u32 {
        let (object, kind) = match &source.kind {
            UnsetKind::Memory(object) => {
                (object.as_ref().map(|o| (o.allocated.clone(), o.name.clone(), o.size)), 0)
            }
            UnsetKind::Register => (None, 1),
            UnsetKind::AbsentLane => (None, 2),
        };
        *self.numbers.entry((source.program, source.stack.clone(), object, kind)).or_insert_with(|| {
            self.list.push(Arc::new(source));
            self.list.len() as u32
        })
    }

    pub fn get(&self, number: u32) -> Arc<UnsetSource> {
        self.list[number as usize - 1].clone()
    }
}

/// Set in a source's number once the value has been through arithmetic.
pub const COMPUTED: u32 = 1 << 31;

/// Where an unset value came from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnsetSource {
    /// The `Program::id` of the instruction that first read it.
    pub program: u64,
    pub stack: Arc<[CodeAddress]>,
    pub kind: UnsetKind,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum UnsetKind {
    /// A local variable that is read by name has no object.
    Memory(Option<Object>),
    /// A variable in a register.
    Register,
    /// A shuffle read a lane that took no part.
    AbsentLane,
}
