//! Shortcuts for a warp whose unset values are all in its local variables.

use ir::code::Step;
use ir::simd::Row;
use ir::{Kind, LaneMask};
use machine::runner::Runner;

use crate::state::BlockAnalyses;

/// The next step names a local variable's row. If it reads unset bits, the warp is observed from there on.
pub(crate) fn probe(runner: &Runner, watch: &mut BlockAnalyses) {
    let (code, path, taint) = (runner.code, runner.path, &mut watch.taints[runner.warp.number as usize]);
    let next = &code.steps[path.pc as usize + 1];
    if code.operands(next).any(|row| !(taint.lanes(path.base + row.index()) & path.lanes).is_empty()) {
        taint.escape();
    } else {
        code.results(next).for_each(|row| taint.define(path.base + row.index(), path.lanes));
    }
}

pub(crate) fn drop_frame(runner: &Runner, watch: &mut BlockAnalyses, step: &Step) {
    let [start, end] =
        [0, 1].map(|operand| runner.row(step.rows.ins[operand]).0[runner.path.lanes.first()] / 4);
    watch.taints[runner.warp.number as usize].refresh(start..end, runner.path.lanes);
}

/// Follows an access to the lanes' stacks, if it stores whole words or meets only set ones.
#[inline(always)]
pub(crate) fn follow_set_locals(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    step: &Step,
    offsets: &Row,
) -> bool {
    let (Kind::Load(transfer) | Kind::Store(transfer)) = step.kind else { return false };
    let (taint, lanes) = (&mut watch.taints[runner.warp.number as usize], runner.path.lanes);
    let defines = matches!(step.kind, Kind::Store(_)) && transfer.size >= 4;
    !runner.warp.observe_computes
        && (0..u32::from(transfer.size.div_ceil(4))).all(|word| {
            let rows = lanes.lanes().map(|lane| (offsets.0[lane] / 4 + word, LaneMask::only(lane)));
            if defines {
                rows.for_each(|(row, lane)| taint.define(row, lane));
                return true;
            }
            rows.fold(LaneMask::NONE, |unset, (row, lane)| unset | taint.lanes(row) & lane).is_empty()
        })
}
