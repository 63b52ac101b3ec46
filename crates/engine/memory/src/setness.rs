//! Which bytes are unset, for commands that are no kernels. Bytes outside any object count as set.

use std::ops::Range;
use std::sync::{Arc, PoisonError};

use ir::Address;
use ir::address::{REACHED_BY_NAME, in_heap};

use crate::Memory;
use crate::backing::Backing;
use crate::host_stores;
use crate::locking::lock;
use crate::poison::POISON;
use crate::unset::{COMPUTED, UnsetBytes, UnsetSource};

/// The rest of a larger object may never be used.
const MOST_FILLED: usize = 16 << 20;

impl Memory {
    fn unset_bytes(&self, address: Address, len: u64) -> Option<(&UnsetBytes, u64)> {
        let (_, backing, offset) = self.table.locate(address, len)?;
        Some((backing.unset.as_deref()?, offset as u64))
    }

    /// Whether the objects that hold the range are set, whole. This is quick.
    pub fn is_all_set(&self, address: Address, len: u64) -> bool {
        address
            .pieces(len)
            .all(|(at, len)| self.unset_bytes(at, len).is_none_or(|(it, _)| it.has_become_all_set()))
    }

    /// As offsets in the range, which lies in one object.
    pub fn unset_runs(&self, address: Address, len: u64) -> Vec<Range<u64>> {
        let gaps = self.unset_bytes(address, len).map(|(unset, offset)| unset.gaps(offset, len));
        gaps.into_iter().flatten().map(|(start, len, _)| start..start + len).collect()
    }

    /// The first unset byte, and its source if a kernel has moved it there.
    pub fn first_unset(&self, address: Address, len: u64) -> Option<(Address, Option<Arc<UnsetSource>>)> {
        let (unset, offset) = self.unset_bytes(address, len)?;
        let first = unset.first_gap(offset, len)?;
        let source = Some(unset.source(first / 4) & !COMPUTED).filter(|&number| number != 0);
        Some((Address(address.0 + (first - offset)), source.map(|number| lock(&self.sources).get(number))))
    }

    /// The range counts as set, whatever it holds.
    pub fn make_set(&mut self, address: Address, len: u64) {
        if let Ok((Backing { unset: Some(unset), .. }, offset)) = self.table.locate_mut(address, len) {
            unset.set_range(offset as u64, len);
        }
    }

    /// The objects that a launch may have written count as set, whole. `given` is as for [`Memory::partly_unset`].
    pub fn count_as_set(&mut self, given: Option<&[u64]>) {
        for base in self.partly_unset(given) {
            let table = if in_heap(base) {
                &mut self.heap.get_mut().unwrap_or_else(PoisonError::into_inner).table
            } else {
                &mut self.table
            };
            let size = table.locate(base, 0).map_or(0, |(object, ..)| object.size);
            if let Ok((Backing { unset: Some(unset), .. }, _)) = table.locate_mut(base, size) {
                unset.set_range(0, size);
            }
        }
    }

    /// Those with unset bytes, of the objects that start at `given` and those that a kernel needs no argument
    /// to reach. With `None`, of all.
    pub fn partly_unset(&self, given: Option<&[u64]>) -> Vec<Address> {
        let mut found = Vec::new();
        for table in [&self.table, &self.heap().table] {
            let mut look = |bases: Range<u64>| {
                let has_unset =
                    |backing: &Backing| backing.unset.as_ref().is_some_and(|it| !it.has_become_all_set());
                let is_wanted =
                    |&base: &Address| table.locate(base, 0).is_some_and(|(_, it, _)| has_unset(it));
                found.extend(table.starts_in(bases).filter(is_wanted));
            };
            match given {
                Some(bases) => {
                    bases.iter().for_each(|&base| look(base..base.saturating_add(1)));
                    REACHED_BY_NAME.into_iter().flatten().for_each(|zone| look(zone.start..zone.end));
                }
                None => look(0..u64::MAX),
            }
        }
        found
    }

    /// The whole words of the range count as never written, though they keep their values.
    pub fn forget(&mut self, address: Address, len: u64) {
        if let Some((unset, offset)) = self.unset_bytes(address, len) {
            unset.forget_words(offset.div_ceil(4)..(offset + len) / 4);
        }
    }

    /// Poisons a new object whose pages another process maps too. Those take memory as they are poisoned.
    pub fn poison_start(&mut self, base: Address, size: u64) {
        if let (Ok((backing, _)), true) = (self.table.locate_mut(base, size), self.unset.is_poisoned) {
            backing.bytes_mut()[..MOST_FILLED.min(size as usize)].fill(POISON);
        }
    }

    /// Poisons the unset bytes of a range, in an object that didn't start so.
    pub fn poison_gaps(&mut self, address: Address, len: u64) {
        let runs = if self.unset.is_poisoned { self.unset_runs(address, len) } else { Vec::new() };
        if let Ok((backing, offset)) = self.table.locate_mut(address, len) {
            let bytes = &mut backing.bytes_mut()[offset..];
            runs.into_iter().for_each(|run| bytes[run.start as usize..run.end as usize].fill(POISON));
        }
    }

    pub fn make_unset(&mut self, address: Address, len: u64) {
        self.unset_bytes(address, len)
            .into_iter()
            .for_each(|(unset, offset)| unset.unset_range(offset, len, 0));
    }

    /// For new managed or pinned memory. `poisons` is false in a replay, which has the poison as the host's store.
    /// Gives the bytes that are left without poison, which count as set unless they are [`Memory::set_untouched`].
    pub fn follow_host_stores(&mut self, base: Address, poisons: bool) -> Range<u64> {
        let tracks_unset = self.tracks_unset();
        self.table
            .backing_mut(base)
            .map_or(0..0, |backing| host_stores::follow(backing, poisons, tracks_unset))
    }

    /// Of those bytes, the host has yet to touch only these. They count from the object's start, in order.
    pub fn set_untouched(&mut self, base: Address, untouched: Vec<Range<u64>>) {
        let unset = self.table.backing_mut(base).and_then(|backing| backing.unset.as_mut());
        if let Some(host) = unset.and_then(|unset| unset.host.as_mut()) {
            host.untouched = untouched;
        }
    }

    /// For a replay of the host's stores, which mark nothing as set.
    pub fn host_bytes_mut(&mut self, address: Address, len: u64) -> Option<&mut [u8]> {
        let (object, backing, offset) = self.table.locate(address, len)?;
        if backing.unset.as_ref().is_none_or(|unset| unset.host.is_none()) {
            return self.bytes_mut(address, len).ok();
        }
        let base = object.base;
        self.table.backing_mut(base)?.bytes_mut().get_mut(offset..)?.get_mut(..len as usize)
    }
}
