//! Spin locks whose holders don't all fence alike.
//!
//! The holder that comes first in a run needs no fence after taking the lock, though in another run it would.
//! The rule: two holders of one lock that overwrite the same volatile data race, in either order, if just one of
//! them has made a fence since taking the lock that reaches the other. A holder that has read volatile data
//! relies on that needing no fence, and is left out.

use ir::geometry::LANES;
use ir::operation::AtomicOp;
use ir::{Access, Kind, LaneMask, Role, Scope};
use machine::hazard::{Hazard, RaceCause};
use machine::runner::Runner;
use memory::lock;

use crate::races::flights;
use crate::races::ordering::Event;
use crate::races::publications::Held;
use crate::sites;
use crate::state::BlockAnalyses;
use crate::touch::{Attempt, Hazards, hazard};

pub(crate) fn follow_locks(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    attempt: Attempt,
    hazards: &mut Hazards,
) {
    let Attempt { step, transfer, access, touch } = attempt;
    let first = runner.warp.number as usize * LANES;
    for lane in touch.lanes.lanes() {
        let Some(&held) = watch.order.locks.get(&(first + lane)) else { continue };
        if held.lock.0 == touch.linear.address(lane) || transfer.is_volatile && access == Access::Read {
            watch.order.locks.remove(&(first + lane));
        } else if transfer.is_volatile_data() {
            check_write(runner, watch, attempt, held, lane, hazards);
        }
    }
    let operand = |index: usize, lane: usize| runner.row(step.rows.ins[index]).0[lane];
    let values = |lane| match step.kind {
        Kind::Atomic(_, AtomicOp::CompareExchange) => Some([operand(2, lane), operand(3, lane)]),
        Kind::Atomic(_, AtomicOp::Exchange) => Some([0, operand(2, lane)]),
        _ => None,
    };
    let mut taken = Vec::new();
    for lane in touch.lanes.lanes().filter(|_| transfer.role == Role::Polled && transfer.size == 4) {
        let (Some([free, busy]), address) = (values(lane), touch.linear.address(lane)) else { return };
        if free != busy && touch.linear.read(lane, 0) == free && !taken.contains(&address) {
            let fence = if transfer.acquire { transfer.scope } else { Scope::Thread };
            watch.order.locks.insert(first + lane, Held { lock: (address, free), fence });
            taken.push(address);
        }
    }
}

fn check_write(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    Attempt { step, transfer, touch, .. }: Attempt,
    held: Held,
    lane: usize,
    hazards: &mut Hazards,
) {
    let (block, address, site) = (runner.block.index, touch.linear.address(lane), sites::site(runner, watch));
    let own = Event { block, thread: runner.warp.number as usize * LANES + lane, time: watch.order.time };
    let place = (touch.linear.shared_slot().map(|_| block), address);
    let Some((other_held, other, other_site)) = lock(&watch.launch.guarded).insert(place, (held, own, site))
    else {
        return;
    };
    let reaches = |held: Held| runner.cx.launched.launch.is_within(held.fence, [block, other.block]);
    let is_ordered = other.block == block && (other.thread == own.thread || other.time < watch.order.floor);
    if held.lock == other_held.lock
        && reaches(held) != reaches(other_held)
        && !is_ordered
        && !super::rule::is_silent(runner, step, transfer.size, touch, lane)
    {
        let (access, other) =
            ((Access::Write, address, transfer.size), (other.block, other.thread, other_site));
        let mut race = flights::race_with(runner, &watch.launch.sites, access, other, Access::Write);
        race.cause = Some(RaceCause::UnfencedLock);
        hazards.push(hazard(LaneMask::only(lane), Hazard::Race(race)));
    }
}
