//! The bytes of a client's memory on which its own loads and stores would race with commands.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// These keep the ranks of Open MPI 4 and 5 from reaching into each other's pages, which may be protected.
pub const OPEN_MPI_VARIABLES: [(&str, &str); 2] =
    [("OMPI_MCA_btl_vader_single_copy_mechanism", "none"), ("OMPI_MCA_smsc", "^cma,knem,xpmem")];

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
    /// Whether any queue has work left.
    pub is_busy: bool,
    /// The launch that has just run may have written a flag, so the client should say if it `WatchesFlags`.
    pub has_flags: bool,
}
