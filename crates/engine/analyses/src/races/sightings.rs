//! The strong writes that a block's threads have read. Such a write precedes what its reader does next, and
//! all that is ordered after that (PTX ISA, "Observation Order" and "Causality Order").

use ir::LaneMask;
use ir::geometry::LANES;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::races::ordering::{BlockOrder, Event};

/// With more than this many for one cell, a warp's oldest two become one.
const MOST_FOR_WARP: usize = 4;

pub type Stamps = SmallVec<[u64; 4]>;

/// Some lanes of a warp have read a cell that had these writes.
#[derive(Clone)]
pub struct Sighting {
    pub block: u64,
    pub warp: usize,
    pub lanes: LaneMask,
    pub time: u32,
    pub writes: Stamps,
    /// And those in its crowds up to this one.
    pub serial: u32,
}

/// By the address of the cell.
#[derive(Clone, Default)]
pub struct Sightings(FxHashMap<u64, SmallVec<[Sighting; 1]>>);

impl Sightings {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn add(&mut self, cell: u64, new: Sighting) {
        let all = self.0.entry(cell).or_default();
        let own: SmallVec<[usize; MOST_FOR_WARP]> =
            (0..all.len()).filter(|&it| (all[it].block, all[it].warp) == (new.block, new.warp)).collect();
        if let Some(last) = own.last().map(|&last| &mut all[last])
            && (&last.writes, last.serial) == (&new.writes, new.serial)
            && (last.time == new.time || last.lanes.covers(new.lanes))
        {
            return last.lanes |= new.lanes;
        }
        if own.len() == MOST_FOR_WARP {
            let oldest = all.remove(own[0]);
            let next = &mut all[own[1] - 1];
            (next.lanes, next.time) = (next.lanes | oldest.lanes, oldest.time);
        }
        all.push(new);
    }

    /// Whether a read of the write with this stamp, in the word of this address, precedes what the thread does next.
    pub fn precedes(
        &self,
        (address, write): (u64, u64),
        order: &BlockOrder,
        block: u64,
        thread: usize,
    ) -> bool {
        self.before(address, order, (block, thread), |it| it.writes.contains(&write)).next().is_some()
    }

    /// The latest serial in the crowds of this address's word that such a read has seen.
    pub fn serial(&self, address: u64, order: &BlockOrder, reader: (u64, usize)) -> u32 {
        self.before(address, order, reader, |it| it.serial > 0).map(|it| it.serial).max().unwrap_or(0)
    }

    fn before(
        &self,
        address: u64,
        order: &BlockOrder,
        (block, thread): (u64, usize),
        is_wanted: impl Fn(&Sighting) -> bool,
    ) -> impl Iterator<Item = &Sighting> {
        let near = (address & !3..=address | 3).filter_map(|cell| self.0.get(&cell)).flatten();
        near.filter(move |it| {
            let read = |lane| Event { block: it.block, thread: it.warp * LANES + lane, time: it.time };
            is_wanted(it) && it.lanes.lanes().any(|lane| order.precedes(read(lane), block, thread))
        })
    }
}
