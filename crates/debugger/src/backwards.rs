//! Runs a launch backwards. The engine can show any part of its past in forward order, so this takes
//! one part after another, notes what happened in it, and reads those notes from their end.

use std::sync::atomic::Ordering;

use debuginfo::DebugInfo;
use engine::{BlockState, CodePoint, LaneMask, Moment, Scope as Reach, WarpView};

use crate::backstepping::{Backstepper, Landing};
use crate::breakpoints::Hit;
use crate::control::{no_focus, not_running};
use crate::crossing::Crossing;
use crate::frame::modules_of;
use crate::launch::{Runner, Thread};
use crate::link::Loan;
use crate::watchpoints::{Alarm, Subject, Touch, Watcher, users_location};
use crate::{Debugger, Error, Motion, NO_LINES, Reason, Result, Value};

/// A reverse motion that [`Debugger::wait`] has yet to make.
pub(crate) struct Retreat {
    pub thread: Thread,
    pub stepper: Option<Backstepper>,
    /// Whether other threads pass breakpoints.
    pub is_locked: bool,
}

/// Why going back has ended.
pub(crate) enum Found {
    Arrived(usize),
    Hits(Vec<Hit>),
    Alarm(Box<Alarm>),
    /// The user changed the variable of a watcher that takes every write.
    Assigned,
    NoHistory,
    Interrupted,
}

enum Note {
    /// The stepped thread was about to run this, with so many frames.
    Instruction(CodePoint, usize),
    /// With whether the warp had been held there.
    Hits(Vec<Hit>, bool),
    Alarm(Box<Alarm>),
    /// What the variable of the watcher at this index held before this instruction.
    Registers(usize, Box<Sample>),
    /// What it held when the thread came to rest, where the user may have changed it.
    Rest(usize, Value),
}

struct Sample {
    value: Option<Value>,
    at: CodePoint,
    thread: engine::ThreadId,
    /// The watchpoint's condition.
    verdict: Result<bool>,
}

/// A variable in registers has no value for a while before each assignment.
#[derive(Default)]
struct Assignment {
    /// The instruction that brought the present value about, unless the same one was there before it.
    candidate: Option<(Moment, Box<Sample>)>,
    /// The watchpoint's condition just after that.
    verdict: Option<Result<bool>>,
}

impl From<engine::Diverged> for Error {
    fn from(diverged: engine::Diverged) -> Error {
        Error::new(diverged.to_string())
    }
}

impl Assignment {
    /// Takes the variable's state one instruction further back. `None` is the start of its frame.
    fn recede(
        &mut self,
        modules: &[&DebugInfo],
        watcher: &mut Watcher,
        sample: Option<(Moment, Box<Sample>)>,
    ) -> Option<(Moment, Found)> {
        let (value, is_start) =
            (sample.as_ref().and_then(|(_, sample)| sample.value.clone()), sample.is_none());
        let verdict = sample.as_ref().map(|(_, sample)| sample.verdict.clone());
        if watcher.last.is_none()
            || value.as_ref().zip(watcher.last.as_ref()).is_some_and(|(a, b)| a.is_like(b))
        {
            (watcher.last, *self) = (value, Assignment { candidate: None, verdict });
            return None;
        }
        self.candidate = self.candidate.take().or(sample);
        if value.is_none() && !is_start {
            return None;
        }
        let Assignment { candidate, verdict } =
            std::mem::replace(self, Assignment { candidate: None, verdict });
        let ((moment, sample), later) = candidate.zip(std::mem::replace(&mut watcher.last, value.clone()))?;
        let verdict = Some(verdict.unwrap_or(sample.verdict)).filter(|verdict| *verdict != Ok(false))?;
        let earlier = value.unwrap_or_else(|| Value::unavailable(later.ty.clone()));
        let location = users_location(modules, &[sample.at]);
        let touch =
            Touch { error: verdict.err(), ..Touch::assignment(later, earlier, sample.thread, location) };
        let thread = watcher.watch.owner?.thread;
        Some((moment, Found::Alarm(Box::new(Alarm { number: watcher.number, thread, touch: Some(touch) }))))
    }
}

/// The state of one search, apart from the launch.
struct Search<'a> {
    modules: &'a [&'a DebugInfo],
    retreat: Retreat,
    assignments: Vec<Assignment>,
    /// The latest reason to stop so far, and for hits whether their warp had been held.
    found: Option<(Moment, Found)>,
    was_held: bool,
}

impl Search<'_> {
    fn offer(&mut self, offered: Option<(Moment, Found)>) {
        if let Some((moment, found)) =
            offered.filter(|(moment, _)| self.found.as_ref().is_none_or(|known| *moment > known.0))
        {
            (self.found, self.was_held) = (Some((moment, found)), false);
        }
    }

    fn land(&mut self, landing: Option<Landing>) {
        self.offer(landing.map(|(moment, level)| (moment, Found::Arrived(level))));
    }

    /// Reads one note, and tells whether the search is over.
    fn read(&mut self, watchers: &mut [Watcher], moment: Moment, note: Note) -> bool {
        match note {
            Note::Instruction(at, depth) => {
                let landing = self
                    .retreat
                    .stepper
                    .as_mut()
                    .and_then(|stepper| stepper.recede(self.modules, moment, at, depth));
                self.land(landing);
                if landing.is_some() {
                    return true;
                }
            }
            Note::Hits(hits, was_held) => {
                // Warps that were held at a breakpoint together share a stop, as they did then.
                let shares = |(_, found): &mut (Moment, Found)| {
                    matches!(found, Found::Hits(later) if (later[0].block, later[0].site) == (hits[0].block, hits[0].site)
                        && later[0].warp > hits[0].warp)
                };
                if self.was_held && self.found.take_if(shares).is_none() {
                    return true;
                } else if self.found.is_none() {
                    (self.found, self.was_held) =
                        (Some((moment, Found::Hits(hits))), was_held && !self.retreat.is_locked);
                }
            }
            Note::Alarm(alarm) => {
                if let Some(index) = watchers.iter().position(|watcher| watcher.number == alarm.number) {
                    let first = self.assignments[index].recede(self.modules, &mut watchers[index], None);
                    self.offer(first);
                }
                self.offer(Some((moment, Found::Alarm(alarm))));
            }
            Note::Rest(index, value) => {
                let watcher = &mut watchers[index];
                if self.assignments[index].candidate.is_none()
                    && watcher.last.take_if(|later| !later.is_like(&value)).is_some()
                {
                    watcher.last = Some(value);
                    self.offer((!watcher.needs_change).then_some((moment, Found::Assigned)));
                }
            }
            Note::Registers(index, sample) => {
                let change = self.assignments[index].recede(
                    self.modules,
                    &mut watchers[index],
                    Some((moment, sample)),
                );
                self.offer(change);
            }
        }
        !self.was_held && self.is_certain()
    }

    /// Whether nothing that is still undecided could turn out to be later than what has been found.
    fn is_certain(&self) -> bool {
        let line = self.retreat.stepper.as_ref().and_then(Backstepper::candidate).map(|(moment, _)| moment);
        let assigned =
            self.assignments.iter().filter_map(|assignment| Some(assignment.candidate.as_ref()?.0));
        self.found
            .as_ref()
            .is_some_and(|(found, _)| assigned.chain(line).all(|undecided| undecided <= *found))
    }
}

impl Runner<'_> {
    /// Finds the last reason to stop, and leaves the launch at some time before it.
    pub fn search_back(&mut self, retreat: Retreat) -> Result<(Moment, Found)> {
        let kernel = self.loan.grid.kernel().clone();
        let modules = &modules_of(kernel.program());
        let (thread, is_stepping, is_locked) = (retreat.thread, retreat.stepper.is_some(), retreat.is_locked);
        let mut watches = self.watchers.for_engine();
        watches.followed.extend(is_stepping.then_some((thread.block, thread.warp())));
        self.loan.grid.set_watches(watches);
        let scope =
            match self.watchers.all.iter().map(|watcher| watcher.watch.owner).collect::<Option<Vec<_>>>() {
                Some(owners)
                    if is_locked && owners.iter().all(|owner| owner.depth > 0 && owner.thread == thread) =>
                {
                    Reach::Warp { block: thread.block, warp: thread.warp() }
                }
                Some(owners)
                    if is_locked && owners.iter().all(|owner| owner.thread.block == thread.block) =>
                {
                    Reach::Block(thread.block)
                }
                _ => Reach::Grid,
            };
        // What is looked for is usually near, and seeing the past costs far more than running through it.
        let mut most = 1 << 10;
        let traps = kernel.traps(|point| self.armed.contains(point));
        let assignments = self.watchers.all.iter().map(|_| Assignment::default()).collect();
        let mut search = Search { modules, retreat, assignments, found: None, was_held: false };
        let (start, mut notes) = (self.loan.grid.moment(), Vec::new());
        while !(is_stepping || scope != Reach::Grid)
            || self.loan.grid.block_state(thread.block) != BlockState::NotStarted
        {
            if self.interrupt.load(Ordering::Relaxed) {
                return Ok(search.found.unwrap_or((
                    if is_stepping { start } else { self.loan.grid.moment() },
                    Found::Interrupted,
                )));
            }
            let (armed, history, watchers) = (self.armed, self.history, &self.watchers.all);
            let visit = &mut |warp: &WarpView| {
                note_watches(modules, watchers, warp, history, &mut notes);
                let Some(moment) = warp.moment() else { return };
                let own = warp.active() & LaneMask(u32::from(thread.is_in(warp)) << thread.lane());
                if is_stepping && !own.is_empty() {
                    notes.push((moment, Note::Instruction(warp.at(), warp.depth())));
                }
                let lanes = if is_locked { own } else { warp.active() };
                let hits =
                    if lanes.is_empty() { Vec::new() } else { armed.test(modules, warp, lanes, history) };
                notes.extend((!hits.is_empty()).then(|| (moment, Note::Hits(hits, warp.was_held()))));
            };
            most = (most * 4).min(1 << 32);
            if !self.loan.grid.rewind(&mut self.loan.memory, (scope, most), &traps, visit)? {
                break;
            }
            let is_over =
                notes.drain(..).rev().any(|(moment, note)| search.read(&mut self.watchers.all, moment, note));
            let may_share = search.was_held && self.loan.grid.is_inside_stretch();
            if is_over || search.is_certain() && !may_share {
                return search.found.ok_or_else(no_focus);
            }
        }
        for index in 0..search.assignments.len() {
            let first = search.assignments[index].recede(modules, &mut self.watchers.all[index], None);
            search.offer(first.filter(|_| !self.loan.grid.has_forgotten()));
        }
        search.land(search.retreat.stepper.as_ref().and_then(Backstepper::candidate));
        Ok(search
            .found
            .unwrap_or((if is_stepping { start } else { self.loan.grid.moment() }, Found::NoHistory)))
    }
}

fn note_watches(
    modules: &[&DebugInfo],
    watchers: &[Watcher],
    warp: &WarpView,
    history: &crate::History,
    notes: &mut Vec<(Moment, Note)>,
) {
    for touch in warp.touches() {
        let watcher = watchers.iter().find(|watcher| watcher.number == touch.id);
        let Some(mut alarm) = watcher.and_then(|watcher| watcher.judge(modules, warp, touch, history)) else {
            continue;
        };
        if let Some(Touch { old: Some(old), new, .. }) = &mut alarm.touch {
            std::mem::swap(old, new);
        }
        notes.push((touch.moment, Note::Alarm(Box::new(alarm))));
    }
    for (index, watcher) in watchers.iter().enumerate() {
        let Some(owner) = watcher.follows(warp) else { continue };
        let Some(moment) = warp.moment() else {
            let value = watcher.in_registers(modules, &warp.thread(owner.thread.lane()));
            notes.extend(value.map(|value| (Moment::default(), Note::Rest(index, value))));
            continue;
        };
        if warp.depth() < owner.depth {
            let alarm = Alarm { number: watcher.number, thread: owner.thread, touch: None };
            notes.push((moment, Note::Alarm(Box::new(alarm))));
        } else if warp.depth() == owner.depth && matches!(watcher.watch.subject, Subject::Registers { .. }) {
            let view = warp.thread(owner.thread.lane());
            let (value, verdict) =
                (watcher.in_registers(modules, &view), watcher.admits(modules, &view, history));
            notes.push((
                moment,
                Note::Registers(index, Box::new(Sample { value, at: warp.at(), thread: view.id(), verdict })),
            ));
        }
    }
}

impl Debugger {
    /// Whether the launch has been run backwards, and has not caught up with where it was.
    pub fn is_in_past(&self) -> bool {
        self.run.as_ref().and_then(|run| run.loan.as_ref()).is_some_and(|loan| loan.grid.is_in_past())
    }

    /// Fails in the past, which can't be changed.
    pub(crate) fn require_present(&self, what: &str) -> Result<()> {
        match self.is_in_past() {
            true => Err(Error::new(format!(
                "The kernel has been run backwards, and can't {what} in its past.\nGo forwards to where it was first."
            ))),
            false => Ok(()),
        }
    }

    /// Like [`Debugger::resume`], but the next [`Debugger::wait`] goes backwards: within the launch,
    /// unless it is a recording's.
    pub fn reverse(&mut self, motion: Motion) -> Result<()> {
        self.breakpoints.last_stop.clear();
        if self.reverse_from_host(motion)? {
            return Ok(());
        }
        let frames = self.frames();
        let run = self.run.as_mut().ok_or_else(not_running)?;
        let (view, focus) =
            run.focused().ok_or_else(|| Error::new("Only a kernel that is stopped can be run backwards."))?;
        let frame = frames
            .get(if motion == Motion::Finish { focus.selected_frame } else { 0 })
            .ok_or_else(no_focus)?;
        if motion == Motion::Finish && frame.launch.is_some() {
            return Err(Error::new("\"finish\" not meaningful in the outermost frame."));
        }
        if matches!(motion, Motion::Next | Motion::Step)
            && frames.iter().all(|frame| frame.location.source.is_none())
        {
            return Err(Error::new(NO_LINES));
        }
        let stepper = (motion != Motion::Continue)
            .then(|| Backstepper::new(motion, &modules_of(view.program()), view.stack().len(), frame));
        let is_locked = self.locking.locks_backwards(stepper.is_some());
        run.retreat = Some(Retreat { thread: focus.thread, stepper, is_locked });
        self.interrupt.store(false, Ordering::Relaxed);
        Ok(())
    }

    /// Makes a reverse motion, and stops.
    pub(crate) fn go_back(&mut self, retreat: Retreat) -> Result<()> {
        let (thread, is_stepping, is_locked) = (retreat.thread, retreat.stepper.is_some(), retreat.is_locked);
        let motion = retreat.stepper.as_ref().map_or(Motion::Continue, |stepper| stepper.motion);
        let (found, arrival, leaves_launch) = self.with_runner(|runner, _| {
            let (start, (moment, found)) = (runner.loan.grid.moment(), runner.search_back(retreat)?);
            let Loan { grid, memory, .. } = runner.loan;
            let arrival = grid.seek(memory, moment)?;
            // The first motion that comes to forgotten history stops there, and says so.
            let is_at_gap = grid.has_forgotten() && grid.moment() != start;
            let leaves_launch = matches!(found, Found::NoHistory) && !is_at_gap && motion != Motion::Finish;
            Ok::<_, Error>((found, arrival, leaves_launch))
        })??;
        let run = self.run.as_mut().ok_or_else(not_running)?;
        if let Some(replay) = self.replay.as_ref().filter(|replay| leaves_launch && replay.begun > 1) {
            run.crossing = Some(Crossing { until: replay.begun - 1, motion, thread });
            return Ok(());
        }
        if arrival.is_some() {
            (run.hits, run.outcome) = (Vec::new(), None);
            run.postponed.append(&mut run.findings);
        }
        let mover = arrival.map(|arrival| Thread::in_warp(arrival.block, arrival.warp, arrival.lanes));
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
            Some(run) => run.retreat = Some(Retreat { thread, stepper: None, is_locked }),
            None => {}
        }
        Ok(())
    }
}
