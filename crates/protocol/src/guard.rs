//! The bytes of a client's memory on which its own loads and stores would race with commands.

use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Guard {
    pub bytes: Range<u64>,
    /// Otherwise commands only read them.
    pub is_written: bool,
    /// Otherwise some of the bytes may be free to use.
    pub is_exact: bool,
}

/// What has changed since the client last asked.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Guards {
    /// Each range now has only these guards, of which a later one replaces an earlier.
    pub changes: Vec<(Range<u64>, Vec<Guard>)>,
    /// Whether anything is guarded, or may come to be with no new command.
    pub is_active: bool,
    /// Whether the queue that was asked about has work left, while a host function is due or running.
    pub is_held_up: bool,
}
