//! Missing proxy fences (PTX ISA, "Async proxy", "Proxy-preserved base causality order" and "membar/fence").
//!
//! The rule: between an ordinary write and a bulk copy or `wgmma` that reads those bytes, some thread must make a
//! `fence.proxy.async` for that memory. A tensor map that the launch has changed needs a release and an acquire.
//!
//! NVIDIA's libraries leave out the fence after a read, a `cp.async` or an mbarrier's initialisation, so those need
//! none. libcu++'s copies have none either before they overwrite shared memory or read global memory, so only
//! `strict` asks for one there, unless the copy is a tensor's.
//!
//! Blind spot: each word remembers only its last ordinary write.

use ir::asynchrony::{Bulk, Layout, ProxyFence, Queue};
use ir::code::Step;
use ir::{Access, Address, LaneMask, Space};
use machine::hazard::Hazard;
use machine::instructions::remote;
use machine::misuse::Missing;
use machine::runner::Runner;
use memory::lock;

use crate::races::aliases;
use crate::races::flights::{self, block_of_rank, own_rank, thread};
use crate::races::last_write::last_plain_write;
use crate::races::ordering::Event;
use crate::races::queues::Place;
use crate::races::unfenced::{Fence, Reach, Write};
use crate::sites;
use crate::state::BlockAnalyses;
use crate::touch::{Attempt, Hazards, hazard};

const MAP_BYTES: u8 = 128;

/// The words of its cell that a place has bytes of.
fn words(place: Place) -> impl Iterator<Item = usize> {
    (0..4).filter(move |word| place.bytes >> (4 * word) & 0xf != 0)
}

pub(crate) fn fence(runner: &Runner, watch: &mut BlockAnalyses, step: &Step, fence: ProxyFence) {
    if fence == ProxyFence::Alias {
        return aliases::fence(runner, watch);
    }
    let Some(proxies) = &mut watch.proxies else { return };
    let (warp, lanes, time) =
        ((runner.block.index, runner.warp.number as usize), runner.path.lanes, watch.order.time);
    watch.order.touch(warp.1);
    let known = watch.order.known_to((warp.0, runner.warp), lanes);
    let mut add = |reach: Reach, lanes: LaneMask| {
        let fence = Fence { lanes, time, known: known.clone() };
        if runner.cx.launched.kernel.order_matters && matches!(reach, Reach::Global | Reach::MapRelease) {
            lock(&watch.launch.proxy_fences).entry(warp.0).or_default().add(reach, warp, fence.clone());
        }
        proxies.fences.add(reach, warp, fence);
    };
    match fence {
        ProxyFence::Async(spaces) => {
            let reaches = [(spaces.shared, Reach::Shared), (spaces.global, Reach::Global)];
            reaches.into_iter().filter(|(is_named, _)| *is_named).for_each(|(_, reach)| add(reach, lanes));
        }
        ProxyFence::Alias => {}
        ProxyFence::MapRelease => add(Reach::MapRelease, lanes),
        ProxyFence::MapAcquire => {
            let (map, mut rest) = (|lane| Address(runner.wide(&step.rows.ins, lane)), lanes);
            while !rest.is_empty() {
                let group = rest.filter(|lane| map(lane) == map(rest.first()));
                add(Reach::MapAcquire(map(rest.first())), group);
                rest &= !group;
            }
        }
    }
}

/// A store or an atomic in shared memory.
pub(super) fn note_write(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    Attempt { touch, transfer, .. }: Attempt,
) {
    if watch.proxies.is_none() || flights::queue_at(runner.code, runner.path.pc).is_some() {
        return;
    }
    let (site, time) = (sites::site(runner, watch), watch.order.time);
    let Some(proxies) = &mut watch.proxies else { return };
    for lane in touch.lanes.lanes() {
        let place = Place::of(flights::host_rank(runner), touch.linear.address(lane), transfer.size);
        let cell = &mut proxies.writes.entry(place.page).or_default()[place.cell];
        let write = Write { time, site, thread: thread(runner, lane) as u16, rank: own_rank(runner) as u8 };
        words(place).for_each(|word| cell[word] = write);
    }
}

/// Whether a write to global memory comes before the lane's access, but with no such fence between.
fn lacks(runner: &Runner, watch: &BlockAnalyses, reach: Reach, write: Event, lane: usize) -> bool {
    let (order, reader) = (&watch.order, (runner.block.index, thread(runner, lane)));
    order.precedes(write, reader.0, reader.1)
        && watch.proxies.as_ref().is_some_and(|own| own.fences.between(reach, write, order, reader).is_none())
        && (lock(&watch.launch.proxy_fences).get(&write.block))
            .is_none_or(|fences| fences.between(reach, write, order, reader).is_none())
}

/// The ordinary write of a word of global memory, with its site.
fn global_write(runner: &mut Runner, watch: &mut BlockAnalyses, address: Address) -> Option<(Event, u32)> {
    last_plain_write(runner, watch, address).filter(|&(_, site)| {
        flights::queue_at(runner.code, watch.launch.sites.pc(runner.code, site)).is_none()
    })
}

fn unfenced(
    runner: &Runner,
    watch: &BlockAnalyses,
    own: (Access, Address, u8),
    (write, site): (Event, u32),
    missing: Missing,
) -> Hazard {
    let other = (write.block, write.thread, site);
    Hazard::Unawaited(flights::race_with(runner, &watch.launch.sites, own, other, Access::Write), missing)
}

/// A bulk copy is about to start.
pub(super) fn check_plan(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    step: &Step,
    bulk: Bulk,
    hazards: &mut Hazards,
) {
    let Some(proxies) = &mut watch.proxies else { return };
    let (lanes, is_tensor) = (runner.path.lanes, matches!(bulk.layout, Layout::Tensor { .. }));
    let tensors = proxies.tensor_copies.entry((own_rank(runner), runner.warp.number)).or_default();
    *tensors = if is_tensor { *tensors | lanes } else { *tensors & !lanes };
    for lane in lanes.lanes().filter(|_| is_tensor) {
        let map = Address(runner.wide(&step.rows.ins, lane));
        let found = (0..MAP_BYTES).step_by(4).find_map(|offset| {
            let write = global_write(runner, watch, map.offset(offset.into()))?;
            let fences =
                [(Reach::MapRelease, Missing::MapRelease), (Reach::MapAcquire(map), Missing::MapAcquire)];
            let (_, missing) =
                fences.into_iter().find(|&(reach, _)| lacks(runner, watch, reach, write.0, lane))?;
            Some(unfenced(runner, watch, (Access::Read, map, MAP_BYTES), write, missing))
        });
        hazards.extend(found.map(|found| hazard(LaneMask::only(lane), found)));
    }
}

/// These lanes have just made an asynchronous access.
pub(super) fn check_flights(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    step: &Step,
    (queue, access, size): (Queue, Access, u8),
    lanes: LaneMask,
    hazards: &mut Hazards,
) {
    let Some(proxies) = &watch.proxies else { return };
    let (is_strict, warp) = (runner.cx.launched.checks.strict, (own_rank(runner), runner.warp.number));
    let tensors = proxies.tensor_copies.get(&warp).copied().unwrap_or_default();
    // Only a bulk copy goes on from a piece to the next.
    let is_proxy = queue != Queue::Copy && (access == Access::Read || is_strict && is_piece(runner));
    for lane in lanes.lanes() {
        let (rank, address) = remote::owner(runner, Address(runner.wide(&step.rows.ins, lane)));
        let write = if address.space() == Space::Shared {
            shared_write(runner, watch, (Place::of(rank, address, size), lane), access, is_proxy)
        } else if is_proxy && access == Access::Read && (is_strict || tensors.contains(lane)) {
            (0..size).step_by(4).find_map(|offset| {
                global_write(runner, watch, address.offset(offset.into()))
                    .filter(|&(write, _)| lacks(runner, watch, Reach::Global, write, lane))
            })
        } else {
            None
        };
        let found =
            write.map(|write| unfenced(runner, watch, (access, address, size), write, Missing::ProxyFence));
        hazards.extend(found.map(|found| hazard(LaneMask::only(lane), found)));
    }
}

fn is_piece(runner: &Runner) -> bool {
    runner.code.steps[runner.path.pc as usize + 1].kind == ir::Kind::Jump
}

/// An ordinary write of the place that lacks its fence, if the access `is_proxy`. An access that writes replaces them.
fn shared_write(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    (place, lane): (Place, usize),
    access: Access,
    is_proxy: bool,
) -> Option<(Event, u32)> {
    let (proxies, reader) = (watch.proxies.as_mut()?, (runner.block.index, thread(runner, lane)));
    let cell = &mut proxies.writes.get_mut(&place.page)?[place.cell];
    let writes = *cell;
    if access == Access::Write {
        words(place).for_each(|word| cell[word] = Write::default());
    }
    words(place).map(|word| writes[word]).filter(|write| write.time != 0 && is_proxy).find_map(|write| {
        let warp = (own_rank(runner), runner.warp.number);
        Some(proxies.memo(write, warp)).filter(|(memo, key)| **memo != *key)?;
        let event = Event {
            block: block_of_rank(runner, write.rank.into()),
            thread: write.thread.into(),
            time: write.time,
        };
        match proxies.fences.between(Reach::Shared, event, &watch.order, reader) {
            Some(fence) if event.is_with_warp_in(&fence.known) => {
                let (memo, key) = proxies.memo(write, warp);
                *memo = key;
                None
            }
            // The race check reports a write that is not ordered at all.
            fence => (fence.is_none() && watch.order.precedes(event, reader.0, reader.1))
                .then_some((event, write.site)),
        }
    })
}
