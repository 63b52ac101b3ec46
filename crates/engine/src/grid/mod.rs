//! One launch in progress.

mod debug;
mod round;
mod workers;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use debug::{BlockState, Scope};
pub use workers::Workers;

use crate::exec::{Block, Launched};
use crate::fault::Log;
use crate::{Address, Dim3, Fault, Kernel, Memory, Output};

#[derive(Debug, Clone)]
pub struct Launch {
    pub grid: Dim3,
    pub block: Dim3,
    pub dynamic_shared: u32,
    /// Laid out as `Kernel::parameters` says.
    pub arguments: Vec<u8>,
    /// For a cooperative launch, a zeroed allocation of 64 bytes or more for the grid barrier.
    pub cooperative: Option<Address>,
    /// `%gridid`
    pub id: u64,
}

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
    /// The blocks that have started and not finished.
    resident: BTreeMap<u64, Box<Block>>,
    /// All blocks before this one have started, and so have those in `early`.
    next: u64,
    early: BTreeSet<u64>,
    log: Log,
    failure: Option<Box<Fault>>,
}

impl Grid {
    /// The caller has checked the extents: none is 0, and a block has at most 1024 threads.
    pub fn new(kernel: Arc<Kernel>, launch: Launch) -> Grid {
        assert!((1..=1024).contains(&launch.block.count()) && launch.grid.count() > 0);
        let (resident, early, log) = Default::default();
        Grid { launched: Launched::new(kernel, launch), resident, next: 0, early, log, failure: None }
    }

    pub fn kernel(&self) -> &Arc<Kernel> {
        &self.launched.kernel
    }

    pub fn launch(&self) -> &Launch {
        &self.launched.launch
    }

    pub fn run(&mut self, memory: &mut Memory, workers: &Workers, interrupt: &AtomicBool) -> Outcome {
        self.in_rounds(interrupt, |grid| Ok(round::run(grid, memory, workers, interrupt)))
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

    /// How many blocks may wait at once before no more are started, as on a real device.
    fn most_resident(&self) -> usize {
        let each = (64 / self.launch().block.count().div_ceil(32)).min(32);
        if self.launch().cooperative.is_some() {
            usize::MAX
        } else {
            each as usize * crate::lower::PROCESSORS as usize
        }
    }

    /// The faults since the last call.
    pub fn take_faults(&mut self) -> Vec<Fault> {
        std::mem::take(&mut self.log.faults)
    }

    pub fn take_output(&mut self) -> Output {
        std::mem::take(&mut self.log.output)
    }
}
