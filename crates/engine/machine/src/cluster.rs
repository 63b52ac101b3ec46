//! The blocks of a cluster, which start together and take turns on one worker.
//!
//! The grid holds a cluster as one `Block`: the one in front, which owns the others. So a snapshot has
//! them all, and no other worker sees their shared memory. A block that uses mbarriers is a cluster
//! too, if only of one, because its waits are scheduled here.

use ir::asynchrony::Piece;
use ir::geometry::LANES;
use ir::{Address, LaneMask};
use rustc_hash::FxHashMap;
use tensormap::MAX_RANK;

use crate::block::{Block, BlockData};
use crate::launched::Launched;

/// Waits that fail in a row, with nothing else happening in the cluster, before it is tested for a deadlock.
pub(crate) const MOST_FAILURES: u32 = 1 << 18;
/// After this many, time speeds up, so that a wait with a timeout of some minutes ends first.
const FAILURES_BEFORE_HASTE: u32 = 1 << 10;
const HASTE: u64 = 256;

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
    pub(crate) is_quiet: bool,
    pub(crate) failures: u32,
    /// In this turn: whether a barrier has changed, and the warps whose waits have failed.
    pub(crate) signalled: bool,
    pub(crate) failed: u32,
    /// The bulk copies in progress, by rank and thread.
    pub plans: FxHashMap<(usize, usize), Plan>,
}

#[derive(Clone, Default)]
pub struct Member {
    /// `None` while it is in front.
    pub block: Option<Box<Block>>,
    pub index: u64,
    pub has_exited: bool,
    /// For each warp, the lanes at the barrier's current phase, and those yet to wait for its last.
    pub arrived: [LaneMask; LANES],
    pub released: [LaneMask; LANES],
    /// How many phases some thread has waited for.
    pub waited: u32,
    /// In its last turn it did nothing but wait, and no barrier has changed since.
    pub(crate) is_idle: bool,
}

impl Cluster {
    pub fn signal(&mut self) {
        (self.signalled, self.is_quiet, self.failures) = (true, false, 0);
    }

    /// What to add to the clock when it is read.
    pub fn haste(&self) -> u64 {
        u64::from(self.failures.min(MOST_FAILURES).saturating_sub(FAILURES_BEFORE_HASTE)) * HASTE
    }

    pub(crate) fn is_over(&self) -> bool {
        self.members.iter().all(|member| member.has_exited)
    }

    pub(crate) fn note_failed_wait(&mut self, warp: u32) {
        self.failures = self.failures.saturating_add(self.is_quiet.into());
        self.failed |= 1 << warp;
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
    pub fn cluster(&mut self) -> &mut Cluster {
        self.cluster.as_deref_mut().expect("a kernel that needs a cluster has one")
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Move {
    pub(crate) piece: Piece,
    /// An address, or the value for a fill or a completion.
    pub(crate) far: u64,
    pub(crate) near: u32,
}

/// One thread's copy.
#[derive(Clone, Default)]
pub struct Plan {
    pub(crate) corner: [u32; MAX_RANK + 1],
    /// The next is last.
    pub(crate) moves: Vec<Move>,
}
