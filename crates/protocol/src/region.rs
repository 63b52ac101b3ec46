//! The shapes of copies and fills.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    /// In bytes.
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}

impl Extent {
    pub fn row(width: u64) -> Extent {
        Extent { width, height: 1, depth: 1 }
    }

    pub fn is_empty(self) -> bool {
        self.width == 0 || self.height == 0 || self.depth == 0
    }
}

/// Where the rows of an [`Extent`] lie.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    pub address: u64,
    pub row_pitch: u64,
    pub slice_pitch: u64,
    /// The caller says that this is device memory, so ordinary memory here is its bug.
    pub on_device: bool,
}

impl Region {
    /// Whether the rows could be in a process's own memory.
    pub fn may_be_ordinary(self, extent: Extent) -> bool {
        /// No process has memory below this address.
        const FIRST_PAGE: u64 = 4096;
        !self.on_device && self.address >= FIRST_PAGE && self.address.checked_add(self.span(extent)).is_some()
    }

    /// The bytes from the first row's start to the last row's end, saturating.
    pub fn span(self, extent: Extent) -> u64 {
        let slices = extent.depth.saturating_sub(1).saturating_mul(self.slice_pitch);
        let rows = extent.height.saturating_sub(1).saturating_mul(self.row_pitch);
        slices.saturating_add(rows).saturating_add(extent.width)
    }

    /// Whether no two rows overlap.
    pub fn holds(self, extent: Extent) -> bool {
        (extent.height <= 1 || self.row_pitch >= extent.width)
            && (extent.depth <= 1 || self.slice_pitch >= self.span(Extent { depth: 1, ..extent }))
    }

    /// Each row's offset from `address`. The span must not have saturated.
    pub fn rows(self, extent: Extent) -> impl Iterator<Item = u64> {
        (0..extent.depth)
            .flat_map(move |z| (0..extent.height).map(move |y| z * self.slice_pitch + y * self.row_pitch))
    }
}
