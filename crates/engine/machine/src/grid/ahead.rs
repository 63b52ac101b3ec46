//! Under a debugger, runs a long launch's blocks on all workers, and stops just where one worker would.
//!
//! A block that wants to stop waits for the earlier ones. If one of those has stopped, it runs on to its end, and
//! its stores are undone. The observers can't forget it, so when its turn comes it runs again without them.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use ir::{Kind, LaneMask, Space};
use memory::{Memory, lock};

use super::{Grid, Outcome, Workers};
use crate::block::Block;
use crate::debug::history::{History, Stretch};
use crate::debug::view::WarpView;
use crate::fault::{FaultKind, Log};
use crate::launched::{Launched, RegionCache};
use crate::plugins::Plugins;
use crate::runner::{Context, Schedule};
use crate::turns::{BlockEnd, Debugging};

/// Their histories are held apart until all have ended.
const BATCH: u64 = 1024;
const MOST_BYTES: usize = 64 << 20;
/// A later block holds a stop up for only so long. Then it is left where it is.
const LONGEST_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Helpers<'a> {
    pub workers: &'a Workers,
    /// Stands for `stop` on any thread. Its answer counts only for the block that the outcome names.
    pub test: &'a (dyn Fn(&WarpView<'_>) -> LaneMask + Sync),
}

struct Batch<'a> {
    launched: &'a Launched,
    plugins: &'a dyn Plugins,
    memory: &'a Memory,
    traps: &'a [bool],
    test: &'a (dyn Fn(&WarpView<'_>) -> LaneMask + Sync),
    interrupt: &'a AtomicBool,
    is_hurried: bool,
    blocks: Vec<u64>,
    claimed: AtomicUsize,
    /// Of the journals so far.
    weight: AtomicUsize,
    /// The first place whose block has ended without finishing.
    first_stop: AtomicUsize,
    ended: Vec<AtomicBool>,
    results: Vec<Mutex<Option<Ran>>>,
}

struct Ran {
    stretches: Vec<Stretch>,
    log: Log,
    end: BlockEnd,
    /// Unless it has finished.
    block: Option<Box<Block>>,
    /// Whether it has gone past a place where it would have stopped.
    has_overrun: bool,
}

/// Lets the later blocks go on, after a panic too.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// One worker's.
struct Patience<'a> {
    batch: &'a Batch<'a>,
    place: Cell<usize>,
    /// When it saw that an earlier block had stopped.
    since: Cell<Option<Instant>>,
}

impl Schedule for Patience<'_> {
    fn take_turn(&self) -> bool {
        true
    }

    fn should_suspend(&self) -> bool {
        if self.since.get().is_none() && self.batch.first_stop.load(SeqCst) < self.place.get() {
            self.since.set(Some(Instant::now()));
        }
        self.batch.interrupt.load(SeqCst)
            || self.since.get().is_some_and(|since| since.elapsed() > LONGEST_DELAY)
    }
}

impl Batch<'_> {
    fn work(&self) {
        let (mut regions, mut spare) = (RegionCache::new(), None);
        let schedule = &Patience { batch: self, place: Cell::new(0), since: Cell::new(None) };
        let cx =
            &mut Context { launched: self.launched, memory: self.memory, regions: &mut regions, schedule };
        while self.first_stop.load(SeqCst) == usize::MAX
            && self.weight.load(SeqCst) < MOST_BYTES
            && let place = self.claimed.fetch_add(1, SeqCst)
            && let Some(&index) = self.blocks.get(place)
        {
            schedule.place.set(place);
            let _ending = Ending(&self.ended[place]);
            let mut block = spare.take().unwrap_or_else(|| Box::new(Block::new(cx, self.plugins.observer())));
            block.start(self.launched, self.plugins, index);
            let mut ran = self.run(&mut block, cx, place);
            if matches!(ran.end, BlockEnd::Finished) {
                spare = Some(block);
            } else {
                self.first_stop.fetch_min(place, SeqCst);
                ran.block = Some(block);
            }
            self.weight.fetch_add(ran.stretches.iter().map(|it| it.journal.weight()).sum(), SeqCst);
            *lock(&self.results[place]) = Some(ran);
        }
    }

    fn run(&self, block: &mut Block, cx: &mut Context, place: usize) -> Ran {
        let (mut history, has_overrun) = (History::apart(self.is_hurried), Cell::new(false));
        let may_stop = || {
            has_overrun.set(!self.is_first(place));
            !has_overrun.get()
        };
        let stop = &mut |warp: &WarpView| {
            let lanes = if has_overrun.get() { LaneMask::NONE } else { (self.test)(warp) };
            if lanes.is_empty() || may_stop() { lanes } else { LaneMask::NONE }
        };
        history.begin_stretch(block, true);
        let mut debugging =
            Debugging { history: Some(&mut history), ..Debugging::new(self.traps, stop, None) };
        let end = loop {
            match block.run(cx, self.plugins, Some(&mut debugging)) {
                BlockEnd::Held if !may_stop() => {}
                end => break end,
            }
        };
        history.end_stretch(block, cx);
        let (stretches, log) = (history.stretches.into(), std::mem::take(block.log()));
        Ran { stretches, log, end, block: None, has_overrun: has_overrun.get() }
    }

    /// Waits until it is known whether all the earlier blocks finish.
    fn is_first(&self, place: usize) -> bool {
        for ended in &self.ended[..place] {
            while !ended.load(SeqCst) && self.first_stop.load(SeqCst) > place {
                std::thread::yield_now();
            }
        }
        self.first_stop.load(SeqCst) > place
    }
}

/// Whether two blocks have stored to one byte. The journals of blocks that ran at once can't tell in what order.
fn overlap<'a>(stretches: impl Iterator<Item = &'a Stretch>) -> bool {
    let mut spans: Vec<(u64, u64, Option<u64>)> = Vec::new();
    for stretch in stretches {
        for store in stretch.journal.stores.iter() {
            match spans.last_mut() {
                Some(last) if (last.1, last.2) == (store.address, stretch.block) => last.1 += store.len,
                _ => spans.push((store.address, store.address + store.len, stretch.block)),
            }
        }
    }
    spans.sort_unstable();
    let mut furthest = (0, None);
    spans.into_iter().any(|(start, end, block)| {
        let meets = start < furthest.0 && block != furthest.1;
        furthest = furthest.max((end, block));
        meets
    })
}

/// Whether its blocks are independent, going by its code and by the last of them.
pub(super) fn can_share(grid: &Grid, history: &History) -> bool {
    let kernel = grid.kernel();
    let may_be_global = |kind| matches!(kind, Kind::Atomic(it, _) if it.space != Space::Shared);
    let is_ordered = kernel.order_matters || kernel.keeps_time() || history.watches.is_some();
    let has_clusters = kernel.needs_cluster || grid.launch().cluster.is_some();
    let has_atomics = kernel.code.steps.iter().any(|step| may_be_global(step.kind));
    !(is_ordered
        || has_clusters
        || has_atomics
        || overlap(history.stretches.iter().rev().take(BATCH as usize)))
}

/// Runs some of the blocks that are next. `Ok` tells whether later ones may be shared out too.
pub(super) fn run_batch(
    grid: &mut Grid,
    (memory, history): (&mut Memory, &mut History),
    traps: &[bool],
    Helpers { workers, test }: Helpers,
    interrupt: &AtomicBool,
) -> Result<bool, Outcome> {
    let positions = grid.next..grid.launch().grid.count().min(grid.next + BATCH);
    let unstarted = positions.filter(|position| !grid.early.contains(position)).map(|it| grid.shuffled(it));
    let blocks = Vec::from_iter(unstarted.take_while(|index| !grid.checked.contains_key(index)));
    let batch = Batch {
        launched: &grid.launched,
        plugins: &*grid.plugins,
        memory,
        traps,
        test,
        interrupt,
        is_hurried: history.is_hurried,
        claimed: AtomicUsize::new(0),
        weight: AtomicUsize::new(0),
        first_stop: AtomicUsize::new(usize::MAX),
        ended: blocks.iter().map(|_| AtomicBool::new(false)).collect(),
        results: blocks.iter().map(|_| Mutex::new(None)).collect(),
        blocks,
    };
    workers.run(batch.blocks.len() as u64, |_, recruit| {
        recruit(workers.jobs().min(batch.blocks.len()));
        batch.work();
    });

    let results = batch.results.iter().map(|result| lock(result).take());
    let all =
        Vec::from_iter(batch.blocks.iter().zip(results).filter_map(|(&index, ran)| Some((index, ran?))));
    let overlaps = overlap(all.iter().flat_map(|(_, ran)| &ran.stretches));
    let mut outcome = None;
    for (index, mut ran) in all {
        if outcome.is_some()
            && (ran.has_overrun || matches!(ran.end, BlockEnd::Finished | BlockEnd::Failed(_)))
        {
            ran.stretches.iter_mut().rev().for_each(|stretch| stretch.journal.undo(memory));
            // Any other fault comes again.
            let mut hazards = ran.log.take_faults();
            hazards.retain(|fault| matches!(fault.kind, FaultKind::Hazard(_)));
            grid.checked.insert(index, hazards);
            continue;
        }
        grid.note_started(index);
        ran.stretches.into_iter().for_each(|stretch| history.add(stretch, &grid.launched, memory));
        grid.log.absorb(&mut ran.log);
        if let Some(block) = ran.block {
            outcome.get_or_insert(grid.keep(block, ran.end, interrupt));
        }
    }
    if overlaps {
        history.forget_all();
    }
    outcome.map_or(Ok(!overlaps), |outcome| outcome.map(|_| false))
}
