//! Hands what the checks find to the machine.

use ir::LaneMask;
use ir::code::WholeWords;
use machine::fault::FaultKind;
use machine::hazard::Hazard;
use machine::runner::{Flow, Runner};

use crate::state::BlockAnalyses;
use crate::touch::Hazards;

/// Reports what `look` finds.
#[inline(always)]
pub(crate) fn with_watch(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    look: impl FnOnce(&mut Runner, &mut BlockAnalyses, &mut Hazards),
) -> Result<(), Flow> {
    let mut hazards = Vec::new();
    look(runner, watch, &mut hazards);
    if !hazards.is_empty() {
        excuse_spare_bytes(runner, &mut hazards);
    }
    runner.warp.observe_computes |= watch.taints[runner.warp.number as usize].needs_steps();

    match hazards.pop_if(|(_, kind)| matches!(kind, FaultKind::Unsupported(_))) {
        Some((lanes, limit)) => Err(runner.fail(limit, lanes)),
        None if hazards.is_empty() => Ok(()),
        None => runner.report(hazards).map(drop),
    }
}

/// A function that takes whole words also computes with the word's other bytes, which may be unset, to no effect.
fn excuse_spare_bytes(runner: &Runner, hazards: &mut Vec<(LaneMask, FaultKind)>) {
    if runner.code.function_at(runner.path.pc).attributes.whole_words != WholeWords::Never {
        hazards.retain(|(_, kind)| !matches!(kind, FaultKind::Hazard(Hazard::Unset { .. })));
    }
}
