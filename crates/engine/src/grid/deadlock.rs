//! Launches in which nothing can change any more.
//!
//! Barriers that can't complete are found as they happen. A spinning launch is stuck when its whole
//! state comes round again and again while it changes nothing in memory. Only the caller knows
//! whether the host or another launch may still help it.
//!
//! Blind spot: a loop that counts its tries, or reads the clock, never repeats its state.

use std::hash::Hasher;

use rustc_hash::FxHasher;

use super::Grid;
use crate::{Awaited, Fault, FaultKind, Party};

const REMEMBERED: usize = 32;
const MOST_PARTIES: usize = 8;

impl Grid {
    /// To be called after each `Stalled`. It takes several calls to become sure. It is never true of
    /// a launch that polls memory which the host can write directly.
    pub fn is_stuck(&mut self) -> bool {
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
}

/// Blames the thread whose wait is known, or else one that spins.
pub(crate) fn stuck(mut waiters: Vec<(Party, bool, u64)>, known: Option<(Party, Awaited)>) -> Option<Fault> {
    waiters.sort_by_key(|(_, spinning, _)| !spinning);
    let (blamed, what) = known.unzip();
    waiters.splice(..0, blamed.map(|party| (party, true, 0)));
    let mut fault = deadlock(waiters)?;
    if let FaultKind::Deadlock { awaited, .. } = &mut fault.kind {
        *awaited = what.map(Box::new);
    }
    Some(fault)
}

pub(crate) fn deadlock(waiters: Vec<(Party, bool, u64)>) -> Option<Fault> {
    blame(waiters, |spinning, others| FaultKind::Deadlock { spinning, others, awaited: None })
}

/// `waiters` has each group of threads, whether it spins, and its size. The first is blamed.
pub(super) fn blame(
    waiters: Vec<(Party, bool, u64)>,
    kind: impl FnOnce(bool, Vec<Party>) -> FaultKind,
) -> Option<Fault> {
    let (first, spinning, _) = waiters.first()?.clone();
    let count = waiters.iter().map(|(.., count)| count).sum();
    let mut others: Vec<Party> = Vec::new();
    for (party, ..) in waiters {
        if others.len() < MOST_PARTIES
            && others.iter().chain([&first]).all(|known| known.stack != party.stack)
        {
            others.push(party);
        }
    }
    Some(Fault {
        seat: None,
        kind: kind(spinning, others),
        thread: first.thread,
        stack: first.stack.to_vec(),
        count,
    })
}
