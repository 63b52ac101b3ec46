//! Streams, as the device's queues.

use protocol::{Order, Queue, QueueId, Reply, Request, Work};

use crate::call::{Call, THREAD};
use crate::errors::{Error, Result, require};
use crate::ffi::{Handle, Out, api};
use crate::properties::PRIORITIES;
use crate::state::Locked;

const LEGACY: Handle = Handle(1);
const PER_THREAD: Handle = Handle(2);
const NON_BLOCKING: u32 = 1;

#[derive(Clone, Copy)]
pub struct Stream {
    pub context: Handle,
    flags: u32,
    priority: i32,
}

impl Call {
    /// A stream's context, even if it has failed, and its queue.
    pub fn any_stream(self, stream: Handle) -> Result<(Locked, Handle, Queue)> {
        if stream > PER_THREAD {
            let state = self.state()?;
            let Stream { context, flags, .. } = *state.streams.get(&stream).ok_or(Error::InvalidHandle)?;
            let order = if flags == NON_BLOCKING { Order::Independent } else { Order::Shared };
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
        if id == QueueId(fresh) && queues.len() > 1 {
            state.post(context, Request::MoreQueues);
        }
        Ok((state, context, Queue { id, order: Order::Shared }))
    }

    /// A stream's context and queue, or the context's sticky error.
    pub fn stream(self, stream: Handle) -> Result<(Locked, Handle, Queue)> {
        let (mut state, context, queue) = self.any_stream(stream)?;
        state.context(context)?.failure.map_or(Ok((state, context, queue)), Err)
    }
}

/// Whether the work is over, without waiting for it.
pub fn query(mut state: Locked, context: Handle, work: Work) -> Result {
    match state.request(context, Request::Finish(work))? {
        Reply::Pending(_) => Err(Error::NotReady),
        _ => Ok(()),
    }
}

fn create(call: Call, result: Out<Handle>, flags: u32, priority: i32) -> Result {
    let (mut state, context) = call.context()?;
    require(flags <= NON_BLOCKING)?;
    let stream = state.new_handle();
    result.set(stream)?;
    let priority = priority.clamp(*PRIORITIES.start(), *PRIORITIES.end());
    state.streams.insert(stream, Stream { context, flags, priority });
    state.post(context, Request::MoreQueues);
    Ok(())
}

fn describe(call: Call, stream: Handle) -> Result<Stream> {
    let (state, context, _) = call.any_stream(stream)?;
    Ok(state.streams.get(&stream).copied().unwrap_or(Stream { context, flags: 0, priority: 0 }))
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
        call.state()?.streams.remove(&stream).map(drop).ok_or(Error::InvalidHandle)
    }

    fn cudaStreamSynchronize + ptsz | cuStreamSynchronize + ptsz(call, stream: Handle) {
        let (state, context, queue) = call.any_stream(stream)?;
        call.ask(state, context, Request::Finish(Work::Queue(queue))).map(drop)
    }

    fn cudaStreamQuery + ptsz | cuStreamQuery + ptsz(call, stream: Handle) {
        let (state, context, queue) = call.any_stream(stream)?;
        query(state, context, Work::Queue(queue))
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

    /// Caching, waiting, priority and memory domains: hints, none of which can be read back.
    fn cudaStreamSetAttribute + ptsz | cuStreamSetAttribute + ptsz(
        call, stream: Handle, id: u32, value: Handle,
    ) {
        describe(call, stream).and_then(|_| require(matches!(id, 1 | 3 | 8..=10) && value != Handle::NULL))
    }

    fn cudaCtxResetPersistingL2Cache | cuCtxResetPersistingL2Cache(call) {
        call.context().map(drop)
    }

    /// No capture can begin, so none is under way. The arguments after the status apply only to one that is.
    fn cudaStreamIsCapturing + ptsz | cuStreamIsCapturing + ptsz | cudaStreamGetCaptureInfo + ptsz
        | cudaStreamGetCaptureInfo_v2 + ptsz | cudaStreamGetCaptureInfo_v3 + ptsz
        | cuStreamGetCaptureInfo + ptsz | cuStreamGetCaptureInfo_v2 + ptsz | cuStreamGetCaptureInfo_v3 + ptsz(
        call, stream: Handle, status: Out<u32>,
    ) {
        describe(call, stream).and_then(|_| status.set(0))
    }
}
