//! System calls, which would fail on a protected page where an instruction faults.
//!
//! Linux's syscall user dispatch makes each of them a signal, whoever makes it and however. Its pages open, and
//! the thread then makes it again from our own code. Only those about signals are answered here.

use std::ffi::{c_int, c_long};

use libc::{EFAULT, EINVAL};

use super::addresses::{EVERYWHERE, address_of, pages_of, span};
use super::processor::{self, Context, Resumption, read, syscall, write};
use super::signals::{self, Action, OURS};
use super::threads::Ranges;
use super::{buffers, faults, lock, notes};
use crate::freeze;

const PR_SET_SYSCALL_USER_DISPATCH: u64 = 59;
const PTRACE_SET_SYSCALL_USER_DISPATCH_CONFIG: u64 = 0x4210;
const DISPATCH_ON: u64 = 1;
const UNBLOCKABLE: u64 = 1 << (libc::SIGKILL - 1) | 1 << (libc::SIGSTOP - 1);

/// Has all threads' calls come to us from now on, and says whether they do. It takes Linux 5.11, and for
/// threads that exist already Linux 6.4 and leave to use `ptrace`.
pub fn intercept() -> bool {
    let (exempt, mut is_done) = (processor::exempt_code(), true);
    let mut settings = [DISPATCH_ON, 0, exempt.start, exempt.end - exempt.start];
    let stopped = freeze::with_stopped(&mut |thread| {
        let (mut mask, trace) = (0_u64, |request: u64, size: u64, data: u64| {
            // SAFETY: the thread is stopped, and `data` has `size` bytes.
            unsafe { syscall(libc::SYS_ptrace, [request, thread as u64, size, data]) == 0 }
        });
        is_done &= trace(libc::PTRACE_GETSIGMASK.into(), 8, address_of(&mut mask))
            && trace(libc::PTRACE_SETSIGMASK.into(), 8, address_of(&mut (mask & !OURS)))
            && trace(PTRACE_SET_SYSCALL_USER_DISPATCH_CONFIG, 32, address_of(&mut settings));
        processor::restart_interrupted(thread);
    });
    let mask = signals::set_mask(!OURS);
    lock::in_handler(|table, thread| table.threads.of(thread).blocked = mask & OURS);
    signals::set_mask(mask & !OURS);
    // SAFETY: our handler is installed, and makes every call that it gets.
    let status = unsafe {
        syscall(libc::SYS_prctl, [PR_SET_SYSCALL_USER_DISPATCH, DISPATCH_ON, settings[2], settings[3]])
    };
    status == 0 && is_done && stopped.is_ok()
}

#[expect(non_upper_case_globals)]
pub fn on_call(context: &mut Context) {
    use libc::*;
    let (number, arguments) = context.call();
    let [first, second, third, fourth, fifth, _] = arguments;
    match number {
        SYS_rt_sigreturn => return context.resume(Resumption::SignalReturn),
        SYS_rt_sigprocmask if fourth == 8 => {
            let result = change_mask(context.mask(), first as c_int, second, third);
            return context.answer(result);
        }
        SYS_rt_sigaction if fourth == 8 => {
            return context.answer(change_action(first as c_int, second, third));
        }
        // What it continues is forgotten when a handler returns.
        SYS_restart_syscall => return make_here(context, number, arguments),
        SYS_exit => {
            lock::in_handler(|table, thread| table.threads.remove(thread));
            return context.resume(Resumption::Plain);
        }
        SYS_exit_group if notes::are_waiting() && !faults::is_in_shim() => {
            faults::aside(&mut || notes::send_waiting())
        }
        SYS_munmap | SYS_mremap | SYS_mprotect => give_up(first, second),
        SYS_mmap if fourth & MAP_FIXED as u64 != 0 => give_up(first, second),
        // The kernel goes on using their buffers afterwards.
        SYS_io_submit | SYS_io_uring_enter | SYS_io_uring_register => guard_only_whole_pages(),
        // Other processes reach into this one likewise.
        SYS_process_vm_readv | SYS_process_vm_writev => guard_only_whole_pages(),
        SYS_prctl if (first, second) == (PR_SET_PTRACER as u64, PR_SET_PTRACER_ANY) => {
            guard_only_whole_pages()
        }
        _ => {}
    }
    if let Some(flags) = processor::clone_flags(number, first) {
        let is_thread = flags & CLONE_THREAD as u64 != 0;
        // A child process's calls aren't seen. One that shares this memory is done with it before our next call.
        let mut reach = buffers::reach(number, &arguments);
        reach.add(if is_thread { 0..0 } else { EVERYWHERE });
        begin(context, number, &arguments, reach);
        return context.resume(if is_thread { Resumption::NewThread } else { Resumption::NewProcess });
    }
    let has_opened = begin(context, number, &arguments, buffers::reach(number, &arguments));
    // Where the call has a mask of its own, which a handler of the program's would run with.
    let (index, mask_at) = match number {
        SYS_rt_sigsuspend => (0, first),
        SYS_ppoll => (3, fourth),
        SYS_epoll_pwait | SYS_epoll_pwait2 => (4, fifth),
        SYS_pselect6 => (5, read_if_given(arguments[5]).unwrap_or(0)),
        _ => (0, 0),
    };
    if let Some(mut mask) = read_if_given(mask_at).filter(|mask| mask & OURS != 0).map(|mask| mask & !OURS) {
        let (mut arguments, mut with_size) = (arguments, [address_of(&mut mask), 8]);
        arguments[index] = if number == SYS_pselect6 { address_of(&mut with_size) } else { with_size[0] };
        make_here(context, number, arguments);
        return end_call();
    }
    context.resume(if has_opened { Resumption::Telling } else { Resumption::Plain })
}

fn guard_only_whole_pages() {
    lock::in_handler(|table, _| table.set_sees_calls(false))
}

fn read_if_given(address: u64) -> Option<u64> {
    if address == 0 { None } else { read(address) }
}

fn make_here(context: &mut Context, number: c_long, arguments: [u64; 6]) {
    signals::set_mask(*context.mask());
    // SAFETY: it is the call that the program has made.
    context.answer(unsafe { syscall(number, arguments) });
    signals::set_mask(!OURS);
}

/// The program takes these pages back.
fn give_up(start: u64, size: u64) {
    let pages = span(start, size);
    // The shim's own changes are followed by the device's word on the guards.
    if lock::in_handler(|table, _| table.conflicts(&pages, true).next().is_some()) && !faults::is_in_shim() {
        lock::in_handler(|table, _| table.lift(pages_of(&pages)));
    }
}

/// Notes a race of the call's, and opens the pages that it needs. Says whether any has a guard.
fn begin(context: &mut Context, number: c_long, arguments: &[u64; 6], reach: Ranges) -> bool {
    let stack = context.stack();
    let (is_near, is_busy) = lock::in_handler(|table, id| {
        let thread = table.threads.of(id);
        let (old, is_busy) = (std::mem::replace(&mut thread.in_call, reach), thread.is_busy);
        thread.stack = if is_busy { thread.stack } else { stack };
        old.iter().chain(reach.iter()).for_each(|bytes| table.revise(&bytes));
        (reach.iter().any(|bytes| table.is_near(&bytes)), is_busy)
    });
    if let Some(transfer) = buffers::transfer(number).filter(|_| is_near && !is_busy) {
        faults::aside(&mut || {
            let mut found = None;
            transfer.for_each_buffer(arguments, |bytes| {
                let conflict =
                    lock::in_handler(|table, _| faults::take_conflict(table, &bytes, transfer.writes));
                found = found.take().or(conflict);
            });
            if let Some(bytes) = found.filter(|_| !faults::is_in_shim()) {
                let (writes, call) = (transfer.writes, Some(transfer.name));
                notes::add(notes::Access { bytes, writes, is_wide: false, call }, context.instruction());
            }
        });
        // Telling the device took calls of its own.
        lock::in_handler(|table, thread| {
            table.threads.of(thread).in_call = reach;
            reach.iter().for_each(|bytes| table.revise(&bytes));
        });
    }
    is_near
}

/// The thread's call is over.
pub fn end_call() {
    lock::in_handler(|table, thread| {
        let old = std::mem::replace(&mut table.threads.of(thread).in_call, Ranges::NONE);
        old.iter().for_each(|bytes| table.revise(&bytes));
    })
}

/// `real` takes effect when the handler returns.
fn change_mask(real: &mut u64, how: c_int, new_at: u64, old_at: u64) -> i64 {
    let old = *real | lock::in_handler(|table, thread| table.threads.of(thread).blocked);
    if new_at != 0 {
        let new = match (how, read::<u64>(new_at)) {
            (_, None) => return (-EFAULT).into(),
            (libc::SIG_BLOCK, Some(given)) => old | given,
            (libc::SIG_UNBLOCK, Some(given)) => old & !given,
            (libc::SIG_SETMASK, Some(given)) => given,
            _ => return (-EINVAL).into(),
        };
        *real = new & !(OURS | UNBLOCKABLE);
        lock::in_handler(|table, thread| table.threads.of(thread).blocked = new & OURS);
    }
    if old_at == 0 || write(old_at, old) { 0 } else { (-EFAULT).into() }
}

fn change_action(signal: c_int, new_at: u64, old_at: u64) -> i64 {
    let new = (new_at != 0).then(|| read::<Action>(new_at));
    match new
        .map_or(Ok(None), |new| new.map(Some).ok_or((-EFAULT).into()))
        .and_then(|new| signals::exchange(signal, new))
    {
        Ok(old) if old_at == 0 || write(old_at, old) => 0,
        Ok(_) => (-EFAULT).into(),
        Err(status) => status,
    }
}
