//! What a test runner's adapter calls, so that each test answers for its own findings and spoils no other.

use std::time::{Duration, Instant};

use protocol::{Reply, Request, Verdict};

use crate::call::Patience;
use crate::state::{self, PRIMARY};

/// How long a test's end waits for its callbacks, which may themselves be waiting for its teardown.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

type Receiver = extern "C" fn(*const u8, usize);

/// Call it before each test, as a forked child starts afresh. False means that this is no run of `check`.
#[unsafe(no_mangle)]
extern "C" fn warpstep_isolate_tests() -> bool {
    if crate::debugged::is_on() || std::env::var_os(protocol::SOCKET_VARIABLE).is_none() {
        return false;
    }
    let mut state = state::lock();
    if !state.runs_tests && state.reports_errors() && !state.settings().debug {
        state.runs_tests = true;
        state.post(PRIMARY, Request::IsolateTests);
    }
    state.runs_tests
}

/// Waits for the work that is queued. Then `receive` gets two texts: what should fail the test, and what may
/// explain its failure. Both cover the time since the last call.
#[unsafe(no_mangle)]
extern "C" fn warpstep_test_verdict(receive: Receiver) {
    let (mut patience, mut waited) = (Patience::default(), Duration::ZERO);
    let Verdict { errors, notes, needs_recovery } = loop {
        let reply = state::lock().request(PRIMARY, Request::Verdict { may_wait: waited < LONGEST_WAIT });
        if let Ok(Reply::Verdict(verdict)) = reply {
            break verdict;
        }
        // The time that kernels take doesn't count.
        let start = Instant::now();
        patience.pause();
        waited += start.elapsed();
    };
    if needs_recovery {
        let mut state = state::lock();
        state.post(PRIMARY, Request::Recover);
        state.contexts.values_mut().for_each(|context| context.failure = None);
    }
    if needs_recovery || !errors.is_empty() {
        crate::runtimes::forget_last_errors();
    }
    [errors, notes].iter().for_each(|text| receive(text.as_ptr(), text.len()));
}
