//! Host functions in a stream. The device stops at a gate, which our thread opens after the function.

use std::fmt;

use super::callback_thread::add_callback;
use super::graphs;
use crate::call::api;
use crate::errors::Error;
use crate::ffi::{Handle, Pointer, Show};
use crate::records::operations::Operation;
use crate::records::streams::HostFunction;

type StreamFunction = Option<extern "C" fn(Handle, u32, Pointer)>;

impl Show for StreamFunction {
    fn show(&self, f: &mut fmt::Formatter, _: bool) -> fmt::Result {
        write!(f, "{:#x}", self.map_or(0, |function| function as usize))
    }
}

api! {
    /// The later version's extra argument only says how to wait. After a fault the function is not called.
    fn cudaLaunchHostFunc + ptsz | cudaLaunchHostFunc_v2 + ptsz
        | cuLaunchHostFunc + ptsz | cuLaunchHostFunc_v2 + ptsz(
        call, stream: Handle, function: HostFunction, data: Pointer,
    ) {
        let function = function.ok_or(Error::InvalidValue)?;
        let (mut state, context, queue) = call.capturable(stream)?;
        if state.graphs.captures.takes(queue) {
            return graphs::capture(call, state, context, queue, Operation::Host { function, data });
        }
        add_callback(&mut state, context, queue, Box::new(move |failure| if failure.is_none() { function(data) }))
    }

    fn cudaStreamAddCallback + ptsz | cuStreamAddCallback + ptsz(
        call, stream: Handle, function: StreamFunction, data: Pointer, flags: u32,
    ) {
        let function = function.filter(|_| flags == 0).ok_or(Error::InvalidValue)?;
        let status = |failure: Option<Error>| failure.map_or(0, |error| error as u32);
        let (mut state, context, queue) = call.stream(stream)?;
        add_callback(&mut state, context, queue, Box::new(move |failure| function(stream, status(failure), data)))
    }
}
