//! Counts the races that a worker has reported before, which is much quicker than describing each.

use machine::fault::Fault;
use rustc_hash::FxHashMap;

/// The later site, the earlier one, and the object's base. A log folds all races that agree in these.
pub type Pair = (u32, u32, u64);

#[derive(Default)]
pub struct Repeats {
    numbers: FxHashMap<Pair, usize>,
    /// The first of each, with the count of the others.
    faults: Vec<Fault>,
}

impl Repeats {
    pub fn find(&self, pair: Pair) -> Option<usize> {
        self.numbers.get(&pair).copied()
    }

    pub fn add(&mut self, pair: Pair, first: Fault) {
        self.numbers.insert(pair, self.faults.len());
        self.faults.push(Fault { count: 0, ..first });
    }

    pub fn count(&mut self, number: usize, times: u32) {
        self.faults[number].count += u64::from(times);
    }

    pub fn take(&mut self) -> Vec<Fault> {
        std::mem::take(self).faults
    }
}
