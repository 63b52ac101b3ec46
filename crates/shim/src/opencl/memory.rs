//! What buffers and images have in common: flags, storage and queries (section 5.5).
//!
//! The bytes always live on the device. `CL_MEM_USE_HOST_PTR` memory is up to date only while it is
//! mapped, as the specification allows and as on a discrete GPU.

use std::sync::Arc;

use opencl_sys::*;
use protocol::{Extent, MemoryKind, Region, Reply, Request, Work};

use super::callbacks::{Destructors, Notify};
use super::commands::{Entry, Lane};
use super::contexts::Context;
use super::export::cl;
use super::images::Image;
use super::info::{Properties, list};
use super::mapping::Mappings;
use super::objects::{Identity, Object, object};
use super::runtime::{runtime, settings};
use super::status::{Result, require};
use super::transfers;
use crate::ffi::{Handle, In, Out, Pointer};
use crate::state::expect_reply;

const KERNEL_ACCESS: u64 = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;
const HOST_ACCESS: u64 = CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS;
const PLACEMENT: u64 = CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR;

/// Valid `cl_mem_flags`.
#[derive(Clone, Copy)]
pub struct Flags(u64);

impl Flags {
    pub fn new(flags: u64) -> Result<Flags> {
        let is_valid = flags & !(KERNEL_ACCESS | HOST_ACCESS | PLACEMENT) == 0
            && [KERNEL_ACCESS, HOST_ACCESS].iter().all(|group| (flags & group).count_ones() <= 1)
            && (flags & CL_MEM_USE_HOST_PTR == 0 || flags & PLACEMENT == CL_MEM_USE_HOST_PTR);
        require(is_valid, CL_INVALID_VALUE).map(|()| Flags(flags))
    }

    /// For an object that is a view of another, and may not allow more than it does.
    pub fn within(self, parent: Flags) -> Result<Flags> {
        require(self.0 & PLACEMENT == 0, CL_INVALID_VALUE)?;
        let inherited =
            [KERNEL_ACCESS, HOST_ACCESS, PLACEMENT].into_iter().filter(|group| self.0 & group == 0);
        let own = Flags(inherited.fold(self.0, |flags, group| flags | parent.0 & group));
        let rights = [Flags::kernels_read, Flags::kernels_write, Flags::host_reads, Flags::host_writes];
        require(rights.iter().all(|has| has(parent) || !has(own)), CL_INVALID_VALUE).map(|()| own)
    }

    pub fn check_pointer(self, host: Pointer) -> Result {
        let is_needed = self.0 & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR) != 0;
        require(is_needed == (host != Handle::NULL), CL_INVALID_HOST_PTR)
    }

    pub fn kernels_read(self) -> bool {
        self.0 & CL_MEM_WRITE_ONLY == 0
    }

    pub fn kernels_write(self) -> bool {
        self.0 & CL_MEM_READ_ONLY == 0
    }

    pub fn host_reads(self) -> bool {
        self.0 & (CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS) == 0
    }

    pub fn host_writes(self) -> bool {
        self.0 & (CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS) == 0
    }
}

/// Memory of the device, which is freed with this.
pub struct Allocation {
    context: Arc<Context>,
    pub address: u64,
    size: u64,
}

impl Allocation {
    pub fn new(context: &Arc<Context>, size: u64) -> Result<Allocation> {
        let (_, reply) = context.ask(Request::Allocate { kind: MemoryKind::Device, size, tag: 0 })?;
        let address = expect_reply!(reply, Reply::Allocated { address, .. } => address);
        runtime().allocated.fetch_add(size);
        Ok(Allocation { context: Arc::clone(context), address, size })
    }

    /// Fills it from rows in the program's memory, which get the same layout here.
    pub fn initialise(&self, rows: Region, extent: Extent) -> Result {
        let (context, queue) = (&*self.context, self.context.lane);
        let to = Region { address: self.address, on_device: true, ..rows };
        transfers::copy(Lane { context, queue }, to, rows, extent)?;
        context.ask(Request::Finish(Work::Queue(queue))).map(drop)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // A context that has failed refuses, and frees it when it is destroyed.
        let _ = self.context.ask(Request::Free { address: self.address, kinds: vec![MemoryKind::Device] });
        runtime().allocated.fetch_sub(self.size);
    }
}

pub enum Storage {
    Own(Allocation),
    /// A sub-buffer, or an image made from a buffer, at an offset in it.
    View(Arc<Memory>, u64),
}

impl Storage {
    /// `host` gives the first contents, unless its address is null.
    pub fn new(context: &Arc<Context>, size: u64, host: Region, extent: Extent) -> Result<Storage> {
        require(
            runtime().allocated.load() + size <= settings().memory_bytes,
            CL_MEM_OBJECT_ALLOCATION_FAILURE,
        )?;
        let allocation = Allocation::new(context, size)?;
        if host.address != 0 {
            allocation.initialise(host, extent)?;
        }
        Ok(Storage::Own(allocation))
    }
}

pub struct Memory {
    identity: Identity,
    pub context: Arc<Context>,
    pub flags: Flags,
    pub address: u64,
    pub size: u64,
    /// With `CL_MEM_USE_HOST_PTR`, where it is in the program's memory.
    pub host: Option<u64>,
    pub storage: Storage,
    pub image: Option<Image>,
    pub properties: Properties,
    pub mappings: Mappings,
    destructors: Destructors,
}

object!(Memory, CL_INVALID_MEM_OBJECT, clRetainMemObject, clReleaseMemObject);

impl Memory {
    pub fn new(context: Arc<Context>, flags: Flags, size: u64, storage: Storage, host: Pointer) -> Memory {
        let (address, host) = match &storage {
            Storage::Own(own) => (own.address, (flags.0 & CL_MEM_USE_HOST_PTR != 0).then_some(host.0)),
            Storage::View(parent, offset) => (parent.address + offset, parent.host.map(|host| host + offset)),
        };
        let (image, properties, mappings, destructors) = Default::default();
        let identity = Identity::new();
        Memory {
            identity,
            context,
            flags,
            address,
            size,
            host,
            storage,
            image,
            properties,
            mappings,
            destructors,
        }
    }

    pub fn parent(&self) -> Option<&Arc<Memory>> {
        match &self.storage {
            Storage::Own(_) => None,
            Storage::View(parent, _) => Some(parent),
        }
    }

    /// The object that owns the storage.
    pub fn root(&self) -> &Memory {
        self.parent().map_or(self, |parent| parent.root())
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.root().mappings.forget_all_of(&self.mappings);
        self.destructors.fire(self.handle());
    }
}

impl Entry<'_> {
    /// A memory object of the queue's context.
    pub fn memory(&self, handle: Handle) -> Result<Arc<Memory>> {
        let memory = Memory::find(handle)?;
        self.queue.context.is(&memory.context).map(|()| memory)
    }

    pub fn buffer(&self, handle: Handle) -> Result<Arc<Memory>> {
        let memory = self.memory(handle)?;
        require(memory.image.is_none(), CL_INVALID_MEM_OBJECT).map(|()| memory)
    }
}

cl! {
    query clGetMemObjectInfo(memory: Handle, name: u32) {
        let memory = Memory::find(memory)?;
        match name {
            CL_MEM_TYPE => {
                memory.image.as_ref().map_or(CL_MEM_OBJECT_BUFFER, |image| image.layout.kind).into()
            }
            CL_MEM_FLAGS if memory.flags.0 == 0 => CL_MEM_READ_WRITE.into(),
            CL_MEM_FLAGS => memory.flags.0.into(),
            CL_MEM_SIZE => memory.size.into(),
            CL_MEM_HOST_PTR => memory.host.unwrap_or(0).into(),
            CL_MEM_MAP_COUNT => memory.mappings.count().into(),
            CL_MEM_REFERENCE_COUNT => memory.identity.references().into(),
            CL_MEM_CONTEXT => memory.context.handle().into(),
            CL_MEM_ASSOCIATED_MEMOBJECT => memory.parent().map_or(Handle::NULL, |it| it.handle()).into(),
            CL_MEM_OFFSET => memory.parent().map_or(0, |parent| memory.address - parent.address).into(),
            CL_MEM_USES_SVM_POINTER => false.into(),
            CL_MEM_PROPERTIES => memory.properties.0[..].into(),
            _ => return Err(CL_INVALID_VALUE),
        }
    }

    status clSetMemObjectDestructorCallback(memory: Handle, function: Notify, data: Pointer) {
        Memory::find(memory)?.destructors.add(function, data)
    }

    /// There is nowhere else for them to go.
    status clEnqueueMigrateMemObjects(
        queue: Handle, object_count: u32, objects: In<Handle>, flags: u64,
        count: u32, waits: In<Handle>, event: Out<Handle>,
    ) {
        let entry = Entry::new(queue, count, waits, event)?;
        let known = CL_MIGRATE_MEM_OBJECT_HOST | CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED;
        require(object_count > 0 && flags & !known == 0, CL_INVALID_VALUE)?;
        for object in list(object_count, objects, CL_INVALID_VALUE)? {
            entry.memory(object)?;
        }
        entry.submit_nothing(CL_COMMAND_MIGRATE_MEM_OBJECTS).map(drop)
    }
}
