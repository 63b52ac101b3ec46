//! Errors and versions, and finding functions by name.

use std::ffi::{CString, c_char};

use crate::api::status::{UNKNOWN, give, last_error};
use crate::call::api;
use crate::errors::{self, Api, Error, require};
use crate::ffi::{Buffer, Handle, Name, Out, Pointer};
use crate::loader::objects;

/// 7.1, as `HIP_VERSION` numbers it.
const VERSION: i32 = 7 * 10_000_000 + 100_000;
const PER_THREAD_STREAM: u64 = 2;

#[unsafe(no_mangle)]
extern "C" fn hipGetLastError() -> u32 {
    last_error("hipGetLastError", true)
}

#[unsafe(no_mangle)]
extern "C" fn hipExtGetLastError() -> u32 {
    last_error("hipExtGetLastError", true)
}

#[unsafe(no_mangle)]
extern "C" fn hipPeekAtLastError() -> u32 {
    last_error("hipPeekAtLastError", false)
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorName(code: u32) -> *const c_char {
    errors::name(code, Api::Hip).unwrap_or(c"hipErrorUnknown").as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorString(code: u32) -> *const c_char {
    errors::text(code, Api::Hip).unwrap_or(UNKNOWN).as_ptr()
}

/// For the Python adapters: whether the user has named an AMD GPU.
#[unsafe(no_mangle)]
extern "C" fn warpstep_is_amd() -> bool {
    crate::state::lock().settings().amd_gpu.is_some()
}

api! {
    fn hipDrvGetErrorName(_, code: u32, name: Buffer<*const c_char>) {
        give(errors::name(code, Api::Hip), name)
    }

    fn hipDrvGetErrorString(_, code: u32, text: Buffer<*const c_char>) {
        give(errors::text(code, Api::Hip), text)
    }

    fn hipRuntimeGetVersion | hipDriverGetVersion(_, version: Out<i32>) {
        version.set(VERSION)
    }

    /// From HIP 6 on, the headers give two names a suffix.
    fn hipGetProcAddress(_, name: Name, function: Out<Pointer>, version: i32, flags: u64, status: Out<u32>) {
        let name = name.0.string()?;
        require(flags <= PER_THREAD_STREAM && name.contains("hip"))?;
        let suffixes = [(version >= 600, "R0600"), (flags == PER_THREAD_STREAM, "_spt"), (true, "")];
        let mut names = suffixes.into_iter().filter(|it| it.0).map(|(_, suffix)| format!("{name}{suffix}"));
        let found = names.find_map(|name| objects::export(&CString::new(name).ok()?));
        function.set(Handle(found.unwrap_or(0)))?;
        status.offer(found.is_none().into());
        found.map(drop).ok_or(Error::NotFound)
    }
}
