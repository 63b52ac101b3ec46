//! What waits in a queue.

use std::cell::OnceCell;
use std::rc::Rc;
use std::time::Instant;

use engine::Grid;
use protocol::{Expectation, GateId, Grants, Region, Transfer};

use crate::answer::Caller;

pub enum Task {
    Launch(Box<Running>),
    /// With its call site, under a debugger.
    Transfer(Transfer, Source, Option<u64>),
    Free {
        address: u64,
        caller: Caller,
    },
    Record(Stamp),
    Await(Stamp, Until),
    /// With its call site.
    AwaitWord(Expectation, u64),
    Allocate(Fulfilment),
    /// The turn of a pool's allocation, whose memory is there already.
    Allocated {
        address: u64,
        site: u64,
    },
    Gate(GateId, Holder),
}

/// What the program may count on after a wait for an event. Here each lasts until the event is reached.
#[derive(Clone, Copy)]
pub enum Until {
    End,
    /// As [`protocol::Request::AwaitTrigger`] says.
    Trigger {
        is_prerequisite: bool,
        is_at_start: bool,
    },
}

/// What a gate waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    /// The program's own function, which may tell any thread that its queue has come this far.
    Callback,
    Routine,
    /// A routine that the thread which asked for it is running.
    Caller,
}

pub struct Running {
    pub grid: Grid,
    /// With whether it was trusted when the launch was asked for.
    pub shape: (crate::scrutiny::Shape, bool),
    pub site: Option<u64>,
    pub range: Option<Rc<check::NdRange>>,
    /// Whether it was free to start during the launch before it in its queue.
    pub overlaps_previous: bool,
    /// Whether it had nothing to wait for, and so has its first turn during its call.
    pub is_prompt: bool,
}

/// What a queued transfer writes.
pub enum Source {
    Memory(Region),
    /// Rows from the client, end to end.
    Staged(Vec<u8>),
    Pattern(Vec<u8>),
}

/// Set when the queue gets to the mark.
pub type Stamp = Rc<OnceCell<Reached>>;

pub struct Reached {
    pub time: Instant,
    pub moment: check::Moment,
}

/// An allocation at a promised address, in a queue.
#[derive(Clone, Copy)]
pub struct Fulfilment {
    pub address: u64,
    pub device: u8,
    pub grants: Grants,
    pub caller: Caller,
}
