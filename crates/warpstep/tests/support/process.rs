//! Runs commands with a deadline, so that a hang is a failure.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

/// Far above any test's time, even on a busy machine.
pub const DEADLINE: Duration = Duration::from_secs(240);

/// The binary under test, with its first arguments.
pub fn warpstep(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpstep"));
    command.args(args).env_remove("CLICOLOR_FORCE");
    command
}

/// Runs a command to its end, with nothing on stdin.
pub fn run(command: &mut Command) -> Ran {
    Running::start(command).finish()
}

#[derive(Debug)]
pub struct Ran {
    /// The exit code, or minus the signal that killed it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Asserts the status, and shows the output if it is another.
    #[track_caller]
    pub fn exits(self, status: i32) -> Ran {
        assert_eq!(self.status, status, "\nstdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }
}

/// A command in progress. It is killed at the deadline, or if the test ends first.
pub struct Running {
    child: Child,
    stdout: BufReader<ChildStdout>,
    stderr: Option<JoinHandle<String>>,
    _watchdog: Sender<()>,
}

impl Running {
    pub fn start(command: &mut Command) -> Running {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let stderr = child.stderr.take().unwrap();
        let (watchdog, ended) = mpsc::channel();
        let pid = Pid::from_child(&child);
        thread::spawn(move || {
            if ended.recv_timeout(DEADLINE) == Err(RecvTimeoutError::Timeout) {
                let _ = kill_process(pid, Signal::KILL);
            }
        });
        Running { child, stdout, stderr: Some(thread::spawn(move || text_of(stderr))), _watchdog: watchdog }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn send(&mut self, input: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().unwrap().write_all(input.as_ref()).unwrap();
    }

    /// The next line of stdout, without its end.
    #[track_caller]
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        if self.stdout.read_line(&mut line).unwrap() == 0 {
            panic!("stdout ended; stderr:\n{}", self.stderr.take().unwrap().join().unwrap());
        }
        line.trim_end().to_owned()
    }

    /// Closes stdin, and collects the rest of the output.
    pub fn finish(mut self) -> Ran {
        drop(self.child.stdin.take());
        let stdout = text_of(&mut self.stdout);
        let stderr = self.stderr.take().unwrap().join().unwrap();
        let status = self.child.wait().unwrap();
        Ran { status: status.code().unwrap_or_else(|| -status.signal().unwrap()), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn text_of(mut stream: impl Read) -> String {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
