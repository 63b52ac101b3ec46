//! The thread that runs the host's functions when their turn in a stream comes.

use std::thread::{self, Thread};

use protocol::{GateId, Queue, Reply, Request};

use crate::call::Patience;
use crate::errors::{Error, Result};
use crate::ffi::Handle;
use crate::host_accesses;
use crate::records::streams::Callback;
use crate::state::{self, PRIMARY, State};
use crate::thread::THREAD;

pub fn run_callbacks() {
    THREAD.with(|thread| thread.runs_callbacks.set(true));
    let mut patience = Patience::default();
    loop {
        let mut state = state::lock();
        if state.callbacks.waiting.is_empty() {
            drop(state);
            thread::park();
        } else if let Ok(Reply::Gate { gate, failure }) = state.request(PRIMARY, Request::NextGate) {
            let callback = state.callbacks.waiting.remove(&gate);
            drop(state);
            host_accesses::settle();
            callback.into_iter().for_each(|callback| callback(failure.map(Error::from)));
            host_accesses::enter();
            state::lock().post(PRIMARY, Request::OpenGate(gate));
            host_accesses::settle();
            patience = Patience::default();
        } else {
            drop(state);
            patience.pause();
        }
    }
}

pub fn add_callback(state: &mut State, context: Handle, queue: Queue, callback: Callback) -> Result {
    let gate = GateId(state.new_handle().0);
    await_gate(state, gate, callback)?;
    state.post(context, Request::Gate { queue, gate });
    Ok(())
}

/// Has the callback run when a queue reaches the gate.
pub fn await_gate(state: &mut State, gate: GateId, callback: Callback) -> Result {
    if state.callbacks.thread.is_none() {
        // The usual size for a C program's threads.
        let builder = thread::Builder::new().name("cuda-callbacks".to_owned()).stack_size(8 << 20);
        state.callbacks.thread =
            Some(builder.spawn(run_callbacks).map_err(|_| Error::OutOfMemory)?.thread().clone());
    }
    state.callbacks.waiting.insert(gate, callback);
    state.callbacks.thread.iter().for_each(Thread::unpark);
    Ok(())
}
