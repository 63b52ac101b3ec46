//! The order of each block's accesses to global memory, in a launch that may signal to another or wait for one.
//!
//! A footprint says which bytes were accessed, and this says when: before or after which flag. It errs towards
//! order. A warp's lanes count as one thread, and whatever may order two warps of a block orders them all.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

use ir::asynchrony::{AsyncOp, Queue};
use ir::geometry::LANES;
use ir::{Access, Kernel, Kind, Role, Space};
use machine::launch::Launch;
use machine::runner::Runner;
use memory::lock;
use rustc_hash::FxHashMap;

use super::touched::TouchClass;
use crate::stretches::Stretches;

/// A launch with more events than this, or more warps, has no trace.
const MOST_EVENTS: usize = 1 << 20;
const MOST_WARPS: u64 = 1 << 16;
/// Blocks count their events in batches.
const BATCH: usize = 16;

/// Numbers all launches' signals in the order in which they are made.
static TURNS: AtomicU64 = AtomicU64::new(1);

/// The access of some neighbouring lanes to neighbouring elements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Accessed {
    pub object: u64,
    pub address: u64,
    pub class: TouchClass,
    pub site: u32,
    /// The first lane's, in its block.
    pub thread: u16,
    pub size: u8,
    pub count: u8,
    /// The first place in its block's trace by which it is over. That is its own, unless it is asynchronous.
    pub end: u32,
    /// It was still in flight when its warp let dependent launches start.
    pub straggles: bool,
}

impl Accessed {
    pub fn bytes(&self) -> std::ops::Range<u64> {
        self.address..self.address + u64::from(self.size) * u64::from(self.count)
    }

    pub fn warp(&self) -> usize {
        usize::from(self.thread) / LANES
    }
}

#[derive(Clone, Copy)]
pub(super) enum Event {
    Plain(Accessed),
    /// One that may be a signal, with its turn.
    Strong(Accessed, u64),
    /// The block's warps may have ordered each other.
    Meeting,
    /// So may the blocks of its cluster, which is given by its first block.
    ClusterMeeting {
        leader: u64,
        turn: u64,
    },
}

#[derive(Default)]
pub(super) struct BlockEvents {
    pub block: u64,
    pub events: Vec<Event>,
}

/// Whether a kernel has what its trace would tell about.
pub(crate) fn may_need_trace(kernel: &Kernel) -> bool {
    let signals = |kind: Kind| match kind {
        Kind::Load(it) | Kind::Store(it) | Kind::Atomic(it, _) if it.strong && it.space != Space::Shared => {
            it.release || it.acquire || it.follows_fence || it.precedes_fence || it.role == Role::Polled
        }
        Kind::Async(AsyncOp::InFlight { .. }) => kernel.traits.triggers_dependents,
        _ => false,
    };
    kernel.teams.is_none() && kernel.code.steps.iter().any(|step| signals(step.kind))
}

#[derive(Default)]
pub struct LaunchTrace {
    blocks: Mutex<Vec<Arc<Mutex<BlockEvents>>>>,
    events: AtomicUsize,
}

impl LaunchTrace {
    pub fn of(launch: &Launch) -> Option<Arc<LaunchTrace>> {
        let warps = launch.grid.count().saturating_mul(launch.block.count().div_ceil(LANES as u64));
        (launch.keep_footprint && launch.may_meet_others && warps <= MOST_WARPS).then(Arc::default)
    }

    fn is_full(&self) -> bool {
        self.events.load(Relaxed) > MOST_EVENTS
    }

    pub fn start_block(self: &Arc<Self>) -> Option<Box<BlockTrace>> {
        let own = Some(Arc::default()).filter(|_| !self.is_full())?;
        lock(&self.blocks).push(Arc::clone(&own));
        let (flying, has_landed, commits) = Default::default();
        Some(Box::new(BlockTrace { launch: self.clone(), own, flying, has_landed, commits }))
    }

    /// In order of block. `None` if it lacks some events.
    pub(super) fn take(&self) -> Option<Vec<BlockEvents>> {
        let mut blocks: Vec<_> =
            lock(&self.blocks).drain(..).map(|it| std::mem::take(&mut *lock(&it))).collect();
        // A debugger may have undone a block and run it again.
        blocks.sort_by_key(|it| (it.block, usize::MAX - it.events.len()));
        blocks.dedup_by_key(|it| it.block);
        (!self.is_full()).then_some(blocks)
    }
}

/// An asynchronous access that has yet to be waited for.
struct Flying {
    place: usize,
    queue: Queue,
    /// How many groups its first lane had committed.
    group: u32,
}

pub struct BlockTrace {
    launch: Arc<LaunchTrace>,
    own: Arc<Mutex<BlockEvents>>,
    flying: Vec<Flying>,
    /// Whether one has been waited for since the last meeting.
    has_landed: bool,
    /// By thread and queue.
    commits: FxHashMap<(usize, u8), u32>,
}

impl BlockTrace {
    fn push(&self, own: &mut BlockEvents, event: Event) {
        if own.events.len().is_multiple_of(BATCH) {
            self.launch.events.fetch_add(BATCH, Relaxed);
        }
        if !self.launch.is_full() {
            own.events.push(event);
        }
    }

    /// `like` has all but the address and the lanes.
    pub(super) fn access(&mut self, runner: &Runner, like: Accessed, is_strong: bool, stretches: Stretches) {
        let queue = match runner.code.steps.get(runner.path.pc as usize + 1).map(|step| step.kind) {
            Some(Kind::Async(AsyncOp::InFlight { queue, .. })) => Some(queue),
            _ => None,
        };
        let mut own = lock(&self.own);
        own.block = runner.block.index;
        for stretch in stretches.distinct().take_while(|_| !self.launch.is_full()) {
            let (place, thread) = (own.events.len(), runner.warp.number as usize * LANES + stretch.lane);
            let (address, count) = (like.object + stretch.offset, stretch.count as u8);
            let accessed = Accessed { address, count, thread: thread as u16, end: place as u32, ..like };
            if let Some(queue) = queue {
                let group = self.commits.get(&(thread, queue as u8)).copied().unwrap_or(0);
                self.flying.push(Flying { place, queue, group });
                self.push(&mut own, Event::Plain(Accessed { end: u32::MAX, ..accessed }));
            } else if !is_strong {
                self.push(&mut own, Event::Plain(accessed));
            } else if let Some(Event::Strong(last, turn)) = own.events.last_mut()
                && like.class.access == Access::Read
                && *last == (Accessed { end: last.end, ..accessed })
            {
                // A loop that polls.
                *turn = TURNS.fetch_add(1, Relaxed);
            } else {
                self.push(&mut own, Event::Strong(accessed, TURNS.fetch_add(1, Relaxed)));
            }
        }
    }

    /// A barrier has released its warps.
    pub fn meet(&mut self) {
        let mut own = lock(&self.own);
        if std::mem::take(&mut self.has_landed) || !matches!(own.events.last(), None | Some(Event::Meeting)) {
            self.push(&mut own, Event::Meeting);
        }
    }

    /// The warp does something in shared memory, or at the cluster's barrier, that may order it with others.
    pub fn meet_nearby(&mut self, runner: &Runner) {
        let launched = runner.cx.launched;
        if !launched.is_clustered() {
            return self.meet();
        }
        let (mut own, leader) = (lock(&self.own), launched.leader(runner.block.index));
        own.block = runner.block.index;
        self.push(&mut own, Event::ClusterMeeting { leader, turn: TURNS.fetch_add(1, Relaxed) });
    }

    /// Ends the accesses in flight that `is_over` picks.
    fn land(&mut self, is_over: impl Fn(&Flying, &Accessed, u32) -> bool) {
        let mut own = lock(&self.own);
        let (end, before) = (own.events.len() as u32, self.flying.len());
        self.flying.retain(|flying| {
            let Some(Event::Plain(accessed)) = own.events.get_mut(flying.place) else { return false };
            let commits = self.commits.get(&(accessed.thread.into(), flying.queue as u8)).copied();
            let has_landed = is_over(flying, accessed, commits.unwrap_or(0));
            accessed.end = if has_landed { end } else { accessed.end };
            !has_landed
        });
        self.has_landed |= self.flying.len() < before;
    }

    pub fn observe_async(&mut self, runner: &Runner, op: AsyncOp) {
        let warp = runner.warp.number as usize;
        match op {
            AsyncOp::Commit(queue) => {
                for lane in runner.path.lanes.lanes() {
                    *self.commits.entry((warp * LANES + lane, queue as u8)).or_default() += 1;
                }
            }
            AsyncOp::Wait { queue, left, reads_only } => self.land(|flying, accessed, commits| {
                (flying.queue, accessed.warp()) == (queue, warp)
                    && commits - flying.group > left
                    && (!reads_only || accessed.class.access == Access::Read)
            }),
            _ => {}
        }
    }

    /// Copies from global memory may be tied to the mbarrier.
    pub fn use_mbarrier(&mut self, runner: &Runner, waits: bool) {
        if waits {
            self.land(|flying, _, _| flying.queue != Queue::Bulk);
        }
        self.meet_nearby(runner);
    }

    pub fn trigger(&mut self, runner: &Runner) {
        let mut own = lock(&self.own);
        for flying in &self.flying {
            if let Some(Event::Plain(accessed)) = own.events.get_mut(flying.place) {
                accessed.straggles |= accessed.warp() == runner.warp.number as usize && !accessed.class.late;
            }
        }
    }
}
