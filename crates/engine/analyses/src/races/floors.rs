//! Lets an mbarrier's phase stand for a barrier of the whole block.
//!
//! If no warp has done anything since what a phase knows of it, then a warp that waits for the phase comes after
//! all that its block has done. One time says so, and no clocks need be compared.

use ir::geometry::LANES;

#[derive(Clone, Default)]
pub struct Floors {
    /// For each warp, the time of its latest access or other event.
    touched: [u32; LANES],
    /// For each warp, a time before which all that the block did precedes it. The greatest once it has exited.
    floors: [u32; LANES],
}

impl Floors {
    #[inline(always)]
    pub fn touch(&mut self, warp: usize, time: u32) {
        self.touched[warp % LANES] = time;
    }

    #[inline(always)]
    pub fn exit(&mut self, warp: usize) {
        self.floors[warp % LANES] = u32::MAX;
    }

    #[inline(always)]
    pub fn of(&self, warp: usize) -> u32 {
        Some(self.floors[warp % LANES]).filter(|&floor| floor != u32::MAX).unwrap_or(0)
    }

    /// The floor of one who comes after all that each warp did before its time in `known`.
    pub fn after(&self, known: impl Iterator<Item = u32>, now: u32) -> u32 {
        known
            .zip(self.touched)
            .filter(|(known, touched)| touched >= known)
            .fold(now, |floor, (known, _)| floor.min(known))
    }

    /// Gives the least floor of the live ones among the block's `warps`.
    pub fn raise(&mut self, warp: usize, floor: u32, warps: usize) -> u32 {
        self.floors[warp] = self.of(warp).max(floor);
        self.floors[..warps].iter().copied().min().unwrap_or(0)
    }
}
