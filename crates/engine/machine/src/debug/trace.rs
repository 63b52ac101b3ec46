//! What a debugger learns of a block as it runs: how many instructions its warps have begun, what
//! they overwrite in global memory, and which watched bytes they touch.

use std::ops::Range;
use std::sync::Arc;

use ir::{Access, Address, CodeAddress, Space};
use memory::journal::Journal;

/// What [`crate::grid::Grid::debug`] asks about, besides its traps.
#[derive(Debug, Clone, Default)]
pub struct Watches {
    pub memory: Vec<Watched>,
    /// Warps, each with its block, that trap at every instruction.
    pub followed: Vec<(u64, u32)>,
}

impl Watches {
    /// Whether they need to hear only of stores to global memory.
    pub(crate) fn are_of_stores(&self) -> bool {
        let is_global = |watched: &Watched| !matches!(watched.address.space(), Space::Shared | Space::Local);
        self.followed.is_empty() && self.memory.iter().all(|watched| is_global(watched) && !watched.reads)
    }
}

#[derive(Debug, Clone)]
pub struct Watched {
    /// The caller's own.
    pub id: u32,
    pub address: Address,
    pub len: u64,
    pub reads: bool,
    pub writes: bool,
    /// Whose bytes they are, if they are shared or local.
    pub block: u64,
    pub thread: u32,
}

/// One instruction's access to watched bytes. Its warp traps at the next instruction.
#[derive(Debug, Clone)]
pub struct Touch {
    pub id: u32,
    /// Of the watched bytes, as the warp has it: they may be another block's.
    pub address: Address,
    pub access: Access,
    /// The instruction, then each call that led to it.
    pub stack: Vec<CodeAddress>,
    /// Just before the instruction.
    pub moment: Moment,
    /// Each lane, counted through both halves of a wave, with its part of the watched bytes.
    pub lanes: Vec<(usize, Range<usize>)>,
    pub before: Vec<u8>,
}

/// Instructions between snapshots of a block that runs on and on. A reverse step repeats about that many.
pub(crate) const LONGEST_STRETCH: u64 = 1 << 19;

/// One warp ran until the stretch had had `end` instructions.
#[derive(Debug, Clone, Copy)]
pub struct Turn {
    pub warp: u8,
    /// Whether it was stopped before an instruction, and did not give way of its own accord.
    pub(crate) was_cut: bool,
    pub(crate) end: u32,
}

pub struct Trace {
    /// `tick` counts the instructions begun in this stretch. Every one from `alarm` on traps.
    pub now: Moment,
    pub alarm: u64,
    pub sees_writes: bool,
    pub sees_reads: bool,
    pub watches: Option<Arc<Watches>>,
    pub touches: Vec<Touch>,
    pub journal: Journal,
    pub(crate) turns: Vec<Turn>,
    /// Whether the debugger wants nothing that an executor can't give.
    pub(crate) is_hurried: bool,
    /// The tick of the last write, and how many stores the journal had before it.
    pub(crate) last_write: (u64, usize),
    /// Its step.
    pub(crate) last_writer: ir::code::Pc,
}

impl Default for Trace {
    fn default() -> Trace {
        Trace {
            now: Moment::default(),
            alarm: u64::MAX,
            sees_writes: false,
            sees_reads: false,
            watches: None,
            touches: Vec::new(),
            journal: Journal::default(),
            turns: Vec::new(),
            is_hurried: false,
            last_write: (0, 0),
            last_writer: 0,
        }
    }
}

/// A trace belongs to one run of a block, so a copy of the block has none.
impl Clone for Trace {
    fn clone(&self) -> Trace {
        Trace::default()
    }
}

impl Trace {
    /// Counts the instruction that starts at `pc`, unless a debugger wants to stop there.
    #[inline(always)]
    pub(crate) fn pass_point(&mut self, traps: &[bool], pc: ir::code::Pc) -> bool {
        let passes = traps.get(pc as usize) != Some(&true) && self.now.tick < self.alarm;
        self.now.tick += u64::from(passes);
        passes
    }

    pub fn new(now: Moment, watches: Option<Arc<Watches>>, journal: Journal) -> Trace {
        let sees_reads = watches.iter().flat_map(|watches| &watches.memory).any(|watched| watched.reads);
        Trace { now, sees_writes: true, sees_reads, watches, journal, ..Trace::default() }
    }

    /// Whether an executor may run the block now. It must count instructions, have [`journal_store`] see each store
    /// to global memory, leave traps to the interpreter, and ask again after each step that the interpreter has run.
    ///
    /// [`journal_store`]: crate::debug::tracing::journal_store
    #[inline]
    pub fn allows_executor(&self) -> bool {
        self.is_hurried && self.now.tick < self.alarm
    }

    #[inline]
    pub fn end_turn(&mut self, warp: usize, was_cut: bool) {
        self.turns.push(Turn { warp: warp as u8, was_cut, end: self.now.tick as u32 });
    }

    pub fn journal(&mut self) -> Option<&mut Journal> {
        self.sees_writes.then_some(&mut self.journal)
    }

    pub fn follows(&self, block: u64, warp: usize) -> bool {
        self.watches.as_ref().is_some_and(|watches| watches.followed.contains(&(block, warp as u32)))
    }

    /// An instruction that loops has made its last write, whatever holds it next.
    pub fn keep_last_write(&mut self) {
        self.last_write = (0, 0);
    }

    /// The current instruction was held by a fault, so it has yet to happen.
    pub fn take_back(&mut self) {
        if self.last_write.0 == self.now.tick && self.now.tick > 0 {
            self.journal.truncate(std::mem::take(&mut self.last_write).1);
        }
        self.touches.clear();
    }
}

/// The time at which some warp is about to begin an instruction. Later ones are greater.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub(crate) stretch: u64,
    pub tick: u64,
}
