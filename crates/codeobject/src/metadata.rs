//! The MessagePack note that describes each kernel and its arguments ("Code Object V5 Metadata" in LLVM's guide).

use serde::Deserialize;

use crate::Error;

/// The note nests four deep. The limit keeps a damaged one from overflowing the stack.
const MAX_DEPTH: usize = 16;
const MAX_KERNARG_BYTES: u32 = 1 << 20;

#[derive(Deserialize)]
pub(crate) struct Note {
    #[serde(rename = "amdhsa.kernels", default)]
    pub kernels: Vec<Metadata>,
    /// Version 3 has none.
    #[serde(rename = "amdhsa.target")]
    pub target: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Metadata {
    #[serde(rename = ".name")]
    pub name: String,
    /// The descriptor's symbol.
    #[serde(rename = ".symbol")]
    pub symbol: String,
    /// The program's own, and then the hidden ones. All lie within `kernarg_bytes`.
    #[serde(rename = ".args", default)]
    pub arguments: Vec<Argument>,
    #[serde(rename = ".kernarg_segment_size")]
    pub kernarg_bytes: u32,
    #[serde(rename = ".max_flat_workgroup_size")]
    pub max_workgroup_size: u32,
    #[serde(rename = ".reqd_workgroup_size")]
    pub required_workgroup_size: Option<[u32; 3]>,
    #[serde(rename = ".sgpr_count", default)]
    pub scalar_registers: u32,
    #[serde(rename = ".vgpr_count", default)]
    pub vector_registers: u32,
    /// `init` or `fini` for a kernel that runs the constructors or destructors of variables.
    #[serde(rename = ".kind")]
    pub kind: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Argument {
    #[serde(rename = ".name")]
    pub name: Option<String>,
    #[serde(rename = ".offset")]
    pub offset: u32,
    #[serde(rename = ".size")]
    pub size: u32,
    #[serde(rename = ".value_kind")]
    pub kind: ArgumentKind,
}

/// An axis is 0, 1 or 2.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(from = "String")]
pub enum ArgumentKind {
    Value,
    GlobalBuffer,
    /// OpenCL's images, samplers, pipes, queues and pointers to LDS.
    Other(String),
    BlockCount(usize),
    GroupSize(usize),
    Remainder(usize),
    GlobalOffset(usize),
    GridDimensions,
    DynamicLdsSize,
    HostcallBuffer,
    PrintfBuffer,
    Heap,
    MultigridSync,
    PrivateBase,
    SharedBase,
    QueuePointer,
    /// Padding, and what serves OpenCL's queues on the device.
    OtherHidden(String),
}

impl ArgumentKind {
    /// Whether the runtime gives its value, and not the program.
    pub fn is_hidden(&self) -> bool {
        !matches!(self, Self::Value | Self::GlobalBuffer | Self::Other(_))
    }
}

impl From<String> for ArgumentKind {
    fn from(name: String) -> Self {
        let axis =
            ["_x", "_y", "_z"].iter().zip(0..).find_map(|(end, axis)| Some((name.strip_suffix(end)?, axis)));
        match axis.unwrap_or((&name, 0)) {
            ("by_value", _) => Self::Value,
            ("global_buffer", _) => Self::GlobalBuffer,
            ("hidden_block_count", axis) => Self::BlockCount(axis),
            ("hidden_group_size", axis) => Self::GroupSize(axis),
            ("hidden_remainder", axis) => Self::Remainder(axis),
            ("hidden_global_offset", axis) => Self::GlobalOffset(axis),
            ("hidden_grid_dims", _) => Self::GridDimensions,
            ("hidden_dynamic_lds_size", _) => Self::DynamicLdsSize,
            ("hidden_hostcall_buffer", _) => Self::HostcallBuffer,
            ("hidden_printf_buffer", _) => Self::PrintfBuffer,
            ("hidden_heap_v1", _) => Self::Heap,
            ("hidden_multigrid_sync_arg", _) => Self::MultigridSync,
            ("hidden_private_base", _) => Self::PrivateBase,
            ("hidden_shared_base", _) => Self::SharedBase,
            ("hidden_queue_ptr", _) => Self::QueuePointer,
            _ if name.starts_with("hidden_") => Self::OtherHidden(name),
            _ => Self::Other(name),
        }
    }
}

impl Note {
    pub fn parse(bytes: &[u8]) -> Result<Note, Error> {
        let damaged = |what: String| Error::Damaged("code object's metadata", what);
        let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
        reader.set_max_depth(MAX_DEPTH);
        let note = Note::deserialize(&mut reader).map_err(|error| damaged(error.to_string()))?;
        for kernel in &note.kernels {
            let fits = |it: &Argument| it.offset.saturating_add(it.size) <= kernel.kernarg_bytes;
            if kernel.kernarg_bytes > MAX_KERNARG_BYTES || !kernel.arguments.iter().all(fits) {
                return Err(damaged(format!("the arguments of {} do not fit in their segment", kernel.name)));
            }
        }
        Ok(note)
    }
}
