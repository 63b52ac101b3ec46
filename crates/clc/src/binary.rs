//! Program binaries.

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use crate::Kernel;

/// The last byte is the version of the format, and of the launch conventions in `abi`.
const MAGIC: &[u8] = b"warpstep-clc\0\x01";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum BinaryKind {
    Object,
    Library,
    Executable,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binary {
    pub kind: BinaryKind,
    /// One module. This and `kernels` are empty unless it is an executable.
    pub ptx: String,
    pub kernels: Vec<Kernel>,
    /// What an object or a library is made of.
    pub(crate) units: Vec<Unit>,
}

/// One compiled source.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Unit {
    /// LLVM IR as text, not yet optimised.
    pub ir: String,
    pub optimise: bool,
}

impl Binary {
    pub(crate) fn of_units(kind: BinaryKind, units: Vec<Unit>) -> Binary {
        Binary { kind, ptx: String::new(), kernels: Vec::new(), units }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        seal(self)
    }

    /// `None` unless these are just the bytes that `to_bytes` gave.
    pub fn from_bytes(bytes: &[u8]) -> Option<Binary> {
        unseal(bytes)
    }
}

/// Serialises with a checksum.
pub(crate) fn seal(value: &impl Serialize) -> Vec<u8> {
    let body = postcard::to_stdvec(value).expect("a vector takes any value");
    [MAGIC, &XxHash3_128::oneshot(&body).to_le_bytes(), &body].concat()
}

pub(crate) fn unseal<T: for<'a> Deserialize<'a>>(bytes: &[u8]) -> Option<T> {
    let (checksum, body) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
    (XxHash3_128::oneshot(body) == u128::from_le_bytes(*checksum)).then(|| postcard::from_bytes(body).ok())?
}

#[derive(Debug, Clone)]
pub struct Built {
    pub binary: Binary,
    /// The compiler's warnings.
    pub log: String,
}
