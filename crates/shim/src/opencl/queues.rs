//! Command queues, markers and barriers (sections 5.1, 5.12 and 5.15).
//!
//! An in-order queue is one queue of the device, which we call a lane. An out-of-order queue has as many
//! lanes as it has commands that nothing orders.

use std::sync::Arc;

use atomic_refcell::AtomicRefCell;
use opencl_sys::*;
use protocol::{Request, Work};

use super::callbacks::callbacks;
use super::commands::{Entry, Epoch, Mark, held_in};
use super::contexts::{Context, new_lane};
use super::device::QUEUE_PROPERTIES;
use super::events::Event;
use super::export::cl;
use super::info::{Properties, list};
use super::objects::{Identity, Object, object};
use super::platform::{self, DEVICE};
use super::status::{Result, require};
use crate::ffi::{Handle, In, Out};

/// How many of the newest lanes are tried for reuse, which keeps a long burst of commands linear.
const LANES_TRIED: usize = 64;

pub struct Queue {
    identity: Identity,
    pub context: Arc<Context>,
    flags: u64,
    properties: Properties,
    /// In order, the only one.
    lane: protocol::Queue,
    unordered: AtomicRefCell<Unordered>,
}

/// What an out-of-order queue keeps.
#[derive(Default)]
struct Unordered {
    /// The latest command of each lane in use. Every earlier command comes before one of them.
    latest: Vec<Arc<Mark>>,
    /// Lanes all of whose work comes before any new command.
    idle: Vec<protocol::Queue>,
    barrier: Option<Arc<Mark>>,
}

object!(Queue, CL_INVALID_COMMAND_QUEUE, clRetainCommandQueue, clReleaseCommandQueue);

impl Queue {
    pub fn is_out_of_order(&self) -> bool {
        self.flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0
    }

    pub fn is_profiled(&self) -> bool {
        self.flags & CL_QUEUE_PROFILING_ENABLE != 0
    }

    /// Picks a new command's lane: one that adds nothing to the order that `waits` gives it.
    pub fn place(&self, waits: &mut Vec<Arc<Mark>>, mark: impl FnOnce(protocol::Queue) -> Mark) -> Arc<Mark> {
        if !self.is_out_of_order() {
            return Arc::new(mark(self.lane));
        }
        let Unordered { latest, idle, barrier } = &mut *self.unordered.borrow_mut();
        waits.extend(barrier.clone());
        let comes_before = |last: &Arc<Mark>| {
            last.known_status() == CL_COMPLETE || waits.iter().any(|other| Arc::ptr_eq(other, last))
        };
        let reused = (0..latest.len()).rev().take(LANES_TRIED).find(|&index| comes_before(&latest[index]));
        let lane = reused.map(|index| latest.remove(index).lane).or_else(|| idle.pop());
        let mark = Arc::new(mark(lane.unwrap_or_else(new_lane)));
        latest.push(Arc::clone(&mark));
        mark
    }

    fn finish(&self) -> Result {
        let latest = self.unordered.borrow().latest.clone();
        let held = held_in(|lane| lane == self.lane || latest.iter().any(|mark| mark.lane == lane));
        held.iter().chain(&latest).for_each(|mark| _ = mark.wait());
        let unordered = &mut *self.unordered.borrow_mut();
        let over = unordered.latest.extract_if(.., |mark| mark.known_status() <= CL_COMPLETE);
        unordered.idle.extend(over.map(|mark| mark.lane));
        self.context.ask(Request::Finish(Work::Queue(self.lane))).map(drop)
    }
}

impl Drop for Queue {
    /// Hands over what its kernels printed, but orders nothing: releasing a queue only flushes it.
    fn drop(&mut self) {
        let _ = self.context.ask(Request::Drain);
    }
}

fn create(context: Handle, device: Handle, flags: Result<(u64, Properties)>) -> Result<Handle> {
    let context = Context::find(context)?;
    platform::device(device)?;
    let (flags, properties) = flags?;
    require(
        flags & !(QUEUE_PROPERTIES | CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT) == 0,
        CL_INVALID_VALUE,
    )?;
    require(flags & !QUEUE_PROPERTIES == 0, CL_INVALID_QUEUE_PROPERTIES)?;
    require(properties.get(CL_QUEUE_SIZE).is_none(), CL_INVALID_VALUE)?;
    if flags & CL_QUEUE_PROFILING_ENABLE != 0 {
        context.epoch.get_or_init(|| Epoch::take(&context));
    }
    let (identity, lane, unordered) = (Identity::new(), new_lane(), AtomicRefCell::default());
    Ok(Queue { identity, context, flags, properties, lane, unordered }.publish())
}

/// With no wait list, it waits for all earlier commands of its queue.
fn marker(mut entry: Entry, command_type: u32) -> Result {
    let (queue, waits_for_all) = (Arc::clone(&entry.queue), entry.waits.is_empty());
    if waits_for_all {
        entry.waits.extend(queue.unordered.borrow().latest.iter().cloned());
    }
    let mark = entry.submit_nothing(command_type)?;
    if command_type == CL_COMMAND_BARRIER && queue.is_out_of_order() {
        let Unordered { latest, idle, barrier } = &mut *queue.unordered.borrow_mut();
        if waits_for_all {
            idle.extend(latest.extract_if(.., |other| !Arc::ptr_eq(other, &mark)).map(|other| other.lane));
        }
        *barrier = Some(mark);
    }
    Ok(())
}

cl! {
    create clCreateCommandQueue(context: Handle, device: Handle, flags: u64) {
        let known = require(flags & !QUEUE_PROPERTIES == 0, CL_INVALID_VALUE);
        create(context, device, known.map(|()| (flags, Properties::default())))
    }

    create clCreateCommandQueueWithProperties(context: Handle, device: Handle, properties: In<u64>) {
        let known = [CL_QUEUE_PROPERTIES, CL_QUEUE_SIZE].map(u64::from);
        let properties = Properties::read(properties, &known, CL_INVALID_VALUE);
        create(context, device, properties.map(|all| (all.get(CL_QUEUE_PROPERTIES).unwrap_or(0), all)))
    }

    query clGetCommandQueueInfo(queue: Handle, name: u32) {
        let queue = Queue::find(queue)?;
        match name {
            CL_QUEUE_CONTEXT => queue.context.handle().into(),
            CL_QUEUE_DEVICE => (*DEVICE).into(),
            CL_QUEUE_REFERENCE_COUNT => queue.identity.references().into(),
            CL_QUEUE_PROPERTIES => queue.flags.into(),
            CL_QUEUE_PROPERTIES_ARRAY => queue.properties.0[..].into(),
            CL_QUEUE_DEVICE_DEFAULT => Handle::NULL.into(),
            CL_QUEUE_SIZE => return Err(CL_INVALID_COMMAND_QUEUE),
            _ => return Err(CL_INVALID_VALUE),
        }
    }

    /// Every command that can go has been sent already.
    status clFlush(queue: Handle) { Queue::find(queue).map(drop) }

    status clFinish(queue: Handle) {
        let result = Queue::find(queue)?.finish();
        callbacks().settle();
        result
    }

    status clEnqueueMarkerWithWaitList(queue: Handle, count: u32, waits: In<Handle>, event: Out<Handle>) {
        marker(Entry::new(queue, count, waits, event)?, CL_COMMAND_MARKER)
    }

    status clEnqueueBarrierWithWaitList(queue: Handle, count: u32, waits: In<Handle>, event: Out<Handle>) {
        marker(Entry::new(queue, count, waits, event)?, CL_COMMAND_BARRIER)
    }

    status clEnqueueMarker(queue: Handle, event: Out<Handle>) {
        let entry = Entry::new(queue, 0, In::NULL, event)?;
        event.required()?;
        marker(entry, CL_COMMAND_MARKER)
    }

    status clEnqueueBarrier(queue: Handle) {
        marker(Entry::new(queue, 0, In::NULL, Out::NULL)?, CL_COMMAND_BARRIER)
    }

    status clEnqueueWaitForEvents(queue: Handle, count: u32, events: In<Handle>) {
        Queue::find(queue)?;
        require(count > 0, CL_INVALID_VALUE)?;
        list(count, events, CL_INVALID_VALUE)?.into_iter().try_for_each(|it| Event::find(it).map(drop))?;
        marker(Entry::new(queue, count, events, Out::NULL)?, CL_COMMAND_BARRIER)
    }
}
