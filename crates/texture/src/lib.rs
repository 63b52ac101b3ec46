//! What a texture or surface is, and which bytes a fetch from it means. Nothing here touches memory.
//!
//! Texels lie in rows in ordinary device memory, so every check on memory covers them too.

mod cube;
mod format;
mod query;
mod sampling;
mod surface;

use serde::{Deserialize, Serialize};

pub use format::{Format, Number};
pub use query::Query;
pub use sampling::{AddressMode, Detail, Fetch, Position, Sampler};
pub use surface::Boundary;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Geometry {
    /// Of one layer or face.
    pub dimensions: u8,
    pub layered: bool,
    pub cube: bool,
}

impl Geometry {
    pub const fn plain(dimensions: u8) -> Geometry {
        Geometry { dimensions, layered: false, cube: false }
    }
}

impl std::fmt::Display for Geometry {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let layered = if self.layered { "layered " } else { "" };
        if self.cube { write!(f, "{layered}cubemap") } else { write!(f, "{layered}{}D", self.dimensions) }
    }
}

/// One mipmap level.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Level {
    pub address: u64,
    /// Texels in a row, rows in a slice, and slices. A slice is a plane of a volume, a layer or a face.
    pub size: [u32; 3],
    pub row_pitch: u64,
}

impl Level {
    #[inline]
    pub fn slice_pitch(&self) -> u64 {
        self.row_pitch * u64::from(self.size[1])
    }

    #[inline]
    pub fn address_of(&self, byte: u64, row: u64, slice: u64) -> u64 {
        self.address.wrapping_add(slice * self.slice_pitch() + row * self.row_pitch + byte)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Texture {
    pub format: Format,
    pub geometry: Geometry,
    /// At least one, the largest first.
    pub levels: Vec<Level>,
    /// A surface has none.
    pub sampler: Option<Sampler>,
}
