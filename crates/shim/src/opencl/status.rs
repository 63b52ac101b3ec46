//! OpenCL's error codes.

use opencl_sys::*;
use protocol::Refusal;

pub type Status = i32;
pub type Result<T = ()> = std::result::Result<T, Status>;

pub fn require(condition: bool, otherwise: Status) -> Result {
    if condition { Ok(()) } else { Err(otherwise) }
}

/// The only error of the C interface's types is a null pointer.
impl From<crate::errors::Error> for Status {
    fn from(_: crate::errors::Error) -> Status {
        CL_INVALID_VALUE
    }
}

pub fn of_refusal(refusal: Refusal) -> Status {
    match refusal {
        Refusal::OutOfMemory => CL_MEM_OBJECT_ALLOCATION_FAILURE,
        // The specification has no code for a kernel's fault. This is the one that GPUs give.
        Refusal::Failed(_) => CL_OUT_OF_RESOURCES,
        _ => CL_INVALID_VALUE,
    }
}

macro_rules! names {
    ($($name:ident)*) => {
        pub fn name(status: Status) -> &'static str {
            match status {
                $($name => stringify!($name),)*
                _ => "an unknown status",
            }
        }
    };
}

names! {
    CL_SUCCESS CL_DEVICE_NOT_FOUND CL_COMPILER_NOT_AVAILABLE CL_MEM_OBJECT_ALLOCATION_FAILURE
    CL_OUT_OF_RESOURCES CL_OUT_OF_HOST_MEMORY CL_PROFILING_INFO_NOT_AVAILABLE CL_MEM_COPY_OVERLAP
    CL_IMAGE_FORMAT_MISMATCH CL_IMAGE_FORMAT_NOT_SUPPORTED CL_BUILD_PROGRAM_FAILURE CL_MAP_FAILURE
    CL_MISALIGNED_SUB_BUFFER_OFFSET CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST CL_COMPILE_PROGRAM_FAILURE
    CL_LINKER_NOT_AVAILABLE CL_LINK_PROGRAM_FAILURE CL_INVALID_VALUE CL_INVALID_DEVICE_TYPE
    CL_INVALID_PLATFORM CL_INVALID_DEVICE CL_INVALID_CONTEXT CL_INVALID_QUEUE_PROPERTIES
    CL_INVALID_COMMAND_QUEUE CL_INVALID_HOST_PTR CL_INVALID_MEM_OBJECT CL_INVALID_IMAGE_FORMAT_DESCRIPTOR
    CL_INVALID_IMAGE_SIZE CL_INVALID_SAMPLER CL_INVALID_BINARY CL_INVALID_BUILD_OPTIONS CL_INVALID_PROGRAM
    CL_INVALID_PROGRAM_EXECUTABLE CL_INVALID_KERNEL_NAME CL_INVALID_KERNEL CL_INVALID_ARG_INDEX
    CL_INVALID_ARG_VALUE CL_INVALID_ARG_SIZE CL_INVALID_KERNEL_ARGS CL_INVALID_WORK_DIMENSION
    CL_INVALID_WORK_GROUP_SIZE CL_INVALID_WORK_ITEM_SIZE CL_INVALID_GLOBAL_OFFSET CL_INVALID_EVENT_WAIT_LIST
    CL_INVALID_EVENT CL_INVALID_OPERATION CL_INVALID_GL_OBJECT CL_INVALID_BUFFER_SIZE
    CL_INVALID_GLOBAL_WORK_SIZE CL_INVALID_PROPERTY CL_INVALID_IMAGE_DESCRIPTOR CL_INVALID_COMPILER_OPTIONS
    CL_INVALID_LINKER_OPTIONS CL_KERNEL_ARG_INFO_NOT_AVAILABLE
}
