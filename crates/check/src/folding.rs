//! Equal findings are folded and counted.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use crate::{AccessKind, Finding, Kind, Location, ObjectClass};

/// Distinct findings, in the order in which each was first seen.
#[derive(Debug, Default)]
pub struct Findings {
    list: Vec<Finding>,
    index: HashMap<Identity, usize>,
}

/// What makes two findings one bug. The thread, the address and the object's size do not.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Identity {
    kind: Kind,
    locations: Vec<Location>,
    /// The kernel or the API function.
    actor: Option<String>,
    access: Option<AccessKind>,
    object: Option<(ObjectClass, Option<String>)>,
}

impl Findings {
    /// Whether it is new. If so it is now the last; if not, it added to the count of its equal.
    pub fn add(&mut self, finding: Finding) -> bool {
        let identity = Identity {
            kind: finding.kind,
            locations: finding.locations.clone(),
            actor: finding.kernel.clone().or_else(|| finding.call.clone()),
            access: finding.access.map(|access| access.kind),
            object: finding.object.as_ref().map(|object| (object.kind, object.name.clone())),
        };
        match self.index.entry(identity) {
            Entry::Occupied(known) => {
                let count = &mut self.list[*known.get()].count;
                *count = count.saturating_add(finding.count);
                false
            }
            Entry::Vacant(free) => {
                free.insert(self.list.len());
                self.list.push(finding);
                true
            }
        }
    }

    pub fn as_slice(&self) -> &[Finding] {
        &self.list
    }
}
