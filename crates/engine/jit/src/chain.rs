//! With nothing observing, a block's warps hand over to each other at plain barriers without leaving machine code.
//!
//! Each has its turn in order, as in `Block::run_with`. While they are chained, the warps' paths are empty and their
//! contexts say where they are.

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
use crate::scratch::{EXITED, PASSED, UNPARKED, WarpContext};
use crate::session::{Halt, Session, Stop, describe, send_to};

/// How many passes there are between two questions to the schedule.
const PASSES: u32 = 32;

/// Finds the regions at which warps start, which are mostly the same.
struct Doors<'c> {
    compiled: &'c Compiled,
    last: Option<(Pc, &'c Region, u32)>,
}

impl Doors<'_> {
    /// The warp's next turn starts at `pc`.
    #[inline(always)]
    fn send(&mut self, (warp, context): (usize, &mut WarpContext), pc: Pc, verdicts: &[Verdicts]) {
        if !matches!(self.last, Some((at, _, suited)) if at == pc && suited >> warp & 1 != 0) {
            self.last =
                self.compiled.find_for_chain(pc, verdicts, warp).map(|(region, suited)| (pc, region, suited));
        }
        context.pc = pc;
        match self.last {
            Some((_, region, _)) => send_to(region, context),
            None => (context.resume, context.site) = (self.compiled.stubs.pass(), UNPARKED),
        }
    }
}

/// Gives what `Executor::run_warps` does, unless the block is in no state for a chain.
#[inline(always)]
pub fn run_chain(
    block: &mut Block,
    cx: &mut Context,
    session: &mut Session<impl Observer>,
) -> Option<(usize, Option<Pause>)> {
    let (code, count, path) = (&cx.launched.kernel.code, block.warps.len(), whole_path(cx));
    let mut live = 0u32;
    for (index, warp) in block.warps.iter().enumerate().filter(|(_, warp)| warp.status != Status::Exited) {
        warp.whole_at(path.top)?;
        live |= 1 << index;
    }
    let first = members(live).next().filter(|_| block.barriers.is_clear())?;
    let pc = block.warps[first].paths[0].pc;
    let (region, suited) = session.compiled.find_for_chain(pc, &block.data.verdicts, first)?;
    let mut doors = Doors { compiled: session.compiled, last: Some((pc, region, suited)) };

    let (warps, stubs) = (*session.warps.insert(&raw mut block.warps[..]), session.compiled.stubs);
    // SAFETY: the warps are used only through this pointer until the runner's last use, and one at a time.
    let warp = |index: usize| -> &mut Warp { unsafe { &mut (*warps)[index] } };
    let runner =
        &mut Runner { cx, code, block: &mut block.data, warp: warp(0), traps: &[], path, meeting: Pc::MAX };
    let scratch = session.scratch(runner);
    for (index, context) in scratch.warps[..count].iter_mut().enumerate() {
        match warp(index).paths.pop() {
            Some(Path { pc, .. }) => doors.send((index, context), pc, &runner.block.verdicts),
            None => context.resume = stubs.skip(),
        }
        describe(warp(index), 0, context);
    }
    (scratch.warps[count].resume, scratch.passes_left) = (stubs.wrap(), 1);

    let mut place = 0;
    let halt = loop {
        let scratch = session.scratch(runner);
        (scratch.active, scratch.entered) = (LaneMask::ALL, LaneMask::ALL);
        (scratch.meeting, scratch.is_chained, runner.meeting) = (Pc::MAX, 1, Pc::MAX);
        // SAFETY: each warp has its frame, and a region that suits it or a stub.
        let site = unsafe { session.enter(runner, place) };
        let scratch = session.scratch(runner);
        // SAFETY: the code has stopped at one of the contexts.
        place = unsafe { scratch.current.offset_from_unsigned(scratch.warps.as_ptr()) };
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
                    doors.send((place, &mut scratch.warps[place]), pc + 1, &runner.block.verdicts)
                }
                Some(Stop { ending: Ending::Exit, .. }) => {
                    (scratch.warps[place].site, scratch.passes_left) = (EXITED, 1)
                }
                _ => halt = Some(end),
            }
            if halt.is_none() {
                place += 1;
                continue;
            }
        }
        let scratch = session.scratch(runner);
        for index in members(live).filter(|&index| index < place) {
            if scratch.warps[index].site == EXITED {
                mark_exited(warp(index));
                (scratch.warps[index].resume, live) = (stubs.skip(), live & !(1 << index));
            }
        }
        if halt.is_some() || live == 0 || runner.cx.schedule.should_suspend() {
            break halt;
        }
        (place, scratch.passes_left) = (0, PASSES);
    };

    for index in members(live).filter(|&index| index != place) {
        let context = &session.scratch(runner).warps[index];
        let pc = if context.site == UNPARKED { context.pc } else { session.unpark(warp(index), 0) + 1 };
        warp(index).paths.push(Path { pc, ..path });
    }
    let pause = halt.and_then(|halt| hand_back(runner, halt));
    block.barriers.exit_quietly(!live);
    let arrived = live & !u32::MAX.unbounded_shl(place as u32);
    if place < count && arrived != 0 {
        block.barriers.arrive_ahead(code, session.observer, &mut block.warps, 0, arrived);
    }
    Some((place, pause))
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
