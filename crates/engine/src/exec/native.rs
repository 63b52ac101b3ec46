//! Runs a path in machine code where it can, and serves that code's calls to the interpreter.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::linear::Linear;
use super::warp::{Path, Warp};
use super::{Flow, Runner, Window};
use crate::LaneMask;
use crate::code::Pc;
use crate::native::{Arrival, Compiled, Ending, LoggedRead, Reason, Region, Scratch, Site};
use crate::simd::{Active, Avx2, Row, Vectors};

/// What running regions needs, for paths of one block with the same lanes and meeting place.
pub(super) struct Session<'c> {
    compiled: &'c Compiled,
    simd: Avx2,
    scratch: *mut Scratch,
    memory: (*const Window, *mut u8),
    /// The last region that was entered, and where.
    last: Option<(Pc, &'c Region)>,
    /// The path is still in its warp's list.
    is_listed: bool,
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
        Session::new::<WATCH>(self, compiled, simd).run::<WATCH, false>(self, pc).map(|(pc, _)| pc)
    }

    /// Takes what machine code has noted: its reads of shared memory, and the lanes that have left the path.
    #[inline(always)]
    fn catch_up<const WATCH: bool>(&mut self, scratch: &mut Scratch) {
        if WATCH && scratch.logged_bytes != 0 {
            let count = std::mem::take(&mut scratch.logged_bytes) as usize / size_of::<LoggedRead>();
            self.keep_reads(&scratch.log[..count]);
        }
        if scratch.departed != 0 {
            let departures = &scratch.departures[..std::mem::take(&mut scratch.departed) as usize];
            for group in departures.chunk_by(|a, b| a[0] == b[0]) {
                let lanes = LaneMask(group.iter().fold(0, |all, [_, lanes]| all | lanes));
                self.warp.put(Path { lanes, pc: group[0][0], ..self.path });
            }
            (self.path.lanes, self.meeting) = (LaneMask(scratch.lanes), scratch.meeting);
        }
    }
}

impl<'c> Session<'c> {
    #[inline(always)]
    pub fn new<const WATCH: bool>(runner: &mut Runner, compiled: &'c Compiled, simd: Avx2) -> Session<'c> {
        let (regions, position) = (&mut *runner.cx.regions, runner.block.position);
        let memory = (regions.windows(runner.code).start(), runner.block.shared.as_mut_ptr());
        let scratch: *mut Scratch =
            &raw mut **regions.scratch.get_or_insert_with(|| Scratch::new(call_back::<WATCH>, observe));
        // SAFETY: it was just borrowed, and only sessions use it.
        let fields = unsafe { &mut *scratch };
        fields.position = [position.x, position.y, position.z];
        let lanes = runner.path.lanes;
        (fields.meeting, fields.lanes, fields.first) = (runner.meeting, lanes.0, 4 * lanes.first() as u64);
        Session {
            compiled,
            simd,
            scratch,
            memory,
            last: None,
            is_listed: false,
            runner: std::ptr::null_mut(),
            end: None,
        }
    }

    /// The same as `run_natively`, with what the next step is. A `LISTED` path is a whole warp in the
    /// kernel's own frame, and stays in the warp's list unless this fails.
    #[inline(always)]
    pub fn run<const WATCH: bool, const LISTED: bool>(
        &mut self,
        runner: &mut Runner,
        mut pc: Pc,
    ) -> Result<(Pc, Ending), Flow> {
        let base = if LISTED { 0 } else { runner.path.base };
        self.is_listed = LISTED;
        loop {
            // SAFETY: the worker keeps its scratch, and no region is running.
            let (warp, scratch) = (&mut *runner.warp, unsafe { &mut *self.scratch });
            let changing = &raw mut warp.active;
            let (frame, active) = (warp.stack.frame(base), if LISTED { &Active::ALL } else { &warp.active });
            let mut arrival =
                Arrival { pc, meeting: runner.meeting, frame, active, verdicts: &mut warp.verdicts };
            let region = match self.last {
                Some((entry, region))
                    if LISTED && entry == pc && region.admits(self.simd, &mut arrival, scratch) =>
                {
                    region
                }
                _ => match self.compiled.find(self.simd, runner.code, &mut arrival, scratch) {
                    Some(region) => self.last.insert((pc, region)).1,
                    None => return Ok((pc, Ending::of(&runner.code.steps[pc as usize]))),
                },
            };
            let (frame, active) =
                (arrival.frame.start(), if LISTED { std::ptr::from_ref(active) } else { changing });
            (scratch.spin, self.runner) = (&raw mut warp.spin, std::ptr::from_mut(runner).cast());
            if WATCH {
                self.look_for_quiet(runner, scratch);
            }
            scratch.caller = std::ptr::from_mut(self).cast();
            // SAFETY: the guards have been tested, and `simd` proves the instructions. No step that a
            // region calls back for moves the stack, the windows, the shared bytes or the scratch.
            let (site, scratch) =
                unsafe { (region.run(frame, self.scratch, self.memory, active), &mut *self.scratch) };
            runner.catch_up::<WATCH>(scratch);
            match self.finish::<LISTED>(runner, region, site)? {
                (next, None) => pc = next,
                (next, Some(ending)) => return Ok((next, ending)),
            }
        }
    }

    /// Deals with a region's end. Gives the next step, and what it is unless another region may start there.
    #[inline(always)]
    fn finish<const LISTED: bool>(
        &mut self,
        runner: &mut Runner,
        region: &Region,
        site: Option<&Site>,
    ) -> Result<(Pc, Option<Ending>), Flow> {
        let Some(site) = site else { return self.stopped().map(|pc| (pc, Some(Ending::Other))) };
        if !site.pending.is_empty() {
            // SAFETY: the worker keeps its scratch, and no region is running.
            let (warp, simd, scratch) = (&mut *runner.warp, self.simd, unsafe { &*self.scratch });
            let target =
                (warp.stack.frame(runner.path.base), if LISTED { &Active::ALL } else { &warp.active });
            simd.apart(
                #[inline(always)]
                || region.write(simd, &site.pending, scratch, target),
            );
        }
        if site.reason == Reason::WrongGuess {
            self.compiled.guessed_wrong(region, site);
        }
        Ok((site.pc, (site.reason != Reason::Edge).then_some(site.ending)))
    }

    /// With no checks on, runs the last region on the following warps for as long as they go from its
    /// entry to `stop`, and hands each to `stopped`. If one goes elsewhere it becomes the runner's warp,
    /// and the result is what `run` would give for it.
    #[inline(always)]
    pub fn run_alike<'r>(
        &mut self,
        runner: &mut Runner<'r, '_>,
        warps: &mut std::slice::IterMut<'r, Warp>,
        stop: Pc,
        mut stopped: impl FnMut(&mut Warp),
    ) -> Option<Result<(Pc, Ending), Flow>> {
        let ((entry, region), simd, scratch, memory, top) =
            (self.last?, self.simd, self.scratch, self.memory, runner.path.top);
        let runner = std::ptr::from_mut(runner);
        (self.is_listed, self.runner) = (true, runner.cast());
        // SAFETY: as in `run`. The runner is used only through this pointer from here on.
        unsafe {
            (*scratch).caller = std::ptr::from_mut(self).cast();
            loop {
                let next = warps.as_slice().first().filter(|warp| warp.whole_at(top) == Some(entry))?;
                if !region.admits_again(simd, &next.verdicts, next.stack.rows(), &mut *scratch) {
                    return None;
                }
                (*runner).warp = warps.next()?;
                let warp = &mut *(*runner).warp;
                (*scratch).spin = &raw mut warp.spin;
                let site = region.run(warp.stack.rows_mut().as_mut_ptr(), scratch, memory, &Active::ALL);
                if !site.is_some_and(|site| site.pc == stop && site.pending.is_empty()) {
                    return Some(
                        self.finish::<true>(&mut *runner, region, site)
                            .map(|(pc, ending)| (pc, ending.unwrap_or(Ending::Other))),
                    );
                }
                stopped((*runner).warp);
            }
        }
    }

    #[inline(always)]
    fn look_for_quiet(&self, runner: &Runner, scratch: &mut Scratch) {
        if self.last.is_some_and(|(_, region)| region.logs_reads()) {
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
        let (simd, (_, region), base) = (self.simd, self.last?, runner.path.base);
        runner.catch_up::<WATCH>(scratch);
        let site = &region.sites[site as usize];
        let (step, (operands, rest)) =
            (&runner.code.steps[site.pc as usize], site.pending.split_at(site.operands));
        region.write(simd, operands, scratch, (runner.warp.stack.frame(base), &runner.warp.active));
        runner.path.pc = site.pc;
        let lanes = runner.path.lanes;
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
        if session.is_listed {
            runner.warp.paths.clear();
            runner.warp.activate(runner.path.lanes);
        }
        let end = session.serve::<WATCH>(runner, scratch, site);
        if WATCH {
            session.look_for_quiet(runner, scratch);
        }
        if session.is_listed && !matches!(end, Some(Err(_))) {
            runner.warp.paths.push(runner.path);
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
