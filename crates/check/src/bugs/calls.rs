//! API calls that fail or get bad operands, and what a program leaves behind.
//!
//! The rule for `api-error`: any call that returns an error, unless the error is an answer (the shim
//! knows which) or repeats another finding (the device knows which). Running out of memory is an
//! answer once the program has read it. For any other error it makes no difference whether the program looks.
//!
//! The rule for `leak`: an allocation that is live when its context is destroyed or its process exits,
//! whether or not a pointer to it is left.

use engine::UnsetSource;

use super::memory::BadAccess;
use super::target::Target;
use super::{Bug, Evidence};
use crate::object::bytes;
use crate::{Kind, MemoryObject, Vocabulary};

pub struct FailedCall<'a> {
    pub function: &'a str,
    pub error: &'a str,
    /// As the log lists them.
    pub arguments: &'a str,
}

impl Bug for FailedCall<'_> {
    fn kind(&self) -> Kind {
        Kind::ApiError
    }

    fn message(&self, _: &Vocabulary) -> String {
        format!("{} failed with {}", self.function, self.error)
    }

    fn help(&self, _: &Vocabulary) -> Option<String> {
        (!self.arguments.is_empty()).then(|| format!("look at its arguments: {}", self.arguments))
    }
}

/// A copy's or a fill's, or that of a library's call to one of its operands.
pub struct BadCallAccess<'a> {
    pub function: &'a str,
    pub operand: Option<&'a str>,
    pub access: BadAccess,
}

impl Bug for BadCallAccess<'_> {
    fn kind(&self) -> Kind {
        self.access.kind()
    }

    fn message(&self, words: &Vocabulary) -> String {
        let operand = self.operand.map(|name| format!(", in `{name}`")).unwrap_or_default();
        format!("{}{operand}: {}", self.function, self.access.message(words))
    }

    fn help(&self, words: &Vocabulary) -> Option<String> {
        self.access.help(words)
    }

    fn evidence(&self) -> Evidence<'_> {
        self.access.evidence()
    }
}

pub struct UnsetOperand<'a> {
    pub function: &'a str,
    pub operand: &'a str,
    /// The first unset byte.
    pub target: Target,
    /// If a kernel moved it there.
    pub source: Option<&'a UnsetSource>,
}

impl Bug for UnsetOperand<'_> {
    fn kind(&self) -> Kind {
        Kind::Uninitialized
    }

    fn message(&self, words: &Vocabulary) -> String {
        let place =
            self.target.object.is_some().then(|| format!(", first at {}", self.target.position(words)));
        let UnsetOperand { function, operand, .. } = self;
        format!("{function} computes with unset elements of `{operand}`{}", place.unwrap_or_default())
    }

    fn evidence(&self) -> Evidence<'_> {
        Evidence { source: self.source, ..Evidence::of(&self.target) }
    }
}

pub struct UnsetCopy<'a> {
    pub function: &'a str,
    /// These two are as for an operand.
    pub target: Target,
    pub source: Option<&'a UnsetSource>,
}

impl Bug for UnsetCopy<'_> {
    fn kind(&self) -> Kind {
        Kind::Uninitialized
    }

    fn message(&self, words: &Vocabulary) -> String {
        format!("{} copies unset bytes to the host, first at {}", self.function, self.target.position(words))
    }

    fn evidence(&self) -> Evidence<'_> {
        Evidence { source: self.source, ..Evidence::of(&self.target) }
    }
}

/// A queue's wait for a value in memory.
pub struct EndlessWait<'a> {
    pub function: &'a str,
}

impl Bug for EndlessWait<'_> {
    fn kind(&self) -> Kind {
        Kind::Deadlock
    }

    fn message(&self, _: &Vocabulary) -> String {
        format!("{} waits for a value that nothing is left to write", self.function)
    }
}

pub struct NeverWritten<'a> {
    pub object: &'a MemoryObject,
    pub bytes: u64,
    pub first_offset: u64,
}

impl Bug for NeverWritten<'_> {
    fn kind(&self) -> Kind {
        Kind::Uninitialized
    }

    fn message(&self, words: &Vocabulary) -> String {
        let percent = self.bytes * 100 / self.object.size.max(1);
        format!("{} has {} ({percent}%) that are never written", words.object(self.object), bytes(self.bytes))
    }

    fn help(&self, _: &Vocabulary) -> Option<String> {
        Some(format!("the first is at byte offset {}", self.first_offset))
    }
}

/// The allocations of one place.
pub struct Leak<'a> {
    pub first: &'a MemoryObject,
    pub more: usize,
    pub total_bytes: u64,
}

impl Bug for Leak<'_> {
    fn kind(&self) -> Kind {
        Kind::Leak
    }

    fn message(&self, words: &Vocabulary) -> String {
        let (first, total) = (words.object(self.first), bytes(self.total_bytes));
        match self.more {
            0 => format!("{first} is never freed"),
            more => format!("{first} and {more} more from here are never freed, {total} in all"),
        }
    }
}

pub struct LoadedModule<'a> {
    pub name: &'a str,
}

impl Bug for LoadedModule<'_> {
    fn kind(&self) -> Kind {
        Kind::Leak
    }

    fn message(&self, _: &Vocabulary) -> String {
        format!("a module is never unloaded: {}", self.name)
    }
}
