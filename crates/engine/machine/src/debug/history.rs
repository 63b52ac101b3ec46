//! The record of a launch under a debugger, as stretches in each of which one block ran.

use std::collections::VecDeque;
use std::sync::Arc;

use memory::Memory;
use memory::journal::{Closed, Journal};
use memory::ledger::{Author, KernelToken, LaunchRecord};

use crate::block::Block;
use crate::debug::trace::{Moment, Trace, Turn, Watches};
use crate::launched::Launched;
use crate::runner::Context;

/// Beyond this the oldest stretches are forgotten.
const MOST_BYTES: usize = 512 << 20;
const MOST_BYTES_APART: usize = 32 << 20;
/// Machine code and the other workers start once this many instructions have run with no stop.
pub(crate) const WORTH_HURRYING: u64 = 1 << 16;

pub(crate) struct Stretch {
    /// `None` for an assignment by the debugger.
    pub block: Option<u64>,
    pub starts_block: bool,
    /// The block on the side of the stretch that the grid is not on: before it, or after once it is undone.
    pub other_side: Option<Box<Block>>,
    pub turns: Vec<Turn>,
    pub ticks: u64,
    pub journal: Closed,
    /// How many deeds the ledger had before it.
    pub deeds: u64,
    weight: usize,
}

/// A place inside the first stretch that is undone. The grid has a copy of its block, replayed to there.
pub(crate) struct Cursor {
    pub origin: Option<Box<Block>>,
    pub turn: usize,
    pub tick: u64,
    pub journal: Journal,
}

#[derive(Default)]
pub(crate) struct History {
    pub(crate) stretches: VecDeque<Stretch>,
    /// How many came before those.
    pub(crate) forgotten: u64,
    /// How many of the last stretches are undone. Without any, the grid is in the present.
    pub(crate) undone: usize,
    pub(crate) cursor: Option<Cursor>,
    /// A block, and those of its warps that were shown at the instruction that they rest at.
    pub(crate) shown: (u64, u32),
    pub(crate) watches: Option<Arc<Watches>>,
    weight: usize,
    is_apart: bool,
    /// How many deeds the ledger had after the last stretch.
    pub(crate) deeds: u64,
    pub(crate) author: Option<Author>,
    /// For the author, once there is one.
    token: Option<KernelToken>,
    /// Whether an executor may run the stretches from now on.
    pub(crate) is_hurried: bool,
    /// Whether it may from the first instruction.
    pub(crate) is_eager: bool,
    /// How many instructions have run since the last stop.
    pub(crate) ticks: u64,
    /// The block as it was before the stretch that is being recorded, unless it is new.
    snapshot: Option<Box<Block>>,
}

impl History {
    pub fn new(token: KernelToken) -> History {
        History { token: Some(token), ..History::default() }
    }

    /// For one block that runs beside others. Its stretches are added to the launch's history afterwards.
    pub fn apart(is_hurried: bool) -> History {
        History { is_apart: true, is_hurried, ..History::default() }
    }

    pub fn begin_stretch(&mut self, block: &mut Block, is_new: bool) {
        self.snapshot = (!is_new).then(|| Box::new(block.clone()));
        let now = Moment { stretch: self.forgotten + self.stretches.len() as u64, tick: 0 };
        *block.trace() = Trace::new(now, self.watches.clone(), Journal::default());
        let is_long = self.is_apart || self.ticks >= WORTH_HURRYING || self.is_eager;
        let is_hurried =
            self.is_hurried && is_long && self.watches.as_ref().is_none_or(|it| it.are_of_stores());
        block.trace().is_hurried = is_hurried;
        block.data.has_stale_rows = is_hurried || block.data.has_stale_rows && !is_new;
    }

    pub fn end_stretch(&mut self, block: &mut Block, cx: &Context) {
        let trace = std::mem::take(block.trace());
        let (other_side, turns) = (self.snapshot.take(), trace.turns);
        self.ticks += trace.now.tick;
        if !turns.is_empty() || other_side.is_none() {
            let stretch = Stretch {
                block: Some(block.index()),
                starts_block: other_side.is_none(),
                weight: other_side.as_ref().map_or(0, |block| block.weight()) + size_of_val(&turns[..]),
                other_side,
                turns,
                ticks: trace.now.tick,
                ..Stretch::of(trace.journal)
            };
            self.add(stretch, cx.launched, cx.memory);
        }
    }

    /// Adds one in which a block of the launch ran.
    pub(crate) fn add(&mut self, stretch: Stretch, launched: &Launched, memory: &Memory) {
        if self.is_apart {
            self.weight += stretch.weight + stretch.journal.weight();
            return self.stretches.push_back(stretch);
        }
        let launch = &launched.launch;
        let author = self.author.get_or_insert_with(|| {
            let kernel = self.token.take().expect("a grid's history has a token");
            Author::Launch(Arc::new(LaunchRecord {
                id: launch.id,
                kernel,
                grid: launch.grid,
                block: launch.block,
            }))
        });
        let author = author.clone();
        self.push(stretch, author, memory);
    }

    /// Whether a block that is recorded apart has run for so long that it should go on by itself.
    pub fn is_full(&self) -> bool {
        self.is_apart && self.weight > MOST_BYTES_APART
    }

    pub(crate) fn push(&mut self, mut stretch: Stretch, author: Author, memory: &Memory) {
        self.check(memory);
        stretch.deeds = self.deeds;
        stretch.weight += size_of::<Stretch>() + stretch.journal.weight();
        memory.note_deed(author, stretch.journal.stores.clone());
        self.weight += stretch.weight;
        self.stretches.push_back(stretch);
        let ledger = memory.ledger();
        self.deeds = ledger.count();
        while self
            .stretches
            .front()
            .is_some_and(|first| self.weight > MOST_BYTES || first.deeds < ledger.folded)
        {
            self.forget_first();
        }
    }

    /// What other launches and copies wrote while this one waited can't be undone, so history starts there.
    pub(crate) fn check(&mut self, memory: &Memory) {
        let count = memory.ledger().count();
        if std::mem::replace(&mut self.deeds, count) != count {
            self.forget_all();
        }
    }

    pub(crate) fn forget_all(&mut self) {
        (0..self.stretches.len()).for_each(|_| self.forget_first());
    }

    fn forget_first(&mut self) {
        self.weight -= self.stretches.pop_front().map_or(0, |first| first.weight);
        self.forgotten += 1;
    }

    /// The index of the first stretch that is undone.
    pub(crate) fn next(&self) -> usize {
        self.stretches.len() - self.undone
    }
}

impl Stretch {
    pub(crate) fn of(journal: Journal) -> Stretch {
        let (journal, turns) = (journal.close(), Vec::new());
        Stretch {
            block: None,
            starts_block: false,
            other_side: None,
            turns,
            ticks: 0,
            journal,
            deeds: 0,
            weight: 0,
        }
    }
}
