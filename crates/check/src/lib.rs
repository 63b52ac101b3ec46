//! Turns what the engine and the API see into findings, as data. Nothing here prints.
//!
//! `fault`, `host_calls` and `streams` each decide which of the `bugs` they have seen. A bug is typed
//! data, and words itself once, in the [`Vocabulary`] of the API that the user wrote for. The result is a
//! [`Finding`], which `folding` and `causes` then join with its like.

mod bugs;
mod causes;
mod fault;
mod finding;
mod folding;
mod host;
mod host_calls;
mod kind;
mod location;
mod object;
mod offload;
mod streams;
mod thread;
mod vocabulary;

pub use causes::Causes;
pub use finding::{Finding, abbreviate};
pub use folding::Findings;
pub use host::{Host, HostCall};
pub use kind::{Analysis, Group, Kind, Traits};
pub use location::{Location, Role};
pub use object::{AccessKind, MemoryAccess, MemoryObject, ObjectClass};
pub use streams::{Bytes, HostAccess, Moment, Moved, Start, Streams, Timeline, Timelines};
pub use thread::{NdRange, Thread};
pub use vocabulary::Vocabulary;
