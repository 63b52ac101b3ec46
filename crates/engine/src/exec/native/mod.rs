//! Runs a path in machine code where it can, and serves that code's calls to the interpreter.

mod march;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

pub(super) use march::March;

use super::linear::Linear;
use super::warp::{Path, Warp};
use super::{Flow, Runner, Window};
use crate::LaneMask;
use crate::code::Pc;
use crate::ir::Kind;
use crate::native::{Arrival, Compiled, Ending, LoggedRead, Marcher, Reason, Region, Scratch, Site};
use crate::simd::{Active, Avx2, Row, Vectors};

/// Where machine code has left a path: the step that the interpreter must run next, with what that
/// is, or what followed a step that the interpreter has run.
pub(super) type Halt = Result<(Pc, Ending), Flow>;

/// What running regions needs, for the paths of one block.
pub(super) struct Session<'c> {
    pub compiled: &'c Compiled,
    simd: Avx2,
    /// Null until a region is about to run.
    scratch: *mut Scratch,
    memory: (*const Window, *mut u8),
    /// These two are for `call_back`. The second is a `Runner`.
    region: Option<&'c Region>,
    runner: *mut (),
    /// The warps of the scratch's file, while they march.
    marchers: Option<*mut Warp>,
    /// Why `call_back` stopped the region.
    end: Option<std::thread::Result<Result<Pc, Flow>>>,
}

impl Runner<'_, '_> {
    /// The running path must be out of the warp's list.
    #[inline(always)]
    pub(super) fn run_natively<const WATCH: bool>(&mut self, pc: Pc) -> Result<Pc, Flow> {
        let launched = self.cx.launched;
        let (Some(compiled), Some(simd)) = (&launched.kernel.compiled, launched.avx2) else { return Ok(pc) };
        if std::mem::take(&mut self.warp.needs_interpreter) || !compiled.may_enter(pc, self.path.lanes) {
            return Ok(pc);
        }
        Session::new(compiled, simd).run::<WATCH>(self, pc).map(|(pc, _)| pc)
    }

    /// Takes what machine code has noted: the active lanes, and its reads of shared memory.
    #[inline(always)]
    fn catch_up<const WATCH: bool>(&mut self, scratch: &mut Scratch) {
        self.path.lanes = scratch.active.lanes;
        if WATCH && scratch.logged_bytes != 0 {
            let count = std::mem::take(&mut scratch.logged_bytes) as usize / size_of::<LoggedRead>();
            self.keep_reads(&scratch.log[..count]);
        }
    }

    /// Makes paths of the lanes that wait in machine code's slots.
    #[inline(always)]
    fn adopt_waiting(&mut self, site: &Site, scratch: &mut Scratch) {
        for &(pc, slot) in &site.waiting {
            let lanes = std::mem::take(&mut scratch.waiting[usize::from(slot)]);
            if !lanes.is_empty() {
                self.warp.put(Path { lanes, pc, ..self.path });
                (self.meeting, scratch.meeting) = (self.meeting.min(pc), scratch.meeting.min(pc));
            }
        }
    }
}

impl Warp {
    #[inline(always)]
    fn as_marcher(&mut self, base: u32) -> Marcher {
        Marcher { frame: self.stack.frame(base).start(), spin: &raw mut self.spin }
    }
}

impl<'c> Session<'c> {
    #[inline(always)]
    pub fn new(compiled: &'c Compiled, simd: Avx2) -> Session<'c> {
        let (scratch, runner) = (std::ptr::null_mut(), std::ptr::null_mut());
        let memory = (std::ptr::null(), std::ptr::null_mut());
        Session { compiled, simd, scratch, memory, region: None, runner, marchers: None, end: None }
    }

    /// The worker's scratch, made ready for this block. The borrow must end before a region runs.
    #[inline(always)]
    fn scratch<'s, const WATCH: bool>(&mut self, runner: &mut Runner) -> &'s mut Scratch {
        if self.scratch.is_null() {
            let (regions, position) = (&mut *runner.cx.regions, runner.block.position);
            self.memory = (regions.windows(runner.code).start(), runner.block.shared.as_mut_ptr());
            let scratch = regions.scratch.get_or_insert_with(|| Scratch::new(call_back::<WATCH>, observe));
            scratch.position = [position.x, position.y, position.z];
            self.scratch = &raw mut **scratch;
        }
        // SAFETY: the worker keeps its scratch, and only one session at a time uses it.
        unsafe { &mut *self.scratch }
    }

    /// Runs the runner's path, which is out of the warp's list, from one region to the next.
    #[inline(always)]
    pub fn run<const WATCH: bool>(&mut self, runner: &mut Runner, mut pc: Pc) -> Halt {
        let mut refused = None;
        loop {
            let (warp, path, verdicts) = (&mut *runner.warp, runner.path, &mut runner.block.verdicts);
            warp.activate(path.lanes);
            let (frame, active, meeting) = (warp.stack.frame(path.base), &warp.active, runner.meeting);
            let mut arrival = Arrival { pc, meeting, frame, active, warp: warp.number, verdicts };
            let Some(region) = self.compiled.find(runner.code, &mut arrival, refused) else {
                return Ok((pc, Ending::of(&runner.code.steps[pc as usize])));
            };
            let scratch = self.scratch::<WATCH>(runner);
            (scratch.meeting, scratch.active.lanes, scratch.marchers) = (meeting, path.lanes, 0);
            if path.lanes != LaneMask::ALL {
                (scratch.active.row, scratch.first) = (runner.warp.active.row, 4 * path.lanes.first() as u64);
                scratch.meeting = if runner.warp.has_rival(&path) { 0 } else { meeting };
            }
            let first = runner.warp.as_marcher(path.base);
            // SAFETY: `find` has seen that the region suits the warp.
            let site = unsafe { self.enter::<WATCH>(runner, region, first) };
            refused = site.is_some_and(|site| site.reason == Reason::Refused).then_some(region);
            if refused.is_none() {
                match self.finish::<WATCH>(runner, region, site)? {
                    (next, None) => pc = next,
                    (next, Some(ending)) => return Ok((next, ending)),
                }
            }
        }
    }

    /// # Safety
    /// The scratch must describe the path, and the region must suit all the warps that it is given.
    #[inline(always)]
    unsafe fn enter<const WATCH: bool>(
        &mut self,
        runner: &mut Runner,
        region: &'c Region,
        first: Marcher,
    ) -> Option<&'c Site> {
        let scratch = self.scratch::<WATCH>(runner);
        self.region = Some(region);
        if WATCH {
            self.look_for_quiet(runner, scratch);
        }
        self.runner = std::ptr::from_mut(runner).cast();
        scratch.caller = std::ptr::from_mut(self).cast();
        // SAFETY: by this function's contract, and `simd` proves the instructions. No step that a region
        // calls back for moves the stack, the windows, the shared bytes or the scratch.
        unsafe { region.run(first, self.scratch, self.memory) }
    }

    /// Deals with a region's end. Gives the next step, and what it is unless another region may start there.
    #[inline(always)]
    fn finish<const WATCH: bool>(
        &mut self,
        runner: &mut Runner,
        region: &Region,
        site: Option<&Site>,
    ) -> Result<(Pc, Option<Ending>), Flow> {
        let Some(site) = site else { return self.stopped().map(|pc| (pc, Some(Ending::Other))) };
        let (simd, scratch) = (self.simd, self.scratch::<WATCH>(runner));
        runner.catch_up::<WATCH>(scratch);
        runner.adopt_waiting(site, scratch);
        runner.warp.activate(runner.path.lanes);
        if !site.pending.is_empty() {
            let target = (runner.warp.stack.frame(runner.path.base), &runner.warp.active);
            simd.apart(
                #[inline(always)]
                || region.write(simd, &site.pending, scratch, target),
            );
        }
        if site.reason == Reason::WrongGuess {
            self.compiled.guessed_wrong(region, site);
        }
        Ok((site.pc, (!matches!(site.reason, Reason::Edge | Reason::Refused)).then_some(site.ending)))
    }

    #[inline(always)]
    fn look_for_quiet(&self, runner: &Runner, scratch: &mut Scratch) {
        if self.region.is_some_and(Region::logs_reads) {
            scratch.quiet = runner.quiet_variables();
        }
    }

    #[cold]
    fn stopped(&mut self) -> Result<Pc, Flow> {
        let end = self.end.take().expect("`call_back` says why it stops a region");
        end.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// `Some` if the region must stop.
    #[inline(always)]
    fn serve<const WATCH: bool>(
        &self,
        runner: &mut Runner,
        scratch: &mut Scratch,
        site: u32,
    ) -> Option<Result<Pc, Flow>> {
        let (simd, region, base) = (self.simd, self.region?, runner.path.base);
        let site = &region.sites[site as usize];
        let (step, (operands, rest)) =
            (&runner.code.steps[site.pc as usize], site.pending.split_at(site.operands));
        runner.catch_up::<WATCH>(scratch);
        if matches!(step.kind, Kind::Collective(_) | Kind::Matrix(_) | Kind::Async(_)) {
            runner.adopt_waiting(site, scratch);
        }
        let before = Path { pc: site.pc, ..runner.path };
        runner.path = before;
        runner.warp.activate(before.lanes);
        region.write(simd, operands, scratch, (runner.warp.stack.frame(base), &runner.warp.active));
        let end = match site.reason {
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
        region.write(simd, rest, scratch, (runner.warp.stack.frame(base), &Active::new(before.lanes, false)));
        runner.adopt_waiting(site, scratch);
        Some(end)
    }
}

/// # Safety
/// `session` must be that of the region that is running.
unsafe extern "sysv64" fn call_back<const WATCH: bool>(session: *mut (), site: u32) -> u32 {
    #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
    unsafe fn serve<const WATCH: bool>(session: &Session, site: u32) -> Option<Result<Pc, Flow>> {
        // SAFETY: `Session::enter` uses neither until the region returns.
        let (runner, scratch) = unsafe { (&mut *session.runner.cast::<Runner>(), &mut *session.scratch) };
        if let Some(warps) = session.marchers {
            // SAFETY: the file has as many places as there are warps.
            runner.warp = unsafe { &mut *warps.add(scratch.place as usize) };
        }
        let end = session.serve::<WATCH>(runner, scratch, site);
        if WATCH {
            session.look_for_quiet(runner, scratch);
        }
        end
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

/// Shows the checks an access at `low:high` plus the offsets. Gives the host's address for it, or null
/// if the interpreter must do the step. The top bit of `span` says that the offsets are whole words in a line.
///
/// # Safety
/// As for `call_back`. No offset may exceed the rest of `span`.
unsafe extern "sysv64" fn observe(
    session: *mut (),
    pc: Pc,
    offsets: &Row,
    low: u32,
    high: u32,
    span: u32,
) -> *mut u8 {
    #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
    unsafe fn locate(
        runner: &mut Runner,
        pc: Pc,
        offsets: &Row,
        [low, high, span]: [u32; 3],
    ) -> Option<*mut u8> {
        let (step, shared) = (&runner.code.steps[pc as usize], runner.block.shared.as_mut_ptr());
        let window = runner.cx.regions.windows.as_ref()?.get(step)?;
        let (address, is_line) = (crate::Address::join(low, high), span >> 31 != 0);
        // SAFETY: the window is this step's, and the caller vouches for the offsets.
        let linear =
            unsafe { Linear::in_pattern(window, shared, address, (offsets, span & u32::MAX >> 1), is_line) }?;
        let start = linear.start();
        runner.path.pc = pc;
        runner.observe_quietly(step, linear).then_some(start)
    }
    // SAFETY: as in `call_back`. After a panic the interpreter meets the same one.
    let located = catch_unwind(AssertUnwindSafe(|| unsafe {
        let session = &*session.cast::<Session>();
        let runner = &mut *session.runner.cast::<Runner>();
        runner.catch_up::<true>(&mut *session.scratch);
        let start = locate(runner, pc, offsets, [low, high, span]);
        session.look_for_quiet(runner, &mut *session.scratch);
        start
    }));
    located.ok().flatten().unwrap_or(std::ptr::null_mut())
}
