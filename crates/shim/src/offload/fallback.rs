//! libgomp runs a region on the host without a word if it can't use the device. This gives the word.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, PoisonError};

use protocol::{CallSite, ContextId, Message, Request};

use crate::loader::objects;
use crate::thread::THREAD;
use crate::{call_site, state};

/// The process that has device code, or has run a region. Its forked children keep quiet.
static PROCESS: AtomicU32 = AtomicU32::new(0);
static HAS_CODE: AtomicBool = AtomicBool::new(false);
static HAS_FALLEN_BACK: AtomicBool = AtomicBool::new(false);
/// Whether any of those regions asked for a device.
static WAS_REFUSED: AtomicBool = AtomicBool::new(false);
/// A region has reached the device, or the user has been told.
static IS_SETTLED: AtomicBool = AtomicBool::new(false);
/// The regions that have run on the host.
static TOLD: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

pub fn has_code() -> bool {
    HAS_CODE.load(Relaxed)
}

pub fn code_registered() {
    PROCESS.store(std::process::id(), Relaxed);
    HAS_CODE.store(true, Relaxed);
}

pub fn reached_device() {
    IS_SETTLED.store(true, Relaxed);
}

/// `region` is the address of its host version. One that is `deferred` may yet reach the device.
pub fn ran_on_host(construct: &str, region: u64, wanted_device: bool, is_deferred: bool) {
    PROCESS.store(std::process::id(), Relaxed);
    HAS_FALLEN_BACK.store(true, Relaxed);
    WAS_REFUSED.fetch_or(wanted_device, Relaxed);
    // The program may never reach its exit.
    if wanted_device && !IS_SETTLED.load(Relaxed) && obstacle().is_some() {
        tell();
    }
    let is_new = || TOLD.lock().unwrap_or_else(PoisonError::into_inner).insert(region);
    if !(is_deferred && wanted_device) && is_new() && obstacle().is_none() && state::lock().reports_errors() {
        let why = if wanted_device { "libgomp chose the host for it" } else { "its `if` clause was false" };
        caveat(
            Some(call_site::capture(construct)),
            format!("this region ran on the host, unchecked, as {why}"),
        );
    }
}

fn caveat(site: Option<CallSite>, text: String) {
    let message = Message::new(ContextId(state::PRIMARY.0), Request::Caveat(text));
    let _ = state::lock().exchange(&Message { site, ..message }, &[]);
}

/// What keeps every region off the device.
fn obstacle() -> Option<&'static str> {
    let is = |name, value| std::env::var(name).is_ok_and(|it| it.trim().eq_ignore_ascii_case(value));
    let mut has_plugin = false;
    objects::for_each(|object| has_plugin |= object.soname().starts_with(b"libgomp-plugin-nvptx"));
    Some(match () {
        _ if !has_code() => "the program has no code for it; compile and link with -foffload=nvptx-none",
        _ if is("OMP_TARGET_OFFLOAD", "disabled") => "OMP_TARGET_OFFLOAD is `disabled`",
        _ if is("ACC_DEVICE_TYPE", "host") => "ACC_DEVICE_TYPE is `host`",
        _ if !has_plugin && WAS_REFUSED.load(Relaxed) => {
            "libgomp could not load libgomp-plugin-nvptx.so.1; install libgomp-plugin-nvptx1"
        }
        _ => return None,
    })
}

fn tell() {
    if IS_SETTLED.swap(true, Relaxed) {
        return;
    }
    let chosen = "each chose the host; look at their `if` and `device` clauses, and the default device";
    let why = match HAS_FALLEN_BACK.load(Relaxed) {
        true => format!("libgomp runs them on the host, unchecked, as {}", obstacle().unwrap_or(chosen)),
        false => "the program has code for the device, but entered none of it".to_owned(),
    };
    caveat(None, format!("no target region reached the device: {why}"));
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    extern "C" fn tell_at_exit() {
        // A signal handler may exit in the middle of a call.
        if PROCESS.load(Relaxed) == std::process::id() && !THREAD.with(|thread| thread.holds_state.get()) {
            tell();
        }
    }
    tell_at_exit
};
