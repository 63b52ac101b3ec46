//! What NVIDIA's header libraries leave to the hardware. `Checks::strict` reports these races all the same.
//!
//! A release build has no function names, so the code is known by what it does, or by its kernel's symbol. Each rule
//! covers only the accesses that the library's algorithm accounts for, and a caller's own mistakes are still found.

use std::ops::Range;

use ir::code::Step;
use ir::geometry::LANES;
use ir::operation::AtomicOp;
use ir::{Access, Kind, LaneMask};
use machine::runner::Runner;

use crate::races::algorithms::Algorithm;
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

/// Whether the library accounts for a lane's access, and an unordered earlier one. `is_silent` tells whether the lane
/// stores what is there already.
pub(crate) fn accounts_for(
    runner: &Runner,
    checked: &Checked,
    address: u64,
    (access, earlier): (Access, Event),
    is_silent: impl Fn() -> bool,
) -> bool {
    let (block, warp, linear) = (runner.block.index, runner.warp.number as usize, &checked.touch.linear);
    let is_same_warp = (earlier.block, earlier.thread / LANES) == (block, warp);
    // To its slots a warp is one thread: shuffles keep its lanes in step, and the first arrives for them all.
    if checked.launch.kernel.exchanges_values && checked.order.tile_slots.contains(&address) {
        return is_same_warp || checked.order.precedes(earlier, block, warp * LANES);
    }
    let algorithm = checked.launch.kernel.algorithm.filter(|_| !runner.cx.launched.checks.strict);
    // A block also reads the item before its tile. The block before stores there only if no item has moved.
    let reads_one_item = || {
        let lanes = checked.touch.lanes;
        lanes.lanes().all(|lane| linear.offset(lane) == linear.offset(lanes.first()))
    };
    match (algorithm, linear.shared_slot(), access, checked.access) {
        (Some(Algorithm::RunLengths), Some(_), Access::Write, Access::Write) => is_same_warp,
        (Some(Algorithm::Selection), None, Access::Read, Access::Write) => {
            earlier.block < block || earlier.block == block + 1 && is_silent()
        }
        (Some(Algorithm::Selection), None, Access::Write, Access::Read) => {
            earlier.block + 1 == block && reads_one_item()
        }
        _ => false,
    }
}
