//! Adds graphs and nodes, copies them and destroys them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::user_objects::release_references;
use crate::call::Call;
use crate::errors::Result;
use crate::ffi::Handle;
use crate::records::graphs::{Graph, Node};
use crate::records::operations::{ALLOCATE, Edge, FREE, Operation, Task};
use crate::state::{PRIMARY, State};

impl Task {
    pub fn new(call: Call, operation: Operation, context: Option<Handle>) -> Task {
        let site = Arc::new(crate::call_site::capture(call.name()));
        Task { operation, context, site, host_buffers: Vec::new() }
    }
}

/// The small number that tools know a graph by.
pub fn number_of(handle: Handle) -> u32 {
    ((handle.0 - PRIMARY.0) / 16) as u32
}

pub fn add_graph(state: &mut State, is_embedded: bool) -> Handle {
    let graph = state.new_handle();
    state.graphs.graphs.insert(graph, Graph { is_embedded, ..Graph::default() });
    graph
}

pub fn add_node(state: &mut State, graph: Handle, dependencies: &[Edge], task: Task) -> Result<Handle> {
    state.graphs.check_dependencies(graph, dependencies)?;
    let (handle, owner) = (state.new_handle(), state.graphs.graph(graph)?);
    owner.nodes.push(handle);
    owner.has_memory |= matches!(task.operation.kind(), ALLOCATE | FREE);
    owner.numbers += 1;
    let node =
        Node { graph, number: owner.numbers - 1, task, dependencies: Vec::new(), dependents: Vec::new() };
    state.graphs.nodes.insert(handle, node);
    dependencies.iter().try_for_each(|&(from, data)| state.graphs.connect(from, handle, data))?;
    Ok(handle)
}

/// The original is not [`Graphs::is_unique`].
pub fn clone_graph(state: &mut State, original: Handle, is_embedded: bool) -> Result<Handle> {
    let Graph { nodes, references, .. } = state.graphs.graph(original)?;
    let (nodes, references) = (nodes.clone(), references.clone());
    let (clone, mut copies) = (add_graph(state, is_embedded), BTreeMap::new());
    for &node in &nodes {
        let mut task = state.graphs.node(node)?.task.clone();
        if let Operation::Child(child) = &mut task.operation {
            *child = clone_graph(state, *child, true)?;
        }
        copies.insert(node, add_node(state, clone, &[], task)?);
    }
    for node in nodes {
        let Node { dependencies, dependents, .. } = state.graphs.node(node)?;
        let [dependencies, dependents] = [dependencies, dependents]
            .map(|edges| edges.iter().map(|(other, data)| (copies[other], *data)).collect());
        let copy = state.graphs.node(copies[&node])?;
        (copy.dependencies, copy.dependents) = (dependencies, dependents);
    }
    state.graphs.retain(&references);
    let graph = state.graphs.graph(clone)?;
    (graph.copies, graph.references) = (copies, references);
    Ok(clone)
}

pub fn destroy_graph(state: &mut State, graph: Handle) {
    for graph in state.graphs.family(graph) {
        let Graph { nodes, references, .. } = state.graphs.graphs.remove(&graph).unwrap_or_default();
        nodes.iter().for_each(|node| drop(state.graphs.nodes.remove(node)));
        state.graphs.conditions.retain(|_, condition| condition.graph != graph);
        release_references(state, &references, None);
    }
}
