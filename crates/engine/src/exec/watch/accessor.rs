//! One warp's view of which stamps happen before its own.

use super::cells::{Cells, Class, Classes, Layout, Pool};
use super::lines::{Line, Lines};
use super::ordering::BlockOrder;
use crate::LaneMask;
use crate::simd::CHUNK;

pub struct Accessor<'a> {
    pub layout: Layout,
    /// Lane 0's.
    pub stamp: u64,
    /// The stamps in this wrapping range are ordered by a block barrier, or are not this block's shared memory.
    pub settled: (u64, u64),
    pub identity: u64,
    pub warp_floor: u32,
    pub order: Option<&'a BlockOrder>,
    pub most_planes: usize,
    pub pool: &'a Pool,
    pub takes_shortcuts: bool,
}

impl Accessor<'_> {
    #[inline(always)]
    pub fn stamp(&self, lane: usize) -> u64 {
        self.stamp | (lane as u64) << self.layout.thread
    }

    #[inline(always)]
    pub fn follows(&self, other: u64, mine: u64) -> bool {
        self.plainly_follows(other, mine) || self.follows_by_sync(other, mine)
    }

    #[inline(always)]
    fn plainly_follows(&self, other: u64, mine: u64) -> bool {
        (other == 0)
            | (other.wrapping_sub(self.settled.0) < self.settled.1)
            | ((other ^ mine) & self.identity == 0)
    }

    #[inline]
    fn follows_by_sync(&self, other: u64, mine: u64) -> bool {
        let who = self.layout.who(other);
        who.2 < self.warp_floor && self.layout.distance(other, mine) == 0
            || self.order.is_some_and(|order| order.knows(self.layout.who(mine).1, who))
    }

    #[inline(always)]
    pub fn record(&self, cells: &mut Cells, class: Class, index: usize, mine: u64) {
        let planes = &mut cells.planes[class as usize][..];
        if let Some(plane) = planes.iter_mut().find(|plane| self.follows(plane[index], mine)) {
            plane[index] = mine;
        } else if planes.len() < self.most_planes {
            cells.add_plane(class, self.pool)[index] = mine;
        } else if let [first, .., last] = planes
            && self.layout.distance(first[index], mine) > self.layout.distance(first[index], last[index])
        {
            last[index] = mine;
        }
    }

    /// Stamps the class's first plane, for as long as all stamps there and in the `conflicts` plainly
    /// precede. Gives the lanes that it has stamped. `start` is the offset in the object of the first cell.
    #[inline(always)]
    pub fn stamp_lines(
        &self,
        (cells, start): (&mut Cells, u64),
        class: Class,
        conflicts: Classes,
        lines: Lines,
    ) -> LaneMask {
        if !self.takes_shortcuts || cells.shift != 2 {
            return LaneMask::NONE;
        }
        if cells.planes[class as usize].is_empty() {
            cells.add_plane(class, self.pool);
        }
        let conflicts = conflicts & cells.classes;
        lines.try_each(
            #[inline(always)]
            |line| {
                (0..1 << line.shift).all(
                    #[inline(always)]
                    |part| self.stamp_part((cells, start), class, conflicts, line, part).is_some(),
                )
            },
        )
    }

    /// The `part`-th eight words of a line.
    #[inline(always)]
    fn stamp_part(
        &self,
        (cells, start): (&mut Cells, u64),
        class: Class,
        conflicts: Classes,
        line: Line,
        part: usize,
    ) -> Option<()> {
        let (first, mut mine, mut active) =
            (line.words(start).start.checked_add(part * CHUNK)?, [0; CHUNK], [0; CHUNK]);
        for word in 0..CHUNK {
            let lane = ((part * CHUNK + word) as u64) >> line.shift;
            mine[word] = self.stamp | (line.first_lane as u64 + lane) << self.layout.thread;
            active[word] = (u64::from(line.lanes) >> lane & 1).wrapping_neg();
        }
        let follows = #[inline(always)]
        |others: &[u64; CHUNK]| {
            let mut unordered = 0;
            for word in 0..CHUNK {
                unordered |= if self.plainly_follows(others[word], mine[word]) { 0 } else { active[word] };
            }
            unordered == 0
        };
        for other in conflicts.indexes() {
            for plane in &cells.planes[other] {
                follows(plane.get(first..)?.first_chunk()?).then_some(())?;
            }
        }
        let stamps = cells.planes[class as usize][0].get_mut(first..)?.first_chunk_mut()?;
        follows(stamps).then_some(())?;
        for word in 0..CHUNK {
            stamps[word] ^= (stamps[word] ^ mine[word]) & active[word];
        }
        Some(())
    }
}
