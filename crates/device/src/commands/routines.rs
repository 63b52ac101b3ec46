//! A routine's turn in its queue, and its accesses, which are checked as a launch's are.
//!
//! The client does the computing. So a recording holds what a routine wrote, and a replay needs no more.

use std::io::{Read, Write};
use std::ops::Range;

use check::{Finding, Timeline};
use engine::{Access, Address, Miss, Problem};
use protocol::{Operand, Queue, Refusal, Reply, Use};

use super::transfers::{note_host_write, writing_site};
use crate::answer::{Answer, Caller, Stop};
use crate::state::Device;

/// Rows may repeat, so an operand's bounds don't limit its size.
const LARGEST_OPERAND: u64 = protocol::LARGEST_MEMORY;

/// The rows, each cut into parts that lie in one object.
fn pieces(operand: &Operand) -> impl Iterator<Item = (Address, u64)> {
    operand.rows().flat_map(|row| Address(operand.address + row).pieces(operand.width))
}

fn used<'a>(operands: &'a [Operand], uses: &'a [Use]) -> impl Iterator<Item = &'a Operand> {
    operands.iter().filter(|operand| uses.contains(&operand.used) && !operand.is_empty())
}

/// In order, and joined where they touch.
fn footprint<'a>(operands: impl Iterator<Item = &'a Operand>) -> Vec<Range<u64>> {
    let mut rows = Vec::new();
    for operand in operands.map(|operand| operand.clone().sorted()) {
        rows.extend(
            operand.rows().map(|row| operand.address + row).map(|start| start..start + operand.width),
        );
    }
    rows.sort_by_key(|row| row.start);
    rows.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        last.end = if touches { last.end.max(next.end) } else { last.end };
        touches
    });
    rows
}

pub fn access(device: &mut Device, caller: Caller, queue: Queue, operands: &[Operand]) -> Answer {
    let site = writing_site(device, caller)?;
    if !device.schedule.is_turn_of(caller, queue) {
        return Err(caller.pending());
    }
    operands.iter().try_for_each(|operand| check_bounds(device, caller, operand))?;
    let (read, written) = (|| used(operands, &[Use::Read, Use::Carry]), || used(operands, &[Use::Write]));
    for operand in used(operands, &[Use::Read]) {
        if check_set(device, caller, operand)? {
            break;
        }
    }
    if let Some(recorder) = device.link.recorder() {
        read().for_each(|it| recorder.before_read(it.address..it.address + it.span(), &device.space));
    }

    let carried =
        |operand: &Operand| if operand.used == Use::Carry { gaps(device, operand) } else { Vec::new() };
    let unset = operands.iter().map(carried).collect();
    device.respond(Ok(Reply::Accessed(unset)))?;
    for (at, len) in read().filter(|operand| !operand.is_in_place).flat_map(pieces) {
        device.link.line.write_all(device.space.memory.bytes(at, len)?)?;
    }
    let timeline = Timeline { context: caller.context, queue };
    let targets = if site.is_some() { footprint(written()) } else { Vec::new() };
    // What was written in place has lost its old value, and so counts as changed.
    let before = if written().any(|it| it.is_in_place) {
        Vec::new()
    } else {
        device.ordering.contested(timeline, &targets, &device.space.memory)
    };
    written().try_for_each(|operand| receive_rows(device, operand))?;
    for bytes in &targets {
        note_host_write(device, bytes.clone(), site);
        if let Some(recorder) = device.link.recorder() {
            recorder.after_write(bytes.clone(), &device.space);
        }
    }
    let touched = site.map(|site| (site, footprint(read()), targets));
    let races =
        device.ordering.after_routine(timeline, touched, before, &device.space.memory, &device.client);
    device.report(races);
    Err(Stop::Answered)
}

fn check_bounds(device: &mut Device, caller: Caller, operand: &Operand) -> Result<(), Stop> {
    if operand.is_empty() {
        return Ok(());
    }
    let (address, span) = (Address(operand.address), operand.span());
    let access =
        if matches!(operand.used, Use::Write | Use::WillWrite) { Access::Write } else { Access::Read };
    let (at, size, miss) = match device.space.memory.check_copy(address, span, access == Access::Write) {
        Err((at, miss)) => (at, span - (at.0 - address.0), miss),
        Ok(()) if !address.0.is_multiple_of(operand.alignment.max(1)) => {
            let object = device.space.memory.object_near(address).map(Into::into);
            (address, operand.alignment, Miss { problem: Problem::Misaligned, object })
        }
        Ok(()) if operand.size() > LARGEST_OPERAND => return Err(Refusal::OutOfMemory.into()),
        Ok(()) => return Ok(()),
    };
    let call = device.client.call(caller.site.ok_or(Stop::WhoCalls)?);
    let finding = Finding::from_bad_operand(call, &operand.name, (access, at, size), &miss, &device.client);
    device.report(vec![finding]);
    Err(Refusal::InvalidValue.into())
}

/// Says whether there was a finding.
fn check_set(device: &mut Device, caller: Caller, operand: &Operand) -> Result<bool, Stop> {
    if device.space.memory.is_all_set(Address(operand.address), operand.span()) {
        return Ok(false);
    }
    let first =
        pieces(&operand.clone().sorted()).find_map(|(at, len)| device.space.memory.first_unset(at, len));
    let Some((address, source)) = first else { return Ok(false) };
    let (call, object) =
        (device.client.call(caller.site.ok_or(Stop::WhoCalls)?), device.space.memory.object_near(address));
    let unset = (address, object.as_ref(), source.as_deref());
    device.report(vec![Finding::from_unset_operand(call, &operand.name, unset, &device.client)]);
    Ok(true)
}

/// The unset bytes, counted as they are sent.
fn gaps(device: &Device, operand: &Operand) -> Vec<Range<u64>> {
    let (mut gaps, mut sent) = (Vec::<Range<u64>>::new(), 0);
    if operand.is_empty() || device.space.memory.is_all_set(Address(operand.address), operand.span()) {
        return gaps;
    }
    for (at, len) in pieces(operand) {
        for gap in device.space.memory.unset_runs(at, len) {
            match gaps.last_mut() {
                Some(last) if last.end == sent + gap.start => last.end = sent + gap.end,
                _ => gaps.push(sent + gap.start..sent + gap.end),
            }
        }
        sent += len;
    }
    gaps
}

fn receive_rows(device: &mut Device, operand: &Operand) -> Result<(), Stop> {
    let (mut gaps, mut received) = (&operand.unset[..], 0);
    for (at, len) in pieces(operand) {
        let row = device.space.memory.bytes_mut(at, len)?;
        if !operand.is_in_place {
            device.link.line.read_exact(row)?;
        }
        let end = received + len;
        for gap in gaps.iter().take_while(|gap| gap.start < end) {
            let (first, last) = (gap.start.max(received), gap.end.min(end));
            device.space.memory.make_unset(Address(at.0 + (first - received)), last.saturating_sub(first));
        }
        gaps = &gaps[gaps.iter().take_while(|gap| gap.end <= end).count()..];
        received = end;
    }
    Ok(())
}
