//! Stops, resumes and steps host code, in turn with kernels.
//!
//! Once attached, the process is paused at every stop, and resumes only when no launch is lent to us.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use device::HostThread;
use protocol::Notice;
use rustix::process::Pid;

use super::backend::{Cause, MAX_FRAMES, Pace, Stop, Surroundings, ThreadNumber};
use super::binaries::code_of;
use super::inspect::is_in_shim;
use super::notices::Listener;
use super::session::Session;
use super::{HostValue, NO_HOST_LINES, Tiding, Tool};
use crate::link::Loan;
use crate::{Breakpoint, Debugger, Error, Event, Link, Motion, Reason, Result, SourceLine};

pub(super) struct HostRun {
    tool: Tool,
    listener: Listener,
    link: Link,
    /// Those that have sent a notice, the program's own first.
    processes: Vec<i32>,
    /// The files in which pending breakpoints have been looked for.
    pub searched: HashSet<PathBuf>,
    pub session: Option<Session>,
    /// Why attaching failed. It isn't tried again.
    refusal: Option<Error>,
    has_warned: bool,
    /// Who last used a device.
    caller: Option<HostThread>,
    stride: Option<Stride>,
    /// The thread that the host debugger stopped in, for the stop that is about to be told.
    stopped_in: Option<ThreadNumber>,
    /// Whether the kernel was entered by `step`, so that stepping out of it comes back.
    was_entered: bool,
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
struct Stride {
    motion: Motion,
    thread: ThreadNumber,
    /// How many frames the thread has when it is in the one that is stepped, or returned to.
    depth: usize,
    line: Option<SourceLine>,
    /// What the host debugger is doing, and whether that has ended.
    last: Option<(Pace, bool)>,
}

impl HostRun {
    /// Lets go of a process that has ended, so that its parent hears of that.
    pub fn bury(&mut self) {
        if self.session.take_if(|session| session.has_exited()).is_some() {
            self.stride = None;
        }
    }

    pub fn processes(&self) -> impl Iterator<Item = i32> {
        self.processes.iter().copied().filter(|&process| self.listener.serves(process))
    }
}

impl super::Host {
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
                searched: HashSet::new(),
                session: None,
                refusal: None,
                has_warned: false,
                caller: None,
                stride: None,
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
            run.stride.as_ref().is_some_and(|stride| stride.motion == Motion::Step)
                && run.session.as_ref().map(|session| session.process)
                    == loan.caller.map(|caller| caller.process)
        })
    }

    /// Goes back to the kernel's frames.
    pub(crate) fn deselect(&mut self) {
        self.run.iter_mut().flat_map(|run| &mut run.pause).for_each(|pause| pause.selected = None);
    }
}

impl Debugger {
    pub(super) fn host_run(&mut self) -> Result<&mut HostRun> {
        let choice = self.host.choice;
        self.host.run.as_mut().ok_or_else(|| choice.tool().err().unwrap_or_else(|| Error::new("No stack.")))
    }

    pub(super) fn session(&mut self) -> Result<&mut Session> {
        self.host_run()?.session.as_mut().ok_or_else(|| Error::new("The process has ended."))
    }

    pub(super) fn attach(&mut self, process: i32) -> Result<&mut Session> {
        let interrupt = self.interrupt.clone();
        let run = self.host_run()?;
        run.bury();
        run.refusal.clone().map_or(Ok(()), Err)?;
        let session = match run.session.take() {
            Some(session) => session,
            None => {
                let target = Pid::from_raw(process).filter(|_| !code_of(process).is_empty());
                let target = target.ok_or_else(|| Error::new(format!("Process {process} has ended.")))?;
                let around = Surroundings { target, link: run.link.clone(), interrupt };
                Session::attach(&run.tool, around).inspect_err(|error| run.refusal = Some(error.clone()))?
            }
        };
        match run.session.insert(session) {
            session if session.process == process => Ok(session),
            Session { process: other, .. } => Err(Error::new(format!(
                "The host code of process {process} can't be debugged while that of process {other} is."
            ))),
        }
    }

    /// Says once why host code isn't stopping.
    fn warn(&mut self, error: &Error) {
        if self.host.run.as_mut().is_some_and(|run| !std::mem::replace(&mut run.has_warned, true)) {
            self.tell(Event::Note(error.to_string()));
        }
    }

    /// Attaches to the first of these processes that has a breakpoint's code, if none is attached to.
    fn lay_traps(&mut self, only: Option<i32>) -> Result<()> {
        let (traps, files) = self.traps();
        let run = self.host_run()?;
        run.bury();
        if run.session.is_none() && run.refusal.is_none() && !traps.is_empty() {
            let has_code = |&process: &i32| code_of(process).iter().any(|(_, path)| files.contains(path));
            let wanted =
                only.map_or_else(|| run.processes().find(has_code), |only| Some(only).filter(has_code));
            if let Some(Err(error)) = wanted.map(|process| self.attach(process).map(drop)) {
                self.warn(&error);
            }
        }
        self.host_run()?.session.as_mut().map_or(Ok(()), |session| session.set_traps(traps))
    }

    /// Without its host debugger a process would run into the breakpoints that are left in it.
    fn guard(&mut self, result: Result<()>) {
        if let (Err(error), Some(run)) = (result, &mut self.host.run) {
            (run.session, run.stride) = (None, None);
            self.tell(Event::Note(format!("{error} So the process has been killed.")));
        }
    }

    pub(crate) fn hear(&mut self, tiding: Tiding) {
        let (process, Some(run)) = (tiding.process, &mut self.host.run) else { return };
        match (tiding.notice, &mut run.session) {
            (Notice::Loaded, _) => {
                if !run.processes.contains(&process) {
                    run.processes.push(process);
                }
                self.place_pending(process);
                let laid = self.lay_traps(Some(process));
                self.guard(laid);
            }
            (Notice::Crashing { .. }, Some(session)) if session.process == process => {
                (session.is_dying, run.stride) = (true, None);
            }
            // The crash of a tool that the program runs is the program's business.
            (Notice::Crashing { uses_device }, _)
                if uses_device || run.processes.first() == Some(&process) =>
            {
                if let Err(error) = self.attach(process).map(drop) {
                    self.warn(&error);
                }
            }
            (Notice::Crashing { .. }, _) => {}
        }
    }

    /// Whether the motion is the host's to make. Any lent launch first runs to its end.
    pub(crate) fn resume_host(&mut self, motion: Motion, has_place: bool) -> Result<bool> {
        let is_in_kernel = self.selected_host_frame().is_none();
        let leaves_kernel = is_in_kernel
            && motion == Motion::Finish
            && self.frames().get(self.selected_frame()).is_some_and(|frame| frame.launch.is_some())
            && self.script_frames().is_none();
        let is_hosts = motion != Motion::Continue
            && self.debugs_host()
            && self.is_running()
            && (!is_in_kernel || leaves_kernel);
        if is_hosts && (has_place || !matches!(motion, Motion::Next | Motion::Step | Motion::Finish)) {
            return Err(Error::new(
                "In host code only \"next\", \"step\", \"finish\" and \"continue\" move.",
            ));
        }
        let stride = match self.selected_host_frame() {
            Some(index) if is_hosts => {
                Some(self.stride_in(index + usize::from(motion == Motion::Finish), motion)?)
            }
            None if is_hosts => Some(self.stride_in(0, motion)?),
            _ => None,
        };
        let Some(run) = &mut self.host.run else { return Ok(false) };
        run.was_entered &= !is_hosts && motion != Motion::Continue;
        run.stride = stride;
        let laid = self.lay_traps(None);
        self.guard(laid);
        Ok(is_hosts)
    }

    fn stride_in(&mut self, index: usize, motion: Motion) -> Result<Stride> {
        if self.script_frames().is_some() {
            return Err(Error::new(super::script::NO_SCRIPT_VARIABLES));
        }
        let (at, all) = self.host_stack()?;
        let frames = self.host_frames()?;
        let frames = if motion == Motion::Finish { &all } else { &frames };
        // As in GDB, a step first leaves the functions that have no lines.
        let has_lines = |&index: &usize| motion == Motion::Finish || frames[index].source.is_some();
        let why = if index < frames.len() {
            NO_HOST_LINES
        } else {
            "\"finish\" not meaningful in the outermost frame."
        };
        let index = (index..frames.len()).find(has_lines).ok_or_else(|| Error::new(why))?;
        let frame = &frames[index];
        if at.frame + all.len() == MAX_FRAMES {
            return Err(Error::new(format!(
                "Host code can't be stepped more than {MAX_FRAMES} frames deep."
            )));
        }
        Ok(Stride {
            motion,
            thread: at.thread,
            depth: all.len() - index,
            line: frame.source.clone(),
            last: None,
        })
    }

    /// Keeps the host in step with what [`Debugger::wait`] is about to tell.
    pub(crate) fn follow_on_host(&mut self, event: &Event) {
        let launch =
            self.lent().filter(|_| self.focus().is_some()).map(|loan| (loan.caller, loan.grid.launch().id));
        let Some(run) = &mut self.host.run else { return };
        match event {
            Event::Exited(_) => self.host.end(),
            Event::ThreadExited(_) if std::mem::take(&mut run.was_entered) => {
                let stride = self.stride_in(0, Motion::Next).ok();
                self.host.run.iter_mut().zip(stride).for_each(|(run, stride)| run.stride = Some(stride));
            }
            Event::Stopped(reason) => {
                let stride = run.stride.take();
                let waiting =
                    |caller: HostThread| Anchor::Waiting { process: caller.process, thread: caller.thread };
                let main = run.session.as_ref().map(|session| session.process);
                let main =
                    main.or(run.caller.map(|caller| caller.process)).or(run.processes.first().copied());
                let anchor = match (run.stopped_in.take(), launch, reason) {
                    (Some(thread), ..) => Some(Anchor::Known(thread)),
                    (_, Some((caller, id)), _) => {
                        caller.filter(|caller| caller.launch == Some(id)).map(waiting)
                    }
                    (_, _, Reason::Finding(_)) => run.caller.map(waiting),
                    _ => (stride.as_ref().map(|stride| Anchor::Known(stride.thread)))
                        .or(main.map(|process| Anchor::Waiting { process, thread: process })),
                };
                let why = match launch {
                    Some(_) => "The host frames are gone: this launch had to wait, and its thread went on.",
                    None => "No stack.",
                };
                let returned = run.pause.take().and_then(|pause| pause.returned);
                let returned = returned.filter(|_| matches!(reason, Reason::Finished(_)));
                run.pause =
                    Some(Pause { anchor: anchor.ok_or_else(|| Error::new(why)), selected: None, returned });
                run.was_entered |= matches!(reason, Reason::Launched) && stride.is_some();
                let paused = run.session.as_mut().map_or(Ok(()), Session::pause);
                self.guard(paused);
            }
            _ => {}
        }
    }

    /// Lets the host run, or deals with its stop. The result is whether there is now something to tell.
    pub(crate) fn tend_host(&mut self) -> bool {
        let result = self.drive_host();
        if let Err(error) = &result
            && self.session().is_ok_and(Session::is_usable)
        {
            self.tell(Event::Note(error.to_string()));
            self.stop_without_focus(Reason::Stepped);
            return true;
        }
        let has_news = !matches!(result, Ok(false));
        self.guard(result.map(drop));
        has_news
    }

    fn drive_host(&mut self) -> Result<bool> {
        let Some(run) = &mut self.host.run else { return Ok(false) };
        run.pause = None;
        self.lay_traps(None)?;
        while let Some(session) = &mut self.host_run()?.session {
            let (thread, reason) = match session.take_stop(Duration::ZERO)? {
                Some(stop) => (stop.thread, self.judge(stop)?),
                None if session.is_running => break,
                None => match self.move_on()? {
                    Some((thread, reason)) => (thread, Some(reason)),
                    None => continue,
                },
            };
            if let Some(reason) = reason {
                self.host_run()?.stopped_in = Some(thread);
                self.stop_without_focus(reason);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The reason to give for a stop, unless the program is to go on.
    fn judge(&mut self, stop: Stop) -> Result<Option<Reason>> {
        match stop.cause {
            Cause::Exited => {
                let run = self.host_run()?;
                (run.session, run.stride) = (None, None);
            }
            Cause::Breakpoints(ids) => {
                let (mut numbers, error) = self.session()?.hit(&ids);
                if self.session()?.frames(stop.thread)?.first().is_some_and(is_in_shim) {
                    // The program's own copy of this runtime function has made the stop, and jumped here.
                    let is_own = |it: &Breakpoint| it.locations.iter().any(|location| location.ptx_line != 0);
                    numbers.retain(|&number| !self.breakpoints.get_mut(number).is_ok_and(|it| is_own(it)));
                }
                let breakpoint = self.breakpoints.count_hit(&numbers).map(Box::new);
                if let Some(breakpoint) = breakpoint {
                    return Ok(Some(Reason::Breakpoint { breakpoint, error }));
                }
                // One that is ignored may be just where a step has ended.
                self.end_pace(stop.thread, false)?;
            }
            Cause::Signal(name) if !self.session()?.is_dying => return Ok(Some(Reason::Signal(name))),
            Cause::Stepped => self.end_pace(stop.thread, true)?,
            Cause::Signal(_) | Cause::Paused => {}
        }
        Ok(None)
    }

    fn end_pace(&mut self, thread: ThreadNumber, has_ended: bool) -> Result<()> {
        let stride = self.host_run()?.stride.as_mut().filter(|stride| stride.thread == thread);
        stride.into_iter().flat_map(|stride| &mut stride.last).for_each(|last| last.1 = has_ended);
        Ok(())
    }

    /// Resumes the process, unless its stride has arrived.
    fn move_on(&mut self) -> Result<Option<(ThreadNumber, Reason)>> {
        self.lay_traps(None)?;
        if self.host_run()?.session.is_none() {
            return Ok(None);
        }
        let Some(mut stride) = self.host_run()?.stride.take() else {
            let session = self.session()?;
            return session.resume(session.process as u64, Pace::Continue).map(|()| None);
        };
        let frames = self.session()?.frames(stride.thread)?;
        let (depth, top) = (frames.len(), frames.first().cloned());
        let is_on_line = depth == stride.depth && top.as_ref().is_some_and(|top| top.source == stride.line);
        let pace = match (stride.motion, stride.last) {
            (Motion::Step, Some((Pace::Into, true)))
                if top.is_some_and(|top| top.source.is_some() && !self.is_launch_glue(&top)) =>
            {
                None
            }
            _ if depth > stride.depth => Some(Pace::Out),
            (Motion::Finish, _) | (_, Some((Pace::Over | Pace::Into, true))) => None,
            (motion, _) => is_on_line.then_some(if motion == Motion::Step { Pace::Into } else { Pace::Over }),
        };
        let Some(pace) = pace else {
            let is_finish = stride.motion == Motion::Finish;
            let returned =
                is_finish.then(|| self.session().ok()?.backend.returned(stride.thread).ok()?).flatten();
            let anchor = Ok(Anchor::Known(stride.thread));
            self.host_run()?.pause = Some(Pause { anchor, selected: None, returned });
            return Ok(Some((
                stride.thread,
                if is_finish { Reason::Finished(None) } else { Reason::Stepped },
            )));
        };
        self.session()?.resume(stride.thread, pace)?;
        stride.last = Some((pace, false));
        self.host_run()?.stride = Some(stride);
        Ok(None)
    }
}
