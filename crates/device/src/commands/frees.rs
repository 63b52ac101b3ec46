//! Frees and resets: what each waits for, and which call may free what.

use check::Finding;
use engine::{Address, ObjectKind, Origin};
use protocol::{ContextId, MemoryKind, Pages, Queue, Refusal, Reply, Work};

use super::programs::drop_program;
use crate::answer::{Answer, Caller, Stop};
use crate::leftovers;
use crate::state::Device;
use crate::tasks::Task;

/// The kinds of memory that a pool can hold.
const POOLED: [MemoryKind; 3] = [MemoryKind::Device, MemoryKind::Managed, MemoryKind::Pinned];

pub fn free(device: &mut Device, caller: Caller, address: u64, kinds: &[MemoryKind]) -> Answer {
    // Freeing a pool's memory waits for nothing (runtime API, `cudaFree`). A graph's must at least exist.
    let is_stream_ordered = device.space.is_stream_ordered(address);
    if !is_stream_ordered || device.space.is_expected(address) {
        device.schedule.after(caller, Work::Context)?;
    }
    if !is_stream_ordered {
        after_owners(device, caller, &[address])?;
        device.note_implied_wait(caller.context, Work::Context);
        device.link.deliver_output();
    }
    // An error in a destructor would end the process, with all the tests to come.
    if device.isolation.is_none() {
        device.health.check(caller.context)?;
    }
    may_free(device, caller, address, kinds)?;
    let (ordering, memory) = (&device.ordering, &device.space.memory);
    if let Some(bytes) = ordering.watched_object(address, memory).filter(|_| is_stream_ordered) {
        let call = (caller.site_or_unknown(), bytes);
        device.report(ordering.streams.freeing_at_once(caller.context, call, memory, &device.client));
    }
    Ok(Reply::Released(release(device, address, caller.origin()).into_iter().collect()))
}

pub fn release_when_idle(device: &mut Device, caller: Caller, address: u64) -> Answer {
    // A reset may have freed it already.
    if let Some(context) = device.space.record(address).map(|record| record.context) {
        device.schedule.after(caller.in_context(context), Work::Context)?;
    }
    Ok(Reply::Released(release(device, address, caller.origin()).into_iter().collect()))
}

pub fn free_in_order(
    device: &mut Device,
    caller: Caller,
    queue: Queue,
    address: u64,
    kind: MemoryKind,
) -> Answer {
    if !device.space.is_expected(address) {
        may_free(device, caller, address, &[kind])?;
    }
    device.schedule.queues.push(caller.context, queue, Task::Free { address, caller });
    let pages = device.space.record(address).and_then(|record| Some((record.kind, record.pages?)));
    Ok(Reply::Released(pages.into_iter().collect()))
}

/// Another free may have come first while this one was queued.
pub fn run_free(device: &mut Device, timeline: check::Timeline, caller: Caller, address: u64) {
    if may_free(device, caller, address, &POOLED).is_ok() {
        let call = (caller.site_or_unknown(), address);
        let races = device.ordering.before_free(timeline, call, &device.space.memory, &device.client);
        device.report(races);
        release(device, address, caller.origin());
    }
}

fn may_free(device: &mut Device, caller: Caller, address: u64, kinds: &[MemoryKind]) -> Result<(), Refusal> {
    if device.space.record(address).is_some_and(|record| kinds.contains(&record.kind)) {
        return Ok(());
    }
    let call = device.client.call(caller.site_or_unknown());
    let finding = Finding::from_host_free(
        call,
        Address(address),
        device.space.object_near(address).as_ref(),
        &device.client,
    );
    device.report(vec![finding]);
    device.failed_calls.explain(caller.site);
    Err(Refusal::InvalidValue)
}

/// A call that blocks and uses another device's memory waits for that device too, and for its own (CUDA
/// programming guide, "Peer-to-Peer Memory Copy"). Says whether there is such a device.
pub fn after_owners(device: &mut Device, caller: Caller, addresses: &[u64]) -> Result<bool, Stop> {
    let mut contexts: Vec<_> = addresses.iter().filter_map(|&at| foreign_owner(device, caller, at)).collect();
    if contexts.is_empty() {
        return Ok(false);
    }
    contexts.push(caller.context);
    contexts
        .iter()
        .try_for_each(|&context| device.schedule.after(caller.in_context(context), Work::Context))?;
    contexts.into_iter().for_each(|context| device.note_wait(context, Work::Context));
    Ok(true)
}

/// The context that owns the allocation at this address, if that is on another device.
fn foreign_owner(device: &Device, caller: Caller, address: u64) -> Option<ContextId> {
    if device.client.viewers.is_empty() {
        return None;
    }
    let found = device.describe(address).filter(|found| found.kind == MemoryKind::Device)?;
    found.context.filter(|_| found.device != device.client.viewer(caller.context).device)
}

pub fn reset(device: &mut Device, caller: Caller) -> Answer {
    device.schedule.after(Caller { horizon: device.schedule.queues.now(), ..caller }, Work::Context)?;
    device.link.deliver_output();
    device.note_wait(caller.context, Work::Context);
    report_leaks(device, Some(caller.context));
    device.health.recover(caller.context);
    let (origin, programs) = (caller.origin(), device.client.programs.of_context(caller.context));
    for object in device.space.memory.live_objects() {
        let by_its_kernel = |program| programs.iter().any(|&(_, id)| id == program);
        if object.kind == ObjectKind::Heap
            && matches!(object.allocated, Origin::Device { program, .. } if by_its_kernel(program))
        {
            device.space.memory.free(object.base, origin.clone())?;
        }
    }
    let owned = device.space.records().filter(|(_, record)| record.context == caller.context);
    let addresses: Vec<u64> = owned.map(|(address, _)| address).collect();
    let mut pages: Vec<_> =
        addresses.into_iter().filter_map(|at| release(device, at, origin.clone())).collect();
    pages.extend(programs.into_iter().flat_map(|(id, _)| drop_program(device, id, origin.clone())));
    Ok(Reply::Released(pages))
}

/// Frees an allocation, and returns the pages that the client maps for it.
pub fn release(device: &mut Device, address: u64, origin: Origin) -> Option<(MemoryKind, Pages)> {
    report_unused(device, address);
    let freed = device.space.release(address, origin)?;
    device.ordering.streams.forget(freed.bytes);
    freed.pages
}

fn report_unused(device: &mut Device, address: u64) {
    let Some(percent) = device.config.leftovers.unused_percent else { return };
    device.report(Vec::from_iter(leftovers::unused(address, percent, &device.space, &device.client)));
}

fn report_leaks(device: &mut Device, context: Option<ContextId>) {
    if device.config.leak_check {
        device.report(leftovers::leaks(context, &device.space, &device.client, &device.health));
    }
}

/// For a process that has exited.
pub fn report_leftovers(device: &mut Device) {
    report_leaks(device, None);
    let addresses: Vec<u64> = device.space.records().map(|(address, _)| address).collect();
    addresses.into_iter().for_each(|address| report_unused(device, address));
    if device.config.leftovers.modules {
        device.report(device.client.programs.names().map(Finding::from_loaded_module).collect());
    }
}
