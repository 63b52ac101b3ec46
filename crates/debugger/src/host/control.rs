//! Stops, resumes and steps host code, in turn with kernels.
//!
//! Once attached, the process is paused at every stop, and resumes only when no launch is lent to us.

use std::time::Duration;

use device::HostThread;
use protocol::Notice;

use super::backend::{Cause, MAX_FRAMES, Pace, Stop, ThreadNumber};
use super::binaries::code_of;
use super::script::script_frames;
use super::session::Session;
use super::stack::is_in_shim;
use super::state::{Anchor, Host, Pause, StepPlan};
use super::{HostInspector, NO_HOST_LINES, Notification};
use crate::breakpoints::Breakpoints;
use crate::{Breakpoint, Error, Event, Inspector, Motion, Reason, Result};

/// Moves the host during a run.
pub(crate) struct HostControl<'a> {
    pub host: &'a mut Host,
    pub breakpoints: &'a mut Breakpoints,
    pub device: Inspector<'a>,
    /// What the user is to be told.
    pub notes: Vec<String>,
}

/// What has come of letting the host run.
pub(crate) enum Tended {
    Running,
    Stopped(Reason),
    /// The host debugger has failed, and a note says so.
    Lost,
}

impl HostControl<'_> {
    /// Says once why host code isn't stopping.
    fn warn(&mut self, error: &Error) {
        if self.host.run.as_mut().is_some_and(|run| !std::mem::replace(&mut run.has_warned, true)) {
            self.notes.push(error.to_string());
        }
    }

    /// Attaches to the first of these processes that has a breakpoint's code, if none is attached to.
    fn lay_traps(&mut self, only: Option<i32>) -> Result<()> {
        let (traps, files) = self.host.traps(self.breakpoints);
        let run = self.host.run()?;
        run.bury();
        if run.session.is_none() && run.refusal.is_none() && !traps.is_empty() {
            let has_code = |&process: &i32| code_of(process).iter().any(|(_, path)| files.contains(path));
            let wanted =
                only.map_or_else(|| run.processes().find(has_code), |only| Some(only).filter(has_code));
            if let Some(Err(error)) = wanted.map(|process| self.host.attach(process).map(drop)) {
                self.warn(&error);
            }
        }
        self.host.run()?.session.as_mut().map_or(Ok(()), |session| session.set_traps(traps))
    }

    /// Without its host debugger a process would run into the breakpoints that are left in it.
    fn guard(&mut self, result: Result<()>) {
        if let (Err(error), Some(run)) = (result, &mut self.host.run) {
            (run.session, run.plan) = (None, None);
            self.notes.push(format!("{error} So the process has been killed."));
        }
    }

    pub(crate) fn hear(&mut self, notification: Notification) {
        let (process, Some(run)) = (notification.process, &mut self.host.run) else { return };
        match (notification.notice, &mut run.session) {
            (Notice::Loaded, _) => {
                if !run.processes.contains(&process) {
                    run.processes.push(process);
                }
                self.host.place_pending(self.device.code, self.breakpoints, process);
                let laid = self.lay_traps(Some(process));
                self.guard(laid);
            }
            (Notice::Guarding(true), _) => _ = run.guarding.insert(process),
            (Notice::Guarding(false), _) => _ = run.guarding.remove(&process),
            (Notice::Crashing { .. }, Some(session)) if session.process == process => {
                (session.is_dying, run.plan) = (true, None);
            }
            // The crash of a tool that the program runs is the program's business.
            (Notice::Crashing { uses_device }, _)
                if uses_device || run.processes.first() == Some(&process) =>
            {
                if let Err(error) = self.host.attach(process).map(drop) {
                    self.warn(&error);
                }
            }
            (Notice::Crashing { .. }, _) => {}
        }
    }

    /// Whether the motion is the host's to make. Any lent launch first runs to its end.
    pub(crate) fn resume(&mut self, motion: Motion, has_place: bool) -> Result<bool> {
        let selected = self.host.selected_frame(self.device.focus().is_some());
        let is_in_kernel = selected.is_none();
        let leaves_kernel = is_in_kernel
            && motion == Motion::Finish
            && self
                .device
                .frames()
                .get(self.device.selected_frame())
                .is_some_and(|frame| frame.launch.is_some())
            && script_frames(self.device).is_none();
        let is_hosts =
            motion != Motion::Continue && self.host.is_debugged() && (!is_in_kernel || leaves_kernel);
        if is_hosts && (has_place || !matches!(motion, Motion::Next | Motion::Step | Motion::Finish)) {
            return Err(Error::new(
                "In host code only \"next\", \"step\", \"finish\" and \"continue\" move.",
            ));
        }
        let plan = match selected {
            Some(index) if is_hosts => {
                Some(self.plan_in(index + usize::from(motion == Motion::Finish), motion)?)
            }
            None if is_hosts => Some(self.plan_in(0, motion)?),
            _ => None,
        };
        let Some(run) = &mut self.host.run else { return Ok(false) };
        run.was_entered &= !is_hosts && motion != Motion::Continue;
        run.plan = plan;
        let laid = self.lay_traps(None);
        self.guard(laid);
        Ok(is_hosts)
    }

    fn plan_in(&mut self, index: usize, motion: Motion) -> Result<StepPlan> {
        if script_frames(self.device).is_some() {
            return Err(Error::new(super::script::NO_SCRIPT_VARIABLES));
        }
        let (at, all) = self.host.stack(self.device.code)?;
        let frames = HostInspector { host: self.host, device: self.device }.frames()?;
        let frames = if motion == Motion::Finish { &all } else { &frames };
        // As in GDB, a step first leaves the functions that have no lines.
        let has_lines = |&index: &usize| motion == Motion::Finish || frames[index].source.is_some();
        let why = if index < frames.len() { Error::new(NO_HOST_LINES) } else { Error::OutermostFrame };
        let index = (index..frames.len()).find(has_lines).ok_or(why)?;
        let frame = &frames[index];
        if at.frame + all.len() == MAX_FRAMES {
            return Err(Error::new(format!(
                "Host code can't be stepped more than {MAX_FRAMES} frames deep."
            )));
        }
        Ok(StepPlan {
            motion,
            thread: at.thread,
            depth: all.len() - index,
            line: frame.source.clone(),
            last: None,
        })
    }

    /// Keeps the host in step with what [`crate::Debugger::wait`] is about to tell.
    pub(crate) fn follow(&mut self, event: &Event) {
        let launch = self
            .device
            .loan
            .filter(|_| self.device.focus().is_some())
            .map(|loan| (loan.caller, loan.grid.launch().id));
        let Some(run) = &mut self.host.run else { return };
        match event {
            Event::Exited(_) => self.host.end(),
            Event::ThreadExited(_) if std::mem::take(&mut run.was_entered) => {
                let plan = self.plan_in(0, Motion::Next).ok();
                self.host.run.iter_mut().zip(plan).for_each(|(run, plan)| run.plan = Some(plan));
            }
            Event::Stopped(reason) => {
                let plan = run.plan.take();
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
                    _ => (plan.as_ref().map(|plan| Anchor::Known(plan.thread)))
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
                run.was_entered |= matches!(reason, Reason::Launched) && plan.is_some();
                let paused = run.session.as_mut().map_or(Ok(()), Session::pause);
                self.guard(paused);
            }
            _ => {}
        }
    }

    /// Lets the host run, or deals with its stop.
    pub(crate) fn tend(&mut self) -> Tended {
        match self.drive() {
            Ok(reason) => reason.map_or(Tended::Running, Tended::Stopped),
            Err(error) if self.host.session().is_ok_and(Session::is_usable) => {
                self.notes.push(error.to_string());
                Tended::Stopped(Reason::Stepped)
            }
            Err(error) => {
                self.guard(Err(error));
                Tended::Lost
            }
        }
    }

    fn drive(&mut self) -> Result<Option<Reason>> {
        let Some(run) = &mut self.host.run else { return Ok(None) };
        run.pause = None;
        self.lay_traps(None)?;
        while let Some(session) = &mut self.host.run()?.session {
            let (thread, reason) = match session.take_stop(Duration::ZERO)? {
                Some(stop) => (stop.thread, self.judge(stop)?),
                None if session.is_running => break,
                None => match self.move_on()? {
                    Some((thread, reason)) => (thread, Some(reason)),
                    None => continue,
                },
            };
            if let Some(reason) = reason {
                self.host.run()?.stopped_in = Some(thread);
                return Ok(Some(reason));
            }
        }
        Ok(None)
    }

    /// The reason to give for a stop, unless the program is to go on.
    fn judge(&mut self, stop: Stop) -> Result<Option<Reason>> {
        let run = self.host.run()?;
        let is_guarding = run.session.as_ref().is_some_and(|session| run.guarding.contains(&session.process));
        match stop.cause {
            Cause::Signal(name) if is_guarding && name == "SIGSEGV" => {}
            Cause::Exited => {
                let run = self.host.run()?;
                (run.session, run.plan) = (None, None);
            }
            Cause::Breakpoints(ids) => {
                let (mut numbers, error) = self.host.session()?.hit(&ids);
                if self.host.session()?.frames(stop.thread)?.first().is_some_and(is_in_shim) {
                    // The program's own copy of this runtime function has made the stop, and jumped here.
                    let is_own = |it: &Breakpoint| it.locations.iter().any(|location| location.ptx_line != 0);
                    numbers.retain(|&number| !self.breakpoints.get_mut(number).is_ok_and(|it| is_own(it)));
                }
                let breakpoint = self.breakpoints.count_hit(&numbers).map(Box::new);
                if let Some(breakpoint) = breakpoint {
                    return Ok(Some(Reason::Breakpoint { breakpoint, error, lanes: engine::Lanes::NONE }));
                }
                // One that is ignored may be just where a step has ended.
                self.end_pace(stop.thread, false)?;
            }
            Cause::Signal(name) if !self.host.session()?.is_dying => return Ok(Some(Reason::Signal(name))),
            Cause::Stepped => self.end_pace(stop.thread, true)?,
            Cause::Signal(_) | Cause::Paused => {}
        }
        Ok(None)
    }

    fn end_pace(&mut self, thread: ThreadNumber, has_ended: bool) -> Result<()> {
        let plan = self.host.run()?.plan.as_mut().filter(|plan| plan.thread == thread);
        plan.into_iter().flat_map(|plan| &mut plan.last).for_each(|last| last.1 = has_ended);
        Ok(())
    }

    /// Resumes the process, unless its step has arrived.
    fn move_on(&mut self) -> Result<Option<(ThreadNumber, Reason)>> {
        self.lay_traps(None)?;
        if self.host.run()?.session.is_none() {
            return Ok(None);
        }
        let Some(mut plan) = self.host.run()?.plan.take() else {
            let session = self.host.session()?;
            return session.resume(session.process as u64, Pace::Continue).map(|()| None);
        };
        let frames = self.host.session()?.frames(plan.thread)?;
        let (depth, top) = (frames.len(), frames.first().cloned());
        let is_on_line = depth == plan.depth && top.as_ref().is_some_and(|top| top.source == plan.line);
        let pace = match (plan.motion, plan.last) {
            (Motion::Step, Some((Pace::Into, true)))
                if top.is_some_and(|top| {
                    top.source.is_some() && !self.host.is_launch_glue(self.device.code, &top)
                }) =>
            {
                None
            }
            _ if depth > plan.depth => Some(Pace::Out),
            (Motion::Finish, _) | (_, Some((Pace::Over | Pace::Into, true))) => None,
            (motion, _) => is_on_line.then_some(if motion == Motion::Step { Pace::Into } else { Pace::Over }),
        };
        let Some(pace) = pace else {
            let is_finish = plan.motion == Motion::Finish;
            let returned =
                is_finish.then(|| self.host.session().ok()?.backend.returned(plan.thread).ok()?).flatten();
            let anchor = Ok(Anchor::Known(plan.thread));
            self.host.run()?.pause = Some(Pause { anchor, selected: None, returned });
            return Ok(Some((plan.thread, if is_finish { Reason::Finished(None) } else { Reason::Stepped })));
        };
        self.host.session()?.resume(plan.thread, pace)?;
        plan.last = Some((pace, false));
        self.host.run()?.plan = Some(plan);
        Ok(None)
    }
}
