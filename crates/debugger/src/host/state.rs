//! What is known of the host's code, and of the host debugger in this run.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use device::HostThread;
use rustix::process::Pid;
use sources::Sources;

use super::backend::{Pace, Surroundings, ThreadNumber};
use super::binaries::{Binary, HostSite, code_of};
use super::notices::Listener;
use super::session::Session;
use super::{HostDebugger, HostValue, Tool};
use crate::link::Loan;
use crate::{Error, Link, Motion, Result, SourceLine};

#[derive(Default)]
pub(crate) struct Host {
    pub choice: HostDebugger,
    pub program: Option<PathBuf>,
    /// `None` for a file that has no host code to stop in.
    pub(super) binaries: RefCell<HashMap<PathBuf, Option<Binary>>>,
    /// The breakpoints that are in host code or, with no site, may yet turn out to be.
    pub(super) sites: BTreeMap<u32, Option<HostSite>>,
    /// The values in the history that came from here, by number.
    pub(super) history: HashMap<usize, HostValue>,
    pub(super) run: Option<HostRun>,
    pub(super) interrupt: Arc<AtomicBool>,
    pub(super) sources: Sources,
}

pub(super) struct HostRun {
    pub tool: Tool,
    pub listener: Listener,
    pub link: Link,
    /// Those that have sent a notice, the program's own first.
    pub processes: Vec<i32>,
    /// Those of them that protect pages, to find their races with commands.
    pub guarding: HashSet<i32>,
    /// The files in which pending breakpoints have been looked for.
    pub searched: HashSet<PathBuf>,
    pub session: Option<Session>,
    /// Why attaching failed. It isn't tried again.
    pub refusal: Option<Error>,
    pub has_warned: bool,
    /// Who last used a device.
    pub caller: Option<HostThread>,
    pub plan: Option<StepPlan>,
    /// The thread that the host debugger stopped in, for the stop that is about to be told.
    pub stopped_in: Option<ThreadNumber>,
    /// Whether the kernel was entered by `step`, so that stepping out of it comes back.
    pub was_entered: bool,
    /// `None` while the program runs.
    pub pause: Option<Pause>,
}

pub(super) struct Pause {
    pub anchor: Result<Anchor>,
    /// With no kernel in focus, none means the innermost.
    pub selected: Option<usize>,
    pub returned: Option<HostValue>,
}

/// The host thread that belongs to a stop.
#[derive(Clone, Copy)]
pub(super) enum Anchor {
    /// Linux's ids, as the host debugger may have yet to attach.
    Waiting {
        process: i32,
        thread: i32,
    },
    Known(ThreadNumber),
}

/// A `next`, `step` or `finish`, made of as many of the host debugger's as it takes.
pub(super) struct StepPlan {
    pub motion: Motion,
    pub thread: ThreadNumber,
    /// How many frames the thread has when it is in the one that is stepped, or returned to.
    pub depth: usize,
    pub line: Option<SourceLine>,
    /// What the host debugger is doing, and whether that has ended.
    pub last: Option<(Pace, bool)>,
}

impl HostRun {
    /// Lets go of a process that has ended, so that its parent hears of that.
    pub fn bury(&mut self) {
        if self.session.take_if(|session| session.has_exited()).is_some() {
            self.plan = None;
        }
    }

    pub fn processes(&self) -> impl Iterator<Item = i32> {
        self.processes.iter().copied().filter(|&process| self.listener.serves(process))
    }
}

impl Host {
    pub(crate) fn new(interrupt: Arc<AtomicBool>, sources: Sources) -> Host {
        Host { interrupt, sources, ..Host::default() }
    }

    /// Whether a host debugger was asked for. It may still be missing.
    pub(crate) fn is_debugged(&self) -> bool {
        !matches!(self.choice, HostDebugger::None | HostDebugger::Absent)
    }

    pub(crate) fn set_program(&mut self, path: &Path) {
        self.sources.note_build(path, []);
        self.program = path.canonicalize().ok();
        self.binaries.get_mut().clear();
    }

    /// Gives the link the name by which the program's processes reach us.
    pub(crate) fn start(&mut self, link: &mut Link) {
        self.binaries.get_mut().clear();
        self.run = self.choice.tool().ok().and_then(|tool| {
            let listener = Listener::start(link.clone())
                .inspect_err(|error| link.fail(&format!("cannot open the debugger's socket: {error}")))
                .ok()?;
            link.notice_socket = Some(listener.name.clone());
            Some(HostRun {
                tool,
                listener,
                link: link.clone(),
                processes: Vec::new(),
                guarding: HashSet::new(),
                searched: HashSet::new(),
                session: None,
                refusal: None,
                has_warned: false,
                caller: None,
                plan: None,
                stopped_in: None,
                was_entered: false,
                pause: None,
            })
        });
    }

    pub(crate) fn end(&mut self) {
        self.run = None;
    }

    pub(crate) fn note_caller(&mut self, caller: Option<HostThread>) {
        self.run.iter_mut().for_each(|run| run.caller = caller);
    }

    /// Whether a `step` in host code has made this launch.
    pub(crate) fn steps_into(&self, loan: &Loan) -> bool {
        self.run.as_ref().is_some_and(|run| {
            run.plan.as_ref().is_some_and(|plan| plan.motion == Motion::Step)
                && run.session.as_ref().map(|session| session.process)
                    == loan.caller.map(|caller| caller.process)
        })
    }

    /// Goes back to the kernel's frames.
    pub(crate) fn deselect(&mut self) {
        self.run.iter_mut().flat_map(|run| &mut run.pause).for_each(|pause| pause.selected = None);
    }

    /// In a run: the host frame that commands apply to, if they don't to a kernel's.
    pub(crate) fn selected_frame(&self, has_focus: bool) -> Option<usize> {
        let chosen = self.run.as_ref().and_then(|run| run.pause.as_ref()?.selected);
        chosen.or((self.is_debugged() && !has_focus).then_some(0))
    }

    /// Keeps the text of what is now this number in the value history.
    pub(crate) fn remember(&mut self, number: usize, value: HostValue) {
        self.history.insert(number, value);
    }

    pub(super) fn run(&mut self) -> Result<&mut HostRun> {
        let choice = self.choice;
        self.run.as_mut().ok_or_else(|| choice.tool().err().unwrap_or_else(|| Error::new("No stack.")))
    }

    pub(super) fn session(&mut self) -> Result<&mut Session> {
        self.run()?.session.as_mut().ok_or_else(|| Error::new("The process has ended."))
    }

    pub(super) fn attach(&mut self, process: i32) -> Result<&mut Session> {
        let (interrupt, sources) = (self.interrupt.clone(), self.sources.clone());
        let run = self.run()?;
        run.bury();
        run.refusal.clone().map_or(Ok(()), Err)?;
        let session = match run.session.take() {
            Some(session) => session,
            None => {
                let target = Pid::from_raw(process).filter(|_| !code_of(process).is_empty());
                let target = target.ok_or_else(|| Error::new(format!("Process {process} has ended.")))?;
                let around = Surroundings { target, link: run.link.clone(), interrupt };
                Session::attach(&run.tool, around, sources)
                    .inspect_err(|error| run.refusal = Some(error.clone()))?
            }
        };
        match run.session.insert(session) {
            session if session.process == process => Ok(session),
            Session { process: other, .. } => Err(Error::new(format!(
                "The host code of process {process} can't be debugged while that of process {other} is."
            ))),
        }
    }
}
