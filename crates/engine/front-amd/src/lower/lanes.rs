//! Moves between lanes, between the vector and the scalar registers, and by a register's number.

use amdgpu::{Instruction, Operand, Value as Place, scalar};
use ir::operation::{Int, IntOp, Operation, Relation, WordOp};

use super::operands::{UNKNOWN, destination, set_word, source, vector, word};
use super::scalar::lowest_bit;
use crate::emitter::{EXEC, Emitter, Value};
use crate::graph::Action;

/// Compilers index no longer run of registers.
const MOST_INDEXED: u32 = 32;

fn whole(e: &mut Emitter, operand: &Operand) -> [Value; 2] {
    match vector(operand) {
        Some(number) => e.whole_vgpr(number),
        None => [word(e, operand, 0); 2],
    }
}

/// With zeros in the inactive lanes.
fn active(e: &mut Emitter, operand: &Operand) -> [Value; 2] {
    [0, e.halves() - 1].map(|half| {
        e.set_half(half);
        let (exec, value) = (e.exec(half), word(e, operand, 0));
        e.select(exec, value, Value::FALSE)
    })
}

pub(super) fn read_lane(e: &mut Emitter, instruction: &Instruction) -> Result<(), String> {
    let values = whole(e, source(instruction, 0)?);
    let lane = match instruction.sources.get(1) {
        Some(lane) => word(e, lane, 0),
        None => {
            let (exec, int) = if e.halves() == 2 {
                (e.sgpr_pair(EXEC), Int::U64)
            } else {
                ([e.sgpr(EXEC), Value::FALSE], Int::U32)
            };
            let first = lowest_bit(e, exec, int);
            e.op(Operation::Int(IntOp::Max, Int::S32), &[first, Value::FALSE])
        }
    };
    let value = e.permute(values, lane);
    set_word(e, destination(instruction)?, 0, value);
    Ok(())
}

pub(super) fn write_lane(e: &mut Emitter, instruction: &Instruction) -> Result<(), String> {
    let number = vector(destination(instruction)?).ok_or(UNKNOWN)?;
    let (value, lane) = (word(e, source(instruction, 0)?, 0), word(e, source(instruction, 1)?, 0));
    let (olds, last) = (e.whole_vgpr(number), 32 * e.halves() as u32 - 1);
    let (known, lane) = (e.known(lane).map(|lane| lane & last), e.bits_by(WordOp::And, lane, last));
    e.each_half(|e| {
        if known.is_none_or(|lane| lane as usize / 32 == e.half()) {
            let own = e.lane();
            let is_chosen = e.op(Operation::CompareInt(Relation::Equal, Int::U32), &[own, lane]);
            let action =
                known.map_or(Action::compute(Operation::Select), |lane| Action::Spill(lane as u8 % 32));
            let merged = e.node(action, &[is_chosen, value, olds[e.half()]], 1)[0];
            e.set_whole_vgpr(number, merged);
        }
        Ok(())
    })
}

/// The lane that a `ds_permute` or `ds_bpermute` names.
fn addressed_lane(e: &mut Emitter, address: Value, instruction: &Instruction) -> Value {
    let address = e.int_by(IntOp::Add, address, instruction.memory.offset.cast_unsigned());
    let lane = e.int_by(IntOp::ShiftRight, address, 2);
    // RDNA's waves of 64 lanes permute each half by itself, until gfx12.
    let within_half = e.halves() == 1 || e.target == amdgpu::Target::Gfx1100;
    let lane = e.bits_by(WordOp::And, lane, if within_half { 31 } else { 63 });
    e.int_by(IntOp::Add, lane, if within_half { 32 * e.half() as u32 } else { 0 })
}

pub(super) fn pull(e: &mut Emitter, instruction: &Instruction) -> Result<(), String> {
    let (data, address) = (source(instruction, 0)?, instruction.memory.address.ok_or(UNKNOWN)?);
    let values = if instruction.name.contains("_fi_") { whole(e, data) } else { active(e, data) };
    e.each_half(|e| {
        let address = word(e, &address, 0);
        let lane = addressed_lane(e, address, instruction);
        let value = e.permute(values, lane);
        set_word(e, destination(instruction)?, 0, value);
        Ok(())
    })
}

/// The highest of the lanes that name one wins.
pub(super) fn push(e: &mut Emitter, instruction: &Instruction) -> Result<(), String> {
    let (values, addresses) =
        (whole(e, source(instruction, 0)?), whole(e, &instruction.memory.address.ok_or(UNKNOWN)?));
    let named = [0, e.halves() - 1].map(|half| {
        e.set_half(half);
        let (exec, lane) = (e.exec(half), addressed_lane(e, addresses[half], instruction));
        e.select(exec, lane, Value::TRUE)
    });
    e.each_half(|e| {
        let (own, mut result) = (e.lane(), Value::FALSE);
        for sender in 0..32 * e.halves() as u32 {
            let sender = e.constant(sender);
            let (lane, value) = (e.permute(named, sender), e.permute(values, sender));
            let is_own = e.op(Operation::CompareInt(Relation::Equal, Int::U32), &[own, lane]);
            result = e.select(is_own, value, result);
        }
        set_word(e, destination(instruction)?, 0, result);
        Ok(())
    })
}

pub(super) fn swizzle(e: &mut Emitter, instruction: &Instruction) -> Result<(), String> {
    let data = instruction.memory.address.or(instruction.sources.first().copied()).ok_or(UNKNOWN)?;
    let (values, pattern) = (active(e, &data), instruction.memory.offset.cast_unsigned() & 0xffff);
    let [low, middle, high] = [0, 5, 10].map(|at| pattern >> at & 31);
    e.each_half(|e| {
        let own = e.lane();
        let lane = match pattern {
            0xe000.. => {
                let reversed = e.op(Operation::Int(IntOp::Reverse, Int::U32), &[own]);
                let (moved, kept) = (
                    e.int_by(IntOp::ShiftRight, reversed, 27 + low.count_ones()),
                    e.bits_by(WordOp::And, own, low),
                );
                e.op(Operation::Word(WordOp::Or), &[moved, kept])
            }
            0xc000.. => {
                let moved =
                    e.int_by(IntOp::Add, own, if high & 1 == 0 { middle } else { middle.wrapping_neg() });
                let (moved, kept) = (e.bits_by(WordOp::And, moved, !low), e.bits_by(WordOp::And, own, low));
                e.op(Operation::Word(WordOp::Or), &[moved, kept])
            }
            0x8000.. => {
                let (place, choices) = (e.bits_by(WordOp::And, own, 3), e.constant(pattern));
                let shift = e.int_by(IntOp::ShiftLeft, place, 1);
                let choice = e.int(IntOp::ShiftRight, choices, shift);
                let (choice, quad) = (e.bits_by(WordOp::And, choice, 3), e.bits_by(WordOp::And, own, !3));
                e.op(Operation::Word(WordOp::Or), &[quad, choice])
            }
            _ => [(WordOp::And, low), (WordOp::Or, middle), (WordOp::Xor, high)]
                .into_iter()
                .fold(own, |lane, (op, mask)| e.bits_by(op, lane, mask)),
        };
        let operands = [values[e.half()], lane, e.constant(31)];
        let value = e.collective(ir::Collective::Shuffle(ir::Shuffle::Index), &operands);
        set_word(e, destination(instruction)?, 0, value);
        Ok(())
    })
}

/// The registers that an index can lead to from an operand, each with that index.
fn reachable(operand: &Operand) -> impl Iterator<Item = (Operand, u32)> {
    (0..MOST_INDEXED).step_by(operand.words.max(1).into()).map_while(|index| {
        let value = match operand.value {
            Place::Vector(first) => Place::Vector(first.checked_add(index as u8)?),
            Place::Scalar(first) => {
                Place::Scalar(Some(first + index as u8).filter(|&it| it + operand.words <= scalar::VCC)?)
            }
            other => (index == 0).then_some(other)?,
        };
        Some((Operand { value, ..*operand }, index))
    })
}

/// A move whose source, destination or both are M0 registers further on.
pub(super) fn move_indexed(
    e: &mut Emitter,
    instruction: &Instruction,
    [from, to]: [bool; 2],
) -> Result<(), String> {
    let (origin, result, m0) =
        (source(instruction, 0)?, destination(instruction)?, e.sgpr(scalar::M0.into()));
    let offset = e.bits_by(WordOp::And, m0, 0xff);
    let lower = |e: &mut Emitter| {
        for index in 0..result.words.into() {
            let mut value = word(e, origin, index);
            for (other, place) in reachable(origin).skip(1).filter(|_| from) {
                let (is_chosen, other) =
                    (e.compare_with(Relation::Equal, offset, place), word(e, &other, index));
                value = e.select(is_chosen, other, value);
            }
            if !to {
                set_word(e, result, index, value);
            }
            for (other, place) in reachable(result).filter(|_| to) {
                let (is_chosen, old) =
                    (e.compare_with(Relation::Equal, offset, place), word(e, &other, index));
                let new = e.select(is_chosen, value, old);
                set_word(e, &other, index, new);
            }
        }
        Ok(())
    };
    if instruction.encoding.is_vector_alu() { e.each_half(lower) } else { lower(e) }
}
