//! Copies. The device tells which ends are its own, so a stated direction only says what must be.

use std::io::{Read, Write};

use protocol::MemoryKind::{Pinned, Registered};
use protocol::{Extent, Order, Refusal, Region, Reply, Request, Transfer, Work};

use super::devices::device;
use super::graphs;
use super::textures::{array_region, texel_bytes};
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Extent3, Handle, In, PitchedPointer, Pointer, host_memory};
use crate::records::operations::Operation;
use crate::state::{PRIMARY, State, connected};

// `cudaMemcpyKind`
pub const TO_DEVICE: u32 = 1;
pub const TO_HOST: u32 = 2;
pub const ON_DEVICE: u32 = 3;
pub const INFERRED: u32 = 4;
// `CUmemorytype`
const HOST_MEMORY: u32 = 1;
const DEVICE_MEMORY: u32 = 2;
const ARRAY_MEMORY: u32 = 3;
const UNIFIED_MEMORY: u32 = 4;
// HIP's numbers for the same, and for a copy on the device that no kernel makes.
const HIP_UNIFIED_MEMORY: u32 = 11;
const HIP_WITHOUT_KERNEL: u32 = 1024;
const LARGEST_SCALAR: u64 = 16;

pub fn region(Handle(address): Pointer, row_pitch: u64, rows: u64) -> Region {
    Region { address, row_pitch, slice_pitch: row_pitch.saturating_mul(rows), on_device: false }
}

/// The part of a region from a byte, row and slice on.
fn starting_at(region: Region, [x, y, z]: [u64; 3]) -> Region {
    let offset = z
        .saturating_mul(region.slice_pitch)
        .saturating_add(y.saturating_mul(region.row_pitch))
        .saturating_add(x);
    Region { address: region.address.saturating_add(offset), ..region }
}

/// Such a copy is over when its call returns (runtime API, "API synchronization behavior"). The device
/// sees to that itself if the target is pageable.
fn is_between_host_buffers(state: &mut State, to: Region, from: Region) -> bool {
    if !state.shares_memory || to.on_device || from.on_device {
        return false;
    }
    let mut kind = |end: Region| match state.request(PRIMARY, Request::Describe { address: end.address }) {
        Ok(Reply::Described(Some(allocation))) => Some(allocation.kind),
        _ => None,
    };
    matches!(kind(to), Some(Pinned | Registered)) && matches!(kind(from), None | Some(Pinned | Registered))
}

/// HIP's reference says of `hipMemcpyAsync` that such a copy is synchronous.
fn has_pageable_end(state: &mut State, ends: [Region; 2]) -> bool {
    let mut is_known = |address| {
        matches!(state.request(PRIMARY, Request::Describe { address }), Ok(Reply::Described(Some(_))))
    };
    ends.iter().any(|end| !end.on_device && !is_known(end.address))
}

fn direction(call: Call, kind: u32) -> u32 {
    if call.is_hip() && kind == HIP_WITHOUT_KERNEL { ON_DEVICE } else { kind }
}

fn copy(call: Call, to: Region, from: Region, extent: Extent, stream: Handle) -> Result {
    let (mut state, context, queue) = call.capturable(stream)?;
    if extent.is_empty() {
        return Ok(());
    }
    if !to.holds(extent) || !from.holds(extent) {
        return Err(call.either(Error::InvalidPitch, Error::InvalidValue));
    }
    if state.graphs.captures.takes(queue) {
        return graphs::capture(
            call,
            state,
            context,
            queue,
            Operation::Copy { to, from, extent, given: None },
        );
    }
    let blocking = !call.is_async()
        || is_between_host_buffers(&mut state, to, from)
        || call.is_hip() && has_pageable_end(&mut state, [to, from]);
    let transfer = Transfer { queue, to, extent, blocking };
    let (mut state, reply) = call.ask(state, context, Request::Copy { transfer, from })?;
    let is_lent = queue.order == Order::Activity && matches!(reply, Reply::TakeRows);
    let is_lent = is_lent && (state.reports_errors() || state.settings().is_recorded);
    // GCC copies back scalars that the program never mapped. That is harmless, as they stay the same.
    let scalar = || {
        (is_lent && extent.width <= LARGEST_SCALAR).then(|| {
            // SAFETY: the caller gave this row to be written.
            unsafe { std::slice::from_raw_parts(host_memory(to.address), extent.width as usize) }.to_vec()
        })
    };
    let before = scalar();
    let is_staged = matches!(reply, Reply::SendRows);
    exchange_rows(&mut state, context, reply, (to, from), extent)?;
    // CUDA's copy may return before the bytes arrive, and HIP's may not.
    if is_staged && call.is_hip() {
        return call.ask(state, context, Request::Finish(Work::Queue(queue))).map(drop);
    }
    // The bytes have arrived, but OpenACC lets the program count on that only once it has waited.
    if is_lent && (before.is_none() || before != scalar()) {
        call.ask(state, context, Request::HostRows { queue, rows: to, extent, writes: true })?;
    }
    Ok(())
}

/// Does the client's share of a copy, as the device's reply says.
pub fn exchange_rows(
    state: &mut State,
    context: Handle,
    reply: Reply,
    (to, from): (Region, Region),
    extent: Extent,
) -> std::result::Result<(), Refusal> {
    let rows = |region: Region| region.rows(extent).map(move |row| host_memory(region.address + row));
    let width = extent.width as usize;
    match reply {
        Reply::SendRows => {
            for row in rows(from) {
                // SAFETY: the caller gave these rows to be read.
                connected(state.channel().write_all(unsafe { std::slice::from_raw_parts(row, width) }));
            }
            state.response(context)?;
        }
        Reply::TakeRows => {
            for row in rows(to) {
                // SAFETY: the caller gave these rows to be written.
                connected(state.channel().read_exact(unsafe { std::slice::from_raw_parts_mut(row, width) }));
            }
        }
        Reply::CopyYourself => {
            for (to, from) in rows(to).zip(rows(from)) {
                // SAFETY: both of the above.
                unsafe { to.copy_from(from, width) };
            }
        }
        _ => {}
    }
    Ok(())
}

pub fn directed(call: Call, to: Region, from: Region, extent: Extent, kind: u32, stream: Handle) -> Result {
    let kind = direction(call, kind);
    if kind > INFERRED {
        return Err(Error::InvalidDirection);
    }
    let to = Region { on_device: to.on_device || matches!(kind, TO_DEVICE | ON_DEVICE), ..to };
    let from = Region { on_device: from.on_device || matches!(kind, TO_HOST | ON_DEVICE), ..from };
    copy(call, to, from, extent, stream)
}

pub fn linear(call: Call, to: Pointer, from: Pointer, size: u64, kind: u32, stream: Handle) -> Result {
    directed(call, region(to, 0, 0), region(from, 0, 0), Extent::row(size), kind, stream)
}

/// Some way into a variable, for a copy in a direction that `kinds` allows.
pub fn in_symbol(call: Call, symbol: Pointer, offset: u64, kind: u32, usual: u32) -> Result<Pointer> {
    let (address, size) = call.symbol(symbol)?;
    if ![usual, ON_DEVICE, INFERRED].contains(&direction(call, kind)) {
        return Err(Error::InvalidDirection);
    }
    // A small overrun is left to the device, to be a finding. A huge one could reach another object.
    require(offset <= size + (1 << 20)).map(|()| Handle(address.0 + offset))
}

/// One end in `cudaMemcpy3DParms`.
#[derive(Clone, Copy)]
#[repr(C)]
struct RuntimeEnd {
    array: Handle,
    position: [u64; 3],
    memory: PitchedPointer,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct RuntimeCopy3D {
    from: RuntimeEnd,
    to: RuntimeEnd,
    extent: Extent3,
    kind: u32,
}

/// `cudaMemcpy3DPeerParms`, with each end's device after it.
#[derive(Clone, Copy)]
#[repr(C)]
struct PeerCopy3D(RuntimeEnd, i32, RuntimeEnd, i32, Extent3);

/// The runtime holds even a single row to this.
fn check_pitch(pitch: u64, row_end: u64) -> Result {
    if (row_end..=crate::properties::MAX_PITCH.into()).contains(&pitch) {
        Ok(())
    } else {
        Err(Error::InvalidPitch)
    }
}

pub fn runtime_3d(call: Call, settings: RuntimeCopy3D, stream: Handle) -> Result {
    let RuntimeCopy3D { from, to, extent: Extent3 { width, height, depth }, kind } = settings;
    // With an array, the width and its own position count texels.
    let arrays = [to.array, from.array].into_iter().filter(|&array| array != Handle::NULL);
    let sizes = arrays.map(|array| texel_bytes(call, array)).collect::<Result<Vec<u64>>>()?;
    require(sizes.first() == sizes.last())?;
    let unit = sizes.first().copied().unwrap_or(1);
    let extent = Extent { width: width.saturating_mul(unit), height, depth };
    let place = |RuntimeEnd { array, position: [x, y, z], memory }| match array {
        Handle::NULL => {
            if !extent.is_empty() && (height, depth) != (1, 1) {
                check_pitch(memory.pitch, x.saturating_add(extent.width))?;
            }
            Ok(starting_at(region(memory.pointer, memory.pitch, memory.height), [x, y, z]))
        }
        _ => require(memory.pointer == Pointer::NULL)
            .and_then(|()| array_region(call, array, [x.saturating_mul(unit), y, z], extent)),
    };
    directed(call, place(to)?, place(from)?, extent, kind, stream)
}

#[derive(Clone, Copy)]
#[repr(C)]
struct DriverMemory {
    kind: u32,
    host: Pointer,
    device: Pointer,
    array: Handle,
}

/// One end in `CUDA_MEMCPY2D`.
#[derive(Clone, Copy)]
#[repr(C)]
struct DriverEnd2D {
    position: [u64; 2],
    memory: DriverMemory,
    pitch: u64,
}

/// One end in `CUDA_MEMCPY3D`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct DriverEnd3D {
    position: [u64; 3],
    level: u64,
    memory: DriverMemory,
    reserved: Pointer,
    pitch: u64,
    rows: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct DriverCopy<End, const DIMENSIONS: usize> {
    from: End,
    to: End,
    extent: [u64; DIMENSIONS],
}

fn driver_region(
    call: Call,
    memory: DriverMemory,
    pitch: u64,
    rows: u64,
    (position, extent): ([u64; 3], Extent),
) -> Result<Region> {
    let pointer = match memory.kind {
        HOST_MEMORY => memory.host,
        DEVICE_MEMORY | UNIFIED_MEMORY => memory.device,
        HIP_UNIFIED_MEMORY if call.is_hip() => memory.device,
        ARRAY_MEMORY => return array_region(call, memory.array, position, extent),
        _ => return Err(Error::InvalidValue),
    };
    Ok(Region {
        on_device: memory.kind == DEVICE_MEMORY,
        ..starting_at(region(pointer, pitch, rows), position)
    })
}

fn driver_2d(call: Call, settings: In<DriverCopy<DriverEnd2D, 2>>, stream: Handle) -> Result {
    let DriverCopy { from, to, extent: [width, height] } = settings.get()?;
    let extent = Extent { width, height, depth: 1 };
    let place = |DriverEnd2D { position: [x, y], memory, pitch }| {
        driver_region(call, memory, pitch, 0, ([x, y, 0], extent))
    };
    copy(call, place(to)?, place(from)?, extent, stream)
}

pub fn driver_3d(call: Call, settings: In<DriverCopy<DriverEnd3D, 3>>, stream: Handle) -> Result {
    let DriverCopy { from, to, extent: [width, height, depth] } = settings.get()?;
    let extent = Extent { width, height, depth };
    let place =
        |end: DriverEnd3D| driver_region(call, end.memory, end.pitch, end.rows, (end.position, extent));
    copy(call, place(to)?, place(from)?, extent, stream)
}

/// Defines a function that uses the default stream, and its `Async` form, which takes a stream as well.
macro_rules! with_async {
    ($(fn $($name:ident $(+ $suffix:ident)?)|+, $($async_name:ident $(+ $async_suffix:ident)?)|+
        ($call:ident $(, $argument:ident: $type:ty)*; $stream:ident) $body:block)*) => {
        $crate::call::api! {$(
            fn $($name $(+ $suffix)?)|+ ($call $(, $argument: $type)*) {
                let $stream = Handle::NULL;
                $body
            }
            fn $($async_name $(+ $async_suffix)?)|+ ($call $(, $argument: $type)*, $stream: Handle) $body
        )*}
    };
}
pub(super) use with_async;

with_async! {
    fn cudaMemcpy + ptds, cudaMemcpyAsync + ptsz(
        call, to: Pointer, from: Pointer, size: u64, kind: u32; stream
    ) {
        linear(call, to, from, size, kind, stream)
    }

    fn cuMemcpy + ptds, cuMemcpyAsync + ptsz(call, to: Pointer, from: Pointer, size: u64; stream) {
        linear(call, to, from, size, INFERRED, stream)
    }

    fn cuMemcpyHtoD_v2 + ptds, cuMemcpyHtoDAsync_v2 + ptsz(
        call, to: Pointer, from: Pointer, size: u64; stream
    ) {
        linear(call, to, from, size, TO_DEVICE, stream)
    }

    fn cuMemcpyDtoH_v2 + ptds, cuMemcpyDtoHAsync_v2 + ptsz(
        call, to: Pointer, from: Pointer, size: u64; stream
    ) {
        linear(call, to, from, size, TO_HOST, stream)
    }

    fn cuMemcpyDtoD_v2 + ptds, cuMemcpyDtoDAsync_v2 + ptsz(
        call, to: Pointer, from: Pointer, size: u64; stream
    ) {
        linear(call, to, from, size, ON_DEVICE, stream)
    }

    fn cudaMemcpyPeer, cudaMemcpyPeerAsync(
        call, to: Pointer, to_device: i32, from: Pointer, from_device: i32, size: u64; stream
    ) {
        device(call, to_device)?.ordinal(from_device)?;
        linear(call, to, from, size, ON_DEVICE, stream)
    }

    fn cuMemcpyPeer + ptds, cuMemcpyPeerAsync + ptsz(
        call, to: Pointer, _to_context: Handle, from: Pointer, _from_context: Handle, size: u64; stream
    ) {
        linear(call, to, from, size, ON_DEVICE, stream)
    }

    fn cudaMemcpyToSymbol + ptds, cudaMemcpyToSymbolAsync + ptsz(
        call, symbol: Pointer, from: Pointer, size: u64, offset: u64, kind: u32; stream
    ) {
        linear(call, in_symbol(call, symbol, offset, kind, TO_DEVICE)?, from, size, kind, stream)
    }

    fn cudaMemcpyFromSymbol + ptds, cudaMemcpyFromSymbolAsync + ptsz(
        call, to: Pointer, symbol: Pointer, size: u64, offset: u64, kind: u32; stream
    ) {
        linear(call, to, in_symbol(call, symbol, offset, kind, TO_HOST)?, size, kind, stream)
    }

    fn cudaMemcpy2D + ptds, cudaMemcpy2DAsync + ptsz(
        call, to: Pointer, to_pitch: u64, from: Pointer, from_pitch: u64,
        width: u64, height: u64, kind: u32; stream
    ) {
        let extent = Extent { width, height, depth: 1 };
        if !extent.is_empty() {
            check_pitch(to_pitch, width).and(check_pitch(from_pitch, width))?;
        }
        directed(call, region(to, to_pitch, 0), region(from, from_pitch, 0), extent, kind, stream)
    }

    fn cudaMemcpy3D + ptds, cudaMemcpy3DAsync + ptsz(call, settings: In<RuntimeCopy3D>; stream) {
        runtime_3d(call, settings.get()?, stream)
    }

    fn cudaMemcpy3DPeer + ptds, cudaMemcpy3DPeerAsync + ptsz(call, settings: In<PeerCopy3D>; stream) {
        let PeerCopy3D(from, from_device, to, to_device, extent) = settings.get()?;
        device(call, from_device)?.ordinal(to_device)?;
        runtime_3d(call, RuntimeCopy3D { from, to, extent, kind: ON_DEVICE }, stream)
    }

    fn cuMemcpy2D_v2 + ptds | cuMemcpy2DUnaligned_v2 + ptds, cuMemcpy2DAsync_v2 + ptsz(
        call, settings: In<DriverCopy<DriverEnd2D, 2>>; stream
    ) {
        driver_2d(call, settings, stream)
    }

    // The peer's structure has contexts where the other has reserved fields.
    fn cuMemcpy3D_v2 + ptds | cuMemcpy3DPeer + ptds, cuMemcpy3DAsync_v2 + ptsz | cuMemcpy3DPeerAsync + ptsz(
        call, settings: In<DriverCopy<DriverEnd3D, 3>>; stream
    ) {
        driver_3d(call, settings, stream)
    }
}

api! {
    /// The attributes only loosen the order in which sources may be read.
    fn cudaMemcpyBatchAsync + ptsz | cuMemcpyBatchAsync_v2 + ptsz(
        call, to: In<Pointer>, from: In<Pointer>, sizes: In<u64>, count: usize,
        _attributes: Pointer, _indices: Pointer, _attribute_count: usize, stream: Handle,
    ) {
        (0..count).try_for_each(|n| linear(call, to.at(n)?, from.at(n)?, sizes.at(n)?, INFERRED, stream))
    }

    /// CUDA 12's form, which says which copy failed.
    fn cudaMemcpyBatchAsync_cuda12 + ptsz | cuMemcpyBatchAsync + ptsz(
        call, to: In<Pointer>, from: In<Pointer>, sizes: In<u64>, count: usize, _attributes: Pointer,
        _indices: Pointer, _attribute_count: usize, failed: crate::ffi::Buffer<usize>, stream: Handle,
    ) {
        (0..count).try_for_each(|n| {
            linear(call, to.at(n)?, from.at(n)?, sizes.at(n)?, INFERRED, stream).inspect_err(|_| failed.0.offer(n))
        })
    }

    fn cudaMemcpyWithAttributesAsync + ptsz | cuMemcpyWithAttributesAsync + ptsz(
        call, to: Pointer, from: Pointer, size: u64, _attributes: Pointer, stream: Handle,
    ) {
        linear(call, to, from, size, INFERRED, stream)
    }
}

crate::layouts::enumerators! {
    "hipMemcpyHostToDevice" => TO_DEVICE,
    "hipMemcpyDeviceToHost" => TO_HOST,
    "hipMemcpyDeviceToDevice" => ON_DEVICE,
    "hipMemcpyDefault" => INFERRED,
    "hipMemcpyDeviceToDeviceNoCU" => HIP_WITHOUT_KERNEL,
    "hipMemoryTypeHost" => HOST_MEMORY,
    "hipMemoryTypeDevice" => DEVICE_MEMORY,
    "hipMemoryTypeUnified" => HIP_UNIFIED_MEMORY,
}

crate::layouts::layouts! {
    [RuntimeEnd] <= "cudaMemcpy3DParms" in .. => { array: "srcArray", position: "srcPos", memory: "srcPtr" }
    [RuntimeCopy3D] == "cudaMemcpy3DParms" in .. => {
        from.array: "srcArray", from.position: "srcPos", from.memory: "srcPtr", to.array: "dstArray",
        to.position: "dstPos", to.memory: "dstPtr", extent: "extent", kind: "kind",
    }
    [RuntimeCopy3D] == "hipMemcpy3DParms" in .. => {
        from.array: "srcArray", from.position: "srcPos", from.memory: "srcPtr", to.array: "dstArray",
        to.position: "dstPos", to.memory: "dstPtr", extent: "extent", kind: "kind",
    }
    [PeerCopy3D] == "cudaMemcpy3DPeerParms" in .. => {
        0.array: "srcArray", 1: "srcDevice", 2.array: "dstArray", 3: "dstDevice", 4: "extent",
    }
    [PeerCopy3D] == "hipMemcpy3DPeerParms" in .. => {
        0.array: "srcArray", 1: "srcDevice", 2.array: "dstArray", 3: "dstDevice", 4: "extent",
    }
    [DriverMemory] <= "CUDA_MEMCPY2D" @ 16; in .. => { kind: "srcMemoryType", array: "srcArray" }
    [DriverEnd2D] <= "CUDA_MEMCPY2D" in .. => { pitch: "srcPitch" }
    [DriverEnd3D] <= "CUDA_MEMCPY3D" in .. => { rows: "srcHeight" }
    [DriverCopy<DriverEnd2D, 2>] == "CUDA_MEMCPY2D" in .. => {
        from.memory.kind: "srcMemoryType", from.memory.host: "srcHost", from.memory.device: "srcDevice",
        from.memory.array: "srcArray", from.pitch: "srcPitch", from.position[0]: "srcXInBytes",
        from.position[1]: "srcY", to.memory.kind: "dstMemoryType", to.memory.host: "dstHost",
        to.memory.device: "dstDevice", to.memory.array: "dstArray", to.pitch: "dstPitch",
        to.position[0]: "dstXInBytes", to.position[1]: "dstY", extent[0]: "WidthInBytes", extent[1]: "Height",
    }
    [DriverCopy<DriverEnd2D, 2>] == "hip_Memcpy2D" in .. => {
        from.memory.kind: "srcMemoryType", from.memory.host: "srcHost", from.memory.device: "srcDevice",
        from.memory.array: "srcArray", from.pitch: "srcPitch", from.position[0]: "srcXInBytes",
        from.position[1]: "srcY", to.memory.kind: "dstMemoryType", to.memory.host: "dstHost",
        to.memory.device: "dstDevice", to.memory.array: "dstArray", to.pitch: "dstPitch",
        to.position[0]: "dstXInBytes", to.position[1]: "dstY", extent[0]: "WidthInBytes", extent[1]: "Height",
    }
    [DriverCopy<DriverEnd3D, 3>] == "CUDA_MEMCPY3D" in .. => {
        from.memory.kind: "srcMemoryType", from.memory.host: "srcHost", from.memory.device: "srcDevice",
        from.memory.array: "srcArray", from.pitch: "srcPitch", from.position[0]: "srcXInBytes",
        from.position[1]: "srcY", from.position[2]: "srcZ", from.level: "srcLOD", from.rows: "srcHeight",
        to.memory.kind: "dstMemoryType", to.memory.host: "dstHost", to.memory.device: "dstDevice",
        to.memory.array: "dstArray", to.pitch: "dstPitch", to.position[0]: "dstXInBytes",
        to.position[1]: "dstY", to.position[2]: "dstZ", to.level: "dstLOD", to.rows: "dstHeight",
        extent[0]: "WidthInBytes", extent[1]: "Height", extent[2]: "Depth",
    }
    [DriverCopy<DriverEnd3D, 3>] == "CUDA_MEMCPY3D_PEER" in .. => {
        from.reserved: "srcContext", from.pitch: "srcPitch", to.reserved: "dstContext", to.pitch: "dstPitch",
        extent[0]: "WidthInBytes",
    }
}
