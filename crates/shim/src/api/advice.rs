//! Hints about managed memory. Memory never moves, so a hint is only checked, and kept to be read back.

use std::ops::Range;

use protocol::MemoryKind;

use super::pointers::{NO_DEVICE, describe};
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Buffer, Handle, In, Location, Out, Pointer};
use crate::records::advice::{Hint, Topic};
use crate::records::pools::ON_DEVICE;

const ATTACH_SINGLE: u32 = 4;
/// HIP's advice on coherence.
const COARSE_GRAIN: u32 = 100;
const FINE_GRAIN: u32 = 101;
const CPU_DEVICE: i32 = -1;
const HOST: Location = Location { kind: 2, id: CPU_DEVICE };

/// The allocation's start, and the range's whole pages.
fn managed_range(call: Call, pointer: Pointer, size: u64) -> Result<(u64, Range<u64>)> {
    call.context()?;
    let found = describe(call, pointer)?.filter(|found| found.kind == MemoryKind::Managed);
    let found =
        found.filter(|found| size <= found.base + found.size - pointer.0).ok_or(Error::InvalidValue)?;
    let page = rustix::param::page_size() as u64;
    Ok((found.base, pointer.0 / page * page..(pointer.0 + size).next_multiple_of(page)))
}

fn note(call: Call, pointer: Pointer, size: u64, topic: Topic, location: Option<Location>) -> Result {
    let ((base, pages), mut state) = (managed_range(call, pointer, size)?, call.state()?);
    let hints = state.advice.0.entry(base).or_default();
    hints.retain(|old| old.topic != topic || old.pages.start < pages.start || old.pages.end > pages.end);
    hints.push(Hint { pages, topic, location: location.map(|it| (it.kind, it.id)) });
    Ok(())
}

fn checked(call: Call, location: Location) -> Result<Location> {
    match location.kind {
        ON_DEVICE => call.state()?.ordinal(location.id).map(|_| location),
        2 => Ok(HOST),
        3 => Ok(location),
        // The thread's own NUMA node.
        4 => Ok(Location { kind: 3, id: 0 }),
        _ => Err(Error::InvalidValue),
    }
}

fn location_of(ordinal: i32) -> Location {
    if ordinal == CPU_DEVICE { HOST } else { Location { kind: ON_DEVICE, id: ordinal } }
}

fn ordinal_of((kind, id): (u32, i32)) -> i32 {
    if kind == ON_DEVICE { id } else { CPU_DEVICE }
}

fn prefetch(call: Call, pointer: Pointer, size: u64, to: Location, stream: Handle) -> Result {
    let to = checked(call, to)?;
    call.stream(stream)?;
    note(call, pointer, size, Topic::Prefetched, Some(to))?;
    call.take_turn(stream)
}

/// The odd kinds of advice set something, and each next one takes it back.
fn advise(call: Call, pointer: Pointer, size: u64, advice: u32, location: Location) -> Result {
    require(!matches!((advice, location.kind), (5 | 6, 3 | 4)))?;
    let location = if matches!(advice, 3 | 5 | 6) { checked(call, location)? } else { HOST };
    let topic = match advice {
        1 | 2 => Topic::ReadMostly,
        3 | 4 => Topic::Preferred,
        COARSE_GRAIN | FINE_GRAIN if call.is_hip() => return managed_range(call, pointer, size).map(drop),
        5 | 6 => Topic::AccessedBy(ordinal_of((location.kind, location.id))),
        _ => return Err(Error::InvalidValue),
    };
    note(call, pointer, size, topic, (advice % 2 == 1).then_some(location))
}

/// One `CUmem_range_attribute`.
fn read_back(
    call: Call,
    result: Out<i32>,
    bytes: usize,
    attribute: u32,
    pointer: Pointer,
    size: u64,
) -> Result {
    require(size > 0 && (bytes == 4 || (attribute == 3 && bytes > 0 && bytes.is_multiple_of(4))))?;
    let (range, mut state) = (managed_range(call, pointer, size)?, call.state()?);
    let devices = state.devices().len() as i32;
    let common = |topic| state.advice.common(&range, topic);
    let location = common(if matches!(attribute, 2 | 5 | 6) { Topic::Preferred } else { Topic::Prefetched });
    match attribute {
        1 => result.set(common(Topic::ReadMostly).is_some().into()),
        2 | 4 => result.set(location.map_or(NO_DEVICE, ordinal_of)),
        3 => {
            let mut users =
                (0..devices).chain([CPU_DEVICE]).filter(|&it| common(Topic::AccessedBy(it)).is_some());
            (0..bytes / 4).try_for_each(|index| result.set_at(index, users.next().unwrap_or(NO_DEVICE)))
        }
        100 if call.is_hip() => call.unsupported(" of the coherency mode"),
        5 | 7 => result.set(location.map_or(0, |(kind, _)| kind.cast_signed())),
        6 | 8 => result.set(location.map_or(NO_DEVICE, |(_, id)| id)),
        _ => Err(Error::InvalidValue),
    }
}

api! {
    fn cudaMemPrefetchAsync + ptsz | cudaMemPrefetchAsync_v2 + ptsz | cuMemPrefetchAsync_v2 + ptsz(
        call, pointer: Pointer, size: u64, to: Location, flags: u32, stream: Handle,
    ) {
        require(flags == 0).and_then(|()| prefetch(call, pointer, size, to, stream))
    }

    fn cudaMemPrefetchAsync_cuda12 + ptsz | cuMemPrefetchAsync + ptsz(
        call, pointer: Pointer, size: u64, ordinal: i32, stream: Handle,
    ) {
        prefetch(call, pointer, size, location_of(ordinal), stream)
    }

    /// Each location is for the ranges from its start on. What is discarded may keep its bytes.
    fn cudaMemPrefetchBatchAsync + ptsz | cuMemPrefetchBatchAsync + ptsz
        | cudaMemDiscardAndPrefetchBatchAsync + ptsz | cuMemDiscardAndPrefetchBatchAsync + ptsz(
        call, pointers: In<Pointer>, sizes: In<u64>, count: usize, locations: In<Location>, starts: In<usize>,
        location_count: usize, flags: u64, stream: Handle,
    ) {
        require(flags == 0 && (1..=count).contains(&location_count) && starts.get()? == 0)?;
        let mut next = 1;
        (0..count).try_for_each(|index| {
            next += usize::from(next < location_count && starts.at(next)? == index);
            prefetch(call, pointers.at(index)?, sizes.at(index)?, locations.at(next - 1)?, stream)
        })
    }

    fn cudaMemDiscardBatchAsync + ptsz | cuMemDiscardBatchAsync + ptsz(
        call, pointers: In<Pointer>, sizes: In<u64>, count: usize, flags: u64, stream: Handle,
    ) {
        call.stream(stream).and(require(flags == 0 && count > 0))?;
        (0..count).try_for_each(|index| managed_range(call, pointers.at(index)?, sizes.at(index)?).map(drop))?;
        call.take_turn(stream)
    }

    fn cudaMemAdvise | cudaMemAdvise_v2 | cuMemAdvise_v2(
        call, pointer: Pointer, size: u64, advice: u32, location: Location,
    ) {
        advise(call, pointer, size, advice, location)
    }

    fn cudaMemAdvise_cuda12 | cuMemAdvise(call, pointer: Pointer, size: u64, advice: u32, ordinal: i32) {
        advise(call, pointer, size, advice, location_of(ordinal))
    }

    fn cudaMemRangeGetAttribute | cuMemRangeGetAttribute(
        call, result: Buffer<i32>, bytes: usize, attribute: u32, pointer: Pointer, size: u64,
    ) {
        read_back(call, result.0, bytes, attribute, pointer, size)
    }

    fn cudaMemRangeGetAttributes | cuMemRangeGetAttributes(
        call, results: In<Out<i32>>, bytes: In<usize>, attributes: In<u32>, count: usize, pointer: Pointer, size: u64,
    ) {
        (0..count).try_for_each(|n| read_back(call, results.at(n)?, bytes.at(n)?, attributes.at(n)?, pointer, size))
    }

    fn cudaStreamAttachMemAsync + ptsz | cuStreamAttachMemAsync + ptsz(
        call, stream: Handle, pointer: Pointer, size: u64, flags: u32,
    ) {
        // The legacy stream is no single one.
        let is_legacy = call.stream(stream)?.2.order == protocol::Order::Exclusive;
        require(matches!(flags, 1 | 2) || flags == ATTACH_SINGLE && !is_legacy)?;
        managed_range(call, pointer, size)?;
        require(size == 0 || describe(call, pointer)?.is_some_and(|found| found.size == size))?;
        call.take_turn(stream)
    }
}
