//! The way from the threads that serve the program's processes to the debugger's own thread.
//!
//! A device lends each launch to the debugger, with the memory that it runs on, and waits until it comes
//! back. So the debugger owns what it inspects, and its clients need no locks and no callbacks.

use std::sync::mpsc::{self, Receiver, Sender};

use check::Finding;
use engine::{Fault, Grid, Launch, Memory, Outcome};

/// How the program ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Code(u8),
    Signal(i32),
}

/// One run's connection to a [`crate::Debugger`]. Once that run is over, what is sent is dropped.
#[derive(Clone)]
pub struct Link(Sender<Message>);

pub(crate) enum Message {
    Launch(Box<Loan>),
    /// The device waits until the sender is dropped.
    Findings(Vec<Finding>, Sender<()>),
    Note(String),
    Failure(String),
    Exited(Exit),
}

/// Dropping it ends the device's session.
pub(crate) struct Loan {
    pub grid: Grid,
    pub memory: Memory,
    replies: Sender<Reply>,
}

enum Reply {
    /// Only the device knows the host lines that a finding names.
    Describe(Box<Fault>, Sender<Option<Finding>>),
    Return(Box<Loan>, Outcome),
}

impl Link {
    pub(crate) fn new() -> (Link, Receiver<Message>) {
        let (sender, receiver) = mpsc::channel();
        (Link(sender), receiver)
    }

    /// For one call of [`device::serve`], whose engine must be in [`engine::Mode::Debug`].
    pub fn supervisor(&self) -> impl device::Supervisor + use<> {
        Lender { link: self.clone(), spare: None }
    }

    /// Call this once the program and all its devices have ended.
    pub fn exited(&self, exit: Exit) {
        self.send(Message::Exited(exit));
    }

    /// Reports a failure of warpstep's own.
    pub fn fail(&self, message: &str) {
        self.send(Message::Failure(message.to_owned()));
    }

    fn send(&self, message: Message) {
        let _ = self.0.send(message);
    }
}

impl Loan {
    /// `None` for a fault that is warpstep's failure, and no bug of the program's.
    pub fn describe(&self, fault: &Fault) -> Option<Finding> {
        let (sender, answer) = mpsc::channel();
        self.replies.send(Reply::Describe(Box::new(fault.clone()), sender)).ok()?;
        answer.recv().ok()?
    }

    pub fn give_back(self: Box<Self>, outcome: Outcome) {
        let _ = self.replies.clone().send(Reply::Return(self, outcome));
    }
}

struct Lender {
    link: Link,
    /// Stands in for the device's memory while that is lent.
    spare: Option<Memory>,
}

impl device::Supervisor for Lender {
    fn advance(&mut self, grid: &mut Grid, memory: &mut Memory, host: &dyn check::Host) -> Outcome {
        let (replies, received) = mpsc::channel();
        let stand_in = Grid::new(grid.kernel().clone(), Launch::clone(grid.launch()));
        self.link.send(Message::Launch(Box::new(Loan {
            grid: std::mem::replace(grid, stand_in),
            memory: std::mem::replace(memory, self.spare.take().unwrap_or_else(|| Memory::new(0))),
            replies,
        })));
        for reply in received {
            match reply {
                Reply::Describe(fault, answer) => {
                    drop(answer.send(Finding::from_fault(&fault, grid.kernel(), host)))
                }
                Reply::Return(loan, outcome) => {
                    *grid = loan.grid;
                    self.spare = Some(std::mem::replace(memory, loan.memory));
                    return outcome;
                }
            }
        }
        Outcome::Interrupted
    }

    fn findings(&mut self, findings: Vec<Finding>) {
        let (release, released) = mpsc::channel();
        self.link.send(Message::Findings(findings, release));
        let _ = released.recv();
    }

    fn failure(&mut self, message: &str) {
        self.link.fail(message);
    }

    fn note(&mut self, message: &str) {
        self.link.send(Message::Note(message.to_owned()));
    }
}
