//! Counts the races that a worker has reported before, which is much quicker than describing each.

use machine::fault::Fault;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::races::cells::Class;

const MOST_SITUATIONS: usize = 1 << 12;

/// All that plain accesses can stamp, where only whole barriers order threads.
pub(super) const PLANES: [(Class, usize); 5] =
    [(Class::Write, 0), (Class::Silent, 0), (Class::Silent, 1), (Class::Read, 0), (Class::Read, 1)];

/// All that the outcome of a warp's access depends on. See `recurrences`.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Situation {
    pub object: u64,
    pub site: u32,
    pub lanes: u32,
    /// By `PLANES`: the stamp's site, and how near it is.
    pub stamps: [u64; PLANES.len()],
    /// The distances within the two pairs of planes.
    pub apart: [u8; 2],
    pub is_silent: bool,
    pub is_forgotten: bool,
}

/// Races by their numbers, each with how many times it has happened.
pub(super) type Counts = SmallVec<[(usize, u32); 8]>;
/// By `PLANES`: the lane that leaves its stamp.
type Stampers = [Option<u8>; PLANES.len()];

pub(super) struct Recurrence {
    pub counts: Counts,
    pub stampers: Stampers,
    /// Its block becomes a forgotten reader.
    pub forgets: bool,
}

/// The later site, the earlier one, and the object's base. A log folds all races that agree in these.
pub type Pair = (u32, u32, u64);

#[derive(Default)]
pub struct Repeats {
    numbers: FxHashMap<Pair, usize>,
    /// The first of each, with the count of the others.
    faults: Vec<Fault>,
    recurrences: FxHashMap<Situation, Recurrence>,
}

impl Repeats {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.faults.is_empty()
    }

    /// Counts the situation's races again, if it is known.
    pub(super) fn recur(&mut self, situation: &Situation) -> Option<(Stampers, bool)> {
        let Recurrence { counts, stampers, forgets } = self.recurrences.get(situation)?;
        counts.iter().for_each(|&(number, times)| self.faults[number].count += u64::from(times));
        Some((*stampers, *forgets))
    }

    pub(super) fn keep(&mut self, situation: Situation, recurrence: Recurrence) {
        if self.recurrences.len() < MOST_SITUATIONS {
            self.recurrences.insert(situation, recurrence);
        }
    }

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
