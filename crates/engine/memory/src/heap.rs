//! `malloc` and `free` in kernels.

use std::collections::BTreeMap;

use ir::Address;
use ir::address::HEAP;
use ir::tables::ObjectKind;

use crate::arena::Arena;
use crate::backing::{Backing, Unset};
use crate::object::{Miss, Object, Origin};
use crate::table::{Entry, Table};

/// What a block takes of the heap besides its bytes. A GPU's allocator keeps its own records in the heap too.
const BLOCK_OVERHEAD: u64 = 72;

pub(super) struct Heap {
    pub table: Table,
    pub limit: u64,
    pub block_overhead: u64,
    pub arena: Arena,
    /// Freed backings by size. Another block may be in the middle of a racing access to one, so
    /// they are reused but never released while kernels run.
    spare: BTreeMap<usize, Vec<Backing>>,
}

/// One object as it is on the other side of a `malloc` or a `free`, for a debugger to go back.
pub struct HeapChange {
    base: Address,
    entry: Option<Entry>,
    /// The arena's state, so that a `malloc` that is run again gives the same address.
    next: Option<u64>,
}

impl HeapChange {
    pub fn allocation(base: Address, next: u64) -> HeapChange {
        HeapChange { base, entry: None, next: Some(next) }
    }

    pub fn weight(&self) -> usize {
        size_of::<HeapChange>() + self.entry.as_ref().map_or(0, |entry| entry.live_bytes() as usize)
    }
}

impl Heap {
    pub fn before_free(&self, base: Address) -> HeapChange {
        HeapChange { base, entry: self.table.duplicate(base), next: None }
    }

    pub fn swap(&mut self, change: &mut HeapChange) {
        change.entry = self.table.replace(change.base, change.entry.take());
        change.next.iter_mut().for_each(|next| std::mem::swap(next, &mut self.arena.next));
    }

    pub fn new() -> Heap {
        Heap {
            table: Table::default(),
            limit: 8 << 20,
            block_overhead: BLOCK_OVERHEAD,
            arena: Arena::new(HEAP),
            spare: BTreeMap::new(),
        }
    }

    pub fn allocate(&mut self, size: u64, origin: Origin, unset: Unset) -> Option<Address> {
        // The first block's record is left out, so that one block can have the whole heap.
        let taken = self.table.used + self.table.live_count * self.block_overhead;
        if size == 0 || size > self.limit.saturating_sub(taken) {
            return None;
        }
        let class = size.checked_next_power_of_two()?;
        let backing = match self.spare.get_mut(&(class as usize)).and_then(Vec::pop) {
            Some(backing) => {
                backing.fill(size as usize, unset.byte());
                backing.unset.iter().for_each(|unset| unset.renew());
                backing
            }
            None => Backing::unset(class, unset).ok()?,
        };
        let base = self.arena.reserve(size).ok()?;
        let object =
            Object { kind: ObjectKind::Heap, base, size, name: None, allocated: origin, freed: None };
        self.table.insert(object, backing);
        Some(base)
    }

    pub fn free(&mut self, base: Address, origin: Origin) -> Result<Object, Miss> {
        let (object, backing) = self.table.free(base, origin)?;
        self.spare.entry(backing.len()).or_default().push(backing);
        Ok(object)
    }
}
