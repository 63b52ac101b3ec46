//! The lock around the table, which signal handlers take too, and the stacks that they work on.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};

use super::addresses::{EVERYWHERE, pages_of};
use super::processor::{call_on_stack, syscall};
use super::signals;
use super::table::{Table, protect};

const STACK_BYTES: u64 = 1 << 20;

struct Shared(UnsafeCell<Table>);

// SAFETY: only the thread in `HOLDER` uses the table.
unsafe impl Sync for Shared {}

static TABLE: Shared = Shared(UnsafeCell::new(Table::new()));
static HOLDER: AtomicI32 = AtomicI32::new(0);
/// Whether our handlers are installed.
pub static IS_IN_USE: AtomicBool = AtomicBool::new(false);
static IS_FORCED: AtomicBool = AtomicBool::new(false);
static SPARE_STACK: AtomicU64 = AtomicU64::new(0);

pub fn this_thread() -> i32 {
    // SAFETY: it has no arguments.
    unsafe { syscall(libc::SYS_gettid, []) as i32 }
}

/// The program's signals must be blocked, and this thread must not hold the lock.
fn hold<T>(work: impl FnOnce(&mut Table, i32) -> T) -> T {
    let thread = this_thread();
    while HOLDER.compare_exchange(0, thread, Acquire, Relaxed).is_err() {
        // SAFETY: it has no arguments.
        unsafe { syscall(libc::SYS_sched_yield, []) };
    }
    // SAFETY: this thread has just taken the lock.
    let result = work(unsafe { &mut *TABLE.0.get() }, thread);
    HOLDER.store(0, Release);
    result
}

/// For our handlers. `work` gets the table and this thread's id, and its changes take effect.
pub fn in_handler<T>(work: impl FnOnce(&mut Table, i32) -> T) -> T {
    hold(|table, thread| {
        let result = work(table, thread);
        table.apply();
        result
    })
}

/// The same for ordinary code, whose heap and stack may lie on the very pages that are to be protected.
pub fn in_call<T>(work: impl FnOnce(&mut Table, i32) -> T) -> T {
    signals::holding_others(|| {
        let result = hold(work);
        on_spare_stack(&mut || {
            hold(|table, _| {
                table.apply();
                if IS_FORCED.swap(false, Relaxed) {
                    table.protect_again();
                }
            })
        });
        result
    })
}

/// Opens all pages until the API call ends, for the shim to look at the process's mappings or to move them.
/// The caller holds the state.
pub fn open_all() {
    if IS_IN_USE.load(Relaxed) {
        in_call(|table, _| table.open(&EVERYWHERE));
    }
}

/// If the lock's holder has faulted at this address, opens the page until it has finished, and says so.
pub fn force_open(address: u64) -> bool {
    let is_holder = HOLDER.load(Relaxed) == this_thread();
    if is_holder {
        IS_FORCED.store(true, Relaxed);
        protect(&pages_of(&(address..address + 1)), None);
    }
    is_holder
}

/// In a forked child, which lacks any thread that held the lock.
pub fn release() {
    HOLDER.store(0, Release);
}

/// The lowest address of a new stack, and its size.
pub fn new_stack() -> Option<(u64, u64)> {
    let (rights, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: no mapping is replaced.
    let start =
        unsafe { syscall(libc::SYS_mmap, [0, STACK_BYTES, rights as u64, flags as u64, u64::MAX, 0]) };
    Some((u64::try_from(start).ok()?, STACK_BYTES))
}

/// Without memory for a stack it stays on this one.
pub fn on_spare_stack(work: &mut dyn FnMut()) {
    let spare = Some(SPARE_STACK.swap(0, Acquire)).filter(|&start| start != 0);
    let Some(start) = spare.or_else(|| Some(new_stack()?.0)) else { return work() };
    // SAFETY: nothing else uses this stack, before or after.
    unsafe {
        call_on_stack(start + STACK_BYTES, work);
        if SPARE_STACK.compare_exchange(0, start, Release, Relaxed).is_err() {
            syscall(libc::SYS_munmap, [start, STACK_BYTES]);
        }
    }
}
