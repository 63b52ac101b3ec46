//! Asks the interpreter which of the user's string literals a source for NVRTC came from.

use std::ffi::{CStr, CString, c_char, c_int};

use super::frames;
use super::interface::{Object, import};

/// The source with `#line` directives. `None` unless Python code made the current call.
pub fn with_line_directives(source: &CStr) -> Option<CString> {
    import! {
        fn PyGILState_Ensure() -> c_int;
        fn PyGILState_Release(c_int);
        fn PyImport_ImportModule(*const c_char) -> Object;
        fn PyObject_GetAttrString(Object, *const c_char) -> Object;
        fn PyUnicode_FromString(*const c_char) -> Object;
        fn PyTuple_New(isize) -> Object;
        fn PyTuple_SetItem(Object, isize, Object) -> c_int;
        fn PyObject_CallObject(Object, Object) -> Object;
        fn PyUnicode_AsUTF8(Object) -> *const c_char;
        fn PyErr_Clear();
        fn Py_DecRef(Object);
    }
    if frames::capture().is_empty() {
        return None;
    }
    let mut owned = Vec::new();
    // SAFETY: the thread is Python's and holds none of our locks, so it can take the interpreter's. Each
    // object is checked, and released once; the tuple takes over its item.
    unsafe {
        let lock = PyGILState_Ensure();
        let made = |object: Object| Some(object).filter(|object| !object.is_null());
        let mut own = |object| made(object).inspect(|&object| owned.push(object));
        let mut call = || {
            let module = own(PyImport_ImportModule(c"warpstep_clients.literals".as_ptr()))?;
            let function = own(PyObject_GetAttrString(module, c"with_line_directives".as_ptr()))?;
            let arguments = own(PyTuple_New(1))?;
            PyTuple_SetItem(arguments, 0, made(PyUnicode_FromString(source.as_ptr()))?);
            let text = PyUnicode_AsUTF8(own(PyObject_CallObject(function, arguments))?);
            (!text.is_null()).then(|| CStr::from_ptr(text).to_owned())
        };
        let result = call();
        PyErr_Clear();
        owned.into_iter().for_each(|object| Py_DecRef(object));
        PyGILState_Release(lock);
        result
    }
}
