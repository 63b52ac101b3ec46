//! Where some lanes are in a walk. Their values are merged only with others at the same place.

use std::ops::RangeInclusive;

use ir::code::Pc;
use smallvec::SmallVec;

use crate::warp::{Path, Warp};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Frame {
    pub pc: Pc,
    pub base: u32,
    pub top: u32,
    /// The first and last steps of the loops around it that have been repeated, and how often.
    laps: SmallVec<[(Pc, Pc, u32); 2]>,
}

impl Frame {
    pub fn new(pc: Pc, base: u32, top: u32) -> Frame {
        Frame { pc, base, top, laps: SmallVec::new() }
    }

    /// Counts at most `unrolled` turns of a loop.
    pub fn go_to(&mut self, target: Pc, unrolled: u32) {
        let (from, is_in) = (self.pc, |steps: RangeInclusive<Pc>| steps.contains(&target));
        self.pc = target;
        self.laps.retain(|&mut (first, last, _)| is_in(first..=last) && (target > from || last >= from));
        if target <= from && unrolled > 0 {
            match self.laps.last_mut().filter(|(_, last, _)| *last == from) {
                Some((.., count)) => *count = unrolled.min(*count + 1).max(*count),
                None => self.laps.push((target, from, 1)),
            }
        }
    }
}

/// The kernel's frame comes first, so places are in the order in which lanes reconverge.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place(pub Vec<Frame>);

impl Place {
    pub fn of(warp: &Warp, path: Path) -> Place {
        let mut frames: Vec<_> = warp.frames(path).map(|it| Frame::new(it.pc, it.base, it.top)).collect();
        frames.reverse();
        Place(frames)
    }

    pub fn frame(&mut self) -> &mut Frame {
        self.0.last_mut().expect("the kernel's frame never returns")
    }
}
