//! Arrays, and texture and surface objects.

use std::collections::BTreeMap;

use texture::{Format, Geometry, Level};

use crate::errors::{Error, Result};
use crate::ffi::{Extent3, Handle, Pointer};

/// `cudaChannelFormatDesc`
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct ChannelFormat {
    pub bits: [i32; 4],
    pub kind: u32,
}

/// A `CUarray_format` and a number of channels.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct DriverFormat {
    pub code: u32,
    pub channels: u32,
}

/// One format under all its names.
#[derive(Clone, Copy)]
pub struct Named {
    pub format: Format,
    pub runtime: ChannelFormat,
    pub driver: DriverFormat,
}

#[derive(Clone, Copy)]
pub enum Resource {
    Array { handle: Handle, mipmapped: bool },
    Linear { start: Pointer, format: Named, bytes: u64 },
    Pitched { start: Pointer, format: Named, sizes: [u64; 3] },
}

/// `cudaTextureDesc`
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Sampling {
    pub modes: [u32; 3],
    pub filter: u32,
    pub promotes: u32,
    pub srgb: u32,
    pub border: [u32; 4],
    pub normalized: u32,
    pub levels: LevelChoice,
    pub exact_trilinear: u32,
    pub seamless: u32,
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct LevelChoice {
    pub anisotropy: u32,
    pub filter: u32,
    pub bias: f32,
    pub range: [f32; 2],
}

/// `cudaResourceViewDesc` and `CUDA_RESOURCE_VIEW_DESC`, without their reserved words.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct View {
    pub format: u32,
    pub extent: Extent3,
    /// The first and the last, like the next.
    pub levels: [u32; 2],
    pub layers: [u32; 2],
}

#[derive(Clone)]
pub struct Array {
    pub context: Handle,
    pub format: Named,
    pub geometry: Geometry,
    pub levels: Vec<Level>,
    pub flags: u32,
    pub role: Role,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// With the arrays that stand for its levels.
    Mipmapped(Vec<Handle>),
    Level,
}

impl Array {
    /// As the APIs give it: 0 where there is no such dimension.
    pub fn extent(&self) -> Extent3 {
        let ([width, height, depth], geometry) = (self.levels[0].size.map(u64::from), self.geometry);
        let has_depth = geometry.dimensions == 3 || geometry.layered || geometry.cube;
        Extent3 {
            width,
            height: if geometry.dimensions > 1 { height } else { 0 },
            depth: if has_depth { depth } else { 0 },
        }
    }

    pub fn is_mipmapped(&self) -> bool {
        matches!(self.role, Role::Mipmapped(_))
    }
}

impl Textures {
    pub fn array(&self, handle: Handle, mipmapped: bool) -> Result<&Array> {
        self.arrays.get(&handle).filter(|array| array.is_mipmapped() == mipmapped).ok_or(Error::InvalidHandle)
    }

    pub fn forget_context(&mut self, context: Handle) {
        self.arrays.retain(|_, array| array.context != context);
        self.objects.retain(|_, object| object.context != context);
    }
}

#[derive(Clone, Copy)]
pub struct Object {
    pub context: Handle,
    pub resource: Resource,
    /// A surface has none.
    pub sampling: Option<Sampling>,
    pub view: Option<View>,
}

#[derive(Default)]
pub struct Textures {
    pub arrays: BTreeMap<Handle, Array>,
    pub objects: BTreeMap<Handle, Object>,
}
