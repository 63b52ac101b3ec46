//! The things that a pointer can point into, and why an access can miss them.

use ir::address::offset_within;
use ir::tables::ObjectKind;
use ir::{Address, CodeAddress};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Origin {
    /// A token of the caller's own choice, such as an index into its table of host call sites.
    Host(u64),
    /// `malloc` or `free` in a kernel: the program's `id()`, and the call.
    Device { program: u64, at: CodeAddress },
    /// A variable.
    Declared,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Object {
    pub kind: ObjectKind,
    pub base: Address,
    pub size: u64,
    /// The symbol (mangled), or a local variable's source name.
    pub name: Option<String>,
    pub allocated: Origin,
    pub freed: Option<Origin>,
}

impl Object {
    pub fn declared(kind: ObjectKind, base: Address, size: u64, name: Option<&str>) -> Object {
        Object { kind, base, size, name: name.map(str::to_owned), allocated: Origin::Declared, freed: None }
    }

    /// How far into the object a range starts, if it lies wholly inside.
    pub fn offset_of(&self, address: Address, len: u64) -> Option<u64> {
        offset_within((self.base.0, self.size), address.0, len)
    }

    pub fn miss(&self, problem: Problem) -> Miss {
        Miss { problem, object: Some(Box::new(self.clone())) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Problem {
    OutOfBounds,
    Misaligned,
    Freed,
    ReadOnly,
    /// This and the next two break a launch's [`crate::Restrictions`].
    WriteOnly,
    Mapped,
    Forbidden,
    /// Near no device object: null, wild, or in the host's memory.
    Unmapped,
    /// In a reservation, where there is no memory, or in a pool, near none of its parts.
    Unbacked,
    /// On another device, to which the user has no peer access.
    Foreign {
        owner: u8,
        user: u8,
    },
    /// Access must be granted to each device, and this one has none.
    Ungranted {
        user: u8,
    },
}

/// Why a range of memory can't be used, and the nearest object if there is one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Miss {
    pub problem: Problem,
    pub object: Option<Box<Object>>,
}

impl Miss {
    pub fn bare(problem: Problem) -> Miss {
        Miss { problem, object: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("out of device memory")]
pub struct OutOfMemory;
