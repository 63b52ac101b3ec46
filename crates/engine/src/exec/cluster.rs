//! The blocks of a cluster, which start together and take turns on one worker.
//!
//! The grid holds a cluster as one `Block`: the one in front, which owns the others. So a snapshot has
//! them all, and no other worker sees their shared memory. A block that uses mbarriers is a cluster
//! too, if only of one, because its waits are scheduled here.

use std::mem::{swap, take};

use rustc_hash::FxHashMap;

use super::block::{Block, BlockData, BlockEnd, Debugging};
use super::warp::{Status, Wait};
use super::{Context, Flow, Launched, Runner};
use crate::asynchrony::{AsyncOp, Awaited, ClusterValue};
use crate::geometry::LANES;
use crate::ir::{Kind, Scope};
use crate::{Address, Dim3, LaneMask, Launch};

/// Waits that fail in a row, with nothing else happening in the cluster, before it counts as deadlocked.
const MOST_FAILURES: u32 = 1 << 18;
/// After this many, time speeds up, so that a wait with a timeout of some minutes ends first.
const FAILURES_BEFORE_HASTE: u32 = 1 << 10;
const HASTE: u64 = 256;
/// How many sweeps over the blocks may poll global memory before the cluster gives way.
const PATIENCE: u32 = 16;

#[derive(Clone, Default)]
pub struct Cluster {
    /// Of the block in front.
    pub rank: usize,
    /// Of the block whose shared memory that one has in place of its own.
    pub host: usize,
    pub members: Vec<Member>,
    /// How often the cluster's barrier has completed.
    pub phase: u32,
    /// Whether the last turn left all its blocks idle, and the waits that have failed since they were.
    is_quiet: bool,
    failures: u32,
    /// In this turn: whether a barrier has changed, and the warps whose waits have failed.
    signalled: bool,
    failed: u32,
    /// The bulk copies in progress, by rank and thread.
    pub plans: FxHashMap<(usize, usize), super::bulk::Plan>,
}

#[derive(Clone, Default)]
pub struct Member {
    /// `None` while it is in front.
    pub block: Option<Box<Block>>,
    pub index: u64,
    pub has_exited: bool,
    /// For each warp, the lanes at the barrier's current phase, and those yet to wait for its last.
    pub arrived: [LaneMask; LANES],
    released: [LaneMask; LANES],
    /// How many phases some thread has waited for.
    pub waited: u32,
    /// In its last turn it did nothing but wait, and no barrier has changed since.
    is_idle: bool,
}

impl Cluster {
    pub fn signal(&mut self) {
        (self.signalled, self.is_quiet, self.failures) = (true, false, 0);
    }

    /// What to add to the clock when it is read.
    pub fn haste(&self) -> u64 {
        u64::from(self.failures.min(MOST_FAILURES).saturating_sub(FAILURES_BEFORE_HASTE)) * HASTE
    }

    fn is_over(&self) -> bool {
        self.members.iter().all(|member| member.has_exited)
    }
}

impl Launch {
    pub(crate) fn cluster_size(&self) -> Dim3 {
        self.cluster.unwrap_or(Dim3 { x: 1, y: 1, z: 1 })
    }

    pub(super) fn cluster_value(&self, block: Dim3, value: ClusterValue) -> u32 {
        let size = self.cluster_size();
        let within = Dim3 { x: block.x % size.x, y: block.y % size.y, z: block.z % size.z };
        match value {
            ClusterValue::Position(axis) => block.axis(axis) / size.axis(axis),
            ClusterValue::Count(axis) => self.grid.axis(axis) / size.axis(axis),
            ClusterValue::BlockPosition(axis) => within.axis(axis),
            ClusterValue::Size(axis) => size.axis(axis),
            ClusterValue::Rank => size.index_of(within) as u32,
            ClusterValue::Blocks => size.count() as u32,
            ClusterValue::IsExplicit => u32::from(self.cluster.is_some()).wrapping_neg(),
        }
    }

    /// Whether a scope that one of the blocks names takes in the other.
    pub(super) fn is_within(&self, scope: Scope, [a, b]: [u64; 2]) -> bool {
        match scope {
            Scope::Thread => false,
            Scope::Block => a == b,
            Scope::Cluster => self.member(a, 0) == self.member(b, 0),
            Scope::Device => true,
        }
    }

    pub(super) fn narrowed(&self, scope: Scope) -> Scope {
        if scope == Scope::Cluster && self.cluster_size().count() == 1 { Scope::Block } else { scope }
    }

    /// The block of this rank in another block's cluster.
    pub(crate) fn member(&self, block: u64, rank: u64) -> u64 {
        let (at, size) = (self.grid.point_at(block), self.cluster_size());
        let within = size.point_at(rank);
        let [x, y, z] =
            [0, 1, 2].map(|axis| at.axis(axis) / size.axis(axis) * size.axis(axis) + within.axis(axis));
        self.grid.index_of(Dim3 { x, y, z })
    }
}

impl Launched {
    /// Whether blocks run in clusters of several. They need not if the kernel couldn't tell.
    #[inline]
    pub fn is_clustered(&self) -> bool {
        self.launch.cluster.is_some_and(|size| self.kernel.needs_cluster && size.count() > 1)
    }

    /// The first block of those that run together with this one. The grid knows them all by it.
    #[inline]
    pub fn leader(&self, block: u64) -> u64 {
        if self.is_clustered() && block < self.launch.grid.count() {
            self.launch.member(block, 0)
        } else {
            block
        }
    }

    /// The block whose memory an address of another block's means, and the address that it has there.
    pub fn owner(&self, block: u64, address: Address) -> (u64, Address) {
        match address.split_rank() {
            (Some(rank), own) if let Some(owner) = self.members(block).nth(rank) => (owner, own),
            _ => (block, address),
        }
    }

    /// The blocks that run together with this one, in order.
    pub fn members(&self, block: u64) -> impl Iterator<Item = u64> + use<> {
        let ranks = 0..self.launch.cluster_size().count();
        let all = self.is_clustered().then(|| ranks.map(|rank| self.launch.member(block, rank)).collect());
        all.unwrap_or_else(|| smallvec::SmallVec::<[u64; 2]>::from_elem(block, 1)).into_iter()
    }
}

impl BlockData {
    /// Only steps that `AsyncOp::needs_cluster` may call this.
    pub(super) fn cluster(&mut self) -> &mut Cluster {
        self.cluster.as_deref_mut().expect("a kernel that needs a cluster has one")
    }
}

impl Block {
    /// Starts the block's whole cluster, with it in front.
    #[inline]
    pub fn start(&mut self, launched: &Launched, index: u64) {
        if launched.kernel.needs_cluster {
            self.start_cluster(launched, index)
        } else {
            self.start_alone(launched, index)
        }
    }

    fn start_cluster(&mut self, launched: &Launched, index: u64) {
        let members = self.data.cluster.take().into_iter().flat_map(|cluster| cluster.members);
        let mut spare = members.filter_map(|member| member.block);
        let restart = |block: &mut Block, index| {
            // The race check can't tell the stamps of a block's last user from those of its peers.
            block
                .data
                .watch
                .iter_mut()
                .filter(|_| launched.is_clustered())
                .for_each(|watch| **watch = Default::default());
            block.start_alone(launched, index);
        };
        restart(self, index);
        let member = |own: u64| {
            let mut block = (own != index).then(|| spare.next().unwrap_or_else(|| Box::new(self.clone())));
            block.iter_mut().for_each(|block| restart(block, own));
            Member { block, index: own, ..Member::default() }
        };
        let members: Vec<Member> = launched.members(index).map(member).collect();
        let rank = members.iter().position(|member| member.index == index).unwrap_or(0);
        self.data.cluster = Some(Box::new(Cluster { rank, host: rank, members, ..Cluster::default() }));
    }

    /// Makes another block of the cluster the one that this is. The log stays in front.
    pub fn bring_forward(&mut self, index: u64) {
        let Some(mut cluster) = self.data.cluster.take() else { return };
        if let Some(rank) = cluster.members.iter().position(|member| member.index == index)
            && let Some(mut other) = cluster.members[rank].block.take()
        {
            swap(self, &mut other);
            swap(&mut self.data.log, &mut other.data.log);
            if let (Some(own), Some(other)) = (&mut self.data.watch, &mut other.data.watch) {
                own.trade_cluster_state(other);
            }
            cluster.members[cluster.rank].block = Some(other);
            (cluster.rank, cluster.host) = (rank, rank);
        }
        self.data.cluster = Some(cluster);
    }

    pub(crate) fn peers_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        let members = self.data.cluster.iter_mut().flat_map(|cluster| &mut cluster.members);
        members.filter_map(|member| member.block.as_deref_mut())
    }

    /// The cluster's blocks that have not exited, in order.
    pub fn live_members(&self) -> impl Iterator<Item = &Block> {
        let members = self.data.cluster.iter().flat_map(|cluster| &cluster.members);
        let live = members
            .filter(|member| !member.has_exited)
            .map(move |member| member.block.as_deref().unwrap_or(self));
        self.data.cluster.is_none().then_some(self).into_iter().chain(live)
    }

    /// Under a debugger only the block in front runs. `Finished` is said of the whole cluster.
    #[inline]
    pub fn run(&mut self, cx: &mut Context, debugging: Option<&mut Debugging>) -> BlockEnd {
        match debugging {
            _ if self.data.cluster.is_none() => self.run_alone(cx, debugging),
            Some(debugging) => self.debug_member(cx, debugging).unwrap_or_else(|end| end),
            None => {
                let end = self.run_members(cx).unwrap_or_else(|end| end);
                self.bring_forward(cx.launched.leader(self.index()));
                end
            }
        }
    }

    fn run_members(&mut self, cx: &mut Context) -> Result<BlockEnd, BlockEnd> {
        let mut patience = PATIENCE;
        loop {
            let (mut sweep, mut is_astir) = (Turn { signalled: false, outside: false, again: true }, false);
            for rank in 0..self.data.cluster().members.len() {
                let Member { index, has_exited: false, .. } = self.data.cluster().members[rank] else {
                    continue;
                };
                self.bring_forward(index);
                let turn = self.take_turn(cx, None)?;
                (sweep.outside, sweep.again) = (sweep.outside | turn.outside, sweep.again & turn.again);
                is_astir |= turn.signalled;
            }
            patience -= u32::from(sweep.outside);
            if patience == 0 || !is_astir && !self.data.cluster().is_quiet {
                return Ok(BlockEnd::Spinning { again: sweep.again });
            }
        }
    }

    /// A replay repeats only the warps' runs, so this ends as soon as anything else changes what they see.
    fn debug_member(&mut self, cx: &mut Context, debugging: &mut Debugging) -> Result<BlockEnd, BlockEnd> {
        let (phase, rank) = (self.data.cluster().phase, self.data.cluster().rank);
        let (mut patience, mut again) = (PATIENCE, true);
        loop {
            let was_quiet = self.data.cluster().is_quiet;
            let (turn, cluster) = (self.take_turn(cx, Some(debugging))?, self.data.cluster());
            (patience, again) = (patience - u32::from(turn.outside), again & turn.again);
            let goes_on = turn.signalled || cluster.members.len() == 1 && was_quiet && cluster.is_quiet;
            if patience == 0 || !goes_on || cluster.phase != phase || cluster.members[rank].has_exited {
                return Ok(BlockEnd::Spinning { again });
            }
        }
    }

    /// Runs the block in front until it has to wait. `Err` if the cluster can't just go on.
    fn take_turn(&mut self, cx: &mut Context, debugging: Option<&mut Debugging>) -> Result<Turn, BlockEnd> {
        let end = self.run_alone(cx, debugging);
        let (outside, cluster) = (take(&mut self.data.polled_outside), self.data.cluster());
        let (rank, failed) = (cluster.rank, take(&mut cluster.failed));
        if let BlockEnd::Finished = end {
            cluster.members[rank].has_exited = true;
            cluster.signal();
            self.check_departure(cx);
        }
        self.complete_cluster_barrier();
        let is_busy =
            self.warps.iter().any(|warp| warp.status == Status::Ready && failed >> warp.number & 1 == 0);
        let cluster = self.data.cluster();
        let signalled = take(&mut cluster.signalled);
        cluster.members.iter_mut().for_each(|member| member.is_idle &= !signalled);
        cluster.members[rank].is_idle = !signalled && !outside && !is_busy;
        cluster.is_quiet = cluster.members.iter().all(|member| member.has_exited || member.is_idle);
        cluster.failures *= u32::from(cluster.is_quiet);
        match end {
            BlockEnd::Finished if !cluster.is_over() => Ok(Turn { signalled, outside, again: false }),
            BlockEnd::Spinning { .. } if cluster.failures > MOST_FAILURES => Err(self.give_up(cx)),
            BlockEnd::Spinning { again } => Ok(Turn { signalled, outside, again: again && !signalled }),
            end => Err(end),
        }
    }

    /// Threads that have exited hold up nothing.
    fn complete_cluster_barrier(&mut self) {
        let Some(mut cluster) = self.data.cluster.take() else { return };
        let has_begun = cluster.members.iter().any(|member| member.arrived != [LaneMask::NONE; LANES]);
        let is_there = |member: &Member| {
            let warps = &member.block.as_deref().unwrap_or(self).warps;
            warps.iter().zip(member.arrived).all(|(warp, arrived)| arrived.covers(warp.live))
        };
        if has_begun && cluster.members.iter().all(is_there) {
            cluster.members.iter_mut().for_each(|member| member.released = take(&mut member.arrived));
            cluster.phase += 1;
            cluster.signal();
            self.order_cluster_phase(
                cluster.members.iter_mut().filter_map(|member| member.block.as_deref_mut()),
            );
        }
        self.data.cluster = Some(cluster);
    }

    fn give_up(&mut self, cx: &Context) -> BlockEnd {
        let waiters = self.live_members().flat_map(|block| block.waiters(cx.launched)).collect();
        let fault = crate::grid::stuck(waiters, self.awaited(cx.launched, cx.memory));
        let fault = fault.expect("some warp is alive");
        self.data.log.record(fault.clone());
        BlockEnd::Failed(Box::new(fault))
    }

    /// A thread whose wait has just failed, and what for. An mbarrier is the likelier culprit.
    pub fn awaited(&self, launched: &Launched, memory: &crate::Memory) -> Option<(crate::Party, Awaited)> {
        let paths = || {
            let warps =
                self.live_members().flat_map(|block| block.warps.iter().map(move |warp| (block, warp)));
            warps.flat_map(|(block, warp)| warp.paths.iter().map(move |path| (block, warp, *path)))
        };
        let at_mbarrier =
            paths().find_map(|(block, warp, path)| block.data.awaited_mbarrier(launched, memory, warp, path));
        at_mbarrier.or_else(|| {
            let is_wait =
                |pc: u32| launched.kernel.code.steps[pc as usize].kind == Kind::Async(AsyncOp::ClusterWait);
            let (block, warp, path) = paths().find(|(.., path)| is_wait(path.pc))?;
            Some((block.data.party(launched, warp, path), Awaited::Cluster))
        })
    }
}

struct Turn {
    signalled: bool,
    /// Whether it polled memory that other clusters can change.
    outside: bool,
    /// Whether it saw just what it saw in its last turn.
    again: bool,
}

impl Runner<'_, '_> {
    /// A wait has failed in all lanes, so others must run before it can succeed.
    pub(super) fn give_way(&mut self) -> Flow {
        let cluster = self.block.cluster();
        cluster.failures = cluster.failures.saturating_add(cluster.is_quiet.into());
        cluster.failed |= 1 << self.warp.number;
        self.park(Wait::Yielded)
    }

    pub(super) fn arrive_in_cluster(&mut self, ordered: bool) -> Result<Flow, Flow> {
        let (lanes, warp, cluster) = (self.path.lanes, self.warp.number as usize, self.block.cluster());
        let member = &mut cluster.members[cluster.rank];
        let twice = lanes & (member.arrived[warp] | member.released[warp]);
        if !twice.is_empty() {
            let text = "the thread arrives at the cluster's barrier again without having waited for it";
            return Err(self.bad_operand(text.to_owned(), twice));
        }
        member.arrived[warp] |= lanes;
        cluster.signal();
        self.order_cluster_arrival(ordered);
        Ok(Flow::Next)
    }

    /// The step is repeated until the phase is over.
    pub(super) fn wait_for_cluster(&mut self) -> Flow {
        let (lanes, warp, cluster) = (self.path.lanes, self.warp.number as usize, self.block.cluster());
        let member = &mut cluster.members[cluster.rank];
        if !member.released[warp].covers(lanes) {
            return self.give_way();
        }
        member.released[warp] &= !lanes;
        member.waited = cluster.phase;
        self.order_cluster_wait();
        Flow::Next
    }
}
