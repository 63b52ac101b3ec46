//! The device's time, which `%globaltimer` and `%clock` read.
//!
//! Time passes only when a block looks at its clock, which keeps runs repeatable and ends timed waits. It never
//! goes back: a launch starts after every reading so far, and a block catches up with those that may signal it.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use crate::locking::lock;

pub const TICKS_PER_READING: u64 = 1000;

#[derive(Default)]
pub struct Clock {
    latest: AtomicU64,
    /// The latest time at which a block has made a volatile or atomic access to global memory.
    signalled: AtomicU64,
}

impl Clock {
    pub fn latest(&self) -> u64 {
        self.latest.load(Relaxed)
    }

    pub fn note_reading(&self, time: u64) {
        if time > self.latest() {
            self.latest.fetch_max(time, Relaxed);
        }
    }

    /// Gives a block's time after such an access. Blocks must take turns at this.
    pub fn signal(&self, time: u64) -> u64 {
        self.signalled.fetch_max(time, Relaxed).max(time)
    }
}

/// When a launch's blocks start.
#[derive(Default)]
pub struct StartTimes {
    pub launch: Option<u64>,
    /// Under a debugger each starts after the last has run, and must start then again when it is replayed.
    blocks: Mutex<FxHashMap<u64, u64>>,
}

impl StartTimes {
    pub fn of(&self, block: u64) -> u64 {
        lock(&self.blocks).get(&block).copied().or(self.launch).unwrap_or(0)
    }

    pub fn delay(&self, block: u64, time: u64) {
        lock(&self.blocks).entry(block).or_insert(time);
    }
}
