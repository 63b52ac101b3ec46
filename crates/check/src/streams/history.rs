//! One chain's accesses of one class to one object.
//!
//! Each comes after the one before, so only the latest to each byte matters: what races with an earlier one
//! races with that too. The others are dropped whenever the list has doubled.

use std::ops::Range;
use std::rc::Rc;

use super::bytes::{Bytes, hull, overlap};
use super::command::Touch;

/// The length at which the list is first compacted.
const SHORTEST: usize = 4;

struct Entry {
    touch: Rc<Touch>,
    bytes: Bytes,
    /// The hull of the bytes of its [`group`], so that a search can pass over all of them.
    reach: Range<u64>,
}

/// How many entries the one at this place stands for, counting from 1 as in a Fenwick tree.
fn group(place: usize) -> usize {
    1 << place.trailing_zeros()
}

#[derive(Default)]
pub(super) struct History {
    /// The oldest first.
    entries: Vec<Entry>,
    /// The bytes of them all.
    all: Bytes,
    /// How many the last compaction left.
    compacted: usize,
}

impl History {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn bytes(&self) -> &Bytes {
        &self.all
    }

    pub fn add(&mut self, touch: Rc<Touch>, bytes: Bytes) {
        if bytes.covers(&self.all) {
            self.entries.clear();
            self.compacted = 0;
        }
        self.all.add(&bytes);
        self.push(touch, bytes);
        if self.entries.len() >= SHORTEST.max(2 * self.compacted) {
            self.compact(0);
        }
    }

    fn push(&mut self, touch: Rc<Touch>, bytes: Bytes) {
        let (mut reach, mut place) = (bytes.hull(), self.entries.len());
        let first = place + 1 - group(place + 1);
        while place > first {
            reach = hull(&reach, &self.entries[place - 1].reach);
            place -= group(place);
        }
        self.entries.push(Entry { touch, bytes, reach });
    }

    /// Drops the commands up to this time.
    pub fn forget_until(&mut self, time: u64) {
        if self.entries.first().is_some_and(|first| first.touch.stamp.time <= time) {
            self.compact(time);
        }
    }

    fn compact(&mut self, since: u64) {
        let (mut kept, mut all) = (Vec::new(), Bytes::default());
        let newest_first = self.entries.drain(..).rev().take_while(|it| it.touch.stamp.time > since);
        for Entry { touch, mut bytes, .. } in newest_first {
            bytes.remove(&all);
            if !bytes.is_empty() {
                all.add(&bytes);
                kept.push((touch, bytes));
            }
        }
        (self.all, self.compacted) = (all, kept.len());
        kept.into_iter().rev().for_each(|(touch, bytes)| self.push(touch, bytes));
    }

    /// The accesses after this time, the newest first.
    pub fn since(&self, time: u64) -> impl Iterator<Item = (&Rc<Touch>, &Bytes)> {
        let newest_first = self.entries.iter().rev().map(|entry| (&entry.touch, &entry.bytes));
        newest_first.take_while(move |(touch, _)| touch.stamp.time > time)
    }

    /// Of those, the latest to each of these bytes, with the ones that it has.
    pub fn meeting(&self, bytes: &Bytes, time: u64) -> Vec<(&Touch, Bytes)> {
        let is_after = |place: usize| place > 0 && self.entries[place - 1].touch.stamp.time > time;
        let (mut found, mut place) = (Vec::new(), self.entries.len());
        let mut rest = if is_after(place) { bytes.common(&self.all) } else { Bytes::default() };
        while !rest.is_empty() && is_after(place) {
            let entry = &self.entries[place - 1];
            if overlap(&entry.reach, &rest.hull()).is_empty() {
                place -= group(place);
                continue;
            }
            let common = rest.common(&entry.bytes);
            if !common.is_empty() {
                rest.remove(&common);
                found.push((&*entry.touch, common));
            }
            place -= 1;
        }
        found
    }
}
