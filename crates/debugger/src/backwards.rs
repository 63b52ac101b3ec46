//! Runs a launch backwards. The engine can show any part of its past in forward order, so this takes
//! one part after another, notes what happened in it, and reads those notes from their end.

use std::sync::atomic::Ordering;

use debuginfo::DebugInfo;
use engine::{BlockState, CodeAddress, Lanes, Moment, Scope as Reach, WarpView};

use crate::backstepping::{Backstepper, Landing};
use crate::breakpoints::Hit;
use crate::focus::Thread;
use crate::frame::modules_of;
use crate::launch::Runner;
use crate::watchpoints::{Alarm, Subject, Touch, Watcher, users_location};
use crate::{Error, Motion, Result, Value};

/// A reverse motion that [`Debugger::wait`] has yet to make.
pub(crate) struct ReversePlan {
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
    Instruction(CodeAddress, usize),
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
    at: CodeAddress,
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
    reverse_plan: ReversePlan,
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
                    .reverse_plan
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
                        (Some((moment, Found::Hits(hits))), was_held && !self.reverse_plan.is_locked);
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
        let line =
            self.reverse_plan.stepper.as_ref().and_then(Backstepper::candidate).map(|(moment, _)| moment);
        let assigned =
            self.assignments.iter().filter_map(|assignment| Some(assignment.candidate.as_ref()?.0));
        self.found
            .as_ref()
            .is_some_and(|(found, _)| assigned.chain(line).all(|undecided| undecided <= *found))
    }
}

impl Runner<'_> {
    /// Finds the last reason to stop, and leaves the launch at some time before it.
    pub fn search_back(&mut self, reverse_plan: ReversePlan) -> Result<(Moment, Found)> {
        let kernel = self.loan.grid.kernel().clone();
        let modules = &modules_of(kernel.program());
        let (thread, is_stepping, is_locked) =
            (reverse_plan.thread, reverse_plan.stepper.is_some(), reverse_plan.is_locked);
        // An instruction is the whole wave's, whichever lanes it has.
        let motion = reverse_plan.stepper.as_ref().map(|stepper| stepper.motion);
        let is_waves = kernel.amd().is_some()
            && matches!(motion, Some(Motion::StepInstruction | Motion::NextInstruction));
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
        let traps = kernel.traps(|point| self.armed.triggers.contains(point));
        let assignments = self.watchers.all.iter().map(|_| Assignment::default()).collect();
        let mut search = Search { modules, reverse_plan, assignments, found: None, was_held: false };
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
                let own = if thread.is_in(warp) { warp.active() & thread.mask() } else { Lanes::NONE };
                if is_stepping && (!own.is_empty() || is_waves && thread.is_in(warp)) {
                    notes.push((moment, Note::Instruction(warp.at(), warp.depth())));
                }
                let lanes = if is_locked { own } else { warp.active() };
                let hits = if lanes.is_empty() {
                    Vec::new()
                } else {
                    armed.triggers.test(modules, warp, lanes, history)
                };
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
                return search.found.ok_or(Error::NoFocus);
            }
        }
        for index in 0..search.assignments.len() {
            let first = search.assignments[index].recede(modules, &mut self.watchers.all[index], None);
            search.offer(first.filter(|_| !self.loan.grid.has_forgotten()));
        }
        search.land(search.reverse_plan.stepper.as_ref().and_then(Backstepper::candidate));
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
