//! How warpstep starts programs, and how it ends.

mod environment;
mod isolation;
mod signals;
mod usage;

use std::path::PathBuf;
use std::process::Command;

use crate::support::{nvcc, warpstep};

fn subject() -> PathBuf {
    nvcc("launcher/subject.cu", &["-lineinfo"])
}

/// `warpstep run` on the subject.
fn run_steps(steps: &[&str]) -> Command {
    let mut command = warpstep(&["run", "--"]);
    command.arg(subject()).args(steps);
    command
}

/// warpstep on a shell script, in which `$0` is the subject.
fn script(options: &[&str], text: &str) -> Command {
    let mut command = warpstep(options);
    command.args(["--", "sh", "-c", text]).arg(subject());
    command
}
