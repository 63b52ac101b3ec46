//! Kernels' attributes and occupancy.

use std::fmt;

use protocol::{AmdGpu, Architecture};

use super::clusters::{MUST_BE_SET, NON_PORTABLE, POLICY};
use super::devices::on_device;
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Buffer, Handle, Out, Pointer, Show};
use crate::properties::*;
use crate::records::code::ReadyKernel;
use crate::runtimes::Version;

const MAX_DYNAMIC_SHARED: u32 = 8;
const CARVEOUT: u32 = 9;
const SHARED_MODE: u32 = 17;
const OVERSIZED_SHARED: i32 = 3;
const LAST_ATTRIBUTE: u32 = 17;
const SHARED_GRANULE: u64 = 128;

/// CUDA 11's `cudaFuncAttributes`: the driver's attributes 1 to 3 as sizes, then 0 and 4 to 9.
#[derive(Clone, Copy)]
#[repr(C)]
struct BasicAttributes {
    sizes: [u64; 3],
    max_threads: i32,
    others: [i32; 6],
}

/// Later ones go on from attribute 10, with two of them swapped.
#[derive(Clone, Copy)]
#[repr(C)]
struct Attributes {
    sizes: [u64; 3],
    max_threads: i32,
    others: [i32; 28],
}

impl ReadyKernel {
    pub fn max_threads(&self) -> u32 {
        self.declared_threads().min(self.most_warps() * self.warp_size())
    }

    pub fn processors(&self) -> u32 {
        self.amd.map_or(MULTIPROCESSORS, AmdGpu::processors)
    }

    /// What a multiprocessor has room for.
    fn limits(&self) -> Architecture {
        let amd = Architecture {
            processor_threads: AmdGpu::PROCESSOR_THREADS,
            processor_blocks: AmdGpu::PROCESSOR_THREADS / self.warp_size(),
            processor_shared_bytes: AmdGpu::SHARED_BYTES,
            reserved_shared_bytes: 0,
            ..self.architecture
        };
        if self.amd.is_some() { amd } else { self.architecture }
    }

    /// What its launch bounds allow.
    pub fn declared_threads(&self) -> u32 {
        let bound = self.info.required_threads.or(self.info.max_threads);
        bound.map_or(u32::MAX, |bound| bound.into_iter().fold(1, u32::saturating_mul)).min(MAX_BLOCK_THREADS)
    }

    /// By `CUfunction_attribute`.
    fn attribute(&self, number: u32) -> i32 {
        match number {
            0 => self.max_threads() as i32,
            1 => self.info.static_shared as i32,
            2 => self.info.constant as i32,
            3 => self.info.local as i32,
            4 => self.registers() as i32,
            5 => self.info.target as i32,
            6 if self.amd.is_some() => self.info.target as i32,
            6 => self.architecture.capability as i32,
            MAX_DYNAMIC_SHARED => self.max_dynamic_shared as i32,
            CARVEOUT => self.carveout,
            MUST_BE_SET..=POLICY => self.cluster_attribute(number),
            _ => 0,
        }
    }

    /// How many blocks fit on one multiprocessor.
    pub fn occupancy(&self, threads: u32, dynamic_shared: u64) -> u32 {
        if threads == 0 || threads > self.max_threads() || dynamic_shared > self.max_dynamic_shared.into() {
            return 0;
        }
        let limits = self.limits();
        let shared = dynamic_shared + u64::from(self.info.static_shared + limits.reserved_shared_bytes);
        let by_shared =
            u64::from(limits.processor_shared_bytes) / shared.max(1).next_multiple_of(SHARED_GRANULE);
        let by_threads = limits.processor_threads / threads.next_multiple_of(self.warp_size());
        let by_registers = self.most_warps() / threads.div_ceil(self.warp_size());
        by_threads.min(by_registers).min(by_shared as u32).min(limits.processor_blocks)
    }
}

pub fn with_kernel<T>(
    call: Call,
    function: Pointer,
    act: impl FnOnce(&mut ReadyKernel) -> Result<T>,
) -> Result<T> {
    let (mut state, context) = super::modules::lookup_context(call)?;
    state.ready_kernel(call, context, function)?;
    super::register_counts::count_registers(&mut state, context, function);
    act(state.ready_kernel(call, context, function)?)
}

fn set_attribute(call: Call, function: Pointer, number: u32, value: i32) -> Result {
    // No device here has oversized shared memory. Triton asks for it first, and does without.
    if (number, value) == (SHARED_MODE, OVERSIZED_SHARED) {
        return Err(Error::NotSupported);
    }
    if number > POLICY && number <= LAST_ATTRIBUTE {
        return call.unsupported(&format!(" of attribute {number}"));
    }
    with_kernel(call, function, |kernel| {
        let room = kernel.limits().block_shared_bytes().saturating_sub(kernel.info.static_shared) as i32;
        match number {
            // An AMD kernel needs no leave, and so can't give it up.
            MAX_DYNAMIC_SHARED if kernel.amd.is_some() => require((0..=room).contains(&value))?,
            MAX_DYNAMIC_SHARED if (0..=room).contains(&value) => kernel.max_dynamic_shared = value as u32,
            CARVEOUT if (-1..=100).contains(&value) => kernel.carveout = value,
            MUST_BE_SET..=POLICY => kernel.set_cluster_attribute(number, value)?,
            _ => return Err(Error::InvalidValue),
        }
        Ok(())
    })
}

/// The largest block of those that keep the most threads resident, and how many fill the device.
pub fn best_block(
    call: Call,
    [grid, block]: [Out<u32>; 2],
    function: Pointer,
    shared_for: impl Fn(u32) -> u64,
    limit: i32,
) -> Result {
    require(limit >= 0)?;
    let (most, warp, processors) = with_kernel(call, function, |kernel| {
        Ok((kernel.max_threads(), kernel.warp_size(), kernel.processors()))
    })?;
    let most = if limit == 0 { most } else { most.min(limit as u32) };
    let mut best = (0, 0);
    for threads in (1..=most.div_ceil(warp)).rev().map(|warps| (warps * warp).min(most)) {
        let shared = shared_for(threads);
        let blocks = with_kernel(call, function, |kernel| Ok(kernel.occupancy(threads, shared)))?;
        if blocks * threads > best.0 * best.1 {
            best = (blocks, threads);
        }
    }
    grid.set(best.0 * processors).and(block.set(best.1))
}

/// Gives the dynamic shared memory that a block of some size needs.
type SharedFunction = Option<extern "C" fn(i32) -> u64>;

impl Show for SharedFunction {
    fn show(&self, f: &mut fmt::Formatter, _: bool) -> fmt::Result {
        write!(f, "{:#x}", self.map_or(0, |function| function as usize))
    }
}

api! {
    fn cudaGetKernel | __cudaGetKernel | cudaGetFuncBySymbol | cuKernelGetFunction(
        call, kernel: Out<Handle>, function: Pointer,
    ) {
        kernel.set(call.state()?.registry.kernel(call, function)?.0)
    }

    fn cuFuncGetModule | cuKernelGetLibrary(call, library: Out<Handle>, function: Pointer) {
        library.set(call.state()?.registry.kernel(call, function)?.1.library)
    }

    fn cudaFuncGetName | cuFuncGetName | cuKernelGetName(
        call, name: Buffer<*const std::ffi::c_char>, function: Pointer,
    ) {
        name.0.set(call.state()?.registry.kernel(call, function)?.1.name.as_ptr())
    }

    fn cuFuncLoad(call, function: Pointer) {
        with_kernel(call, function, |_| Ok(()))
    }

    fn cuFuncIsLoaded(call, loaded: Out<u32>, function: Pointer) {
        let (mut state, context) = call.context()?;
        let (kernel, _) = state.registry.kernel(call, function)?;
        loaded.set(state.context(context)?.kernels.contains_key(&kernel).into())
    }

    fn cudaFuncGetParamInfo | cuFuncGetParamInfo | cuKernelGetParamInfo(
        call, function: Pointer, index: usize, offset: Out<u64>, size: Out<u64>,
    ) {
        let parameter = with_kernel(call, function, |kernel| {
            kernel.info.parameters.get(index).copied().ok_or(Error::InvalidValue)
        })?;
        size.offer(parameter.1.into());
        offset.set(parameter.0.into())
    }

    fn cudaFuncGetParamCount | cuFuncGetParamCount | cuKernelGetParamCount(
        call, function: Pointer, count: Out<usize>,
    ) {
        with_kernel(call, function, |kernel| count.set(kernel.info.parameters.len()))
    }

    fn cudaFuncGetAttributes(call, attributes: Buffer<Attributes>, function: Pointer) {
        with_kernel(call, function, |kernel| {
            let (sizes, max_threads) = ([1, 2, 3].map(|it| kernel.attribute(it) as u64), kernel.attribute(0));
            let other = |index| kernel.attribute(match index as u32 + 4 {
                NON_PORTABLE => POLICY,
                POLICY => NON_PORTABLE,
                number => number,
            });
            if call.predates(Version::CUDA_12) {
                attributes.0.cast().set(BasicAttributes { sizes, max_threads, others: std::array::from_fn(other) })
            } else {
                attributes.0.set(Attributes { sizes, max_threads, others: std::array::from_fn(other) })
            }
        })
    }

    fn cuKernelGetAttribute(call, value: Out<i32>, number: u32, function: Pointer, ordinal: i32) {
        require(number <= LAST_ATTRIBUTE)?;
        on_device(call, ordinal, || with_kernel(call, function, |kernel| value.set(kernel.attribute(number))))
    }

    fn cuFuncGetAttribute(call, value: Out<i32>, number: u32, function: Pointer) {
        require(number <= LAST_ATTRIBUTE)?;
        with_kernel(call, function, |kernel| value.set(kernel.attribute(number)))
    }

    fn cudaFuncSetAttribute | cuFuncSetAttribute(call, function: Pointer, number: u32, value: i32) {
        set_attribute(call, function, number, value)
    }

    fn cudaKernelSetAttributeForDevice(call, function: Pointer, number: u32, value: i32, ordinal: i32) {
        on_device(call, ordinal, || set_attribute(call, function, number, value))
    }

    fn cuKernelSetAttribute(call, number: u32, value: i32, function: Pointer, ordinal: i32) {
        on_device(call, ordinal, || set_attribute(call, function, number, value))
    }

    /// These are preferences, which a device may ignore.
    fn cudaFuncSetCacheConfig | cuFuncSetCacheConfig | cuKernelSetCacheConfig | cudaFuncSetSharedMemConfig
        | cuFuncSetSharedMemConfig(call, function: Pointer, config: u32)
    {
        with_kernel(call, function, |_| require(config <= 3))
    }

    /// The flags, which follow, are about caching on older devices.
    fn cudaOccupancyMaxActiveBlocksPerMultiprocessor | cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags
        | cuOccupancyMaxActiveBlocksPerMultiprocessor | cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
        call, blocks: Out<u32>, function: Pointer, threads: i32, dynamic_shared: u64,
    ) {
        require(threads > 0)?;
        with_kernel(call, function, |kernel| blocks.set(kernel.occupancy(threads as u32, dynamic_shared)))
    }

    fn cudaOccupancyAvailableDynamicSMemPerBlock | cuOccupancyAvailableDynamicSMemPerBlock(
        call, bytes: Out<u64>, function: Pointer, blocks: i32, threads: i32,
    ) {
        with_kernel(call, function, |kernel| {
            require(blocks > 0 && threads > 0 && kernel.occupancy(threads as u32, 0) >= blocks as u32)?;
            let limits = kernel.limits();
            let share =
                u64::from(limits.processor_shared_bytes / blocks as u32) / SHARED_GRANULE * SHARED_GRANULE;
            let fixed = u64::from(kernel.info.static_shared + limits.reserved_shared_bytes);
            bytes.set((share - fixed).min(kernel.max_dynamic_shared.into()))
        })
    }

    fn cuOccupancyMaxPotentialBlockSize | cuOccupancyMaxPotentialBlockSizeWithFlags(
        call, grid: Out<u32>, block: Out<u32>, function: Pointer,
        shared_for: SharedFunction, dynamic_shared: u64, limit: i32,
    ) {
        let shared = |threads| shared_for.map_or(dynamic_shared, |shared_for| shared_for(threads as i32));
        best_block(call, [grid, block], function, shared, limit)
    }
}

crate::layouts::layouts! {
    [BasicAttributes] == "cudaFuncAttributes" in ..12000 => {
        sizes[0]: "sharedSizeBytes", sizes[1]: "constSizeBytes", sizes[2]: "localSizeBytes",
        max_threads: "maxThreadsPerBlock", others[0]: "numRegs", others[1]: "ptxVersion",
        others[2]: "binaryVersion", others[3]: "cacheModeCA", others[4]: "maxDynamicSharedSizeBytes",
        others[5]: "preferredShmemCarveout",
    }
    [Attributes] == "cudaFuncAttributes" in 12000.. => {
        sizes[0]: "sharedSizeBytes", sizes[1]: "constSizeBytes", sizes[2]: "localSizeBytes",
        max_threads: "maxThreadsPerBlock", others[0]: "numRegs", others[1]: "ptxVersion",
        others[2]: "binaryVersion", others[3]: "cacheModeCA", others[4]: "maxDynamicSharedSizeBytes",
        others[5]: "preferredShmemCarveout", others[6]: "clusterDimMustBeSet",
        others[7]: "requiredClusterWidth", others[8]: "requiredClusterHeight",
        others[9]: "requiredClusterDepth", others[10]: "clusterSchedulingPolicyPreference",
        others[11]: "nonPortableClusterSizeAllowed",
    }
}
