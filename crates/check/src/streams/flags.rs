//! Launches that write a flag where the host can poll it.
//!
//! Such a launch is over for the host once that reads the flag. But the client can't always see the read: another
//! thread may make it before the page is guarded. So unless the client says that it watches, and for as long as it
//! does, the launch counts as waited for.

use engine::{Access, Address, Memory, ObjectKind};

use super::class::Class;
use super::clock::Clock;

/// More flags than this are no flags, but results.
pub(super) const MOST_FLAGS: usize = 64;

#[derive(Default)]
pub(super) struct Flags {
    /// The end of the latest such launch, until the client has said whether it watches.
    pub offered: Option<Clock>,
    /// The ends of those whose flags it watches.
    pub watched: Option<Clock>,
}

fn kind_of(object: u64, memory: &Memory) -> Option<ObjectKind> {
    memory.object_near(Address(object)).map(|object| object.kind)
}

pub(super) fn is_shared_with_host(object: u64, memory: &Memory) -> bool {
    matches!(kind_of(object, memory), Some(ObjectKind::Pinned | ObjectKind::Managed))
}

/// Atomics in managed memory are mostly sums, so there only a store or a release counts.
pub(super) fn is_flag_for_host(object: u64, class: Class, memory: &Memory) -> bool {
    match class.access {
        _ if !class.is_strong() => false,
        Access::Read => false,
        Access::Atomic if !class.releases => kind_of(object, memory) == Some(ObjectKind::Pinned),
        _ => is_shared_with_host(object, memory),
    }
}
