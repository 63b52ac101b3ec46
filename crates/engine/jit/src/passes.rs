//! Runs whole warps one after another in machine code, each to a plain barrier or its end.
//!
//! This is `Block::run_with`'s loop for the commonest case, with the same order and the same effects.

use ir::LaneMask;
use ir::code::Pc;
use machine::Observer;
use machine::block::Block;
use machine::runner::{Context, Flow, Pause, Runner};
use machine::warp::{Path, Status, Warp};

use crate::region::Ending;
use crate::session::{Halt, Session};

/// All of a warp's lanes, in the kernel's own frame.
#[inline(always)]
pub fn whole_path(cx: &Context) -> Path {
    Path { lanes: LaneMask::ALL, top: cx.launched.kernel.code.functions[0].rows, ..Path::default() }
}

#[inline(always)]
pub fn members(warps: u32) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(warps), |rest| Some(rest & rest.wrapping_sub(1)))
        .take_while(|&rest| rest != 0)
        .map(|rest| rest.trailing_zeros() as usize)
}

#[inline(always)]
pub fn mark_exited(warp: &mut Warp) {
    (warp.live, warp.status) = (LaneMask::NONE, Status::Exited);
}

/// Runs warps from `first` on. Gives the first that it hasn't finished with, and its pause if it has had one.
#[inline(always)]
pub fn run_passes(
    block: &mut Block,
    cx: &mut Context,
    session: &mut Session<impl Observer>,
    first: usize,
) -> (usize, Option<Box<Pause>>) {
    let (code, count, path) = (&cx.launched.kernel.code, block.warps.len(), whole_path(cx));
    let (is_observed, mut parked) = (session.observer.is_active(), 0u32);
    let is_debugged = session.compiled.is_debugged;
    let end = loop {
        // The warps that have reached the barrier are put past it, in the hope that all will.
        let (mut next, mut arrived, mut exited, mut pause) = (first, 0u32, 0u32, None);
        let warps = *session.warps.insert(&raw mut block.warps[..]);
        while next < count {
            // SAFETY: in this loop the warps are used only through that pointer.
            let (warp, bit) = (unsafe { &mut (*warps)[next] }, 1 << next);
            let Some(pc) = warp.whole_at(path.top).filter(|_| !(is_observed && warp.observe_computes)) else {
                break;
            };
            warp.paths.clear();
            let runner =
                &mut Runner { cx, code, block: &mut block.data, warp, traps: &[], path, meeting: Pc::MAX };
            let resumed = if parked & bit != 0 { session.resume(runner) } else { Ok(Err((pc, None))) };
            let halt = match resumed {
                Ok(Err((pc, refused))) => session.run(runner, pc, refused),
                Ok(Ok(stop)) => Ok(stop),
                Err(flow) => Err(flow),
            };
            parked = parked & !bit | if matches!(halt, Ok(stop) if stop.is_parked) { bit } else { 0 };
            let observer = &mut *session.observer;
            match halt
                .as_ref()
                .ok()
                .filter(|_| runner.path.lanes == LaneMask::ALL)
                .map(|stop| (stop.ending, stop.pc))
            {
                Some((Ending::Barrier, pc))
                    if exited == 0 && observer.try_barrier((runner.block.index, next), 0, pc) =>
                {
                    runner.warp.paths.push(Path { pc: pc + 1, ..path });
                    arrived |= bit;
                }
                Some((Ending::Exit, _))
                    if arrived == 0
                        && block.barriers.is_clear()
                        && observer.try_exit(runner.cx.launched, next) =>
                {
                    mark_exited(runner.warp);
                    exited |= bit;
                }
                _ => {
                    pause = hand_back(runner, halt);
                    break;
                }
            }
            if is_debugged {
                block.data.trace.end_turn(next, false);
            }
            next += 1;
        }
        block.barriers.exit_quietly(exited);
        if arrived != 0 {
            block.barriers.arrive_ahead(code, session.observer, &mut block.warps, 0, arrived);
        }
        // A whole pass has ended where the next begins. A chain may take over there.
        if arrived.count_ones() as usize != count
            || if is_debugged { !block.data.trace.allows_executor() } else { session.observer.allows_chain() }
            || cx.schedule.should_suspend()
        {
            break (next, pause);
        }
    };
    members(parked).for_each(|index| _ = session.unpark(&mut block.warps[index], 0));
    end
}

/// Puts the runner's path back in its warp, for the interpreter. Gives the warp's pause, if it has had one.
#[cold]
pub fn hand_back(runner: &mut Runner, halt: Halt) -> Option<Box<Pause>> {
    match halt {
        Ok(stop) => {
            runner.warp.put(Path { pc: stop.pc, ..runner.path });
            runner.warp.needs_interpreter = true;
        }
        Err(Flow::Pause(pause)) => return Some(Box::new(pause)),
        Err(Flow::Switch) => {}
        Err(Flow::Next) => runner.warp.put(Path { pc: runner.path.pc + 1, ..runner.path }),
        Err(Flow::Moved) => runner.warp.put(runner.path),
    }
    None
}
