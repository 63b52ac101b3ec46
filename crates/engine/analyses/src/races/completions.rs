//! What the end of a copy orders (PTX ISA, "Program Order: Asynchronous Operations").
//!
//! The rule: a wait for a `cp.async` or a bulk copy comes after that copy's accesses, but not after the ordinary ones
//! that its thread made before. An access still precedes a copy of the same bytes, and so whoever waits for that.
//!
//! Mostly the thread has no ordinary accesses that it hasn't released. Then the end counts as its arrival, which is
//! quicker to check.

use ir::asynchrony::{MbarrierOp, Queue};
use ir::geometry::LANES;
use ir::{Kind, LaneMask};
use machine::runner::Runner;

use crate::races::cells::{Cells, Class};
use crate::races::checked::Checked;
use crate::races::flights;
use crate::races::ordering::Event;

/// Whether the running operation is such an end. That of `st.async` and `red.async` is a release.
pub(super) fn ends_copy(runner: &Runner, op: MbarrierOp) -> bool {
    let before = runner.code.steps[..runner.path.pc as usize].iter().rev();
    let mut same_block = before.take_while(|it| !matches!(it.kind, Kind::Jump | Kind::Branch | Kind::Switch));
    let is_in_flight = |kind| {
        matches!(kind, Kind::Async(ir::asynchrony::AsyncOp::InFlight { queue: Queue::Transaction, .. }))
    };
    match op {
        MbarrierOp::Complete { by_copy } => by_copy && !same_block.any(|step| is_in_flight(step.kind)),
        op => matches!(op, MbarrierOp::Track { .. }),
    }
}

pub(super) fn is_copy(runner: &Runner, checked: &Checked, stamp: u64) -> bool {
    let pc = checked.launch.sites.pc(runner.code, checked.accessor.layout.site(stamp));
    flights::queue_at(runner.code, pc).is_some()
}

/// Drops the stamps in the lanes' cells that precede a copy which has been waited for.
#[inline(never)]
pub(super) fn forget_superseded(
    runner: &Runner,
    checked: &Checked,
    cells: &mut Cells,
    lanes: LaneMask,
    indexes: impl Fn(usize) -> std::ops::Range<usize>,
) {
    let (layout, first) = (checked.accessor.layout, runner.warp.number as usize * LANES);
    let classes: &[Class] =
        if checked.access == ir::Access::Read { &[Class::Write] } else { &[Class::Write, Class::Read] };
    for (lane, index) in lanes.lanes().flat_map(|lane| indexes(lane).map(move |index| (lane, index))) {
        let is_awaited = |&stamp: &u64| {
            let (block, thread, time) = layout.who(stamp);
            stamp != 0
                && is_copy(runner, checked, stamp)
                && checked.order.follows_copies(first + lane, Event { block, thread, time })
        };
        let stamps =
            classes.iter().flat_map(|&class| &cells.planes[class as usize]).map(|plane| plane[index]);
        let Some(copy) = stamps.filter(is_awaited).max() else { continue };
        for stamp in cells.planes.iter_mut().flatten().map(|plane| &mut plane[index]) {
            if *stamp != 0
                && layout.distance(*stamp, copy) == 0
                && layout.who(*stamp).2 <= layout.who(copy).2
                && !is_copy(runner, checked, *stamp)
            {
                *stamp = 0;
            }
        }
    }
}
