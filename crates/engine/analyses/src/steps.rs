//! Sends each step to the checks that care about it.

use ir::code::Step;
use ir::simd::{Active, Portable, Vectors};
use ir::{Access, Kind, LaneMask, Probe, Transfer};
use machine::hazard::Usage;
use machine::instructions::collective;
use machine::last_word;
use machine::launched::Location;
use machine::linear::{Addresses, Linear};
use machine::patterns::Logged;
use machine::runner::{Flow, Runner};
use smallvec::SmallVec;

use crate::races::{accumulators, asynchrony, conflicts, openmp, phases, proxies, signals, widened};
use crate::report::with_watch;
use crate::state::BlockAnalyses;
use crate::touch::{Attempt, Touch, Touches};
use crate::unset::{locals, propagate, values};
use crate::{barriers, footprint, matrix, nan, regular, scripts};

/// `Err` if the step must not run yet.
#[inline(always)]
pub(crate) fn observe<S: Vectors>(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    simd: S,
    step: &Step,
) -> Result<(), Flow> {
    match step.kind {
        Kind::Load(transfer) => observe_access(runner, watch, simd, step, transfer, Access::Read),
        Kind::Store(transfer) => observe_access(runner, watch, simd, step, transfer, Access::Write),
        Kind::Atomic(transfer, _) => observe_access(runner, watch, simd, step, transfer, Access::Atomic),
        Kind::Jump | Kind::Call(_) | Kind::Return => Ok(()),
        Kind::Async(_) | Kind::Matrix(_) | Kind::Probe(Probe::Locals | Probe::Lap)
            if watch.launch.is_orderly() =>
        {
            Ok(())
        }
        Kind::Probe(Probe::Locals) if runner.warp.observe_computes => Ok(()),
        Kind::Compute(_) if !propagate::touches_unset(runner, watch, step) => Ok(()),
        Kind::Collective(_)
            if !(runner.warp.observe_computes && propagate::touches_unset(runner, watch, step))
                && runner.cx.launched.takes_shortcuts
                && collective::is_full_collective(runner, step) =>
        {
            Ok(())
        }
        Kind::Async(ir::asynchrony::AsyncOp::Mbarrier { .. })
        | Kind::Branch
        | Kind::Special(_)
        | Kind::Point
            if !runner.warp.observe_computes =>
        {
            Ok(())
        }
        _ => observe_other(runner, watch, step),
    }
}

#[inline(never)]
fn observe_other(runner: &mut Runner, watch: &mut BlockAnalyses, step: &Step) -> Result<(), Flow> {
    with_watch(runner, watch, |runner, watch, hazards| {
        let (ins, checks) = (&step.rows.ins, &runner.cx.launched.checks);
        match step.kind {
            Kind::Compute(operation) => {
                if checks.nan {
                    nan::check_finite(runner, watch, step, operation, hazards);
                }
                return propagate::propagate(runner, watch, step, operation);
            }
            Kind::Collective(collective) => {
                return barriers::observe_collective(runner, watch, step, collective, hazards);
            }
            Kind::Matrix(op) => return matrix::observe_matrix(runner, watch, step, op, hazards),
            Kind::Branch | Kind::Switch => values::use_rows(runner, watch, &ins[..1], Usage::Branch, hazards),
            Kind::CallIndirect => values::use_rows(runner, watch, &ins[..2], Usage::Address, hazards),
            Kind::GrowStack { .. } => values::use_rows(runner, watch, &ins[..2], Usage::Control, hazards),
            Kind::Service(_) => values::observe_service(runner, watch, step, hazards),
            Kind::Barrier { aligned, orders, .. } => {
                watch.order.barrier_orders = Some(orders);
                barriers::observe_barrier(runner, watch, step, aligned, hazards);
            }
            Kind::Async(op) => asynchrony::observe_step(runner, watch, step, op, hazards),
            Kind::Probe(Probe::ProxyFence(fence)) => proxies::fence(runner, watch, step, fence),
            Kind::Probe(Probe::MatrixFence) => accumulators::fence(runner, watch),
            Kind::Probe(Probe::Registers(index)) => {
                accumulators::use_registers(runner, watch, index, hazards)
            }
            Kind::Probe(Probe::EarlyRegister(load)) => crate::waves::early_register(runner, load, hazards),
            Kind::Probe(Probe::DeadFrame) => locals::drop_frame(runner, watch, step),
            Kind::Probe(Probe::Lap) => watch.barriers.laps.repeat(runner),
            Kind::Probe(Probe::Locals) => locals::probe(runner, watch),
            Kind::Probe(Probe::AwaitDependencies) if watch.launch.follows_dependency => {
                watch.dependency.wait(runner, &watch.order)
            }
            Kind::Probe(Probe::TriggerDependents) => footprint::trigger_dependents(runner, watch),
            Kind::Exit => barriers::observe_exit(runner, watch, hazards),
            Kind::Fence(fence) if checks.races => {
                if fence.release && fence.scope >= ir::Scope::Cluster {
                    phases::note_wide_fence(runner, watch);
                }
                signals::fence(runner, watch, fence);
            }
            _ => {}
        }
        values::define(runner, watch, &step.rows.outs[..step.out_count.into()]);
    })
}

#[inline(always)]
fn observe_access<S: Vectors>(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    simd: S,
    step: &Step,
    transfer: Transfer,
    access: Access,
) -> Result<(), Flow> {
    if access == Access::Atomic && last_word::may_be_widened(runner, step) {
        return observe_by_lane(runner, watch, step, transfer, access);
    }
    let weak = Transfer { strong: false, ..transfer };
    match runner.linear(watch, simd, step, weak, access != Access::Read) {
        Some(linear)
            if access == Access::Read && conflicts::observe_quiet_read(runner, watch, &linear, transfer) =>
        {
            Ok(())
        }
        Some(linear) => {
            let touch = Touch { lanes: runner.path.lanes, linear };
            let attempt = Attempt { step, transfer, access, touch: &touch };
            if only_adds_to_footprint(runner, watch, attempt) {
                Ok(())
            } else if is_plain(runner, watch, attempt) {
                with_watch(
                    runner,
                    watch,
                    #[inline(always)]
                    |runner, watch, hazards| {
                        if runner.cx.launched.checks.races {
                            conflicts::check_races_as::<false>(runner, watch, attempt, hazards);
                        }
                        if !watch.follow_set_bytes(&touch, transfer.size, access) {
                            values::follow_unset(
                                runner,
                                watch,
                                step,
                                access,
                                (std::slice::from_ref(&touch), &[]),
                                hazards,
                            );
                        }
                    },
                )
            } else {
                observe_touches(runner, watch, step, transfer, access, &[touch], &[])
            }
        }
        None => observe_by_lane(runner, watch, step, transfer, access),
    }
}

/// Does all that `observe` would for an access, if shortcuts show that there is nothing to report.
/// Otherwise it may have done some of that. The step's address need not be in its rows.
#[inline(always)]
pub(crate) fn observe_quietly(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    step: &Step,
    linear: &Linear,
    logged: Option<Logged>,
) -> bool {
    let is_done = match (linear.shared_slot(), logged) {
        (None, _) => regular::try_global(runner, watch, step, linear),
        (Some(_), Some(logged)) => {
            watch.script.advance(runner.block.index, 0);
            scripts::try_follow(watch, logged)
        }
        (Some(slot), None) => {
            scripts::interrupt(watch);
            regular::try_count(runner, watch, step, linear, slot)
        }
    };
    if is_done {
        return true;
    }
    let launched = runner.cx.launched;
    let is_done = launched.with_vectors(
        #[inline(always)]
        || observe_any_quietly(runner, watch, step, *linear),
    );
    logged.filter(|_| is_done).into_iter().for_each(|logged| watch.script.record(logged));
    is_done
}

#[inline(always)]
fn observe_any_quietly(runner: &mut Runner, watch: &mut BlockAnalyses, step: &Step, linear: Linear) -> bool {
    let (transfer, access) = match step.kind {
        Kind::Load(transfer) => (transfer, Access::Read),
        Kind::Store(transfer) => (transfer, Access::Write),
        Kind::Atomic(transfer, _) if !last_word::may_be_widened(runner, step) => (transfer, Access::Atomic),
        _ => return false,
    };
    let touch = Touch { lanes: runner.path.lanes, linear };
    let attempt = Attempt { step, transfer, access, touch: &touch };
    if access == Access::Read && conflicts::observe_quiet_read(runner, watch, &touch.linear, transfer) {
        return true;
    }
    if only_adds_to_footprint(runner, watch, attempt) {
        return true;
    }
    is_plain(runner, watch, attempt)
        && watch.follow_set_bytes(&touch, transfer.size, access)
        && (!runner.cx.launched.checks.races
            || conflicts::check_races_as::<true>(runner, watch, attempt, &mut Vec::new()))
}

/// All the checks' work for a plain read of a global object that is wholly set, and that the launch doesn't write.
/// Tells whether this is one.
#[inline(always)]
fn only_adds_to_footprint(runner: &mut Runner, watch: &mut BlockAnalyses, attempt: Attempt) -> bool {
    let Attempt { step, transfer, touch, .. } = attempt;
    let window = runner.cx.regions.windows.as_ref().and_then(|windows| windows.get(step));
    let is_one = window.is_some_and(|it| it.quiet_bit == 1 && it.region.base == touch.linear.region.base)
        && !transfer.strong
        && !runner.warp.observe_computes
        && runner.cx.launched.takes_shortcuts
        && runner.cx.launched.teams.is_none();
    if is_one && footprint::note_access(runner, watch, attempt) {
        runner.cx.regions.windows(runner.code).unwatch(step, &touch.linear.region);
    }
    is_one
}

/// Whether the access concerns only the race check and the memory's own unset marks.
#[inline(always)]
fn is_plain(runner: &Runner, watch: &mut BlockAnalyses, attempt: Attempt) -> bool {
    let launch = runner.cx.launched;
    launch.takes_shortcuts
        && launch.teams.is_none()
        && !runner.warp.observe_computes
        && (!attempt.transfer.strong || attempt.touch.linear.shared_slot().is_some())
        && asynchrony::is_clear(runner, watch, attempt)
}

#[inline(never)]
fn observe_by_lane(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    step: &Step,
    transfer: Transfer,
    access: Access,
) -> Result<(), Flow> {
    let (mut touches, mut locals) =
        (Touches::new(), SmallVec::<[(usize, usize); ir::geometry::LANES]>::new());
    let uniform = runner.local_row(Portable, step, transfer);
    if let Some(row) = uniform.filter(|_| runner.cx.launched.takes_shortcuts)
        && locals::follow_set_locals(runner, watch, step, &ir::simd::Row::splat(4 * row as u32))
    {
        return Ok(());
    }
    for lane in runner.path.lanes.lanes() {
        let (first, lanes) = (runner.address(step, transfer, lane), LaneMask::only(lane));
        let place = uniform
            .map_or_else(|| runner.locate(first, transfer.size, access), |row| Ok(Location::Local(row * 4)));
        let region = match place {
            Ok(Location::Global(_)) => Some(runner.cx.regions.find(runner.cx.memory, first)),
            Ok(Location::Shared(_)) => runner.cx.launched.shared_region(&mut runner.block.shared, first),
            Ok(Location::Local(offset)) => {
                locals.push((lane, offset));
                None
            }
            Ok(Location::Argument(_)) | Err(_) => None,
        };
        let addresses = Addresses { low: runner.row(step.rows.ins[0]), high: None, first };
        // SAFETY: these are the regions that `linear` uses, and the touches end with this step.
        let linear = region.and_then(|region| unsafe {
            Linear::new(Portable, region, &addresses, transfer.size, &Active::new(lanes, false))
        });
        touches.extend(linear.map(|linear| Touch { lanes, linear }));
    }
    observe_touches(runner, watch, step, transfer, access, &touches, &locals)
}

/// `locals` has the lanes that access their stacks, with the offsets.
#[inline(never)]
fn observe_touches(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    step: &Step,
    transfer: Transfer,
    access: Access,
    touches: &[Touch],
    locals: &[(usize, usize)],
) -> Result<(), Flow> {
    if last_word::may_be_widened(runner, step)
        || transfer.strong && touches.iter().any(|touch| touch.linear.shared_slot().is_none())
    {
        runner.in_order()?;
    }
    with_watch(runner, watch, |runner, watch, hazards| {
        if let Some(teams) = &runner.cx.launched.teams {
            openmp::observe_openmp(runner, (watch, teams), (step, transfer, access), touches, hazards);
        } else if runner.cx.launched.checks.races && last_word::may_be_widened(runner, step) {
            widened::check_widened(runner, watch, (step, transfer), hazards);
        } else if runner.cx.launched.checks.races {
            for touch in touches {
                let attempt = Attempt { step, transfer, access, touch };
                let is_early = asynchrony::observe_access(runner, watch, attempt, hazards);
                let told = hazards.len();
                conflicts::check_races(runner, watch, attempt, hazards);
                // The copy also counts as its thread's access, and one finding says more than two.
                if is_early {
                    hazards.truncate(told);
                }
            }
        }
        values::follow_unset(runner, watch, step, access, (touches, locals), hazards);
    })
}
