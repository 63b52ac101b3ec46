//! What each cubin was made from, kept on disk because clients keep their cubins there.

use clc::cache::{Cache, Key};

use crate::ffi::In;
use crate::{images, state};

/// Named images, as they would be given to the driver's linker.
pub type Inputs = Vec<(String, Vec<u8>)>;

pub fn cache() -> Result<Cache, clc::Error> {
    Cache::open("kernels")
}

/// Only the bytes that a cubin's header accounts for reach the driver.
fn key(cubin: &[u8]) -> Option<Key> {
    Some(Key::of(cubin.get(..images::elf_size(cubin)?)?))
}

pub fn remember(cubin: In<u8>, inputs: &Inputs) {
    let Some(key) = images::at(cubin).ok().and_then(|parts| key(parts.first()?)) else { return };
    if let Err(error) = cache().and_then(|cache| cache.store(key, inputs)) {
        state::lock().note_once(format!("the PTX of a compiled kernel cannot be kept: {}", error.log()));
    }
}

/// A bundle of what this image was made from, if it is a cubin that a watched compiler made.
pub fn ptx_behind(image: &[u8]) -> Option<Vec<u8>> {
    inputs_of(image).map(|inputs| images::bundle(&inputs))
}

pub fn inputs_of(image: &[u8]) -> Option<Inputs> {
    let key = key(image)?;
    cache().ok()?.find(key)
}
