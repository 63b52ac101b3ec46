//! The parameters and attributes of kernel nodes.

use protocol::Launch;

use super::capture::draft;
use super::nodes::{Target, put};
use crate::api::launches::{Arguments, Attribute, CLUSTER_DIMENSION, COOPERATIVE, Config, launch};
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Buffer, Dim3, Handle, In, Out, Pointer};
use crate::records::code::Code;
use crate::records::operations::{Attributes, KernelNode, Operation, Task};

/// `cudaKernelNodeParams`, which the driver's forms start with too.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Parameters<List> {
    function: Pointer,
    grid: Dim3,
    block: Dim3,
    dynamic_shared: u32,
    arguments: List,
    extra: List,
}

/// As the program gives them.
pub type Given<'a> = Parameters<Arguments<'a>>;

/// The driver's later forms add a library's kernel, for when there is no function, and its context.
#[derive(Clone, Copy)]
#[repr(C)]
struct Longer<List>(Parameters<List>, Handle, Handle);

/// `hipKernelNodeParams`
#[derive(Clone, Copy)]
#[repr(C)]
struct InHip<List> {
    block: Dim3,
    extra: List,
    function: Pointer,
    grid: Dim3,
    arguments: List,
    dynamic_shared: u32,
}

impl KernelNode {
    pub fn new(function: Pointer, launch: Launch, parameters: &[(u32, u32)]) -> KernelNode {
        let mut attributes = Attributes::new();
        attributes.entry(COOPERATIVE).or_default()[0] = launch.cooperative.into();
        attributes.entry(CLUSTER_DIMENSION).or_default()[..3]
            .copy_from_slice(&launch.cluster.unwrap_or_default());
        let offsets = parameters.iter().map(|&(offset, _)| offset).collect();
        KernelNode { function, launch, offsets, attributes, pointers: Vec::new() }
    }

    /// The pointers in it last as long as this does.
    fn parameters(&mut self) -> Parameters<Pointer> {
        let Launch { grid, block, dynamic_shared, arguments, .. } = &self.launch;
        let pointers = self.offsets.iter().map(|&offset| Pointer::to(&arguments[offset as usize..]));
        // With the room that it had, a list that a caller still holds stays where it is.
        self.pointers.clear();
        self.pointers.extend(pointers);
        let [grid, block] = [grid, block].map(|&[x, y, z]| Dim3(x, y, z));
        let arguments = if self.pointers.is_empty() { Pointer::NULL } else { Pointer::to(&self.pointers) };
        Parameters {
            function: self.function,
            grid,
            block,
            dynamic_shared: *dynamic_shared,
            arguments,
            extra: Pointer::NULL,
        }
    }
}

fn kernel_of(task: &mut Task) -> Result<&mut KernelNode> {
    if let Operation::Kernel(kernel) = &mut task.operation { Ok(kernel) } else { Err(Error::InvalidValue) }
}

fn task(call: Call, parameters: Given, context: Handle, attributes: Attributes) -> Result<Task> {
    let Parameters { function, grid, block, dynamic_shared, arguments, extra } = parameters;
    let list: Vec<_> = attributes.iter().map(|(&id, &value)| Attribute { id, padding: 0, value }).collect();
    let mut task = draft(call, context, |stream| {
        let config = Config {
            grid,
            block,
            dynamic_shared,
            stream,
            // SAFETY: the list has `count` attributes.
            attributes: unsafe { In::of(&list) },
            count: list.len() as u32,
        };
        launch(call, function, config.shape(call)?, arguments, extra)
    })?;
    kernel_of(&mut task)?.attributes = attributes;
    Ok(task)
}

/// A module's function runs in the module's context, whichever is current.
fn context_of_module(call: Call, function: Pointer) -> Result<Option<Handle>> {
    let state = call.state()?;
    let library = state.registry.kernel(call, function)?.1.library;
    let is_module = state.registry.libraries.get(&library).is_some_and(|it| matches!(it.code, Code::Loaded));
    let mut contexts =
        state.contexts.iter().filter(|(_, it)| is_module && it.programs.contains_key(&library));
    Ok(contexts.next().map(|(&context, _)| context))
}

/// A node that is changed keeps its attributes, and its context unless another is named.
pub(super) fn read(call: Call, given: In<Given>, is_longer: bool, old: Option<Task>) -> Result<Task> {
    let (mut parameters, mut named) = (given.get()?, None);
    if call.is_hip() {
        let InHip { block, extra, function, grid, arguments, dynamic_shared } = given.cast().get()?;
        parameters = Parameters { function, grid, block, dynamic_shared, arguments, extra };
    }
    if is_longer && parameters.function == Pointer::NULL {
        let Longer::<Pointer>(_, kernel, context) = given.cast().get()?;
        (parameters.function, named) = (kernel, Some(context).filter(|&context| context != Handle::NULL));
    }
    let kept = old.as_ref().and_then(|old| old.context);
    let context = context_of_module(call, parameters.function)?.or(named).or(kept).unwrap_or_default();
    let attributes = match old {
        Some(mut old) => std::mem::take(&mut kernel_of(&mut old)?.attributes),
        None => Attributes::new(),
    };
    task(call, parameters, context, attributes)
}

pub(super) fn write(call: Call, node: Handle, result: Out<Parameters<Pointer>>, is_longer: bool) -> Result {
    let mut state = call.state()?;
    let task = &mut state.graphs.node(node)?.task;
    let (context, mut parameters) = (task.context.unwrap_or_default(), kernel_of(task)?.parameters());
    if !call.is_runtime() {
        parameters.function = state.registry.kernel(call, parameters.function)?.0;
    }
    if call.is_hip() {
        let Parameters { function, grid, block, dynamic_shared, arguments, extra } = parameters;
        result.cast().set(InHip { block, extra, function, grid, arguments, dynamic_shared })
    } else if is_longer {
        result.cast().set(Longer(parameters, parameters.function, context))
    } else {
        result.set(parameters)
    }
}

fn change_attributes(call: Call, node: Handle, change: impl FnOnce(&mut Attributes)) -> Result {
    put(call, Target::Node(node), |old| {
        let mut old = old.ok_or(Error::InvalidValue)?;
        let (context, site, kernel) =
            (old.context.unwrap_or_default(), old.site.clone(), kernel_of(&mut old)?);
        change(&mut kernel.attributes);
        let Parameters { function, grid, block, dynamic_shared, arguments, .. } = kernel.parameters();
        // SAFETY: it lists each of the old node's arguments, and that node outlives the call.
        let arguments = unsafe { In::kept(arguments) };
        let given = Parameters { function, grid, block, dynamic_shared, arguments, extra: In::NULL };
        Ok(Task { site, ..task(call, given, context, kernel.attributes.clone())? })
    })
}

fn attributes_of(call: Call, node: Handle) -> Result<Attributes> {
    Ok(kernel_of(&mut call.state()?.graphs.node(node)?.task)?.attributes.clone())
}

api! {
    fn cudaGraphKernelNodeGetParams | cuGraphKernelNodeGetParams | cuGraphKernelNodeGetParams_v2(
        call, node: Handle, parameters: Buffer<Parameters<Pointer>>,
    ) {
        write(call, node, parameters.0, call.revision() > 1)
    }

    fn cudaGraphKernelNodeSetAttribute | cuGraphKernelNodeSetAttribute(call, node: Handle, id: u32, value: In<[u32; 16]>) {
        let value = call.supported_version().and_then(|_| value.get())?;
        change_attributes(call, node, |attributes| attributes.extend([(id, value)]))
    }

    fn cudaGraphKernelNodeGetAttribute | cuGraphKernelNodeGetAttribute(
        call, node: Handle, id: u32, value: Buffer<[u32; 16]>,
    ) {
        call.supported_version()?;
        require((1..=18).contains(&id))?;
        value.0.set(attributes_of(call, node)?.remove(&id).unwrap_or_default())
    }

    fn cudaGraphKernelNodeCopyAttributes | cuGraphKernelNodeCopyAttributes(call, to: Handle, from: Handle) {
        let copied = attributes_of(call, from)?;
        change_attributes(call, to, |attributes| *attributes = copied)
    }
}

crate::layouts::layouts! {
    [InHip<Pointer>] == "hipKernelNodeParams" in .. => {
        function: "func", grid: "gridDim", block: "blockDim", dynamic_shared: "sharedMemBytes",
        arguments: "kernelParams", extra: "extra",
    }
    [Parameters<Pointer>] == "cudaKernelNodeParams" in .. => {
        function: "func", grid: "gridDim", block: "blockDim", dynamic_shared: "sharedMemBytes",
        arguments: "kernelParams", extra: "extra",
    }
    [Parameters<Pointer>] <= "cudaKernelNodeParamsV2" in 12020.. => {
        function: "func", grid: "gridDim", block: "blockDim", dynamic_shared: "sharedMemBytes",
        arguments: "kernelParams", extra: "extra",
    }
    [Parameters<Pointer>] == "CUDA_KERNEL_NODE_PARAMS_v1" in .. => {
        function: "func", grid.0: "gridDimX", block.0: "blockDimX", dynamic_shared: "sharedMemBytes",
        arguments: "kernelParams", extra: "extra",
    }
    [Longer<Pointer>] == "CUDA_KERNEL_NODE_PARAMS_v2" in 12000.. => { 0.extra: "extra", 1: "kern", 2: "ctx" }
    [Longer<Pointer>] == "CUDA_KERNEL_NODE_PARAMS_v3" in 12020.. => { 0.extra: "extra", 1: "kern", 2: "ctx" }
    [[u32; 16]] == "cudaKernelNodeAttrValue" in .. => {}
    [[u32; 16]] == "CUkernelNodeAttrValue" in .. => {}
}
