//! What the device is told about pages that have guards, and that have been open all the same.

use std::os::unix::fs::MetadataExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use protocol::Request;

use super::copies::HAS_COPIES;
use super::lock::{self, IS_IN_USE};
use super::table::{MAY_MISS_LOADS, SEES_CALLS};
use crate::call_site;
use crate::records::host_watch::{IS_DEVICE_IDLE, ask_to_settle};
use crate::state::{self, PRIMARY, State};

/// Whether the device counts on hearing of each load of a flag.
static WATCHES_FLAGS: AtomicBool = AtomicBool::new(false);

fn has_missed_flags() -> bool {
    WATCHES_FLAGS.load(Relaxed) && MAY_MISS_LOADS.load(Relaxed)
}

/// Call this before the device hears of anything that the host has done since.
pub fn admit_missed_flags(state: &mut State) {
    if has_missed_flags() {
        WATCHES_FLAGS.store(false, Relaxed);
        state.post(PRIMARY, Request::WatchesFlags(false));
    }
}

/// A launch's flags have just been guarded. Says whether they can be watched.
pub fn offer_to_watch_flags(state: &mut State) -> bool {
    admit_missed_flags(state);
    // Another thread may have read them before that. The folder has two links, and one for each thread.
    let is_alone = || std::fs::metadata("/proc/self/task").is_ok_and(|folder| folder.nlink() == 3);
    let watches = IS_IN_USE.load(Relaxed) && is_alone() && {
        lock::in_call(|table, _| table.look_for_open_pages());
        !MAY_MISS_LOADS.load(Relaxed)
    };
    WATCHES_FLAGS.store(watches, Relaxed);
    state.post(PRIMARY, Request::WatchesFlags(watches));
    watches
}

/// Call this as an API call ends, with all its guards in place.
pub fn copy_open_pages(state: &State) {
    let is_idle = !state.host_watch.is_busy && !state.host_watch.is_stale;
    let has_old = !IS_DEVICE_IDLE.swap(is_idle, Relaxed) && HAS_COPIES.load(Relaxed);
    if IS_IN_USE.load(Relaxed)
        && (has_old || is_idle && state.host_watch.is_active && !SEES_CALLS.load(Relaxed))
    {
        lock::in_call(|table, _| table.copy_partial_pages());
    }
}

/// Call this as an API call starts.
pub fn tell() {
    if !HAS_COPIES.load(Relaxed) && !has_missed_flags() {
        return;
    }
    let mut state = state::lock();
    let (is_idle, stored) = (IS_DEVICE_IDLE.load(Relaxed), lock::in_call(|table, _| table.take_stored()));
    admit_missed_flags(&mut state);
    for bytes in stored.into_iter().flatten().filter(|_| is_idle) {
        let request = Request::HostStored { address: bytes.start, size: bytes.end - bytes.start };
        state.post_from(Some(call_site::capture("")), PRIMARY, request);
    }
    ask_to_settle();
}

/// In a forked child.
pub fn forget() {
    WATCHES_FLAGS.store(false, Relaxed);
}
