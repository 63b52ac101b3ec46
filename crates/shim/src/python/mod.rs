//! Starts the adapters in `python/warpstep_clients` in any CPython from 3.9 on.
//!
//! They run as a built-in module named `sitecustomize`, which `site` imports as the interpreter starts.
//! That needs no file and no variable, so neither `python -I` nor a changed `PYTHONPATH` loses them.

pub mod frames;
mod interface;
pub mod literals;
mod record_stream;
pub mod sites;
pub mod tensors;
mod windows;

use std::ffi::{CString, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use clc::cache;
use protocol::{Reply, Request};

use crate::call::Call;
use crate::ffi::Text;
use crate::lifetime;
use interface::{Object, function, import};

macro_rules! sources {
    ($($name:literal),* $(,)?) => {
        [$($name, include_str!(concat!("../../python/warpstep_clients/", $name, ".py"))),*]
    };
}

/// Each file's name, then its text.
const SOURCES: &[&str] = &sources![
    "bindings",
    "cache",
    "cupy",
    "cupy_memory",
    "frees",
    "jax",
    "literals",
    "numba",
    "numba_checks",
    "numba_variables",
    "pytest",
    "tinygrad",
    "torch",
    "torch_access",
    "torch_attention",
    "torch_bodies",
    "torch_calls",
    "torch_footprints",
    "torch_graphs",
    "torch_kernels",
    "torch_layouts",
    "torch_memory",
    "torch_schemas",
    "torch_unset",
    "triton",
    "warp",
    "warp_arrays",
    "warp_core",
    "visibility",
];
const START: &str = concat!(include_str!("../../python/warpstep_clients/__init__.py"), "start(TEXTS)\n");
const PY_FILE_INPUT: c_int = 257;

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = {
    extern "C" fn at_start() {
        register();
    }
    at_start
};

fn register() -> Option<()> {
    import! {
        fn Py_IsInitialized() -> c_int;
        fn PyImport_AppendInittab(*const c_char, extern "C" fn() -> Object) -> c_int;
    }
    extern "C" fn initialize() -> Object {
        frames::prepare();
        start();
        // The script always ends by raising, so there is no module to return.
        null_mut()
    }
    // SAFETY: the first is never called, and is only there from Python 3.9 on. The others are for use
    // before the interpreter starts.
    unsafe {
        function::<extern "C" fn()>(c"PyFrame_GetCode")?;
        (Py_IsInitialized() == 0).then(|| PyImport_AppendInittab(c"sitecustomize".as_ptr(), initialize))?;
    }
    Some(())
}

fn start() -> Option<()> {
    import! {
        fn PyDict_New() -> Object;
        fn PyUnicode_FromString(*const c_char) -> Object;
        fn PyEval_GetBuiltins() -> Object;
        fn PyDict_SetItemString(Object, *const c_char, Object) -> c_int;
        fn Py_CompileString(*const c_char, *const c_char, c_int) -> Object;
        fn PyEval_EvalCode(Object, Object, Object) -> Object;
    }
    let (script, texts) = (CString::new(START).ok()?, CString::new(SOURCES.join("\x0c")).ok()?);
    let made = |object: Object| Some(object).filter(|object| !object.is_null());
    // SAFETY: an importing thread holds the interpreter's lock. What fails leaves an exception for the
    // importer, and what is made is never released.
    unsafe {
        let globals = made(PyDict_New())?;
        for (name, value) in [
            (c"__builtins__", PyEval_GetBuiltins()),
            (c"__name__", PyUnicode_FromString(c"warpstep_clients".as_ptr())),
            (c"TEXTS", PyUnicode_FromString(texts.as_ptr())),
        ] {
            PyDict_SetItemString(globals, name.as_ptr(), made(value)?);
        }
        let code = made(Py_CompileString(script.as_ptr(), c"<warpstep_clients>".as_ptr(), PY_FILE_INPUT))?;
        PyEval_EvalCode(code, globals, globals);
    }
    Some(())
}

/// Frees what a client's pool would have kept. Like a pool, it neither waits nor orders any work.
/// False means that work is still queued, and that the caller should try again later.
#[unsafe(no_mangle)]
extern "C" fn warpstep_release(address: u64) -> bool {
    // Python may collect garbage at any time.
    if !lifetime::is_between_calls() {
        return false;
    }
    let call = Call::new("cudaFree", false);
    let Ok((mut state, context)) = call.any_context() else { return true };
    match state.exchange(&call.message(context, Request::Release { address }), &[]) {
        Ok(Reply::Pending(_)) => return false,
        Ok(Reply::Released(pages)) => state.release_pages(pages, Some(address)),
        _ => {}
    }
    true
}

/// Keeps the clients' cache to the size of ours. It has a folder for each client, with that client's entries.
#[unsafe(no_mangle)]
extern "C" fn warpstep_trim_cache(folder: Text) {
    if let Ok(folder) = folder.c_str() {
        let clients = cache::children(Path::new(OsStr::from_bytes(folder.to_bytes())));
        cache::trim(clients.flat_map(|client| cache::children(&client)));
    }
}

/// Whether any thread is capturing a graph.
#[unsafe(no_mangle)]
extern "C" fn warpstep_is_capturing() -> bool {
    lifetime::is_between_calls() && crate::state::lock().graphs.captures.is_any_open()
}

/// A client needs something that we can't give it. This returns only in a test, and the adapter then raises.
#[unsafe(no_mangle)]
extern "C" fn warpstep_lack(what: Text, why: Text) {
    let [what, why] = [what, why].map(|text| text.string().unwrap_or_default());
    crate::state::lock().lack(format!("the program reached {what}, which {why}"));
}
