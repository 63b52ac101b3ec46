//! Bad accesses and bad frees, by a kernel or by a host call.
//!
//! The rule: an access must lie within the live object that its pointer came from, and be aligned to
//! its size (PTX ISA, "Addresses as Operands"). Only accesses count, so a pointer may wander.
//!
//! Blind spots: objects are told apart by the gaps between them, so an index so wild that it lands
//! inside another object goes unseen. So does an overrun within one object, unless debug information or
//! the program's allocator says where its parts are.

use engine::{Address, Miss, Object, Problem};

use super::target::Target;
use super::{Bug, Evidence};
use crate::object::bytes;
use crate::{Host, Kind, MemoryAccess, MemoryObject, ObjectClass, Vocabulary};

/// An address below this is taken for a null pointer plus an index.
const NULL_REACH: u64 = 1 << 22;

/// A pointer that belongs to no device object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stray {
    Host,
    Null,
    Wild,
    /// In a construct, to the host's data that no clause has mapped.
    NeverMapped,
}

impl Stray {
    fn of(address: Address, host: &dyn Host) -> Stray {
        if host.is_mapped(address) {
            Stray::Host
        } else if address.0.min(address.0.wrapping_neg()) < NULL_REACH {
            Stray::Null
        } else {
            Stray::Wild
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Stray::Host => "a pointer to ordinary host memory",
            Stray::Null => "a null pointer",
            Stray::Wild => "a pointer to no allocation or variable",
            Stray::NeverMapped => "a pointer to data that was never mapped",
        }
    }
}

pub struct BadAccess {
    pub access: MemoryAccess,
    pub problem: Problem,
    pub target: Target,
    /// It takes the place of `problem`.
    pub stray: Option<Stray>,
}

impl BadAccess {
    pub fn new(access: MemoryAccess, address: Address, miss: &Miss, host: &dyn Host) -> BadAccess {
        let problem = miss.problem;
        let object = miss.object.as_deref().filter(|_| problem != Problem::Unmapped);
        let needs_object = !matches!(problem, Problem::Misaligned | Problem::Freed | Problem::ReadOnly);
        let stray = (needs_object && object.is_none()).then(|| Stray::of(address, host));
        BadAccess { access, problem, target: Target::at(address, object), stray }
    }

    fn in_object(&self, object: &MemoryObject, words: &Vocabulary) -> String {
        let (name, offset, size) = (words.object(object), object.offset, self.access.size);
        match self.problem {
            Problem::Misaligned => format!("at offset {offset} of {name} is not aligned to {}", bytes(size)),
            Problem::Freed => match object.kind {
                ObjectClass::Mapping => format!("in {name} that was unmapped"),
                ObjectClass::MappedSection if words.clauses.is_some() => {
                    format!("in {name} that is no longer mapped")
                }
                _ => format!("in {name} that was freed"),
            },
            Problem::ReadOnly => format!("to {name}, which is read-only"),
            Problem::WriteOnly => format!("from {name}, which is write-only"),
            Problem::Mapped => format!("in a part of {name} that is still mapped on the host"),
            Problem::Forbidden => format!("in {name}, whose permissions forbid that"),
            Problem::Unbacked if object.kind == ObjectClass::Pool => {
                format!("at offset {offset} of {name}, where there is no suballocation")
            }
            Problem::Unbacked => format!("at offset {offset} of {name}, where there is no memory"),
            Problem::Foreign { owner, user } => {
                format!("in {name} on device {owner}, to which device {user} has no peer access")
            }
            Problem::Ungranted { user } => {
                format!("in {name}, to which device {user} has not been granted access")
            }
            Problem::OutOfBounds | Problem::Unmapped => match u64::try_from(offset) {
                Err(_) => format!("starts {} before {name}", bytes(offset.unsigned_abs())),
                Ok(offset) if offset < object.size => {
                    format!(
                        "runs {} over the end of {name}",
                        bytes(size.saturating_sub(object.size - offset))
                    )
                }
                Ok(offset) if offset == object.size => format!("just past the end of {name}"),
                Ok(offset) => format!("starts {} past the end of {name}", bytes(offset - object.size)),
            },
        }
    }
}

impl Bug for BadAccess {
    fn kind(&self) -> Kind {
        match (self.stray, self.problem) {
            (Some(Stray::Host | Stray::NeverMapped), _) => Kind::HostPointer,
            (Some(_), _) | (_, Problem::OutOfBounds | Problem::Unbacked | Problem::Unmapped) => {
                Kind::OutOfBounds
            }
            (_, Problem::Misaligned) => Kind::Misaligned,
            (_, Problem::Freed) => Kind::UseAfterFree,
            (_, Problem::ReadOnly) => Kind::ReadOnly,
            (_, Problem::WriteOnly) => Kind::WriteOnly,
            (_, Problem::Mapped) => Kind::MappedBuffer,
            (_, Problem::Foreign { .. } | Problem::Ungranted { .. } | Problem::Forbidden) => Kind::NoAccess,
        }
    }

    fn message(&self, words: &Vocabulary) -> String {
        let place = match (self.stray, &self.target.object, self.problem) {
            (Some(stray), ..) => format!("through {}", stray.noun()),
            (_, Some(object), _) => self.in_object(object, words),
            (.., Problem::Freed) => "in memory that was freed".to_owned(),
            (.., Problem::ReadOnly) => "to read-only memory".to_owned(),
            _ => format!("at an address that is no multiple of {}", self.access.size),
        };
        format!("{} {place}", self.access)
    }

    fn help(&self, words: &Vocabulary) -> Option<String> {
        let (calls, clauses) = (&words.calls, words.clauses.as_ref());
        if self.stray == Some(Stray::NeverMapped) {
            return Some(format!(
                "map what it points to, as in `{}`; a pointer inside a structure or an array needs a section of \
                 its own",
                clauses?.example
            ));
        }
        Some(match (self.problem, self.target.class()?) {
            (Problem::Foreign { owner, user }, _) => {
                let enable = |call| format!(", or call {call}({owner}, 0) while device {user} is current");
                let otherwise = calls.enable_peer_access.map(enable).unwrap_or_default();
                format!("launch the {} on device {owner}{otherwise}", words.kernel)
            }
            (Problem::Ungranted { .. }, ObjectClass::Mapping) => {
                format!("call {} for this device after {}", calls.grant_mapping, calls.map)
            }
            (Problem::Ungranted { .. }, _) => format!(
                "peer access doesn't cover pools and graphs: name the device in {}, or in the allocation \
                 node's accessDescs",
                calls.grant_pool
            ),
            (Problem::OutOfBounds | Problem::Unbacked, ObjectClass::MappedSection) if clauses.is_some() => {
                "only the section in the clause is on the device: widen it, or mend the index; \
                 in C and C++ a section is `[first:length]`"
                    .to_owned()
            }
            (Problem::Freed, ObjectClass::MappedSection) if clauses.is_some() => {
                "keep it mapped for as long as regions use it".to_owned()
            }
            _ => return None,
        })
    }

    fn evidence(&self) -> Evidence<'_> {
        Evidence { access: Some(self.access), ..Evidence::of(&self.target) }
    }
}

pub struct BadFree<'a> {
    function: &'a str,
    target: Target,
    stray: Option<Stray>,
}

impl<'a> BadFree<'a> {
    pub fn new(function: &'a str, address: Address, object: Option<&Object>, host: &dyn Host) -> BadFree<'a> {
        let stray = object.is_none().then(|| Stray::of(address, host));
        BadFree { function, target: Target::at(address, object), stray }
    }
}

impl Bug for BadFree<'_> {
    fn kind(&self) -> Kind {
        Kind::InvalidFree
    }

    fn message(&self, words: &Vocabulary) -> String {
        let what = match &self.target.object {
            None => self.stray.unwrap_or(Stray::Wild).noun().to_owned(),
            Some(object) if object.offset != 0 => {
                format!("a pointer to {}, not its start", self.target.position(words))
            }
            Some(object) if self.target.freed.is_some() => {
                format!("{} that was already freed", words.object(object))
            }
            Some(object) => format!("{}, which {}", words.object(object), how_to_free(object.kind, words)),
        };
        format!("{} of {what}", self.function)
    }

    fn evidence(&self) -> Evidence<'_> {
        Evidence::of(&self.target)
    }
}

fn how_to_free(class: ObjectClass, Vocabulary { calls, kernel, .. }: &Vocabulary) -> String {
    match class {
        ObjectClass::Device | ObjectClass::Managed => format!("is freed with {} on the host", calls.free),
        ObjectClass::Pinned => format!("is released with {}", calls.free_pinned),
        ObjectClass::Mapping => format!("is released with {}", calls.unmap),
        ObjectClass::Heap => format!("is freed with free in a {kernel}"),
        _ => "cannot be freed".to_owned(),
    }
}
