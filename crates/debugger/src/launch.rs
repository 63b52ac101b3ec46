//! Runs one launch until something stops it.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, PoisonError};

use check::{Finding, Findings};
use debuginfo::{DebugInfo, Target};
use engine::{
    Address, BlockState, CodeAddress, Fault, FaultKind, Helpers, Lanes, Outcome, Problem, Scope as Reach,
    ThreadState, ThreadView, Traps, WarpView, Workers,
};

use crate::breakpoints::{Armed, Hit};
use crate::focus::Thread;
use crate::frame::modules_of;
use crate::link::Loan;
use crate::scope::{Scope, function_at};
use crate::stepping::{Stepper, follows_barrier, is_return};
use crate::watchpoints::{Alarm, Watchers};
use crate::{SchedulerLocking, Value};

/// A `step`, `next` or `finish` in progress.
pub(crate) struct StepPlan {
    pub thread: Thread,
    stepper: Stepper,
    /// Where the thread started, until it has run an instruction.
    start: Option<CodeAddress>,
    /// Only the thread's warp runs, unless it has to wait for its block, or for the grid.
    reach: Reach,
    /// The block's other warps make the same step once they are through a barrier.
    followers: HashMap<u32, Stepper>,
    /// The depth of the frame whose result `finish` wants.
    returning: Option<usize>,
    pub result: Option<Value>,
}

/// Why a launch has stopped running. Several can hold at once.
#[derive(Default)]
pub(crate) struct Halt {
    /// In the order of their warps.
    pub hits: Vec<Hit>,
    pub alarms: Vec<Alarm>,
    /// The only warp that may run has exited, or waits for others.
    pub is_locked_out: bool,
    /// Those not seen before.
    pub findings: Vec<(Thread, Finding)>,
    /// The step has ended, at this level of inlining.
    pub arrived: Option<usize>,
    /// The step's thread has exited.
    pub thread_exited: bool,
    pub interrupted: bool,
    /// For the device: the launch is over, or waits for other work.
    pub outcome: Option<Outcome>,
}

/// What a launch runs under.
pub(crate) struct Runner<'a> {
    pub loan: &'a mut Loan,
    pub armed: &'a Armed,
    pub history: &'a crate::History,
    pub seen: &'a mut Findings,
    pub interrupt: &'a AtomicBool,
    pub workers: &'a Workers,
    pub watchers: Watchers,
    pub locking: SchedulerLocking,
    /// How many have run since the last stop, in earlier launches too.
    pub instructions: &'a mut u64,
}

/// Bad accesses that would certainly fold into an earlier finding. This spares describing each.
pub(crate) type KnownAccesses = HashSet<(Vec<CodeAddress>, Problem, Option<Address>)>;

impl StepPlan {
    pub fn new(
        thread: Thread,
        stepper: Stepper,
        wants_result: bool,
        modules: &[&DebugInfo],
        view: &ThreadView,
    ) -> StepPlan {
        let stack = view.stack();
        let mut plan = StepPlan {
            thread,
            start: stack.first().copied(),
            reach: Reach::Warp { block: thread.block, warp: thread.warp() },
            followers: HashMap::new(),
            returning: wants_result.then(|| stepper.depth()),
            result: None,
            stepper,
        };
        if let Some(at) = plan.start {
            plan.watch_return(modules, view, at, stack.len());
        }
        plan
    }

    /// Whether warps other than the thread's have been let go.
    pub fn has_moved_others(&self) -> bool {
        !matches!(self.reach, Reach::Warp { .. })
    }

    /// A result is in the callee's return parameter, which is gone once it has returned.
    fn watch_return(&mut self, modules: &[&DebugInfo], thread: &ThreadView, at: CodeAddress, depth: usize) {
        if self.returning != Some(depth) || !is_return(modules, at) {
            return;
        }
        let scope = Scope { modules, site: None, thread: Some((thread, 0)) };
        let slot = modules[at.module].module().functions()[at.function].result.as_ref();
        self.result = function_at(modules, at).and_then(|function| function.result_type().ok()?).map(|ty| {
            let in_registers = function_at(modules, at).and_then(debuginfo::Function::result_location);
            let value = match in_registers {
                Some(location) => Some(Value::stored(ty.clone(), location.evaluate(&scope), &scope)),
                None => slot.and_then(|slot| Some(Value::at(ty.clone(), scope.address_of(slot)?))),
            };
            value.and_then(|value| value.detached(&scope).ok()).unwrap_or_else(|| Value::unavailable(ty))
        });
    }

    fn follow(&mut self, modules: &[&DebugInfo], warp: &WarpView) -> bool {
        let stepper = match self.followers.entry(warp.warp()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(free) if follows_barrier(modules, warp.at()) => free.insert(self.stepper.clone()),
            Entry::Vacant(_) => return false,
        };
        let has_arrived = stepper.arrive(modules, warp.at(), warp.depth()).is_some();
        if has_arrived {
            self.followers.remove(&warp.warp());
        }
        has_arrived
    }
}

impl Runner<'_> {
    /// Runs the whole grid to a breakpoint or a new finding.
    pub fn run(&mut self) -> Halt {
        let kernel = self.loan.grid.kernel().clone();
        let modules = modules_of(kernel.program());
        let (armed, history) = (self.armed, self.history);
        let traps = kernel.traps(|point| armed.triggers.contains(point) || armed.logpoints.contains(point));
        let (mut halt, mut known) = (Halt::default(), KnownAccesses::new());
        // What prints or watches must see the blocks in order.
        let is_quiet = self.watchers.is_empty()
            && !kernel.traps(|point| armed.logpoints.contains(point)).0.contains(&true);
        let (triggers, found) = (&armed.triggers, Mutex::new(Vec::new()));
        let test = |warp: &WarpView| {
            let hits = triggers.test(&modules, warp, warp.active(), history);
            let lanes = lanes_of(&hits);
            if !lanes.is_empty() {
                found.lock().unwrap_or_else(PoisonError::into_inner).extend(hits);
            }
            lanes
        };
        let helpers = is_quiet.then_some(Helpers { workers: self.workers, test: &test });
        if !armed.names_registers {
            self.loan.grid.hurry(&traps, *self.instructions);
        }
        loop {
            let outcome = self.debug_with(Reach::Grid, &traps, helpers, test);
            let mut hits = std::mem::take(&mut *found.lock().unwrap_or_else(PoisonError::into_inner));
            // A block that ran ahead of its turn has been undone.
            hits.retain(|hit| self.loan.grid.block_state(hit.block) != BlockState::NotStarted);
            halt.add(hits);
            if self.settle(outcome, &mut halt, &mut known) {
                *self.instructions += self.loan.grid.slow_down();
                return halt;
            }
        }
    }

    /// Moves one thread. Other threads pass breakpoints meanwhile, so that the focus stays.
    pub fn step(&mut self, plan: &mut StepPlan) -> Halt {
        let kernel = self.loan.grid.kernel().clone();
        let modules = modules_of(kernel.program());
        let (armed, history, thread) = (self.armed, self.history, plan.thread);
        let traps = kernel.traps(|_| true);
        let (mut halt, mut known) = (Halt::default(), KnownAccesses::new());
        loop {
            let (reach, locking) = (plan.reach, self.locking);
            let outcome = self.debug(reach, &traps, |warp| {
                if !thread.is_in(warp) {
                    let stops = warp.block() == thread.block && plan.follow(&modules, warp);
                    let tested = if locking.lets_others_stop() { warp.active() } else { Lanes::NONE };
                    return if stops {
                        Lanes::ALL
                    } else {
                        halt.add(armed.triggers.test(&modules, warp, tested, history))
                    };
                }
                // An instruction is the whole wave's, whichever lanes it has.
                let is_waves = kernel.amd().is_some() && plan.stepper.is_by_instruction();
                if !is_waves && !warp.active().contains(thread.lane()) {
                    if warp.thread(thread.lane()).state() != ThreadState::Exited {
                        return Lanes::NONE;
                    }
                    halt.add(armed.triggers.test(&modules, warp, warp.active(), history));
                    return warp.active();
                }
                if plan.start.take() == Some(warp.at()) {
                    return Lanes::NONE;
                }
                plan.watch_return(&modules, &warp.thread(thread.lane()), warp.at(), warp.depth());
                halt.arrived = plan.stepper.arrive(&modules, warp.at(), warp.depth());
                let hit =
                    halt.add(armed.triggers.test(&modules, warp, thread.mask() & warp.active(), history));
                if halt.arrived.is_some() { thread.mask() } else { hit }
            });
            halt.thread_exited = self.has_exited(thread) && !matches!(outcome, Outcome::Failed(_));
            match (outcome, reach) {
                (Outcome::Finished | Outcome::Stalled, _) if halt.thread_exited => return halt,
                (Outcome::Stalled, _) if locking == SchedulerLocking::On => {
                    if self.is_waiting(thread) {
                        return Halt { is_locked_out: true, ..halt };
                    }
                }
                (Outcome::Stalled, Reach::Warp { .. }) => plan.reach = Reach::Block(thread.block),
                (Outcome::Stalled, Reach::Block(_)) => plan.reach = Reach::Grid,
                (outcome, _) => {
                    if self.settle(outcome, &mut halt, &mut known)
                        || halt.arrived.is_some()
                        || halt.thread_exited
                    {
                        return halt;
                    }
                }
            }
        }
    }

    /// Starts a thread's block and runs it to a breakpoint, or without any to `fallback`. Whatever
    /// happens, the thread stops before it exits, so that there is something to look at.
    pub fn start_block(&mut self, thread: Thread, fallback: Option<CodeAddress>) -> Halt {
        let kernel = self.loan.grid.kernel().clone();
        let modules = modules_of(kernel.program());
        let (armed, history) = (self.armed, self.history);
        let mut has_breakpoints = false;
        let traps = kernel.traps(|point| {
            has_breakpoints |= armed.triggers.contains(point);
            armed.triggers.contains(point)
                || armed.logpoints.contains(point)
                || Some(point) == fallback
                || is_return(&modules, point)
        });
        let mut halt = Halt::default();
        let outcome = self.debug(Reach::Block(thread.block), &traps, |warp| {
            let hit = halt.add(armed.triggers.test(&modules, warp, warp.active(), history));
            let is_last = thread.is_in(warp)
                && (kernel.amd().is_some() || warp.active().contains(thread.lane()))
                && warp.depth() == 1
                && is_return(&modules, warp.at());
            if is_last || (!has_breakpoints && Some(warp.at()) == fallback) { Lanes::ALL } else { hit }
        });
        if !matches!(outcome, Outcome::Finished | Outcome::Stalled) {
            self.settle(outcome, &mut halt, &mut KnownAccesses::new());
        }
        halt
    }

    /// A thread to show after an interrupt. If that came between two blocks, the next one is started.
    pub fn any_thread(&mut self) -> Result<Thread, Outcome> {
        loop {
            let Loan { grid, memory, .. } = &mut *self.loan;
            let count = grid.launch().block.count() as u32;
            let threads = grid
                .resident_blocks()
                .into_iter()
                .flat_map(|block| (0..count).map(move |index| (block, index)));
            let views = threads.filter_map(|(block, index)| grid.thread(memory, block, index));
            let live = views.filter(|view| view.state() != ThreadState::Exited);
            if let Some(view) =
                live.min_by_key(|view| (view.state() != ThreadState::Ready, !view.is_active()))
            {
                return Ok(Thread::of(&view));
            }
            let traps = grid.kernel().traps(|_| true);
            match grid.debug(
                memory,
                Reach::Grid,
                &traps,
                (&mut |_| Lanes::ALL, None),
                &AtomicBool::new(false),
            ) {
                Outcome::Stopped { .. } => {}
                outcome => return Err(outcome),
            }
        }
    }

    fn has_exited(&self, thread: Thread) -> bool {
        let Loan { grid, memory, .. } = &*self.loan;
        grid.block_state(thread.block) == BlockState::Finished
            || grid
                .thread(memory, thread.block, thread.index)
                .is_some_and(|view| view.state() == ThreadState::Exited)
    }

    pub fn debug(&mut self, reach: Reach, traps: &Traps, stop: impl FnMut(&WarpView) -> Lanes) -> Outcome {
        self.debug_with(reach, traps, None, stop)
    }

    fn debug_with(
        &mut self,
        reach: Reach,
        traps: &Traps,
        helpers: Option<Helpers>,
        mut stop: impl FnMut(&WarpView) -> Lanes,
    ) -> Outcome {
        if self.interrupt.load(std::sync::atomic::Ordering::Relaxed) {
            return Outcome::Interrupted;
        }
        self.loan.grid.set_watches(self.watchers.for_engine());
        let program = self.loan.grid.kernel().program().clone();
        let modules = modules_of(&program);
        let mut stop = |warp: &WarpView| {
            self.armed.logpoints.pass(warp, self.history);
            self.watchers.test(&modules, warp, self.history) | stop(warp)
        };
        self.loan.grid.debug(&mut self.loan.memory, reach, traps, (&mut stop, helpers), self.interrupt)
    }

    /// Adds an outcome to `halt`, and says whether that now has a reason to stop.
    pub fn settle(&mut self, outcome: Outcome, halt: &mut Halt, known: &mut KnownAccesses) -> bool {
        match outcome {
            Outcome::Stopped { block } => {
                for fault in self.loan.grid.held(block).into_iter().filter_map(|held| held.fault) {
                    self.note_fault(&fault, halt, known);
                }
            }
            Outcome::Interrupted => halt.interrupted = true,
            outcome => {
                if let Outcome::Failed(fault) = &outcome {
                    self.note_fault(fault, halt, known);
                }
                halt.outcome = Some(outcome);
            }
        }
        halt.hits.sort_by_key(|hit| (hit.block, hit.warp));
        halt.alarms.append(&mut self.watchers.alarms);
        !halt.hits.is_empty()
            || !halt.alarms.is_empty()
            || !halt.findings.is_empty()
            || halt.interrupted
            || halt.outcome.is_some()
    }

    fn note_fault(&mut self, fault: &Fault, halt: &mut Halt, known: &mut KnownAccesses) {
        if let FaultKind::Access { miss, .. } = &fault.kind
            && !known.insert((
                fault.stack.clone(),
                miss.problem,
                miss.object.as_ref().map(|object| object.base),
            ))
        {
            return;
        }
        if let Some(finding) = self.loan.describe(fault).filter(|finding| self.seen.is_new_stop(finding)) {
            let launch = self.loan.grid.launch();
            let (block, index) =
                (launch.grid.index_of(fault.thread.block), launch.block.index_of(fault.thread.thread));
            halt.findings.push((Thread::new(&self.loan.grid, block, index as u32), finding));
        }
    }
}

fn lanes_of(hits: &[Hit]) -> Lanes {
    hits.iter().fold(Lanes::NONE, |lanes, hit| lanes | hit.lanes)
}

impl Halt {
    /// Records hits, and gives all their lanes.
    pub fn add(&mut self, hits: Vec<Hit>) -> Lanes {
        let lanes = lanes_of(&hits);
        self.hits.extend(hits);
        lanes
    }
}
