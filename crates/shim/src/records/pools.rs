//! Memory pools, and the blocks that they have given out.

use std::collections::BTreeMap;

use protocol::{Grants, MemoryKind, Pages};

use crate::errors::{Error, Result};
use crate::ffi::{Handle, Location};

// `CUmemLocationType`
pub const ON_DEVICE: u32 = 1;

/// `CUmemAccessDesc`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Access {
    pub location: Location,
    pub flags: u32,
}

// `CUmemPool_attribute`. Those before the threshold allow kinds of reuse.
pub const RELEASE_THRESHOLD: u32 = 4;

/// A count of bytes, and the most that it has been.
#[derive(Clone, Copy, Default)]
pub struct Gauge {
    pub now: u64,
    pub peak: u64,
}

impl Gauge {
    pub fn set(&mut self, now: u64) {
        *self = Gauge { now, peak: self.peak.max(now) };
    }
}

/// What a pool holds, and where: a type of allocation, a type of location, and the location's number.
pub type Home = (u32, u32, i32);

/// `cudaMemPoolProps`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Properties {
    pub allocation_type: u32,
    pub shareable_as: u32,
    pub location: Location,
    pub security: Handle,
    pub max_size: u64,
    pub reserved: [u64; 7],
}

impl Properties {
    pub fn of((allocation_type, kind, id): Home) -> Properties {
        let (location, security) = (Location { kind, id }, Handle::NULL);
        Properties { allocation_type, shareable_as: 0, location, security, max_size: 0, reserved: [0; _] }
    }

    pub fn home(self) -> Home {
        let Location { kind, id } = self.location;
        (self.allocation_type, kind, if matches!(kind, ON_DEVICE | 3) { id } else { 0 })
    }
}

pub struct Pool {
    pub properties: Properties,
    pub kind: MemoryKind,
    /// `None` unless it holds device memory.
    pub device: Option<u8>,
    pub grants: Grants,
    /// From attribute 1 to the threshold.
    pub settings: [u64; RELEASE_THRESHOLD as usize],
    pub used: Gauge,
    pub reserved: Gauge,
}

impl Pool {
    pub fn trim(&mut self, keep: u64) {
        self.reserved.now = self.reserved.now.min(keep).max(self.used.now);
    }
}

pub struct Block {
    pub pool: Handle,
    pub context: Handle,
    pub kind: MemoryKind,
    pub size: u64,
}

#[derive(Default)]
pub struct Pools {
    pub all: BTreeMap<Handle, Pool>,
    pub defaults: BTreeMap<Home, Handle>,
    pub chosen: BTreeMap<Home, Handle>,
    pub blocks: BTreeMap<u64, Block>,
    /// The host's pages of allocations whose free is in a queue.
    pub parting: Vec<(MemoryKind, Pages)>,
}

impl Pools {
    pub fn get(&mut self, pool: Handle) -> Result<&mut Pool> {
        self.all.get_mut(&pool).ok_or(Error::InvalidValue)
    }

    pub fn note_freed(&mut self, address: u64) {
        if let Some(block) = self.blocks.remove(&address)
            && let Some(pool) = self.all.get_mut(&block.pool)
        {
            pool.used.now -= block.size;
        }
    }

    pub fn forget_context(&mut self, context: Handle) {
        let owned = self.blocks.iter().filter(|(_, block)| block.context == context);
        let owned: Vec<u64> = owned.map(|(&address, _)| address).collect();
        owned.into_iter().for_each(|address| self.note_freed(address));
    }
}
