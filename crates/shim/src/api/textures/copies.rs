//! Copies to and from arrays, as copies between regions of memory.

use protocol::{Extent, Region};
use texture::Level;

use crate::api::copies::{INFERRED, ON_DEVICE, TO_DEVICE, TO_HOST, directed, region, with_async};
use crate::call::{Call, api};
use crate::errors::{Result, require};
use crate::ffi::{Handle, Pointer};

/// An array's only level, and the bytes in each of its rows.
fn rows_of(call: Call, array: Handle) -> Result<(Level, u64)> {
    let state = call.state()?;
    let array = state.textures.array(array, false)?;
    Ok((array.levels[0], u64::from(array.levels[0].size[0]) * u64::from(array.format.format.bytes())))
}

pub fn texel_bytes(call: Call, array: Handle) -> Result<u64> {
    Ok(call.state()?.textures.array(array, false)?.format.format.bytes().into())
}

/// The part of an array from a byte, row and slice on. It must hold the whole extent.
pub fn array_region(call: Call, array: Handle, start: [u64; 3], extent: Extent) -> Result<Region> {
    let (level, row_bytes) = rows_of(call, array)?;
    let limits = [row_bytes, level.size[1].into(), level.size[2].into()];
    let ends = start.into_iter().zip([extent.width, extent.height, extent.depth]);
    require(ends.zip(limits).all(|((start, len), limit)| start.saturating_add(len) <= limit))?;
    let address = level.address_of(start[0], start[1], start[2]);
    Ok(Region { address, row_pitch: level.row_pitch, slice_pitch: level.slice_pitch(), on_device: true })
}

/// One end of a copy of consecutive bytes, which in an array go on from one row into the next.
#[derive(Clone, Copy)]
enum End {
    Memory(Pointer),
    /// With a byte and a row.
    Array(Handle, u64, u64),
}

/// Where an end has got to.
struct Cursor {
    start: Region,
    /// Ordinary memory has no rows.
    row_bytes: Option<u64>,
    position: u64,
}

impl Cursor {
    fn new(call: Call, end: End, size: u64) -> Result<Cursor> {
        let (array, byte, row) = match end {
            End::Memory(start) => {
                return Ok(Cursor { start: region(start, 0, 0), row_bytes: None, position: 0 });
            }
            End::Array(array, byte, row) => (array, byte, row),
        };
        let (level, row_bytes) = rows_of(call, array)?;
        let position = row.saturating_mul(row_bytes).saturating_add(byte);
        require(position.saturating_add(size) <= row_bytes * u64::from(level.size[1]))?;
        let start = array_region(call, array, [0; 3], Extent::row(0))?;
        Ok(Cursor { start, row_bytes: Some(row_bytes), position })
    }

    fn left_in_row(&self) -> u64 {
        self.row_bytes.map_or(u64::MAX, |bytes| bytes - self.position % bytes)
    }

    /// Moves past some rows, and returns where they are.
    fn take(&mut self, Extent { width, height, .. }: Extent) -> Region {
        let (at, start) = (self.position, self.start);
        self.position += width * height;
        let (offset, row_pitch) = match self.row_bytes {
            Some(bytes) => (at / bytes * start.row_pitch + at % bytes, start.row_pitch),
            None => (at, width),
        };
        Region { address: start.address.saturating_add(offset), row_pitch, ..start }
    }
}

fn consecutive(call: Call, to: End, from: End, size: u64, kind: u32, stream: Handle) -> Result {
    let (mut ends, mut left) = ([Cursor::new(call, to, size)?, Cursor::new(call, from, size)?], size);
    while left > 0 {
        let width = ends.iter().map(Cursor::left_in_row).fold(left, u64::min);
        let is_whole = ends.iter().all(|end| end.row_bytes.is_none_or(|bytes| bytes == width));
        let extent = Extent { width, height: if is_whole { left / width } else { 1 }, depth: 1 };
        let [to, from] = ends.each_mut().map(|end| end.take(extent));
        directed(call, to, from, extent, kind, stream)?;
        left -= extent.width * extent.height;
    }
    Ok(())
}

with_async! {
    fn cudaMemcpy2DToArray + ptds, cudaMemcpy2DToArrayAsync + ptsz(
        call, to: Handle, x: u64, y: u64, from: Pointer, pitch: u64, width: u64, height: u64, kind: u32; stream
    ) {
        let extent = Extent { width, height, depth: 1 };
        directed(call, array_region(call, to, [x, y, 0], extent)?, region(from, pitch, 0), extent, kind, stream)
    }

    fn cudaMemcpy2DFromArray + ptds, cudaMemcpy2DFromArrayAsync + ptsz(
        call, to: Pointer, pitch: u64, from: Handle, x: u64, y: u64, width: u64, height: u64, kind: u32; stream
    ) {
        let extent = Extent { width, height, depth: 1 };
        directed(call, region(to, pitch, 0), array_region(call, from, [x, y, 0], extent)?, extent, kind, stream)
    }

    fn cudaMemcpyToArray + ptds, cudaMemcpyToArrayAsync + ptsz(
        call, to: Handle, x: u64, y: u64, from: Pointer, size: u64, kind: u32; stream
    ) {
        consecutive(call, End::Array(to, x, y), End::Memory(from), size, kind, stream)
    }

    fn cudaMemcpyFromArray + ptds, cudaMemcpyFromArrayAsync + ptsz(
        call, to: Pointer, from: Handle, x: u64, y: u64, size: u64, kind: u32; stream
    ) {
        consecutive(call, End::Memory(to), End::Array(from, x, y), size, kind, stream)
    }

    fn cuMemcpyHtoA_v2 + ptds, cuMemcpyHtoAAsync_v2 + ptsz(
        call, to: Handle, offset: u64, from: Pointer, size: u64; stream
    ) {
        consecutive(call, End::Array(to, offset, 0), End::Memory(from), size, TO_DEVICE, stream)
    }

    fn cuMemcpyAtoH_v2 + ptds, cuMemcpyAtoHAsync_v2 + ptsz(
        call, to: Pointer, from: Handle, offset: u64, size: u64; stream
    ) {
        consecutive(call, End::Memory(to), End::Array(from, offset, 0), size, TO_HOST, stream)
    }
}

api! {
    fn cudaMemcpy2DArrayToArray + ptds(
        call, to: Handle, to_x: u64, to_y: u64, from: Handle, from_x: u64, from_y: u64,
        width: u64, height: u64, kind: u32,
    ) {
        let extent = Extent { width, height, depth: 1 };
        let to = array_region(call, to, [to_x, to_y, 0], extent)?;
        directed(call, to, array_region(call, from, [from_x, from_y, 0], extent)?, extent, kind, Handle::NULL)
    }

    fn cudaMemcpyArrayToArray + ptds(
        call, to: Handle, to_x: u64, to_y: u64, from: Handle, from_x: u64, from_y: u64, size: u64, kind: u32,
    ) {
        consecutive(call, End::Array(to, to_x, to_y), End::Array(from, from_x, from_y), size, kind, Handle::NULL)
    }

    fn cuMemcpyAtoA_v2 + ptds(call, to: Handle, to_offset: u64, from: Handle, from_offset: u64, size: u64) {
        let (to, from) = (End::Array(to, to_offset, 0), End::Array(from, from_offset, 0));
        consecutive(call, to, from, size, INFERRED, Handle::NULL)
    }

    fn cuMemcpyDtoA_v2 + ptds(call, to: Handle, offset: u64, from: Pointer, size: u64) {
        consecutive(call, End::Array(to, offset, 0), End::Memory(from), size, ON_DEVICE, Handle::NULL)
    }

    fn cuMemcpyAtoD_v2 + ptds(call, to: Pointer, from: Handle, offset: u64, size: u64) {
        consecutive(call, End::Memory(to), End::Array(from, offset, 0), size, ON_DEVICE, Handle::NULL)
    }
}
