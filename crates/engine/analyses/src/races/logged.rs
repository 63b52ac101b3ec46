//! An executor notes its quiet reads of shared memory in a few instructions. They are put off like
//! any others, once something else touches shared memory before the next barrier.

use ir::geometry::LANES;
use machine::patterns::Logged;
use machine::runner::Runner;

use crate::footprint;
use crate::races::cells::Class;
use crate::races::deferred::Moment;
use crate::state::BlockAnalyses;

const MOST_LOGGED: usize = 4096;

/// A bit for each of the first slots for which `observe_quiet_read` would hold.
#[inline(always)]
pub(crate) fn quiet_variables(runner: &Runner, watch: &BlockAnalyses) -> u32 {
    let (launched, mut quiet) = (runner.cx.launched, 1);
    let floor = watch.order.floor_for(runner.warp.number as usize, true);
    if watch.races.shared.len() > 1
        && !watch.script.is_following()
        && watch.may_put_off_reads(launched)
        && watch.races.log.reads.len() < MOST_LOGGED
    {
        for (slot, variable) in watch.races.shared.iter().enumerate().take(u32::BITS as usize).skip(1) {
            quiet |=
                u32::from(variable.could_defer(Class::Read, floor) && watch.shared_unset.is_all_set(slot))
                    << slot;
        }
    }
    quiet & !watch.flights.watched_reads() | 1
}

#[inline(always)]
pub(crate) fn keep_reads(runner: &mut Runner, watch: &mut BlockAnalyses, mut reads: &[Logged]) {
    if !runner.cx.launched.checks.races {
        return;
    }
    let mut last = usize::MAX;
    while let [read, rest @ ..] = reads {
        // SAFETY: the kernel is running.
        if unsafe { read.pattern() }.is_global {
            reads = footprint::note_logged(runner, watch, reads);
            continue;
        }
        reads = rest;
        let (order, log, warp) = (&mut watch.order, &mut watch.races.log, read.warp());
        log.reads.push(*read);
        if std::mem::replace(&mut last, warp) != warp {
            order.touch(warp);
            order.note_ordinary(warp);
            let stamp = watch.launch.races.layout.stamp(runner.block.index, order.time, warp * LANES, 0);
            log.stretches.push((0, Moment { stamp, time: order.time, warp_floor: order.warp_floor(warp) }));
        }
        log.stretches.last_mut().into_iter().for_each(|(end, _)| *end = log.reads.len());
        watch.script.record(*read);
    }
}
