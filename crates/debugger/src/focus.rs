//! A thread of a launch, and the one that commands apply to.

use engine::{Dim3, Grid, Lanes, ThreadId, ThreadState, ThreadView, WARP_SIZE, WarpView};

use crate::link::{LaunchKey, Loan};

/// The thread that commands apply to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Focus {
    /// The launch's `%gridid`.
    pub grid: u64,
    pub device: u8,
    pub thread: ThreadId,
    pub grid_extent: Dim3,
    pub block_extent: Dim3,
    /// Within the block.
    pub warp: u32,
    pub lane: u32,
    /// How many lanes a warp or a wave has.
    pub width: u32,
    pub is_in_wave: bool,
}

impl Focus {
    pub fn warps_in_block(&self) -> u64 {
        self.block_extent.count().div_ceil(self.width.into())
    }

    /// A wave's number as a thread of ROCgdb's. The host is thread 1.
    pub fn wave_number(&self, block: u64, warp: u64) -> u64 {
        2 + block * self.warps_in_block() + warp
    }

    pub fn own_wave_number(&self) -> u64 {
        self.wave_number(self.grid_extent.index_of(self.thread.block), self.warp.into())
    }

    pub(crate) fn on(view: &ThreadView) -> Focus {
        let launch = view.launch();
        Focus {
            grid: launch.id,
            device: launch.device,
            thread: view.id(),
            grid_extent: launch.grid,
            block_extent: launch.block,
            warp: view.index() / view.width(),
            lane: view.index() % view.width(),
            width: view.width(),
            is_in_wave: view.is_in_wave(),
        }
    }
}

/// A thread, by its block's linear index and its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Thread {
    pub block: u64,
    pub index: u32,
    /// Of its warp.
    pub width: u32,
}

impl Thread {
    /// The first of any launch.
    pub const FIRST: Thread = Thread { block: 0, index: 0, width: WARP_SIZE };

    pub fn new(grid: &Grid, block: u64, index: u32) -> Thread {
        Thread { block, index, width: grid.kernel().wave_size.unwrap_or(WARP_SIZE) }
    }

    pub fn of(view: &ThreadView) -> Thread {
        Thread {
            block: view.launch().grid.index_of(view.id().block),
            index: view.index(),
            width: view.width(),
        }
    }

    pub fn in_warp(grid: &Grid, block: u64, warp: u32, lane: usize) -> Thread {
        let first = Thread::new(grid, block, 0);
        Thread { index: warp * first.width + lane as u32, ..first }
    }

    pub fn warp(self) -> u32 {
        self.index / self.width
    }

    pub fn lane(self) -> usize {
        (self.index % self.width) as usize
    }

    pub fn mask(self) -> Lanes {
        Lanes::only(self.lane())
    }

    /// `None` once it has exited, and before its block starts.
    pub fn view(self, loan: &Loan) -> Option<ThreadView<'_>> {
        loan.grid
            .thread(&loan.memory, self.block, self.index)
            .filter(|view| view.state() != ThreadState::Exited)
    }

    pub fn is_in(self, warp: &WarpView) -> bool {
        (warp.block(), warp.warp()) == (self.block, self.warp())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Focused {
    pub launch: LaunchKey,
    pub thread: Thread,
    /// The deepest level of inlining that the thread has entered; `None` for all.
    pub level: Option<usize>,
    pub selected_frame: usize,
}

impl Focused {
    /// `None` if another launch is lent, or the thread has exited.
    pub fn view(self, loan: &Loan) -> Option<ThreadView<'_>> {
        self.thread.view(loan).filter(|_| loan.key() == self.launch)
    }
}
