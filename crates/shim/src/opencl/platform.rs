//! The one platform, and the finding of its one device (sections 4.1 to 4.3).

use std::sync::LazyLock;

use opencl_sys::*;

use super::export::cl;
use super::info::{Info, list, version};
use super::objects::new_handle;
use super::status::{Result, require};
use crate::ffi::{Buffer, Handle, In, Name, Out};
use crate::loader::objects;

pub static PLATFORM: LazyLock<Handle> = LazyLock::new(new_handle);
pub static DEVICE: LazyLock<Handle> = LazyLock::new(new_handle);

pub const NAME: &str = "warpstep";
pub const VERSION: &str = concat!("OpenCL 3.0 warpstep ", env!("CARGO_PKG_VERSION"));
pub const PROFILE: &str = "FULL_PROFILE";

/// Null stands for the default platform.
pub fn platform(handle: Handle) -> Result {
    require(handle == Handle::NULL || handle == *PLATFORM, CL_INVALID_PLATFORM)
}

pub fn device(handle: Handle) -> Result {
    require(handle == *DEVICE, CL_INVALID_DEVICE)
}

/// A list of devices, which may be absent.
pub fn devices(count: u32, handles: In<Handle>) -> Result {
    list(count, handles, CL_INVALID_VALUE)?.into_iter().try_for_each(device)
}

/// Whether a `cl_device_type` takes in our device.
pub fn matches(types: u64) -> Result {
    let known = (CL_DEVICE_TYPE_CUSTOM << 1) - 1;
    require(types == CL_DEVICE_TYPE_ALL || (types != 0 && types & !known == 0), CL_INVALID_DEVICE_TYPE)?;
    require(types & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_DEFAULT) != 0, CL_DEVICE_NOT_FOUND)
}

pub fn extensions() -> Vec<&'static str> {
    ["cl_khr_icd"].iter().chain(clc::EXTENSIONS).copied().collect()
}

pub fn extension_versions() -> Info {
    Info::versions(extensions().into_iter().map(|name| (name, version(1, 0))))
}

fn list_one(found: Result<Handle>, capacity: u32, handles: Out<Handle>, count: Out<u32>) -> Result {
    require(if handles.is_null() { !count.is_null() } else { capacity > 0 }, CL_INVALID_VALUE)?;
    count.offer(found.is_ok().into());
    found.map(|handle| handles.offer(handle))
}

/// A loader asks for these two. There are no other extension functions.
#[unsafe(no_mangle)]
extern "C" fn clGetExtensionFunctionAddress(name: Name) -> u64 {
    let name =
        name.0.c_str().ok().filter(|name| [c"clIcdGetPlatformIDsKHR", c"clGetPlatformInfo"].contains(name));
    name.and_then(objects::export).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn clGetExtensionFunctionAddressForPlatform(platform: Handle, name: Name) -> u64 {
    let is_loaders = name.0.c_str().is_ok_and(|name| name == c"clIcdGetPlatformIDsKHR");
    if platform == *PLATFORM && is_loaders {
        objects::export(c"clIcdGetPlatformIDsKHR").unwrap_or(0)
    } else {
        0
    }
}

cl! {
    status clGetPlatformIDs(capacity: u32, platforms: Buffer<Handle>, count: Out<u32>) {
        list_one(Ok(*PLATFORM), capacity, platforms.0, count)
    }

    status clIcdGetPlatformIDsKHR(capacity: u32, platforms: Buffer<Handle>, count: Out<u32>) {
        list_one(Ok(*PLATFORM), capacity, platforms.0, count)
    }

    query clGetPlatformInfo(handle: Handle, name: u32) {
        platform(handle)?;
        match name {
            CL_PLATFORM_PROFILE => PROFILE.into(),
            CL_PLATFORM_VERSION => VERSION.into(),
            CL_PLATFORM_NUMERIC_VERSION => version(3, 0).into(),
            CL_PLATFORM_NAME | CL_PLATFORM_VENDOR => NAME.into(),
            CL_PLATFORM_EXTENSIONS => extensions().join(" ").into(),
            CL_PLATFORM_EXTENSIONS_WITH_VERSION => extension_versions(),
            CL_PLATFORM_HOST_TIMER_RESOLUTION => 0u64.into(),
            CL_PLATFORM_ICD_SUFFIX_KHR => "WARPSTEP".into(),
            _ => return Err(CL_INVALID_VALUE),
        }
    }

    status clGetDeviceIDs(
        handle: Handle, types: u64, capacity: u32, devices: Buffer<Handle>, count: Out<u32>,
    ) {
        platform(handle)?;
        list_one(matches(types).map(|()| *DEVICE), capacity, devices.0, count)
    }

    status clRetainDevice(handle: Handle) { device(handle) }

    status clReleaseDevice(handle: Handle) { device(handle) }

    status clUnloadCompiler() { Ok(()) }

    status clUnloadPlatformCompiler(handle: Handle) { require(handle == *PLATFORM, CL_INVALID_PLATFORM) }
}
