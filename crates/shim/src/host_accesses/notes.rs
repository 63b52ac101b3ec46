//! Accesses that may race, on their way from a signal handler to the device.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use protocol::Request;

use super::table::MAY_MISS_LOADS;
use super::{faults, processor, unseen};
use crate::call_site::{self, Stack};
use crate::loader::objects;
use crate::python::frames;
use crate::state::{self, PRIMARY, State};

pub struct Access {
    pub bytes: Range<u64>,
    pub writes: bool,
    /// Whether the program may not need all the bytes.
    pub is_wide: bool,
    /// The system call that makes it, if one does.
    pub call: Option<&'static str>,
}

struct Note {
    access: Access,
    instruction: u64,
    stack: Stack,
}

static WAITING: Mutex<[Option<Note>; 16]> = Mutex::new([const { None }; _]);
static ARE_WAITING: AtomicBool = AtomicBool::new(false);

pub fn add(access: Access, instruction: u64) {
    let note = Note { access, instruction, stack: Stack::here() };
    // In `free` or `realloc` nothing may be allocated. But Python's frames can be read only now.
    if note.access.call.is_some() || !faults::is_in_c_library(instruction) || frames::interpreter().is_some()
    {
        return keeping_errno(|| {
            // One of those may be the read of a flag.
            send_waiting();
            send(&mut state::lock(), note, frames::capture());
            super::settle();
        });
    }
    let mut waiting = WAITING.lock().unwrap_or_else(PoisonError::into_inner);
    match waiting.iter_mut().find(|slot| slot.is_none()) {
        Some(slot) => *slot = Some(note),
        None => MAY_MISS_LOADS.store(true, Relaxed),
    }
    ARE_WAITING.store(true, Relaxed);
}

fn keeping_errno(work: impl FnOnce()) {
    // SAFETY: it is this thread's, and lasts as long as that does.
    unsafe {
        let errno = *libc::__errno_location();
        work();
        *libc::__errno_location() = errno;
    }
}

pub fn are_waiting() -> bool {
    ARE_WAITING.load(Relaxed)
}

/// Call this as an API call starts, which might wait for the commands that they race with.
pub fn send_waiting() {
    if are_waiting() {
        ARE_WAITING.store(false, Relaxed);
        let notes = WAITING.lock().unwrap_or_else(PoisonError::into_inner).each_mut().map(Option::take);
        notes.into_iter().flatten().for_each(|note| send(&mut state::lock(), note, Vec::new()));
    }
}

/// In a forked child.
pub fn forget() {
    ARE_WAITING.store(false, Relaxed);
    WAITING.try_lock().into_iter().for_each(|mut waiting| waiting.fill_with(|| None));
}

fn send(state: &mut State, note: Note, script: Vec<protocol::ScriptFrame>) {
    let Note { access: Access { bytes, writes, is_wide, call }, instruction, stack } = note;
    // The others are return addresses, which lie just past their instructions.
    let callers = stack.addresses().iter().copied().skip_while(|&address| address != instruction).skip(1);
    let mut addresses: Vec<u64> =
        [instruction + u64::from(call.is_none())].into_iter().chain(callers).collect();
    objects::for_each(|object| addresses.retain(|&address| !object.is_ours() || !object.contains(address)));
    addresses.drain(..addresses.iter().take_while(|&&address| faults::is_in_c_library(address)).count());
    let size = bytes.end - bytes.start;
    let is_polled = !writes && call.is_none() && size <= 8 && processor::is_polling(instruction);
    let site = call_site::of(call.unwrap_or_default(), addresses, script);
    unseen::admit_missed_flags(state);
    state.post_from(
        Some(site),
        PRIMARY,
        Request::HostAccess { address: bytes.start, size, writes, is_wide, is_polled },
    );
}
