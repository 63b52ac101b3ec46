//! Streams that write a word of memory, or wait for one to have some value.

use protocol::{Comparison, Expectation, Extent, Request};

use super::copies::region;
use super::fills::fill;
use super::streams::take_turn;
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Handle, In, Pointer};

/// It waits for other machines' writes, of which there are none.
const FLUSH: u32 = 1 << 30;

/// `CUstreamBatchMemOpParams`, for a wait or a write.
#[derive(Clone, Copy)]
#[repr(C)]
struct Operation {
    kind: u32,
    address: Pointer,
    value: u64,
    flags: u32,
    rest: [u64; 2],
}

fn refuse_capture(call: Call, stream: Handle) -> Result {
    let (state, _, queue) = call.capturable(stream)?;
    let is_captured = state.graphs.captures.takes(queue);
    drop(state);
    if is_captured { call.unsupported(" in a capture") } else { Ok(()) }
}

pub fn wait(
    call: Call,
    stream: Handle,
    Handle(address): Pointer,
    (value, size): (u64, u8),
    flags: u32,
) -> Result {
    use Comparison::*;
    refuse_capture(call, stream)?;
    let comparison =
        *[AtLeast, Equal, ShareABit, ShareAZero].get((flags & !FLUSH) as usize).ok_or(Error::InvalidValue)?;
    require(address.is_multiple_of(size.into()))?;
    let ((state, context, queue), expectation) =
        (call.stream(stream)?, Expectation { address, size, comparison, value });
    call.ask(state, context, Request::AwaitWord { queue, expectation }).map(drop)
}

/// The one flag leaves out a barrier.
fn write(call: Call, stream: Handle, address: Pointer, (value, size): (u64, u8), flags: u32) -> Result {
    refuse_capture(call, stream).and(require(flags <= 1))?;
    fill(call, region(address, 0, 0), &value.to_le_bytes()[..size.into()], Extent::row(1), stream)
}

api! {
    fn cuStreamWaitValue32 + ptsz | cuStreamWaitValue32_v2 + ptsz(call, stream: Handle, address: Pointer, value: u32, flags: u32) {
        wait(call, stream, address, (value.into(), 4), flags)
    }

    fn cuStreamWaitValue64 + ptsz | cuStreamWaitValue64_v2 + ptsz(call, stream: Handle, address: Pointer, value: u64, flags: u32) {
        wait(call, stream, address, (value, 8), flags)
    }

    fn cuStreamWriteValue32 + ptsz | cuStreamWriteValue32_v2 + ptsz(call, stream: Handle, address: Pointer, value: u32, flags: u32) {
        write(call, stream, address, (value.into(), 4), flags)
    }

    fn cuStreamWriteValue64 + ptsz | cuStreamWriteValue64_v2 + ptsz(call, stream: Handle, address: Pointer, value: u64, flags: u32) {
        write(call, stream, address, (value, 8), flags)
    }

    fn cuStreamBatchMemOp + ptsz | cuStreamBatchMemOp_v2 + ptsz(
        call, stream: Handle, count: u32, operations: In<Operation>, flags: u32,
    ) {
        require(flags == 0)?;
        (0..count as usize).try_for_each(|index| {
            let Operation { kind, address, value, flags, .. } = operations.at(index)?;
            match kind {
                1 | 4 => wait(call, stream, address, (value, if kind == 1 { 4 } else { 8 }), flags),
                2 | 5 => write(call, stream, address, (value, if kind == 2 { 4 } else { 8 }), flags),
                // A flush and a barrier, which a stream's order already gives.
                3 | 6 => call.capturable(stream).map(|(mut state, context, queue)| take_turn(&mut state, context, queue)),
                _ => call.unsupported(&format!(" of an operation of type {kind}")),
            }
        })
    }
}

crate::layouts::layouts! {
    [Operation] == "CUstreamBatchMemOpParams" in .. => {
        kind: "waitValue.operation", address: "waitValue.address", value: "waitValue.value64",
        flags: "waitValue.flags",
    }
    [Operation] == "CUstreamBatchMemOpParams" in .. => {
        kind: "writeValue.operation", address: "writeValue.address", value: "writeValue.value64",
        flags: "writeValue.flags",
    }
}
