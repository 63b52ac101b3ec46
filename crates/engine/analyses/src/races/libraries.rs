//! What cooperative groups leave to the hardware. `Checks::strict` reports these races all the same.
//!
//! A release build has no function names, so the code is known by what it does. The rule covers only the accesses
//! that the library's algorithm accounts for, and a caller's own mistakes are still found.

use std::ops::Range;

use ir::code::Step;
use ir::geometry::LANES;
use ir::operation::AtomicOp;
use ir::{Kind, LaneMask};
use machine::runner::Runner;

use crate::races::checked::Checked;
use crate::races::ordering::Event;
use crate::touch::Touch;

/// If a warp is arriving at the barrier of a cooperative group of several warps, the addresses of the slots
/// through which such groups pass values. At that barrier a warp's first lane sets the warp's bit in a shared word.
pub(crate) fn tile_slots(runner: &Runner, step: &Step, touch: &Touch) -> Option<Range<u64>> {
    /// The scratch starts with a word for each size of group, in the first 20 of these bytes. A slot for each warp follows.
    const HEADER_BYTES: u64 = 32;
    const SLOT_BYTES: u64 = 8;
    let is_arrival = matches!(step.kind, Kind::Atomic(transfer, AtomicOp::Or) if transfer.size == 4)
        && step.out_count > 0
        && touch.linear.shared_slot().is_some()
        && touch.lanes == LaneMask::only(0)
        && runner.row(step.rows.ins[2]).0[0] == 1 << runner.warp.number
        && !runner.cx.launched.checks.strict;
    is_arrival.then(|| {
        let (barrier, warps) =
            (touch.linear.address(0).0, runner.cx.launched.launch.block.count().div_ceil(LANES as u64));
        let start = barrier / SLOT_BYTES * SLOT_BYTES;
        start + HEADER_BYTES / 2..start + HEADER_BYTES + warps * SLOT_BYTES
    })
}

/// Whether a wave is at the grid's barrier. AMD's device library makes its fences before that, and none after.
pub(crate) fn is_at_grid_barrier(runner: &Runner, touch: &Touch) -> bool {
    let launched = runner.cx.launched;
    launched.kernel.wave_size.is_some()
        && launched.launch.cooperative.is_some_and(|barrier| barrier.0 == touch.linear.region.base)
}

/// Whether the library accounts for an access to this address, and an unordered earlier one.
pub(crate) fn accounts_for(runner: &Runner, checked: &Checked, address: u64, earlier: Event) -> bool {
    let (block, warp) = (runner.block.index, runner.warp.number as usize);
    // To its slots a warp is one thread: shuffles keep its lanes in step, and the first arrives for them all.
    checked.launch.kernel.exchanges_values
        && checked.order.tile_slots.contains(&address)
        && ((earlier.block, earlier.thread / LANES) == (block, warp)
            || checked.order.precedes(earlier, block, warp * LANES))
}
