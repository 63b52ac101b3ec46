//! What the host's libgomp has mapped to its nvptx devices. OMPD has no call for this, so it is for Rust only.

use crate::abi::{Handle, Rc};
use crate::layout::{Devices, node};
use crate::space::{Side, Space};
use crate::tool::Memory;
use crate::{Result, handles, host};

/// `OFFLOAD_TARGET_TYPE_NVIDIA_PTX`
const NVPTX: u32 = 5;
const MOST_DEVICES: u32 = 1024;
/// Counts from here on are marks: for good, a link not in use, or an element of a struct.
const SPECIAL: u64 = !7;
const UNUSED_LINK: u64 = SPECIAL | 1;
const IN_STRUCT: u64 = SPECIAL | 4;
const FIRST_IN_STRUCT: u64 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mapping {
    pub host: u64,
    pub device: u64,
    pub size: u64,
    /// `None` if it stays for good, as a `declare target` variable does.
    pub references: Option<u64>,
}

/// A binary tree for each device. Walking one takes memory, so that is left to the caller.
pub struct MappingTrees {
    memory: Memory,
    layout: &'static Devices,
    devices: u64,
    /// How many devices there are.
    pub count: u32,
}

impl MappingTrees {
    /// # Safety
    /// The handle is a process's, and its context outlives the result.
    pub unsafe fn of(process: Handle) -> Result<MappingTrees> {
        // SAFETY: the caller's promise.
        let Space { memory, side, .. } = unsafe { handles::open(process) }?;
        let Side::Host(host) = side else { return Err(Rc::BAD_INPUT) };
        let count = host::variable_in(&memory, c"omp_get_num_devices", host::Which::Int)
            .ok_or(Rc::UNAVAILABLE)?
            .address;
        // The array's pointer follows that count and one other. Each device is checked in `root`.
        let devices = memory.pointer(count.wrapping_add(15) & !7, 0)?;
        let count = Some(memory.word(count, 0)?).filter(|&count| count <= MOST_DEVICES).ok_or(Rc::ERROR)?;
        Ok(MappingTrees { memory, layout: &host.release.devices, devices, count })
    }

    /// Null for an empty tree, and for a device of another kind.
    pub fn root(&self, device: u32) -> Result<u64> {
        let (memory, device) =
            (&self.memory, self.devices.wrapping_add(u64::from(device) * self.layout.size));
        match (
            memory.has_string(memory.pointer(device, 0)?, c"nvptx"),
            memory.word(device, self.layout.kind)?,
        ) {
            (true, NVPTX) => memory.pointer(device, self.layout.mem_map),
            (false, 6..=8) => Ok(0),
            _ => Err(Rc::INCOMPATIBLE),
        }
    }

    /// A node's children, either of which may be null, and its mapping if that is in use.
    pub fn node(&self, at: u64) -> Result<([u64; 2], Option<Mapping>)> {
        let field = |offset| self.memory.pointer(at, offset);
        let mark = field(node::REFCOUNT)?;
        let count = match field(node::STRUCTELEM_REFCOUNT)? {
            _ if mark < IN_STRUCT => mark,
            count if mark & FIRST_IN_STRUCT != 0 => count,
            firsts => self.memory.pointer(firsts, 0)?,
        };
        let (host, block) =
            (field(node::HOST_START)?, self.memory.pointer(field(node::TGT)?, self.layout.tgt_start)?);
        let mapping = Mapping {
            host,
            device: block.wrapping_add(field(node::TGT_OFFSET)?),
            size: field(node::HOST_END)?.wrapping_sub(host),
            references: Some(count).filter(|&count| count < SPECIAL),
        };
        Ok(([field(node::LEFT)?, field(node::RIGHT)?], Some(mapping).filter(|_| mark != UNUSED_LINK)))
    }
}
