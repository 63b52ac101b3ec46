//! Devices, and the contexts on them.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{ProgramId, QueueId};

use super::code::ReadyKernel;
use crate::errors::Error;
use crate::ffi::Handle;

/// A device that the program sees. Its ordinal is its place among those.
#[derive(Default)]
pub struct Device {
    /// Its place among all devices, which decides its UUID and PCI address.
    pub slot: u8,
    pub primary_users: u32,
    pub runtime_uses_primary: bool,
    pub primary_flags: u32,
}

pub fn primary(ordinal: u8) -> Handle {
    Handle(PRIMARY.0 - 16 * u64::from(ordinal))
}

/// The device whose primary context this is.
pub fn primary_of(context: Handle) -> Option<u8> {
    (0..protocol::MAX_DEVICES).find(|&ordinal| primary(ordinal) == context)
}

pub fn uuid(slot: u8) -> [u8; 16] {
    protocol::Inventory::uuid(slot)
}

/// In `cudaLimit`'s order: stack, printf buffer, heap, sync depth, pending launches, L2 fetch, persisting L2.
pub const DEFAULT_LIMITS: [u64; 7] = [1024, 1 << 20, 8 << 20, 2, 2048, 64, 0];

#[derive(Default)]
pub struct Context {
    pub device: u8,
    /// The contexts whose memory its kernels may use.
    pub peers: BTreeSet<Handle>,
    /// The sticky error, once a reply has told of it.
    pub failure: Option<Error>,
    /// By library.
    pub programs: BTreeMap<Handle, ProgramId>,
    pub kernels: BTreeMap<Handle, ReadyKernel>,
    /// Each thread's default stream, by the thread's number.
    pub thread_queues: BTreeMap<u64, QueueId>,
    pub flags: u32,
    pub limits: [u64; 7],
    /// Whether it has launched a kernel that may call `printf`, and one that may call `malloc` or `free`.
    pub has_printed: bool,
    pub has_used_heap: bool,
    pub cache_config: u32,
    /// How many times it has been attached to, and not yet detached from.
    pub attachments: u32,
}

impl Context {
    pub fn new(device: u8, flags: u32) -> Context {
        Context { device, flags, limits: DEFAULT_LIMITS, ..Context::default() }
    }
}

/// Handles are never reused, and are no addresses that a process can have, so a stale or wild one is refused.
/// This is device 0's primary context, and serves for requests that concern no context.
pub const PRIMARY: Handle = Handle(0x0c0d_0000_0000_0010);
