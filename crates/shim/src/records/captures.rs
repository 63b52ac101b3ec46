//! The streams whose work goes into a graph, and which calls they forbid.

use std::cell::Cell;
use std::collections::BTreeMap;

use protocol::{Order, Queue, QueueId};
use rustix::thread::{Pid, gettid};

use super::operations::{Edge, Task};
use crate::errors::{Error, Result};
use crate::ffi::Handle;

// `CUstreamCaptureMode`
pub const GLOBAL: u32 = 0;

pub const RELAXED: u32 = 2;

thread_local! {
    pub static MODE: Cell<u32> = const { Cell::new(GLOBAL) };
}

pub struct Capture {
    pub graph: Handle,
    /// Whether the graph was made for it.
    pub owns_graph: bool,
    pub origin: QueueId,
    pub mode: u32,
    pub thread: Pid,
    pub is_spoilt: bool,
}

/// A stream in a capture.
pub struct Member {
    pub capture: Handle,
    pub context: Handle,
    pub order: Order,
    /// What its next node will depend on, and the data of those edges. Callers get pointers to both.
    pub tail: Vec<Handle>,
    pub data: Vec<u64>,
    /// The last node that it has added itself, if that is a kernel.
    pub last_kernel: Option<Handle>,
}

impl Member {
    pub fn edges(&self) -> Vec<Edge> {
        self.tail.iter().copied().zip(self.data.iter().copied()).collect()
    }

    pub fn follow(&mut self, edges: impl IntoIterator<Item = Edge>) {
        for (node, data) in edges {
            if !self.tail.contains(&node) {
                self.tail.push(node);
                self.data.push(data);
            }
        }
    }
}

#[derive(Default)]
pub struct Captures {
    pub all: BTreeMap<Handle, Capture>,
    pub members: BTreeMap<QueueId, Member>,
    /// The streams of [`draft`], with what each has been given.
    pub drafts: BTreeMap<QueueId, Option<Task>>,
    /// Events that were last recorded in a capture: that capture, and the nodes that they stand for.
    pub events: BTreeMap<Handle, (Handle, Vec<Edge>)>,
}

impl Captures {
    pub fn is_any_open(&self) -> bool {
        !self.all.is_empty()
    }

    /// Whether work for this queue must go to [`capture`].
    pub fn takes(&self, queue: Queue) -> bool {
        self.members.contains_key(&queue.id) || self.is_draft(queue)
    }

    pub fn is_draft(&self, queue: Queue) -> bool {
        self.drafts.contains_key(&queue.id)
    }

    pub fn fills(&self, graph: Handle) -> bool {
        self.all.values().any(|capture| capture.graph == graph)
    }

    /// The graph that the queue adds to.
    pub fn graph_of(&self, queue: Queue) -> Result<Handle> {
        Ok(self.all[&self.members.get(&queue.id).ok_or(Error::IllegalState)?.capture].graph)
    }

    /// It fails with `error` unless there are no such captures.
    pub fn spoil(&mut self, captures: Vec<Handle>, error: Error) -> Result {
        for capture in &captures {
            self.all.entry(*capture).and_modify(|capture| capture.is_spoilt = true);
        }
        if captures.is_empty() { Ok(()) } else { Err(error) }
    }

    pub fn of_members(&self, is_chosen: impl Fn(QueueId, &Member) -> bool) -> Vec<Handle> {
        self.members.iter().filter(|(id, member)| is_chosen(**id, member)).map(|(_, it)| it.capture).collect()
    }

    /// The captures that work in the legacy stream would have to wait for.
    pub fn implied(&self, context: Handle, queue: Queue) -> Vec<Handle> {
        let is_legacy = queue.order == Order::Exclusive;
        self.of_members(|_, member| is_legacy && (member.context, member.order) == (context, Order::Shared))
    }

    /// Before work that can be captured.
    pub fn admit(&mut self, context: Handle, queue: Queue) -> Result {
        self.spoil(self.implied(context, queue), Error::CaptureImplicit)?;
        let is_spoilt = self.members.get(&queue.id).is_some_and(|member| self.all[&member.capture].is_spoilt);
        if is_spoilt { Err(Error::CaptureInvalidated) } else { Ok(()) }
    }

    /// Before a use of a stream that can't be captured.
    pub fn refuse(&mut self, context: Handle, queue: Queue) -> Result {
        self.admit(context, queue)?;
        self.spoil(self.of_members(|id, _| id == queue.id), Error::CaptureUnsupported)
    }

    /// Before a wait for all of a context's work.
    pub fn refuse_context(&mut self, context: Handle) -> Result {
        self.spoil(self.of_members(|_, member| member.context == context), Error::CaptureUnsupported)
    }

    /// Before a wait for an event, or a question about it.
    pub fn refuse_event(&mut self, event: Handle) -> Result {
        let captures = self.events.get(&event).map(|&(capture, _)| capture);
        self.spoil(captures.into_iter().collect(), Error::CapturedEvent)
    }

    /// Before a call that a launch of the graph would not repeat. The modes say who may make one.
    pub fn refuse_unsafe(&mut self) -> Result {
        let forbids = |capture: &Capture| match MODE.get() {
            RELAXED => false,
            _ if capture.thread == gettid() => capture.mode != RELAXED,
            mode => (mode, capture.mode) == (GLOBAL, GLOBAL),
        };
        let captures = self.all.iter().filter(|(_, capture)| forbids(capture)).map(|(&id, _)| id);
        self.spoil(captures.collect(), Error::CaptureUnsupported)
    }

    /// The event has been recorded for real, or destroyed.
    pub fn forget_event(&mut self, event: Handle) {
        self.events.remove(&event);
    }

    pub fn remove(&mut self, capture: Handle) -> Option<Capture> {
        self.members.retain(|_, member| member.capture != capture);
        self.all.remove(&capture)
    }
}
