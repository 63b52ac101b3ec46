//! Lets another thread get the attention of a client that is in [`crate::Debugger::wait`].

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Ringing makes `wait` return [`crate::Event::Yielded`] soon. Unlike an interrupt, that is no stop: the
/// next `wait` goes on with the same motion.
#[derive(Clone)]
pub struct Doorbell {
    state: Arc<Mutex<State>>,
    interrupt: Arc<AtomicBool>,
}

#[derive(Default)]
struct State {
    has_rung: bool,
    /// Whether a kernel is running forwards. It is made to give way through the interrupt flag.
    is_listening: bool,
    has_interrupted: bool,
}

impl Doorbell {
    pub(crate) fn new(interrupt: Arc<AtomicBool>) -> Doorbell {
        Doorbell { state: Arc::default(), interrupt }
    }

    pub fn ring(&self) {
        let mut state = self.state();
        state.has_rung = true;
        if state.is_listening {
            state.has_interrupted |= !self.interrupt.swap(true, Ordering::Relaxed);
        }
    }

    /// Whether it has rung since the last call.
    pub fn answer(&self) -> bool {
        std::mem::take(&mut self.state().has_rung)
    }

    pub(crate) fn listen(&self) {
        let mut state = self.state();
        state.is_listening = true;
        state.has_interrupted = state.has_rung && !self.interrupt.swap(true, Ordering::Relaxed);
    }

    /// Takes back the bell's own interrupt, and tells whether there was one.
    pub(crate) fn stop_listening(&self) -> bool {
        let mut state = self.state();
        state.is_listening = false;
        self.interrupt.fetch_and(!state.has_interrupted, Ordering::Relaxed);
        std::mem::take(&mut state.has_interrupted)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
