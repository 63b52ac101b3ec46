//! The copies of the runtime that we have taken over: their releases, and who is bound to the shared ones.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use super::{objects, redirect, thunks};
use crate::ffi::{Out, Text, host_memory};
use crate::runtimes::{Entry, Runtime, Version};

/// The loader gives our own library to whatever needs this name.
const OWN_SONAME: &[u8] = b"libcudart.so.13";

/// The address of each function's thunk, by its name.
type Thunks = BTreeMap<Vec<u8>, u64>;

struct RuntimeCopy {
    path: PathBuf,
    /// Empty for a static one. A shared one gives its symbols a version of the same name.
    soname: Vec<u8>,
    version: Version,
    thunks: &'static Thunks,
}

static COPIES: Mutex<Vec<RuntimeCopy>> = Mutex::new(Vec::new());

fn with_copies<T>(act: impl FnOnce(&mut Vec<RuntimeCopy>) -> T) -> T {
    act(&mut COPIES.lock().unwrap_or_else(PoisonError::into_inner))
}

/// The release of a runtime that has yet to be patched. `address_of` finds its functions.
pub fn version(address_of: impl Fn(&str) -> Option<u64>) -> Version {
    // CUDA 12 brought the second function, and made the first return a constant without starting anything.
    match (address_of("cudaRuntimeGetVersion"), address_of("cudaInitDevice")) {
        (Some(address), Some(_)) => {
            // SAFETY: this is the runtime's function of that name, as its header declares it.
            let ask: extern "C" fn(&mut i32) -> u32 = unsafe { std::mem::transmute(host_memory(address)) };
            let mut version = 0;
            ask(&mut version);
            Version(version)
        }
        _ if address_of("cudaLaunchKernelExC").is_some() => Version::CUDA_11_8,
        _ => Version::BEFORE_11_8,
    }
}

fn new_runtime(version: Version) -> Runtime {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    Runtime { number: COUNT.fetch_add(1, Relaxed) + 1, version }
}

/// Where a signature has changed, we export the older one as `NAME_cuda11` or `NAME_cuda12`, for the last
/// major release that had it. `target` is our function of the plain name.
fn entry(runtime: Runtime, name: &[u8], target: u64) -> Entry {
    let name = String::from_utf8_lossy(name);
    let (stem, stream) = name.strip_suffix("_ptsz").map_or((&*name, ""), |stem| (stem, "_ptsz"));
    let older = (runtime.version.major().max(11)..Version::OWN.major()).find_map(|major| {
        let symbol = format!("{stem}_cuda{major}{stream}");
        Some((objects::export(&CString::new(symbol.as_str()).ok()?)?, symbol))
    });
    let (target, symbol) = older.unwrap_or((target, name.into_owned()));
    Entry { runtime, symbol: symbol.leak(), alias: None, target: target.into() }
}

/// Thunks for a copy, given our function for each of its names. One that is loaded again gets the same.
pub fn take_over(
    (path, soname): (&Path, &[u8]),
    version: Version,
    targets: &[(&[u8], u64)],
) -> io::Result<&'static Thunks> {
    let is_this = |copy: &&RuntimeCopy| copy.path == path && copy.version == version;
    if let Some(known) = with_copies(|copies| Some(copies.iter().find(is_this)?.thunks)) {
        return Ok(known);
    }
    let runtime = new_runtime(version);
    let entries: Vec<_> = targets.iter().map(|&(name, target)| entry(runtime, name, target)).collect();
    let names = targets.iter().map(|(name, _)| name.to_vec());
    let thunks = &*Box::leak(Box::new(names.zip(thunks::make(entries.leak())?).collect()));
    with_copies(|copies| {
        copies.push(RuntimeCopy { path: path.into(), soname: soname.into(), version, thunks })
    });
    Ok(thunks)
}

pub fn is_taken_over(path: &Path) -> bool {
    with_copies(|copies| copies.iter().any(|copy| copy.path == path))
}

/// Whether an import of a runtime's function may be meant for another than our own.
pub fn is_any_older_shared() -> bool {
    with_copies(|copies| copies.iter().any(|copy| !copy.soname.is_empty() && copy.soname != OWN_SONAME))
}

/// Our exports come first and have no versions, so the loader binds every import of those names to them.
/// This binds an object's imports to the older shared runtime that it would have had without us.
pub fn rebind(file: &[u8], bias: u64) -> io::Result<()> {
    let intended = |name: &[u8], version: Option<&[u8]>| {
        let symbol = CString::new(name).ok().filter(|_| super::is_runtime_name(name))?;
        // A library that the user has preloaded before ours keeps its place.
        objects::export(&symbol).filter(|&ours| Some(ours) == objects::first_definition(&symbol))?;
        let Some(soname) = version else { return objects::next_definition(&symbol) };
        with_copies(|copies| {
            copies
                .iter()
                .rfind(|copy| copy.soname == soname && soname != OWN_SONAME)?
                .thunks
                .get(name)
                .copied()
        })
    };
    redirect::rebind(file, bias, intended)
}

/// For a client that holds a stripped runtime of some release, and calls it through a table. It replaces each
/// of the names with a function of that release, or with null. False means that there was no memory.
#[unsafe(no_mangle)]
extern "C" fn warpstep_runtime_functions(version: i32, table: Out<Text>, count: usize) -> bool {
    let runtime = new_runtime(Version(version));
    let (mut slots, mut entries) = (Vec::new(), Vec::new());
    for slot in (0..count).map(|index| table.offset(index)) {
        if let Ok(name) = slot.as_in().get().and_then(Text::c_str)
            && let Some(target) = objects::export(name)
        {
            slots.push(slot);
            entries.push(entry(runtime, name.to_bytes(), target));
        }
        slot.offer(Text::NULL);
    }
    let thunks = thunks::make(entries.leak());
    thunks.map(|thunks| slots.iter().zip(thunks).for_each(|(slot, thunk)| slot.cast().offer(thunk))).is_ok()
}
