//! Barriers with a count of threads (PTX ISA, "bar").
//!
//! The rules: the count is a multiple of 32, and the same for all the arrivals of a phase. They all make a
//! reduction, or none does. Each arrival comes after all those of the last phase, or on a GPU it might be
//! counted in that one. So a warp can't arrive twice without waiting, nor more warps than the count at once.

use ir::geometry::LANES;
use ir::{BarrierOp, ThreadId, WARP_SIZE};
use machine::barrier::NAMED;
use machine::hazard::{BadArrival, Hazard, Party};
use machine::runner::Runner;
use machine::warp::Wait;

use crate::barrier_sites::Arrival;
use crate::races::ordering::Event;
use crate::sites;
use crate::state::BlockAnalyses;
use crate::touch::{Hazards, hazard};

/// A count of 0 is for all the block's threads.
pub(crate) fn observe_arrival(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    op: BarrierOp,
    (number, count): (usize, u32),
    hazards: &mut Hazards,
) {
    let launched = runner.cx.launched;
    // A compiler's runtime for OpenMP or OpenACC changes its counts as it goes, and users can't mend it.
    if number >= NAMED || count == 0 && watch.barriers.counted.is_empty() || launched.kernel.model.is_some() {
        return;
    }
    let all = (launched.launch.block.count() as u32).next_multiple_of(WARP_SIZE);
    let own = Arrival {
        thread: runner.warp.number as usize * LANES + runner.path.lanes.first(),
        time: watch.order.time,
        site: sites::site(runner, watch),
        count: if count == 0 { all } else { count },
        reduces: !matches!(op, BarrierOp::Sync | BarrierOp::Arrive),
    };
    if count != 0 {
        watch.barriers.expect(own);
    }
    // The warp arrives with its last lanes.
    if runner.warp.paths.iter().any(|path| path.wait != Wait::Barrier) {
        return;
    }
    if let Some((bad, other)) = judge(runner, watch, number, own, all) {
        let other = other.map(|(thread, site)| Party {
            thread: ThreadId {
                block: runner.block.position,
                thread: launched.launch.block.point_at(thread as u64),
            },
            stack: watch.launch.sites.stack(runner.code, site),
        });
        hazards.push(hazard(runner.path.lanes, Hazard::BadArrival(bad, other)));
    }
}

/// With the other thread and its site.
fn judge(
    runner: &Runner,
    watch: &BlockAnalyses,
    number: usize,
    own: Arrival,
    all: u32,
) -> Option<(BadArrival, Option<(usize, u32)>)> {
    let ([last, current], block) = (&watch.barriers.counted[number], runner.block.index);
    let is_own = |other: &&Arrival| other.thread / LANES == own.thread / LANES;
    let against = |bad, other: &Arrival| Some((bad, Some((other.thread, other.site))));
    if !own.count.is_multiple_of(WARP_SIZE) {
        return Some((BadArrival::OddCount(own.count), None));
    } else if let Some(earlier) = current.iter().find(is_own) {
        return against(BadArrival::Twice, earlier);
    } else if let Some((thread, site)) = watch.barriers.waiting[number].filter(|_| own.count != all) {
        return Some((BadArrival::CountsDiffer([own.count, all]), Some((thread as usize, site))));
    } else if let Some(first) = current.first().filter(|first| first.count != own.count) {
        return against(BadArrival::CountsDiffer([own.count, first.count]), first);
    } else if let Some(first) = current.first().filter(|first| first.reduces != own.reduces) {
        return against(BadArrival::Mixed, first);
    }
    // Without the race check, not all that orders them is known. Barriers for one warp never get mixed up.
    let may_overlap =
        |other: &&Arrival| runner.cx.launched.checks.races && own.count.max(other.count) > WARP_SIZE;
    let unordered = last.iter().filter(|other| may_overlap(other) && !is_own(other)).find(|other| {
        let event = Event { block, thread: other.thread, time: other.time };
        let mut threads = runner.warp.live.lanes().map(|lane| runner.warp.number as usize * LANES + lane);
        !threads.any(|it| {
            watch.order.precedes(event, block, it)
                || watch.order.has_seen(it, event)
                || watch.order.has_seen_read(it, event)
        })
    })?;
    match last.iter().find(is_own) {
        Some(_) => against(BadArrival::Twice, unordered),
        None if unordered.count != own.count => {
            against(BadArrival::CountsDiffer([own.count, unordered.count]), unordered)
        }
        None => against(BadArrival::Uncounted(own.count), unordered),
    }
}
