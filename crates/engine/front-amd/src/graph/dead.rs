//! Removes the phis that choose nothing, and the values that nothing needs.

use ir::Kind;
use ir::operation::{Operation, Primitive};

use super::nodes::{Action, Definition, Graph, Node, Value};

/// Tells whether there were any.
pub(super) fn remove_trivial_phis(graph: &mut Graph) -> bool {
    let (mut blocks, mut rounds, mut has_changed) = (std::mem::take(&mut graph.blocks), 0, true);
    while std::mem::take(&mut has_changed) {
        for block in &mut blocks {
            block.phis.retain(|phi| {
                let mut others =
                    phi.incoming.iter().map(|&it| graph.resolve(it)).filter(|&it| it != phi.value);
                let first = others.next().unwrap_or(Value::FALSE);
                let chooses = others.any(|other| other != first);
                if !chooses {
                    graph.replace(phi.value, first);
                    has_changed = true;
                }
                chooses
            });
        }
        rounds += 1;
    }
    graph.blocks = blocks;
    graph.settle();
    rounds > 1
}

fn primitives(graph: &Graph) -> impl Iterator<Item = (Primitive, &Node)> {
    let nodes = graph.blocks.iter().flat_map(|block| &block.nodes).map(|&id| &graph.nodes[id]);
    nodes.filter_map(|node| match node.action {
        Action::Step(Kind::Compute(Operation::Primitive(primitive, _))) => Some((primitive, node)),
        _ => None,
    })
}

pub(super) fn fixes_quotients(graph: &Graph) -> bool {
    primitives(graph).any(|(primitive, _)| primitive == Primitive::FixQuotient)
}

/// Once every division is one operation, what is left of their slow steps is only the stale contents of registers
/// that a loop starts with.
pub(super) fn forget_divisions(graph: &mut Graph) {
    let steps = [Primitive::ScaleForDivision, Primitive::ScalesQuotient, Primitive::UnscaledMulAdd];
    let stale: Vec<Value> =
        primitives(graph).filter(|it| steps.contains(&it.0)).flat_map(|it| it.1.outs()).collect();
    stale.into_iter().for_each(|value| graph.replace(value, Value::FALSE));
}

fn is_optional(action: Action) -> bool {
    action.is_pure()
        || matches!(
            action,
            Action::ScalarLoad(_) | Action::Get(_) | Action::Parameter(_) | Action::Step(Kind::Matrix(_))
        )
}

/// For each value, whether something with an effect depends on it.
pub(super) fn used_values(graph: &Graph) -> Vec<bool> {
    let (mut is_used, mut pending) = (vec![false; graph.value_count()], Vec::<Value>::new());
    let mut incoming = vec![&[][..]; graph.value_count()];
    for block in &graph.blocks {
        block.phis.iter().for_each(|phi| incoming[phi.value.index()] = &phi.incoming);
        let needed = block.nodes.iter().map(|&id| &graph.nodes[id]).filter(|node| !is_optional(node.action));
        pending.extend(needed.flat_map(|node| &node.ins).chain(block.masks.iter().flatten()));
    }
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut is_used[value.index()], true) {
            match graph.definition(value) {
                Definition::Node(id) => pending.extend(&graph.nodes[id].ins),
                _ => pending.extend(incoming[value.index()]),
            }
        }
    }
    is_used
}

pub(super) fn remove_unused(graph: &mut Graph) {
    let is_used = used_values(graph);
    let Graph { blocks, nodes, .. } = graph;
    for block in blocks {
        block.phis.retain(|phi| is_used[phi.value.index()]);
        block
            .nodes
            .retain(|&id| !is_optional(nodes[id].action) || nodes[id].outs().any(|it| is_used[it.index()]));
    }
}
