//! An executor notes its quiet reads of shared memory in a few instructions. They are put off like
//! any others, once something else touches shared memory before the next barrier.

use ir::geometry::LANES;
use machine::LoggedRead;
use machine::runner::Runner;

use crate::footprint;
use crate::races::cells::Class;
use crate::state::BlockAnalyses;

const MOST_LOGGED: usize = 4096;

/// A bit for each of the first slots for which `observe_quiet_read` would hold.
#[inline(always)]
pub(crate) fn quiet_variables(runner: &Runner, watch: &BlockAnalyses) -> u32 {
    let (launched, mut quiet) = (runner.cx.launched, 1);
    if watch.may_put_off_reads(launched) && watch.races.log.reads.len() < MOST_LOGGED {
        for (slot, variable) in watch.races.shared.iter().enumerate().take(u32::BITS as usize).skip(1) {
            quiet |=
                u32::from(variable.could_defer(Class::Read) && watch.shared_unset.is_all_set(slot)) << slot;
        }
    }
    quiet
}

#[inline(always)]
pub(crate) fn keep_reads(runner: &mut Runner, watch: &mut BlockAnalyses, reads: &[LoggedRead]) {
    if !runner.cx.launched.checks.races {
        return;
    }
    let kept = watch.races.log.reads.len();
    for read in reads {
        // SAFETY: the kernel is running.
        match unsafe { read.load() }.is_global {
            true => footprint::note_logged(runner, watch, read),
            false => watch.races.log.reads.push(*read),
        }
    }
    let (layout, warp, log) = (watch.launch.races.layout, runner.warp.number as usize, &mut watch.races.log);
    if log.reads.len() == kept {
        return;
    }
    let stamp = layout.stamp(runner.block.index, watch.order.time, warp * LANES, 0);
    log.stretches.push((log.reads.len(), stamp, watch.order.warp_floor(warp)));
}
