//! The accesses that a cluster has in flight, and what has been waited for in each thread's queues.

use ir::address::SHARED_WINDOW;
use ir::asynchrony::Queue;
use ir::geometry::LANES;
use ir::{Access, Address};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub(super) const CELL: u64 = 16;
pub(super) const PAGE_CELLS: usize = 32;
const MOST_IN_CELL: usize = 32;
const RANK_SHIFT: u32 = 48;

/// A block's rank in its cluster, a thread of it, and one of that thread's queues.
pub(super) type Issuer = (u8, u16, Queue);

/// Some bytes of one aligned `CELL`. Each block's shared memory has pages of its own.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub page: u64,
    pub cell: usize,
    /// A bit for each.
    pub bytes: u16,
}

impl Place {
    #[inline(always)]
    pub fn of(rank: usize, address: Address, size: u8) -> Place {
        let (cell, rank) = (address.0 / CELL, if address.high() == SHARED_WINDOW { rank as u64 } else { 0 });
        Place {
            page: (cell / PAGE_CELLS as u64) | rank << RANK_SHIFT,
            cell: cell as usize % PAGE_CELLS,
            bytes: (((1u32 << size.min(16)) - 1) << (address.0 % CELL)) as u16,
        }
    }

    /// The rank and the address of a cell.
    pub fn locate(page: u64, cell: usize) -> (usize, Address) {
        (
            (page >> RANK_SHIFT) as usize,
            Address(((page & !(!0 << RANK_SHIFT)) * PAGE_CELLS as u64 + cell as u64) * CELL),
        )
    }
}

#[derive(Clone, Copy)]
pub(super) struct Flight {
    pub issuer: Issuer,
    pub access: Access,
    /// A bit for each byte of the cell.
    pub bytes: u16,
    pub epoch: u32,
    pub site: u32,
}

/// What has become of one issuer's accesses. Each entry's first number covers the epochs below it.
#[derive(Clone, Default)]
pub(super) struct Track {
    pub epoch: u32,
    pub commits: Vec<u32>,
    /// With their times: the waits for reads, and those for writes.
    pub waits: [Vec<(u32, u32)>; 2],
    /// With an mbarrier's key, and how many of its phases must be over.
    pub ties: Vec<(u32, u64, u32)>,
}

impl Track {
    pub fn end_epoch(&mut self) -> u32 {
        self.epoch += 1;
        self.epoch
    }

    pub fn wait(&mut self, left: u32, reads_only: bool, time: u32) {
        let Some(&end) = self.commits.iter().rev().nth(left as usize) else { return };
        for waits in &mut self.waits[..if reads_only { 1 } else { 2 }] {
            if waits.last().is_none_or(|&(known, _)| known < end) {
                waits.push((end, time));
            }
        }
    }

    /// When its thread first waited for an access of this epoch.
    #[inline]
    pub fn wait_for(&self, epoch: u32, access: Access) -> Option<u32> {
        match &self.waits[usize::from(access != Access::Read)][..] {
            [.., (end, _)] if *end <= epoch => None,
            waits => waits.get(waits.partition_point(|&(end, _)| end <= epoch)).map(|&(_, time)| time),
        }
    }

    /// The phases that end the flight. An arrival stands for all the thread's earlier `cp.async`s, but bytes only
    /// for their own copy.
    #[inline]
    pub fn ties_of(&self, flight: &Flight) -> impl Iterator<Item = (u64, u32)> {
        let ties = &self.ties[self.ties.partition_point(|&(end, ..)| end <= flight.epoch)..];
        ties.iter()
            .take(if flight.issuer.2 == Queue::Copy { usize::MAX } else { 1 })
            .map(|&(_, key, phases)| (key, phases))
    }

    /// Brings an earlier copy of `latest` up to date.
    pub fn catch_up_with(&mut self, latest: &Track) {
        fn extend<T: Copy>(list: &mut Vec<T>, latest: &[T]) {
            list.extend_from_slice(&latest[list.len()..]);
        }
        extend(&mut self.commits, &latest.commits);
        extend(&mut self.ties, &latest.ties);
        self.waits.iter_mut().zip(&latest.waits).for_each(|(waits, latest)| extend(waits, latest));
    }
}

/// By rank, warp and queue.
#[derive(Clone, Default)]
pub(super) struct Tracks(FxHashMap<Issuer, Box<[Track; LANES]>>);

impl Tracks {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those of all the lanes of the issuer's warp.
    pub fn of_warp(&mut self, (rank, thread, queue): Issuer) -> &mut [Track; LANES] {
        self.0.entry((rank, thread / LANES as u16, queue)).or_default()
    }

    #[inline]
    pub fn get(&self, (rank, thread, queue): Issuer) -> &Track {
        &self.0[&(rank, thread / LANES as u16, queue)][usize::from(thread) % LANES]
    }
}

#[derive(Clone, Default)]
pub(super) struct Page {
    /// A bit for each cell that may concern a read, and for each that may concern a write.
    pub busy: [u32; 2],
    pub cells: Box<[SmallVec<[Flight; 1]>; PAGE_CELLS]>,
}

impl Page {
    #[inline]
    pub fn add(&mut self, cell: usize, new: Flight) {
        self.busy[0] |= u32::from(new.access != Access::Read) << cell;
        self.busy[1] |= 1 << cell;
        let flights = &mut self.cells[cell];
        flights.retain(|old| {
            old.bytes & !new.bytes != 0
                || new.access != Access::Write && (old.issuer, old.access) != (new.issuer, new.access)
        });
        if flights.len() == MOST_IN_CELL {
            flights.remove(0);
        }
        flights.push(new);
    }

    #[inline]
    pub fn retain(&mut self, cell: usize, mut keeps: impl FnMut(&Flight) -> bool) {
        let flights = &mut self.cells[cell];
        flights.retain(|flight| keeps(flight));
        self.busy[0] &= !(u32::from(flights.iter().all(|flight| flight.access == Access::Read)) << cell);
        self.busy[1] &= !(u32::from(flights.is_empty()) << cell);
    }
}

/// For reads and for writes, a bit for each shared variable, and bit 0 for global memory. The last bit stands for
/// all later variables.
#[derive(Clone, Copy, Default)]
pub(super) struct Objects(pub [u32; 2]);

impl Objects {
    #[inline(always)]
    pub fn bit(slot: Option<usize>) -> u32 {
        1 << slot.map_or(0, |slot| slot.min(u32::BITS as usize - 1))
    }

    /// Adds the accesses that conflict with this one.
    pub fn guard(&mut self, address: Address, access: Access) {
        let bit = Objects::bit((address.high() == SHARED_WINDOW).then(|| address.shared_slot()));
        self.0[0] |= if access == Access::Read { 0 } else { bit };
        self.0[1] |= bit;
    }
}

/// Those of a whole cluster.
#[derive(Clone, Default)]
pub struct Flights {
    /// Of global memory, and of shared memory.
    pub(super) pages: [FxHashMap<u64, Page>; 2],
    pub(super) tracks: Tracks,
    /// The accesses that may meet a flight, and those that have to be seen for another reason.
    pub(super) guarded: Objects,
    pub(super) watched: Objects,
    pub(super) is_clustered: bool,
    /// Whether a copy has been waited for since the last barrier of the whole block.
    pub(super) has_waited: bool,
    /// Those in global memory since the cluster's last signal, and the issuers of those that it has exposed.
    pub(super) unexposed: Vec<(Place, Flight)>,
    pub(super) exposed: FxHashSet<Issuer>,
    /// Whether it may have had a signal from a cluster with exposed flights.
    pub(super) sees_exposed: bool,
}

impl Flights {
    /// A bit for each of the first shared slots whose reads have to be seen at once.
    #[inline(always)]
    pub fn watched_reads(&self) -> u32 {
        self.guarded.0[0] | self.watched.0[0]
    }

    /// Whether an access to a shared variable, or else to global memory, has to be seen at once.
    #[inline(always)]
    pub fn concerns(&self, slot: Option<usize>, access: Access) -> bool {
        let side = usize::from(access != Access::Read);
        (self.guarded.0[side] | self.watched.0[side]) & Objects::bit(slot) != 0
    }

    /// The issuer's accesses so far end with a phase of an mbarrier.
    pub(super) fn tie(&mut self, issuer: Issuer, key: u64, phases: u32) {
        let track = &mut self.tracks.of_warp(issuer)[usize::from(issuer.1) % LANES];
        let end = track.end_epoch();
        track.ties.push((end, key, phases));
    }
}

type BlocksFlights = SmallVec<[(u64, Flight); 1]>;

/// The flights in global memory that were not over when their cluster signalled others.
#[derive(Default)]
pub struct Exposed {
    /// By page and cell, with their issuers' blocks.
    pub(super) cells: FxHashMap<(u64, usize), BlocksFlights>,
    /// As of each one's latest signal.
    pub(super) tracks: FxHashMap<(u64, Issuer), Track>,
}
