//! Runs whole warps one after another in machine code, each to a plain barrier or its end.
//!
//! This is `Block::run`'s loop for the commonest case, with the same order and the same effects.
//! The warps arrive at the barrier together, and with no checks on they march if they can.

use super::native::{Halt, March, Session};
use super::warp::{Path, Status, Warp};
use super::{Block, Context, Flow, Pause, Runner};
use crate::LaneMask;
use crate::code::Pc;
use crate::native::{Compiled, Ending};
use crate::simd::Avx2;

impl Block {
    /// Runs warps from `first` on. Gives the first that it hasn't finished with, and its pause if it has had one.
    #[inline]
    pub(super) fn sprint(&mut self, cx: &mut Context, first: usize) -> (usize, Option<Pause>) {
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
        fn with_avx2<const WATCH: bool>(
            block: &mut Block,
            cx: &mut Context,
            with: (&Compiled, Avx2),
            first: usize,
        ) -> (usize, Option<Pause>) {
            block.sprint_as::<WATCH>(cx, with, first)
        }
        let launched = cx.launched;
        let Some(with) = launched.kernel.compiled.as_ref().zip(launched.avx2) else { return (first, None) };
        // SAFETY: `Avx2` is proof that the processor has these instructions.
        unsafe {
            match self.data.watch {
                Some(_) => with_avx2::<true>(self, cx, with, first),
                None => with_avx2::<false>(self, cx, with, first),
            }
        }
    }

    #[inline(always)]
    fn sprint_as<const WATCH: bool>(
        &mut self,
        cx: &mut Context,
        (compiled, simd): (&Compiled, Avx2),
        first: usize,
    ) -> (usize, Option<Pause>) {
        let (code, count, mut session) =
            (&cx.launched.kernel.code, self.warps.len(), Session::new(compiled, simd));
        let path = Path { lanes: LaneMask::ALL, top: code.functions[0].rows, ..Path::default() };
        loop {
            let mut pass = Pass { next: first, barrier: 0, arrived: 0, exited: 0, pause: None };
            let mut goes_on = WATCH || first != 0 || self.march(cx, &mut session, path, &mut pass);
            while goes_on
                && let Some(warp) =
                    self.warps.get_mut(pass.next).filter(|warp| !(WATCH && warp.observe_computes))
                && let Some(pc) = warp.whole_at(path.top)
            {
                warp.paths.clear();
                let mut runner =
                    Runner { cx, code, block: &mut self.data, warp, traps: &[], path, meeting: Pc::MAX };
                let halt = session.run::<WATCH>(&mut runner, pc);
                goes_on = pass.take::<WATCH>(&mut runner, halt, self.barriers.is_clear());
            }
            self.barriers.exit_quietly(pass.exited);
            if pass.arrived != 0 {
                self.barriers.arrive_ahead(
                    code,
                    &mut self.data,
                    &mut self.warps,
                    pass.barrier.into(),
                    pass.arrived,
                );
            }
            // A whole pass has ended where the next begins.
            if pass.arrived.count_ones() as usize != count || cx.schedule.should_suspend() {
                return (pass.next, pass.pause);
            }
        }
    }

    /// Starts a pass with all the warps at once, if they are at one step. Tells whether the pass goes on.
    #[inline(always)]
    fn march(&mut self, cx: &mut Context, session: &mut Session, path: Path, pass: &mut Pass) -> bool {
        let code = &cx.launched.kernel.code;
        let Some(pc) = self.warps[0].whole_at(path.top) else { return false };
        if session.compiled.find_for_file(pc, &self.data.verdicts, 0).is_none()
            || !self.barriers.is_clear()
            || self.warps[1..].iter().any(|warp| warp.whole_at(path.top) != Some(pc))
        {
            return true;
        }
        self.warps.iter_mut().for_each(|warp| warp.paths.clear());
        let warps = &raw mut self.warps[..];
        // SAFETY: the warps are used only through this pointer until the runner's last use.
        let warp = unsafe { &mut (*warps)[0] };
        let mut runner = Runner { cx, code, block: &mut self.data, warp, traps: &[], path, meeting: Pc::MAX };
        // SAFETY: as above.
        let (start, rest, goes_on) = match unsafe { session.march(&mut runner, warps, pc) } {
            March::AllAt(pc) => (pc, 0, true),
            March::Exited => {
                self.warps.iter_mut().for_each(|warp| pass.note(warp, path, Ending::Exit));
                return false;
            }
            March::Broken { start, stop, place, halt } => {
                for index in 0..place {
                    // SAFETY: the runner has another warp.
                    let warp = unsafe { &mut (*warps)[index] };
                    pass.note(warp, Path { pc: stop, ..path }, Ending::of(&code.steps[stop as usize]));
                }
                (start, place + 1, pass.take::<false>(&mut runner, halt, true))
            }
        };
        self.warps[rest..].iter_mut().for_each(|warp| warp.paths.push(Path { pc: start, ..path }));
        goes_on
    }
}

/// One turn for each of a block's warps.
struct Pass {
    next: usize,
    /// Bits for the warps that have reached this barrier, and are put past it in the hope that all will.
    barrier: u8,
    arrived: u32,
    exited: u32,
    /// Of the next warp, if it has had its turn.
    pause: Option<Pause>,
}

impl Pass {
    /// Puts the runner's path back in its warp. Tells whether the warp is done with this pass.
    #[inline(always)]
    fn take<const WATCH: bool>(
        &mut self,
        runner: &mut Runner,
        halt: Halt,
        no_barrier_is_pending: bool,
    ) -> bool {
        let (pc, ending) = match halt {
            Ok(stop) => stop,
            Err(flow) => {
                self.pause = runner.stop_sprinting(flow);
                return false;
            }
        };
        let (block, path) = (runner.block.index, Path { pc, ..runner.path });
        let watch = runner.block.watch.as_deref_mut().filter(|_| WATCH);
        let is_done = match ending {
            _ if path.lanes != LaneMask::ALL => false,
            Ending::Barrier(number) => {
                self.exited == 0
                    && (self.arrived == 0 || number == self.barrier)
                    && watch.is_none_or(|watch| watch.passes_barrier((block, self.next), number.into(), pc))
            }
            Ending::Exit => {
                self.arrived == 0
                    && no_barrier_is_pending
                    && watch.is_none_or(|watch| watch.exits(runner.cx.launched, self.next))
            }
            Ending::Other => false,
        };
        if is_done {
            self.note(runner.warp, path, ending);
        } else {
            runner.warp.put(path);
            runner.warp.needs_interpreter = true;
        }
        is_done
    }

    /// The next warp has come to a barrier or its end.
    #[inline(always)]
    fn note(&mut self, warp: &mut Warp, path: Path, ending: Ending) {
        if let Ending::Barrier(number) = ending {
            warp.paths.push(Path { pc: path.pc + 1, ..path });
            (self.barrier, self.arrived) = (number, self.arrived | 1 << self.next);
        } else {
            (warp.live, warp.status) = (LaneMask::NONE, Status::Exited);
            self.exited |= 1 << self.next;
        }
        self.next += 1;
    }
}

impl Runner<'_, '_> {
    /// A step that machine code called for has ended with this.
    #[cold]
    fn stop_sprinting(&mut self, flow: Flow) -> Option<Pause> {
        match flow {
            Flow::Pause(pause) => return Some(pause),
            Flow::Switch => {}
            Flow::Next => self.warp.put(Path { pc: self.path.pc + 1, ..self.path }),
            Flow::Moved => self.warp.put(self.path),
        }
        None
    }
}
