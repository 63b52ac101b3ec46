//! A command's way from its call to the device.
//!
//! A command is sent at once, unless it depends on a user event that is not yet set: then it is held here.
//! One that moves bytes to or from the program's memory does so when it is sent.

use std::collections::BTreeSet;
use std::sync::Arc;

use atomic_refcell::AtomicRefCell;
use crossbeam_utils::atomic::AtomicCell;
use opencl_sys::*;
use protocol::{CallSite, EventId, QueueId, Reply, Request, Work};

use super::callbacks::callbacks;
use super::contexts::Context;
use super::events::Event;
use super::info::list;
use super::objects::Object;
use super::queues::Queue;
use super::runtime::{current_site, new_id, post, runtime, wait_until};
use super::status::{Result, Status, require};
use crate::ffi::{Handle, In, Out};
use crate::state::{self, expect_reply};

/// Where an action goes.
#[derive(Clone, Copy)]
pub struct Lane<'a> {
    pub context: &'a Context,
    pub queue: protocol::Queue,
}

pub type Action = Box<dyn FnOnce(Lane) -> Result + Send + Sync>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// A user event that is not yet set.
    Unset,
    Held,
    Sent,
    /// The host knows that it is over. A failure is negative.
    Over(Status),
}

/// The progress of a command or a user event.
pub struct Mark {
    pub context: Arc<Context>,
    pub lane: protocol::Queue,
    stage: AtomicCell<Stage>,
    /// The device's events before and after the command, where something needs them.
    start: Option<EventId>,
    end: Option<EventId>,
    /// On the host's clock: when it was queued, and when it was sent.
    times: AtomicCell<[u64; 2]>,
}

/// An event of the device, and a time on the host's clock just after it.
pub struct Epoch(EventId, u64);

impl Epoch {
    pub fn take(context: &Context) -> Epoch {
        let event = EventId(new_id());
        post(context.id, Request::Record { queue: context.lane, event });
        // In a context that has failed, no command will have times.
        let _ = context.ask(Request::Finish(Work::Event(event)));
        Epoch(event, nanoseconds())
    }
}

fn nanoseconds() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only writes `now`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec.cast_unsigned() * 1_000_000_000 + now.tv_nsec.cast_unsigned()
}

impl Mark {
    pub fn of_user(context: Arc<Context>) -> Mark {
        let (lane, stage) = (context.lane, AtomicCell::new(Stage::Unset));
        Mark { context, lane, stage, start: None, end: None, times: AtomicCell::default() }
    }

    pub fn set_by_user(&self, status: Status) -> Result {
        require(self.stage.load() == Stage::Unset, CL_INVALID_OPERATION)?;
        self.stage.store(Stage::Over(status));
        send_held();
        Ok(())
    }

    pub fn is_under_way(&self) -> bool {
        self.stage.load() == Stage::Sent
    }

    fn is_held(&self) -> bool {
        matches!(self.stage.load(), Stage::Unset | Stage::Held)
    }

    /// The execution status, without asking the device.
    pub fn known_status(&self) -> Status {
        match self.stage.load() {
            Stage::Held => CL_QUEUED,
            Stage::Unset | Stage::Sent => CL_SUBMITTED,
            Stage::Over(status) => status,
        }
    }

    fn work(&self) -> Work {
        self.end.map_or(Work::Queue(self.lane), Work::Event)
    }

    pub fn status(&self) -> Status {
        if self.is_under_way() {
            let answer = state::lock().request(self.context.id, Request::Query(self.work()));
            match answer {
                Ok(Reply::Pending(_)) => return CL_RUNNING,
                Ok(_) => self.stage.store(Stage::Over(CL_COMPLETE)),
                Err(refusal) => self.stage.store(Stage::Over(self.context.status_of(refusal))),
            }
        }
        self.known_status()
    }

    /// Gives the final status.
    pub fn wait(&self) -> Status {
        wait_until(|| !self.is_held());
        if self.is_under_way() {
            self.stage.store(Stage::Over(
                self.context.ask(Request::Finish(self.work())).err().unwrap_or(CL_COMPLETE),
            ));
        }
        self.known_status()
    }

    pub fn profile(&self, name: u32) -> Result<u64> {
        let (Some(start), Some(end), Some(&Epoch(from, time)), CL_COMPLETE) =
            (self.start, self.end, self.context.epoch.get(), self.status())
        else {
            return Err(CL_PROFILING_INFO_NOT_AVAILABLE);
        };
        let to = match name {
            CL_PROFILING_COMMAND_QUEUED => return Ok(self.times.load()[0]),
            CL_PROFILING_COMMAND_SUBMIT => return Ok(self.times.load()[1]),
            CL_PROFILING_COMMAND_START => start,
            CL_PROFILING_COMMAND_END | CL_PROFILING_COMMAND_COMPLETE => end,
            _ => return Err(CL_INVALID_VALUE),
        };
        let (_, reply) = self.context.ask(Request::Elapsed { from, to })?;
        Ok(time.saturating_add_signed(expect_reply!(reply, Reply::Nanoseconds(elapsed) => elapsed)))
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        self.start.into_iter().chain(self.end).for_each(|it| post(self.context.id, Request::ForgetEvent(it)));
    }
}

pub struct Command {
    mark: Arc<Mark>,
    waits: Vec<Arc<Mark>>,
    /// How many of those are from its wait list. The rest only order it, so their failure is not its own.
    listed: usize,
    action: Action,
    /// Only of one that was held.
    site: Option<CallSite>,
}

impl Command {
    fn is_doomed(&self) -> bool {
        self.waits[..self.listed].iter().any(|mark| mark.known_status() < 0)
    }

    fn must_wait(&self) -> bool {
        self.waits.iter().any(|mark| mark.is_held())
    }

    fn send(self) -> Result {
        let mark = &self.mark;
        if self.is_doomed() {
            mark.stage.store(Stage::Over(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST));
            return Ok(());
        }
        let (context, queue) = (&*mark.context, mark.lane);
        for event in self.waits.iter().filter(|other| other.is_under_way()).filter_map(|other| other.end) {
            post(context.id, Request::AwaitEvent { queue, event });
        }
        if let Some(event) = mark.start {
            mark.times.store([mark.times.load()[0], nanoseconds()]);
            post(context.id, Request::Record { queue, event });
        }
        *runtime().site.borrow_mut() = self.site;
        let result = (self.action)(Lane { context, queue });
        *runtime().site.borrow_mut() = None;
        mark.end.into_iter().for_each(|event| post(context.id, Request::Record { queue, event }));
        mark.stage.store(result.map_or_else(Stage::Over, |()| Stage::Sent));
        result
    }
}

/// Those that wait for a user event, directly or not, in the order of their calls.
fn held_commands() -> &'static AtomicRefCell<Vec<Command>> {
    runtime().part()
}

/// A command depends only on earlier ones, so one pass sends all that can go.
fn send_held() {
    let mut blocked: BTreeSet<QueueId> = BTreeSet::new();
    let held = std::mem::take(&mut *held_commands().borrow_mut());
    for command in held {
        let lane = command.mark.lane.id;
        if !command.is_doomed() && (blocked.contains(&lane) || command.must_wait()) {
            blocked.insert(lane);
            held_commands().borrow_mut().push(command);
        } else {
            // Its event tells of a failure.
            let _ = command.send();
        }
    }
    callbacks().wake();
}

/// The commands that are held in any of these queues of the device.
pub fn held_in(is_wanted: impl Fn(protocol::Queue) -> bool) -> Vec<Arc<Mark>> {
    let held = held_commands().borrow();
    held.iter().filter(|command| is_wanted(command.mark.lane)).map(|it| Arc::clone(&it.mark)).collect()
}

/// The arguments that every `clEnqueue` function has.
pub struct Entry<'a> {
    pub queue: Arc<Queue>,
    pub waits: Vec<Arc<Mark>>,
    listed: usize,
    event: Out<'a, Handle>,
    is_blocking: bool,
}

impl<'a> Entry<'a> {
    pub fn new(queue: Handle, count: u32, waits: In<Handle>, event: Out<'a, Handle>) -> Result<Self> {
        let queue = Queue::find(queue)?;
        let mark = |handle| {
            let event = Event::find(handle).map_err(|_| CL_INVALID_EVENT_WAIT_LIST)?;
            queue.context.is(&event.mark.context).map(|()| Arc::clone(&event.mark))
        };
        let waits =
            list(count, waits, CL_INVALID_EVENT_WAIT_LIST)?.into_iter().map(mark).collect::<Result<_>>()?;
        Ok(Entry { queue, waits, listed: count as usize, event, is_blocking: false })
    }

    pub fn blocking(self, flag: u32) -> Self {
        Entry { is_blocking: flag != CL_FALSE, ..self }
    }

    pub fn is_blocking(&self) -> bool {
        self.is_blocking
    }

    /// For a command that only takes its place in the order.
    pub fn submit_nothing(self, command_type: u32) -> Result<Arc<Mark>> {
        self.enqueue(command_type, Box::new(|_| Ok(())))
    }

    pub fn submit(
        self,
        command_type: u32,
        action: impl FnOnce(Lane) -> Result + Send + Sync + 'static,
    ) -> Result {
        self.enqueue(command_type, Box::new(action)).map(drop)
    }

    fn enqueue(self, command_type: u32, action: Action) -> Result<Arc<Mark>> {
        let Entry { queue, mut waits, listed, event, is_blocking } = self;
        let is_timed = !event.is_null() && queue.is_profiled();
        let mark = queue.place(&mut waits, |lane| Mark {
            context: Arc::clone(&queue.context),
            lane,
            stage: AtomicCell::new(Stage::Held),
            start: is_timed.then(|| EventId(new_id())),
            end: (!event.is_null() || queue.is_out_of_order()).then(|| EventId(new_id())),
            times: AtomicCell::new([if is_timed { nanoseconds() } else { 0 }; 2]),
        });
        let command = Command { mark: Arc::clone(&mark), waits, listed, action, site: None };
        let is_behind = held_commands().borrow().iter().rev().any(|other| other.mark.lane == mark.lane);
        if !command.is_doomed() && (is_behind || command.must_wait()) {
            let site = Some(current_site());
            held_commands().borrow_mut().push(Command { site, ..command });
        } else {
            command.send()?;
        }
        if is_blocking {
            let status = mark.wait();
            require(status == CL_COMPLETE, status)?;
        }
        if !event.is_null() {
            event.offer(Event::new(Some(queue), command_type, Arc::clone(&mark)).publish());
        }
        Ok(mark)
    }
}
