//! The memory of PyTorch's tensors.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use protocol::{Pages, QueueId};

use crate::ffi::Handle;

/// The pages' addresses are this process's.
#[derive(Default)]
pub struct Windows {
    /// With each tensor's size, by its address on the device.
    pub open: BTreeMap<u64, (u64, Pages)>,
    /// Oldest first.
    pub spare: VecDeque<Pages>,
}

/// PyTorch counts a tensor's bytes in multiples of this.
pub const BLOCK: u64 = 512;

pub static ARE_SERVED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Default)]
#[repr(C)] // Shared with our own adapter.
pub struct Statistic {
    pub current: u64,
    pub peak: u64,
    pub allocated: u64,
    pub freed: u64,
}

/// Of the number of tensors, their bytes in whole blocks, and the bytes that were asked for.
pub type Statistics = [Statistic; 3];

pub struct Tensor {
    pub context: Handle,
    pub device: i32,
    pub size: u64,
    /// The stream that allocated it, and those that `record_stream` has named.
    pub stream: Handle,
    pub recorded: Vec<QueueId>,
    /// The capture in which it was allocated, for as long as that one's graph may use it.
    pub capture: Option<u64>,
}

impl Tensor {
    pub fn amounts(&self) -> [u64; 3] {
        [1, self.size.next_multiple_of(BLOCK), self.size]
    }
}

#[derive(Default)]
pub struct Tensors {
    pub has_started: bool,
    pub live: HashMap<u64, Tensor>,
    pub statistics: BTreeMap<i32, Statistics>,
    /// The adapter's number for the capture that is open. One that it knows nothing of is 0, and is never dropped.
    pub capture: u64,
    /// What has been freed, by the capture whose graph may still use it.
    pub held: BTreeMap<u64, Vec<(Handle, u64)>>,
    /// What has been freed while queued work may still use it.
    pub waiting: Vec<(Handle, u64)>,
    pub windows: Windows,
}

/// Whether PyTorch's adapter is running in this process.
pub fn are_served() -> bool {
    ARE_SERVED.load(Relaxed)
}
