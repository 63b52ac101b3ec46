//! Bugs in how the host treats memory that commands use.

use super::commands::{Action, Command};
use super::races::Conflict;
use super::{Bug, Evidence};
use crate::vocabulary::Ordering;
use crate::{AccessKind, Kind, MemoryAccess, Vocabulary, abbreviate};

/// Its rule is in `streams`.
pub struct HostRace<'a> {
    pub conflict: Conflict,
    /// The system call that makes the host's access, if one does.
    pub call: Option<&'a str>,
    /// The host's store was found only at its next call.
    pub is_past: bool,
    pub other: Command,
}

impl Bug for HostRace<'_> {
    fn kind(&self) -> Kind {
        Kind::Race
    }

    fn message(&self, words: &Vocabulary) -> String {
        let HostRace { conflict, call, is_past, other } = self;
        let (own, access) = (conflict.own_side(words), conflict.other_access.with_article());
        let call = match call {
            _ if *is_past => ", at some time before this call,".to_owned(),
            Some(name) => format!(", by `{name}`,"),
            None => String::new(),
        };
        let that = match other.action {
            Action::Launch => format!("{access} by the {} `{}`", words.kernel, abbreviate(&other.name)),
            Action::Allocation => format!("its allocation by {}", other.name),
            _ => format!("{access} by {}", other.name),
        };
        format!("the host's {own}{call} races with {that}, which it hasn't waited for")
    }

    fn help(&self, words: &Vocabulary) -> Option<String> {
        let wait = match words.ordering {
            Ordering::WaitLists => {
                "make the command a blocking one, or wait for its event or its queue first"
            }
            _ if self.other.order == protocol::Order::Activity => "put a `wait` for that queue first",
            _ => "synchronise its stream first, or an event that was recorded after it",
        };
        let is_input = self.conflict.other_access == AccessKind::Read;
        Some(if is_input {
            format!("{wait}; or give each command in flight a buffer of its own")
        } else {
            wait.into()
        })
    }

    fn evidence(&self) -> Evidence<'_> {
        self.conflict.evidence(&[])
    }
}

/// A graph's copy, of ordinary memory that is gone.
pub struct DeadBuffer<'a> {
    pub function: &'a str,
    pub access: MemoryAccess,
    pub is_local: bool,
}

impl Bug for DeadBuffer<'_> {
    fn kind(&self) -> Kind {
        Kind::UseAfterFree
    }

    fn message(&self, _: &Vocabulary) -> String {
        let memory = if self.is_local {
            "a local variable whose function has returned"
        } else {
            "host memory that has been freed"
        };
        format!("{}: a graph's {} in {memory}", self.function, self.access)
    }

    fn help(&self, _: &Vocabulary) -> Option<String> {
        Some(
            "a graph keeps the address and not the bytes: keep the memory until its last launch is over"
                .into(),
        )
    }

    fn evidence(&self) -> Evidence<'_> {
        Evidence { access: Some(self.access), ..Evidence::default() }
    }
}
