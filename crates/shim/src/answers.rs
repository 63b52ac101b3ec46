//! Which errors are findings. The others are answers: a program gets them by asking a fair question.

use opencl_sys::*;

use crate::errors::Error;
use crate::result_use::{self, Use};

/// A call that asks whether a name, an attribute or a context exists, or what a pointer is, or that we lack.
pub fn is_cuda_answer(function: &str, error: Error) -> bool {
    let is_any = |starts: &[&str]| starts.iter().any(|start| function.starts_with(start));
    match error {
        Error::NotReady | Error::NotSupported | Error::UnsupportedLimit | Error::NotFound => true,
        // Allocators ask for less until they get some.
        Error::OutOfMemory => result_use::of_this_call() != Use::Dropped,
        // Libraries enable peer access without knowing whether another has.
        Error::PeerAccessAlreadyEnabled => true,
        // A program tries an update to learn whether it must instantiate the graph again.
        Error::GraphUpdateFailure => true,
        // It repeats the error that spoilt the capture.
        Error::CaptureInvalidated => true,
        Error::CaptureImplicit => {
            function.contains("StreamIsCapturing") || function.contains("GetCaptureInfo")
        }
        Error::NoDevice => is_any(&["cuInit", "cudaGetDeviceCount"]),
        Error::NotInitialized | Error::InvalidContext => {
            is_any(&["cuCtxGet", "cuDeviceGetCount", "cuPointerGet", "cuDevicePrimaryCtxGetState"])
        }
        Error::InvalidValue => is_any(&[
            "cuPointerGet",
            "cuMemHostGetFlags",
            "cudaHostGetFlags",
            "cuDeviceGetAttribute",
            "cudaDeviceGetAttribute",
            "hipDeviceGetAttribute",
            "cuGetError",
            "hipDrvGetError",
            "cuGetProcAddress",
            "cudaGetDriverEntryPointByVersion",
            // Parameters are counted by asking for one more.
            "cuKernelGetParamInfo",
            "cuFuncGetParamInfo",
            "cudaFuncGetParamInfo",
        ]),
        _ => false,
    }
}

/// Where an OpenCL function has put its status.
#[derive(Clone, Copy)]
pub enum Told {
    InResult,
    InArgument,
    /// The program gave no place for it, and can only see that nothing was made.
    Nowhere,
}

/// `is_too_large` says that a size was refused for no other reason.
pub fn is_opencl_answer(function: &str, status: i32, told: Told, is_too_large: bool) -> bool {
    match status {
        _ if is_too_large || matches!(status, CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY) => {
            match told {
                Told::InResult => result_use::of_this_call() != Use::Dropped,
                Told::InArgument => true,
                Told::Nowhere => result_use::of_this_call() == Use::Tested,
            }
        }
        CL_DEVICE_NOT_FOUND
        | CL_PROFILING_INFO_NOT_AVAILABLE
        | CL_KERNEL_ARG_INFO_NOT_AVAILABLE
        | CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST => true,
        CL_INVALID_VALUE => matches!(function, "clGetPlatformInfo" | "clGetDeviceInfo"),
        _ => false,
    }
}
