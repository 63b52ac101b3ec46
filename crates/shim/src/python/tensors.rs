//! The memory of PyTorch's tensors. With its cache off it calls `cudaMalloc` and `cudaFree` for each, so each has
//! exact bounds. These take the place of those two, and otherwise act as the cache would: they wait for
//! nothing, order no streams, work during a capture, and keep statistics.

use std::sync::atomic::Ordering::Relaxed;

use protocol::{ContextId, MemoryKind, Message, Reply, Request};

use super::record_stream;
use super::windows::{allocate_window, release_window};
use crate::call::Call;
use crate::errors::{Error, Result};
use crate::ffi::{Handle, Out, Pointer};
use crate::loader::{elf, objects, redirect};
use crate::records::contexts;
use crate::records::tensors::{ARE_SERVED, Statistics, Tensor, are_served};
use crate::state::{self, PRIMARY, State, expect_reply};
use crate::{debugged, lifetime};

// What `warpstep_tensor_statistics` may do once it has answered.
const RESET_PEAK: u32 = 1;
const RESET_ACCUMULATED: u32 = 2;

fn open_capture(state: &State) -> Option<u64> {
    state.graphs.captures.is_any_open().then_some(state.tensors.capture)
}

pub(super) fn ask_from_script(
    state: &mut State,
    function: &str,
    context: Handle,
    request: Request,
) -> Result<Reply> {
    let mut message = Message::new(ContextId(context.0), request);
    state.sites.add_to(&mut message, function);
    Ok(state.exchange(&message, &[])?)
}

fn allocate_tensor(state: &mut State, context: Handle, size: u64) -> Result<u64> {
    if !std::mem::replace(&mut state.tensors.has_started, true) {
        state.post(PRIMARY, Request::FollowUnset);
    }
    release_tensors(state);
    if let Some(address) = allocate_window(state, context, size)? {
        return Ok(address);
    }
    let request = match debugged::is_on() {
        true => Request::AllocateInspectable { size },
        false => Request::Allocate { kind: MemoryKind::Device, size, tag: 0 },
    };
    let reply = ask_from_script(state, "cudaMalloc", context, request)?;
    let (address, pages) = expect_reply!(reply, Reply::Allocated { address, pages } => (address, pages));
    pages.into_iter().for_each(|pages| state.map_for_debugger(pages));
    Ok(address)
}

fn release_tensors(state: &mut State) {
    while let Some(&(context, address)) = state.tensors.waiting.last() {
        match ask_from_script(state, "cudaFree", context, Request::Release { address }) {
            Ok(Reply::Pending(_)) => return,
            Ok(Reply::Released(pages)) => state.release_pages(pages, Some(address)),
            _ => {}
        }
        state.tensors.waiting.pop();
        release_window(state, address);
    }
}

extern "C" fn allocate(result: Out<Pointer>, size: u64) -> u32 {
    let allocate = |call: Call| {
        let stream = record_stream::current();
        let (mut state, context) = call.context()?;
        result.set(Pointer::NULL)?;
        if size == 0 {
            return Ok(());
        }
        let address = allocate_tensor(&mut state, context, size)?;
        let device = contexts::primary_of(context).unwrap_or(0) as i32;
        let tensor =
            Tensor { context, device, size, stream, recorded: Vec::new(), capture: open_capture(&state) };
        record_stream::allocated(&mut state, address, &tensor);
        for (statistic, amount) in
            state.tensors.statistics.entry(device).or_default().iter_mut().zip(tensor.amounts())
        {
            (statistic.current, statistic.allocated) =
                (statistic.current + amount, statistic.allocated + amount);
            statistic.peak = statistic.peak.max(statistic.current);
        }
        state.tensors.live.insert(address, tensor);
        result.set(Handle(address))
    };
    Call::new("cudaMalloc", false).run(allocate).map_or_else(|error: Error| error as u32, |()| 0)
}

/// It never fails, since PyTorch calls it in destructors.
extern "C" fn free(address: u64) -> u32 {
    if !lifetime::is_between_calls() {
        return 0;
    }
    let mut state = state::lock();
    // A forked child has none of its parent's.
    let Some(tensor) = state.tensors.live.remove(&address) else { return 0 };
    record_stream::freed(&mut state, address, &tensor);
    let (capture, tensors) = (open_capture(&state).or(tensor.capture), &mut state.tensors);
    for (statistic, amount) in
        tensors.statistics.entry(tensor.device).or_default().iter_mut().zip(tensor.amounts())
    {
        (statistic.current, statistic.freed) = (statistic.current - amount, statistic.freed + amount);
    }
    let list = capture.map_or(&mut tensors.waiting, |capture| tensors.held.entry(capture).or_default());
    list.push((tensor.context, address));
    release_tensors(&mut state);
    0
}

/// Call it once PyTorch is loaded.
#[unsafe(no_mangle)]
extern "C" fn warpstep_serve_tensors() -> bool {
    let mut found = None;
    objects::for_each(|object| {
        if object.soname() == b"libc10_cuda.so" {
            found = Some((object.own_path(), object.bias));
        }
    });
    let choose = |name: &[u8], _: Option<&[u8]>| match name {
        b"cudaMalloc" => Some(allocate as *const () as u64),
        b"cudaFree" => Some(free as *const () as u64),
        _ => None,
    };
    let rebind = |(path, bias): (std::path::PathBuf, u64)| {
        let file = elf::map_file(&path)?;
        record_stream::install(&file, bias);
        redirect::rebind(&file, bias, choose).ok()
    };
    ARE_SERVED.store(found.and_then(rebind).is_some(), Relaxed);
    are_served()
}

/// What is allocated or freed while a capture is open stays until this number is dropped.
#[unsafe(no_mangle)]
extern "C" fn warpstep_hold_tensors(capture: u64) {
    state::lock().tensors.capture = capture;
}

#[unsafe(no_mangle)]
extern "C" fn warpstep_drop_tensors(capture: u64) {
    let mut state = state::lock();
    let tensors = &mut state.tensors;
    tensors.waiting.extend(tensors.held.remove(&capture).unwrap_or_default());
    tensors.live.values_mut().for_each(|tensor| _ = tensor.capture.take_if(|&mut it| it == capture));
    release_tensors(&mut state);
}

#[unsafe(no_mangle)]
extern "C" fn warpstep_tensor_statistics(device: i32, then: u32, result: Out<Statistics>) {
    let mut state = state::lock();
    let statistics = state.tensors.statistics.entry(device).or_default();
    result.offer(*statistics);
    for statistic in statistics {
        match then {
            RESET_PEAK => statistic.peak = statistic.current,
            RESET_ACCUMULATED => (statistic.allocated, statistic.freed) = (0, 0),
            _ => {}
        }
    }
}

/// Whether an access may take part in a race between streams, so that it must be exact.
#[unsafe(no_mangle)]
extern "C" fn warpstep_watches_streams() -> bool {
    matches!(state::lock().request(PRIMARY, Request::WatchesAccesses), Ok(Reply::Done))
}
