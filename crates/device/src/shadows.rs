//! Finds what has changed in memory that the host shares, by comparing it with a copy.

use std::collections::BTreeMap;
use std::ops::Range;

use engine::{Address, Memory};
use memmap2::{MmapMut, MmapOptions};
use protocol::Pages;

use crate::arena::Arena;

/// Bytes are compared in blocks of this size, and a change reaches over at most so many.
const BLOCK: usize = 4096;
const MOST_BLOCKS: usize = 256;
/// Reading a page that nobody has touched would make it take memory, so a larger range is asked for its holes.
const DENSE_BYTES: u64 = 1 << 20;

struct Shadow {
    /// What a replay has there by now.
    bytes: MmapMut,
    size: u64,
    /// In the arena's file.
    offset: u64,
}

impl Shadow {
    fn is_live(&self, base: u64, memory: &Memory) -> bool {
        let object = memory.object_near(Address(base));
        object.is_some_and(|it| (it.base.0, it.size) == (base, self.size) && it.freed.is_none())
    }
}

/// By their objects' addresses.
#[derive(Default)]
pub struct Shadows(BTreeMap<u64, Shadow>);

impl Shadows {
    /// For a new object, which a replay starts with zeros.
    pub fn add(&mut self, base: u64, pages: Pages, memory: &Memory) -> std::io::Result<()> {
        let size = memory.object_near(Address(base)).map_or(0, |object| object.size);
        let bytes = MmapOptions::new().len(size.max(1) as usize).no_reserve_swap().map_anon()?;
        self.0.insert(base, Shadow { bytes, size, offset: pages.offset + (base - pages.address) });
        Ok(())
    }

    /// Drops those in the range whose objects are gone.
    pub fn prune(&mut self, range: Range<u64>, memory: &Memory) {
        self.0.extract_if(range, |&base, shadow| !shadow.is_live(base, memory)).for_each(drop);
    }

    /// Whether one object has all of the range.
    pub fn covers(&self, range: &Range<u64>) -> bool {
        self.0.range(..=range.start).next_back().is_some_and(|(base, it)| range.end <= base + it.size)
    }

    /// Brings the copies of the range up to date, and tells of each change with its address.
    pub fn update(
        &mut self,
        range: Range<u64>,
        (memory, arena): (&Memory, &Arena),
        mut tell: impl FnMut(u64, &[u8]),
    ) {
        let first = self.0.range(..=range.start).next_back().map_or(range.start, |(&base, _)| base);
        self.prune(first..range.end, memory);
        for (&base, shadow) in self.0.range_mut(first..range.end) {
            let (start, end) = (range.start.saturating_sub(base), shadow.size.min(range.end - base));
            let Ok(now) = memory.bytes(Address(base), shadow.size) else { continue };
            let in_file = shadow.offset + start..shadow.offset + end;
            let is_dense = end.saturating_sub(start) <= DENSE_BYTES;
            let touched = if is_dense { vec![in_file] } else { arena.touched(in_file) };
            for part in touched.into_iter().filter(|part| !part.is_empty()) {
                let part = (part.start - shadow.offset) as usize..(part.end - shadow.offset) as usize;
                let address = base + part.start as u64;
                let tell = |at: usize, bytes: &[u8]| tell(address + at as u64, bytes);
                catch_up(&mut shadow.bytes[part.clone()], &now[part], tell);
            }
        }
    }
}

/// The host may be writing meanwhile, so what is told is taken from the copy.
fn catch_up(copy: &mut [u8], now: &[u8], mut tell: impl FnMut(usize, &[u8])) {
    let (len, mut start) = (now.len(), 0);
    let block = |at: usize| at..len.min(at + BLOCK);
    while start < len {
        let starts = (start..len).step_by(BLOCK).take(MOST_BLOCKS);
        let changed = starts.take_while(|&at| copy[block(at)] != now[block(at)]).count();
        let end = len.min(start + changed.max(1) * BLOCK);
        let differs = |at: &usize| copy[*at] != now[*at];
        if changed > 0
            && let Some((first, last)) = (start..end).find(differs).zip((start..end).rfind(differs))
            && first <= last
        {
            copy[first..=last].copy_from_slice(&now[first..=last]);
            tell(first, &copy[first..=last]);
        }
        start = end;
    }
}
