//! Ends a launch that has run for too long.

use std::time::Duration;

use super::Grid;
use super::deadlock::blame;
use crate::{Dim3, FaultKind, Party, ThreadId};

impl Grid {
    /// Call this after `Interrupted` or `Stalled`. The next `run` fails with a `Timeout` that says where
    /// the threads are.
    pub fn time_out(&mut self, limit: Duration) {
        let code = &self.kernel().code;
        let entry = code.point(code.functions[0].entry);
        let blocks = self.resident.values().flat_map(|cluster| cluster.live_members());
        let mut threads: Vec<_> = blocks.flat_map(|block| block.waiters(&self.launched)).collect();
        // The interrupt leaves blocks behind that have only just started.
        let has_moved = |(party, ..): &(Party, bool, u64)| *party.stack != [entry];
        if threads.iter().any(|thread| has_moved(thread) && thread.1) {
            threads.retain(has_moved);
        }
        threads.sort_by_key(|(_, can_run, _)| !can_run);
        // It may have come between two blocks.
        let extent = self.launch().grid;
        let block = extent.point_at(self.shuffled(self.next.min(extent.count() - 1)));
        let next =
            Party { thread: ThreadId { block, thread: Dim3 { x: 0, y: 0, z: 0 } }, stack: [entry].into() };
        threads.extend(threads.is_empty().then_some((next, true, 1)));
        if let Some(fault) = blame(threads, |_, others| FaultKind::Timeout { limit, others }) {
            self.log.record(fault.clone());
            self.failure = Some(Box::new(fault));
        }
    }
}
