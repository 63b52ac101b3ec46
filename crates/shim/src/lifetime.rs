//! The process's forks and its end.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use protocol::Request;

use crate::state::{self, Locked, PRIMARY};
use crate::stdio::die;
use crate::thread::THREAD;

static IS_IN_USE: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Held across `fork`, so that the child's copy of the state is whole.
    static FORKING: Cell<Option<ManuallyDrop<Locked>>> = const { Cell::new(None) };
}

pub fn install_hooks() {
    IS_IN_USE.store(true, Relaxed);
    std::panic::set_hook(Box::new(|panic| die(&format!("a bug in warpstep's preloaded library: {panic}"))));
    // SAFETY: the handlers stay valid, as a preloaded library is never unloaded.
    unsafe { libc::pthread_atfork(Some(before_fork), Some(after_fork_in_parent), Some(after_fork_in_child)) };
}

/// Whether the state may be taken. A signal handler may fork or exit in the middle of a call.
pub fn is_between_calls() -> bool {
    IS_IN_USE.load(Relaxed) && !THREAD.with(|thread| thread.holds_state.get())
}

extern "C" fn before_fork() {
    if is_between_calls() {
        let mut state = state::lock();
        state.take_back_registered();
        FORKING.set(Some(ManuallyDrop::new(state)));
    }
}

extern "C" fn after_fork_in_parent() {
    if let Some(state) = FORKING.take() {
        ManuallyDrop::into_inner(state).lend_registered();
    }
}

extern "C" fn after_fork_in_child() {
    if let Some(state) = FORKING.take() {
        ManuallyDrop::into_inner(state).start_afresh();
        crate::runtimes::forget_last_errors();
        THREAD.with(|thread| {
            thread.contexts.borrow_mut().clear();
            thread.runs_callbacks.set(false);
        });
    }
}

/// This runs after the program's own exit handlers, and before its streams are flushed.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    extern "C" fn take_last_output() {
        if is_between_calls() {
            let mut state = state::lock();
            if state.is_connected() {
                state.post(PRIMARY, Request::Exiting);
                let _ = state.request(PRIMARY, Request::Drain);
            }
        }
    }
    take_last_output
};
