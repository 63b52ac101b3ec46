//! What two accesses to one byte come to, if their commands are not ordered.

use engine::{Access, MemoryScope as Scope};

use super::class::Class;
use crate::bugs::commands::Reason;

pub(super) enum Relation {
    Harmless,
    /// A race, unless both store one value.
    Stores,
    Race(Option<Reason>),
}

/// How much a command comes after, for having read what another wrote.
#[derive(Clone, Copy)]
pub(super) enum Signal {
    /// What comes before the writer. The start of a launch is as good as a fence.
    Start,
    /// The writer too.
    End,
}

/// A copy of one word can pair with a kernel's flag, but doesn't mix with atomic arithmetic.
fn are_strong(one: Class, other: Class) -> bool {
    let is_strong =
        |one: Class, other: Class| one.is_strong() || one.is_word && (other.is_volatile || other.waits);
    is_strong(one, other) && is_strong(other, one)
}

pub(super) fn relation(earlier: Class, later: Class) -> Relation {
    if (earlier.access, later.access) == (Access::Read, Access::Read) {
        return Relation::Harmless;
    } else if !are_strong(earlier, later) {
        let are_stores = (earlier.access, later.access) == (Access::Write, Access::Write);
        return if are_stores { Relation::Stores } else { Relation::Race(None) };
    }
    // PTX ISA, "Morally strong operations": each one's scope must hold the other's thread.
    let needed = if earlier.device == later.device { Scope::Device } else { Scope::System };
    if [earlier, later].iter().all(|it| it.is_word || it.scope >= needed) {
        Relation::Harmless
    } else if needed == Scope::System {
        Relation::Race(Some(Reason::DeviceScope))
    } else {
        Relation::Race(Some(Reason::BlockScope))
    }
}

/// Whether an access can be the reading end of a [`signal`].
pub(super) fn may_receive(read: Class) -> bool {
    read.access != Access::Write && (read.acquires || read.waits || read.is_word)
}

/// PTX ISA, "Release and Acquire Patterns". A counter is neither, and orders nothing.
pub(super) fn signal(write: Class, read: Class) -> Option<Signal> {
    if write.access == Access::Read || !may_receive(read) || !are_strong(write, read) {
        None
    } else if write.releases || write.is_word {
        Some(Signal::End)
    } else {
        (read.waits || read.is_word).then_some(Signal::Start)
    }
}

/// Whether a dependent launch may overtake this access of the launch before it. A read is over once it has
/// its value, but only `griddepcontrol.wait` makes a write visible (PTX ISA, "griddepcontrol").
pub(super) fn can_be_overtaken(access: Class) -> bool {
    access.access != Access::Read || access.late
}
