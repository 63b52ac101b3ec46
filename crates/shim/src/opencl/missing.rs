//! The functions of optional features that the device doesn't claim. Each gives the code of appendix H.
//!
//! Only the first argument is looked at, and for some the last, which takes the code.

use opencl_sys::*;

use super::contexts::Context;
use super::export::cl;
use super::kernels::Kernel;
use super::memory::Memory;
use super::objects::Object;
use super::platform;
use super::programs::Program;
use super::queues::Queue;
use crate::ffi::{Handle, Pointer};

/// `create` names each parameter between the first and `errcode_ret`, to put that in its place.
macro_rules! missing {
    ($($error:ident {
        $($shape:ident $check:path => $($name:ident $(($($other:ident),*))?)|+;)*
    })*) => {$($($(
        cl! {
            $shape $name(object: Handle $($(, $other: Pointer)*)?) {
                $check(object)?;
                Err($error)
            }
        }
    )+)*)*};
}

missing! {
    CL_INVALID_OPERATION {
        status platform::device => clGetDeviceAndHostTimer | clGetHostTimer;
        status Context::find => clSetDefaultDeviceCommandQueue;
        create Context::find => clCreatePipe(_flags, _packet_size, _packets, _properties)
            | clCreateProgramWithIL(_il, _length);
        status Queue::find => clEnqueueNativeKernel | clSetCommandQueueProperty | clEnqueueSVMFree
            | clEnqueueSVMMemcpy | clEnqueueSVMMemFill | clEnqueueSVMMap | clEnqueueSVMUnmap
            | clEnqueueSVMMigrateMem;
        status Program::find => clSetProgramReleaseCallback | clSetProgramSpecializationConstant;
        status Kernel::find => clSetKernelArgSVMPointer | clSetKernelExecInfo | clGetKernelSubGroupInfo
            | clGetKernelSubGroupInfoKHR;
        status Ok::<_, i32> => clGetGLContextInfoKHR;
    }
    CL_INVALID_VALUE {
        status platform::device => clCreateSubDevices | clCreateSubDevicesEXT | clRetainDeviceEXT
            | clReleaseDeviceEXT;
        create Context::find => clCreateProgramWithBuiltInKernels(_count, _devices, _names);
    }
    CL_INVALID_MEM_OBJECT {
        status Memory::find => clGetPipeInfo;
    }
    // No context is made from one of OpenGL or EGL.
    CL_INVALID_CONTEXT {
        create Context::find => clCreateFromGLBuffer(_flags, _buffer)
            | clCreateFromGLRenderbuffer(_flags, _buffer)
            | clCreateFromGLTexture(_flags, _target, _level, _texture)
            | clCreateFromGLTexture2D(_flags, _target, _level, _texture)
            | clCreateFromGLTexture3D(_flags, _target, _level, _texture) | clCreateEventFromGLsyncKHR(_sync)
            | clCreateFromEGLImageKHR(_display, _image, _flags, _properties)
            | clCreateEventFromEGLSyncKHR(_sync, _display);
        status Queue::find => clEnqueueAcquireGLObjects | clEnqueueReleaseGLObjects
            | clEnqueueAcquireEGLObjectsKHR | clEnqueueReleaseEGLObjectsKHR;
    }
    CL_INVALID_GL_OBJECT {
        status Memory::find => clGetGLObjectInfo | clGetGLTextureInfo;
    }
}

#[unsafe(no_mangle)]
extern "C" fn clSVMAlloc() -> Pointer {
    Handle::NULL
}

#[unsafe(no_mangle)]
extern "C" fn clSVMFree() {}
