//! Filling device memory with a value.

use protocol::{Extent, Region, Request, Transfer};

use super::copies::{region, with_async};
use super::graphs;
use crate::call::Call;
use crate::errors::{Error, Result, require};
use crate::ffi::{Extent3, Handle, PitchedPointer, Pointer};
use crate::records::operations::Operation;

/// The extent's width counts values.
pub fn fill(call: Call, to: Region, value: &[u8], extent: Extent, stream: Handle) -> Result {
    let (state, context, queue) = call.capturable(stream)?;
    if extent.is_empty() {
        return Ok(());
    }
    let size = value.len() as u64;
    let extent = Extent { width: extent.width.checked_mul(size).ok_or(Error::InvalidValue)?, ..extent };
    require(to.holds(extent) && to.address.is_multiple_of(size) && to.row_pitch.is_multiple_of(size))?;
    if state.graphs.captures.takes(queue) {
        return graphs::capture(
            call,
            state,
            context,
            queue,
            Operation::Fill { to, extent, pattern: value.to_vec() },
        );
    }
    let transfer = Transfer { queue, to, extent, blocking: !call.is_async() };
    call.ask(state, context, Request::Fill { transfer, pattern: value.to_vec() }).map(drop)
}

macro_rules! fills {
    ($($type:ty: $row:ident $row_async:ident $plane:ident $plane_async:ident,
        |$value:ident| $bytes:expr;)*) => {
        with_async! {$(
            fn $row + ptds, $row_async + ptsz(call, to: Pointer, $value: $type, count: u64; stream) {
                fill(call, region(to, 0, 0), &$bytes, Extent::row(count), stream)
            }

            fn $plane + ptds, $plane_async + ptsz(
                call, to: Pointer, pitch: u64, $value: $type, width: u64, height: u64; stream
            ) {
                fill(call, region(to, pitch, 0), &$bytes, Extent { width, height, depth: 1 }, stream)
            }
        )*}
    };
}

fills! {
    i32: cudaMemset cudaMemsetAsync cudaMemset2D cudaMemset2DAsync, |value| [value as u8];
    u8: cuMemsetD8_v2 cuMemsetD8Async cuMemsetD2D8_v2 cuMemsetD2D8Async, |value| [value];
    u16: cuMemsetD16_v2 cuMemsetD16Async cuMemsetD2D16_v2 cuMemsetD2D16Async, |value| value.to_ne_bytes();
    u32: cuMemsetD32_v2 cuMemsetD32Async cuMemsetD2D32_v2 cuMemsetD2D32Async, |value| value.to_ne_bytes();
}

with_async! {
    fn cudaMemset3D + ptds, cudaMemset3DAsync + ptsz(
        call, to: PitchedPointer, value: i32, extent: Extent3; stream
    ) {
        let Extent3 { width, height, depth } = extent;
        let to = region(to.pointer, to.pitch, to.height);
        fill(call, to, &[value as u8], Extent { width, height, depth }, stream)
    }
}
