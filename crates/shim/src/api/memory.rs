//! Allocating and freeing.

use protocol::MemoryKind::{self, Device, Managed, Pinned, Registered};
use protocol::{Reply, Request};

use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Buffer, Extent3, Handle, Out, PitchedPointer, Pointer};
use crate::pages;
use crate::state::{Locked, expect_reply};

const PITCH_ALIGNMENT: u64 = 512;
const REGISTER_READ_ONLY: u32 = 8;

/// The runtime answers a request for no bytes with a null pointer, unless they are to be managed.
pub fn allocate(call: Call, result: Out<Pointer>, kind: MemoryKind, size: u64, tag: u32) -> Result {
    let (mut state, context) = call.context()?;
    result.set(Pointer::NULL)?;
    state.graphs.captures.refuse_unsafe()?;
    if size == 0 {
        return require(call.is_runtime() && kind != Managed || kind == Pinned);
    }
    result.set(Handle(allocate_in(call, state, context, kind, size, tag)?.1))
}

pub fn allocate_in(
    call: Call,
    state: Locked,
    context: Handle,
    kind: MemoryKind,
    size: u64,
    tag: u32,
) -> Result<(Locked, u64)> {
    let is_spaced = kind == Device && crate::offload::is_spacing();
    let request = match kind {
        Device if is_spaced => Request::AllocateSpaced { size },
        Device if crate::debugged::is_on() => Request::AllocateInspectable { size },
        _ => Request::Allocate { kind, size, tag },
    };
    let (mut state, reply) = call.ask(state, context, request)?;
    let (address, pages) = expect_reply!(reply, Reply::Allocated { address, pages } => (address, pages));
    if is_spaced {
        crate::offload::allocated(address);
    }
    match pages {
        Some(pages) if kind == Device => state.map_for_debugger(pages),
        Some(pages) => state.map_pages(pages),
        None => {}
    }
    Ok((state, address))
}

/// Returns the pitch.
fn allocate_rows(call: Call, result: Out<Pointer>, width: u64, rows: Option<u64>) -> Result<u64> {
    let pitch = width.checked_next_multiple_of(PITCH_ALIGNMENT).ok_or(Error::OutOfMemory)?;
    let size = rows.and_then(|rows| rows.checked_mul(pitch)).ok_or(Error::OutOfMemory)?;
    allocate(call, result, Device, size, 0).map(|()| pitch)
}

fn free(call: Call, Handle(address): Pointer, kinds: &[MemoryKind]) -> Result {
    if address == 0 {
        return call.context().map(drop);
    }
    let (mut state, context) = call.any_context()?;
    state.graphs.captures.refuse_unsafe()?;
    let (mut state, reply) = call.ask(state, context, Request::Free { address, kinds: kinds.to_vec() })?;
    state.release_pages(expect_reply!(reply, Reply::Released(pages) => pages), Some(address));
    state.note_freed(address);
    Ok(())
}

api! {
    fn cudaMalloc | cuMemAlloc_v2(call, pointer: Out<Pointer>, size: u64) {
        allocate(call, pointer, Device, size, 0)
    }

    fn cudaMallocPitch(call, pointer: Out<Pointer>, pitch: Out<u64>, width: u64, height: u64) {
        pitch.required()?.set(allocate_rows(call, pointer, width, Some(height))?)
    }

    fn cuMemAllocPitch_v2(
        call, pointer: Out<Pointer>, pitch: Out<u64>, width: u64, height: u64, element_size: u32,
    ) {
        require(matches!(element_size, 4 | 8 | 16))?;
        pitch.required()?.set(allocate_rows(call, pointer, width, Some(height))?)
    }

    fn cudaMalloc3D(call, result: Buffer<PitchedPointer>, extent: Extent3) {
        let (Buffer(result), Extent3 { width, height, depth }) = (result, extent);
        let pitch = allocate_rows(call, result.cast(), width, height.checked_mul(depth))?;
        result.set(PitchedPointer { pointer: result.cast().as_in().get()?, pitch, width, height })
    }

    fn cudaMallocManaged | cuMemAllocManaged(call, pointer: Out<Pointer>, size: u64, flags: u32) {
        require(matches!(flags, 1 | 2)).and_then(|()| allocate(call, pointer, Managed, size, flags))
    }

    fn cudaMallocHost | cuMemAllocHost_v2(call, pointer: Out<Pointer>, size: u64) {
        allocate(call, pointer, Pinned, size, 0)
    }

    fn cudaHostAlloc | cuMemHostAlloc(call, pointer: Out<Pointer>, size: u64, flags: u32) {
        require(flags < 8).and_then(|()| allocate(call, pointer, Pinned, size, flags))
    }

    fn cudaFree | cuMemFree_v2(call, pointer: Pointer) {
        free(call, pointer, &[Device, Managed])
    }

    fn cudaFreeHost | cuMemFreeHost(call, pointer: Pointer) {
        free(call, pointer, &[Pinned])
    }

    fn cudaHostRegister | cuMemHostRegister | cuMemHostRegister_v2(
        call, pointer: Pointer, size: u64, flags: u32,
    ) {
        require(size != 0 && flags < 16)?;
        // In HIP that bit also asks for coarse-grained coherence.
        let flags = if call.is_hip() { flags & !REGISTER_READ_ONLY } else { flags };
        // The device's attributes say that it can't.
        if flags & REGISTER_READ_ONLY != 0 {
            return Err(Error::NotSupported);
        }
        let checked = pages::check_registrable(&crate::state::lock(), pointer.0, size);
        match checked {
            Err(Error::NotSupported) => return call.unsupported(" of a shared mapping"),
            checked => checked?,
        }
        let (state, context) = call.context()?;
        let (mut state, reply) =
            call.ask(state, context, Request::Register { address: pointer.0, size, tag: flags })?;
        let pages = expect_reply!(reply, Reply::Allocated { pages: Some(pages), .. } => pages);
        state.lend(pointer.0, size, pages);
        Ok(())
    }

    fn cudaHostUnregister | cuMemHostUnregister(call, pointer: Pointer) {
        require(pointer != Pointer::NULL)?;
        free(call, pointer, &[Registered])
            .map_err(|error| if error == Error::InvalidValue { Error::NotRegistered } else { error })
    }
}
