//! Which bytes the client should guard against its own loads and stores, and what has changed in that.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use engine::{Access, MemoryScope};
use protocol::{Guard, QueueId};

use super::accesses::{Accesses, Part};
use super::bytes::{Bytes, overlap};
use super::class::Class;
use super::clock::{Clock, Stamp};

/// Stands for the client's ordinary memory, as if it were one object.
pub(super) const ORDINARY: u64 = 0;
/// Bytes in more pieces than this get one guard around them all.
const MOST_PIECES: usize = 1024;
const MOST_GUESSES: usize = 256;
/// Any launch may use this many objects, if they are small, that none of its arguments points at.
const SMALL_OBJECTS: (usize, u64) = (32, 1 << 20);

/// An object, and the start and the end of some of its bytes.
type Window = (u64, u64, u64);

/// The host's atomics and volatile accesses look like any others. So what is meant to meet them never races.
pub(super) fn may_race(class: Class) -> bool {
    class.scope != MemoryScope::System && !class.waits
}

/// A load of a flag is no race, but the device must hear of it.
fn is_guarded(class: Class) -> bool {
    may_race(class) || class.tells_host
}

/// One chain's windows that have yet to be waited for, with their commands' times. The oldest is first.
#[derive(Default)]
struct Open {
    windows: VecDeque<(u64, Window)>,
    /// How many were left when repeats were last dropped.
    distinct: usize,
}

#[derive(Default)]
pub struct Guards {
    /// Whether there is a client to tell.
    pub is_on: bool,
    /// As [`protocol::Guards::has_flags`].
    pub has_flags: bool,
    /// By the base of each object that the host maps: its end, and that of the pages which hold nothing else.
    objects: BTreeMap<u64, (u64, u64)>,
    open: BTreeMap<usize, Open>,
    /// Of commands whose accesses aren't kept, with the end of each one's queue.
    guesses: BTreeMap<(Window, QueueId), (Clock, Guard)>,
    changed: BTreeSet<Window>,
}

impl Guards {
    pub fn add_object(&mut self, bytes: Range<u64>, pages_end: u64) {
        self.objects.insert(bytes.start, (bytes.end, pages_end));
    }

    pub(super) fn forget(&mut self, bases: Range<u64>) {
        for (base, (_, pages_end)) in self.objects.extract_if(bases, |_, _| true) {
            self.guesses.retain(|((object, ..), _), _| *object != base);
            self.changed.extend(self.is_on.then_some((base, base, pages_end)));
        }
    }

    /// The objects that have some of these bytes, and those bytes.
    pub(super) fn objects_in(&self, bytes: &Range<u64>) -> impl Iterator<Item = (u64, Range<u64>)> {
        let before_end = self.objects.range(..bytes.end).rev();
        let meeting = before_end.take_while(|(_, (end, _))| *end > bytes.start);
        meeting.map(|(&base, &(end, _))| (base, overlap(bytes, &(base..end))))
    }

    /// The objects that a launch with these arguments is likely to use.
    pub(super) fn within_reach(&self, arguments: &[u8]) -> Vec<(u64, Range<u64>)> {
        let pointers = arguments.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
        let named = pointers.filter_map(|at| Some(self.objects_in(&(at..at.saturating_add(1))).next()?.0));
        let small = self
            .objects
            .iter()
            .take(SMALL_OBJECTS.0)
            .filter(|(base, (end, _))| end - *base <= SMALL_OBJECTS.1);
        named.chain(small.map(|(&base, _)| base)).map(|base| (base, base..self.objects[&base].0)).collect()
    }

    /// A command has run.
    pub(super) fn add(&mut self, stamp: Stamp, class: Class, part: &Part) {
        if !self.is_on
            || !is_guarded(class)
            || part.object != ORDINARY && !self.objects.contains_key(&part.object)
        {
            return;
        }
        let (Range { start, end }, open) = (part.bytes.hull(), self.open.entry(stamp.chain).or_default());
        self.changed.insert((part.object, start, end));
        // A launch has several times.
        let place = open.windows.partition_point(|&(time, _)| time <= stamp.time);
        open.windows.insert(place, (stamp.time, (part.object, start, end)));
        // In a program that never waits.
        if open.windows.len() > MOST_PIECES.max(2 * open.distinct) {
            let latest: BTreeMap<Window, u64> =
                open.windows.iter().map(|&(time, window)| (window, time)).collect();
            open.windows.retain(|(time, window)| latest[window] == *time);
            open.distinct = open.windows.len();
        }
    }

    pub(super) fn guess(&mut self, object: u64, guard: Guard, (queue, end): (QueueId, &Clock)) {
        let key = ((object, guard.bytes.start, guard.bytes.end), queue);
        if self.is_on && (self.guesses.len() < MOST_GUESSES || self.guesses.contains_key(&key)) {
            // A read that comes after a write leaves the write to be waited for.
            let is_doubtful =
                self.guesses.get(&key).is_some_and(|(_, old)| old.is_written && !guard.is_written);
            let guard =
                if is_doubtful { Guard { is_written: true, is_exact: false, ..guard } } else { guard };
            self.changed.insert(key.0);
            self.guesses.insert(key, (end.clone(), guard));
        }
    }

    /// Whether a guess may have been left out.
    pub(super) fn is_full(&self) -> bool {
        self.guesses.len() >= MOST_GUESSES
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.guesses.is_empty()
    }

    /// `known` is what the host has learnt is over.
    pub(super) fn take_changes(
        &mut self,
        accesses: &Accesses,
        known: &Clock,
    ) -> Vec<(Range<u64>, Vec<Guard>)> {
        self.open.retain(|&chain, open| {
            let over = open.windows.partition_point(|&(time, _)| time <= known.time_of(chain));
            self.changed.extend(open.windows.drain(..over).map(|(_, window)| window));
            !open.windows.is_empty()
        });
        self.changed.extend(
            self.guesses.extract_if(.., |_, (end, _)| known.covers(end)).map(|((window, _), _)| window),
        );
        let mut windows = Vec::from_iter(std::mem::take(&mut self.changed));
        windows.dedup_by(|next, last| {
            let is_joined = next.0 == last.0 && next.1 <= last.2;
            last.2 = if is_joined { last.2.max(next.2) } else { last.2 };
            is_joined
        });
        windows
            .into_iter()
            .map(|(object, start, end)| self.within(object, start..end, accesses, known))
            .collect()
    }

    fn within(
        &self,
        object: u64,
        window: Range<u64>,
        accesses: &Accesses,
        known: &Clock,
    ) -> (Range<u64>, Vec<Guard>) {
        let (part, mut guards) = (Part { object, bytes: Bytes::Dense(window.clone()), shift: 0 }, Vec::new());
        for is_written in [false, true] {
            let is_wanted = |class: Class| is_guarded(class) && (class.access != Access::Read) == is_written;
            let mut bytes = Bytes::default();
            accesses.meeting(&part, is_wanted, [known, known]).for_each(|(_, more)| bytes.add(&more));
            let pieces: Vec<_> = bytes.ranges().take(MOST_PIECES + 1).collect();
            let is_exact = pieces.len() <= MOST_PIECES;
            let pieces = if is_exact { pieces } else { vec![bytes.hull()] };
            guards.extend(pieces.into_iter().map(|bytes| Guard { bytes, is_written, is_exact }));
            let guessed =
                self.guesses.values().map(|(_, guard)| guard).filter(|it| it.is_written == is_written);
            guards.extend(guessed.map(|it| Guard { bytes: overlap(&it.bytes, &window), ..*it }));
        }
        guards.retain(|guard| !guard.bytes.is_empty());
        // Nothing may use the rest of an object's last page, so that can be guarded whole.
        let padded = |Range { start, end }| match self.objects.get(&object) {
            Some(&(own_end, pages_end)) if end == own_end => start..pages_end,
            _ => start..end,
        };
        guards.iter_mut().for_each(|guard| guard.bytes = padded(guard.bytes.clone()));
        (padded(window), guards)
    }
}
