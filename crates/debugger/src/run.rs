//! The state of one run of the program.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender};

use check::{Finding, Findings};
use engine::{Outcome, ThreadView};

use crate::backwards::ReversePlan;
use crate::breakpoints::Hit;
use crate::focus::{Focused, Thread};
use crate::launch::{Halt, StepPlan};
use crate::link::{LaunchKey, Loan, Message};
use crate::{Event, Motion, Reason};

/// One run of the program.
pub(crate) struct Run {
    pub messages: Receiver<Message>,
    /// The launch that is stopped or running here.
    pub loan: Option<Box<Loan>>,
    /// The one that made the last launch.
    pub process: Option<i32>,
    /// What the device is to be told of it, once its findings have been shown.
    pub outcome: Option<Outcome>,
    /// Keeps a device waiting in a host call.
    pub host_call: Option<Sender<()>>,
    pub focus: Option<Focused>,
    /// With the launch that it is in.
    pub plan: Option<(LaunchKey, Motion, StepPlan)>,
    pub reverse_plan: Option<ReversePlan>,
    pub crossing: Option<Crossing>,
    /// The only thread whose warp may run.
    pub locked: Option<(LaunchKey, Thread)>,
    pub seen: Findings,
    /// Stops that came about together, and are told one by one.
    pub findings: VecDeque<(Option<Thread>, Finding)>,
    /// Findings that were still to be told when the launch was run backwards.
    pub postponed: VecDeque<(Option<Thread>, Finding)>,
    pub hits: Vec<Hit>,
    pub events: VecDeque<Event>,
    /// About how many have run since the last stop.
    pub instructions: u64,
}

impl Run {
    pub fn new(messages: Receiver<Message>) -> Run {
        Run {
            messages,
            loan: None,
            process: None,
            outcome: None,
            host_call: None,
            focus: None,
            plan: None,
            reverse_plan: None,
            crossing: None,
            locked: None,
            postponed: VecDeque::new(),
            seen: Findings::default(),
            findings: VecDeque::new(),
            hits: Vec::new(),
            events: VecDeque::new(),
            instructions: 0,
        }
    }

    pub fn view(&self, thread: Thread) -> Option<ThreadView<'_>> {
        thread.view(self.loan.as_ref()?)
    }

    pub fn focused(&self) -> Option<(ThreadView<'_>, Focused)> {
        self.focus?.view(self.loan.as_ref()?).zip(self.focus)
    }

    pub fn focused_loan(&mut self) -> Option<(&mut Loan, Thread)> {
        let thread = self.focused()?.1.thread;
        Some((self.loan.as_mut()?, thread))
    }

    pub fn select_frame(&mut self, index: usize) {
        self.focus.iter_mut().for_each(|focus| focus.selected_frame = index);
    }

    pub fn focus_on(&mut self, thread: Option<Thread>, level: Option<usize>) {
        let launch = self.loan.as_deref().map(Loan::key);
        self.focus =
            launch.zip(thread).map(|(launch, thread)| Focused { launch, thread, level, selected_frame: 0 });
    }

    pub fn stop(&mut self, thread: Option<Thread>, level: Option<usize>, reason: Reason) {
        self.focus_on(thread, level);
        (self.plan, self.instructions) = (None, 0);
        self.events.push_back(Event::Stopped(reason));
    }

    pub fn absorb(&mut self, halt: &mut Halt) {
        self.findings.extend(halt.findings.drain(..).map(|(thread, finding)| (Some(thread), finding)));
        self.outcome = halt.outcome.take();
    }
}

/// A reverse motion that goes on in the launches before `until`, which counts from 0.
pub(crate) struct Crossing {
    pub until: u64,
    pub motion: Motion,
    pub thread: Thread,
}
