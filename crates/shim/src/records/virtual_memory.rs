//! Reserved addresses, physical memory, and the mappings between them.

use std::collections::BTreeMap;

use protocol::Grants;

use crate::errors::{Error, Result};
use crate::ffi::{Handle, Location};

/// `CUmemAllocationProp`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Properties {
    pub allocation_type: u32,
    pub shareable_as: u32,
    pub location: Location,
    pub rest: [u64; 2],
}

pub struct Physical {
    pub properties: Properties,
    pub size: u64,
    /// How many releases the program still owes. The memory lasts while it is mapped, too.
    pub references: u64,
    pub mappings: u64,
}

#[derive(Clone, Copy)]
pub struct Mapping {
    pub size: u64,
    pub physical: Handle,
    pub grants: Grants,
}

#[derive(Default)]
pub struct VirtualMemory {
    /// The size of each, by its start.
    pub reservations: BTreeMap<u64, u64>,
    pub physical: BTreeMap<Handle, Physical>,
    pub mappings: BTreeMap<u64, Mapping>,
}

impl VirtualMemory {
    pub fn held(&mut self, handle: Handle) -> Result<&mut Physical> {
        self.physical.get_mut(&handle).filter(|physical| physical.references > 0).ok_or(Error::InvalidValue)
    }

    pub fn mapping_at(&self, address: u64) -> Result<Mapping> {
        let below = self.mappings.range(..=address).next_back();
        below.filter(|(start, it)| address - *start < it.size).map(|(_, it)| *it).ok_or(Error::InvalidValue)
    }

    /// The reserved range that holds the address, as its start and size.
    pub fn reservation_at(&self, address: u64) -> Option<(u64, u64)> {
        let (&start, &size) = self.reservations.range(..=address).next_back()?;
        (address - start < size).then_some((start, size))
    }

    pub fn is_unmapped(&self, start: u64, size: u64) -> bool {
        let last = self.mappings.range(..start.saturating_add(size)).next_back();
        last.is_none_or(|(&base, mapping)| base + mapping.size <= start)
    }

    /// The whole mappings that fill a range exactly.
    pub fn filling(&self, start: u64, size: u64) -> Result<Vec<(u64, Mapping)>> {
        let (mut found, mut rest) = (Vec::new(), size);
        while rest > 0 || found.is_empty() {
            let at = start + (size - rest);
            let mapping = self.mappings.get(&at).filter(|it| it.size <= rest).ok_or(Error::InvalidValue)?;
            found.push((at, *mapping));
            rest -= mapping.size;
        }
        Ok(found)
    }
}
