//! What is different for AMD's waves.
//!
//! The rules: a wave runs in step, so two of its accesses race only if one instruction makes both. A register
//! that a load fills may be read only after a wait for that load; the front end finds those that aren't.
//!
//! Blind spot: the checks take lanes `n` and `n + 32` of a wave for one thread, so they miss a race between just
//! those two within one store.

use ir::code::{Code, Pc};
use ir::geometry::LANES;
use ir::operation::Operation;
use ir::simd::RowId;
use ir::{Access, CodeAddress, Collective, Kind, Mode};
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

/// Whether a read only decides which lanes try a later atomic, which the compiler has made one of for the whole wave.
fn is_peek(code: &Code, read: usize, atomic: usize, is_opaque: bool) -> bool {
    let mut between = code.steps.get(read..atomic).into_iter().flatten().map(|step| step.kind);
    let is_combined = between
        .clone()
        .any(|it| matches!(it, Kind::Collective(Collective::Shuffle(_) | Collective::Ballot)))
        && !between.any(|it| matches!(it, Kind::Barrier { .. } | Kind::Store(_) | Kind::Return | Kind::Exit));
    let is_only_compared = |row: RowId| {
        let rest = &code.steps[read + 1..];
        let end = rest
            .iter()
            .position(|step| code.results(step).any(|it| it == row))
            .map_or(rest.len(), |last| last + 1);
        let mut users = rest[..end].iter().filter(|step| code.operands(step).any(|it| it == row));
        users.all(|step| {
            matches!(step.kind, Kind::Compute(Operation::CompareInt(..) | Operation::CompareFloat { .. }))
        })
    };
    is_combined && (is_opaque || code.results(&code.steps[read]).all(is_only_compared))
}

/// Whether a read is taken to be the guess for an atomic that it races with, where its value can't be followed
/// through the masks. Each side has its access, whether that only adds up, and its step.
pub(crate) fn may_be_guess(runner: &Runner, sides: [(Access, bool, Pc); 2]) -> bool {
    let (code, launched) = (runner.code, runner.cx.launched);
    let side = |access| sides.into_iter().find(|side| side.0 == access && !launched.checks.strict);
    let Some(((_, _, read), (_, adds_up, atomic))) = side(Access::Read).zip(side(Access::Atomic)) else {
        return false;
    };
    let is_opaque = code.functions[0].attributes.for_debugging || launched.kernel.options.mode == Mode::Debug;
    is_opaque && !adds_up || is_peek(code, read as usize, atomic as usize, is_opaque)
}

pub(crate) fn early_register(runner: &Runner, load: u32, hazards: &mut Hazards) {
    let mut other = runner.block.party(runner.cx.launched, runner.warp, runner.path);
    let start = CodeAddress { statement: load as usize, ..other.stack[0] };
    other.stack = std::iter::once(start).chain(other.stack[1..].iter().copied()).collect();
    hazards.push(hazard(runner.path.lanes, Hazard::EarlyRegister(other)));
}
