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
        self.address
            .wrapping_add(slice.wrapping_mul(self.slice_pitch()))
            .wrapping_add(row * self.row_pitch + byte)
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

impl Texture {
    /// Whether it keeps the promises of its fields, as one from outside the process may not.
    pub fn is_valid(&self) -> bool {
        let (Format { channel_bytes, channels, .. }, geometry) = (self.format, self.geometry);
        let is_whole = |level: &Level| {
            let [width, rows, slices] = level.size.map(u64::from);
            let bytes = level.row_pitch.checked_mul(rows * slices);
            // Linear memory may be empty, and is all border then.
            let may_be_empty =
                !geometry.cube && self.sampler.is_some_and(|it| it.modes[0] == AddressMode::Border);
            (width > 0 || may_be_empty)
                && rows * slices > 0
                && bytes.is_some_and(|bytes| bytes < 1 << 48)
                && (!geometry.cube || geometry.dimensions == 2 && width == rows && slices % 6 == 0)
        };
        [channel_bytes, channels].iter().all(|count| [1, 2, 4].contains(count))
            && (1..=3).contains(&geometry.dimensions)
            && !self.levels.is_empty()
            && self.levels.iter().all(is_whole)
    }
}
