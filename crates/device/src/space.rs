//! The device's memory, and the client's allocations in it: what kind each is, and who owns it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::ops::Range;

use engine::{
    Address, Memory, Mode, Object, ObjectKind, Options, Origin, OutOfMemory, Revision, SharedPages,
};
use protocol::{Allocation, Construct, ContextId, MemoryKind, Pages, Refusal, Reply, Settings};

use crate::answer::{Answer, Caller};
use crate::arena::Arena;
use crate::client::Client;
use crate::constructs::Constructs;
use crate::declared::Declared;
use crate::untouched::Untouched;

/// Each takes one of a process's mappings, of which Linux allows 65,530.
const MAX_INSPECTABLE: usize = 16_384;

pub struct Record {
    pub context: ContextId,
    pub kind: MemoryKind,
    tag: u32,
    pub pages: Option<Pages>,
    /// Its pages are used again and again, so its unset bytes are poisoned only as they are copied out.
    pub is_window: bool,
}

impl Record {
    fn on_device(context: ContextId) -> Record {
        Record { context, kind: MemoryKind::Device, tag: 0, pages: None, is_window: false }
    }
}

/// What an allocation leaves behind.
pub struct Freed {
    pub bytes: Range<u64>,
    /// What the client maps for it.
    pub pages: Option<(MemoryKind, Pages)>,
}

pub struct AddressSpace {
    pub memory: Memory,
    pub arena: Arena,
    pub declared: Declared,
    pub untouched: Untouched,
    /// The sites that are known to have copied unset bytes to the host.
    pub unset_copies: HashSet<u64>,
    records: BTreeMap<u64, Record>,
    constructs: Constructs,
    /// For each promised address, how many allocations there are still in a queue.
    promises: BTreeMap<u64, u32>,
    /// The other allocations that were made in a queue's order.
    pooled: BTreeSet<u64>,
    capacity: u64,
    is_recorded: bool,
}

impl AddressSpace {
    pub fn new(settings: &Settings, options: &Options, shared: File) -> AddressSpace {
        let mut memory = Memory::new(settings.memory_bytes.min(protocol::LARGEST_MEMORY));
        memory.set_revision(options.revision);
        if options.mode != Mode::Run && options.revision > Revision::Second {
            memory.poison_unset();
        }
        if options.checks.unset || settings.is_recorded {
            memory.track_unset();
        }
        AddressSpace {
            memory,
            arena: Arena::new(shared),
            declared: Declared::default(),
            untouched: Untouched::default(),
            unset_copies: HashSet::new(),
            records: BTreeMap::new(),
            constructs: Constructs::default(),
            promises: BTreeMap::new(),
            pooled: BTreeSet::new(),
            capacity: settings.memory_bytes,
            is_recorded: settings.is_recorded,
        }
    }

    pub fn allocate(&mut self, caller: Caller, kind: MemoryKind, size: u64, tag: u32) -> Answer {
        if size > protocol::MEMORY_CAPACITY.max(self.capacity) {
            return Err(OutOfMemory.into());
        }
        match kind {
            MemoryKind::Device => {
                let address = self.memory.allocate(size, caller.origin())?.0;
                self.records.insert(address, Record { tag, ..Record::on_device(caller.context) });
                Ok(Reply::Allocated { address, pages: None })
            }
            MemoryKind::Managed | MemoryKind::Pinned => {
                let pages = self.arena.fresh(size)?;
                self.share(caller, kind, size, tag, pages)
            }
            MemoryKind::Registered | MemoryKind::Internal => Err(Refusal::InvalidValue.into()),
        }
    }

    pub fn allocate_inspectable(&mut self, caller: Caller, size: u64) -> Answer {
        let fits = self.records.len() < MAX_INSPECTABLE && size <= protocol::MEMORY_CAPACITY;
        match fits.then(|| self.arena.fresh(size)) {
            Some(Ok(pages)) => self.share(caller, MemoryKind::Device, size, 0, pages),
            _ => self.allocate(caller, MemoryKind::Device, size, 0),
        }
    }

    pub fn allocate_window(&mut self, caller: Caller, size: u64, offset: Option<u64>) -> Answer {
        if size > self.capacity || self.is_recorded {
            return Err(OutOfMemory.into());
        }
        let (shared, pages) = match offset {
            Some(offset) => self.arena.again(offset, size)?,
            None => self.arena.fresh(size)?,
        };
        let address = self.memory.share(ObjectKind::Device, size, shared, caller.origin())?.0;
        self.records.insert(address, Record { is_window: true, ..Record::on_device(caller.context) });
        Ok(Reply::Allocated { address, pages: Some(Pages { address, ..pages }) })
    }

    pub fn register(&mut self, caller: Caller, address: u64, size: u64, tag: u32, client: &Client) -> Answer {
        let end = address.saturating_add(size);
        if let Some((last, record)) = self.last_before(end)
            && self.describe(last, client).is_some_and(|last| last.base + last.size > address)
        {
            let registered = record.kind == MemoryKind::Registered;
            return Err(if registered { Refusal::AlreadyRegistered } else { Refusal::InvalidValue }.into());
        }
        let pages = self.arena.mirror(address, size)?;
        self.share(caller, MemoryKind::Registered, size, tag, pages)
    }

    fn share(
        &mut self,
        caller: Caller,
        kind: MemoryKind,
        size: u64,
        tag: u32,
        pages: (SharedPages, Pages),
    ) -> Answer {
        let (shared, pages) = pages;
        let class = match kind {
            MemoryKind::Device => ObjectKind::Device,
            MemoryKind::Managed => ObjectKind::Managed,
            _ => ObjectKind::Pinned,
        };
        let lead = shared.offset as u64;
        let address = self.memory.share(class, size, shared, caller.origin())?.0;
        if kind == MemoryKind::Device {
            self.memory.poison_start(Address(address), size);
        }
        let pages = Some(Pages { address: address - lead, ..pages });
        self.records.insert(address, Record { context: caller.context, kind, tag, pages, is_window: false });
        Ok(Reply::Allocated { address, pages })
    }

    pub fn allocate_spaced(&mut self, caller: Caller, size: u64) -> Answer {
        let address = self.memory.allocate_spaced(size, caller.origin())?.0;
        self.records.insert(address, Record::on_device(caller.context));
        self.constructs.add(address..address + size);
        Ok(Reply::Allocated { address, pages: None })
    }

    /// Makes an object of each variable that the construct has mapped.
    pub fn split(&mut self, caller: Caller, construct: &Construct) -> Answer {
        self.constructs.split(construct, &mut self.memory, &caller.origin())?;
        Ok(Reply::Done)
    }

    /// The address of an allocation that is yet to be made.
    pub fn promise(&mut self, size: u64, origin: Origin) -> Result<Address, OutOfMemory> {
        let address = self.memory.reserve_allocation(size, origin)?;
        self.promises.insert(address.0, 0);
        Ok(address)
    }

    /// That allocation has been put in a queue.
    pub fn expect(&mut self, address: u64) -> Result<(), Refusal> {
        *self.promises.get_mut(&address).ok_or(Refusal::InvalidValue)? += 1;
        Ok(())
    }

    pub fn note_pooled(&mut self, address: u64) {
        self.pooled.extend(self.records.contains_key(&address).then_some(address));
    }

    /// Whether a stream or a graph has allocated it.
    pub fn is_stream_ordered(&self, address: u64) -> bool {
        self.pooled.contains(&address) || self.promises.contains_key(&address)
    }

    pub fn is_expected(&self, address: u64) -> bool {
        self.promises.get(&address).is_some_and(|&queued| queued > 0)
    }

    /// It has its turn.
    pub fn fulfil(&mut self, address: u64, context: ContextId, origin: Origin) -> Result<(), OutOfMemory> {
        self.promises.entry(address).and_modify(|queued| *queued -= 1);
        self.memory.allocate_at(Address(address), origin)?;
        self.records.insert(address, Record::on_device(context));
        Ok(())
    }

    /// How many allocations are queued at the promised address that this range lies in, if it lies in one.
    pub fn promised(&self, address: u64, size: u64) -> Option<u32> {
        let reserved = self.memory.reservation(Address(address))?;
        let fits = size <= reserved.base.0 + reserved.size - address;
        self.promises.get(&reserved.base.0).copied().filter(|_| fits)
    }

    pub fn release(&mut self, address: u64, origin: Origin) -> Option<Freed> {
        let record = self.records.remove(&address)?;
        self.pooled.remove(&address);
        self.untouched.remove(address);
        if let Some(bytes) = self.constructs.release(address, &mut self.memory, &origin) {
            return Some(Freed { bytes, pages: None });
        }
        let object = self.memory.free(Address(address), origin).ok()?;
        self.declared.release(&object);
        let size = object.size;
        // The client has yet to take back what its registered pages hold.
        if let Some(pages) = record.pages.filter(|_| record.kind != MemoryKind::Registered) {
            self.arena.release(pages);
        }
        Some(Freed { bytes: address..address + size, pages: record.pages.map(|pages| (record.kind, pages)) })
    }

    /// Of the allocation that starts here.
    pub fn record(&self, address: u64) -> Option<&Record> {
        self.records.get(&address)
    }

    /// Of the allocation that the object is, or is a part of.
    pub fn record_of(&self, object: &Object) -> Option<&Record> {
        self.record(self.constructs.around(object.base.0).map_or(object.base.0, |whole| whole.start))
    }

    pub fn records(&self) -> impl Iterator<Item = (u64, &Record)> {
        self.records.iter().map(|(&address, record)| (address, record))
    }

    /// The last allocation that starts before this address.
    pub fn last_before(&self, end: u64) -> Option<(u64, &Record)> {
        self.records.range(..end).next_back().map(|(&address, record)| (address, record))
    }

    /// The object that a pointer from the client belongs to. Registered memory has ordinary memory for
    /// neighbours, so being near it means nothing.
    pub fn object_near(&self, address: u64) -> Option<Object> {
        let object = self.memory.object_near(Address(address))?;
        (contains(&object, address) || !self.is_registered(&object)).then_some(object)
    }

    /// Whether the allocation that starts here was unset when the host got it.
    pub fn is_poisoned(&self, base: u64) -> bool {
        self.record(base)
            .is_some_and(|record| matches!(record.kind, MemoryKind::Managed | MemoryKind::Pinned))
    }

    pub fn is_registered(&self, object: &Object) -> bool {
        self.records.get(&object.base.0).is_some_and(|record| record.kind == MemoryKind::Registered)
    }

    /// The live allocation or variable that holds the address.
    pub fn describe(&self, address: u64, client: &Client) -> Option<Allocation> {
        if let Some(whole) = self.describe_split(address, client) {
            return Some(whole);
        }
        let object =
            self.object_near(address).filter(|object| object.freed.is_none() && contains(object, address))?;
        let record = self.records.get(&object.base.0);
        let is_managed = object.kind == ObjectKind::Managed || client.programs.is_managed(object.base.0);
        let kind = if is_managed { MemoryKind::Managed } else { MemoryKind::Internal };
        Some(Allocation {
            kind: record.map_or(kind, |record| record.kind),
            base: object.base.0,
            size: object.size,
            context: record.map(|record| record.context),
            device: self.memory.owner(object.base).unwrap_or(0),
            tag: record.map_or(0, |record| record.tag),
        })
    }

    /// To the runtime a split allocation is still one.
    fn describe_split(&self, address: u64, client: &Client) -> Option<Allocation> {
        let Range { start, end } = self.constructs.around(address)?;
        let context = self.records.get(&start).map(|record| record.context);
        let device = context.map_or(0, |context| client.viewer(context).device);
        Some(Allocation { kind: MemoryKind::Device, base: start, size: end - start, context, device, tag: 0 })
    }
}

fn contains(object: &Object, address: u64) -> bool {
    address.wrapping_sub(object.base.0) < object.size
}

#[cfg(test)]
mod tests {
    use protocol::{ItemAddress, MappedItem, Tick};
    use rustix::fs::{MemfdFlags, memfd_create};

    use super::*;

    const CALLER: Caller = Caller { context: ContextId(1), site: None, horizon: Tick(0) };

    fn space() -> AddressSpace {
        let shared = memfd_create("shared", MemfdFlags::CLOEXEC).unwrap().into();
        let (isa, native, checks) = (engine::Isa::Portable, engine::Native::Never, engine::Checks::USUAL);
        let options = Options { revision: Revision::Current, mode: Mode::Check, isa, native, checks };
        AddressSpace::new(&Settings::default(), &options, shared)
    }

    fn address(answer: Answer) -> u64 {
        let Ok(Reply::Allocated { address, .. }) = answer else { panic!("nothing was allocated") };
        address
    }

    #[test]
    fn shared_pages_come_back_once() {
        let (mut space, client) = (space(), Client::new(None));
        let base = address(space.allocate(CALLER, MemoryKind::Pinned, 100, 7));
        let found = space.describe(base + 99, &client).unwrap();
        assert_eq!((found.base, found.kind, found.tag), (base, MemoryKind::Pinned, 7));
        assert_eq!(space.describe(base + 100, &client), None);
        let freed = space.release(base, CALLER.origin()).unwrap();
        assert_eq!(
            (freed.bytes, freed.pages.map(|(_, pages)| pages.address)),
            (base..base + 100, Some(base))
        );
        assert!(space.release(base, CALLER.origin()).is_none());
    }

    #[test]
    fn a_constructs_allocation_is_freed_whole_however_it_was_split() {
        for offsets in [None, Some(&[][..]), Some(&[0, 4096])] {
            let mut space = space();
            let base = address(space.allocate_spaced(CALLER, 8192));
            if let Some(offsets) = offsets {
                let at = |offset| ItemAddress::Known(base + offset);
                let item =
                    |offset| MappedItem { at: at(offset), size: 8, clause: String::new(), is_blank: false };
                let items = offsets.iter().map(item).collect();
                assert!(
                    space
                        .split(CALLER, &Construct { allocations: vec![base], items, ..Construct::default() })
                        .is_ok()
                );
                assert_eq!(space.memory.live_objects().len(), offsets.len().max(1));
            }
            assert_eq!(space.describe(base + 100, &Client::new(None)).map(|it| it.size), Some(8192));
            assert_eq!(space.release(base, CALLER.origin()).unwrap().bytes, base..base + 8192);
            assert_eq!((space.memory.live_objects().len(), space.memory.used()), (0, 0));
        }
    }
}
