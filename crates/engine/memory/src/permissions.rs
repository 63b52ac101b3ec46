//! What a program says that its kernels may do with an allocation, or a part of one.

use std::collections::BTreeMap;
use std::sync::Arc;

use ir::Access;
use ir::tables::ObjectKind;

use crate::object::{Object, Problem};
use crate::rights::MAX_DEVICES;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Allowed {
    pub read: bool,
    pub write: bool,
    pub atomic: bool,
}

impl Allowed {
    pub const ALL: Allowed = Allowed { read: true, write: true, atomic: true };

    pub fn and(self, other: Allowed) -> Allowed {
        Allowed {
            read: self.read && other.read,
            write: self.write && other.write,
            atomic: self.atomic && other.atomic,
        }
    }

    pub fn refusal(self, access: Access) -> Option<Problem> {
        match access {
            Access::Read if self.read => None,
            Access::Write if self.write => None,
            Access::Atomic if self.atomic => None,
            Access::Read if self.write => Some(Problem::WriteOnly),
            Access::Write | Access::Atomic if self.read && !self.write && !self.atomic => {
                Some(Problem::ReadOnly)
            }
            _ => Some(Problem::Forbidden),
        }
    }
}

/// Those of one scope: the process, a device, or what a thread has bound.
#[derive(Debug, Clone)]
pub struct Permissions {
    /// By an object's address, and whether it is a part of the allocation there.
    assigned: BTreeMap<(u64, bool), Allowed>,
    /// For the other objects of each device.
    pub by_owner: [Option<Allowed>; MAX_DEVICES],
    /// The most that the others get from wider scopes.
    pub inherited: Allowed,
}

impl Default for Permissions {
    fn default() -> Permissions {
        Permissions { assigned: BTreeMap::new(), by_owner: [None; _], inherited: Allowed::ALL }
    }
}

fn key(object: &Object) -> (u64, bool) {
    (object.base.0, object.kind == ObjectKind::Suballocation)
}

impl Permissions {
    pub fn assign(&mut self, object: &Object, allowed: Option<Allowed>) {
        match allowed {
            Some(allowed) => self.assigned.insert(key(object), allowed),
            None => self.assigned.remove(&key(object)),
        };
    }

    pub fn names(&self, object: &Object) -> bool {
        self.assigned.contains_key(&key(object))
    }

    /// Whether it has anything to say about the allocation at this address, taken whole.
    pub(crate) fn concerns(&self, base: u64) -> bool {
        self.assigned.contains_key(&(base, false))
            || self.inherited != Allowed::ALL
            || self.by_owner != [None; _]
    }
}

/// `scopes` has the narrowest first. `part` is of the allocation at `base`.
pub(crate) fn allowed(scopes: &[Arc<Permissions>], part: Option<&Object>, base: u64, owner: u8) -> Allowed {
    let (mut most, mut otherwise) = (Allowed::ALL, None);
    for scope in scopes {
        if let Some(assigned) =
            part.map(key).into_iter().chain([(base, false)]).find_map(|it| scope.assigned.get(&it))
        {
            return assigned.and(most);
        }
        otherwise = otherwise.or(scope.by_owner[usize::from(owner)].map(|it| it.and(most)));
        most = most.and(scope.inherited);
    }
    otherwise.unwrap_or(most)
}
