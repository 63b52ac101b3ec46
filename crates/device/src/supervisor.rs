//! What the device asks of whoever runs it.

use std::sync::Arc;

use check::{Finding, Host};
use engine::{Grid, Kernel, LinkError, Memory, Outcome, Program};

use crate::usage::Usage;

/// Two checks that only compute-sanitizer's options turn on.
#[derive(Debug, Clone, Copy, Default)]
pub struct Leftovers {
    /// A device allocation is a finding if it ends with some bytes unset, and at least this share of them.
    pub unused_percent: Option<u8>,
    /// Whether code that is still loaded at the exit is a finding.
    pub modules: bool,
}

#[derive(Debug, Clone)]
pub struct Config {
    pub engine: engine::Options,
    /// Whether [`Supervisor::call`] hears of each API call.
    pub log_calls: bool,
    /// Whether an allocation that is never freed is a finding.
    pub leak_check: bool,
    pub leftovers: Leftovers,
    pub settings: protocol::Settings,
    pub sources: sources::Sources,
}

/// The client's thread that is using the device.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HostThread {
    pub process: i32,
    pub thread: i32,
    /// The id of the launch that it waits in.
    pub launch: Option<u64>,
}

/// Runs the device's grids and hears what it has to say. The device prints nothing itself.
pub trait Supervisor {
    /// Advances a launch, usually with [`Grid::run`]. After `Stalled` or `Stopped` the device does other
    /// work and calls again. `Interrupted` ends the session: `serve` returns and drops what is pending.
    ///
    /// The device then reports the faults that are left in the grid. To report one sooner, pass `host` to
    /// [`Finding::from_fault`].
    fn advance(&mut self, grid: &mut Grid, memory: &mut Memory, host: &dyn Host) -> Outcome;

    /// Makes a kernel ready to run, usually with [`Program::kernel`].
    fn lower(&mut self, program: &Arc<Program>, name: &str) -> Result<Option<Arc<Kernel>>, LinkError> {
        program.kernel(name)
    }

    /// Whether a launch that has been asked for is to be checked. One that isn't still has its bounds checked.
    fn checks(&mut self, _kernel: &Kernel, _launch: &engine::Launch) -> bool {
        true
    }

    /// Bugs in the program: one of a host call, or those of one advance of a launch. They come in every mode.
    fn findings(&mut self, findings: Vec<Finding>);

    /// warpstep can't go on, and must end with status 125. The client exits with that status too.
    fn failure(&mut self, message: &str);

    /// Something that the user should know, such as the name of a function that we lack.
    fn note(&mut self, message: &str);

    /// Something that makes a clean check mean less than it seems to.
    fn caveat(&mut self, message: &str) {
        self.note(message);
    }

    /// A copy has given the client poison, which may be why it goes on to fail.
    fn copied_unset(&mut self, _message: &str) {}

    /// A call has returned an error for something that warpstep lacks.
    fn refused(&mut self, _message: &str) {}

    /// The client has used more of the device than before.
    fn used(&mut self, _usage: Usage) {}

    /// The client runs tests, and will ask for verdicts. It goes on after a [`Supervisor::failure`].
    fn runs_tests(&mut self) {}

    /// Whether a process that the client started has ended, and may yet have findings.
    fn awaits_processes(&mut self) -> bool {
        false
    }

    /// What the client and its descendants have caused since it last asked.
    fn verdict(&mut self) -> protocol::Verdict {
        protocol::Verdict::default()
    }

    /// One API call with its arguments and result, as a line without its newline.
    fn call(&mut self, _line: &str) {}

    /// Device code that the client has loaded.
    fn loaded(&mut self, _program: &Arc<Program>) {}

    /// In a replay: what kernels have printed, which the program would now write.
    fn output(&mut self, _stdout: &[u8], _stderr: &[u8]) {}

    /// In a replay: the number of the entry that comes next.
    fn reached(&mut self, _position: u64) {}

    /// Who makes the requests from now on. Only a client under a debugger says.
    fn caller(&mut self, _thread: Option<HostThread>) {}
}
