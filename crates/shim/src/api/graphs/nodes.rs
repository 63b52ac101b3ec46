//! Adding nodes, and reading and changing their parameters, in a graph or in an executable one.

use super::building::{add_node, clone_graph, destroy_graph};
use super::executables::change_step;
use super::structure::{self, read_edges};
use super::transfers::{self, Fill, linear, read_copy, read_fill};
use super::{allocations, conditions, kernels};
use crate::api::copies::{TO_DEVICE, TO_HOST, in_symbol};
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Buffer, Handle, In, Out, Pointer};
use crate::records::operations::{
    ALLOCATE, CHILD, CONDITIONAL, COPY, EMPTY, Edge, FILL, FREE, HOST, KERNEL, Operation, RECORD, Task, WAIT,
};
use crate::records::streams::HostFunction;

/// Where a task goes.
pub(super) enum Target<'a> {
    New { result: Out<'a, Handle>, graph: Handle, dependencies: Vec<Edge> },
    Node(Handle),
    Step { executable: Handle, node: Handle },
}

impl<'a> Target<'a> {
    pub fn new(
        result: Out<'a, Handle>,
        graph: Handle,
        dependencies: In<Handle>,
        count: usize,
    ) -> Result<Self> {
        Ok(Target::New { result, graph, dependencies: read_edges(dependencies, In::NULL, count)? })
    }
}

/// `make` gets the task that is to be replaced, if there is one. The state is not held meanwhile.
pub(super) fn put(call: Call, target: Target, make: impl FnOnce(Option<Task>) -> Result<Task>) -> Result {
    match target {
        Target::New { result, graph, dependencies } => {
            result.required()?;
            call.state()?.graphs.check_dependencies(graph, &dependencies)?;
            let task = make(None)?;
            result.set(add_node(&mut *call.state()?, graph, &dependencies, task)?)
        }
        Target::Node(node) => {
            let old = call.state()?.graphs.node(node)?.task.clone();
            let (task, mut state) = (make(Some(old.clone()))?, call.state()?);
            let is_alike = task.operation.kind() == old.operation.kind();
            let unused =
                if is_alike { std::mem::replace(&mut state.graphs.node(node)?.task, task) } else { task };
            unused.operation.bodies().iter().for_each(|&body| destroy_graph(&mut state, body));
            require(is_alike)
        }
        Target::Step { executable, node } => {
            let old = call.state()?.graphs.step(executable, node)?.task.clone();
            let (task, mut state) = (make(Some(old))?, call.state()?);
            let (bodies, changed) =
                (task.operation.bodies().to_vec(), change_step(&mut state, executable, node, task));
            bodies.into_iter().for_each(|body| destroy_graph(&mut state, body));
            changed
        }
    }
}

/// `cudaHostNodeParams`
#[derive(Clone, Copy)]
#[repr(C)]
struct Host(HostFunction, Pointer);

fn host(call: Call, parameters: In<Host>) -> Result<Task> {
    let Host(function, data) = parameters.get()?;
    Ok(Task::new(call, Operation::Host { function: function.ok_or(Error::InvalidValue)?, data }, None))
}

fn child(call: Call, graph: Handle, is_moved: bool) -> Result<Task> {
    if !is_moved && call.state()?.graphs.is_unique(graph) {
        return call.unsupported(" of a graph with memory or conditional nodes");
    }
    let mut state = call.state()?;
    if is_moved {
        require(!std::mem::replace(&mut state.graphs.graph(graph)?.is_embedded, true))?;
    }
    let body = if is_moved { graph } else { clone_graph(&mut state, graph, true)? };
    Ok(Task::new(call, Operation::Child(body), None))
}

fn with_event(call: Call, event: Handle, operation: fn(Handle) -> Operation) -> Result<Task> {
    require(call.state()?.events.contains_key(&event)).map(|()| Task::new(call, operation(event), None))
}

/// The parameters that are just a word or two.
fn write_plain(call: Call, node: Handle, kind: u32, result: Out<u8>) -> Result {
    let mut state = call.state()?;
    match state.graphs.node(node)?.task.operation {
        ref other if other.kind() != kind => Err(Error::InvalidValue),
        Operation::Host { function, data } => result.cast().set(Host(Some(function), data)),
        Operation::Child(handle) | Operation::Wait(handle) | Operation::Record(handle) => {
            result.cast().set(handle)
        }
        Operation::Free(address) => result.cast().set(address),
        _ => Ok(()),
    }
}

/// `cudaGraphNodeParams`: the type, then from its third word on the parameters for that type.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Tagged<'a>(Out<'a, u64>);

impl crate::ffi::Show for Tagged<'_> {
    fn show(&self, f: &mut std::fmt::Formatter, worked: bool) -> std::fmt::Result {
        self.0.as_in().show(f, worked)
    }
}

// The words of `cudaGraphNodeParams`: all of them, those before the parameters, and places in the parameters.
const WORDS: usize = 32;
const TAG_WORDS: usize = 2;
const COPY_CONTEXT: usize = 1;
const COPY_SETTINGS: usize = 2;
const FILL_CONTEXT: usize = 5;
const CHILD_OWNERSHIP: usize = 1;

impl<'a> Tagged<'a> {
    /// So many words into the parameters.
    fn at<T: Copy>(self, word: usize) -> Out<'a, T> {
        self.0.offset(TAG_WORDS + word).cast()
    }

    fn get<T: Copy>(self, word: usize) -> Result<T> {
        self.at(word).as_in().get()
    }

    /// The runtime's kind of context is not the driver's, and only the null one can be had.
    fn context(self, call: Call, word: usize) -> Result<Handle> {
        if call.is_runtime() { Ok(Handle::NULL) } else { self.get(word) }
    }

    /// `graph` is the one that a new node goes in.
    fn read(self, call: Call, graph: Option<Handle>, old: Option<Task>) -> Result<Task> {
        match (self.0.cast::<u32>().as_in().get()?, graph) {
            (KERNEL, _) => kernels::read(call, self.at(0).as_in(), !call.is_runtime(), old),
            (COPY, _) => read_copy(call, self.at(COPY_SETTINGS).as_in(), self.context(call, COPY_CONTEXT)?),
            (FILL, _) => read_fill(call, self.at(0).as_in(), self.context(call, FILL_CONTEXT)?),
            (HOST, _) => host(call, self.at(0).as_in()),
            (CHILD, _) => {
                let (body, is_moved) = (self.get(0)?, self.get::<u32>(CHILD_OWNERSHIP)? == 1);
                let family = call.state()?.graphs.family(body);
                require(!is_moved || graph.is_some_and(|graph| !family.contains(&graph)))?;
                child(call, body, is_moved)
            }
            (EMPTY, _) => Ok(Task::new(call, Operation::Empty, None)),
            (WAIT, _) => with_event(call, self.get(0)?, Operation::Wait),
            (RECORD, _) => with_event(call, self.get(0)?, Operation::Record),
            (ALLOCATE, Some(graph)) => allocations::read(call, graph, self.at(0)),
            (FREE, Some(graph)) => call.state()?.graphs.memory.free_node(call, graph, self.get(0)?),
            (CONDITIONAL, Some(graph)) => conditions::read(call, graph, self.at(0)),
            (kind @ (8 | 9 | 12 | 14..=18), _) => call.unsupported(&format!(" of a node of type {kind}")),
            _ => Err(Error::InvalidValue),
        }
    }

    fn write(self, call: Call, node: Handle) -> Result {
        let Task { operation, context, .. } = call.state()?.graphs.node(node)?.task.clone();
        let context = context.filter(|_| !call.is_runtime()).unwrap_or_default();
        self.0.cast().set([0_u64; WORDS])?;
        self.0.cast().set(operation.kind())?;
        match operation {
            Operation::Kernel(_) => kernels::write(call, node, self.at(0), !call.is_runtime()),
            Operation::Copy { .. } => self
                .at(COPY_CONTEXT)
                .set(context)
                .and_then(|()| transfers::write_copy(call, node, self.at(COPY_SETTINGS))),
            Operation::Fill { .. } => self
                .at(FILL_CONTEXT)
                .set(context)
                .and_then(|()| transfers::write_fill(call, node, self.at(0))),
            Operation::Allocate(_) => allocations::write(call, node, self.at(0)),
            Operation::Conditional(_) => conditions::write(call, node, self.at(0)),
            other => write_plain(call, node, other.kind(), self.at(0)),
        }
    }
}

/// Defines the three functions that take one list of parameters: they add a node, change it in its graph, and
/// change it in an executable graph.
macro_rules! setters {
    ($(fn $($add:ident)|+, $($set:ident)|+, $($step:ident)|+
        ($call:ident $(, $argument:ident: $type:ty)*; $old:pat) $body:block)*) => {
        api! {$(
            fn $($add)|+ (
                $call, node: Out<Handle>, graph: Handle, dependencies: In<Handle>, count: usize $(, $argument: $type)*
            ) {
                put($call, Target::new(node, graph, dependencies, count)?, |$old| $body)
            }
            fn $($set)|+ ($call, node: Handle $(, $argument: $type)*) {
                put($call, Target::Node(node), |$old| $body)
            }
            fn $($step)|+ ($call, executable: Handle, node: Handle $(, $argument: $type)*) {
                put($call, Target::Step { executable, node }, |$old| $body)
            }
        )*}
    };
}

setters! {
    fn cudaGraphAddKernelNode | cuGraphAddKernelNode | cuGraphAddKernelNode_v2,
        cudaGraphKernelNodeSetParams | cuGraphKernelNodeSetParams | cuGraphKernelNodeSetParams_v2,
        cudaGraphExecKernelNodeSetParams | cuGraphExecKernelNodeSetParams | cuGraphExecKernelNodeSetParams_v2(
        call, parameters: In<kernels::Given>; old
    ) {
        kernels::read(call, parameters, call.revision() > 1, old)
    }

    fn cudaGraphAddMemcpyNode, cudaGraphMemcpyNodeSetParams | cuGraphMemcpyNodeSetParams,
        cudaGraphExecMemcpyNodeSetParams(call, parameters: In<u8>; old)
    {
        read_copy(call, parameters, context_of(old))
    }

    fn cudaGraphAddMemcpyNode1D, cudaGraphMemcpyNodeSetParams1D, cudaGraphExecMemcpyNodeSetParams1D(
        call, to: Pointer, from: Pointer, size: u64, kind: u32; _
    ) {
        linear(call, to, from, size, kind)
    }

    fn cudaGraphAddMemcpyNodeToSymbol, cudaGraphMemcpyNodeSetParamsToSymbol,
        cudaGraphExecMemcpyNodeSetParamsToSymbol(
        call, symbol: Pointer, from: Pointer, size: u64, offset: u64, kind: u32; _
    ) {
        linear(call, in_symbol(call, symbol, offset, kind, TO_DEVICE)?, from, size, kind)
    }

    fn cudaGraphAddMemcpyNodeFromSymbol, cudaGraphMemcpyNodeSetParamsFromSymbol,
        cudaGraphExecMemcpyNodeSetParamsFromSymbol(
        call, to: Pointer, symbol: Pointer, size: u64, offset: u64, kind: u32; _
    ) {
        linear(call, to, in_symbol(call, symbol, offset, kind, TO_HOST)?, size, kind)
    }

    fn cudaGraphAddMemsetNode, cudaGraphMemsetNodeSetParams | cuGraphMemsetNodeSetParams,
        cudaGraphExecMemsetNodeSetParams(call, parameters: In<Fill>; old)
    {
        read_fill(call, parameters, context_of(old))
    }

    fn cudaGraphAddHostNode | cuGraphAddHostNode, cudaGraphHostNodeSetParams | cuGraphHostNodeSetParams,
        cudaGraphExecHostNodeSetParams | cuGraphExecHostNodeSetParams(call, parameters: In<Host>; _)
    {
        host(call, parameters)
    }

    fn cudaGraphAddEventRecordNode | cuGraphAddEventRecordNode,
        cudaGraphEventRecordNodeSetEvent | cuGraphEventRecordNodeSetEvent,
        cudaGraphExecEventRecordNodeSetEvent | cuGraphExecEventRecordNodeSetEvent(call, event: Handle; _)
    {
        with_event(call, event, Operation::Record)
    }

    fn cudaGraphAddEventWaitNode | cuGraphAddEventWaitNode,
        cudaGraphEventWaitNodeSetEvent | cuGraphEventWaitNodeSetEvent,
        cudaGraphExecEventWaitNodeSetEvent | cuGraphExecEventWaitNodeSetEvent(call, event: Handle; _)
    {
        with_event(call, event, Operation::Wait)
    }
}

/// Null, for the current one, if the node is new.
fn context_of(old: Option<Task>) -> Handle {
    old.and_then(|old| old.context).unwrap_or_default()
}

api! {
    fn cuGraphAddMemcpyNode(
        call, node: Out<Handle>, graph: Handle, dependencies: In<Handle>, count: usize,
        parameters: In<u8>, context: Handle,
    ) {
        put(call, Target::new(node, graph, dependencies, count)?, |_| read_copy(call, parameters, context))
    }

    fn cuGraphExecMemcpyNodeSetParams(call, executable: Handle, node: Handle, parameters: In<u8>, context: Handle) {
        put(call, Target::Step { executable, node }, |_| read_copy(call, parameters, context))
    }

    fn cuGraphAddMemsetNode(
        call, node: Out<Handle>, graph: Handle, dependencies: In<Handle>, count: usize,
        parameters: In<Fill>, context: Handle,
    ) {
        put(call, Target::new(node, graph, dependencies, count)?, |_| read_fill(call, parameters, context))
    }

    fn cuGraphExecMemsetNodeSetParams(call, executable: Handle, node: Handle, parameters: In<Fill>, context: Handle) {
        put(call, Target::Step { executable, node }, |_| read_fill(call, parameters, context))
    }

    fn cudaGraphAddEmptyNode | cuGraphAddEmptyNode(
        call, node: Out<Handle>, graph: Handle, dependencies: In<Handle>, count: usize,
    ) {
        put(call, Target::new(node, graph, dependencies, count)?, |_| Ok(Task::new(call, Operation::Empty, None)))
    }

    fn cudaGraphAddChildGraphNode | cuGraphAddChildGraphNode(
        call, node: Out<Handle>, graph: Handle, dependencies: In<Handle>, count: usize, body: Handle,
    ) {
        put(call, Target::new(node, graph, dependencies, count)?, |_| child(call, body, false))
    }

    fn cudaGraphExecChildGraphNodeSetParams | cuGraphExecChildGraphNodeSetParams(
        call, executable: Handle, node: Handle, body: Handle,
    ) {
        put(call, Target::Step { executable, node }, |_| child(call, body, false))
    }

    /// In the first form, which has no edge data, the last two arguments come one place sooner.
    fn cudaGraphAddNode | cudaGraphAddNode_v2 | cuGraphAddNode | cuGraphAddNode_v2 | cuGraphAddNode_v3(
        call, result: Out<Handle>, graph: Handle, dependencies: In<Handle>, data: In<u64>, count: Tagged,
        parameters: Tagged,
    ) {
        let (data, number) = structure::data_and_count(call, data, count.0.as_in().address() as usize);
        let parameters = if call.has_edge_data() { parameters } else { count };
        let target = Target::New { result, graph, dependencies: read_edges(dependencies, data, number)? };
        put(call, target, |_| parameters.read(call, Some(graph), None))
    }

    fn cudaGraphNodeSetParams | cuGraphNodeSetParams | cuGraphNodeSetParams_v2(call, node: Handle, parameters: Tagged) {
        put(call, Target::Node(node), |old| parameters.read(call, None, old))
    }

    fn cudaGraphExecNodeSetParams | cuGraphExecNodeSetParams(call, executable: Handle, node: Handle, parameters: Tagged) {
        put(call, Target::Step { executable, node }, |old| parameters.read(call, None, old))
    }

    fn cudaGraphNodeGetParams | cuGraphNodeGetParams(call, node: Handle, parameters: Tagged) {
        parameters.write(call, node)
    }

    fn cudaGraphHostNodeGetParams | cuGraphHostNodeGetParams(call, node: Handle, parameters: Buffer) {
        write_plain(call, node, HOST, parameters.0)
    }

    fn cudaGraphChildGraphNodeGetGraph | cuGraphChildGraphNodeGetGraph(call, node: Handle, graph: Out<Handle>) {
        write_plain(call, node, CHILD, graph.cast())
    }

    fn cudaGraphEventRecordNodeGetEvent | cuGraphEventRecordNodeGetEvent(call, node: Handle, event: Out<Handle>) {
        write_plain(call, node, RECORD, event.cast())
    }

    fn cudaGraphEventWaitNodeGetEvent | cuGraphEventWaitNodeGetEvent(call, node: Handle, event: Out<Handle>) {
        write_plain(call, node, WAIT, event.cast())
    }

    fn cudaGraphMemFreeNodeGetParams | cuGraphMemFreeNodeGetParams(call, node: Handle, pointer: Out<Pointer>) {
        write_plain(call, node, FREE, pointer.cast())
    }
}

crate::layouts::layouts! {
    [Host] == "cudaHostNodeParams" in .. => { 0: "fn", 1: "userData" }
    [Host] == "hipHostNodeParams" in .. => { 0: "fn", 1: "userData" }
    [Host] == "CUDA_HOST_NODE_PARAMS" in .. => { 0: "fn", 1: "userData" }
    [[u64; WORDS]] == "cudaGraphNodeParams" in 12020.. => {}
    [[u64; WORDS]] == "hipGraphNodeParams" in .. => {}
    [[u64; WORDS]] == "CUgraphNodeParams" in 12020.. => {}
    [Host] <= "cudaGraphNodeParams" @ 8 * TAG_WORDS; in 12020.. => { 0: "host.fn", 1: "host.userData" }
    [Host] <= "CUgraphNodeParams" @ 8 * TAG_WORDS; in 12020.. => { 0: "host.fn", 1: "host.userData" }
    [([u64; 20],)] <= "cudaGraphNodeParams" @ 8 * (TAG_WORDS + COPY_SETTINGS); in 12020.. => {
        0: "memcpy.copyParams",
    }
    [([u64; 25],)] <= "CUgraphNodeParams" @ 8 * (TAG_WORDS + COPY_SETTINGS); in 12020.. => {
        0: "memcpy.copyParams",
    }
    [(Handle,)] <= "CUgraphNodeParams" @ 8 * (TAG_WORDS + COPY_CONTEXT); in 12020.. => { 0: "memcpy.copyCtx" }
    [(Handle,)] <= "CUgraphNodeParams" @ 8 * (TAG_WORDS + FILL_CONTEXT); in 12020.. => { 0: "memset.ctx" }
    [(u32,)] <= "cudaGraphNodeParams" @ 8 * (TAG_WORDS + CHILD_OWNERSHIP); in 12090.. => {
        0: "graph.ownership",
    }
    [(u32,)] <= "CUgraphNodeParams" @ 8 * (TAG_WORDS + CHILD_OWNERSHIP); in 12090.. => {
        0: "graph.ownership",
    }
}
