//! Resumes the program, and runs it until there is something to tell.

use std::sync::atomic::Ordering;
use std::sync::mpsc::RecvTimeoutError;

use engine::{BlockState, Outcome, ThreadId};

use super::{Debugger, LaunchStop, POLL};
use crate::breakpoints::{AT_LAUNCH, Hit};
use crate::focus::Thread;
use crate::frame::{levels_at, modules_of};
use crate::host::{Tended, code_of};
use crate::launch::{Runner, StepPlan};
use crate::link::{Loan, Message};
use crate::stepping::Stepper;
use crate::watchpoints::{Alarm, is_users};
use crate::{Breakpoint, Error, Event, LocationSpec, Motion, Reason, Result, SchedulerLocking};

impl Debugger {
    /// Chooses what the next [`Debugger::wait`] does. `place` is for [`Motion::Until`] and [`Motion::Advance`].
    /// An interrupt stays until [`Debugger::take_interrupt`].
    pub fn resume(&mut self, motion: Motion, place: Option<&LocationSpec>) -> Result<()> {
        self.breakpoints.last_stop.clear();
        self.run.as_ref().ok_or(Error::NotRunning)?;
        let is_hosts = self.control_host(|host| host.resume(motion, place.is_some()))?;
        let frames = self.inspector().frames();
        let run = self.run.as_mut().ok_or(Error::NotRunning)?;
        let locked = run.focused().filter(|_| self.locking == SchedulerLocking::On);
        run.locked = locked.map(|(_, focus)| (focus.launch, focus.thread));
        if motion == Motion::Continue || is_hosts {
            run.hits.retain(|_| run.locked.is_none());
            return Ok(());
        }
        let (view, focus) =
            run.focused().ok_or_else(|| Error::new("Host code can't be stepped. Use \"continue\"."))?;
        let frame = frames
            .get(if motion == Motion::Finish || place.is_some() { focus.selected_frame } else { 0 })
            .ok_or(Error::NoFocus)?;
        if motion == Motion::Finish && frame.launch.is_some() {
            return Err(Error::OutermostFrame);
        }
        let needs_lines = matches!(motion, Motion::Next | Motion::Step | Motion::Until) && place.is_none();
        if needs_lines && frames.iter().all(|frame| frame.location.source.is_none()) {
            return Err(Error::no_lines(view.is_in_wave()));
        }
        let program = view.program().clone();
        let modules = modules_of(&program);
        if motion == Motion::Step && frame.site.level + 1 < levels_at(&modules, frame.site.point).len() {
            run.stop(Some(focus.thread), Some(frame.site.level + 1), Reason::Stepped);
            return Ok(());
        }
        let mut stepper = Stepper::new(motion, &modules, &view.stack(), frame);
        if let Some(place) = place {
            stepper.goals = place.sites(&self.code.sources, &modules)?;
            stepper.goals.first().ok_or_else(|| Error::new(place.absence(&self.code.sources, &modules)))?;
        }
        let wants_result = motion == Motion::Finish && frame.site.level == 0;
        let plan = StepPlan::new(focus.thread, stepper, wants_result, &modules, &view);
        run.hits.retain(|hit| (hit.block, hit.warp) != (focus.thread.block, focus.thread.warp()));
        run.plan = Some((focus.launch, motion, plan));
        Ok(())
    }

    /// Runs the program until there is something to tell.
    pub fn wait(&mut self) -> Result<Event> {
        loop {
            let run = self.run.as_mut().ok_or(Error::NotRunning)?;
            if let Some(event) = run.events.pop_front() {
                if let Event::Exited(_) = event {
                    self.run = None;
                    self.replay.iter_mut().for_each(|replay| replay.has_ended = true);
                }
                self.control_host(|host| host.follow(&event));
                if matches!(event, Event::Stopped(_)) {
                    self.openmp().place_mapped_variables();
                }
                return Ok(event);
            }
            if !run.loan.as_ref().is_some_and(|loan| loan.grid.is_in_past()) {
                run.findings.append(&mut run.postponed);
            }
            if self.doorbell.answer() {
                return Ok(Event::Yielded);
            } else if let Some(crossing) = run.crossing.take() {
                self.cross(crossing)?;
            } else if let Some(reverse_plan) = run.reverse_plan.take() {
                self.go_back(reverse_plan)?;
            } else if let Some((thread, finding)) = run.findings.pop_front() {
                run.stop(thread, None, Reason::Finding(Box::new(finding)));
            } else if run.plan.is_none() && !run.hits.is_empty() {
                self.report_hit();
            } else if let Some(outcome) = run.outcome.take() {
                self.end_watchpoints(outcome != Outcome::Stalled);
                let loan = self.run.as_mut().and_then(|run| run.loan.take());
                loan.into_iter().for_each(|loan| loan.give_back(outcome.clone()));
            } else if run.loan.is_some() {
                self.advance()?;
            } else {
                self.receive()?;
            }
        }
    }

    fn receive(&mut self) -> Result<()> {
        let tended = self.control_host(|host| host.tend());
        let run = self.run.as_mut().ok_or(Error::NotRunning)?;
        match tended {
            Tended::Running => {}
            Tended::Stopped(reason) => {
                run.stop(None, None, reason);
                return Ok(());
            }
            Tended::Lost => return Ok(()),
        }
        run.host_call = None;
        match run.messages.recv_timeout(POLL) {
            Ok(Message::Launch(loan)) => {
                self.host.note_caller(loan.caller);
                let stops =
                    loan.is_new() && (self.launch_stop != LaunchStop::Never || self.host.steps_into(&loan));
                self.breakpoints.stop_in(stops.then(|| loan.grid.kernel().symbol()));
                if stops && self.launch_stop == LaunchStop::Next {
                    self.launch_stop = LaunchStop::Never;
                }
                self.accept(loan);
            }
            Ok(Message::Output(text)) => self.breakpoints.printer.iter().for_each(|print| print(&text)),
            Ok(Message::Host(Some(notification))) => self.control_host(|host| host.hear(notification)),
            Ok(Message::Host(None)) => {}
            Ok(Message::Findings(mut findings, caller, release)) => {
                self.host.note_caller(caller);
                findings.retain(|finding| run.seen.is_new_stop(finding));
                run.findings.extend(findings.into_iter().map(|finding| (None, finding)));
                run.host_call = Some(release);
            }
            Ok(Message::Note(note)) => run.events.push_back(Event::Note(note)),
            Ok(Message::Failure(failure)) => run.events.push_back(Event::Failure(failure)),
            Ok(Message::Exited(exit)) => run.events.push_back(Event::Exited(exit)),
            Err(RecvTimeoutError::Timeout) if self.interrupt.load(Ordering::Relaxed) => {
                run.stop(None, None, Reason::Interrupted);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                self.run = None;
                return Err(Error::new("The connection to the program was lost."));
            }
        }
        Ok(())
    }

    pub(super) fn accept(&mut self, loan: Box<Loan>) {
        let program = loan.grid.kernel().program();
        if self.code.add_program(program) {
            let files = || code_of(loan.process).into_iter().map(|(_, path)| path).collect();
            crate::openmp::attach_host_version(&modules_of(program), self.recording(), files);
        }
        self.replay.iter_mut().for_each(|replay| replay.begun += u64::from(loan.is_new()));
        if let Some(run) = &mut self.run {
            (run.process, run.loan) = (Some(loan.process), Some(loan));
        }
        if self.breakpoints.iter().any(|it| it.condition.is_some() || it.message.is_some()) {
            self.openmp().place_mapped_variables();
        }
    }

    /// Calls `action` with the lent launch, ready to run.
    pub(super) fn with_runner<T>(
        &mut self,
        action: impl FnOnce(&mut Runner, Option<&mut StepPlan>) -> T,
    ) -> Result<T> {
        let run = self.run.as_mut().ok_or(Error::NotRunning)?;
        let loan = run.loan.as_mut().ok_or(Error::NoFocus)?;
        let armed = &self.breakpoints.arm(&self.code.sources, loan.grid.kernel().program())?;
        let plan = run.plan.as_mut().filter(|(launch, ..)| *launch == loan.key()).map(|(.., plan)| plan);
        let (history, seen, interrupt) = (&self.history, &mut run.seen, &self.interrupt);
        let (watchers, locking) = (self.breakpoints.watchers(loan), self.locking);
        let (workers, instructions) = (&self.workers, &mut run.instructions);
        Ok(action(
            &mut Runner { loan, armed, history, seen, interrupt, workers, watchers, locking, instructions },
            plan,
        ))
    }

    fn advance(&mut self) -> Result<()> {
        self.doorbell.listen();
        let locked = self.run.as_ref().and_then(|run| run.locked);
        let ran = self.with_runner(|runner, plan| match plan {
            Some(plan) => (runner.step(plan), Some((plan.thread, plan.has_moved_others()))),
            None => match locked.filter(|(launch, _)| *launch == runner.loan.key()) {
                Some((_, thread)) => (runner.run_alone(thread), None),
                None => (runner.run(), None),
            },
        });
        let is_yielding = self.doorbell.stop_listening();
        let (mut halt, stepped) = ran?;
        halt.interrupted &= !is_yielding;
        if stepped.is_some() {
            halt.hits.retain(|hit| !self.breakpoints.ignores(hit.number));
        }
        self.end_watchpoints(false);
        let has_stopped = self.report_alarms(std::mem::take(&mut halt.alarms));
        let run = self.run.as_mut().ok_or(Error::NotRunning)?;
        run.absorb(&mut halt);
        if stepped.is_some_and(|(_, has_moved_others)| has_moved_others) {
            run.hits.clear();
        }
        let is_finish = matches!(run.plan, Some((_, Motion::Finish, _)));
        let has_hit = !halt.hits.is_empty();
        run.hits.splice(..0, halt.hits);
        if has_stopped {
            return Ok(());
        } else if halt.is_locked_out {
            return self.stop_locked_out();
        }
        if let Some((thread, _)) = stepped.filter(|_| halt.thread_exited) {
            let launch = run.loan.as_ref().ok_or(Error::NoFocus)?.grid.launch();
            let (block, thread) =
                (launch.grid.point_at(thread.block), launch.block.point_at(thread.index.into()));
            run.events.push_back(Event::ThreadExited(ThreadId { block, thread }));
            run.plan = None;
        } else if has_hit || !run.findings.is_empty() {
            run.plan = None;
        } else if let Some(((thread, _), level)) = stepped.zip(halt.arrived) {
            let result = run.plan.take().and_then(|(.., plan)| plan.result);
            run.stop(
                Some(thread),
                Some(level),
                if is_finish { Reason::Finished(result) } else { Reason::Stepped },
            );
        } else if halt.interrupted {
            let found = self.with_runner(|runner, _| {
                stepped.map_or_else(|| runner.any_thread(), |(thread, _)| Ok(thread))
            })?;
            let run = self.run.as_mut().ok_or(Error::NotRunning)?;
            run.outcome = found.clone().err();
            run.stop(found.ok(), None, Reason::Interrupted);
        }
        Ok(())
    }

    /// Tells of the first hit. The warps of its block that are at the same instruction share that stop.
    pub(super) fn report_hit(&mut self) {
        let Some(run) = &mut self.run else { return };
        let Some(place) = run.hits.first().map(|hit| (hit.block, hit.site.point)) else { return };
        let hits: Vec<Hit> = run.hits.extract_if(.., |hit| (hit.block, hit.site.point) == place).collect();
        let mut numbers: Vec<u32> = hits.iter().map(|hit| hit.number).collect();
        numbers.sort_unstable();
        numbers.dedup();
        let Some(breakpoint) = self.breakpoints.count_hit(&numbers) else { return };
        let mut own = hits.iter().filter(|hit| hit.number == breakpoint.number);
        // The user's choice of thread stands, unless a condition picks one.
        let kept = run.focused().map(|(_, focus)| focus.thread).filter(|thread| {
            own.clone().any(|hit| {
                !hit.is_conditional
                    && (hit.block, hit.warp) == (thread.block, thread.warp())
                    && hit.lanes.contains(thread.lane())
            })
        });
        let Some((first, loan)) = own.clone().next().zip(run.loan.as_ref()) else { return };
        let lane = first.lanes.lanes().next().unwrap_or(0);
        let thread = kept.unwrap_or(Thread::in_warp(&loan.grid, first.block, first.warp, lane));
        let lanes = own.find(|hit| hit.warp == thread.warp()).map_or(first.lanes, |hit| hit.lanes);
        let reason = match breakpoint.number {
            AT_LAUNCH => Reason::Launched,
            _ => Reason::Breakpoint { breakpoint: Box::new(breakpoint), error: first.error.clone(), lanes },
        };
        run.stop(Some(thread), Some(first.site.level), reason);
    }

    /// What kernels have printed and the program has yet to write. The caller now writes it instead.
    pub fn take_output(&mut self) -> Vec<u8> {
        let loan = self.run.as_mut().and_then(|run| run.loan.as_mut()).filter(|loan| loan.shares_output);
        loan.map(|loan| std::mem::take(&mut loan.grid.output().stdout)).unwrap_or_default()
    }

    /// Stops because the only warp that may run can't. If the launch is over, the program goes on.
    pub(super) fn stop_locked_out(&mut self) -> Result<()> {
        let run = self.run.as_mut().ok_or(Error::NotRunning)?;
        let waiting = run.focused().map(|(_, focus)| focus.thread);
        let found = self.with_runner(|runner, _| waiting.map_or_else(|| runner.any_thread(), Ok))?;
        let run = self.run.as_mut().ok_or(Error::NotRunning)?;
        match found {
            Ok(thread) => run.stop(Some(thread), None, Reason::LockedOut { has_exited: waiting.is_none() }),
            Err(outcome) => (run.outcome, run.plan) = (Some(outcome), None),
        }
        Ok(())
    }

    /// Stops for those of the alarms that count, and tells whether any does.
    pub(super) fn report_alarms(&mut self, alarms: Vec<Alarm>) -> bool {
        let (mut touches, mut ended, mut culprit) = (Vec::new(), Vec::new(), None);
        for Alarm { number, thread, touch } in alarms {
            match touch {
                Some(touch) => match self.breakpoints.count_hit(&[number]) {
                    Some(watchpoint) => touches.push((watchpoint, touch)),
                    None => continue,
                },
                None => ended.extend(self.breakpoints.remove(number).map(|()| number)),
            }
            culprit.get_or_insert(thread);
        }
        let Some(run) = self.run.as_mut().filter(|_| culprit.is_some()) else { return false };
        run.events.extend(ended.into_iter().map(Event::WatchpointEnded));
        run.stop(culprit, None, Reason::Watchpoints(touches));
        // So that a stop inside `atomicAdd` shows its caller.
        _ = self.select_frame(
            self.inspector().frames().iter().position(|frame| is_users(&frame.location)).unwrap_or(0),
        );
        true
    }

    /// Deletes the watchpoints on the memory of blocks that have finished.
    pub(super) fn end_watchpoints(&mut self, is_launch_over: bool) {
        let Some((events, loan)) =
            self.run.as_mut().and_then(|run| Some((&mut run.events, run.loan.as_ref()?)))
        else {
            return;
        };
        let has_ended = |breakpoint: &&Breakpoint| {
            breakpoint.watch.as_ref().and_then(|watch| watch.owner).is_some_and(|owner| {
                owner.launch == loan.key()
                    && (is_launch_over || loan.grid.block_state(owner.thread.block) == BlockState::Finished)
            })
        };
        let numbers: Vec<u32> = self.breakpoints.iter().filter(has_ended).map(|ended| ended.number).collect();
        for number in numbers {
            events.extend(self.breakpoints.remove(number).map(|()| Event::WatchpointEnded(number)));
        }
    }
}
