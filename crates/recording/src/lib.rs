//! The file format of recordings, which `docs/reference/recording-format.md` specifies. Nothing here runs one.
//!
//! A file holds streams of [`Entry`]s: one for the run, and one for each process that used a device.
//! Every stored type is this crate's own. The names of their variants and fields are a promise,
//! and the tests hold every one of them to a stored sample.

mod chunks;
mod entry;
mod reader;
pub mod request;
mod writer;

use std::fs::File;
use std::path::Path;

pub use crc32fast::Hasher as Digest;
pub use entry::*;
pub use reader::{Entries, Process, Recording};
pub use request::Request;
pub use writer::{Archive, Stream};

/// What this release writes. It reads every earlier version too.
pub const VERSION: u32 = 4;

/// The longest entry, without its attached bytes.
const MAX_LINE_BYTES: u64 = 16 << 20;
/// The most that a reader holds in memory: sources, host code, and the like.
const MAX_HELD_BYTES: u64 = 1 << 30;
const MAX_PROCESSES: u32 = 1 << 16;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not a recording; `warpstep record -o FILE -- PROGRAM` makes one")]
    Foreign,
    #[error(
        "it has format version {0}, and this warpstep reads up to version {VERSION}; use a newer warpstep"
    )]
    TooNew(u32),
    #[error("it is cut off before its first entry; copy or record it again")]
    Empty,
    #[error("it is damaged: {0}; copy or record it again")]
    Damaged(String),
    #[error("it is past a limit: {0}")]
    TooLarge(&'static str),
    #[error("{0}")]
    Unreadable(std::io::Error),
}

/// What a file is, by its first bytes.
pub enum Content {
    Recording(File),
    /// It may be a recording that is cut off.
    Empty,
    Other,
}

impl Content {
    /// A pipe is no recording, and is left unread.
    pub fn of(path: &Path) -> Content {
        let Some(Ok(file)) = path.is_file().then(|| File::open(path)) else { return Content::Other };
        match chunks::magic_bytes(&file) {
            Some(0) => Content::Empty,
            Some(_) => Content::Recording(file),
            None => Content::Other,
        }
    }
}
