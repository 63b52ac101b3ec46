//! All the blocks' accesses to the global objects that a launch may write.
//!
//! Within a block they are held to its barriers, as in shared memory. Blocks have no order, so no two may
//! write the same bytes, nor may one read what another writes.

use std::collections::BTreeMap;
use std::ops::Range;

use ir::Access;
use memory::Region;

use super::Attempt;
use super::cells::Cells;
use super::values::Blocks;

/// What is written in more pieces than this isn't kept.
const MOST_RANGES: usize = 1 << 12;
/// The most cells that one box of blocks may keep for an object.
const MOST_CELLS: usize = 1 << 20;

/// The accesses of a box of blocks that move in the same way from block to block. All is counted in cells.
struct Tile {
    blocks: Blocks,
    strides: [i64; 3],
    written: Vec<Range<u64>>,
    /// Without what it writes too.
    read: Vec<Range<u64>>,
}

#[derive(Default)]
struct Object {
    /// By `Access`.
    made: [bool; 3],
    /// Some access isn't in a tile, or may race within its block.
    is_irregular: bool,
    /// Some write in a tile may not happen.
    is_unsure: bool,
    open: Vec<([i32; 3], Cells)>,
    tiles: Vec<Tile>,
}

/// What is known of an object for a whole launch.
pub struct Conclusion {
    pub base: u64,
    pub is_race_free: bool,
    pub is_read: bool,
    /// Just the bytes that are written, as offsets.
    pub written: Option<Vec<Range<u64>>>,
}

pub struct Objects {
    by_base: BTreeMap<u64, Object>,
    /// How many of a walk's barriers have ordered global memory.
    pub phase: u32,
    /// A cell has `1 << shift` bytes.
    shift: u32,
}

impl Objects {
    pub fn new(shift: u32) -> Objects {
        Objects { by_base: BTreeMap::new(), phase: 0, shift }
    }

    /// An access somewhere in the object.
    pub fn access_anywhere(&mut self, base: u64, access: Access) {
        let object = self.by_base.entry(base).or_default();
        (object.made[access as usize], object.is_irregular) = (true, true);
    }

    /// `offset` gives each lane's in the first of the blocks. In all of them it is in bounds and aligned.
    pub fn access(
        &mut self,
        region: &Region,
        attempt: Attempt,
        strides: [i32; 3],
        offset: impl Fn(usize) -> u64,
    ) {
        let (object, shift) = (self.by_base.entry(region.base).or_default(), self.shift);
        object.made[attempt.access as usize] = true;
        object.is_unsure |= attempt.access == Access::Write && attempt.sure != attempt.lanes;
        object.is_irregular |= attempt.access == Access::Atomic
            || attempt.transfer.is_noncoherent
            || !region.base.is_multiple_of(1 << shift);
        if object.is_irregular {
            return;
        }
        let place = object.open.iter().position(|it| it.0 == strides).unwrap_or_else(|| {
            object.open.push((strides, Cells::default()));
            object.open.len() - 1
        });
        let cells = &mut object.open[place].1;
        for lane in attempt.lanes.lanes() {
            for number in offset(lane) >> shift..(offset(lane) + u64::from(attempt.transfer.size)) >> shift {
                object.is_irregular |=
                    !cells.get(number).access(self.phase, attempt.thread(lane), attempt.access);
            }
        }
        object.is_irregular |= cells.count() > MOST_CELLS;
    }

    /// Takes what a walk has found for a box of blocks.
    pub fn add(&mut self, walked: Objects, blocks: Blocks) {
        for (base, theirs) in walked.by_base {
            let own = self.by_base.entry(base).or_default();
            own.made = std::array::from_fn(|kind| own.made[kind] | theirs.made[kind]);
            own.is_irregular |= theirs.is_irregular;
            own.is_unsure |= theirs.is_unsure;
            own.tiles.extend(theirs.open.iter().map(|(strides, cells)| Tile {
                blocks,
                strides: strides.map(|stride| i64::from(stride) >> self.shift),
                written: cells.runs(|cell| cell.is_written),
                read: cells.runs(|cell| cell.is_read && !cell.is_written),
            }));
        }
    }

    pub fn conclude(self) -> Vec<Conclusion> {
        let conclude = |(base, object): (u64, Object)| {
            let [reads, writes, updates] =
                [Access::Read, Access::Write, Access::Atomic].map(|it| object.made[it as usize]);
            let is_read = reads || updates;
            // Two mappings may have the same memory.
            if ir::address::in_reservations(ir::Address(base)) {
                return Conclusion { base, is_race_free: false, is_read, written: None };
            }
            if !(writes || reads && updates) {
                return Conclusion { base, is_race_free: true, is_read, written: Some(Vec::new()) };
            }
            let written = if object.is_irregular { None } else { written_apart(&object.tiles) };
            let is_race_free = written.is_some();
            let written = written.filter(|_| !object.is_unsure).and_then(|bits| bits.ranges(self.shift));
            Conclusion { base, is_race_free, is_read, written }
        };
        self.by_base.into_iter().map(conclude).collect()
    }
}

/// The cells that the tiles write, unless two blocks meet on one.
fn written_apart(tiles: &[Tile]) -> Option<Bits> {
    let ends = tiles.iter().flat_map(|tile| {
        let (least, most) = tile.blocks.reach(tile.strides);
        tile.written.iter().map(move |run| (i128::from(run.start) + least, i128::from(run.end) + most))
    });
    let (start, end) = ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
    let mut bits = Bits { start: start as u64, words: vec![0; (end - start) as usize / 64 + 1] };
    let is_apart = tiles.iter().all(|tile| tile.all(&tile.written, |cells| !bits.visit(cells, true)))
        && tiles.iter().all(|tile| tile.all(&tile.read, |cells| !bits.visit(cells, false)));
    is_apart.then_some(bits)
}

impl Tile {
    /// Whether `holds` does for each block's copy of each run. Copies that just touch come as one.
    fn all(&self, runs: &[Range<u64>], mut holds: impl FnMut(Range<u64>) -> bool) -> bool {
        runs.iter().all(|run| {
            let (mut len, mut extents) = (run.end - run.start, self.blocks.extents.map(i64::from));
            for (extent, &stride) in extents.iter_mut().zip(&self.strides) {
                if stride == len.cast_signed() {
                    len *= std::mem::replace(extent, 1).cast_unsigned();
                }
            }
            let along = |axis: usize| (0..extents[axis]).map(move |index| index * self.strides[axis]);
            along(2).all(|z| {
                along(1).all(|y| {
                    along(0).map(|x| run.start.wrapping_add_signed(x + y + z)).all(|at| holds(at..at + len))
                })
            })
        })
    }
}

/// A bit for each cell from `start` on.
struct Bits {
    start: u64,
    words: Vec<u64>,
}

impl Bits {
    /// Tells whether any of these was set.
    fn visit(&mut self, cells: Range<u64>, sets: bool) -> bool {
        let end = cells.end.saturating_sub(self.start).min(64 * self.words.len() as u64);
        let (mut at, mut found) = (cells.start.saturating_sub(self.start), 0);
        while at < end {
            let count = (64 - at % 64).min(end - at);
            let (word, mask) = (&mut self.words[at as usize / 64], u64::MAX >> (64 - count) << (at % 64));
            found |= *word & mask;
            if sets {
                *word |= mask;
            }
            at += count;
        }
        found != 0
    }

    /// In bytes.
    fn ranges(&self, shift: u32) -> Option<Vec<Range<u64>>> {
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for (&word, first) in self.words.iter().zip((self.start..).step_by(64)) {
            for run in crate::footprint::runs(word) {
                let bytes = (first + run.start) << shift..(first + run.end) << shift;
                match ranges.last_mut() {
                    Some(last) if last.end == bytes.start => last.end = bytes.end,
                    _ => ranges.push(bytes),
                }
            }
            (ranges.len() <= MOST_RANGES).then_some(())?;
        }
        Some(ranges)
    }
}
