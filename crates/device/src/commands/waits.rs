//! Waits for work, words of memory, events, gates and the ends of tests.

use std::time::{Duration, Instant};

use check::Timeline;
use engine::{Access, Address, Mode};
use protocol::{EventId, Expectation, Extent, Queue, Refusal, Region, Reply, Verdict, Work};

use super::transfers::{locate, turn};
use crate::answer::{Answer, Caller, Stop};
use crate::state::Device;
use crate::tasks::{Holder, Task};

/// A program that has left the device alone for this long finds its work over, as on a GPU.
const PAUSE: Duration = Duration::from_millis(20);
/// The same where it is checked, now or later, and a busy machine must not hide a bug.
const LONG_PAUSE: Duration = Duration::from_millis(500);

pub fn finish(device: &mut Device, caller: Caller, work: Work) -> Answer {
    device.schedule.after(caller, work)?;
    device.note_wait(caller.context, work);
    device.link.deliver_output();
    device.health.check(caller.context)?;
    Ok(Reply::Done)
}

/// Work runs at once here, and a program must not come to count on that. So the first answer is "not ready".
pub fn query(device: &mut Device, caller: Caller, work: Work) -> Answer {
    device.schedule.after(caller, work)?;
    let end = device.ordering.end_of(caller.context, work, &device.schedule);
    let only_runs = device.config.engine.mode == Mode::Run && !device.config.settings.is_recorded;
    let pause = if only_runs { PAUSE } else { LONG_PAUSE };
    let is_ready = device.ordering.streams.timelines.ask(&end)
        // A recording holds only the queries that succeeded.
        || device.client.recorded.is_some()
        || device.health.check(caller.context).is_err()
        || device.schedule.last_work.is_none_or(|time| time.elapsed() >= pause);
    if is_ready { finish(device, caller, work) } else { Err(caller.pending()) }
}

pub fn await_word(device: &mut Device, caller: Caller, queue: Queue, expectation: Expectation) -> Answer {
    let word = Region { address: expectation.address, row_pitch: 0, slice_pitch: 0, on_device: true };
    locate(
        device,
        caller,
        word,
        Extent::row(expectation.size.into()),
        Access::Read,
        turn(device, caller, queue),
    )?;
    device.schedule.queues.push(
        caller.context,
        queue,
        Task::AwaitWord(expectation, caller.site_or_unknown()),
    );
    Ok(Reply::Done)
}

/// Whether the queue may go on. Nothing can change a word that has been freed, so that holds nothing up.
pub fn try_word(device: &mut Device, timeline: Timeline, expectation: Expectation, site: u64) -> bool {
    if std::mem::take(&mut device.watchdog.gives_up) {
        device.report(vec![check::Finding::from_endless_wait(device.client.call(site), &device.client)]);
        device.health.fail(timeline.context, protocol::Failure::Other);
    }
    let is_met = has_come(device, expectation) || device.health.check(timeline.context).is_err();
    if is_met {
        device.ordering.signalled(timeline);
    }
    is_met
}

fn has_come(device: &Device, expectation: Expectation) -> bool {
    let bytes = device.space.memory.bytes(Address(expectation.address), expectation.size.into());
    let word = bytes.map(|bytes| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)));
    word.ok().is_none_or(|word| expectation.is_met_by(word))
}

/// What a queue that waits for a word polls, unless that has come.
pub fn standstill(device: &Device, expectation: Expectation) -> Option<engine::Standstill> {
    let Expectation { address, size, .. } = expectation;
    let words = (address..address.saturating_add(size.into())).step_by(4).map(|word| Address(word & !3));
    (!has_come(device, expectation))
        .then(|| engine::Standstill { polled: Some(words.collect()), ..Default::default() })
}

pub fn elapsed(device: &mut Device, caller: Caller, from: EventId, to: EventId) -> Answer {
    let time = |event| -> Result<Instant, Stop> {
        device.schedule.after(caller, Work::Event(event))?;
        Ok(device.schedule.reached(event).ok_or(Refusal::NotFound)?.time)
    };
    let (events, from, to) = ([from, to], time(from)?, time(to)?);
    events.into_iter().for_each(|event| device.note_wait(caller.context, Work::Event(event)));
    let [forward, back] = [to.saturating_duration_since(from), from.saturating_duration_since(to)];
    Ok(Reply::Nanoseconds(forward.as_nanos() as i64 - back.as_nanos() as i64))
}

pub fn next_gate(device: &mut Device) -> Answer {
    let earliest = device.schedule.queues.gates().find(|&(.., holder)| holder != Holder::Caller);
    let (_, timeline, gate, holder) = earliest.ok_or(Stop::Pending(device.schedule.queues.now()))?;
    if holder == Holder::Callback {
        device.ordering.note_callback(timeline);
        device.link.deliver_output();
    }
    Ok(Reply::Gate { gate, failure: device.health.failure_of(timeline.context) })
}

pub fn verdict(device: &mut Device, may_wait: bool) -> Answer {
    let Some(isolation) = &mut device.isolation else { return Ok(Reply::Verdict(Verdict::default())) };
    if !isolation.end_test(&device.schedule.queues, may_wait, || device.supervisor.awaits_processes()) {
        return Err(Stop::Pending(device.schedule.queues.now()));
    }
    Ok(Reply::Verdict(Verdict {
        needs_recovery: device.health.has_failed_context(),
        ..device.supervisor.verdict()
    }))
}
