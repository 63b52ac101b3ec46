//! A function in static single assignment form, between the machine code and the IR.
//!
//! Taken literally, the code merges each result with the old register under the execution mask, builds 64-bit sums
//! from carries, and keeps lane masks as numbers. That would hide every shape from the JIT, and every pointer from the
//! analyses. These passes undo it.

mod accesses;
mod algebra;
mod coalescing;
mod dead;
mod flow;
mod lane_sets;
mod masks;
mod nodes;
mod peepholes;
mod roots;
mod schedule;
mod signals;
mod steps;

pub(crate) use nodes::{Action, Block, BlockId, Graph, Logic, Phi, Value, Values};
pub(crate) use peepholes::Callees;
pub(crate) use signals::{Signals, mark_loads};
pub(crate) use steps::{Frame, to_function};

/// Each round lets the masks of one more level of loops be known. Deeper ones are only slower.
const MOST_ROUNDS: usize = 6;

pub(crate) fn optimise(graph: &mut Graph, callees: Callees, signals: Signals) {
    let flow = flow::Flow::of(graph);
    let tidy = |graph: &mut Graph| {
        dead::remove_trivial_phis(graph);
        dead::remove_unused(graph);
        peepholes::simplify(graph, &flow, callees);
        dead::remove_trivial_phis(graph)
    };
    let fixes = dead::fixes_quotients(graph);
    tidy(graph);
    for _ in 0..MOST_ROUNDS {
        masks::simplify(graph, &flow);
        if !dead::remove_trivial_phis(graph) {
            break;
        }
    }
    masks::drop_merges(graph, &flow);
    tidy(graph);
    if fixes && !dead::fixes_quotients(graph) {
        dead::forget_divisions(graph);
    }
    tidy(graph);
    dead::remove_unused(graph);
    signals::mark(graph, &flow, signals);
    accesses::split(graph);
    peepholes::expand(graph, &flow, callees);
    dead::remove_unused(graph);
    schedule::reorder(graph);
}
