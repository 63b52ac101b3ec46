//! How calls get here: by the exported names, or through a loader's dispatch table (`cl_khr_icd`).

use std::ffi::CString;
use std::fmt;
use std::sync::OnceLock;

use protocol::Request;

use super::runtime::{locked, runtime};
use super::status::{self, Result, Status};
use crate::answers::{Told, is_opencl_answer};
use crate::call::list;
use crate::ffi::{Handle, Show};
use crate::loader::objects;
use crate::state::{self, PRIMARY};

/// The members of `cl_icd_dispatch`, in order. Those of other operating systems stay null.
const DISPATCH_ORDER: &str = "
    clGetPlatformIDs clGetPlatformInfo clGetDeviceIDs clGetDeviceInfo clCreateContext
    clCreateContextFromType clRetainContext clReleaseContext clGetContextInfo clCreateCommandQueue
    clRetainCommandQueue clReleaseCommandQueue clGetCommandQueueInfo clSetCommandQueueProperty
    clCreateBuffer clCreateImage2D clCreateImage3D clRetainMemObject clReleaseMemObject
    clGetSupportedImageFormats clGetMemObjectInfo clGetImageInfo clCreateSampler clRetainSampler
    clReleaseSampler clGetSamplerInfo clCreateProgramWithSource clCreateProgramWithBinary clRetainProgram
    clReleaseProgram clBuildProgram clUnloadCompiler clGetProgramInfo clGetProgramBuildInfo clCreateKernel
    clCreateKernelsInProgram clRetainKernel clReleaseKernel clSetKernelArg clGetKernelInfo
    clGetKernelWorkGroupInfo clWaitForEvents clGetEventInfo clRetainEvent clReleaseEvent
    clGetEventProfilingInfo clFlush clFinish clEnqueueReadBuffer clEnqueueWriteBuffer clEnqueueCopyBuffer
    clEnqueueReadImage clEnqueueWriteImage clEnqueueCopyImage clEnqueueCopyImageToBuffer
    clEnqueueCopyBufferToImage clEnqueueMapBuffer clEnqueueMapImage clEnqueueUnmapMemObject
    clEnqueueNDRangeKernel clEnqueueTask clEnqueueNativeKernel clEnqueueMarker clEnqueueWaitForEvents
    clEnqueueBarrier clGetExtensionFunctionAddress clCreateFromGLBuffer clCreateFromGLTexture2D
    clCreateFromGLTexture3D clCreateFromGLRenderbuffer clGetGLObjectInfo clGetGLTextureInfo
    clEnqueueAcquireGLObjects clEnqueueReleaseGLObjects clGetGLContextInfoKHR clGetDeviceIDsFromD3D10KHR
    clCreateFromD3D10BufferKHR clCreateFromD3D10Texture2DKHR clCreateFromD3D10Texture3DKHR
    clEnqueueAcquireD3D10ObjectsKHR clEnqueueReleaseD3D10ObjectsKHR clSetEventCallback clCreateSubBuffer
    clSetMemObjectDestructorCallback clCreateUserEvent clSetUserEventStatus clEnqueueReadBufferRect
    clEnqueueWriteBufferRect clEnqueueCopyBufferRect clCreateSubDevicesEXT clRetainDeviceEXT
    clReleaseDeviceEXT clCreateEventFromGLsyncKHR clCreateSubDevices clRetainDevice clReleaseDevice
    clCreateImage clCreateProgramWithBuiltInKernels clCompileProgram clLinkProgram clUnloadPlatformCompiler
    clGetKernelArgInfo clEnqueueFillBuffer clEnqueueFillImage clEnqueueMigrateMemObjects
    clEnqueueMarkerWithWaitList clEnqueueBarrierWithWaitList clGetExtensionFunctionAddressForPlatform
    clCreateFromGLTexture clGetDeviceIDsFromD3D11KHR clCreateFromD3D11BufferKHR
    clCreateFromD3D11Texture2DKHR clCreateFromD3D11Texture3DKHR clCreateFromDX9MediaSurfaceKHR
    clEnqueueAcquireD3D11ObjectsKHR clEnqueueReleaseD3D11ObjectsKHR clGetDeviceIDsFromDX9MediaAdapterKHR
    clEnqueueAcquireDX9MediaSurfacesKHR clEnqueueReleaseDX9MediaSurfacesKHR clCreateFromEGLImageKHR
    clEnqueueAcquireEGLObjectsKHR clEnqueueReleaseEGLObjectsKHR clCreateEventFromEGLSyncKHR
    clCreateCommandQueueWithProperties clCreatePipe clGetPipeInfo clSVMAlloc clSVMFree clEnqueueSVMFree
    clEnqueueSVMMemcpy clEnqueueSVMMemFill clEnqueueSVMMap clEnqueueSVMUnmap clCreateSamplerWithProperties
    clSetKernelArgSVMPointer clSetKernelExecInfo clGetKernelSubGroupInfoKHR clCloneKernel
    clCreateProgramWithIL clEnqueueSVMMigrateMem clGetDeviceAndHostTimer clGetHostTimer
    clGetKernelSubGroupInfo clSetDefaultDeviceCommandQueue clSetProgramReleaseCallback
    clSetProgramSpecializationConstant clCreateBufferWithProperties clCreateImageWithProperties
    clSetContextDestructorCallback";

pub fn dispatch_table() -> usize {
    static TABLE: OnceLock<Vec<u64>> = OnceLock::new();
    let address = |name| CString::new(name).ok().and_then(|name| objects::export(&name)).unwrap_or(0);
    TABLE
        .get_or_init(|| DISPATCH_ORDER.split_whitespace().map(address).collect())
        .as_ptr()
        .expose_provenance()
}

/// A function of the program's, or null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Function<F>(pub F);

impl<F> Show for Function<Option<F>> {
    fn show(&self, f: &mut fmt::Formatter, _: bool) -> fmt::Result {
        f.write_str(if self.0.is_some() { "(function)" } else { "0x0" })
    }
}

/// One call, with its line in the log. A function that makes something gives that as its result.
pub fn call(
    function: &'static str,
    arguments: &[(&str, &dyn Show)],
    told: Told,
    body: &dyn Fn() -> Result<Option<Handle>>,
) -> (Status, Handle) {
    let (status, made, is_too_large) = locked(function, || match body() {
        Ok(made) => (0, made, false),
        Err(status) => (status, runtime().made_despite_error.take(), runtime().is_too_large.take()),
    });
    let mut state = state::lock();
    if state.logs_calls() {
        let line = format!("{function}({}", list(arguments, status == 0));
        let made = made.map(|made| format!("{:#x}, ", made.0)).unwrap_or_default();
        state.post(PRIMARY, Request::Log(format!("{line}) = {made}{}", status::name(status))));
    }
    if status != 0 && state.reports_errors() && !is_opencl_answer(function, status, told, is_too_large) {
        state.report_error(function, status::name(status).to_owned(), list(arguments, false));
    }
    drop(state);
    crate::host_accesses::settle();
    (status, made.unwrap_or_default())
}

/// Exports functions of three shapes, each with a body that gives a `Result`:
///
/// - `status` returns its error code.
/// - `create` returns a handle or pointer, and has `errcode_ret` after the listed parameters.
/// - `query` gives an [`Info`](super::info::Info), and has the usual three after the listed parameters.
macro_rules! cl {
    ($(
        $(#[doc = $doc:literal])*
        $shape:ident $name:ident ($($argument:ident: $type:ty),* $(,)?) $body:block
    )*) => {
        $($crate::opencl::export::cl!(@$shape $name ($($argument: $type),*) $body);)*
    };
    (@status $name:ident ($($argument:ident: $type:ty),*) $body:block) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> i32 {
            let body = || -> $crate::opencl::status::Result { $body };
            let arguments = [$((stringify!($argument), &$argument as _)),*];
            let told = $crate::answers::Told::InResult;
            $crate::opencl::export::call(stringify!($name), &arguments, told, &|| body().map(|()| None)).0
        }
    };
    (@create $name:ident ($($argument:ident: $type:ty),*) $body:block) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type,)* error: $crate::ffi::Out<i32>) -> $crate::ffi::Handle {
            let body = || -> $crate::opencl::status::Result<$crate::ffi::Handle> { $body };
            let arguments = [$((stringify!($argument), &$argument as _)),*];
            use $crate::answers::Told;
            let told = if error.is_null() { Told::Nowhere } else { Told::InArgument };
            let (status, made) =
                $crate::opencl::export::call(stringify!($name), &arguments, told, &|| body().map(Some));
            error.offer(status);
            made
        }
    };
    (@query $name:ident ($($argument:ident: $type:ty),*) $body:block) => {
        $crate::opencl::export::cl!(@status $name (
            $($argument: $type,)* size: usize, value: $crate::ffi::Buffer, size_ret: $crate::ffi::Out<usize>
        ) {
            let info: $crate::opencl::info::Info = $body;
            info.deliver(size, value.0, size_ret)
        });
    };
}
pub(super) use cl;
