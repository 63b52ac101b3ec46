//! Runs a launch backwards: for the reverse motions, and to find who wrote a value.

use std::sync::atomic::Ordering;

use engine::Space;

use super::Debugger;
use crate::backstepping::Backstepper;
use crate::backwards::{Found, ReversePlan};
use crate::breakpoints::Armed;
use crate::focus::Thread;
use crate::frame::modules_of;
use crate::launch::Runner;
use crate::link::Loan;
use crate::run::Crossing;
use crate::watchpoints::{Subject, Watcher, Watchers, watch_of};
use crate::writers::{in_block, in_global_memory};
use crate::{Error, Motion, Provenance, Reason, Result, WatchKind, Writer};

impl Debugger {
    /// Like [`Debugger::resume`], but the next [`Debugger::wait`] goes backwards: within the launch,
    /// unless it is a recording's.
    pub fn reverse(&mut self, motion: Motion) -> Result<()> {
        self.breakpoints.last_stop.clear();
        if self.reverse_from_host(motion)? {
            return Ok(());
        }
        let frames = self.inspector().frames();
        let run = self.run.as_mut().ok_or(Error::NotRunning)?;
        let (view, focus) =
            run.focused().ok_or_else(|| Error::new("Only a kernel that is stopped can be run backwards."))?;
        let frame = frames
            .get(if motion == Motion::Finish { focus.selected_frame } else { 0 })
            .ok_or(Error::NoFocus)?;
        if motion == Motion::Finish && frame.launch.is_some() {
            return Err(Error::OutermostFrame);
        }
        if matches!(motion, Motion::Next | Motion::Step)
            && frames.iter().all(|frame| frame.location.source.is_none())
        {
            return Err(Error::no_lines(view.is_in_wave()));
        }
        let stepper = (motion != Motion::Continue)
            .then(|| Backstepper::new(motion, &modules_of(view.program()), view.stack().len(), frame));
        let is_locked = self.locking.locks_backwards(stepper.is_some());
        run.reverse_plan = Some(ReversePlan { thread: focus.thread, stepper, is_locked });
        self.interrupt.store(false, Ordering::Relaxed);
        Ok(())
    }

    /// Makes a reverse motion, and stops.
    pub(super) fn go_back(&mut self, reverse_plan: ReversePlan) -> Result<()> {
        let (thread, is_stepping, is_locked) =
            (reverse_plan.thread, reverse_plan.stepper.is_some(), reverse_plan.is_locked);
        let motion = reverse_plan.stepper.as_ref().map_or(Motion::Continue, |stepper| stepper.motion);
        let (found, arrival, leaves_launch) = self.with_runner(|runner, _| {
            let (start, (moment, found)) = (runner.loan.grid.moment(), runner.search_back(reverse_plan)?);
            let Loan { grid, memory, .. } = runner.loan;
            let arrival = grid.seek(memory, moment)?;
            // The first motion that comes to forgotten history stops there, and says so.
            let is_at_gap = grid.has_forgotten() && grid.moment() != start;
            let leaves_launch = matches!(found, Found::NoHistory) && !is_at_gap && motion != Motion::Finish;
            Ok::<_, Error>((found, arrival, leaves_launch))
        })??;
        let run = self.run.as_mut().ok_or(Error::NotRunning)?;
        if let Some(replay) = self.replay.as_ref().filter(|replay| leaves_launch && replay.begun > 1) {
            run.crossing = Some(Crossing { until: replay.begun - 1, motion, thread });
            return Ok(());
        }
        if arrival.is_some() {
            (run.hits, run.outcome) = (Vec::new(), None);
            run.postponed.append(&mut run.findings);
        }
        let mover = arrival
            .zip(run.loan.as_ref())
            .map(|(it, loan)| Thread::in_warp(&loan.grid, it.block, it.warp, it.lanes.first()));
        let shown = if is_stepping || is_locked && run.view(thread).is_some() {
            Some(thread)
        } else {
            mover.or(Some(thread))
        };
        match found {
            Found::Arrived(level) => run.stop(Some(thread), Some(level), Reason::Stepped),
            Found::NoHistory => {
                let is_cut = run.loan.as_ref().is_some_and(|loan| loan.grid.has_forgotten());
                run.stop(shown, None, Reason::NoHistory { is_cut });
            }
            Found::Interrupted | Found::Assigned => run.stop(shown, None, Reason::Interrupted),
            Found::Hits(hits) => {
                run.hits = hits;
                self.report_hit();
            }
            Found::Alarm(alarm) => _ = self.report_alarms(vec![*alarm]),
        }
        // A hit that is to be ignored ends a step where it is, and nothing else.
        match self.run.as_mut().filter(|run| run.events.is_empty()) {
            Some(run) if is_stepping => run.stop(Some(thread), None, Reason::Stepped),
            Some(run) => run.reverse_plan = Some(ReversePlan { thread, stepper: None, is_locked }),
            None => {}
        }
        Ok(())
    }

    /// The last write to any byte of a value, as of the moment that the launch is at.
    pub fn who_wrote(&mut self, text: &str) -> Result<Provenance> {
        let (watch, value) = watch_of(self.inspector(), text, WatchKind::Write)?;
        let variables = self
            .inspector()
            .frames()
            .get(self.inspector().selected_frame())
            .map(|frame| self.inspector().variables(frame))
            .transpose()?;
        let is_argument =
            variables.flatten().into_iter().flatten().find(|variable| variable.name == text.trim());
        let is_argument = is_argument.is_some_and(|variable| variable.is_parameter);
        self.interrupt.store(false, Ordering::Relaxed);
        let run = self.run.as_mut().ok_or(Error::NoFocus)?;
        let is_parameter =
            |address| run.focused().is_some_and(|(view, _)| view.space_of(address) == Space::Param);
        let writer = match watch.subject {
            Subject::Memory(address) if is_parameter(address) => Writer::Caller,
            Subject::Memory(address) if watch.owner.is_none() => {
                return Ok(in_global_memory(
                    run.loan.as_ref().ok_or(Error::NoFocus)?,
                    address,
                    watch.ty.size(),
                    value,
                ));
            }
            _ if value.is_unavailable() => return Err(Error::new("value has been optimized out")),
            _ => {
                let (loan, armed) = (run.loan.as_mut().ok_or(Error::NoFocus)?, &Armed::default());
                let watchers = Watchers::new(vec![Watcher::of_every_write(watch.clone())], loan);
                let (history, seen, interrupt) = (&self.history, &mut run.seen, &self.interrupt);
                let runner = Runner {
                    loan,
                    armed,
                    history,
                    seen,
                    interrupt,
                    workers: &self.workers,
                    watchers,
                    locking: self.locking,
                    instructions: &mut run.instructions,
                };
                in_block(runner, &watch, &value, is_argument)?
            }
        };
        Ok(Provenance { writer, value, is_shared_with_host: false })
    }
}
