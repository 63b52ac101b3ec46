//! Addresses that are reserved before any memory is behind them, and memory that has no address of its own.
//!
//! Each mapping is an object. Two mappings of the same pages are aliases: they share their bytes and know which
//! are set.

use ir::Address;
use ir::address::{GRANULE, RESERVATIONS, in_reservations};
use ir::tables::ObjectKind;

use crate::Memory;
use crate::backing::Backing;
use crate::object::{Miss, Object, Origin, OutOfMemory};
use crate::placement::lies_in;
use crate::rights::{Reach, Rights};
use crate::table::Pages;

impl Memory {
    /// Addresses for [`Memory::map`]. They start at `wish` if that is free, and next to earlier ones.
    pub fn reserve(
        &mut self,
        size: u64,
        alignment: u64,
        wish: Address,
        origin: Origin,
    ) -> Result<Address, OutOfMemory> {
        let alignment = alignment.checked_next_power_of_two().ok_or(OutOfMemory)?;
        let is_free = |start: u64| {
            let Some(end) = start.checked_add(size) else { return false };
            let below = self.table.reserved.range(..Address(end)).next_back();
            start.is_multiple_of(alignment) && below.is_none_or(|(base, it)| base.0 + it.size <= start)
        };
        let base = match self.placement.given(|base| lies_in(RESERVATIONS, base, size) && is_free(base))? {
            Some(given) => Address(given),
            None if in_reservations(wish) && is_free(wish.0) && wish.0 + size <= self.reservations.next => {
                wish
            }
            None => {
                let with_slack = size.checked_add(alignment).ok_or(OutOfMemory)?;
                Address(
                    self.placement.room(&mut self.reservations, with_slack)?.0.next_multiple_of(alignment),
                )
            }
        };
        self.placement.note(base.0);
        Ok(self.note_reserved(base, size, origin))
    }

    /// The address of an allocation that [`Memory::allocate_at`] makes, perhaps many times over.
    pub fn reserve_allocation(&mut self, size: u64, origin: Origin) -> Result<Address, OutOfMemory> {
        let base = self.placement.place(&mut self.allocations, size)?;
        Ok(self.note_reserved(base, size, origin))
    }

    fn note_reserved(&mut self, base: Address, size: u64, allocated: Origin) -> Address {
        let object = Object { allocated, ..Object::declared(ObjectKind::Reservation, base, size, None) };
        self.table.reserved.insert(base, object);
        base
    }

    pub fn unreserve(&mut self, base: Address) {
        self.table.reserved.remove(&base);
    }

    pub fn reservation(&self, address: Address) -> Option<&Object> {
        self.table.reservation(address)
    }

    /// Fills a reservation, which must be empty, with fresh memory.
    pub fn allocate_at(&mut self, base: Address, allocated: Origin) -> Result<(), OutOfMemory> {
        let size = self.table.reserved.get(&base).ok_or(OutOfMemory)?.size;
        let (backing, owner) = (self.fresh(size)?, self.table.viewer.device);
        let object = Object { allocated, ..Object::declared(ObjectKind::Device, base, size, None) };
        self.table.insert_with(object, backing, Rights { owner, reach: Reach::Peers });
        Ok(())
    }

    /// Memory on the viewer's device, which the caller knows as `id`.
    pub fn create_pages(&mut self, id: u64, size: u64, allocated: Origin) -> Result<(), OutOfMemory> {
        self.release_pages(id);
        let (backing, owner) = (self.fresh(size)?, self.table.viewer.device);
        let object = Object { allocated, ..Object::declared(ObjectKind::Device, Address(id), size, None) };
        self.table.pages.insert(id, Pages { object, owner, backing, mappings: Vec::new() });
        Ok(())
    }

    fn fresh(&mut self, size: u64) -> Result<Backing, OutOfMemory> {
        if size > self.capacity.saturating_sub(self.used_here()) {
            return Err(OutOfMemory);
        }
        let backing = Backing::unset(size, self.unset)?;
        self.used_on[usize::from(self.table.viewer.device)] += size;
        Ok(backing)
    }

    /// The caller has freed their mappings.
    pub fn release_pages(&mut self, id: u64) {
        if let Some(Pages { object, owner, .. }) = self.table.pages.remove(&id) {
            self.used_on[usize::from(owner)] -= object.size;
        }
    }

    pub fn unreleased_pages(&self) -> impl Iterator<Item = &Object> {
        self.table.pages.values().map(|pages| &pages.object)
    }

    /// Shows the start of the pages at reserved addresses that are empty. No device may use them yet.
    /// [`Memory::free`] ends the mapping.
    pub fn map(&mut self, base: Address, size: u64, id: u64, allocated: Origin) -> Result<(), OutOfMemory> {
        let pages = self.table.pages.get(&id).filter(|pages| size <= pages.object.size).ok_or(OutOfMemory)?;
        let is_inside = size > 0 && in_reservations(base) && in_reservations(Address(base.0 + size - 1));
        if !is_inside || !(base.0 | size).is_multiple_of(GRANULE) {
            return Err(OutOfMemory);
        }
        let rights = Rights { owner: pages.owner, reach: Reach::Granted { read: 0, write: 0 } };
        let object = Object { allocated, ..Object::declared(ObjectKind::Mapping, base, size, None) };
        self.table.insert_mapping(object, id, rights);
        Ok(())
    }

    /// The address of the same byte in the largest mapping of its pages, or the first of those. Aliases agree on it.
    #[inline(always)]
    pub fn first_alias(&self, address: Address) -> Address {
        if self.table.has_aliases && in_reservations(address) {
            self.table.first_alias(address)
        } else {
            address
        }
    }

    /// Whether the object that starts here shows pages that another shows too.
    #[inline(always)]
    pub fn has_alias(&self, base: u64) -> bool {
        self.table.has_aliases
            && in_reservations(Address(base))
            && self.table.aliases(Address(base)).nth(1).is_some()
    }

    /// The start and the size of the mapping that `first_alias` goes to, if that is not the one that starts here.
    pub fn first_mapping(&self, base: Address) -> Option<(Address, u64)> {
        let first = self.first_alias(base);
        self.table.locate(first, 1).filter(|_| first != base).map(|(object, ..)| (first, object.size))
    }

    /// Whether a copy may use the range, which may run through several mappings. The error has the
    /// address from which it may not.
    pub fn check_copy(&self, address: Address, len: u64, writes: bool) -> Result<(), (Address, Miss)> {
        address.pieces(len).try_for_each(|(at, len)| {
            let (object, ..) = self.table.locate(at, len).ok_or_else(|| (at, self.table.miss(at)))?;
            let refusal = self.table.rights(at).and_then(|it| it.refusal_of_copy(self.table.viewer, writes));
            refusal.map_or(Ok(()), |problem| Err((at, object.miss(problem))))
        })
    }
}
