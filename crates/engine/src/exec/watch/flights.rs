//! Accesses that are still in flight (PTX ISA, "Asynchronous operations").
//!
//! The rule: an asynchronous access lasts from its instruction until it is waited for, by its own
//! thread in a group, or by any thread on an mbarrier. An access that conflicts with it must come after
//! that wait. What comes before the instruction is left to `races`, where the access counts as its thread's.
//!
//! Blind spots:
//! - For other clusters, and for other launches, the access is over at its instruction.
//! - A missing proxy fence.
//! - Each 16 bytes remember 32 accesses in flight.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::super::Runner;
use super::ordering::Event;
use super::{BlockWatch, Hazards, Touch, hazard};
use crate::asynchrony::{AsyncOp, Missing, Queue};
use crate::code::Step;
use crate::geometry::LANES;
use crate::ir::{Scope, Transfer};
use crate::memory::address::SHARED_WINDOW;
use crate::{Access, Address, Hazard, LaneMask, Party, Race, Space, ThreadId, Usage};

const CELL: u64 = 16;
const PAGE_CELLS: usize = 32;
const MOST_IN_CELL: usize = 32;

/// A block's rank in its cluster, a thread of it, and one of that thread's queues.
type Issuer = (u8, u16, Queue);

#[derive(Clone, Copy)]
struct Flight {
    issuer: Issuer,
    access: Access,
    /// A bit for each byte of the cell.
    bytes: u16,
    epoch: u32,
    site: u32,
}

/// What has become of one issuer's accesses. Each entry's first number covers the epochs below it.
#[derive(Clone, Default)]
struct Track {
    epoch: u32,
    commits: Vec<u32>,
    /// With their times: the waits for reads, and those for writes.
    waits: [Vec<(u32, u32)>; 2],
    /// With an mbarrier's key, and how many of its phases must be over.
    ties: Vec<(u32, u64, u32)>,
}

impl Track {
    fn end_epoch(&mut self) -> u32 {
        self.epoch += 1;
        self.epoch
    }

    fn wait(&mut self, left: u32, reads_only: bool, time: u32) {
        let Some(&end) = self.commits.iter().rev().nth(left as usize) else { return };
        for waits in &mut self.waits[..if reads_only { 1 } else { 2 }] {
            if waits.last().is_none_or(|&(known, _)| known < end) {
                waits.push((end, time));
            }
        }
    }
}

#[derive(Clone, Default)]
struct Page {
    /// A bit for each cell that isn't empty.
    busy: u32,
    cells: Box<[SmallVec<[Flight; 1]>; PAGE_CELLS]>,
}

/// Those of a whole cluster.
#[derive(Clone, Default)]
pub struct Flights {
    pages: FxHashMap<u64, Page>,
    tracks: FxHashMap<Issuer, Track>,
}

impl Flights {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    /// The issuer's accesses so far end with a phase of an mbarrier.
    pub fn tie(&mut self, issuer: Issuer, key: u64, phases: u32) {
        let track = self.tracks.entry(issuer).or_default();
        let end = track.end_epoch();
        track.ties.push((end, key, phases));
    }
}

/// The page, the cell and the bytes of an access. Each block's shared memory has pages of its own.
fn place(rank: usize, address: Address, size: u8) -> (u64, usize, u16) {
    let cell = (address.0 / CELL) | if address.high() == SHARED_WINDOW { (rank as u64) << 56 } else { 0 };
    (
        cell / PAGE_CELLS as u64,
        cell as usize % PAGE_CELLS,
        (((1u32 << size.min(16)) - 1) << (address.0 % CELL)) as u16,
    )
}

impl Runner<'_, '_> {
    pub(super) fn issuer(&self, lane: usize, queue: Queue) -> Issuer {
        let rank = self.block.cluster.as_ref().map_or(0, |cluster| cluster.rank);
        (rank as u8, (self.warp.number as usize * LANES + lane) as u16, queue)
    }

    pub(super) fn block_of_rank(&self, rank: usize) -> u64 {
        self.block.cluster.as_ref().map_or(self.block.index, |cluster| cluster.members[rank].index)
    }

    pub(super) fn observe_asynchronous(
        &mut self,
        watch: &mut BlockWatch,
        step: &Step,
        op: AsyncOp,
        hazards: &mut Hazards,
    ) {
        let (ins, time) = (&step.rows.ins[..step.in_count.into()], watch.order.time);
        for lane in self.path.lanes.lanes() {
            let tracks = &mut watch.flights.tracks;
            match op {
                AsyncOp::InFlight { queue, access, size } => {
                    self.add_flight(watch, (queue, access), lane, Address(self.wide(ins, lane)), size)
                }
                AsyncOp::Commit(queue) => {
                    let track = tracks.entry(self.issuer(lane, queue)).or_default();
                    let end = track.end_epoch();
                    track.commits.push(end);
                }
                AsyncOp::Wait { queue, left, reads_only } => {
                    tracks.entry(self.issuer(lane, queue)).or_default().wait(left, reads_only, time)
                }
                AsyncOp::Mbarrier { .. } => {
                    self.use_rows(watch, &ins[..2], Usage::Address, hazards);
                    return self.use_rows(watch, &ins[2..], Usage::Control, hazards);
                }
                _ => return self.use_rows(watch, ins, Usage::Address, hazards),
            }
        }
    }

    /// The lane's access, which lies in one aligned 16 bytes, lasts until its queue is waited for.
    pub(super) fn add_flight(
        &mut self,
        watch: &mut BlockWatch,
        (queue, access): (Queue, Access),
        lane: usize,
        address: Address,
        size: u8,
    ) {
        let (rank, address) = self.owner(address);
        if access == Access::Read && address.space() != Space::Shared {
            let object = self.cx.regions.find(self.cx.memory, address);
            if !object.writable || !self.may_be_written(object.base) {
                return;
            }
        }
        let ((page, cell, bytes), issuer, site) =
            (place(rank, address, size), self.issuer(lane, queue), self.site(watch));
        let Flights { pages, tracks } = &mut watch.flights;
        let (page, epoch) = (pages.entry(page).or_default(), tracks.entry(issuer).or_default().epoch);
        page.busy |= 1 << cell;
        let cell = &mut page.cells[cell];
        cell.retain(|old| {
            old.bytes & !bytes != 0 || access != Access::Write && (old.issuer, old.access) != (issuer, access)
        });
        if cell.len() == MOST_IN_CELL {
            cell.remove(0);
        }
        cell.push(Flight { issuer, access, bytes, epoch, site });
    }

    /// `Ok` if the access is over for the thread, and whether it is for the whole block.
    fn has_landed(&self, watch: &BlockWatch, flight: &Flight, thread: usize) -> Result<bool, Missing> {
        let ((rank, issuer, queue), track) = (flight.issuer, &watch.flights.tracks[&flight.issuer]);
        let waits = &track.waits[usize::from(flight.access != Access::Read)];
        let wait = waits.get(waits.partition_point(|&(end, _)| end <= flight.epoch));
        let wait = wait.map(|&(_, time)| Event {
            block: self.block_of_rank(rank.into()),
            thread: issuer.into(),
            time,
        });
        if let Some(wait) = wait.filter(|&wait| watch.order.precedes(wait, self.block.index, thread)) {
            return Ok(wait.block == self.block.index && wait.time < watch.order.floor);
        }
        // An arrival stands for all the thread's earlier `cp.async`s, but bytes only for their own copy.
        let ties = &track.ties[track.ties.partition_point(|&(end, ..)| end <= flight.epoch)..];
        let mut own = ties.iter().take(if queue == Queue::Copy { usize::MAX } else { 1 });
        match () {
            _ if own.any(|&(_, key, phases)| watch.order.phases_known(thread, key) >= phases) => Ok(false),
            _ if wait.is_some() => Err(Missing::Barrier(queue)),
            _ if track.commits.last().is_some_and(|&end| end > flight.epoch) => Err(Missing::Wait(queue)),
            _ if queue == Queue::Transaction || !ties.is_empty() => Err(Missing::Phase),
            _ => Err(Missing::Commit(queue)),
        }
    }

    /// Tells whether it found a race. `step` has a store's values.
    pub(super) fn check_flights(
        &self,
        watch: &mut BlockWatch,
        (step, transfer): (&Step, Transfer),
        access: Access,
        touch: &Touch,
        hazards: &mut Hazards,
    ) -> bool {
        let (host, found) = (self.block.cluster.as_ref().map_or(0, |cluster| cluster.host), hazards.len());
        let (is_alone, mut pages) =
            (!self.cx.launched.is_clustered(), std::mem::take(&mut watch.flights.pages));
        // Neighbouring lanes mostly share a page, with nothing in flight where they go.
        let mut last = (u64::MAX, 0);
        for lane in touch.lanes.lanes() {
            let (address, thread) = (touch.linear.address(lane), self.warp.number as usize * LANES + lane);
            let (key, cell, bytes) = place(host, address, transfer.size);
            if last.0 != key {
                last = (key, pages.get(&key).map_or(0, |page| page.busy));
            }
            let Some(page) = (last.1 >> cell & 1 != 0).then(|| pages.get_mut(&key)).flatten() else {
                continue;
            };
            let mut race = None;
            page.cells[cell].retain(|flight| {
                let may_overlap = match flight.access {
                    Access::Read => access == Access::Read,
                    Access::Atomic => transfer.scope != Scope::Thread,
                    Access::Write => false,
                };
                if may_overlap || flight.bytes & bytes == 0 {
                    return true;
                }
                match self.has_landed(watch, flight, thread) {
                    Ok(for_all) => !(for_all && is_alone),
                    Err(_)
                        if flight.access == Access::Write
                            && self.stores_the_same(step, access, touch, lane) =>
                    {
                        true
                    }
                    Err(missing) => (race = Some((*flight, missing)), true).1,
                }
            });
            page.busy &= !(u32::from(page.cells[cell].is_empty()) << cell);
            if let Some((Flight { issuer: (rank, thread, _), access: other_access, site, .. }, missing)) =
                race
            {
                let other = (self.block_of_rank(rank.into()), thread.into(), site);
                let race = self.race_with((access, address, transfer.size), other, other_access);
                hazards.push(hazard(LaneMask::only(lane), Hazard::Unawaited(race, missing)));
            }
        }
        watch.flights.pages = pages;
        hazards.len() > found
    }

    fn stores_the_same(&self, step: &Step, access: Access, touch: &Touch, lane: usize) -> bool {
        let crate::ir::Kind::Store(Transfer { size, .. }) = step.kind else { return false };
        let mut data = step.rows.ins[2..][..size.div_ceil(4).into()].iter().enumerate();
        let is_same = |(word, &row)| {
            (touch.linear.read(lane, word) ^ self.row(row).0[lane]) << (32 - 8 * size.min(4)) == 0
        };
        access == Access::Write && !self.checks().strict && data.all(is_same)
    }

    /// The other side is a block, a thread and a site.
    pub(super) fn race_with(
        &self,
        (access, address, size): (Access, Address, u8),
        (block, thread, site): (u64, usize, u32),
        other_access: Access,
    ) -> Box<Race> {
        let launched = self.cx.launched;
        let id = ThreadId {
            block: launched.launch.grid.point_at(block),
            thread: launched.launch.block.point_at(thread as u64),
        };
        Box::new(Race {
            access,
            address,
            size: size.into(),
            object: launched.object_at(self.cx.memory, address),
            other: Party { thread: id, stack: self.stack_of(site) },
            other_access,
            same_warp: block == self.block.index && thread / LANES == self.warp.number as usize,
            scope_too_narrow: false,
        })
    }
}
