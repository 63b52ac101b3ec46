//! Conditional nodes. A handle is the address of a word of device memory, which `cudaGraphSetConditional`
//! writes and a launch reads.

use protocol::{Placement, Reply, Request};

use super::building::add_graph;
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Handle, Out, Pointer};
use crate::records::graphs::Condition;
use crate::records::operations::{Conditional, IF, Operation, Task, WHILE};
use crate::state::expect_reply;

const SWITCH: u32 = 2;

/// More cases than any switch has, and few enough to make at once.
const MOST_BODIES: u32 = 1 << 16;

/// The start of `cudaConditionalNodeParams`. The node runs in its handle's context.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Parameters {
    address: u64,
    kind: u32,
    size: u32,
    bodies: Pointer,
}

pub(super) fn read(call: Call, graph: Handle, given: Out<Parameters>) -> Result<Task> {
    let (mut state, parameters) = (call.state()?, given.as_in().get()?);
    let Parameters { address, kind, size, .. } = parameters;
    require(matches!((kind, size), (IF, 1 | 2) | (WHILE, 1) | (SWITCH, 1..=MOST_BODIES)))?;
    let &Condition { graph: owner, context, is_used, .. } =
        state.graphs.conditions.get(&address).ok_or(Error::InvalidValue)?;
    require(!is_used && state.graphs.family(owner).contains(&graph))?;
    state.graphs.conditions.entry(address).and_modify(|condition| condition.is_used = true);
    let bodies: Vec<Handle> = (0..size).map(|_| add_graph(&mut state, true)).collect();
    given.set(Parameters { bodies: Pointer::to(&bodies), ..parameters })?;
    Ok(Task::new(call, Operation::Conditional(Conditional { address, kind, bodies }), Some(context)))
}

pub(super) fn write(call: Call, node: Handle, result: Out<Parameters>) -> Result {
    match call.state()?.graphs.node(node)?.task.operation {
        Operation::Conditional(Conditional { address, kind, ref bodies }) => {
            result.set(Parameters { address, kind, size: bodies.len() as u32, bodies: Pointer::to(bodies) })
        }
        _ => Err(Error::InvalidValue),
    }
}

fn create(
    call: Call,
    result: Out<Handle>,
    graph: Handle,
    context: Handle,
    default: u32,
    flags: u32,
) -> Result {
    let (mut state, context) =
        if context == Handle::NULL { call.context()? } else { (call.state()?, context) };
    require(flags <= 1 && !result.is_null() && state.contexts.contains_key(&context))?;
    state.graphs.graph(graph)?;
    let reply = state.request(context, Request::PlaceMemory(Placement::Word))?;
    let address = expect_reply!(reply, Reply::Allocated { address, .. } => address);
    let default = (flags == 1).then_some(default);
    state.graphs.conditions.insert(address, Condition { graph, context, default, is_used: false });
    result.set(Handle(address))
}

api! {
    fn cudaGraphConditionalHandleCreate(call, handle: Out<Handle>, graph: Handle, default: u32, flags: u32) {
        create(call, handle, graph, Handle::NULL, default, flags)
    }

    fn cudaGraphConditionalHandleCreate_v2 | cuGraphConditionalHandleCreate(
        call, handle: Out<Handle>, graph: Handle, context: Handle, default: u32, flags: u32,
    ) {
        create(call, handle, graph, context, default, flags)
    }
}

crate::layouts::layouts! {
    [Parameters] <= "cudaConditionalNodeParams" in 12030.. => {
        address: "handle", kind: "type", size: "size", bodies: "phGraph_out",
    }
    [Parameters] <= "CUDA_CONDITIONAL_NODE_PARAMS" in 12030.. => {
        address: "handle", kind: "type", size: "size", bodies: "phGraph_out",
    }
}
