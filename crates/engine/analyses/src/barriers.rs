//! Barriers that threads disagree on, and warp collectives with wrong masks.
//!
//! The rules (PTX ISA, "bar" and "shfl.sync"): the live threads that meet at an aligned barrier
//! must all be at one instruction, and each lane of a collective must be in its own mask, which all
//! the lanes in it must share. A value shuffled from a lane that takes no part is unset.
//!
//! They must also be in the same iteration of each loop around it. An optimiser merges and splits loops, so that
//! is checked only in code that was built for debugging.

use ir::code::Step;
use ir::geometry::LANES;
use ir::simd::Row;
use ir::{Collective, Kind, LaneMask, ThreadId};
use machine::hazard::{BadArrival, Hazard, Party, Usage};
use machine::instructions::collective;
use machine::instructions::collective::shuffle_source;
use machine::runner::Runner;
use machine::warp::Wait;
use memory::{COMPUTED, UnsetKind};

use crate::state::BlockAnalyses;
use crate::touch::{Hazards, hazard};
use crate::unset::taint::Mark;
use crate::unset::values;
use crate::{counted_barriers, sites};

fn first_thread(runner: &Runner) -> u32 {
    runner.warp.number * LANES as u32 + runner.path.lanes.first() as u32
}

fn id_of(runner: &Runner, thread: u32) -> ThreadId {
    let thread = runner.cx.launched.kernel.thread_at(thread, runner.path.pc);
    ThreadId { block: runner.block.position, thread: runner.cx.launched.launch.block.point_at(thread.into()) }
}

pub(crate) fn observe_barrier(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    step: &Step,
    aligned: bool,
    hazards: &mut Hazards,
) {
    values::use_rows(runner, watch, &step.rows.ins[..2], Usage::Control, hazards);
    values::use_rows(runner, watch, &step.rows.ins[2..3], Usage::Branch, hazards);
    let (Kind::Barrier { op, .. }, true) = (step.kind, runner.cx.launched.checks.sync) else { return };
    let [number, count] =
        [0, 1].map(|operand| runner.row(step.rows.ins[operand]).0[runner.path.lanes.first()]);
    counted_barriers::observe_arrival(runner, watch, op, (number as usize, count), hazards);
    if !aligned {
        return;
    }
    let site = sites::site(runner, watch);
    let other = if count == 0 {
        check_iterations(runner, watch, number as usize % 16, site, hazards);
        // Threads at different barriers of the whole block can never meet, which is a deadlock.
        let (thread, first) =
            *watch.barriers.waiting[number as usize % 16].get_or_insert((first_thread(runner), site));
        (first != site).then(|| Party {
            thread: id_of(runner, thread),
            stack: watch.launch.sites.stack(runner.code, first),
        })
    } else {
        let elsewhere = runner.warp.paths.iter().find(|other| {
            let is_aligned =
                matches!(runner.code.steps[other.pc as usize].kind, Kind::Barrier { aligned: true, .. });
            other.wait == Wait::Barrier && other.pc != runner.path.pc && is_aligned
        });
        elsewhere.map(|&path| runner.block.party(runner.cx.launched, runner.warp, path))
    };
    let absent = watch.barriers.exited.filter(|_| other.is_none()).map(|thread| id_of(runner, thread));
    if other.is_some() || absent.is_some() {
        hazards.push(hazard(runner.path.lanes, Hazard::BarrierDivergence { other, absent }));
    }
}

fn check_iterations(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    number: usize,
    site: u32,
    hazards: &mut Hazards,
) {
    let (barriers, lanes) = (&mut watch.barriers, runner.path.lanes);
    if barriers.laps.is_empty() || barriers.waiting[number].is_some_and(|(_, first)| first != site) {
        return;
    }
    let digests = barriers.laps.digests(runner);
    if barriers.waiting[number].is_none() {
        barriers.iterations[number] = digests.0[lanes.first()];
    }
    let others = lanes.filter(|lane| digests.0[lane] != barriers.iterations[number]);
    if !others.is_empty() {
        let thread =
            id_of(runner, barriers.waiting[number].map_or(first_thread(runner), |(thread, _)| thread));
        let first = Party { thread, stack: watch.launch.sites.stack(runner.code, site) };
        hazards.push(hazard(others, Hazard::BadArrival(BadArrival::OtherIteration, Some(first))));
    }
}

pub(crate) fn observe_exit(runner: &Runner, watch: &mut BlockAnalyses, hazards: &mut Hazards) {
    if runner.path.lanes == runner.warp.live {
        watch.order.floors.exit(runner.warp.number as usize);
    }
    if !runner.cx.launched.launch.exits_hold_barriers || !runner.cx.launched.checks.sync {
        return;
    }
    watch.barriers.exited.get_or_insert(first_thread(runner));
    if let Some(&(thread, site)) = watch.barriers.waiting.iter().flatten().next() {
        let other =
            Some(Party { thread: id_of(runner, thread), stack: watch.launch.sites.stack(runner.code, site) });
        hazards.push(hazard(
            runner.path.lanes,
            Hazard::BarrierDivergence { other, absent: Some(id_of(runner, first_thread(runner))) },
        ));
    }
}

pub(crate) fn observe_collective(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    step: &Step,
    collective: Collective,
    hazards: &mut Hazards,
) {
    let (ins, outs, lanes) = (&step.rows.ins, &step.rows.outs[..step.out_count.into()], runner.path.lanes);
    let masks = runner.row(ins[0]);
    values::use_rows(runner, watch, &ins[..1], Usage::Control, hazards);
    let uniform = lanes.lanes().all(|lane| masks.0[lane] == masks.0[lanes.first()]);
    if runner.cx.launched.checks.sync && !(uniform && LaneMask(masks.0[lanes.first()]).covers(lanes)) {
        check_masks(runner, watch, masks, hazards);
    }

    // Lanes that meet from different branches are taken to bring set values.
    if collective::awaits_others(runner, masks) {
        return values::define(
            runner,
            watch,
            outs.get(usize::from(outs.first() == Some(&ins[1]))..).unwrap_or_default(),
        );
    }
    let (warp, base) = (runner.warp.number as usize, runner.path.base);
    let mut marks = [Mark::default(); LANES];
    if collective != Collective::Sync {
        values::read_marks(runner, watch, base + ins[1].index(), lanes, false, |lane, mark| {
            marks[lane] = mark
        });
    }
    let group = |lane: usize| LaneMask(masks.0[lane]) & runner.warp.live;
    let mut results = [Mark::default(); LANES];
    if let Collective::Shuffle(mode) = collective {
        let (b, c) = (runner.row(ins[2]), runner.row(ins[3]));
        for lane in lanes.lanes() {
            let source = shuffle_source(mode, lane as i32, b.0[lane].cast_signed(), c.0[lane].cast_signed())
                .unwrap_or(lane);
            results[lane] = if group(lane).contains(source)
                || !group(lane).contains(lane)
                || !runner.cx.launched.checks.sync
            {
                marks[source]
            } else {
                Mark {
                    bits: u32::MAX,
                    source: values::new_source(runner, watch, 2, || UnsetKind::AbsentLane) | COMPUTED,
                }
            };
        }
        values::read_marks(runner, watch, base + ins[2].index(), lanes, false, |lane, mark| {
            if mark.bits & (LANES as u32 - 1) != 0 {
                results[lane] = Mark { bits: u32::MAX, source: mark.source | COMPUTED };
            }
        });
    } else if let tainted @ LaneMask(1..) = lanes.filter(|lane| marks[lane].bits != 0) {
        for lane in lanes.lanes().filter(|&lane| !(group(lane) & tainted).is_empty()) {
            let unset = group(lane) & tainted;
            let bits = if collective == Collective::Ballot { unset.0 } else { u32::MAX };
            results[lane] = Mark { bits, source: marks[unset.first()].source | COMPUTED };
        }
    }
    values::define(runner, watch, outs);
    for (lane, row) in
        lanes.lanes().filter(|&lane| results[lane].bits != 0).filter_map(|lane| Some((lane, outs.first()?)))
    {
        watch.taints[warp].set(base + row.index(), lane, results[lane]);
    }
}

fn check_masks(runner: &Runner, watch: &mut BlockAnalyses, masks: &Row, hazards: &mut Hazards) {
    let lanes = runner.path.lanes;
    let outside = lanes.filter(|lane| !LaneMask(masks.0[lane]).contains(lane));
    if !outside.is_empty() {
        return hazards.push(hazard(outside, Hazard::OutsideMask { mask: masks.0[outside.first()] }));
    }
    let dissenter = |lane: usize| {
        (LaneMask(masks.0[lane]) & lanes).lanes().find(|&other| masks.0[other] != masks.0[lane])
    };
    let wrong = lanes.filter(|lane| dissenter(lane).is_some());
    if let Some(lane) = dissenter(wrong.first()).filter(|_| !wrong.is_empty()) {
        let site = sites::site(runner, watch);
        let other = Party {
            thread: runner.block.thread_id(runner.cx.launched, runner.warp, lane),
            stack: watch.launch.sites.stack(runner.code, site),
        };
        hazards.push(hazard(
            wrong,
            Hazard::MasksDisagree { mask: masks.0[wrong.first()], other_mask: masks.0[lane], other },
        ));
    }
}
