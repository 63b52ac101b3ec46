//! The groups of each thread's `cp.async`s, and how many of them have landed.

use ir::LaneMask;
use ir::geometry::LANES;

/// A copy, by its thread and its group.
#[derive(Clone, Copy)]
pub struct Flight {
    thread: u16,
    group: u32,
}

#[derive(Clone, Copy, Default)]
struct Groups {
    committed: u32,
    awaited: u32,
    /// By the last barrier.
    announced: u32,
}

/// By thread. It is empty until one of them copies.
#[derive(Default)]
pub struct Copies(Vec<Groups>);

impl Copies {
    pub fn is_in_use(&self) -> bool {
        !self.0.is_empty()
    }

    fn of_warp(&mut self, warp: u32) -> &mut [Groups] {
        let first = warp as usize * LANES;
        self.0.resize(self.0.len().max(first + LANES), Groups::default());
        &mut self.0[first..]
    }

    pub fn start(&mut self, warp: u32, lane: usize) -> Flight {
        Flight { thread: (warp as usize * LANES + lane) as u16, group: self.of_warp(warp)[lane].committed }
    }

    pub fn commit(&mut self, warp: u32, lanes: LaneMask) {
        let threads = self.of_warp(warp);
        lanes.lanes().for_each(|lane| threads[lane].committed += 1);
    }

    /// For all groups but the latest `left`.
    pub fn wait(&mut self, warp: u32, lanes: LaneMask, left: u32) {
        let threads = self.of_warp(warp);
        for lane in lanes.lanes() {
            threads[lane].awaited = threads[lane].awaited.max(threads[lane].committed.saturating_sub(left));
        }
    }

    pub fn pass_barrier(&mut self) {
        self.0.iter_mut().for_each(|groups| groups.announced = groups.awaited);
    }

    /// Whether the copy is over for this thread.
    pub fn has_landed(&self, flight: Flight, thread: u16) -> bool {
        let groups = self.0[usize::from(flight.thread)];
        flight.group < if flight.thread == thread { groups.awaited } else { groups.announced }
    }
}
