//! Happens-before within a launch (PTX ISA, "Memory Consistency Model").
//!
//! Each block has a clock that ticks whenever one of its threads synchronises, and an access is
//! stamped with its thread and that time. Most kernels have only whole barriers, so most questions
//! are answered by two floors: the times of the last block barrier and the last whole-warp barrier.
//! Everything else (partial barriers, release and acquire patterns) passes `Knowledge` along.

use std::ops::Range;

use ir::geometry::LANES;
use ir::simd::Row;
use ir::{Address, LaneMask, Scope, Spaces};
use machine::warp::Warp;
use rustc_hash::FxHashMap;

use crate::races::floors::Floors;
use crate::races::knowledge::Knowledge;
use crate::races::publications::{Held, Publications};

pub fn block_key(block: u64) -> u64 {
    block << 12
}

fn warp_key(block: u64, warp: usize) -> u64 {
    block_key(block) + 1 + warp as u64
}

fn thread_key(block: u64, thread: usize) -> u64 {
    block_key(block) + 1024 + thread as u64
}

/// For a thread's asynchronous accesses alone.
fn copies_key(block: u64, thread: usize) -> u64 {
    block_key(block) + 2048 + thread as u64
}

/// The keys between a block's warps' and its threads' count phases. If they run out, some are shared.
pub fn mbarrier_key(block: u64, number: usize) -> u64 {
    block_key(block) + 64 + number as u64 % 960
}

/// Something that a thread did.
#[derive(Clone, Copy)]
pub struct Event {
    pub block: u64,
    pub thread: usize,
    pub time: u32,
}

impl Event {
    #[inline]
    pub fn is_in(self, clock: &Knowledge) -> bool {
        let Event { block, thread, time } = self;
        let keys = [block_key(block), warp_key(block, thread / LANES), thread_key(block, thread)];
        !clock.is_empty() && keys.iter().any(|&key| clock.get(key) > time)
    }

    /// The same for all that its warp did at that time.
    pub fn is_with_warp_in(self, clock: &Knowledge) -> bool {
        [block_key(self.block), warp_key(self.block, self.thread / LANES)]
            .iter()
            .any(|&key| clock.get(key) > self.time)
    }
}

/// What some lanes have done themselves before they arrive at a barrier.
#[derive(Clone, Copy)]
pub struct Arrival {
    block: u64,
    pub warp: usize,
    /// None if they are the whole warp.
    lanes: LaneMask,
    pub time: u32,
    /// All that the whole warp did before this counts too.
    pub warp_time: u32,
}

impl Arrival {
    pub fn add_to(self, clock: &mut Knowledge) {
        clock.learn(warp_key(self.block, self.warp), self.warp_time);
        self.lanes
            .lanes()
            .for_each(|lane| clock.learn(thread_key(self.block, self.warp * LANES + lane), self.time));
    }
}

/// What strong reads have seen released, and a fence would acquire.
#[derive(Clone, Default)]
pub struct Seen {
    /// By the reader's own block.
    pub near: Knowledge,
    /// By the reader's own cluster.
    cluster: Knowledge,
    pub far: Knowledge,
    /// What came before the writes, with or without a fence. That orders only reads of volatile data.
    pub reads: Knowledge,
}

/// For how many of a block, its cluster and the device a scope is wide enough.
pub fn reach(scope: Scope) -> usize {
    match scope {
        Scope::Thread | Scope::Block => 1,
        Scope::Cluster => 2,
        Scope::Device | Scope::System => 3,
    }
}

impl Seen {
    /// The number of `reads` among the clocks.
    pub const READS: usize = 3;

    fn clocks(&self) -> [&Knowledge; 4] {
        [&self.near, &self.cluster, &self.far, &self.reads]
    }

    pub fn clocks_mut(&mut self) -> [&mut Knowledge; 4] {
        [&mut self.near, &mut self.cluster, &mut self.far, &mut self.reads]
    }

    pub fn is_empty(&self) -> bool {
        self.near.is_empty() && self.cluster.is_empty() && self.far.is_empty() && self.reads.is_empty()
    }

    fn is(&self, other: &Seen) -> bool {
        self.near.is(&other.near)
            && self.cluster.is(&other.cluster)
            && self.far.is(&other.far)
            && self.reads.is(&other.reads)
    }

    pub fn join(&mut self, other: &Seen) {
        self.near.join(&other.near);
        self.cluster.join(&other.cluster);
        self.far.join(&other.far);
        self.reads.join(&other.reads);
    }

    pub fn give(&self, knows: &mut Knowledge, scope: Scope) {
        self.clocks()[..reach(scope)].iter().for_each(|clock| knows.join(clock));
    }
}

/// What a thread knew at a fence. It becomes one clock only if a strong write publishes it.
#[derive(Clone)]
pub struct Snapshot {
    knows: [Knowledge; 3],
    times: [u32; 3],
}

#[derive(Clone, Default)]
pub struct ThreadOrder {
    pub knows: Knowledge,
    pub seen: Seen,
    /// At its last fence for its block, its cluster and the device.
    pub fenced: [Option<Snapshot>; 3],
    /// The fences that it, and those that it has met, made before their barriers.
    inherited: Knowledge,
}

/// Leaves out each thread that knows just what the last does, as most of a warp's lanes do.
fn distinct<'t>(threads: impl Iterator<Item = &'t ThreadOrder>) -> impl Iterator<Item = &'t ThreadOrder> {
    let mut last: Option<&ThreadOrder> = None;
    threads.filter(move |&it| {
        last.replace(it).is_none_or(|last| !(last.knows.is(&it.knows) && last.seen.is(&it.seen)))
    })
}

#[derive(Clone, Default)]
struct WarpOrder {
    floor: u32,
    knows: Knowledge,
    inherited: Knowledge,
    /// What those that it has met at barriers of some warps had seen.
    seen: Seen,
    /// The times of its last fences for its block and for its cluster.
    fence_times: [u32; 2],
    /// The lanes that have been at no barrier since their last fence for the device.
    newly_fenced: LaneMask,
    /// Empty until a thread has something of its own.
    threads: Vec<ThreadOrder>,
}

impl WarpOrder {
    #[inline(always)]
    fn is_plain(&self) -> bool {
        self.threads.is_empty() && self.knows.is_empty() && self.seen.is_empty()
    }

    fn thread(&mut self, lane: usize) -> &mut ThreadOrder {
        self.threads.resize_with(LANES, ThreadOrder::default);
        &mut self.threads[lane]
    }
}

#[derive(Clone, Default)]
pub struct BlockOrder {
    pub time: u32,
    pub floor: u32,
    pub floors: Floors,
    /// Whether a thread's fence acquires only what it has read itself, as in OpenMP.
    pub reads_are_private: bool,
    /// Nothing can order its accesses with another block's.
    pub is_isolated: bool,
    /// For each warp of a kernel with asynchronous copies, the time of its latest other access.
    ordinary_times: [u32; LANES],
    /// How many barriers of the whole block it has passed.
    pub barriers: u32,
    knows: Knowledge,
    /// What its threads had seen before those barriers.
    seen: Seen,
    /// What the barrier that its threads are coming to orders.
    pub barrier_orders: Option<Spaces>,
    /// For global and for shared memory, the floor from before the latest barriers that have left it out.
    held_floors: [Option<u32>; 2],
    /// As in `WarpOrder`.
    fence_times: [u32; 2],
    pub reads_volatile_data: bool,
    /// Where cooperative groups of several warps pass values, once one has met.
    pub tile_slots: Range<u64>,
    /// By the threads that hold them.
    pub locks: FxHashMap<usize, Held>,
    /// The fences that came before those barriers, and those that came before arrivals at mbarriers.
    pub fenced: Knowledge,
    offered: Knowledge,
    warps: Vec<WarpOrder>,
    /// What the warps that have arrived at each barrier bring to it: what they know, their fences, and what
    /// they have seen.
    gathered: FxHashMap<usize, ([Knowledge; 2], Seen)>,
    /// Through shared memory.
    pub published: Publications,
    /// For a thread and a location: what it knew at its last release to there, as in `ThreadOrder::fenced`.
    pub sequences: FxHashMap<(usize, Address), [Option<Snapshot>; 3]>,
    /// What its relaxed reads have seen there, which an acquiring one takes too.
    pub glimpsed: FxHashMap<(usize, Address), Seen>,
}

impl BlockOrder {
    /// Unless it `may_signal`, the kernel has only barriers of whole blocks and warps.
    #[inline]
    pub fn start(&mut self, warps: usize, may_signal: bool) {
        if !may_signal && self.warps.len() == warps && self.is_plain() {
            (self.time, self.floor, self.barriers, self.held_floors) = (1, 1, 0, [None; 2]);
            return self.warps.iter_mut().for_each(|warp| warp.floor = 0);
        }
        let mut list = std::mem::take(&mut self.warps);
        list.clear();
        list.resize_with(warps, WarpOrder::default);
        *self = BlockOrder { time: 1, floor: 1, warps: list, ..BlockOrder::default() };
    }

    pub fn thread(&mut self, thread: usize) -> &mut ThreadOrder {
        self.warps[thread / LANES].thread(thread % LANES)
    }

    pub fn existing_thread(&self, thread: usize) -> Option<&ThreadOrder> {
        self.warps[thread / LANES].threads.get(thread % LANES)
    }

    pub fn tick(&mut self) -> u32 {
        self.time = self.time.saturating_add(1);
        self.time
    }

    #[inline]
    pub fn warp_floor(&self, warp: usize) -> u32 {
        self.warps[warp].floor
    }

    /// The warp has made an access, or anything else that an `Event` will stand for.
    #[inline(always)]
    pub fn touch(&mut self, warp: usize) {
        self.floors.touch(warp, self.time);
    }

    /// A time before which all that the block did precedes the warp. It is later than `floor` if the warp has waited
    /// for an mbarrier's phase that another has yet to.
    #[inline(always)]
    pub fn floor_for(&self, warp: usize, is_shared: bool) -> u32 {
        self.floor_of(is_shared).max(self.floors.of(warp))
    }

    /// The floor of one who comes after all that each warp did before its time here.
    pub fn floor_after(&mut self, warp_times: &[u32]) -> u32 {
        let now = self.tick();
        self.floors.after(warp_times[..self.warps.len()].iter().map(|&time| time.max(self.floor)), now)
    }

    pub fn raise_floor(&mut self, warp: usize, floor: u32) {
        self.floor = self.floor.max(self.floors.raise(warp, floor, self.warps.len()));
    }

    /// The time of the last barrier of the whole block that made writes to this memory visible.
    #[inline(always)]
    pub fn floor_of(&self, is_shared: bool) -> u32 {
        self.held_floor(is_shared).unwrap_or(self.floor)
    }

    /// The same, if a later one has left this memory out.
    #[inline(always)]
    pub fn held_floor(&self, is_shared: bool) -> Option<u32> {
        self.held_floors[usize::from(is_shared)]
    }

    /// What a fence of this thread's would acquire.
    pub fn seen_by(&self, thread: usize) -> impl Iterator<Item = &Seen> {
        let own = self.existing_thread(thread).map(|own| &own.seen);
        [&self.seen, &self.warps[thread / LANES].seen].into_iter().chain(own)
    }

    /// The part of that which all of a warp's threads share.
    pub fn seen_by_warp(&self, warp: usize) -> Seen {
        let mut seen = self.seen.clone();
        seen.join(&self.warps[warp].seen);
        seen
    }

    /// Whether a fence would order the event before what the thread does next.
    pub fn has_seen(&self, thread: usize, event: Event) -> bool {
        self.seen_by(thread).any(|seen| seen.clocks()[..Seen::READS].iter().any(|clock| event.is_in(clock)))
    }

    /// Whether a read of volatile data came before a signal that has reached the thread.
    pub fn has_seen_read(&self, thread: usize, read: Event) -> bool {
        self.seen_by(thread).any(|seen| read.is_in(&seen.reads))
    }

    /// Whether partial barriers, fences or atomics order another thread's access before this thread's.
    pub fn knows(&self, thread: usize, (block, other, time): (u64, usize, u32)) -> bool {
        let (event, warp) = (Event { block, thread: other, time }, &self.warps[thread / LANES]);
        event.is_in(&self.knows)
            || event.is_in(&warp.knows)
            || warp.threads.get(thread % LANES).is_some_and(|own| event.is_in(&own.knows))
    }

    /// The same for all the lanes of both warps.
    pub fn warp_knows_warp(&self, warp: usize, (block, thread, time): (u64, usize, u32)) -> bool {
        let clocks = [&self.knows, &self.warps[warp].knows];
        clocks
            .into_iter()
            .any(|clock| !clock.is_empty() && Event { block, thread, time }.is_with_warp_in(clock))
    }

    /// All that comes before the thread, or would after a fence.
    pub fn known_or_seen(&self, thread: usize) -> Knowledge {
        let (mut all, seen) = (
            Knowledge::default(),
            self.seen_by(thread).flat_map(|seen| seen.clocks().into_iter().take(Seen::READS)),
        );
        self.clocks(thread).chain(seen).for_each(|clock| all.join(clock));
        all
    }

    /// Whether the thread comes after the end of a copy that the event's thread started no earlier than that.
    pub fn follows_copies(&self, thread: usize, event: Event) -> bool {
        let (key, seen) = (
            copies_key(event.block, event.thread),
            self.seen_by(thread).flat_map(|seen| seen.clocks().into_iter().take(Seen::READS)),
        );
        self.clocks(thread).chain(seen).any(|clock| clock.get(key) > event.time)
    }

    #[inline(always)]
    pub fn note_ordinary(&mut self, warp: usize) {
        self.ordinary_times[warp % LANES] = self.time;
    }

    /// Whether the warp has made an ordinary access since this time, and since the block's last barrier.
    pub fn has_ordinary_since(&self, warp: usize, time: u32) -> bool {
        self.ordinary_times[warp] >= time.max(self.floor)
    }

    /// Adds to a barrier's clock these lanes' copies, their last fences, and what they know of others.
    pub fn release_copies(&mut self, (block, warp): (u64, &Warp), lanes: LaneMask, clock: &mut Knowledge) {
        self.arrive((block, warp), lanes, false, clock);
        let Arrival { time, warp, .. } = self.bring((block, warp), lanes, clock);
        lanes.lanes().for_each(|lane| clock.learn(copies_key(block, warp * LANES + lane), time));
    }

    fn clocks(&self, thread: usize) -> impl Iterator<Item = &Knowledge> {
        let warp = &self.warps[thread / LANES];
        let own = warp.threads.get(thread % LANES).map(|thread| &thread.knows);
        [&self.knows, &warp.knows].into_iter().chain(own).filter(|clock| !clock.is_empty())
    }

    /// Whether anything orders the event before what a thread of this block does next.
    pub fn precedes(&self, event: Event, block: u64, thread: usize) -> bool {
        let floor = if event.thread / LANES == thread / LANES { self.warp_floor(thread / LANES) } else { 0 };
        event.block == block && (event.thread == thread || event.time < self.floor.max(floor))
            || self.knows(thread, (event.block, event.thread, event.time))
    }

    pub fn phases_known(&self, thread: usize, key: u64) -> u32 {
        self.clocks(thread).map(|clock| clock.get(key)).max().unwrap_or(0)
    }

    pub fn phases_known_to_warp(&self, warp: usize, key: u64) -> u32 {
        self.phases_known_to_block(key).max(self.warps[warp].knows.get(key))
    }

    pub fn phases_known_to_block(&self, key: u64) -> u32 {
        self.knows.get(key)
    }

    /// All that comes before what one of these lanes does next.
    pub fn known_to(&mut self, warp: (u64, &Warp), lanes: LaneMask) -> Knowledge {
        let mut all = Knowledge::default();
        self.bring(warp, lanes, &mut all).add_to(&mut all);
        all
    }

    pub fn known_to_any(&self) -> Knowledge {
        let mut all = Knowledge::default();
        (0..self.warps.len() * LANES)
            .flat_map(|thread| self.clocks(thread))
            .for_each(|clock| all.join(clock));
        all
    }

    /// Adds to a barrier's clock what these lanes have done, or unless `ordered`, had done at their last fence.
    pub fn release(
        &mut self,
        (block, warp): (u64, &Warp),
        lanes: LaneMask,
        ordered: bool,
        clock: &mut Knowledge,
    ) {
        self.arrive((block, warp), lanes, ordered, clock).iter().for_each(|own| own.add_to(clock));
    }

    /// The same, but what they have done themselves is left to the caller.
    pub fn arrive(
        &mut self,
        (block, warp): (u64, &Warp),
        lanes: LaneMask,
        ordered: bool,
        clock: &mut Knowledge,
    ) -> Option<Arrival> {
        let number = warp.number as usize;
        self.offered.join(&self.warps[number].fences(block, number, lanes));
        if ordered {
            return Some(self.bring((block, warp), lanes, clock));
        }
        let threads = self.warps[number].threads.iter().enumerate().filter(|&(lane, _)| lanes.contains(lane));
        for (lane, snapshot) in threads.filter_map(|(lane, thread)| Some((lane, thread.fenced[0].as_ref()?)))
        {
            snapshot.add_to(clock, block, number * LANES + lane);
        }
        None
    }

    /// Adds what these lanes know of others.
    fn bring(&mut self, (block, warp): (u64, &Warp), lanes: LaneMask, clock: &mut Knowledge) -> Arrival {
        let (time, number) = (self.tick(), warp.number as usize);
        let order = &self.warps[number];
        let threads = order.threads.iter().enumerate().filter(|&(lane, _)| lanes.contains(lane));
        threads.for_each(|(_, thread)| clock.join(&thread.knows));
        clock.join(&self.knows);
        clock.join(&order.knows);
        clock.learn(block_key(block), if self.floor > 1 { self.floor } else { 0 });
        let (lanes, warp_time) =
            if lanes == warp.present { (LaneMask::NONE, time) } else { (lanes, order.floor) };
        Arrival { block, warp: number, lanes, time, warp_time }
    }

    /// These lanes have seen a barrier's phase end. Unless `ordered`, that counts from their next fence.
    pub fn acquire(&mut self, warp: &Warp, lanes: LaneMask, ordered: bool, clock: &Knowledge) {
        let order = &mut self.warps[warp.number as usize];
        order.inherited.join(&self.offered);
        if ordered && lanes == warp.live {
            return order.knows.join(clock);
        }
        for lane in lanes.lanes() {
            let thread = order.thread(lane);
            (if ordered { &mut thread.knows } else { &mut thread.seen.near }).join(clock);
        }
    }

    /// Trades what was released through the two blocks' shared memory.
    pub fn trade_published(&mut self, other: &mut BlockOrder) {
        std::mem::swap(&mut self.published, &mut other.published);
    }

    /// Whether no warp has anything to bring to a barrier.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        self.warps.iter().all(WarpOrder::is_plain)
    }

    pub fn arrived(&mut self, block: u64, warp: usize, barrier: usize, whole: bool) {
        if whole && self.warps[warp].is_plain() {
            return;
        }
        let time = self.tick();
        let (([gathered, fences], seen), order) =
            (self.gathered.entry(barrier).or_default(), &mut self.warps[warp]);
        fences.join(&order.fences(block, warp, LaneMask::ALL));
        gathered.join(&order.knows);
        seen.join(&order.seen);
        for thread in distinct(order.threads.iter()) {
            gathered.join(&thread.knows);
            if !self.reads_are_private {
                seen.join(&thread.seen);
            }
        }
        if !whole {
            gathered.learn(warp_key(block, warp), time);
        }
    }

    pub fn released(&mut self, barrier: usize, warps: u32, whole: bool) {
        let gathered = if self.gathered.is_empty() { None } else { self.gathered.remove(&barrier) };
        if whole {
            // A fence just before the barrier makes up for its flags.
            let orders =
                self.barrier_orders.filter(|_| self.fence_times[0] <= self.floor).unwrap_or(Spaces::ALL);
            let floors = [(orders.global, self.floor_of(false)), (orders.shared, self.floor_of(true))];
            self.held_floors = floors.map(|(is_ordered, floor)| (!is_ordered).then_some(floor));
            self.floor = self.tick();
            self.barriers = self.barriers.wrapping_add(1);
            if let Some(([knows, fences], seen)) = gathered {
                self.knows.join(&knows);
                self.seen.join(&seen);
                self.fenced.join(&fences);
            }
        } else if let Some(([knows, fences], seen)) = gathered {
            for warp in LaneMask(warps).lanes() {
                self.warps[warp].knows.join(&knows);
                self.warps[warp].seen.join(&seen);
                self.warps[warp].inherited.join(&fences);
            }
        }
    }

    pub fn warp_synced(
        &mut self,
        block: u64,
        warp: usize,
        (present, live): (LaneMask, LaneMask),
        mut lanes: LaneMask,
        masks: &Row,
    ) {
        let time = self.tick();
        let order = &mut self.warps[warp];
        while !lanes.is_empty() {
            let named = LaneMask(masks.0[lanes.first()]);
            let group = named & lanes | LaneMask::only(lanes.first());
            lanes &= !group;
            let (mut knows, mut seen) = (Knowledge::default(), Seen::default());
            for thread in distinct(group.lanes().filter_map(|lane| order.threads.get(lane))) {
                knows.join(&thread.knows);
                seen.join(&thread.seen);
            }
            if group == live && named.covers(present) {
                order.floor = time;
                if order.threads.is_empty() {
                    return;
                }
            } else {
                (group | named & present & !live)
                    .lanes()
                    .for_each(|lane| knows.learn(thread_key(block, warp * LANES + lane), time));
            }
            let fences = order.fences(block, warp, group);
            for lane in group.lanes() {
                let thread = order.thread(lane);
                if !(thread.knows.is(&knows) && thread.seen.is(&seen) && thread.inherited.is(&fences)) {
                    (thread.knows, thread.seen, thread.inherited) =
                        (knows.clone(), seen.clone(), fences.clone());
                }
            }
        }
    }

    pub fn snapshot(&self, thread: usize, time: u32) -> Snapshot {
        let (warp, own) = (&self.warps[thread / LANES], self.existing_thread(thread));
        let knows =
            [self.knows.clone(), warp.knows.clone(), own.map(|own| own.knows.clone()).unwrap_or_default()];
        Snapshot { knows, times: [self.floor, warp.floor, time] }
    }

    /// These lanes have just made a fence.
    pub fn note_fence(&mut self, warp: usize, lanes: LaneMask, scope: Scope) {
        let order = &mut self.warps[warp];
        for times in [&mut self.fence_times, &mut order.fence_times] {
            times[..reach(scope).min(2)].fill(self.time);
        }
        if scope >= Scope::Device {
            order.newly_fenced |= lanes;
        }
    }

    /// What barriers have brought a thread, up to the last fence of its warp or block for the block (0) or the
    /// cluster (1). Which thread made that fence is not kept.
    pub fn fenced_by_others(&self, thread: usize, number: usize) -> Option<Snapshot> {
        let (time, warp_time) = (self.fence_times[number], self.warps[thread / LANES].fence_times[number]);
        let mut snapshot = (time != 0).then(|| self.snapshot(thread, 0))?;
        snapshot.times = [snapshot.times[0].min(time), snapshot.times[1].min(warp_time), 0];
        Some(snapshot)
    }

    /// Whether its threads' relaxed writes carry nothing yet. This doesn't hold in a cluster, or in OpenMP.
    #[inline(always)]
    pub fn has_nothing_to_release(&self) -> bool {
        self.fence_times[0] == 0 && self.sequences.is_empty() && !self.reads_volatile_data
    }

    /// The fences that a thread has met at barriers.
    pub fn inherited(&self, thread: usize) -> Knowledge {
        let mut all = self.fenced.clone();
        all.join(&self.warps[thread / LANES].inherited);
        self.existing_thread(thread).inspect(|own| all.join(&own.inherited));
        all
    }
}

impl WarpOrder {
    /// The fences that these lanes bring to a barrier.
    fn fences(&mut self, block: u64, warp: usize, lanes: LaneMask) -> Knowledge {
        let (mut all, fresh) = (self.inherited.clone(), self.newly_fenced & lanes);
        if self.threads.is_empty() {
            return all;
        }
        self.newly_fenced &= !lanes;
        lanes
            .lanes()
            .filter_map(|lane| self.threads.get(lane))
            .for_each(|thread| all.join(&thread.inherited));
        let snapshots =
            || fresh.lanes().filter_map(|lane| Some((lane, self.threads[lane].fenced[2].as_ref()?)));
        // One entry serves for a warp that made its fence together.
        let time = snapshots().next().map(|(_, first)| first.times[2]);
        let together =
            time.filter(|&time| fresh == LaneMask::ALL && snapshots().all(|(_, it)| it.times[2] == time));
        together.inspect(|&time| all.learn(warp_key(block, warp), time));
        for (lane, snapshot) in snapshots() {
            let times = [
                snapshot.times[0],
                snapshot.times[1],
                if together.is_some() { 0 } else { snapshot.times[2] },
            ];
            Snapshot { times, ..snapshot.clone() }.add_to(&mut all, block, warp * LANES + lane);
        }
        // They bring them to their later barriers too.
        fresh.lanes().for_each(|lane| self.threads[lane].inherited = all.clone());
        all
    }
}

impl Snapshot {
    pub fn add_to(&self, clock: &mut Knowledge, block: u64, thread: usize) {
        self.knows.iter().for_each(|knows| clock.join(knows));
        let keys = [block_key(block), warp_key(block, thread / LANES), thread_key(block, thread)];
        keys.into_iter()
            .zip(self.times)
            .filter(|(_, time)| *time > 1)
            .for_each(|(key, time)| clock.learn(key, time));
    }
}
