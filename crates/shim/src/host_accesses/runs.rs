//! A map from ranges of addresses that never allocates, as signal handlers use it.

use std::ops::Range;

#[derive(Clone, Copy)]
struct Run<T> {
    start: u64,
    end: u64,
    value: T,
}

/// Its runs are in order, and neighbours with one value are joined.
pub struct Runs<T, const ROOM: usize> {
    runs: [Run<T>; ROOM],
    len: usize,
}

impl<T: Copy + PartialEq, const ROOM: usize> Runs<T, ROOM> {
    /// If `blank` is all zeros, a static takes no room in the file.
    pub const fn new(blank: T) -> Self {
        Runs { runs: [Run { start: 0, end: 0, value: blank }; ROOM], len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// From the first run's start to the last one's end.
    pub fn hull(&self) -> Range<u64> {
        self.runs[..self.len].last().map_or(0..0, |last| self.runs[0].start..last.end)
    }

    /// The runs that meet the range, whole.
    pub fn meeting(&self, range: &Range<u64>) -> impl Iterator<Item = (Range<u64>, T)> + use<'_, T, ROOM> {
        let (runs, end) = (&self.runs[..self.len], if range.is_empty() { 0 } else { range.end });
        let rest = runs[runs.partition_point(|run| run.end <= range.start)..].iter();
        rest.take_while(move |run| run.start < end).map(|run| (run.start..run.end, run.value))
    }

    pub fn meets(&self, range: &Range<u64>) -> bool {
        self.meeting(range).next().is_some()
    }

    pub fn at(&self, address: u64) -> Option<T> {
        self.meeting(&(address..address.saturating_add(1))).next().map(|(_, value)| value)
    }

    /// The value at the range's start, and where that or the range ends.
    pub fn first_part(&self, range: &Range<u64>) -> (Option<T>, u64) {
        match self.meeting(range).next() {
            Some((run, value)) if run.start <= range.start => (Some(value), run.end.min(range.end)),
            next => (None, next.map_or(range.end, |(run, _)| run.start)),
        }
    }

    /// Says whether there was room. If not, nothing has changed.
    pub fn set(&mut self, Range { start, end }: Range<u64>, value: Option<T>) -> bool {
        if start >= end {
            return true;
        }
        let runs = &self.runs[..self.len];
        let old = runs.partition_point(|run| run.end < start)..runs.partition_point(|run| run.start <= end);
        let before =
            runs[old.clone()].first().filter(|run| run.start < start).map(|&run| Run { end: start, ..run });
        let after =
            runs[old.clone()].last().filter(|run| run.end > end).map(|&run| Run { start: end, ..run });
        let mut new = [before, value.map(|value| Run { start, end, value }), after];
        for index in 0..2 {
            if let (Some(left), Some(right)) = (new[index], &mut new[index + 1])
                && left.value == right.value
            {
                right.start = left.start;
                new[index] = None;
            }
        }
        let count = new.iter().flatten().count();
        let len = self.len - old.len() + count;
        if len > ROOM {
            return false;
        }
        self.runs.copy_within(old.end..self.len, old.start + count);
        self.runs[old.start..].iter_mut().zip(new.into_iter().flatten()).for_each(|(slot, run)| *slot = run);
        self.len = len;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_an_array() {
        let (mut runs, mut array, mut seed) = (Runs::<u64, 32>::new(0), [None; 32], 1_u64);
        for _ in 0..2000 {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let (start, value) = (seed >> 59, (seed >> 40 & 3).checked_sub(1));
            let end = 32.min(start + (seed >> 50 & 7));
            assert!(runs.set(start..end, value));
            array[start as usize..end as usize].fill(value);
            assert!((0..32).all(|at| runs.at(at) == array[at as usize]));
            assert_eq!(runs.len(), array.chunk_by(|a, b| a == b).filter(|run| run[0].is_some()).count());
        }
    }
}
