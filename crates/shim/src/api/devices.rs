//! The devices, and their properties. All are alike but for what names them.

use protocol::{Reply, Request};

use super::contexts;
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Buffer, In, Name, Out, Pointer};
use crate::properties::{self, Identity};
use crate::records::contexts::{primary, uuid};
use crate::runtimes::Version;
use crate::state::{Locked, expect_reply};
use crate::thread::{THREAD, set_current_context};

/// `CUdevprop`
type DriverProperties = [u32; 14];

/// The state, if this is a device's ordinal.
pub fn device(call: Call, ordinal: i32) -> Result<Locked> {
    let mut state = call.state()?;
    state.ordinal(ordinal).map(|_| state)
}

/// Makes a call with a context of that device current: the thread's own if it has one, or the primary.
pub fn on_device(call: Call, ordinal: i32, body: impl FnOnce() -> Result) -> Result {
    let (mut state, ordinal) = (device(call, ordinal)?, ordinal as u8);
    if state.current_device() == ordinal {
        drop(state);
        return body();
    }
    state.start_primary(ordinal);
    drop(state);
    THREAD.with(|thread| thread.contexts.borrow_mut().push(primary(ordinal)));
    let result = body();
    set_current_context(crate::ffi::Handle::NULL);
    result
}

pub fn identity(call: Call, ordinal: i32) -> Result<Identity> {
    let mut state = device(call, ordinal)?;
    let amd = call.is_hip().then(|| crate::amd_gpu::told(&mut state));
    Ok(Identity { architecture: state.architecture(), amd, slot: state.device(ordinal as u8).slot })
}

api! {
    fn cudaGetDeviceCount | cuDeviceGetCount(call, count: Out<i32>) {
        count.set(0)?;
        count.set(call.state()?.devices().len() as i32)
    }

    fn cuDeviceGet(call, result: Out<i32>, ordinal: i32) {
        device(call, ordinal).and_then(|_| result.set(ordinal))
    }

    fn cudaGetDevice(call, ordinal: Out<i32>) {
        ordinal.set(call.state()?.current_device().into())
    }

    fn cudaSetDevice(call, ordinal: i32) {
        device(call, ordinal)?.start_primary(ordinal as u8);
        set_current_context(primary(ordinal as u8));
        Ok(())
    }

    fn cudaInitDevice(call, ordinal: i32, device_flags: u32, flags: u32) {
        let mut state = device(call, ordinal)?;
        if flags & 1 != 0 {
            state.device(ordinal as u8).primary_flags = contexts::checked_flags(device_flags)?;
        }
        state.start_primary(ordinal as u8);
        Ok(())
    }

    fn cudaChooseDevice(_, ordinal: Out<i32>, wanted: Pointer) {
        require(wanted != Pointer::NULL).and_then(|()| ordinal.set(0))
    }

    fn cudaSetValidDevices(call, ordinals: In<i32>, count: u32) {
        require(count as usize <= call.state()?.devices().len())?;
        (0..count as usize).try_for_each(|index| device(call, ordinals.at(index)?).map(drop))
    }

    /// CUDA 12 gives its own structure a suffix, and keeps the plain name for CUDA 11's.
    fn cudaGetDeviceProperties | cudaGetDeviceProperties_v2(call, result: Buffer, ordinal: i32) {
        let form = match call.supported_version()? {
            _ if call.revision() > 1 => Version::CUDA_12,
            version if version >= Version::CUDA_13 => Version::CUDA_13,
            _ => Version::CUDA_11_8,
        };
        let memory = device(call, ordinal)?.settings().memory_bytes;
        result.0.set_bytes(&properties::structure(identity(call, ordinal)?, memory, form))
    }

    /// These have done nothing since devices have had doubles.
    fn cudaSetDoubleForDevice | cudaSetDoubleForHost(_, _value: Pointer) {
        Ok(())
    }

    fn cudaDeviceGetAttribute | cuDeviceGetAttribute(call, value: Out<i32>, number: u32, ordinal: i32) {
        let found = properties::attribute(number, identity(call, ordinal)?);
        value.set(found.ok_or(Error::InvalidValue)?.cast_signed())
    }

    fn cuDeviceComputeCapability(call, major: Out<u32>, minor: Out<u32>, ordinal: i32) {
        let capability = identity(call, ordinal)?.capability();
        major.set(capability.0).and(minor.set(capability.1))
    }

    /// `CUdevprop` is these attributes.
    fn cuDeviceGetProperties(call, result: Buffer<DriverProperties>, ordinal: i32) {
        let (identity, numbers) = (identity(call, ordinal)?, [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14]);
        result.0.set(numbers.map(|number| properties::attribute(number, identity).unwrap_or(0)))
    }

    fn cuDeviceGetExecAffinitySupport(call, is_supported: Out<i32>, _kind: u32, ordinal: i32) {
        device(call, ordinal).and_then(|_| is_supported.set(0))
    }

    fn cuDeviceGetName(call, name: Buffer, capacity: i32, ordinal: i32) {
        device(call, ordinal)
            .and_then(|_| name.0.set_text(properties::NAME, capacity.max(0) as usize).map(drop))
    }

    fn cuDeviceGetUuid | cuDeviceGetUuid_v2(call, result: Buffer, ordinal: i32) {
        result.0.set_bytes(&uuid(identity(call, ordinal)?.slot))
    }

    fn cuDeviceTotalMem_v2(call, bytes: Out<u64>, ordinal: i32) {
        bytes.set(device(call, ordinal)?.settings().memory_bytes)
    }

    fn cudaDeviceGetPCIBusId | cuDeviceGetPCIBusId(call, id: Buffer, capacity: i32, ordinal: i32) {
        let text = format!("0000:{:02X}:00.0", identity(call, ordinal)?.bus());
        id.0.set_text(&text, capacity.max(0) as usize).map(drop)
    }

    /// The domain and the function may be left out.
    fn cudaDeviceGetByPCIBusId | cuDeviceGetByPCIBusId(call, ordinal: Out<i32>, id: Name) {
        let id = id.0.string()?;
        let numbers: Option<Vec<_>> =
            id.split([':', '.']).map(|number| u32::from_str_radix(number, 16).ok()).collect();
        let (Some(&[0, bus @ 1..=u32::MAX, 0] | &[0, bus, 0, 0] | &[bus, 0, 0]), mut state) =
            (numbers.as_deref(), call.state()?)
        else {
            return Err(Error::InvalidDevice);
        };
        let found = state.devices().iter().position(|device| u32::from(device.slot) + 1 == bus);
        ordinal.set(found.ok_or(Error::InvalidDevice)? as i32)
    }

    fn cudaMemGetInfo | cuMemGetInfo_v2(call, free: Out<u64>, total: Out<u64>) {
        let (mut state, context) = call.context()?;
        let used =
            expect_reply!(state.request(context, Request::MemoryUsage)?, Reply::BytesUsed(used) => used);
        let capacity = state.settings().memory_bytes;
        free.offer(capacity.saturating_sub(used));
        total.offer(capacity);
        Ok(())
    }
}

crate::layouts::layouts! {
    [DriverProperties] == "CUdevprop" in .. => {}
}
