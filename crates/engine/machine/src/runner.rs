//! One warp in motion: its running path, the rows that it sees, and how it gives way.

use std::sync::atomic::{AtomicBool, Ordering};

use ir::Kind;
use ir::code::{Code, Pc};
use ir::simd::{Row, RowId};
use memory::Memory;

use crate::block::BlockData;
use crate::launched::{Launched, RegionCache};
use crate::warp::{Interruption, Path, Wait, Warp};

/// What a worker needs to run blocks.
pub struct Context<'a> {
    pub launched: &'a Launched,
    pub memory: &'a Memory,
    pub regions: &'a mut RegionCache,
    pub schedule: &'a dyn Schedule,
}

/// One warp in motion. The path that is running is out of the warp's list until it is parked.
pub struct Runner<'r, 'a> {
    pub cx: &'r mut Context<'a>,
    pub code: &'a Code,
    pub block: &'r mut BlockData,
    pub warp: &'r mut Warp,
    /// Empty unless a debugger has set some.
    pub traps: &'r [bool],
    pub path: Path,
    /// The nearest place ahead where other lanes of this call wait.
    pub meeting: Pc,
}

/// What follows a step.
pub enum Flow {
    Next,
    /// The path goes on from its new `pc`.
    Moved,
    /// The path is parked or gone, so another one is chosen.
    Switch,
    Pause(Pause),
}

/// Why a warp hands control back to its block.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    Exited,
    /// All its lanes wait at one barrier.
    Arrived,
    /// Its lanes wait for each other in different places.
    Stuck,
    /// It has had its share of time.
    Preempted,
    /// All that can run is waiting for memory to change; `outside` if another block may change it.
    Spinning {
        outside: bool,
    },
    /// It may not go on until the block is resumed.
    Suspended,
    /// This path is about to execute a trapped instruction.
    Trapped(Path),
    Held,
    Failed,
}

impl Runner<'_, '_> {
    #[inline(always)]
    pub fn row(&self, row: RowId) -> &Row {
        self.warp.stack.get(self.path.base, row)
    }

    /// Two rows' words in one lane.
    #[inline]
    pub fn wide(&self, rows: &[RowId], lane: usize) -> u64 {
        u64::from(self.row(rows[1]).0[lane]) << 32 | u64::from(self.row(rows[0]).0[lane])
    }

    #[inline(always)]
    pub fn set(&mut self, row: RowId, value: &Row) {
        self.warp.stack.frame(self.path.base).set(row, value, &self.warp.active);
    }

    /// Gives every active lane the same value, low word first.
    #[inline(always)]
    pub(crate) fn set_uniform(&mut self, rows: &[RowId], value: u64) {
        for (&row, word) in rows.iter().zip([value as u32, (value >> 32) as u32]) {
            self.set(row, &Row::splat(word));
        }
    }

    #[inline]
    pub(crate) fn set_lane(&mut self, rows: &[RowId], lane: usize, value: u128) {
        let mut frame = self.warp.stack.frame(self.path.base);
        for (index, &row) in rows.iter().enumerate() {
            frame.get_mut(row).0[lane] = (value >> (32 * index)) as u32;
        }
    }

    #[inline(always)]
    pub(crate) fn park(&mut self, wait: Wait) -> Flow {
        self.warp.put(Path { wait, ..self.path });
        Flow::Switch
    }

    pub fn pause(&mut self, pause: Pause) -> Flow {
        if matches!(pause, Pause::Trapped(_) | Pause::Held) {
            let start =
                self.code.steps[..=self.path.pc as usize].iter().rposition(|step| step.kind == Kind::Point);
            let point = start.map_or(self.path.pc, |start| start as Pc);
            self.warp.interrupted = Some(Interruption { point, meeting: self.meeting });
            self.warp.paths.push(Path { wait: Wait::Nothing, ..self.path });
        } else {
            self.park(Wait::Nothing);
        }
        Flow::Pause(pause)
    }
}

/// The grid's side of running a block.
pub trait Schedule {
    /// Waits until no earlier block is running. If this fails, the block must be suspended.
    fn take_turn(&self) -> bool;
    /// Asked each time that a warp pauses.
    fn should_suspend(&self) -> bool;
    /// The running block has finished with nothing to report. Gives a new one to run in its place, if the
    /// grid would start that next.
    fn next_block(&self) -> Option<u64> {
        None
    }
}

/// Has no other block to wait for.
pub(crate) struct Alone<'a>(pub &'a AtomicBool);

impl Schedule for Alone<'_> {
    fn take_turn(&self) -> bool {
        true
    }

    fn should_suspend(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
