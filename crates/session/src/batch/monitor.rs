//! What a run tells its front end.

use std::sync::Arc;

use engine::{Grid, Outcome, Program};
use rustix::process::Pid;

/// Follows one run. Each process is served by a thread of its own, which calls this.
pub trait Monitor: Send + Sync {
    /// The program has started, or the replay is about to.
    fn started(&self) {}

    /// Whether the process is checked and recorded. One that isn't still gets a device.
    fn checks(&self, _process: Pid) -> bool {
        true
    }

    /// A process has come for a device. The result hears of it until it has gone.
    fn watch(&self, process: Process) -> Box<dyn ProcessMonitor + '_>;

    /// Where a process is recorded. It is asked after [`Monitor::watch`].
    fn archive(&self) -> Option<&recording::Archive> {
        None
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Process {
    Checked(Pid),
    /// See [`Monitor::checks`].
    Unchecked,
    Replayed,
}

pub trait ProcessMonitor {
    fn hear(&mut self, event: Event);

    /// Whether a launch that has been asked for is to be checked. One that isn't runs at full speed.
    fn checks(&mut self, _kernel: &engine::Kernel, _launch: &engine::Launch) -> bool {
        true
    }

    /// For a process that runs tests: whether one that it started has ended, and may yet have findings.
    fn awaits_processes(&mut self) -> bool {
        false
    }

    /// For a process that runs tests: what it and its descendants have caused since it last asked.
    fn verdict(&mut self) -> protocol::Verdict {
        protocol::Verdict::default()
    }
}

pub enum Event<'a> {
    Loaded(&'a Arc<Program>),
    /// A launch starts a turn. One that gives way to other work has several.
    TurnBegins(&'a Grid),
    TurnEnded(&'a Grid, &'a Outcome),
    /// Bugs in the program: those of a host call, or of the last turn.
    Findings(Vec<check::Finding>),
    /// warpstep can't run the process any further.
    Failure(&'a str),
    /// A call has returned an error for something that warpstep lacks.
    Refusal(&'a str),
    Note(&'a str),
    /// Something that makes a clean check mean less than it seems to.
    Caveat(&'a str),
    /// A copy has given the program poison, which may be why it goes on to fail.
    UnsetCopy(&'a str),
    /// The process has used more of the device than before.
    Used(device::Usage),
    /// The process runs tests, and will ask for verdicts.
    RunsTests,
    /// An API call with its arguments and result, if the device logs those.
    Call(&'a str),
    /// In a replay: what kernels have printed, which the program would now write.
    Output {
        stdout: &'a [u8],
        stderr: &'a [u8],
    },
    /// In a replay: the number of the entry that comes next.
    Reached(u64),
    /// The last event of a process.
    Gone,
}
