//! Turns what the engine and the API see into findings, as data. Nothing here prints.

mod fault;
mod finding;
mod folding;
mod location;
mod memory;

use std::sync::Arc;

pub use finding::{AccessKind, Finding, Kind, MemoryAccess, MemoryObject, ObjectClass, Thread};
pub use folding::Findings;
pub use location::{Location, Role};

/// What only the device knows about the process that it serves.
pub trait Host {
    /// The frames of the host call behind an [`engine::Origin::Host`] token, innermost first.
    /// A frame with no line information has line 0, and the path of its binary as its file.
    fn call_site(&self, token: u64) -> Vec<debuginfo::SourceFrame>;

    /// The loaded program with this [`engine::Program::id`].
    fn program(&self, id: u64) -> Option<Arc<engine::Program>>;

    /// Whether the process has ordinary memory at this address.
    fn is_mapped(&self, address: engine::Address) -> bool;
}

/// An API call that the program made.
#[derive(Debug, Clone, Copy)]
pub struct HostCall<'a> {
    /// As the user wrote it, such as `cudaMemcpy`.
    pub function: &'a str,
    /// The token that [`Host::call_site`] resolves.
    pub site: u64,
}
