//! The scripts of a kernel, and a block's way through them.

use std::ops::Range;

use ir::LaneMask;
use machine::patterns::{Exemptions, Logged};
use rustc_hash::FxHashMap;

/// Two megabytes. Blocks whose accesses depend on their data would fill any room.
pub(super) const MOST_ENTRIES: usize = 1 << 17;

/// What an entry is if it is no access. A root has how many words are unset there, or `UNKNOWN`.
pub(super) const END: usize = 0;
pub(super) const ROOT: usize = 1;
/// It has the warp, and its lanes if it raised the warp's floor.
pub(super) const WARP_BARRIER: usize = 2;
/// It has the next root, and where the last block went from there.
pub(super) const BARRIER: usize = 3;
pub(super) const UNKNOWN: u32 = u32::MAX;

/// The first entries: barriers that stand for a block's start and for its return to the scripts, and the roots for
/// no set bytes and for all.
pub(super) const START: u32 = 0;
pub(super) const REJOIN: u32 = 1;
pub(super) const FRESH: u32 = 2;
pub(super) const ALL_SET: u32 = 3;

pub(super) const fn marker(kind: usize, place: u32, lanes: u32) -> Logged {
    Logged { key: kind, place, lanes: LaneMask(lanes) }
}

/// One worker's, for the launches of a kernel that have the same shared variables.
pub struct Scripts {
    pub(super) shared: Vec<(u32, u32)>,
    pub(super) entries: Vec<Logged>,
    /// Where a script goes on, from a place at which the entry is another than this.
    branches: FxHashMap<(u32, Logged), u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(super) enum State {
    /// The shadows are up to date.
    #[default]
    Off,
    /// The same, and the accesses since the last barrier are the start of a new script.
    Recording,
    Following,
}

/// Where a block is in the scripts.
#[derive(Default)]
pub struct Cursor {
    pub(super) scripts: Option<Box<Scripts>>,
    pub(super) state: State,
    pub(super) block: u64,
    /// The barrier that it last passed, and the next entry.
    barrier: u32,
    pub(super) at: u32,
    /// Where the stretch of entries that it is in starts, and whether going there was only a guess.
    pub(super) start: u32,
    is_guess: bool,
    /// The stretches before that one: first those whose stores the unset marks lack, then those since the barrier.
    pub(super) path: Vec<Range<u32>>,
    pub(super) since_barrier: usize,
    /// The marks are still another block's.
    pub(super) has_stale_marks: bool,
    /// The time at the barrier, and after each warp barrier since.
    pub(super) times: Vec<u32>,
}

impl Scripts {
    pub(super) fn new(shared: &[(u32, u32)]) -> Scripts {
        let entries = vec![
            marker(BARRIER, FRESH, FRESH),
            marker(BARRIER, ALL_SET, ALL_SET),
            marker(ROOT, UNKNOWN, 0),
            marker(ROOT, 0, 0),
        ];
        Scripts { shared: shared.to_vec(), entries, branches: FxHashMap::default() }
    }

    /// Makes the entry the one that follows `at`. Gives where it is.
    fn add(&mut self, at: u32, entry: Logged) -> u32 {
        if at as usize + 1 == self.entries.len() && self.entries[at as usize].key == END {
            self.entries.pop();
        } else {
            self.branches.insert((at, branch_key(entry)), self.entries.len() as u32);
        }
        self.entries.extend([entry, Logged::NONE]);
        self.entries.len() as u32 - 2
    }
}

fn branch_key(entry: Logged) -> Logged {
    if entry.key == BARRIER { marker(BARRIER, 0, 0) } else { entry }
}

impl Cursor {
    #[inline(always)]
    pub fn is_following(&self) -> bool {
        self.state == State::Following
    }

    #[inline(always)]
    pub fn is_off(&self) -> bool {
        self.state == State::Off
    }

    /// The entry for machine code to expect. It is valid until the next hook.
    #[inline(always)]
    pub fn expected(&self) -> *const Logged {
        match &self.scripts {
            Some(scripts) if self.is_following() => scripts.entries.as_ptr().wrapping_add(self.at as usize),
            _ => Exemptions::NONE.expected,
        }
    }

    #[inline(always)]
    pub fn advance(&mut self, block: u64, entries: u32) {
        (self.block, self.at) = (block, self.at + entries);
    }

    #[inline(always)]
    pub(super) fn scripts(&mut self) -> &mut Scripts {
        self.scripts.as_deref_mut().expect("only a block with scripts is on one")
    }

    pub(super) fn root(&mut self) -> u32 {
        let barrier = self.barrier as usize;
        self.scripts().entries[barrier].place
    }

    /// The place in the tree, which is its root until a guess has been borne out.
    #[inline(always)]
    fn fork(&mut self) -> u32 {
        if self.is_guess && self.at == self.start { self.root() } else { self.at }
    }

    fn jump(&mut self, to: u32) {
        if self.is_guess && self.at == self.start {
            let barrier = self.barrier as usize;
            self.scripts().entries[barrier].lanes = LaneMask(to);
        }
        self.path.push(self.start..self.at);
        (self.start, self.at, self.is_guess) = (to, to, false);
    }

    /// Goes past the entry, if a script has it next.
    #[inline(always)]
    pub(super) fn try_follow(&mut self, entry: Logged) -> bool {
        let at = self.at as usize;
        if branch_key(self.scripts().entries[at]) != entry {
            let fork = self.fork();
            let Some(&branch) = self.scripts().branches.get(&(fork, entry)) else { return false };
            self.jump(branch);
        }
        self.at += 1;
        true
    }

    /// Adds what has passed the checks to the script that is being recorded.
    #[inline(always)]
    pub fn record(&mut self, entry: Logged) {
        if self.state == State::Recording {
            self.append(entry);
        }
    }

    #[inline(never)]
    fn append(&mut self, entry: Logged) {
        if self.scripts().entries.len() >= MOST_ENTRIES {
            return self.state = State::Off;
        }
        let fork = self.fork();
        let added = self.scripts().add(fork, entry);
        if added != self.at {
            self.jump(added);
        }
        self.at += 1;
    }

    /// Follows on from a barrier's entry.
    #[inline(always)]
    pub(super) fn begin(&mut self, barrier: u32, time: u32) {
        let guess = self.scripts().entries[barrier as usize].lanes.0;
        (self.barrier, self.start, self.at, self.is_guess) = (barrier, guess, guess, true);
        (self.state, self.since_barrier) = (State::Following, self.path.len());
        self.times.clear();
        self.times.push(time);
    }
}
