//! What is different for AMD's waves.
//!
//! The rules: a wave runs in step, so two of its accesses race only if one instruction makes both. A register
//! that a load fills may be read only after a wait for that load; the front end finds those that aren't.
//!
//! Blind spot: the checks take lanes `n` and `n + 32` of a wave for one thread, so they miss a race between just
//! those two within one store.

use ir::geometry::LANES;
use ir::{Access, CodeAddress};
use machine::hazard::Hazard;
use machine::runner::Runner;

use crate::touch::{Hazards, Touch, hazard};

/// Whether the wave's own order puts an earlier access before this lane's access. Lanes count through the block.
pub(crate) fn is_in_step(
    runner: &Runner,
    touch: &Touch,
    lane: usize,
    (other, is_same_step): (usize, bool),
) -> bool {
    let (offsets, peer) = (&touch.linear.offsets.0, other % LANES);
    other / LANES == runner.warp.number as usize
        && !(is_same_step && touch.lanes.contains(peer) && offsets[peer] == offsets[lane])
}

/// In unoptimised code a value can't be followed through the spills of masks. So there a read is taken to be the
/// guess for an atomic that it races with, unless that only adds up.
pub(crate) fn may_be_guess(runner: &Runner, sides: [(Access, bool); 2]) -> bool {
    runner.code.functions[0].attributes.for_debugging
        && !runner.cx.launched.checks.strict
        && sides.contains(&(Access::Read, false))
        && sides.contains(&(Access::Atomic, false))
}

pub(crate) fn early_register(runner: &Runner, load: u32, hazards: &mut Hazards) {
    let mut other = runner.block.party(runner.cx.launched, runner.warp, runner.path);
    let start = CodeAddress { statement: load as usize, ..other.stack[0] };
    other.stack = std::iter::once(start).chain(other.stack[1..].iter().copied()).collect();
    hazards.push(hazard(runner.path.lanes, Hazard::EarlyRegister(other)));
}
