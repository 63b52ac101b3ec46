//! What a graph's nodes do.

use std::collections::BTreeMap;
use std::sync::Arc;

use protocol::{CallSite, Extent, Launch, Region};

use super::routines::Routine;
use crate::ffi::{Handle, Pointer};

#[derive(Clone)]
pub enum Operation {
    Kernel(KernelNode),
    Copy {
        to: Region,
        from: Region,
        extent: Extent,
        given: Option<Given>,
    },
    /// The extent's width is in bytes.
    Fill {
        to: Region,
        extent: Extent,
        pattern: Vec<u8>,
    },
    Host {
        function: extern "C" fn(Pointer),
        data: Pointer,
    },
    /// The program sees it as a kernel's node.
    Routine(Arc<Routine>),
    Child(Handle),
    Empty,
    Wait(Handle),
    Record(Handle),
    Allocate(u64),
    Free(u64),
    Conditional(Conditional),
}

// `CUgraphNodeType`
pub const KERNEL: u32 = 0;

pub const COPY: u32 = 1;

pub const FILL: u32 = 2;

pub const HOST: u32 = 3;

pub const CHILD: u32 = 4;

pub const EMPTY: u32 = 5;

pub const WAIT: u32 = 6;

pub const RECORD: u32 = 7;

pub const ALLOCATE: u32 = 10;

pub const FREE: u32 = 11;

pub const CONDITIONAL: u32 = 13;

impl Operation {
    pub fn kind(&self) -> u32 {
        match self {
            Operation::Kernel(_) | Operation::Routine(_) => KERNEL,
            Operation::Copy { .. } => COPY,
            Operation::Fill { .. } => FILL,
            Operation::Host { .. } => HOST,
            Operation::Child(_) => CHILD,
            Operation::Empty => EMPTY,
            Operation::Wait(_) => WAIT,
            Operation::Record(_) => RECORD,
            Operation::Allocate(_) => ALLOCATE,
            Operation::Free(_) => FREE,
            Operation::Conditional(_) => CONDITIONAL,
        }
    }

    /// The graphs that its node owns.
    pub fn bodies(&self) -> &[Handle] {
        match self {
            Operation::Child(graph) => std::slice::from_ref(graph),
            Operation::Conditional(conditional) => &conditional.bodies,
            _ => &[],
        }
    }
}

/// What a node does, and the call that said so.
#[derive(Clone)]
pub struct Task {
    /// The ends of a copy that are ordinary memory, if the run is checked.
    pub host_buffers: Vec<Arc<crate::host_buffers::HostBuffer>>,
    pub operation: Operation,
    /// `None` if any will do.
    pub context: Option<Handle>,
    pub site: Arc<CallSite>,
}

/// When a kernel lets what depends on it start, as a `CUgraphEdgeData`: the port that the edge leaves by, and
/// 16 bits up its type. The default is at its end.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Trigger(pub u64);

impl Trigger {
    const IS_PROGRAMMATIC: u64 = 1 << 16;
    pub const PROGRAMMATIC: Trigger = Trigger(Trigger::IS_PROGRAMMATIC | 1);
    pub const PROGRAMMATIC_AT_START: Trigger = Trigger(Trigger::IS_PROGRAMMATIC | 2);
    pub const LAUNCH_COMPLETION: Trigger = Trigger(2);

    pub fn is_early(self) -> bool {
        self.0 as u8 != 0
    }

    pub fn is_at_start(self) -> bool {
        self.0 as u8 == Trigger::LAUNCH_COMPLETION.0 as u8
    }

    /// Whether the dependent's `griddepcontrol.wait` waits for the kernel.
    pub fn is_prerequisite(self) -> bool {
        self.0 & Trigger::IS_PROGRAMMATIC != 0
    }

    /// A device with no such instruction waits for the end.
    pub fn on(self, architecture: protocol::Architecture) -> Trigger {
        if self.is_prerequisite() && architecture.capability < 90 { Trigger::default() } else { self }
    }

    /// Has the queue wait for an event that was recorded just after the kernel.
    pub fn wait(self, queue: protocol::Queue, event: protocol::EventId) -> protocol::Request {
        if self.is_early() {
            let (is_prerequisite, is_at_start) = (self.is_prerequisite(), self.is_at_start());
            protocol::Request::AwaitTrigger { queue, event, is_prerequisite, is_at_start }
        } else {
            protocol::Request::AwaitEvent { queue, event }
        }
    }
}

/// The node at the other end, and the `CUgraphEdgeData`.
pub type Edge = (Handle, u64);

pub type Attributes = BTreeMap<u32, [u32; 16]>;

#[derive(Clone)]
pub struct KernelNode {
    /// As the caller named it.
    pub function: Pointer,
    /// Its queue is chosen when it runs.
    pub launch: Launch,
    /// The offset of each parameter in the launch's arguments.
    pub offsets: Vec<u32>,
    pub attributes: Attributes,
    /// Where the arguments are, for a caller that asks.
    pub pointers: Vec<Pointer>,
}

/// `cudaMemcpy3DParms` and `CUDA_MEMCPY3D`, in words.
pub type RuntimeCopy = [u64; 20];

pub type DriverCopy = [u64; 25];

/// A copy's parameters as they were given, which is how they are given back.
#[derive(Clone)]
pub enum Given {
    Runtime(Box<RuntimeCopy>),
    Driver(Box<DriverCopy>),
}

// `CUgraphConditionalNodeType`
pub const IF: u32 = 0;

pub const WHILE: u32 = 1;

#[derive(Clone)]
pub struct Conditional {
    pub address: u64,
    pub kind: u32,
    pub bodies: Vec<Handle>,
}

impl Conditional {
    /// Which body is to run, if there is such a one.
    pub fn chosen(&self, value: u32) -> usize {
        if matches!(self.kind, IF | WHILE) { usize::from(value == 0) } else { value as usize }
    }
}
