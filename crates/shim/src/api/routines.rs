//! Routines: host code that acts as a command in a stream, and reaches device memory by checked accesses.
//!
//! These functions are for warpstep's own stand-ins and Python adapters. Each returns a `cudaError_t`, and
//! leaves the program's last error alone.

use std::cell::RefCell;
use std::io::{Read, Write};
use std::ops::Range;
use std::sync::{Arc, PoisonError};

use protocol::{Axis, CallSite, ContextId, GateId, Message, Operand, Queue, Reply, Request, Tick, Use};

use super::callback_thread::await_gate;
use super::graphs;
use crate::call::{Call, ask_until_answered};
use crate::call_site;
use crate::errors::{Error, Result};
use crate::ffi::{Handle, In, Out, Pointer, Text, host_memory};
use crate::records::operations::Operation;
use crate::records::routines::{Release, Routine, SPENT};
use crate::records::tensors;
use crate::state::{self, Locked, PRIMARY, connected, expect_reply};

const WRITE: u32 = 1;
/// The host's buffer has the device's strides. Otherwise the rows lie end to end in it.
const SPREAD: u32 = 2;
/// Unset bytes are no finding.
const CARRIED: u32 = 4;
/// Set by a carried read that met some.
const HAS_UNSET: u32 = 8;
/// `host` is a window on the device's memory, so the access is only checked.
const IN_PLACE: u32 = 16;
/// The bits from here up are the alignment, or 0.
const ALIGNMENT_SHIFT: u32 = 8;

#[derive(Clone, Copy)]
#[repr(C)] // Shared with our own stand-ins and adapters.
struct Given<'a> {
    name: Text<'a>,
    address: u64,
    width: u64,
    /// Each is a count and a stride in bytes.
    axes: In<'a, [u64; 2]>,
    rank: u32,
    flags: u32,
    /// If null, only the bounds are checked.
    host: Pointer,
    /// Null, or a byte for each of `host`'s, which is not 0 where that is unset.
    unset: Pointer,
}

/// An operand, with its end in this process.
struct Mirrored<'a> {
    operand: Operand,
    given: Given<'a>,
}

impl<'a> Mirrored<'a> {
    fn new(given: Given<'a>) -> Result<Self> {
        let used = match (given.flags & WRITE != 0, given.host == Handle::NULL) {
            (true, true) => Use::WillWrite,
            (true, false) => Use::Write,
            (false, true) => Use::WillRead,
            (false, false) if given.flags & CARRIED != 0 => Use::Carry,
            (false, false) => Use::Read,
        };
        let axes = (0..given.rank as usize)
            .map(|at| given.axes.at(at).map(|[count, stride]| Axis { count, stride }));
        let operand = Operand {
            name: given.name.string()?,
            used,
            address: given.address,
            alignment: (given.flags >> ALIGNMENT_SHIFT).into(),
            width: given.width,
            axes: axes.collect::<Result<_>>()?,
            unset: Vec::new(),
            is_in_place: given.flags & IN_PLACE != 0,
        };
        let operand = if given.flags & SPREAD != 0 { operand.sorted() } else { operand.joined() };
        let mut mirrored = Mirrored { operand, given };
        if used == Use::Write && given.unset != Handle::NULL {
            mirrored.operand.unset = mirrored.gaps();
        }
        Ok(mirrored)
    }

    /// Gives the rows of `host` or `unset` to `each`, after the count of the bytes that came before.
    fn read_rows(&self, buffer: Pointer, mut each: impl FnMut(u64, &[u8])) {
        // SAFETY: the caller has given these bytes to this call.
        self.for_each_row(buffer, |sent, row| each(sent, unsafe { &*row }));
    }

    /// The same, for an operand that is read from the device.
    fn fill_rows(&self, buffer: Pointer, mut each: impl FnMut(u64, &mut [u8])) {
        // SAFETY: the caller has given these bytes to be written, and only one slice of them lives at a time.
        self.for_each_row(buffer, |sent, row| each(sent, unsafe { &mut *row }));
    }

    fn for_each_row(&self, buffer: Pointer, mut each: impl FnMut(u64, *mut [u8])) {
        let mut visit = |sent, offset, len: u64| {
            each(sent, std::ptr::slice_from_raw_parts_mut(host_memory(buffer.0 + offset), len as usize))
        };
        let Operand { width, .. } = self.operand;
        if self.given.flags & SPREAD != 0 {
            self.operand.rows().zip(0..).for_each(|(offset, index)| visit(index * width, offset, width));
        } else if !self.operand.is_empty() {
            visit(0, 0, self.operand.size());
        }
    }

    fn gaps(&self) -> Vec<Range<u64>> {
        let mut gaps = Vec::new();
        self.read_rows(self.given.unset, |mut at, marks| {
            for run in marks.chunk_by(|a, b| (*a == 0) == (*b == 0)) {
                gaps.extend((run[0] != 0).then_some(at..at + run.len() as u64));
                at += run.len() as u64;
            }
        });
        gaps
    }

    fn mark(&self, mut gaps: &[Range<u64>]) {
        self.fill_rows(self.given.unset, |start, marks| {
            let end = start + marks.len() as u64;
            marks.fill(0);
            for gap in gaps.iter().take_while(|gap| gap.start < end) {
                marks[(gap.start.max(start) - start) as usize..(gap.end.min(end) - start) as usize].fill(1);
            }
            gaps = &gaps[gaps.iter().take_while(|gap| gap.end <= end).count()..];
        });
    }
}

fn release_spent() {
    let spent = std::mem::take(&mut *SPENT.lock().unwrap_or_else(PoisonError::into_inner));
    spent.into_iter().for_each(|(release, data)| release(data));
}

/// Where accesses go.
struct Turn {
    name: String,
    context: Handle,
    queue: Queue,
    /// A gate holds the queue for it, so it waits for nothing.
    is_held: bool,
    /// Taken once the device has asked for it.
    site: Option<CallSite>,
}

thread_local! {
    static TURN: RefCell<Option<Turn>> = const { RefCell::new(None) };
}

impl Routine {
    fn run(&self, (context, queue): (Handle, Queue), site: Option<CallSite>) -> Result {
        let outer = TURN.replace(Some(Turn { name: self.name.clone(), context, queue, is_held: true, site }));
        let status = (self.body)(self.data);
        TURN.set(outer);
        if status == 0 { Ok(()) } else { Err(Error::InvalidValue) }
    }

    /// Runs it on this thread if its turn has come, and otherwise leaves it to the one that runs host functions.
    pub fn queue(
        self: &Arc<Self>,
        mut state: Locked,
        lane: (Handle, Queue),
        site: Option<&CallSite>,
    ) -> Result {
        let site = site.map(|site| CallSite { function: self.name.clone(), ..site.clone() });
        let ((context, queue), gate) = (lane, GateId(state.new_handle().0));
        if let Reply::Queued = state.request(context, Request::Hold { queue, gate })? {
            let (routine, site) = (Arc::clone(self), site.unwrap_or_else(|| call_site::capture(&self.name)));
            // A failure has its finding, or comes from a context that has failed.
            return await_gate(
                &mut state,
                gate,
                Box::new(move |_| routine.run(lane, Some(site)).unwrap_or(())),
            );
        }
        drop(state);
        let result = self.run(lane, site);
        state::lock().post(PRIMARY, Request::OpenGate(gate));
        result
    }
}

impl Turn {
    fn access(&mut self, mut state: Locked, given: Out<Given>, count: usize) -> Result {
        let all = (0..count).map(|at| Mirrored::new(given.as_in().at(at)?)).collect::<Result<Vec<_>>>()?;
        let operands = all.iter().map(|it| it.operand.clone()).collect();
        let mut message =
            Message::new(ContextId(self.context.0), Request::Access { queue: self.queue, operands });
        (message.horizon, message.site) = (self.is_held.then(Tick::default), self.site.clone());
        if !self.is_held && tensors::are_served() {
            state.sites.add_to(&mut message, &self.name);
        }
        let (mut state, reply) = ask_until_answered(state, &mut message, &self.name)?;
        self.site = message.site;
        let gaps = expect_reply!(reply, Reply::Accessed(gaps) => gaps);
        let channel = state.channel();
        let sent = || all.iter().filter(|it| !it.operand.is_in_place);
        for read in sent().filter(|it| matches!(it.operand.used, Use::Read | Use::Carry)) {
            read.fill_rows(read.given.host, |_, row| connected(channel.read_exact(row)));
        }
        for written in sent().filter(|it| it.operand.used == Use::Write) {
            written.read_rows(written.given.host, |_, row| connected(channel.write_all(row)));
        }
        for (at, (read, gaps)) in all.iter().zip(gaps).enumerate().filter(|(_, (_, gaps))| !gaps.is_empty()) {
            if read.given.unset != Handle::NULL {
                read.mark(&gaps);
            }
            given.set_at(at, Given { flags: read.given.flags | HAS_UNSET, ..read.given })?;
        }
        Ok(())
    }
}

/// A routine has the runtime's view of contexts and streams.
fn as_runtime(body: impl FnOnce(Call) -> Result) -> Result {
    let result = Call::new("cudaRoutine", false).run(body);
    crate::host_accesses::settle();
    result
}

fn status(result: Result) -> u32 {
    result.map_or_else(|error| error as u32, |()| 0)
}

/// Reads and then writes, in the stream's turn. In a routine's body the name and the stream are the routine's.
#[unsafe(no_mangle)]
extern "C" fn warpstepAccess(name: Text, stream: Handle, operands: Out<Given>, count: usize) -> u32 {
    let in_routine = TURN.with_borrow_mut(|turn| Some(turn.as_mut()?.access(state::lock(), operands, count)));
    status(in_routine.unwrap_or_else(|| {
        as_runtime(|call| {
            let (name, (state, context, queue)) = (name.string()?, call.stream(stream)?);
            Turn { name, context, queue, is_held: false, site: None }.access(state, operands, count)
        })
    }))
}

/// Has `body` run in the stream's turn, or in each launch of the graph that captures it. Once it can't run
/// again, `release` is called, by this call or a later one.
#[unsafe(no_mangle)]
extern "C" fn warpstepEnqueue(
    name: Text,
    stream: Handle,
    body: extern "C" fn(Pointer) -> u32,
    release: Option<Release>,
    data: Pointer,
) -> u32 {
    let routine = Arc::new(Routine { name: name.string().unwrap_or_default(), body, release, data });
    let result = as_runtime(move |call| {
        let (state, context, queue) = call.capturable(stream)?;
        if state.graphs.captures.takes(queue) {
            return graphs::capture(call, state, context, queue, Operation::Routine(routine));
        }
        routine.queue(state, (context, queue), None)
    });
    release_spent();
    status(result)
}

/// A library's call has failed, which is a finding.
#[unsafe(no_mangle)]
extern "C" fn warpstepFailed(name: Text, error: Text, arguments: Text) {
    let ([name, error, arguments], mut state) =
        ([name, error, arguments].map(|text| text.string().unwrap_or_default()), state::lock());
    if state.reports_errors() {
        state.report_error(&name, error, arguments);
    }
}

/// A library's call needs something that its stand-in lacks.
#[unsafe(no_mangle)]
extern "C" fn warpstepLacks(what: Text) {
    crate::loader::stand_ins::lack(&what.string().unwrap_or_default());
}

/// How many kernels the program has launched. It waits for the device, which a running kernel keeps busy.
#[unsafe(no_mangle)]
extern "C" fn warpstepLaunches() -> u64 {
    let mut state = state::lock();
    let _ = state.request(PRIMARY, Request::Settings);
    state.launches
}
