//! Device memory: every object that outlives a block, who may use it, and why an access misses it.
//!
//! `ir::address` has the map of the address space. `journal` and `ledger` keep a debugger's past.

mod arena;
mod backing;
pub mod clock;
mod graves;
mod heap;
mod host_stores;
pub mod journal;
pub mod ledger;
mod locking;
mod mapping;
mod object;
mod parts;
mod permissions;
mod placement;
mod poison;
mod pools;
mod restriction;
mod rights;
mod setness;
mod table;
mod textures;
mod unset;

use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use ir::address::{self, in_heap};
use ir::tables::ObjectKind;
use ir::{Address, Space};

use arena::Arena;
use backing::{Backing, Unset};
use heap::Heap;
use journal::Journal;
use rights::{Reach, Rights};
use table::Table;

pub use backing::{Region, SharedPages};
pub use locking::lock;
pub use object::{Miss, Object, Origin, OutOfMemory, Problem};
pub use parts::Part;
pub use permissions::{Allowed, Permissions};
pub use placement::Placement;
pub use poison::POISON;
pub use pools::{Pools, WHOLE_PROCESS};
pub use restriction::{Attempt, Restriction, Restrictions, Rule};
pub use rights::{MAX_DEVICES, Viewer};
pub use textures::{TextureFault, TextureProblem};
pub use unset::{COMPUTED, UnsetBytes, UnsetKind, UnsetSource};

/// Where pinned memory and the driver's small objects count, as they take none of a device's capacity.
const ASIDE: usize = MAX_DEVICES;
const SMALL_DECLARED: u64 = 64 << 10;
/// Devices round allocations up to this, and OpenCL programs that work on all of them overrun into the rest.
pub const PADDING: u64 = 256;

fn account(object: &Object, owner: u8) -> usize {
    let is_drivers = object.allocated == Origin::Declared && object.size <= SMALL_DECLARED;
    if is_drivers || object.kind == ObjectKind::Pinned { ASIDE } else { owner.into() }
}

pub struct Memory {
    /// Changes only between launches, so running blocks read it without a lock.
    table: Table,
    heap: RwLock<Heap>,
    ledger: Mutex<ledger::Ledger>,
    capacity: u64,
    /// For each device, and then for `ASIDE`.
    used_on: [u64; MAX_DEVICES + 1],
    pub placement: Placement,
    reservations: Arena,
    allocations: Arena,
    mappings: Arena,
    variables: Arena,
    constants: Arena,
    unset: Unset,
    textures: textures::Textures,
    pub sources: Mutex<unset::Sources>,
    pub clock: crate::clock::Clock,
}

impl Memory {
    /// `capacity` bounds the total size of each device's live objects.
    pub fn new(capacity: u64) -> Memory {
        Memory {
            table: Table::default(),
            heap: RwLock::new(Heap::new()),
            ledger: Mutex::default(),
            capacity,
            used_on: [0; _],
            placement: Placement::default(),
            reservations: Arena::new(address::RESERVATIONS),
            allocations: Arena::new(address::ALLOCATIONS),
            mappings: Arena::new(address::MAPPINGS),
            variables: Arena::new(address::VARIABLES),
            constants: Arena::new(address::CONSTANTS),
            unset: Unset::default(),
            textures: Default::default(),
            sources: Mutex::default(),
            clock: Default::default(),
        }
    }

    /// Objects made from now on know which of their bytes were set, as `Checks::unset` needs.
    pub fn track_unset(&mut self) {
        self.unset.is_tracked = true;
    }

    pub fn tracks_unset(&self) -> bool {
        self.unset.is_tracked
    }

    /// Device memory that is allocated from now on starts as [`POISON`], and not as zeros.
    pub fn poison_unset(&mut self) {
        self.unset.is_poisoned = true;
    }

    /// What each byte of unset memory holds.
    pub fn unset_byte(&self) -> u8 {
        self.unset.byte()
    }

    pub fn used(&self) -> u64 {
        self.used_on.iter().sum()
    }

    /// The limit of `malloc` in kernels; 8 MiB at first.
    pub fn set_heap_limit(&mut self, bytes: u64) {
        self.heap_mut().limit = bytes;
    }

    pub fn set_revision(&mut self, revision: ir::Revision) {
        if revision == ir::Revision::First {
            self.heap_mut().block_overhead = 0;
        }
    }

    /// Unset, backed when touched, at an address that is never reused.
    pub fn allocate(&mut self, size: u64, origin: Origin) -> Result<Address, OutOfMemory> {
        self.create(ObjectKind::Device, size, None, None, origin)
    }

    pub fn share(
        &mut self,
        kind: ObjectKind,
        size: u64,
        pages: SharedPages,
        origin: Origin,
    ) -> Result<Address, OutOfMemory> {
        self.create(kind, size, None, Some(pages), origin)
    }

    pub fn create(
        &mut self,
        kind: ObjectKind,
        size: u64,
        name: Option<&str>,
        pages: Option<SharedPages>,
        allocated: Origin,
    ) -> Result<Address, OutOfMemory> {
        let object = Object { allocated, ..Object::declared(kind, Address(0), size, name) };
        let account = account(&object, self.table.viewer.device);
        if account != ASIDE && size > self.capacity.saturating_sub(self.used_here()) {
            return Err(OutOfMemory);
        }
        let is_on_host = pages.is_some() && kind != ObjectKind::Device;
        let reach = if is_on_host { Reach::Everyone } else { Reach::Peers };
        let rights = Rights { owner: self.table.viewer.device, reach };
        let base = match (&pages, kind) {
            (Some(SharedPages { at: Some(at), .. }), _) => self.vacant(*at, size)?,
            (Some(_), ObjectKind::Device) => self.placement.place(&mut self.allocations, size)?,
            (Some(_), _) => self.placement.place(&mut self.mappings, size)?,
            (None, ObjectKind::GlobalVariable) => self.placement.place(&mut self.variables, size)?,
            (None, ObjectKind::ConstantVariable) => self.placement.place(&mut self.constants, size)?,
            (None, _) => self.placement.place(&mut self.allocations, size)?,
        };
        let padded = size.checked_next_multiple_of(PADDING).ok_or(OutOfMemory);
        let backing = match pages {
            // The host maps such memory only for a debugger to read, so every write is still seen.
            Some(pages) if kind == ObjectKind::Device && self.unset.is_tracked => {
                let mut backing = Backing::shared(pages, size)?;
                backing.unset = Some(Box::new(UnsetBytes::new(size, false)?));
                backing
            }
            Some(pages) => Backing::shared(pages, size)?,
            // The driver clears variables, and what it allocates for itself.
            None if object.allocated == Origin::Declared && self.unset.is_tracked => Backing::cleared(size)?,
            None if object.allocated == Origin::Declared => Backing::new(padded?)?,
            None => Backing::unset(if self.unset.is_tracked { size } else { padded? }, self.unset)?,
        };
        // Atomics rely on an aligned device address being an aligned host address.
        if size > 0 && !(backing.start().addr() as u64 ^ base.0).is_multiple_of(16) {
            return Err(OutOfMemory);
        }
        self.table.insert_with(Object { base, ..object }, backing, rights);
        self.used_on[account] += size;
        Ok(base)
    }

    fn vacant(&self, base: Address, size: u64) -> Result<Address, OutOfMemory> {
        let end = base.0.checked_add(size.max(1)).ok_or(OutOfMemory)?;
        let overlaps = |object: &Object| object.base.0 < end && base.0 < object.base.0 + object.size.max(1);
        let taken = in_heap(base) || base.space() != Space::Global || self.table.live().any(overlaps);
        if taken { Err(OutOfMemory) } else { Ok(base) }
    }

    /// Frees the live object that starts exactly at `base`, of whatever kind. An object that was
    /// shared `at` a given address is forgotten, as that range is ordinary host memory again.
    pub fn free(&mut self, base: Address, origin: Origin) -> Result<Object, Miss> {
        if in_heap(base) {
            return self.heap_mut().free(base, origin);
        }
        let owner = self.table.owner_at(base);
        let (object, _) = self.table.free(base, origin)?;
        if object.kind != ObjectKind::Mapping {
            self.used_on[account(&object, owner)] -= object.size;
        }
        Ok(object)
    }

    /// The object, live or freed, that the address is in or belongs nearest to.
    pub fn object_near(&self, address: Address) -> Option<Object> {
        self.with_table(address, |table| table.near(address))
    }

    /// Whether the address is in live memory that a call of the host's has allocated.
    pub fn is_from_host(&self, address: Address) -> bool {
        self.table.locate(address, 1).is_some_and(|(object, ..)| matches!(object.allocated, Origin::Host(_)))
    }

    /// Gives the object that starts here a name for findings.
    pub fn rename(&mut self, base: Address, name: String) {
        self.table.rename(base, name);
    }

    pub fn live_objects(&self) -> Vec<Object> {
        self.table.live().chain(self.heap().table.live()).cloned().collect()
    }

    /// The range must lie in one live object. As on hardware, the host can't reach the kernels' heap.
    pub fn bytes(&self, address: Address, len: u64) -> Result<&[u8], Miss> {
        self.table.bytes(address, len)
    }

    /// Up to 16 bytes of any live object, the heap's too.
    pub fn peek(&self, address: Address, len: u8) -> Option<[u8; 16]> {
        self.with_table(address, |table| {
            let mut bytes = [0; 16];
            bytes.get_mut(..len.into())?.copy_from_slice(table.bytes(address, len.into()).ok()?);
            Some(bytes)
        })
    }

    pub fn bytes_mut(&mut self, address: Address, len: u64) -> Result<&mut [u8], Miss> {
        self.table.bytes_mut(address, len)
    }

    /// Like `memmove`.
    pub fn copy(&mut self, to: Address, from: Address, len: u64) -> Result<(), Miss> {
        let pointer = |address| match self.table.locate(address, len) {
            Some((_, backing, offset)) => Ok(backing.start().wrapping_add(offset)),
            None => Err(self.table.miss(address)),
        };
        let (source, target) = (pointer(from)?, pointer(to)?);
        // SAFETY: both ranges lie in live objects, and `self` is borrowed exclusively.
        unsafe { std::ptr::copy(source, target, len as usize) };
        self.table.copy_unset(to, from, len);
        Ok(())
    }

    pub fn region(&self, address: Address) -> Option<Region> {
        self.with_table(address, |table| table.region(address))
    }

    /// The host's address of some bytes past the end of the live object at `base`, if they are backed.
    pub fn in_padding(&self, base: Address, offset: u64, len: u64) -> Option<*mut u8> {
        let (_, backing, _) = self.table.locate(base, 0)?;
        backing.holds(offset + len).then(|| backing.start().wrapping_add(offset as usize))
    }

    pub fn miss(&self, address: Address) -> Miss {
        self.with_table(address, |table| table.refusal(address).unwrap_or_else(|| table.miss(address)))
    }

    pub fn heap_allocate(&self, size: u64, origin: Origin, journal: Option<&mut Journal>) -> Option<Address> {
        let mut heap = self.heap_mut();
        let next = heap.arena.next;
        let base = heap.allocate(size, origin, self.unset)?;
        journal
            .into_iter()
            .for_each(|journal| journal.allocated.push(heap::HeapChange::allocation(base, next)));
        Some(base)
    }

    pub fn heap_holds(&self, base: Address) -> bool {
        self.heap().table.region(base).is_some_and(|region| region.base == base.0)
    }

    pub fn heap_free(
        &self,
        base: Address,
        origin: Origin,
        journal: Option<&mut Journal>,
    ) -> Result<Object, Miss> {
        journal.into_iter().for_each(|journal| journal.freed.push(self.heap().before_free(base)));
        self.heap_mut().free(base, origin)
    }

    fn with_table<T>(&self, address: Address, look: impl FnOnce(&Table) -> T) -> T {
        if in_heap(address) { look(&self.heap().table) } else { look(&self.table) }
    }

    fn heap(&self) -> RwLockReadGuard<'_, Heap> {
        self.heap.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn heap_mut(&self) -> RwLockWriteGuard<'_, Heap> {
        self.heap.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn act_as(&mut self, viewer: Viewer) {
        self.table.viewer = viewer;
    }

    /// The bytes in use on the viewer's device.
    pub fn used_here(&self) -> u64 {
        self.used_on[usize::from(self.table.viewer.device)]
    }

    /// The device that the live object at this address was allocated on.
    pub fn owner(&self, address: Address) -> Option<u8> {
        self.table.rights(address).map(|rights| rights.owner)
    }

    /// From now on just these devices may use the object. Each set has a bit for each device.
    pub fn grant(&mut self, base: Address, read: u16, write: u16) {
        self.table.set_reach(base, Reach::Granted { read, write });
    }
}
