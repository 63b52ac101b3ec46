//! The launches, and the questions about kernels, whose arguments are not CUDA's.

use std::ffi::c_char;

use crate::api::events::record;
use crate::api::kernels::{best_block, with_kernel};
use crate::api::launches::{Arguments, Shape, launch};
use crate::call::{Call, api};
use crate::errors::{Result, require};
use crate::ffi::{Buffer, Dim3, Handle, In, Out, Pointer};

/// `hipFuncAttributes`
#[derive(Clone, Copy)]
#[repr(C)]
struct Attributes {
    binary_version: i32,
    caches_globals: i32,
    constant: u64,
    local: u64,
    max_dynamic_shared: i32,
    max_threads: i32,
    registers: i32,
    carveout: i32,
    ptx_version: i32,
    shared: u64,
}

/// Either event may be null. The flag that lets a launch overtake its stream is a hint.
fn between_events(
    call: Call,
    [start, stop]: [Handle; 2],
    stream: Handle,
    body: impl FnOnce() -> Result,
) -> Result {
    let mark = |event| if event == Handle::NULL { Ok(()) } else { record(call, event, stream, 0) };
    mark(start).and_then(|()| body()).and_then(|()| mark(stop))
}

fn name_of(symbol: &'static str, function: Pointer) -> *const c_char {
    let call = Call::new(symbol, false);
    let name = call.state().and_then(|state| Ok(state.registry.kernel(call, function)?.1.name.as_ptr()));
    name.unwrap_or(std::ptr::null())
}

#[unsafe(no_mangle)]
extern "C" fn hipKernelNameRef(function: Pointer) -> *const c_char {
    name_of("hipKernelNameRef", function)
}

#[unsafe(no_mangle)]
extern "C" fn hipKernelNameRefByPtr(function: Pointer) -> *const c_char {
    name_of("hipKernelNameRefByPtr", function)
}

api! {
    fn hipLaunchCooperativeKernel + spt(
        call, function: Pointer, grid: Dim3, block: Dim3, arguments: Arguments, dynamic_shared: u32, stream: Handle,
    ) {
        let shape = Shape { cooperative: true, ..Shape::plain(grid, block, dynamic_shared.into(), stream) };
        launch(call, function, shape, arguments, In::NULL)
    }

    fn hipExtLaunchKernel(
        call, function: Pointer, grid: Dim3, block: Dim3, arguments: Arguments, dynamic_shared: u64, stream: Handle,
        start: Handle, stop: Handle,
    ) {
        let shape = Shape::plain(grid, block, dynamic_shared, stream);
        between_events(call, [start, stop], stream, || launch(call, function, shape, arguments, In::NULL))
    }

    /// Its first sizes count threads, not blocks.
    fn hipExtModuleLaunchKernel | hipHccModuleLaunchKernel(
        call, function: Pointer, all_x: u32, all_y: u32, all_z: u32, block_x: u32, block_y: u32, block_z: u32,
        dynamic_shared: u64, stream: Handle, arguments: Arguments, extra: Arguments, start: Handle, stop: Handle,
    ) {
        let axes = [(all_x, block_x), (all_y, block_y), (all_z, block_z)].map(|(all, block)| (all, block.min(all)));
        require(axes.iter().all(|&(_, block)| block > 0))?;
        if !axes.iter().all(|&(all, block)| all.is_multiple_of(block)) {
            return call.unsupported(" with a last block that is not full");
        }
        let ([x, y, z], [width, height, depth]) = (axes.map(|(all, block)| all / block), axes.map(|axis| axis.1));
        let shape = Shape::plain(Dim3(x, y, z), Dim3(width, height, depth), dynamic_shared, stream);
        between_events(call, [start, stop], stream, || launch(call, function, shape, arguments, extra))
    }

    fn hipFuncGetAttributes(call, attributes: Buffer<Attributes>, function: Pointer) {
        with_kernel(call, function, |kernel| attributes.0.set(Attributes {
            binary_version: kernel.info.target as i32,
            caches_globals: 0,
            constant: kernel.info.constant,
            local: kernel.info.local.into(),
            max_dynamic_shared: kernel.max_dynamic_shared as i32,
            max_threads: kernel.max_threads() as i32,
            registers: kernel.registers() as i32,
            carveout: kernel.carveout.max(0),
            ptx_version: kernel.info.target as i32,
            shared: kernel.info.static_shared.into(),
        }))
    }

    fn hipOccupancyMaxPotentialBlockSize | hipModuleOccupancyMaxPotentialBlockSize
        | hipModuleOccupancyMaxPotentialBlockSizeWithFlags(
        call, grid: Out<u32>, block: Out<u32>, function: Pointer, dynamic_shared: u64, limit: i32,
    ) {
        best_block(call, [grid, block], function, |_| dynamic_shared, limit)
    }
}

crate::layouts::layouts! {
    [Attributes] == "hipFuncAttributes" in .. => {
        binary_version: "binaryVersion", caches_globals: "cacheModeCA", constant: "constSizeBytes",
        local: "localSizeBytes", max_dynamic_shared: "maxDynamicSharedSizeBytes", max_threads: "maxThreadsPerBlock",
        registers: "numRegs", carveout: "preferredShmemCarveout", ptx_version: "ptxVersion", shared: "sharedSizeBytes",
    }
}
