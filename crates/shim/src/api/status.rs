//! Errors and versions.

use std::ffi::{CStr, c_char};

use protocol::Request;

use crate::call::{Call, api};
use crate::errors::{self, Api, Error, Result};
use crate::ffi::{Buffer, Handle, Out, Pointer};
use crate::runtimes::{LastError, Version};
use crate::state::{self, PRIMARY};
use crate::thread::current_context;

/// A sticky error stays, however often it is read.
pub fn last_error(name: &'static str, clear: bool) -> u32 {
    let call = Call::new(name, false);
    let last = call.runtime.last_error();
    if let Some(id) = last.and_then(|last| last.unread) {
        state::lock().post(PRIMARY, Request::FailureRead(id));
    }
    call.runtime.set_last_error(last.filter(|_| !clear).map(|last| LastError { unread: None, ..last }));
    let sticky = || state::lock().contexts.get(&current_context()?)?.failure;
    call.log(last.map(|last| last.error).or_else(sticky).map_or(Ok(()), Err), &[])
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetLastError() -> u32 {
    last_error("cudaGetLastError", true)
}

#[unsafe(no_mangle)]
extern "C" fn cudaPeekAtLastError() -> u32 {
    last_error("cudaPeekAtLastError", false)
}

pub const UNKNOWN: &CStr = c"unrecognized error code";

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorName(code: u32) -> *const c_char {
    errors::name(code, Api::Runtime).unwrap_or(UNKNOWN).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorString(code: u32) -> *const c_char {
    errors::text(code, Api::Runtime).unwrap_or(UNKNOWN).as_ptr()
}

pub fn give(text: Option<&'static CStr>, Buffer(out): Buffer<*const c_char>) -> Result {
    out.set(text.map_or(std::ptr::null(), CStr::as_ptr))?;
    text.map(drop).ok_or(Error::InvalidValue)
}

api! {
    fn cuGetErrorName(_, code: u32, name: Buffer<*const c_char>) {
        give(errors::name(code, Api::Driver), name)
    }

    fn cuGetErrorString(_, code: u32, text: Buffer<*const c_char>) {
        give(errors::text(code, Api::Driver), text)
    }

    fn cudaRuntimeGetVersion(call, version: Out<i32>) {
        version.set(call.supported_version()?.0)
    }

    fn cudaDriverGetVersion | cuDriverGetVersion(_, version: Out<i32>) {
        version.set(Version::OWN.0)
    }

    fn cuInit(_, flags: u32) {
        errors::require(flags == 0)?;
        state::lock().initialize()
    }

    /// PyTorch asks for this as it starts. Nothing is ever logged, so the callback isn't kept.
    fn cudaLogsRegisterCallback | cuLogsRegisterCallback(_, callback: Pointer, _data: Pointer, result: Out<Handle>) {
        errors::require(callback != Pointer::NULL)?;
        result.offer(state::lock().new_handle());
        Ok(())
    }

    fn cudaLogsUnregisterCallback | cuLogsUnregisterCallback(_, registration: Handle) {
        errors::require(registration != Handle::NULL)
    }

    /// With no profiler attached these do nothing, on a GPU too.
    fn cudaProfilerStart | cudaProfilerStop | cuProfilerStart | cuProfilerStop(call) {
        call.context().map(drop)
    }
}
