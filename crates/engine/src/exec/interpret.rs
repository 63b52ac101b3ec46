//! The interpreter's loop, and control flow within a function.

use super::linear::Linear;
use super::spin::Verdict;
use super::warp::{Path, Wait};
use super::window::Window;
use super::{Flow, Pause, Runner, regular};
use crate::code::{Pc, Quick, Step};
use crate::ir::Kind;
use crate::simd::{Active, Frame, Portable, Row, Vectors};
use crate::{Address, FaultKind, Isa, LaneMask};

impl Runner<'_, '_> {
    #[inline]
    pub(super) fn run(&mut self) -> Pause {
        if self.block.watch.is_some() { self.run_as::<true>() } else { self.run_as::<false>() }
    }

    #[inline]
    fn run_as<const WATCH: bool>(&mut self) -> Pause {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = self.cx.launched.avx2 {
            #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
            fn run_avx2<const WATCH: bool>(runner: &mut Runner, avx2: crate::simd::Avx2) -> Pause {
                runner.interpret::<WATCH, _>(avx2)
            }
            // SAFETY: `avx2` is proof that the processor has these instructions.
            return unsafe { run_avx2::<WATCH>(self, avx2) };
        }
        self.run_portable::<WATCH>()
    }

    #[inline(never)]
    fn run_portable<const WATCH: bool>(&mut self) -> Pause {
        self.interpret::<WATCH, _>(Portable)
    }

    #[inline(always)]
    fn interpret<const WATCH: bool, S: Vectors>(&mut self, simd: S) -> Pause {
        let mut resumed =
            self.warp.interrupted.take().and_then(|at| Some((self.warp.paths.pop()?, at.meeting)));
        while let Some(next) = if resumed.is_some() { resumed.take() } else { self.warp.take() } {
            (self.path, self.meeting) = next;
            self.warp.activate(self.path.lanes);
            loop {
                match self.advance::<WATCH, S>(simd) {
                    Flow::Next => self.path.pc += 1,
                    Flow::Moved => {}
                    Flow::Switch => break,
                    Flow::Pause(pause) => return pause,
                }
            }
        }
        self.idle()
    }

    /// Runs the path up to and including its next step that needs a decision.
    #[inline(always)]
    fn advance<const WATCH: bool, S: Vectors>(&mut self, simd: S) -> Flow {
        let is_quick = !WATCH || !self.warp.observe_computes;
        #[cfg(target_arch = "x86_64")]
        if is_quick {
            match self.run_natively::<WATCH>(self.path.pc) {
                Ok(pc) => self.path.pc = pc,
                Err(flow) => return flow,
            }
        }
        // A warp that is all together spends its life going from one of these to the next.
        match self.code.steps[self.path.pc as usize].kind {
            Kind::Barrier { .. } if !WATCH && self.warp.paths.is_empty() => {
                self.warp.paths.push(Path { wait: Wait::Barrier, ..self.path });
                Flow::Pause(Pause::Arrived)
            }
            Kind::Branch | Kind::Jump if is_quick && self.cx.launched.kernel.is_compiled() => {
                let step = &self.code.steps[self.path.pc as usize];
                if step.kind == Kind::Jump { self.go_to(step.targets[0]) } else { self.branch(simd, step) }
            }
            Kind::Exit if !WATCH && self.warp.paths.is_empty() && self.path.depth == 0 => {
                self.warp.live = LaneMask::NONE;
                Flow::Pause(Pause::Exited)
            }
            _ => simd.apart(
                #[inline(always)]
                || {
                    if is_quick {
                        self.path.pc = self.run_quickly::<WATCH, S>(simd, self.path.pc);
                    }
                    self.execute::<WATCH, S>(simd, &self.code.steps[self.path.pc as usize])
                },
            ),
        }
    }

    /// Runs the path's step, which may be a computation only if `WATCH`.
    #[inline(always)]
    pub(super) fn execute<const WATCH: bool, S: Vectors>(&mut self, simd: S, step: &Step) -> Flow {
        let observed = if WATCH { self.observe(simd, step) } else { Ok(()) };
        let mut frame = self.warp.stack.frame(self.path.base);
        match step.kind {
            _ if let Err(stopped) = observed => stopped,
            _ if let Some(routine) = step.routine.as_ref().filter(|_| WATCH) => {
                routine.run(frame.reborrow(), &step.rows, &self.warp.active);
                Flow::Next
            }
            Kind::Load(transfer) => simd.apart(
                #[inline(always)]
                || self.load(simd, step, transfer),
            ),
            Kind::Store(transfer) => simd.apart(
                #[inline(always)]
                || self.store(simd, step, transfer),
            ),
            Kind::Jump => self.go_to(step.targets[0]),
            Kind::Branch => self.branch(simd, step),
            Kind::Special(special) => self.special(step, special),

            Kind::Barrier { .. } => self.park(Wait::Barrier),
            Kind::Call(callee) => simd.apart(
                #[inline(always)]
                || self.call(step, callee),
            ),
            Kind::Return => simd.apart(
                #[inline(always)]
                || self.return_to_caller(),
            ),
            Kind::Atomic(transfer, op) => simd.apart(
                #[inline(always)]
                || self.atomic(simd, step, transfer, op),
            ),
            Kind::Collective(collective) => simd.apart(
                #[inline(always)]
                || self.collective(simd, step, collective),
            ),
            Kind::Exit => self.exit(),
            Kind::Point if self.block.trace.pass_point(self.traps, self.path.pc) => {
                self.path.excused = false;
                Flow::Next
            }
            _ => self.uncommon(step),
        }
    }

    /// Runs the steps that need no decision: computations, accesses that hit their window, and
    /// jumps that the whole path takes. Returns the first that does.
    #[inline(always)]
    fn run_quickly<const WATCH: bool, S: Vectors>(&mut self, simd: S, mut pc: Pc) -> Pc {
        let (steps, meeting, warp) = (&self.code.steps[..], self.meeting, &mut *self.warp);
        let (mut frame, active, shared) =
            (warp.stack.frame(self.path.base), &warp.active, self.block.shared.as_mut_ptr());
        let (trace, counts_coverage) =
            (&mut self.block.trace, WATCH && self.cx.launched.watch.checks.coverage);
        let (whole, position) = (active.lanes == LaneMask::ALL, self.block.position);
        let position = [position.x, position.y, position.z, 0];
        let compiles_loops = self.cx.launched.kernel.is_compiled();
        let windows = self.cx.regions.windows.as_ref().filter(|_| !trace.sees_reads && !trace.sees_writes);
        loop {
            let mut rest = steps[pc as usize..].iter();
            let step = loop {
                let Some(step) = rest.next() else { unreachable!("every function ends with a jump") };
                let Some(routine) = &step.routine else { break step };
                routine.run(frame.reborrow(), &step.rows, active);
                pc += 1;
            };
            let target = match step.quick {
                Quick::No => return pc,
                Quick::Load | Quick::Store => {
                    let window = windows.and_then(|windows| windows.get(step));
                    let Some(window) = window.filter(|window| !WATCH || window.unwatched) else { return pc };
                    let (host, rows) = (window.host(shared), &step.rows);
                    // SAFETY: the window is this step's, and was made from a region that `find_linear` vouched for.
                    let done = unsafe {
                        whole
                            && match step.quick {
                                Quick::Load => regular::load(simd, window, host, &mut frame, rows),
                                _ => regular::store(simd, window, host, &frame, rows),
                            }
                            || simd.apart(
                                #[inline(always)]
                                || irregular(simd, window, shared, frame.reborrow(), step, active),
                            )
                    };
                    if !done {
                        return pc;
                    }
                    pc += 1;
                    continue;
                }
                Quick::BlockIndex => {
                    frame.set(step.rows.outs[0], &Row::splat(position[step.targets[0] as usize % 4]), active);
                    pc += 1;
                    continue;
                }
                Quick::Jump => step.targets[0],
                Quick::Branch | Quick::Point if counts_coverage => return pc,
                Quick::Point if trace.pass_point(self.traps, pc) => {
                    (self.path.excused, pc) = (false, pc + 1);
                    continue;
                }
                Quick::Point => return pc,
                Quick::Branch => match simd.true_lanes(frame.get(step.rows.ins[0])) & active.lanes {
                    LaneMask::NONE => step.targets[1],
                    taken if taken == active.lanes => step.targets[0],
                    _ => return pc,
                },
            };
            if target >= meeting || target <= pc && (compiles_loops || !warp.spin.repeats_quietly()) {
                return pc;
            }
            pc = target;
        }
    }

    /// Computes what every block's thread in this place would.
    pub(super) fn set_up(&mut self) {
        let kernel = &self.code.functions[0];
        self.path = Path { lanes: self.warp.present, top: kernel.rows, ..Path::default() };
        kernel.constants.iter().for_each(|&(row, value)| self.set(row, &Row::splat(value)));
        for step in &self.code.steps[kernel.setup.start as usize..kernel.setup.end as usize] {
            match &step.routine {
                Some(routine) => routine.run(self.warp.stack.frame(0), &step.rows, &self.warp.active),
                None => _ = self.uncommon(step),
            }
        }
    }

    #[inline(never)]
    fn uncommon(&mut self, step: &Step) -> Flow {
        match step.kind {
            Kind::Point => return self.pause(Pause::Trapped(self.path)),
            Kind::Special(special) => return self.special(step, special),

            Kind::Matrix(op) => return self.matrix(step, op),
            Kind::Service(service) => return self.service(step, service),
            Kind::Async(op) => return self.asynchronous(step, op),
            Kind::CallIndirect => return self.call_indirect(step),
            Kind::Switch => return self.switch(step),
            Kind::GrowStack { align } => return self.grow_stack(step, align),
            Kind::Trap => return self.fail(FaultKind::Trap, self.path.lanes),
            Kind::Refuse(index) => return self.refuse(index),
            Kind::SaveStack => self.set_stack_address(step, 0, self.path.top * 4),
            Kind::RestoreStack => self.restore_stack(step),
            Kind::FrameAddress { offset, object } => {
                self.set_stack_address(step, object, self.path.base * 4 + offset)
            }
            Kind::Argument(offset) => {
                self.set_uniform(&step.rows.outs[..1], self.cx.launched.argument(offset).into())
            }
            Kind::FrameAccess { offset, size, access } => self.trace_frame_access(offset, size, access),
            Kind::InSpace(space) => self.in_space(step, space),
            Kind::Yield => {
                self.path.pc += 1;
                return self.pause(Pause::Preempted);
            }
            Kind::Fence(_) => std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst),
            kind => unreachable!("the interpreter's loop runs {kind:?} itself"),
        }
        Flow::Next
    }

    /// Why nothing can run.
    #[inline]
    fn idle(&mut self) -> Pause {
        let (mut spinning, mut stuck) = (false, false);
        for path in &mut self.warp.paths {
            stuck |= path.wait == Wait::Collective;
            if path.wait == Wait::Yielded {
                (path.wait, spinning) = (Wait::Nothing, true);
            }
        }
        match () {
            _ if spinning => Pause::Spinning { outside: self.warp.spin.take_outside() },
            _ if stuck => Pause::Stuck,
            _ if self.warp.paths.is_empty() => Pause::Exited,
            _ => Pause::Arrived,
        }
    }

    #[inline(always)]
    fn go_to(&mut self, target: Pc) -> Flow {
        if target <= std::mem::replace(&mut self.path.pc, target) {
            match self.warp.spin.repeat() {
                Verdict::Working => {}
                Verdict::SliceOver => return self.pause(Pause::Preempted),
                Verdict::Spinning => return self.park(Wait::Yielded),
            }
        }
        if target >= self.meeting { self.park(Wait::Nothing) } else { Flow::Moved }
    }

    #[inline(always)]
    fn branch<S: Vectors>(&mut self, simd: S, step: &Step) -> Flow {
        let ([yes, no], taken) =
            (step.targets, simd.true_lanes(self.row(step.rows.ins[0])) & self.path.lanes);
        let rest = self.path.lanes & !taken;
        let target = if rest.is_empty() || yes == no {
            yes
        } else if taken.is_empty() {
            no
        } else {
            let ((near, lanes), (far, others)) =
                if yes < no { ((yes, taken), (no, rest)) } else { ((no, rest), (yes, taken)) };
            #[cfg(target_arch = "x86_64")]
            if let Some(compiled) = &self.cx.launched.kernel.compiled {
                compiled.saw_split(self.path.pc);
            }
            self.warp.put(Path { lanes: others, pc: far, ..self.path });
            (self.path.lanes, self.meeting) = (lanes, self.meeting.min(far));
            self.warp.activate(lanes);
            near
        };
        self.go_to(target)
    }

    fn switch(&mut self, step: &Step) -> Flow {
        let (table, index) = (&self.code.switches[step.targets[0] as usize], *self.row(step.rows.ins[0]));
        let outside = self.path.lanes.filter(|lane| index.0[lane] as usize >= table.len());
        if !outside.is_empty() {
            return self
                .fail(FaultKind::BadTarget { address: Address(index.0[outside.first()].into()) }, outside);
        }
        let target = |lane: usize| table[index.0[lane] as usize];
        let nearest = self.path.lanes.lanes().map(target).min().unwrap_or(self.path.pc);
        for lane in self.path.lanes.lanes().filter(|&lane| target(lane) != nearest) {
            self.warp.put(Path { lanes: LaneMask::only(lane), pc: target(lane), ..self.path });
            self.path.lanes &= !LaneMask::only(lane);
            self.meeting = self.meeting.min(target(lane));
        }
        self.warp.activate(self.path.lanes);
        self.go_to(nearest)
    }

    #[inline]
    pub(super) fn exit(&mut self) -> Flow {
        while self.path.depth > 0 {
            self.path = self.warp.end_call(&self.path);
        }
        self.warp.live &= !self.path.lanes;
        if self.warp.paths.iter().any(|path| path.wait == Wait::Collective) {
            self.complete_collectives();
        }
        Flow::Switch
    }
}

/// A load or store of any shape, if it stays in its window.
///
/// # Safety
/// As for `Linear::in_window`.
#[inline(always)]
unsafe fn irregular<S: Vectors>(
    simd: S,
    window: &Window,
    shared: *mut u8,
    mut frame: Frame,
    step: &Step,
    active: &Active,
) -> bool {
    let rows = [frame.get(step.rows.ins[0]), frame.get(step.rows.ins[1])];
    // SAFETY: by this function's contract.
    let Some(linear) = (unsafe { Linear::in_window(simd, window, shared, rows, active) }) else {
        return false;
    };
    if step.quick == Quick::Load {
        linear.load_rows(simd, &mut frame, &step.rows.outs[..step.out_count.into()], active);
    } else {
        for (word, &row) in step.rows.ins[2..step.in_count.into()].iter().enumerate() {
            linear.store(simd, word, frame.get(row), active.lanes);
        }
    }
    true
}

/// The token for the interpreter's vector path, if `isa` has one.
#[cfg(target_arch = "x86_64")]
pub(super) fn vectors_for(isa: Isa) -> Option<crate::simd::Avx2> {
    crate::simd::Avx2::detect().filter(|_| isa != Isa::Portable)
}
