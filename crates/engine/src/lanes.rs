//! A set of the lanes of a warp, or of a wave of up to 64.

use std::ops::{BitAnd, BitOr};

use ir::{LaneMask, WARP_SIZE};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Lanes(pub u64);

impl Lanes {
    pub const NONE: Lanes = Lanes(0);
    pub const ALL: Lanes = Lanes(u64::MAX);

    pub fn only(lane: usize) -> Lanes {
        Lanes(1 << lane)
    }

    /// Half 0 has the first 32 lanes.
    pub fn of_half(half: usize, lanes: LaneMask) -> Lanes {
        Lanes(u64::from(lanes.0) << (half * WARP_SIZE as usize))
    }

    pub fn half(self, half: usize) -> LaneMask {
        LaneMask((self.0 >> (half * WARP_SIZE as usize)) as u32)
    }

    pub fn lanes(self) -> impl Iterator<Item = usize> {
        (0..2).flat_map(move |half| self.half(half).lanes().map(move |lane| half * WARP_SIZE as usize + lane))
    }

    pub fn contains(self, lane: usize) -> bool {
        lane < 64 && self.0 >> lane & 1 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl BitAnd for Lanes {
    type Output = Lanes;

    fn bitand(self, other: Lanes) -> Lanes {
        Lanes(self.0 & other.0)
    }
}

impl BitOr for Lanes {
    type Output = Lanes;

    fn bitor(self, other: Lanes) -> Lanes {
        Lanes(self.0 | other.0)
    }
}
