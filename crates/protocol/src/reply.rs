//! What the device answers.

use serde::{Deserialize, Serialize};

use crate::{ContextId, GateId, MemoryKind, Tick};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Response {
    pub result: Result<Reply, Refusal>,
    /// What kernels have printed. It comes with the answers to requests that synchronise.
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Reply {
    Done,
    /// Nothing was done. Ask again later, with this horizon.
    Pending(Tick),
    /// Nothing was done, as the request has a bug. Ask again with the call site, for the finding.
    WhoCalls,
    Settings(crate::Settings),
    Allocated {
        address: u64,
        pages: Option<Pages>,
    },
    /// The pages that the client should no longer map.
    Released(Vec<(MemoryKind, Pages)>),
    Described(Option<Allocation>),
    /// What kernels know the object by.
    Texture(u64),
    BytesUsed(u64),
    /// The source of the copy is the client's memory: it sends the rows now.
    SendRows,
    /// The target of the copy is the client's memory: the rows follow.
    TakeRows,
    /// Both ends of the copy are the client's memory, and its turn has come.
    CopyYourself,
    /// A routine's turn has yet to come.
    Queued,
    /// For each operand that is carried, its unset bytes, counted as they are sent.
    Accessed(Vec<Vec<std::ops::Range<u64>>>),
    /// The pages of the program's managed variables.
    Loaded(Vec<Pages>),
    Names(Vec<String>),
    Kernel(KernelInfo),
    Variable {
        address: u64,
        size: u64,
    },
    Nanoseconds(i64),
    Verdict(Verdict),
    Guards(crate::Guards),
    Gate {
        gate: GateId,
        failure: Option<Failure>,
    },
}

/// What a test has caused, as text for its report.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Verdict {
    /// Findings, and what warpstep could not run. Unless it is empty, the test fails.
    pub errors: String,
    pub notes: String,
    /// Whether a context has failed.
    pub needs_recovery: bool,
}

/// A range of the file that both processes share, and where the client maps it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pages {
    pub address: u64,
    pub offset: u64,
    pub len: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    pub kind: MemoryKind,
    pub base: u64,
    pub size: u64,
    /// Its owner, unless it is internal.
    pub context: Option<ContextId>,
    pub device: u8,
    pub tag: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KernelInfo {
    /// Each parameter's offset and size.
    pub parameters: Vec<(u32, u32)>,
    pub static_shared: u32,
    pub local: u32,
    pub constant: u64,
    pub max_threads: Option<[u32; 3]>,
    pub required_threads: Option<[u32; 3]>,
    /// The size that its clusters must have, in blocks.
    pub cluster: Option<[u32; 3]>,
    pub largest_cluster: Option<u32>,
    /// Whether it can't be launched without clusters.
    pub needs_cluster: bool,
    /// Whether a launch's grid counts clusters, and not blocks.
    pub counts_clusters: bool,
    /// The architecture that it was compiled for, such as 75.
    pub target: u32,
    /// Whether each launch should come with its call site.
    pub wants_sites: bool,
    /// Whether it may call `printf`, and `malloc` or `free`.
    pub prints: bool,
    pub uses_heap: bool,
    /// Only for AMD's code.
    pub wave: Option<Wave>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Wave {
    pub lanes: u32,
    /// The vector registers of each lane.
    pub registers: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refusal {
    InvalidValue,
    OutOfMemory,
    NotFound,
    AlreadyRegistered,
    /// An image can't be loaded. The text is for the user.
    BadImage(ImageProblem, String),
    /// A kernel of this context failed. Everything is refused so until it is reset.
    Failed(Failure),
    /// warpstep has failed, and has said why. The client must exit.
    Fatal,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ImageProblem {
    Damaged,
    NoCodeForDevice,
    Malformed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Failure {
    IllegalAddress,
    Misaligned,
    Assert,
    BadTarget,
    Other,
    Timeout,
}
