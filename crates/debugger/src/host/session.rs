//! A host debugger's hold on one process.

use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::process::{PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use sources::Sources;

use super::backend::{Backend, Cause, Pace, Stop, Surroundings, ThreadNumber, Trap};
use super::binaries::code_of;
use super::gdb::Gdb;
use super::lldb::Lldb;
use super::{HostFrame, Tool};
use crate::{Error, Result};

/// A request to pause can be lost in the host debugger's own stopping of threads, so it is repeated.
const PAUSE_AGAIN: Duration = Duration::from_secs(2);
const PAUSE_TRIES: usize = 15;

/// Dropping it kills the process, which may be stopped or hold breakpoints.
pub(super) struct Session {
    pub backend: Box<dyn Backend>,
    pub process: i32,
    pidfd: Option<OwnedFd>,
    pub is_running: bool,
    /// A stop that came of itself while we were pausing the process. It is told before that resumes.
    pub unreported: Option<Stop>,
    /// Whether its crash has been shown.
    pub is_dying: bool,
    /// With the host debugger's id for each, and the reason if its condition was left off.
    traps: Vec<(Trap, (u64, Option<Error>))>,
    /// One thread's frames, while the process is stopped.
    stack: Option<(ThreadNumber, Vec<HostFrame>)>,
    sources: Sources,
}

fn tracer_of(process: i32) -> Option<String> {
    let status = std::fs::read(format!("/proc/{process}/status")).ok()?;
    String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| line.strip_prefix("TracerPid:"))
        .map(str::to_owned)
}

impl Session {
    pub fn attach(tool: &Tool, around: Surroundings, sources: Sources) -> Result<Session> {
        let (process, pidfd) =
            (around.target.as_raw_pid(), pidfd_open(around.target, PidfdFlags::empty()).ok());
        let earlier_tracer = tracer_of(process);
        let (name, attached): (_, Result<Box<dyn Backend>>) = match tool {
            Tool::Gdb(program) => ("GDB", Gdb::attach(program, around).map(|gdb| Box::new(gdb) as _)),
            Tool::Lldb(program) => ("LLDB", Lldb::attach(program, around).map(|lldb| Box::new(lldb) as _)),
        };
        // LLDB claims to have attached even where it may not.
        let is_held = |_: &_| tracer_of(process) != earlier_tracer;
        let attached = attached.and_then(|it| Some(it).filter(is_held).ok_or_else(|| Error::new("refused")));
        let backend = attached.map_err(|error| {
            let error = error.to_string();
            let why = error.lines().last().unwrap_or_default().trim_end_matches('.');
            Error::new(format!(
                "Host code can't be debugged: {name} could not attach ({why}). It needs ptrace, which a container, \
                 kernel.yama.ptrace_scope or another tracer may forbid."
            ))
        })?;
        let (traps, stack) = (Vec::new(), None);
        Ok(Session {
            backend,
            process,
            pidfd,
            is_running: false,
            unreported: None,
            is_dying: false,
            traps,
            stack,
            sources,
        })
    }

    pub fn resume(&mut self, thread: ThreadNumber, pace: Pace) -> Result<()> {
        self.backend.resume(thread, pace)?;
        (self.is_running, self.stack) = (true, None);
        Ok(())
    }

    /// The stop that is next to be told, if there is one by now.
    pub fn take_stop(&mut self, patience: Duration) -> Result<Option<Stop>> {
        if !self.is_running {
            return Ok(self.unreported.take());
        }
        let stop = self.backend.next_stop(patience)?;
        self.is_running = stop.is_none();
        Ok(stop)
    }

    pub fn pause(&mut self) -> Result<()> {
        for attempt in 0..=PAUSE_TRIES {
            if !self.is_running {
                return Ok(());
            }
            if attempt > 0 {
                self.backend.pause()?;
            }
            let stop = self.take_stop(if attempt > 0 { PAUSE_AGAIN } else { Duration::ZERO })?;
            self.unreported = stop.filter(|stop| !matches!(stop.cause, Cause::Paused));
        }
        Err(Error::new("The host debugger could not pause the program."))
    }

    /// Whether the host debugger still answers, with the process stopped.
    pub fn is_usable(&mut self) -> bool {
        !self.is_running
            && self
                .backend
                .thread(self.process)
                .is_ok_and(|main| self.frames(main).is_ok_and(|frames| !frames.is_empty()))
    }

    /// Host debuggers cope badly with a process that was killed while they held it stopped.
    pub fn has_exited(&self) -> bool {
        let threads =
            std::fs::read_dir(format!("/proc/{}/task", self.process)).into_iter().flatten().flatten();
        matches!(self.unreported, Some(Stop { cause: Cause::Exited, .. }))
            || !threads.map(|thread| thread.path().join("exe")).any(|program| program.read_link().is_ok())
    }

    /// Pauses the process if its breakpoints are to change.
    pub fn set_traps(&mut self, traps: Vec<Trap>) -> Result<()> {
        if traps.iter().ne(self.traps.iter().map(|(trap, _)| trap)) {
            self.pause()?;
            // A hit that is yet to be told goes by the old ids.
            if self
                .unreported
                .as_ref()
                .is_none_or(|stop| !matches!(stop.cause, Cause::Breakpoints(_) | Cause::Exited))
            {
                let ids = self.backend.set_breakpoints(&traps)?;
                self.traps = traps.into_iter().zip(ids).collect();
            }
        }
        Ok(())
    }

    /// Our numbers for the breakpoints that were hit, and why a condition of theirs wasn't tested.
    pub fn hit(&self, ids: &[u64]) -> (Vec<u32>, Option<Error>) {
        let named = self.traps.iter().filter(|(_, (id, _))| ids.contains(id));
        // GDB names only the first of those at one place.
        let is_hit = |(trap, (id, _)): &&(Trap, (u64, _))| {
            ids.contains(id)
                || (trap.condition.is_none() && named.clone().any(|(other, _)| other.place == trap.place))
        };
        let numbers = self.traps.iter().filter(is_hit).map(|(trap, _)| trap.number).collect();
        (numbers, named.clone().find_map(|(_, (_, error))| error.clone()))
    }

    pub fn frames(&mut self, thread: ThreadNumber) -> Result<&[HostFrame]> {
        if self.stack.as_ref().is_none_or(|(cached, _)| *cached != thread) {
            let (mut frames, code) = (self.backend.frames(thread)?, code_of(self.process));
            for frame in &mut frames {
                let mapping = code.iter().find(|(range, _)| range.contains(&frame.address));
                frame.binary = mapping.map(|(_, path)| path.clone());
                frame
                    .source
                    .iter_mut()
                    .for_each(|it| it.file = device::restore_name(&self.sources, &it.file));
                if let Some((binary, source)) = frame.binary.as_ref().zip(frame.source.as_ref()) {
                    self.sources.note_build(binary, [(&source.file[..], None)]);
                }
            }
            self.stack = Some((thread, frames));
        }
        Ok(self.stack.as_ref().map_or(&[], |(_, frames)| frames))
    }

    /// After a call from the prompt, which may have loaded code or left frames.
    pub fn forget_frames(&mut self) {
        self.stack = None;
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.pidfd.as_ref().map(|pidfd| pidfd_send_signal(pidfd, Signal::KILL));
    }
}
