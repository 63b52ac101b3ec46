//! Launching an executable graph: each step becomes a command in its queue.

use std::sync::Arc;

use protocol::{
    CallSite, ContextId, EventId, Extent, MemoryKind, Message, Placement, Queue, Region, Reply, Request,
    Tick, Transfer,
};

use super::executables::AUTO_FREE;
use crate::api::callback_thread::add_callback;
use crate::api::copies::{exchange_rows, region};
use crate::api::events::note_recorded;
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::Handle;
use crate::records::graph_memory::Allocation;
use crate::records::graphs::Executable;
use crate::records::operations::{Conditional, Operation, Task, WHILE};
use crate::records::plans::{Plan, Step};
use crate::state::{self, Locked, State, expect_reply};

/// A context, and a queue of it.
type Lane = (Handle, Queue);

fn message(task: &Task, context: Handle, request: Request) -> Message {
    Message { site: Some(CallSite::clone(&task.site)), ..Message::new(ContextId(context.0), request) }
}

fn record(state: &mut State, (context, queue): Lane, event: EventId) {
    state.post(context, Request::Record { queue, event });
}

fn await_event(state: &mut State, (context, queue): Lane, event: EventId) {
    state.post(context, Request::AwaitEvent { queue, event });
}

/// Whether all that a step needs is still there, and its allocation is not.
fn is_runnable(state: &State, step: &Step, flags: u64) -> bool {
    let context = step.task.context.map(|context| state.contexts.get(&context));
    match (&step.task.operation, context) {
        _ if !step.is_enabled => true,
        (_, Some(None)) => false,
        (Operation::Kernel(node), Some(Some(context))) => {
            let handle = state.registry.stubs.get(&node.function).unwrap_or(&node.function);
            context.kernels.get(handle).is_some_and(|kernel| kernel.id == node.launch.kernel)
        }
        (Operation::Wait(event) | Operation::Record(event), _) => state.events.contains_key(event),
        (Operation::Allocate(address), _) => {
            flags & AUTO_FREE != 0 || state.graphs.memory.allocations[address].live_in.is_none()
        }
        _ => true,
    }
}

/// A copy that involves ordinary memory and has to wait is made by the thread that runs host functions.
fn copy(
    state: &mut State,
    task: &Task,
    (context, queue): Lane,
    to: Region,
    from: Region,
    extent: Extent,
) -> Result {
    let transfer = Transfer { queue, to, extent, blocking: false };
    let mut message = message(task, context, Request::Copy { transfer, from });
    let reply = state.exchange(&message, &[])?;
    if !matches!(reply, Reply::Pending(_)) {
        return Ok(exchange_rows(state, context, reply, (to, from), extent)?);
    }
    // Its gate holds the queue by then, so it must wait for nothing.
    message.horizon = Some(Tick::default());
    let at_gate = move |_| {
        let mut state = state::lock();
        // A refusal comes with a finding, or from a context that has failed.
        let _ = state
            .exchange(&message, &[])
            .and_then(|it| exchange_rows(&mut state, context, it, (to, from), extent));
    };
    add_callback(state, context, queue, Box::new(at_gate))
}

fn queue_task(state: &mut State, task: &Task, lane: Lane) -> Result {
    let (context, queue) = lane;
    match task.operation {
        Operation::Kernel(ref node) => {
            let site = state.reports_errors().then(|| CallSite::clone(&task.site));
            state.post_from(
                site,
                context,
                Request::Launch(protocol::Launch { queue, ..node.launch.clone() }),
            );
        }
        Operation::Copy { .. } if !super::host_ends::check(state, task, context) => {}
        Operation::Copy { to, from, extent, .. } => copy(state, task, lane, to, from, extent)?,
        Operation::Fill { to, extent, ref pattern } => {
            let transfer = Transfer { queue, to, extent, blocking: false };
            state.exchange(
                &message(task, context, Request::Fill { transfer, pattern: pattern.clone() }),
                &[],
            )?;
        }
        Operation::Host { function, data } => {
            add_callback(
                state,
                context,
                queue,
                Box::new(move |failure| {
                    if failure.is_none() {
                        function(data)
                    }
                }),
            )?;
        }
        Operation::Wait(event) => await_event(state, lane, EventId(event.0)),
        Operation::Record(event) => {
            note_recorded(state, event);
            record(state, lane, EventId(event.0));
        }
        Operation::Allocate(address) => {
            let Allocation { device, grants, .. } = state.graphs.memory.allocations[&address];
            let request = Request::PlaceMemory(Placement::Fulfil { queue, address, device, grants });
            state.exchange(&message(task, context, request), &[])?;
            state.graphs.memory.note_live(address, context);
        }
        Operation::Free(address) => {
            let request = Request::FreeInOrder { queue, address, kind: MemoryKind::Device };
            state.exchange(&message(task, context, request), &[])?;
            state.note_freed(address);
        }
        Operation::Empty | Operation::Child(_) | Operation::Conditional(_) | Operation::Routine(_) => {}
    }
    Ok(())
}

/// A launch under way. A step that fails is left out, so that the rest of the graph keeps its order.
struct Launching {
    call: Call,
    first_error: Result,
}

impl Launching {
    /// The plan comes after what is in the outer queue, and before whatever goes there next.
    fn run(&mut self, mut state: Locked, plan: &Plan, outer: Lane) -> Locked {
        record(&mut state, outer, plan.start);
        // Steps that may go on after those that depend on them.
        let mut outlasting = Vec::new();
        for step in &plan.steps {
            let (queue, context) = plan.lanes[step.lane];
            let lane = (context.unwrap_or(outer.0), queue);
            if step.dependencies.is_empty() {
                await_event(&mut state, lane, plan.start);
            }
            for (&index, &trigger) in step.dependencies.iter().zip(&step.triggers) {
                let earlier = &plan.steps[index];
                let Some(end) = earlier.end.filter(|_| earlier.lane != step.lane) else { continue };
                let trigger =
                    if earlier.is_enabled && step.is_enabled { trigger } else { Default::default() };
                outlasting.extend((trigger.is_early() && !trigger.is_prerequisite()).then_some(index));
                state.post(lane.0, trigger.wait(queue, end));
            }
            match &step.task.operation {
                Operation::Child(_) => state = self.run(state, &step.bodies[0], lane),
                Operation::Conditional(conditional) => state = self.branch(state, step, conditional, lane),
                Operation::Routine(routine) if step.is_enabled => {
                    self.first_error =
                        self.first_error.and(routine.queue(state, lane, Some(&step.task.site)));
                    state = state::lock();
                }
                _ if step.is_enabled => {
                    self.first_error = self.first_error.and(queue_task(&mut state, &step.task, lane))
                }
                _ => {}
            }
            step.end.into_iter().for_each(|end| record(&mut state, lane, end));
        }
        plan.sinks
            .iter()
            .chain(&outlasting)
            .filter_map(|&sink| plan.steps[sink].end)
            .for_each(|end| await_event(&mut state, outer, end));
        state
    }

    fn branch(&mut self, mut state: Locked, step: &Step, conditional: &Conditional, lane: Lane) -> Locked {
        loop {
            let value;
            (state, value) = match self.read_condition(state, &step.task, conditional.address, lane) {
                Ok(read) => read,
                Err(error) => {
                    self.first_error = self.first_error.and(Err(error));
                    return state::lock();
                }
            };
            let Some(body) = step.bodies.get(conditional.chosen(value)) else { return state };
            state = self.run(state, body, lane);
            if conditional.kind != WHILE || self.first_error.is_err() {
                return state;
            }
        }
    }

    /// It waits for the queue's turn.
    fn read_condition(&self, state: Locked, task: &Task, address: u64, lane: Lane) -> Result<(Locked, u32)> {
        let ((context, queue), mut value) = (lane, 0_u32);
        let (to, from) = (
            region(Handle((&raw mut value).expose_provenance() as u64), 0, 0),
            region(Handle(address), 0, 0),
        );
        let transfer = Transfer { queue, to, extent: Extent::row(4), blocking: false };
        let (mut state, reply) =
            self.call.ask_with(state, message(task, context, Request::Copy { transfer, from }))?;
        expect_reply!(reply, Reply::TakeRows => ());
        exchange_rows(&mut state, context, Reply::TakeRows, (to, from), transfer.extent)?;
        Ok((state, value))
    }
}

api! {
    /// A launch comes after the same executable's earlier ones, in whichever stream.
    fn cudaGraphLaunch + ptsz | cuGraphLaunch + ptsz(call, executable: Handle, stream: Handle) {
        let (mut state, context, queue) = call.stream(stream)?;
        let &mut Executable { ref plan, flags, done, ref defaults, .. } = state.graphs.executable(executable)?;
        let (plan, defaults, lane) = (Arc::clone(plan), defaults.clone(), (context, queue));
        require(plan.every_step().into_iter().all(|step| is_runnable(&state, step, flags)))?;
        await_event(&mut state, lane, done);
        for (address, value) in defaults {
            let transfer = Transfer { queue, to: region(Handle(address), 0, 0), extent: Extent::row(4), blocking: false };
            (state, _) = call.ask(state, context, Request::Fill { transfer, pattern: value.to_ne_bytes().into() })?;
        }
        let mut launching = Launching { call, first_error: Ok(()) };
        let mut state = launching.run(state, &plan, lane);
        record(&mut state, lane, done);
        // A kernel's fault is told by a later call, as after any launch.
        state.is_error_explained = launching.first_error == Err(Error::InvalidValue);
        launching.first_error.or_else(|error| if state.context(context)?.failure.is_some() { Ok(()) } else { Err(error) })
    }
}
