//! Tells the barrier check of each turn of the loops that may have a barrier in them.

use crate::{Function, Kind, Op, Probe};

/// The blocks must be in order. An optimiser merges and splits loops, so this is only for code that had none.
pub fn count_laps(function: &mut Function) {
    let may_wait =
        |op: &Op| matches!(op.kind, Kind::Barrier { aligned: true, .. } | Kind::Call(_) | Kind::CallIndirect);
    let mut last_wait = None;
    for (index, block) in function.blocks.iter_mut().enumerate() {
        last_wait = block.ops.iter().any(may_wait).then_some(index).or(last_wait);
        if block.targets.iter().any(|&head| last_wait.is_some_and(|wait| head <= wait)) {
            let end = block.ops.len() - 1;
            let (statement, (outs, ins)) = (block.ops[end].statement, Default::default());
            block.ops.insert(end, Op { kind: Kind::Probe(Probe::Lap), outs, ins, statement });
        }
    }
}
