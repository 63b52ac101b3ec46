//! Objects by address, the recently freed ones too.

use std::collections::{BTreeMap, VecDeque};

use super::address::reach;
use super::backing::{Backing, Region};
use super::{Address, Miss, Object, ObjectKind, Origin, Problem};

/// How many freed objects are remembered. Using an older one is still a fault, but can't name it.
const FREED_KEPT: usize = 1 << 16;

pub(super) struct Entry {
    object: Object,
    /// `None` once freed.
    backing: Option<Backing>,
}

impl Entry {
    pub fn live_bytes(&self) -> u64 {
        self.backing.as_ref().map_or(0, |_| self.object.size)
    }
}

#[derive(Default)]
pub(super) struct Table {
    entries: BTreeMap<Address, Entry>,
    freed: VecDeque<Address>,
    /// The total size of the live objects.
    pub used: u64,
}

impl Table {
    pub fn insert(&mut self, object: Object, backing: Backing) {
        assert!(backing.len() as u64 >= object.size);
        self.used += object.size;
        self.entries.insert(object.base, Entry { object, backing: Some(backing) });
    }

    pub fn free(&mut self, base: Address, origin: Origin) -> Result<(Object, Backing), Miss> {
        let Some(entry) = self.entries.get_mut(&base) else {
            return Err(self.miss(base));
        };
        let backing = entry.backing.take().ok_or_else(|| entry.object.miss(Problem::Freed))?;
        entry.object.freed = Some(origin);
        let object = entry.object.clone();
        self.used -= object.size;
        if reach(base) == 0 {
            // The range was the host's own, and is ordinary memory again.
            self.entries.remove(&base);
        } else {
            self.freed.push_back(base);
        }
        if self.freed.len() > FREED_KEPT {
            self.freed.pop_front().map(|oldest| self.entries.remove(&oldest));
        }
        Ok((object, backing))
    }

    /// A copy of a live object, with its contents.
    pub fn duplicate(&self, base: Address) -> Option<Entry> {
        let (object, backing, _) = self.locate(base, 0)?;
        let mut copy = Backing::new(backing.len() as u64).ok()?;
        copy.bytes_mut().copy_from_slice(backing.bytes());
        Some(Entry { object: object.clone(), backing: Some(copy) })
    }

    /// Puts back an earlier or a later state of an object, and gives the one that it had.
    pub fn replace(&mut self, base: Address, entry: Option<Entry>) -> Option<Entry> {
        let old = self.entries.remove(&base);
        self.used -= old.as_ref().map_or(0, Entry::live_bytes);
        self.freed.pop_back_if(|last| *last == base);
        if let Some(entry) = entry {
            self.used += entry.live_bytes();
            self.freed.extend(entry.backing.is_none().then_some(base));
            self.entries.insert(base, entry);
        }
        old
    }

    pub fn live(&self) -> impl Iterator<Item = &Object> {
        self.entries.values().filter(|entry| entry.backing.is_some()).map(|entry| &entry.object)
    }

    pub fn near(&self, address: Address) -> Option<&Object> {
        let below = self.entries.range(..=address).next_back().map(|(_, entry)| &entry.object);
        let above = self.entries.range(address..).next().map(|(_, entry)| &entry.object);
        let distance = |object: &Object| match address.0.checked_sub(object.base.0) {
            Some(offset) => (offset + 1).saturating_sub(object.size),
            None => object.base.0 - address.0,
        };
        // Just past registered host memory lies more host memory, but the overrun is the likelier story.
        let limit = reach(address).max(64);
        below.into_iter().chain(above).min_by_key(|o| distance(o)).filter(|o| distance(o) <= limit)
    }

    /// Why a range that starts at `address` is not inside a live object.
    pub fn miss(&self, address: Address) -> Miss {
        match self.near(address) {
            Some(object) if object.freed.is_some() && object.offset_of(address, 1).is_some() => {
                object.miss(Problem::Freed)
            }
            Some(object) => object.miss(Problem::OutOfBounds),
            None => Miss::bare(Problem::Unmapped),
        }
    }

    /// The live object that holds the whole range, and the range's offset in it.
    pub fn locate(&self, address: Address, len: u64) -> Option<(&Object, &Backing, usize)> {
        let (_, entry) = self.entries.range(..=address).next_back()?;
        let offset = entry.object.offset_of(address, len)?;
        Some((&entry.object, entry.backing.as_ref()?, offset as usize))
    }

    pub fn bytes(&self, address: Address, len: u64) -> Result<&[u8], Miss> {
        let (_, backing, offset) = self.locate(address, len).ok_or_else(|| self.miss(address))?;
        Ok(&backing.bytes()[offset..][..len as usize])
    }

    pub fn bytes_mut(&mut self, address: Address, len: u64) -> Result<&mut [u8], Miss> {
        let (backing, offset) = self.written(address, len)?;
        backing.expect_write(offset, len as usize);
        Ok(&mut backing.bytes_mut()[offset..][..len as usize])
    }

    /// Locates a range, and counts its bytes as set from now on.
    fn written(&mut self, address: Address, len: u64) -> Result<(&mut Backing, usize), Miss> {
        let (object, _, offset) = self.locate(address, len).ok_or_else(|| self.miss(address))?;
        let base = object.base;
        let backing = self.entries.get_mut(&base).and_then(|entry| entry.backing.as_mut());
        let backing = backing.expect("it was just located");
        backing.unset.iter_mut().for_each(|unset| unset.set_range(offset as u64, len));
        Ok((backing, offset))
    }

    /// After a copy, the bytes that were unset in the source are so in the target.
    pub fn copy_unset(&mut self, to: Address, from: Address, len: u64) {
        let source = self.locate(from, len).and_then(|(_, backing, at)| Some((backing.unset.as_ref()?, at)));
        let gaps = source.map(|(unset, at)| unset.gaps(at as u64, len)).unwrap_or_default();
        if let Ok((Backing { unset: Some(unset), .. }, offset)) = self.written(to, len) {
            gaps.into_iter().for_each(|(at, len, source)| unset.unset_range(offset as u64 + at, len, source));
        }
    }

    pub fn region(&self, address: Address) -> Option<Region> {
        let (object, backing, _) = self.locate(address, 1)?;
        let writable = object.kind != ObjectKind::ConstantVariable;
        let unset = backing.unset.as_deref().map_or(std::ptr::null(), std::ptr::from_ref);
        Some(Region { unset, base: object.base.0, size: object.size, host: backing.start(), writable })
    }
}
