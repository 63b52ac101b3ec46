//! What a program says about its use of memory, so that it can be held to that.

use serde::{Deserialize, Serialize};

/// Pools and scopes go by numbers that the client chooses, and a part by its address. Pool 0 is all of memory.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Declaration {
    /// The bytes of an exclusive one may be used only while they are in a part.
    Pool {
        pool: u64,
        address: u64,
        size: u64,
        is_exclusive: bool,
        name: Option<String>,
    },
    /// Frees all its parts.
    ResetPool(u64),
    DropPool(u64),
    Part {
        pool: u64,
        address: u64,
        size: u64,
    },
    Resize {
        address: u64,
        size: u64,
    },
    DropPart(u64),
    /// This and the next are for a part or an allocation.
    Name {
        address: u64,
        name: String,
    },
    /// `None` takes back what was said.
    Permit {
        scope: u64,
        address: u64,
        allowed: Option<Allowed>,
    },
    /// For all that the scope doesn't name, on one device or on any.
    PermitOwner {
        scope: u64,
        owner: Option<u8>,
        allowed: Option<Allowed>,
    },
    /// What it doesn't name gets at most this much from wider scopes.
    Scope {
        scope: u64,
        inherited: Allowed,
    },
    ResetScope(u64),
    DropScope(u64),
    /// Takes a copy of the scope.
    Bind {
        binding: u64,
        scope: u64,
        inherited: Allowed,
    },
    Unbind(u64),
    /// The binding that launches have from now on; 0 is none.
    LaunchWith(u64),
    /// These bytes count as set.
    Set {
        address: u64,
        size: u64,
    },
}

impl Declaration {
    pub const PROCESS_SCOPE: u64 = 1;

    pub fn device_scope(device: u8) -> u64 {
        2 + u64::from(device)
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Allowed {
    pub read: bool,
    pub write: bool,
    pub atomic: bool,
}
