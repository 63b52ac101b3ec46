//! What a running program has to tell.

use check::Finding;
use engine::{Lanes, ThreadId};

use crate::{Breakpoint, Error, Exit, Touch, Value};

/// What [`crate::Debugger::wait`] has to tell. After all but `Stopped` and `Exited` the program still runs.
#[derive(Debug)]
pub enum Event {
    Stopped(Reason),
    Exited(Exit),
    /// The thread that was being stepped has exited, and the program goes on as after `continue`.
    ThreadExited(ThreadId),
    /// The [`crate::Doorbell`] has rung.
    Yielded,
    /// This watchpoint is deleted, since its variable no longer exists.
    WatchpointEnded(u32),
    Note(String),
    /// warpstep can't run the program any further.
    Failure(String),
}

#[derive(Debug)]
pub enum Reason {
    /// `error` says why its condition could not be tested.
    Breakpoint {
        breakpoint: Box<Breakpoint>,
        error: Option<Error>,
        /// Those of the focused warp that have hit it.
        lanes: Lanes,
    },
    /// With none, the function of a watched variable has been left.
    Watchpoints(Vec<(Breakpoint, Touch)>),
    Stepped,
    /// Going backwards has reached the start of the launch or the thread, or of what is left of its history.
    NoHistory {
        is_cut: bool,
    },
    /// With [`crate::SchedulerLocking::On`], the focused thread's warp has exited, or waits for others.
    LockedOut {
        has_exited: bool,
    },
    /// At the start of a kernel, as [`crate::Debugger::break_on_launch`] asked.
    Launched,
    /// With the function's result, if it has one.
    Finished(Option<Value>),
    /// There is no focus if it is in a host call.
    Finding(Box<Finding>),
    /// Host code has got this signal, such as `SIGSEGV`. It is delivered when the program resumes.
    Signal(String),
    /// There is no focus if no kernel was running.
    Interrupted,
}
