//! How the blocks of a cluster start, and take turns on one worker.

use std::mem::{swap, take};

use ir::asynchrony::AsyncOp;
use ir::geometry::LANES;
use ir::{Kind, LaneMask};

use crate::block::Block;
use crate::cluster::{Cluster, MOST_FAILURES, Member};
use crate::launched::Launched;
use crate::misuse::Awaited;
use crate::plugins::Plugins;
use crate::progress;
use crate::runner::Context;
use crate::turns::{BlockEnd, Debugging};
use crate::warp::Status;

/// How many sweeps over the blocks may poll global memory before the cluster gives way.
const PATIENCE: u32 = 16;

struct Turn {
    signalled: bool,
    /// Whether it polled memory that other clusters can change.
    outside: bool,
    /// Whether it saw just what it saw in its last turn.
    again: bool,
}

impl Block {
    /// Starts the block's whole cluster, with it in front.
    #[inline]
    pub fn start(&mut self, launched: &Launched, plugins: &dyn Plugins, index: u64) {
        if launched.kernel.needs_cluster {
            self.start_cluster(launched, plugins, index)
        } else {
            self.start_alone(launched, index)
        }
    }

    fn start_cluster(&mut self, launched: &Launched, plugins: &dyn Plugins, index: u64) {
        let members = self.data.cluster.take().into_iter().flat_map(|cluster| cluster.members);
        let mut spare = members.filter_map(|member| member.block);
        // An observer can't tell a block's last user from its peers, so each block gets a new one.
        let renews = launched.is_clustered() && self.data.observer.0.is_some();
        let restart = |block: &mut Block, index| {
            if renews {
                block.data.observer.0 = plugins.observer();
            }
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
            if let Some(observer) = &mut self.data.observer.0 {
                observer.came_forward(&mut other.data.observer);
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
    pub fn run(
        &mut self,
        cx: &mut Context,
        plugins: &dyn Plugins,
        debugging: Option<&mut Debugging>,
    ) -> BlockEnd {
        match debugging {
            _ if self.data.cluster.is_none() => plugins.run(self, cx, debugging),
            Some(debugging) => self.debug_member(cx, plugins, debugging).unwrap_or_else(|end| end),
            None => {
                let end = self.run_members(cx, plugins).unwrap_or_else(|end| end);
                self.bring_forward(cx.launched.leader(self.index()));
                end
            }
        }
    }

    fn run_members(&mut self, cx: &mut Context, plugins: &dyn Plugins) -> Result<BlockEnd, BlockEnd> {
        let mut patience = PATIENCE;
        loop {
            let (mut sweep, mut is_astir) = (Turn { signalled: false, outside: false, again: true }, false);
            for rank in 0..self.data.cluster().members.len() {
                let Member { index, has_exited: false, .. } = self.data.cluster().members[rank] else {
                    continue;
                };
                self.bring_forward(index);
                let turn = self.take_turn(cx, plugins, None)?;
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
    fn debug_member(
        &mut self,
        cx: &mut Context,
        plugins: &dyn Plugins,
        debugging: &mut Debugging,
    ) -> Result<BlockEnd, BlockEnd> {
        let (phase, rank) = (self.data.cluster().phase, self.data.cluster().rank);
        let (mut patience, mut again) = (PATIENCE, true);
        loop {
            let was_quiet = self.data.cluster().is_quiet;
            let (turn, cluster) = (self.take_turn(cx, plugins, Some(debugging))?, self.data.cluster());
            (patience, again) = (patience - u32::from(turn.outside), again & turn.again);
            let goes_on = turn.signalled || cluster.members.len() == 1 && was_quiet && cluster.is_quiet;
            if patience == 0 || !goes_on || cluster.phase != phase || cluster.members[rank].has_exited {
                return Ok(BlockEnd::Spinning { again });
            }
        }
    }

    /// Runs the block in front until it has to wait. `Err` if the cluster can't just go on.
    fn take_turn(
        &mut self,
        cx: &mut Context,
        plugins: &dyn Plugins,
        debugging: Option<&mut Debugging>,
    ) -> Result<Turn, BlockEnd> {
        let end = plugins.run(self, cx, debugging);
        let (outside, cluster) = (take(&mut self.data.polled_outside), self.data.cluster());
        let (rank, failed) = (cluster.rank, take(&mut cluster.failed));
        if let BlockEnd::Finished = end {
            cluster.members[rank].has_exited = true;
            cluster.signal();
            if let Some(mut observer) = self.data.observer.0.take() {
                observer.left_cluster(cx, &mut self.data);
                self.data.observer.0 = Some(observer);
            }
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
            BlockEnd::Spinning { .. } if cluster.failures > MOST_FAILURES => Err(self.give_up_if_stuck(cx)),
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
            if let Some(observer) = &mut self.data.observer.0 {
                let mut peers = cluster.members.iter_mut().filter_map(|member| member.block.as_deref_mut());
                observer.cluster_released(self.data.index, &self.warps, &mut peers);
            }
        }
        self.data.cluster = Some(cluster);
    }

    fn give_up_if_stuck(&mut self, cx: &Context) -> BlockEnd {
        // A loop that counts its tries, or reads the clock, may yet give up by itself.
        if progress::standstill(cx.launched, cx.memory, std::iter::once(&*self)).is_err() {
            self.data.cluster().failures = MOST_FAILURES / 2;
            return BlockEnd::Spinning { again: true };
        }
        let waiters = self.live_members().flat_map(|block| block.waiters(cx.launched)).collect();
        let fault = crate::blame::stuck(waiters, self.awaited(cx.launched, cx.memory));
        let fault = fault.expect("some warp is alive");
        self.data.log.record(fault.clone());
        BlockEnd::Failed(Box::new(fault))
    }

    /// A thread whose wait has just failed, and what for. An mbarrier is the likelier culprit.
    pub fn awaited(
        &self,
        launched: &Launched,
        memory: &memory::Memory,
    ) -> Option<(crate::hazard::Party, Awaited)> {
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
