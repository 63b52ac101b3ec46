//! Arrays, and texture and surface objects. An array is device memory whose shape only this side knows.

mod arrays;
mod copies;
mod descriptions;
mod formats;
mod objects;

use std::collections::BTreeMap;

use crate::ffi::Handle;

pub use copies::{array_region, texel_bytes};

#[derive(Default)]
pub struct Textures {
    arrays: BTreeMap<Handle, arrays::Array>,
    objects: BTreeMap<Handle, objects::Object>,
}

impl Textures {
    pub fn forget_context(&mut self, context: Handle) {
        self.arrays.retain(|_, array| array.context != context);
        self.objects.retain(|_, object| object.context != context);
    }
}
