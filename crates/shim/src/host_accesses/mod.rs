//! Finds the host's loads and stores of bytes that commands may still be using.
//!
//! As each API call ends, the device says which bytes those are. Their pages are protected, and a fault there
//! goes to the device with its stack, which decides whether it is a race. Then the access goes ahead.
//!
//! A command counts once it has run. An access before then may be ordered by whatever holds the command up.
//! So a launch returns only once its kernel has ended or has to wait, and the result doesn't depend on timing.
//!
//! A host debugger would stop at every system call and step. So under one only whole pages are protected.

mod addresses;
mod buffers;
mod calls;
mod copies;
mod faults;
pub mod lock;
mod notes;
mod processor;
mod runs;
mod signals;
mod table;
mod threads;
mod unseen;

use std::ffi::c_int;
use std::sync::Once;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use protocol::{Guard, Guards, Queue, Reply, Request};

use self::addresses::{EVERYWHERE, around};
use self::lock::IS_IN_USE;
use self::processor::Context;
use self::table::{Guarding, HAS_OPENED};
use self::threads::{NEAR_STACK, Ranges};
use crate::debugged;
use crate::loader::objects;
use crate::records::host_watch::IS_UNSETTLED;
use crate::state::{self, PRIMARY, State};
use crate::thread::THREAD;

/// How long a call waits for the host functions that hold its command up. They may be waiting for the caller,
/// so this halves each time that it runs out.
const PATIENCE: Duration = Duration::from_millis(250);
const PAUSE: Duration = Duration::from_micros(50);
const ACCESS_ERROR: c_int = 2;
const USER_DISPATCH: c_int = 2;

extern "C" fn on_signal(signal: c_int, info: &mut libc::siginfo_t, context: &mut Context) {
    // SAFETY: any bits are an address, and it is used only for a fault.
    let address = unsafe { info.si_addr() } as u64;
    match (signal, info.si_code) {
        (libc::SIGSYS, USER_DISPATCH) => calls::on_call(context),
        (libc::SIGSEGV, ACCESS_ERROR) if faults::on_fault(address, context) => {}
        (libc::SIGSEGV, 1..) if context.is_copying() => context.fail_copy(),
        (libc::SIGTRAP, libc::SI_KERNEL) if context.has_made_call() => calls::end_call(),
        (libc::SIGTRAP, libc::TRAP_TRACE) if faults::end_step(context) => {}
        // A handler of the program's came before the step, and has had steps of its own.
        (libc::SIGTRAP, libc::TRAP_TRACE) if signals::exchange(signal, None).is_ok_and(|it| it[0] == 0) => {
            context.set_stepping(false)
        }
        // The debugger has let this one pass, so it must come again.
        (libc::SIGSEGV, _) if debugged::is_on() => {
            lock::in_handler(|table, _| {
                table.refuse();
                table.lift(EVERYWHERE)
            });
            IS_IN_USE.store(false, Relaxed);
            signals::uninstall();
            debugged::guards_pages(false);
            if info.si_code <= 0 {
                signals::send_again(signal, info);
            }
        }
        _ => {
            faults::end_step(context);
            signals::pass_on(signal, info, context)
        }
    }
}

/// Call this as an API call starts.
pub fn enter() {
    notes::send_waiting();
    unseen::tell();
}

/// Call this before the program's code runs again, without the state's lock.
pub fn settle() {
    if !IS_UNSETTLED.load(Relaxed) {
        return;
    }
    let start = Instant::now();
    let (mut state, may_wait) = (state::lock(), !THREAD.with(|thread| thread.runs_callbacks.get()));
    let queue = state.host_watch.queue.take_if(|_| may_wait);
    while refresh(&mut state, queue) {
        if start.elapsed() > PATIENCE / (1 << state.host_watch.timeouts.min(31)) {
            state.host_watch.timeouts += 1;
            break;
        }
        drop(state);
        std::thread::sleep(PAUSE);
        state = state::lock();
        state.host_watch.is_stale = true;
    }
    if std::mem::take(&mut state.host_watch.has_flags) {
        lock::in_call(|table, _| table.close());
        if !unseen::offer_to_watch_flags(&mut state) {
            refresh(&mut state, None);
        }
    }
    IS_UNSETTLED.store(state.host_watch.queue.is_some(), Relaxed);
    faults::renew_budget(false);
    faults::IS_RETURNING.store(true, SeqCst);
    if HAS_OPENED.load(SeqCst) {
        lock::in_call(|table, _| table.close());
    }
    unseen::copy_open_pages(&state);
    drop(state);
    faults::IS_RETURNING.store(false, SeqCst);
}

/// Says whether a host function holds the queue up.
fn refresh(state: &mut State, queue: Option<Queue>) -> bool {
    if !std::mem::take(&mut state.host_watch.is_stale) && queue.is_none() || state.host_watch.is_off {
        return false;
    }
    let Ok(Reply::Guards(Guards { changes, is_active, is_held_up, is_busy, has_flags })) =
        state.request(PRIMARY, Request::Guards(queue))
    else {
        state.host_watch.is_off = true;
        return false;
    };
    let watch = &mut state.host_watch;
    (watch.is_active, watch.is_busy, watch.has_flags) = (is_active, is_busy, has_flags);
    let guards = || changes.iter().flat_map(|(_, guards)| guards);
    if changes.is_empty() || !IS_IN_USE.load(Relaxed) && (guards().next().is_none() || !start(state)) {
        return is_held_up;
    }
    let (stack, may_guard) = ((&raw const queue).addr() as u64, signals::is_installed(on_signal));
    debugged::guards_pages(may_guard);
    faults::renew_budget(guards().next().is_some());
    let near = around(stack, NEAR_STACK);
    let is_near = guards().any(|guard| guard.bytes.start < near.end && near.start < guard.bytes.end);
    let has_signal_stack = is_near && signals::leave_the_stack();
    // SAFETY: it has no conditions.
    let control_block = unsafe { libc::pthread_self() };
    lock::in_call(|table, id| {
        let thread = table.threads.of(id);
        if !thread.is_busy {
            (thread.stack, thread.control_block, thread.in_call) = (stack, control_block, Ranges::NONE);
            thread.has_signal_stack = if is_near { has_signal_stack } else { thread.has_signal_stack };
        }
        if !may_guard {
            table.refuse();
        }
        for (bytes, guards) in &changes {
            table.lift(bytes.clone());
            for &Guard { ref bytes, is_written, is_exact } in guards.iter().filter(|_| may_guard) {
                table.guard(bytes.clone(), Guarding { stops_loads: is_written, is_whole: is_exact });
            }
        }
    });
    is_held_up
}

/// Says whether pages can be guarded.
fn start(state: &mut State) -> bool {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap_or_default();
    let is_traced = |line: &str| line.strip_prefix("TracerPid:").is_some_and(|it| it.trim() != "0");
    if !debugged::is_on() && status.lines().any(is_traced) {
        state.host_watch.is_off = true;
        state.note_once(
            "the program is being traced, so its loads and stores are not checked for races".to_owned(),
        );
        return false;
    }
    static HOOKS: Once = Once::new();
    HOOKS.call_once(|| {
        // SAFETY: the handlers stay valid, as a preloaded library is never unloaded.
        unsafe { libc::pthread_atfork(None, Some(after_fork_in_parent), Some(after_fork_in_child)) };
    });
    faults::prepare();
    signals::install(on_signal);
    IS_IN_USE.store(true, Relaxed);
    if debugged::is_on() {
        return true;
    }
    let sees_calls = calls::intercept();
    if !sees_calls {
        state.note_once(
            "the host's loads and stores are checked for races only on pages that a command uses whole; for the \
             rest it takes Linux 5.11, and with several threads Linux 6.4 and leave to use ptrace"
                .to_owned(),
        );
    }
    let has_peers = has_peers();
    lock::in_call(|table, _| table.set_sees_calls(sees_calls && !has_peers));
    true
}

/// Whether other ranks of MPI may read and write a message's pages directly, which fails on a protected one.
/// The launcher tells Open MPI's own transport not to, but others may be in use.
fn has_peers() -> bool {
    let Some(is_initialised) = objects::first_definition(c"MPI_Initialized") else { return false };
    let (mut has_started, mut has_other) = (0, false);
    // SAFETY: that is its signature in MPI, and it may be called at any time.
    unsafe {
        std::mem::transmute::<usize, extern "C" fn(&mut c_int) -> c_int>(is_initialised as usize)(
            &mut has_started,
        )
    };
    let others = [&b"libucp"[..], b"libfabric", b"libpsm", b"libxpmem"];
    objects::for_each(|object| has_other |= others.iter().any(|name| object.soname().starts_with(name)));
    let is_told = |(name, value): (&str, &str)| std::env::var(name).is_ok_and(|it| it == value);
    has_started == 0
        || has_other
        || objects::first_definition(c"ompi_mpi_comm_world").is_none()
        || !protocol::OPEN_MPI_VARIABLES.into_iter().all(is_told)
}

extern "C" fn after_fork_in_parent() {
    if !faults::is_in_shim() {
        settle();
    }
}

/// It has neither its parent's commands nor its dispatch of system calls.
extern "C" fn after_fork_in_child() {
    if IS_IN_USE.swap(false, Relaxed) {
        lock::release();
        lock::in_call(|table, _| {
            table.lift(EVERYWHERE);
            table.threads.clear();
            table.copies.clear();
        });
        signals::uninstall();
        notes::forget();
        unseen::forget();
    }
}
