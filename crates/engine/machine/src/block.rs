//! A block: its shared memory, its warps and its barriers.

use std::ops::Range;

use ir::Dim3;
use ir::code::Pc;

use crate::barrier::Barriers;
use crate::debug::trace::Trace;
use crate::fault::{Fault, Log};
use crate::launched::Launched;
use crate::observer::{Observer, ObserverSlot};
use crate::runner::{Context, Runner};
use crate::shared_bytes::SharedBytes;
use crate::warp::{Held, Path, Status, Warp};

/// What the block's warps share.
#[derive(Clone, Default)]
pub struct BlockData {
    pub index: u64,
    pub position: Dim3,
    pub shared: SharedBytes,
    pub clock: u64,
    /// Empty while the block runs, since the interpreter has it.
    pub observer: ObserverSlot,
    /// Since the last digest it has changed global memory with an atomic, or polled the host's memory.
    pub stirred: bool,
    pub log: Log,
    /// The first fault that fails the launch.
    pub failure: Option<Box<Fault>>,
    pub trace: Trace,
    /// An executor may have run it under a debugger, and left out values that nothing reads any more.
    pub has_stale_rows: bool,
    /// `None` unless the kernel needs one, and this block is in front.
    pub cluster: Option<Box<crate::cluster::Cluster>>,
    pub polled_outside: bool,
    pub mailboxes: crate::mailbox::Mailboxes,
    /// The executor's. They outlast a block, as the rows of the kernel's setup do.
    pub verdicts: Vec<Verdicts>,
}

impl BlockData {
    /// Makes it that of the block with this index, at its start. Gives its position.
    #[inline(always)]
    pub fn start(&mut self, launched: &Launched, index: u64) -> Dim3 {
        // Dividing takes longer than a small block does.
        let position = if index == self.index + 1 && self.position.x + 1 < launched.launch.grid.x {
            Dim3 { x: self.position.x + 1, ..self.position }
        } else {
            launched.launch.grid.point_at(index)
        };
        (self.index, self.position) = (index, position);
        self.clock = if launched.kernel.keeps_time() { launched.starts.of(index) } else { 0 };
        if launched.shared_bytes != 0 {
            self.shared.fill(launched.launch.unset_byte);
        }
        if !launched.reserved_shared.is_empty() {
            self.shared[launched.reserved_shared.clone()].fill(0);
        }
        position
    }
}

/// How many rounds of spinning a block sits through before it gives way, at first and at most.
/// The count grows so that a long loop that merely looks like a wait isn't slowed down.
pub(crate) const PATIENCE: Range<u32> = 2..256;

#[derive(Clone)]
pub struct Block {
    pub data: BlockData,
    pub warps: Vec<Warp>,
    pub barriers: Barriers,
    pub(crate) patience: u32,
    pub(crate) last_reads: Option<u64>,
}

impl Block {
    /// A block that is ready for `start`.
    pub fn new(cx: &mut Context, observer: Option<Box<dyn Observer>>) -> Block {
        let (launched, threads) = (cx.launched, cx.launched.launch.block.count() as u32);
        let warp = |number: u32| {
            Warp::new(&launched.kernel.code, number, launched.kernel.present_lanes(threads, number))
        };
        let (position, shared) = (
            Dim3 { x: 0, y: 0, z: 0 },
            SharedBytes::new(launched.shared_bytes + crate::linear::SLACK as usize),
        );
        let mut block = Block {
            data: BlockData {
                observer: ObserverSlot(observer),
                stirred: false,
                mailboxes: Default::default(),
                index: 0,
                position,
                shared,
                clock: 0,
                log: Log::default(),
                failure: None,
                trace: Trace::default(),
                has_stale_rows: false,
                cluster: None,
                polled_outside: false,
                verdicts: Vec::new(),
            },
            warps: (0..launched.kernel.warps(threads)).map(warp).collect(),
            barriers: Barriers::default(),
            patience: 0,
            last_reads: None,
        };
        (0..block.warps.len()).for_each(|index| block.runner(cx, index, &[]).set_up());
        block
    }

    pub(crate) fn start_alone(&mut self, launched: &Launched, index: u64) {
        self.data.start(launched, index);
        let unset = launched.launch.unset_byte;
        self.warps.iter_mut().for_each(|warp| warp.restart(&launched.kernel.code.functions[0], unset));
        self.barriers.reset(self.warps.len());
        if let Some(observer) = &mut self.data.observer.0 {
            observer.start(launched, &mut self.warps);
        }
        (self.patience, self.last_reads) = (PATIENCE.start, None);
    }

    #[inline]
    pub fn index(&self) -> u64 {
        self.data.index
    }

    pub fn catch_up_with(&mut self, time: u64) {
        self.data.clock = self.data.clock.max(time);
    }

    #[inline]
    pub fn log(&mut self) -> &mut Log {
        &mut self.data.log
    }

    pub fn held(&self) -> Vec<Held> {
        self.warps.iter().filter_map(|warp| warp.held.clone()).collect()
    }

    #[inline]
    pub fn runner<'r, 'a>(
        &'r mut self,
        cx: &'r mut Context<'a>,
        index: usize,
        traps: &'r [bool],
    ) -> Runner<'r, 'a> {
        let (code, block, warp) = (&cx.launched.kernel.code, &mut self.data, &mut self.warps[index]);
        Runner { cx, code, block, warp, traps, path: Path::default(), meeting: Pc::MAX }
    }

    /// Whether the warp has exited, or is not in the block at all.
    pub fn has_exited(&self, warp: u32) -> bool {
        self.warps.get(warp as usize).is_none_or(|warp| warp.status == Status::Exited)
    }

    /// Each group of live threads, whether it can run, and its size.
    pub fn waiters(&self, launched: &Launched) -> Vec<(crate::hazard::Party, bool, u64)> {
        let paths = self.warps.iter().flat_map(|warp| warp.paths.iter().map(move |path| (warp, *path)));
        let waiter = |(warp, path): (&Warp, Path)| {
            (self.data.party(launched, warp, path), path.can_run(), path.lanes.0.count_ones().into())
        };
        paths.map(waiter).collect()
    }

    /// The thread whose turn it is in each warp that can run. Those ahead of it only wait to reconverge.
    pub fn runners(&self, launched: &Launched) -> Vec<crate::hazard::Party> {
        let runner = |warp: &Warp| {
            let next =
                warp.paths.iter().filter(|path| path.can_run()).min_by_key(|path| (!path.depth, path.pc));
            Some(self.data.party(launched, warp, *next?))
        };
        self.warps.iter().filter_map(runner).collect()
    }

    /// Feeds in all that decides what the block does next, and tells whether it has `stirred`.
    pub fn digest(&mut self, hasher: &mut impl std::hash::Hasher) -> bool {
        use std::hash::Hash;
        (self.data.index, &*self.data.shared, self.data.clock).hash(hasher);
        for warp in &self.warps {
            warp.paths.iter().for_each(|path| (path.lanes, path.pc, path.depth).hash(hasher));
            warp.stack.rows().iter().for_each(|row| row.0.hash(hasher));
        }
        self.peers_mut().fold(false, |any, peer| peer.digest(hasher) | any)
            | std::mem::take(&mut self.data.stirred)
    }
}

/// For one piece of an executor's code, a bit for each warp of a block: whether its
/// invariant rows have been looked at, and suit.
#[derive(Clone, Copy, Default)]
pub struct Verdicts {
    pub tested: u32,
    pub suited: u32,
}
