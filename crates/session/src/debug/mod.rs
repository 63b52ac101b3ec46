//! Debugs a program or a recording: the [`Debugger`], together with the process that it debugs.
//!
//! A front end loads a file and calls [`Session::start`]. Then it takes turns at [`Session::wait`], and at
//! [`Session::resume`] or [`Session::reverse`].

mod code;
mod process;
mod progress;

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use check::Finding;
use debugger::{Debugger, Event, Frame, LocationSpec, Motion, Reason};
use debuginfo::DebugInfo;
use engine::{Checks, Mode, ThreadId};
use recording::Recording;

use crate::{DeviceChoice, Error, Installation, Result, isa, recordings};
pub use code::find_program;
pub use process::Arguments;
use process::Process;
pub use progress::{Cause, Progress};

/// Dropping it kills the program.
pub struct Session {
    /// For breakpoints, and for looking at a stop. Whatever runs the program is the session's to do.
    pub debugger: Debugger,
    /// These three count from the next load or start.
    pub device: DeviceChoice,
    pub checks: Checks,
    pub arguments: Arguments,
    installation: &'static Installation,
    file: Option<PathBuf>,
    /// `None` between runs, and for a recording.
    process: Option<Process>,
    last_pid: Option<i32>,
    progress: Option<Progress>,
    warn: Rc<dyn Fn(Error)>,
}

impl Session {
    /// `interrupt` is as for [`Debugger::new`]. A file's device code is read only when something needs it,
    /// and `warn` hears if it can't be.
    pub fn new(
        installation: &'static Installation,
        interrupt: Arc<AtomicBool>,
        warn: impl Fn(Error) + 'static,
    ) -> Session {
        Session {
            debugger: Debugger::new(interrupt),
            device: DeviceChoice::default(),
            checks: Checks::USUAL,
            arguments: Arguments::Words(Vec::new()),
            installation,
            file: None,
            process: None,
            last_pid: None,
            progress: None,
            warn: Rc::new(warn),
        }
    }

    /// Ends any run. The path is from [`find_program`].
    pub fn load_program(&mut self, path: PathBuf) {
        self.end();
        self.debugger.sources().allow_disk();
        self.debugger.set_recording(None);
        self.debugger.set_host_program(&path);
        let (file, device, sources) = (path.clone(), self.device.clone(), self.debugger.sources().clone());
        self.set_file(path, move || code::of_program(&file, &device, &sources));
    }

    /// Ends any run, and debugs this in place of a program.
    pub fn load_recording(&mut self, path: PathBuf, recording: Recording) -> Result<()> {
        let checks = Checks { seed: self.checks.seed.or(recording.start.seed), ..self.checks };
        let recording = Arc::new(recordings::prepare(recording, &self.device, self.debugger.sources())?);
        let settings = device::recorded_settings(&recording.start);
        let config =
            recordings::device_for(&recording, device_config(settings, checks, self.debugger.sources())?);
        self.end();
        self.debugger.set_recording(Some((recording.clone(), config)));
        self.set_file(path, move || code::of_recording(&recording));
        Ok(())
    }

    fn set_file(&mut self, path: PathBuf, read: impl FnOnce() -> Result<Vec<DebugInfo>> + 'static) {
        let warn = self.warn.clone();
        self.debugger.set_executable(move || read().map_err(&*warn).unwrap_or_default());
        self.file = Some(path);
    }

    /// The program or the recording.
    pub fn file(&self) -> Result<&Path> {
        self.file.as_deref().ok_or(Error::NothingLoaded)
    }

    /// The process of the latest run, though it may have ended. A recording has none.
    pub fn pid(&self) -> Option<i32> {
        self.last_pid.filter(|_| self.debugger.recording().is_none())
    }

    pub fn is_running(&self) -> bool {
        self.debugger.is_running()
    }

    /// Fails if [`Session::start`] would refuse these arguments, before any run is lost for it.
    pub fn may_start(&self, arguments: &Arguments) -> Result<()> {
        self.file()?;
        let is_refused = self.debugger.recording().is_some() && !arguments.to_string().is_empty();
        if is_refused { Err(Error::ArgumentsForRecording) } else { Ok(()) }
    }

    /// Ends any run and begins another.
    pub fn start(&mut self) -> Result<()> {
        self.may_start(&self.arguments)?;
        self.end();
        self.start_devices().inspect_err(|_| self.debugger.abandon())?;
        self.resume(Motion::Continue, None)
    }

    fn start_devices(&mut self) -> Result<()> {
        if self.debugger.recording().is_some() {
            return Ok(self.debugger.start_replay()?);
        }
        let (command, link) = (self.arguments.command(self.file()?), self.debugger.start());
        let config = device_config(self.device.settings(), self.checks, self.debugger.sources())?;
        let process = Process::start(self.installation, command, config, link)?;
        (self.last_pid, self.process) = (Some(process.pid()), Some(process));
        Ok(())
    }

    /// Kills the program, if it runs.
    pub fn end(&mut self) {
        // The process dies first, or it would complain that its device has gone.
        self.process = None;
        self.debugger.abandon();
    }

    /// Chooses what [`Session::wait`] does. `place` is for [`Motion::Until`] and [`Motion::Advance`].
    pub fn resume(&mut self, motion: Motion, place: Option<&LocationSpec>) -> Result<()> {
        self.debugger.resume(motion, place)?;
        self.let_go();
        Ok(())
    }

    /// [`Session::resume`], but backwards. A recording can go back from its end.
    pub fn reverse(&mut self, motion: Motion) -> Result<()> {
        self.debugger.reverse(motion)?;
        self.let_go();
        Ok(())
    }

    fn let_go(&mut self) {
        self.process.iter_mut().for_each(|process| process.set_paused(false));
        self.progress = Some(Progress::Running);
    }

    /// Runs the program until there is something to tell.
    pub fn wait(&mut self) -> Result<Event> {
        let event = self.debugger.wait()?;
        match &event {
            Event::Stopped(reason) => {
                self.progress = Some(Progress::Stopped(Cause::of(reason)));
                match reason {
                    Reason::Finding(finding) => self.select_frame_of(finding),
                    _ => self.hold_host_code(),
                }
            }
            Event::Exited(exit) => {
                self.end();
                self.progress = Some(Progress::Exited(*exit));
            }
            _ => {}
        }
        Ok(event)
    }

    /// With no kernel to stop and no host debugger to hold it, the process is stopped by a signal.
    fn hold_host_code(&mut self) {
        let is_held = self.debugger.inspector().focus().is_some()
            || self.debugger.selected_host_frame().is_some()
                && self.debugger.host().frames().is_ok_and(|frames| !frames.is_empty());
        self.process.iter_mut().for_each(|process| process.set_paused(!is_held));
    }

    /// Selects the frame that the report points to, so that a fault inside `atomicAdd` shows its caller.
    fn select_frame_of(&mut self, finding: &Finding) {
        let is_shown = |frame: &Frame| {
            let places = finding.locations.first().zip(frame.location.source.as_ref());
            places.is_some_and(|(shown, own)| {
                shown.line == own.line
                    && Path::new(&shown.file).file_name() == Path::new(&own.file).file_name()
            })
        };
        let index = self.debugger.inspector().frames().iter().position(is_shown).unwrap_or(0);
        // A finding in a host call has no frame to select.
        let _ = self.debugger.select_frame(index);
    }

    /// [`Debugger::set_focus`]. A finding on the way has its frame selected, as at a stop.
    pub fn set_focus(&mut self, thread: ThreadId) -> Result<Option<Finding>> {
        Ok(self.debugger.set_focus(thread)?.inspect(|finding| self.select_frame_of(finding)))
    }

    /// The last thing that the program has done since this was called before.
    pub fn take_progress(&mut self) -> Option<Progress> {
        self.progress.take()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.end();
    }
}

fn device_config(
    settings: protocol::Settings,
    checks: Checks,
    sources: &sources::Sources,
) -> Result<device::Config> {
    Ok(device::Config {
        sources: sources.clone(),
        engine: isa::engine_options(Mode::Debug, checks)?,
        log_calls: false,
        leak_check: false,
        leftovers: Default::default(),
        settings: protocol::Settings { debug: true, ..settings },
    })
}
