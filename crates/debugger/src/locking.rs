//! `scheduler-locking`: which other threads may run, or stop the program, while the focused one moves.

use engine::{Outcome, Scope as Reach, ThreadState};

use crate::focus::Thread;
use crate::frame::modules_of;
use crate::launch::{Halt, KnownAccesses, Runner};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum SchedulerLocking {
    /// Warps that have to run during a step stop at breakpoints.
    Off,
    /// They pass them.
    #[default]
    Step,
    /// Only the focused thread's warp runs, even for `continue`.
    On,
    /// `Off`, but going backwards only the focused thread stops at breakpoints.
    Replay,
}

impl SchedulerLocking {
    pub(crate) fn locks_backwards(self, is_stepping: bool) -> bool {
        matches!(self, Self::On | Self::Replay) || self == Self::Step && is_stepping
    }

    pub(crate) fn lets_others_stop(self) -> bool {
        matches!(self, Self::Off | Self::Replay)
    }
}

impl Runner<'_> {
    /// Runs one thread's warp to a breakpoint or a new finding, or until it exits or waits at a barrier.
    pub fn run_alone(&mut self, thread: Thread) -> Halt {
        let kernel = self.loan.grid.kernel().clone();
        let modules = modules_of(kernel.program());
        let (armed, history) = (self.armed, self.history);
        let traps = kernel.traps(|point| armed.triggers.contains(point) || armed.logpoints.contains(point));
        let (mut halt, mut known) = (Halt::default(), KnownAccesses::new());
        while !halt.is_locked_out {
            let outcome =
                self.debug(Reach::Warp { block: thread.block, warp: thread.warp() }, &traps, |warp| {
                    halt.add(armed.triggers.test(&modules, warp, warp.active(), history))
                });
            match outcome {
                Outcome::Finished => halt.is_locked_out = true,
                Outcome::Stalled => halt.is_locked_out = self.is_waiting(thread),
                outcome if self.settle(outcome.clone(), &mut halt, &mut known) => break,
                _ => {}
            }
        }
        halt
    }

    /// Whether no lane of the thread's warp can go on by itself.
    pub fn is_waiting(&self, thread: Thread) -> bool {
        let first = thread.warp() * thread.width;
        let view = |index| self.loan.grid.thread(&self.loan.memory, thread.block, index);
        (first..first + thread.width).filter_map(view).all(|view| view.state() != ThreadState::Ready)
    }
}
