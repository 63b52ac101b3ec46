//! cuDNN's handle, so that a program which only makes one runs. Descriptors stay NVIDIA's.

use std::ffi::c_void;

use crate::call::api;
use crate::errors::{Error, Library, is_about_the_library, lacks};
use crate::ffi::{Handle, Out, Pointer, Stream};
use crate::handles::Handles;
use crate::{runtime, shim};

pub static CUDNN: Library = Library {
    prefix: "cudnn",
    bad_handle: (2000, "CUDNN_STATUS_BAD_PARAM"),
    invalid: (2000, "CUDNN_STATUS_BAD_PARAM"),
    not_supported: (3000, "CUDNN_STATUS_NOT_SUPPORTED"),
    out_of_memory: (4003, "CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED"),
    execution_failed: (5000, "CUDNN_STATUS_EXECUTION_FAILED"),
    is_host_only,
};

/// The parts of the names of functions that take no handle.
const HOST_ONLY: [&str; 20] = [
    "Descriptor",
    "Version",
    "Callback",
    "LastErrorString",
    "SizeInBytes",
    "OutputDim",
    "InitTransformDest",
    "DropoutGetReserveSpaceSize",
    "ConvolutionMathType",
    "ConvolutionGroupCount",
    "ConvolutionReorderType",
    "ParamPack",
    "CreateFusedOpsPlan",
    "DestroyFusedOpsPlan",
    "RNNSetClip",
    "RNNGetClip",
    "BackendInitialize",
    "BackendFinalize",
    "BackendGetAttribute",
    "GetBufferSizes",
];
/// Those that take one all the same.
const WITH_A_HANDLE: [&str; 4] = [
    "cudnnSetDropoutDescriptor",
    "cudnnGetDropoutDescriptor",
    "cudnnRestoreDropoutDescriptor",
    "cudnnGetFoldedConvBackwardDataDescriptors",
];
/// `cudnnBackendAttributeType_t`
const TYPE_HANDLE: u32 = 0;

static STREAMS: Handles<Stream> = Handles::new();

fn is_host_only(name: &str) -> bool {
    is_about_the_library(name)
        || HOST_ONLY.iter().any(|part| name.contains(part)) && !WITH_A_HANDLE.contains(&name)
}

api! { CUDNN:
    fn cudnnCreate(_, handle: Out<Handle>) {
        runtime::current_device()?;
        STREAMS.create(handle, Stream::default())
    }

    fn cudnnDestroy(_, handle: Handle) {
        if handle.is_null() { Ok(()) } else { STREAMS.destroy(handle) }
    }

    fn cudnnSetStream(_, handle: Handle, stream: Stream) {
        STREAMS.with(handle, |its| *its = stream)
    }

    fn cudnnGetStream(_, handle: Handle, stream: Out<Stream>) {
        stream.set(STREAMS.get(handle)?)
    }

    /// NVIDIA's code would take our handle for an address.
    fn cudnnBackendSetAttribute(_, descriptor: Pointer, name: u32, kind: u32, count: i64, values: Pointer) {
        type Set = extern "C" fn(Pointer, u32, u32, i64, Pointer) -> u32;
        if kind == TYPE_HANDLE {
            return lacks("with a handle, for a graph of operations");
        }
        // SAFETY: the header declares it so, and the caller's contract covers the arguments.
        let set = unsafe {
            std::mem::transmute::<*const c_void, Set>(shim::original(c"cudnnBackendSetAttribute")?)
        };
        match set(descriptor, name, kind, count, values) {
            0 => Ok(()),
            status => Err(Error::Answer(status)),
        }
    }
}
