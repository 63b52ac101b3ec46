//! AMD's offload bundles, code objects, kernel descriptors and metadata. Nothing here executes code.
//!
//! [`bundles`] takes the device code out of whatever holds it, and [`CodeObject::parse`] reads one target's.
//! The formats are those of LLVM's "User Guide for AMDGPU Backend" and "Clang Offload Bundler".

mod bundle;
mod descriptor;
mod elf;
mod host;
mod metadata;

pub use bundle::{Bundle, Entry, Extent, extent, serves};
pub use descriptor::{Denormals, Descriptor, UserRegister};
pub use elf::{CodeObject, Kernel, Relocation, Segment, Symbol, SymbolKind, is_code_object};
pub use host::{FATBIN_SECTION, bundles};
pub use metadata::{Argument, ArgumentKind, Metadata};

/// The most bytes that one container may expand to.
pub const MAX_BYTES: usize = 1 << 30;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not an offload bundle, a code object, or a file that holds either")]
    Unrecognized,
    #[error("the {0} is cut off")]
    CutOff(&'static str),
    #[error("the {0} is damaged: {1}")]
    Damaged(&'static str, String),
    /// Well-formed, but not something that warpstep reads.
    #[error("{0}")]
    Unsupported(String),
}

/// The little-endian field of `width` bytes at `offset`.
fn field(bytes: &[u8], offset: usize, width: usize) -> Option<u64> {
    let field = bytes.get(offset..)?.get(..width)?;
    Some(field.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

/// Where `size` bytes at `offset` lie, if they are all in `bytes`.
fn span(bytes: &[u8], offset: u64, size: u64) -> Option<std::ops::Range<usize>> {
    let end = offset.checked_add(size).filter(|&end| end <= bytes.len() as u64)?;
    Some(offset as usize..end as usize)
}
