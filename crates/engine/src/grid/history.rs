//! The record of a launch under a debugger, as stretches in each of which one block ran.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Grid;
use crate::exec::{Block, Context, Trace, Turn};
use crate::memory::journal::{Closed, Journal, Store};
use crate::memory::ledger::{Author, LaunchRecord};
use crate::{Address, Memory, Watches, Writer};

/// Beyond this the oldest stretches are forgotten.
const MOST_BYTES: usize = 512 << 20;

/// The time at which some warp is about to begin an instruction. Later ones are greater.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub(crate) stretch: u64,
    pub(crate) tick: u64,
}

pub(super) struct Stretch {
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
pub(super) struct Cursor {
    pub origin: Option<Box<Block>>,
    pub turn: usize,
    pub tick: u64,
    pub journal: Journal,
}

#[derive(Default)]
pub(crate) struct History {
    pub(super) stretches: VecDeque<Stretch>,
    /// How many came before those.
    pub(super) forgotten: u64,
    /// How many of the last stretches are undone. Without any, the grid is in the present.
    pub(super) undone: usize,
    pub(super) cursor: Option<Cursor>,
    /// A block, and those of its warps that were shown at the instruction that they rest at.
    pub(super) shown: (u64, u32),
    pub(super) watches: Option<Arc<Watches>>,
    weight: usize,
    /// How many deeds the ledger had after the last stretch.
    deeds: u64,
    author: Option<Author>,
    /// The stretch being recorded: the block as it was unless it is new, and the turns so far.
    snapshot: Option<Box<Block>>,
    turns: Vec<Turn>,
}

impl History {
    pub fn begin_stretch(&mut self, block: &mut Block, is_new: bool) {
        self.snapshot = (!is_new).then(|| block.snapshot());
        let now = Moment { stretch: self.forgotten + self.stretches.len() as u64, tick: 0 };
        *block.trace() = Trace::new(now, self.watches.clone(), Journal::default());
    }

    pub fn note_turn(&mut self, turn: Turn) {
        self.turns.push(turn);
    }

    pub fn end_stretch(&mut self, block: &mut Block, cx: &Context) {
        let (trace, launch) = (std::mem::take(block.trace()), &cx.launched.launch);
        let author = self.author.get_or_insert_with(|| {
            let kernel = cx.launched.kernel.clone();
            Author::Launch(Arc::new(LaunchRecord {
                id: launch.id,
                kernel,
                grid: launch.grid,
                block: launch.block,
            }))
        });
        let (author, other_side, turns) = (author.clone(), self.snapshot.take(), self.turns.to_vec());
        self.turns.clear();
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
            self.push(stretch, author, cx.memory);
        }
    }

    fn push(&mut self, mut stretch: Stretch, author: Author, memory: &Memory) {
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
    pub(super) fn check(&mut self, memory: &Memory) {
        let count = memory.ledger().count();
        if std::mem::replace(&mut self.deeds, count) != count {
            self.forget_all();
        }
    }

    pub(super) fn forget_all(&mut self) {
        (0..self.stretches.len()).for_each(|_| self.forget_first());
    }

    fn forget_first(&mut self) {
        self.weight -= self.stretches.pop_front().map_or(0, |first| first.weight);
        self.forgotten += 1;
    }

    /// The index of the first stretch that is undone.
    pub(super) fn next(&self) -> usize {
        self.stretches.len() - self.undone
    }
}

impl Stretch {
    fn of(journal: Journal) -> Stretch {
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

impl Grid {
    pub fn set_watches(&mut self, mut watches: Watches) {
        for watched in &mut watches.memory {
            (watched.block, watched.address) = self.launched.owner(watched.block, watched.address);
        }
        let is_empty = watches.memory.is_empty() && watches.followed.is_empty();
        self.history.watches = (!is_empty).then(|| Arc::new(watches));
    }

    /// Call this before the debugger itself writes global memory, which it may do only in the present.
    pub fn note_assignment(&mut self, memory: &Memory, address: Address, len: u64) {
        let (mut journal, store) = (Journal::default(), Store::plain(address, len));
        let region = memory.region(address).map(|region| crate::memory::Region { writable: true, ..region });
        if region.is_some_and(|region| journal.record(region, store)) {
            self.note_journal(memory, journal);
        }
    }

    /// Adds what the debugger has done to global memory.
    pub(super) fn note_journal(&mut self, memory: &Memory, journal: Journal) {
        assert!(!self.is_in_past());
        self.history.push(Stretch::of(journal), Author::Debugger, memory);
    }

    /// Who last wrote any of these bytes of global or constant memory, as of the grid's moment.
    pub fn last_writer(&self, memory: &Memory, address: Address, len: u64) -> Option<Writer> {
        let (history, range) = (&self.history, address.0..address.0.saturating_add(len));
        let own = history.cursor.as_ref().zip(history.author.as_ref());
        own.and_then(|(cursor, author)| author.last_of(&cursor.journal.stores, &range)).or_else(|| {
            memory
                .ledger()
                .writer(&range, history.stretches.get(history.next()).map_or(u64::MAX, |next| next.deeds))
        })
    }
}
