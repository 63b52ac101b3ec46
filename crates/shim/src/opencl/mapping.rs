//! Mapping buffers and images (sections 5.2.4, 5.3.6 and 5.5.2).
//!
//! A map copies bytes to the host, and the unmap of a writable one copies them back. Between the two,
//! each launch is told of the range, so that a kernel that touches it is a finding.

use std::sync::{Arc, OnceLock};

use atomic_refcell::AtomicRefCell;
use memmap2::{MmapOptions, MmapRaw};
use opencl_sys::*;
use protocol::{Extent, MappedBytes, Region};

use super::commands::Entry;
use super::export::cl;
use super::memory::Memory;
use super::status::{Result, require};
use super::transfers::{Part, Triple};
use crate::ffi::{Handle, In, Out, Pointer};

struct Mapping {
    pointer: Pointer,
    region: Region,
    extent: Extent,
    for_writing: bool,
}

impl Mapping {
    fn host(&self) -> Region {
        Region { address: self.pointer.0, on_device: false, ..self.region }
    }

    /// Its rows, joined where they touch.
    fn ranges(&self) -> Vec<MappedBytes> {
        let mut ranges: Vec<MappedBytes> = Vec::new();
        for row in self.region.rows(self.extent) {
            let (address, size) = (self.region.address + row, self.extent.width);
            match ranges.last_mut() {
                Some(last) if last.address + last.size == address => last.size += size,
                _ => ranges.push(MappedBytes { address, size, for_writing: self.for_writing }),
            }
        }
        ranges
    }
}

#[derive(Default)]
pub struct Mappings {
    /// Those of this object for which the program has queued no unmap.
    open: AtomicRefCell<Vec<Arc<Mapping>>>,
    /// In an object that owns its storage: those of it and its views, as of the last command sent.
    in_force: AtomicRefCell<Vec<Arc<Mapping>>>,
    /// Likewise: where they all lie, unless the program has given memory of its own.
    copy: OnceLock<MmapRaw>,
}

impl Mappings {
    pub fn count(&self) -> u32 {
        self.open.borrow().len() as u32
    }

    pub fn ranges(&self) -> Vec<MappedBytes> {
        self.in_force.borrow().iter().flat_map(|mapping| mapping.ranges()).collect()
    }

    /// Those of an object that is destroyed while it is mapped.
    pub fn forget_all_of(&self, other: &Mappings) {
        other.open.borrow().iter().for_each(|mapping| self.end(mapping));
    }

    fn end(&self, mapping: &Arc<Mapping>) {
        self.in_force.borrow_mut().retain(|other| !Arc::ptr_eq(other, mapping));
    }

    /// Whether the host may be using some of its bytes through another.
    fn meets(&self, mapping: &Mapping) -> bool {
        let (start, span) = (mapping.region.address, mapping.region.span(mapping.extent));
        self.ranges().iter().any(|it| it.address < start + span && start < it.address + it.size)
    }

    /// Whether the host's bytes are newer than the device's already, and must not be overwritten.
    fn is_written(&self, mapping: &Mapping) -> bool {
        let (start, end) =
            (mapping.region.address, mapping.region.address + mapping.region.span(mapping.extent));
        self.ranges().iter().any(|it| it.for_writing && it.address <= start && end <= it.address + it.size)
    }
}

/// Where the first byte of an object that owns its storage is mapped.
fn host_address(root: &Memory) -> Result<u64> {
    if let Some(host) = root.host {
        return Ok(host);
    }
    let copy = &root.mappings.copy;
    if copy.get().is_none() {
        let pages = MmapOptions::new().len(root.size as usize).no_reserve_swap().map_anon();
        let _ = copy.set(pages.map_err(|_| CL_MAP_FAILURE)?.into());
    }
    copy.get().map(|pages| pages.as_mut_ptr().expose_provenance() as u64).ok_or(CL_MAP_FAILURE)
}

fn map(entry: Entry, command_type: u32, part: Part, flags: u64) -> Result<Pointer> {
    let discards = flags == CL_MAP_WRITE_INVALIDATE_REGION;
    require(
        !part.extent.is_empty() && (discards || flags & !(CL_MAP_READ | CL_MAP_WRITE) == 0),
        CL_INVALID_VALUE,
    )?;
    let (memory, reads, writes) =
        (Arc::clone(&part.memory), flags & CL_MAP_READ != 0, flags & !CL_MAP_READ != 0);
    let is_allowed = (!reads || memory.flags.host_reads()) && (!writes || memory.flags.host_writes());
    require(is_allowed, CL_INVALID_OPERATION)?;

    let pointer = Handle(host_address(memory.root())? + (part.region.address - memory.root().address));
    // With no flags at all, drivers give both rights.
    let for_writing = flags != CL_MAP_READ;
    let mapping = Arc::new(Mapping { pointer, region: part.region, extent: part.extent, for_writing });
    let (begun, is_blocking) = (Arc::clone(&mapping), entry.is_blocking());
    entry.submit(command_type, move |lane| {
        let mappings = &part.memory.root().mappings;
        if !discards && !mappings.is_written(&begun) {
            part.download(lane, begun.host())?;
        }
        if !is_blocking && !mappings.meets(&begun) {
            part.lend(lane, begun.host(), true)?;
        }
        mappings.in_force.borrow_mut().push(begun);
        Ok(())
    })?;
    memory.mappings.open.borrow_mut().push(mapping);
    Ok(pointer)
}

cl! {
    create clEnqueueMapBuffer(
        queue: Handle, buffer: Handle, blocking: u32, flags: u64, offset: u64, size: u64,
        count: u32, waits: In<Handle>, event: Out<Handle>,
    ) {
        let entry = Entry::new(queue, count, waits, event)?.blocking(blocking);
        let part = Part::range(entry.buffer(buffer)?, offset, size)?;
        map(entry, CL_COMMAND_MAP_BUFFER, part, flags)
    }

    create clEnqueueMapImage(
        queue: Handle, image: Handle, blocking: u32, flags: u64, origin: Triple, region: Triple,
        row_pitch: Out<u64>, slice_pitch: Out<u64>, count: u32, waits: In<Handle>, event: Out<Handle>,
    ) {
        let entry = Entry::new(queue, count, waits, event)?.blocking(blocking);
        let (part, layout) = entry.pixels(image, origin, region)?;
        require(!row_pitch.is_null() && (!slice_pitch.is_null() || !layout.has_slices()), CL_INVALID_VALUE)?;
        let pointer = map(entry, CL_COMMAND_MAP_IMAGE, part, flags)?;
        row_pitch.offer(layout.pitches[0]);
        slice_pitch.offer(if layout.has_slices() { layout.pitches[1] } else { 0 });
        Ok(pointer)
    }

    status clEnqueueUnmapMemObject(
        queue: Handle, memory: Handle, pointer: Pointer, count: u32, waits: In<Handle>, event: Out<Handle>,
    ) {
        let entry = Entry::new(queue, count, waits, event)?;
        let memory = entry.memory(memory)?;
        let index = memory.mappings.open.borrow().iter().rposition(|mapping| mapping.pointer == pointer);
        let index = index.ok_or(CL_INVALID_VALUE)?;
        let mapping = memory.mappings.open.borrow_mut().remove(index);
        let part = Part { memory, region: mapping.region, extent: mapping.extent };
        entry.submit(CL_COMMAND_UNMAP_MEM_OBJECT, move |lane| {
            part.memory.root().mappings.end(&mapping);
            if mapping.for_writing { part.upload(lane, mapping.host()) } else { Ok(()) }
        })
    }
}
