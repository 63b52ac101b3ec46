//! Reading, writing, copying and filling buffers (sections 5.2.2 and 5.2.3).

use std::sync::Arc;

use opencl_sys::*;
use protocol::{Extent, Region, Request, Transfer};

use super::commands::{Entry, Lane};
use super::export::cl;
use super::memory::Memory;
use super::status::{Result, require};
use crate::api::exchange_rows;
use crate::ffi::{Handle, In, Out, Pointer};

/// An origin or a region.
pub type Triple<'a> = In<'a, [u64; 3]>;

/// The pitches are those of a row and of a slice.
pub fn on_host(address: u64, [row_pitch, slice_pitch]: [u64; 2]) -> Region {
    Region { address, row_pitch, slice_pitch, on_device: false }
}

pub fn copy(lane: Lane, to: Region, from: Region, extent: Extent) -> Result {
    if extent.is_empty() {
        return Ok(());
    }
    let transfer = Transfer { queue: lane.queue, to, extent, blocking: false };
    let (mut state, reply) = lane.context.ask(Request::Copy { transfer, from })?;
    exchange_rows(&mut state, lane.context.id, reply, (to, from), extent)
        .map_err(|it| lane.context.status_of(it))
}

/// Rows that are known to lie within a memory object, which lives as long as this does.
#[derive(Clone)]
pub struct Part {
    pub memory: Arc<Memory>,
    pub region: Region,
    pub extent: Extent,
}

impl Part {
    pub fn new(memory: Arc<Memory>, offset: u64, pitches: [u64; 2], extent: Extent) -> Result<Part> {
        let region = Region { on_device: true, ..on_host(memory.address.wrapping_add(offset), pitches) };
        require(offset.saturating_add(region.span(extent)) <= memory.size, CL_INVALID_VALUE)?;
        Ok(Part { memory, region, extent })
    }

    pub fn range(memory: Arc<Memory>, offset: u64, size: u64) -> Result<Part> {
        Part::new(memory, offset, [0, 0], Extent::row(size))
    }

    /// Each row's address, in rising order.
    pub fn rows(&self) -> impl Iterator<Item = u64> {
        self.region.rows(self.extent).map(|row| self.region.address + row)
    }

    /// The other has the same extent.
    fn overlaps(&self, other: &Part) -> bool {
        if self.extent.is_empty() || !std::ptr::eq(self.memory.root(), other.memory.root()) {
            return false;
        }
        let (width, mut others) = (self.extent.width, other.rows().peekable());
        self.rows().any(|row| {
            while others.next_if(|other| other + width <= row).is_some() {}
            others.peek().is_some_and(|&other| other < row + width)
        })
    }
}

impl Entry<'_> {
    pub fn read(self, command_type: u32, from: Part, to: Region) -> Result {
        require(from.memory.flags.host_reads(), CL_INVALID_OPERATION)?;
        let lends = !self.is_blocking();
        self.submit(command_type, move |lane| {
            from.download(lane, to)?;
            if lends { from.lend(lane, to, true) } else { Ok(()) }
        })
    }

    pub fn write(self, command_type: u32, to: Part, from: Region) -> Result {
        require(to.memory.flags.host_writes(), CL_INVALID_OPERATION)?;
        let lends = !self.is_blocking();
        self.submit(command_type, move |lane| {
            to.upload(lane, from)?;
            if lends { to.lend(lane, from, false) } else { Ok(()) }
        })
    }

    pub fn copy(self, command_type: u32, to: Part, from: Part) -> Result {
        require(!to.overlaps(&from), CL_MEM_COPY_OVERLAP)?;
        self.submit(command_type, move |lane| to.copy_from(lane, &from))
    }

    pub fn fill(self, command_type: u32, to: Part, pattern: Vec<u8>) -> Result {
        self.submit(command_type, move |lane| to.fill(lane, pattern))
    }
}

// Methods, so that a command's closure takes the whole part, and with it the memory object.
impl Part {
    pub fn download(&self, lane: Lane, to: Region) -> Result {
        copy(lane, to, self.region, self.extent)
    }

    pub fn upload(&self, lane: Lane, from: Region) -> Result {
        copy(lane, self.region, from, self.extent)
    }

    /// The bytes have moved already, but the program may count on that only once it has waited.
    pub fn lend(&self, lane: Lane, rows: Region, writes: bool) -> Result {
        let is_checked = crate::state::lock().reports_errors() || super::runtime::settings().is_recorded;
        if self.extent.is_empty() || !is_checked {
            return Ok(());
        }
        lane.context.ask(Request::HostRows { queue: lane.queue, rows, extent: self.extent, writes }).map(drop)
    }

    fn copy_from(&self, lane: Lane, from: &Part) -> Result {
        copy(lane, self.region, from.region, self.extent)
    }

    fn fill(&self, lane: Lane, pattern: Vec<u8>) -> Result {
        if self.extent.is_empty() {
            return Ok(());
        }
        let transfer = Transfer { queue: lane.queue, to: self.region, extent: self.extent, blocking: false };
        lane.context.ask(Request::Fill { transfer, pattern }).map(drop)
    }
}

/// The program's memory at an offset from a pointer that must not be null.
pub fn host_rows(pointer: Pointer, offset: u64, pitches: [u64; 2]) -> Result<Region> {
    let address = pointer.0.checked_add(offset).filter(|_| pointer != Handle::NULL);
    Ok(on_host(address.ok_or(CL_INVALID_VALUE)?, pitches))
}

/// A pitch of 0 means that rows, or slices, lie end to end.
pub fn pitches(extent: Extent, [row, slice]: [u64; 2]) -> Result<[u64; 2]> {
    let row = if row == 0 { extent.width } else { row };
    let packed = row.saturating_mul(extent.height);
    let slice = if slice == 0 { packed } else { slice };
    require(!extent.is_empty() && row >= extent.width && slice >= packed, CL_INVALID_VALUE)
        .map(|()| [row, slice])
}

/// One end of a rectangular copy: its offset, its pitches and the extent.
fn rectangle(origin: Triple, region: Triple, given: [u64; 2]) -> Result<(u64, [u64; 2], Extent)> {
    let ([x, y, z], [width, height, depth]) = (origin.get()?, region.get()?);
    let extent = Extent { width, height, depth };
    let [row, slice] = pitches(extent, given)?;
    require(slice.is_multiple_of(row), CL_INVALID_VALUE)?;
    Ok((
        z.saturating_mul(slice).saturating_add(y.saturating_mul(row)).saturating_add(x),
        [row, slice],
        extent,
    ))
}

fn in_buffer(buffer: Arc<Memory>, origin: Triple, region: Triple, given: [u64; 2]) -> Result<Part> {
    let (offset, pitches, extent) = rectangle(origin, region, given)?;
    Part::new(buffer, offset, pitches, extent)
}

fn in_host(pointer: Pointer, origin: Triple, region: Triple, given: [u64; 2]) -> Result<Region> {
    let (offset, pitches, _) = rectangle(origin, region, given)?;
    host_rows(pointer, offset, pitches)
}

cl! {
    status clEnqueueReadBuffer(
        queue: Handle, buffer: Handle, blocking: u32, offset: u64, size: u64, host: Pointer,
        count: u32, waits: In<Handle>, event: Out<Handle>,
    ) {
        let entry = Entry::new(queue, count, waits, event)?.blocking(blocking);
        let part = Part::range(entry.buffer(buffer)?, offset, size)?;
        entry.read(CL_COMMAND_READ_BUFFER, part, host_rows(host, 0, [0, 0])?)
    }

    status clEnqueueWriteBuffer(
        queue: Handle, buffer: Handle, blocking: u32, offset: u64, size: u64, host: Pointer,
        count: u32, waits: In<Handle>, event: Out<Handle>,
    ) {
        let entry = Entry::new(queue, count, waits, event)?.blocking(blocking);
        let part = Part::range(entry.buffer(buffer)?, offset, size)?;
        entry.write(CL_COMMAND_WRITE_BUFFER, part, host_rows(host, 0, [0, 0])?)
    }

    status clEnqueueCopyBuffer(
        queue: Handle, from: Handle, to: Handle, from_offset: u64, to_offset: u64, size: u64,
        count: u32, waits: In<Handle>, event: Out<Handle>,
    ) {
        let entry = Entry::new(queue, count, waits, event)?;
        let (from, to) = (entry.buffer(from)?, entry.buffer(to)?);
        require(size > 0, CL_INVALID_VALUE)?;
        let (from, to) = (Part::range(from, from_offset, size)?, Part::range(to, to_offset, size)?);
        entry.copy(CL_COMMAND_COPY_BUFFER, to, from)
    }

    status clEnqueueReadBufferRect(
        queue: Handle, buffer: Handle, blocking: u32, origin: Triple, host_origin: Triple, region: Triple,
        row_pitch: u64, slice_pitch: u64, host_row_pitch: u64, host_slice_pitch: u64, host: Pointer,
        count: u32, waits: In<Handle>, event: Out<Handle>,
    ) {
        let entry = Entry::new(queue, count, waits, event)?.blocking(blocking);
        let part = in_buffer(entry.buffer(buffer)?, origin, region, [row_pitch, slice_pitch])?;
        let rows = in_host(host, host_origin, region, [host_row_pitch, host_slice_pitch])?;
        entry.read(CL_COMMAND_READ_BUFFER_RECT, part, rows)
    }

    status clEnqueueWriteBufferRect(
        queue: Handle, buffer: Handle, blocking: u32, origin: Triple, host_origin: Triple, region: Triple,
        row_pitch: u64, slice_pitch: u64, host_row_pitch: u64, host_slice_pitch: u64, host: Pointer,
        count: u32, waits: In<Handle>, event: Out<Handle>,
    ) {
        let entry = Entry::new(queue, count, waits, event)?.blocking(blocking);
        let part = in_buffer(entry.buffer(buffer)?, origin, region, [row_pitch, slice_pitch])?;
        let rows = in_host(host, host_origin, region, [host_row_pitch, host_slice_pitch])?;
        entry.write(CL_COMMAND_WRITE_BUFFER_RECT, part, rows)
    }

    status clEnqueueCopyBufferRect(
        queue: Handle, from: Handle, to: Handle, from_origin: Triple, to_origin: Triple, region: Triple,
        from_row_pitch: u64, from_slice_pitch: u64, to_row_pitch: u64, to_slice_pitch: u64,
        count: u32, waits: In<Handle>, event: Out<Handle>,
    ) {
        let entry = Entry::new(queue, count, waits, event)?;
        let source = in_buffer(entry.buffer(from)?, from_origin, region, [from_row_pitch, from_slice_pitch])?;
        let target = in_buffer(entry.buffer(to)?, to_origin, region, [to_row_pitch, to_slice_pitch])?;
        let (a, b) = (source.region, target.region);
        let share_a_pitch = a.row_pitch == b.row_pitch || a.slice_pitch == b.slice_pitch;
        require(from != to || share_a_pitch, CL_INVALID_VALUE)?;
        entry.copy(CL_COMMAND_COPY_BUFFER_RECT, target, source)
    }

    status clEnqueueFillBuffer(
        queue: Handle, buffer: Handle, pattern: In<u8>, pattern_size: u64, offset: u64, size: u64,
        count: u32, waits: In<Handle>, event: Out<Handle>,
    ) {
        let entry = Entry::new(queue, count, waits, event)?;
        let part = Part::range(entry.buffer(buffer)?, offset, size)?;
        let is_of_a_type = pattern_size.is_power_of_two() && pattern_size <= 128;
        require(is_of_a_type && (offset | size).is_multiple_of(pattern_size), CL_INVALID_VALUE)?;
        entry.fill(CL_COMMAND_FILL_BUFFER, part, pattern.bytes(pattern_size as usize)?.to_vec())
    }
}
