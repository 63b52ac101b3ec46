//! Reads on among a client's requests, to see whether the host waits for a launch before anything could race with it.
//!
//! Such a launch needs no footprint. How far the client has come by then changes the speed, and no finding.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use check::Timeline;
use engine::{Address, Kernel};
use protocol::{Message, Order, Queue, Region, Request, Transfer, Work};

use crate::link::Line;
use crate::programs::Programs;
use crate::space::AddressSpace;

const MOST_AHEAD: usize = 4096;
/// A launch waits for so many requests' worth of patience in all.
const MOST_WAITS: u32 = 8;

#[derive(Default)]
pub struct Lookahead {
    /// Received, and yet to be handled.
    messages: VecDeque<Message>,
    /// The first so many leave this queue the only one at work. If `is_ended`, the next waits for it.
    run: Option<(Timeline, usize)>,
    is_ended: bool,
}

/// What it needs of the device.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    pub programs: &'a Programs,
    pub space: &'a AddressSpace,
    /// Whether a copy that waits counts as a wait.
    pub has_implied_waits: bool,
}

enum Bearing {
    None,
    Waits,
    MayRace,
}

impl Lookahead {
    pub fn next(&mut self) -> Option<Message> {
        self.run = self.run.and_then(|(timeline, count)| Some((timeline, count.checked_sub(1)?)));
        self.messages.pop_front()
    }

    /// For the request in hand, which is a launch of so many threads that comes after all earlier work.
    pub fn sees_wait(&mut self, line: &mut Line, known: Known, timeline: Timeline, threads: u64) -> bool {
        if self.run.is_none_or(|run| run.0 != timeline) {
            (self.run, self.is_ended) = (Some((timeline, 0)), false);
        }
        let Some((_, count)) = &mut self.run else { return false };
        let patience = patience(threads);
        let deadline = Instant::now() + patience * MOST_WAITS;
        while !self.is_ended && *count < MOST_AHEAD {
            if *count == self.messages.len() {
                let patience = patience.min(deadline.saturating_duration_since(Instant::now()));
                // The event loop meets a broken line again.
                let Some(message) = line.receive_within(patience) else { break };
                self.messages.push_back(message);
            }
            match bearing(&self.messages, *count, timeline, known) {
                Bearing::None => *count += 1,
                Bearing::Waits => self.is_ended = true,
                Bearing::MayRace => break,
            }
        }
        self.is_ended
    }
}

/// How long to wait for a request: a small part of what the footprint would cost.
fn patience(threads: u64) -> Duration {
    Duration::from_nanos((16 * threads.min(1 << 10) + threads / 8).clamp(2_000, 1_000_000))
}

/// A kernel that may poll can keep the host's wait from being answered, and other threads would go on meanwhile.
pub fn may_stall(kernel: &Kernel) -> bool {
    kernel.traits.may_poll
}

fn bearing(messages: &VecDeque<Message>, place: usize, timeline: Timeline, known: Known) -> Bearing {
    let Message { context, request, horizon, site, site_number, .. } = &messages[place];
    let is_own = |queue| Timeline { context: *context, queue } == timeline;
    // The legacy stream comes after the blocking ones.
    let follows = |queue: Queue| {
        is_own(queue)
            || (*context, queue.order, timeline.queue.order)
                == (timeline.context, Order::Exclusive, Order::Shared)
    };
    let is_stream = !matches!(timeline.queue.order, Order::Graph | Order::Activity);
    let is_recorded = |event| {
        let records =
            |it: &Message| matches!(it.request, Request::Record { event: other, .. } if other == event);
        messages.range(..place).next_back().is_some_and(records)
    };
    match request {
        _ if horizon.is_some() || !is_stream => Bearing::MayRace,
        Request::Log(_) | Request::Caller { .. } | Request::FailureRead(_) => Bearing::None,
        Request::Record { queue, .. } if is_own(*queue) => Bearing::None,
        Request::Launch(launch) if is_own(launch.queue) => match known.programs.kernel(launch.kernel) {
            Some(kernel) if !may_stall(&kernel) => Bearing::None,
            _ => Bearing::MayRace,
        },
        Request::Finish(Work::Context) if *context == timeline.context => Bearing::Waits,
        Request::Finish(Work::Queue(queue)) if follows(*queue) => Bearing::Waits,
        Request::Finish(Work::Event(event)) if is_recorded(*event) => Bearing::Waits,
        Request::Copy { transfer, from } if follows(transfer.queue) && known.has_implied_waits => {
            let has_site = site.is_some() || site_number.is_some();
            if has_site && is_download(known.space, *transfer, *from) {
                Bearing::Waits
            } else {
                Bearing::MayRace
            }
        }
        _ => Bearing::MayRace,
    }
}

/// Whether it is a copy from the device to ordinary memory that won't be refused.
fn is_download(space: &AddressSpace, Transfer { to, extent, .. }: Transfer, from: Region) -> bool {
    !extent.is_empty()
        && [from, to].iter().all(|region| region.holds(extent))
        && space.memory.check_copy(Address(from.address), from.span(extent), false).is_ok()
        && to.may_be_ordinary(extent)
        && space.object_near(to.address).is_none()
}
