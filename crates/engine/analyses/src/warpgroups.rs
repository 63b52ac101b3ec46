//! What a block's warps have done to their products' registers, and which descriptors they have passed.

use std::collections::VecDeque;

use ir::geometry::LANES;

pub const GROUP_WARPS: usize = 4;

/// Where a register's value comes from.
#[derive(Clone, Copy, Default)]
pub enum Origin {
    #[default]
    Nowhere,
    /// An ordinary instruction, after this many of its warp's fences.
    Written { fences: u32, site: u32 },
    /// A product, in this epoch of its queue.
    Product { epoch: u32, site: u32 },
}

#[derive(Default)]
pub struct Products {
    pub registers: Vec<Origin>,
    pub fences: u32,
    pub has_waited_since_fence: bool,
    /// How many descriptors it has passed.
    descriptors: usize,
    /// The step of the last one.
    pub last_step: Option<ir::code::Pc>,
}

#[derive(Default)]
pub struct Warpgroups {
    pub warps: [Products; LANES],
    /// For each warpgroup, how many descriptors all its warps have passed. Then the later ones, with their first threads.
    descriptors: [(usize, VecDeque<(u64, usize)>); LANES / GROUP_WARPS],
}

impl Warpgroups {
    pub fn note_wait(&mut self, warp: usize) {
        self.warps[warp].has_waited_since_fence = true;
    }

    /// Gives the thread of another warp that passed a different one at this point.
    pub fn pass_descriptor(&mut self, thread: usize, descriptor: u64) -> Option<usize> {
        let (warp, group) = (thread / LANES, thread / LANES / GROUP_WARPS);
        let (passed, later) = &mut self.descriptors[group];
        let place = self.warps[warp].descriptors - *passed;
        if place == later.len() {
            later.push_back((descriptor, thread));
        }
        let (first, other) = later[place];
        self.warps[warp].descriptors += 1;
        if self.warps[group * GROUP_WARPS..][..GROUP_WARPS].iter().all(|warp| warp.descriptors > *passed) {
            *passed += 1;
            later.pop_front();
        }
        (first != descriptor).then_some(other)
    }
}
