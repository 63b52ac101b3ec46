//! Finding the driver's functions by name and version.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::call::Call;
use crate::errors::{Error, Result, require};
use crate::ffi::{Name, Out, Pointer, api};
use crate::loader::{self, objects};
use crate::properties::VERSION;
use crate::{call_site, state};

const LEGACY_STREAM: u64 = 1;
const PER_THREAD_STREAM: u64 = 2;

/// The CUDA versions that brought `_v2`, `_v3` and so on, where the signature changed after 3.2. For any
/// other function the newest serves every caller.
const REVISIONS: &[(&str, &[i32])] = &[
    ("cuCtxCreate", &[3020, 11040, 12050]),
    ("cuCtxGetDevice", &[13000]),
    ("cuCtxSynchronize", &[13000]),
    ("cuGetProcAddress", &[12000]),
    ("cuGraphAddDependencies", &[12030]),
    ("cuGraphAddKernelNode", &[12000]),
    ("cuGraphAddNode", &[12030, 13040]),
    ("cuGraphExecKernelNodeSetParams", &[12000]),
    ("cuGraphExecUpdate", &[12000]),
    ("cuGraphGetEdges", &[12030]),
    ("cuGraphKernelNodeGetParams", &[12000]),
    ("cuGraphKernelNodeSetParams", &[12000]),
    ("cuGraphNodeGetDependencies", &[12030]),
    ("cuGraphNodeGetDependentNodes", &[12030]),
    ("cuGraphRemoveDependencies", &[12030]),
    ("cuLaunchHostFunc", &[13010]),
    ("cuMemAdvise", &[12020]),
    ("cuMemcpyBatchAsync", &[13000]),
    ("cuMemPrefetchAsync", &[12020]),
    ("cuStreamBeginCapture", &[10010]),
    ("cuStreamGetCaptureInfo", &[11030, 12030]),
    ("cuStreamGetCtx", &[12050]),
    ("cuStreamUpdateCaptureDependencies", &[12030]),
];

fn find(name: &str, version: i32, per_thread: bool) -> Option<u64> {
    let known = REVISIONS.iter().find(|(known, _)| *known == name);
    let newest = known.map_or(3, |(_, since)| since.iter().filter(|&&since| since <= version).count());
    let streams: &[&str] = if per_thread { &["_ptsz", "_ptds", ""] } else { &[""] };
    let revisions = ["", "_v2", "_v3", "_v4"][..=newest].iter().rev();
    let mut symbols =
        revisions.flat_map(|revision| streams.iter().map(move |stream| format!("{name}{revision}{stream}")));
    symbols.find_map(|symbol| objects::export(&CString::new(symbol).ok()?))
}

fn look_up(
    call: Call,
    name: Name,
    version: i32,
    flags: u64,
    function: Out<Pointer>,
    status: Out<u32>,
) -> Result<bool> {
    require(flags <= PER_THREAD_STREAM)?;
    let per_thread = flags == PER_THREAD_STREAM || (call.per_thread && flags != LEGACY_STREAM);
    let name = name.0.string()?;
    let found = if name.starts_with("cuda") { None } else { find(&name, version, per_thread) };
    function.set(crate::ffi::Handle(found.unwrap_or(0)))?;
    status.offer(found.is_none().into());
    Ok(found.is_some())
}

fn is_compiler(library: &Path) -> bool {
    let name = library.file_name().unwrap_or_default().as_bytes();
    name.starts_with(b"libnvrtc") || name.starts_with(b"libnvJitLink")
}

api! {
    fn cuGetProcAddress(call, name: Name, function: Out<Pointer>, version: i32, flags: u64) {
        let is_found = look_up(call, name, version, flags, function, Out::NULL)?;
        if is_found { Ok(()) } else { Err(Error::NotFound) }
    }

    /// A name that is not found is no error: the status tells of it.
    fn cuGetProcAddress_v2 + ptsz | cudaGetDriverEntryPointByVersion + ptsz(
        call, name: Name, function: Out<Pointer>, version: i32, flags: u64, status: Out<u32>,
    ) {
        look_up(call, name, version, flags, function, status).map(drop)
    }

    fn cudaGetDriverEntryPoint + ptsz(
        call, name: Name, function: Out<Pointer>, flags: u64, status: Out<u32>,
    ) {
        look_up(call, name, VERSION, flags, function, status).map(drop)
    }

    /// The driver's private tables. A runtime that asks for them is one that we could not take over.
    fn cuGetExportTable | cudaGetExportTable(call, _table: Pointer, _id: Pointer) {
        let site = call_site::capture(call.name());
        let caller =
            site.frames.first().map(|&(binary, _)| Path::new(OsStr::from_bytes(&site.binaries[binary])));
        let unpatched = || caller.filter(|_| !call.is_runtime()).and_then(loader::unpatched_runtime);
        let closed = loader::closed::caller().or_else(|| caller.and_then(loader::closed::linked_into));
        match closed.or_else(unpatched) {
            Some(message) => state::lock().fail(message),
            // NVIDIA's compiler libraries only probe for a cache, and do without.
            None if caller.is_some_and(is_compiler) => Err(Error::NotSupported),
            None => call.unsupported(""),
        }
    }
}
