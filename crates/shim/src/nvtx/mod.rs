//! The tool that NVTX's headers look for, through `NVTX_INJECTION64_PATH`. It hears only the memory extension.

mod memory;

use std::ffi::c_void;

use crate::ffi::{Handle, In, Out, Pointer};

// From nvtxTypes.h.
const CALLBACKS_TABLE: u32 = 1;
const DOMAINS_MODULE: u32 = 5;
const CREATE_DOMAIN: [usize; 2] = [12, 13];
const MEMORY_MODULE: u16 = 1;
/// The upper byte of `NVTX_EXT_COMPATID_MEM`.
const MEMORY_VERSION: u16 = 1;

/// `NvtxExportTableCallbacks`
#[derive(Clone, Copy)]
#[repr(C)] // NVTX's.
struct Callbacks {
    size: usize,
    module_table: Option<extern "C" fn(u32, Out<Pointer>, Out<u32>) -> i32>,
}

/// `nvtxExtModuleSegment_t`
#[derive(Clone, Copy)]
#[repr(C)] // NVTX's.
struct Segment<'a> {
    id: usize,
    count: usize,
    slots: Out<'a, *const c_void>,
}

/// The start of `nvtxExtModuleInfo_t`.
#[derive(Clone, Copy)]
#[repr(C)] // NVTX's.
struct Extension<'a> {
    version: u16,
    size: u16,
    module: u16,
    compatibility: u16,
    count: usize,
    segments: In<'a, Segment<'a>>,
}

/// Some allocators declare nothing unless they get a domain. All domains are one here.
extern "C" fn create_domain(_name: Pointer) -> Handle {
    Handle(1)
}

/// NVTX turns off each function that this leaves alone.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjectionNvtx2(
    export_table: Option<extern "C" fn(u32) -> In<'static, Callbacks>>,
) -> i32 {
    let (mut table, mut count) = ([Pointer::NULL], [0]);
    let Some(module_table) = export_table.and_then(|find| find(CALLBACKS_TABLE).get().ok()?.module_table)
    else {
        return 0;
    };
    // SAFETY: the function writes one value to each.
    if unsafe { module_table(DOMAINS_MODULE, Out::of(&mut table), Out::of(&mut count)) } != 0 {
        // SAFETY: it has given a table of `count` pointers to its functions' slots, which are static.
        let slots = unsafe { In::<Out<*const c_void>>::kept(table[0]) };
        for slot in
            CREATE_DOMAIN.into_iter().filter(|&it| it < count[0] as usize).filter_map(|it| slots.at(it).ok())
        {
            slot.offer(create_domain as *const c_void);
        }
    }
    1
}

#[unsafe(no_mangle)]
extern "C" fn InitializeInjectionNvtxExtension(extension: In<Extension>) -> i32 {
    let is_memory = |it: &Extension| {
        (it.module, it.compatibility >> 8) == (MEMORY_MODULE, MEMORY_VERSION) && it.count > 0
    };
    let Some(Ok(segment)) = extension.get().ok().filter(is_memory).map(|it| it.segments.get()) else {
        return 0;
    };
    let mut functions = memory::functions().into_iter().take(segment.count).enumerate();
    functions.try_for_each(|(index, function)| segment.slots.set_at(index, function)).is_ok().into()
}
