//! A block: its shared memory, and the order in which its warps run.

use std::ops::Range;

use super::barrier::Barriers;
use super::warp::{Path, Status, Warp};
use super::{Context, Held, Launched, Pause, Runner, ThreadView, WarpView};
use crate::code::Pc;
use crate::fault::Log;
use crate::{Dim3, Fault, FaultKind, LaneMask, Memory, Mode, WARP_SIZE};

/// The grid's side of running a block.
pub trait Schedule {
    /// Waits until no earlier block is running. If this fails, the block must be suspended.
    fn take_turn(&self) -> bool;
    /// Asked each time that a warp pauses.
    fn should_suspend(&self) -> bool;
}

pub struct Debugging<'d> {
    pub traps: &'d [bool],
    pub stop: &'d mut dyn FnMut(&WarpView<'_>) -> LaneMask,
    /// The only warp that may run.
    pub warp: Option<u32>,
}

pub enum BlockEnd {
    Finished,
    Failed(Box<Fault>),
    /// It waits for memory to change. `again` if it sees just what it saw when it last did.
    Spinning {
        again: bool,
    },
    Suspended,
    Held,
}

/// What the block's warps share.
pub struct BlockData {
    pub index: u64,
    pub position: Dim3,
    pub shared: Box<[u8]>,
    pub clock: u64,
    pub log: Log,
    /// The first fault that fails the launch.
    pub failure: Option<Box<Fault>>,
}

/// How many rounds of spinning a block sits through before it gives way, at first and at most.
/// The count grows so that a long loop that merely looks like a wait isn't slowed down.
const PATIENCE: Range<u32> = 2..256;

pub struct Block {
    data: BlockData,
    warps: Vec<Warp>,
    barriers: Barriers,
    patience: u32,
    last_reads: Option<u64>,
}

impl Block {
    /// A block that is ready for `start`.
    pub fn new(cx: &mut Context) -> Block {
        let (launched, threads) = (cx.launched, cx.launched.launch.block.count() as u32);
        let warp = |number: u32| {
            let lanes = (threads - number * WARP_SIZE).min(WARP_SIZE);
            Warp::new(&launched.kernel.code, number, LaneMask(u32::MAX >> (WARP_SIZE - lanes)))
        };
        let (position, shared) = (Dim3 { x: 0, y: 0, z: 0 }, vec![0; launched.shared_bytes].into());
        let mut block = Block {
            data: BlockData { index: 0, position, shared, clock: 0, log: Log::default(), failure: None },
            warps: (0..threads.div_ceil(WARP_SIZE)).map(warp).collect(),
            barriers: Barriers::default(),
            patience: 0,
            last_reads: None,
        };
        (0..block.warps.len()).for_each(|index| block.runner(cx, index, &[]).set_up());
        block
    }

    pub fn start(&mut self, launched: &Launched, index: u64) {
        (self.data.index, self.data.position, self.data.clock) =
            (index, launched.launch.grid.point_at(index), 0);
        self.data.shared.fill(0);
        self.warps.iter_mut().for_each(|warp| warp.restart(&launched.kernel.code.functions[0]));
        self.barriers.reset(self.warps.len());
        (self.patience, self.last_reads) = (PATIENCE.start, None);
    }

    pub fn index(&self) -> u64 {
        self.data.index
    }

    pub fn log(&mut self) -> &mut Log {
        &mut self.data.log
    }

    pub fn held(&self) -> Vec<Held> {
        self.warps.iter().filter_map(|warp| warp.held.clone()).collect()
    }

    pub fn thread<'a>(
        &'a self,
        launched: &'a Launched,
        memory: &'a Memory,
        thread: u32,
    ) -> Option<ThreadView<'a>> {
        let (warp, lane) = (self.warps.get((thread / WARP_SIZE) as usize)?, (thread % WARP_SIZE) as usize);
        warp.present.contains(lane).then_some(ThreadView { launched, memory, block: &self.data, warp, lane })
    }

    #[inline]
    fn runner<'r, 'a>(
        &'r mut self,
        cx: &'r mut Context<'a>,
        index: usize,
        traps: &'r [bool],
    ) -> Runner<'r, 'a> {
        let (code, block, warp) = (&cx.launched.kernel.code, &mut self.data, &mut self.warps[index]);
        Runner { cx, code, block, warp, traps, path: Path::default(), meeting: Pc::MAX }
    }

    /// Runs the warps in turn, each until it has to wait.
    pub fn run(&mut self, cx: &mut Context, mut debugging: Option<&mut Debugging>) -> BlockEnd {
        let code = &cx.launched.kernel.code;
        let count = self.warps.len();
        let scope = match debugging.as_ref().and_then(|debugging| debugging.warp) {
            Some(warp) => count.min(warp as usize)..count.min(warp as usize + 1),
            None => 0..count,
        };
        if debugging.is_some() {
            self.warps[scope.clone()].iter_mut().for_each(Warp::release);
        }
        let mut spins = 0;
        while spins < self.patience {
            let (mut ran, mut moved, mut waits_outside) = (false, false, false);
            for index in scope.clone() {
                if self.warps[index].status != Status::Ready {
                    continue;
                }
                let pause = match &mut debugging {
                    Some(debugging) => self.debug_warp(cx, index, debugging),
                    None => self.runner(cx, index, &[]).run(),
                };
                ran = true;
                moved |= !matches!(pause, Pause::Spinning { .. });
                match pause {
                    Pause::Arrived => self.barriers.arrive(code, &mut self.warps, index),
                    Pause::Exited => self.barriers.exit(code, &mut self.warps, index),
                    Pause::Stuck => self.warps[index].status = Status::Waiting,
                    Pause::Held | Pause::Trapped(_) => self.warps[index].status = Status::Held,
                    Pause::Spinning { outside } => waits_outside |= outside,
                    Pause::Preempted => {}
                    Pause::Suspended => return BlockEnd::Suspended,
                    Pause::Failed => return self.end(cx, &scope, true),
                }
                if cx.schedule.should_suspend() {
                    return BlockEnd::Suspended;
                }
            }
            if !ran || self.barriers.all_exited() {
                return self.end(cx, &scope, false);
            }
            spins += u32::from(waits_outside || !moved);
        }
        self.end(cx, &scope, false)
    }

    /// Runs a warp through the traps at which no lane wants to stop.
    fn debug_warp(&mut self, cx: &mut Context, index: usize, debugging: &mut Debugging) -> Pause {
        loop {
            let pause = self.runner(cx, index, debugging.traps).run();
            let Pause::Trapped(path) = pause else { return pause };
            let warp = &mut self.warps[index];
            let first =
                ThreadView { launched: cx.launched, memory: cx.memory, block: &self.data, warp, lane: 0 };
            let lanes = (debugging.stop)(&WarpView { first, path }) & path.lanes;
            if !lanes.is_empty() {
                (warp.held, warp.trapped) =
                    (Some(Held { warp: warp.number, lanes, fault: None }), Some(path));
                return pause;
            }
            warp.pass(path);
        }
    }

    fn end(&mut self, cx: &mut Context, scope: &Range<usize>, failed: bool) -> BlockEnd {
        let any = |warps: &[Warp], status| warps.iter().any(|warp| warp.status == status);
        if !failed && any(&self.warps[scope.clone()], Status::Held) {
            return BlockEnd::Held;
        }
        let others_can_run = any(&self.warps, Status::Ready) || any(&self.warps, Status::Held);
        // After a failed assertion the rest of the block runs on, as far as it can.
        if let Some(fault) =
            self.data.failure.take_if(|_| failed || !others_can_run || scope.len() == self.warps.len())
        {
            return BlockEnd::Failed(fault);
        }
        if self.barriers.all_exited() {
            return BlockEnd::Finished;
        }
        if !others_can_run {
            return self.deadlock(cx);
        }
        let reads = self.warps.iter().fold(0u64, |all, warp| all.rotate_left(1) ^ warp.spin.last_reads);
        let again = self.last_reads.replace(reads) == Some(reads);
        self.patience =
            if again && reads != 0 { PATIENCE.end.min(self.patience * 2) } else { PATIENCE.start };
        BlockEnd::Spinning { again }
    }

    /// Whether the warp has exited, or is not in the block at all.
    pub fn has_exited(&self, warp: u32) -> bool {
        self.warps.get(warp as usize).is_none_or(|warp| warp.status == Status::Exited)
    }

    fn deadlock(&mut self, cx: &mut Context) -> BlockEnd {
        let waiting = self.warps.iter().map(|warp| u64::from(warp.live.0.count_ones())).sum();
        let warp =
            self.warps.iter_mut().find(|warp| warp.status == Status::Waiting).expect("some warp is alive");
        let path = warp.path_of(warp.live.first()).expect("a live lane has a path");
        let fault = Fault {
            count: waiting,
            ..self.data.fault(cx.launched, warp, path, FaultKind::Deadlock, path.lanes)
        };
        if !path.excused {
            self.data.log.record(fault.clone());
            if cx.launched.kernel.program().options.mode == Mode::Debug {
                warp.paths.iter_mut().for_each(|path| path.excused = true);
                warp.held = Some(Held { warp: warp.number, lanes: path.lanes, fault: Some(fault) });
                return BlockEnd::Held;
            }
        }
        BlockEnd::Failed(Box::new(fault))
    }
}
