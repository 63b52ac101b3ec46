//! The interpreter's loop, and control flow within a function.

use ir::code::{Pc, Quick, Step};
use ir::simd::{Active, Frame, Portable, Row, Vectors};
use ir::{Address, Kind, LaneMask};

use crate::debug::tracing;
use crate::executor::Executor;
use crate::fault::FaultKind;
use crate::instructions::{asynchronous, calls, collective, matrix, services, special};
use crate::linear::Linear;
use crate::observer::{Observer, Unobserved};
use crate::regular;
use crate::runner::{Flow, Pause, Runner};
use crate::spin::Verdict;
use crate::warp::{Path, Wait};
use crate::window::Window;

impl Runner<'_, '_> {
    /// Runs the warp until it has to hand control back to its block.
    #[inline]
    pub fn run(&mut self, observer: &mut impl Observer, executor: &impl Executor) -> Pause {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = self.cx.launched.avx2 {
            #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
            fn run_avx2(
                runner: &mut Runner,
                observer: &mut impl Observer,
                executor: &impl Executor,
                avx2: ir::simd::Avx2,
            ) -> Pause {
                runner.interpret(observer, executor, avx2)
            }
            // SAFETY: `avx2` is proof that the processor has these instructions.
            return unsafe { run_avx2(self, observer, executor, avx2) };
        }
        self.run_portable(observer, executor)
    }

    #[inline(never)]
    fn run_portable(&mut self, observer: &mut impl Observer, executor: &impl Executor) -> Pause {
        self.interpret(observer, executor, Portable)
    }

    #[inline(always)]
    fn interpret<S: Vectors>(
        &mut self,
        observer: &mut impl Observer,
        executor: &impl Executor,
        simd: S,
    ) -> Pause {
        let mut resumed =
            self.warp.interrupted.take().and_then(|at| Some((self.warp.paths.pop()?, at.meeting)));
        while let Some(next) = if resumed.is_some() { resumed.take() } else { self.warp.take() } {
            (self.path, self.meeting) = next;
            self.warp.activate(self.path.lanes);
            loop {
                match self.advance(observer, executor, simd) {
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
    fn advance<S: Vectors>(
        &mut self,
        observer: &mut impl Observer,
        executor: &impl Executor,
        simd: S,
    ) -> Flow {
        let is_quick = !observer.is_active() || !self.warp.observe_computes;
        if is_quick {
            match executor.run_path(self, observer) {
                Ok(pc) => self.path.pc = pc,
                Err(flow) => return flow,
            }
        }
        // A warp that is all together spends its life going from one of these to the next.
        match self.code.steps[self.path.pc as usize].kind {
            Kind::Barrier { .. } if !observer.is_active() && self.warp.paths.is_empty() => {
                self.warp.paths.push(Path { wait: Wait::Barrier, ..self.path });
                Flow::Pause(Pause::Arrived)
            }
            Kind::Branch | Kind::Jump if is_quick && executor.takes_loops() => {
                let step = &self.code.steps[self.path.pc as usize];
                if step.kind == Kind::Jump {
                    self.go_to(step.targets[0])
                } else {
                    self.branch(executor, simd, step)
                }
            }
            Kind::Exit if !observer.is_active() && self.warp.paths.is_empty() && self.path.depth == 0 => {
                self.warp.live = LaneMask::NONE;
                Flow::Pause(Pause::Exited)
            }
            _ => simd.apart(
                #[inline(always)]
                || {
                    if is_quick {
                        self.path.pc = self.run_quickly(observer, executor, simd, self.path.pc);
                    }
                    self.execute(observer, executor, simd, &self.code.steps[self.path.pc as usize])
                },
            ),
        }
    }

    /// Runs the path's step, which may be a computation only if the observer is active.
    #[inline(always)]
    pub fn execute<S: Vectors>(
        &mut self,
        observer: &mut impl Observer,
        executor: &impl Executor,
        simd: S,
        step: &Step,
    ) -> Flow {
        if self.cx.launched.kernel.wave_size.is_some()
            && let Some(flow) = crate::unaligned::in_pieces(self, observer, step)
        {
            return flow;
        }
        let observed = observer.before_step(self, simd, step);
        let mut frame = self.warp.stack.frame(self.path.base);
        match step.kind {
            _ if let Err(stopped) = observed => stopped,
            _ if let Some(routine) = step.routine.as_ref().filter(|_| observer.is_active()) => {
                routine.run(frame.reborrow(), &step.rows, &self.warp.active);
                Flow::Next
            }
            Kind::Load(transfer) => simd.apart(
                #[inline(always)]
                || self.load(observer, simd, step, transfer),
            ),
            Kind::Store(transfer) => simd.apart(
                #[inline(always)]
                || self.store(observer, simd, step, transfer),
            ),
            Kind::Jump => self.go_to(step.targets[0]),
            Kind::Branch => self.branch(executor, simd, step),
            Kind::Special(special) => special::special(self, step, special),

            Kind::Barrier { .. } => self.park(Wait::Barrier),
            Kind::Call(callee) => simd.apart(
                #[inline(always)]
                || calls::call(self, observer, step, callee),
            ),
            Kind::Return => simd.apart(
                #[inline(always)]
                || calls::return_to_caller(self, observer),
            ),
            Kind::Atomic(transfer, op) => simd.apart(
                #[inline(always)]
                || self.atomic(observer, simd, step, transfer, op),
            ),
            Kind::Collective(collective) => simd.apart(
                #[inline(always)]
                || collective::collective(self, observer, simd, step, collective),
            ),
            Kind::Exit => calls::exit(self, observer),
            Kind::Probe(_) => Flow::Next,
            Kind::Point if self.block.trace.pass_point(self.traps, self.path.pc) => {
                self.path.excused = false;
                Flow::Next
            }
            _ => self.uncommon(observer, step),
        }
    }

    /// Runs the steps that need no decision: computations, accesses that hit their window, and
    /// jumps that the whole path takes. Returns the first that does.
    #[inline(always)]
    fn run_quickly<S: Vectors>(
        &mut self,
        observer: &mut impl Observer,
        executor: &impl Executor,
        simd: S,
        mut pc: Pc,
    ) -> Pc {
        let (steps, meeting, warp) = (&self.code.steps[..], self.meeting, &mut *self.warp);
        let (mut frame, active, shared) =
            (warp.stack.frame(self.path.base), &warp.active, self.block.shared.as_mut_ptr());
        let (trace, sees_branches) = (&mut self.block.trace, observer.sees_branches());
        let (whole, position) = (active.lanes == LaneMask::ALL, self.block.position);
        let position = [position.x, position.y, position.z, 0];
        let compiles_loops = executor.takes_loops();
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
                    let Some(window) = window.filter(|window| !observer.is_active() || window.unwatched)
                    else {
                        return pc;
                    };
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
                Quick::Branch | Quick::Point if sees_branches => return pc,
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
    pub(crate) fn set_up(&mut self) {
        let kernel = &self.code.functions[0];
        self.path = Path { lanes: self.warp.present, top: kernel.rows, ..Path::default() };
        kernel.constants.iter().for_each(|&(row, value)| self.set(row, &Row::splat(value)));
        for step in &self.code.steps[kernel.setup.start as usize..kernel.setup.end as usize] {
            match &step.routine {
                Some(routine) => routine.run(self.warp.stack.frame(0), &step.rows, &self.warp.active),
                None => _ = self.uncommon(&mut Unobserved, step),
            }
        }
    }

    #[inline(never)]
    fn uncommon(&mut self, observer: &mut impl Observer, step: &Step) -> Flow {
        match step.kind {
            Kind::Point => return self.pause(Pause::Trapped(self.path)),
            Kind::Special(special) => return special::special(self, step, special),

            Kind::Matrix(op) => return matrix::matrix(self, observer, step, op),
            Kind::Service(service) => return services::service(self, observer, step, service),
            Kind::Async(op) => return asynchronous::asynchronous(self, observer, step, op),
            Kind::CallIndirect => return calls::call_indirect(self, observer, step),
            Kind::Switch => return self.switch(step),
            Kind::GrowStack { align } => return calls::grow_stack(self, step, align),
            Kind::Trap => return self.fail(FaultKind::Trap, self.path.lanes),
            Kind::Refuse(index) => return self.refuse(index),
            Kind::SaveStack => calls::set_stack_address(self, step, 0, self.path.top * 4),
            Kind::RestoreStack => calls::restore_stack(self, step),
            Kind::FrameAddress { offset, object } => {
                calls::set_stack_address(self, step, object, self.path.base * 4 + offset)
            }
            Kind::Argument(offset) => {
                self.set_uniform(&step.rows.outs[..1], self.cx.launched.argument(offset).into())
            }
            Kind::FrameAccess { offset, size, access } => {
                tracing::trace_frame_access(self, offset, size, access)
            }
            Kind::InSpace(space) => self.in_space(step, space),
            Kind::Averted => self.note_averted(step),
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
    fn branch<S: Vectors>(&mut self, executor: &impl Executor, simd: S, step: &Step) -> Flow {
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
            executor.saw_split(self.path.pc);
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
