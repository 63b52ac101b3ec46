//! The one device, and its properties.

use protocol::{Reply, Request};

use super::contexts;
use crate::call::{Call, expect_reply, set_current_context};
use crate::errors::{Error, Result, require};
use crate::ffi::{Buffer, In, Name, Out, Pointer, api};
use crate::state::{Locked, PRIMARY};
use crate::{loader, properties};

/// The state, if this is the device's number.
pub fn device(call: Call, ordinal: i32) -> Result<Locked> {
    let state = call.state()?;
    if ordinal == 0 { Ok(state) } else { Err(Error::InvalidDevice) }
}

api! {
    fn cudaGetDeviceCount | cuDeviceGetCount(call, count: Out<i32>) {
        call.state().and_then(|_| count.set(1))
    }

    fn cuDeviceGet(call, result: Out<i32>, ordinal: i32) {
        device(call, ordinal).and_then(|_| result.set(0))
    }

    fn cudaGetDevice(_, ordinal: Out<i32>) {
        ordinal.set(0)
    }

    fn cudaSetDevice(call, ordinal: i32) {
        device(call, ordinal)?.start_primary();
        set_current_context(PRIMARY);
        Ok(())
    }

    fn cudaInitDevice(call, ordinal: i32, device_flags: u32, flags: u32) {
        let mut state = device(call, ordinal)?;
        if flags & 1 != 0 {
            state.primary_flags = contexts::checked_flags(device_flags)?;
        }
        state.start_primary();
        Ok(())
    }

    fn cudaChooseDevice(_, ordinal: Out<i32>, wanted: Pointer) {
        require(wanted != Pointer::NULL).and_then(|()| ordinal.set(0))
    }

    fn cudaSetValidDevices(call, ordinals: In<i32>, count: u32) {
        (0..count as usize).try_for_each(|index| device(call, ordinals.at(index)?).map(drop))
    }

    fn cudaGetDeviceProperties(call, result: Buffer, ordinal: i32) {
        if loader::has_old_runtime() {
            return call.unsupported(" of a toolkit before CUDA 12");
        }
        let architecture = device(call, ordinal)?.architecture();
        result.0.set_bytes(&properties::structure(architecture, protocol::MEMORY_CAPACITY, false))
    }

    /// CUDA 12's name for it.
    fn cudaGetDeviceProperties_v2(call, result: Buffer, ordinal: i32) {
        let architecture = device(call, ordinal)?.architecture();
        result.0.set_bytes(&properties::structure(architecture, protocol::MEMORY_CAPACITY, true))
    }

    fn cudaDeviceGetAttribute | cuDeviceGetAttribute(call, value: Out<i32>, number: u32, ordinal: i32) {
        let found = properties::attribute(number, device(call, ordinal)?.architecture());
        value.set(found.ok_or(Error::InvalidValue)?.cast_signed())
    }

    fn cuDeviceComputeCapability(call, major: Out<u32>, minor: Out<u32>, ordinal: i32) {
        let capability = device(call, ordinal)?.architecture().capability;
        major.set(capability / 10).and(minor.set(capability % 10))
    }

    fn cuDeviceGetName(call, name: Buffer, capacity: i32, ordinal: i32) {
        device(call, ordinal)
            .and_then(|_| name.0.set_text(properties::NAME, capacity.max(0) as usize).map(drop))
    }

    fn cuDeviceGetUuid | cuDeviceGetUuid_v2(call, uuid: Buffer, ordinal: i32) {
        device(call, ordinal).and_then(|_| uuid.0.set_bytes(&properties::UUID))
    }

    fn cuDeviceTotalMem_v2(call, bytes: Out<u64>, ordinal: i32) {
        device(call, ordinal).and_then(|_| bytes.set(protocol::MEMORY_CAPACITY))
    }

    fn cudaDeviceGetPCIBusId | cuDeviceGetPCIBusId(call, id: Buffer, capacity: i32, ordinal: i32) {
        device(call, ordinal)
            .and_then(|_| id.0.set_text(properties::PCI_BUS_ID, capacity.max(0) as usize).map(drop))
    }

    /// The domain and the function may be left out.
    fn cudaDeviceGetByPCIBusId | cuDeviceGetByPCIBusId(call, ordinal: Out<i32>, id: Name) {
        let id = id.0.string()?;
        let numbers: Option<Vec<_>> =
            id.split([':', '.']).map(|number| u32::from_str_radix(number, 16).ok()).collect();
        let is_ours = matches!(numbers.as_deref(), Some([0, 1, 0] | [0, 1, 0, 0] | [1, 0, 0]));
        device(call, (!is_ours).into()).and_then(|_| ordinal.set(0))
    }

    /// A device is not its own peer.
    fn cudaDeviceCanAccessPeer | cuDeviceCanAccessPeer(call, can: Out<i32>, ordinal: i32, peer: i32) {
        device(call, ordinal | peer).and_then(|_| can.set(0))
    }

    fn cudaDeviceEnablePeerAccess(_, _peer: i32, _flags: u32) {
        Err(Error::InvalidDevice)
    }

    fn cudaDeviceDisablePeerAccess(_, _peer: i32) {
        Err(Error::InvalidDevice)
    }

    fn cudaMemGetInfo | cuMemGetInfo_v2(call, free: Out<u64>, total: Out<u64>) {
        let (mut state, context) = call.context()?;
        let used =
            expect_reply!(state.request(context, Request::MemoryUsage)?, Reply::BytesUsed(used) => used);
        free.offer(protocol::MEMORY_CAPACITY.saturating_sub(used));
        total.offer(protocol::MEMORY_CAPACITY);
        Ok(())
    }
}
