//! One pass over a grid's blocks on all workers, with the same results as on one.
//!
//! Blocks are taken in order: first those that were waiting, then new ones. Each runs until it ends
//! or waits for another. Before anything whose outcome depends on order (an atomic whose result is
//! used, a poll, adding to the log), a block waits for its turn: until no earlier block is running.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use memory::{Memory, lock};

use super::{Grid, Workers};
use crate::block::Block;
use crate::fault::{Fault, Log};
use crate::launched::{Launched, RegionCache};
use crate::plugins::Plugins;
use crate::runner::{Context, Schedule};
use crate::turns::BlockEnd;

/// Waking another thread costs about this much, so shorter launches run on one.
const WORTH_SHARING: Duration = Duration::from_micros(20);
const LARGEST_CLAIM: u64 = 64;
const IDLE: u64 = u64::MAX;

#[repr(align(128))]
struct OwnLine<T>(T);

struct Round<'a> {
    launched: &'a Launched,
    plugins: &'a dyn Plugins,
    memory: &'a Memory,
    interrupt: &'a AtomicBool,
    /// Positions in the round count these, then the new blocks from `first_new`.
    resumed: Vec<Mutex<Option<Box<Block>>>>,
    first_new: u64,
    started: &'a AtomicU64,
    early: &'a BTreeSet<u64>,
    positions: u64,
    /// Each new position has the block that follows the last one's.
    starts_in_order: bool,
    most_waiting: usize,
    claimed: OwnLine<AtomicU64>,
    /// For each worker, a position no later than that of the block it runs.
    running: Vec<OwnLine<AtomicU64>>,
    /// A block has failed.
    halted: AtomicBool,
    /// As many blocks wait as may.
    crowded: AtomicBool,
    results: OwnLine<Mutex<Results>>,
}

#[derive(Default)]
struct Results {
    log: Log,
    waiting: Vec<Block>,
    failure: Option<Box<Fault>>,
    progress: bool,
}

/// Tells whether any block made progress.
pub(super) fn run(grid: &mut Grid, memory: &Memory, workers: &Workers, interrupt: &AtomicBool) -> bool {
    let most_waiting = grid.most_resident();
    let resumed: Vec<_> =
        std::mem::take(&mut grid.resident).into_values().map(|block| Mutex::new(Some(block))).collect();
    let positions = resumed.len() as u64 + (grid.launch().grid.count() - grid.next);
    let round = Round {
        launched: &grid.launched,
        plugins: &*grid.plugins,
        memory,
        interrupt,
        resumed,
        first_new: grid.next,
        started: &grid.started,
        early: &grid.early,
        positions,
        starts_in_order: grid.early.is_empty()
            && grid.launched.checks.seed.is_none()
            && !(grid.launch().ends_only
                || grid.launched.kernel.needs_cluster
                || grid.launched.is_clustered()),
        most_waiting,
        claimed: OwnLine(AtomicU64::new(0)),
        running: (0..positions.min(workers.jobs() as u64)).map(|_| OwnLine(AtomicU64::new(IDLE))).collect(),
        halted: AtomicBool::new(false),
        crowded: AtomicBool::new(false),
        results: OwnLine(Mutex::default()),
    };
    workers.run(positions, |number, recruit| {
        let alone_since = Cell::new((number == 0 && round.running.len() > 1).then(Instant::now));
        Worker {
            round: &round,
            number,
            recruit,
            alone_since,
            position: Cell::new(0),
            claim_end: Cell::new(0),
            has_turn: Cell::new(false),
        }
        .work();
    });

    let mut results = std::mem::take(&mut *lock(&round.results.0));
    grid.next += round.claimed.0.load(SeqCst).min(positions).saturating_sub(round.resumed.len() as u64);
    let unclaimed = round.resumed.iter().filter_map(|block| lock(block).take());
    let waiting = results.waiting.into_iter().map(Box::new);
    grid.resident.extend(waiting.chain(unclaimed).map(|block| (block.index(), block)));
    grid.log.absorb(&mut results.log);
    grid.failure = results.failure;
    results.progress
}

struct Worker<'a> {
    round: &'a Round<'a>,
    number: usize,
    recruit: &'a dyn Fn(usize),
    /// Set while this is the only worker.
    alone_since: Cell<Option<Instant>>,
    position: Cell<u64>,
    claim_end: Cell<u64>,
    has_turn: Cell<bool>,
}

impl Drop for Worker<'_> {
    /// After a panic too, so that no other worker waits for this one for ever.
    fn drop(&mut self) {
        self.round.halted.fetch_or(std::thread::panicking(), SeqCst);
        self.round.running[self.number].0.store(IDLE, SeqCst);
    }
}

impl Worker<'_> {
    fn work(&self) {
        let round = self.round;
        let mut regions = RegionCache::new();
        let cx = &mut Context {
            launched: round.launched,
            memory: round.memory,
            regions: &mut regions,
            schedule: self,
        };
        let (mut spare, mut progress) = (None, false);
        round.running[self.number].0.store(0, SeqCst);
        while let Some(claim) = self.claim() {
            self.claim_end.set(claim.end);
            let mut next = claim.start;
            while next < claim.end {
                let position = next;
                self.move_to(position);
                next += 1;
                if self.number == 0 {
                    let new = position.saturating_sub(round.resumed.len() as u64);
                    round.started.store(round.first_new + new, Relaxed);
                }
                let Some(mut block) = self.block_at(position, cx, &mut spare) else { continue };
                let end =
                    if round.is_over() { BlockEnd::Suspended } else { block.run(cx, round.plugins, None) };
                next = self.position.get() + 1;
                progress |= next > position + 1
                    || !matches!(end, BlockEnd::Spinning { again: true } | BlockEnd::Suspended);
                spare = self.settle(block, end);
            }
        }
        lock(&round.results.0).progress |= progress;
    }

    #[inline]
    fn move_to(&self, position: u64) {
        self.round.running[self.number].0.store(position, std::sync::atomic::Ordering::Release);
        self.position.set(position);
        self.has_turn.set(false);
    }

    /// Blocks that take turns are claimed singly, or a worker would wait for all of another's claim.
    fn claim(&self) -> Option<std::ops::Range<u64>> {
        let round = self.round;
        if round.is_over() || round.crowded.load(Relaxed) {
            return None;
        }
        let left = round.positions.saturating_sub(round.claimed.0.load(Relaxed));
        let most = if round.launched.kernel.order_matters { 1 } else { LARGEST_CLAIM };
        let count = (left / (8 * round.running.len() as u64)).clamp(1, most);
        let first = round.claimed.0.fetch_add(count, SeqCst);
        (first < round.positions).then(|| first..round.positions.min(first + count))
    }

    fn block_at(
        &self,
        position: u64,
        cx: &mut Context,
        spare: &mut Option<Box<Block>>,
    ) -> Option<Box<Block>> {
        let round = self.round;
        let Some(new) = position.checked_sub(round.resumed.len() as u64) else {
            return lock(&round.resumed[position as usize]).take();
        };
        let index = Some(round.first_new + new).filter(|index| !round.early.contains(index))?;
        let launch = &round.launched.launch;
        let index = super::shuffled(round.launched.checks.seed, index, launch.grid.count());
        let is_left_out = launch.ends_only && index != 0 && index + 1 != launch.grid.count();
        if is_left_out || round.launched.leader(index) != index {
            return None;
        }
        let mut block = spare.take().unwrap_or_else(|| Box::new(Block::new(cx, round.plugins.observer())));
        block.start(round.launched, round.plugins, index);
        Some(block)
    }

    /// Records how a block's run ended. Returns the block if it can be used for another.
    fn settle(&self, mut block: Box<Block>, end: BlockEnd) -> Option<Box<Block>> {
        if matches!(end, BlockEnd::Finished) && block.log().is_empty() {
            return Some(block);
        }
        let round = self.round;
        self.wait_for_earlier_blocks();
        let mut results = lock(&round.results.0);
        // On one worker, no block after a failed one would have run.
        if results.failure.is_some() {
            return Some(block);
        }
        results.log.absorb(block.log());
        match end {
            BlockEnd::Finished => return Some(block),
            BlockEnd::Failed(fault) => {
                results.failure = Some(fault);
                round.halted.store(true, SeqCst);
            }
            BlockEnd::Spinning { .. } | BlockEnd::Suspended | BlockEnd::Held => {
                results.waiting.push(*block);
                round.crowded.fetch_or(results.waiting.len() >= round.most_waiting, SeqCst);
            }
        }
        None
    }

    fn wait_for_earlier_blocks(&self) {
        let position = self.position.get();
        for (_, other) in self.round.running.iter().enumerate().filter(|(number, _)| *number != self.number) {
            let mut tries = 0u32;
            while other.0.load(SeqCst) < position {
                tries = tries.saturating_add(1);
                match tries {
                    ..200 => std::hint::spin_loop(),
                    200..2000 => std::thread::yield_now(),
                    _ => std::thread::sleep(Duration::from_micros(50)),
                }
            }
        }
    }
}

impl Round<'_> {
    #[inline]
    fn is_over(&self) -> bool {
        self.halted.load(Relaxed) || self.interrupt.load(Relaxed)
    }
}

impl Schedule for Worker<'_> {
    fn take_turn(&self) -> bool {
        if !self.has_turn.get() {
            self.wait_for_earlier_blocks();
            self.has_turn.set(!self.round.is_over() && !self.round.crowded.load(SeqCst));
        }
        self.has_turn.get()
    }

    fn should_suspend(&self) -> bool {
        if self.alone_since.get().is_some_and(|since| since.elapsed() > WORTH_SHARING) {
            self.alone_since.set(None);
            (self.recruit)(self.round.running.len());
        }
        self.round.is_over()
    }

    fn next_block(&self) -> Option<u64> {
        let (round, position) = (self.round, self.position.get() + 1);
        let new = position.checked_sub(round.resumed.len() as u64)?;
        if !round.starts_in_order || position >= self.claim_end.get() || self.should_suspend() {
            return None;
        }
        self.move_to(position);
        Some(round.first_new + new)
    }
}
