//! The ways that one warp's lanes may go. After a branch that depends on data, a lane is on both.

use ir::LaneMask;
use ir::code::Pc;

use super::values::Value;

/// A loop that does nothing of interest is followed for this many laps.
const IDLE_LAPS: u32 = 16;

#[derive(Clone)]
pub struct Path {
    pub pc: Pc,
    pub lanes: LaneMask,
    pub rows: Vec<Value>,
    /// The latest branch whose direction wasn't known, of those that led here.
    pub fork: Option<Pc>,
    /// It is among the stores of a `cp.async` with a short source, for which the copy as a whole stands.
    pub is_padding: bool,
    /// A digest of the laps that a barrier may ask about. `None` if it depends on the lane or on data.
    pub laps: Option<u64>,
}

impl Path {
    /// Tells whether it has changed.
    fn join(&mut self, other: &Path) -> bool {
        let mut has_changed = !self.lanes.covers(other.lanes);
        for (own, theirs) in self.rows.iter_mut().zip(&other.rows) {
            has_changed |= own.join(self.lanes, theirs, other.lanes);
        }
        has_changed |= self.laps != other.laps && self.laps.take().is_some();
        (self.lanes, self.fork) = (self.lanes | other.lanes, self.fork.max(other.fork));
        has_changed
    }
}

/// One that is being run. It ends with the jump at `tail`.
struct Loop {
    head: Pc,
    tail: Pc,
    laps: u32,
    /// All the states that it has had at its head, once its laps are no longer followed one by one.
    states: Option<Path>,
}

pub struct Paths {
    pub present: LaneMask,
    waiting: Vec<Path>,
    /// Those that may have exited.
    pub exited: LaneMask,
    loops: Vec<Loop>,
}

impl Paths {
    pub fn new(path: Path) -> Paths {
        Paths { present: path.lanes, waiting: vec![path], exited: LaneMask::NONE, loops: Vec::new() }
    }

    pub fn put(&mut self, path: Path) {
        match self.waiting.iter_mut().find(|other| other.pc == path.pc) {
            Some(other) => _ = other.join(&path),
            None => self.waiting.push(path),
        }
    }

    /// The earliest, so that paths meet as the machine's do.
    pub fn take(&mut self) -> Option<Path> {
        let place = (0..self.waiting.len()).min_by_key(|&place| self.waiting[place].pc)?;
        let path = self.waiting.swap_remove(place);
        self.loops.retain(|it| (it.head..=it.tail).contains(&path.pc));
        Some(path)
    }

    /// The lanes that may be elsewhere than on the path that was taken.
    pub fn elsewhere(&self) -> LaneMask {
        self.waiting.iter().fold(self.exited, |all, path| all | path.lanes)
    }

    /// Puts a path that has jumped back from `tail`, unless all that can follow has been seen.
    pub fn repeat(&mut self, mut path: Path, tail: Pc, is_idle: bool) {
        let head = path.pc;
        let has_left = |other: &Path| {
            !(other.lanes & path.lanes).is_empty()
                && !(head..=tail).contains(&other.pc)
                && other.fork.is_some_and(|fork| (head..=tail).contains(&fork))
        };
        let may_have_ended = self.waiting.iter().any(has_left);
        let place =
            self.loops.iter().position(|it| (it.head, it.tail) == (head, tail)).unwrap_or_else(|| {
                self.loops.push(Loop { head, tail, laps: 0, states: None });
                self.loops.len() - 1
            });
        let repeated = &mut self.loops[place];
        repeated.laps += 1;
        if let Some(states) = &mut repeated.states {
            if !states.join(&path) {
                return;
            }
            path = states.clone();
        } else if may_have_ended || is_idle && repeated.laps >= IDLE_LAPS {
            repeated.states = Some(path.clone());
        }
        self.put(path);
    }
}
