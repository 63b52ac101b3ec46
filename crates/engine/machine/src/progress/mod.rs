//! Proves that waiting threads can never get out of their loops, whatever they count or time meanwhile.
//!
//! Each warp is run abstractly from where it stands. A value that differs between two turns of a loop
//! becomes unknown, and a branch on it goes both ways. Memory keeps its values, but for the words that some
//! thread may change. If no thread can reach an exit that way, none can in truth.

mod loops;
mod place;
mod pointers;
mod steps;
mod values;
mod walk;

use std::ops::Range;

use ir::geometry::LANES;
use ir::{Address, LaneMask};
use memory::Memory;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::block::Block;
use crate::launched::{Launched, RegionCache};
use loops::{Loops, Unrolling};
use walk::Walk;

const MOST_ROUNDS: usize = 32;

/// What a launch that can't end by itself does to global memory, in aligned words.
#[derive(Debug, Default)]
pub struct Standstill {
    /// It stays stuck while these keep their values. `None` for any words of the device's own memory.
    pub polled: Option<FxHashSet<Address>>,
    pub changed: FxHashSet<Address>,
    /// The objects of which it may change any word.
    pub changed_objects: Vec<Range<Address>>,
}

impl Standstill {
    /// Whether it may end the other's wait.
    pub fn may_help(&self, waiter: &Standstill) -> bool {
        let may_change =
            |word| self.changed.contains(word) || self.changed_objects.iter().any(|it| it.contains(word));
        match &waiter.polled {
            Some(words) => words.iter().any(may_change),
            None => !self.changed.is_empty() || !self.changed_objects.is_empty(),
        }
    }
}

/// There is no proof: a thread may get out, or does something that isn't followed.
pub(crate) struct Doubt;

/// An aligned word, with its block if it is in shared memory.
type Word = (Option<u64>, Address);

/// For each warp, the lanes that may come to a barrier, and those that may bring false and true to it.
#[derive(Clone, Default, PartialEq, Eq)]
struct Visitors {
    lanes: [LaneMask; LANES],
    votes: [[LaneMask; LANES]; 2],
    /// Some arrive without waiting, and so may do it any number of times.
    may_repeat: bool,
}

/// What threads may do to each other.
#[derive(Default)]
struct Effects {
    polled: FxHashSet<Word>,
    waits_for_cluster: bool,
    changed: FxHashSet<Word>,
    /// The words of the objects in which stores may go anywhere.
    changed_objects: FxHashSet<Range<Word>>,
    /// By block and number.
    barriers: FxHashMap<(u64, usize), Visitors>,
}

impl Effects {
    fn may_change(&self, word: &Word) -> bool {
        self.changed.contains(word) || self.changed_objects.iter().any(|object| object.contains(word))
    }

    /// Tells whether other threads may now get further.
    fn add(&mut self, more: Effects) -> bool {
        let before = self.changed.len() + self.changed_objects.len();
        self.polled.extend(more.polled);
        self.waits_for_cluster |= more.waits_for_cluster;
        self.changed.extend(more.changed);
        self.changed_objects.extend(more.changed_objects);
        let mut has_grown = self.changed.len() + self.changed_objects.len() > before;
        for (barrier, new) in more.barriers {
            let all = self.barriers.entry(barrier).or_default();
            let before = all.clone();
            let masks = all.lanes.iter_mut().chain(all.votes.as_flattened_mut());
            masks.zip(new.lanes.iter().chain(new.votes.as_flattened())).for_each(|(all, &new)| *all |= new);
            all.may_repeat |= new.may_repeat;
            has_grown |= *all != before;
        }
        has_grown
    }
}

/// Each of the `clusters` is the block in front, which may be alone.
pub(crate) fn standstill<'b>(
    launched: &Launched,
    memory: &Memory,
    clusters: impl Iterator<Item = &'b Block> + Clone,
) -> Result<Standstill, Doubt> {
    let (mut effects, regions) = (Effects::default(), &mut RegionCache::new());
    let (loops, mut ways) = (&Loops::of(&launched.kernel.code), Unrolling::ALL);
    for _ in 0..MOST_ROUNDS {
        let mut has_grown = false;
        for (front, block) in clusters.clone().flat_map(|it| it.live_members().map(move |block| (it, block)))
        {
            for warp in block.warps.iter().filter(|warp| !warp.paths.is_empty()) {
                let surroundings = walk::Surroundings { launched, loops, memory, front, block, warp };
                let walks = ways.iter().map(|&way| Walk::new(surroundings, regions, &effects, way).finish());
                let (way, own) =
                    walks.enumerate().find_map(|(way, own)| Some((way, own.ok()?))).ok_or(Doubt)?;
                // Most warps wait alike.
                ways[..=way].rotate_right(1);
                has_grown |= effects.add(own);
            }
        }
        if !has_grown {
            let global = |words: &FxHashSet<Word>| {
                words.iter().filter(|(block, _)| block.is_none()).map(|&(_, address)| address).collect()
            };
            // A loop that looks only at what the launch keeps changing is endless, but waits for nothing.
            return (effects.waits_for_cluster
                || !effects.polled.iter().all(|word| effects.may_change(word)))
            .then(|| Standstill {
                polled: Some(global(&effects.polled)),
                changed: global(&effects.changed),
                changed_objects: (effects.changed_objects.iter().filter(|it| it.start.0.is_none()))
                    .map(|it| it.start.1..it.end.1)
                    .collect(),
            })
            .ok_or(Doubt);
        }
    }
    Err(Doubt)
}
