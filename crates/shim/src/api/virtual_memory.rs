//! Virtual memory management: reserved addresses, memory with no address, and mappings between the two.
//!
//! None of it belongs to a context.

use protocol::{GRANULE, Grants, Placement, Reply, Request};

use super::grants::{self, amended};
use super::pools::PINNED;
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Buffer, Handle, In, Location, Out, Pointer};
use crate::records::pools::{Access, ON_DEVICE};
use crate::records::virtual_memory::{Mapping, Physical, Properties};
use crate::state::{Locked, PRIMARY, State, expect_reply};
use crate::thread::current_context;

fn release_if_unused(state: &mut State, handle: Handle) -> Result {
    let physical = &mut state.virtual_memory.physical;
    if physical.get(&handle).is_some_and(|it| it.references == 0 && it.mappings == 0) {
        physical.remove(&handle);
        state.request(PRIMARY, Request::PlaceMemory(Placement::Release(handle.0)))?;
    }
    Ok(())
}

fn place(call: Call, state: Locked, placement: Placement) -> Result<(Locked, Reply)> {
    call.ask(state, current_context().unwrap_or(PRIMARY), Request::PlaceMemory(placement))
}

fn is_whole(size: u64, unit: u64) -> bool {
    size != 0 && size.is_multiple_of(unit)
}

/// The device that the memory is to be on.
fn device_for(call: Call, properties: Properties) -> Result<u8> {
    require(properties.allocation_type == PINNED)?;
    match properties.location.kind {
        ON_DEVICE => call.state()?.ordinal(properties.location.id),
        2..=4 => call.unsupported(" of host memory"),
        _ => Err(Error::InvalidValue),
    }
}

api! {
    fn cuMemGetAllocationGranularity(call, granularity: Out<u64>, properties: In<Properties>, option: u32) {
        device_for(call, properties.get()?)?;
        require(option <= 1).and_then(|()| granularity.set(GRANULE))
    }

    fn cuMemAddressReserve(call, pointer: Out<Pointer>, size: u64, alignment: u64, wish: Pointer, flags: u64) {
        let (state, page) = (call.state()?, rustix::param::page_size() as u64);
        pointer.required()?;
        require(is_whole(size, page) && wish.0.is_multiple_of(page) && alignment.count_ones() <= 1 && flags == 0)?;
        let (mut state, reply) = place(call, state, Placement::Reserve { size, alignment, wish: wish.0 })?;
        let address = expect_reply!(reply, Reply::Allocated { address, .. } => address);
        state.virtual_memory.reservations.insert(address, size);
        pointer.set(Handle(address))
    }

    fn cuMemAddressFree(call, pointer: Pointer, size: u64) {
        let mut state = call.state()?;
        let memory = &mut state.virtual_memory;
        require(memory.reservations.get(&pointer.0) == Some(&size) && memory.is_unmapped(pointer.0, size))?;
        memory.reservations.remove(&pointer.0);
        place(call, state, Placement::Unreserve(pointer.0)).map(drop)
    }

    /// The memory may be made shareable, though nothing can share it.
    fn cuMemCreate(call, result: Out<Handle>, size: u64, properties: In<Properties>, flags: u64) {
        let properties = properties.get()?;
        let device = device_for(call, properties)?;
        require(is_whole(size, GRANULE) && flags == 0 && !result.is_null())?;
        let mut state = call.state()?;
        let handle = state.new_handle();
        let (mut state, _) = place(call, state, Placement::Create { pages: handle.0, size, device })?;
        state.virtual_memory.physical.insert(handle, Physical { properties, size, references: 1, mappings: 0 });
        result.set(handle)
    }

    fn cuMemRelease(call, handle: Handle) {
        let mut state = call.state()?;
        state.virtual_memory.held(handle)?.references -= 1;
        release_if_unused(&mut state, handle)
    }

    fn cuMemRetainAllocationHandle(call, result: Out<Handle>, pointer: Pointer) {
        let memory = &mut call.state()?.virtual_memory;
        let handle = memory.mapping_at(pointer.0)?.physical;
        result.set(handle)?;
        memory.physical.entry(handle).and_modify(|physical| physical.references += 1);
        Ok(())
    }

    fn cuMemGetAllocationPropertiesFromHandle(call, properties: Buffer<Properties>, handle: Handle) {
        properties.0.set(call.state()?.virtual_memory.held(handle)?.properties)
    }

    fn cuMemMap(call, pointer: Pointer, size: u64, offset: u64, handle: Handle, flags: u64) {
        if offset != 0 {
            return call.unsupported(" with an offset other than 0");
        }
        let (mut state, Handle(address)) = (call.state()?, pointer);
        let memory = &mut state.virtual_memory;
        let (start, reserved) = memory.reservation_at(address).ok_or(Error::InvalidValue)?;
        require(is_whole(size, GRANULE) && address.is_multiple_of(GRANULE) && flags == 0)?;
        require(size <= start + reserved - address && memory.is_unmapped(address, size))?;
        require(size <= memory.held(handle)?.size)?;
        memory.held(handle)?.mappings += 1;
        memory.mappings.insert(address, Mapping { size, physical: handle, grants: Grants::default() });
        place(call, state, Placement::Map { address, size, pages: handle.0 }).map(drop)
    }

    fn cuMemUnmap(call, pointer: Pointer, size: u64) {
        let mut state = call.state()?;
        for (address, Mapping { physical, .. }) in state.virtual_memory.filling(pointer.0, size)? {
            (state, _) = place(call, state, Placement::Unmap(address))?;
            state.virtual_memory.mappings.remove(&address);
            state.virtual_memory.physical.entry(physical).and_modify(|physical| physical.mappings -= 1);
            release_if_unused(&mut state, physical)?;
        }
        Ok(())
    }

    fn cuMemSetAccess(call, pointer: Pointer, size: u64, list: In<Access>, count: usize) {
        let mut state = call.state()?;
        require(count > 0)?;
        for (address, mapping) in state.virtual_memory.filling(pointer.0, size)? {
            let grants = amended(&mut state, mapping.grants, list, count)?;
            state.virtual_memory.mappings.insert(address, Mapping { grants, ..mapping });
            state.grant(address, grants)?;
        }
        Ok(())
    }

    fn cuMemGetAccess(call, flags: Out<u64>, location: In<Location>, pointer: Pointer) {
        let mut state = call.state()?;
        let device = state.located_device(location.get()?)?;
        flags.set(grants::flags(state.virtual_memory.mapping_at(pointer.0)?.grants, device).into())
    }
}

crate::layouts::layouts! {
    [Properties] == "CUmemAllocationProp" in .. => {
        allocation_type: "type", shareable_as: "requestedHandleTypes", location: "location",
    }
    [Properties] == "hipMemAllocationProp" in .. => {
        allocation_type: "type", shareable_as: "requestedHandleTypes", location: "location",
    }
}
