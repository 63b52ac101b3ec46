//! Large tensors lie in pages that this process maps too, so that operators compute on them in place.
//!
//! A window is not at the tensor's own address, so host code that follows a device pointer still faults. Freed
//! pages are kept for the next tensor of their size, since touching fresh ones costs more than most operators.

use protocol::{Pages, Reply, Request};

use super::tensors::ask_from_script;
use crate::errors::{Error, Result};
use crate::ffi::Handle;
use crate::records::tensors::Windows;
use crate::state::{self, State, expect_reply};

/// As `LARGE` in `torch_access.py`.
const SMALLEST: u64 = 1 << 18;
/// Each takes one of a process's mappings, of which Linux allows 65,530.
const MAX_WINDOWS: usize = 16_384;
const MAX_SPARE_BYTES: u64 = 512 << 20;

/// `None` if this tensor is to have none. A recorder and a debugger must see every byte that is written.
pub(super) fn allocate_window(state: &mut State, context: Handle, size: u64) -> Result<Option<u64>> {
    let is_watched = state.settings().is_recorded || state.settings().debug;
    let Windows { open, spare } = &mut state.tensors.windows;
    if size < SMALLEST || is_watched || open.len() >= MAX_WINDOWS {
        return Ok(None);
    }
    let fits = |pages: &Pages| (size..size.saturating_add(size / 8)).contains(&pages.len);
    let used = spare.iter().rposition(fits).and_then(|at| spare.remove(at));
    let request = Request::AllocateWindow { size, offset: used.map(|pages| pages.offset) };
    let reply = ask_from_script(state, "cudaMalloc", context, request);
    state.tensors.windows.spare.extend(used.filter(|_| reply.is_err()));
    let (address, pages) = match reply {
        // The shared file may be limited, where other memory is not.
        Err(Error::OutOfMemory) => return Ok(None),
        reply => {
            expect_reply!(reply?, Reply::Allocated { address, pages: Some(pages) } => (address, pages))
        }
    };
    if let Some(pages) = used.or_else(|| state.map_anywhere(pages)) {
        state.tensors.windows.open.insert(address, (size, pages));
    }
    Ok(Some(address))
}

/// The device has freed this tensor.
pub(super) fn release_window(state: &mut State, address: u64) {
    let Some((_, pages)) = state.tensors.windows.open.remove(&address) else { return };
    state.tensors.windows.spare.push_back(pages);
    while state.tensors.windows.spare.iter().map(|pages| pages.len).sum::<u64>() > MAX_SPARE_BYTES {
        state.tensors.windows.spare.pop_front().into_iter().for_each(|pages| state.discard(pages));
    }
}

/// Where this process has these bytes of the device's, or 0.
#[unsafe(no_mangle)]
extern "C" fn warpstep_window(address: u64, len: u64) -> u64 {
    match state::lock().tensors.windows.open.range(..=address).next_back() {
        Some((base, (size, pages))) if (address - base).saturating_add(len) <= *size => {
            pages.address + (address - base)
        }
        _ => 0,
    }
}
