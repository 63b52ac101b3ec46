//! Accesses, and the objects that they are to.

use std::fmt;

use engine::{Access, Address, Object, ObjectKind};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AccessKind {
    Read,
    Write,
    Atomic,
}

impl AccessKind {
    pub(crate) fn noun(self) -> &'static str {
        match self {
            AccessKind::Read => "read",
            AccessKind::Write => "write",
            AccessKind::Atomic => "atomic access",
        }
    }

    pub(crate) fn with_article(self) -> String {
        format!("{} {}", if self == AccessKind::Atomic { "an" } else { "a" }, self.noun())
    }
}

impl From<Access> for AccessKind {
    fn from(access: Access) -> AccessKind {
        match access {
            Access::Read => AccessKind::Read,
            Access::Write => AccessKind::Write,
            Access::Atomic => AccessKind::Atomic,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryAccess {
    pub kind: AccessKind,
    /// In bytes.
    pub size: u64,
}

impl MemoryAccess {
    pub(crate) fn new(access: Access, size: impl Into<u64>) -> MemoryAccess {
        MemoryAccess { kind: access.into(), size: size.into() }
    }
}

impl fmt::Display for MemoryAccess {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} of {}", self.kind.noun(), bytes(self.size))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ObjectClass {
    Device,
    Managed,
    Pinned,
    Mapping,
    Reservation,
    /// Its `name` is the clause that mapped it.
    MappedSection,
    Heap,
    Global,
    Constant,
    Shared,
    DynamicShared,
    Local,
    Frame,
    Parameters,
    Pool,
    Suballocation,
    /// An array in a structure.
    Member,
}

/// The allocation or variable that the address belongs to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryObject {
    pub kind: ObjectClass,
    /// A variable's name in the source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// In bytes.
    pub size: u64,
    /// Bytes from the object's start to the address.
    pub offset: i64,
}

impl MemoryObject {
    pub(crate) fn new(object: &Object, address: Address) -> MemoryObject {
        let kind = match object.kind {
            ObjectKind::Device => ObjectClass::Device,
            ObjectKind::Managed => ObjectClass::Managed,
            ObjectKind::Pinned => ObjectClass::Pinned,
            ObjectKind::MappedSection => ObjectClass::MappedSection,
            ObjectKind::Mapping => ObjectClass::Mapping,
            ObjectKind::Reservation => ObjectClass::Reservation,
            ObjectKind::Pool => ObjectClass::Pool,
            ObjectKind::Suballocation => ObjectClass::Suballocation,
            ObjectKind::Member => ObjectClass::Member,
            ObjectKind::Heap => ObjectClass::Heap,
            ObjectKind::GlobalVariable => ObjectClass::Global,
            ObjectKind::ConstantVariable => ObjectClass::Constant,
            ObjectKind::SharedVariable => ObjectClass::Shared,
            ObjectKind::DynamicShared => ObjectClass::DynamicShared,
            ObjectKind::LocalVariable => ObjectClass::Local,
            ObjectKind::LocalFrame => ObjectClass::Frame,
            ObjectKind::Parameters => ObjectClass::Parameters,
        };
        // The names of frames and parameter blocks are the compiler's, and mean nothing to the user.
        let name =
            object.name.as_deref().filter(|_| !matches!(kind, ObjectClass::Frame | ObjectClass::Parameters));
        let offset = address.0.wrapping_sub(object.base.0).cast_signed();
        MemoryObject { kind, name: name.map(source_name), size: object.size, offset }
    }
}

/// A variable's name as its source has it: `tile` for the symbol of `scan(int*)::tile`.
fn source_name(symbol: &str) -> String {
    let name = debuginfo::demangle(symbol);
    match name.rsplit_once("::") {
        Some((_, own)) if symbol.starts_with("_ZZ") => own.to_owned(),
        // clang calls a variable of an OpenCL kernel `kernel_$_name`.
        _ => name.split("_$_").nth(1).unwrap_or(&name).to_owned(),
    }
}

pub(crate) fn bytes(count: u64) -> String {
    if count == 1 { "1 byte".to_owned() } else { format!("{count} bytes") }
}
