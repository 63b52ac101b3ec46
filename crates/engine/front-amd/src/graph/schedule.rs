//! Orders each block's nodes for the JIT, which has few registers and pays for each test of a mask.
//!
//! Loads pass only other loads, so every access sees what it would with the wave in step.

use std::collections::BTreeSet;

use ir::{Kind, UPPER_HALF};
use rustc_hash::{FxHashMap, FxHashSet};

use super::nodes::{Action, Definition, Graph, NodeId, Value};

pub(super) fn reorder(graph: &mut Graph) {
    for block in 0..graph.blocks.len() {
        let nodes = by_halves(graph, &graph.blocks[block].nodes);
        graph.blocks[block].nodes =
            with_increments_last(graph, by_masks(graph, &with_loads_late(graph, &nodes)));
    }
}

/// A GPU starts its loads early. Here each waits for its first use, or for the next effect.
fn with_loads_late(graph: &Graph, nodes: &[NodeId]) -> Vec<NodeId> {
    let (mut order, mut waiting) = (Vec::new(), BTreeSet::new());
    let places: FxHashMap<NodeId, usize> = nodes.iter().copied().zip(0..).collect();
    for (place, &id) in nodes.iter().enumerate() {
        let node = &graph.nodes[id];
        if !node.action.is_pure() && !node.action.is_load() {
            order.extend(std::mem::take(&mut waiting).into_iter().map(|place: usize| nodes[place]));
        }
        for &value in &node.ins {
            if let Definition::Node(maker) = graph.definition(value)
                && places.get(&maker).is_some_and(|place| waiting.remove(place))
            {
                order.push(maker);
            }
        }
        if node.action.is_load() && mask_of(graph, id).is_none() {
            waiting.insert(place);
        } else {
            order.push(id);
        }
    }
    order
}

/// A variable that is stepped after its last use can keep its slot.
fn with_increments_last(graph: &Graph, mut nodes: Vec<NodeId>) -> Vec<NodeId> {
    let used: FxHashSet<Value> = nodes.iter().flat_map(|&id| &graph.nodes[id].ins).copied().collect();
    let is_increment = |id: &mut NodeId| {
        let node = &graph.nodes[*id];
        matches!(node.action, Action::Step(Kind::Compute(_)))
            && matches!(graph.definition(node.ins[0]), Definition::Phi(_))
            && node.ins[1..].iter().all(|&value| graph.maker(value).is_none())
            && !node.outs().any(|value| used.contains(&value))
    };
    let increments: Vec<NodeId> = nodes.extract_if(.., is_increment).collect();
    nodes.splice(nodes.len() - 1..nodes.len() - 1, increments);
    nodes
}

/// The nodes that have been put off, and their results.
#[derive(Default)]
struct Later {
    nodes: Vec<NodeId>,
    values: FxHashSet<Value>,
}

impl Later {
    fn feeds(&self, graph: &Graph, id: NodeId) -> bool {
        graph.nodes[id].ins.iter().any(|value| self.values.contains(value))
    }

    fn push(&mut self, graph: &Graph, id: NodeId) {
        self.nodes.push(id);
        self.values.extend(graph.nodes[id].outs());
    }

    fn flush(&mut self, order: &mut Vec<NodeId>) {
        order.append(&mut self.nodes);
        self.values.clear();
    }
}

/// Between two effects, all of the lower half's work comes before the upper half's.
fn by_halves(graph: &Graph, nodes: &[NodeId]) -> Vec<NodeId> {
    let (mut order, mut upper) = (Vec::new(), Later::default());
    for &id in nodes {
        let node = &graph.nodes[id];
        if !node.action.is_pure() && !node.action.is_load() {
            upper.flush(&mut order);
            order.push(id);
        } else if node.statement & UPPER_HALF != 0 || upper.feeds(graph, id) {
            upper.push(graph, id);
        } else {
            order.push(id);
        }
    }
    order
}

/// The mask of a node that needs a branch around it.
pub(super) fn mask_of(graph: &Graph, id: NodeId) -> Option<Value> {
    let node = &graph.nodes[id];
    matches!(node.action, Action::Masked(_)).then(|| node.ins[0]).filter(|&mask| mask != Value::TRUE)
}

/// Steps with one mask come together, so that one branch serves them all.
fn by_masks(graph: &Graph, nodes: &[NodeId]) -> Vec<NodeId> {
    let (mut order, mut masked, mut after) = (Vec::new(), Later::default(), Later::default());
    for &id in nodes {
        let mask = mask_of(graph, id);
        if mask.is_none() && graph.nodes[id].action.is_pure() {
            if masked.feeds(graph, id) || after.feeds(graph, id) {
                after.push(graph, id)
            } else {
                order.push(id)
            }
            continue;
        }
        if masked.nodes.first().is_some_and(|&first| mask_of(graph, first) != mask) || after.feeds(graph, id)
        {
            masked.flush(&mut order);
            after.flush(&mut order);
        }
        if mask.is_some() { masked.push(graph, id) } else { order.push(id) }
    }
    order
}
