//! The functions for memory, and for streams that watch it, whose arguments are not CUDA's.

use protocol::MemoryKind;

use crate::api::memory::allocate;
use crate::api::pointers::{NO_DEVICE, describe, memory_type};
use crate::api::words::wait;
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Buffer, Handle, Out, Pointer, Text};
use crate::records::code::Registered;

const COHERENT: u32 = 1 << 30;
const NON_COHERENT: u32 = 1 << 31;
/// Portable, mapped and write-combined; then uncached, by the user's NUMA policy, and the two above.
const HOST_FLAGS: u32 = 7 | 0xf << 28;
const SIGNAL_MEMORY: u32 = 2;
const LAST_DEVICE_FLAG: u32 = 4;

/// `hipPointerAttribute_t`
#[derive(Clone, Copy)]
#[repr(C)]
struct Attributes {
    kind: u32,
    device: i32,
    on_device: Pointer,
    on_host: Pointer,
    is_managed: i32,
    flags: u32,
}

/// Host code uses the variable's address with no call first, so its library is loaded now. The code object
/// has its first value too.
#[unsafe(no_mangle)]
extern "C" fn __hipRegisterManagedVar(library: Handle, slot: Out<Pointer>, _value: Pointer, name: Text) {
    let call = Call::new("__hipRegisterManagedVar", false);
    let register = || {
        let (name, (mut state, context)) = (name.string()?, call.any_context()?);
        let entry = state.registry.libraries.get_mut(&library).ok_or(Error::InvalidHandle)?;
        // SAFETY: it goes into its library's entry.
        entry.managed.push((unsafe { Registered::new(slot.as_in()) }, name.clone()));
        state.registry.variables.insert(slot.address(), (library, name.clone()));
        slot.set(state.variable(context, library, name)?.0)
    };
    call.finish(call.run(|_| register()), &[]);
}

fn wait_for_all(
    call: Call,
    stream: Handle,
    address: Pointer,
    word: (u64, u8),
    flags: u32,
    mask: u64,
) -> Result {
    if mask.count_ones() != 8 * u32::from(word.1) {
        return call.unsupported(" with a mask");
    }
    wait(call, stream, address, word, flags)
}

api! {
    fn hipHostMalloc | hipHostAlloc(call, pointer: Out<Pointer>, size: u64, flags: u32) {
        require(flags & !HOST_FLAGS == 0 && flags & (COHERENT | NON_COHERENT) != COHERENT | NON_COHERENT)?;
        allocate(call, pointer, MemoryKind::Pinned, size, flags)
    }

    /// The host can read a signal. The other flags choose how caches treat the memory.
    fn hipExtMallocWithFlags(call, pointer: Out<Pointer>, size: u64, flags: u32) {
        require(flags <= LAST_DEVICE_FLAG && (flags != SIGNAL_MEMORY || size == 8))?;
        let kind = if flags == SIGNAL_MEMORY { MemoryKind::Managed } else { MemoryKind::Device };
        allocate(call, pointer, kind, size, 0)
    }

    fn hipPointerGetAttributes(call, result: Buffer<Attributes>, pointer: Pointer) {
        let found = describe(call, pointer)?;
        let kind = found.map(|found| found.kind);
        let only_if = |is_so: bool| if is_so { pointer } else { Pointer::NULL };
        result.0.set(Attributes {
            kind: found.map_or(0, memory_type),
            device: found.map_or(NO_DEVICE, |found| found.device.into()),
            on_device: only_if(found.is_some()),
            on_host: only_if(!matches!(kind, None | Some(MemoryKind::Device | MemoryKind::Internal))),
            is_managed: (kind == Some(MemoryKind::Managed)).into(),
            flags: found.map_or(0, |found| found.tag),
        })
    }

    fn hipMemPtrGetInfo(call, pointer: Pointer, size: Out<u64>) {
        size.set(describe(call, pointer)?.ok_or(Error::InvalidValue)?.size)
    }

    fn hipStreamWaitValue32(call, stream: Handle, address: Pointer, value: u32, flags: u32, mask: u32) {
        wait_for_all(call, stream, address, (value.into(), 4), flags, mask.into())
    }

    fn hipStreamWaitValue64(call, stream: Handle, address: Pointer, value: u64, flags: u32, mask: u64) {
        wait_for_all(call, stream, address, (value, 8), flags, mask)
    }
}

crate::layouts::layouts! {
    [Attributes] == "hipPointerAttribute_t" in .. => {
        kind: "type", device: "device", on_device: "devicePointer", on_host: "hostPointer", is_managed: "isManaged",
        flags: "allocationFlags",
    }
}

crate::layouts::enumerators! {
    "hipHostMallocCoherent" => COHERENT,
    "hipHostMallocNonCoherent" => NON_COHERENT,
    "hipMallocSignalMemory" => SIGNAL_MEMORY,
    "hipDeviceMallocContiguous" => LAST_DEVICE_FLAG,
}
