//! The parts that a program's own allocator says it has cut from an allocation.

use std::collections::BTreeMap;

use ir::Address;
use ir::tables::ObjectKind;

use crate::object::{Miss, Object, Origin, Problem};

/// The pool that is all of memory.
pub const WHOLE_PROCESS: u64 = 0;

#[derive(Debug, Clone)]
struct Pool {
    object: Object,
    /// Whether its bytes may be used only while they are in a part.
    is_exclusive: bool,
    /// By address. A freed one stays until another takes some of its bytes.
    parts: BTreeMap<u64, Object>,
}

impl Pool {
    fn part_at(&self, address: Address) -> Option<&Object> {
        let (_, part) = self.parts.range(..=address.0).next_back()?;
        part.offset_of(address, 1).map(|_| part)
    }

    fn live_part(&mut self, base: Address) -> Option<&mut Object> {
        self.parts.get_mut(&base.0).filter(|part| part.freed.is_none())
    }

    fn insert(&mut self, part: Object) {
        let (start, end) = (part.base.0, part.base.0.saturating_add(part.size.max(1)));
        while let Some((&base, old)) = self.parts.range(..end).next_back()
            && (base >= start || base + old.size > start)
        {
            self.parts.remove(&base);
        }
        self.parts.insert(start, part);
    }

    /// Why a range that starts here lies in no live part.
    fn miss(&self, address: Address) -> Miss {
        if let Some(part) = self.part_at(address) {
            return part.miss(if part.freed.is_some() { Problem::Freed } else { Problem::OutOfBounds });
        }
        let below =
            self.parts.range(..=address.0).next_back().map(|(base, it)| (address.0 - base - it.size, it));
        let above = self.parts.range(address.0..).next().map(|(base, it)| (base - address.0, it));
        // An overrun is likelier than an underrun, unless it would have gone further than the part is long.
        let blamed = below.into_iter().chain(above).filter(|(_, it)| it.freed.is_none());
        match blamed.min_by_key(|&(distance, it)| (distance > it.size || it.base > address, distance)) {
            Some((_, part)) => part.miss(Problem::OutOfBounds),
            None => self.object.miss(Problem::Unbacked),
        }
    }
}

/// A pool may lie in a part of another.
#[derive(Debug, Clone)]
pub struct Pools {
    /// By their starts and then their handles, so that an inner one comes after those around it.
    pools: BTreeMap<(u64, u64), Pool>,
    starts: BTreeMap<u64, u64>,
}

impl Default for Pools {
    fn default() -> Pools {
        let mut pools = Pools { pools: BTreeMap::new(), starts: BTreeMap::new() };
        pools.add(WHOLE_PROCESS, Object::declared(ObjectKind::Pool, Address(0), u64::MAX, None), false);
        pools
    }
}

impl Pools {
    pub fn add(&mut self, handle: u64, object: Object, is_exclusive: bool) {
        self.remove(handle);
        self.starts.insert(handle, object.base.0);
        self.pools.insert((object.base.0, handle), Pool { object, is_exclusive, parts: BTreeMap::new() });
    }

    pub fn remove(&mut self, handle: u64) -> Vec<Object> {
        let pool = self.starts.remove(&handle).and_then(|start| self.pools.remove(&(start, handle)));
        pool.into_iter().flat_map(|pool| pool.parts.into_values()).collect()
    }

    /// Those that start in this range.
    pub fn handles_in(&self, start: u64, end: u64) -> impl Iterator<Item = u64> {
        self.pools.range((start.max(1), 0)..(end.max(1), 0)).map(|(&(_, handle), _)| handle)
    }

    fn pool(&mut self, handle: u64) -> Option<&mut Pool> {
        self.pools.get_mut(&(*self.starts.get(&handle)?, handle))
    }

    /// The pools that hold the address, innermost first.
    fn around(&self, address: Address) -> impl Iterator<Item = &Pool> {
        let earlier = self.pools.range(..=(address.0, u64::MAX)).rev().map(|(_, pool)| pool);
        earlier.filter(move |pool| pool.object.offset_of(address, 1).is_some())
    }

    fn pool_of_part(&mut self, base: Address) -> Option<&mut Pool> {
        let mut earlier = self.pools.range_mut(..=(base.0, u64::MAX)).rev().map(|(_, pool)| pool);
        earlier.find(|pool| pool.parts.get(&base.0).is_some_and(|part| part.freed.is_none()))
    }

    /// `None` unless it lies in that pool.
    pub fn add_part(&mut self, handle: u64, base: Address, size: u64, allocated: Origin) -> Option<()> {
        let pool = self.pool(handle).filter(|pool| pool.object.offset_of(base, size).is_some())?;
        pool.insert(Object { allocated, ..Object::declared(ObjectKind::Suballocation, base, size, None) });
        Some(())
    }

    pub fn resize_part(&mut self, base: Address, size: u64) -> Option<()> {
        let pool = self.pool_of_part(base).filter(|pool| pool.object.offset_of(base, size).is_some())?;
        let part = Object { size, ..pool.live_part(base)?.clone() };
        pool.insert(part);
        Some(())
    }

    /// The innermost live one that starts here.
    pub fn part_mut(&mut self, base: Address) -> Option<&mut Object> {
        self.pool_of_part(base)?.live_part(base)
    }

    /// Gives the part, and whether its pool is exclusive.
    pub fn free_part(&mut self, base: Address, origin: Origin) -> Option<(Object, bool)> {
        let pool = self.pool_of_part(base)?;
        let (is_exclusive, part) = (pool.is_exclusive, pool.live_part(base)?);
        part.freed = Some(origin);
        // Only in such a pool is it a fault to use the part again.
        let part = if is_exclusive { part.clone() } else { pool.parts.remove(&base.0)? };
        Some((part, is_exclusive))
    }

    /// `free_part` for each of a pool's.
    pub fn free_parts(&mut self, handle: u64, origin: &Origin) -> Vec<(Object, bool)> {
        let Some(pool) = self.pool(handle) else { return Vec::new() };
        let live = pool.parts.values_mut().filter(|part| part.freed.is_none());
        let free = |part: &mut Object| {
            part.freed = Some(origin.clone());
            (part.clone(), pool.is_exclusive)
        };
        live.map(free).collect()
    }

    /// Whether anything has been declared in this range.
    pub fn divides(&self, start: u64, end: u64) -> bool {
        let loose = self.pools.get(&(0, WHOLE_PROCESS)).and_then(|all| all.parts.range(start..end).next());
        loose.is_some()
            || self.around(Address(start)).any(|pool| pool.object.base.0 > 0)
            || self.handles_in(start, end).next().is_some()
    }

    /// The innermost live part that holds a range, which needs one if it is in an exclusive pool.
    pub fn part_of(&self, address: Address, len: u64) -> Result<Option<&Object>, Miss> {
        for pool in self.around(address) {
            let part =
                pool.part_at(address).filter(|it| it.freed.is_none() && it.offset_of(address, len).is_some());
            if part.is_some() {
                return Ok(part);
            } else if pool.is_exclusive {
                return Err(pool.miss(address));
            }
        }
        Ok(None)
    }

    /// Whether a range that lies in no part has no pool or part in it either.
    pub fn is_plain(&self, address: Address, len: u64) -> bool {
        let range = address.0..address.0 + len;
        self.around(address)
            .all(|pool| pool.part_at(address).is_none() && pool.parts.range(range.clone()).next().is_none())
            && self.handles_in(address.0 + 1, range.end.max(address.0 + 1)).next().is_none()
    }

    /// The part that accesses through this pointer must stay in. A pointer to a pool's start may be for all of it.
    pub fn bounds_of(&self, pointer: Address) -> Option<&Object> {
        let pool =
            self.around(pointer).find(|pool| pool.is_exclusive).filter(|it| it.object.base != pointer)?;
        pool.part_at(pointer).filter(|part| part.freed.is_none())
    }

    /// What is wrong with a copy or a fill. Allocators clear and save whole pools, and several parts at once, so
    /// only a range that has to do with one part alone is held to it.
    pub fn refusal_of_copy(&self, address: Address, len: u64, writes: bool) -> Option<Miss> {
        let pool = self.around(address).find(|pool| pool.is_exclusive)?;
        let (part, end) = (pool.part_at(address)?, address.0.saturating_add(len));
        let fits = part.offset_of(address, len).is_some();
        if part.freed.is_some() {
            return (fits && !writes && len < pool.object.size).then(|| part.miss(Problem::Freed));
        }
        let is_wider = end >= pool.object.base.0 + pool.object.size && address == pool.object.base
            || pool.parts.range(address.0 + 1..end.max(address.0 + 1)).any(|(_, next)| next.freed.is_none());
        (!fits && !is_wider).then(|| part.miss(Problem::OutOfBounds))
    }
}
