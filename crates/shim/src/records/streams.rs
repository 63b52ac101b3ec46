//! Streams, events, and the host's functions that wait their turn.

use std::collections::BTreeMap;
use std::fmt;
use std::thread::Thread;

use protocol::GateId;

use crate::errors::Error;
use crate::ffi::{Handle, Pointer, Show};

pub const NON_BLOCKING: u32 = 1;

#[derive(Clone, Copy)]
pub struct Stream {
    pub context: Handle,
    pub flags: u32,
    pub priority: i32,
    /// Whether it is one of OpenACC's asynchronous queues.
    pub is_activity: bool,
}

impl Stream {
    pub fn non_blocking(context: Handle) -> Stream {
        Stream { context, flags: NON_BLOCKING, priority: 0, is_activity: false }
    }
}

pub struct Event {
    pub context: Handle,
    pub flags: u32,
    pub is_recorded: bool,
    /// Other than the default if a launch has recorded it.
    pub trigger: super::operations::Trigger,
}

/// It is given its context's sticky error.
pub type Callback = Box<dyn FnOnce(Option<Error>) + Send>;

#[derive(Default)]
pub struct Callbacks {
    pub waiting: BTreeMap<GateId, Callback>,
    pub thread: Option<Thread>,
}

pub type HostFunction = Option<extern "C" fn(Pointer)>;

impl Show for HostFunction {
    fn show(&self, f: &mut fmt::Formatter, _: bool) -> fmt::Result {
        write!(f, "{:#x}", self.map_or(0, |function| function as usize))
    }
}
