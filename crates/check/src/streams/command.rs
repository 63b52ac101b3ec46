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
    pub stamp: Stamp,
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

    /// It, and what happens before it.
    pub fn end(&self) -> Clock {
        let mut end = self.before.clone();
        end.add(self.stamp);
        end
    }
}

/// One command's accesses of one class to one object.
pub(super) struct Touch {
    pub command: Rc<Command>,
    pub class: Class,
    /// Only of a launch.
    pub witnesses: Option<Witnesses>,
    /// From the addresses that are kept to those that it used.
    pub shift: u64,
}
