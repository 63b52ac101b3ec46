//! What the host API must know of a kernel.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kernel {
    pub name: String,
    /// The name of its entry in the PTX.
    pub symbol: String,
    pub arguments: Vec<Argument>,
    pub required_size: Option<[u32; 3]>,
    /// As `CL_KERNEL_ATTRIBUTES` gives them.
    pub attributes: String,
}

impl Kernel {
    /// The length of a launch's arguments.
    pub fn argument_bytes(&self) -> usize {
        self.arguments.last().map_or(0, |last| (last.offset + last.size) as usize)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Argument {
    pub name: String,
    /// As `CL_KERNEL_ARG_TYPE_NAME` gives it.
    pub type_name: String,
    pub kind: ArgumentKind,
    pub is_const: bool,
    pub is_restrict: bool,
    pub is_volatile: bool,
    /// Its place in a launch's arguments. All but values take 8 bytes.
    pub offset: u32,
    pub size: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ArgumentKind {
    Value,
    Pointer(Space),
    /// Passed as the address of an `abi::Image`. `object_type` is a `cl_mem_object_type`.
    Image {
        object_type: u32,
        access: Access,
    },
    /// Passed as `abi::sampler` says.
    Sampler,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Space {
    Global,
    Constant,
    Local,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    ReadOnly,
    WriteOnly,
}
