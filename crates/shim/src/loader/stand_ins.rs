//! Points the functions of NVIDIA's maths libraries at our own, which are in a library that is loaded on demand.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::io::Read;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use super::redirect::{self, Export};
use super::{closed, objects, thunks};
use crate::ffi::{Text, host_memory};
use crate::runtimes::{self, Entry, Runtime};
use crate::state;

/// The loader's handle for our library, once it is loaded.
static LIBRARY: AtomicUsize = AtomicUsize::new(0);
static ORIGINALS: Mutex<BTreeMap<Vec<u8>, u64>> = Mutex::new(BTreeMap::new());

fn load() -> Result<*mut c_void, String> {
    if LIBRARY.load(Relaxed) == 0 {
        let mut path = Vec::new();
        let asked = state::reach(protocol::LIBRARIES_VARIABLE).and_then(|mut it| it.read_to_end(&mut path));
        asked.map_err(|error| format!("warpstep didn't hand over the stand-ins: {error}"))?;
        let path = CString::new(path).ok().filter(|path| !path.is_empty());
        let path =
            path.ok_or("warpstep could not put the stand-ins in memory, which `ulimit -f` also bounds")?;
        // SAFETY: the library has no constructor of its own, and the loader's lock is one that nests.
        let library = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
        if library.is_null() {
            // SAFETY: the call has just failed, so there is a message.
            return Err(unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy().into_owned());
        }
        LIBRARY.store(library.expose_provenance(), Relaxed);
    }
    Ok(std::ptr::with_exposed_provenance_mut(LIBRARY.load(Relaxed)))
}

/// Takes over the library that was loaded from this file.
pub fn take_over(prefix: &str, file: &[u8], bias: u64) -> Result<(), String> {
    let library = load()?;
    state::lock().has_stand_ins = true;
    let find = |name: &CStr| objects::find(library, name);
    let is_host_only = find(c"warpstepIsHostOnly").ok_or("the stand-ins are of another release")?;
    // SAFETY: crates/libraries defines it so.
    let is_host_only: extern "C" fn(*const c_char) -> bool =
        unsafe { std::mem::transmute(host_memory(is_host_only)) };
    objects::note_own(is_host_only as usize as u64);

    let exports = redirect::exports(file).ok_or("it has no table of symbols")?;
    let (mut changes, mut lacking): (Vec<(&Export, u64)>, Vec<_>) = Default::default();
    for export in exports.iter().filter(|export| export.name.starts_with(prefix.as_bytes())) {
        let Ok(name) = CString::new(export.name) else { continue };
        ORIGINALS
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(export.name.into(), bias + export.address);
        match find(&name) {
            Some(ours) => changes.push((export, ours)),
            None if is_host_only(name.as_ptr()) => {}
            None => lacking.push(export),
        }
    }
    let entry = |export: &&Export| Entry {
        runtime: Runtime::OWN,
        symbol: String::from_utf8_lossy(export.name).into_owned().leak(),
        alias: None,
        target: (refuse as *const () as u64).into(),
    };
    if !lacking.is_empty() {
        let refusals = thunks::make(lacking.iter().map(entry).collect::<Vec<_>>().leak());
        changes.extend(lacking.into_iter().zip(refusals.map_err(|error| error.to_string())?));
    }
    redirect::redirect(bias, &changes).map_err(|error| error.to_string())
}

/// Stands for each function that we lack. No library's status for success is 1.
extern "C" fn refuse() -> u32 {
    lack(runtimes::take_entry().map_or("a library's function", |entry| entry.symbol));
    1
}

pub fn lack(what: &str) {
    state::lock().lack(format!("warpstep's stand-in for this library lacks {what}; {}", closed::ADVICE));
}

/// NVIDIA's own function of this name, or null.
#[unsafe(no_mangle)]
extern "C" fn warpstepOriginal(name: Text) -> u64 {
    let originals = ORIGINALS.lock().unwrap_or_else(PoisonError::into_inner);
    name.c_str().ok().and_then(|name| originals.get(name.to_bytes()).copied()).unwrap_or(0)
}
