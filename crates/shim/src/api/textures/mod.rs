//! Arrays, and texture and surface objects. An array is device memory whose shape only this side knows.

mod arrays;
mod copies;
mod descriptions;
mod formats;
mod objects;

pub use copies::{array_region, texel_bytes};
