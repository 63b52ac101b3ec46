//! What each request and each queued task does, in terms of the device's parts.

pub mod frees;
pub mod host;
mod launches;
mod placement;
mod programs;
pub mod ranges;
mod routines;
mod transfers;
mod unset_copies;
pub mod waits;

use std::time::Instant;

use engine::OutOfMemory;
use protocol::{Construct, Refusal, Reply, Request, Work};

use crate::answer::{Answer, Caller, Stop};
use crate::constructs::has_lost_pointer;
use crate::isolation::Isolation;
use crate::state::Device;
use crate::tasks::{Holder, Reached, Task, Until};

/// A reset asks for this heap, however small the device is.
const DEFAULT_HEAP: u64 = 8 << 20;

pub fn answer(device: &mut Device, caller: Caller, request: Request) -> Answer {
    use Request::*;
    // These work in a context that has failed, or find that out for themselves.
    match request {
        Log(line) => device.supervisor.call(&line),
        Note(note) => device.supervisor.note(&note),
        Caveat(text) => device.supervisor.caveat(&device.client.with_line(caller.site, text)),
        Declare(declaration) => declare(device, caller, declaration),
        Fail(message) => device.lack(caller.context, &device.client.with_line(caller.site, message)),
        Refused(message) => device.supervisor.refused(&message),
        IsolateTests => {
            device.isolation = Some(Isolation::default());
            device.supervisor.runs_tests();
        }
        Verdict { may_wait } => return waits::verdict(device, may_wait),
        Recover => device.health.recover_all(),
        FreeInOrder { queue, address, kind } if device.isolation.is_some() => {
            return frees::free_in_order(device, caller, queue, address, kind);
        }
        Request::Caller { thread, launches } => {
            device.supervisor.caller(device.client.thread(thread, launches.then_some(device.launches + 1)));
        }
        Settings => return Ok(Reply::Settings(device.config.settings.clone())),
        TakePtxUpTo(capability) => device.client.programs.newest_ptx = Some(capability),
        Validate(image) => drop(programs::receive_code(device, &[image], true)?),
        Load { program, images, eager } => return programs::load(device, caller, program, &images, eager),
        LoadInstance { program, of } => return programs::load_instance(device, caller, program, of),
        PlaceMemory(placement) => return placement::place_memory(device, caller, placement),
        SetDevice { device: ordinal, peers } => {
            return placement::set_device(device, caller.context, ordinal, peers);
        }
        Unload(program) => return programs::unload(device, caller, program),
        Free { address, kinds } => return frees::free(device, caller, address, &kinds),
        Release { address } => return frees::release_when_idle(device, caller, address),
        DestroyTexture(handle) => {
            // A launch that is held up in a queue was given a live object.
            device.schedule.after(caller, Work::Context)?;
            device.space.memory.destroy_texture(handle, caller.origin());
        }
        Mapped(construct) => return map_construct(device, caller, &construct),
        Describe { address } => return Ok(Reply::Described(device.describe(address))),
        ForgetEvent(event) => device.schedule.forget_event(event),
        Gate { queue, gate } => {
            device.schedule.queues.push(caller.context, queue, Task::Gate(gate, Holder::Callback));
        }
        NextGate => return waits::next_gate(device),
        OpenGate(gate) => device.schedule.open_gate(gate),
        CallFailed { error, arguments } => {
            let (client, health) = (&device.client, &device.health);
            let judge = |site| device.failed_calls.judge(site, (&error, &arguments), client, health);
            let finding = caller.site.and_then(judge);
            device.report(Vec::from_iter(finding));
        }
        FailedUnlessRead { id, error, arguments } => device.failed_calls.hold(caller, id, error, arguments),
        FailureRead(id) => device.failed_calls.excuse(id),
        MoreQueues => {}
        ForgetQueue(queue) if device.schedule.queues.is_queue_idle(queue, caller.horizon) => {
            device.ordering.streams.timelines.forget_queue(queue)
        }
        // The host's next wait for its work will do that.
        ForgetQueue(_) => {}
        Cached { address, queue, recorded } => {
            if let Some(bytes) = device.ordering.watched_object(address, &device.space.memory) {
                device.ordering.streams.cached(bytes, queue, &recorded);
            }
        }
        TakenFromCache { address, queue } => {
            if let Some(bytes) = device.ordering.watched_object(address, &device.space.memory) {
                device.ordering.streams.taken_from_cache(bytes, queue);
            }
        }
        FollowUnset => device.follow_unset(),
        WaitsAreExplicit => device.ordering.streams.note_opencl(caller.context),
        Exiting => device.client.has_exited = true,
        Finish(work) => return waits::finish(device, caller, work),
        Query(work) => return waits::query(device, caller, work),
        Guards(queue) => return host::guards(device, queue),
        HostAccess { address, size, writes, is_wide, is_polled } => host::accessed(
            device,
            caller,
            address..address.saturating_add(size),
            [writes, is_wide, is_polled, false],
        ),
        HostStored { address, size } => {
            host::accessed(device, caller, address..address.saturating_add(size), [true, false, false, true])
        }
        WatchesFlags(watches) => device.ordering.streams.host_watches_flags(watches),
        FiresEarly { event, is_at_start } => device.schedule.fire_early(event, is_at_start),
        HostRows { queue, rows, extent, writes } => {
            return host::lend(device, caller, queue, (rows, extent), writes);
        }
        HostFreed => device.client.freeing_site = caller.site,
        UsesFreed { address, size, writes, is_local } => {
            host::uses_freed(device, caller, address..address.saturating_add(size), writes, is_local)
        }
        Drain => device.link.deliver_output(),
        Reset => return frees::reset(device, caller),
        request => return answer_if_healthy(device, caller, request),
    }
    Ok(Reply::Done)
}

fn answer_if_healthy(device: &mut Device, caller: Caller, request: Request) -> Answer {
    use Request::*;
    device.health.check(caller.context)?;
    match request {
        Allocate { kind, size, tag } => host::allocate(device, caller, kind, size, tag),
        AllocateSpaced { size } => device.space.allocate_spaced(caller, size),
        AllocateWindow { size, offset } => device.space.allocate_window(caller, size, offset),
        WatchesAccesses if device.ordering.checks_races() || device.config.settings.is_recorded => {
            Ok(Reply::Done)
        }
        AllocateInspectable { size } => device.space.allocate_inspectable(caller, size),
        Register { address, size, tag } => host::register(device, caller, address, size, tag),
        FreeInOrder { queue, address, kind } => frees::free_in_order(device, caller, queue, address, kind),
        CreateTexture(texture) if texture.is_valid() => {
            Ok(Reply::Texture(device.space.memory.create_texture(texture, caller.origin())))
        }
        MemoryUsage => Ok(Reply::BytesUsed(device.space.memory.used_here())),
        SetHeapLimit(bytes) if bytes > device.config.settings.memory_bytes.max(DEFAULT_HEAP) => {
            Err(OutOfMemory.into())
        }
        SetHeapLimit(bytes) => {
            device.space.memory.set_heap_limit(bytes);
            Ok(Reply::Done)
        }
        Copy { transfer, from } => transfers::copy(device, caller, transfer, from),
        Fill { transfer, pattern } => transfers::fill(device, caller, transfer, pattern),
        Hold { queue, gate } => {
            Ok(if device.schedule.hold(caller, queue, gate) { Reply::Done } else { Reply::Queued })
        }
        Access { queue, operands } => routines::access(device, caller, queue, &operands),
        CheckTransfer { to, from, extent } => transfers::check(device, caller, to, from, extent),
        AwaitWord { queue, expectation } => waits::await_word(device, caller, queue, expectation),
        KernelNames(program) => programs::kernel_names(device, program),
        Kernel { program, name, kernel } => programs::ready_kernel(device, program, &name, kernel),
        Variable { program, name } => programs::variable(device, program, &name),
        Launch(launch) => launches::launch(device, caller, launch),
        Record { queue, event } => {
            device.schedule.record(caller.context, queue, event);
            Ok(Reply::Done)
        }
        AwaitEvent { queue, event } => {
            device.schedule.await_event(caller.context, queue, event, Until::End);
            Ok(Reply::Done)
        }
        AwaitTrigger { queue, event, is_prerequisite, is_at_start } => {
            device.schedule.await_event(
                caller.context,
                queue,
                event,
                Until::Trigger { is_prerequisite, is_at_start },
            );
            if is_prerequisite {
                device.ordering.note_dependent(queue.id, false);
            }
            Ok(Reply::Done)
        }
        OverlapLaunches(queue) => {
            device.ordering.note_dependent(queue, true);
            Ok(Reply::Done)
        }
        AllocatedInOrder { queue, address } => placement::allocated_in_order(device, caller, queue, address),
        Elapsed { from, to } => waits::elapsed(device, caller, from, to),
        _ => Err(Refusal::InvalidValue.into()),
    }
}

/// Gives a task one try, and says whether it is over.
pub fn run_task(device: &mut Device, timeline: check::Timeline, task: &mut Task) -> Result<bool, Stop> {
    match task {
        Task::Launch(running) => return launches::run_launch(device, timeline, running),
        Task::Transfer(transfer, source, site) if device.health.check(timeline.context).is_ok() => {
            transfers::run_transfer(device, timeline.context, *transfer, source, *site)
        }
        Task::Transfer(..) => {}
        Task::Free { address, caller } => frees::run_free(device, timeline, *caller, *address),
        Task::Record(stamp) => {
            let moment = device.ordering.streams.timelines.reach(timeline, None).clone();
            drop(stamp.set(Reached { time: Instant::now(), moment }));
        }
        Task::Await(stamp, until) => {
            let Some(Reached { moment, .. }) = stamp.get() else { return Ok(false) };
            let timelines = &mut device.ordering.streams.timelines;
            match *until {
                Until::End => _ = timelines.reach(timeline, Some(moment)),
                Until::Trigger { is_prerequisite, is_at_start } => {
                    timelines.depend(timeline, moment, is_prerequisite, is_at_start)
                }
            }
        }
        Task::AwaitWord(expectation, site) => {
            return Ok(waits::try_word(device, timeline, *expectation, *site));
        }
        Task::Allocate(fulfilment) => placement::fulfil(device, timeline, *fulfilment),
        Task::Allocated { address, site } => placement::note_allocation(device, timeline, *site, *address),
        Task::Gate(..) => return Ok(false),
    }
    Ok(true)
}

fn declare(device: &mut Device, caller: Caller, declaration: protocol::Declaration) {
    let (space, is_idle) = (&mut device.space, device.schedule.queues.is_idle());
    let applied = space.declared.apply(declaration, caller.origin(), (&mut space.memory, is_idle));
    if let (Err(why), Some(site)) = (applied, caller.site) {
        let text = format!("{} was ignored: {why}", device.client.call(site).function);
        device.supervisor.caveat(&device.client.with_line(caller.site, text));
    }
}

fn map_construct(device: &mut Device, caller: Caller, construct: &Construct) -> Answer {
    if let Some(site) = caller.site {
        let sites = &mut device.client.with_lost_pointer;
        _ = if has_lost_pointer(construct, &device.space.memory) {
            sites.insert(site)
        } else {
            sites.remove(&site)
        };
    }
    device.space.split(caller, construct)
}
