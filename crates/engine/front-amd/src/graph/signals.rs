//! Puts back what the compiler needed no instruction for (LLVM's AMDGPU guide, "Memory Model").
//!
//! Within a workgroup, order costs only waits, which a wave makes anyway. So there every atomic access releases and
//! acquires. Before gfx940, and on RDNA, a release to the device is only a wait for earlier stores. LDS has no mark
//! for a volatile or atomic load or store, and gfx90a and gfx1100 have none for an atomic store.

use ir::{Collective, Fence, Kind, Scope, Space, Transfer};

use super::flow::Flow;
use super::nodes::{Action, BlockId, Definition, Graph, Node, Value};

/// Implied fences slow the race check, so they are for kernels that have been seen to read signals.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Signals {
    pub has_any: bool,
    /// Whether plain stores to LDS, and to other memory, may be atomic. They become strong and uncached.
    pub hidden_stores: [bool; 2],
}

const LARGEST_POLL: usize = 8;

/// A compiler would have moved the loads out of a loop that changes nothing and always reads the same places.
fn mark_polls(graph: &mut Graph, body: &[BlockId]) {
    let ids: Vec<_> = body.iter().flat_map(|&block| &graph.blocks[block].nodes).copied().collect();
    let varies = |value: Value| {
        let (mut pending, mut seen) = (vec![value], Vec::new());
        while let Some(value) = pending.pop() {
            match graph.definition(value) {
                Definition::Phi(block) if body.contains(&block) => return true,
                Definition::Node(id) if ids.contains(&id) && !seen.contains(&id) => {
                    if !graph.nodes[id].action.is_pure() || seen.len() > 32 {
                        return true;
                    }
                    seen.push(id);
                    pending.extend(&graph.nodes[id].ins);
                }
                _ => {}
            }
        }
        false
    };
    let only_waits = ids.iter().map(|&id| &graph.nodes[id]).all(|node| match node.action {
        Action::Masked(Kind::Load(_)) | Action::ScalarLoad(_) => !varies(node.ins[1]),
        Action::Masked(Kind::Store(_) | Kind::Atomic(..))
        | Action::Step(Kind::Barrier { .. } | Kind::Call(_) | Kind::CallIndirect) => false,
        _ => true,
    });
    ids.iter().filter(|_| only_waits).for_each(|&id| make_strong(&mut graph.nodes[id]));
}

fn make_strong(node: &mut Node) {
    if let Action::Masked(Kind::Load(it)) = &mut node.action
        && !it.strong
        && it.size <= 8
    {
        *it = Transfer { strong: true, scope: Scope::Block, ..*it };
    }
}

/// For the statements that another lowering has found to poll.
pub(crate) fn mark_loads(graph: &mut Graph, polls: impl Fn(u32) -> bool) {
    graph.nodes.iter_mut().filter(|node| polls(node.statement & !ir::UPPER_HALF)).for_each(make_strong);
}

pub(super) fn mark(graph: &mut Graph, flow: &Flow, signals: Signals) {
    for head in 0..graph.blocks.len() {
        flow.loop_at(graph, head, LARGEST_POLL).inspect(|body| mark_polls(graph, body));
    }
    for block in 0..graph.blocks.len() {
        let mut nodes = Vec::new();
        for id in std::mem::take(&mut graph.blocks[block].nodes) {
            let node = &mut graph.nodes[id];
            if let Action::Masked(Kind::Store(it)) = &mut node.action
                && !it.strong
                && it.size <= 8
                && it.space != Space::Local
                && signals.hidden_stores[usize::from(it.space != Space::Shared)]
            {
                *it = Transfer { strong: true, is_uncached: true, scope: Scope::System, ..*it };
            }
            // The lowering has put `release` on each write that follows no unfinished store.
            let (mut before, mut after) = (None, None);
            match &mut node.action {
                Action::Drained => before = Some(Scope::System),
                Action::Masked(Kind::Load(it)) if it.strong => after = Some(Scope::Block),
                Action::Masked(Kind::Store(it) | Kind::Atomic(it, _)) => {
                    let scope = if std::mem::take(&mut it.release) { Scope::System } else { Scope::Block };
                    before = it.strong.then_some(scope);
                    after = (node.count > 0).then_some(Scope::Block);
                }
                _ => {}
            }
            let (statement, stays) = (node.statement, node.action != Action::Drained);
            let mut fence = |nodes: &mut Vec<_>, scope: Option<Scope>, release: bool| {
                let Some(scope) = scope.filter(|_| signals.has_any) else { return };
                let fence = Action::Step(Kind::Fence(Fence { scope, acquire: !release, release }));
                nodes.push(graph.add(fence, &[], 0, statement));
            };
            fence(&mut nodes, before, true);
            nodes.extend(stays.then_some(id));
            fence(&mut nodes, after, false);
        }
        graph.blocks[block].nodes = with_whole_wave(graph, nodes);
    }
}

/// A fence is for all that the wave has done, and will do.
fn with_whole_wave(graph: &mut Graph, nodes: Vec<usize>) -> Vec<usize> {
    let mut all = Vec::new();
    for id in nodes {
        let (action, statement) = (graph.nodes[id].action, graph.nodes[id].statement);
        if matches!(action, Action::Step(Kind::Fence(_))) {
            let meeting = Action::Step(Kind::Collective(Collective::Sync));
            all.push(graph.add(meeting, &[Value::TRUE], 0, statement));
        }
        all.push(id);
    }
    all
}
