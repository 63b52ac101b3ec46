//! A load or a store on a protected page. It is noted if it may race, and then goes ahead.
//!
//! For any other, the page opens for one instruction. That costs two signals, so there is a budget: once it is
//! spent, the page stays open until the next API call, which compares it with a copy.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use super::addresses::{page_size, pages_of};
use super::notes::Access;
use super::processor::{self, Context, Shape};
use super::table::{MAY_MISS_LOADS, Table};
use super::threads::Ranges;
use super::{lock, notes, signals};
use crate::ffi::host_memory;
use crate::thread::THREAD;

const FIRST_STEPS: u32 = 1 << 15;
/// Between two API calls: enough to get through a page byte by byte.
const STEPS_AT_ONCE: u32 = 4200;
/// Asking the device about a byte costs about this many steps.
const STEPS_TO_ASK: u32 = 16;

static STEPS_SAVED: AtomicU32 = AtomicU32::new(FIRST_STEPS);
static STEPS_READY: AtomicU32 = AtomicU32::new(0);
/// Whether the state's holder has done its work, and may yet touch a page that its stack shares.
pub static IS_RETURNING: AtomicBool = AtomicBool::new(false);
/// The C library's code, and the start of the function behind `memcpy`.
static C_LIBRARY: OnceLock<(Range<u64>, u64)> = OnceLock::new();

unsafe extern "C" {
    fn _Unwind_FindEnclosingFunction(address: *mut u8) -> u64;
}

fn function_at(address: u64) -> u64 {
    // SAFETY: it only looks the address up, as that of a return.
    unsafe { _Unwind_FindEnclosingFunction(host_memory(address + 1)) }
}

/// Does all that allocates or makes a system call the first time.
pub fn prepare() {
    page_size();
    processor::prepare();
    C_LIBRARY.get_or_init(|| {
        let [inside, copy] =
            [libc::gnu_get_libc_version as *const (), libc::memmove as *const ()].map(|it| it as u64);
        let maps = std::fs::read("/proc/thread-self/maps").unwrap_or_default();
        let code =
            protocol::mappings(&maps).map(|mapping| mapping.range).find(|range| range.contains(&inside));
        (code.unwrap_or_default(), function_at(copy))
    });
}

pub fn is_in_c_library(address: u64) -> bool {
    C_LIBRARY.get().is_some_and(|(code, _)| code.contains(&address))
}

/// An API call has ended. Each that has raised a guard earns one step.
pub fn renew_budget(has_guarded: bool) {
    // A host debugger would take a step's trap for its own.
    if crate::debugged::is_on() {
        return;
    }
    let all =
        (STEPS_SAVED.load(Relaxed) + STEPS_READY.load(Relaxed) + u32::from(has_guarded)).min(FIRST_STEPS);
    STEPS_READY.store(all.min(STEPS_AT_ONCE), Relaxed);
    STEPS_SAVED.store(all.saturating_sub(STEPS_AT_ONCE), Relaxed);
}

fn spend(steps: u32) -> bool {
    STEPS_READY.try_update(Relaxed, Relaxed, |ready| ready.checked_sub(steps)).is_ok()
}

/// Does work that may fault or make system calls in turn, none of which is the program's.
pub fn aside(work: &mut dyn FnMut()) {
    let set_busy = |is_busy| lock::in_handler(|table, thread| table.threads.of(thread).is_busy = is_busy);
    set_busy(true);
    signals::with_room(work);
    set_busy(false);
}

pub fn is_in_shim() -> bool {
    THREAD.with(|thread| thread.holds_state.get())
}

/// Says whether the fault was ours.
pub fn on_fault(address: u64, context: &mut Context) -> bool {
    if lock::force_open(address) {
        return true;
    }
    let answer = lock::in_handler(|table, id| {
        let (version, is_protected) = (table.version, table.protection(address).is_some());
        let thread = table.threads.of(id);
        if !is_protected {
            // Another thread may have opened the page meanwhile.
            Some(std::mem::replace(&mut thread.retried, version) != version)
        } else if thread.is_busy {
            table.open(&(address..address + 1));
            Some(true)
        } else {
            None
        }
    });
    answer.unwrap_or_else(|| {
        aside(&mut || judge(address, context));
        true
    })
}

/// The first of the bytes that may race. The guards that are sure of it have then done their job.
pub fn take_conflict(table: &mut Table, bytes: &Range<u64>, writes: bool) -> Option<Range<u64>> {
    let first = table.conflicts(bytes, writes).next()?.0.start;
    let may_go_on = table.conflicts(bytes, writes).any(|(_, it)| !it.is_whole) && spend(STEPS_TO_ASK);
    let done = |table: &Table| table.conflicts(bytes, writes).find(|(_, it)| it.is_whole || !may_go_on);
    while let Some((guarded, guarding)) = done(table) {
        MAY_MISS_LOADS.fetch_or(!guarding.is_whole, Relaxed);
        table.lift(guarded);
    }
    Some(first.max(bytes.start)..bytes.end)
}

fn judge(address: u64, context: &mut Context) {
    let byte = address..address + 1;
    // The shim moves bytes on commands' behalf.
    let is_ours = is_in_shim();
    if is_ours && !IS_RETURNING.load(Relaxed) {
        return lock::in_handler(|table, _| {
            let guarded = table.conflicts(&byte, true).next();
            table.open(&guarded.map_or(byte.clone(), |(bytes, _)| bytes))
        });
    }
    let (at, (shape, accesses)) = (context.instruction(), context.accesses(address));
    let is_in_library = shape == Shape::VectorLoad && is_in_c_library(at);
    let is_copy = is_in_library && C_LIBRARY.get().is_some_and(|&(_, copy)| function_at(at) == copy);
    let mut is_repeating = false;
    let found = lock::in_handler(|table, thread| {
        let is_meant = |table: &Table, bytes: &Range<u64>| match shape {
            _ if is_ours => false,
            // `strlen` and its kin load bytes around those that they need, but only from the same page.
            Shape::VectorLoad if is_in_library && !is_copy => {
                table.protection(address).is_some_and(|it| it.is_whole)
            }
            // A vectorised loop may load the fields that it skips.
            Shape::VectorLoad if !is_copy => {
                table.conflicts(bytes, false).any(|(it, _)| it.start <= bytes.start && bytes.end <= it.end)
            }
            _ => true,
        };
        let found = accesses.into_iter().find_map(|(bytes, writes)| {
            if is_meant(table, &bytes) {
                return Some((take_conflict(table, &bytes, writes)?, writes));
            }
            MAY_MISS_LOADS.fetch_or(table.conflicts(&bytes, false).next().is_some(), Relaxed);
            None
        });
        table.apply();
        if table.protection(address).is_none() {
            return found;
        }
        if spend(1) {
            table.threads.of(thread).stepped.add(pages_of(&byte));
            table.revise(&byte);
            is_repeating = shape == Shape::Repeated;
            context.set_stepping(!is_repeating);
        } else {
            table.open(&byte);
            table.apply();
            table.copies.keep(address);
        }
        found
    });
    if is_repeating {
        if !context.repeat_in_page(address) {
            lock::in_handler(|table, _| table.open(&byte));
        }
        end_step(context);
    }
    if let Some((bytes, writes)) = found {
        notes::add(
            Access { bytes, writes, is_wide: shape == Shape::VectorLoad && !is_in_library, call: None },
            at,
        );
    }
}

/// The instruction has run, or never will. Says whether it was one of ours.
pub fn end_step(context: &mut Context) -> bool {
    let was_stepping = lock::in_handler(|table, thread| {
        let stepped = std::mem::replace(&mut table.threads.of(thread).stepped, Ranges::NONE);
        stepped.iter().map(|pages| table.revise(&pages)).count() > 0
    });
    if was_stepping {
        context.set_stepping(false);
    }
    was_stepping
}
