//! Atomics on a byte or a half, which libraries make from a compare-and-swap of the word around it.
//!
//! The rule: in a kernel that looks as if it has them, a compare-and-swap is an access only to the bytes that it
//! would change. It, and a load, may reach beyond an object's last byte to the end of that word.

use ir::code::Step;
use ir::simd::{Active, Portable};
use ir::{Access, Address, LaneMask, Transfer};
use machine::launched::Location;
use machine::linear::{Addresses, Linear};
use machine::runner::Runner;

use crate::races::{conflicts, signals};
use crate::state::BlockAnalyses;
use crate::touch::{Attempt, Hazards, Touch};

/// The offset and the size of the smallest aligned part of the word that a lane's swap would change.
fn changed_part(runner: &Runner, step: &Step, lane: usize) -> Option<(u8, u8)> {
    let changed = runner.row(step.rows.ins[2]).0[lane] ^ runner.row(step.rows.ins[3]).0[lane];
    let (first, last) = (changed.trailing_zeros() as u8 / 8, changed.checked_ilog2()? as u8 / 8);
    let size = [1, 2, 4].into_iter().find(|size| first / size == last / size)?;
    Some((first / size * size, size))
}

fn touch_at<'a>(
    runner: &mut Runner<'_, 'a>,
    step: &Step,
    lane: usize,
    first: Address,
    size: u8,
) -> Option<Touch<'a>> {
    let region = match runner.locate(first, size, Access::Atomic).ok()? {
        Location::Global(_) => runner.cx.regions.find(runner.cx.memory, first),
        Location::Shared(_) => runner.cx.launched.shared_region(&mut runner.block.shared, first)?,
        _ => return None,
    };
    let (lanes, addresses) =
        (LaneMask::only(lane), Addresses { low: runner.row(step.rows.ins[0]), high: None, first });
    // SAFETY: these are the regions that `linear` uses, and the touch ends with this step.
    let linear = unsafe { Linear::new(Portable, region, &addresses, size, &Active::new(lanes, false)) }?;
    Some(Touch { lanes, linear })
}

/// The race check of a swap that `may_be_widened`.
pub(crate) fn check_widened(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    (step, transfer): (&Step, Transfer),
    hazards: &mut Hazards,
) {
    let access = Access::Atomic;
    for lane in runner.path.lanes.lanes() {
        let (word, part) = (runner.address(step, transfer, lane), changed_part(runner, step, lane));
        if let Some((offset, size)) = part
            && let Some(touch) = touch_at(runner, step, lane, word.offset(offset.into()), size)
        {
            let attempt = Attempt { step, transfer: Transfer { size, ..transfer }, access, touch: &touch };
            conflicts::check_conflicts::<false>(runner, watch, attempt, hazards);
        }
        // Order passes through the whole word, since an ordinary swap may change only one byte too.
        if runner.cx.launched.kernel.traits.partial_order
            && let Some(touch) = touch_at(runner, step, lane, word, 1)
        {
            signals::synchronise(runner, watch, Attempt { step, transfer, access, touch: &touch });
        }
    }
}
