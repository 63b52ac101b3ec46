//! When a block's shared memory may be used by others (PTX ISA, "Shared State Space").
//!
//! The rule: an access to another block must come after that block starts, and before it exits. So must a signal
//! to its mbarrier, and the end of each bulk copy from or to it. An atomic or a signal also comes before the
//! exit of a block that has polled that variable, or waited for that phase.

use ir::asynchrony::Queue;
use ir::{Access, Address, Kind, LaneMask, ThreadId, Transfer};
use machine::block::BlockData;
use machine::fault::Fault;
use machine::misuse::{Absence, Misuse, Target, misuse};
use machine::runner::{Context, Flow, Runner};

use crate::races::arrivals::{Errand, Visit};
use crate::races::flights::{self, own_rank, thread};
use crate::races::ordering::Event;
use crate::races::queues::{Flight, Objects, Place};
use crate::state::BlockAnalyses;
use crate::{report, sites};

/// The path is about to access the block of this rank, at this address in its first lane.
pub(crate) fn check_visit(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    (rank, address): (usize, Address),
    transfer: Transfer,
) -> Result<(), Flow> {
    let (launch, lanes) = (&runner.cx.launched.launch, runner.path.lanes);
    let cluster =
        runner.block.cluster.as_ref().filter(|it| it.rank != rank && runner.cx.launched.checks.races);
    let Some(cluster) = cluster else { return Ok(()) };
    let (own, block) = (&cluster.members[cluster.rank], cluster.members[rank].index);
    let mut starts = (0..launch.block.count() as usize).map(|thread| Event { block, thread, time: 0 });
    let is_early = own.waited == 0
        && !starts.any(|start| watch.order.precedes(start, own.index, thread(runner, lanes.first())));
    let kind = runner.code.steps[runner.path.pc as usize].kind;
    if flights::queue_at(runner.code, runner.path.pc).is_none() {
        let is_signal = transfer.strong && !matches!(kind, Kind::Load(_));
        note_visit(
            runner,
            watch,
            (rank, address),
            lanes,
            if is_signal { Errand::Atomic } else { Errand::Access },
        );
        if is_signal {
            watch.flights.watched.guard(address, Access::Write);
        } else if matches!(kind, Kind::Store(_)) {
            *watch.phases.stored_to.entry(cluster.rank).or_default() |= 1 << rank;
        }
    }
    if !is_early {
        return Ok(());
    }
    let (target, block) = (runner.target(address), launch.grid.point_at(block));
    let fault = misuse(Misuse::AbsentBlock { target, block, absence: Absence::MayNotHaveStarted });
    report::with_watch(runner, watch, |_, _, hazards| hazards.push((lanes, fault)))
}

pub(super) fn note_visit(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    (rank, address): (usize, Address),
    lanes: LaneMask,
    errand: Errand,
) {
    let (site, Some(cluster)) = (sites::site(runner, watch), &runner.block.cluster) else { return };
    let mbarrier_phases = watch.phases.mbarriers.get(&(rank, address)).map_or(0, |mbarrier| mbarrier.phases);
    let arrived = cluster.members[cluster.rank].arrived[runner.warp.number as usize];
    watch.order.touch(runner.warp.number as usize);
    for lane in lanes.lanes() {
        let phase = cluster.phase + u32::from(arrived.contains(lane));
        let visit = Visit { time: watch.order.time, phase, site, address, mbarrier_phases };
        watch.phases.visits.insert((rank, runner.block.index, thread(runner, lane), errand), visit);
    }
}

/// A strong read of a shared variable.
pub(super) fn note_poll(runner: &Runner, watch: &mut BlockAnalyses, slot: Option<usize>) {
    if !watch.phases.visits.is_empty() && flights::host_rank(runner) == own_rank(runner) {
        *watch.phases.polled.entry(own_rank(runner)).or_default() |= Objects::bit(slot);
    }
}

/// The block has exited. Reports the uses of its memory that nothing ordered before that.
pub(crate) fn check_departure(watch: &mut BlockAnalyses, cx: &Context, data: &mut BlockData) {
    let Some(cluster) = &data.cluster else { return };
    let (launched, rank, position) = (cx.launched, cluster.rank, data.position);
    let target = |address| Target { address, object: launched.object_at(cx.memory, address) };
    let visits =
        late_visits(watch, rank, cluster.members[rank].waited).into_iter().map(|(visitor, visit)| {
            let absence = Absence::MayHaveExited;
            (
                visitor,
                visit.site,
                Misuse::AbsentBlock { target: target(visit.address), block: position, absence },
            )
        });
    let copies =
        late_copies(watch, rank).into_iter().map(|(address, Flight { issuer, access, site, .. })| {
            let issuer = (cluster.members[usize::from(issuer.0)].index, issuer.1.into());
            (issuer, site, Misuse::OutlivesBlock { target: target(address), access })
        });
    for ((block, thread), site, fault) in visits.chain(copies) {
        data.log.record(Fault {
            kind: misuse(fault),
            thread: ThreadId {
                block: launched.launch.grid.point_at(block),
                thread: launched.launch.block.point_at(thread as u64),
            },
            stack: watch.launch.sites.stack(&launched.kernel.code, site).to_vec(),
            count: 1,
            in_team: None,
        });
    }
}

/// With their blocks and threads. The block has `waited` for this many phases of the cluster's barrier.
fn late_visits(watch: &mut BlockAnalyses, own: usize, waited: u32) -> Vec<((u64, usize), Visit)> {
    let (phases, polled) = (&mut watch.phases, |it: Option<&u32>| it.copied().unwrap_or(0));
    let polled = polled(phases.polled.get(&own));
    let is_awaited = |errand, visit: &Visit| match errand {
        Errand::Access => false,
        Errand::Atomic => polled & Objects::bit(Some(visit.address.shared_slot())) != 0,
        Errand::Signal => {
            phases.mbarriers.get(&(own, visit.address)).is_some_and(|it| it.awaited > visit.mbarrier_phases)
        }
    };
    let visits = phases.visits.extract_if(|&(rank, ..), _| rank == own);
    let mut late: Vec<_> =
        visits.filter(|((.., errand), visit)| visit.phase >= waited && !is_awaited(*errand, visit)).collect();
    if !late.is_empty() {
        let known = watch.order.known_to_any();
        late.retain(|&((_, block, thread, _), Visit { time, .. })| {
            !Event { block, thread, time }.is_in(&known)
        });
    }
    late.sort_unstable_by_key(|(visitor, _)| *visitor);
    late.into_iter().map(|((_, block, thread, _), visit)| ((block, thread), visit)).collect()
}

/// For each bulk copy that nobody has waited for, the first address that it has in the block.
fn late_copies(watch: &BlockAnalyses, own: usize) -> Vec<(Address, Flight)> {
    let (mut late, mut over) = (std::collections::BTreeMap::new(), None);
    let pages = watch.flights.pages[1].iter().filter(|&(&key, _)| Place::locate(key, 0).0 == own);
    for (&key, page) in pages {
        let cells =
            LaneMask(page.busy[1]).lanes().flat_map(|cell| page.cells[cell].iter().map(move |it| (cell, it)));
        for (cell, flight) in cells.filter(|(_, it)| matches!(it.issuer.2, Queue::Bulk | Queue::Transaction))
        {
            let (copy, address) = ((flight.issuer, flight.epoch), Place::locate(key, cell).1);
            let track = watch.flights.tracks.get(flight.issuer);
            let is_awaited = |(key, phases)| {
                watch.phases.mbarriers.values().any(|it| it.key == key && it.awaited >= phases)
            };
            if over == Some(copy)
                || track.wait_for(flight.epoch, flight.access).is_some()
                || track.ties_of(flight).any(is_awaited)
            {
                over = Some(copy);
                continue;
            }
            let first =
                late.entry((flight.issuer.0, flight.issuer.1, flight.site)).or_insert((address, *flight));
            first.0 = first.0.min(address);
        }
    }
    late.into_values().collect()
}
