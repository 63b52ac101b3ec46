//! Running a grid under a debugger's control.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use ir::{LaneMask, Native, Traps};
use memory::Memory;

use super::ahead::{self, Helpers};
use super::{Grid, Outcome};
use crate::block::Block;
use crate::debug::history::WORTH_HURRYING;
use crate::debug::view::{ThreadView, WarpView};
use crate::launched::RegionCache;
use crate::runner::{Alone, Context};
use crate::turns::{BlockEnd, Debugging};
use crate::warp::Held;

type Stop<'a> = &'a mut dyn FnMut(&WarpView<'_>) -> LaneMask;

/// After this many turns for each of its blocks, a cluster gives way to others.
const MOST_SWEEPS: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Grid,
    Block(u64),
    Warp { block: u64, warp: u32 },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BlockState {
    NotStarted,
    Resident,
    Finished,
}

struct Stepper<'a> {
    memory: &'a mut Memory,
    /// For the blocks that have an observer, and for those that have none: an executor trusts their windows.
    regions: [RegionCache; 2],
    interrupt: &'a AtomicBool,
    debugging: Debugging<'a>,
    spare: Option<Box<Block>>,
    /// `None` once it is known that they can't help.
    helpers: Option<Helpers<'a>>,
    is_sharing: bool,
}

impl Stepper<'_> {
    /// Runs one block, starting it if need be. `Ok` tells whether it made progress.
    fn advance(&mut self, grid: &mut Grid, index: u64) -> Result<bool, Outcome> {
        let is_new = match grid.block_state(index) {
            BlockState::Finished => return Ok(true),
            state => state == BlockState::NotStarted,
        };
        let leader = grid.launched.leader(index);
        if is_new {
            grid.note_started(leader);
        }
        let (launched, plugins, schedule) = (&grid.launched, &*grid.plugins, &Alone(self.interrupt));
        let checked = grid.checked.remove(&index);
        let is_bare =
            checked.is_some() || grid.resident.get(&leader).is_some_and(|it| it.data.observer.0.is_none());
        let regions = &mut self.regions[usize::from(is_bare)];
        let cx = &mut Context { launched, memory: self.memory, regions, schedule };
        let mut block = grid.resident.remove(&leader).unwrap_or_else(|| {
            if launched.kernel.keeps_time() {
                launched
                    .members(leader)
                    .for_each(|member| launched.starts.delay(member, self.memory.clock.latest()));
            }
            let mut block = match checked {
                Some(_) => Box::new(Block::new(cx, None)),
                None => self.spare.take().unwrap_or_else(|| Box::new(Block::new(cx, plugins.observer()))),
            };
            block.start(launched, plugins, index);
            block
        });
        block.bring_forward(index);
        if !is_new && launched.kernel.keeps_time() {
            block.catch_up_with(self.memory.clock.latest());
        }
        self.debugging.history.iter_mut().for_each(|history| history.begin_stretch(&mut block, is_new));
        let end = block.run(cx, plugins, Some(&mut self.debugging));
        self.debugging.history.iter_mut().for_each(|history| history.end_stretch(&mut block, cx));
        grid.log.absorb(block.log());
        checked.into_iter().flatten().for_each(|fault| grid.log.record(fault));
        if !matches!(end, BlockEnd::Finished) {
            return grid.keep(block, end, self.interrupt);
        }
        if block.data.observer.0.is_some() || !grid.launched.checks.any() {
            self.spare = Some(block);
        }
        Ok(true)
    }

    /// Has all workers run the next blocks, if that is worth it and can be done. Tells whether any ran.
    fn share(&mut self, grid: &mut Grid) -> Result<bool, Outcome> {
        let (Some(helpers), Some(history)) = (self.helpers, &mut self.debugging.history) else {
            return Ok(false);
        };
        if history.ticks < WORTH_HURRYING
            || !grid.resident.is_empty()
            || grid.checked.contains_key(&grid.shuffled(grid.next))
        {
            return Ok(false);
        }
        self.is_sharing = self.is_sharing || helpers.workers.jobs() > 1 && ahead::can_share(grid, history);
        let has_run = self.is_sharing;
        // It refers to the memory's objects.
        self.regions = Default::default();
        if !(has_run
            && ahead::run_batch(grid, (self.memory, history), self.debugging.traps, helpers, self.interrupt)?)
        {
            self.helpers = None;
        }
        Ok(has_run)
    }

    /// A cluster's blocks take turns for as long as they get somewhere, so that clusters end in order.
    fn advance_cluster(&mut self, grid: &mut Grid, leader: u64) -> Result<bool, Outcome> {
        let mut progress = false;
        for _ in 0..if grid.kernel().needs_cluster { MOST_SWEEPS } else { 1 } {
            let mut moved = false;
            for index in grid.launched.members(leader) {
                moved |= grid.block_state(index) != BlockState::Finished && self.advance(grid, index)?;
            }
            if !moved {
                break;
            }
            progress = true;
        }
        Ok(progress)
    }

    fn round(&mut self, grid: &mut Grid) -> Result<bool, Outcome> {
        let mut progress = false;
        for leader in grid.resident.keys().copied().collect::<Vec<_>>() {
            progress |= self.advance_cluster(grid, leader)?;
        }
        while grid.next < grid.launch().grid.count() && grid.resident.len() < grid.most_resident() {
            if self.share(grid)? {
                progress = true;
                continue;
            }
            match grid.shuffled(grid.next) {
                index if grid.launched.leader(index) == index => {
                    progress |= self.advance_cluster(grid, index)?
                }
                index => grid.note_started(index),
            }
        }
        Ok(progress)
    }
}

impl Grid {
    /// Runs what is in `scope`, blocks in order. A block that `scope` names starts if it has not.
    ///
    /// When lanes are about to execute a trapped instruction, `stop` says which of them want to
    /// stop; if any does, their warp is held. A fault holds its warp too. The block's other warps in
    /// scope run until they are held, wait or exit, and the outcome is `Stopped`.
    ///
    /// A held warp is released when it is next in scope. It executes that instruction without
    /// trapping or faulting again: a bad access is skipped, and a fatal fault takes effect.
    /// `Finished` means that everything in scope has exited.
    ///
    /// In the past all warps move as they did, `scope` says only which are asked, and a stop is at once.
    ///
    /// `helpers` make a long run of the whole grid quicker, and change nothing else.
    pub fn debug(
        &mut self,
        memory: &mut Memory,
        scope: Scope,
        traps: &Traps,
        (stop, helpers): (Stop, Option<Helpers>),
        interrupt: &AtomicBool,
    ) -> Outcome {
        let (block, warp) = match scope {
            Scope::Grid => (None, None),
            Scope::Block(block) => (Some(block), None),
            Scope::Warp { block, warp } => (Some(block), Some(warp)),
        };
        if self.is_in_past()
            && let Some(outcome) =
                self.debug_past(memory, block, &mut Debugging::new(&traps.0, stop, warp), interrupt)
        {
            return outcome;
        }
        let mut history = std::mem::take(&mut self.history);
        let debugging = Debugging { history: Some(&mut history), ..Debugging::new(&traps.0, stop, warp) };
        let mut stepper = Stepper {
            memory,
            regions: Default::default(),
            interrupt,
            debugging,
            spare: None,
            helpers,
            is_sharing: false,
        };
        let outcome = self.in_rounds(interrupt, |grid| {
            let Some(index) = block else { return stepper.round(grid) };
            stepper.advance(grid, index)?;
            let over = grid.block(index).is_none_or(|block| warp.is_some_and(|warp| block.has_exited(warp)));
            Err(if over { Outcome::Finished } else { Outcome::Stalled })
        });
        self.history = history;

        outcome
    }

    /// Lets [`Grid::debug`] use the executor, which must know the traps. `so_far` instructions have run with no stop.
    pub fn hurry(&mut self, so_far: u64) {
        let (history, native) = (&mut self.history, self.launched.kernel.options.native);
        history.is_hurried = native != Native::Never && !self.launched.kernel.needs_cluster;
        (history.is_eager, history.ticks) = (native == Native::Always || so_far >= WORTH_HURRYING, 0);
    }

    /// Ends that, and tells about how many instructions have run meanwhile.
    pub fn slow_down(&mut self) -> u64 {
        self.history.is_hurried = false;
        std::mem::take(&mut self.history.ticks)
    }

    /// The block's held warps, in order.
    pub fn held(&self, block: u64) -> Vec<Held> {
        self.block(block).map(|block| block.held()).unwrap_or_default()
    }

    /// A block outside the grid counts as finished.
    pub fn block_state(&self, block: u64) -> BlockState {
        let position = self.shuffled(self.launched.leader(block));
        if self.block(block).is_some() {
            BlockState::Resident
        } else if (self.next..self.launch().grid.count()).contains(&position)
            && !self.early.contains(&position)
        {
            BlockState::NotStarted
        } else {
            BlockState::Finished
        }
    }

    /// All blocks in order, as runs in one state. A resident block is a run of its own.
    pub fn block_runs(&self) -> Vec<(std::ops::Range<u64>, BlockState)> {
        let (count, group) = (self.launch().grid.count(), super::shuffle::GROUP);
        let near_next =
            self.next.saturating_sub(group)..self.next + group + self.launched.members(0).last().unwrap_or(0);
        let early = self.early.iter().flat_map(|&position| self.launched.members(self.shuffled(position)));
        let odd = near_next.chain(early).chain(self.resident_blocks());
        let mut edges: Vec<u64> = odd.flat_map(|block| [block, block + 1]).chain([0]).collect();
        edges.retain(|&edge| edge < count);
        edges.sort_unstable();
        edges.dedup_by_key(|&mut edge| match self.block_state(edge) {
            BlockState::Resident => Err(edge),
            state => Ok(state),
        });
        let ends = edges.iter().skip(1).chain([&count]);
        edges.iter().zip(ends).map(|(&start, &end)| (start..end, self.block_state(start))).collect()
    }

    /// The blocks that have started and not finished, in order.
    pub fn resident_blocks(&self) -> Vec<u64> {
        let blocks = self.resident.values().flat_map(|cluster| cluster.live_members());
        let mut indexes: Vec<u64> = blocks.map(Block::index).collect();
        indexes.sort_unstable();
        indexes
    }

    /// `None` unless the block is resident. `thread` is a linear index in the block.
    pub fn thread<'a>(&'a self, memory: &'a Memory, block: u64, thread: u32) -> Option<ThreadView<'a>> {
        self.block(block)?.thread(&self.launched, memory, thread)
    }

    /// Takes in a block that hasn't finished. `Ok` tells whether it made progress.
    pub(super) fn keep(
        &mut self,
        block: Box<Block>,
        end: BlockEnd,
        interrupt: &AtomicBool,
    ) -> Result<bool, Outcome> {
        let result = match end {
            BlockEnd::Failed(fault) => Err(Outcome::Failed(self.failure.insert(fault).clone())),
            BlockEnd::Spinning { again } => Ok(!again),
            _ if !block.held().is_empty() => Err(Outcome::Stopped { block: block.index() }),
            _ if interrupt.load(SeqCst) => Err(Outcome::Interrupted),
            _ => Ok(true),
        };
        self.resident.insert(self.launched.leader(block.index()), block);
        result
    }
}
