//! Nodes that allocate and free. Each allocation keeps one address, and has fresh memory in every launch.

use protocol::{Grants, Placement, Queue, Reply, Request};

use super::capture::append;
use super::nodes::{Target, put};
use crate::api::grants::{self, amended};
use crate::api::pools::PINNED;
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Buffer, Handle, In, Out, Pointer};
use crate::records::graph_memory::{Allocation, GraphMemory};
use crate::records::operations::{Operation, Task};
use crate::records::pools::{Access, Gauge, Properties};
use crate::state::{Locked, PRIMARY, expect_reply};

/// `cudaMemAllocNodeParams`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Parameters<List> {
    properties: Properties,
    access: List,
    access_count: usize,
    size: u64,
    address: u64,
}

impl GraphMemory {
    /// An allocation is freed either in its own graph or in others, and once in each.
    pub(super) fn free_node(&mut self, call: Call, graph: Handle, address: u64) -> Result<Task> {
        let Allocation { graph: own, freed_by, .. } =
            self.allocations.get_mut(&address).ok_or(Error::InvalidValue)?;
        require(
            !freed_by.contains(&graph) && !freed_by.contains(own) && (graph != *own || freed_by.is_empty()),
        )?;
        freed_by.push(graph);
        Ok(Task::new(call, Operation::Free(address), None))
    }
}

/// The address of a new allocation, and its node's task.
fn promise(call: Call, mut state: Locked, allocation: Allocation) -> Result<(Locked, u64, Task)> {
    if allocation.size > state.settings().memory_bytes {
        return Err(Error::OutOfMemory);
    }
    let (mut state, reply) =
        call.ask(state, PRIMARY, Request::PlaceMemory(Placement::Promise { size: allocation.size }))?;
    let address = expect_reply!(reply, Reply::Allocated { address, .. } => address);
    state.graphs.memory.allocations.insert(address, allocation);
    Ok((state, address, Task::new(call, Operation::Allocate(address), None)))
}

pub(super) fn read(call: Call, graph: Handle, given: Out<Parameters<In<Access>>>) -> Result<Task> {
    let (mut state, parameters) = (call.state()?, given.as_in().get()?);
    let Parameters { properties, access, access_count, size, .. } = parameters;
    require(properties.allocation_type == PINNED && properties.shareable_as == 0 && size > 0)?;
    let device = state.located_device(properties.location)?;
    let grants = amended(&mut state, grants::only(device), access, access_count)?;
    let access = (0..access_count).map(|index| access.at(index)).collect::<Result<_>>()?;
    let (_, address, task) = promise(
        call,
        state,
        Allocation { access, ..Allocation::new(graph, properties, size, device, grants) },
    )?;
    given.set(Parameters { address, ..parameters }).map(|()| task)
}

pub(super) fn write(call: Call, node: Handle, result: Out<Parameters<Pointer>>) -> Result {
    let graphs = &mut call.state()?.graphs;
    let Operation::Allocate(address) = graphs.node(node)?.task.operation else {
        return Err(Error::InvalidValue);
    };
    let &Allocation { properties, ref access, size, .. } = &graphs.memory.allocations[&address];
    let list = if access.is_empty() { Pointer::NULL } else { Pointer::to(access) };
    result.set(Parameters { properties, access: list, access_count: access.len(), size, address })
}

/// A stream-ordered allocation in a capture, from a pool of this device with these properties and grants.
pub fn capture_allocation(
    call: Call,
    state: Locked,
    queue: Queue,
    size: u64,
    (properties, device, grants): (Properties, u8, Grants),
) -> Result<Pointer> {
    let graph = state.graphs.captures.graph_of(queue)?;
    let (mut state, address, task) =
        promise(call, state, Allocation::new(graph, properties, size, device, grants))?;
    append(&mut state, queue, task).map(|()| Handle(address))
}

pub fn capture_free(call: Call, mut state: Locked, queue: Queue, address: u64) -> Result {
    let graph = state.graphs.captures.graph_of(queue)?;
    let task = state.graphs.memory.free_node(call, graph, address)?;
    append(&mut state, queue, task)
}

/// `attribute` is a `CUgraphMem_attribute`: what is in use and its peak, then what is reserved and its peak.
fn with_gauge(
    call: Call,
    ordinal: i32,
    attribute: u32,
    act: impl FnOnce(&mut Gauge, bool) -> Result,
) -> Result {
    let mut state = call.state()?;
    let device = state.ordinal(ordinal)?;
    let gauge = state.graphs.memory.gauges.entry(device).or_default().get_mut(attribute as usize / 2);
    act(gauge.ok_or(Error::InvalidValue)?, attribute % 2 == 1)
}

api! {
    fn cudaGraphAddMemAllocNode | cuGraphAddMemAllocNode(
        call, node: Out<Handle>, graph: Handle, dependencies: In<Handle>, count: usize, parameters: Buffer<Parameters<In<Access>>>,
    ) {
        put(call, Target::new(node, graph, dependencies, count)?, |_| read(call, graph, parameters.0))
    }

    fn cudaGraphAddMemFreeNode | cuGraphAddMemFreeNode(
        call, node: Out<Handle>, graph: Handle, dependencies: In<Handle>, count: usize, pointer: Pointer,
    ) {
        let target = Target::new(node, graph, dependencies, count)?;
        put(call, target, |_| call.state()?.graphs.memory.free_node(call, graph, pointer.0))
    }

    fn cudaGraphMemAllocNodeGetParams | cuGraphMemAllocNodeGetParams(call, node: Handle, parameters: Buffer<Parameters<Pointer>>) {
        write(call, node, parameters.0)
    }

    fn cudaDeviceGetGraphMemAttribute | cuDeviceGetGraphMemAttribute(call, ordinal: i32, attribute: u32, value: Out<u64>) {
        with_gauge(call, ordinal, attribute, |gauge, is_peak| value.set(if is_peak { gauge.peak } else { gauge.now }))
    }

    /// A peak can only be set to 0, which starts it afresh.
    fn cudaDeviceSetGraphMemAttribute | cuDeviceSetGraphMemAttribute(call, ordinal: i32, attribute: u32, value: In<u64>) {
        with_gauge(call, ordinal, attribute, |gauge, is_peak| require(is_peak && value.get()? == 0).map(|()| gauge.peak = gauge.now))
    }

    fn cudaDeviceGraphMemTrim | cuDeviceGraphMemTrim(call, ordinal: i32) {
        let mut state = call.state()?;
        let device = state.ordinal(ordinal)?;
        let [used, reserved] = state.graphs.memory.gauges.entry(device).or_default();
        reserved.now = used.now;
        Ok(())
    }
}

crate::layouts::layouts! {
    [Parameters<Pointer>] == "cudaMemAllocNodeParams" in .. => {
        properties: "poolProps", access: "accessDescs", access_count: "accessDescCount", size: "bytesize",
        address: "dptr",
    }
    [Parameters<Pointer>] == "hipMemAllocNodeParams" in .. => {
        properties: "poolProps", access: "accessDescs", access_count: "accessDescCount", size: "bytesize",
        address: "dptr",
    }
    [Parameters<Pointer>] == "CUDA_MEM_ALLOC_NODE_PARAMS" in .. => {
        properties: "poolProps", access: "accessDescs", access_count: "accessDescCount", size: "bytesize",
        address: "dptr",
    }
    [Parameters<Pointer>] == "cudaMemAllocNodeParamsV2" in 12020.. => {
        properties: "poolProps", access: "accessDescs", access_count: "accessDescCount", size: "bytesize",
        address: "dptr",
    }
    [Parameters<Pointer>] == "CUDA_MEM_ALLOC_NODE_PARAMS_v2" in 12020.. => {
        properties: "poolProps", access: "accessDescs", access_count: "accessDescCount", size: "bytesize",
        address: "dptr",
    }
}
