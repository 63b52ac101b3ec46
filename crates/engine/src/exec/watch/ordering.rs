//! Happens-before within a launch (PTX ISA, "Memory Consistency Model").
//!
//! Each block has a clock that ticks whenever one of its threads synchronises, and an access is
//! stamped with its thread and that time. Most kernels have only whole barriers, so most questions
//! are answered by two floors: the times of the last block barrier and the last whole-warp barrier.
//! Everything else (partial barriers, release and acquire patterns) passes `Knowledge` along.

use std::sync::Mutex;

use rustc_hash::FxHashMap;

use super::super::Runner;
use super::super::warp::Warp;
use super::knowledge::Knowledge;
use super::{BlockWatch, Touch};
use crate::geometry::LANES;
use crate::ir::{Scope, Transfer};
use crate::memory::lock;
use crate::simd::Row;
use crate::{Access, LaneMask};

fn block_key(block: u64) -> u64 {
    block << 11
}

fn warp_key(block: u64, warp: usize) -> u64 {
    block_key(block) + 1 + warp as u64
}

fn thread_key(block: u64, thread: usize) -> u64 {
    block_key(block) + 1024 + thread as u64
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
}

/// What strong reads have seen released, and a fence would acquire.
#[derive(Clone, Default)]
struct Seen {
    /// By the reader's own block.
    near: Knowledge,
    far: Knowledge,
}

impl Seen {
    fn join(&mut self, other: &Seen) {
        self.near.join(&other.near);
        self.far.join(&other.far);
    }

    fn give(&self, knows: &mut Knowledge, scope: Scope) {
        knows.join(&self.near);
        if scope != Scope::Block {
            knows.join(&self.far);
        }
    }
}

/// What a thread knew at a fence. It becomes one clock only if a strong write publishes it.
#[derive(Clone)]
struct Snapshot {
    knows: [Knowledge; 3],
    times: [u32; 3],
}

#[derive(Clone, Default)]
struct ThreadOrder {
    knows: Knowledge,
    seen: Seen,
    /// At its last fence of any scope, and at its last that reaches other blocks.
    fenced: [Option<Snapshot>; 2],
}

/// Leaves out each thread that knows just what the last does, as most of a warp's lanes do.
fn distinct<'t>(threads: impl Iterator<Item = &'t ThreadOrder>) -> impl Iterator<Item = &'t ThreadOrder> {
    let mut last: Option<&ThreadOrder> = None;
    threads.filter(move |&it| {
        last.replace(it).is_none_or(|last| {
            !(last.knows.is(&it.knows) && last.seen.near.is(&it.seen.near) && last.seen.far.is(&it.seen.far))
        })
    })
}

#[derive(Clone, Default)]
struct WarpOrder {
    floor: u32,
    knows: Knowledge,
    /// Empty until a thread has something of its own.
    threads: Vec<ThreadOrder>,
}

impl WarpOrder {
    fn thread(&mut self, lane: usize) -> &mut ThreadOrder {
        self.threads.resize_with(LANES, ThreadOrder::default);
        &mut self.threads[lane]
    }
}

/// What the strong writes to one word have released.
#[derive(Clone, Default)]
struct Published {
    far: Knowledge,
    /// For readers in this block only.
    near: (u64, Knowledge),
}

#[derive(Default)]
pub struct Publications(Mutex<FxHashMap<u64, Published>>);

#[derive(Clone, Default)]
pub struct BlockOrder {
    pub time: u32,
    pub floor: u32,
    /// Whether a thread's fence acquires only what it has read itself, as in OpenMP.
    pub reads_are_private: bool,
    knows: Knowledge,
    seen: Seen,
    warps: Vec<WarpOrder>,
    /// What the warps that have arrived at each barrier bring to it.
    gathered: FxHashMap<usize, Knowledge>,
    published: FxHashMap<u64, Published>,
}

impl BlockOrder {
    pub fn start(&mut self, warps: usize) {
        let mut list = std::mem::take(&mut self.warps);
        list.clear();
        list.resize_with(warps, WarpOrder::default);
        *self = BlockOrder { time: 1, floor: 1, warps: list, ..BlockOrder::default() };
    }

    fn tick(&mut self) -> u32 {
        self.time = self.time.saturating_add(1);
        self.time
    }

    pub fn warp_floor(&self, warp: usize) -> u32 {
        self.warps[warp].floor
    }

    /// Whether partial barriers, fences or atomics order another thread's access before this thread's.
    pub fn knows(&self, thread: usize, (block, other, time): (u64, usize, u32)) -> bool {
        let (event, warp) = (Event { block, thread: other, time }, &self.warps[thread / LANES]);
        event.is_in(&self.knows)
            || event.is_in(&warp.knows)
            || warp.threads.get(thread % LANES).is_some_and(|own| event.is_in(&own.knows))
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
        let (time, number) = (self.tick(), warp.number as usize);
        let order = &self.warps[number];
        for (lane, thread) in lanes.lanes().filter_map(|lane| Some((lane, order.threads.get(lane)?))) {
            match &thread.fenced[0] {
                _ if ordered => clock.join(&thread.knows),
                Some(snapshot) => snapshot.add_to(clock, block, number * LANES + lane),
                None => {}
            }
        }
        if ordered {
            let is_whole = lanes == warp.present;
            clock.join(&self.knows);
            clock.join(&order.knows);
            clock.learn(block_key(block), if self.floor > 1 { self.floor } else { 0 });
            clock.learn(warp_key(block, number), if is_whole { time } else { order.floor });
            for lane in lanes.lanes().filter(|_| !is_whole) {
                clock.learn(thread_key(block, number * LANES + lane), time);
            }
        }
    }

    /// These lanes have seen a barrier's phase end. Unless `ordered`, that counts from their next fence.
    pub fn acquire(&mut self, warp: &Warp, lanes: LaneMask, ordered: bool, clock: &Knowledge) {
        let order = &mut self.warps[warp.number as usize];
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

    pub fn arrived(&mut self, block: u64, warp: usize, barrier: usize, whole: bool) {
        if whole && self.warps[warp].threads.is_empty() && self.warps[warp].knows.is_empty() {
            return;
        }
        let time = self.tick();
        let (gathered, order) = (self.gathered.entry(barrier).or_default(), &self.warps[warp]);
        gathered.join(&order.knows);
        for thread in distinct(order.threads.iter()) {
            gathered.join(&thread.knows);
            if !self.reads_are_private {
                self.seen.join(&thread.seen);
            }
        }
        if !whole {
            gathered.learn(warp_key(block, warp), time);
        }
    }

    pub fn released(&mut self, barrier: usize, warps: u32, whole: bool) {
        let gathered = if self.gathered.is_empty() { None } else { self.gathered.remove(&barrier) };
        if whole {
            self.floor = self.tick();
            gathered.inspect(|gathered| self.knows.join(gathered));
        } else if let Some(gathered) = gathered {
            LaneMask(warps).lanes().for_each(|warp| self.warps[warp].knows.join(&gathered));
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
            for lane in group.lanes() {
                let thread = order.thread(lane);
                (thread.knows, thread.seen) = (knows.clone(), seen.clone());
            }
        }
    }

    fn snapshot(&mut self, warp: usize, lane: usize, time: u32) -> Snapshot {
        let order = &mut self.warps[warp];
        let knows = [self.knows.clone(), order.knows.clone(), order.thread(lane).knows.clone()];
        Snapshot { knows, times: [self.floor, order.floor, time] }
    }
}

impl Snapshot {
    fn add_to(&self, clock: &mut Knowledge, block: u64, thread: usize) {
        self.knows.iter().for_each(|knows| clock.join(knows));
        let keys = [block_key(block), warp_key(block, thread / LANES), thread_key(block, thread)];
        keys.into_iter()
            .zip(self.times)
            .filter(|(_, time)| *time > 1)
            .for_each(|(key, time)| clock.learn(key, time));
    }
}

impl Runner<'_, '_> {
    pub(super) fn fence(&self, watch: &mut BlockWatch, scope: Scope) {
        let scope = self.cx.launched.launch.narrowed(scope);
        let (order, warp) = (&mut watch.order, self.warp.number as usize);
        let time = order.tick();
        for lane in self.threads().lanes() {
            let thread = order.warps[warp].thread(lane);
            thread.seen.give(&mut thread.knows, scope);
            order.seen.give(&mut thread.knows, scope);
            let snapshot = order.snapshot(warp, lane, time);
            let reach = if scope == Scope::Block { 1 } else { 2 };
            order.warps[warp].thread(lane).fenced[..reach].fill(Some(snapshot));
        }
    }

    /// What a strong access acquires and releases, lane by lane.
    pub(super) fn synchronise(
        &self,
        watch: &mut BlockWatch,
        transfer: Transfer,
        access: Access,
        touch: &Touch,
    ) {
        let (order, block, warp) = (&mut watch.order, self.block.index, self.warp.number as usize);
        let transfer = Transfer { scope: self.cx.launched.launch.narrowed(transfer.scope), ..transfer };
        let time = if transfer.release { order.tick() } else { order.time };
        let mut own = std::mem::take(&mut order.published);
        let mut global =
            touch.linear.shared_slot().is_none().then(|| lock(&self.cx.launched.watch.publications.0));
        let published = global.as_deref_mut().unwrap_or(&mut own);
        for lane in touch.lanes.lanes() {
            let first = touch.linear.address(lane).0 / 4;
            let words = first..first + u64::from(transfer.size.div_ceil(4));
            let mut carried = Published { near: (block, Knowledge::default()), ..Published::default() };
            if access != Access::Write {
                for word in words.clone().filter_map(|word| published.get(&word)) {
                    carried.far.join(&word.far);
                    if word.near.0 == block {
                        carried.near.1.join(&word.near.1);
                    }
                }
            }
            if !carried.far.is_empty() || !carried.near.1.is_empty() {
                let (seen, thread) = (
                    Seen { near: carried.near.1.clone(), far: carried.far.clone() },
                    order.warps[warp].thread(lane),
                );
                if transfer.acquire {
                    seen.give(&mut thread.knows, transfer.scope);
                }
                thread.seen.join(&seen);
            }
            if access == Access::Read {
                continue;
            }
            // A read-modify-write carries on what earlier writes released, and a store starts afresh.
            let mut released =
                order.warps[warp].threads.get(lane).map(|thread| thread.fenced.clone()).unwrap_or_default();
            if transfer.release {
                let reach = if transfer.scope == Scope::Block { 1 } else { 2 };
                released[..reach].fill(Some(order.snapshot(warp, lane, time)));
            }
            for (snapshot, clock) in released.iter().zip([&mut carried.near.1, &mut carried.far]) {
                snapshot.iter().for_each(|snapshot| snapshot.add_to(clock, block, warp * LANES + lane));
            }
            if released[0].is_some() {
                published.extend(words.map(|word| (word, carried.clone())));
            } else if access == Access::Write && !published.is_empty() {
                words.for_each(|word| drop(published.remove(&word)));
            }
        }
        order.published = own;
    }
}
