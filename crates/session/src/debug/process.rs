//! The process that is being debugged.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use debugger::{Exit, Link};
use rustix::process::{PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use crate::launcher::{Ending, ProcessTree, Program};
use crate::{Installation, Result};

#[derive(Debug, Clone)]
pub enum Arguments {
    /// From `--args`, passed on as they are.
    Words(Vec<OsString>),
    /// From `run` or `set args`. As in GDB a shell reads them, so quotes and redirections work.
    Shell(String),
}

impl Arguments {
    pub(super) fn command(&self, program: &Path) -> Command {
        let mut command =
            Command::new(if let Arguments::Shell(_) = self { Path::new("/bin/sh") } else { program });
        match self {
            Arguments::Words(words) => command.args(words),
            Arguments::Shell(text) => command.arg("-c").arg(format!("exec \"$0\" {text}")).arg(program),
        };
        command
    }
}

impl std::fmt::Display for Arguments {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Arguments::Words(words) => f.write_str(&words.join(" ".as_ref()).to_string_lossy()),
            Arguments::Shell(text) => f.write_str(text),
        }
    }
}

/// The program shares our process group so that it can read the terminal, which thus signals it too.
fn shield(command: &mut Command) {
    // SAFETY: `signal` is async-signal-safe, and ignoring a signal needs no handler.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGINT, libc::SIG_IGN);
            Ok(())
        });
    }
}

/// Whether a process writes its output where we do.
fn shares_stdout(process: rustix::process::Pid) -> bool {
    let identity = |path: &str| rustix::fs::stat(path).ok().map(|file| (file.st_dev, file.st_ino));
    let own = identity("/proc/self/fd/1");
    own.is_some() && own == identity(&format!("/proc/{}/fd/1", process.as_raw_pid()))
}

/// Dropping it kills the program.
pub(super) struct Process {
    program: Arc<Program>,
    /// A pidfd for each process that is using a device, which may be one that the program started.
    clients: Arc<Mutex<Vec<Weak<OwnedFd>>>>,
    is_paused: bool,
}

impl Process {
    pub fn start(
        installation: &'static Installation,
        mut command: Command,
        config: device::Config,
        link: Link,
    ) -> Result<Process> {
        shield(&mut command);
        link.prepare(&mut command);
        crate::environment::describe(&config, &mut command);
        let devices = link.clone();
        let clients = Arc::<Mutex<Vec<_>>>::default();
        let known = clients.clone();
        let tree = ProcessTree::start(installation, command, move |client| {
            let pidfd = pidfd_open(client.pid, PidfdFlags::empty()).map(Arc::new);
            known.lock().unwrap_or_else(PoisonError::into_inner).extend(pidfd.iter().map(Arc::downgrade));
            device::serve(
                client.stream,
                &config,
                &mut devices.supervisor(client.pid.as_raw_pid(), shares_stdout(client.pid)),
            )
        })?;
        let process = Process { program: tree.program(), clients, is_paused: false };
        std::thread::spawn(move || match tree.wait() {
            Ok(Ending::Exited(code)) => link.exited(Exit::Code(code)),
            Ok(Ending::Killed(signal)) => link.exited(Exit::Signal(signal)),
            Err(error) => link.fail(&error.to_string()),
        });
        Ok(process)
    }

    pub fn pid(&self) -> i32 {
        self.program.pid().as_raw_pid()
    }

    /// Stops or resumes its host code.
    pub fn set_paused(&mut self, is_paused: bool) {
        if std::mem::replace(&mut self.is_paused, is_paused) != is_paused {
            self.signal(if is_paused { Signal::STOP } else { Signal::CONT });
        }
    }

    fn signal(&self, signal: Signal) {
        self.program.signal(signal);
        for pidfd in
            self.clients.lock().unwrap_or_else(PoisonError::into_inner).iter().filter_map(Weak::upgrade)
        {
            // It may have ended already.
            let _ = pidfd_send_signal(&pidfd, signal);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}
