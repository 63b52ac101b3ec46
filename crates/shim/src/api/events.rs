//! Events.

use protocol::{EventId, Reply, Request, Work};

use super::graphs::{capture_record, capture_wait};
use super::streams::{query, take_turn};
use crate::call::{Call, api, list};
use crate::errors::{self, Error, Result, require};
use crate::ffi::{Handle, Out};
use crate::records::streams::Event;
use crate::result_use::{self, Use};
use crate::state::{Locked, State};

pub const DISABLE_TIMING: u32 = 2;
pub const INTERPROCESS: u32 = 4;
/// In a capture, a record or a wait with this flag becomes a node.
const EXTERNAL: u32 = 1;
/// HIP's flags that say which caches a record flushes.
const RELEASE_SCOPES: u32 = 7 << 29;

fn find(state: &mut State, event: Handle) -> Result<&mut Event> {
    state.events.get_mut(&event).ok_or(Error::InvalidHandle)
}

pub fn note_recorded(state: &mut State, event: Handle) {
    state.graphs.captures.forget_event(event);
    state
        .events
        .entry(event)
        .and_modify(|event| (event.is_recorded, event.trigger) = (true, Default::default()));
}

fn create(call: Call, result: Out<Handle>, flags: u32) -> Result {
    let (mut state, context) = call.context()?;
    let flags = if call.is_hip() { flags & !RELEASE_SCOPES } else { flags };
    require(flags < 8 && flags & (INTERPROCESS | DISABLE_TIMING) != INTERPROCESS)?;
    let event = state.new_handle();
    result.set(event)?;
    state.events.insert(event, Event { context, flags, is_recorded: false, trigger: Default::default() });
    Ok(())
}

pub fn record(call: Call, event: Handle, stream: Handle, flags: u32) -> Result {
    let (mut state, context, queue) = call.capturable(stream)?;
    find(&mut state, event).ok().filter(|event| event.context == context).ok_or(Error::InvalidHandle)?;
    require(flags <= EXTERNAL)?;
    if !capture_record(call, &mut state, queue, event, flags == EXTERNAL)? {
        note_recorded(&mut state, event);
        state.post(context, Request::Record { queue, event: EventId(event.0) });
    }
    Ok(())
}

fn context_of(call: Call, event: Handle) -> Result<(Locked, Handle)> {
    let mut state = call.state()?;
    let context = find(&mut state, event)?.context;
    Ok((state, context))
}

/// The same, for a call that needs the event to stand for real work.
fn uncaptured(call: Call, event: Handle) -> Result<(Locked, Handle)> {
    let (mut state, context) = context_of(call, event)?;
    state.graphs.captures.refuse_event(event).map(|()| (state, context))
}

api! {
    fn cudaEventCreate(call, event: Out<Handle>) {
        create(call, event, 0)
    }

    fn cudaEventCreateWithFlags | cuEventCreate(call, event: Out<Handle>, flags: u32) {
        create(call, event, flags)
    }

    fn cudaEventDestroy | cuEventDestroy | cuEventDestroy_v2(call, event: Handle) {
        let (mut state, context) = context_of(call, event)?;
        state.events.remove(&event);
        state.graphs.captures.forget_event(event);
        state.post(context, Request::ForgetEvent(EventId(event.0)));
        Ok(())
    }

    fn cudaEventRecord + ptsz | cuEventRecord + ptsz(call, event: Handle, stream: Handle) {
        record(call, event, stream, 0)
    }

    fn cudaEventRecordWithFlags + ptsz | cuEventRecordWithFlags + ptsz(
        call, event: Handle, stream: Handle, flags: u32,
    ) {
        record(call, event, stream, flags)
    }

    fn cudaStreamWaitEvent + ptsz | cuStreamWaitEvent + ptsz(
        call, stream: Handle, event: Handle, flags: u32,
    ) {
        let (mut state, context, queue) = call.capturable(stream)?;
        let &mut Event { is_recorded, trigger, .. } = find(&mut state, event)?;
        require(flags <= EXTERNAL)?;
        if !capture_wait(call, &mut state, (context, queue), (event, is_recorded), flags == EXTERNAL)? {
            state.post(context, trigger.wait(queue, EventId(event.0)));
            if !is_recorded {
                take_turn(&mut state, context, queue);
            }
        }
        Ok(())
    }

    fn cudaEventSynchronize | cuEventSynchronize(call, event: Handle) {
        let (state, context) = uncaptured(call, event)?;
        call.ask(state, context, Request::Finish(Work::Event(EventId(event.0)))).map(drop)
    }

    fn cudaEventQuery | cuEventQuery(call, event: Handle) {
        let (mut state, context) = uncaptured(call, event)?;
        query(&mut state, context, Work::Event(EventId(event.0)))
    }

    fn cudaEventElapsedTime | cudaEventElapsedTime_v2 | cuEventElapsedTime | cuEventElapsedTime_v2(
        call, milliseconds: Out<f32>, start: Handle, end: Handle,
    ) {
        let (mut state, context) = context_of(call, start)?;
        for event in [start, end] {
            state.graphs.captures.refuse_event(event)?;
            let &mut Event { context: own, flags, is_recorded, .. } = find(&mut state, event)?;
            if !is_recorded || flags & DISABLE_TIMING != 0 || state.device_of(own) != state.device_of(context) {
                return Err(Error::InvalidHandle);
            }
        }
        // Both are asked about, so that the next try succeeds.
        let [first, second] = [start, end].map(|event| query(&mut state, context, Work::Event(EventId(event.0))));
        if first.and(second) == Err(Error::NotReady) && state.reports_errors() && result_use::of_this_call() == Use::Dropped {
            let name = errors::name(Error::NotReady as u32, call.api()).unwrap_or_default().to_string_lossy();
            let error = format!("{name} (nothing has waited for the events, so it gives no time)");
            state.report_error(call.name(), error, list(&[("start", &start), ("end", &end)], false));
        }
        first.and(second)?;
        match state.request(context, Request::Elapsed { from: EventId(start.0), to: EventId(end.0) })? {
            Reply::Nanoseconds(time) => milliseconds.set((time as f64 / 1e6) as f32),
            _ => Err(Error::NotReady),
        }
    }
}
