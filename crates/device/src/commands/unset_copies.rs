//! Copies of unset device memory to the host. A part-filled buffer is normal, so one is a finding only when the
//! checks are strict. Otherwise the supervisor hears of it, in case the program then fails on the poison.

use std::sync::Arc;

use check::{Finding, Host};
use engine::{Address, Memory, ObjectKind, UnsetSource};
use protocol::{Extent, Region};

use super::transfers::pieces;
use crate::state::Device;

fn is_on_host(memory: &Memory, address: u64) -> bool {
    memory.object_near(Address(address)).is_none_or(|object| object.kind == ObjectKind::Pinned)
}

fn first_unset(memory: &Memory, from: Region, extent: Extent) -> Option<(Address, Option<Arc<UnsetSource>>)> {
    if memory.is_all_set(Address(from.address), from.span(extent)) || is_on_host(memory, from.address) {
        return None;
    }
    pieces(from, extent).find_map(|(at, len)| memory.first_unset(at, len))
}

/// Whether `before_copy` would have something to tell, and so needs the copy's site.
pub fn has_unset(device: &Device, to: Region, from: Region, extent: Extent) -> bool {
    let memory = &device.space.memory;
    memory.tracks_unset() && is_on_host(memory, to.address) && first_unset(memory, from, extent).is_some()
}

pub fn before_copy(device: &mut Device, to: Region, from: Region, extent: Extent, site: Option<u64>) {
    let memory = &device.space.memory;
    let is_watched = memory.tracks_unset() && is_on_host(memory, to.address);
    let Some((address, source)) = is_watched.then(|| first_unset(memory, from, extent)).flatten() else {
        return;
    };
    let object = memory.object_near(address);
    if object
        .as_ref()
        .and_then(|object| device.space.record_of(object))
        .is_some_and(|record| record.is_window)
    {
        pieces(from, extent).for_each(|(at, len)| device.space.memory.poison_gaps(at, len));
    }
    let Some(site) = site else { return };
    // A buffer may be mapped only to be written.
    let is_strict =
        device.config.engine.checks.strict && !device.client.call_name(site).starts_with("clEnqueueMap");
    if is_strict || device.space.unset_copies.insert(site) {
        let unset = (address, object.as_ref(), source.as_deref());
        let finding = Finding::from_unset_copy(device.client.call(site), unset, &device.client);
        if is_strict {
            device.report(vec![finding]);
        } else if !device.is_muted {
            device.supervisor.copied_unset(&device.client.with_line(Some(site), finding.message));
        }
    }
}
