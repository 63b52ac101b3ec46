//! Which accesses of a launch its signals order with other commands, by its trace.
//!
//! The rule: a strong read comes after all the strong writes that have been made to its word, in either launch.
//! Whether those release and this acquires is for the footprints to say.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use ir::{Access, Address, CodeAddress, Dim3};
use memory::Region;
use rustc_hash::FxHashMap;

use super::touched::{TouchClass, Touched};
use super::trace::{Accessed, BlockEvents, Event};
use super::track::Track;
use crate::races::knowledge::Knowledge;
use crate::stretches::Stretch;

/// No access of a warp's is longer.
const LONGEST: u64 = 32 * 16;
/// How many pairs of accesses two launches are compared by.
const MOST_PAIRS: usize = 1 << 24;
/// Each block has a key for itself, and then one for each warp.
const KEYS: u64 = 64;

/// The order of a launch's accesses to global memory.
pub struct Trace {
    pub(super) blocks: Vec<BlockEvents>,
    /// Each site's stack, and its half of a wave of 64.
    pub(super) sites: FxHashMap<u32, (Arc<[CodeAddress]>, Option<u32>)>,
    pub(super) extents: [Dim3; 2],
}

/// One of two commands.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub trace: &'a Trace,
    /// Whether a strong read of these bytes comes after all of the other command, by way of a third.
    pub follows_other: &'a dyn Fn(Range<u64>) -> bool,
}

/// An access, with what comes before it.
struct Timed<'a> {
    accessed: &'a Accessed,
    block: u64,
    key: u64,
    knows: Knowledge,
}

impl Timed<'_> {
    fn precedes(&self, other: &Timed) -> bool {
        let keys = [self.key, self.key + 1 + self.accessed.warp() as u64];
        keys.iter().any(|&key| other.knows.get(key) > self.accessed.end)
    }

    /// The first keys stand for the two sides' others.
    fn follows_other(&self, side: usize) -> bool {
        self.knows.get(side as u64) != 0
    }
}

/// How far a block has been followed.
struct Cursor<'a> {
    side: usize,
    events: &'a BlockEvents,
    place: usize,
    warps: Vec<Knowledge>,
}

/// Follows the blocks of one or two launches, in the order of their signals.
struct Walk<'a> {
    sides: &'a [Side<'a>],
    is_contested: &'a dyn Fn(Range<u64>) -> bool,
    words: FxHashMap<u64, Knowledge>,
    clusters: FxHashMap<(usize, u64), Knowledge>,
    found: [Vec<Timed<'a>>; 2],
}

impl<'a> Walk<'a> {
    /// Each side's accesses to contested bytes.
    fn through(sides: &'a [Side<'a>], is_contested: &'a dyn Fn(Range<u64>) -> bool) -> [Vec<Timed<'a>>; 2] {
        let (mut cursors, mut turns) = (Vec::new(), Vec::new());
        for (side, events) in
            (0..).zip(sides).flat_map(|(at, it)| it.trace.blocks.iter().map(move |it| (at, it)))
        {
            turns.extend(events.events.iter().enumerate().filter_map(|(place, event)| match *event {
                Event::Strong(_, turn) | Event::ClusterMeeting { turn, .. } => {
                    Some((turn, cursors.len(), place + 1))
                }
                _ => None,
            }));
            turns.push((u64::MAX, cursors.len(), events.events.len()));
            let warps =
                vec![Knowledge::default(); sides[side].trace.extents[1].count().div_ceil(32) as usize];
            cursors.push(Cursor { side, events, place: 0, warps });
        }
        turns.sort_unstable();
        let (words, clusters, found) = Default::default();
        let mut walk = Walk { sides, is_contested, words, clusters, found };
        for (_, number, end) in turns {
            while cursors[number].place < end {
                walk.step(&mut cursors[number], KEYS * (number as u64 + 1));
            }
        }
        walk.found
    }

    fn step(&mut self, cursor: &mut Cursor<'a>, key: u64) {
        let event = &cursor.events.events[cursor.place];
        cursor.place += 1;
        let (Event::Plain(accessed) | Event::Strong(accessed, _)) = event else {
            let mut all = Knowledge::default();
            cursor.warps.iter().for_each(|knows| all.join(knows));
            all.learn(key, cursor.place as u32);
            if let Event::ClusterMeeting { leader, .. } = *event {
                let cluster = self.clusters.entry((cursor.side, leader)).or_default();
                cluster.join(&all);
                all = cluster.clone();
            }
            return cursor.warps.fill(all);
        };
        let (knows, bytes) = (&mut cursor.warps[accessed.warp()], accessed.bytes());
        if let Event::Strong(..) = event {
            let words = bytes.start / 4..bytes.end.div_ceil(4);
            if accessed.class.access != Access::Write {
                words.clone().filter_map(|word| self.words.get(&word)).for_each(|sent| knows.join(sent));
                if (self.sides[cursor.side].follows_other)(bytes.clone()) {
                    knows.learn(cursor.side as u64, 1);
                }
            }
            if accessed.class.access != Access::Read {
                knows.learn(key + 1 + accessed.warp() as u64, cursor.place as u32);
                words.for_each(|word| self.words.entry(word).or_default().join(knows));
            }
        }
        if (self.is_contested)(bytes) {
            self.found[cursor.side].push(Timed {
                accessed,
                block: cursor.events.block,
                key,
                knows: knows.clone(),
            });
        }
    }
}

impl Trace {
    pub fn events(&self) -> usize {
        self.blocks.iter().map(|block| block.events.len()).sum()
    }

    /// The plain accesses that come before none of the launch's signals, if it has made any.
    pub fn trailing(&self) -> Vec<Touched> {
        let (mut found, mut has_sent) = (Vec::new(), false);
        for BlockEvents { block, events } in &self.blocks {
            // For each warp, the place of the last event that passes on what it has done.
            let mut last = [None; 32];
            for (place, event) in (0..events.len() as u32).zip(events).rev() {
                match event {
                    Event::Strong(accessed, _) if accessed.class.access != Access::Read => {
                        last[accessed.warp()].get_or_insert(place);
                        has_sent = true;
                    }
                    Event::Meeting if last.iter().all(Option::is_none) => {}
                    Event::Meeting | Event::ClusterMeeting { .. } => last = last.map(|it| it.or(Some(place))),
                    Event::Plain(accessed)
                        if last[accessed.warp()].is_none_or(|last| last < accessed.end) =>
                    {
                        found.push((*block, *accessed))
                    }
                    _ => {}
                }
            }
        }
        if has_sent { self.gather(found.into_iter().rev()) } else { Vec::new() }
    }

    /// The asynchronous accesses that began before their warp let dependent launches start, and ended after.
    pub fn stragglers(&self) -> Vec<Touched> {
        let all = self.blocks.iter().flat_map(|it| it.events.iter().map(|event| (it.block, event)));
        self.gather(all.filter_map(|(block, event)| match *event {
            Event::Plain(it) if it.straggles => {
                Some((block, Accessed { class: TouchClass { late: true, ..it.class }, ..it }))
            }
            _ => None,
        }))
    }

    /// One side's accesses to contested bytes that don't come after the other command, which has no trace.
    pub fn leading(own: Side, is_contested: &dyn Fn(Range<u64>) -> bool) -> Vec<Touched> {
        let sides = [own];
        let [found, _] = Walk::through(&sides, is_contested);
        own.trace.gather(found.iter().filter(|it| !it.follows_other(0)).map(|it| (it.block, *it.accessed)))
    }

    /// Each side's accesses to contested bytes that conflict with one of the other's, and have no order with it.
    pub fn unordered(sides: [Side; 2], is_contested: &dyn Fn(Range<u64>) -> bool) -> [Vec<Touched>; 2] {
        let [mut ours, mut theirs] = Walk::through(&sides, is_contested);
        ours.retain(|it| !it.follows_other(0));
        theirs.retain(|it| !it.follows_other(1));
        theirs.sort_by_key(|it| it.accessed.address);
        let theirs = [false, true].map(|writes| {
            Vec::from_iter(theirs.iter().filter(|it| (it.accessed.class.access != Access::Read) == writes))
        });
        let pairs = ours.iter().flat_map(|own| {
            let (bytes, only_reads) = (own.accessed.bytes(), own.accessed.class.access == Access::Read);
            theirs[usize::from(only_reads)..].iter().flat_map(move |list| {
                let first = list.partition_point(|it| it.accessed.address + LONGEST <= bytes.start);
                list[first..]
                    .iter()
                    .take_while(move |it| it.accessed.address < bytes.end)
                    .map(move |&it| (own, it))
            })
        });
        let mut found = [BTreeMap::new(), BTreeMap::new()];
        for (own, other) in
            pairs.take(MOST_PAIRS).filter(|(own, other)| !own.precedes(other) && !other.precedes(own))
        {
            let [ours, theirs] = [own, other].map(|it| it.accessed.bytes());
            let both = ours.start.max(theirs.start)..ours.end.min(theirs.end);
            for (found, it) in found.iter_mut().zip([own, other]).filter(|_| !both.is_empty()) {
                // Only the lanes that have those bytes.
                let (accessed, size) = (it.accessed, u64::from(it.accessed.size));
                let (first, end) =
                    ((both.start - accessed.address) / size, (both.end - accessed.address).div_ceil(size));
                let (address, thread) = (accessed.address + first * size, accessed.thread + first as u16);
                let part = Accessed { address, thread, count: (end - first) as u8, ..*accessed };
                found.insert((address, part.count, part.site), (it.block, part));
            }
        }
        [0, 1].map(|side| sides[side].trace.gather(found[side].values().copied()))
    }

    /// As a footprint.
    fn gather(&self, accesses: impl Iterator<Item = (u64, Accessed)>) -> Vec<Touched> {
        let mut classes = BTreeMap::<_, BTreeMap<u8, Vec<_>>>::new();
        for (block, it) in accesses {
            classes
                .entry((it.object, it.class.key()))
                .or_default()
                .entry(it.size)
                .or_default()
                .push((block, it));
        }
        let track = |(size, accesses): (u8, Vec<(u64, Accessed)>)| {
            let (base, end) = (accesses[0].1.object, accesses.iter().map(|it| it.1.bytes().end).max());
            let mut track =
                Track::new(&Region { base, size: end.unwrap_or(base) - base, ..Region::EMPTY }, size);
            let mut places = FxHashMap::default();
            for (block, it) in accesses {
                let site = *places.entry(it.site).or_insert_with(|| track.add_site(it.site));
                let stretch = Stretch { lane: 0, count: it.count.into(), offset: it.address - base };
                track.note_stretch(site, block * self.extents[1].count() + u64::from(it.thread), stretch);
            }
            track
        };
        let touched = |((object, _), sizes): (_, BTreeMap<u8, Vec<(u64, Accessed)>>)| {
            let class = sizes.values().next()?[0].1.class;
            let (stack, half) = (|site| self.sites[&site].0.clone(), |site| self.sites[&site].1);
            let tracks = sizes.into_iter().map(track).collect();
            Some(Touched::new((Address(object), class), tracks, stack, half, self.extents))
        };
        classes.into_iter().filter_map(touched).collect()
    }
}
