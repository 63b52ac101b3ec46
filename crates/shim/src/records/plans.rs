//! A graph in the order in which it is queued.

use std::collections::BTreeMap;

use protocol::{EventId, Extent, Queue};

use super::operations::{Operation, Task, Trigger};
use crate::ffi::Handle;

#[derive(Clone)]
pub struct Step {
    pub node: Handle,
    pub task: Task,
    pub bodies: Vec<Plan>,
    /// Earlier steps, in the order of the node's edges.
    pub dependencies: Vec<usize>,
    /// One for each of those.
    pub triggers: Vec<Trigger>,
    pub lane: usize,
    /// Recorded after it, if another queue waits for it.
    pub end: Option<EventId>,
    pub is_enabled: bool,
}

#[derive(Clone)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// Each queue, and its context if any of its steps needs one.
    pub lanes: Vec<(Queue, Option<Handle>)>,
    pub start: EventId,
    /// The steps that nothing depends on, the oldest node first.
    pub sinks: Vec<usize>,
    pub by_node: BTreeMap<Handle, usize>,
}

/// Why a graph can't be instantiated or serve as an update, as the API's code for that, and the nodes at fault.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Flaw {
    pub code: u32,
    pub node: Handle,
    pub from: Handle,
}

impl Flaw {
    pub fn at(code: u32, node: Handle) -> Flaw {
        Flaw { code, node, from: Handle::NULL }
    }
}

// `CUgraphExecUpdateResult`
pub const TOPOLOGY_CHANGED: u32 = 2;

pub const TYPE_CHANGED: u32 = 3;

pub const PARAMETERS_CHANGED: u32 = 5;

pub const FUNCTION_CHANGED: u32 = 7;

pub const ATTRIBUTES_CHANGED: u32 = 8;

impl Step {
    /// Takes the parameters of a step that is like it. Whether it is enabled stays.
    pub fn update(&mut self, task: Task, bodies: Vec<Plan>, node: Handle) -> std::result::Result<(), Flaw> {
        let rows = |extent: &Extent| (extent.height, extent.depth);
        let code = match (&self.task.operation, &task.operation) {
            (old, new) if old.kind() != new.kind() => TYPE_CHANGED,
            (Operation::Kernel(_), _) if self.task.context != task.context => FUNCTION_CHANGED,
            (Operation::Kernel(old), Operation::Kernel(new))
                if old.launch.cooperative != new.launch.cooperative =>
            {
                ATTRIBUTES_CHANGED
            }
            (Operation::Fill { extent: old, .. }, Operation::Fill { extent: new, .. })
                if old != new && [rows(old), rows(new)] != [(1, 1); 2] =>
            {
                PARAMETERS_CHANGED
            }
            (Operation::Conditional(old), Operation::Conditional(new))
                if (old.kind, old.bodies.len()) != (new.kind, new.bodies.len()) =>
            {
                PARAMETERS_CHANGED
            }
            _ => {
                self.task = task;
                return self.bodies.iter_mut().zip(bodies).try_for_each(|(old, new)| old.update(new));
            }
        };
        Err(Flaw::at(code, node))
    }
}

impl Plan {
    /// Its steps, and those of all bodies in it.
    pub fn every_step(&self) -> Vec<&Step> {
        let inner = self.steps.iter().flat_map(|step| &step.bodies).flat_map(Plan::every_step);
        self.steps.iter().chain(inner).collect()
    }

    pub fn events(&self) -> Vec<EventId> {
        let inner = self.steps.iter().flat_map(|step| &step.bodies).flat_map(Plan::events);
        self.steps.iter().filter_map(|step| step.end).chain([self.start]).chain(inner).collect()
    }

    pub fn step(&mut self, node: Handle) -> Option<&mut Step> {
        match self.by_node.get(&node) {
            Some(&index) => Some(&mut self.steps[index]),
            None => self.steps.iter_mut().flat_map(|step| &mut step.bodies).find_map(|body| body.step(node)),
        }
    }

    /// Pairs the sinks in order, then the dependencies of each pair in order (CUDA programming guide, "Whole
    /// Graph Update"). After an error some steps may have changed.
    pub fn update(&mut self, new: Plan) -> std::result::Result<(), Flaw> {
        if self.steps.len() != new.steps.len() {
            return Err(Flaw::at(TOPOLOGY_CHANGED, Handle::NULL));
        } else if self.sinks.len() != new.sinks.len() {
            let extra = new.sinks.get(self.sinks.len()).map(|&sink| new.steps[sink].node);
            return Err(Flaw::at(TOPOLOGY_CHANGED, extra.unwrap_or_default()));
        }
        let (mut partners, mut is_taken) = (vec![None; new.steps.len()], vec![false; new.steps.len()]);
        let mut rest: Vec<_> =
            self.sinks.iter().zip(&new.sinks).map(|(&old, &new)| (old, new, Handle::NULL)).collect();
        while let Some((old, index, dependent)) = rest.pop() {
            let Step { node, dependencies, .. } = &new.steps[index];
            if partners[index] == Some(old) {
                continue;
            } else if partners[index].replace(old).is_some() || std::mem::replace(&mut is_taken[old], true) {
                return Err(Flaw { code: TOPOLOGY_CHANGED, node: dependent, from: *node });
            } else if self.steps[old].dependencies.len() != dependencies.len() {
                return Err(Flaw::at(TOPOLOGY_CHANGED, *node));
            }
            rest.extend(
                self.steps[old].dependencies.iter().zip(dependencies).map(|(&old, &new)| (old, new, *node)),
            );
        }
        // Every step leads to a sink, so each has a partner.
        let mut pairs = new.steps.into_iter().zip(partners.into_iter().flatten());
        pairs.try_for_each(|(step, old)| self.steps[old].update(step.task, step.bodies, step.node))
    }
}
