//! One warp's view of which stamps happen before its own.

use ir::LaneMask;
use ir::geometry::LANES;
use ir::simd::{CHUNK, Row};

use crate::races::cells::{CLASSES, Cells, Class, Classes, Layout};
use crate::races::lines::Lines;
use crate::races::ordering::BlockOrder;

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

    pub takes_shortcuts: bool,
}

impl Accessor<'_> {
    /// The same, if only its block's accesses before this time are settled.
    #[inline(always)]
    pub fn with_floor(&self, floor: u32) -> Self {
        let end = self.layout.stamp(self.stamp >> self.layout.block, floor, 0, 0);
        Accessor { settled: (self.settled.0, end.wrapping_sub(self.settled.0)), ..*self }
    }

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
        (other == 0) | self.is_settled(other) | ((other ^ mine) & self.identity == 0)
    }

    #[inline(always)]
    pub fn is_settled(&self, other: u64) -> bool {
        other.wrapping_sub(self.settled.0) < self.settled.1
    }

    #[inline(always)]
    fn follows_by_sync(&self, other: u64, mine: u64) -> bool {
        let who = self.layout.who(other);
        who.2 < self.warp_floor && self.layout.distance(other, mine) == 0
            || self.order.is_some_and(|order| order.knows(self.layout.who(mine).1, who))
    }

    /// Whether all its lanes come after all that the stamp's warp did at that time.
    pub fn follows_warp(&self, other: u64) -> bool {
        let (who, own) = (self.layout.who(other), self.layout.who(self.stamp).1 / LANES);
        self.is_settled(other)
            || who.2 < self.warp_floor && self.layout.distance(other, self.stamp) == 0
            || self.order.is_some_and(|order| order.warp_knows_warp(own, who))
    }

    /// Tells whether a lane plainly comes after a stamp. It branches, since most lanes go the same way.
    #[inline(always)]
    fn quick_test(&self) -> impl Fn(u64, u64) -> bool {
        let (identity, (start, len)) = (self.identity, self.settled);
        let warp = identity & !((LANES as u64 - 1) << self.layout.thread);
        let warp_floor = self.layout.stamp(self.stamp >> self.layout.block, self.warp_floor, 0, 0);
        move |other, mine| {
            (other ^ mine) & identity == 0
                || other.wrapping_sub(start) < len
                || other == 0
                || (other ^ mine) & warp == 0 && other < warp_floor
        }
    }

    /// The lanes that have, among the `count` stamps from their first, one that doesn't plainly precede. Which test
    /// passes may differ from lane to lane, so many lanes go without branches.
    #[inline(always)]
    pub fn doubtful(&self, plane: &[u64], (firsts, count): (&Row, usize), lanes: LaneMask) -> LaneMask {
        if lanes.0.count_ones() <= CHUNK as u32 {
            let follows = self.quick_test();
            return lanes.filter(|lane| {
                !plane[firsts.0[lane] as usize..][..count]
                    .iter()
                    .all(|&other| follows(other, self.stamp(lane)))
            });
        }
        let (step, last, mut doubtful) = (1 << self.layout.thread, plane.len() - 1, 0);
        let warp = self.identity & !((LANES as u64 - 1) << self.layout.thread);
        let warp_floor = self.layout.stamp(self.stamp >> self.layout.block, self.warp_floor, 0, 0);
        for cell in 0..count {
            let mut others = [0; LANES];
            for (other, &first) in others.iter_mut().zip(&firsts.0) {
                *other = plane[(first as usize + cell).min(last)];
            }
            for (lane, other) in (0..).zip(others) {
                let mine = self.stamp + lane * step;
                let is_own_warp_s = ((other ^ mine) & warp == 0) & (other < warp_floor);
                doubtful |= u64::from(!(self.plainly_follows(other, mine) | is_own_warp_s)) << lane;
            }
        }
        LaneMask(doubtful as u32) & lanes
    }

    /// Gives each lane's one cell its stamp, for as long as the one there plainly precedes. Gives the other lanes.
    /// It is out of line so that its loop has the registers to itself.
    #[inline(never)]
    fn replace_plain(&self, plane: &mut [u64], firsts: &Row, mut lanes: u32) -> LaneMask {
        let (follows, stamp, step) = (self.quick_test(), self.stamp, 1 << self.layout.thread);
        while lanes != 0 {
            let lane = lanes.trailing_zeros();
            let (cell, mine) = (&mut plane[firsts.0[lane as usize] as usize], stamp + u64::from(lane) * step);
            if !follows(*cell, mine) {
                break;
            }
            (*cell, lanes) = (mine, lanes & (lanes - 1));
        }
        LaneMask(lanes)
    }

    #[inline(always)]
    pub fn record(&self, cells: &mut Cells, class: Class, index: usize, mine: u64) {
        let planes = &mut cells.planes[class as usize][..];
        let mut number = 0;
        while number < planes.len() && !self.follows(planes[number][index], mine) {
            number += 1;
        }
        if number == self.most_planes {
            number -= 1;
            let distance = |stamp| self.layout.distance(planes[0][index], stamp);
            let (own, kept) = (distance(mine), distance(planes[number][index]));
            // Two blocks that nothing can order are enough to race with any later access.
            if self.most_planes > 2 && (kept < 2 || !self.order.is_some_and(|order| order.is_isolated)) {
                let spare =
                    if own > kept { std::mem::replace(&mut planes[number][index], mine) } else { mine };
                cells.depths[class as usize] = self.most_planes as u8;
                return cells
                    .add_to_crowd(self.layout, class, (index, spare), |other| self.follows_warp(other));
            } else if own <= kept {
                if class == Class::Read && own == 2 && cells.last_forgotten != mine >> self.layout.block {
                    cells.forget_reader(mine >> self.layout.block);
                }
                return;
            }
        }
        match planes.get_mut(number) {
            Some(plane) => plane[index] = mine,
            None => cells.add_plane(class)[index] = mine,
        }
        cells.depths[class as usize] = cells.depths[class as usize].max(number as u8 + 1);
    }

    /// Stamps the lanes' cells, which are `count` from each one's first, unless some stamp in the `conflicts` doesn't
    /// precede. It looks at only the first `depths` planes of each. After a no, a write may have stamped some.
    #[inline(always)]
    pub fn stamp_lanes(
        &self,
        cells: &mut Cells,
        (class, conflicts): (Class, Classes),
        depths: [u8; CLASSES.len()],
        (firsts, count): (&Row, usize),
        lanes: LaneMask,
    ) -> bool {
        let first = |lane: usize| firsts.0[lane % LANES] as usize;
        for other in (conflicts & cells.classes).indexes() {
            for plane in cells.planes[other].iter().take(depths[other].max(1).into()) {
                for lane in self.doubtful(plane, (firsts, count), lanes).lanes() {
                    if !plane[first(lane)..][..count].iter().all(|&it| self.follows(it, self.stamp(lane))) {
                        return false;
                    }
                }
            }
        }
        let plane = &mut cells.first_plane(class)[..];
        let rest = if count == 1 { self.replace_plain(plane, firsts, lanes.0) } else { lanes };
        if class != Class::Write {
            for lane in rest.lanes() {
                (first(lane)..first(lane) + count)
                    .for_each(|index| self.record(cells, class, index, self.stamp(lane)));
            }
            return true;
        }
        rest.lanes().all(|lane| {
            let (mine, stamps) = (self.stamp(lane), &mut plane[first(lane)..][..count]);
            stamps.iter().all(|&other| self.follows(other, mine)).then(|| stamps.fill(mine)).is_some()
        })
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
            cells.add_plane(class);
        }
        let conflicts = conflicts & cells.classes;
        if let Some(first) = lines.whole(start) {
            let is_done = self.stamp_words::<LANES, 0>(cells, (class, conflicts), first, (0, u32::MAX));
            return if is_done.is_some() { LaneMask::ALL } else { LaneMask::NONE };
        }
        lines.try_each(
            #[inline(always)]
            |line| {
                let (classes, first, lanes) =
                    ((class, conflicts), line.words(start).start, (line.first_lane, line.lanes));
                let is_done = match line.shift {
                    0 => self.stamp_words::<CHUNK, 0>(cells, classes, first, lanes),
                    1 => self.stamp_words::<{ 2 * CHUNK }, 1>(cells, classes, first, lanes),
                    _ => self.stamp_words::<{ 4 * CHUNK }, 2>(cells, classes, first, lanes),
                };
                is_done.is_some()
            },
        )
    }

    /// Each lane has `1 << SHIFT` of the words from `first` on. `lanes` has a bit for each from `first_lane`.
    #[inline(always)]
    fn stamp_words<const WORDS: usize, const SHIFT: u32>(
        &self,
        cells: &mut Cells,
        (class, conflicts): (Class, Classes),
        first: usize,
        (first_lane, lanes): (usize, u32),
    ) -> Option<()> {
        let (mut mine, mut active, base) = ([0; WORDS], [0; WORDS], self.stamp(first_lane));
        for word in 0..WORDS {
            mine[word] = base | (word as u64 >> SHIFT) << self.layout.thread;
            active[word] = if u64::from(lanes) & 1 << (word >> SHIFT) == 0 { 0 } else { u64::MAX };
        }
        for other in conflicts.indexes() {
            for plane in &cells.planes[other] {
                self.all_follow(plane.get(first..)?.first_chunk()?, &mine, &active)?;
            }
        }
        let stamps = cells.planes[class as usize][0].get_mut(first..)?.first_chunk_mut()?;
        self.all_follow(stamps, &mine, &active)?;
        for word in 0..WORDS {
            stamps[word] ^= (stamps[word] ^ mine[word]) & active[word];
        }
        Some(())
    }

    #[inline(always)]
    fn all_follow<const WORDS: usize>(
        &self,
        others: &[u64; WORDS],
        mine: &[u64; WORDS],
        active: &[u64; WORDS],
    ) -> Option<()> {
        let (mut any, mut unordered) = (0, 0);
        for other in others {
            any |= other;
        }
        // Most of global memory is touched once.
        if any == 0 {
            return Some(());
        }
        for word in 0..WORDS {
            unordered |= if self.plainly_follows(others[word], mine[word]) { 0 } else { active[word] };
        }
        (unordered == 0).then_some(())
    }
}
