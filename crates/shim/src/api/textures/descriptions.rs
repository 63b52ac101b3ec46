//! The structures that describe a texture object, in both APIs' forms. An object that one API made can be
//! asked about through the other.

use crate::call::Call;
use crate::errors::{Error, Result, require};
use crate::ffi::{Handle, In, Out};
use crate::records::textures::{ChannelFormat, DriverFormat, LevelChoice, Named, Resource, Sampling, View};
use crate::runtimes::Version;

/// `cudaResourceDesc` or `CUDA_RESOURCE_DESC`. They differ only in how they name a format.
#[derive(Clone, Copy)]
#[repr(C)]
struct Description<F> {
    kind: u32,
    handle: Handle,
    format: F,
    /// The bytes of linear memory, or the width, height and pitch of pitched memory.
    sizes: [u64; 3],
}

const DESCRIPTION_BYTES: usize = 144;

impl Resource {
    pub fn read(call: Call, from: In<u8>) -> Result<Resource> {
        fn decode<F: Copy>(from: In<Description<F>>, name: impl Fn(F) -> Result<Named>) -> Result<Resource> {
            let Description { kind, handle, format, sizes } = from.get()?;
            match kind {
                0 | 1 => Ok(Resource::Array { handle, mipmapped: kind == 1 }),
                2 => Ok(Resource::Linear { start: handle, format: name(format)?, bytes: sizes[0] }),
                3 => Ok(Resource::Pitched { start: handle, format: name(format)?, sizes }),
                _ => Err(Error::InvalidValue),
            }
        }
        if call.is_runtime() {
            decode(from.cast(), |format: ChannelFormat| format.named(call))
        } else {
            decode(from.cast(), |format: DriverFormat| format.named(call))
        }
    }

    pub fn write(self, call: Call, to: Out<u8>) -> Result {
        // Before CUDA 13 the runtime's has no reserved words.
        let size = if call.predates(Version::CUDA_13) {
            size_of::<Description<ChannelFormat>>()
        } else {
            DESCRIPTION_BYTES
        };
        to.set_bytes(&[0; DESCRIPTION_BYTES][..size])?;
        let (kind, handle, format, sizes) = match self {
            Resource::Array { handle, mipmapped } => return to.cast().set([mipmapped.into(), handle.0]),
            Resource::Linear { start, format, bytes } => (2, start, format, [bytes, 0, 0]),
            Resource::Pitched { start, format, sizes } => (3, start, format, sizes),
        };
        if call.is_runtime() {
            to.cast().set(Description { kind, handle, format: format.runtime, sizes })
        } else {
            to.cast().set(Description { kind, handle, format: format.driver, sizes })
        }
    }
}

/// `CUDA_TEXTURE_DESC`
#[derive(Clone, Copy)]
#[repr(C)]
struct DriverSampling {
    modes: [u32; 3],
    filter: u32,
    flags: u32,
    levels: LevelChoice,
    border: [u32; 4],
    reserved: [u32; 12],
}

/// The driver's flags: read as integer, normalised coordinates, sRGB, exact trilinear, and seamless.
const FLAGS: [u32; 5] = [1, 2, 0x10, 0x20, 0x40];

/// CUDA 11's `cudaTextureDesc` ends before `seamless`, which only its `_v2` has.
const SHORT_SAMPLING_WORDS: usize = std::mem::offset_of!(Sampling, seamless) / 4;

fn has_short_sampling(call: Call) -> Result<bool> {
    Ok(call.supported_version()? < Version::CUDA_12 && call.revision() == 1)
}

impl Sampling {
    pub fn read(call: Call, from: In<u8>) -> Result<Sampling> {
        let sampling = if has_short_sampling(call)? {
            let words: [u32; SHORT_SAMPLING_WORDS] = from.cast().get()?;
            bytemuck::pod_read_unaligned(bytemuck::cast_slice(&[&words[..], &[0]].concat()))
        } else if call.is_runtime() {
            from.cast().get()?
        } else {
            let DriverSampling { modes, filter, flags, levels, border, .. } = from.cast().get()?;
            require(flags & !FLAGS.iter().sum::<u32>() == 0)?;
            let [whole, normalized, srgb, exact_trilinear, seamless] =
                FLAGS.map(|it| u32::from(flags & it != 0));
            let promotes = 1 - whole;
            Sampling { modes, filter, promotes, srgb, border, normalized, levels, exact_trilinear, seamless }
        };
        let Sampling { modes, filter, promotes, levels, .. } = sampling;
        require(modes.iter().all(|&mode| mode < 4) && filter | promotes | levels.filter < 2)
            .map(|()| sampling)
    }

    pub fn write(self, call: Call, to: Out<u8>) -> Result {
        if has_short_sampling(call)? {
            return to.set_bytes(&bytemuck::bytes_of(&self)[..4 * SHORT_SAMPLING_WORDS]);
        } else if call.is_runtime() {
            return to.cast().set(self);
        }
        let Sampling { modes, filter, promotes, srgb, border, normalized, levels, exact_trilinear, seamless } =
            self;
        let values = [1 - promotes, normalized, srgb, exact_trilinear, seamless];
        let flags =
            FLAGS.into_iter().zip(values).filter(|&(_, value)| value != 0).map(|(flag, _)| flag).sum();
        to.cast().set(DriverSampling { modes, filter, flags, levels, border, reserved: [0; 12] })
    }
}

/// The driver's, and the runtime's from CUDA 13 on.
#[derive(Clone, Copy)]
#[repr(C)]
struct LongerView {
    start: View,
    reserved: [u32; 16],
}

impl View {
    pub fn write(self, call: Call, to: Out<View>) -> Result {
        if call.predates(Version::CUDA_13) {
            return to.set(self);
        }
        to.cast().set(LongerView { start: self, reserved: [0; _] })
    }
}

crate::layouts::layouts! {
    [Description<ChannelFormat>] <= "cudaResourceDesc" in .. => {
        kind: "resType", handle: "res.pitch2D.devPtr", sizes[0]: "res.linear.sizeInBytes",
        sizes[0]: "res.pitch2D.width", sizes[1]: "res.pitch2D.height", sizes[2]: "res.pitch2D.pitchInBytes",
        format: "res.pitch2D.desc",
    }
    [Description<ChannelFormat>] == "cudaResourceDesc" in ..13000 => {}
    [[u8; DESCRIPTION_BYTES]] == "cudaResourceDesc" in 13000.. => {}
    [Description<DriverFormat>] <= "CUDA_RESOURCE_DESC" in .. => {
        kind: "resType", handle: "res.pitch2D.devPtr", sizes[0]: "res.linear.sizeInBytes",
        sizes[0]: "res.pitch2D.width", sizes[1]: "res.pitch2D.height", sizes[2]: "res.pitch2D.pitchInBytes",
        format.code: "res.pitch2D.format",
    }
    [[u8; DESCRIPTION_BYTES]] == "CUDA_RESOURCE_DESC" in .. => {}
    [Sampling] == "cudaTextureDesc" in 12000.. => {
        modes: "addressMode", filter: "filterMode", promotes: "readMode", srgb: "sRGB", border: "borderColor",
        normalized: "normalizedCoords", levels.anisotropy: "maxAnisotropy", levels.filter: "mipmapFilterMode",
        levels.bias: "mipmapLevelBias", levels.range[0]: "minMipmapLevelClamp",
        levels.range[1]: "maxMipmapLevelClamp", exact_trilinear: "disableTrilinearOptimization",
        seamless: "seamlessCubemap",
    }
    [Sampling] == "cudaTextureDesc_v2" in ..12000 => {
        modes: "addressMode", filter: "filterMode", promotes: "readMode", srgb: "sRGB", border: "borderColor",
        normalized: "normalizedCoords", levels.anisotropy: "maxAnisotropy", levels.filter: "mipmapFilterMode",
        levels.bias: "mipmapLevelBias", levels.range[0]: "minMipmapLevelClamp",
        levels.range[1]: "maxMipmapLevelClamp", exact_trilinear: "disableTrilinearOptimization",
        seamless: "seamlessCubemap",
    }
    [[u32; SHORT_SAMPLING_WORDS]] == "cudaTextureDesc" in ..12000 => {}
    [LevelChoice] <= "cudaTextureDesc" @ 44; in .. => { anisotropy: "maxAnisotropy" }
    [DriverSampling] == "CUDA_TEXTURE_DESC" in .. => {
        modes: "addressMode", filter: "filterMode", flags: "flags", levels.anisotropy: "maxAnisotropy",
        levels.filter: "mipmapFilterMode", levels.bias: "mipmapLevelBias",
        levels.range[0]: "minMipmapLevelClamp", levels.range[1]: "maxMipmapLevelClamp", border: "borderColor",
        reserved: "reserved",
    }
    [View] <= "cudaResourceViewDesc" in .. => {
        format: "format", extent.width: "width", extent.height: "height", extent.depth: "depth",
        levels[0]: "firstMipmapLevel", levels[1]: "lastMipmapLevel", layers[0]: "firstLayer",
        layers[1]: "lastLayer",
    }
    [View] <= "CUDA_RESOURCE_VIEW_DESC" in .. => {
        format: "format", extent.width: "width", extent.height: "height", extent.depth: "depth",
        levels[0]: "firstMipmapLevel", levels[1]: "lastMipmapLevel", layers[0]: "firstLayer",
        layers[1]: "lastLayer",
    }
    [View] == "cudaResourceViewDesc" in ..13000 => {}
    [LongerView] == "cudaResourceViewDesc" in 13000.. => { reserved: "reserved" }
    [LongerView] == "CUDA_RESOURCE_VIEW_DESC" in .. => { reserved: "reserved" }
}
