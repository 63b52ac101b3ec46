//! The order in which a block's warps run.

use std::ops::Range;

use ir::code::Code;
use ir::{LaneMask, Mode};

use crate::block::{Block, PATIENCE};
use crate::debug::history::History;
use crate::debug::view::WarpView;
use crate::executor::Executor;
use crate::fault::{Fault, FaultKind};
use crate::observer::{Observer, Unobserved};
use crate::runner::{Context, Pause};
use crate::warp::{Held, Status, Warp};

pub struct Debugging<'d> {
    pub traps: &'d [bool],
    pub stop: &'d mut dyn FnMut(&WarpView<'_>) -> LaneMask,
    /// The only warp that may run.
    pub warp: Option<u32>,
    pub(crate) history: Option<&'d mut History>,
    /// A warp has stopped, and the others must not run on.
    pub is_urgent: bool,
}

impl<'d> Debugging<'d> {
    pub fn new(
        traps: &'d [bool],
        stop: &'d mut dyn FnMut(&WarpView<'_>) -> LaneMask,
        warp: Option<u32>,
    ) -> Debugging<'d> {
        Debugging { traps, stop, warp, history: None, is_urgent: false }
    }
}

pub enum BlockEnd {
    Finished,
    Failed(Box<Fault>),
    /// It waits for memory to change. `again` if it sees just what it saw when it last did, or has looped for long.
    Spinning {
        again: bool,
    },
    Suspended,
    Held,
}

impl Block {
    /// Runs the warps in turn, each until it has to wait. The block's observer, if it has one, must be an `O`.
    #[inline]
    pub fn run_with<O: Observer>(
        &mut self,
        cx: &mut Context,
        executor: &impl Executor,
        debugging: Option<&mut Debugging>,
    ) -> BlockEnd {
        if self.data.observer.0.is_none() {
            return self.take_turns(cx, &mut Unobserved, executor, debugging);
        }
        let mut slot = std::mem::take(&mut self.data.observer);
        let observer = slot.get::<O>().expect("the plug-ins run the observer that they make");
        let end = self.take_turns(cx, observer, executor, debugging);
        self.data.observer = slot;
        end
    }

    fn take_turns(
        &mut self,
        cx: &mut Context,
        observer: &mut impl Observer,
        executor: &impl Executor,
        mut debugging: Option<&mut Debugging>,
    ) -> BlockEnd {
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
        let mut seed = cx.launched.checks.seed.map(|seed| crate::grid::mix(seed) ^ self.data.index);
        while spins < self.patience {
            let (mut ran, mut moved, mut waits_outside) = (false, false, false);
            seed = seed.map(crate::grid::mix);
            let mut next = 0;
            while next < scope.len() {
                let (place, pause) = match &debugging {
                    _ if seed.is_some() || scope.len() < count => (next, None),
                    Some(_) => self.debug_warps(cx, (observer, executor), next),
                    None => executor.run_warps(self, cx, observer, next),
                };
                if place > next {
                    if !ran && pause.is_none() && cx.schedule.should_suspend() {
                        return BlockEnd::Suspended;
                    }
                    (ran, moved) = (true, true);
                }
                next = place + 1;
                if place == scope.len() {
                    break;
                }
                let index =
                    scope.start + crate::grid::shuffled(seed, place as u64, scope.len() as u64) as usize;
                if self.warps[index].status != Status::Ready {
                    continue;
                }
                let pause = match &mut debugging {
                    Some(debugging) => self.debug_warp(cx, (observer, executor), (index, pause), debugging),
                    None => pause.unwrap_or_else(|| self.runner(cx, index, &[]).run(observer, executor)),
                };
                moved |= !matches!(pause, Pause::Spinning { .. });
                self.settle(code, observer, index, pause);
                match pause {
                    Pause::Spinning { outside } => waits_outside |= outside,
                    Pause::Suspended => return BlockEnd::Suspended,
                    Pause::Failed => return self.end(cx, &scope, true),
                    _ => {}
                }
                // Between barriers a warp's run may be a few steps, so once a pass is often enough.
                let asks = debugging.is_some() || !ran || !matches!(pause, Pause::Arrived | Pause::Exited);
                ran = true;
                if asks && cx.schedule.should_suspend()
                    || debugging.as_ref().is_some_and(|debugging| debugging.is_urgent)
                {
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

    /// What a warp's pause does to it and to the barriers. A replay repeats only this and the warps' runs.
    #[inline(always)]
    pub fn settle(&mut self, code: &Code, observer: &mut impl Observer, index: usize, pause: Pause) {
        match pause {
            Pause::Arrived => self.barriers.arrive(code, observer, &mut self.warps, (self.data.index, index)),
            Pause::Exited => self.barriers.exit(code, observer, &mut self.warps, index),
            Pause::Stuck => self.warps[index].status = Status::Waiting,
            Pause::Held | Pause::Trapped(_) => self.warps[index].status = Status::Held,
            Pause::Spinning { outside } => self.data.polled_outside |= outside,
            Pause::Preempted | Pause::Suspended | Pause::Failed => {}
        }
    }

    fn end(&mut self, cx: &mut Context, scope: &Range<usize>, failed: bool) -> BlockEnd {
        if self.barriers.all_exited() && self.data.failure.is_none() {
            return BlockEnd::Finished;
        }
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
        // Such a loop may be a wait that counts its tries in memory, so the device should get to look at it.
        let ran_long =
            self.warps.iter_mut().fold(false, |any, warp| std::mem::take(&mut warp.spin.ran_long) | any);
        BlockEnd::Spinning {
            again: again || ran_long && cx.launched.kernel.options.revision > ir::Revision::Second,
        }
    }

    fn deadlock(&mut self, cx: &mut Context) -> BlockEnd {
        let mut fault = crate::blame::deadlock(self.waiters(cx.launched)).expect("some warp is alive");
        let warp = self.warps.iter_mut().find(|warp| !warp.paths.is_empty()).expect("some warp is alive");
        if let FaultKind::Deadlock { awaited, .. } = &mut fault.kind {
            *awaited = self.barriers.awaited_by(warp.number).map(Box::new);
        }
        let path = warp.paths[0];
        if !path.excused {
            self.data.log.record(fault.clone());
            if cx.launched.kernel.options.mode == Mode::Debug {
                warp.paths.iter_mut().for_each(|path| path.excused = true);
                warp.held = Some(Held { warp: warp.number, lanes: path.lanes, fault: Some(fault) });
                return BlockEnd::Held;
            }
        }
        BlockEnd::Failed(Box::new(fault))
    }
}
