//! Graphs, their nodes and their executable forms.

use std::collections::BTreeMap;
use std::sync::Arc;

use protocol::EventId;

use super::captures::Captures;
use super::graph_memory::GraphMemory;
use super::operations::{ALLOCATE, CONDITIONAL, Edge, FREE, Task};
use super::plans::Plan;
use crate::errors::{Error, Result, require};
use crate::ffi::{Handle, Pointer};

pub struct Node {
    pub graph: Handle,
    /// Within its graph.
    pub number: u32,
    pub task: Task,
    pub dependencies: Vec<Edge>,
    pub dependents: Vec<Edge>,
}

#[derive(Default)]
pub struct Graph {
    /// The oldest first.
    pub nodes: Vec<Handle>,
    pub numbers: u32,
    /// It is the body of a node, and goes when that does.
    pub is_embedded: bool,
    /// In a clone: each node, by the one that it copies.
    pub copies: BTreeMap<Handle, Handle>,
    pub references: References,
    /// Whether it has a node that allocates or frees.
    pub has_memory: bool,
}

#[derive(Default)]
pub struct Graphs {
    pub graphs: BTreeMap<Handle, Graph>,
    pub nodes: BTreeMap<Handle, Node>,
    pub executables: BTreeMap<Handle, Executable>,
    pub objects: BTreeMap<Handle, UserObject>,
    pub conditions: BTreeMap<u64, Condition>,
    pub captures: Captures,
    pub memory: GraphMemory,
}

impl Graphs {
    pub fn graph(&mut self, graph: Handle) -> Result<&mut Graph> {
        self.graphs.get_mut(&graph).ok_or(Error::InvalidValue)
    }

    pub fn node(&mut self, node: Handle) -> Result<&mut Node> {
        self.nodes.get_mut(&node).ok_or(Error::InvalidValue)
    }

    pub fn nodes_of(&self, graph: Handle) -> impl Iterator<Item = (Handle, &Node)> {
        let handles = self.graphs.get(&graph).into_iter().flat_map(|graph| &graph.nodes);
        handles.map(|handle| (*handle, &self.nodes[handle]))
    }

    /// The graph and all that are embedded in it, however deep.
    pub fn family(&self, graph: Handle) -> Vec<Handle> {
        let (mut family, mut next) = (vec![graph], 0);
        while let Some(&graph) = family.get(next) {
            family.extend(self.nodes_of(graph).flat_map(|(_, node)| node.task.operation.bodies()));
            next += 1;
        }
        family
    }

    /// A graph that has memory or conditional nodes can't be copied, and has one executable at most.
    pub fn is_unique(&self, graph: Handle) -> bool {
        let mut nodes = self.family(graph).into_iter().flat_map(|graph| self.nodes_of(graph));
        nodes.any(|(_, node)| matches!(node.task.operation.kind(), ALLOCATE | FREE | CONDITIONAL))
    }

    /// Whether these are distinct nodes of the graph.
    pub fn check_dependencies(&mut self, graph: Handle, dependencies: &[Edge]) -> Result {
        self.graph(graph)?;
        let mut seen = std::collections::BTreeSet::new();
        dependencies
            .iter()
            .try_for_each(|&(node, _)| require(self.node(node)?.graph == graph && seen.insert(node)))
    }

    pub fn connect(&mut self, from: Handle, to: Handle, data: u64) -> Result {
        self.node(from)?.dependents.push((to, data));
        self.node(to)?.dependencies.push((from, data));
        Ok(())
    }

    pub fn disconnect(&mut self, from: Handle, to: Handle) -> Result {
        self.node(from)?.dependents.retain(|edge| edge.0 != to);
        self.node(to)?.dependencies.retain(|edge| edge.0 != from);
        Ok(())
    }
}

pub struct Executable {
    /// A launch has it too, while it waits for a condition.
    pub plan: Arc<Plan>,
    pub flags: u64,
    /// Recorded at the end of each launch.
    pub done: EventId,
    /// The address and value of each condition that a launch starts by setting.
    pub defaults: Vec<(u64, u32)>,
    pub graph: Handle,
    pub references: References,
}

pub struct Condition {
    pub graph: Handle,
    pub context: Handle,
    /// What it is set to at the start of each launch.
    pub default: Option<u32>,
    pub is_used: bool,
}

/// How many of each object's references something holds.
pub type References = BTreeMap<Handle, u64>;

pub struct UserObject {
    pub destroy: extern "C" fn(Pointer),
    pub data: Pointer,
    /// Those of the program, and those of graphs.
    pub own: u64,
    pub held: u64,
}
