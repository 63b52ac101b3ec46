//! Which copy of the CUDA runtime a call came through.
//!
//! A process may have several, of different releases. Each has its own signatures, structures and last error
//! (runtime API, "Version mixing rules"). A copy that we have taken over reaches us through thunks that name
//! it. A call straight to an exported name is for our own.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicU64;

use protocol::FailureId;

use crate::errors::Error;

/// A release, as `CUDART_VERSION` numbers it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub i32);

impl Version {
    /// Such a runtime can't say which it is without a driver.
    pub const BEFORE_11_8: Version = Version(0);
    pub const CUDA_11_8: Version = Version(11080);
    pub const CUDA_12: Version = Version(12000);
    pub const CUDA_13: Version = Version(13000);
    pub const CUDA_13_4: Version = Version(13040);
    /// That of our driver, and of our own runtime.
    pub const OWN: Version = Version(protocol::Inventory::CUDA_VERSION.cast_signed());

    pub fn major(self) -> i32 {
        self.0 / 1000
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Runtime {
    /// Tells copies of one release apart.
    pub number: u32,
    pub version: Version,
}

#[derive(Clone, Copy)]
pub struct LastError {
    pub error: Error,
    /// The failed calls that are findings unless the program asks for this.
    pub unread: Option<FailureId>,
}

/// One function of one copy.
pub struct Entry {
    pub runtime: Runtime,
    pub symbol: &'static str,
    /// HIP's name, if that is what the program has called.
    pub alias: Option<&'static str>,
    /// The address of our function, or 0 until it is known.
    pub target: AtomicU64,
}

impl Entry {
    pub const fn of_hip(name: &'static str, symbol: &'static str) -> Entry {
        Entry { runtime: Runtime::HIP, symbol, alias: Some(name), target: AtomicU64::new(0) }
    }
}

thread_local! {
    static ENTERED: Cell<Option<&'static Entry>> = const { Cell::new(None) };
    /// It has no destructor, so calls from other destructors still work.
    static LAST_ERRORS: ManuallyDrop<RefCell<Vec<(Runtime, LastError)>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

/// A thunk calls this on its way.
pub fn note_entry(entry: &'static Entry) {
    ENTERED.set(Some(entry));
}

/// The thunk that this thread came through last, unless that has been asked for already.
pub fn take_entry() -> Option<&'static Entry> {
    ENTERED.take()
}

pub fn forget_last_errors() {
    LAST_ERRORS.with(|errors| errors.borrow_mut().clear());
}

impl Runtime {
    pub const OWN: Runtime = Runtime { number: 0, version: Version::OWN };
    /// Where HIP has CUDA's functions, they have the signatures of this release.
    pub const HIP: Runtime = Runtime { number: u32::MAX, version: Version::CUDA_12 };

    /// The runtime of the call that is starting, and the name that it was called by. A function that never
    /// asks leaves its entry behind.
    pub fn of_call(symbol: &'static str) -> (Runtime, &'static str) {
        match take_entry().filter(|entry| entry.symbol.starts_with(symbol)) {
            Some(entry) => (entry.runtime, entry.alias.unwrap_or(symbol)),
            None if symbol.trim_start_matches('_').starts_with("hip") => (Runtime::HIP, symbol),
            None => (Runtime::OWN, symbol),
        }
    }

    /// This thread's.
    pub fn last_error(self) -> Option<LastError> {
        LAST_ERRORS.with(|errors| errors.borrow().iter().find(|(it, _)| *it == self).map(|&(_, error)| error))
    }

    pub fn set_last_error(self, error: Option<LastError>) {
        LAST_ERRORS.with(|errors| {
            let mut errors = errors.borrow_mut();
            errors.retain(|(it, _)| *it != self);
            errors.extend(error.map(|error| (self, error)));
        });
    }
}
