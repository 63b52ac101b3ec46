//! Copies and fills. Rows of the client's ordinary memory go straight between the channel and device memory.

use std::io::{Read, Write};
use std::ops::Range;

use check::Finding;
use engine::{Access, Address, Miss, ObjectKind, Problem};
use protocol::{ContextId, Extent, Order, Queue, Refusal, Region, Reply, Transfer, Work};

use super::frees::after_owners;
use super::unset_copies;
use crate::answer::{Answer, Caller, Stop};
use crate::client::UNKNOWN_SITE;
use crate::ordering::Watched;
use crate::state::Device;
use crate::tasks::{Source, Task};

/// Which side can reach one end of a transfer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Residence {
    Client,
    Both,
    Device,
}

/// When a transfer is to run. One that waits may use memory that a queue has yet to allocate.
#[derive(Clone, Copy)]
pub enum Turn {
    Now,
    Queued,
    /// It isn't in a queue yet.
    Later,
}

pub fn copy(device: &mut Device, caller: Caller, transfer: Transfer, from: Region) -> Answer {
    let (Transfer { queue, to, extent, blocking }, site) = (transfer, writing_site(device, caller)?);
    let source = locate(device, caller, from, extent, Access::Read, turn(device, caller, queue))?;
    let target = locate(device, caller, to, extent, Access::Write, turn(device, caller, queue))?;
    let is_foreign = blocking && after_owners(device, caller, &[from.address, to.address])?;
    let waits = is_foreign
            || target == Residence::Client
            || (blocking && (source, target) != (Residence::Device, Residence::Device))
            // A graph reads the client's memory in its turn, where a stream may take a copy at once.
            || (source == Residence::Client && queue.order == Order::Graph);
    if waits {
        transfer_turn(device, caller, transfer)?;
    }
    let needs_site = site.is_none() && unset_copies::has_unset(device, to, from, extent);
    let site = if needs_site { Some(caller.site.ok_or(Stop::WhoCalls)?) } else { site };
    check_parts(device, caller, &[(from, Access::Read), (to, Access::Write)], extent)?;
    // It returns once its source is staged (runtime API, "API synchronization behavior").
    let may_land_later = !is_foreign && (source, target) == (Residence::Client, Residence::Device);
    if waits && may_land_later {
        device.note_implied_wait(caller.context, Work::Queue(queue));
    }
    if let Some((bytes, site)) = device.ordering.overlap(from, to, extent).zip(site) {
        let (call, object) = (device.client.call(site), device.space.object_near(bytes.start));
        device.report(vec![Finding::from_overlapping_copy(call, bytes, object.as_ref(), &device.client)]);
    }
    let answer = copy_between(device, caller, transfer, from, (source, target), site);
    if waits && !may_land_later {
        device.note_implied_wait(caller.context, Work::Queue(queue));
    }
    answer
}

pub fn check(
    device: &mut Device,
    caller: Caller,
    to: Region,
    from: Option<Region>,
    extent: Extent,
) -> Answer {
    for (region, access) in from.map(|from| (from, Access::Read)).into_iter().chain([(to, Access::Write)]) {
        locate(device, caller, region, extent, access, Turn::Later)?;
    }
    Ok(Reply::Done)
}

pub fn turn(device: &Device, caller: Caller, queue: Queue) -> Turn {
    if device.schedule.is_turn_of(caller, queue) { Turn::Now } else { Turn::Queued }
}

fn copy_between(
    device: &mut Device,
    caller: Caller,
    transfer: Transfer,
    from: Region,
    ends: (Residence, Residence),
    site: Option<u64>,
) -> Answer {
    let Transfer { queue, to, extent, .. } = transfer;
    match ends {
        (Residence::Client, Residence::Client) => Ok(Reply::CopyYourself),
        (_, Residence::Client) => {
            unset_copies::before_copy(device, to, from, extent, site);
            let watched = before_transfer(device, caller.context, transfer, [Some(from), None], site);
            after_transfer(device, watched);
            device.respond(Ok(Reply::TakeRows))?;
            for (at, len) in pieces(from, extent) {
                device.link.line.write_all(device.space.memory.bytes(at, len)?)?;
            }
            Err(Stop::Answered)
        }
        (Residence::Client, _) => {
            device.respond(Ok(Reply::SendRows))?;
            if device.schedule.is_turn_of(caller, queue) {
                let watched = before_transfer(device, caller.context, transfer, [None, Some(to)], site);
                // Row by row, since the bytes between them stay unset.
                for (at, len) in pieces(to, extent) {
                    device.link.line.read_exact(device.space.memory.bytes_mut(at, len)?)?;
                }
                note_written(device, transfer, site);
                after_transfer(device, watched);
            } else {
                let mut rows = Vec::new();
                device.link.line.receive_bytes(extent.width * extent.height * extent.depth, &mut rows)?;
                submit(device, caller, transfer, Source::Staged(rows), site);
            }
            // The client may look at shared memory once this comes.
            Ok(Reply::Done)
        }
        _ => {
            submit(device, caller, transfer, Source::Memory(from), site);
            Ok(Reply::Done)
        }
    }
}

pub fn fill(device: &mut Device, caller: Caller, transfer: Transfer, pattern: Vec<u8>) -> Answer {
    if !transfer.extent.width.is_multiple_of(pattern.len() as u64) {
        return Err(Refusal::InvalidValue.into());
    }
    let (to, site) = (Region { on_device: true, ..transfer.to }, writing_site(device, caller)?);
    let residence =
        locate(device, caller, to, transfer.extent, Access::Write, turn(device, caller, transfer.queue))?;
    let waits = residence == Residence::Both && transfer.blocking;
    if waits {
        transfer_turn(device, caller, transfer)?;
    }
    check_parts(device, caller, &[(to, Access::Write)], transfer.extent)?;
    submit(device, caller, transfer, Source::Pattern(pattern), site);
    if waits {
        device.note_implied_wait(caller.context, Work::Queue(transfer.queue));
    }
    Ok(Reply::Done)
}

/// A debugger can be asked which call wrote a value, so it needs the site of each. So does a race.
pub fn writing_site(device: &Device, caller: Caller) -> Result<Option<u64>, Stop> {
    let is_needed = device.config.settings.debug || device.ordering.checks_races();
    // A replay may need it, whatever this run checks.
    if device.config.settings.is_recorded && caller.site.is_none() {
        return Err(Stop::WhoCalls);
    }
    is_needed.then(|| caller.site.ok_or(Stop::WhoCalls)).transpose()
}

fn note_written(device: &mut Device, Transfer { to, extent, .. }: Transfer, site: Option<u64>) {
    if device.config.settings.debug {
        for start in to.rows(extent).map(|row| to.address + row) {
            note_host_write(device, start..start + extent.width, site);
        }
    }
}

pub fn note_host_write(device: &mut Device, bytes: Range<u64>, site: Option<u64>) {
    if let Some(site) = site.filter(|_| device.config.settings.debug) {
        device.space.memory.note_host_write(Address(bytes.start), bytes.end - bytes.start, site);
    }
}

fn transfer_turn(device: &mut Device, caller: Caller, transfer: Transfer) -> Result<(), Stop> {
    if !device.schedule.is_turn_of(caller, transfer.queue) {
        return Err(caller.pending());
    }
    device.link.deliver_output();
    device.schedule.after(caller, Work::Queue(transfer.queue))
}

fn submit(device: &mut Device, caller: Caller, transfer: Transfer, source: Source, site: Option<u64>) {
    if device.schedule.is_turn_of(caller, transfer.queue) {
        run_transfer(device, caller.context, transfer, &source, site);
    } else {
        device.schedule.queues.push(caller.context, transfer.queue, Task::Transfer(transfer, source, site));
    }
}

/// Where one end of a transfer lies. A bad one is a finding.
pub fn locate(
    device: &mut Device,
    caller: Caller,
    region: Region,
    extent: Extent,
    access: Access,
    turn: Turn,
) -> Result<Residence, Stop> {
    if extent.is_empty() || !region.holds(extent) {
        return Err(Refusal::InvalidValue.into());
    }
    let (address, span) = (region.address, region.span(extent));
    let is_ordinary = region.may_be_ordinary(extent);
    if let (Turn::Later, Some(_)) | (Turn::Queued, Some(1..)) = (turn, device.space.promised(address, span)) {
        return Ok(Residence::Device);
    }
    let checked = device.space.memory.check_copy(Address(address), span, access == Access::Write);
    let (at, miss) = match (device.space.object_near(address), checked) {
        (Some(object), Ok(())) => {
            let shared = matches!(object.kind, ObjectKind::Managed | ObjectKind::Pinned)
                || device.client.programs.is_managed(object.base.0);
            return Ok(if shared { Residence::Both } else { Residence::Device });
        }
        (Some(object), Err(failed)) if !(is_ordinary && device.space.is_registered(&object)) => failed,
        (_, Err(failed)) if failed.1.problem == Problem::Unbacked => failed,
        _ if is_ordinary => return Ok(Residence::Client),
        _ => (Address(address), Miss { problem: Problem::Unmapped, object: None }),
    };
    bad_access(device, caller.site.ok_or(Stop::WhoCalls)?, access, at.0, span - (at.0 - address), &miss);
    device.failed_calls.explain(caller.site);
    Err(Refusal::InvalidValue.into())
}

/// Reports an end that leaves the part of a pool that it starts in. On a GPU that works, so it goes ahead.
fn check_parts(
    device: &mut Device,
    caller: Caller,
    ends: &[(Region, Access)],
    extent: Extent,
) -> Result<(), Stop> {
    for &(region, access) in ends {
        let span = region.span(extent);
        if let Some(miss) =
            device.space.declared.refusal_of_copy(region.address, span, access == Access::Write)
        {
            bad_access(device, caller.site.ok_or(Stop::WhoCalls)?, access, region.address, span, &miss);
        }
    }
    Ok(())
}

fn bad_access(device: &mut Device, site: u64, access: Access, address: u64, size: u64, miss: &Miss) {
    let call = device.client.call(site);
    let finding = Finding::from_host_access(call, access, Address(address), size, miss, &device.client);
    device.report(vec![finding]);
}

/// Both ends were good when the transfer was queued, but another queue may have freed one since.
pub fn run_transfer(
    device: &mut Device,
    context: ContextId,
    transfer: Transfer,
    source: &Source,
    site: Option<u64>,
) {
    let Transfer { to, extent, .. } = transfer;
    let from = if let Source::Memory(from) = source { Some((*from, Access::Read)) } else { None };
    for (region, access) in from.into_iter().chain([(to, Access::Write)]) {
        let span = region.span(extent);
        if let Err((at, miss)) =
            device.space.memory.check_copy(Address(region.address), span, access == Access::Write)
        {
            let site = site.unwrap_or(UNKNOWN_SITE);
            return bad_access(device, site, access, at.0, span - (at.0 - region.address), &miss);
        }
    }
    let watched = before_transfer(device, context, transfer, [from.map(|(from, _)| from), Some(to)], site);
    from.inspect(|&(from, _)| unset_copies::before_copy(device, to, from, extent, site));
    // The bytes written so far, as if the rows lay end to end.
    let mut done = 0;
    for (target, len) in pieces(to, extent) {
        let written = match source {
            Source::Memory(from) => {
                let (x, row) = (done % extent.width, done / extent.width);
                let (y, z) = (row % extent.height, row / extent.height);
                let start = from.address + z * from.slice_pitch + y * from.row_pitch + x;
                Address(start).pieces(len).try_for_each(|(at, len)| {
                    device.space.memory.copy(Address(target.0 + (at.0 - start)), at, len)
                })
            }
            Source::Staged(rows) => device.space.memory.bytes_mut(target, len).map(|bytes| {
                bytes.copy_from_slice(&rows[done as usize..][..bytes.len()]);
            }),
            Source::Pattern(pattern) => {
                device.space.memory.bytes_mut(target, len).map(|bytes| repeat(bytes, pattern, done as usize))
            }
        };
        done += len;
        if let Err(miss) = written {
            return bad_access(device, UNKNOWN_SITE, Access::Write, target.0, len, &miss);
        }
    }
    note_written(device, transfer, site);
    after_transfer(device, watched);
}

fn before_transfer(
    device: &mut Device,
    context: ContextId,
    transfer: Transfer,
    ends: [Option<Region>; 2],
    site: Option<u64>,
) -> Option<Watched> {
    device.ordering.before_transfer(context, transfer, ends, site, &device.space.memory)
}

fn after_transfer(device: &mut Device, watched: Option<Watched>) {
    let Some(watched) = watched else { return };
    let races = device.ordering.after_transfer(watched, &device.space.memory, &device.client);
    device.report(races);
}

/// The rows, each cut into parts that lie in one object.
pub fn pieces(region: Region, extent: Extent) -> impl Iterator<Item = (Address, u64)> {
    region.rows(extent).flat_map(move |row| Address(region.address + row).pieces(extent.width))
}

/// `bytes` starts `skipped` bytes into the repetition, since a mapping may end in mid-pattern.
fn repeat(bytes: &mut [u8], pattern: &[u8], skipped: usize) {
    if let [byte] = pattern {
        return bytes.fill(*byte);
    }
    let (before, after) = pattern.split_at(skipped % pattern.len());
    bytes.iter_mut().zip(after.iter().chain(before)).for_each(|(byte, value)| *byte = *value);
    let mut done = pattern.len();
    while done < bytes.len() {
        let more = done.min(bytes.len() - done);
        bytes.copy_within(..more, done);
        done += more;
    }
}
