//! The functions that machine code calls.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use ir::Address;
use ir::code::Pc;
use ir::simd::Vectors;
use machine::Observer;
use machine::debug::tracing::journal_store;
use machine::linear::Linear;
use machine::patterns::Logged;
use machine::runner::Runner;

use crate::region::WatchedAccess;
use crate::scratch::{STOPPED, Scratch, WarpContext};

use super::{Session, take_lanes, tell_of_accesses};

/// Runs `work` for machine code, which a panic can't unwind through.
///
/// # Safety
/// `session` must be that of the region that is running, and `warp` the context of the warp that is.
#[inline(always)]
unsafe fn called_back<O: Observer, T>(
    (session, warp): (*mut (), *const WarpContext),
    work: impl FnOnce(&mut Session<O>, &mut Runner, &mut Scratch) -> T,
) -> std::thread::Result<T> {
    // SAFETY: by this function's contract, and `Session::enter` uses none of them until the region returns. A chain
    // has a context for each of the block's warps.
    let (session, runner, scratch) = unsafe {
        let session = &mut *session.cast::<Session<O>>();
        let (runner, scratch) = (&mut *session.runner.cast::<Runner>(), &mut *session.scratch);
        if let Some(warps) = session.warps.filter(|_| scratch.is_chained != 0) {
            runner.warp = &mut (*warps)[(*warp).number];
        }
        (session, runner, scratch)
    };
    catch_unwind(AssertUnwindSafe(|| {
        session.simd.apart(
            #[inline(always)]
            || work(session, runner, scratch),
        )
    }))
}

/// Has the interpreter run a site's step. Gives 0 if the region may go on.
///
/// # Safety
/// As for `called_back`.
pub(super) unsafe extern "C" fn run_step<O: Observer>(
    session: *mut (),
    site: u32,
    warp: *const WarpContext,
) -> u32 {
    // SAFETY: by this function's contract.
    unsafe {
        let end = called_back::<O, _>(
            (session, warp),
            #[inline(always)]
            |session, runner, scratch| {
                let end = session.serve(runner, scratch, site);
                session.ask_for_exemptions(runner, scratch);
                end
            },
        );
        let Some(end) = end.transpose() else { return 0 };
        (*session.cast::<Session<O>>()).end = Some(end);
    }
    STOPPED
}

/// Shows the observer an access at this position in its window, plus its offsets or those in the scratch. Gives the
/// host's address for it, or null if the interpreter must do the step.
///
/// # Safety
/// As for `called_back`. The offsets must be aligned, and those in the scratch must be in the window.
pub(super) unsafe extern "C" fn observe<O: Observer>(
    session: *mut (),
    access: &WatchedAccess,
    position: u32,
    warp: *const WarpContext,
) -> *mut u8 {
    let pattern = &access.pattern;
    // SAFETY: by this function's contract. After a panic the interpreter meets the same one.
    let located = unsafe {
        called_back::<O, _>(
            (session, warp),
            #[inline(always)]
            |session, runner, scratch| {
                // Nothing that has been logged or counted bears on a store to global memory, nor that on them.
                let is_apart = pattern.is_global && pattern.is_store;
                take_lanes(runner, scratch);
                if !is_apart {
                    tell_of_accesses(runner, session.observer, scratch);
                }
                runner.path.pc = pattern.pc;
                let step = &runner.code.steps[pattern.pc as usize];
                let window = runner.cx.regions.windows.as_ref()?.get(step)?;
                let first = Address::join(window.lowest.wrapping_add(position), window.high);
                let offsets =
                    access.span.map_or((&scratch.offsets, window.span), |span| (&pattern.offsets, span));
                let linear = Linear::in_pattern(window, scratch.shared, first, offsets, pattern.is_line)?;
                let key = std::ptr::from_ref(pattern).expose_provenance() | runner.warp.number as usize;
                let logged = Logged { key, place: position | window.place, lanes: scratch.active };
                session.was_turned_down =
                    !session.observer.try_access(runner, step, &linear, access.is_scripted.then_some(logged));
                if !pattern.is_global {
                    session.ask_for_exemptions(runner, scratch);
                }
                (!session.was_turned_down).then_some(linear.start())
            },
        )
    };
    located.ok().flatten().unwrap_or(null_mut())
}

/// The same for the local offsets in the scratch. Gives 0 if the interpreter must do the step.
///
/// # Safety
/// As for `called_back`.
pub(super) unsafe extern "C" fn observe_local<O: Observer>(
    session: *mut (),
    pc: Pc,
    _: usize,
    warp: *const WarpContext,
) -> usize {
    // SAFETY: by this function's contract. After a panic the interpreter meets the same one.
    let is_plain = unsafe {
        called_back::<O, _>(
            (session, warp),
            #[inline(always)]
            |session, runner, scratch| {
                (runner.path.lanes, runner.path.pc) = (scratch.active, pc);
                let step = &runner.code.steps[pc as usize];
                !session.observer.is_active()
                    || session.observer.try_local_access(runner, step, &scratch.local_offsets)
            },
        )
    };
    is_plain.unwrap_or(false).into()
}

/// Has a debugger's journal note a store at `host` plus its offsets, or those in the scratch. Gives `host` back, or
/// null if the interpreter must do the step.
///
/// # Safety
/// As for `called_back`. The store must be in its window, which must be a global object's.
pub(super) unsafe extern "C" fn journal<O: Observer>(
    session: *mut (),
    access: &WatchedAccess,
    host: *mut u8,
    warp: *const WarpContext,
) -> *mut u8 {
    let pattern = &access.pattern;
    // SAFETY: by this function's contract. After a panic the interpreter meets the same one.
    let noted = unsafe {
        called_back::<O, _>((session, warp), |session, runner, scratch| {
            (runner.path.lanes, runner.path.pc) = (scratch.active, pattern.pc);
            let region = runner.cx.regions.windows.as_ref()?.at(pattern.window).region;
            let first = Address(region.base + (host.addr() - region.host.addr()) as u64);
            let offsets = if access.span.is_some() { &pattern.offsets } else { &scratch.offsets };
            session.was_turned_down = !journal_store(runner, first, offsets, pattern.size);
            (!session.was_turned_down).then_some(host)
        })
    };
    noted.ok().flatten().unwrap_or(null_mut())
}
