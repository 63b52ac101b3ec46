//! Runs whole warps one after another in machine code, each to a plain barrier or its end.
//!
//! This is `Block::run`'s loop for the commonest case, with the same order and the same effects.
//! What the warps have in common is looked up once, and they arrive at the barrier together.

use super::native::Session;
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
        let (launched, code, count) = (cx.launched, &cx.launched.kernel.code, self.warps.len());
        let path = Path { lanes: LaneMask::ALL, top: code.functions[0].rows, ..Path::default() };
        loop {
            let Some((warp, rest)) = self.warps[first..].split_first_mut() else { return (first, None) };
            let mut runner =
                Runner { cx, code, block: &mut self.data, warp, traps: &[], path, meeting: Pc::MAX };
            let mut session = Session::new::<WATCH>(&mut runner, compiled, simd);
            // The warps that have reached one barrier, and are put past it in the hope that all will.
            let (mut index, mut barrier, mut arrived, mut exited) = (first, 0, 0u32, 0u32);
            let (mut rest, mut ran) = (rest.iter_mut(), None);
            let pause = loop {
                let result = match ran.take() {
                    Some(result) => result,
                    None => match runner.warp.whole_at(path.top) {
                        Some(pc) if !(WATCH && runner.warp.observe_computes) => {
                            session.run::<WATCH, true>(&mut runner, pc)
                        }
                        _ => break None,
                    },
                };
                let (pc, ending) = match result {
                    Ok(stop) => stop,
                    Err(flow) => break runner.stop_sprinting(flow),
                };
                let (block, warp) = (runner.block.index, &mut *runner.warp);
                let watch = runner.block.watch.as_deref_mut().filter(|_| WATCH);
                let goes_on = match ending {
                    Ending::Barrier(number) => {
                        exited == 0
                            && (arrived == 0 || number == barrier)
                            && watch
                                .is_none_or(|watch| watch.passes_barrier((block, index), number.into(), pc))
                    }
                    Ending::Exit => {
                        arrived == 0
                            && self.barriers.is_clear()
                            && watch.is_none_or(|watch| watch.exits(launched, index))
                    }
                    Ending::Other => false,
                };
                if !goes_on {
                    (warp.paths[0].pc, warp.needs_interpreter) = (pc, true);
                    break None;
                }
                let from = index;
                if let Ending::Barrier(number) = ending {
                    let mut pass = |warp: &mut Warp| (warp.paths[0].pc, index) = (pc + 1, index + 1);
                    pass(warp);
                    ran = if WATCH { None } else { session.run_alike(&mut runner, &mut rest, pc, pass) };
                    (barrier, arrived) = (number, arrived | between(from, index));
                } else {
                    let mut end = |warp: &mut Warp| {
                        warp.paths.clear();
                        (warp.live, warp.status, index) = (LaneMask::NONE, Status::Exited, index + 1);
                    };
                    end(warp);
                    ran = if WATCH { None } else { session.run_alike(&mut runner, &mut rest, pc, end) };
                    exited |= between(from, index);
                }
                if ran.is_some() {
                    continue;
                }
                let Some(warp) = rest.next() else { break None };
                runner.warp = warp;
            };
            self.barriers.exit_quietly(exited);
            if arrived != 0 {
                self.barriers.arrive_ahead(code, &mut self.data, &mut self.warps, barrier.into(), arrived);
            }
            // A whole pass has ended where the next begins.
            if arrived.count_ones() as usize != count || cx.schedule.should_suspend() {
                return (index, pause);
            }
        }
    }
}

/// A bit for each warp in a range.
#[inline(always)]
fn between(start: usize, end: usize) -> u32 {
    ((1u64 << end) - (1u64 << start)) as u32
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
