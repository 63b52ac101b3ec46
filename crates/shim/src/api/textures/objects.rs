//! Texture and surface objects. The device is told each one's texels and sampler, and names it.

use protocol::{Reply, Request};
use texture::AddressMode::{Border, Clamp, Mirror, Wrap};
use texture::{Format, Geometry, Level, Number, Sampler, Texture};

use super::formats;
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Buffer, Handle, In, Out, Pointer};
use crate::properties::*;
use crate::records::textures::{Object, Resource, Sampling, View};
use crate::state::expect_reply;

fn over_memory(Handle(address): Pointer, format: Format, dimensions: u8, sizes: [u64; 3]) -> Result<Texture> {
    require(address != 0 && address.is_multiple_of(TEXTURE_ALIGNMENT.into()))?;
    let [width, height, row_pitch] = sizes;
    let levels = vec![Level { address, size: [width as u32, height as u32, 1], row_pitch }];
    Ok(Texture { format, geometry: Geometry::plain(dimensions), levels, sampler: None })
}

fn texels(call: Call, resource: Resource) -> Result<Texture> {
    match resource {
        Resource::Array { handle, mipmapped } => {
            let array = call.state()?.textures.array(handle, mipmapped)?.clone();
            Ok(Texture {
                format: array.format.format,
                geometry: array.geometry,
                levels: array.levels,
                sampler: None,
            })
        }
        Resource::Linear { start, format, bytes } => {
            let width = bytes / u64::from(format.format.bytes());
            require(width <= LINEAR_1D_WIDTH.into())?;
            over_memory(start, format.format, 1, [width, 1, 0])
        }
        Resource::Pitched { start, format, sizes: sizes @ [width, height, pitch] } => {
            let limits = [LINEAR_2D_WIDTH, LINEAR_2D_HEIGHT, LINEAR_2D_PITCH];
            require(sizes.iter().zip(limits).all(|(size, most)| (1..=u64::from(most)).contains(size)))?;
            require(pitch.is_multiple_of(TEXTURE_PITCH_ALIGNMENT.into()))?;
            require(height == 1 || pitch >= width * u64::from(format.format.bytes()))?;
            over_memory(start, format.format, 2, sizes)
        }
    }
}

/// Narrows an array's texture to some of its levels and layers, in another format of the same size.
fn look_through(call: Call, texture: &mut Texture, view: View) -> Result {
    let format = formats::of_view(call, view.format)?.unwrap_or(texture.format);
    let (Geometry { dimensions, layered, cube }, size) = (texture.geometry, texture.levels[0].size);
    let extent = [view.extent.width, view.extent.height, view.extent.depth];
    require(format.bytes() == texture.format.bytes())?;
    require((0..usize::from(dimensions)).all(|axis| extent[axis] == u64::from(size[axis])))?;
    let ([first, last], [first_layer, last_layer]) = (view.levels.map(|it| it as usize), view.layers);
    require(first <= last && last < texture.levels.len() && first_layer <= last_layer)?;
    (texture.format, texture.levels) = (format, texture.levels[first..=last].to_vec());
    if !layered {
        return require(last_layer == 0);
    }
    require(last_layer < size[2] && (!cube || (last_layer + 1 - first_layer).is_multiple_of(6)))?;
    for level in &mut texture.levels {
        level.address = level.address_of(0, 0, first_layer.into());
        level.size[2] = last_layer + 1 - first_layer;
    }
    Ok(())
}

fn add_sampler(call: Call, texture: &mut Texture, resource: Resource, sampling: Sampling) -> Result {
    let (format, normalized) = (&mut texture.format, sampling.normalized != 0);
    format.normalized |= sampling.promotes != 0 && format.number != Number::Float && format.channel_bytes < 4;
    let exact = Sampler { srgb: sampling.srgb != 0, ..Sampler::EXACT };
    match resource {
        Resource::Linear { .. } => {
            texture.sampler = Some(exact);
            return Ok(());
        }
        Resource::Array { mipmapped: true, .. } => require(normalized)?,
        _ => {}
    }
    let filters = format.is_continuous();
    if sampling.filter != 0 && !filters && call.is_runtime() {
        return Err(Error::InvalidFilterSetting);
    }
    require(sampling.seamless == 0 || texture.geometry.cube)?;
    if sampling.levels.anisotropy > 1 && texture.levels.len() > 1 {
        call.state()?
            .note_once("anisotropic filtering is not supported, so maxAnisotropy is taken for 1".into());
    }
    let modes = if normalized { [Wrap, Clamp, Mirror, Border] } else { [Clamp, Clamp, Clamp, Border] };
    texture.sampler = Some(Sampler {
        modes: sampling.modes.map(|mode| modes[mode as usize]),
        border: sampling.border,
        normalized,
        linear: filters && sampling.filter != 0,
        seamless: sampling.seamless != 0,
        linear_levels: filters && sampling.levels.filter != 0,
        level_bias: sampling.levels.bias,
        level_range: sampling.levels.range,
        ..exact
    });
    Ok(())
}

fn create(
    call: Call,
    result: Out<Handle>,
    resource: Resource,
    sampling: Option<Sampling>,
    view: Option<View>,
) -> Result {
    result.required()?;
    let mut texture = texels(call, resource)?;
    if let Some(view) = view {
        require(matches!(resource, Resource::Array { .. }))?;
        look_through(call, &mut texture, view)?;
    }
    match sampling {
        Some(sampling) => add_sampler(call, &mut texture, resource, sampling)?,
        None => require(matches!(resource, Resource::Array { mipmapped: false, .. }))?,
    }
    let (state, context) = call.context()?;
    let (mut state, reply) = call.ask(state, context, Request::CreateTexture(Box::new(texture)))?;
    let handle = Handle(expect_reply!(reply, Reply::Texture(handle) => handle));
    state.textures.objects.insert(handle, Object { context, resource, sampling, view });
    result.set(handle)
}

/// The object, if it is of the kind that the call is for.
fn find(call: Call, handle: Handle) -> Result<Object> {
    let object = call.state()?.textures.objects.get(&handle).copied();
    object
        .filter(|object| object.sampling.is_none() == call.name().contains("Surf"))
        .ok_or(Error::InvalidValue)
}

api! {
    fn cudaCreateTextureObject | cudaCreateTextureObject_v2 | cuTexObjectCreate(
        call, texture: Out<Handle>, resource: In<u8>, sampling: In<u8>, view: In<View>,
    ) {
        let (resource, sampling) = (Resource::read(call, resource)?, Sampling::read(call, sampling)?);
        create(call, texture, resource, Some(sampling), view.get().ok())
    }

    fn cudaCreateSurfaceObject | cuSurfObjectCreate(call, surface: Out<Handle>, resource: In<u8>) {
        create(call, surface, Resource::read(call, resource)?, None, None)
    }

    fn cudaDestroyTextureObject | cuTexObjectDestroy | cudaDestroySurfaceObject | cuSurfObjectDestroy(
        call, object: Handle,
    ) {
        if object == Handle::NULL {
            return Ok(());
        }
        let (Object { context, .. }, mut state) = (find(call, object)?, call.state()?);
        state.textures.objects.remove(&object);
        call.ask(state, context, Request::DestroyTexture(object.0)).map(drop)
    }

    fn cudaGetTextureObjectResourceDesc | cuTexObjectGetResourceDesc
        | cudaGetSurfaceObjectResourceDesc | cuSurfObjectGetResourceDesc(call, resource: Buffer, object: Handle)
    {
        find(call, object)?.resource.write(call, resource.0)
    }

    fn cudaGetTextureObjectTextureDesc | cudaGetTextureObjectTextureDesc_v2 | cuTexObjectGetTextureDesc(
        call, sampling: Buffer, texture: Handle,
    ) {
        find(call, texture)?.sampling.ok_or(Error::InvalidValue)?.write(call, sampling.0)
    }

    fn cudaGetTextureObjectResourceViewDesc | cuTexObjectGetResourceViewDesc(
        call, view: Buffer<View>, texture: Handle,
    ) {
        find(call, texture)?.view.ok_or(Error::InvalidValue)?.write(call, view.0)
    }
}
