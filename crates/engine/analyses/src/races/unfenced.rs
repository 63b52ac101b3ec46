//! A cluster's ordinary writes to shared memory, and the proxy fences that its warps have made.

use std::collections::VecDeque;

use ir::{Address, LaneMask};
use rustc_hash::FxHashMap;

use crate::races::knowledge::Knowledge;
use crate::races::ordering::{BlockOrder, Event};
use crate::races::queues::PAGE_CELLS;

const MOST_FENCES: usize = 16;
const MEMOS: usize = 64;

/// What a fence makes writes visible to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Reach {
    Shared,
    Global,
    MapRelease,
    /// With the map's address.
    MapAcquire(Address),
}

/// Of some lanes of one warp.
#[derive(Clone)]
pub(super) struct Fence {
    pub lanes: LaneMask,
    pub time: u32,
    /// All that came before it.
    pub known: Knowledge,
}

/// Each warp's latest, by block and warp.
#[derive(Clone, Default)]
pub struct Fences(FxHashMap<Reach, FxHashMap<(u64, usize), VecDeque<Fence>>>);

impl Fences {
    pub(super) fn add(&mut self, reach: Reach, warp: (u64, usize), fence: Fence) {
        let latest = self.0.entry(reach).or_default().entry(warp).or_default();
        latest.truncate(MOST_FENCES - 1);
        latest.push_front(fence);
    }

    /// One that lies between a write and what a thread of the block with this `order` does next.
    pub(super) fn between(
        &self,
        reach: Reach,
        write: Event,
        order: &BlockOrder,
        reader: (u64, usize),
    ) -> Option<&Fence> {
        let warps = self.0.get(&reach)?;
        let likely = [(write.block, write.thread), reader]
            .map(|(block, thread)| (block, thread / ir::geometry::LANES));
        likely.iter().filter_map(|warp| warps.get_key_value(warp)).chain(warps).find_map(
            |(&(block, warp), latest)| {
                let precedes = |fence: &&Fence| {
                    let event =
                        |lane| Event { block, thread: warp * ir::geometry::LANES + lane, time: fence.time };
                    fence.lanes.lanes().any(|lane| order.precedes(event(lane), reader.0, reader.1))
                };
                let later =
                    latest.iter().take_while(|fence| fence.time >= write.time || block != write.block);
                let mut covering = later.filter(|fence| write.is_in(&fence.known));
                // One of those that it has forgotten may have served.
                let oldest = latest.get(MOST_FENCES - 1).filter(|fence| write.is_in(&fence.known));
                covering.find(precedes).or(oldest)
            },
        )
    }
}

/// The last ordinary write of a word. Its time is 0 if there is none, or an asynchronous one has replaced it.
#[derive(Clone, Copy, Default)]
pub(super) struct Write {
    pub time: u32,
    pub site: u32,
    pub thread: u16,
    pub rank: u8,
}

/// Those of a whole cluster.
#[derive(Clone)]
pub struct Proxies {
    /// The words of each cell of each page, as `Place` has them.
    pub(super) writes: FxHashMap<u64, Box<[[Write; 4]; PAGE_CELLS]>>,
    pub(super) fences: Fences,
    /// Writing warps with their times, and reading warps, that a fence is known to lie between.
    memos: [u64; MEMOS],
    /// The lanes whose latest bulk copy is a tensor's, by rank and warp.
    pub(super) tensor_copies: FxHashMap<(usize, u32), LaneMask>,
}

impl Default for Proxies {
    fn default() -> Proxies {
        let (writes, fences, tensor_copies) = Default::default();
        Proxies { writes, fences, memos: [0; MEMOS], tensor_copies }
    }
}

impl Proxies {
    /// The entry for a write's warp and a reader's, and what it holds if a fence lies between them.
    pub(super) fn memo(&mut self, write: Write, (rank, warp): (usize, u32)) -> (&mut u64, u64) {
        let writer = (u64::from(write.rank) << 8) | (u64::from(write.thread) / ir::geometry::LANES as u64);
        let key = u64::from(write.time) << 32 | writer << 16 | (rank as u64) << 8 | u64::from(warp);
        (&mut self.memos[(key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % MEMOS], key)
    }
}
