//! Runs a path in machine code where it can, and serves that code's calls to the interpreter.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::{Flow, Runner};
use crate::code::Pc;
use crate::native::{Arrival, Compiled, Reason, Region, Scratch};
use crate::simd::{Avx2, Vectors};

/// What `call_back` works on.
struct Caller<'c, 'r, 'a> {
    runner: *mut Runner<'r, 'a>,
    compiled: &'c Compiled,
    region: &'c Region,
    scratch: *const Scratch,
    simd: Avx2,
    /// Why it stopped the region.
    end: std::thread::Result<Result<Pc, Flow>>,
}

impl<'a> Runner<'_, 'a> {
    /// Gives the step that the interpreter must run next, or what followed one that it has run.
    /// The running path must be out of the warp's list.
    #[inline(always)]
    pub(super) fn run_natively<const WATCH: bool>(&mut self, mut pc: Pc) -> Result<Pc, Flow> {
        let launched: &'a super::Launched = self.cx.launched;
        let (Some(compiled), Some(simd)) = (&launched.kernel.compiled, launched.avx2) else { return Ok(pc) };
        loop {
            let (warp, regions) = (&mut *self.warp, &mut *self.cx.regions);
            let scratch = regions.scratch.get_or_insert_with(|| Scratch::new(call_back::<WATCH>));
            let frame = warp.stack.frame(self.path.base);
            let mut arrival = Arrival {
                pc,
                meeting: self.meeting,
                frame,
                active: &warp.active,
                verdicts: &mut warp.verdicts,
            };
            let Some(region) = compiled.find(simd, self.code, &mut arrival, scratch) else { return Ok(pc) };

            let (frame, position, lanes) = (arrival.frame.start(), self.block.position, warp.active.lanes);
            (scratch.position, scratch.meeting) = ([position.x, position.y, position.z], self.meeting);
            (scratch.lanes, scratch.first, scratch.spin) =
                (lanes.0, 4 * lanes.first() as u64, &raw mut warp.spin);
            let (scratch, active): (*mut Scratch, _) = (&raw mut **scratch, &raw const warp.active);
            let memory = (regions.windows(self.code).start(), self.block.shared.as_mut_ptr());
            let mut caller = Caller { runner: self, compiled, region, scratch, simd, end: Ok(Ok(pc)) };
            // SAFETY: `find` has tested the guards, and `simd` proves the instructions. No step that a
            // region calls back for moves the stack, the windows, the shared bytes or the scratch.
            let (site, scratch) = unsafe {
                (*scratch).caller = (&raw mut caller).cast();
                (region.run(frame, scratch, memory, active), &*scratch)
            };
            let Some(site) = site else { return caller.end.unwrap_or_else(|panic| resume_unwind(panic)) };
            region.write(
                simd,
                &site.pending,
                scratch,
                (self.warp.stack.frame(self.path.base), &self.warp.active),
            );
            pc = site.pc;
            if site.reason == Reason::WrongGuess {
                compiled.guessed_wrong(region, site);
            }
            if site.reason != Reason::Edge {
                return Ok(pc);
            }
        }
    }
}

impl Caller<'_, '_, '_> {
    /// `Some` if the region must stop.
    #[inline(always)]
    fn serve<const WATCH: bool>(
        &self,
        runner: &mut Runner,
        scratch: &Scratch,
        site: u32,
    ) -> Option<Result<Pc, Flow>> {
        let (simd, region, base) = (self.simd, self.region, runner.path.base);
        let site = &region.sites[site as usize];
        let (step, (operands, rest)) =
            (&runner.code.steps[site.pc as usize], site.pending.split_at(site.operands));
        region.write(simd, operands, scratch, (runner.warp.stack.frame(base), &runner.warp.active));
        runner.path.pc = site.pc;
        let end = if site.reason == Reason::CallBackUnlessLocal && runner.may_be_local(step) {
            self.compiled.guessed_wrong(region, site);
            Ok(site.pc)
        } else {
            match runner.execute::<WATCH, _>(simd, step) {
                // From here on the checks must see each computation.
                Flow::Next if WATCH && runner.warp.observe_computes => Err(Flow::Next),
                Flow::Next => return None,
                flow => Err(flow),
            }
        };
        region.write(simd, rest, scratch, (runner.warp.stack.frame(base), &runner.warp.active));
        Some(end)
    }
}

/// # Safety
/// `caller` must be the `Caller` of the region that is running.
unsafe extern "sysv64" fn call_back<const WATCH: bool>(caller: *mut (), site: u32) -> u32 {
    // SAFETY: by this function's contract. `run_natively` uses none of these until the region returns.
    let (caller, runner, scratch) = unsafe {
        let caller = &mut *caller.cast::<Caller>();
        let (runner, scratch) = (&mut *caller.runner, &*caller.scratch);
        (caller, runner, scratch)
    };
    let serve = || {
        caller.simd.apart(
            #[inline(always)]
            || caller.serve::<WATCH>(runner, scratch, site),
        )
    };
    // A panic can't unwind through machine code.
    let Some(end) = catch_unwind(AssertUnwindSafe(serve)).transpose() else { return 0 };
    caller.end = end;
    u32::MAX
}
