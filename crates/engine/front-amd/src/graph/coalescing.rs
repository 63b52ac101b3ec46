//! Lets a phi share a slot with the values that come into it, where their lives don't overlap. That saves a copy.

use ir::Kind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::nodes::{Action, BlockId, Graph, Value};

/// Larger groups aren't compared, since that takes quadratic time.
const MOST_PAIRS: usize = 256;

/// A block, and a position in it. Its phis are at 0.
type Position = (BlockId, usize);

#[derive(Default)]
struct Lives {
    starts: FxHashMap<Value, Position>,
    last_uses: FxHashMap<(Value, BlockId), usize>,
    /// The blocks at whose end each is live.
    outlives: FxHashSet<(Value, BlockId)>,
}

/// The phis, and the computations that come into one. Those that are the same in every block of the grid are
/// left out, since the IR hoists only a slot with one definition.
fn candidates(graph: &Graph) -> FxHashMap<Value, Position> {
    let incoming: FxHashSet<_> =
        graph.blocks.iter().flat_map(|it| &it.phis).flat_map(|it| &it.incoming).collect();
    let (mut starts, mut invariant) = (FxHashMap::default(), FxHashSet::default());
    for (id, block) in graph.blocks.iter().enumerate() {
        starts.extend(block.phis.iter().map(|phi| (phi.value, (id, 0))));
        for (node, position) in block.nodes.iter().map(|&id| &graph.nodes[id]).zip(1..) {
            let is_fixed = |value: &Value| graph.known(*value).is_some() || invariant.contains(value);
            match node.action {
                Action::Step(Kind::Special(special)) if !special.is_same_in_all_blocks() => {}
                Action::Step(kind) if kind.is_pure() && node.ins.iter().all(is_fixed) => {
                    invariant.extend(node.outs())
                }
                Action::Step(Kind::Compute(_)) => starts
                    .extend(node.outs().filter(|it| incoming.contains(it)).map(|it| (it, (id, position)))),
                _ => {}
            }
        }
    }
    starts
}

impl Lives {
    fn of(graph: &Graph) -> Lives {
        let mut lives = Lives { starts: candidates(graph), ..Lives::default() };
        let mut ends: Vec<(Value, BlockId)> = Vec::new();
        for (id, block) in graph.blocks.iter().enumerate() {
            ends.extend(
                block
                    .phis
                    .iter()
                    .flat_map(|phi| phi.incoming.iter().copied().zip(block.sources.iter().copied())),
            );
            for (node, position) in block.nodes.iter().map(|&id| &graph.nodes[id]).zip(1..) {
                for (&value, start) in node.ins.iter().filter_map(|it| lives.starts.get_key_value(it)) {
                    if lives.last_uses.insert((value, id), position).is_none() && start.0 != id {
                        ends.extend(block.sources.iter().map(|&source| (value, source)));
                    }
                }
            }
        }
        while let Some((value, block)) = ends.pop() {
            if let Some(start) = lives.starts.get(&value)
                && lives.outlives.insert((value, block))
                && start.0 != block
            {
                ends.extend(graph.blocks[block].sources.iter().map(|&source| (value, source)));
            }
        }
        lives
    }

    fn is_live_at_start_of(&self, value: Value, other: Value) -> bool {
        let (own, (block, position)) = (self.starts[&value], self.starts[&other]);
        let goes_on = self.outlives.contains(&(value, block))
            || self.last_uses.get(&(value, block)).is_some_and(|&last| last > position);
        own == (block, position) || goes_on && (own.0 != block || own.1 < position)
    }
}

/// For each value that shares a slot, the one that stands for its group.
pub(super) fn leaders(graph: &Graph) -> FxHashMap<Value, Value> {
    let lives = Lives::of(graph);
    let mut leaders: FxHashMap<Value, Value> = lives.starts.keys().map(|&it| (it, it)).collect();
    let mut groups: FxHashMap<Value, Vec<Value>> = lives.starts.keys().map(|&it| (it, vec![it])).collect();
    let overlap = |a, b| lives.is_live_at_start_of(a, b) || lives.is_live_at_start_of(b, a);
    // Later blocks and later sources first, so that a loop's own edge is the likeliest to need no copy.
    for phi in graph.blocks.iter().rev().flat_map(|block| &block.phis) {
        for value in phi.incoming.iter().rev() {
            let (ours, Some(&theirs)) = (leaders[&phi.value], leaders.get(value)) else { continue };
            let (left, right) = (&groups[&ours], &groups[&theirs]);
            if ours != theirs
                && left.len() * right.len() <= MOST_PAIRS
                && !left.iter().any(|&a| right.iter().any(|&b| overlap(a, b)))
            {
                let joining = groups.remove(&theirs).unwrap_or_default();
                leaders.extend(joining.iter().map(|&value| (value, ours)));
                groups.entry(ours).or_default().extend(joining);
            }
        }
    }
    leaders
}
