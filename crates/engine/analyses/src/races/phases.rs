//! What the phases of mbarriers and of a cluster's barrier order.
//!
//! The rules (PTX ISA, "mbarrier" and "barrier.cluster"): a wait that succeeds comes after the arrivals of that
//! phase and of earlier ones. Every use of an mbarrier must come after its initialisation, and before it is
//! initialised again, invalidated or overwritten.
//!
//! Libraries hand a buffer back to another block with the default scope, which is their own block's. So that scope
//! is too narrow only for a block that has stored to the other one.

use std::mem::take;
use std::sync::atomic::Ordering::Relaxed;

use ir::asynchrony::{MbarrierOp, Queue};
use ir::geometry::LANES;
use ir::{Access, Address, LaneMask};
use machine::block::Block;
use machine::hazard::Hazard;
use machine::mbarrier::Use;
use machine::misuse::Missing;
use machine::runner::{Flow, Runner};
use machine::warp::Warp;

use crate::races::arrivals::{Barrier, Errand, LastUse, Mbarrier};
use crate::races::flights::{self, own_rank, thread};
use crate::races::ordering::{BlockOrder, Event, block_key, mbarrier_key};
use crate::races::{completions, visits};
use crate::state::BlockAnalyses;
use crate::touch::{Attempt, Hazards, hazard};
use crate::{report, sites};

const MBARRIER_BYTES: u8 = 8;

/// The race of a lane's write to the mbarrier with a use of it, if there is one.
fn race_with_use(
    runner: &Runner,
    watch: &BlockAnalyses,
    mbarrier: &Mbarrier,
    address: Address,
    lane: usize,
) -> Option<Hazard> {
    // libcu++ lets one lane speak for its warp after a `match.sync`, which orders no memory.
    let LastUse { block, warp, lanes, site, .. } =
        *mbarrier.uses.iter().find(|&&LastUse { block, warp, time, .. }| {
            let mut events = (warp * LANES..).take(LANES).map(|thread| Event { block, thread, time });
            !events.any(|event| watch.order.precedes(event, runner.block.index, thread(runner, lane)))
        })?;
    let (own, other) =
        ((Access::Write, address, MBARRIER_BYTES), (block, warp * LANES + lanes.first(), site));
    Some(Hazard::Unawaited(
        flights::race_with(runner, &watch.launch.sites, own, other, Access::Atomic),
        Missing::LastUse,
    ))
}

pub(crate) fn check_use(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    used: &Use,
    op: MbarrierOp,
) -> Result<(), Flow> {
    let (key, lanes) = ((used.rank, used.address), used.lanes);
    let Some(mbarrier) = watch.phases.mbarriers.get(&key) else { return Ok(()) };
    let is_end = matches!(op, MbarrierOp::Init | MbarrierOp::Invalidate);
    let late = is_end.then(|| race_with_use(runner, watch, mbarrier, used.address, lanes.first())).flatten();
    let unsettled =
        |(init, _): &(Event, u32)| init.block != runner.block.index || init.time >= watch.order.floor;
    let early = mbarrier.initialised.filter(|init| op != MbarrierOp::Init && unsettled(init)).and_then(
        |(init, site)| {
            let early =
                lanes.filter(|lane| !watch.order.precedes(init, runner.block.index, thread(runner, lane)));
            (!early.is_empty()).then(|| {
                let (own, other) =
                    ((Access::Atomic, used.address, MBARRIER_BYTES), (init.block, init.thread, site));
                let race = flights::race_with(runner, &watch.launch.sites, own, other, Access::Write);
                hazard(early, Hazard::Unawaited(race, Missing::Initialisation))
            })
        },
    );
    let Some(found) = early.or(late.map(|late| hazard(lanes, late))) else { return Ok(()) };
    // Once is enough, and a loop would tell it at every try.
    watch.phases.mbarriers.entry(key).and_modify(|mbarrier| mbarrier.initialised = None);
    report::with_watch(runner, watch, |_, _, hazards| hazards.push(found))
}

/// A store or an atomic in shared memory.
pub(super) fn check_overwrite(
    runner: &Runner,
    watch: &BlockAnalyses,
    attempt: Attempt,
    hazards: &mut Hazards,
) {
    let (linear, size) = (&attempt.touch.linear, u64::from(attempt.transfer.size));
    let Some(&(lowest, highest)) = linear.shared_slot().and_then(|slot| watch.phases.spans.get(&slot)) else {
        return;
    };
    for lane in attempt.touch.lanes.lanes() {
        let start = linear.address(lane).0;
        let places = (start & !u64::from(MBARRIER_BYTES - 1)..start + size)
            .step_by(MBARRIER_BYTES.into())
            .map(Address);
        let race = places.filter(|address| (lowest..=highest).contains(address)).find_map(|address| {
            let mbarrier = watch.phases.mbarriers.get(&(flights::host_rank(runner), address))?;
            race_with_use(runner, watch, mbarrier, address, lane)
        });
        hazards.extend(race.map(|race| hazard(LaneMask::only(lane), race)));
    }
}

impl Mbarrier {
    fn note_use(&mut self, used: LastUse) {
        match self.uses.iter_mut().find(|known| (known.block, known.warp) == (used.block, used.warp)) {
            Some(known) => *known = used,
            None => self.uses.push(used),
        }
    }

    /// `own` has its block's order, if that block is the one that ends the phase.
    fn end_phase(&mut self, own: Option<(u64, &mut BlockOrder)>) {
        for arrival in &self.arrivals {
            self.warp_times[arrival.warp] = self.warp_times[arrival.warp].max(arrival.warp_time);
        }
        let gathered = &mut self.barrier.gathered;
        if let Some((block, order)) = own {
            let floor = order.floor_after(&self.warp_times);
            if floor > order.floor.max(self.floor) {
                self.floor = floor;
                gathered.learn(block_key(block), floor);
            }
        }
        self.arrivals
            .drain(..)
            .filter(|arrival| arrival.time > self.floor)
            .for_each(|it| it.add_to(gathered));
        self.phases += 1;
        if self.is_tied {
            gathered.learn(self.key, self.phases);
        }
        self.barrier.completed = gathered.clone();
    }
}

pub(crate) fn order_mbarrier(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    used: &Use,
    op: MbarrierOp,
    ordered: bool,
) {
    if !runner.cx.launched.checks.races {
        return;
    }
    let (site, block, warp) = (sites::site(runner, watch), runner.block.index, runner.warp.number as usize);
    let is_own = used.rank == own_rank(runner);
    if !is_own && op != (MbarrierOp::Complete { by_copy: true }) {
        visits::note_visit(runner, watch, (used.rank, used.address), used.lanes, Errand::Signal);
    }
    let ordered = ordered && (is_own || is_wide_enough(runner, watch, used, op));
    let BlockAnalyses { order, phases, flights, launch, .. } = watch;
    let key = mbarrier_key(flights::block_of_rank(runner, 0), phases.mbarriers.len());
    let mbarrier = phases.mbarriers.entry((used.rank, used.address)).or_insert_with(|| {
        let span = phases.spans.entry(used.address.shared_slot()).or_insert((used.address, used.address));
        *span = (span.0.min(used.address), span.1.max(used.address));
        flights.watched.guard(used.address, Access::Read);
        Mbarrier { key, ..Mbarrier::default() }
    });
    let last_use = LastUse { block, warp, lanes: used.lanes, time: order.time, site };
    let queue = match op {
        MbarrierOp::Init | MbarrierOp::Invalidate => {
            let init = Event { block, thread: thread(runner, used.lanes.first()), time: order.time };
            let Mbarrier { key, is_tied, phases, awaited, .. } = *mbarrier;
            let initialised = (op == MbarrierOp::Init).then_some((init, site));
            *mbarrier = Mbarrier { key, is_tied, phases, awaited, initialised, ..Mbarrier::default() };
            return order.touch(warp);
        }
        MbarrierOp::Test => {
            mbarrier.note_use(last_use);
            if !used.completing.is_empty() {
                mbarrier.awaited = mbarrier.phases;
                flights.has_waited |= mbarrier.is_tied;
                order.acquire(runner.warp, used.completing, ordered, &mbarrier.barrier.completed);
            }
            if ordered && used.completing == runner.warp.live {
                order.raise_floor(warp, mbarrier.floor);
            }
            return;
        }
        MbarrierOp::Arrive { .. } if ordered => {
            mbarrier.note_use(last_use);
            if is_own {
                mbarrier.released[warp] = (used.lanes, order.time + 1);
            }
            None
        }
        MbarrierOp::Track { .. } => Some(Queue::Copy),
        MbarrierOp::Complete { by_copy: true } => Some(Queue::Transaction),
        _ => None,
    };
    mbarrier.is_tied |= queue.is_some();
    let released = Some(mbarrier.released[warp]).filter(|(lanes, _)| is_own && lanes.covers(used.lanes));
    let withholds = queue.is_some()
        && order.has_ordinary_since(warp, released.map_or(0, |(_, time)| time))
        && completions::ends_copy(runner, op);
    // The lanes of one instruction may end several phases.
    let mut rest = used.lanes;
    while !rest.is_empty() {
        let last = (rest & used.completing).lanes().next();
        let lanes = rest & last.map_or(LaneMask::ALL, |last| LaneMask::lowest(last as u32 + 1));
        rest &= !lanes;
        for (lane, queue) in lanes.lanes().zip(queue.into_iter().cycle()) {
            flights.tie(flights::issuer(runner, lane, queue), mbarrier.key, mbarrier.phases + 1);
        }
        let (issuer, gathered) = ((block, &*runner.warp), &mut mbarrier.barrier.gathered);
        if withholds {
            launch.has_withheld.store(true, Relaxed);
            order.release_copies(issuer, lanes, gathered);
        } else {
            match order.arrive(issuer, lanes, ordered, gathered) {
                Some(arrival) if is_own => mbarrier.arrivals.push(arrival),
                arrival => arrival.iter().for_each(|arrival| arrival.add_to(gathered)),
            }
        }
        if last.is_some() {
            mbarrier.end_phase(is_own.then_some((block, order)));
        }
    }
}

/// The mbarrier is another block's. Tells whether the operation's scope is wide enough for what it may release.
fn is_wide_enough(runner: &Runner, watch: &mut BlockAnalyses, used: &Use, op: MbarrierOp) -> bool {
    let MbarrierOp::Arrive { is_narrow, .. } = op else { return true };
    let stored_to = watch.phases.stored_to.entry(own_rank(runner)).or_default();
    *stored_to &= !(u32::from(!is_narrow) << used.rank);
    *stored_to >> used.rank & 1 == 0
}

/// A thread has made a fence for its cluster, or wider.
pub(crate) fn note_wide_fence(runner: &Runner, watch: &mut BlockAnalyses) {
    watch.phases.stored_to.remove(&own_rank(runner));
}

pub(crate) fn order_cluster_arrival(runner: &Runner, watch: &mut BlockAnalyses, ordered: bool) {
    if runner.cx.launched.checks.races {
        let gathered = &mut watch.phases.cluster.gathered;
        watch.order.release((runner.block.index, runner.warp), runner.path.lanes, ordered, gathered);
    }
}

pub(crate) fn order_cluster_wait(runner: &Runner, watch: &mut BlockAnalyses) {
    if runner.cx.launched.checks.races {
        watch.order.acquire(runner.warp, runner.path.lanes, true, &watch.phases.cluster.completed);
    }
}

/// The cluster's barrier is complete. Threads that have exited count as having arrived.
pub(crate) fn order_cluster_phase(
    watch: &mut BlockAnalyses,
    own: (u64, &[Warp]),
    peers: &mut dyn Iterator<Item = &mut Block>,
) {
    let mut gathered = take(&mut watch.phases.cluster.gathered);
    let mut add_exited = |watch: &mut BlockAnalyses, (block, warps): (u64, &[Warp])| {
        for warp in warps.iter().filter(|warp| warp.live != warp.present) {
            watch.order.release((block, warp), warp.present & !warp.live, true, &mut gathered);
        }
    };
    for Block { data, warps, .. } in peers {
        if let Some(peer) = data.observer.get() {
            add_exited(peer, (data.index, warps));
        }
    }
    add_exited(watch, own);
    watch.phases.cluster = Barrier { completed: gathered.clone(), gathered };
    watch.phases.stored_to.clear();
}
