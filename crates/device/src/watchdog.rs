//! When to give up on launches that spin.
//!
//! The engine can prove that a launch won't end by itself. It is a deadlock once that holds for all that can
//! run, none of them changes what another waits for, and no thread of the program can come to help. Time
//! decides only how often that is looked into.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use engine::{Address, Standstill};
use protocol::{Message, Request};

use crate::host_threads;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// A pause is at least this many times as long as the look before it.
const PAUSE_FACTOR: u32 = 20;
/// When the user is told of a wait that only the program can end.
const NOTE_AFTER: Duration = Duration::from_secs(10);

/// What a request that has been put off says about the program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attempt {
    /// A query, or the first try of a call that blocks.
    Once,
    /// This thread does nothing else until it has its answer.
    Again(i32),
    /// It is ours and not the program's, whatever its answer.
    Aside,
}

impl Attempt {
    pub fn of(message: &Message) -> Attempt {
        match message.request {
            Request::Log(_) | Request::Caller { .. } | Request::NextGate => Attempt::Aside,
            Request::Verdict { .. } => Attempt::Aside,
            _ => message.waiter.map_or(Attempt::Once, Attempt::Again),
        }
    }
}

/// It starts afresh whenever a request is served or a task ends.
#[derive(Default)]
pub struct Watchdog {
    /// The threads that are blocked in a call.
    waiting: BTreeSet<i32>,
    /// Whether the program has asked since the last look. It hasn't if a debugger has stopped it.
    has_asked: bool,
    since: Option<Instant>,
    next_look: Option<Instant>,
    has_told: bool,
    /// The next launch to run is to end with a deadlock.
    pub gives_up: bool,
}

/// One look at all the work whose turn has come.
pub struct Look {
    /// Whether all the program's threads are blocked, and whether a signal's handler may still run.
    is_host_blocked: bool,
    has_handlers: bool,
    /// `None` once some task may go on by itself.
    standstills: Option<Vec<Standstill>>,
    cost: Duration,
}

impl Look {
    pub fn add(&mut self, examine: impl FnOnce() -> Option<Standstill>) {
        let start = Instant::now();
        self.standstills = self.standstills.take().and_then(|mut all| {
            all.push(examine()?);
            Some(all)
        });
        self.cost += start.elapsed();
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    MayGoOn,
    /// For a long time, nothing but the program has been able to end the waits. It is said once.
    NeedsHost,
    Deadlock,
}

impl Watchdog {
    pub fn note(&mut self, attempt: Attempt, is_put_off: bool) {
        match attempt {
            Attempt::Aside => return,
            _ if !is_put_off => return *self = Watchdog::default(),
            Attempt::Again(thread) => _ = self.waiting.insert(thread),
            Attempt::Once => {}
        }
        self.has_asked = true;
        let since = *self.since.get_or_insert_with(Instant::now);
        self.next_look.get_or_insert(since + FIRST_PAUSE);
    }

    /// `None` unless one is due. The program comes first, so that the launches see all that it wrote before it blocked.
    pub fn look(&mut self, pid: Option<i32>) -> Option<Look> {
        let pid =
            pid.filter(|_| self.has_asked && self.next_look.is_some_and(|due| due <= Instant::now()))?;
        self.has_asked = false;
        Some(Look {
            is_host_blocked: host_threads::are_all_blocked(pid, &self.waiting),
            has_handlers: host_threads::has_handlers(pid),
            standstills: Some(Vec::new()),
            cost: Duration::ZERO,
        })
    }

    pub fn judge(&mut self, look: Look) -> Verdict {
        let waited = self.since.map_or(Duration::ZERO, |since| since.elapsed());
        let pause = (waited / 4).clamp(FIRST_PAUSE, LONGEST_PAUSE).max(look.cost * PAUSE_FACTOR);
        self.next_look = Some(Instant::now() + pause);
        let Some(all) = look.standstills.filter(|all| !all.is_empty()) else { return Verdict::MayGoOn };
        let is_helped = |waiter: &Standstill| {
            all.iter().any(|other| !std::ptr::eq(other, waiter) && other.may_help(waiter))
        };
        let is_out_of_reach = |waiter: &Standstill| match &waiter.polled {
            Some(words) if words.is_empty() => true,
            Some(words) if look.has_handlers && words.iter().copied().any(Address::is_host_visible) => false,
            _ => look.is_host_blocked,
        };
        match () {
            _ if all.iter().any(is_helped) => Verdict::MayGoOn,
            _ if all.iter().all(is_out_of_reach) => Verdict::Deadlock,
            _ if waited >= NOTE_AFTER && !std::mem::replace(&mut self.has_told, true) => Verdict::NeedsHost,
            _ => Verdict::MayGoOn,
        }
    }
}
