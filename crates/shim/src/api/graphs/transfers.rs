//! The parameters of nodes that copy and fill.

use protocol::{Extent, MemoryKind, Region, Reply, Request};

use super::capture::draft;
use crate::api::copies::{self, INFERRED};
use crate::api::fills::fill;
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Buffer, Handle, In, Out, Pointer};
use crate::records::operations::{Given, Operation, Task};
use crate::state::{PRIMARY, State};

/// `cudaMemsetParams`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Fill {
    to: Pointer,
    pitch: u64,
    value: u32,
    element_size: u32,
    width: u64,
    height: u64,
}

/// `hipMemsetParams`
#[derive(Clone, Copy)]
#[repr(C)]
struct HipFill {
    to: Pointer,
    element_size: u32,
    height: u64,
    pitch: u64,
    value: u32,
    width: u64,
}

impl Fill {
    fn get(call: Call, given: In<Fill>) -> Result<Fill> {
        if !call.is_hip() {
            return given.get();
        }
        let HipFill { to, element_size, height, pitch, value, width } = given.cast().get()?;
        Ok(Fill { to, pitch, value, element_size, width, height })
    }

    fn give(self, call: Call, result: Out<Fill>) -> Result {
        let Fill { to, pitch, value, element_size, width, height } = self;
        let in_hip = HipFill { to, element_size, height, pitch, value, width };
        if call.is_hip() { result.cast().set(in_hip) } else { result.set(self) }
    }
}

pub(super) fn read_copy(call: Call, parameters: In<u8>, context: Handle) -> Result<Task> {
    let (mut task, kept) = if call.is_runtime() {
        let task = draft(call, context, |stream| copies::runtime_3d(call, parameters.cast().get()?, stream))?;
        (task, Given::Runtime(Box::new(parameters.cast().get()?)))
    } else {
        let task = draft(call, context, |stream| copies::driver_3d(call, parameters.cast(), stream))?;
        (task, Given::Driver(Box::new(parameters.cast().get()?)))
    };
    if let Operation::Copy { given, .. } = &mut task.operation {
        *given = Some(kept);
    }
    Ok(task)
}

pub(super) fn linear(call: Call, to: Pointer, from: Pointer, size: u64, kind: u32) -> Result<Task> {
    draft(call, Handle::NULL, |stream| copies::linear(call, to, from, size, kind, stream))
}

pub(super) fn read_fill(call: Call, parameters: In<Fill>, context: Handle) -> Result<Task> {
    let Fill { to, pitch, value, element_size, width, height } = Fill::get(call, parameters)?;
    require(matches!(element_size, 1 | 2 | 4))?;
    // The pitch means nothing for one row.
    let (to, extent) =
        (copies::region(to, if height > 1 { pitch } else { 0 }, 0), Extent { width, height, depth: 1 });
    draft(call, context, |stream| {
        fill(call, to, &value.to_le_bytes()[..element_size as usize], extent, stream)
    })
}

fn is_on_device(state: &mut State, end: Region) -> bool {
    let found = state.request(PRIMARY, Request::Describe { address: end.address });
    end.on_device
        || matches!(found, Ok(Reply::Described(Some(it))) if !matches!(it.kind, MemoryKind::Pinned | MemoryKind::Registered))
}

pub(super) fn write_copy(call: Call, node: Handle, result: Out<u8>) -> Result {
    let mut state = call.state()?;
    let Operation::Copy { to, from, extent, given } = state.graphs.node(node)?.task.operation.clone() else {
        return Err(Error::InvalidValue);
    };
    let Extent { width, height, depth } = extent;
    let shape = |end: Region| {
        let pitch = end.row_pitch.max(width);
        (pitch, (end.slice_pitch / pitch).max(height))
    };
    match (given, call.is_runtime()) {
        (Some(Given::Runtime(given)), true) => result.cast().set(*given),
        (Some(Given::Driver(given)), false) => result.cast().set(*given),
        (_, true) => {
            // No array and no position, then the `cudaPitchedPtr`.
            let ends = [from, to].map(|end| [0, 0, 0, 0, end.address, shape(end).0, width, shape(end).1]);
            let kind = match (from.on_device, to.on_device) {
                (false, false) => INFERRED,
                (from, to) => u32::from(from) << 1 | u32::from(to),
            };
            write_words(result, &[&ends[0], &ends[1], &[width, height, depth, kind.into()]])
        }
        (_, false) => {
            // No position or level, then the type of memory with its host and device pointers.
            let ends = [from, to].map(|end| {
                let [kind, host, device] =
                    if is_on_device(&mut state, end) { [2, 0, end.address] } else { [1, end.address, 0] };
                [0, 0, 0, 0, kind, host, device, 0, 0, shape(end).0, shape(end).1]
            });
            write_words(result, &[&ends[0], &ends[1], &[width, height, depth]])
        }
    }
}

fn write_words(result: Out<u8>, parts: &[&[u64]]) -> Result {
    parts.concat().into_iter().enumerate().try_for_each(|(index, word)| result.cast().set_at(index, word))
}

pub(super) fn write_fill(call: Call, node: Handle, result: Out<Fill>) -> Result {
    let mut state = call.state()?;
    let Operation::Fill { to, extent, pattern } = &state.graphs.node(node)?.task.operation else {
        return Err(Error::InvalidValue);
    };
    let fill = Fill {
        to: Handle(to.address),
        pitch: to.row_pitch,
        value: pattern.iter().rev().fold(0, |value, &byte| value << 8 | u32::from(byte)),
        element_size: pattern.len() as u32,
        width: extent.width / pattern.len() as u64,
        height: extent.height * extent.depth,
    };
    fill.give(call, result)
}

api! {
    fn cudaGraphMemcpyNodeGetParams | cuGraphMemcpyNodeGetParams(call, node: Handle, parameters: Buffer) {
        write_copy(call, node, parameters.0)
    }

    fn cudaGraphMemsetNodeGetParams | cuGraphMemsetNodeGetParams(call, node: Handle, parameters: Buffer<Fill>) {
        write_fill(call, node, parameters.0)
    }
}

crate::layouts::layouts! {
    [HipFill] == "hipMemsetParams" in .. => {
        to: "dst", pitch: "pitch", value: "value", element_size: "elementSize", width: "width", height: "height",
    }
    [Fill] == "cudaMemsetParams" in .. => {
        to: "dst", pitch: "pitch", value: "value", element_size: "elementSize", width: "width",
        height: "height",
    }
    [Fill] == "CUDA_MEMSET_NODE_PARAMS" in .. => {
        to: "dst", pitch: "pitch", value: "value", element_size: "elementSize", width: "width",
        height: "height",
    }
    [Fill] <= "cudaMemsetParamsV2" in 12020.. => {
        to: "dst", pitch: "pitch", value: "value", element_size: "elementSize", width: "width",
        height: "height",
    }
    [Fill] <= "CUDA_MEMSET_NODE_PARAMS_v2" in 12020.. => {
        to: "dst", pitch: "pitch", value: "value", element_size: "elementSize", width: "width",
        height: "height",
    }
    [crate::records::operations::RuntimeCopy] == "cudaMemcpy3DParms" in .. => {}
    [crate::records::operations::RuntimeCopy] == "hipMemcpy3DParms" in .. => {}
    [crate::records::operations::DriverCopy] == "CUDA_MEMCPY3D" in .. => {}
}
