//! When to ask the device which bytes to guard against the host's loads and stores.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use protocol::{Queue, Request};

/// Whether the guards need a look when this API call, or the next, ends.
pub static IS_UNSETTLED: AtomicBool = AtomicBool::new(false);

/// Whether the device had no work when the last API call ended, and has been given none since.
pub static IS_DEVICE_IDLE: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub struct HostWatch {
    pub is_off: bool,
    /// Whether the device may have news.
    pub is_stale: bool,
    /// These three are as the device last said.
    pub is_active: bool,
    pub is_busy: bool,
    pub has_flags: bool,
    /// Of the latest command.
    pub queue: Option<Queue>,
    /// How often a host function has held a command up for too long.
    pub timeouts: u32,
}

pub fn ask_to_settle() {
    IS_UNSETTLED.store(true, Relaxed);
}

impl HostWatch {
    pub fn before_request(&mut self, request: &Request, shares_memory: bool) {
        use Request::*;
        match request {
            _ if self.is_off => return,
            Guards(_) | Log(_) | Describe { .. } | Settings | WatchesFlags(true) => return,
            Record { .. } | AwaitEvent { .. } | ForgetEvent(_) => return,
            Launch(launch) if shares_memory => self.queue = Some(launch.queue),
            Copy { transfer, .. } | Fill { transfer, .. } if shares_memory => {
                self.queue = Some(transfer.queue)
            }
            Access { .. } | Gate { .. } | Hold { .. } if shares_memory => {}
            HostRows { .. } => {}
            _ if self.is_active => {}
            _ => return,
        }
        self.is_stale = true;
        IS_DEVICE_IDLE.store(false, Relaxed);
        ask_to_settle();
    }
}
