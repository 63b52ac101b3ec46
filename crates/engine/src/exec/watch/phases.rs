//! What the phases of mbarriers and of a cluster's barrier order, and when a block may be visited.
//!
//! The rules (PTX ISA, "mbarrier", "barrier.cluster" and "Shared State Space"): a wait that succeeds
//! comes after the arrivals of that phase and of earlier ones. Every use of an mbarrier must come after its
//! initialisation. An access to another block must come after that block starts, and before it exits.
//!
//! Blind spots:
//! - An mbarrier's scope is not checked, nor whether it is still in use when it is initialised again.
//! - A copy's completion releases all that its thread did before it.
//! - Atomics and mbarrier operations on another block are checked against its exit only as they ran here.

use std::mem::{swap, take};

use rustc_hash::FxHashMap;

use super::super::asynchronous::misuse;
use super::super::block::Block;
use super::super::mbarrier::Use;
use super::super::{Context, Flow, Runner};
use super::knowledge::Knowledge;
use super::ordering::{Event, mbarrier_key};
use super::{BlockWatch, Hazards, hazard};
use crate::asynchrony::{Absence, MbarrierOp, Missing, Misuse, Queue, Target};
use crate::geometry::LANES;
use crate::ir::Transfer;
use crate::{Access, Address, Fault, Hazard, LaneMask, ThreadId};

#[derive(Clone, Default)]
struct Barrier {
    /// What the arrivals have released: all so far, and those up to the last phase's end.
    gathered: Knowledge,
    completed: Knowledge,
}

#[derive(Clone, Default)]
struct Mbarrier {
    barrier: Barrier,
    /// Knowledge of this key counts its phases, whatever it was initialised to in between.
    key: u64,
    phases: u32,
    /// With its site.
    initialised: Option<(Event, u32)>,
}

/// A thread's latest plain access to another block.
#[derive(Clone)]
struct Visit {
    time: u32,
    /// The phase of the cluster's barrier at which the thread arrives next.
    phase: u32,
    site: u32,
    address: Address,
}

/// Those of a whole cluster.
#[derive(Clone, Default)]
pub struct Phases {
    cluster: Barrier,
    /// By their block's rank and their address.
    mbarriers: FxHashMap<(usize, Address), Mbarrier>,
    /// By the rank of the block visited, then the visitor's block and thread.
    visits: FxHashMap<(usize, u64, usize), Visit>,
}

impl BlockWatch {
    pub(in crate::exec) fn trade_cluster_state(&mut self, other: &mut BlockWatch) {
        swap(&mut self.flights, &mut other.flights);
        swap(&mut self.phases, &mut other.phases);
    }

    /// Trades all that is known about the two blocks' shared memory.
    pub(in crate::exec) fn trade_shared(&mut self, other: &mut BlockWatch) {
        swap(&mut self.races, &mut other.races);
        swap(&mut self.shared_unset, &mut other.shared_unset);
        self.order.trade_published(&mut other.order);
    }
}

impl Runner<'_, '_> {
    fn with_order(
        &mut self,
        look: impl FnOnce(&mut Self, &mut BlockWatch, &mut Hazards),
    ) -> Result<(), Flow> {
        if self.checks().races { self.with_watch(look) } else { Ok(()) }
    }

    fn thread(&self, lane: usize) -> usize {
        self.warp.number as usize * LANES + lane
    }

    pub(in crate::exec) fn check_initialised(&mut self, used: &Use, op: MbarrierOp) -> Result<(), Flow> {
        self.with_order(|runner, watch, hazards| {
            let known =
                watch.phases.mbarriers.get_mut(&(used.rank, used.address)).filter(|_| op != MbarrierOp::Init);
            let Some(mbarrier @ &mut Mbarrier { initialised: Some((init, site)), .. }) = known else {
                return;
            };
            let early = used
                .lanes
                .filter(|lane| !watch.order.precedes(init, runner.block.index, runner.thread(lane)));
            if !early.is_empty() {
                // Once is enough, and a loop would tell it at every try.
                mbarrier.initialised = None;
                let race = runner.race_with(
                    (Access::Atomic, used.address, 8),
                    (init.block, init.thread, site),
                    Access::Write,
                );
                hazards.push(hazard(early, Hazard::Unawaited(race, Missing::Initialisation)));
            }
        })
    }

    pub(in crate::exec) fn order_mbarrier(&mut self, used: &Use, op: MbarrierOp, ordered: bool) {
        _ = self.with_order(|runner, watch, _| {
            let site = (op == MbarrierOp::Init).then(|| runner.site(watch));
            let (BlockWatch { order, phases, flights, .. }, block) = (watch, runner.block.index);
            let key = mbarrier_key(runner.block_of_rank(0), phases.mbarriers.len());
            let mbarrier = phases.mbarriers.entry((used.rank, used.address));
            let mbarrier = mbarrier.or_insert_with(|| Mbarrier { key, ..Mbarrier::default() });
            let queue = match op {
                MbarrierOp::Init | MbarrierOp::Invalidate => {
                    let init = Event { block, thread: runner.thread(used.lanes.first()), time: order.time };
                    return (mbarrier.barrier, mbarrier.initialised) =
                        (Barrier::default(), site.map(|site| (init, site)));
                }
                MbarrierOp::Test => {
                    return order.acquire(runner.warp, used.completing, ordered, &mbarrier.barrier.completed);
                }
                MbarrierOp::Track { .. } => Some(Queue::Copy),
                MbarrierOp::Complete { by_copy: true } => Some(Queue::Transaction),
                _ => None,
            };
            // The lanes of one instruction may end several phases.
            let mut rest = used.lanes;
            while !rest.is_empty() {
                let last = (rest & used.completing).lanes().next();
                let lanes =
                    rest & last.map_or(LaneMask::ALL, |last| LaneMask(u32::MAX >> (LANES - 1 - last)));
                rest &= !lanes;
                for (lane, queue) in lanes.lanes().zip(queue.into_iter().cycle()) {
                    flights.tie(runner.issuer(lane, queue), mbarrier.key, mbarrier.phases + 1);
                }
                order.release((block, runner.warp), lanes, ordered, &mut mbarrier.barrier.gathered);
                if last.is_some() {
                    mbarrier.phases += 1;
                    mbarrier.barrier.gathered.learn(mbarrier.key, mbarrier.phases);
                    mbarrier.barrier.completed = mbarrier.barrier.gathered.clone();
                }
            }
        });
    }

    pub(in crate::exec) fn order_cluster_arrival(&mut self, ordered: bool) {
        _ = self.with_order(|runner, watch, _| {
            let gathered = &mut watch.phases.cluster.gathered;
            watch.order.release((runner.block.index, runner.warp), runner.path.lanes, ordered, gathered);
        });
    }

    pub(in crate::exec) fn order_cluster_wait(&mut self) {
        _ = self.with_order(|runner, watch, _| {
            watch.order.acquire(runner.warp, runner.path.lanes, true, &watch.phases.cluster.completed);
        });
    }

    /// The path is about to access the block of this rank, at this address in its first lane.
    pub(in crate::exec) fn check_visit(
        &mut self,
        (rank, address): (usize, Address),
        transfer: Transfer,
    ) -> Result<(), Flow> {
        self.with_order(|runner, watch, hazards| {
            let (site, launch) = (runner.site(watch), &runner.cx.launched.launch);
            let Some(cluster) = runner.block.cluster.as_ref().filter(|cluster| cluster.rank != rank) else {
                return;
            };
            let (own, block) = (&cluster.members[cluster.rank], cluster.members[rank].index);
            let has_heard = |lane| {
                let mut starts =
                    (0..launch.block.count() as usize).map(|thread| Event { block, thread, time: 0 });
                starts.any(|start| watch.order.precedes(start, own.index, runner.thread(lane)))
            };
            if own.waited == 0 && !has_heard(runner.path.lanes.first()) {
                let (target, block) = (runner.target(address), launch.grid.point_at(block));
                let fault =
                    misuse(Misuse::AbsentBlock { target, block, absence: Absence::MayNotHaveStarted });
                hazards.push((runner.path.lanes, fault));
            }
            for lane in runner.path.lanes.lanes().filter(|_| !transfer.strong) {
                let phase =
                    cluster.phase + u32::from(own.arrived[runner.warp.number as usize].contains(lane));
                let visit = Visit { time: watch.order.time, phase, site, address };
                watch.phases.visits.insert((rank, own.index, runner.thread(lane)), visit);
            }
        })
    }
}

impl Block {
    /// The cluster's barrier is complete. Threads that have exited count as having arrived.
    pub(in crate::exec) fn order_cluster_phase<'b>(&'b mut self, peers: impl Iterator<Item = &'b mut Block>) {
        let Some(mut gathered) =
            self.data.watch.as_mut().map(|watch| take(&mut watch.phases.cluster.gathered))
        else {
            return;
        };
        let mut add_exited = |Block { data, warps, .. }: &mut Block| {
            for warp in warps.iter().filter(|warp| warp.live != warp.present) {
                let order = data.watch.iter_mut().map(|watch| &mut watch.order);
                order.for_each(|order| {
                    order.release((data.index, warp), warp.present & !warp.live, true, &mut gathered)
                });
            }
        };
        peers.for_each(&mut add_exited);
        add_exited(self);
        if let Some(watch) = &mut self.data.watch {
            watch.phases.cluster = Barrier { completed: gathered.clone(), gathered };
        }
    }

    /// The block has exited. Reports the accesses to it that nothing ordered before that.
    pub(in crate::exec) fn check_departure(&mut self, cx: &Context) {
        let (Some(watch), Some(cluster)) = (&mut self.data.watch, &self.data.cluster) else { return };
        let (launched, waited) = (cx.launched, cluster.members[cluster.rank].waited);
        let visits = watch.phases.visits.extract_if(|&(rank, ..), _| rank == cluster.rank);
        let mut late: Vec<_> = visits.filter(|(_, visit)| visit.phase >= waited).collect();
        if late.is_empty() {
            return;
        }
        let known = watch.order.known_to_any();
        late.retain(|&((_, block, thread), Visit { time, .. })| !Event { block, thread, time }.is_in(&known));
        late.sort_unstable_by_key(|(visitor, _)| *visitor);
        for ((_, block, thread), Visit { site, address, .. }) in late {
            let target = Target { address, object: launched.object_at(cx.memory, address) };
            self.data.log.record(Fault {
                kind: misuse(Misuse::AbsentBlock {
                    target,
                    block: self.data.position,
                    absence: Absence::MayHaveExited,
                }),
                thread: ThreadId {
                    block: launched.launch.grid.point_at(block),
                    thread: launched.launch.block.point_at(thread as u64),
                },
                stack: launched.watch.sites.stack(&launched.kernel.code, site).to_vec(),
                count: 1,
                seat: None,
            });
        }
    }
}
