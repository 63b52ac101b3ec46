//! Starts, resumes and stops the program, and moves the focus.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use check::{Finding, Findings};
use engine::{BlockState, Dim3, Outcome, ThreadId, ThreadState, ThreadView};

use crate::breakpoints::Hit;
use crate::frame::{levels_at, modules_of};
use crate::launch::{Halt, Runner, Stride, Thread};
use crate::link::{Loan, Message};
use crate::stepping::Stepper;
use crate::{Breakpoint, Debugger, Error, Exit, Link, NO_LINES, Result, Value};

/// How soon an interrupt is noticed while no kernel runs.
const POLL: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Motion {
    Continue,
    /// To the next line, over calls.
    Next,
    /// To the next line, into calls.
    Step,
    /// Out of the selected frame.
    Finish,
}

/// What [`Debugger::wait`] has to tell. After all but `Stopped` and `Exited` the program still runs.
#[derive(Debug)]
pub enum Event {
    Stopped(Reason),
    Exited(Exit),
    /// The thread that was being stepped has exited, and the program goes on as after `continue`.
    ThreadExited(ThreadId),
    Note(String),
    /// warpstep can't run the program any further.
    Failure(String),
}

#[derive(Debug)]
pub enum Reason {
    /// `error` says why its condition could not be tested.
    Breakpoint {
        breakpoint: Box<Breakpoint>,
        error: Option<Error>,
    },
    Stepped,
    /// With the function's result, if it has one.
    Finished(Option<Value>),
    /// There is no focus if it is in a host call.
    Finding(Box<Finding>),
    /// There is no focus if no kernel was running.
    Interrupted,
}

/// The thread that commands apply to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Focus {
    /// The launch's `%gridid`.
    pub grid: u64,
    pub thread: ThreadId,
    pub grid_extent: Dim3,
    pub block_extent: Dim3,
    /// Within the block.
    pub warp: u32,
    pub lane: u32,
}

/// One run of the program.
pub(crate) struct Run {
    messages: Receiver<Message>,
    /// The launch that is stopped or running here.
    loan: Option<Box<Loan>>,
    /// What the device is to be told of it, once its findings have been shown.
    outcome: Option<Outcome>,
    /// Keeps a device waiting in a host call.
    host_call: Option<Sender<()>>,
    focus: Option<Focused>,
    /// With the launch that it is in.
    stride: Option<(LaunchKey, Motion, Stride)>,
    seen: Findings,
    /// Stops that came about together, and are told one by one.
    findings: VecDeque<(Option<Thread>, Finding)>,
    hits: Vec<Hit>,
    events: VecDeque<Event>,
}

/// The program's id and the launch's.
type LaunchKey = (u64, u64);

#[derive(Clone, Copy)]
pub(crate) struct Focused {
    launch: LaunchKey,
    thread: Thread,
    /// The deepest level of inlining that the thread has entered; `None` for all.
    pub level: Option<usize>,
    pub selected_frame: usize,
}

fn key_of(loan: &Loan) -> LaunchKey {
    (loan.grid.kernel().program().id(), loan.grid.launch().id)
}

impl Run {
    fn view(&self, thread: Thread) -> Option<ThreadView<'_>> {
        let loan = self.loan.as_ref()?;
        loan.grid
            .thread(&loan.memory, thread.block, thread.index)
            .filter(|view| view.state() != ThreadState::Exited)
    }

    pub fn focused(&self) -> Option<(ThreadView<'_>, Focused)> {
        let focus = self.focus.filter(|focus| self.loan.as_deref().map(key_of) == Some(focus.launch))?;
        Some((self.view(focus.thread)?, focus))
    }

    pub fn select_frame(&mut self, index: usize) {
        self.focus.iter_mut().for_each(|focus| focus.selected_frame = index);
    }

    fn focus_on(&mut self, thread: Option<Thread>, level: Option<usize>) {
        let launch = self.loan.as_deref().map(key_of);
        self.focus =
            launch.zip(thread).map(|(launch, thread)| Focused { launch, thread, level, selected_frame: 0 });
    }

    fn stop(&mut self, thread: Option<Thread>, level: Option<usize>, reason: Reason) {
        self.focus_on(thread, level);
        self.stride = None;
        self.events.push_back(Event::Stopped(reason));
    }

    fn absorb(&mut self, halt: &mut Halt) {
        self.findings.extend(halt.findings.drain(..).map(|(thread, finding)| (Some(thread), finding)));
        self.outcome = halt.outcome.take();
    }
}

fn not_running() -> Error {
    Error::new("The program is not being run.")
}

pub(crate) fn no_focus() -> Error {
    Error::new("Focus not set on any active CUDA kernel.")
}

impl Debugger {
    /// Begins a run, and gives up any earlier one. The caller starts the program, then calls [`Debugger::wait`].
    pub fn start(&mut self) -> Link {
        let (link, messages) = Link::new();
        self.breakpoints.start_run();
        self.programs.clear();
        self.interrupt.store(false, Ordering::Relaxed);
        self.run = Some(Run {
            messages,
            loan: None,
            outcome: None,
            host_call: None,
            focus: None,
            stride: None,
            seen: Findings::default(),
            findings: VecDeque::new(),
            hits: Vec::new(),
            events: VecDeque::new(),
        });
        link
    }

    /// Gives up the run, which ends its devices. The caller kills the program.
    pub fn abandon(&mut self) {
        self.run = None;
    }

    pub fn is_running(&self) -> bool {
        self.run.is_some()
    }

    /// Chooses what the next [`Debugger::wait`] does.
    pub fn resume(&mut self, motion: Motion) -> Result<()> {
        let frames = self.frames();
        let run = self.run.as_mut().ok_or_else(not_running)?;
        self.interrupt.store(false, Ordering::Relaxed);
        if motion == Motion::Continue {
            return Ok(());
        }
        let (view, focus) =
            run.focused().ok_or_else(|| Error::new("Host code can't be stepped. Use \"continue\"."))?;
        let frame = frames
            .get(if motion == Motion::Finish { focus.selected_frame } else { 0 })
            .ok_or_else(no_focus)?;
        if motion == Motion::Finish && frame.launch.is_some() {
            return Err(Error::new("\"finish\" not meaningful in the outermost frame."));
        }
        if motion != Motion::Finish && frames.iter().all(|frame| frame.location.source.is_none()) {
            return Err(Error::new(NO_LINES));
        }
        let program = view.program().clone();
        let modules = modules_of(&program);
        if motion == Motion::Step && frame.site.level + 1 < levels_at(&modules, frame.site.point).len() {
            run.stop(Some(focus.thread), Some(frame.site.level + 1), Reason::Stepped);
            return Ok(());
        }
        let stepper = Stepper::new(motion, &modules, &view.stack(), frame);
        let wants_result = motion == Motion::Finish && frame.site.level == 0;
        let stride = Stride::new(focus.thread, stepper, wants_result, &modules, &view);
        run.hits.retain(|hit| (hit.block, hit.warp) != (focus.thread.block, focus.thread.warp()));
        run.stride = Some((focus.launch, motion, stride));
        Ok(())
    }

    /// Runs the program until there is something to tell.
    pub fn wait(&mut self) -> Result<Event> {
        loop {
            let run = self.run.as_mut().ok_or_else(not_running)?;
            if let Some(event) = run.events.pop_front() {
                if let Event::Exited(_) = event {
                    self.run = None;
                }
                return Ok(event);
            }
            if let Some((thread, finding)) = run.findings.pop_front() {
                run.stop(thread, None, Reason::Finding(Box::new(finding)));
            } else if run.stride.is_none() && !run.hits.is_empty() {
                self.report_hit();
            } else if let Some(outcome) = run.outcome.take() {
                run.loan.take().into_iter().for_each(|loan| loan.give_back(outcome.clone()));
            } else if run.loan.is_some() {
                self.advance()?;
            } else {
                self.receive()?;
            }
        }
    }

    fn receive(&mut self) -> Result<()> {
        let run = self.run.as_mut().ok_or_else(not_running)?;
        run.host_call = None;
        match run.messages.recv_timeout(POLL) {
            Ok(Message::Launch(loan)) => {
                let program = loan.grid.kernel().program();
                if !self.programs.iter().any(|known| Arc::ptr_eq(known, program)) {
                    self.programs.push(program.clone());
                }
                run.loan = Some(loan);
            }
            Ok(Message::Findings(mut findings, release)) => {
                findings.retain(|finding| run.seen.add(finding.clone()));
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

    /// Calls `action` with the lent launch, ready to run.
    fn with_runner<T>(&mut self, action: impl FnOnce(&mut Runner, Option<&mut Stride>) -> T) -> Result<T> {
        let run = self.run.as_mut().ok_or_else(not_running)?;
        let loan = run.loan.as_mut().ok_or_else(no_focus)?;
        let armed = &self.breakpoints.arm(loan.grid.kernel().program())?;
        let stride =
            run.stride.as_mut().filter(|(launch, ..)| *launch == key_of(loan)).map(|(.., stride)| stride);
        let (history, seen, interrupt) = (&self.history, &mut run.seen, &self.interrupt);
        Ok(action(&mut Runner { loan, armed, history, seen, interrupt }, stride))
    }

    fn advance(&mut self) -> Result<()> {
        let (mut halt, stepped) = self.with_runner(|runner, stride| match stride {
            Some(stride) => (runner.step(stride), Some((stride.thread, stride.has_moved_others()))),
            None => (runner.run(), None),
        })?;
        let run = self.run.as_mut().ok_or_else(not_running)?;
        run.absorb(&mut halt);
        if stepped.is_some_and(|(_, has_moved_others)| has_moved_others) {
            run.hits.clear();
        }
        let is_finish = matches!(run.stride, Some((_, Motion::Finish, _)));
        let has_hit = !halt.hits.is_empty();
        run.hits.splice(..0, halt.hits);
        if let Some((thread, _)) = stepped.filter(|_| halt.thread_exited) {
            let launch = run.loan.as_ref().ok_or_else(no_focus)?.grid.launch();
            let (block, thread) =
                (launch.grid.point_at(thread.block), launch.block.point_at(thread.index.into()));
            run.events.push_back(Event::ThreadExited(ThreadId { block, thread }));
            run.stride = None;
        } else if has_hit || !run.findings.is_empty() {
            run.stride = None;
        } else if let Some(((thread, _), level)) = stepped.zip(halt.arrived) {
            let result = run.stride.take().and_then(|(.., stride)| stride.result);
            run.stop(
                Some(thread),
                Some(level),
                if is_finish { Reason::Finished(result) } else { Reason::Stepped },
            );
        } else if halt.interrupted {
            let found = self.with_runner(|runner, _| {
                stepped.map_or_else(|| runner.any_thread(), |(thread, _)| Ok(thread))
            })?;
            let run = self.run.as_mut().ok_or_else(not_running)?;
            run.outcome = found.clone().err();
            run.stop(found.ok(), None, Reason::Interrupted);
        }
        Ok(())
    }

    /// Tells of the first hit. The warps of its block that are at the same instruction share that stop.
    fn report_hit(&mut self) {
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
        let Some(first) = own.next() else { return };
        let thread = kept.unwrap_or(Thread::in_warp(first.block, first.warp, first.lanes));
        let reason = Reason::Breakpoint { breakpoint: Box::new(breakpoint), error: first.error.clone() };
        run.stop(Some(thread), Some(first.site.level), reason);
    }

    pub fn focus(&self) -> Option<Focus> {
        let (view, Focused { thread, .. }) = self.run.as_ref()?.focused()?;
        let launch = view.launch();
        Some(Focus {
            grid: launch.id,
            thread: view.id(),
            grid_extent: launch.grid,
            block_extent: launch.block,
            warp: thread.warp(),
            lane: thread.lane() as u32,
        })
    }

    /// Moves the focus within its launch. A block that has not started first runs to a breakpoint; if it
    /// makes a finding on the way, that is the result, and the focus is on the thread at fault.
    pub fn set_focus(&mut self, id: ThreadId) -> Result<Option<Finding>> {
        let unchanged = |why: String| Error::new(format!("{why} CUDA focus unchanged."));
        let Focus { grid_extent, block_extent, .. } = self.focus().ok_or_else(no_focus)?;
        for (what, point, extent) in [("grid", id.block, grid_extent), ("block", id.thread, block_extent)] {
            if point.x >= extent.x || point.y >= extent.y || point.z >= extent.z {
                return Err(unchanged(format!(
                    "Invalid coordinates: {point} is outside the {what}, of size {extent}."
                )));
            }
        }
        let thread =
            Thread { block: grid_extent.index_of(id.block), index: block_extent.index_of(id.thread) as u32 };
        let mut from = self.frames().first().map(|frame| frame.site);
        self.interrupt.store(false, Ordering::Relaxed);
        let can_run = self.run.as_ref().is_some_and(|run| run.outcome.is_none());
        let started = self.with_runner(|runner, _| {
            let is_new = can_run && runner.loan.grid.block_state(thread.block) == BlockState::NotStarted;
            is_new.then(|| runner.start_block(thread, from.map(|site| site.point)))
        })?;
        let run = self.run.as_mut().ok_or_else(not_running)?;
        if let Some(mut halt) = started {
            let first = (!halt.findings.is_empty()).then(|| halt.findings.remove(0));
            run.absorb(&mut halt);
            if let Some((culprit, finding)) = first {
                run.focus_on(Some(culprit), None);
                return Ok(Some(finding));
            }
            from = halt.hits.iter().find(|hit| hit.warp == thread.warp()).map(|hit| hit.site).or(from);
        }
        let Some(view) = run.view(thread) else {
            return Err(unchanged(format!("Thread {} of block {} has exited.", id.thread, id.block)));
        };
        let level = from.filter(|site| view.stack().first() == Some(&site.point)).map(|site| site.level);
        run.focus_on(Some(thread), level);
        Ok(None)
    }
}
