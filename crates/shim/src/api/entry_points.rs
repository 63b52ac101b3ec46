//! Finding the driver's functions by name and version.

use std::cell::Cell;
use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::revisions;
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Name, Out, Pointer};
use crate::loader::{self, objects};
use crate::runtimes::Version;
use crate::{call_site, state};

const LEGACY_STREAM: u64 = 1;
const PER_THREAD_STREAM: u64 = 2;

// `CUdriverProcAddressQueryResult`
const FOUND: u32 = 0;
const NO_SUCH_SYMBOL: u32 = 1;
const VERSION_TOO_OLD: u32 = 2;

fn find(name: &str, version: i32, per_thread: bool) -> Option<u64> {
    let revision =
        revisions::suffix(name, version).filter(|_| name.starts_with("cu") && !name.starts_with("cuda"))?;
    let streams: &[&str] = if per_thread { &["_ptsz", "_ptds", ""] } else { &[""] };
    streams
        .iter()
        .find_map(|stream| objects::export(&CString::new(format!("{name}{revision}{stream}")).ok()?))
}

/// Gives the status.
fn look_up(call: Call, name: Name, version: i32, flags: u64, function: Out<Pointer>) -> Result<u32> {
    require(flags <= PER_THREAD_STREAM && version <= Version::OWN.0)?;
    let per_thread = flags == PER_THREAD_STREAM || (call.per_thread && flags != LEGACY_STREAM);
    let name = name.0.string()?;
    let found = find(&name, version, per_thread);
    function.set(crate::ffi::Handle(found.unwrap_or(0)))?;
    Ok(match found {
        Some(_) => FOUND,
        None if find(&name, Version::OWN.0, per_thread).is_some() => VERSION_TOO_OLD,
        None => NO_SUCH_SYMBOL,
    })
}

/// Before CUDA 12 there is no status, and a name that is not found is an error.
fn as_error(status: u32) -> Result {
    if status == FOUND { Ok(()) } else { Err(Error::NotFound) }
}

fn is_compiler(library: &Path) -> bool {
    let name = library.file_name().unwrap_or_default().as_bytes();
    name.starts_with(b"libnvrtc") || name.starts_with(b"libnvJitLink")
}

thread_local! {
    static IS_COMPILING: Cell<bool> = const { Cell::new(false) };
}

/// For an adapter whose client has NVRTC linked in beside a runtime, where the caller's file doesn't tell them apart.
#[unsafe(no_mangle)]
extern "C" fn warpstep_set_compiling(is_compiling: bool) {
    IS_COMPILING.set(is_compiling);
}

api! {
    fn cuGetProcAddress + ptsz(call, name: Name, function: Out<Pointer>, version: i32, flags: u64) {
        as_error(look_up(call, name, version, flags, function)?)
    }

    fn cuGetProcAddress_v2 + ptsz | cudaGetDriverEntryPointByVersion + ptsz(
        call, name: Name, function: Out<Pointer>, version: i32, flags: u64, status: Out<u32>,
    ) {
        look_up(call, name, version, flags, function).map(|found| status.offer(found))
    }

    fn cudaGetDriverEntryPoint + ptsz(
        call, name: Name, function: Out<Pointer>, flags: u64, status: Out<u32>,
    ) {
        look_up(call, name, call.runtime.version.min(Version::OWN).0, flags, function).map(|found| status.offer(found))
    }

    fn cudaGetDriverEntryPoint_cuda11 + ptsz(call, name: Name, function: Out<Pointer>, flags: u64) {
        as_error(look_up(call, name, call.supported_version()?.0, flags, function)?)
    }

    /// The driver's private tables. A runtime that asks for them is one that we could not take over.
    fn cuGetExportTable | cudaGetExportTable(call, _table: Pointer, _id: Pointer) {
        let site = call_site::capture(call.name());
        let caller =
            site.frames.first().map(|&(binary, _)| Path::new(OsStr::from_bytes(&site.binaries[binary])));
        // NVIDIA's compiler libraries only probe for a cache, and do without.
        if IS_COMPILING.get() || caller.is_some_and(is_compiler) {
            return Err(Error::NotSupported);
        }
        let unpatched = || caller.filter(|_| !call.is_runtime()).and_then(loader::unpatched_runtime);
        let closed = loader::closed::caller().or_else(|| caller.and_then(loader::closed::linked_into));
        match closed.or_else(unpatched) {
            Some(message) => Err(state::lock().lack(message)),
            None => call.unsupported(""),
        }
    }
}
