//! The process that we start.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};

use crate::{Error, Result};

pub struct Program {
    pid: Pid,
    /// Locked around each signal, so that none goes to a reused process id.
    child: Mutex<Child>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exited(u8),
    /// By this signal.
    Killed(i32),
}

impl Ending {
    /// As a shell reports it.
    pub fn status(self) -> u8 {
        match self {
            Ending::Exited(status) => status,
            Ending::Killed(signal) => 128 + signal as u8,
        }
    }
}

impl From<recording::Ending> for Ending {
    fn from(ending: recording::Ending) -> Ending {
        match ending {
            recording::Ending::Exited(status) => Ending::Exited(status),
            recording::Ending::Killed(signal) => Ending::Killed(signal.into()),
        }
    }
}

impl From<Ending> for recording::Ending {
    fn from(ending: Ending) -> recording::Ending {
        match ending {
            Ending::Exited(status) => recording::Ending::Exited(status),
            Ending::Killed(signal) => recording::Ending::Killed(signal as u8),
        }
    }
}

impl Program {
    pub(super) fn start(mut command: Command) -> Result<Program> {
        let path = Path::new(command.get_program());
        if !is_searched(path) && path.is_file() && is_foreign(path) {
            let why = "it is damaged, or for another processor; build it again on this machine".to_owned();
            return Err(Error::CannotRun { path: path.to_owned(), why });
        }
        let parent = process::getpid();
        let die_with_parent = move || {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            if process::getppid() == Some(parent) { Ok(()) } else { Err(ErrorKind::BrokenPipe.into()) }
        };
        // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(die_with_parent) };
        let child = command.spawn().map_err(|error| {
            let path = Path::new(command.get_program());
            Error::CannotRun { path: path.to_owned(), why: why_not(path, &error) }
        })?;
        Ok(Program { pid: Pid::from_child(&child), child: Mutex::new(child) })
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Whether the program was still there to get it.
    pub fn signal(&self, signal: Signal) -> bool {
        let mut child = self.child();
        matches!(child.try_wait(), Ok(None)) && process::kill_process(self.pid, signal).is_ok()
    }

    pub(super) fn wait(&self) -> Result<Ending> {
        // This leaves it unreaped. It fails if `signal` has reaped it, and then `Child` has the status.
        let _ = retry_on_intr(|| {
            process::waitid(WaitId::Pid(self.pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)
        });
        let status = self.child().wait().map_err(Error::system("wait for the program"))?;
        Ok(status.signal().map_or(Ending::Exited(status.code().unwrap_or_default() as u8), Ending::Killed))
    }

    fn child(&self) -> MutexGuard<'_, Child> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `execvp` would give an ELF file that the kernel refuses to the shell, as if it were a script.
fn is_foreign(path: &Path) -> bool {
    const MACHINE: std::ops::Range<usize> = 18..20;
    let header = |path: &Path| {
        let mut bytes = Vec::new();
        let _ = File::open(path).and_then(|file| file.take(MACHINE.end as u64).read_to_end(&mut bytes));
        bytes
    };
    let (theirs, ours) = (header(path), header(Path::new("/proc/self/exe")));
    theirs.starts_with(b"\x7fELF") && !ours.is_empty() && theirs.get(MACHINE) != ours.get(MACHINE)
}

fn is_searched(path: &Path) -> bool {
    !path.as_os_str().as_encoded_bytes().contains(&b'/')
}

/// Whether the name is that of a program on `PATH`, and so of no file here.
pub fn is_on_path(name: &Path) -> bool {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    is_searched(name) && std::env::split_paths(&folders).any(|folder| folder.join(name).is_file())
}

fn why_not(path: &Path, error: &io::Error) -> String {
    let searched = is_searched(path);
    let extension =
        path.extension().filter(|_| path.is_file()).and_then(|it| it.to_str()).unwrap_or_default();
    match error.kind() {
        _ if extension == "cu" => "it is source code; build it with nvcc and give the program".to_owned(),
        _ if extension == "hip" => "it is source code; build it with hipcc and give the program".to_owned(),
        _ if ["c", "cc", "cpp", "f90", "F90"].contains(&extension) => {
            "it is source code; build it and give the program".to_owned()
        }
        _ if ["cl", "ptx", "co", "hsaco"].contains(&extension) => {
            "it has only kernels; give the program that loads it".to_owned()
        }
        kind if extension == "py" && (searched || kind == ErrorKind::PermissionDenied) => {
            format!("it is a script; give its interpreter too, as in `python {}`", path.display())
        }
        ErrorKind::NotFound if searched && path.is_file() => {
            format!("it is not on PATH; for the one in this folder, write `./{}`", path.display())
        }
        ErrorKind::NotFound if searched => {
            "no such program on PATH; check the name, or give its path".to_owned()
        }
        ErrorKind::NotFound if path.exists() => {
            "its interpreter is missing; in a script, check the `#!` line and its line ending".to_owned()
        }
        ErrorKind::NotFound => "no such file; check the path, or build the program first".to_owned(),
        ErrorKind::PermissionDenied if path.is_dir() => "it is a folder; give the program in it".to_owned(),
        ErrorKind::PermissionDenied => {
            "it is not executable; if it is a program, run `chmod +x` on it".to_owned()
        }
        _ => error.to_string(),
    }
}
