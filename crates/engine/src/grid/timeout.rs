//! Ends a launch that has run for too long.

use std::time::Duration;

use super::Grid;
use super::deadlock::blame;
use crate::{Dim3, Fault, FaultKind, Party, ThreadId};

impl Grid {
    /// Call this after `Interrupted` or `Stalled`. The next `run` fails with a `Timeout` that says where
    /// the threads are.
    pub fn time_out(&mut self, limit: Duration) {
        let code = &self.kernel().code;
        let entry = code.point(code.functions[0].entry);
        let blocks = || self.resident.values().flat_map(|cluster| cluster.live_members());
        let runners: Vec<_> = blocks().flat_map(|block| block.runners(&self.launched)).collect();
        // The interrupt leaves blocks behind that have only just started. It may also come between two blocks.
        let has_moved = |party: &Party| *party.stack != [entry];
        let runner =
            runners.iter().find(|it| has_moved(it)).or(runners.first()).cloned().unwrap_or_else(|| {
                let extent = self.launch().grid;
                let block = extent.point_at(self.shuffled(self.next.min(extent.count() - 1)));
                Party { thread: ThreadId { block, thread: Dim3 { x: 0, y: 0, z: 0 } }, stack: [entry].into() }
            });
        let others = blocks().flat_map(|block| block.waiters(&self.launched)).filter(|it| has_moved(&it.0));
        let threads = std::iter::once((runner, true, 1)).chain(others).collect();
        if let Some(fault) = blame(threads, |_, others| FaultKind::Timeout { limit, others }) {
            let fault = Fault { count: 1, ..fault };
            self.log.record(fault.clone());
            self.failure = Some(Box::new(fault));
        }
    }
}
