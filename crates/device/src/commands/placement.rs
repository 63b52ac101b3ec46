//! Several devices, virtual memory, and allocations that are made in a queue's order.

use check::Timeline;
use engine::{Address, Object, Origin, Viewer};
use protocol::{ContextId, Placement, Queue, Refusal, Reply, Work};

use super::frees::release;
use crate::answer::{Answer, Caller};
use crate::state::Device;
use crate::tasks::{Fulfilment, Task};

const _: () = assert!(protocol::MAX_DEVICES as usize == engine::MAX_DEVICES);
const _: () = assert!(protocol::GRANULE == engine::GRANULE);

pub fn set_device(device: &mut Device, context: ContextId, ordinal: u8, peers: u16) -> Answer {
    device.client.viewers.insert(context, Viewer { device: existing(ordinal)?, peers });
    Ok(Reply::Done)
}

pub fn place_memory(device: &mut Device, caller: Caller, placement: Placement) -> Answer {
    let (origin, allocated) = (caller.origin(), |Address(address)| Reply::Allocated { address, pages: None });
    match placement {
        Placement::Reserve { size, alignment, wish } => {
            let alignment = alignment.max(engine::GRANULE);
            return Ok(allocated(device.space.memory.reserve(size, alignment, Address(wish), origin)?));
        }
        Placement::Unreserve(address) => device.space.memory.unreserve(Address(address)),
        Placement::Create { pages, size, device: ordinal } => {
            device.space.memory.act_as(Viewer { device: existing(ordinal)?, peers: 0 });
            device.space.memory.create_pages(pages, size, origin)?;
        }
        Placement::Release(pages) => device.space.memory.release_pages(pages),
        Placement::Map { address, size, pages } => {
            device.space.memory.map(Address(address), size, pages, origin)?;
            device.ordering.streams.mapped(address, pages);
        }
        Placement::Unmap(address) => {
            device.schedule.after(caller, Work::Context)?;
            let size =
                device.space.memory.free(Address(address), origin).map_err(|_| Refusal::InvalidValue)?.size;
            device.ordering.streams.forget(address..address + size);
        }
        Placement::Grant { address, grants } => {
            device.space.memory.grant(Address(address), grants.read, grants.write)
        }
        Placement::Promise { size } => return Ok(allocated(device.space.promise(size, origin)?)),
        Placement::Fulfil { queue, address, device: ordinal, grants } => {
            let fulfilment = Fulfilment { address, device: existing(ordinal)?, grants, caller };
            device.space.expect(address)?;
            device.schedule.queues.push(caller.context, queue, Task::Allocate(fulfilment));
        }
        Placement::Word => return Ok(allocated(device.space.memory.allocate(4, Origin::Declared)?)),
    }
    Ok(Reply::Done)
}

pub fn fulfil(device: &mut Device, timeline: Timeline, fulfilment: Fulfilment) {
    let Fulfilment { address, device: ordinal, grants, caller } = fulfilment;
    // A free in a queue that nothing orders with this one may not have had its turn.
    release(device, address, caller.origin());
    device.space.memory.act_as(Viewer { device: ordinal, peers: 0 });
    if device.space.fulfil(address, timeline.context, caller.origin()).is_err() {
        device.supervisor.note("the device has no room for a graph's allocation");
        device.health.fail(timeline.context, protocol::Failure::Other);
        return;
    }
    device.space.memory.grant(Address(address), grants.read, grants.write);
    note_allocation(device, timeline, caller.site_or_unknown(), address);
}

pub fn allocated_in_order(device: &mut Device, caller: Caller, queue: Queue, address: u64) -> Answer {
    if let Some(Object { allocated: Origin::Host(site), .. }) = device.space.object_near(address) {
        device.space.note_pooled(address);
        device.schedule.queues.push(caller.context, queue, Task::Allocated { address, site });
    }
    Ok(Reply::Done)
}

pub fn note_allocation(device: &mut Device, timeline: Timeline, site: u64, address: u64) {
    let races =
        device.ordering.after_allocation(timeline, (site, address), &device.space.memory, &device.client);
    device.report(races);
}

fn existing(device: u8) -> Result<u8, Refusal> {
    if device < protocol::MAX_DEVICES { Ok(device) } else { Err(Refusal::InvalidValue) }
}
