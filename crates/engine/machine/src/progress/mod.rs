//! Proves that waiting threads can never get out of their loops, whatever they count or time meanwhile.
//!
//! Each warp is run abstractly from where it stands. A value that differs between two turns of a loop
//! becomes unknown, and a branch on it goes both ways. Memory keeps its values, but for the words that some
//! thread may change. If no thread can reach an exit that way, none can in truth.

mod place;
mod steps;
mod values;
mod walk;

use ir::geometry::LANES;
use ir::{Address, LaneMask};
use memory::Memory;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::block::Block;
use crate::launched::{Launched, RegionCache};
use walk::Walk;

/// How many turns of each loop are kept apart, in a second try. That follows a loop over a few flags.
const UNROLLED: u8 = 40;
const MOST_ROUNDS: usize = 32;

/// What a launch that can't end by itself does to global memory, in aligned words.
#[derive(Debug, Default)]
pub struct Standstill {
    /// It stays stuck while these keep their values. `None` for any words of the device's own memory.
    pub polled: Option<FxHashSet<Address>>,
    pub changed: FxHashSet<Address>,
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
    /// By block and number.
    barriers: FxHashMap<(u64, usize), Visitors>,
}

impl Effects {
    /// Tells whether other threads may now get further.
    fn add(&mut self, more: Effects) -> bool {
        let before = self.changed.len();
        self.polled.extend(more.polled);
        self.waits_for_cluster |= more.waits_for_cluster;
        self.changed.extend(more.changed);
        let mut has_grown = self.changed.len() > before;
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
    for _ in 0..MOST_ROUNDS {
        let mut has_grown = false;
        for (front, block) in clusters.clone().flat_map(|it| it.live_members().map(move |block| (it, block)))
        {
            for warp in block.warps.iter().filter(|warp| !warp.paths.is_empty()) {
                let mut walk = |unrolled| {
                    let surroundings = walk::Surroundings { launched, memory, front, block, warp };
                    Walk::new(surroundings, regions, &effects, unrolled).finish()
                };
                let own = walk(0).or_else(|_| walk(UNROLLED))?;
                has_grown |= effects.add(own);
            }
        }
        if !has_grown {
            let global = |words: &FxHashSet<Word>| {
                words.iter().filter(|(block, _)| block.is_none()).map(|&(_, address)| address).collect()
            };
            // A loop that looks only at what the launch keeps changing is endless, but waits for nothing.
            return (effects.waits_for_cluster || !effects.polled.is_subset(&effects.changed))
                .then(|| Standstill {
                    polled: Some(global(&effects.polled)),
                    changed: global(&effects.changed),
                })
                .ok_or(Doubt);
        }
    }
    Err(Doubt)
}
