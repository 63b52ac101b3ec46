//! What each of the program's threads keeps between calls.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use crate::ffi::{Dim3, Handle};

/// What a thread keeps between calls. It has no destructor, so calls from other destructors still work.
pub struct Thread {
    pub contexts: RefCell<Vec<Handle>>,
    /// From `<<<...>>>`. They nest when a launch's arguments launch a kernel.
    pub configurations: RefCell<Vec<(Dim3, Dim3, usize, Handle)>>,
    /// Tells this thread's default streams from those of others; 0 until it is needed.
    pub number: Cell<u64>,
    /// The permissions that it has bound for its launches, or 0.
    pub binding: Cell<u64>,
    pub runs_callbacks: Cell<bool>,
    pub holds_state: Cell<bool>,
}

thread_local! {
    pub static THREAD: ManuallyDrop<Thread> = const {
        ManuallyDrop::new(Thread {
            contexts: RefCell::new(Vec::new()),
            configurations: RefCell::new(Vec::new()),
            number: Cell::new(0),
            binding: Cell::new(0),
            runs_callbacks: Cell::new(false),
            holds_state: Cell::new(false),
        })
    };
}

pub fn current_context() -> Option<Handle> {
    THREAD.with(|thread| thread.contexts.borrow().last().copied())
}

/// Replaces the top of this thread's stack of contexts, or with a null handle pops it.
pub fn set_current_context(context: Handle) {
    THREAD.with(|thread| {
        let mut contexts = thread.contexts.borrow_mut();
        contexts.pop();
        contexts.extend((context != Handle::NULL).then_some(context));
    });
}
