//! Shadow memory is checked and updated eight lanes at a time where their elements follow each other.
//!
//! These are shortcuts: each does just what the lane-by-lane code would, and leaves to that code
//! whatever is not plainly in order.

use std::ops::Range;

use ir::LaneMask;
use ir::simd::{CHUNK, CHUNKS, Row};
use machine::linear::Linear;

/// A chunk of lanes, and the words that they would access if all eight took part.
#[derive(Clone, Copy)]
pub struct Line {
    pub first_lane: usize,
    /// Bits for the eight lanes.
    pub lanes: u32,
    first_word: u64,
    /// The words for each lane are `1 << shift`.
    pub shift: u32,
}

impl Line {
    /// Counted from the word at `start` bytes into the object. Out of range if the line starts before that.
    #[inline(always)]
    pub fn words(&self, start: u64) -> Range<usize> {
        let first = self.first_word.wrapping_sub(start / 4) as usize;
        first..first.wrapping_add(CHUNK << self.shift)
    }

    #[inline(always)]
    pub fn mask(&self) -> LaneMask {
        LaneMask(self.lanes << self.first_lane)
    }
}

/// The accesses of `size` bytes at `position` plus each offset. A chunk whose lanes don't form a line ends it.
#[inline(always)]
pub fn lines((offsets, is_line): (&Row, bool), position: u64, size: u8, lanes: LaneMask) -> Lines<'_> {
    Lines { offsets, is_line, position, size, lanes: if size < 4 { LaneMask::NONE } else { lanes } }
}

pub struct Lines<'a> {
    offsets: &'a Row,
    is_line: bool,
    position: u64,
    size: u8,
    lanes: LaneMask,
}

impl Lines<'_> {
    /// The first word, counted as by `Line::words`, if it is known that the whole warp takes 32 in a line.
    #[inline(always)]
    pub fn whole(&self, start: u64) -> Option<usize> {
        (self.is_line && self.lanes == LaneMask::ALL)
            .then(|| (self.position.wrapping_sub(start) / 4) as usize)
    }

    /// Calls `each` in order of lane until it says no. Gives the lanes that it has dealt with.
    #[inline(always)]
    pub fn try_each(self, mut each: impl FnMut(Line) -> bool) -> LaneMask {
        let (size, mut done) = (u32::from(self.size), LaneMask::NONE);
        for chunk in 0..CHUNKS {
            let (lanes, offsets) =
                (self.lanes.0 >> (chunk * CHUNK) & 0xff, &self.offsets.0.as_chunks::<CHUNK>().0[chunk]);
            if lanes == 0 {
                continue;
            }
            let lowest = lanes.trailing_zeros() % CHUNK as u32;
            let Some(first) =
                offsets[lowest as usize].checked_sub(lowest * size).filter(|&first| first < 1 << 31)
            else {
                break;
            };
            let mut strays = 0;
            for (lane, offset) in (0..).zip(offsets) {
                strays |= (offset ^ (first + lane * size)) & u32::from(lanes & 1 << lane != 0).wrapping_neg();
            }
            let (first_word, shift) = ((self.position + u64::from(first)) / 4, size.trailing_zeros() - 2);
            let line = Line { first_lane: chunk * CHUNK, lanes, first_word, shift };
            if !self.is_line && strays != 0 || !each(line) {
                break;
            }
            done |= line.mask();
        }
        done
    }
}

#[inline(always)]
pub fn lines_of<'l>(linear: &'l Linear, size: u8, lanes: LaneMask) -> Lines<'l> {
    lines((&linear.offsets, linear.is_line), linear.position, size, lanes)
}
