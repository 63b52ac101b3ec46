//! Queues with their events and gates: whose turn it is, and whether a request must wait.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use protocol::{ContextId, EventId, GateId, Order, Queue, Tick, Work};

use crate::answer::{Caller, Stop};
use crate::queues::{Position, Queues};
use crate::tasks::{Holder, Reached, Stamp, Task, Until};

/// An event's latest recording.
struct Mark {
    position: Position,
    stamp: Stamp,
    /// If it fires before the end of the launch that it follows: whether as that starts.
    early: Option<bool>,
}

#[derive(Default)]
pub struct Schedule {
    pub queues: Queues,
    events: HashMap<EventId, Mark>,
    /// Earlier commands are over, or behind a gate that has yet to open.
    pub untried: Tick,
    /// When a request or a task last did some work.
    pub last_work: Option<Instant>,
}

impl Schedule {
    pub fn is_turn_of(&self, caller: Caller, queue: Queue) -> bool {
        self.queues.is_turn_of(caller.context, queue, caller.horizon)
    }

    /// Puts the request off unless the work is over.
    pub fn after(&self, caller: Caller, work: Work) -> Result<(), Stop> {
        let is_over = match work {
            Work::Context => self.queues.is_context_idle(caller.context, caller.horizon),
            Work::Queue(queue) if queue.order == Order::Exclusive => self.is_turn_of(caller, queue),
            Work::Queue(queue) => self.queues.is_queue_idle(queue.id, caller.horizon),
            Work::Event(event) => {
                self.events.get(&event).is_none_or(|mark| self.queues.is_done(mark.position))
            }
        };
        if is_over { Ok(()) } else { Err(caller.pending()) }
    }

    pub fn record(&mut self, context: ContextId, queue: Queue, event: EventId) {
        let stamp = Stamp::default();
        let position = self.queues.push(context, queue, Task::Record(Rc::clone(&stamp)));
        self.events.insert(event, Mark { position, stamp, early: None });
    }

    /// An event that was never recorded holds nothing up.
    pub fn await_event(&mut self, context: ContextId, queue: Queue, event: EventId, until: Until) {
        if let Some(mark) = self.events.get(&event) {
            self.queues.push(context, queue, Task::Await(Rc::clone(&mark.stamp), until));
        }
    }

    pub fn fire_early(&mut self, event: EventId, is_at_start: bool) {
        self.events.entry(event).and_modify(|mark| mark.early = Some(is_at_start));
    }

    /// What is over for a host that has waited for the event.
    pub fn fired(&self, event: EventId) -> Option<check::Moment> {
        let (Mark { early, .. }, Reached { moment, .. }) = (self.events.get(&event)?, self.reached(event)?);
        Some(early.map_or_else(|| moment.clone(), |is_at_start| moment.fired(is_at_start)))
    }

    pub fn forget_event(&mut self, event: EventId) {
        self.events.remove(&event);
    }

    /// When its queue got to the event's latest recording, if it has.
    pub fn reached(&self, event: EventId) -> Option<&Reached> {
        self.events.get(&event)?.stamp.get()
    }

    /// Holds the queue at a gate while a routine runs, so that nothing comes between its reads and its writes.
    /// Says whether its turn has come.
    pub fn hold(&mut self, caller: Caller, queue: Queue, gate: GateId) -> bool {
        let is_now = self.is_turn_of(caller, queue);
        let holder = if is_now { Holder::Caller } else { Holder::Routine };
        self.queues.push(caller.context, queue, Task::Gate(gate, holder));
        is_now
    }

    pub fn open_gate(&mut self, gate: GateId) {
        let reached = self.queues.gates().find(|&(_, _, reached, _)| reached == gate);
        if let Some((position, ..)) = reached {
            self.queues.settle(position, None);
            self.untried = self.untried.min(position.tick);
        }
    }
}

#[cfg(test)]
mod tests {
    use protocol::QueueId;

    use super::*;

    const QUEUE: Queue = Queue { id: QueueId(1), order: Order::Independent };

    fn caller(schedule: &Schedule) -> Caller {
        Caller { context: ContextId(1), site: None, horizon: schedule.queues.now() }
    }

    #[test]
    fn a_request_waits_only_for_work_before_its_horizon() {
        let mut schedule = Schedule::default();
        let early = caller(&schedule);
        assert!(schedule.hold(early, QUEUE, GateId(1)));
        let late = caller(&schedule);
        assert!(!schedule.hold(late, QUEUE, GateId(2)));
        let is_over = |schedule: &Schedule, caller| schedule.after(caller, Work::Queue(QUEUE)).is_ok();
        assert!(is_over(&schedule, early) && !is_over(&schedule, late));
        // The queue has yet to reach this one.
        schedule.open_gate(GateId(2));
        assert!(!is_over(&schedule, late));
        schedule.open_gate(GateId(1));
        assert!(is_over(&schedule, late) && !is_over(&schedule, caller(&schedule)));
    }

    #[test]
    fn only_a_recorded_event_holds_a_request_up() {
        let (mut schedule, event) = (Schedule::default(), EventId(1));
        let is_over = |schedule: &Schedule| schedule.after(caller(schedule), Work::Event(event)).is_ok();
        assert!(is_over(&schedule));
        schedule.record(ContextId(1), QUEUE, event);
        assert!(!is_over(&schedule) && schedule.reached(event).is_none());
        schedule.forget_event(event);
        assert!(is_over(&schedule));
    }
}
