//! Stream capture: a stream that adds nodes to a graph where it would have queued work.
//!
//! The rules are those of the CUDA programming guide's "Creating a Graph Using Stream Capture". A call that
//! breaks one fails, and spoils the capture.

use std::collections::BTreeSet;

use protocol::{Order, Queue, QueueId, Region, Request};
use rustix::thread::gettid;

use super::building::{self, add_graph, add_node, destroy_graph};
use super::structure::{data_and_count, read_edges};
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Buffer, Handle, In, Out, Pointer};
use crate::records::captures::{Capture, GLOBAL, MODE, Member, RELAXED};
use crate::records::graphs::Graphs;
use crate::records::operations::{Edge, Operation, Task, Trigger};
use crate::records::streams::Stream;
use crate::state::{self, Locked, State};

impl Graphs {
    /// Whether the capture's first stream has waited for all that its other streams did.
    fn is_joined(&self, capture: Handle, origin: &Member) -> bool {
        let (mut reached, mut rest) = (BTreeSet::new(), origin.tail.clone());
        while let Some(node) = rest.pop() {
            if reached.insert(node) {
                rest.extend(self.nodes.get(&node).iter().flat_map(|it| &it.dependencies).map(|edge| edge.0));
            }
        }
        let members = self.captures.members.values().filter(|member| member.capture == capture);
        members.flat_map(|member| &member.tail).all(|node| reached.contains(node))
    }
}

/// A stream or a whole context is gone, and with it any capture that began there.
pub fn abandon_captures(state: &mut State, stream_or_context: Handle) {
    let captures = &mut state.graphs.captures;
    let is_gone =
        |id: &QueueId, it: &mut Member| stream_or_context == Handle(id.0) || stream_or_context == it.context;
    let gone: Vec<_> = captures.members.extract_if(.., is_gone).collect();
    for (queue, Member { capture, .. }) in gone {
        if state.graphs.captures.all.get(&capture).is_some_and(|capture| capture.origin == queue)
            && let Some(Capture { graph, owns_graph: true, .. }) = state.graphs.captures.remove(capture)
        {
            destroy_graph(state, graph);
        }
    }
}

pub(super) fn append(state: &mut State, queue: Queue, task: Task) -> Result {
    if let Some(draft) = state.graphs.captures.drafts.get_mut(&queue.id) {
        *draft = Some(task);
        return Ok(());
    }
    let graph = state.graphs.captures.graph_of(queue)?;
    let node = add_node(state, graph, &state.graphs.captures.members[&queue.id].edges(), task)?;
    let member = state.graphs.captures.members.get_mut(&queue.id).ok_or(Error::IllegalState)?;
    (member.tail, member.data, member.last_kernel) = (vec![node], vec![0], None);
    Ok(())
}

/// A kernel that depends by `trigger` on the stream's previous one, and records these events.
pub fn append_launch(
    state: &mut State,
    queue: Queue,
    task: Task,
    trigger: Trigger,
    events: impl Iterator<Item = (Handle, Trigger)>,
) -> Result {
    if let Some(member) = state.graphs.captures.members.get_mut(&queue.id).filter(|_| trigger.is_early())
        && let Some(edge) = member.tail.iter().position(|&node| Some(node) == member.last_kernel)
    {
        member.data[edge] = trigger.0;
    }
    append(state, queue, task)?;
    let captures = &mut state.graphs.captures;
    if let Some(member) = captures.members.get_mut(&queue.id) {
        let node = member.tail[0];
        member.last_kernel = Some(node);
        captures.events.extend(events.map(|(event, it)| (event, (member.capture, vec![(node, it.0)]))));
    }
    Ok(())
}

/// Takes the place of queueing an operation, if [`Captures::takes`] its queue.
pub fn capture(call: Call, mut state: Locked, context: Handle, queue: Queue, operation: Operation) -> Result {
    let ends = match operation {
        Operation::Copy { to, from, extent, .. } => Some((to, Some(from), extent)),
        Operation::Fill { to, extent, .. } => Some((Region { on_device: true, ..to }, None, extent)),
        _ => None,
    };
    if let Some((to, from, extent)) = ends {
        if !call.is_async() {
            state.graphs.captures.refuse(context, queue)?;
        }
        (state, _) = call.ask(state, context, Request::CheckTransfer { to, from, extent })?;
    }
    let host_buffers = super::host_ends::watch(&mut state, &operation);
    append(&mut state, queue, Task { host_buffers, ..Task::new(call, operation, Some(context)) })
}

/// The task that a call would add to a capture, so that a node's parameters are read and checked by the
/// code that does so for streams. `make` gets a stream of the context, which only takes note.
pub(super) fn draft(call: Call, context: Handle, make: impl FnOnce(Handle) -> Result) -> Result<Task> {
    let (mut state, context) =
        if context == Handle::NULL { call.context()? } else { (call.state()?, context) };
    state.context(context).map_err(|_| Error::InvalidContext)?;
    let stream = state.new_handle();
    state.streams.insert(stream, Stream::non_blocking(context));
    state.graphs.captures.drafts.insert(QueueId(stream.0), None);
    drop(state);
    let made = make(stream);
    let mut state = state::lock();
    state.streams.remove(&stream);
    let task = state.graphs.captures.drafts.remove(&QueueId(stream.0)).flatten();
    // A copy or fill of nothing makes no task.
    made.and_then(|()| task.ok_or(Error::InvalidValue))
}

/// Whether the record is the capture's affair. An external one becomes a node.
pub fn capture_record(
    call: Call,
    state: &mut State,
    queue: Queue,
    event: Handle,
    is_external: bool,
) -> Result<bool> {
    let captures = &mut state.graphs.captures;
    match captures.members.get(&queue.id) {
        None if is_external => return Err(Error::IllegalState),
        None => captures.forget_event(event),
        Some(_) if is_external => append(state, queue, Task::new(call, Operation::Record(event), None))?,
        Some(member) => drop(captures.events.insert(event, (member.capture, member.edges()))),
    }
    Ok(state.graphs.captures.takes(queue))
}

/// Whether the wait is a capture's affair. It brings its stream into the capture that recorded the event.
pub fn capture_wait(
    call: Call,
    state: &mut State,
    (context, queue): (Handle, Queue),
    (event, is_recorded): (Handle, bool),
    is_external: bool,
) -> Result<bool> {
    let captures = &mut state.graphs.captures;
    let own = captures.members.get(&queue.id).map(|member| member.capture);
    match (own, captures.events.get(&event).cloned()) {
        (None, _) if is_external => return Err(Error::IllegalState),
        (Some(_), _) if is_external => append(state, queue, Task::new(call, Operation::Wait(event), None))?,
        (None, None) => return Ok(false),
        (Some(own), None) if is_recorded => captures.spoil(vec![own], Error::CaptureIsolation)?,
        (Some(_), None) => {}
        (_, Some((capture, _))) if !captures.all.contains_key(&capture) => return Err(Error::InvalidValue),
        (Some(own), Some((capture, _))) if own != capture => {
            captures.spoil(vec![own, capture], Error::CaptureMerge)?
        }
        (_, Some((capture, _))) if queue.order == Order::Exclusive => {
            captures.spoil(vec![capture], Error::CaptureImplicit)?;
        }
        (_, Some((capture, edges))) => {
            let fresh = Member {
                capture,
                context,
                order: queue.order,
                tail: Vec::new(),
                data: Vec::new(),
                last_kernel: None,
            };
            captures.members.entry(queue.id).or_insert(fresh).follow(edges);
        }
    }
    Ok(true)
}

fn begin(call: Call, stream: Handle, mode: u32, into: Option<(Handle, Vec<Edge>)>) -> Result {
    let (mut state, context, queue) = call.any_stream(stream)?;
    require(mode <= RELAXED)?;
    if queue.order == Order::Exclusive {
        return Err(Error::CaptureUnsupported);
    } else if state.graphs.captures.takes(queue) {
        return Err(Error::IllegalState);
    }
    let owns_graph = into.is_none();
    let (graph, edges) = into.unwrap_or_else(|| (add_graph(&mut state, false), Vec::new()));
    state.graphs.check_dependencies(graph, &edges)?;
    let (capture, (tail, data)) = (state.new_handle(), edges.into_iter().unzip());
    let captures = &mut state.graphs.captures;
    captures.all.insert(
        capture,
        Capture { graph, owns_graph, origin: queue.id, mode, thread: gettid(), is_spoilt: false },
    );
    captures
        .members
        .insert(queue.id, Member { capture, context, order: queue.order, tail, data, last_kernel: None });
    Ok(())
}

/// Sets the `CUstreamCaptureStatus`. If the capture is active, `tell` hears more of it.
fn inquire(
    call: Call,
    stream: Handle,
    status: Out<u32>,
    tell: impl FnOnce(&Capture, &Member) -> Result,
) -> Result {
    let (state, context, queue) = call.any_stream(stream)?;
    let captures = &state.graphs.captures;
    if !captures.implied(context, queue).is_empty() {
        return Err(Error::CaptureImplicit);
    }
    match captures.members.get(&queue.id).map(|member| (&captures.all[&member.capture], member)) {
        None => status.set(0),
        Some((Capture { is_spoilt: true, .. }, _)) => status.set(2),
        Some((capture, member)) => status.set(1).and_then(|()| tell(capture, member)),
    }
}

api! {
    /// The driver's first form has no mode.
    fn cudaStreamBeginCapture + ptsz | cuStreamBeginCapture + ptsz | cuStreamBeginCapture_v2 + ptsz(
        call, stream: Handle, mode: u32,
    ) {
        begin(call, stream, if call.is_runtime() || call.revision() > 1 { mode } else { GLOBAL }, None)
    }

    fn cudaStreamBeginCaptureToGraph + ptsz | cuStreamBeginCaptureToGraph + ptsz(
        call, stream: Handle, graph: Handle, dependencies: In<Handle>, data: In<u64>, count: usize, mode: u32,
    ) {
        begin(call, stream, mode, Some((graph, read_edges(dependencies, data, count)?)))
    }

    fn cudaStreamEndCapture + ptsz | cuStreamEndCapture + ptsz(call, stream: Handle, result: Out<Handle>) {
        let (mut state, _, queue) = call.any_stream(stream)?;
        result.offer(Handle::NULL);
        let member = state.graphs.captures.members.get(&queue.id).ok_or(Error::IllegalState)?;
        let (id, is_joined) = (member.capture, state.graphs.is_joined(member.capture, member));
        let Capture { graph, owns_graph, origin, mode, thread, is_spoilt } = state.graphs.captures.all[&id];
        if origin != queue.id {
            return state.graphs.captures.spoil(vec![id], Error::CaptureUnmatched);
        }
        state.graphs.captures.remove(id);
        let error = match () {
            () if mode != RELAXED && thread != gettid() => Error::CaptureWrongThread,
            () if is_spoilt => Error::CaptureInvalidated,
            () if !is_joined => Error::CaptureUnjoined,
            () if owns_graph && result.is_null() => Error::InvalidValue,
            () => {
                result.offer(graph);
                return Ok(());
            }
        };
        if owns_graph {
            destroy_graph(&mut state, graph);
        }
        Err(error)
    }

    fn cudaStreamIsCapturing + ptsz | cuStreamIsCapturing + ptsz(call, stream: Handle, status: Out<u32>) {
        inquire(call, stream, status, |_, _| Ok(()))
    }

    /// The first form ends after the id, and the second has no edge data.
    fn cudaStreamGetCaptureInfo + ptsz | cudaStreamGetCaptureInfo_v2 + ptsz | cudaStreamGetCaptureInfo_v3 + ptsz
        | cuStreamGetCaptureInfo + ptsz | cuStreamGetCaptureInfo_v2 + ptsz | cuStreamGetCaptureInfo_v3 + ptsz(
        call, stream: Handle, status: Out<u32>, id: Buffer<u64>, graph: Buffer<Handle>,
        dependencies: Buffer<Pointer>, data: Buffer<Pointer>, count: Buffer<usize>,
    ) {
        let form = if call.revision() == 1 && call.has_edge_data() { 3 } else { call.revision() };
        let (data, count) = if form == 3 { (data.0, count.0) } else { (Out::NULL, data.0.cast()) };
        inquire(call, stream, status, |capture, member| {
            id.0.offer(building::number_of(member.capture).into());
            if form == 1 {
                return Ok(());
            } else if !dependencies.0.is_null() && data.is_null() && member.data.iter().any(|&bits| bits != 0) {
                return Err(Error::LossyQuery);
            }
            graph.0.offer(capture.graph);
            dependencies.0.offer(Pointer::to(&member.tail));
            data.offer(Pointer::to(&member.data));
            count.offer(member.tail.len());
            Ok(())
        })
    }

    /// With flag 1 the nodes replace those that the stream has.
    fn cudaStreamUpdateCaptureDependencies + ptsz | cudaStreamUpdateCaptureDependencies_v2 + ptsz
        | cuStreamUpdateCaptureDependencies + ptsz | cuStreamUpdateCaptureDependencies_v2 + ptsz(
        call, stream: Handle, nodes: In<Handle>, data: In<u64>, count: usize, flags: u32,
    ) {
        let flags = if call.has_edge_data() { flags } else { count as u32 };
        let ((mut state, _, queue), (data, count)) = (call.capturable(stream)?, data_and_count(call, data, count));
        let (graph, edges) = (state.graphs.captures.graph_of(queue)?, read_edges(nodes, data, count)?);
        require(flags <= 1).and_then(|()| state.graphs.check_dependencies(graph, &edges))?;
        let member = state.graphs.captures.members.get_mut(&queue.id).ok_or(Error::IllegalState)?;
        if flags == 1 {
            (member.tail, member.data) = Default::default();
        }
        member.follow(edges);
        Ok(())
    }

    fn cudaThreadExchangeStreamCaptureMode | cuThreadExchangeStreamCaptureMode(_, mode: Out<u32>) {
        let new = mode.as_in().get()?;
        require(new <= RELAXED).and_then(|()| mode.set(MODE.replace(new)))
    }
}
