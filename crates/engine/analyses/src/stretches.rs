//! A warp's access as stretches, in each of which neighbouring lanes take neighbouring elements.

use std::ops::Range;

use ir::LaneMask;
use ir::geometry::LANES;
use ir::simd::Row;
use machine::linear::Linear;
use machine::patterns::{Patterned, following};

#[derive(Clone, Copy)]
pub struct Stretch {
    pub lane: usize,
    pub count: u32,
    /// The first lane's, in the object.
    pub offset: u64,
}

impl Stretch {
    #[inline(always)]
    pub fn lanes(self) -> LaneMask {
        LaneMask(LaneMask::lowest(self.count).0 << self.lane)
    }

    #[inline(always)]
    pub fn bytes(self, size: u8) -> Range<u64> {
        self.offset..self.offset + u64::from(self.count * u32::from(size))
    }
}

/// In order of lane.
#[derive(Clone, Copy)]
pub struct Stretches<'a> {
    offsets: &'a Row,
    position: u64,
    /// The lanes that start a stretch, and those that carry one on.
    starts: u32,
    joined: u32,
}

impl<'a> Stretches<'a> {
    /// The accesses of `size` bytes at `position` plus each offset.
    #[inline(always)]
    pub fn new((offsets, is_line): (&'a Row, bool), position: u64, size: u8, lanes: LaneMask) -> Self {
        let joined =
            lanes.0 & lanes.0 << 1 & if is_line { u32::MAX } else { following(offsets, size.into()) };
        Stretches { offsets, position, starts: lanes.0 & !joined, joined }
    }

    #[inline(always)]
    pub fn of_pattern(pattern: &'a Patterned, position: u64, lanes: LaneMask) -> Self {
        let joined = lanes.0 & lanes.0 << 1 & pattern.joined;
        Stretches { offsets: &pattern.offsets, position, starts: lanes.0 & !joined, joined }
    }

    #[inline(always)]
    pub fn of(linear: &'a Linear, size: u8, lanes: LaneMask) -> Self {
        Stretches::new((&linear.offsets, linear.is_line), linear.position, size, lanes)
    }

    /// A lane's offset in the object.
    #[inline(always)]
    pub fn offset(&self, lane: usize) -> u64 {
        self.position + u64::from(self.offsets.0[lane % LANES])
    }

    /// Leaves out each lane that is a stretch by itself, with the bytes of the lane below it.
    #[inline(always)]
    pub fn distinct(self) -> Self {
        if self.starts & !(self.joined >> 1) & (self.starts | self.joined) << 1 == 0 {
            return self;
        }
        let repeats = following(self.offsets, 0) & (self.starts | self.joined) << 1;
        Stretches { starts: self.starts & !(repeats & !(self.joined >> 1)), ..self }
    }

    /// The lanes, if there are so many stretches that it is quicker to go lane by lane.
    #[inline(always)]
    pub fn scattered(self) -> Option<LaneMask> {
        (self.starts.count_ones() > 8).then_some(LaneMask(self.starts | self.joined))
    }
}

impl Iterator for Stretches<'_> {
    type Item = Stretch;

    #[inline(always)]
    fn next(&mut self) -> Option<Stretch> {
        let lane = LaneMask(self.starts).lanes().next()?;
        self.starts &= self.starts - 1;
        let count = 1 + (self.joined >> lane >> 1).trailing_ones();
        Some(Stretch { lane, count, offset: self.offset(lane) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(offsets: impl Fn(usize) -> u32, lanes: u32) -> Vec<(usize, u32, u64)> {
        let offsets = Row::from_fn(offsets);
        let stretches = Stretches::new((&offsets, false), 100, 4, LaneMask(lanes)).distinct();
        stretches.map(|it| (it.lane, it.count, it.offset)).collect()
    }

    #[test]
    fn gaps_and_idle_lanes_part_stretches_and_repeats_are_left_out() {
        assert_eq!(found(|lane| 4 * lane as u32, !0), [(0, 32, 100)]);
        assert_eq!(found(|lane| 4 * lane as u32, 0b1110_1100), [(2, 2, 108), (5, 3, 120)]);
        assert_eq!(
            found(|lane| (lane / 16 * 1000 + lane % 16 * 4) as u32, !0),
            [(0, 16, 100), (16, 16, 1100)]
        );
        assert_eq!(found(|lane| (lane / 16 * 8) as u32, !1), [(1, 1, 100), (16, 1, 108)]);
        assert_eq!(found(|lane| 4 * lane.saturating_sub(1) as u32, 0b1111), [(0, 1, 100), (1, 3, 100)]);
    }
}
