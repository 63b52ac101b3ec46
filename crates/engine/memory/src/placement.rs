//! Where new objects go. A replay puts them where the recorded run did, whatever rule chose those places.

use std::collections::VecDeque;

use ir::Address;
use ir::address::Zone;

use crate::arena::Arena;
use crate::object::OutOfMemory;

/// What CUDA promises of an allocation's address.
const ALIGNMENT: u64 = 256;

#[derive(Default)]
pub enum Placement {
    #[default]
    Free,
    /// The addresses that have been chosen since they were last taken.
    Noted(Vec<u64>),
    Directed {
        next: VecDeque<u64>,
        has_refused: bool,
    },
}

impl Placement {
    /// The addresses that have been chosen since the last call. Before the first, none is kept.
    pub fn take_placed(&mut self) -> Vec<u64> {
        match std::mem::replace(self, Placement::Noted(Vec::new())) {
            Placement::Noted(all) => all,
            _ => Vec::new(),
        }
    }

    /// The next objects get what [`Placement::take_placed`] gave. One that can't have its address is not made.
    pub fn place_next(&mut self, addresses: Vec<u64>) {
        *self = Placement::Directed { next: addresses.into(), has_refused: false };
    }

    /// Whether one of those was misaligned, outside its kind's zones, or taken.
    pub fn has_refused(&self) -> bool {
        matches!(self, Placement::Directed { has_refused: true, .. })
    }

    /// An address for `size` bytes, which no other object of the arena has had.
    pub(crate) fn place(&mut self, arena: &mut Arena, size: u64) -> Result<Address, OutOfMemory> {
        match self.given(|base| lies_in(arena.zones, base, size) && arena.is_ahead(base, size))? {
            Some(base) => {
                arena.next = base + size.max(1);
                Ok(Address(base))
            }
            None => self.room(arena, size).inspect(|base| self.note(base.0)),
        }
    }

    /// The next of the given addresses, which must suit.
    pub(crate) fn given(&mut self, suits: impl FnOnce(u64) -> bool) -> Result<Option<u64>, OutOfMemory> {
        let Placement::Directed { next, has_refused } = self else { return Ok(None) };
        let given = next.pop_front();
        if given.is_none_or(suits) {
            return Ok(given);
        }
        *has_refused = true;
        Err(OutOfMemory)
    }

    /// Room for an object whose place is not given. It keeps out of the way of those whose places will be.
    pub(crate) fn room(&self, arena: &mut Arena, size: u64) -> Result<Address, OutOfMemory> {
        if matches!(self, Placement::Directed { .. }) {
            arena.reserve_last(size)
        } else {
            arena.reserve(size)
        }
    }

    pub(crate) fn note(&mut self, address: u64) {
        if let Placement::Noted(all) = self {
            all.push(address);
        }
    }
}

pub(crate) fn lies_in(zones: &[Zone], base: u64, size: u64) -> bool {
    let holds = |zone: &Zone| base >= zone.start && base.checked_add(size).is_some_and(|end| end < zone.end);
    base.is_multiple_of(ALIGNMENT) && zones.iter().any(holds)
}
