//! `ds_gws_barrier`, with which gfx90a's device library synchronises a grid.
//!
//! The hardware counts waves. Here the wave's first lane adds to a word of the launch's, and polls it until the
//! round is full.

use amdgpu::Instruction;
use ir::address::PARAM_BASE;
use ir::operation::{AtomicOp, IntOp, Relation};
use ir::{Collective, Kind, Scope, Space, Transfer};

use super::operands::{UNKNOWN, word};
use crate::dispatch::GRID_BARRIER;
use crate::emitter::Emitter;
use crate::graph::{Action, Logic};

/// It leaves the emitter in a new block.
pub(super) fn lower(e: &mut Emitter, instruction: &Instruction) -> Result<(), String> {
    let others =
        word(e, instruction.sources.first().or(instruction.memory.address.as_ref()).ok_or(UNKNOWN)?, 0);
    let (lane, active, one) = (e.lane(), e.exec(0), e.constant(1));
    let is_first = e.compare_with(Relation::Equal, lane, 0);
    let (mask, members) = (e.logic(Logic::And, active, is_first), e.int(IntOp::Add, others, one));
    let [low, high] = e.address(PARAM_BASE.offset((e.wave.packet + GRID_BARRIER).into()));
    let counter =
        e.node(Action::Masked(Kind::Load(Transfer::weak(Space::Generic, 8))), &[mask, low, high], 2);
    let signal =
        Transfer { strong: true, scope: Scope::Device, acquire: true, ..Transfer::weak(Space::Global, 4) };
    let arrival = Kind::Atomic(Transfer { release: true, ..signal }, AtomicOp::Add);
    let earlier = e.node(Action::Masked(arrival), &[mask, counter[0], counter[1], one], 1)[0];
    let round = e.int(IntOp::Div, earlier, members);

    let [poll, after] = [e.new_block(), e.new_block()];
    e.end_block(Kind::Jump, &[], &[poll]);
    e.start_block(poll);
    let arrived = e.node(Action::Masked(Kind::Load(signal)), &[mask, counter[0], counter[1]], 1)[0];
    let current = e.int(IntOp::Div, arrived, members);
    let rounds_over = e.int(IntOp::Sub, current, round);
    let is_open = e.compare_with(Relation::Equal, rounds_over, 0);
    let waits = e.logic(Logic::And, mask, is_open);
    let waits = e.collective(Collective::Any, &[waits]);
    e.end_block(Kind::Branch, &[waits], &[poll, after]);
    e.start_block(after);
    Ok(())
}
