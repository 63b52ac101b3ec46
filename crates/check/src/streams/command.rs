//! A command that has run, and the ways in which it accessed memory.

use std::rc::Rc;
use std::sync::Arc;

use engine::Kernel;
use protocol::{ContextId, Order};

use super::class::Class;
use super::clock::{Clock, Stamp};
use super::footprint::Witnesses;
use crate::NdRange;
use crate::bugs::commands::Action;

pub(super) enum Actor {
    Launch { kernel: Arc<Kernel>, site: Option<u64>, range: Option<Rc<NdRange>> },
    Call { action: Action, site: u64 },
}

pub(super) struct Command {
    pub actor: Actor,
    pub context: ContextId,
    pub order: Order,
    /// Its first place.
    pub stamp: Stamp,
    /// Whether it is a launch with a trace, and with accesses that its signals don't cover.
    pub is_traced: bool,
    pub has_trailing: bool,
    /// What happens before it.
    pub before: Clock,
}

impl Command {
    pub fn action(&self) -> Action {
        match self.actor {
            Actor::Launch { .. } => Action::Launch,
            Actor::Call { action, .. } => action,
        }
    }

    /// The place of all that its signals cover.
    pub fn body(&self) -> Stamp {
        match self.actor {
            Actor::Launch { .. } => {
                self.stamp.plus(if self.has_trailing { Stamp::BODY } else { Stamp::REST })
            }
            Actor::Call { .. } => self.stamp,
        }
    }

    /// That, and what happens before it.
    pub fn end(&self) -> Clock {
        let mut end = self.before.clone();
        end.add(self.body());
        end
    }
}

/// One command's accesses of one class to one object.
pub(super) struct Touch {
    pub command: Rc<Command>,
    /// One of the command's places.
    pub stamp: Stamp,
    pub class: Class,
    /// Only of a launch.
    pub witnesses: Option<Witnesses>,
    /// From the addresses that are kept to those that it used.
    pub shift: u64,
}
