//! Launching kernels. A launch is checked here, so that it needs no reply.

use protocol::{Launch, Request};

use super::dependents::Overlap;
use crate::call::{Call, api};
use crate::errors::{Api, Error, Result, require};
use crate::ffi::{Dim3, Handle, In, Out, Pointer};
use crate::properties::*;
use crate::records::code::{ClusterRequest, ReadyKernel};
use crate::records::operations::KernelNode;
use crate::thread::THREAD;

// The keys in `cuLaunchKernel`'s `extra`.
const EXTRA_END: u64 = 0;
const EXTRA_BUFFER: u64 = 1;
const EXTRA_SIZE: u64 = 2;
const HIP_EXTRA_END: u64 = 3;
// `cudaLaunchAttributeID`
pub const COOPERATIVE: u32 = 2;
pub const CLUSTER_DIMENSION: u32 = 4;
const PORTABLE_CLUSTERS: u32 = 17;
/// Caching, waiting, priority, memory domains, larger clusters and carve-out.
const HINTS: [u32; 9] = [0, 1, 3, 5, 8, 9, 10, 11, 14];

/// A pointer to each argument.
pub type Arguments<'a> = In<'a, In<'a, u8>>;

#[derive(Clone, Copy)]
pub struct Shape {
    pub grid: Dim3,
    pub block: Dim3,
    pub dynamic_shared: u64,
    pub stream: Handle,
    pub cooperative: bool,
    pub cluster: ClusterRequest,
    pub overlap: Overlap,
}

impl Shape {
    pub fn plain(grid: Dim3, block: Dim3, dynamic_shared: u64, stream: Handle) -> Shape {
        let (cluster, overlap) = Default::default();
        Shape { grid, block, dynamic_shared, stream, cooperative: false, cluster, overlap }
    }
}

/// `cudaLaunchAttribute` and `CUlaunchAttribute`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Attribute {
    pub id: u32,
    pub padding: u32,
    pub value: [u32; 16],
}

/// `cudaLaunchConfig_t`, or with a 32-bit size `CUlaunchConfig`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Config<'a, Size> {
    pub grid: Dim3,
    pub block: Dim3,
    pub dynamic_shared: Size,
    pub stream: Handle,
    pub attributes: In<'a, Attribute>,
    pub count: u32,
}

impl<Size: Copy + Into<u64>> Config<'_, Size> {
    pub fn shape(self, call: Call) -> Result<Shape> {
        let Config { grid, block, dynamic_shared, stream, attributes, count } = self;
        let (mut cooperative, mut cluster, mut overlap) =
            (false, ClusterRequest::default(), Overlap::default());
        for index in 0..count as usize {
            match attributes.at(index)? {
                Attribute { id: COOPERATIVE, value, .. } => cooperative = value[0] != 0,
                Attribute { id: CLUSTER_DIMENSION, value, .. } => cluster.size = value.first_chunk().copied(),
                Attribute { id: PORTABLE_CLUSTERS, value, .. } => {
                    cluster.allows_non_portable =
                        *[None, Some(false), Some(true)].get(value[0] as usize).ok_or(Error::InvalidValue)?
                }
                Attribute { id, value, .. } if Overlap::ATTRIBUTES.contains(&id) => overlap.set(id, value)?,
                Attribute { id, .. } if HINTS.contains(&id) => {}
                Attribute { id, .. } => return call.unsupported(&format!(" with launch attribute {id}")),
            }
        }
        Ok(Shape {
            grid,
            block,
            dynamic_shared: dynamic_shared.into(),
            stream,
            cooperative,
            cluster,
            overlap,
        })
    }
}

fn extents(Dim3(x, y, z): Dim3) -> [u32; 3] {
    [x, y, z]
}

fn check(call: Call, kernel: &ReadyKernel, shape: Shape) -> Result {
    let (grid, block) = (extents(shape.grid), extents(shape.block));
    let within =
        |extents: [u32; 3], most: [u32; 3]| extents.iter().zip(most).all(|(n, most)| (1..=most).contains(n));
    let (largest_grid, largest_block) = match kernel.amd {
        // A dispatch counts its work-items along each axis in 32 bits.
        Some(_) => (block.map(|size| u32::MAX / size.max(1)), [MAX_BLOCK_THREADS; 3]),
        None => ([MAX_GRID_X, MAX_GRID_Y, MAX_GRID_Z], [MAX_BLOCK_X, MAX_BLOCK_Y, MAX_BLOCK_Z]),
    };
    if !within(grid, largest_grid)
        || !within(block, largest_block)
        || block.iter().product::<u32>() > MAX_BLOCK_THREADS
    {
        return Err(call.either(Error::InvalidConfiguration, Error::InvalidValue));
    }
    let threads = block.iter().product();
    if kernel.amd.is_some() && threads > kernel.declared_threads() {
        return Err(Error::LaunchFailure);
    }
    require(
        threads <= kernel.declared_threads()
            && kernel.info.required_threads.is_none_or(|required| required == block),
    )?;
    if threads > kernel.max_threads() {
        return Err(Error::LaunchOutOfResources);
    }
    require(shape.dynamic_shared <= kernel.max_dynamic_shared.into())?;
    let blocks: u64 = grid.into_iter().map(u64::from).fold(1, u64::saturating_mul);
    if shape.cooperative
        && blocks > (kernel.occupancy(threads, shape.dynamic_shared) * kernel.processors()).into()
    {
        return Err(Error::CooperativeTooLarge);
    }
    Ok(())
}

/// The arguments as the caller has laid them out, from a list of keys and values.
fn packed(extra: In<In<u8>>) -> Result<Vec<u8>> {
    let (mut buffer, mut size) = (None, None);
    for index in (0..).step_by(2) {
        match extra.at(index)?.address() {
            EXTRA_END | HIP_EXTRA_END => break,
            EXTRA_BUFFER => buffer = Some(extra.at(index + 1)?),
            EXTRA_SIZE => size = Some(extra.at(index + 1)?.cast::<usize>().get()?),
            _ => return Err(Error::InvalidValue),
        }
    }
    buffer.zip(size).map_or(Ok(Vec::new()), |(buffer, size)| Ok(buffer.bytes(size)?.to_vec()))
}

fn gather(parameters: &[(u32, u32)], arguments: Arguments, extra: Arguments) -> Result<Vec<u8>> {
    let total = parameters.iter().map(|(offset, size)| (offset + size) as usize).max().unwrap_or(0);
    if !extra.is_null() {
        let mut bytes = packed(extra)?;
        require(arguments.is_null() && bytes.len() >= total)?;
        bytes.truncate(total);
        return Ok(bytes);
    }
    let mut bytes = vec![0; total];
    for (index, &(offset, size)) in parameters.iter().enumerate() {
        bytes[offset as usize..][..size as usize].copy_from_slice(arguments.at(index)?.bytes(size as usize)?);
    }
    Ok(bytes)
}

pub fn launch(call: Call, function: Pointer, shape: Shape, arguments: Arguments, extra: Arguments) -> Result {
    let construct =
        crate::offload::launching(|| Some(u64::from_le_bytes(*packed(extra).ok()?.first_chunk()?)));
    let (mut state, context, queue) = call.capturable(shape.stream)?;
    let (is_captured, is_draft) = (state.graphs.captures.takes(queue), state.graphs.captures.is_draft(queue));
    // CUDA programming guide, "Stream and Event Behavior".
    if call.api() == Api::Runtime && !is_draft && state.device_of(context) != state.current_device() {
        return Err(Error::InvalidHandle);
    }
    let overlap = shape.overlap.checked(&mut state, context)?;
    let threads = extents(shape.block).into_iter().fold(1, u32::saturating_mul);
    if !state.ready_kernel(call, context, function)?.surely_fits(threads) || shape.cooperative {
        super::register_counts::count_registers(&mut state, context, function);
    }
    let kernel = state.ready_kernel(call, context, function)?;
    let shape = kernel.in_blocks(shape);
    check(call, kernel, shape)?;
    let launch = Launch {
        range: None,
        queue,
        kernel: kernel.id,
        grid: extents(shape.grid),
        block: extents(shape.block),
        dynamic_shared: shape.dynamic_shared as u32,
        cooperative: shape.cooperative,
        cluster: kernel.cluster(shape.cluster, extents(shape.grid))?,
        arguments: gather(&kernel.info.parameters, arguments, extra)?,
    };
    if is_captured {
        let node = KernelNode::new(function, launch, &kernel.info.parameters);
        return overlap.capture(call, &mut state, (context, queue), node);
    }
    // Python's libraries generate kernels, in which nothing leads back to the user's code.
    let wants_site = kernel.info.wants_sites || crate::python::frames::interpreter().is_some();
    let (prints, uses_heap) = (kernel.info.prints, kernel.info.uses_heap);
    let record = state.context(context)?;
    (record.has_printed, record.has_used_heap) =
        (record.has_printed || prints, record.has_used_heap || uses_heap);
    let site = construct.or_else(|| wants_site.then(|| crate::call_site::capture(call.name())));
    overlap
        .queue(&mut state, context, queue, |state| state.post_from(site, context, Request::Launch(launch)));
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn __cudaPushCallConfiguration(
    grid: Dim3,
    block: Dim3,
    dynamic_shared: usize,
    stream: Handle,
) -> u32 {
    THREAD.with(|thread| thread.configurations.borrow_mut().push((grid, block, dynamic_shared, stream)));
    0
}

#[unsafe(no_mangle)]
extern "C" fn __cudaPopCallConfiguration(
    grid: Out<Dim3>,
    block: Out<Dim3>,
    shared: Out<usize>,
    stream: Out<Handle>,
) -> u32 {
    let call = Call::new("__cudaPopCallConfiguration", false);
    let Some(configuration) = THREAD.with(|thread| thread.configurations.borrow_mut().pop()) else {
        return call.finish(Err(Error::MissingConfiguration), &[]);
    };
    grid.offer(configuration.0);
    block.offer(configuration.1);
    shared.offer(configuration.2);
    stream.offer(configuration.3);
    0
}

api! {
    fn cudaLaunchKernel + ptsz | __cudaLaunchKernel + ptsz | cudaLaunchCooperativeKernel + ptsz(
        call, function: Pointer, grid: Dim3, block: Dim3, arguments: Arguments,
        dynamic_shared: u64, stream: Handle,
    ) {
        let cooperative = call.own_name() == "cudaLaunchCooperativeKernel";
        let shape = Shape { cooperative, ..Shape::plain(grid, block, dynamic_shared, stream) };
        launch(call, function, shape, arguments, In::NULL)
    }

    fn cudaLaunchKernelExC + ptsz(call, config: In<Config<u64>>, function: Pointer, arguments: Arguments) {
        launch(call, function, config.get()?.shape(call)?, arguments, In::NULL)
    }

    fn cuLaunchKernelEx + ptsz(
        call, config: In<Config<u32>>, function: Pointer, arguments: Arguments, extra: Arguments,
    ) {
        launch(call, function, config.get()?.shape(call)?, arguments, extra)
    }

    fn cuLaunchKernel + ptsz(
        call, function: Pointer, grid_x: u32, grid_y: u32, grid_z: u32,
        block_x: u32, block_y: u32, block_z: u32,
        dynamic_shared: u32, stream: Handle, arguments: Arguments, extra: Arguments,
    ) {
        let (grid, block) = (Dim3(grid_x, grid_y, grid_z), Dim3(block_x, block_y, block_z));
        let shape = Shape::plain(grid, block, dynamic_shared.into(), stream);
        launch(call, function, shape, arguments, extra)
    }

    fn cuLaunchCooperativeKernel + ptsz(
        call, function: Pointer, grid_x: u32, grid_y: u32, grid_z: u32,
        block_x: u32, block_y: u32, block_z: u32,
        dynamic_shared: u32, stream: Handle, arguments: Arguments,
    ) {
        let (grid, block) = (Dim3(grid_x, grid_y, grid_z), Dim3(block_x, block_y, block_z));
        let shape = Shape { cooperative: true, ..Shape::plain(grid, block, dynamic_shared.into(), stream) };
        launch(call, function, shape, arguments, In::NULL)
    }
}

crate::layouts::layouts! {
    [Attribute] == "cudaLaunchAttribute" in .. => { id: "id", value: "val" }
    [Attribute] == "hipLaunchAttribute" in .. => { id: "id", value: "val" }
    [Config<u64>] == "hipLaunchConfig_t" in .. => {
        grid: "gridDim", block: "blockDim", dynamic_shared: "dynamicSmemBytes", stream: "stream",
        attributes: "attrs", count: "numAttrs",
    }
    [Config<u32>] == "HIP_LAUNCH_CONFIG" in .. => {
        grid.0: "gridDimX", block.0: "blockDimX", dynamic_shared: "sharedMemBytes", stream: "hStream",
        attributes: "attrs", count: "numAttrs",
    }
    [Attribute] == "CUlaunchAttribute" in .. => { id: "id", value: "value" }
    [Config<u64>] == "cudaLaunchConfig_t" in .. => {
        grid: "gridDim", block: "blockDim", dynamic_shared: "dynamicSmemBytes", stream: "stream",
        attributes: "attrs", count: "numAttrs",
    }
    [Config<u32>] == "CUlaunchConfig" in .. => {
        grid.0: "gridDimX", block.0: "blockDimX", dynamic_shared: "sharedMemBytes", stream: "hStream",
        attributes: "attrs", count: "numAttrs",
    }
}
