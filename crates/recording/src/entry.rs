//! What the streams hold. A name that has been released stays; a field that is added needs a default.

use serde::{Deserialize, Serialize};

use crate::Request;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Entry {
    // These four are the run's.
    Start(Start),
    Source {
        path: String,
        size: u64,
        /// Why it may not be the text that was compiled.
        #[serde(default, skip_serializing_if = "is_default")]
        change: Option<Change>,
    },
    /// The bytes of its sections follow, end to end.
    HostCode {
        kernels: Vec<String>,
        address: u64,
        sections: Vec<(String, u64)>,
    },
    Ended(Ending),

    /// An API call's stack. Sites are numbered from 1, in the order in which they come.
    Site {
        function: String,
        frames: Vec<Frame>,
    },
    /// The whole path of a file that PTX names in part.
    Path {
        partial: String,
        whole: String,
    },
    /// Whether the process had ordinary memory where a kernel pointed.
    HostMemory {
        start: u64,
        end: u64,
        is_mapped: bool,
    },
    /// The try of a request that took effect. Requests are numbered from 1, in the order in which they come.
    Request {
        context: u64,
        #[serde(default, skip_serializing_if = "is_default")]
        site: Option<u64>,
        /// Before version 3, if it had to wait: how many commands were queued meanwhile, which it didn't wait for.
        #[serde(default, skip_serializing_if = "is_default")]
        overtaken: Option<u64>,
        /// If it had to wait: the first request whose commands it didn't wait for.
        #[serde(default, skip_serializing_if = "is_default")]
        ahead_of: Option<u64>,
        /// The addresses of the objects that it made, in order.
        #[serde(default, skip_serializing_if = "is_default")]
        placed: Vec<u64>,
        request: Request,
    },
    /// A copy, a fill or a routine's access was asked for, and had to wait. Its request comes later.
    PutOff,
    /// Part of what the request sent.
    Data {
        size: u64,
    },
    Answer(Answer),
    /// A command of this queue was run.
    Turn {
        queue: u64,
        /// The request that queued it. Before version 3 it is just the queue's first.
        #[serde(default, skip_serializing_if = "is_default")]
        request: Option<u64>,
        /// It had waited for so long that it counted as a deadlock.
        #[serde(default, skip_serializing_if = "is_default")]
        gives_up: bool,
    },
    /// What came of a launch's turn.
    Ran(Progress),
    /// A change in memory that the host shares, which the host may have made.
    Wrote {
        address: u64,
        size: u64,
    },
    /// One that the device made.
    Holds {
        address: u64,
        size: u64,
        digest: u32,
    },
    /// From version 4. Of the large managed or pinned object at `address`, only these bytes are in pages that
    /// nothing has touched. They count from its start.
    Untouched {
        address: u64,
        holes: Vec<std::ops::Range<u64>>,
    },
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Entry {
    /// How many raw bytes follow it.
    pub fn attached(&self) -> u64 {
        match self {
            Entry::Source { size, .. } | Entry::Data { size } | Entry::Wrote { size, .. } => *size,
            Entry::HostCode { sections, .. } => sections.iter().fold(0, |sum, it| sum.saturating_add(it.1)),
            _ => 0,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
pub enum Change {
    MoreRecent { binary: String },
    OtherText { binary: String },
    EditedSinceLoading,
}

impl From<sources::Change> for Change {
    fn from(change: sources::Change) -> Change {
        match change {
            sources::Change::MoreRecent { binary } => Change::MoreRecent { binary },
            sources::Change::OtherText { binary } => Change::OtherText { binary },
            sources::Change::EditedSinceLoading => Change::EditedSinceLoading,
        }
    }
}

impl From<Change> for sources::Change {
    fn from(change: Change) -> sources::Change {
        match change {
            Change::MoreRecent { binary } => sources::Change::MoreRecent { binary },
            Change::OtherText { binary } => sources::Change::OtherText { binary },
            Change::EditedSinceLoading => sources::Change::EditedSinceLoading,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Start {
    /// The release that made the recording.
    pub warpstep: String,
    /// The file's name alone. Its folder and arguments are nobody else's business.
    pub program: String,
    /// As `sm_` spells it.
    pub capability: u32,
    pub devices: Option<u8>,
    pub memory_bytes: u64,
    pub ends_only: bool,
    pub seed: Option<u64>,
    pub timeout_ms: Option<u64>,
    /// Which results kernels gave: 0 for those of the first release, 1 for the second's, and otherwise 2.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exited(u8),
    Killed(u8),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    pub file: String,
    pub line: u32,
    pub column: u32,
}

/// Enough of a reply to tell whether a replay gives the same.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    #[serde(skip_serializing_if = "is_default")]
    pub refused: bool,
    /// Of what it made or found. Later requests and data hold it.
    #[serde(skip_serializing_if = "is_default")]
    pub address: Option<u64>,
    /// A digest of the bytes that were copied to the program.
    #[serde(skip_serializing_if = "is_default")]
    pub copied: u32,
    /// One of what kernels had printed.
    #[serde(skip_serializing_if = "is_default")]
    pub printed: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Progress {
    Finished,
    Failed,
    TimedOut,
    /// It gave way, and has more turns to come.
    Stalled,
}

/// The host's half of GCC's offloaded code, which alone has the types of its variables.
#[derive(Debug, Clone)]
pub struct HostCode {
    pub kernels: Vec<String>,
    /// Of `.text`.
    pub address: u64,
    /// `.text` and those of DWARF.
    pub sections: Vec<(String, Vec<u8>)>,
}
