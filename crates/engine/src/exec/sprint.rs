//! Runs whole warps one after another in machine code, each to a plain barrier or its end.
//!
//! This is `Block::run`'s loop for the commonest case, with the same order and the same effects.
//! What the warps have in common is looked up once, and they arrive at the barrier together.

use super::native::Session;
use super::warp::{Path, Status, Wait};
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
        let (launched, code) = (cx.launched, &cx.launched.kernel.code);
        let path = Path { lanes: LaneMask::ALL, top: code.functions[0].rows, ..Path::default() };
        let Some((warp, rest)) = self.warps[first..].split_first_mut() else { return (first, None) };
        let mut rest = rest.iter_mut();
        let mut runner = Runner { cx, code, block: &mut self.data, warp, traps: &[], path, meeting: Pc::MAX };
        let mut session = Session::new::<WATCH>(&mut runner, compiled, simd);
        // The warps that have reached one barrier, and are put past it in the hope that all will.
        let (mut index, mut barrier, mut arrived, mut exited) = (first, 0, 0u32, 0u32);
        let pause = loop {
            let warp = &mut *runner.warp;
            let pc = match warp.paths[..] {
                [Path { lanes: LaneMask::ALL, depth: 0, wait: Wait::Nothing, pc, top, .. }]
                    if top == path.top
                        && warp.status == Status::Ready
                        && !(WATCH && warp.observe_computes) =>
                {
                    pc
                }
                _ => break None,
            };
            warp.paths.clear();
            warp.activate(LaneMask::ALL);

            let (pc, ending) = match session.run(&mut runner, pc) {
                Ok(stop) => stop,
                Err(Flow::Pause(pause)) => break Some(pause),
                Err(Flow::Switch) => break None,
                Err(flow) => {
                    let pc = runner.path.pc + u32::from(matches!(flow, Flow::Next));
                    runner.warp.paths.push(Path { pc, ..path });
                    break None;
                }
            };
            let (block, thread) = (runner.block.index, index as u32 * crate::WARP_SIZE);
            match ending {
                Ending::Barrier(number)
                    if exited == 0
                        && (arrived == 0 || number == barrier)
                        && (!WATCH
                            || runner.block.watch.as_deref_mut().is_none_or(|watch| {
                                watch.passes_barrier((block, index), number.into(), pc)
                            })) =>
                {
                    (barrier, arrived) = (number, arrived | 1 << index);
                    runner.warp.paths.push(Path { pc: pc + 1, ..path });
                }
                Ending::Exit
                    if arrived == 0
                        && self.barriers.is_clear()
                        && runner
                            .block
                            .watch
                            .as_deref_mut()
                            .is_none_or(|watch| watch.exits(launched, thread)) =>
                {
                    (runner.warp.live, runner.warp.status) = (LaneMask::NONE, Status::Exited);
                    exited |= 1 << index;
                }
                _ => {
                    runner.warp.paths.push(Path { pc, ..path });
                    runner.warp.needs_interpreter = true;
                    break None;
                }
            }
            index += 1;
            let Some(warp) = rest.next() else { break None };
            runner.warp = warp;
        };
        self.barriers.exit_quietly(exited);
        if arrived != 0 {
            self.barriers.arrive_ahead(code, &mut self.data, &mut self.warps, barrier.into(), arrived);
        }
        (index, pause)
    }
}
