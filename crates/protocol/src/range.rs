//! A launch over a range of work-items, whose arguments have rights and bounds of their own.

use serde::{Deserialize, Serialize};

/// Every thread of such a launch must reach each barrier, and its findings speak of work-items.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Range {
    /// The number of the first work-item.
    pub offset: [u64; 3],
    /// The values of `%envreg3` and those after it.
    pub environment: Vec<u32>,
    pub shared: Vec<SharedArgument>,
    pub buffers: Vec<BufferArgument>,
    pub mapped: Vec<MappedBytes>,
}

/// A parameter that points at shared memory of its own. The device fills in its address.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SharedArgument {
    pub name: String,
    /// Of the pointer, in the launch's arguments.
    pub offset: u32,
    pub size: u32,
}

/// An allocation, or a part of one, that a parameter stands for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BufferArgument {
    pub name: String,
    pub address: u64,
    pub size: u64,
    pub readable: bool,
    pub writable: bool,
}

/// Device memory of which the client holds a copy.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct MappedBytes {
    pub address: u64,
    pub size: u64,
    pub for_writing: bool,
}
