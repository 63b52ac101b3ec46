//! Runs a path in machine code where it can, and serves that code's calls to the interpreter.

mod calls;

use std::panic::resume_unwind;
use std::ptr::null_mut;

use ir::address::LocalAddress;
use ir::code::{Pc, Step};
use ir::simd::{Active, Row, RowId, Vectors};
use ir::{Address, Kind, LaneMask};
use machine::patterns::{Exemptions, Logged};
use machine::runner::{Flow, Runner};
use machine::warp::{Path, Warp};
use machine::{Interpreter, Observer};

use self::calls::{journal, observe, observe_local, run_step};
use crate::back_end::Simd;
use crate::compiled::Compiled;
use crate::compiler::Arrival;
use crate::region::{Ending, Guess, Reason, Region, Site};
use crate::scratch::{
    CallBacks, HOMES, LOCAL_WINDOWS, Lease, LocalWindow, STOPPED, Scratch, UNPARKED, WarpContext,
};

/// The step that the interpreter must run next.
#[derive(Clone, Copy)]
pub struct Stop {
    pub pc: Pc,
    pub ending: Ending,
    /// The warp can resume after that barrier. Until it does or is unparked, its rows are out of date.
    pub is_parked: bool,
}

/// Where machine code has left a path, or what followed a step that the interpreter has run.
pub type Halt = Result<Stop, Flow>;

/// What running regions needs, for the paths of one block.
pub struct Session<'c, O> {
    pub compiled: &'c Compiled,
    pub observer: &'c mut O,
    pub simd: Simd,
    /// Null until a region is about to run.
    scratch: *mut Scratch,
    /// For the calls back. It is a `Runner`.
    runner: *mut (),
    /// The block's, if they are at hand. The runner has one of them.
    pub warps: Option<*mut [Warp]>,
    /// The access that has just missed was in bounds, but the observer turned it down.
    was_turned_down: bool,
    /// Why a call back stopped the region.
    end: Option<std::thread::Result<Result<Pc, Flow>>>,
}

/// Takes what machine code has noted: the active lanes, and its accesses.
#[inline(always)]
fn catch_up(runner: &mut Runner, observer: &mut impl Observer, scratch: &mut Scratch) {
    take_lanes(runner, scratch);
    tell_of_accesses(runner, observer, scratch);
}

#[inline(always)]
fn take_lanes(runner: &mut Runner, scratch: &Scratch) {
    runner.path.lanes = scratch.active;
    runner.warp.activate(scratch.active);
}

/// The observer must be asked for its exemptions again before machine code goes on.
#[inline(always)]
pub fn tell_of_accesses(runner: &mut Runner, observer: &mut impl Observer, scratch: &mut Scratch) {
    if !observer.is_active() {
        return;
    }
    if scratch.expected != scratch.first_expected {
        let bytes =
            scratch.expected.addr() - std::mem::replace(&mut scratch.first_expected, scratch.expected).addr();
        observer.followed(runner.block.index, (bytes / size_of::<Logged>()) as u32);
    }
    if scratch.logged_bytes != 0 {
        let count = std::mem::take(&mut scratch.logged_bytes) as usize / size_of::<Logged>();
        observer.logged(runner, &scratch.log[..count]);
    }
}

/// Makes paths of the lanes that wait in machine code's slots.
#[inline(always)]
fn adopt_waiting(runner: &mut Runner, site: &Site, scratch: &mut Scratch) {
    for &(pc, slot) in &site.waiting {
        let lanes = std::mem::take(&mut scratch.waiting[usize::from(slot)]);
        if !lanes.is_empty() {
            runner.warp.put(Path { lanes, pc, ..runner.path });
            (runner.meeting, scratch.meeting) = (runner.meeting.min(pc), scratch.meeting.min(pc));
        }
    }
}

/// Adds the instructions up to the site to a debugger's count. If the region goes on, it counts the site's again.
#[inline(always)]
fn count_instructions(runner: &mut Runner, site: &Site, scratch: &mut Scratch) {
    let counted = std::mem::replace(&mut scratch.instructions, site.instructions.wrapping_neg());
    runner.block.trace.now.tick += u64::from(counted.wrapping_add(site.instructions));
}

/// Brings the runner's rows up to date.
#[inline(always)]
fn write_rows(runner: &mut Runner, region: &Region, site: &Site, scratch: &Scratch) {
    let (warp, base) = (&mut *runner.warp, runner.path.base);
    if !site.banked.is_empty() {
        site.write_banks(&scratch.banks, warp.stack.frame(base), scratch.entered);
    }
    region.write_pending(
        site,
        &scratch.warps[warp.number as usize].homes,
        warp.stack.frame(base),
        &warp.active,
    );
}

/// Small blocks are held up by their stores, so this makes none if it can.
#[inline(always)]
pub fn describe(warp: &mut Warp, base: u32, context: &mut WarpContext) {
    let (stack, spin) = (warp.stack.rows_mut(), &raw mut warp.spin);
    let (stack, bytes) = (stack.as_mut_ptr(), 4 * stack.len() as u32);
    let frame = stack.wrapping_add(base as usize);
    if (context.frame, context.stack, context.stack_bytes, context.spin) != (frame, stack, bytes, spin) {
        (context.frame, context.stack, context.stack_bytes, context.spin) = (frame, stack, bytes, spin);
        context.number = warp.number as usize;
    }
}

#[inline(always)]
pub fn send_to(region: &Region, context: &mut WarpContext) {
    (context.region, context.resume, context.site) =
        (std::ptr::from_ref(region).cast(), region.door(), UNPARKED);
}

impl<'c, O: Observer> Session<'c, O> {
    #[inline(always)]
    pub fn new(compiled: &'c Compiled, simd: Simd, observer: &'c mut O) -> Self {
        Session {
            compiled,
            observer,
            simd,
            scratch: null_mut(),
            runner: null_mut(),
            warps: None,
            was_turned_down: false,
            end: None,
        }
    }

    /// The worker's scratch, made ready for this block. The borrow must end before a region runs.
    #[inline(always)]
    pub fn scratch<'s>(&mut self, runner: &mut Runner) -> &'s mut Scratch {
        if self.scratch.is_null() {
            self.prepare(runner);
        }
        // SAFETY: the worker keeps its scratch, and only one session at a time uses it.
        unsafe { &mut *self.scratch }
    }

    /// Of a warp that has been sent to one.
    #[inline(always)]
    pub fn region_of(&self, context: &WarpContext) -> &'c Region {
        // SAFETY: `compiled` keeps all its regions.
        unsafe { &*context.region.cast() }
    }

    /// Runs the runner's path, which is out of the warp's list, from one region to the next.
    #[inline(always)]
    pub fn run(&mut self, runner: &mut Runner, mut pc: Pc, mut refused: Option<&'c Region>) -> Halt {
        loop {
            let (warp, path, verdicts) = (&mut *runner.warp, runner.path, &mut runner.block.verdicts);
            let (number, warps) = (warp.number, self.warps);
            let mut arrival = Arrival {
                pc,
                meeting: runner.meeting,
                frame: warp.stack.frame(path.base),
                lanes: path.lanes,
                warp: number,
                verdicts,
                windows: runner.cx.regions.windows.as_ref(),
                // SAFETY: the session has the block's warps, and nothing writes them while a region is compiled.
                others: &|row| warps.map(|warps| unsafe { rows_of_others(warps, number, row) }),
            };
            let Some(region) = self.compiled.find(runner.code, &mut arrival, refused) else {
                runner.warp.activate(path.lanes);
                return Ok(Stop {
                    pc,
                    ending: Ending::of(&runner.code.steps[pc as usize]),
                    is_parked: false,
                });
            };
            send_to(region, &mut self.scratch(runner).warps[number as usize]);
            match self.resume(runner)? {
                Ok(stop) => return Ok(stop),
                Err(next) => (pc, refused) = next,
            }
        }
    }

    /// Runs the runner's path in one region, from where its warp's context says.
    #[inline(always)]
    pub fn resume(&mut self, runner: &mut Runner) -> Result<Result<Stop, (Pc, Option<&'c Region>)>, Flow> {
        let (scratch, path, number) = (self.scratch(runner), runner.path, runner.warp.number as usize);
        describe(runner.warp, path.base, &mut scratch.warps[number]);
        let has_rival = path.lanes != LaneMask::ALL && runner.warp.has_rival(&path);
        scratch.meeting = if has_rival { 0 } else { runner.meeting };
        (scratch.active, scratch.entered, scratch.is_chained) = (path.lanes, path.lanes, 0);
        scratch.instructions = 0;
        self.ask_for_exemptions(runner, scratch);
        // SAFETY: that describes the path, and a warp is sent only to a region that suits it.
        let site = unsafe { self.enter(runner, number) };
        self.finish(runner, site)
    }

    /// # Safety
    /// As for `Stubs::enter`.
    #[inline(always)]
    pub unsafe fn enter(&mut self, runner: &mut Runner, warp: usize) -> u32 {
        let scratch = self.scratch(runner);
        let (stubs, context) = (self.compiled.stubs, &raw mut scratch.warps[warp]);
        self.runner = std::ptr::from_mut(runner).cast();
        scratch.caller = std::ptr::from_mut(self).cast();
        // SAFETY: by this function's contract, and `simd` proves the instructions. No step that a region
        // calls back for moves the stack, the windows, the shared bytes or the scratch.
        unsafe { stubs.enter(context, self.scratch) }
    }

    /// Deals with a region's end. The inner error has the step at which another region may start, and
    /// this region if it has refused the path.
    #[inline(always)]
    pub fn finish(
        &mut self,
        runner: &mut Runner,
        site: u32,
    ) -> Result<Result<Stop, (Pc, Option<&'c Region>)>, Flow> {
        if site == STOPPED {
            return self.stopped().map(|pc| Ok(Stop { pc, ending: Ending::Other, is_parked: false }));
        }
        let scratch = self.scratch(runner);
        let region = self.region_of(&scratch.warps[runner.warp.number as usize]);
        let site = &region.sites[site as usize];
        catch_up(runner, self.observer, scratch);
        if self.compiled.is_debugged {
            count_instructions(runner, site, scratch);
        }
        adopt_waiting(runner, site, scratch);
        let is_parked = site.reason == Reason::Parked;
        if !is_parked && site.banked.len() + site.pending.len() != 0 {
            self.simd.apart(
                #[inline(always)]
                || write_rows(runner, region, site, scratch),
            );
        }
        match site.reason {
            Reason::Edge => return Ok(Err((site.pc, None))),
            Reason::Refused => return Ok(Err((site.pc, Some(region)))),
            Reason::WrongGuess(guess) => self.compiled.guessed_wrong(region, site, guess),
            _ => {}
        }
        Ok(Ok(Stop { pc: site.pc, ending: site.ending, is_parked }))
    }

    /// Brings a parked warp's rows up to date, and gives its barrier's step.
    #[inline(always)]
    pub fn unpark(&mut self, warp: &mut Warp, base: u32) -> Pc {
        // SAFETY: a region has run, so there is a scratch, and none is running now.
        let context = unsafe { &(*self.scratch).warps[warp.number as usize] };
        let region = self.region_of(context);
        let site = &region.sites[context.site as usize];
        self.simd.apart(
            #[inline(always)]
            || region.write_pending(site, &context.homes, warp.stack.frame(base), &Active::ALL),
        );
        site.pc
    }

    #[inline(always)]
    pub fn ask_for_exemptions(&self, runner: &Runner, scratch: &mut Scratch) {
        if self.observer.is_active() {
            scratch.exempt(self.observer.exemptions(runner));
        }
    }

    #[cold]
    fn stopped(&mut self) -> Result<Pc, Flow> {
        let end = self.end.take().expect("a call back says why it stops a region");
        end.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// `Some` if the region must stop.
    #[inline(always)]
    fn serve(&mut self, runner: &mut Runner, scratch: &mut Scratch, site: u32) -> Option<Result<Pc, Flow>> {
        let (number, base) = (runner.warp.number as usize, runner.path.base);
        let region = self.region_of(&scratch.warps[number]);
        let site = &region.sites[site as usize];
        let step = &runner.code.steps[site.pc as usize];
        catch_up(runner, self.observer, scratch);
        if self.compiled.is_debugged {
            count_instructions(runner, site, scratch);
        }
        runner.path.pc = site.pc;
        let end = if site.reason == Reason::CallBack {
            if matches!(step.kind, Kind::Collective(_) | Kind::Matrix(_) | Kind::Async(_)) {
                adopt_waiting(runner, site, scratch);
            }
            let end = self.execute(runner, step)?;
            // The step may have parked some of the lanes.
            let (homes, active) = (&scratch.warps[number].homes, Active::new(scratch.active, false));
            region.write_pending(site, homes, runner.warp.stack.frame(base), &active);
            end
        } else {
            self.simd.apart(
                #[inline(always)]
                || self.serve_miss(runner, scratch, region, site),
            )?
        };
        // A path that a debugger holds must stay the warp's last, and will meet the waiting lanes.
        let held = runner.warp.interrupted.and_then(|_| runner.warp.paths.pop());
        adopt_waiting(runner, site, scratch);
        runner.warp.paths.extend(held);
        runner.warp.interrupted.iter_mut().for_each(|held| held.meeting = runner.meeting);
        Some(end)
    }

    #[inline(always)]
    fn execute(&mut self, runner: &mut Runner, step: &Step) -> Option<Result<Pc, Flow>> {
        let (simd, observer) = (self.simd, &mut *self.observer);
        match interpret(runner, observer, simd, step) {
            // From here on the checks must see each computation.
            Flow::Next if observer.is_active() && runner.warp.observe_computes => Some(Err(Flow::Next)),
            Flow::Next if self.compiled.is_debugged && !runner.block.trace.allows_executor() => {
                Some(Err(Flow::Next))
            }
            Flow::Next => None,
            flow => Some(Err(flow)),
        }
    }

    #[inline(always)]
    fn serve_miss(
        &mut self,
        runner: &mut Runner,
        scratch: &mut Scratch,
        region: &Region,
        site: &Site,
    ) -> Option<Result<Pc, Flow>> {
        let step = &runner.code.steps[site.pc as usize];
        let (Kind::Load(transfer) | Kind::Store(transfer) | Kind::Atomic(transfer, _)) = step.kind else {
            unreachable!("only an access can miss");
        };
        write_rows(runner, region, site, scratch);
        let object = |runner: &Runner| Some(runner.cx.regions.windows.as_ref()?.get(step)?.region.base);
        let (before, was_turned_down) = (object(runner), std::mem::take(&mut self.was_turned_down));
        if site.reason == Reason::LocalMiss {
            let address = runner.address(step, transfer, runner.path.lanes.first());
            let window = &mut scratch.local_windows[step.window() % LOCAL_WINDOWS];
            *window = local_window(runner, address).unwrap_or(*window);
        } else if transfer.space == ir::Space::Generic && runner.may_be_local(step) {
            self.compiled.guessed_wrong(region, site, Guess::NotLocal);
            return Some(Ok(site.pc));
        } else if site.reason == Reason::GroupMiss {
            runner.linear(self.observer, self.simd, step, transfer, matches!(step.kind, Kind::Store(_)));
            return (object(runner) == before).then(|| {
                self.compiled.guessed_wrong(region, site, Guess::Group);
                Ok(site.pc)
            });
        }
        if let Some(end) = self.execute(runner, step) {
            return Some(end);
        }
        if let Reason::Miss(Some(guess)) = site.reason
            && !was_turned_down
            && object(runner) == before
        {
            self.compiled.guessed_wrong(region, site, guess);
        }
        let homes = &mut scratch.warps[runner.warp.number as usize].homes;
        for &(row, home) in &site.uniform_results {
            homes[usize::from(home) % HOMES] = runner.row(row).0[runner.path.lanes.first()];
        }
        site.reload_banks(&mut scratch.banks, &runner.warp.stack.frame(runner.path.base));
        None
    }

    #[inline(never)]
    fn prepare(&mut self, runner: &mut Runner) {
        let regions = &mut *runner.cx.regions;
        let windows = regions.windows(runner.code).start();
        let lease = regions.scratch.get_or_insert_with(|| Box::new(Lease::new()));
        let scratch: &mut Scratch = lease.downcast_mut::<Lease>().expect("a launch has one executor");
        (scratch.windows, scratch.shared) = (windows, runner.block.shared.as_mut_ptr());
        scratch.position = runner.block.position;
        scratch.exempt(Exemptions::NONE);
        scratch.call_backs = CallBacks {
            run_step: run_step::<O> as *const (),
            observe: observe::<O> as *const (),
            observe_local: observe_local::<O> as *const (),
            journal: journal::<O> as *const (),
        };
        self.scratch = scratch;
    }
}

/// One copy of the interpreter serves all the calls back.
#[inline(never)]
fn interpret(runner: &mut Runner, observer: &mut impl Observer, simd: Simd, step: &Step) -> Flow {
    simd.apart(
        #[inline(always)]
        || runner.execute(observer, &Interpreter, simd, step),
    )
}

/// A row of the kernel's frame in each full warp but one.
///
/// # Safety
/// The other warps must be valid, and not in use.
unsafe fn rows_of_others(warps: *mut [Warp], own: u32, row: RowId) -> Vec<Row> {
    // SAFETY: by this function's contract.
    let others =
        (0..warps.len()).filter(|&index| index != own as usize).map(|index| unsafe { &(*warps)[index] });
    others.filter(|warp| warp.present == LaneMask::ALL).map(|warp| *warp.stack.get(0, row)).collect()
}

/// The object that a local address points into.
fn local_window(runner: &Runner, address: Address) -> Option<LocalWindow> {
    let (pointer, launched) = (LocalAddress::decode(address), runner.cx.launched);
    let stack = 4 * runner.warp.stack.rows().len();
    let (start, size) = match pointer.object.checked_sub(1) {
        Some(index) => {
            let object = launched.kernel.tables.locals.get(usize::from(index))?;
            (pointer.frame + object.offset, object.size)
        }
        None => (0, stack as u32),
    };
    let first = LocalAddress { offset: start.cast_signed(), ..pointer };
    launched.local_offset(first, size.into(), stack).filter(|_| address.is_local())?;
    Some(LocalWindow { high: address.high(), lowest: first.encode().low(), size, start, end: start + size })
}
