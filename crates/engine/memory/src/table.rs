//! Objects by address, the recently freed ones too.

use std::collections::{BTreeMap, VecDeque};

use ir::Address;
use ir::address::reach;
use ir::tables::ObjectKind;

use crate::backing::{Backing, Region};
use crate::graves::Graves;
use crate::object::{Miss, Object, Origin, Problem};
use crate::rights::{Reach, Rights, Viewer};

/// How many freed objects keep their entry. Older ones go to the graves.
const FREED_KEPT: usize = 256;

pub(super) struct Entry {
    object: Object,
    /// `None` once freed.
    backing: Option<Backing>,
    /// A mapping has these pages' bytes, and an empty backing.
    pages: Option<u64>,
    rights: Rights,
}

impl Entry {
    pub fn live_bytes(&self) -> u64 {
        self.backing.as_ref().map_or(0, |_| self.object.size)
    }
}

#[derive(Default)]
pub(super) struct Table {
    /// Boxed, because rising addresses leave the tree's nodes half empty.
    entries: BTreeMap<Address, Box<Entry>>,
    freed: VecDeque<Address>,
    graves: Graves,
    /// The total size of the live objects.
    pub used: u64,
    pub live_count: u64,
    pub viewer: Viewer,
    pub reserved: BTreeMap<Address, Object>,
    pub pages: BTreeMap<u64, Pages>,
    /// Whether any pages have been mapped more than once.
    pub has_aliases: bool,
}

impl Table {
    pub fn insert(&mut self, object: Object, backing: Backing) {
        self.insert_with(object, backing, Rights::default());
    }

    pub fn insert_with(&mut self, object: Object, backing: Backing, rights: Rights) {
        assert!(backing.len() as u64 >= object.size);
        self.put(object.base, Entry { object, backing: Some(backing), pages: None, rights });
    }

    fn put(&mut self, base: Address, entry: Entry) {
        self.used += entry.live_bytes();
        self.live_count += u64::from(entry.backing.is_some());
        self.entries.insert(base, Box::new(entry));
    }

    fn take(&mut self, base: Address) -> Option<Entry> {
        let entry = self.entries.remove(&base)?;
        self.used -= entry.live_bytes();
        self.live_count -= u64::from(entry.backing.is_some());
        Some(*entry)
    }

    /// It takes the place of earlier mappings there. The pages are at least its size.
    pub fn insert_mapping(&mut self, object: Object, pages: u64, rights: Rights) {
        while let Some((&base, old)) = self.entries.range(..Address(object.base.0 + object.size)).next_back()
            && base.0 + old.object.size > object.base.0
        {
            self.take(base);
        }
        if let Some(mut starts) = self.pages.get_mut(&pages).map(|it| std::mem::take(&mut it.mappings)) {
            starts.retain(|&start| self.mapping_of(pages, start).is_some());
            self.has_aliases |= !starts.is_empty();
            starts.push(object.base);
            self.pages.entry(pages).and_modify(|it| it.mappings = starts);
        }
        let backing = Backing::new(0).ok();
        self.put(object.base, Entry { object, backing, pages: Some(pages), rights });
    }

    fn mapping_of(&self, pages: u64, start: Address) -> Option<&Object> {
        let entry = self.entries.get(&start).filter(|it| it.backing.is_some() && it.pages == Some(pages))?;
        Some(&entry.object)
    }

    /// The mappings of the pages at this address, each with the address's offset.
    pub fn aliases(&self, address: Address) -> impl Iterator<Item = (&Object, usize)> {
        let found = self.find(address, 1).and_then(|(entry, _, offset)| Some((entry.pages?, offset)));
        found.into_iter().flat_map(move |(id, offset)| {
            self.pages[&id]
                .mappings
                .iter()
                .filter_map(move |&start| Some((self.mapping_of(id, start)?, offset)))
        })
    }

    #[cold]
    pub fn first_alias(&self, address: Address) -> Address {
        let largest = self.aliases(address).min_by_key(|(mapping, _)| std::cmp::Reverse(mapping.size));
        largest.map_or(address, |(mapping, offset)| mapping.base.offset(offset as i64))
    }

    pub fn reservation(&self, address: Address) -> Option<&Object> {
        let (_, reserved) = self.reserved.range(..=address).next_back()?;
        reserved.offset_of(address, 1).map(|_| reserved)
    }

    /// Those of the live object at this address.
    pub fn rights(&self, address: Address) -> Option<Rights> {
        self.find(address, 1).map(|(entry, ..)| entry.rights)
    }

    pub fn owner_at(&self, base: Address) -> u8 {
        self.entries.get(&base).map_or(0, |entry| entry.rights.owner)
    }

    pub fn set_reach(&mut self, base: Address, reach: Reach) {
        self.entries.entry(base).and_modify(|entry| entry.rights.reach = reach);
    }

    pub fn rename(&mut self, base: Address, name: String) {
        self.entries.entry(base).and_modify(|entry| entry.object.name = Some(name));
    }

    /// Why the viewer can't use the live object at this address.
    pub fn refusal(&self, address: Address) -> Option<Miss> {
        let (entry, ..) = self.find(address, 1)?;
        Some(entry.object.miss(entry.rights.refusal(self.viewer)?))
    }

    pub fn free(&mut self, base: Address, origin: Origin) -> Result<(Object, Backing), Miss> {
        let Some(entry) = self.entries.get_mut(&base) else {
            return Err(self.miss(base));
        };
        let backing = entry.backing.take().ok_or_else(|| entry.object.miss(Problem::Freed))?;
        entry.object.freed = Some(origin);
        let object = entry.object.clone();
        self.used -= object.size;
        self.live_count -= 1;
        if reach(base) == 0 {
            // The range was the host's own, and is ordinary memory again.
            self.entries.remove(&base);
        } else {
            self.freed.push_back(base);
        }
        // A reserved address may be in use again.
        if self.freed.len() > FREED_KEPT
            && let Some(oldest) = self.freed.pop_front()
            && self.entries.get(&oldest).is_some_and(|entry| entry.backing.is_none())
            && let Some(entry) = self.entries.remove(&oldest)
        {
            self.graves.bury(entry.object);
        }
        Ok((object, backing))
    }

    /// A copy of a live object, with its contents.
    pub fn duplicate(&self, base: Address) -> Option<Entry> {
        let (object, backing, _) = self.locate(base, 0)?;
        let mut copy = Backing::new(backing.len() as u64).ok()?;
        copy.bytes_mut().copy_from_slice(backing.bytes());
        Some(Entry { object: object.clone(), backing: Some(copy), pages: None, rights: Rights::default() })
    }

    /// Puts back an earlier or a later state of an object, and gives the one that it had.
    pub fn replace(&mut self, base: Address, entry: Option<Entry>) -> Option<Entry> {
        let old = self.take(base);
        self.freed.pop_back_if(|last| *last == base);
        if let Some(entry) = entry {
            self.freed.extend(entry.backing.is_none().then_some(base));
            self.put(base, entry);
        }
        old
    }

    pub fn live(&self) -> impl Iterator<Item = &Object> {
        self.entries.values().filter(|entry| entry.backing.is_some()).map(|entry| &entry.object)
    }

    /// Where the objects start, freed ones too, that start in the range.
    pub fn starts_in(&self, range: std::ops::Range<u64>) -> impl Iterator<Item = Address> {
        self.entries.range(Address(range.start)..Address(range.end)).map(|(&base, _)| base)
    }

    pub fn near(&self, address: Address) -> Option<Object> {
        let below = self.entries.range(..=address).next_back().map(|(_, entry)| &entry.object);
        let above = self.entries.range(address..).next().map(|(_, entry)| &entry.object);
        let distance = |&(base, object): &(Address, &Object)| match address.0.checked_sub(base.0) {
            Some(offset) => offset.saturating_add(1).saturating_sub(object.size),
            None => base.0 - address.0,
        };
        // Just past registered host memory lies more host memory, but the overrun is the likelier story.
        let limit = reach(address).max(64);
        let sides = below.into_iter().chain(above).map(|object| (object.base, object));
        let nearest = sides.chain(self.graves.around(address)).min_by_key(distance);
        nearest.filter(|it| distance(it) <= limit).map(|(base, object)| Object { base, ..object.clone() })
    }

    /// Why a range that starts at `address` is not inside a live object.
    pub fn miss(&self, address: Address) -> Miss {
        let near = self.near(address);
        if let Some(reserved) = self.reservation(address)
            && near.as_ref().is_none_or(|object| object.offset_of(address, 1).is_none())
        {
            return reserved.miss(Problem::Unbacked);
        }
        match near {
            Some(object) if object.freed.is_some() && object.offset_of(address, 1).is_some() => {
                object.miss(Problem::Freed)
            }
            Some(object) => object.miss(Problem::OutOfBounds),
            None => Miss::bare(Problem::Unmapped),
        }
    }

    /// The live object that holds the whole range, and the range's offset in it.
    pub fn locate(&self, address: Address, len: u64) -> Option<(&Object, &Backing, usize)> {
        self.find(address, len).map(|(entry, backing, offset)| (&entry.object, backing, offset))
    }

    fn find(&self, address: Address, len: u64) -> Option<(&Entry, &Backing, usize)> {
        let (_, entry) = self.entries.range(..=address).next_back()?;
        let (offset, own) = (entry.object.offset_of(address, len)?, entry.backing.as_ref()?);
        let backing = match entry.pages {
            // The client may have given that id to smaller pages since.
            Some(id) => {
                &self.pages.get(&id).filter(|it| it.backing.len() as u64 >= entry.object.size)?.backing
            }
            None => own,
        };
        Some((entry, backing, offset as usize))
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

    /// Of the live object that starts here.
    pub fn backing_mut(&mut self, base: Address) -> Option<&mut Backing> {
        self.entries.get_mut(&base)?.backing.as_mut()
    }

    /// Locates a range, and counts its bytes as set from now on.
    fn written(&mut self, address: Address, len: u64) -> Result<(&mut Backing, usize), Miss> {
        let (backing, offset) = self.locate_mut(address, len)?;
        backing.unset.iter_mut().for_each(|unset| unset.set_range(offset as u64, len));
        Ok((backing, offset))
    }

    pub fn locate_mut(&mut self, address: Address, len: u64) -> Result<(&mut Backing, usize), Miss> {
        let (entry, _, offset) = self.find(address, len).ok_or_else(|| self.miss(address))?;
        let backing = match (entry.pages, entry.object.base) {
            (Some(id), _) => self.pages.get_mut(&id).map(|pages| &mut pages.backing),
            (None, base) => self.entries.get_mut(&base).and_then(|entry| entry.backing.as_mut()),
        };
        Ok((backing.expect("it was just located"), offset))
    }

    /// After a copy, the bytes that were unset in the source are so in the target.
    pub fn copy_unset(&mut self, to: Address, from: Address, len: u64) {
        let source = self.locate(from, len).and_then(|(_, backing, at)| Some((backing.unset.as_ref()?, at)));
        let gaps = source.map(|(unset, at)| unset.gaps(at as u64, len)).unwrap_or_default();
        let partial = source.map(|(unset, at)| unset.partial_bytes(at as u64, len)).unwrap_or_default();
        if let Ok((Backing { unset: Some(unset), .. }, offset)) = self.written(to, len) {
            partial
                .into_iter()
                .for_each(|(at, bits, source)| unset.unset_bits(offset as u64 + at, bits, source));
            gaps.into_iter().for_each(|(at, len, source)| unset.unset_range(offset as u64 + at, len, source));
        }
    }

    pub fn region(&self, address: Address) -> Option<Region> {
        let (Entry { object, rights, .. }, backing, _) =
            self.find(address, 1).filter(|(entry, ..)| entry.rights.refusal(self.viewer).is_none())?;
        let writable = object.kind != ObjectKind::ConstantVariable && !rights.is_read_only(self.viewer);
        let unset = backing.unset.as_deref().map_or(std::ptr::null(), std::ptr::from_ref);
        Some(Region { unset, base: object.base.0, size: object.size, host: backing.start(), writable })
    }
}

/// Memory that mappings show.
pub(super) struct Pages {
    /// What a leak is told as. Its address means nothing.
    pub(crate) object: Object,
    pub(crate) owner: u8,
    pub backing: Backing,
    /// Where those start, and perhaps some that have ended.
    pub(crate) mappings: Vec<Address>,
}
