//! Takes this module's place on a processor that has no part in it.

use std::sync::atomic::Ordering::Relaxed;

use protocol::Request;

use crate::records::host_watch::IS_UNSETTLED;
use crate::state::{self, PRIMARY};

pub mod lock {
    pub fn open_all() {}
}

pub fn enter() {}

pub fn settle() {
    if IS_UNSETTLED.swap(false, Relaxed) {
        let mut state = state::lock();
        state.host_watch.is_off = true;
        if state.request(PRIMARY, Request::Guards(None)).is_ok() {
            state.note_once("the host's loads and stores are checked for races only on x86-64".to_owned());
        }
    }
}
