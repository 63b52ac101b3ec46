//! Moves a grid through its history.
//!
//! Whole stretches are undone and redone by swapping states, so the present comes back exactly, with
//! its output, faults and checks. Only a moment inside a stretch takes running it again, on a copy.

use std::sync::atomic::{AtomicBool, Ordering};

use ir::{LaneMask, Traps};
use memory::Memory;
use memory::journal::Journal;

use super::{Grid, Outcome, Scope};
use crate::block::Block;
use crate::debug::history::Cursor;
use crate::debug::replay::{Replay, ReplayEnd};
use crate::debug::trace::{Moment, Trace};
use crate::debug::view::WarpView;
use crate::launched::RegionCache;
use crate::plugins::Bare;
use crate::runner::{Alone, Context};
use crate::turns::Debugging;

/// A replay went another way, which means that the host has changed memory that it shares with the
/// kernel. The grid is in the present again, and has no history.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("The host has changed memory that the kernel read, so its past can't be repeated.")]
pub struct Diverged;

/// Lanes that are about to begin an instruction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Arrival {
    pub block: u64,
    pub warp: u32,
    pub lanes: LaneMask,
}

impl Grid {
    pub fn is_in_past(&self) -> bool {
        self.history.undone > 0
    }

    pub fn moment(&self) -> Moment {
        let history = &self.history;
        let tick = history.cursor.as_ref().map_or(0, |cursor| cursor.tick);
        Moment { stretch: history.forgotten + history.next() as u64, tick }
    }

    /// Whether the block that moves next has been running, with no stop in between.
    pub fn is_inside_stretch(&self) -> bool {
        self.moment().tick > 0
    }

    /// Whether the launch had a past before the history that it still has.
    pub fn has_forgotten(&self) -> bool {
        self.history.forgotten > 0
    }

    /// Goes back some way, and tells whether it could. `visit` sees that part of the past in forward
    /// order, as `stop` would in [`Grid::debug`]. It is at most `most` instructions, unless nothing in
    /// `scope` ran in it; then it is passed unseen.
    pub fn rewind(
        &mut self,
        memory: &mut Memory,
        (scope, most): (Scope, u64),
        traps: &Traps,
        visit: &mut dyn FnMut(&WarpView<'_>),
    ) -> Result<bool, Diverged> {
        self.history.check(memory);
        let until = match self.leave(memory) {
            Some(tick) => tick,
            None if self.history.next() == 0 => return Ok(false),
            None => {
                self.undo(memory);
                self.history.stretches[self.history.next()].ticks + 1
            }
        };
        let stretch = &self.history.stretches[self.history.next()];
        let is_in_scope = stretch.block.is_some_and(|own| match scope {
            Scope::Grid => true,
            Scope::Block(block) => block == own,
            Scope::Warp { block, warp } => {
                block == own && stretch.turns.iter().any(|turn| warp == turn.warp.into())
            }
        });
        if is_in_scope {
            let stop = &mut |warp: &WarpView| {
                visit(warp);
                LaneMask::NONE
            };
            let from = until.saturating_sub(most.max(2));
            let skip = |grid: &mut Grid, memory: &mut Memory| {
                (from > 0).then(|| grid.replay(memory, from, None, false)).transpose()
            };
            skip(self, memory)?;
            self.history.shown.1 = 0;
            self.replay(memory, until, Some(&mut Debugging::new(&traps.0, stop, None)), true)?;
            self.leave(memory);
            skip(self, memory)?;
        }
        Ok(true)
    }

    /// Goes to a moment, or to the first after it. The result is who moves then; nobody in the present.
    pub fn seek(&mut self, memory: &mut Memory, moment: Moment) -> Result<Option<Arrival>, Diverged> {
        self.leave(memory);
        self.history.shown.1 = 0;
        while self.moment().stretch > moment.stretch && self.history.next() > 0 {
            self.undo(memory);
        }
        while let Some(next) = self.history.stretches.get(self.history.next()) {
            let tick = if self.moment().stretch == moment.stretch { moment.tick } else { 0 };
            if let Some(block) =
                next.block.filter(|_| self.moment().stretch >= moment.stretch && tick < next.ticks)
                && let ReplayEnd::Stopped(warp, lanes) = self.replay(memory, tick, None, false)?
            {
                return Ok(Some(Arrival { block, warp, lanes }));
            }
            self.leave(memory);
            self.redo(memory);
        }
        Ok(None)
    }

    /// [`Grid::debug`] in the past, where all warps move as they did. `None` means: go on in the present.
    pub(super) fn debug_past(
        &mut self,
        memory: &mut Memory,
        scope: Option<u64>,
        debugging: &mut Debugging,
        interrupt: &AtomicBool,
    ) -> Option<Outcome> {
        let mut last = None;
        while let Some(next) = self.history.stretches.get(self.history.next()) {
            let (block, ticks) = (next.block, next.ticks);
            if let Some(block) = block {
                last = Some(block);
                if interrupt.load(Ordering::Relaxed) {
                    _ = self.seek(memory, self.moment());
                    return Some(Outcome::Interrupted);
                }
                let is_in_scope = scope.is_none_or(|scope| scope == block);
                match self.replay(memory, u64::MAX, Some(debugging), is_in_scope) {
                    Ok(ReplayEnd::Complete) => {}
                    Ok(ReplayEnd::Exited) => return Some(Outcome::Finished),
                    Ok(_) => {
                        if self.history.undone == 1 && self.moment().tick == ticks {
                            self.return_to_present(memory);
                        }
                        return Some(Outcome::Stopped { block });
                    }
                    Err(Diverged) => return Some(Outcome::Interrupted),
                }
            }
            self.leave(memory);
            self.redo(memory);
        }
        // The warps that were held in the present have just arrived where they are.
        let index = scope.or(last)?;
        let (block, (shown_block, shown)) =
            (Grid::block_mut(&mut self.resident, &self.launched, index)?, self.history.shown);
        let (launched, schedule) = (&self.launched, &Alone(interrupt));
        let cx = &Context { launched, memory, regions: &mut RegionCache::new(), schedule };
        *block.trace() = Trace::new(Moment::default(), self.history.watches.clone(), Journal::default());
        let mut stops = false;
        for warp in block.held().into_iter().map(|held| held.warp) {
            let is_news = shown_block != index || shown & 1 << warp == 0;
            stops |= is_news
                && debugging.warp.is_none_or(|only| only == warp)
                && block.ask_resting(cx, warp, debugging);
        }
        *block.trace() = Trace::default();
        stops.then_some(Outcome::Stopped { block: index })
    }

    fn return_to_present(&mut self, memory: &mut Memory) {
        self.leave(memory);
        (0..self.history.undone).for_each(|_| self.redo(memory));
    }

    /// Runs the first stretch that is undone again, from the cursor if there is one.
    fn replay(
        &mut self,
        memory: &mut Memory,
        until: u64,
        debugging: Option<&mut Debugging>,
        is_in_scope: bool,
    ) -> Result<ReplayEnd, Diverged> {
        let (now, next) = (self.moment(), self.history.next());
        let (history, schedule) = (&mut self.history, &Alone(&AtomicBool::new(false)));
        let stretch = &history.stretches[next];
        let index = stretch.block.expect("only a block's stretch is replayed");
        let cx =
            &mut Context { launched: &self.launched, memory, regions: &mut RegionCache::new(), schedule };
        let cursor = history.cursor.get_or_insert_with(|| {
            let leader = self.launched.leader(index);
            let origin = self.resident.remove(&leader);
            let copy = origin.clone().unwrap_or_else(|| {
                let mut block = Box::new(Block::new(cx, None));
                block.start(cx.launched, &Bare, index);
                block
            });
            self.resident.insert(leader, copy);
            Cursor { origin, turn: 0, tick: 0, journal: Journal::default() }
        });
        if history.shown.0 != index {
            history.shown = (index, 0);
        }
        let block = Grid::block_mut(&mut self.resident, &self.launched, index)
            .expect("the cursor's block is resident");
        let watches = history.watches.clone().filter(|_| debugging.is_some());
        *block.trace() = Trace::new(now, watches, std::mem::take(&mut cursor.journal));
        let (turns, turn, shown) = (&stretch.turns[..], &mut cursor.turn, &mut history.shown.1);
        // Only a rewind both asks and has a limit.
        let shows_rests = until != u64::MAX;
        let end = block.replay(cx, Replay { turns, turn, until, shown, debugging, is_in_scope, shows_rests });
        *block.log() = Default::default();
        let trace = std::mem::take(block.trace());
        (cursor.tick, cursor.journal) = (trace.now.tick, trace.journal);
        if let ReplayEnd::Diverged = end {
            self.return_to_present(memory);
            self.history.forget_all();
            return Err(Diverged);
        }
        Ok(end)
    }

    /// Goes back from the cursor to the start of its stretch, and gives the tick that it was at.
    fn leave(&mut self, memory: &mut Memory) -> Option<u64> {
        let cursor = self.history.cursor.take()?;
        cursor.journal.close().undo(memory);
        let index = self.launched.leader(self.history.stretches[self.history.next()].block?);
        self.resident.remove(&index);
        self.resident.extend(cursor.origin.map(|block| (index, block)));
        Some(cursor.tick)
    }

    fn undo(&mut self, memory: &mut Memory) {
        self.history.undone += 1;
        let next = self.history.next();
        self.history.stretches[next].journal.undo(memory);
        if let Some(position) = self.swap_block(next).map(|index| self.shuffled(index))
            && !self.early.remove(&position)
        {
            self.early.extend(position + 1..self.next);
            self.next = position;
        }
    }

    fn redo(&mut self, memory: &mut Memory) {
        let next = self.history.next();
        self.history.undone -= 1;
        self.history.stretches[next].journal.redo(memory);
        if let Some(index) = self.swap_block(next) {
            self.note_started(index);
        }
    }

    /// Gives the block's index if the stretch starts it.
    fn swap_block(&mut self, stretch: usize) -> Option<u64> {
        let stretch = &mut self.history.stretches[stretch];
        let index = self.launched.leader(stretch.block?);
        let other = std::mem::replace(&mut stretch.other_side, self.resident.remove(&index));
        self.resident.extend(other.map(|block| (index, block)));
        stretch.starts_block.then_some(index)
    }
}
