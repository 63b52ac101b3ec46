//! Which of a block's threads have waited for the launch before theirs, and which have let the next one start
//! (PTX ISA, "griddepcontrol").

use ir::LaneMask;
use ir::geometry::LANES;
use machine::runner::Runner;

use crate::races::ordering::{BlockOrder, Event};

#[derive(Default)]
pub struct Dependency {
    /// For each warp, the lanes that are known to come after a wait, and those that have triggered.
    waited: [LaneMask; 32],
    triggered: [LaneMask; 32],
    /// The first wait of each group of lanes.
    waits: Vec<Event>,
}

impl Dependency {
    pub fn wait(&mut self, runner: &Runner, order: &BlockOrder) {
        let (warp, lanes) = (runner.warp.number as usize, runner.path.lanes);
        if !self.waited[warp].covers(lanes) {
            self.waits.push(Event {
                block: runner.block.index,
                thread: warp * LANES + lanes.first(),
                time: order.time,
            });
            self.waited[warp] |= lanes;
        }
    }

    pub fn trigger(&mut self, runner: &Runner) {
        self.triggered[runner.warp.number as usize] |= runner.path.lanes;
    }

    /// Those of the lanes that come after no thread's wait.
    pub fn early(&mut self, (block, warp): (u64, usize), order: &BlockOrder, lanes: LaneMask) -> LaneMask {
        let follows = |lane| self.waits.iter().any(|&wait| order.precedes(wait, block, warp * LANES + lane));
        self.waited[warp] |= (lanes & !self.waited[warp]).filter(follows);
        lanes & !self.waited[warp]
    }

    pub fn late(&self, warp: usize) -> LaneMask {
        self.triggered[warp]
    }
}
