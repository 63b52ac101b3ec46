//! Queued work, and the rules for what must wait for what.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use check::Timeline;
use protocol::{ContextId, GateId, Order, Queue, QueueId, Tick};

use crate::tasks::{Holder, Task};

/// A command's place in the order of all commands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub tick: Tick,
    queue: QueueId,
    /// See [`Queues::request`].
    pub request: u64,
}

struct Backlog {
    context: ContextId,
    queue: Queue,
    /// Never empty. A task is `None` while it runs.
    commands: VecDeque<(Position, Option<Task>)>,
}

impl Backlog {
    fn head(&self) -> Position {
        self.commands[0].0
    }

    fn timeline(&self) -> Timeline {
        Timeline { context: self.context, queue: self.queue }
    }

    fn is_ordered_with(&self, context: ContextId, queue: Queue) -> bool {
        use Order::*;
        let implicit = matches!(
            (self.queue.order, queue.order),
            (Exclusive, Exclusive | Shared | Activity) | (Shared | Activity, Exclusive)
        );
        self.queue.id == queue.id || (implicit && self.context == context)
    }
}

/// Only queues with work in them are kept.
#[derive(Default)]
pub struct Queues {
    backlogs: BTreeMap<QueueId, Backlog>,
    /// The first command of each. A graph may have thousands of queues waiting.
    heads: BTreeSet<Position>,
    now: Tick,
    /// In a recording: the number of the request in hand, which the commands that it queues keep.
    pub request: u64,
}

impl Queues {
    /// Later than every command so far.
    pub fn now(&self) -> Tick {
        self.now
    }

    pub fn push(&mut self, context: ContextId, queue: Queue, task: Task) -> Position {
        let position = Position { tick: self.now, queue: queue.id, request: self.request };
        self.now.0 += 1;
        let backlog =
            self.backlogs.entry(queue.id).or_insert(Backlog { context, queue, commands: VecDeque::new() });
        backlog.commands.push_back((position, Some(task)));
        self.heads.insert(backlog.head());
        position
    }

    pub fn is_empty(&self) -> bool {
        self.backlogs.is_empty()
    }

    pub fn is_idle(&self) -> bool {
        self.backlogs.is_empty()
    }

    pub fn is_done(&self, position: Position) -> bool {
        self.backlogs.get(&position.queue).is_none_or(|backlog| backlog.head().tick > position.tick)
    }

    /// Whether a command put in this queue at `tick` would have nothing to wait for.
    pub fn is_turn_of(&self, context: ContextId, queue: Queue, tick: Tick) -> bool {
        match queue.order {
            Order::Independent | Order::Graph => self.is_queue_idle(queue.id, tick),
            _ => !self.before(tick).any(|backlog| backlog.is_ordered_with(context, queue)),
        }
    }

    pub fn is_queue_idle(&self, queue: QueueId, tick: Tick) -> bool {
        self.backlogs.get(&queue).is_none_or(|backlog| backlog.head().tick >= tick)
    }

    pub fn is_context_idle(&self, context: ContextId, tick: Tick) -> bool {
        !self.before(tick).any(|backlog| backlog.context == context)
    }

    /// The earliest command that isn't over, of those from some point on.
    pub fn first_where(&self, is_late: impl Fn(Position) -> bool) -> Option<Position> {
        let first = |Backlog { commands, .. }: &Backlog| {
            Some(commands.get(commands.partition_point(|command| !is_late(command.0)))?.0)
        };
        self.backlogs.values().filter_map(first).min()
    }

    pub fn head_of(&self, queue: QueueId) -> Option<Position> {
        self.backlogs.get(&queue).map(Backlog::head)
    }

    /// Whether some queue is at a command from this tick on.
    pub fn has_head_since(&self, tick: Tick) -> bool {
        self.heads.last().is_some_and(|head| head.tick >= tick)
    }

    fn before(&self, tick: Tick) -> impl Iterator<Item = &Backlog> {
        self.backlogs.values().filter(move |backlog| backlog.head().tick < tick)
    }

    /// The earliest first.
    fn ready(&self, since: Tick) -> impl Iterator<Item = &Backlog> {
        self.heads
            .range(Position { tick: since, queue: QueueId(0), request: 0 }..)
            .map(|head| &self.backlogs[&head.queue])
            .filter(|backlog| self.is_turn_of(backlog.context, backlog.queue, backlog.head().tick))
    }

    /// Takes out the earliest task, from `since` on, whose turn has come. [`Queues::settle`] must follow.
    pub fn take_next(&mut self, since: Tick) -> Option<(Position, Timeline, Task)> {
        let queue = self.ready(since).next()?.queue.id;
        self.take_first(queue)
    }

    /// The same for a queue's first task, whether or not its turn has come.
    pub fn take_first(&mut self, queue: QueueId) -> Option<(Position, Timeline, Task)> {
        let backlog = self.backlogs.get_mut(&queue)?;
        Some((backlog.head(), backlog.timeline(), backlog.commands[0].1.take()?))
    }

    /// Puts back a task that isn't over, or moves on past it.
    pub fn settle(&mut self, position: Position, unfinished: Option<Task>) {
        let Some(backlog) = self.backlogs.get_mut(&position.queue) else { return };
        if unfinished.is_some() {
            return backlog.commands[0].1 = unfinished;
        }
        self.heads.remove(&position);
        if backlog.commands.len() > 1 {
            backlog.commands.pop_front();
            self.heads.insert(backlog.head());
        } else {
            self.backlogs.remove(&position.queue);
        }
    }

    /// The gates that their queues have reached, the earliest first.
    pub fn gates(&self) -> impl Iterator<Item = (Position, Timeline, GateId, Holder)> {
        self.ready(Tick::default()).filter_map(|backlog| match backlog.commands[0].1 {
            Some(Task::Gate(gate, holder)) => Some((backlog.head(), backlog.timeline(), gate, holder)),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether work in a queue of the second order waits for earlier work in another of the first.
    fn waits(first: Order, second: Order, context: u64) -> bool {
        let mut queues = Queues::default();
        queues.push(
            ContextId(1),
            Queue { id: QueueId(1), order: first },
            Task::Gate(GateId(1), Holder::Callback),
        );
        !queues.is_turn_of(ContextId(context), Queue { id: QueueId(2), order: second }, queues.now())
    }

    /// CUDA runtime API, "Stream synchronization behavior".
    #[test]
    fn only_the_exclusive_queue_orders_others() {
        use Order::*;
        assert!(waits(Exclusive, Shared, 1) && waits(Shared, Exclusive, 1));
        assert!(
            !waits(Shared, Shared, 1)
                && !waits(Exclusive, Independent, 1)
                && !waits(Independent, Exclusive, 1)
        );
        assert!(!waits(Exclusive, Shared, 2) && !waits(Exclusive, Exclusive, 2));
    }
}
