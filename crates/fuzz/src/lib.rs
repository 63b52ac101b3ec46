//! Fuzz targets: each takes any bytes, and may refuse them but must not panic, hang or exhaust memory.

mod containers;
mod expressions;
mod kernels;
mod recordings;
mod requests;
mod seeds;
mod suppressions;
mod words;

use anyhow::Result;

pub use words::swap_word;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]) -> Result<()>,
    /// Real inputs to start from.
    pub seeds: fn() -> Result<Vec<Vec<u8>>>,
    pub is_text: bool,
}

pub const TARGETS: &[Target] = &[
    Target { name: "ptx", run: kernels::run, seeds: kernels::seeds, is_text: true },
    Target { name: "fatbin", run: containers::run, seeds: containers::seeds, is_text: false },
    Target { name: "protocol", run: requests::run, seeds: requests::seeds, is_text: false },
    Target { name: "recording", run: recordings::run, seeds: recordings::seeds, is_text: true },
    Target { name: "expressions", run: expressions::run, seeds: expressions::seeds, is_text: true },
    Target { name: "suppressions", run: suppressions::run, seeds: suppressions::seeds, is_text: true },
];
