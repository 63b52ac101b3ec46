//! Events, user events and profiling (sections 5.11 and 5.14).

use std::sync::Arc;

use opencl_sys::*;

use super::callbacks::callbacks;
use super::commands::Mark;
use super::contexts::Context;
use super::export::cl;
use super::info::list;
use super::objects::{Identity, Object, object};
use super::queues::Queue;
use super::status::{Result, require};
use crate::ffi::{Handle, In};

pub struct Event {
    identity: Identity,
    /// `None` for a user event.
    queue: Option<Arc<Queue>>,
    command_type: u32,
    pub mark: Arc<Mark>,
}

object!(Event, CL_INVALID_EVENT, clRetainEvent, clReleaseEvent);

impl Event {
    pub fn new(queue: Option<Arc<Queue>>, command_type: u32, mark: Arc<Mark>) -> Event {
        Event { identity: Identity::new(), queue, command_type, mark }
    }
}

cl! {
    create clCreateUserEvent(context: Handle) {
        Ok(Event::new(None, CL_COMMAND_USER, Arc::new(Mark::of_user(Context::find(context)?))).publish())
    }

    status clSetUserEventStatus(event: Handle, status: i32) {
        let event = Event::find(event)?;
        require(event.queue.is_none(), CL_INVALID_EVENT)?;
        require(status <= CL_COMPLETE, CL_INVALID_VALUE)?;
        event.mark.set_by_user(status)
    }

    status clWaitForEvents(count: u32, events: In<Handle>) {
        require(count > 0, CL_INVALID_VALUE)?;
        let events = list(count, events, CL_INVALID_VALUE)?.into_iter().map(Event::find);
        let events: Vec<_> = events.collect::<Result<_>>()?;
        events.iter().try_for_each(|event| event.mark.context.is(&events[0].mark.context))?;
        let failures = events.iter().filter(|event| event.mark.wait() != CL_COMPLETE).count();
        callbacks().settle();
        require(failures == 0, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
    }

    query clGetEventInfo(event: Handle, name: u32) {
        let event = Event::find(event)?;
        match name {
            CL_EVENT_COMMAND_QUEUE => {
                event.queue.as_ref().map_or(Handle::NULL, |queue| queue.handle()).into()
            }
            CL_EVENT_CONTEXT => event.mark.context.handle().into(),
            CL_EVENT_COMMAND_TYPE => event.command_type.into(),
            CL_EVENT_COMMAND_EXECUTION_STATUS => event.mark.status().into(),
            CL_EVENT_REFERENCE_COUNT => event.identity.references().into(),
            _ => return Err(CL_INVALID_VALUE),
        }
    }

    query clGetEventProfilingInfo(event: Handle, name: u32) {
        Event::find(event)?.mark.profile(name)?.into()
    }
}
