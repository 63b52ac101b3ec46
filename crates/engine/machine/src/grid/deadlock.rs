//! Launches in which nothing can change any more, or that have run for too long.
//!
//! Barriers that can't complete are found as they happen. A spinning launch is stuck if `progress` proves
//! so, or if its whole state comes round again and again while it changes nothing in memory. Only the caller
//! knows whether the host or another launch may still help it.

use std::hash::Hasher;
use std::time::Duration;

use ir::{Dim3, ThreadId};
use memory::Memory;
use rustc_hash::FxHasher;

use super::Grid;
use crate::blame::{blame, stuck};
use crate::fault::{Fault, FaultKind};
use crate::hazard::Party;
use crate::progress::{self, Standstill};

const REMEMBERED: usize = 32;

impl Grid {
    /// `None` if the launch may end by itself. Call it after `Stalled`; it may take several calls to become sure.
    pub fn standstill(&mut self, memory: &Memory) -> Option<Standstill> {
        let may_start_more =
            self.next < self.launch().grid.count() && self.resident.len() < self.most_resident();
        let clusters = self.resident.values().map(|cluster| &**cluster);
        let proof =
            (!may_start_more).then(|| progress::standstill(&self.launched, memory, clusters).ok()).flatten();
        proof.or_else(|| self.repeats_itself().then(Standstill::default))
    }

    /// It is never true of a launch that polls memory which the host can write directly.
    fn repeats_itself(&mut self) -> bool {
        let mut hasher = FxHasher::default();
        hasher.write_u64(self.next);
        let stirred = self.resident.values_mut().fold(false, |any, block| block.digest(&mut hasher) | any);
        if stirred {
            self.states.clear();
        }
        let state = hasher.finish();
        self.states.truncate(REMEMBERED);
        self.states.push_front(state);
        self.states.iter().filter(|&&earlier| earlier == state).count() > 3
    }

    /// Ends a stuck launch with a `Deadlock`. The next `run` or `debug` fails with it.
    pub fn give_up(&mut self) {
        let blocks = self.resident.values().flat_map(|cluster| cluster.live_members());
        let waiters = blocks.flat_map(|block| block.waiters(&self.launched)).collect();
        if let Some(fault) = stuck(waiters, None) {
            self.log.record(fault.clone());
            self.failure = Some(Box::new(fault));
        }
    }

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
