//! Events: marks in a queue that other work can wait for, and that note the time.

use std::cell::OnceCell;
use std::rc::Rc;
use std::time::Instant;

use protocol::{EventId, Queue, Refusal, Reply, Work};

use crate::queues::{Position, Task};
use crate::server::{Answer, Caller, Server};

/// Set when the queue gets to the mark.
pub type Stamp = Rc<OnceCell<Reached>>;

pub struct Reached {
    pub time: Instant,
    /// Only while races are checked.
    pub moment: Option<check::Moment>,
}

/// An event's latest recording.
pub struct Mark {
    pub position: Position,
    pub stamp: Stamp,
}

impl Server<'_> {
    pub fn record(&mut self, caller: Caller, queue: Queue, event: EventId) -> Answer {
        let stamp = Stamp::default();
        let position = self.queues.push(caller.context, queue, Task::Record(Rc::clone(&stamp)));
        self.events.insert(event, Mark { position, stamp });
        Ok(Reply::Done)
    }

    /// An event that was never recorded holds nothing up.
    pub fn await_event(&mut self, caller: Caller, queue: Queue, event: EventId) -> Answer {
        if let Some(mark) = self.events.get(&event) {
            self.queues.push(caller.context, queue, Task::Await(Rc::clone(&mark.stamp)));
        }
        Ok(Reply::Done)
    }

    pub fn elapsed(&mut self, caller: Caller, from: EventId, to: EventId) -> Answer {
        let time = |event| -> Result<Instant, crate::server::Stop> {
            self.after(caller, Work::Event(event))?;
            Ok(self.events.get(&event).and_then(|mark| mark.stamp.get()).ok_or(Refusal::NotFound)?.time)
        };
        let (events, from, to) = ([from, to], time(from)?, time(to)?);
        events.into_iter().for_each(|event| self.note_wait(caller.context, Work::Event(event)));
        let [forward, back] = [to.saturating_duration_since(from), from.saturating_duration_since(to)];
        Ok(Reply::Nanoseconds(forward.as_nanos() as i64 - back.as_nanos() as i64))
    }
}
