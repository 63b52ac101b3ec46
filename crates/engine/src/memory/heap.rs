//! `malloc` and `free` in kernels.

use std::collections::BTreeMap;

use super::address::{Arena, HEAP};
use super::backing::Backing;
use super::table::Table;
use super::{Address, Miss, Object, ObjectKind, Origin};

pub(super) struct Heap {
    pub table: Table,
    pub limit: u64,
    arena: Arena,
    /// Freed backings by size. Another block may be in the middle of a racing access to one, so
    /// they are reused but never released while kernels run.
    spare: BTreeMap<usize, Vec<Backing>>,
}

impl Heap {
    pub fn new() -> Heap {
        Heap { table: Table::default(), limit: 8 << 20, arena: Arena::new(HEAP), spare: BTreeMap::new() }
    }

    pub fn allocate(&mut self, size: u64, origin: Origin) -> Option<Address> {
        if size == 0 || size > self.limit.saturating_sub(self.table.used) {
            return None;
        }
        let class = size.checked_next_power_of_two()?;
        let backing = match self.spare.get_mut(&(class as usize)).and_then(Vec::pop) {
            Some(mut backing) => {
                backing.bytes_mut()[..size as usize].fill(0);
                backing
            }
            None => Backing::new(class).ok()?,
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
