//! Debugs a recording, in which going backwards crosses launches.
//!
//! Only the launch that is lent has a history. So an earlier one is reached by replaying from the start:
//! once to find the last launch that has a stop in it, and once more to the end of that launch.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::RecvTimeoutError;

use engine::Outcome;
use recording::{Ending, Recording};

use super::{Debugger, POLL};
use crate::backstepping::Backstepper;
use crate::backwards::ReversePlan;
use crate::breakpoints::Armed;
use crate::focus::Thread;
use crate::launch::Runner;
use crate::link::Message;
use crate::run::Crossing;
use crate::watchpoints::Watchers;
use crate::{Error, Exit, HostDebugger, Motion, Reason, Result};

pub(super) struct Replay {
    recording: Arc<Recording>,
    config: device::Config,
    /// How many launches have begun in this run.
    pub begun: u64,
    /// Whether the last run came to the recording's end.
    pub has_ended: bool,
    /// The user's choice, for when a program is loaded again.
    pub host_debugger: HostDebugger,
}

#[derive(Clone, Copy)]
enum Errand {
    Scout,
    /// To where this launch ends, or else first gives way.
    Reach {
        launch: u64,
        to_its_end: bool,
    },
}

enum Rerun {
    /// With the last launch that had a stop in it.
    Passed(Option<u64>),
    Reached,
    Interrupted,
}

impl Debugger {
    /// Debugs this in place of a program, or with `None` a program again. The engine must be in debug mode.
    pub fn set_recording(&mut self, recording: Option<(Arc<Recording>, device::Config)>) {
        let host_debugger = self.replay.take().map_or(self.host.choice, |old| old.host_debugger);
        self.host.choice = if recording.is_some() { HostDebugger::Absent } else { host_debugger };
        self.host.program = None;
        self.replay = recording.map(|(recording, config)| Replay {
            recording,
            config,
            begun: 0,
            has_ended: false,
            host_debugger,
        });
    }

    pub fn recording(&self) -> Option<Arc<Recording>> {
        self.replay.as_ref().map(|replay| replay.recording.clone())
    }

    /// [`Debugger::start`] for a recording. Giving up the run ends the replay.
    pub fn start_replay(&mut self) -> Result<()> {
        let link = self.start();
        let replay = self.replay.as_mut().ok_or(Error::NotRunning)?;
        (replay.begun, replay.has_ended) = (0, false);
        let (recording, config) = (replay.recording.clone(), replay.config.clone());
        let play = move || {
            let supervisor = &mut link.supervisor(0, true);
            let replay = |process| device::replay(&recording, process, 0..=u64::MAX, &config, supervisor);
            if recording.processes.iter().all(replay) {
                link.exited(match recording.ending {
                    Some(Ending::Exited(code)) => Exit::Code(code),
                    Some(Ending::Killed(signal)) => Exit::Signal(signal.into()),
                    None => Exit::Code(protocol::FAILURE_STATUS as u8),
                });
            }
        };
        let thread = std::thread::Builder::new().name("device".to_owned()).stack_size(device::STACK_BYTES);
        thread.spawn(play).map(drop).map_err(|error| Error::new(format!("Cannot start the replay: {error}.")))
    }

    /// Starts a reverse motion from a call of the host's or from the end, and says whether there was one.
    pub(super) fn reverse_from_host(&mut self, motion: Motion) -> Result<bool> {
        let is_between = self.run.as_ref().map(|run| run.focused().is_none());
        let Some(replay) = self.replay.as_ref().filter(|it| is_between.unwrap_or(it.has_ended)) else {
            return Ok(false);
        };
        let until = replay.begun;
        if until == 0 || motion == Motion::Finish {
            return Ok(false);
        } else if self.run.is_none() {
            self.start_replay()?;
        }
        let run = self.run.as_mut().ok_or(Error::NotRunning)?;
        run.crossing = Some(Crossing { until, motion, thread: Thread::FIRST });
        self.interrupt.store(false, Ordering::Relaxed);
        Ok(true)
    }

    /// Leaves the run at the end of an earlier launch, with the rest of the motion to be made in that.
    pub(super) fn cross(&mut self, Crossing { until, motion, thread }: Crossing) -> Result<()> {
        self.end_watchpoints(true);
        let told = std::mem::take(&mut self.run.as_mut().ok_or(Error::NotRunning)?.events);
        let hits: Vec<_> = self.breakpoints.iter().map(|it| (it.number, it.hits)).collect();
        let has_arrived = self.go_before(until, motion)?;
        for (number, count) in hits {
            self.breakpoints.get_mut(number).into_iter().for_each(|it| it.hits = count);
        }
        let run = self.run.as_mut().ok_or(Error::NotRunning)?;
        run.events = told;
        let Some(loan) = &mut run.loan else {
            run.stop(None, None, Reason::Interrupted);
            return Ok(());
        };
        loan.grid.take_output();
        // Otherwise the interrupt is still due, and stops the launch where it is.
        if has_arrived {
            let launch = loan.grid.launch();
            let exists = thread.block < launch.grid.count() && u64::from(thread.index) < launch.block.count();
            let Thread { block, index, .. } = if exists { thread } else { Thread::FIRST };
            let thread = Thread::new(&loan.grid, block, index);
            let stepper = (motion != Motion::Continue).then(|| Backstepper::from_end(motion));
            run.reverse_plan = Some(ReversePlan { thread, is_locked: stepper.is_some(), stepper });
        }
        Ok(())
    }

    /// False if it was interrupted.
    fn go_before(&mut self, until: u64, motion: Motion) -> Result<bool> {
        let launch = match motion {
            Motion::Continue if until == 1 || !self.breakpoints.iter().any(|it| it.is_enabled) => 0,
            Motion::Continue => match self.rerun(until, Errand::Scout)? {
                Rerun::Passed(last) => last.unwrap_or(0),
                _ => return Ok(false),
            },
            _ => until - 1,
        };
        for to_its_end in [true, false] {
            match self.rerun(launch + 1, Errand::Reach { launch, to_its_end })? {
                Rerun::Passed(_) => {}
                rerun => return Ok(matches!(rerun, Rerun::Reached)),
            }
        }
        self.abandon();
        Err(Error::new("The recording has gone another way, and doesn't reach that launch again."))
    }

    /// Replays the launches before `until` without a word.
    fn rerun(&mut self, until: u64, errand: Errand) -> Result<Rerun> {
        self.start_replay()?;
        let mut last = None;
        loop {
            let run = self.run.as_mut().ok_or(Error::NotRunning)?;
            match run.messages.recv_timeout(POLL) {
                Ok(Message::Launch(loan)) => {
                    self.accept(loan);
                    self.breakpoints.stop_in(None);
                }
                Ok(Message::Findings(findings, ..)) => {
                    findings.into_iter().for_each(|finding| _ = run.seen.add(finding));
                    continue;
                }
                Ok(Message::Exited(_)) | Err(RecvTimeoutError::Disconnected) => {
                    return Ok(Rerun::Passed(last));
                }
                _ if self.interrupt.load(Ordering::Relaxed) => return Ok(Rerun::Interrupted),
                _ => continue,
            }
            let current = self.replay.as_ref().map_or(0, |replay| replay.begun.saturating_sub(1));
            if current >= until {
                return Ok(Rerun::Passed(last));
            }
            let Some((outcome, has_stop)) = self.run_through(matches!(errand, Errand::Scout))? else {
                return Ok(Rerun::Interrupted);
            };
            last = has_stop.then_some(current).or(last);
            let run = self.run.as_mut().ok_or(Error::NotRunning)?;
            if let Errand::Reach { launch, to_its_end } = errand
                && launch == current
                && !(to_its_end && outcome == Outcome::Stalled)
            {
                run.outcome = Some(outcome);
                return Ok(Rerun::Reached);
            }
            run.loan.take().ok_or(Error::NoFocus)?.give_back(outcome);
        }
    }

    /// Runs the lent launch until its device must have it back, unless that is interrupted.
    /// If it `looks`, the result says whether it would have stopped on the way.
    fn run_through(&mut self, looks: bool) -> Result<Option<(Outcome, bool)>> {
        let run = self.run.as_mut().ok_or(Error::NotRunning)?;
        let (loan, unarmed) = (run.loan.as_mut().ok_or(Error::NoFocus)?, &Armed::default());
        let mut armed = self.breakpoints.arm(&self.code.sources, loan.grid.kernel().program())?;
        armed.logpoints = Default::default();
        let (history, seen, interrupt) = (&self.history, &mut run.seen, &self.interrupt);
        let (watchers, locking, mut has_stop) = (self.breakpoints.watchers(loan), self.locking, false);
        let mut runner = Runner {
            loan,
            armed: &armed,
            history,
            seen,
            interrupt,
            workers: &self.workers,
            watchers,
            locking,
            instructions: &mut run.instructions,
        };
        loop {
            if has_stop || !looks {
                (runner.armed, runner.watchers) = (unarmed, Watchers::default());
            }
            let halt = runner.run();
            has_stop |= !halt.hits.is_empty() || !halt.alarms.is_empty();
            if halt.interrupted || halt.outcome.is_some() {
                return Ok(halt.outcome.map(|outcome| (outcome, has_stop)));
            }
        }
    }
}
