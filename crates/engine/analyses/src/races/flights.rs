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

use ir::address::SHARED_WINDOW;
use ir::asynchrony::{AsyncOp, Queue};
use ir::code::Step;
use ir::geometry::LANES;
use ir::{Access, Address, LaneMask, Scope, Space, ThreadId, Transfer};
use machine::hazard::{Hazard, Party, Race, Usage};
use machine::instructions::remote;
use machine::misuse::Missing;
use machine::runner::Runner;

use crate::races::conflicts;
use crate::races::ordering::Event;
use crate::races::queues::{Flight, Flights, Issuer, PAGE_CELLS};
use crate::sites;
use crate::sites::Sites;
use crate::state::BlockAnalyses;
use crate::touch::{Hazards, Touch, hazard};
use crate::unset::values;

const CELL: u64 = 16;
const MOST_IN_CELL: usize = 32;

/// The page, the cell and the bytes of an access. Each block's shared memory has pages of its own.
fn place(rank: usize, address: Address, size: u8) -> (u64, usize, u16) {
    let cell = (address.0 / CELL) | if address.high() == SHARED_WINDOW { (rank as u64) << 56 } else { 0 };
    (
        cell / PAGE_CELLS as u64,
        cell as usize % PAGE_CELLS,
        (((1u32 << size.min(16)) - 1) << (address.0 % CELL)) as u16,
    )
}

pub(crate) fn issuer(runner: &Runner, lane: usize, queue: Queue) -> Issuer {
    let rank = runner.block.cluster.as_ref().map_or(0, |cluster| cluster.rank);
    (rank as u8, (runner.warp.number as usize * LANES + lane) as u16, queue)
}

pub(crate) fn block_of_rank(runner: &Runner, rank: usize) -> u64 {
    runner.block.cluster.as_ref().map_or(runner.block.index, |cluster| cluster.members[rank].index)
}

pub(crate) fn observe_asynchronous(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    step: &Step,
    op: AsyncOp,
    hazards: &mut Hazards,
) {
    let (ins, time) = (&step.rows.ins[..step.in_count.into()], watch.order.time);
    for lane in runner.path.lanes.lanes() {
        let tracks = &mut watch.flights.tracks;
        match op {
            AsyncOp::InFlight { queue, access, size } => {
                add_flight(runner, watch, (queue, access), lane, Address(runner.wide(ins, lane)), size)
            }
            AsyncOp::Commit(queue) => {
                let track = tracks.entry(issuer(runner, lane, queue)).or_default();
                let end = track.end_epoch();
                track.commits.push(end);
            }
            AsyncOp::Wait { queue, left, reads_only } => {
                tracks.entry(issuer(runner, lane, queue)).or_default().wait(left, reads_only, time)
            }
            AsyncOp::Mbarrier { .. } => {
                values::use_rows(runner, watch, &ins[..2], Usage::Address, hazards);
                return values::use_rows(runner, watch, &ins[2..], Usage::Control, hazards);
            }
            _ => return values::use_rows(runner, watch, ins, Usage::Address, hazards),
        }
    }
}

/// The lane's access, which lies in one aligned 16 bytes, lasts until its queue is waited for.
pub(crate) fn add_flight(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    (queue, access): (Queue, Access),
    lane: usize,
    address: Address,
    size: u8,
) {
    let (rank, address) = remote::owner(runner, address);
    if access == Access::Read && address.space() != Space::Shared {
        let object = runner.cx.regions.find(runner.cx.memory, address);
        if !object.writable || !conflicts::may_be_written(runner, object.base) {
            return;
        }
    }
    let ((page, cell, bytes), issuer, site) =
        (place(rank, address, size), issuer(runner, lane, queue), sites::site(runner, watch));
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
fn has_landed(
    runner: &Runner,
    watch: &BlockAnalyses,
    flight: &Flight,
    thread: usize,
) -> Result<bool, Missing> {
    let ((rank, issuer, queue), track) = (flight.issuer, &watch.flights.tracks[&flight.issuer]);
    let waits = &track.waits[usize::from(flight.access != Access::Read)];
    let wait = waits.get(waits.partition_point(|&(end, _)| end <= flight.epoch));
    let wait = wait.map(|&(_, time)| Event {
        block: block_of_rank(runner, rank.into()),
        thread: issuer.into(),
        time,
    });
    if let Some(wait) = wait.filter(|&wait| watch.order.precedes(wait, runner.block.index, thread)) {
        return Ok(wait.block == runner.block.index && wait.time < watch.order.floor);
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
pub(crate) fn check_flights(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    (step, transfer): (&Step, Transfer),
    access: Access,
    touch: &Touch,
    hazards: &mut Hazards,
) -> bool {
    let (host, found) = (runner.block.cluster.as_ref().map_or(0, |cluster| cluster.host), hazards.len());
    let (is_alone, mut pages) =
        (!runner.cx.launched.is_clustered(), std::mem::take(&mut watch.flights.pages));
    // Neighbouring lanes mostly share a page, with nothing in flight where they go.
    let mut last = (u64::MAX, 0);
    for lane in touch.lanes.lanes() {
        let (address, thread) = (touch.linear.address(lane), runner.warp.number as usize * LANES + lane);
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
            match has_landed(runner, watch, flight, thread) {
                Ok(for_all) => !(for_all && is_alone),
                Err(_)
                    if flight.access == Access::Write
                        && stores_the_same(runner, step, access, touch, lane) =>
                {
                    true
                }
                Err(missing) => (race = Some((*flight, missing)), true).1,
            }
        });
        page.busy &= !(u32::from(page.cells[cell].is_empty()) << cell);
        if let Some((Flight { issuer: (rank, thread, _), access: other_access, site, .. }, missing)) = race {
            let other = (block_of_rank(runner, rank.into()), thread.into(), site);
            let race =
                race_with(runner, &watch.launch.sites, (access, address, transfer.size), other, other_access);
            hazards.push(hazard(LaneMask::only(lane), Hazard::Unawaited(race, missing)));
        }
    }
    watch.flights.pages = pages;
    hazards.len() > found
}

fn stores_the_same(runner: &Runner, step: &Step, access: Access, touch: &Touch, lane: usize) -> bool {
    let ir::Kind::Store(Transfer { size, .. }) = step.kind else { return false };
    let mut data = step.rows.ins[2..][..size.div_ceil(4).into()].iter().enumerate();
    let is_same = |(word, &row)| {
        (touch.linear.read(lane, word) ^ runner.row(row).0[lane]) << (32 - 8 * size.min(4)) == 0
    };
    access == Access::Write && !runner.cx.launched.checks.strict && data.all(is_same)
}

/// The other side is a block, a thread and a site.
pub(crate) fn race_with(
    runner: &Runner,
    sites: &Sites,
    (access, address, size): (Access, Address, u8),
    (block, thread, site): (u64, usize, u32),
    other_access: Access,
) -> Box<Race> {
    let launched = runner.cx.launched;
    let id = ThreadId {
        block: launched.launch.grid.point_at(block),
        thread: launched.launch.block.point_at(thread as u64),
    };
    Box::new(Race {
        access,
        address,
        size: size.into(),
        object: launched.object_at(runner.cx.memory, address),
        other: Party { thread: id, stack: sites.stack(runner.code, site) },
        other_access,
        same_warp: block == runner.block.index && thread / LANES == runner.warp.number as usize,
        cause: None,
    })
}
