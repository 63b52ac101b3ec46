//! Questions about pointers.

use protocol::{Allocation, MemoryKind, Reply, Request};

use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Buffer, Handle, In, Out, Pointer};
use crate::records::contexts;
use crate::runtimes::Version;
use crate::state::{PRIMARY, expect_reply};

const HOST: u32 = 1;
const DEVICE: u32 = 2;
const MANAGED: u32 = 3;
pub const NO_DEVICE: i32 = -2;
const NO_LOCALITY_DOMAIN: i64 = -1;
const MAPPED_FLAG: u32 = 2;

/// `cudaPointerAttributes` before CUDA 13.
#[derive(Clone, Copy)]
#[repr(C)]
struct Attributes {
    kind: u32,
    device: i32,
    on_device: Pointer,
    on_host: Pointer,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct LongerAttributes {
    start: Attributes,
    /// From CUDA 13.4 on. Before that it is reserved.
    locality_domain: i64,
    reserved: [u64; 7],
}

pub fn describe(call: Call, Handle(address): Pointer) -> Result<Option<Allocation>> {
    let reply = call.state()?.request(PRIMARY, Request::Describe { address })?;
    Ok(expect_reply!(reply, Reply::Described(found) => found))
}

pub fn memory_type(allocation: Allocation) -> u32 {
    match allocation.kind {
        MemoryKind::Pinned | MemoryKind::Registered => HOST,
        MemoryKind::Device | MemoryKind::Internal => DEVICE,
        MemoryKind::Managed => MANAGED,
    }
}

fn host_allocation(call: Call, pointer: Pointer) -> Result<Allocation> {
    describe(call, pointer)?.filter(|&found| memory_type(found) != DEVICE).ok_or(Error::InvalidValue)
}

/// One `CUpointer_attribute`. For ordinary memory it is zero.
fn attribute(
    call: Call,
    number: u32,
    pointer: Pointer,
    found: Option<Allocation>,
    result: Out<u8>,
) -> Result {
    let wide = |value: &dyn Fn(Allocation) -> u64| result.cast().set(found.map_or(0, value));
    let narrow = |value: &dyn Fn(Allocation) -> u32| result.cast().set(found.map_or(0, value));
    let flag = |value: &dyn Fn(Allocation) -> bool| result.set(found.is_some_and(value).into());
    match number {
        1 => wide(&|found| found.context.map_or(contexts::primary(found.device).0, |context| context.0)),
        2 if call.is_hip() => narrow(&memory_type),
        2 => narrow(&|found| memory_type(found).min(DEVICE)),
        3 => wide(&|_| pointer.0),
        4 => wide(&|found| if memory_type(found) == DEVICE { 0 } else { pointer.0 }),
        6 | 10 | 15 => flag(&|_| false),
        // An address is never reused, so it serves as the buffer's identifier too.
        7 | 19 => wide(&|found| found.base),
        11 | 12 => {
            let reserved = call.state()?.virtual_memory.reservation_at(pointer.0);
            let range = |found: Allocation| reserved.unwrap_or((found.base, found.size));
            wide(&|found| if number == 11 { range(found).0 } else { range(found).1 })
        }
        8 => narrow(&|found| (found.kind == MemoryKind::Managed).into()),
        9 => result.cast().set(found.map_or(NO_DEVICE, |found| found.device.into())),
        18 => wide(&|found| found.size),
        13 => flag(&|_| true),
        14 => wide(&|_| 0),
        17 => {
            let state = call.state()?;
            wide(&|found| state.pool_of(found.base).0)
        }
        _ => call.unsupported(&format!(" of attribute {number}")),
    }
}

api! {
    fn cudaPointerGetAttributes(call, result: Buffer<Attributes>, pointer: Pointer) {
        let found = describe(call, pointer)?;
        let kind = found.map_or(0, memory_type);
        let only_if = |is_so: bool| if is_so { pointer } else { Pointer::NULL };
        let device = found.map_or(NO_DEVICE, |found| found.device.into());
        let (on_device, on_host) = (only_if(kind != 0), only_if(kind != DEVICE));
        let start = Attributes { kind, device, on_device, on_host };
        if call.predates(Version::CUDA_13) {
            return result.0.set(start);
        }
        let locality_domain = if call.predates(Version::CUDA_13_4) { 0 } else { NO_LOCALITY_DOMAIN };
        result.0.cast().set(LongerAttributes { start, locality_domain, reserved: [0; _] })
    }

    fn cuPointerGetAttribute(call, result: Buffer, number: u32, pointer: Pointer) {
        let found = describe(call, pointer)?.ok_or(Error::InvalidValue)?;
        require(number != 4 || memory_type(found) != DEVICE)?;
        attribute(call, number, pointer, Some(found), result.0)
    }

    fn cuPointerGetAttributes(call, count: u32, numbers: In<u32>, results: In<Out<u8>>, pointer: Pointer) {
        let found = describe(call, pointer)?;
        (0..count as usize)
            .try_for_each(|index| attribute(call, numbers.at(index)?, pointer, found, results.at(index)?))
    }

    fn cuMemGetAddressRange_v2(call, base: Out<Pointer>, size: Out<u64>, pointer: Pointer) {
        let found = describe(call, pointer)?.ok_or(Error::NotFound)?;
        base.offer(Handle(found.base));
        size.offer(found.size);
        Ok(())
    }

    fn cudaHostGetDevicePointer | cuMemHostGetDevicePointer_v2(
        call, result: Out<Pointer>, pointer: Pointer, flags: u32,
    ) {
        require(flags == 0)?;
        host_allocation(call, pointer).and_then(|_| result.set(pointer))
    }

    /// With unified addressing all pinned memory is mapped.
    fn cudaHostGetFlags | cuMemHostGetFlags(call, flags: Out<u32>, pointer: Pointer) {
        let found = host_allocation(call, pointer)?;
        require(found.kind != MemoryKind::Managed).and_then(|()| flags.set(found.tag | MAPPED_FLAG))
    }
}

crate::layouts::layouts! {
    [Attributes] == "cudaPointerAttributes" in ..13000 => {
        kind: "type", device: "device", on_device: "devicePointer", on_host: "hostPointer",
    }
    [LongerAttributes] == "cudaPointerAttributes" in 13000.. => {
        start.kind: "type", start.device: "device", start.on_device: "devicePointer",
        start.on_host: "hostPointer",
    }
    [LongerAttributes] == "cudaPointerAttributes" in 13040.. => {
        locality_domain: "unused", reserved: "reserved",
    }
}
