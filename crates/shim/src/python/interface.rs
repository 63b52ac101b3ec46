//! Finds the functions of the interpreter's C interface, if the process has one.

use std::ffi::{CStr, c_void};

pub type Object = *mut c_void;

/// One of the interpreter's functions, if the process has it.
///
/// # Safety
/// `F` must be the function's pointer type.
pub unsafe fn function<F: Copy>(name: &CStr) -> Option<F> {
    // SAFETY: the name ends in a NUL. A failed search leaves an error, which is taken here.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        libc::dlerror();
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

/// Names some of the interpreter's functions, with their types from `Python.h`, or returns `None`.
macro_rules! import {
    ($(fn $name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {$(
        #[allow(non_snake_case, reason = "the names are Python's")]
        let $name = {
            let name = std::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()).ok()?;
            // SAFETY: the type is the one that Python declares.
            unsafe { $crate::python::interface::function::<unsafe extern "C" fn($($parameter),*) $(-> $result)?>(name) }?
        };
    )*};
}

pub(super) use import;
