//! Making, describing and freeing arrays and mipmapped arrays.

use protocol::{MemoryKind, Reply, Request};
use texture::{Geometry, Level};

use crate::api::devices::device;
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Buffer, Extent3, Handle, In, Out};
use crate::properties::*;
use crate::records::textures::{Array, ChannelFormat, DriverFormat, Named, Role};
use crate::state::expect_reply;

const LAYERED: u32 = 1;
const SURFACE: u32 = 2;
const CUBEMAP: u32 = 4;
const GATHER: u32 = 8;
/// A colour attachment, and a surface for the video engines. They change nothing in a kernel.
const HINTS: u32 = 0x20 | 0x100;
const LACKING: [(u32, &str); 3] =
    [(0x10, " of a depth texture"), (0x40, " of a sparse array"), (0x80, " with deferred mapping")];
/// So that the widest surface access is aligned in every row.
const ROW_ALIGNMENT: u64 = 16;

/// `CUDA_ARRAY_DESCRIPTOR`
#[derive(Clone, Copy)]
#[repr(C)]
struct Descriptor(u64, u64, DriverFormat);

/// `CUDA_ARRAY3D_DESCRIPTOR`
#[derive(Clone, Copy)]
#[repr(C)]
struct Descriptor3D(Extent3, DriverFormat, u32);

/// What the extent and flags make, if the device's limits allow it.
fn geometry(Extent3 { width, height, depth }: Extent3, flags: u32, mipmapped: bool) -> Result<Geometry> {
    let (layered, cube) = (flags & LAYERED != 0, flags & CUBEMAP != 0);
    let dimensions = if height == 0 { 1 } else { 2 + u8::from(depth != 0 && !layered && !cube) };
    let geometry = Geometry { dimensions, layered, cube };
    let is_cube = width == height && depth.is_multiple_of(6);
    let limits: &[[u32; 3]] = match (dimensions, layered, cube) {
        _ if flags & GATHER != 0 => &[[TEXTURE_GATHER_WIDTH, TEXTURE_GATHER_HEIGHT, 0]],
        (_, _, true) if !is_cube => &[],
        (_, false, true) => &[[CUBEMAP_WIDTH, CUBEMAP_WIDTH, 6]],
        (_, true, true) => &[[LAYERED_CUBEMAP_WIDTH, LAYERED_CUBEMAP_WIDTH, LAYERED_CUBEMAP_LAYERS]],
        (1, true, _) => &[[LAYERED_1D_WIDTH, 0, LAYERED_1D_LAYERS]],
        (_, true, _) => &[[LAYERED_2D_WIDTH, LAYERED_2D_HEIGHT, LAYERED_2D_LAYERS]],
        (1, ..) if mipmapped => &[[MIPMAP_1D_WIDTH, 0, 0]],
        (1, ..) if flags & SURFACE != 0 => &[[SURFACE_1D_WIDTH, 0, 0]],
        (1, ..) => &[[TEXTURE_1D_WIDTH, 0, 0]],
        (2, ..) if mipmapped => &[[MIPMAP_2D_WIDTH, MIPMAP_2D_HEIGHT, 0]],
        (2, ..) => &[[TEXTURE_2D_WIDTH, TEXTURE_2D_HEIGHT, 0]],
        _ => &[
            [TEXTURE_3D_WIDTH, TEXTURE_3D_HEIGHT, TEXTURE_3D_DEPTH],
            [DEEP_3D_WIDTH, DEEP_3D_HEIGHT, DEEP_3D_DEPTH],
        ],
    };
    let fits = |limits: &[u32; 3]| {
        let mut pairs = [width, height, depth].into_iter().zip(limits.map(u64::from));
        pairs.all(|(size, most)| size <= most && (size == 0) == (most == 0))
    };
    require(limits.iter().any(fits) && (depth != 0 || !(layered || cube))).map(|()| geometry)
}

/// The levels as if they began at address 0, and the bytes of them all.
fn lay_out(extent: Extent3, geometry: Geometry, texel_bytes: u8, count: u32) -> (Vec<Level>, u64) {
    let size = [extent.width, extent.height, extent.depth].map(|size| size.max(1) as u32);
    let shrinking = usize::from(geometry.dimensions);
    let most = size[..shrinking].iter().max().map_or(1, |largest| largest.ilog2() + 1);
    let mut end = 0;
    let levels = (0..count.clamp(1, most)).map(|number| {
        let size =
            std::array::from_fn(
                |axis| if axis < shrinking { (size[axis] >> number).max(1) } else { size[axis] },
            );
        let row_pitch = (u64::from(size[0]) * u64::from(texel_bytes)).next_multiple_of(ROW_ALIGNMENT);
        let level = Level { address: end, size, row_pitch };
        end += level.slice_pitch() * u64::from(size[2]);
        level
    });
    (levels.collect(), end)
}

/// With a count of levels it is mipmapped.
fn create(
    call: Call,
    result: Out<Handle>,
    format: Named,
    extent: Extent3,
    flags: u32,
    levels: Option<u32>,
) -> Result {
    if let Some((_, what)) = LACKING.iter().find(|(flag, _)| flags & flag != 0) {
        return call.unsupported(what);
    }
    result.required()?;
    require(flags & !(LAYERED | SURFACE | CUBEMAP | GATHER | HINTS) == 0)?;
    let geometry = geometry(extent, flags, levels.is_some())?;
    let (mut layout, size) = lay_out(extent, geometry, format.format.bytes(), levels.unwrap_or(1));
    let (state, context) = call.context()?;
    let (mut state, reply) =
        call.ask(state, context, Request::Allocate { kind: MemoryKind::Device, size, tag: 0 })?;
    let address = expect_reply!(reply, Reply::Allocated { address, .. } => address);
    layout.iter_mut().for_each(|level| level.address += address);
    let mut array = Array { context, format, geometry, levels: layout, flags, role: Role::Plain };
    if levels.is_some() {
        let handles = array.levels.iter().map(|&level| {
            let handle = state.new_handle();
            state
                .textures
                .arrays
                .insert(handle, Array { levels: vec![level], role: Role::Level, ..array.clone() });
            handle
        });
        array.role = Role::Mipmapped(handles.collect());
    }
    let handle = state.new_handle();
    state.textures.arrays.insert(handle, array);
    result.set(handle)
}

fn destroy(call: Call, handle: Handle, mipmapped: bool) -> Result {
    let (mut state, _) = call.any_context()?;
    if handle == Handle::NULL && call.is_runtime() {
        return Ok(());
    }
    let Array { context, levels, role, .. } = state.textures.array(handle, mipmapped)?.clone();
    require(role != Role::Level)?;
    state.textures.arrays.remove(&handle);
    if let Role::Mipmapped(handles) = role {
        state.textures.arrays.retain(|handle, _| !handles.contains(handle));
    }
    let request = Request::Free { address: levels[0].address, kinds: vec![MemoryKind::Device] };
    call.ask(state, context, request).map(drop)
}

fn described(call: Call, handle: Handle) -> Result<Array> {
    call.state()?.textures.array(handle, false).cloned()
}

api! {
    fn cudaMallocArray(
        call, array: Out<Handle>, format: In<ChannelFormat>, width: u64, height: u64, flags: u32,
    ) {
        create(call, array, format.get()?.named(call)?, Extent3 { width, height, depth: 0 }, flags, None)
    }

    fn cudaMalloc3DArray(call, array: Out<Handle>, format: In<ChannelFormat>, extent: Extent3, flags: u32) {
        create(call, array, format.get()?.named(call)?, extent, flags, None)
    }

    fn cudaMallocMipmappedArray(
        call, array: Out<Handle>, format: In<ChannelFormat>, extent: Extent3, levels: u32, flags: u32,
    ) {
        create(call, array, format.get()?.named(call)?, extent, flags, Some(levels))
    }

    fn cuArrayCreate_v2(call, array: Out<Handle>, descriptor: In<Descriptor>) {
        let Descriptor(width, height, format) = descriptor.get()?;
        create(call, array, format.named(call)?, Extent3 { width, height, depth: 0 }, 0, None)
    }

    fn cuArray3DCreate_v2(call, array: Out<Handle>, descriptor: In<Descriptor3D>) {
        let Descriptor3D(extent, format, flags) = descriptor.get()?;
        create(call, array, format.named(call)?, extent, flags, None)
    }

    fn cuMipmappedArrayCreate(call, array: Out<Handle>, descriptor: In<Descriptor3D>, levels: u32) {
        let Descriptor3D(extent, format, flags) = descriptor.get()?;
        create(call, array, format.named(call)?, extent, flags, Some(levels))
    }

    fn cudaFreeArray | cuArrayDestroy(call, array: Handle) {
        destroy(call, array, false)
    }

    fn cudaFreeMipmappedArray | cuMipmappedArrayDestroy(call, array: Handle) {
        destroy(call, array, true)
    }

    fn cudaGetMipmappedArrayLevel | cuMipmappedArrayGetLevel(
        call, result: Out<Handle>, array: Handle, level: u32,
    ) {
        match &call.state()?.textures.array(array, true)?.role {
            Role::Mipmapped(levels) if (level as usize) < levels.len() => result.set(levels[level as usize]),
            _ => Err(Error::InvalidValue),
        }
    }

    fn cudaArrayGetInfo(
        call, format: Buffer<ChannelFormat>, extent: Out<Extent3>, flags: Out<u32>, array: Handle,
    ) {
        let array = described(call, array)?;
        format.0.offer(array.format.runtime);
        extent.offer(array.extent());
        flags.offer(array.flags);
        Ok(())
    }

    fn cudaGetChannelDesc(call, format: Buffer<ChannelFormat>, array: Handle) {
        format.0.set(described(call, array)?.format.runtime)
    }

    fn cuArrayGetDescriptor_v2(call, descriptor: Buffer<Descriptor>, array: Handle) {
        let array = described(call, array)?;
        let Extent3 { width, height, depth } = array.extent();
        require(depth == 0).and_then(|()| descriptor.0.set(Descriptor(width, height, array.format.driver)))
    }

    fn cuArray3DGetDescriptor_v2(call, descriptor: Buffer<Descriptor3D>, array: Handle) {
        let array = described(call, array)?;
        descriptor.0.set(Descriptor3D(array.extent(), array.format.driver, array.flags))
    }

    fn cudaDeviceGetTexture1DLinearMaxWidth(call, width: Out<u64>, format: In<ChannelFormat>, ordinal: i32) {
        format.get()?.named(call)?;
        device(call, ordinal).and_then(|_| width.set(LINEAR_1D_WIDTH.into()))
    }

    fn cuDeviceGetTexture1DLinearMaxWidth(call, width: Out<u64>, code: u32, channels: u32, ordinal: i32) {
        DriverFormat { code, channels }.named(call)?;
        device(call, ordinal).and_then(|_| width.set(LINEAR_1D_WIDTH.into()))
    }
}

crate::layouts::layouts! {
    [Descriptor] == "CUDA_ARRAY_DESCRIPTOR" in .. => {
        0: "Width", 1: "Height", 2.code: "Format", 2.channels: "NumChannels",
    }
    [Descriptor3D] == "CUDA_ARRAY3D_DESCRIPTOR" in .. => {
        0.width: "Width", 0.height: "Height", 0.depth: "Depth", 1.code: "Format", 2: "Flags",
    }
}
