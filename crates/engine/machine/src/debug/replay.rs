//! A block's warps under a debugger: running them while noting whose turn it was, and repeating that.
//!
//! A warp left alone does the same each time, and a trap changes nothing about it. So a block's
//! state, the memory, and the list of turns are enough to live through a stretch again.

use ir::LaneMask;

use crate::block::Block;
use crate::debug::trace::{LONGEST_STRETCH, Trace, Turn};
use crate::debug::view::{ThreadView, WarpView};
use crate::executor::{Executor, Interpreter};
use crate::observer::{Observer, Unobserved};
use crate::runner::{Context, Pause};
use crate::turns::Debugging;
use crate::warp::{Held, Path};

/// How far a replay goes, and what it asks on the way.
pub struct Replay<'r, 'd> {
    pub turns: &'r [Turn],
    /// The index of the current one.
    pub turn: &'r mut usize,
    pub until: u64,
    /// Warps, a bit for each, that are not asked about the instruction that they rest at.
    pub shown: &'r mut u32,
    /// Without it nothing is asked.
    pub debugging: Option<&'r mut Debugging<'d>>,
    /// Whether the block is in the debugger's scope. If not, only touches are shown.
    pub is_in_scope: bool,
    /// Whether a warp is also shown where it was left to rest, before the debugger may have changed it.
    pub shows_rests: bool,
}

pub enum ReplayEnd {
    /// This warp rests at an instruction, with these lanes.
    Stopped(u32, LaneMask),
    /// The only warp in scope has exited.
    Exited,
    Complete,
    /// The block didn't do what it did before.
    Diverged,
}

impl Block {
    pub fn trace(&mut self) -> &mut Trace {
        &mut self.data.trace
    }

    /// Roughly the bytes that a snapshot takes. Each stack may have marks for its unset values.
    pub fn weight(&self) -> usize {
        let stacks: usize = self.warps.iter().map(|warp| size_of_val(warp.stack.rows()) + 1024).sum();
        (2 * stacks + self.data.shared.len()) * self.data.cluster.as_ref().map_or(1, |it| it.members.len())
    }

    /// The lanes that rest before an instruction, placed at its start.
    fn resting(&self, index: usize) -> Option<Path> {
        let warp = &self.warps[index];
        Some(Path { pc: warp.interrupted?.point, ..*warp.paths.last()? })
    }

    /// Which of the path's lanes want to stop, if the debugger cares for this instruction.
    fn ask(&mut self, cx: &Context, index: usize, path: Path, debugging: &mut Debugging) -> LaneMask {
        let trace = &self.data.trace;
        let is_trapped = debugging.traps.get(path.pc as usize) == Some(&true);
        if !is_trapped && trace.touches.is_empty() && !trace.follows(self.data.index, index) {
            return LaneMask::NONE;
        }
        let (block, warp) = (&self.data, &self.warps[index]);
        let first = ThreadView { launched: cx.launched, memory: cx.memory, block, warp, lane: 0, half: 0 };
        let lanes = (debugging.stop)(&WarpView { first, path }) & path.lanes;
        // A watched value must stay as it is while it is shown.
        debugging.is_urgent |= !lanes.is_empty() && !trace.touches.is_empty();
        self.data.trace.touches.clear();
        lanes
    }

    /// Lets the executor give warps their turns, as [`Executor::run_warps`] does, if the debugger allows.
    pub(crate) fn debug_warps(
        &mut self,
        cx: &mut Context,
        (observer, executor): (&mut impl Observer, &impl Executor),
        first: usize,
    ) -> (usize, Option<Pause>) {
        self.data.trace.alarm = LONGEST_STRETCH;
        let are_at_rest = self.warps[first..].iter().all(|warp| warp.interrupted.is_none());
        match self.data.trace.allows_executor() && self.data.trace.touches.is_empty() && are_at_rest {
            true => executor.run_warps(self, cx, observer, first),
            false => (first, None),
        }
    }

    /// Runs a warp through the traps at which no lane wants to stop. It may have run until the pause `begun` already.
    pub(crate) fn debug_warp(
        &mut self,
        cx: &mut Context,
        (observer, executor): (&mut impl Observer, &impl Executor),
        (index, mut begun): (usize, Option<Pause>),
        debugging: &mut Debugging,
    ) -> Pause {
        let alarm = if self.data.trace.follows(self.data.index, index) { 0 } else { LONGEST_STRETCH };
        let mut start = self.data.trace.turns.last().map_or(0, |turn| turn.end.into());
        loop {
            let pause = begun.take().unwrap_or_else(|| {
                let trace = &mut self.data.trace;
                trace.now.tick += u64::from(self.warps[index].interrupted.is_some());
                trace.alarm = if !trace.sees_writes {
                    u64::MAX
                } else if trace.touches.is_empty() {
                    alarm
                } else {
                    0
                };
                self.runner(cx, index, debugging.traps).run(observer, executor)
            });
            let Pause::Trapped(path) = pause else {
                let was_cut = self.warps[index].interrupted.is_some();
                let trace = &mut self.data.trace;
                if was_cut {
                    // A wave that is held in its upper half has stored with its lower one.
                    let held_at = self.warps[index].paths.last().map(|path| path.pc);
                    if cx.launched.kernel.wave_size.is_some() && held_at != Some(trace.last_writer) {
                        trace.keep_last_write();
                    }
                    trace.take_back();
                    trace.now.tick = trace.now.tick.saturating_sub(1).max(start);
                }
                trace.end_turn(index, was_cut);
                return pause;
            };
            self.warps[index].trapped = Some(path);
            let lanes = self.ask(cx, index, path, debugging);
            if !lanes.is_empty() {
                self.warps[index].held = Some(Held { warp: index as u32, lanes, fault: None });
                self.data.trace.end_turn(index, true);
                return pause;
            }
            if self.data.trace.now.tick >= LONGEST_STRETCH {
                self.data.trace.end_turn(index, true);
                if let Some(history) = &mut debugging.history {
                    history.end_stretch(self, cx);
                    history.begin_stretch(self, false);
                    start = 0;
                    debugging.is_urgent |= history.is_full();
                }
            }
            self.warps[index].release();
        }
    }

    /// Asks about a warp that rests at an instruction, and holds it if it wants to stop there.
    pub fn ask_resting(&mut self, cx: &Context, warp: u32, debugging: &mut Debugging) -> bool {
        let Some(path) = self.resting(warp as usize) else { return false };
        let lanes = self.ask(cx, warp as usize, path, debugging);
        if !lanes.is_empty() {
            self.warps[warp as usize].held.get_or_insert(Held { warp, lanes, fault: None });
        }
        !lanes.is_empty()
    }

    pub fn replay(&mut self, cx: &mut Context, mut replay: Replay) -> ReplayEnd {
        let code = &cx.launched.kernel.code;
        while let Some(&turn) = replay.turns.get(*replay.turn) {
            let (index, end) = (usize::from(turn.warp), u64::from(turn.end));
            let only = replay.debugging.as_ref().and_then(|debugging| debugging.warp);
            let is_in_scope = replay.is_in_scope && only.is_none_or(|only| only as usize == index);
            let mut debugging = replay.debugging.as_deref_mut();
            let limit = end.min(replay.until);
            self.data.trace.alarm = limit;
            if let Some(path) = self.resting(index) {
                let tick = self.data.trace.now.tick;
                let is_news =
                    (tick < limit || replay.shows_rests) && is_in_scope && *replay.shown & 1 << index == 0;
                if let Some(debugging) =
                    debugging.as_mut().filter(|_| is_news || !self.data.trace.touches.is_empty())
                    && self.ask_resting(cx, index as u32, debugging)
                {
                    return self.share_stop(index, path, replay.shown);
                }
                if tick >= end {
                    if !turn.was_cut {
                        return ReplayEnd::Diverged;
                    }
                    *replay.turn += 1;
                    continue;
                } else if tick >= replay.until {
                    return self.share_stop(index, path, replay.shown);
                }
                *replay.shown &= !(1 << index);
                self.data.trace.now.tick += 1;
            }
            self.warps[index].release();
            let debugging = debugging.filter(|_| is_in_scope);
            if debugging.is_some() && self.data.trace.follows(self.data.index, index) {
                self.data.trace.alarm = 0;
            }
            match self
                .runner(cx, index, debugging.map_or(&[], |debugging| debugging.traps))
                .run(&mut Unobserved, &Interpreter)
            {
                Pause::Trapped(path) => self.warps[index].trapped = Some(path),
                _ if turn.was_cut || self.data.trace.now.tick != end => return ReplayEnd::Diverged,
                pause => {
                    self.settle(code, &mut Unobserved, index, pause);
                    *replay.turn += 1;
                    if pause == Pause::Exited && is_in_scope && only.is_some() {
                        return ReplayEnd::Exited;
                    }
                }
            }
        }
        ReplayEnd::Complete
    }

    /// The block's warps that rest at the same instruction share a stop.
    fn share_stop(&self, index: usize, path: Path, shown: &mut u32) -> ReplayEnd {
        let shares = |other: &usize| self.resting(*other).is_some_and(|other| other.pc == path.pc);
        *shown |= (0..self.warps.len()).filter(shares).fold(0, |warps, other| warps | 1 << other);
        ReplayEnd::Stopped(index as u32, path.lanes)
    }
}

impl WarpView<'_> {
    /// Whether the warp has rested at this instruction, held by the debugger, since an earlier turn.
    pub fn was_held(&self) -> bool {
        self.first.warp.held.is_some()
    }
}
