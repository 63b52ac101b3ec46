//! A block's warps hand over to each other at plain barriers without leaving machine code.
//!
//! Each has its turn in order, as in `Block::run_with`. While they are chained, the warps' paths are empty and their
//! contexts say where they are. An observer hears of their barriers and exits once each has had its turn.
//! With no observer, the worker's next block takes over the chain when the last warp has exited.

use std::ptr::null;
use std::sync::atomic::Ordering::Relaxed;

use ir::LaneMask;
use ir::code::Pc;
use ir::simd::Vectors;
use machine::block::Block;
use machine::runner::{Context, Pause, Runner};
use machine::warp::{Path, Status, Warp};
use machine::{Observer, Verdicts};

use crate::compiled::Compiled;
use crate::passes::{hand_back, mark_exited, members, whole_path};
use crate::region::{Ending, Region};
use crate::scratch::{EXITED, PASSED, Scratch, UNPARKED, WarpContext};
use crate::session::{Halt, Session, Stop, describe, send_to, tell_of_accesses};

/// How many passes there are between two questions to the schedule.
const PASSES: u32 = 32;

/// The warp's next turn starts at `pc`.
#[inline(always)]
fn send(compiled: &Compiled, (warp, context): (usize, &mut WarpContext), pc: Pc, verdicts: &[Verdicts]) {
    // SAFETY: the launch's `Lease` has cleared it, and the kernel keeps all its regions.
    let last = unsafe { context.found.0.cast::<Region>().as_ref() };
    // The same warp of the next block usually starts at the same step.
    let mut region = last.filter(|region| context.found.1 == pc && !region.retired.load(Relaxed));
    if region.is_none() {
        region = compiled.find_for_chain(pc, verdicts, warp);
        context.found = (region.map_or(null(), |region| std::ptr::from_ref(region).cast()), pc);
    } else if region.is_some_and(|region| context.resume == region.door()) {
        (context.pc, context.site) = (pc, UNPARKED);
        return;
    }
    context.pc = pc;
    match region {
        Some(region) => send_to(region, context),
        None => (context.resume, context.site) = (compiled.stubs.pass(), UNPARKED),
    }
}

/// Gives what `Executor::run_warps` does, unless the block is in no state for a chain.
#[inline(always)]
pub fn run_chain(
    block: &mut Block,
    cx: &mut Context,
    session: &mut Session<impl Observer>,
) -> Option<(usize, Option<Box<Pause>>)> {
    let (code, count, path) = (&cx.launched.kernel.code, block.warps.len(), whole_path(cx));
    let mut live = 0u32;
    for (index, warp) in block.warps.iter().enumerate().filter(|(_, warp)| warp.status != Status::Exited) {
        warp.whole_at(path.top).filter(|_| !(session.observer.is_active() && warp.observe_computes))?;
        live |= 1 << index;
    }
    let first = members(live).next().filter(|_| block.barriers.is_clear())?;
    let compiled = Some(session.compiled).filter(|it| it.has_regions_at(block.warps[first].paths[0].pc))?;
    let (kernel, all) = (&code.functions[0], u32::MAX >> (32 - count));
    let may_go_on = !session.observer.is_active()
        && live == all
        && block.warps.iter().all(|warp| warp.paths[0].pc == kernel.entry);

    let (warps, stubs) = (*session.warps.insert(&raw mut block.warps[..]), session.compiled.stubs);
    // SAFETY: the warps are used only through this pointer until the runner's last use, and one at a time.
    let warp = |index: usize| -> &mut Warp { unsafe { &mut (*warps)[index] } };
    let runner =
        &mut Runner { cx, code, block: &mut block.data, warp: warp(0), traps: &[], path, meeting: Pc::MAX };
    let scratch = session.scratch(runner);
    for (index, context) in scratch.warps[..count].iter_mut().enumerate() {
        match warp(index).paths.pop().map(|path| path.pc) {
            Some(pc) => send(compiled, (index, context), pc, &runner.block.verdicts),
            None => context.resume = stubs.skip(),
        }
        describe(warp(index), 0, context);
    }
    (scratch.warps[count].resume, scratch.passes_left) = (stubs.wrap(), 1);

    let (mut place, mut passes, mut refused, is_observed) = (0, 0u32, 0u32, session.observer.is_active());
    let halt = loop {
        let scratch = session.scratch(runner);
        (scratch.active, scratch.entered) = (LaneMask::ALL, LaneMask::ALL);
        (scratch.meeting, scratch.is_chained, runner.meeting) = (Pc::MAX, 1, Pc::MAX);
        session.ask_for_exemptions(runner, scratch);
        // SAFETY: each warp has its frame, and a region that suits it or a stub.
        let site = unsafe { session.enter(runner, place) };
        let scratch = session.scratch(runner);
        // SAFETY: the code has stopped at one of the contexts.
        place = unsafe { scratch.current.offset_from_unsigned(scratch.warps.as_ptr()) };
        tell_of_accesses(runner, session.observer, scratch);
        let mut halt = None;
        if place < count {
            (runner.warp, runner.path.lanes) = (warp(place), scratch.active);
            let pc = scratch.warps[place].pc;
            let end = session.simd.apart(
                #[inline(always)]
                || finish_turn(session, runner, pc, site),
            );
            let scratch = session.scratch(runner);
            match end.as_ref().ok().filter(|_| runner.path.lanes == LaneMask::ALL) {
                Some(&Stop { ending: Ending::Barrier, is_parked: true, .. }) => {}
                Some(&Stop { ending: Ending::Barrier, pc, .. }) => {
                    send(compiled, (place, &mut scratch.warps[place]), pc + 1, &runner.block.verdicts)
                }
                Some(&Stop { ending: Ending::Exit, pc, .. }) => {
                    (scratch.warps[place].site, scratch.warps[place].pc, scratch.passes_left) =
                        (EXITED, pc, 1)
                }
                _ => halt = Some(hand_back(runner, end)),
            }
            if halt.is_none() {
                place += 1;
                continue;
            }
        }
        let scratch = session.scratch(runner);
        let done = live & !u32::MAX.unbounded_shl(place as u32);
        if is_observed {
            refused = tell_of_turns(session, runner, done, place == count);
        }
        let mut exited = 0;
        for (index, context) in scratch.warps[..place].iter().enumerate() {
            if context.site == EXITED && (done & !refused) >> index & 1 != 0 {
                exited |= 1 << index;
            }
        }
        live &= !exited;
        if may_go_on && live == 0 && start_next_block(runner, scratch) {
            let unset = runner.cx.launched.launch.unset_byte;
            for (index, context) in scratch.warps[..count].iter_mut().enumerate() {
                warp(index).revive(kernel, unset);
                send(compiled, (index, context), kernel.entry, &runner.block.verdicts);
            }
            (live, place, scratch.passes_left) = (all, 0, PASSES);
            continue;
        }
        members(exited).for_each(|index| mark_exited(warp(index)));
        // Under an observer each pass ends here, so the schedule is asked only now and then.
        passes += 1;
        let asks = !is_observed || passes.is_multiple_of(PASSES);
        if halt.is_some() || live == 0 || refused != 0 || asks && runner.cx.schedule.should_suspend() {
            break halt;
        }
        members(exited).for_each(|index| scratch.warps[index].resume = stubs.skip());
        (place, scratch.passes_left) = (0, if is_observed { 1 } else { PASSES });
    };

    for index in members(live).filter(|&index| index != place) {
        let context = &session.scratch(runner).warps[index];
        let past = match context.site {
            UNPARKED => context.pc,
            EXITED => context.pc + 1,
            _ => session.unpark(warp(index), 0) + 1,
        };
        // The interpreter shows the observer the barrier or the exit that it has turned down.
        let is_refused = refused >> index & 1 != 0;
        warp(index).paths.push(Path { pc: past - u32::from(is_refused), ..path });
        warp(index).needs_interpreter |= is_refused;
    }
    let pause = halt.flatten();
    block.barriers.exit_quietly(!live);
    let arrived = live & !refused & !u32::MAX.unbounded_shl(place as u32);
    if (place < count || refused != 0) && arrived != 0 {
        block.barriers.arrive_ahead(code, session.observer, &mut block.warps, 0, arrived);
    }
    Some((members(refused).next().filter(|_| pause.is_none()).unwrap_or(place), pause))
}

/// Tells whether the schedule has had one for the finished block's data.
#[inline(always)]
fn start_next_block(runner: &mut Runner, scratch: &mut Scratch) -> bool {
    let is_clean = runner.block.log.is_empty() && runner.block.failure.is_none();
    let Some(index) = is_clean.then(|| runner.cx.schedule.next_block()).flatten() else { return false };
    scratch.position = runner.block.start(runner.cx.launched, index);
    true
}

/// Tells the observer where these warps have ended their turns. Gives those from the first that it turns down.
#[inline(always)]
fn tell_of_turns(
    session: &mut Session<impl Observer>,
    runner: &mut Runner,
    warps: u32,
    are_all: bool,
) -> u32 {
    let contexts = &session.scratch(runner).warps;
    let Some(first) = members(warps).next().map(|first| &contexts[first]) else { return 0 };
    let is_with_first = |index: usize| contexts[index].pc == first.pc && contexts[index].site != EXITED;
    if are_all && members(warps).all(is_with_first) && session.observer.try_pass(warps, first.pc - 1) {
        return 0;
    }
    let mut arrived = 0;
    for index in members(warps) {
        let is_taken = if contexts[index].site == EXITED {
            session.observer.try_exit(runner.cx.launched, index)
        } else {
            arrived |= 1 << index;
            session.observer.try_barrier((runner.block.index, index), 0, contexts[index].pc - 1)
        };
        if !is_taken {
            return warps & u32::MAX << index;
        }
    }
    if are_all && arrived != 0 {
        session.observer.released(0, arrived, true);
    }
    0
}

/// Machine code has stopped at the runner's warp, whose turn started at `pc`. Takes it as far as regions go.
#[inline(always)]
fn finish_turn(session: &mut Session<impl Observer>, runner: &mut Runner, pc: Pc, site: u32) -> Halt {
    let end = if site == PASSED { Err((pc, None)) } else { session.finish(runner, site)? };
    match end {
        Ok(stop) => Ok(stop),
        Err((pc, refused)) => session.run(runner, pc, refused),
    }
}
