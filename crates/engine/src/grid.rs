//! One launch in progress: the machine's grid, with its kernel and its analyses.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use analyses::{LaunchAnalyses, Touched, Trace};
use ir::{Address, CodeAddress, LaneMask, ThreadId, Traps};
use machine::debug::view;
use machine::grid::{self, Diverged, Outcome, Scope, Workers};
use machine::launch::Launch;
use memory::{Memory, Miss, ledger};

use crate::kernel::Kernel;
use crate::lanes::Lanes;
use crate::plugins::AnalysesAndJit;
use crate::views::{ThreadView, WarpView, is_vector, split_lane};

type Stop<'a> = &'a mut dyn FnMut(&WarpView<'_>) -> Lanes;

pub struct Grid {
    grid: grid::Grid,
    kernel: Arc<Kernel>,
    analyses: Option<Arc<LaunchAnalyses>>,
    footprint: Vec<Touched>,
}

impl Deref for Grid {
    type Target = grid::Grid;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.grid
    }
}

impl DerefMut for Grid {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.grid
    }
}

impl Grid {
    /// The caller has checked the extents: none is 0, and a block has at most 1024 threads.
    pub fn new(kernel: Arc<Kernel>, mut launch: Launch) -> Grid {
        let kernel = kernel.prepare(&mut launch);
        let analyses = LaunchAnalyses::new(&kernel.analyses, &kernel, &launch);
        let plugins = Box::new(AnalysesAndJit { kernel: kernel.clone(), analyses: analyses.clone() });
        let grid = grid::Grid::new(kernel.ir().clone(), launch, plugins, kernel.clone());
        Grid { grid, kernel, analyses, footprint: Vec::new() }
    }

    pub fn kernel(&self) -> &Arc<Kernel> {
        &self.kernel
    }

    pub fn run(&mut self, memory: &mut Memory, workers: &Workers, interrupt: &AtomicBool) -> Outcome {
        self.analyses.iter().for_each(|analyses| analyses.prove(self.grid.launched(), memory));
        let outcome = self.grid.run(memory, workers, interrupt);
        self.retire_if_over();
        outcome
    }

    /// See [`grid::Grid::debug`].
    pub fn debug(
        &mut self,
        memory: &mut Memory,
        scope: Scope,
        traps: &Traps,
        (stop, helpers): (Stop, Option<Helpers>),
        interrupt: &AtomicBool,
    ) -> Outcome {
        // A wave stops as a whole.
        let held = |lanes: Lanes| match self.kernel.wave_size {
            Some(_) if !lanes.is_empty() => LaneMask::ALL,
            _ => lanes.half(0),
        };
        let stop = &mut |&warp: &view::WarpView| held(stop(&WarpView { warp, kernel: &self.kernel }));
        let test = |&warp: &view::WarpView| {
            helpers.map_or(LaneMask::NONE, |it| held((it.test)(&WarpView { warp, kernel: &self.kernel })))
        };
        let helpers = helpers.map(|Helpers { workers, .. }| grid::Helpers { workers, test: &test });
        let outcome = self.grid.debug(memory, scope, traps, (stop, helpers), interrupt);
        self.retire_if_over();
        outcome
    }

    /// Lets [`Grid::debug`] run machine code, with no other traps than these, until [`grid::Grid::slow_down`].
    /// Meanwhile `stop` can read only the registers of variables, and those that the code has yet to read.
    pub fn hurry(&mut self, traps: &Traps, so_far: u64) {
        self.kernel.jit.set_traps(traps);
        self.grid.hurry(so_far);
    }

    /// See [`grid::Grid::rewind`].
    pub fn rewind(
        &mut self,
        memory: &mut Memory,
        reach: (Scope, u64),
        traps: &Traps,
        visit: &mut dyn FnMut(&WarpView<'_>),
    ) -> Result<bool, Diverged> {
        self.grid.rewind(memory, reach, traps, &mut |&warp| visit(&WarpView { warp, kernel: &self.kernel }))
    }

    fn retire_if_over(&mut self) {
        if let Some(analyses) = &self.analyses {
            self.grid.count_again(std::mem::take(&mut memory::lock(&analyses.repeats)));
        }
        if let Some(analyses) = self.analyses.as_ref().filter(|_| self.grid.is_over()) {
            self.footprint.extend(analyses.retire(self.grid.launched()));
        }
    }

    /// Whether it was shown, before it ran, that only its bounds needed checking.
    pub fn is_proved(&self) -> bool {
        self.analyses.as_ref().is_some_and(|it| it.is_needless())
    }

    /// With `Launch::keep_footprint`, what the launch did to global memory, once it is over.
    pub fn take_footprint(&mut self) -> Vec<Touched> {
        std::mem::take(&mut self.footprint)
    }

    /// With `Launch::may_meet_others`, the order of those accesses, if the kernel signals and the launch is not huge.
    pub fn take_trace(&mut self) -> Option<Trace> {
        self.analyses.as_ref()?.take_trace(self.grid.launched())
    }

    /// Whether a thread has let dependent launches start before it waited for its own launch's dependencies.
    pub fn triggers_early(&self) -> bool {
        self.analyses.as_ref().is_some_and(|it| it.triggers_early.load(std::sync::atomic::Ordering::Relaxed))
    }

    /// `None` unless the block is resident. `thread` is a linear index in the block.
    pub fn thread<'a>(&'a self, memory: &'a Memory, block: u64, thread: u32) -> Option<ThreadView<'a>> {
        Some(ThreadView { thread: self.grid.thread(memory, block, thread)?, kernel: &self.kernel })
    }

    /// `None` if there is no such thread now, or the grid is in the past.
    pub fn edit<'a>(&'a mut self, memory: &'a mut Memory, block: u64, thread: u32) -> Option<ThreadEdit<'a>> {
        Some(ThreadEdit { edit: self.grid.edit(memory, block, thread)?, kernel: &self.kernel })
    }

    /// Who last wrote any of these bytes of global or constant memory, as of the grid's moment.
    pub fn last_writer(&self, memory: &Memory, address: Address, len: u64) -> Option<Writer> {
        Some(match self.grid.last_writer(memory, address, len)? {
            ledger::Writer::Thread { launch, kernel, thread, stack } => {
                let kernel: Arc<Kernel> =
                    kernel.downcast().expect("`Grid::new` gives the kernel as its token");
                let stack = stack.into_iter().map(|pc| kernel.code.point(pc)).collect();
                Writer::Thread { launch, kernel, thread, stack }
            }
            ledger::Writer::Host(token) => Writer::Host(token),
            ledger::Writer::Debugger => Writer::Debugger,
            ledger::Writer::Forgotten => Writer::Forgotten,
        })
    }
}

/// See [`grid::Helpers`].
#[derive(Clone, Copy)]
pub struct Helpers<'a> {
    pub workers: &'a Workers,
    pub test: &'a (dyn Fn(&WarpView<'_>) -> Lanes + Sync),
}

#[derive(Clone)]
pub enum Writer {
    /// `launch` is its `%gridid`. `stack` has the instruction, then the nearest few calls.
    Thread {
        launch: u64,
        kernel: Arc<Kernel>,
        thread: ThreadId,
        stack: Vec<CodeAddress>,
    },
    /// The token given to [`Memory::note_host_write`].
    Host(u64),
    Debugger,
    Forgotten,
}

/// One thread of a resident block, in the present.
pub struct ThreadEdit<'a> {
    edit: grid::ThreadEdit<'a>,
    kernel: &'a Kernel,
}

impl<'a> Deref for ThreadEdit<'a> {
    type Target = grid::ThreadEdit<'a>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.edit
    }
}

impl<'a> DerefMut for ThreadEdit<'a> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.edit
    }
}

impl ThreadEdit<'_> {
    /// Does nothing to a register that no instruction uses.
    pub fn set_register(&mut self, frame: usize, name: &str, bits: u64) {
        let (name, (half, lane)) = split_lane(name, self.seat());
        let is_scalar = self.kernel.amd().is_some() && !is_vector(name);
        let lanes = if is_scalar { LaneMask::ALL } else { LaneMask::only(lane) };
        self.edit.write_register((frame, lanes), |pc| self.kernel.register(pc, name, half), bits);
    }

    /// Whether [`ThreadEdit::write`] would succeed.
    pub fn check(&self, address: Address, len: usize) -> Result<(), Miss> {
        self.edit.check(self.kernel.resolve(self.seat().0, address), len)
    }

    pub fn write(&mut self, address: Address, bytes: &[u8]) -> Result<(), Miss> {
        self.edit.write(self.kernel.resolve(self.edit.seat().0, address), bytes)
    }
}
