//! [`Debugger`] owns the parts, lends them to the views that look at a stop, and moves the program.

mod backwards;
mod breakpoints;
mod crossing;
mod forwards;
mod stop;

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use debuginfo::DebugInfo;
use sources::Sources;

use crate::breakpoints::Breakpoints;
use crate::code::Code;
use crate::history::History;
use crate::host::{Host, HostControl};
use crate::run::Run;
use crate::{
    Doorbell, Event, HostDebugger, HostInspector, Inspector, Language, Link, OpenMp, SchedulerLocking, openmp,
};
use crossing::Replay;

/// How soon an interrupt is noticed while no kernel runs.
const POLL: Duration = Duration::from_millis(50);

/// Which launches stop at their kernel's start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LaunchStop {
    Never,
    Next,
    Always,
}

pub struct Debugger {
    code: Code,
    breakpoints: Breakpoints,
    history: History,
    /// The user's choice, over that of the frame.
    language: Option<Language>,
    interrupt: Arc<AtomicBool>,
    doorbell: Doorbell,
    workers: engine::Workers,
    launch_stop: LaunchStop,
    locking: SchedulerLocking,
    host: Host,
    run: Option<Run>,
    /// While a recording stands in for the program.
    replay: Option<Replay>,
}

/// A macro, so that the debugger's other fields can be borrowed beside it.
macro_rules! inspector {
    ($debugger:ident) => {
        Inspector {
            code: &$debugger.code,
            history: &$debugger.history,
            language: $debugger.language,
            loan: $debugger.run.as_ref().and_then(|run| run.loan.as_deref()),
            focus: $debugger.run.as_ref().and_then(|run| run.focus),
        }
    };
}

impl Debugger {
    /// Setting `interrupt`, from any thread or a signal handler, makes [`Debugger::wait`] stop soon.
    pub fn new(interrupt: Arc<AtomicBool>) -> Debugger {
        let sources = Sources::default();
        Debugger {
            code: Code::new(sources.clone(), Vec::new),
            breakpoints: Breakpoints::default(),
            history: History::default(),
            language: None,
            doorbell: Doorbell::new(interrupt.clone()),
            workers: engine::Workers::new(std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)),
            launch_stop: LaunchStop::Never,
            locking: SchedulerLocking::default(),
            host: Host::new(interrupt.clone(), sources),
            interrupt,
            run: None,
            replay: None,
        }
    }

    /// Where it looks for sources. The devices that it debugs must have the same.
    pub fn sources(&self) -> &Sources {
        &self.code.sources
    }

    /// The stop on the device, through the selected frame of the focused thread.
    pub fn inspector(&self) -> Inspector<'_> {
        inspector!(self)
    }

    /// The stop on the host.
    pub fn host(&mut self) -> HostInspector<'_> {
        HostInspector { host: &mut self.host, device: inspector!(self) }
    }

    pub fn openmp(&mut self) -> OpenMp<'_> {
        OpenMp {
            host: &mut self.host,
            device: inspector!(self),
            is_running: self.run.is_some(),
            is_recorded: self.replay.is_some(),
            last_launcher: self.run.as_ref().and_then(|run| run.process),
        }
    }

    /// Moves the host. What that has to say becomes events.
    fn control_host<T>(&mut self, action: impl FnOnce(&mut HostControl) -> T) -> T {
        let (host, breakpoints) = (&mut self.host, &mut self.breakpoints);
        let mut control = HostControl { host, breakpoints, device: inspector!(self), notes: Vec::new() };
        let (result, notes) = (action(&mut control), control.notes);
        if let Some(run) = &mut self.run {
            run.events.extend(notes.into_iter().map(Event::Note));
        }
        result
    }

    /// Says how to get the modules in the program's file. That is put off until something needs them.
    pub fn set_executable(&mut self, load: impl FnOnce() -> Vec<DebugInfo> + 'static) {
        let (path, recording) = (self.host.program.clone(), self.recording());
        self.code = Code::new(self.sources().clone(), || {
            let modules = load();
            openmp::attach_host_version(&Vec::from_iter(&modules), recording, || Vec::from_iter(path));
            modules
        });
    }

    /// The file in which to look for host code before the program runs.
    pub fn set_host_program(&mut self, path: &Path) {
        self.host.set_program(path);
    }

    /// Takes effect with the next run.
    pub fn set_host_debugger(&mut self, choice: HostDebugger) {
        *self.replay.as_mut().map_or(&mut self.host.choice, |replay| &mut replay.host_debugger) = choice;
    }

    /// Whether a host debugger was asked for. It may still be missing.
    pub fn debugs_host(&self) -> bool {
        self.host.is_debugged()
    }

    pub fn chosen_language(&self) -> Option<Language> {
        self.language
    }

    /// `None` follows the frame.
    pub fn set_language(&mut self, language: Option<Language>) {
        self.language = language;
    }

    pub fn scheduler_locking(&self) -> SchedulerLocking {
        self.locking
    }

    pub fn set_scheduler_locking(&mut self, locking: SchedulerLocking) {
        self.locking = locking;
    }

    pub fn break_on_launch(&mut self, when: LaunchStop) {
        self.launch_stop = when;
    }

    pub fn doorbell(&self) -> Doorbell {
        self.doorbell.clone()
    }

    /// Whether an interrupt has come. It is then forgotten.
    pub fn take_interrupt(&self) -> bool {
        self.interrupt.swap(false, Ordering::Relaxed)
    }

    /// Begins a run, and gives up any earlier one. The caller starts the program, then calls [`Debugger::wait`].
    pub fn start(&mut self) -> Link {
        let (mut link, messages) = Link::new();
        self.host.start(&mut link);
        self.breakpoints.start_run();
        self.code.forget_programs();
        self.interrupt.store(false, Ordering::Relaxed);
        self.run = Some(Run::new(messages));
        link
    }

    /// Gives up the run, which ends its devices. The caller kills the program.
    pub fn abandon(&mut self) {
        self.host.end();
        self.run = None;
    }

    pub fn is_running(&self) -> bool {
        self.run.is_some()
    }
}
