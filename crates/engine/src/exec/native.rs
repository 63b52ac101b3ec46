//! Runs a path in machine code where it can, and serves that code's calls to the interpreter.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::{Flow, Runner, Window};
use crate::code::Pc;
use crate::native::{Arrival, Compiled, Ending, Reason, Region, Scratch};
use crate::simd::{Active, Avx2};

/// What running regions needs, for paths of one block with the same lanes and meeting place.
pub(super) struct Session<'c> {
    compiled: &'c Compiled,
    simd: Avx2,
    scratch: *mut Scratch,
    memory: (*const Window, *mut u8),
    /// The last region that was entered, and where.
    last: Option<(Pc, &'c Region)>,
    /// The `Runner`, while a region runs.
    runner: *mut (),
    /// Why `call_back` stopped the region.
    end: Option<std::thread::Result<Result<Pc, Flow>>>,
}

impl Runner<'_, '_> {
    /// Gives the step that the interpreter must run next, or what followed one that it has run.
    /// The running path must be out of the warp's list.
    #[inline(always)]
    pub(super) fn run_natively<const WATCH: bool>(&mut self, pc: Pc) -> Result<Pc, Flow> {
        let launched = self.cx.launched;
        let (Some(compiled), Some(simd)) = (&launched.kernel.compiled, launched.avx2) else { return Ok(pc) };
        if std::mem::take(&mut self.warp.needs_interpreter) || !compiled.may_enter(pc, self.path.lanes) {
            return Ok(pc);
        }
        Session::new::<WATCH>(self, compiled, simd).run(self, pc).map(|(pc, _)| pc)
    }

    #[inline(always)]
    fn describe_path(&self, scratch: &mut Scratch) {
        let lanes = self.path.lanes;
        (scratch.meeting, scratch.lanes, scratch.first) = (self.meeting, lanes.0, 4 * lanes.first() as u64);
    }
}

impl<'c> Session<'c> {
    #[inline(always)]
    pub fn new<const WATCH: bool>(runner: &mut Runner, compiled: &'c Compiled, simd: Avx2) -> Session<'c> {
        let (regions, position) = (&mut *runner.cx.regions, runner.block.position);
        let memory = (regions.windows(runner.code).start(), runner.block.shared.as_mut_ptr());
        let scratch: *mut Scratch =
            &raw mut **regions.scratch.get_or_insert_with(|| Scratch::new(call_back::<WATCH>));
        // SAFETY: it was just borrowed, and only sessions use it.
        let fields = unsafe { &mut *scratch };
        fields.position = [position.x, position.y, position.z];
        runner.describe_path(fields);
        Session { compiled, simd, scratch, memory, last: None, runner: std::ptr::null_mut(), end: None }
    }

    /// The same as `run_natively`, with what the next step is.
    #[inline(always)]
    pub fn run(&mut self, runner: &mut Runner, mut pc: Pc) -> Result<(Pc, Ending), Flow> {
        loop {
            // SAFETY: the worker keeps its scratch, and no region is running.
            let (warp, scratch) = (&mut *runner.warp, unsafe { &mut *self.scratch });
            let (frame, meeting) = (warp.stack.frame(runner.path.base), runner.meeting);
            let mut arrival =
                Arrival { pc, meeting, frame, active: &warp.active, verdicts: &mut warp.verdicts };
            let region = match self.last {
                Some((entry, region)) if entry == pc && region.admits(self.simd, &mut arrival, scratch) => {
                    region
                }
                _ => match self.compiled.find(self.simd, runner.code, &mut arrival, scratch) {
                    Some(region) => region,
                    None => return Ok((pc, Ending::of(&runner.code.steps[pc as usize]))),
                },
            };
            let (frame, active) = (arrival.frame.start(), &raw const warp.active);
            scratch.spin = &raw mut warp.spin;
            (self.last, self.runner) = (Some((pc, region)), std::ptr::from_mut(runner).cast());
            scratch.caller = std::ptr::from_mut(self).cast();
            // SAFETY: the guards have been tested, and `simd` proves the instructions. No step that a
            // region calls back for moves the stack, the windows, the shared bytes or the scratch.
            let (site, scratch) =
                unsafe { (region.run(frame, self.scratch, self.memory, active), &*self.scratch) };
            let Some(site) = site else {
                let end = self.end.take().expect("`call_back` says why it stops a region");
                return end.unwrap_or_else(|panic| resume_unwind(panic)).map(|pc| (pc, Ending::Other));
            };
            if !site.pending.is_empty() {
                let warp = &mut *runner.warp;
                region.write(
                    self.simd,
                    &site.pending,
                    scratch,
                    (warp.stack.frame(runner.path.base), &warp.active),
                );
            }
            pc = site.pc;
            match site.reason {
                // The lanes may have split since, which the next region must be chosen for.
                Reason::Edge => self.last = None,
                Reason::WrongGuess => {
                    self.compiled.guessed_wrong(region, site);
                    return Ok((pc, Ending::Other));
                }
                _ => return Ok((pc, site.ending)),
            }
        }
    }

    /// `Some` if the region must stop.
    #[inline(always)]
    fn serve<const WATCH: bool>(
        &self,
        runner: &mut Runner,
        scratch: &mut Scratch,
        site: u32,
    ) -> Option<Result<Pc, Flow>> {
        let (simd, (_, region), base) = (self.simd, self.last?, runner.path.base);
        let site = &region.sites[site as usize];
        let (step, (operands, rest)) =
            (&runner.code.steps[site.pc as usize], site.pending.split_at(site.operands));
        region.write(simd, operands, scratch, (runner.warp.stack.frame(base), &runner.warp.active));
        runner.path.pc = site.pc;
        let lanes = runner.path.lanes;
        let end = match site.reason {
            Reason::Split => {
                region.write(simd, rest, scratch, (runner.warp.stack.frame(base), &runner.warp.active));
                let flow = runner.branch(simd, step);
                runner.describe_path(scratch);
                return (!matches!(flow, Flow::Moved)).then_some(Err(flow));
            }
            Reason::CallBackUnlessLocal if runner.may_be_local(step) => {
                self.compiled.guessed_wrong(region, site);
                Ok(site.pc)
            }
            _ => match runner.execute::<WATCH, _>(simd, step) {
                // From here on the checks must see each computation.
                Flow::Next if WATCH && runner.warp.observe_computes => Err(Flow::Next),
                Flow::Next => return None,
                flow => Err(flow),
            },
        };
        // The step may have parked some of the lanes.
        region.write(simd, rest, scratch, (runner.warp.stack.frame(base), &Active::new(lanes, false)));
        Some(end)
    }
}

/// # Safety
/// `session` must be that of the region that is running.
unsafe extern "sysv64" fn call_back<const WATCH: bool>(session: *mut (), site: u32) -> u32 {
    #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
    unsafe fn serve<const WATCH: bool>(session: &Session, site: u32) -> Option<Result<Pc, Flow>> {
        // SAFETY: `Session::run` uses neither until the region returns.
        let (runner, scratch) = unsafe { (&mut *session.runner.cast::<Runner>(), &mut *session.scratch) };
        session.serve::<WATCH>(runner, scratch, site)
    }
    // SAFETY: by this function's contract.
    let session = unsafe { &mut *session.cast::<Session>() };
    // SAFETY: the session's `simd` proves the instructions. A panic can't unwind through machine code.
    let end = catch_unwind(AssertUnwindSafe(|| unsafe { serve::<WATCH>(session, site) })).transpose();
    if end.is_none() {
        return 0;
    }
    session.end = end;
    u32::MAX
}
