//! A block's warps take a region one after another without leaving machine code.

use super::{Halt, Runner, Session, Warp};
use crate::LaneMask;
use crate::code::Pc;
use crate::native::Ending;
use crate::simd::Vectors;

/// How a march has ended.
pub(in crate::exec) enum March {
    Exited,
    AllAt(Pc),
    /// The warps before `place` are at `stop`, and those after it still at `start`. That one is the runner's.
    Broken {
        start: Pc,
        stop: Pc,
        place: usize,
        halt: Halt,
    },
}

impl Session<'_> {
    /// With no checks on, takes a block's warps from `pc` to one barrier after another, for as long as
    /// they all come to the same ones. They must be whole, with no path in their lists.
    ///
    /// # Safety
    /// The runner's warp must be one of `warps`, which nothing else may use meanwhile.
    #[inline(always)]
    pub unsafe fn march(&mut self, runner: &mut Runner, warps: *mut [Warp], mut pc: Pc) -> March {
        // SAFETY: by this function's contract.
        let warp = |place: usize| unsafe { &mut (*warps)[place] };
        for (place, marcher) in self.scratch::<false>(runner).file.iter_mut().enumerate().take(warps.len()) {
            *marcher = warp(place).as_marcher(0);
        }
        let (mut place, mut stop) = (0, 0);
        loop {
            let mut halt = Ok((pc, None));
            if let Some((region, count)) = self.compiled.find_for_file(pc, &runner.block.verdicts, place) {
                let scratch = self.scratch::<false>(runner);
                (scratch.meeting, scratch.active.lanes) = (Pc::MAX, LaneMask::ALL);
                (scratch.place, scratch.marchers, scratch.stop) = (place as u32, place as u32 + count, stop);
                self.marchers = Some(warps.cast());
                // SAFETY: `find_for_file` has seen that the region suits them.
                let site = unsafe { self.enter::<false>(runner, region, scratch.file[place]) };
                let scratch = self.scratch::<false>(runner);
                (place, stop, self.marchers) = (scratch.place as usize, scratch.stop, None);
                runner.warp = warp(place);
                halt = match site {
                    Some(site) if site.calls_next_warp => {
                        runner.path.lanes = LaneMask::ALL;
                        Ok((site.pc, Some(site.ending)))
                    }
                    site => self.finish::<false>(runner, region, site),
                };
            }
            let halt = halt.and_then(|(pc, ending)| match ending {
                Some(ending) => Ok((pc, ending)),
                None => {
                    runner.warp = warp(place);
                    self.simd.apart(
                        #[inline(always)]
                        || self.run::<false>(runner, pc),
                    )
                }
            });
            let is_whole = runner.path.lanes == LaneMask::ALL;
            match halt {
                Ok((at, ending)) if ending != Ending::Other && is_whole && (place == 0 || at == stop) => {
                    (place, stop) = (place + 1, at);
                    if place < warps.len() {
                        continue;
                    } else if ending == Ending::Exit {
                        return March::Exited;
                    } else if runner.cx.schedule.should_suspend() {
                        return March::AllAt(stop + 1);
                    }
                    (pc, place) = (stop + 1, 0);
                }
                halt => return March::Broken { start: pc, stop, place, halt },
            }
        }
    }
}
