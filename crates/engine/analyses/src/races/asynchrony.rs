//! Sends asynchronous steps, and the accesses that may meet them, to the checks on flights, proxies and mbarriers.

use ir::Access;
use ir::asynchrony::{AsyncOp, Queue};
use ir::code::Step;
use machine::hazard::Usage;
use machine::launched::Launched;
use machine::runner::Runner;

use crate::races::flights;
use crate::races::queues::Objects;
use crate::races::{phases, proxies, visits};
use crate::state::BlockAnalyses;
use crate::touch::{Attempt, Hazards};
use crate::unset::values;

#[inline]
pub(crate) fn start(watch: &mut BlockAnalyses, launched: &Launched) {
    if std::mem::take(&mut watch.has_disputed) {
        watch.disputes.get_mut().clear();
        watch.flights.watched = Objects::default();
    }
    if watch.launch.looks_back {
        watch.heard.take();
    }
    if launched.kernel.needs_cluster || !watch.flights.tracks.is_empty() {
        (watch.flights, watch.phases) = Default::default();
        watch.flights.is_clustered = launched.is_clustered();
    }
    if launched.kernel.traits.uses_async_proxy && launched.checks.races {
        (watch.proxies, watch.warpgroups) = (Some(Box::default()), Some(Box::default()));
        watch.flights.watched.0[1] = !Objects::bit(None);
    }
}

pub(crate) fn observe_step(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    step: &Step,
    op: AsyncOp,
    hazards: &mut Hazards,
) {
    let ins = &step.rows.ins[..step.in_count.into()];
    watch.trace.iter_mut().for_each(|trace| trace.observe_async(runner, op));
    match op {
        AsyncOp::InFlight { queue, access, size } => {
            let lanes = flights::add_flights(runner, watch, step, (queue, access, size));
            proxies::check_flights(runner, watch, step, (queue, access, size), lanes, hazards);
        }
        AsyncOp::Commit(queue) => flights::commit(runner, &mut watch.flights, queue),
        AsyncOp::Wait { queue, left, reads_only } => {
            flights::wait(runner, watch, queue, left, reads_only);
            if let Some(groups) = watch.warpgroups.as_mut().filter(|_| queue == Queue::Matrix) {
                groups.note_wait(runner.warp.number as usize);
            }
        }
        AsyncOp::Mbarrier { .. } => {
            values::use_rows(runner, watch, &ins[..2], Usage::Address, hazards);
            values::use_rows(runner, watch, &ins[2..], Usage::Control, hazards);
        }
        AsyncOp::Plan(bulk) => {
            values::use_rows(runner, watch, ins, Usage::Address, hazards);
            crate::copy_alignment::check_plan(runner, step, bulk, hazards);
            proxies::check_plan(runner, watch, step, bulk, hazards);
        }
        _ => values::use_rows(runner, watch, ins, Usage::Address, hazards),
    }
}

/// Tells whether it has found a race. It may be repeated.
#[inline(never)]
pub(crate) fn observe_access(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    attempt: Attempt,
    hazards: &mut Hazards,
) -> bool {
    let Attempt { step, transfer, access, touch } = attempt;
    let (slot, found) = (touch.linear.shared_slot(), hazards.len());
    if transfer.strong && slot.is_none() && flights::queue_at(runner.code, runner.path.pc).is_none() {
        flights::exchange_flights(runner, watch, attempt);
    }
    if !watch.flights.concerns(slot, access) {
        return false;
    }
    if watch.flights.guarded.0[usize::from(access != Access::Read)] & Objects::bit(slot) != 0 {
        flights::check_flights(runner, watch, attempt, hazards);
    }
    if slot.is_none() && watch.flights.sees_exposed {
        flights::check_exposed(runner, watch, attempt, hazards);
    }
    if slot.is_some() && access != Access::Read {
        proxies::note_write(runner, watch, attempt);
        phases::check_overwrite(runner, watch, attempt, hazards);
    }
    if slot.is_some() && transfer.strong && step.out_count > 0 {
        visits::note_poll(runner, watch, slot);
    }
    hazards.len() > found
}

/// Does what `observe_access` would for an access that is no signal in global memory. Tells whether it found nothing.
#[inline(always)]
pub(crate) fn is_clear(runner: &Runner, watch: &mut BlockAnalyses, attempt: Attempt) -> bool {
    !watch.flights.concerns(attempt.touch.linear.shared_slot(), attempt.access)
        || !observe_access(runner, watch, attempt, &mut Vec::new())
}
