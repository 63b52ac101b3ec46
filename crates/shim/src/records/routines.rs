//! Host code that acts as a command in a stream.

use std::sync::{Mutex, PoisonError};

use crate::ffi::Pointer;

pub type Release = extern "C" fn(Pointer);

pub struct Routine {
    pub name: String,
    pub body: extern "C" fn(Pointer) -> u32,
    pub release: Option<Release>,
    pub data: Pointer,
}

/// A graph drops its routines under the state's lock, where their owners' code must not run.
pub static SPENT: Mutex<Vec<(Release, Pointer)>> = Mutex::new(Vec::new());

impl Drop for Routine {
    fn drop(&mut self) {
        SPENT.lock().unwrap_or_else(PoisonError::into_inner).extend(self.release.map(|it| (it, self.data)));
    }
}
