//! Our handlers for three signals, in front of the program's own.
//!
//! The program goes on setting handlers and masks, and reads back what it has set. But the kernel never blocks
//! these three, as it would end the process at the next one.

use std::ffi::c_int;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use libc::{
    SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SA_SIGINFO, SIG_DFL, SIG_IGN, SIGSEGV, SIGSYS, SIGTRAP, siginfo_t,
};

use super::addresses::address_of;
use super::lock;
use super::processor::{Context, RESTORER_FLAG, restorer, syscall};

const SIGNALS: [c_int; 3] = [SIGSEGV, SIGTRAP, SIGSYS];
pub const OURS: u64 = bit(SIGSEGV) | bit(SIGTRAP) | bit(SIGSYS);
const LAST_SIGNAL: c_int = 64;
const MASK_BYTES: u64 = 8;

pub type Handler = extern "C" fn(c_int, &mut siginfo_t, &mut Context);
/// The kernel's `struct sigaction`: the handler, the flags, the restorer and the mask.
pub type Action = [u64; 4];

/// What the program has set for each of [`SIGNALS`].
static PROGRAMS: [[AtomicU64; 4]; 3] = [const { [const { AtomicU64::new(0) }; 4] }; 3];

const fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

/// Gives the old action, or the negated error.
fn exchange_real(signal: c_int, mut new: Option<Action>) -> Result<Action, i64> {
    let (mut old, new) = ([0; 4], new.as_mut().map_or(0, address_of));
    // SAFETY: both are whole actions or null. A handler is ours, or one that the program has given.
    let status =
        unsafe { syscall(libc::SYS_rt_sigaction, [signal as u64, new, address_of(&mut old), MASK_BYTES]) };
    if status == 0 { Ok(old) } else { Err(status) }
}

/// The program's `sigaction`.
pub fn exchange(signal: c_int, new: Option<Action>) -> Result<Action, i64> {
    let Some(index) = SIGNALS.iter().position(|&ours| ours == signal) else {
        return exchange_real(
            signal,
            new.map(|[handler, flags, restorer, mask]| [handler, flags, restorer, mask & !OURS]),
        );
    };
    let old = PROGRAMS[index].each_ref().map(|word| word.load(Relaxed));
    PROGRAMS[index]
        .iter()
        .zip(new.into_iter().flatten())
        .for_each(|(word, value)| word.store(value, Relaxed));
    Ok(old)
}

/// It runs with the program's signals blocked.
pub fn install(handler: Handler) {
    let flags = (SA_SIGINFO | SA_NODEFER | SA_ONSTACK) as u64 | RESTORER_FLAG;
    for signal in 1..=LAST_SIGNAL {
        let Ok(old) = exchange_real(signal, None) else { continue };
        if (bit(signal) | old[3]) & OURS != 0 {
            let _ = exchange(signal, Some(old));
        }
        if bit(signal) & OURS != 0 {
            // LLDB knows a signal's frame only by the C library's restorer.
            let restorer = if crate::debugged::is_on() && old[2] != 0 { old[2] } else { restorer() };
            let _ = exchange_real(signal, Some([handler as usize as u64, flags, restorer, !OURS]));
        }
    }
}

/// A program whose system calls we don't see can replace our handlers.
pub fn is_installed(handler: Handler) -> bool {
    exchange_real(SIGSEGV, None).is_ok_and(|[installed, ..]| installed == handler as usize as u64)
}

pub fn uninstall() {
    SIGNALS.into_iter().for_each(|signal| _ = exchange_real(signal, exchange(signal, None).ok()));
}

/// Gives the old mask.
pub fn set_mask(mut mask: u64) -> u64 {
    let (mut old, how) = (0_u64, libc::SIG_SETMASK as u64);
    // SAFETY: both are whole masks.
    unsafe {
        syscall(libc::SYS_rt_sigprocmask, [how, address_of(&mut mask), address_of(&mut old), MASK_BYTES])
    };
    old
}

pub fn holding_others<T>(work: impl FnOnce() -> T) -> T {
    let old = set_mask(!OURS);
    let result = work();
    set_mask(old);
    result
}

/// Gives the old alternate stack's flags.
fn exchange_stack(mut new: Option<[u64; 3]>) -> c_int {
    let mut old = [0_u64; 3];
    // SAFETY: both have the layout of `stack_t`, and a new stack is never freed.
    unsafe { syscall(libc::SYS_sigaltstack, [new.as_mut().map_or(0, address_of), address_of(&mut old)]) };
    old[1] as c_int
}

/// Gives this thread an alternate stack if it has none. Says whether every signal would now go to that.
pub fn leave_the_stack() -> bool {
    let has_stack = exchange_stack(None) & libc::SS_DISABLE == 0
        || lock::new_stack().map(|(start, size)| exchange_stack(Some([start, 0, size]))).is_some();
    let mut actions = (1..=LAST_SIGNAL).filter_map(|signal| exchange_real(signal, None).ok());
    has_stack
        && actions.all(|[handler, flags, ..]| handler <= SIG_IGN as u64 || flags & SA_ONSTACK as u64 != 0)
}

pub fn is_on_alternate_stack() -> bool {
    exchange_stack(None) & libc::SS_ONSTACK != 0
}

/// For work in a handler that needs more stack than a program's alternate one may have.
pub fn with_room(work: &mut dyn FnMut()) {
    if !is_on_alternate_stack() {
        return work();
    }
    lock::on_spare_stack(&mut || {
        // Or a nested signal would overwrite this one's frame. The handler's return puts the stack back.
        exchange_stack(Some([0, libc::SS_DISABLE as u64, 0]));
        work()
    })
}

/// It strikes once our handler has returned, so that a core dump or a debugger shows where it came from.
pub fn send_again(signal: c_int, info: &mut siginfo_t) {
    set_mask(u64::MAX);
    // SAFETY: neither call writes to memory.
    unsafe {
        let (process, thread) = (syscall(libc::SYS_getpid, []) as u64, lock::this_thread() as u64);
        syscall(libc::SYS_rt_tgsigqueueinfo, [process, thread, signal as u64, address_of(info)]);
    }
}

/// Does what the kernel would have done with a signal that is not for us.
pub fn pass_on(signal: c_int, info: &mut siginfo_t, context: &mut Context) {
    let ([handler, flags, _, mask], is_sent) =
        (exchange(signal, None).unwrap_or_default(), info.si_code <= 0);
    let has = |flag: c_int| flags & u64::from(flag.cast_unsigned()) != 0;
    if handler == SIG_IGN as u64 && is_sent {
        return;
    }
    let is_blocked =
        !is_sent && lock::in_handler(|table, thread| table.threads.of(thread).blocked & bit(signal) != 0);
    if handler <= SIG_IGN as u64 || is_blocked {
        let _ = exchange_real(signal, Some([SIG_DFL as u64, 0, 0, 0]));
        return send_again(signal, info);
    }
    if has(SA_RESETHAND) {
        let _ = exchange(signal, Some([SIG_DFL as u64, 0, 0, 0]));
    }
    set_mask((*context.mask() | mask) & !OURS);
    // SAFETY: the program gave it as a handler. One that takes only the signal ignores the other arguments.
    let handler = unsafe { std::mem::transmute::<usize, Handler>(handler as usize) };
    handler(signal, info, context)
}
