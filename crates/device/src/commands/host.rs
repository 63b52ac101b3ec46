//! The host's own use of memory that commands use too.

use std::ops::Range;

use check::{Finding, HostAccess, Timeline};
use engine::{Access, Address, Kernel};
use protocol::{Extent, Guards, MemoryKind, Pages, Queue, Refusal, Region, Reply};

use crate::answer::{Answer, Caller, Stop};
use crate::ordering::rows;
use crate::state::Device;
use crate::tasks::Holder;

/// A recording may say anything, and rows take memory.
const MOST_ROWS: u64 = 1 << 24;

fn access(writes: bool) -> Access {
    if writes { Access::Write } else { Access::Read }
}

/// An allocation. What the host maps too starts unset.
pub fn allocate(device: &mut Device, caller: Caller, kind: MemoryKind, size: u64, tag: u32) -> Answer {
    let reply = device.space.allocate(caller, kind, size, tag)?;
    if let Reply::Allocated { address, pages: pages @ Some(Pages { offset, .. }) } = reply {
        let is_checked = device.space.memory.tracks_unset() || device.config.settings.is_recorded;
        let is_live = device.client.recorded.is_none();
        let unpoisoned = device.space.memory.follow_host_stores(Address(address), is_checked && is_live);
        if is_checked && is_live && !unpoisoned.is_empty() {
            device.space.untouched.add(address, offset, unpoisoned);
        }
        watch(device, address, pages);
    }
    Ok(reply)
}

/// A command is about to run. One that `may_wait` may hear from the host of stores that have yet to be made.
pub fn look_for_touches(device: &mut Device, may_wait: impl FnOnce() -> bool) {
    let space = &mut device.space;
    for (base, holes) in space.untouched.changes(&space.arena, may_wait) {
        device.link.recorder().into_iter().for_each(|recorder| recorder.add_untouched(base, holes.clone()));
        space.memory.set_untouched(Address(base), holes);
    }
}

pub fn register(device: &mut Device, caller: Caller, address: u64, size: u64, tag: u32) -> Answer {
    device
        .space
        .register(caller, address, size, tag, &device.client)
        .inspect(|_| watch(device, address, None))
}

/// The host maps the object that starts here. It may have pages to itself.
pub fn watch(device: &mut Device, base: u64, pages: Option<Pages>) {
    if let Some(end) = device.space.memory.object_near(Address(base)).map(|object| base + object.size) {
        device.ordering.streams.guards.add_object(base..end, pages.map_or(end, |it| it.address + it.len));
    }
}

pub fn guards(device: &mut Device, queue: Option<Queue>) -> Answer {
    let (streams, queues) = (&mut device.ordering.streams, &device.schedule.queues);
    if !streams.guards.is_on {
        return Err(Refusal::NotFound.into());
    }
    let changes = streams.take_guards();
    let is_held_up = queue.is_some_and(|queue| !queues.is_queue_idle(queue.id, queues.now()))
        && queues.gates().any(|(.., holder)| holder != Holder::Caller);
    Ok(Reply::Guards(Guards {
        changes,
        is_active: !streams.guards.is_empty() || !queues.is_empty(),
        is_held_up,
        is_busy: !queues.is_empty(),
        has_flags: std::mem::take(&mut streams.guards.has_flags),
    }))
}

pub fn accessed(
    device: &mut Device,
    caller: Caller,
    bytes: Range<u64>,
    [writes, is_wide, is_polled, is_past]: [bool; 4],
) {
    let own = HostAccess {
        call: device.client.call(caller.site_or_unknown()),
        access: access(writes),
        bytes,
        is_wide,
        is_polled,
        is_past,
    };
    let finding = device.ordering.streams.host_accessed(own, &device.space.memory, &device.client);
    device.report(Vec::from_iter(finding));
}

pub fn lend(
    device: &mut Device,
    caller: Caller,
    queue: Queue,
    (region, extent): (Region, Extent),
    writes: bool,
) -> Answer {
    let (site, timeline) = (caller.site.ok_or(Stop::WhoCalls)?, Timeline { context: caller.context, queue });
    let is_fit = !extent.is_empty()
        && region.holds(extent)
        && region.address.checked_add(region.span(extent)).is_some();
    // The copy from a buffer that is staged may still be in its queue.
    if !is_fit
        || extent.height.saturating_mul(extent.depth) > MOST_ROWS
        || !device.schedule.is_turn_of(caller, queue)
    {
        return Ok(Reply::Done);
    }
    let (rows, ordering) = (rows(region, extent), &mut device.ordering);
    if ordering.checks_races() {
        let races = ordering.streams.lent(
            timeline,
            (site, access(writes), rows),
            &device.space.memory,
            &device.client,
        );
        device.report(races);
    } else {
        ordering.streams.guess(timeline, &rows, access(writes), true);
    }
    Ok(Reply::Done)
}

pub fn uses_freed(device: &mut Device, caller: Caller, bytes: Range<u64>, writes: bool, is_local: bool) {
    let (freed, call) = (device.client.freeing_site.take(), device.client.call(caller.site_or_unknown()));
    let finding = Finding::from_dead_buffer(call, (access(writes), bytes), is_local, freed, &device.client);
    device.report(vec![finding]);
}

/// Whether a kernel may wait for a flag of the host's.
pub fn may_poll(kernel: &Kernel) -> bool {
    kernel.traits.has_fences || kernel.traits.has_acquires || kernel.traits.loads_strongly
}
