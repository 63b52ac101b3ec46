//! Streams, as the device's queues.

use protocol::{EventId, Order, Queue, QueueId, Reply, Request, Work};

use super::graphs::abandon_captures;
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Buffer, Handle, In, Out};
use crate::properties::priorities;
use crate::records::streams::{NON_BLOCKING, Stream};
use crate::state::{Locked, State};
use crate::thread::THREAD;

const LEGACY: Handle = Handle(1);
const PER_THREAD: Handle = Handle(2);
/// The attributes of a stream: caching, waiting, priority and memory domains.
const HINTS: [u32; 5] = [1, 3, PRIORITY, 9, 10];
const PRIORITY: u32 = 8;
/// No handle is 0, so nothing waits for it.
const NO_EVENT: EventId = EventId(0);

impl Call {
    /// A stream's context, even if it has failed, and its queue.
    pub fn any_stream(self, stream: Handle) -> Result<(Locked, Handle, Queue)> {
        if stream > PER_THREAD {
            let state = self.state()?;
            let Stream { context, flags, is_activity, .. } =
                *state.streams.get(&stream).ok_or(Error::InvalidHandle)?;
            let order = match flags {
                NON_BLOCKING => Order::Independent,
                _ if is_activity => Order::Activity,
                _ => Order::Shared,
            };
            return Ok((state, context, Queue { id: QueueId(stream.0), order }));
        }
        let (mut state, context) = self.any_context()?;
        if stream == LEGACY || (stream == Handle::NULL && !self.per_thread) {
            return Ok((state, context, Queue { id: QueueId(context.0), order: Order::Exclusive }));
        }
        let fresh = state.new_handle().0;
        let number = THREAD.with(|thread| {
            thread.number.update(|number| if number == 0 { fresh } else { number });
            thread.number.get()
        });
        let queues = &mut state.context(context)?.thread_queues;
        let id = *queues.entry(number).or_insert(QueueId(fresh));
        Ok((state, context, Queue { id, order: Order::Shared }))
    }

    /// A stream's context and queue, or the context's sticky error. A stream that is capturing is refused.
    pub fn stream(self, stream: Handle) -> Result<(Locked, Handle, Queue)> {
        let (mut state, context, queue) = self.capturable(stream)?;
        state.graphs.captures.refuse(context, queue).map(|()| (state, context, queue))
    }

    /// The same, for a call that adds a node to the graph if the stream is capturing.
    pub fn capturable(self, stream: Handle) -> Result<(Locked, Handle, Queue)> {
        let (mut state, context, queue) = self.any_stream(stream)?;
        state.graphs.captures.admit(context, queue)?;
        state.context(context)?.failure.map_or(Ok((state, context, queue)), Err)
    }
}

/// Queues a command that has nothing to do here. It still takes its turn, so in the legacy stream it comes
/// between the work of blocking streams (runtime API, "Stream synchronization behavior").
pub fn take_turn(state: &mut State, context: Handle, queue: Queue) {
    if queue.order == Order::Exclusive {
        state.post(context, Request::Record { queue, event: NO_EVENT });
    }
}

impl Call {
    /// The same, for a stream that must not be capturing.
    pub fn take_turn(self, stream: Handle) -> Result {
        self.stream(stream).map(|(mut state, context, queue)| take_turn(&mut state, context, queue))
    }
}

/// Whether the work is over, without waiting for it.
pub fn query(state: &mut State, context: Handle, work: Work) -> Result {
    match state.request(context, Request::Query(work))? {
        Reply::Pending(_) => Err(Error::NotReady),
        _ => Ok(()),
    }
}

fn allowed_priority(call: Call, priority: i32) -> i32 {
    let allowed = priorities(call.is_hip());
    priority.clamp(*allowed.start(), *allowed.end())
}

fn create(call: Call, result: Out<Handle>, flags: u32, priority: i32) -> Result {
    let is_activity = crate::offload::is_plugin_calling();
    let (mut state, context) = call.context()?;
    require(flags <= NON_BLOCKING)?;
    let stream = state.new_handle();
    result.set(stream)?;
    let priority = allowed_priority(call, priority);
    state.streams.insert(stream, Stream { context, flags, priority, is_activity });
    Ok(())
}

fn describe(call: Call, stream: Handle) -> Result<Stream> {
    let (state, context, _) = call.any_stream(stream)?;
    Ok(state.streams.get(&stream).copied().unwrap_or(Stream {
        context,
        flags: 0,
        ..Stream::non_blocking(context)
    }))
}

fn attribute(call: Call, stream: Handle, id: u32) -> Result<[u32; 16]> {
    call.supported_version()?;
    let (priority, (state, _, queue)) = (describe(call, stream)?.priority, call.any_stream(stream)?);
    let mut value = state.stream_attributes.get(&(queue.id.0, id)).copied().unwrap_or_default();
    value[0] = if id == PRIORITY { priority.cast_unsigned() } else { value[0] };
    require(HINTS.contains(&id)).map(|()| value)
}

fn set_attribute(call: Call, stream: Handle, id: u32, value: [u32; 16]) -> Result {
    let (mut state, _, queue) = call.any_stream(stream)?;
    require(HINTS.contains(&id))?;
    state.stream_attributes.insert((queue.id.0, id), value);
    if let Some(stream) = state.streams.get_mut(&stream).filter(|_| id == PRIORITY) {
        stream.priority = allowed_priority(call, value[0].cast_signed());
    }
    Ok(())
}

api! {
    fn cudaStreamCreate(call, stream: Out<Handle>) {
        create(call, stream, 0, 0)
    }

    fn cudaStreamCreateWithFlags | cuStreamCreate(call, stream: Out<Handle>, flags: u32) {
        create(call, stream, flags, 0)
    }

    fn cudaStreamCreateWithPriority | cuStreamCreateWithPriority(
        call, stream: Out<Handle>, flags: u32, priority: i32,
    ) {
        create(call, stream, flags, priority)
    }

    /// Its queued work still runs.
    fn cudaStreamDestroy | cuStreamDestroy | cuStreamDestroy_v2(call, stream: Handle) {
        let mut state = call.state()?;
        let context = state.streams.remove(&stream).ok_or(Error::InvalidHandle)?.context;
        state.post(context, Request::ForgetQueue(QueueId(stream.0)));
        abandon_captures(&mut state, stream);
        HINTS.into_iter().for_each(|id| _ = state.stream_attributes.remove(&(stream.0, id)));
        Ok(())
    }

    fn cudaStreamSynchronize + ptsz | cuStreamSynchronize + ptsz(call, stream: Handle) {
        let (mut state, context, queue) = call.any_stream(stream)?;
        state.graphs.captures.refuse(context, queue)?;
        call.ask(state, context, Request::Finish(Work::Queue(queue))).map(drop)
    }

    fn cudaStreamQuery + ptsz | cuStreamQuery + ptsz(call, stream: Handle) {
        let (mut state, context, queue) = call.any_stream(stream)?;
        state.graphs.captures.refuse(context, queue)?;
        query(&mut state, context, Work::Queue(queue))
    }

    fn cudaStreamGetFlags + ptsz | cuStreamGetFlags + ptsz(call, stream: Handle, flags: Out<u32>) {
        flags.set(describe(call, stream)?.flags)
    }

    fn cudaStreamGetPriority + ptsz | cuStreamGetPriority + ptsz(call, stream: Handle, priority: Out<i32>) {
        priority.set(describe(call, stream)?.priority)
    }

    fn cudaStreamGetId + ptsz | cuStreamGetId + ptsz(call, stream: Handle, id: Out<u64>) {
        id.set(call.any_stream(stream)?.2.id.0)
    }

    fn cudaStreamGetDevice + ptsz | cuStreamGetDevice + ptsz(call, stream: Handle, ordinal: Out<i32>) {
        call.any_stream(stream).and_then(|(state, context, _)| ordinal.set(state.device_of(context).into()))
    }

    fn cuStreamGetCtx + ptsz(call, stream: Handle, context: Out<Handle>) {
        context.set(describe(call, stream)?.context)
    }

    fn cuStreamGetCtx_v2 + ptsz(call, stream: Handle, context: Out<Handle>, green_context: Out<Handle>) {
        green_context.offer(Handle::NULL);
        context.set(describe(call, stream)?.context)
    }

    fn cudaStreamSetAttribute + ptsz | cuStreamSetAttribute + ptsz(
        call, stream: Handle, id: u32, value: In<[u32; 16]>,
    ) {
        call.supported_version()?;
        set_attribute(call, stream, id, value.get()?)
    }

    fn cudaStreamGetAttribute + ptsz | cuStreamGetAttribute + ptsz(
        call, stream: Handle, id: u32, value: Buffer<[u32; 16]>,
    ) {
        value.0.set(attribute(call, stream, id)?)
    }

    fn cudaStreamCopyAttributes + ptsz | cuStreamCopyAttributes + ptsz(call, to: Handle, from: Handle) {
        HINTS.into_iter().try_for_each(|id| set_attribute(call, to, id, attribute(call, from, id)?))
    }

    fn cudaCtxResetPersistingL2Cache | cuCtxResetPersistingL2Cache(call) {
        call.context().map(drop)
    }
}

crate::layouts::layouts! {
    [[u32; 16]] == "cudaStreamAttrValue" in .. => {}
    [[u32; 16]] == "hipLaunchAttributeValue" in .. => {}
    [[u32; 16]] == "CUstreamAttrValue" in .. => {}
}
