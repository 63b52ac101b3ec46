//! Leads a debugger to the OMPD library, as an OpenMP runtime would (OpenMP 5.1, section 5.2).
//!
//! A runtime that has a library of its own, as LLVM's does, later puts that in the same variable.

use std::ffi::{CString, c_char};
use std::os::unix::ffi::OsStringExt;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering};

#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
static ompd_dll_locations: AtomicPtr<*const c_char> = AtomicPtr::new(null_mut());

/// A debugger stops here to learn that the list is set. Its body keeps it from being merged or dropped.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn ompd_dll_locations_valid() {
    std::hint::black_box(&ompd_dll_locations);
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = announce;

extern "C" fn announce() {
    let Some(Ok(path)) = std::env::var_os(protocol::OMPD_VARIABLE).map(|path| CString::new(path.into_vec()))
    else {
        return;
    };
    let list = Box::leak(Box::new([path.into_raw().cast_const(), null()]));
    ompd_dll_locations.store(list.as_mut_ptr(), Ordering::Release);
    ompd_dll_locations_valid();
}
