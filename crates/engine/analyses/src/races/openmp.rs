//! The checks' view of an OpenMP launch, whose layout `ir::teams` describes.
//!
//! The rules:
//! - Outside `simd` loops a warp is one thread, and its first lane stands for it. If its lanes store
//!   different values there, a `simd` loop has left each with its own copy of a shared variable, which
//!   is a race between them.
//! - Inside, lanes run a chunk of iterations in step. They race only within a chunk, and only where
//!   a later iteration's access comes first, since OpenMP keeps forward dependences.
//! - GCC marks the start of a `simd` loop only in a function that has calls or atomics. Elsewhere an
//!   access is taken to be inside one unless all lanes make it to one address.
//! - libgomp's own accesses, and those that the C library makes for it, are taken to be right and
//!   leave no stamps. They still order the user's: they are what barriers, locks and tasks are made of.
//! - The threads' stacks are local memory, though they lie in a global allocation. A new frame is unset.
//!
//! Blind spots:
//! - libgomp orders more than OpenMP promises, as when it hands out tasks, and that hides races.
//! - A chunk is taken to end whenever an access repeats, which an inner loop also does.
//! - In an unmarked `simd` loop, lanes that all store one value to one address look like one thread.
//! - Teams that one block runs in turn are ordered.
//! - The frame of a function that calls nothing keeps the state of what was there before.

use ir::address::in_heap;
use ir::code::Step;
use ir::simd::{Row, RowId};
use ir::teams::{Author, Teams};
use ir::{Access, Address, LaneMask, Scope, Transfer};
use machine::fault::FaultKind;
use machine::hazard::Hazard;
use machine::runner::Runner;
use machine::warp::Path;
use machine::{Observer, teams};

use crate::races::signals::threads;
use crate::races::{conflicts, signals};
use crate::sites;
use crate::state::BlockAnalyses;
use crate::touch::{Attempt, Hazards, Touch};

fn is_for_runtime(runner: &Runner) -> bool {
    let author = |pc| runner.code.function_at(pc).attributes.author;
    let mut authors = runner.warp.frames(runner.path).map(|frame| author(frame.pc));
    authors.find(|&author| author != Author::Library) == Some(Author::Runtime)
}

pub(crate) fn observe_openmp(
    runner: &Runner,
    (watch, teams): (&mut BlockAnalyses, &Teams),
    (step, transfer, access): (&Step, Transfer, Access),
    touches: &[Touch],
    hazards: &mut Hazards,
) {
    let Some(first) = touches.first() else { return };
    let (slot, lane) = (first.linear.shared_slot(), first.lanes.first());
    if slot == Some(teams.layout.stack_pointers.slot) {
        if access == Access::Write {
            move_stack(runner, teams, runner.wide(&step.rows.ins[2..], lane), hazards);
        }
    } else if !runner.cx.launched.checks.races {
    } else if slot == Some(teams.layout.modes.slot) {
        if access == Access::Write {
            end_chunk(runner, watch);
        }
    } else if is_for_runtime(runner) {
        gather_lanes(runner, watch);
        pass_on_order(runner, watch, (step, transfer, access), touches);
    } else if teams::is_one_thread(runner) && dissenter(runner, &step.rows.ins[..2], 4).is_none() {
        if transfer.scope != Scope::Thread {
            gather_lanes(runner, watch);
        }
        check_thread(runner, watch, (step, transfer, access), touches, hazards);
    } else {
        check_lanes(runner, watch, (step, transfer, access), touches, hazards);
    }
}

/// The runtime's relaxed loads and stores look like plain ones, so any may be a signal.
fn pass_on_order(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    (step, transfer, access): (&Step, Transfer, Access),
    touches: &[Touch],
) {
    for Touch { lanes, linear } in touches {
        let lanes = *lanes & threads(runner);
        let access = match access {
            _ if lanes.is_empty() => continue,
            // A barrier's state changes by plain stores, which must not undo what it has released.
            Access::Write if transfer.scope == Scope::Thread => {
                if transfer.size != 4 || !in_heap(linear.address(lanes.first())) {
                    continue;
                }
                Access::Atomic
            }
            access => access,
        };
        let touch = &Touch { lanes, linear: *linear };
        signals::synchronise(runner, watch, Attempt { step, transfer, access, touch });
    }
}

/// A lane whose operand, of `size` bytes, differs from the first lane's.
fn dissenter(runner: &Runner, operand: &[RowId], size: u8) -> Option<usize> {
    let (first, spare) = (runner.path.lanes.first(), 32 - 8 * size.min(4));
    let mut rows = operand.iter().map(|&row| &runner.row(row).0);
    let differing = |row: &&[u32; ir::geometry::LANES]| {
        row.iter().fold(0, |all, word| all | word ^ row[first]) << spare != 0
    };
    let row = rows.find(differing)?;
    runner.path.lanes.lanes().find(|&lane| (row[lane] ^ row[first]) << spare != 0)
}

fn check_thread(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    (step, transfer, access): (&Step, Transfer, Access),
    touches: &[Touch],
    hazards: &mut Hazards,
) {
    let (lane, linear) = (touches[0].lanes.first(), touches[0].linear);
    let touch = Touch { lanes: LaneMask::only(lane), linear };
    conflicts::check_races(runner, watch, Attempt { step, transfer, access, touch: &touch }, hazards);
    hazards.retain(|(_, kind)| !matches!(kind, FaultKind::Hazard(Hazard::Race(race)) if race.same_warp));
    if access == Access::Write
        && let Some(other) = dissenter(runner, &step.rows.ins[2..step.in_count.into()], transfer.size)
    {
        let (launched, address) = (runner.cx.launched, linear.address(lane));
        let race = machine::hazard::Race {
            access,
            address,
            size: transfer.size.into(),
            object: launched.object_at(runner.cx.memory, address),
            other: runner.block.party(
                launched,
                runner.warp,
                Path { lanes: LaneMask::only(other), ..runner.path },
            ),
            other_access: access,
            same_warp: true,
            cause: None,
        };
        hazards.push(crate::touch::hazard(touch.lanes, Hazard::Race(Box::new(race))));
    }
}

fn check_lanes(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    (step, transfer, access): (&Step, Transfer, Access),
    touches: &[Touch],
    hazards: &mut Hazards,
) {
    let (site, warp) = (sites::site(runner, watch), runner.warp.number as usize);
    watch.chunks.resize_with(watch.taints.len(), Vec::new);
    if watch.chunks[warp].is_empty() || watch.chunks[warp].contains(&site) {
        end_chunk(runner, watch);
    }
    watch.chunks[warp].push(site);
    for touch in touches {
        conflicts::check_races(runner, watch, Attempt { step, transfer, access, touch }, hazards);
    }
    hazards.retain(|(lanes, kind)| match kind {
        FaultKind::Hazard(Hazard::Race(race)) if race.same_warp => {
            let is_forward = (race.other.thread.thread.x as usize) < lanes.first();
            !is_forward || race.other.stack == watch.launch.sites.stack(runner.code, site)
        }
        _ => true,
    });
}

/// The thread is about to synchronise, which it does for any lanes that it has had too.
fn gather_lanes(runner: &Runner, watch: &mut BlockAnalyses) {
    if teams::is_one_thread(runner)
        && watch.chunks.get(runner.warp.number as usize).is_some_and(|it| !it.is_empty())
    {
        end_chunk(runner, watch);
    }
}

fn end_chunk(runner: &Runner, watch: &mut BlockAnalyses) {
    watch.chunks.get_mut(runner.warp.number as usize).into_iter().for_each(Vec::clear);
    watch.warp_synced(runner.block.index, runner.warp, runner.warp.live, &Row::splat(u32::MAX));
}

/// The warp is about to set its stack pointer. In a `simd` loop that points into local memory.
fn move_stack(runner: &Runner, teams: &Teams, new: u64, hazards: &mut Hazards) {
    let old =
        u64::from_le_bytes(teams.layout.stack_pointers.element(&runner.block.shared, runner.warp.number));
    let stack = teams.stack(runner.block.index, runner.warp.number);
    if new >= old || !(stack.start..=stack.end).contains(&old) || Address(new).is_local() {
        return;
    }
    if new < stack.start {
        return hazards.push((runner.path.lanes, FaultKind::StackOverflow));
    }
    if let Some(region) = runner.cx.memory.region(Address(new)).filter(|it| old <= it.base + it.size)
        // SAFETY: the region's object lives while the memory is borrowed.
        && let Some(bytes) = unsafe { region.unset.as_ref() }
    {
        bytes.forget_words((new - region.base).div_ceil(4)..(old - region.base) / 4);
    }
}
