//! Calls back into the program. None is made with the lock held, so each may call the API.
//!
//! An event's callbacks run on a thread of ours. The others run on the caller's, as its call ends.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use atomic_refcell::AtomicRefCell;
use crossbeam_utils::atomic::AtomicCell;
use opencl_sys::*;

use super::events::Event;
use super::export::{Function, cl};
use super::objects::Object;
use super::runtime::{locked, runtime, unlocked, wait_until};
use super::status::{Result, require};
use crate::ffi::{Handle, Pointer};

/// How long a wait for commands also waits for their callbacks. Many programs count on these having run,
/// but a callback may itself be waiting for the caller.
const GRACE: Duration = Duration::from_millis(50);

/// It is given an object and the program's own pointer.
pub type Notify = Function<Option<extern "C" fn(Handle, Pointer)>>;
type EventFunction = extern "C" fn(Handle, i32, Pointer);

struct Watch {
    event: Arc<Event>,
    status: i32,
    function: EventFunction,
    data: Pointer,
}

impl Watch {
    /// Whether its event gets there with no further call of the program's.
    fn is_near(&self) -> bool {
        self.event.mark.is_under_way() || self.event.mark.known_status() <= self.status
    }
}

#[derive(Default)]
pub struct Callbacks {
    watches: AtomicRefCell<VecDeque<Watch>>,
    thread: OnceLock<Thread>,
    is_calling: AtomicCell<bool>,
}

pub fn callbacks() -> &'static Callbacks {
    runtime().part()
}

impl Callbacks {
    /// An event's status has changed.
    pub fn wake(&self) {
        self.thread.get().into_iter().for_each(Thread::unpark);
    }

    /// Gives the callbacks that can run now the time to do so.
    pub fn settle(&self) {
        if self.thread.get().is_some_and(|thread| thread.id() != thread::current().id()) {
            let start = Instant::now();
            let is_busy = || self.is_calling.load() || self.watches.borrow().iter().any(Watch::is_near);
            wait_until(|| !is_busy() || start.elapsed() > GRACE);
        }
    }

    /// Whether there was one to call.
    fn call_next(&self) -> bool {
        let next = self.watches.borrow().iter().position(Watch::is_near);
        let Some(watch) = next.and_then(|index| self.watches.borrow_mut().remove(index)) else {
            return false;
        };
        self.is_calling.store(true);
        let Watch { event, status, function, data } = watch;
        let failure = if event.mark.is_under_way() { event.mark.wait() } else { event.mark.known_status() };
        let (handle, status) = (event.handle(), if failure < 0 { failure } else { status });
        crate::host_accesses::settle();
        unlocked(|| function(handle, status, data));
        self.is_calling.store(false);
        true
    }

    fn start_thread(&self) -> Result {
        if self.thread.get().is_none() {
            // The usual size for a C program's threads.
            let builder = thread::Builder::new().name("opencl-events".to_owned()).stack_size(8 << 20);
            let started = builder.spawn(|| {
                loop {
                    if !locked("clSetEventCallback", || callbacks().call_next()) {
                        thread::park();
                    }
                }
            });
            let _ = self.thread.set(started.map_err(|_| CL_OUT_OF_HOST_MEMORY)?.thread().clone());
        }
        Ok(())
    }
}

/// What to call when an object is destroyed.
#[derive(Default)]
pub struct Destructors(AtomicRefCell<Vec<(extern "C" fn(Handle, Pointer), Pointer)>>);

impl Destructors {
    pub fn add(&self, function: Notify, data: Pointer) -> Result {
        self.0.borrow_mut().push((function.0.ok_or(CL_INVALID_VALUE)?, data));
        Ok(())
    }

    /// The latest comes first.
    pub fn fire(&self, object: Handle) {
        let all = std::mem::take(&mut *self.0.borrow_mut());
        for (function, data) in all.into_iter().rev() {
            runtime().after_call(move || function(object, data));
        }
    }
}

cl! {
    status clSetEventCallback(
        event: Handle, status: i32, function: Function<Option<EventFunction>>, data: Pointer,
    ) {
        let (event, function) = (Event::find(event)?, function.0.ok_or(CL_INVALID_VALUE)?);
        require([CL_SUBMITTED, CL_RUNNING, CL_COMPLETE].contains(&status), CL_INVALID_VALUE)?;
        let callbacks = callbacks();
        callbacks.start_thread()?;
        callbacks.watches.borrow_mut().push_back(Watch { event, status, function, data });
        callbacks.wake();
        Ok(())
    }
}
