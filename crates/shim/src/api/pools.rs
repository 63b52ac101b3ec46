//! Memory pools, and allocating and freeing in a stream's order.
//!
//! A pool only counts. It reuses nothing, so each allocation has its own bounds, and a use after a free is
//! always seen.

use protocol::{Grants, MemoryKind, Placement, Reply, Request};

use super::grants::{self, READ_WRITE, amended};
use super::graphs::{capture_allocation, capture_free};
use super::memory::allocate_in;
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Buffer, Handle, In, Location, Out, Pointer};
use crate::records::contexts::primary;
use crate::records::pools::{Access, Block, Home, ON_DEVICE, Pool, Properties, RELEASE_THRESHOLD};
use crate::state::{PRIMARY, State, expect_reply};

// `CUmemAllocationType`
pub const PINNED: u32 = 1;
const MANAGED: u32 = 2;
const RESERVED_NOW: u32 = 5;
const RESERVED_PEAK: u32 = 6;
const USED_NOW: u32 = 7;
const USED_PEAK: u32 = 8;
const MAX_SIZE: u32 = 13;

impl State {
    fn add_pool(&mut self, properties: Properties) -> Result<Handle> {
        let location = properties.location;
        let device = (location.kind == ON_DEVICE).then(|| self.ordinal(location.id)).transpose()?;
        let (kind, device) = match (properties.allocation_type, location.kind) {
            (PINNED, ON_DEVICE) => (MemoryKind::Device, device),
            (PINNED, 2) if properties.shareable_as == 0 => (MemoryKind::Pinned, None),
            (PINNED, 3) => (MemoryKind::Pinned, None),
            (MANAGED, 0..=4) if (properties.shareable_as, properties.max_size) == (0, 0) => {
                (MemoryKind::Managed, None)
            }
            _ => return Err(Error::InvalidValue),
        };
        let grants = device.map_or(Grants { read: u16::MAX, write: u16::MAX }, grants::only);
        let (handle, [used, reserved]) = (self.new_handle(), Default::default());
        let pool = Pool { properties, kind, device, grants, settings: [1, 1, 1, 0], used, reserved };
        self.pools.all.insert(handle, pool);
        Ok(handle)
    }

    fn default_pool(&mut self, home: Home) -> Result<Handle> {
        if let Some(&pool) = self.pools.defaults.get(&home) {
            return Ok(pool);
        }
        let pool = self.add_pool(Properties::of(home))?;
        self.pools.defaults.insert(home, pool);
        Ok(pool)
    }

    fn current_pool(&mut self, home: Home) -> Result<Handle> {
        self.pools.chosen.get(&home).copied().map_or_else(|| self.default_pool(home), Ok)
    }

    fn choose_pool(&mut self, home: Home, pool: Handle) -> Result {
        self.default_pool(home)?;
        require(self.pools.get(pool)?.properties.home() == home)?;
        self.pools.chosen.insert(home, pool);
        Ok(())
    }

    /// The program has waited for some work, which is when pools give memory back.
    pub fn settle_pools(&mut self) {
        self.pools.all.values_mut().for_each(|pool| pool.trim(pool.settings[RELEASE_THRESHOLD as usize - 1]));
        for (kind, pages) in std::mem::take(&mut self.pools.parting) {
            match self.request(PRIMARY, Request::Describe { address: pages.address }) {
                Ok(Reply::Described(None)) => self.release_pages(vec![(kind, pages)], None),
                _ => self.pools.parting.push((kind, pages)),
            }
        }
    }

    /// An allocation of any kind has been freed, or its free is in a queue.
    pub fn note_freed(&mut self, address: u64) {
        self.pools.note_freed(address);
        self.graphs.memory.note_freed(address);
        self.advice.forget(address);
    }

    pub fn pool_of(&self, base: u64) -> Handle {
        self.pools.blocks.get(&base).map_or(Handle::NULL, |block| block.pool)
    }

    pub fn grant(&mut self, address: u64, grants: Grants) -> Result {
        self.request(PRIMARY, Request::PlaceMemory(Placement::Grant { address, grants }))?;
        Ok(())
    }
}

fn device_home(ordinal: i32) -> Home {
    (PINNED, ON_DEVICE, ordinal)
}

fn home_at(location: In<Location>, allocation_type: u32) -> Result<Home> {
    let Location { kind, id } = location.get()?;
    Ok(Properties::of((allocation_type, kind, id)).home())
}

/// The memory is there at once. A use before its stream's turn is a race.
fn allocate(call: Call, result: Out<Pointer>, size: u64, from: Option<Handle>, stream: Handle) -> Result {
    let (mut state, context, queue) = call.capturable(stream)?;
    let here = state.device_of(context);
    let handle = from.map_or_else(|| state.current_pool(device_home(here.into())), Ok)?;
    let &mut Pool { properties, kind, device, grants, used, .. } = state.pools.get(handle)?;
    result.set(Pointer::NULL)?;
    if size == 0 {
        return Ok(());
    }
    if state.graphs.captures.takes(queue) {
        let Some(device) = device else {
            drop(state);
            return call.unsupported(" of host or managed memory in a capture");
        };
        return result.set(capture_allocation(call, state, queue, size, (properties, device, grants))?);
    }
    if properties.max_size != 0 && size > properties.max_size.saturating_sub(used.now) {
        return Err(Error::OutOfMemory);
    }
    let elsewhere = device.filter(|&device| device != here);
    let owner = elsewhere.inspect(|&device| state.start_primary(device)).map_or(context, primary);
    let (mut state, address) = allocate_in(call, state, owner, kind, size, 0)?;
    state.post(context, Request::AllocatedInOrder { queue, address });
    if device.is_some() && state.devices().len() > 1 {
        state.grant(address, grants)?;
    }
    state.pools.blocks.insert(address, Block { pool: handle, context: owner, kind, size });
    let pool = state.pools.get(handle)?;
    pool.used.set(pool.used.now + size);
    pool.reserved.set(pool.reserved.now.max(pool.used.now));
    result.set(Handle(address))
}

api! {
    fn cudaMallocAsync + ptsz | cuMemAllocAsync + ptsz(call, pointer: Out<Pointer>, size: u64, stream: Handle) {
        allocate(call, pointer, size, None, stream)
    }

    fn cudaMallocFromPoolAsync + ptsz | cuMemAllocFromPoolAsync + ptsz(
        call, pointer: Out<Pointer>, size: u64, from: Handle, stream: Handle,
    ) {
        allocate(call, pointer, size, Some(from), stream)
    }

    fn cudaFreeAsync + ptsz | cuMemFreeAsync + ptsz(call, pointer: Pointer, stream: Handle) {
        let ((state, context, queue), Handle(address)) = (call.capturable(stream)?, pointer);
        if address == 0 {
            return Ok(());
        } else if state.graphs.captures.takes(queue) {
            return capture_free(call, state, queue, address);
        }
        let kind = state.pools.blocks.get(&address).map_or(MemoryKind::Device, |block| block.kind);
        let (mut state, reply) = call.ask(state, context, Request::FreeInOrder { queue, address, kind })?;
        state.note_freed(address);
        match expect_reply!(reply, Reply::Released(pages) => pages) {
            pages if kind == MemoryKind::Device => state.release_pages(pages, None),
            pages => state.pools.parting.extend(pages),
        }
        Ok(())
    }

    /// A pool may be made shareable, though nothing can share it.
    fn cudaMemPoolCreate | cuMemPoolCreate(call, pool: Out<Handle>, properties: In<Properties>) {
        pool.required()?.set(call.state()?.add_pool(properties.get()?)?)
    }

    /// What has been allocated from it stays until it is freed.
    fn cudaMemPoolDestroy | cuMemPoolDestroy(call, pool: Handle) {
        let pools = &mut call.state()?.pools;
        require(!pools.defaults.values().any(|&it| it == pool) && pools.all.remove(&pool).is_some())?;
        pools.chosen.retain(|_, chosen| *chosen != pool);
        Ok(())
    }

    fn cudaDeviceGetDefaultMemPool | cuDeviceGetDefaultMemPool(call, pool: Out<Handle>, ordinal: i32) {
        pool.set(call.state()?.default_pool(device_home(ordinal))?)
    }

    fn cudaDeviceGetMemPool | cuDeviceGetMemPool(call, pool: Out<Handle>, ordinal: i32) {
        pool.set(call.state()?.current_pool(device_home(ordinal))?)
    }

    fn cudaDeviceSetMemPool | cuDeviceSetMemPool(call, ordinal: i32, pool: Handle) {
        call.state()?.choose_pool(device_home(ordinal), pool)
    }

    fn cudaMemGetDefaultMemPool | cuMemGetDefaultMemPool(
        call, pool: Out<Handle>, location: In<Location>, allocation_type: u32,
    ) {
        pool.set(call.state()?.default_pool(home_at(location, allocation_type)?)?)
    }

    fn cudaMemGetMemPool | cuMemGetMemPool(call, pool: Out<Handle>, location: In<Location>, allocation_type: u32) {
        pool.set(call.state()?.current_pool(home_at(location, allocation_type)?)?)
    }

    fn cudaMemSetMemPool | cuMemSetMemPool(call, location: In<Location>, allocation_type: u32, pool: Handle) {
        call.state()?.choose_pool(home_at(location, allocation_type)?, pool)
    }

    fn cudaMemPoolTrimTo | cuMemPoolTrimTo(call, pool: Handle, keep: u64) {
        call.state()?.pools.get(pool).map(|pool| pool.trim(keep))
    }

    /// A peak can only be set to 0, which starts it afresh.
    fn cudaMemPoolSetAttribute | cuMemPoolSetAttribute(call, pool: Handle, attribute: u32, value: In<u64>) {
        let mut state = call.state()?;
        let pool = state.pools.get(pool)?;
        match attribute {
            1..RELEASE_THRESHOLD => pool.settings[attribute as usize - 1] = value.cast::<u32>().get()?.into(),
            RELEASE_THRESHOLD => pool.settings[attribute as usize - 1] = value.get()?,
            RESERVED_PEAK if value.get()? == 0 => pool.reserved.peak = pool.reserved.now,
            USED_PEAK if value.get()? == 0 => pool.used.peak = pool.used.now,
            _ => return Err(Error::InvalidValue),
        }
        Ok(())
    }

    fn cudaMemPoolGetAttribute | cuMemPoolGetAttribute(call, pool: Handle, attribute: u32, result: Buffer<u64>) {
        let mut state = call.state()?;
        let Pool { properties, settings, used, reserved, .. } = state.pools.get(pool)?;
        let (wide, narrow) = (result.0, result.0.cast::<u32>());
        match attribute {
            1..RELEASE_THRESHOLD => narrow.set(settings[attribute as usize - 1] as u32),
            RELEASE_THRESHOLD => wide.set(settings[attribute as usize - 1]),
            RESERVED_NOW => wide.set(reserved.now),
            RESERVED_PEAK => wide.set(reserved.peak),
            USED_NOW => wide.set(used.now),
            USED_PEAK => wide.set(used.peak),
            9 => narrow.set(properties.allocation_type),
            10 => narrow.set(properties.shareable_as),
            11 => narrow.set(properties.location.id.cast_unsigned()),
            12 => narrow.set(properties.location.kind),
            MAX_SIZE => wide.set(properties.max_size),
            // Whether it can be decompressed into.
            14 => narrow.set(0),
            _ => Err(Error::InvalidValue),
        }
    }

    /// It applies to what has been allocated already, too. The pool's own device always has access.
    fn cudaMemPoolSetAccess | cuMemPoolSetAccess(call, pool: Handle, list: In<Access>, count: usize) {
        let mut state = call.state()?;
        let &mut Pool { device, grants, .. } = state.pools.get(pool)?;
        let grants = amended(&mut state, grants, list, count)?;
        if device.is_some_and(|device| grants::flags(grants, device) != READ_WRITE) {
            return Err(Error::InvalidDevice);
        }
        state.pools.get(pool)?.grants = grants;
        let blocks = state.pools.blocks.iter().filter(|(_, block)| block.pool == pool && device.is_some());
        let addresses: Vec<u64> = blocks.map(|(&address, _)| address).collect();
        addresses.into_iter().try_for_each(|address| state.grant(address, grants))
    }

    fn cudaMemPoolGetAccess | cuMemPoolGetAccess(call, flags: Out<u32>, pool: Handle, location: In<Location>) {
        let mut state = call.state()?;
        let device = state.located_device(location.get()?)?;
        flags.set(grants::flags(state.pools.get(pool)?.grants, device))
    }
}

crate::layouts::layouts! {
    [Properties] == "cudaMemPoolProps" in .. => {
        allocation_type: "allocType", shareable_as: "handleTypes", location: "location",
        security: "win32SecurityAttributes",
    }
    [Properties] == "cudaMemPoolProps" in 12020.. => { max_size: "maxSize" }
    [Properties] == "hipMemPoolProps" in .. => { max_size: "maxSize" }
    [Properties] == "CUmemPoolProps" in .. => {
        allocation_type: "allocType", shareable_as: "handleTypes", location: "location",
        security: "win32SecurityAttributes",
    }
    [Properties] == "CUmemPoolProps" in 12020.. => { max_size: "maxSize" }
}
