//! Lets a few lanes stand for a warp whose lanes all make the same plain access.
//!
//! Where only whole barriers order threads, the stamps of one address treat all lanes alike, but for those that they
//! name. And the shadow keeps no more than two of a warp's unordered stamps. So the third other lane's findings are
//! those of all after it.

use ir::LaneMask;
use ir::geometry::LANES;
use machine::runner::Runner;

use crate::races::cells::Cells;
use crate::races::checked::Checked;

/// The lanes to check, and the one among them that stands for the rest. `start` is the offset of the first cell.
#[inline(always)]
pub(super) fn representatives(
    runner: &Runner,
    checked: &Checked,
    (cells, start): (&Cells, u64),
    lanes: LaneMask,
) -> Option<(LaneMask, usize)> {
    let (Checked { accessor, transfer, step, .. }, linear) = (checked, &checked.touch.linear);
    let (first, last) = (lanes.first(), lanes.0.ilog2() as usize);
    if linear.offsets.0[first] != linear.offsets.0[last] || lanes.0.count_ones() <= 4 {
        return None;
    }
    let launched = runner.cx.launched;
    let is_uniform = |row: &ir::simd::Row| lanes.lanes().all(|lane| row.0[lane] == row.0[first]);
    let data = if step.out_count == 0 { &step.rows.ins[2..step.in_count.into()] } else { &[] };
    if !accessor.takes_shortcuts
        || accessor.order.is_some()
        || transfer.strong
        || launched.teams.is_some()
        || launched.checks.strict
        || !is_uniform(&linear.offsets)
        || !data.iter().all(|&row| is_uniform(runner.row(row)))
    {
        return None;
    }
    let offset = (linear.offset(first) - start) as usize;
    let (indexes, mut named) =
        (offset >> cells.shift..=(offset + usize::from(transfer.size) - 1) >> cells.shift, LaneMask::NONE);
    for class in cells.classes.indexes() {
        for &stamp in cells.planes[class].iter().flat_map(|plane| &plane[indexes.clone()]) {
            if accessor.layout.distance(stamp, accessor.stamp) == 0 {
                named |= LaneMask::only(accessor.layout.who(stamp).1 % LANES);
            }
        }
    }
    let third = (lanes & !named).lanes().nth(2)?;
    Some((lanes & (named | LaneMask::lowest(third as u32 + 1)), third))
}
