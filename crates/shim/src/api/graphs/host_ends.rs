//! The ordinary memory at the ends of a graph's copies. A graph keeps only its address.

use std::sync::Arc;

use protocol::{CallSite, Region, Reply, Request};

use crate::ffi::Handle;
use crate::host_buffers::{End, HostBuffer};
use crate::records::operations::{Operation, Task};
use crate::state::{PRIMARY, State};

pub fn watch(state: &mut State, operation: &Operation) -> Vec<Arc<HostBuffer>> {
    let &Operation::Copy { to, from, extent, .. } = operation else { return Vec::new() };
    if !state.reports_errors() && !state.settings().is_recorded {
        return Vec::new();
    }
    let watch = |(end, is_target): (Region, bool)| {
        let described =
            (!end.on_device).then(|| state.request(PRIMARY, Request::Describe { address: end.address }));
        let Some(Ok(Reply::Described(None))) = described else { return None };
        HostBuffer::watch(end.address..end.address.saturating_add(end.span(extent)), is_target).map(Arc::new)
    };
    [(from, false), (to, true)].into_iter().filter_map(watch).collect()
}

/// Reports the ends that are gone. Says whether the copy can be made all the same, and harm nothing.
pub fn check(state: &mut State, task: &Task, context: Handle) -> bool {
    let mut is_harmless = true;
    for (buffer, end) in task.host_buffers.iter().filter_map(|buffer| Some((buffer, buffer.end()?))) {
        let is_local = matches!(end, End::Returned);
        if let End::Freed(site) = end {
            state.post_from(Some(site), context, Request::HostFreed);
        }
        let (address, size) = (buffer.bytes.start, buffer.bytes.end - buffer.bytes.start);
        let request = Request::UsesFreed { address, size, writes: buffer.is_target, is_local };
        state.post_from(Some(CallSite::clone(&task.site)), context, request);
        is_harmless &= !buffer.is_target && buffer.is_mapped();
    }
    is_harmless
}
