//! Takes over every other copy of the CUDA runtime in the process, before its first call.
//!
//! A static runtime talks to the driver through undocumented tables, so its public functions, found in
//! `.symtab`, get a jump to ours. So does NVIDIA's shared runtime or driver when it is loaded from its file.

pub mod closed;
mod copies;
pub mod elf;
pub mod jump;
pub mod objects;
pub mod redirect;
pub mod stand_ins;
pub mod thunks;

use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use object::Endianness;
use object::elf::FileHeader64;
use object::read::elf::FileHeader;

use crate::state;
use elf::{contains, functions, map_file};

/// Every executable and library calls this profiling hook, if it exists, just before its constructors.
/// That is the one moment between `dlopen` mapping a library and its fatbins being registered.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    patch_new_objects();
}

/// For an executable that has a profiling hook of its own, or calls none.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = patch_new_objects;

struct Candidate {
    bias: u64,
    path: PathBuf,
    own_path: PathBuf,
    soname: Vec<u8>,
}

impl Candidate {
    fn is_library(&self, name: &str) -> bool {
        self.soname.starts_with(name.as_bytes())
    }
}

/// Inlined, it would be merged with the hook, whose name such an executable takes over.
#[inline(never)]
pub extern "C" fn patch_new_objects() {
    /// The objects seen so far, and the count of unloads at the time.
    static SEEN: Mutex<(usize, u64)> = Mutex::new((0, 0));
    let (mut candidates, mut compilers, mut new) = (Vec::new(), Vec::new(), Vec::new());
    let mut libraries = Vec::new();
    let has_changed = {
        let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
        let (before, mut count) = (*seen, 0);
        objects::for_each(|object| {
            count += 1;
            *seen = (count, object.unloads);
            // New objects join the end of the list. Each unload may move one into the part seen.
            if count as u64 + (object.unloads - before.1) <= before.0 as u64 || object.is_shim() {
                return;
            }
            new.push(object.bias);
            let soname = object.soname();
            if crate::compilers::is_compiler(soname) {
                return compilers.push((object.path(), object.bias));
            }
            libraries.extend(closed::prefix(soname).map(|prefix| (prefix, object.path(), object.bias)));
            // A runtime opens the driver, so what doesn't import dlopen needs no look at its file.
            if !soname.starts_with(b"libc.so") && contains(object.dynamic_strings(), b"dlopen\0") {
                candidates.push(Candidate {
                    bias: object.bias,
                    path: object.path(),
                    own_path: object.own_path(),
                    soname: soname.to_owned(),
                });
            }
        });
        *seen != before
    };
    for candidate in candidates {
        if let Err(why) = patch(&candidate) {
            state::lock()
                .fail(format!("cannot take over the CUDA runtime in {}: {why}", candidate.path.display()));
        }
    }
    if copies::is_any_older_shared() {
        rebind(&new);
    }
    for (path, bias) in compilers {
        if let Some(Err(why)) = map_file(&path).map(|file| crate::compilers::watch(&path, &file, bias)) {
            state::lock().note_once(format!("cannot get PTX from {}: {why}", path.display()));
        }
    }
    for (prefix, path, bias) in libraries {
        if let Some(Err(why)) = map_file(&path).map(|file| stand_ins::take_over(prefix, &file, bias)) {
            state::lock().fail(format!("cannot stand in for {}: {why}", path.display()));
        }
    }
    if has_changed {
        crate::debugged::loaded();
    }
}

/// Binds the objects at these addresses to the shared runtimes that they were linked with.
fn rebind(biases: &[u64]) {
    let mut users = Vec::new();
    objects::for_each(|object| {
        if biases.contains(&object.bias) && contains(object.dynamic_strings(), b"cuda") {
            users.push((object.own_path(), object.bias));
        }
    });
    for (path, bias) in users {
        if let Some(Err(why)) = map_file(&path).map(|file| copies::rebind(&file, bias)) {
            state::lock().fail(format!("cannot bind {} to its CUDA runtime: {why}", path.display()));
        }
    }
}

fn is_stripped(file: &[u8]) -> bool {
    let sections = FileHeader64::<Endianness>::parse(file).and_then(|it| it.sections(it.endian()?, file));
    sections.is_ok_and(|all| all.section_by_name(Endianness::default(), b".symtab").is_none())
}

/// Whether a file has a static runtime, with its symbols.
pub fn has_runtime(file: &[u8]) -> bool {
    functions(file, false).is_some()
}

fn is_runtime_name(name: &[u8]) -> bool {
    name.starts_with(b"cuda") || name.starts_with(b"__cuda")
}

fn patch(candidate: &Candidate) -> Result<(), String> {
    let [is_shared_runtime, is_driver, is_opencl_loader] =
        ["libcudart.so", "libcuda.so", "libOpenCL"].map(|name| candidate.is_library(name));
    let Some(file) = map_file(&candidate.own_path) else { return Ok(()) };
    let is_library = is_shared_runtime || is_driver || is_opencl_loader;
    let separate =
        (!is_library && is_stripped(&file)).then(|| map_file(&debugfile::of(&candidate.own_path)?));
    let Some(functions) = functions(separate.as_ref().and_then(Option::as_ref).unwrap_or(&file), is_library)
    else {
        return Ok(());
    };
    let (mut starts, mut targets) = (Vec::new(), Vec::new());
    for (index, &(address, name)) in functions.iter().enumerate() {
        // Some loaders read both of the variables that name the shim, and would list its platform twice.
        let is_wanted =
            is_driver || is_runtime_name(name) || (is_opencl_loader && name == b"clGetPlatformIDs");
        let ours = || objects::export(&CString::new(name).ok()?);
        // Beside a static runtime, a name that we don't know may be the program's own.
        let refusal = is_shared_runtime.then_some(crate::api::refuse_unknown as *const () as u64);
        let Some(target) = is_wanted.then(|| ours().or(refusal)).flatten() else { continue };
        let next = functions[index..].iter().find(|&&(next, _)| next > address);
        if next.is_some_and(|&(next, _)| next - address < jump::size()) {
            return Err(format!("{} is too short to patch; relink with -cudart shared", name.escape_ascii()));
        }
        starts.push(candidate.bias + address);
        targets.push((name, target));
    }
    // SAFETY: each is the start of a function that has room for a jump.
    if starts.iter().all(|&start| unsafe { jump::is_at(start) }) {
        return Ok(());
    }
    if !is_driver && !is_opencl_loader {
        let index_of = |wanted: &str| targets.iter().position(|(name, _)| *name == wanted.as_bytes());
        let version = copies::version(|name| Some(starts[index_of(name)?]));
        let soname = if is_shared_runtime { &candidate.soname[..] } else { b"" };
        let thunks =
            copies::take_over((&candidate.path, soname), version, &targets).map_err(|it| it.to_string())?;
        targets.iter_mut().for_each(|(name, target)| *target = thunks.get(*name).copied().unwrap_or(*target));
    }
    let jumps: Vec<_> = starts.into_iter().zip(targets).map(|(start, (_, target))| (start, target)).collect();
    // SAFETY: each function has room, and no thread is running it.
    unsafe { jump::write(&jumps) }.map_err(|error| format!("{error}; relink with -cudart shared"))
}

/// What to tell the user if this binary, which wants the driver's private tables, holds a CUDA runtime.
pub fn unpatched_runtime(path: &Path) -> Option<String> {
    let shown = path.display();
    if copies::is_taken_over(path) {
        return Some(format!("{shown} calls a CUDA runtime function that is newer than this warpstep"));
    }
    let file = map_file(path)?;
    if functions(&file, false).is_some() {
        return Some(format!(
            "{shown} was loaded in a way that hid its static CUDA runtime from warpstep, such as by a \
             program built with -pg; relink it with -cudart shared"
        ));
    }
    if path.file_name().is_some_and(|name| name == "libcute_dsl_runtime.so") {
        return Some(format!(
            "the program reached the CuTe DSL's runtime ({shown}), which warpstep can't run: its CUDA \
             runtime is linked statically and stripped, and the DSL's licence forbids replacing its \
             components; kernels in CUTLASS's C++ can be checked"
        ));
    }
    // A runtime has the names of its errors even when it has no symbols.
    contains(&file, b"cudaErrorInsufficientDriver\0").then(|| {
        format!(
            "{shown} has the CUDA runtime linked statically, and is stripped of the symbols by which \
             warpstep takes it over; use a copy that is not stripped, put its debug file beside it or in \
             WARPSTEP_DEBUG_FILE_DIRECTORY, or relink with -cudart shared"
        )
    })
}
