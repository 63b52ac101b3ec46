//! The order and the queues in which an executable graph's nodes run, and what an update may change.
//!
//! Two nodes share a queue only if a path of full dependencies leads from one to the other, and events stand for the other edges.
//! So the device sees exactly the graph's order, and no more.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{EventId, Order, Queue, QueueId};

use crate::ffi::Handle;
use crate::records::graphs::{Graphs, Node};
use crate::records::operations::{ALLOCATE, CONDITIONAL, Edge, FREE, HOST, Operation, RECORD, Trigger, WAIT};
use crate::records::plans::{Flaw, Plan, Step};
use crate::state::State;

/// How many queues a step offers to its dependents, besides its own. Past that they make new ones.
const MOST_SPARE_LANES: usize = 64;

// `CUgraphInstantiateResult`
const INVALID_STRUCTURE: u32 = 2;
const OPERATION_NOT_SUPPORTED: u32 = 3;

impl Graphs {
    /// Each node after its dependencies, and otherwise the oldest first.
    fn sorted(&self, graph: Handle) -> std::result::Result<Vec<Handle>, Flaw> {
        let mut waiting: BTreeMap<Handle, usize> =
            self.nodes_of(graph).map(|(handle, node)| (handle, node.dependencies.len())).collect();
        let mut ready: BTreeSet<Handle> =
            waiting.extract_if(.., |_, count| *count == 0).map(|(it, _)| it).collect();
        let mut sorted = Vec::new();
        while let Some(node) = ready.pop_first() {
            sorted.push(node);
            for &(dependent, _) in &self.nodes[&node].dependents {
                if *waiting.entry(dependent).and_modify(|count| *count -= 1).or_default() == 0 {
                    waiting.remove(&dependent);
                    ready.insert(dependent);
                }
            }
        }
        waiting.into_keys().next().map_or(Ok(sorted), |in_cycle| Err(Flaw::at(INVALID_STRUCTURE, in_cycle)))
    }
}

/// The body of a conditional node may hold only work for the device.
pub(super) fn plan_of(
    state: &mut State,
    graph: Handle,
    is_conditional: bool,
) -> std::result::Result<Plan, Flaw> {
    let sorted = state.graphs.sorted(graph)?;
    let by_node: BTreeMap<Handle, usize> = sorted.iter().copied().zip(0..).collect();
    let sinks = state.graphs.nodes_of(graph).filter(|(_, node)| node.dependents.is_empty());
    let sinks = sinks.map(|(node, _)| by_node[&node]).collect();
    let start = EventId(state.new_handle().0);
    let mut plan = Plan { steps: Vec::new(), lanes: Vec::new(), start, sinks, by_node };
    // The last step of each lane, and for each step those last steps that come before it, or are it.
    let (mut tails, mut known) = (Vec::new(), Vec::<Vec<usize>>::new());
    for (index, node) in sorted.into_iter().enumerate() {
        let Node { task, dependencies, .. } = &state.graphs.nodes[&node];
        let edges = dependencies.clone();
        let dependencies: Vec<usize> = dependencies.iter().map(|(node, _)| plan.by_node[node]).collect();
        let (task, kind) = (task.clone(), task.operation.kind());
        if is_conditional && matches!(kind, HOST | WAIT | RECORD | ALLOCATE | FREE) {
            return Err(Flaw::at(OPERATION_NOT_SUPPORTED, node));
        }
        let bodies = task
            .operation
            .bodies()
            .iter()
            .map(|&body| plan_of(state, body, is_conditional || kind == CONDITIONAL));
        let bodies = bodies.collect::<std::result::Result<_, _>>()?;

        let trigger = |&(from, data): &Edge| {
            let ends = [&task, &plan.steps[plan.by_node[&from]].task];
            let joins_kernels = ends.iter().all(|end| matches!(end.operation, Operation::Kernel(_)));
            if data != 0 && joins_kernels {
                Trigger(data).on(state.architecture())
            } else {
                Trigger::default()
            }
        };
        let triggers: Vec<Trigger> = edges.iter().map(trigger).collect();

        let full = dependencies.iter().zip(&triggers).filter(|(_, trigger)| !trigger.is_early());
        let earlier = full.flat_map(|(&step, _)| &known[step]).copied();
        let earlier: BTreeSet<usize> = earlier.filter(|&step| tails[plan.steps[step].lane] == step).collect();
        let fits = |lane: &usize| plan.lanes[*lane].1.zip(task.context).is_none_or(|(its, own)| its == own);
        let lane = earlier.iter().rev().map(|&step| plan.steps[step].lane).find(fits).unwrap_or_else(|| {
            plan.lanes.push((Queue { id: QueueId(state.new_handle().0), order: Order::Graph }, None));
            tails.push(index);
            tails.len() - 1
        });
        (tails[lane], plan.lanes[lane].1) = (index, plan.lanes[lane].1.or(task.context));
        known.push([index].into_iter().chain(earlier.into_iter().rev().take(MOST_SPARE_LANES)).collect());
        plan.steps.push(Step {
            node,
            task,
            bodies,
            dependencies,
            triggers,
            lane,
            end: None,
            is_enabled: true,
        });
    }
    let crossings = plan
        .steps
        .iter()
        .flat_map(|step| step.dependencies.iter().filter(|&&earlier| plan.steps[earlier].lane != step.lane));
    for awaited in crossings.chain(&plan.sinks).copied().collect::<BTreeSet<usize>>() {
        plan.steps[awaited].end = Some(EventId(state.new_handle().0));
    }
    Ok(plan)
}

crate::layouts::layouts! {
    [Flaw] == "cudaGraphExecUpdateResultInfo" in 12000.. => {
        code: "result", node: "errorNode", from: "errorFromNode",
    }
    [Flaw] == "CUgraphExecUpdateResultInfo" in 12000.. => {
        code: "result", node: "errorNode", from: "errorFromNode",
    }
}
