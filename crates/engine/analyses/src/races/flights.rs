//! Accesses that are still in flight (PTX ISA, "Asynchronous operations").
//!
//! The rule: an asynchronous access lasts from its instruction until it is waited for, by its own
//! thread in a group, or by any thread on an mbarrier. An access that conflicts with it must come after
//! that wait. What comes before the instruction is left to `races`, where the access counts as its thread's.
//!
//! Another cluster can come after the instruction only by a signal. So a signal shows the launch the flights in
//! global memory that are not over by then.
//!
//! Blind spots:
//! - For other launches, the access is over at its instruction.
//! - Each 16 bytes remember 32 accesses in flight.

use std::sync::atomic::Ordering::Relaxed;

use ir::asynchrony::{AsyncOp, Queue};
use ir::code::{Code, Pc, Step};
use ir::geometry::LANES;
use ir::{Access, Address, Kind, LaneMask, Scope, Space, ThreadId, Transfer};
use machine::hazard::{Hazard, Party, Race};
use machine::instructions::remote;
use machine::misuse::Missing;
use machine::runner::Runner;
use memory::{Region, lock};

use crate::races::ordering::{BlockOrder, Event};
use crate::races::queues::{Flight, Flights, Issuer, Objects, Place, Track};
use crate::sites;
use crate::sites::Sites;
use crate::state::BlockAnalyses;
use crate::touch::{Attempt, Hazards, hazard};

pub(super) fn own_rank(runner: &Runner) -> usize {
    runner.block.cluster.as_ref().map_or(0, |cluster| cluster.rank)
}

/// That of the block whose shared memory a `Touch` is in.
pub(super) fn host_rank(runner: &Runner) -> usize {
    runner.block.cluster.as_ref().map_or(0, |cluster| cluster.host)
}

pub(super) fn thread(runner: &Runner, lane: usize) -> usize {
    runner.warp.number as usize * LANES + lane
}

pub(super) fn issuer(runner: &Runner, lane: usize, queue: Queue) -> Issuer {
    (own_rank(runner) as u8, thread(runner, lane) as u16, queue)
}

pub(super) fn block_of_rank(runner: &Runner, rank: usize) -> u64 {
    runner.block.cluster.as_ref().map_or(runner.block.index, |cluster| cluster.members[rank].index)
}

/// The queue of the access at this step, if it is an asynchronous one's.
pub(super) fn queue_at(code: &Code, pc: Pc) -> Option<Queue> {
    let Kind::Async(AsyncOp::InFlight { queue, .. }) = code.steps.get(pc as usize + 1)?.kind else {
        return None;
    };
    Some(queue)
}

pub(super) fn commit(runner: &Runner, flights: &mut Flights, queue: Queue) {
    let tracks = flights.tracks.of_warp(issuer(runner, 0, queue));
    for lane in runner.path.lanes.lanes() {
        let end = tracks[lane].end_epoch();
        tracks[lane].commits.push(end);
    }
}

pub(super) fn wait(runner: &Runner, watch: &mut BlockAnalyses, queue: Queue, left: u32, reads_only: bool) {
    let tracks = watch.flights.tracks.of_warp(issuer(runner, 0, queue));
    runner.path.lanes.lanes().for_each(|lane| tracks[lane].wait(left, reads_only, watch.order.time));
    watch.flights.has_waited = true;
    watch.order.touch(runner.warp.number as usize);
}

/// Each lane's access, which lies in one aligned 16 bytes, lasts until its queue is waited for. Gives the lanes whose
/// memory the launch may write.
pub(super) fn add_flights(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    step: &Step,
    (queue, access, size): (Queue, Access, u8),
) -> LaneMask {
    let (site, launched, mut added) = (sites::site(runner, watch), runner.cx.launched, LaneMask::NONE);
    let Flights { pages, tracks, guarded, unexposed, .. } = &mut watch.flights;
    let (tracks, mut constant) = (tracks.of_warp(issuer(runner, 0, queue)), Region::EMPTY);
    for lane in runner.path.lanes.lanes() {
        let (rank, address) = remote::owner(runner, Address(runner.wide(&step.rows.ins, lane)));
        let is_shared = address.space() == Space::Shared;
        if address.0.wrapping_sub(constant.base) < constant.size {
            continue;
        } else if access == Access::Read && !is_shared {
            let object = runner.cx.regions.find(runner.cx.memory, address);
            if !object.writable || !launched.may_be_written(runner.cx.memory, object.base) {
                constant = object;
                continue;
            }
        }
        let (place, issuer) = (Place::of(rank, address, size), issuer(runner, lane, queue));
        let flight = Flight { issuer, access, bytes: place.bytes, epoch: tracks[lane].epoch, site };
        pages[usize::from(is_shared)].entry(place.page).or_default().add(place.cell, flight);
        guarded.guard(address, access);
        if !is_shared && launched.kernel.order_matters {
            unexposed.push((place, flight));
        }
        added |= LaneMask::only(lane);
    }
    added
}

/// The whole block has passed a barrier. Unless other blocks can reach its shared memory, forgets what is over there.
#[inline(always)]
pub(crate) fn passed_barrier(flights: &mut Flights, order: &BlockOrder) {
    if flights.has_waited && !flights.is_clustered {
        sweep(flights, order);
    }
}

#[inline(never)]
fn sweep(flights: &mut Flights, order: &BlockOrder) {
    let Flights { pages: [_, pages], tracks, guarded, has_waited, .. } = flights;
    *has_waited = false;
    *guarded = Objects(guarded.0.map(|objects| objects & Objects::bit(None)));
    for (&key, page) in pages.iter_mut().filter(|(_, page)| page.busy[1] != 0) {
        for cell in LaneMask(page.busy[1]).lanes() {
            page.retain(cell, |flight| {
                let track = tracks.get(flight.issuer);
                track.wait_for(flight.epoch, flight.access).is_none()
                    && track.ties_of(flight).all(|(key, phases)| order.phases_known_to_block(key) < phases)
            });
        }
        for (access, busy) in [Access::Write, Access::Read].into_iter().zip(page.busy) {
            if busy != 0 {
                guarded.guard(Place::locate(key, 0).1, access);
            }
        }
    }
}

/// Who is known to come after a flight's end.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Over {
    Thread,
    Warp,
    Block,
}

/// `block` is the issuer's.
fn has_landed(
    (runner, order): (&Runner, &BlockOrder),
    (block, track): (u64, &Track),
    flight: &Flight,
    thread: usize,
) -> Result<Over, Missing> {
    let (_, issuer, queue) = flight.issuer;
    let wait =
        track.wait_for(flight.epoch, flight.access).map(|time| Event { block, thread: issuer.into(), time });
    if let Some(wait) = wait.filter(|&wait| order.precedes(wait, runner.block.index, thread)) {
        return Ok(if block == runner.block.index && wait.time < order.floor {
            Over::Block
        } else {
            Over::Thread
        });
    }
    let is_known =
        |known: &dyn Fn(u64) -> u32| track.ties_of(flight).any(|(key, phases)| known(key) >= phases);
    match () {
        _ if is_known(&|key| order.phases_known_to_warp(thread / LANES, key)) => Ok(Over::Warp),
        _ if is_known(&|key| order.phases_known(thread, key)) => Ok(Over::Thread),
        _ if wait.is_some() => Err(Missing::Barrier(queue)),
        _ if track.commits.last().is_some_and(|&end| end > flight.epoch) => Err(Missing::Wait(queue)),
        _ if queue == Queue::Transaction || track.ties_of(flight).next().is_some() => Err(Missing::Phase),
        _ => Err(Missing::Commit(queue)),
    }
}

impl Attempt<'_, '_> {
    fn conflicts(&self, flight: &Flight, place: Place) -> bool {
        flight.bytes & place.bytes != 0
            && match flight.access {
                Access::Read => self.access != Access::Read,
                Access::Atomic => self.transfer.scope == Scope::Thread,
                Access::Write => true,
            }
    }

    /// Whether the lane stores what the flight has written.
    fn repeats(&self, runner: &Runner, flight: &Flight, lane: usize) -> bool {
        let Kind::Store(Transfer { size, .. }) = self.step.kind else { return false };
        let mut data = self.step.rows.ins[2..][..size.div_ceil(4).into()].iter().enumerate();
        let is_same = |(word, &row)| {
            (self.touch.linear.read(lane, word) ^ runner.row(row).0[lane]) << (32 - 8 * size.min(4)) == 0
        };
        flight.access == Access::Write && !runner.cx.launched.checks.strict && data.all(is_same)
    }

    fn race(&self, runner: &Runner, sites: &Sites, lane: usize, (block, flight): (u64, Flight)) -> Box<Race> {
        let own = (self.access, self.touch.linear.address(lane), self.transfer.size);
        race_with(runner, sites, own, (block, flight.issuer.1.into(), flight.site), flight.access)
    }
}

pub(super) fn check_flights(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    attempt: Attempt,
    hazards: &mut Hazards,
) {
    let (Attempt { touch, transfer, .. }, Flights { pages, tracks, .. }) = (attempt, &mut watch.flights);
    let pages = &mut pages[usize::from(touch.linear.shared_slot().is_some())];
    let (host, side) = (host_rank(runner), usize::from(attempt.access != Access::Read));
    // Neighbouring lanes mostly share a page with nothing in flight where they go, or else a copy that is over.
    let (mut last, mut over) = ((u64::MAX, 0), None);
    for lane in touch.lanes.lanes() {
        let place = Place::of(host, touch.linear.address(lane), transfer.size);
        if last.0 != place.page {
            last = (place.page, pages.get(&place.page).map_or(0, |page| page.busy[side]));
        }
        let Some(page) = (last.1 >> place.cell & 1 != 0).then(|| pages.get_mut(&place.page)).flatten() else {
            continue;
        };
        let mut race = None;
        page.retain(place.cell, |flight| {
            if !attempt.conflicts(flight, place) || over == Some((flight.issuer, flight.epoch)) {
                return true;
            }
            let block = block_of_rank(runner, flight.issuer.0.into());
            match has_landed(
                (runner, &watch.order),
                (block, tracks.get(flight.issuer)),
                flight,
                thread(runner, lane),
            ) {
                Ok(Over::Block) => return runner.cx.launched.is_clustered(),
                Ok(Over::Warp) => over = Some((flight.issuer, flight.epoch)),
                Err(missing) if !attempt.repeats(runner, flight, lane) => {
                    race = Some(((block, *flight), missing))
                }
                _ => {}
            }
            true
        });
        if let Some((other, missing)) = race {
            let race = attempt.race(runner, &watch.launch.sites, lane, other);
            hazards.push(hazard(LaneMask::only(lane), Hazard::Unawaited(race, missing)));
        }
    }
}

/// The access is strong and to global memory, so it may be a signal to or from another cluster.
pub(super) fn exchange_flights(runner: &Runner, watch: &mut BlockAnalyses, attempt: Attempt) {
    let (flights, signaller) = (&mut watch.flights, thread(runner, attempt.touch.lanes.first()));
    if attempt.access != Access::Write && watch.launch.has_exposed.load(Relaxed) {
        flights.sees_exposed = true;
        flights.watched = Objects(flights.watched.0.map(|objects| objects | Objects::bit(None)));
    }
    if attempt.access == Access::Read || flights.unexposed.is_empty() && flights.exposed.is_empty() {
        return;
    }
    let mut exposed = lock(&watch.launch.exposed);
    for (place, flight) in flights.unexposed.drain(..) {
        let (block, track) =
            (block_of_rank(runner, flight.issuer.0.into()), flights.tracks.get(flight.issuer));
        if has_landed((runner, &watch.order), (block, track), &flight, signaller).is_err() {
            let cell = exposed.cells.entry((place.page, place.cell)).or_default();
            cell.retain(|(_, old)| old.bytes & !flight.bytes != 0 || old.access != flight.access);
            cell.push((block, flight));
            flights.exposed.insert(flight.issuer);
            watch.launch.has_exposed.store(true, Relaxed);
        }
    }
    for &issuer in &flights.exposed {
        let block = block_of_rank(runner, issuer.0.into());
        exposed.tracks.entry((block, issuer)).or_default().catch_up_with(flights.tracks.get(issuer));
    }
}

pub(super) fn check_exposed(runner: &Runner, watch: &BlockAnalyses, attempt: Attempt, hazards: &mut Hazards) {
    let (exposed, launched) = (lock(&watch.launch.exposed), runner.cx.launched);
    for lane in attempt.touch.lanes.lanes() {
        let place = Place::of(0, attempt.touch.linear.address(lane), attempt.transfer.size);
        for &(block, flight) in exposed.cells.get(&(place.page, place.cell)).into_iter().flatten() {
            let track = &exposed.tracks[&(block, flight.issuer)];
            if launched.leader(block) != launched.leader(runner.block.index)
                && attempt.conflicts(&flight, place)
                && let Err(missing) =
                    has_landed((runner, &watch.order), (block, track), &flight, thread(runner, lane))
                && !attempt.repeats(runner, &flight, lane)
            {
                let race = attempt.race(runner, &watch.launch.sites, lane, (block, flight));
                hazards.push(hazard(LaneMask::only(lane), Hazard::Unawaited(race, missing)));
            }
        }
    }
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
