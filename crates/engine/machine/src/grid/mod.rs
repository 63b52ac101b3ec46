//! One launch in progress.

mod ahead;
mod deadlock;
mod debug;
mod edit;
mod history;
mod past;
mod round;
mod shuffle;

mod workers;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ir::Kernel;
use memory::Memory;
use memory::ledger::KernelToken;

use crate::block::Block;
use crate::debug::history::History;
use crate::fault::{Fault, Log, Output};
use crate::launch::Launch;
use crate::launched::Launched;
use crate::plugins::Plugins;

pub use ahead::Helpers;
pub use debug::{BlockState, Scope};
pub use edit::ThreadEdit;

pub use past::{Arrival, Diverged};
pub use workers::Workers;

pub use shuffle::{mix, shuffled};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    Finished,
    /// The launch is over because of this fault, which `take_faults` also yields.
    Failed(Box<Fault>),
    /// Every thread in scope that could run is polling memory or waiting. Do other work, then call again.
    Stalled,
    /// The `interrupt` flag was set. Calling again goes on.
    Interrupted,
    /// Only from `debug`: warps of this block (a linear index) are held; see `Grid::held`.
    Stopped {
        block: u64,
    },
}

/// Blocks may seem to make progress while they really wait for the host or for another stream, so
/// the caller gets control back after this many rounds in any case.
const MOST_ROUNDS: usize = 64;

pub struct Grid {
    launched: Launched,
    plugins: Box<dyn Plugins>,
    /// The blocks that have started and not finished. A cluster is one entry, under `Launched::leader`.
    resident: BTreeMap<u64, Box<Block>>,
    /// The blocks at all positions before this one have started, and so have those in `early`.
    next: u64,
    early: BTreeSet<u64>,
    /// Digests of the whole state at the last stalls, the latest first.
    states: std::collections::VecDeque<u64>,

    started: Arc<std::sync::atomic::AtomicU64>,
    log: Log,
    failure: Option<Box<Fault>>,
    /// Empty unless a debugger runs the grid.
    history: History,
    /// The blocks that have been checked ahead of their turn, with what was found.
    checked: BTreeMap<u64, Vec<Fault>>,
}

impl Grid {
    /// The caller has checked the extents: none is 0, and a block has at most 1024 threads.
    /// `last_writer` names the kernel by `token`.
    pub fn new(kernel: Arc<Kernel>, launch: Launch, plugins: Box<dyn Plugins>, token: KernelToken) -> Grid {
        assert!((1..=1024).contains(&launch.block.count()) && launch.grid.count() > 0);
        let ((resident, early, log), history) = (Default::default(), History::new(token));
        Grid {
            launched: Launched::new(kernel, launch),
            plugins,
            resident,
            next: 0,
            states: Default::default(),

            started: Arc::default(),
            early,
            log,
            failure: None,
            history,
            checked: BTreeMap::new(),
        }
    }

    pub fn kernel(&self) -> &Arc<Kernel> {
        &self.launched.kernel
    }

    pub fn launch(&self) -> &Launch {
        &self.launched.launch
    }

    pub fn run(&mut self, memory: &mut Memory, workers: &Workers, interrupt: &AtomicBool) -> Outcome {
        if let Some(limit) = self.kernel().overdue.filter(|_| self.failure.is_none()) {
            self.time_out(limit);
        }
        self.launched.starts.launch.get_or_insert(memory.clock.latest());
        self.in_rounds(interrupt, |grid| Ok(round::run(grid, memory, workers, interrupt)))
    }

    fn block(&self, index: u64) -> Option<&Block> {
        self.resident.get(&self.launched.leader(index))?.live_members().find(|block| block.index() == index)
    }

    fn block_mut<'g>(
        resident: &'g mut BTreeMap<u64, Box<Block>>,
        launched: &Launched,
        index: u64,
    ) -> Option<&'g mut Block> {
        let cluster = resident.get_mut(&launched.leader(index))?;
        cluster.bring_forward(index);
        Some(cluster)
    }

    /// The block that starts at this position in the order, or the position of this block.
    fn shuffled(&self, position: u64) -> u64 {
        shuffled(self.launched.checks.seed, position, self.launch().grid.count())
    }

    /// A number that counts the blocks that have started, for another thread to show progress by.
    pub fn started_blocks(&self) -> Arc<std::sync::atomic::AtomicU64> {
        self.started.clone()
    }

    /// Repeats `round`, which tells whether it made progress, until there is an outcome.
    fn in_rounds(
        &mut self,
        interrupt: &AtomicBool,
        mut round: impl FnMut(&mut Grid) -> Result<bool, Outcome>,
    ) -> Outcome {
        let mut progress = true;
        for rounds in 0.. {
            if let Some(fault) = &self.failure {
                return Outcome::Failed(fault.clone());
            } else if self.resident.is_empty() && self.next == self.launch().grid.count() {
                return Outcome::Finished;
            } else if interrupt.load(Ordering::Relaxed) {
                return Outcome::Interrupted;
            } else if !progress || rounds == MOST_ROUNDS {
                break;
            }
            match round(self) {
                Ok(moved) => progress = moved,
                Err(outcome) => return outcome,
            }
        }
        Outcome::Stalled
    }

    fn note_started(&mut self, block: u64) {
        if self.shuffled(block) == self.next {
            self.next += 1;
        } else {
            self.early.insert(self.shuffled(block));
        }
        while self.early.remove(&self.next) {
            self.next += 1;
        }
    }

    /// How many blocks may wait at once before no more are started, as on a real device.
    fn most_resident(&self) -> usize {
        let each = (64 / self.launch().block.count().div_ceil(ir::WARP_SIZE.into())).min(32);
        if self.launch().cooperative.is_some() {
            usize::MAX
        } else {
            each as usize * ir::geometry::PROCESSORS as usize
        }
    }

    /// Adds the counts of faults that an observer has met again, and not reported.
    pub fn count_again(&mut self, faults: Vec<Fault>) {
        faults.into_iter().for_each(|fault| self.log.count_again(fault));
    }

    /// The faults since the last call.
    pub fn take_faults(&mut self) -> Vec<Fault> {
        self.log.take_faults()
    }

    /// What the launch has printed. It adds to whatever the caller puts here.
    pub fn output(&mut self) -> &mut Output {
        &mut self.log.output
    }

    pub fn take_output(&mut self) -> Output {
        std::mem::take(&mut self.log.output)
    }

    /// Whether it has failed, or all its blocks have finished.
    pub fn is_over(&self) -> bool {
        self.failure.is_some() || self.resident.is_empty() && self.next == self.launch().grid.count()
    }

    pub fn launched(&self) -> &Launched {
        &self.launched
    }
}
