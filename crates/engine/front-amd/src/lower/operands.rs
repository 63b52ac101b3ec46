//! Operands' words, for the instructions that take no modifiers.

use amdgpu::{Instruction, Operand, Value as Place};

use crate::emitter::{Emitter, Value};
use crate::registers::{ACCUMULATORS, Register};

pub(super) const UNKNOWN: &str = "warpstep lacks this instruction";

pub(super) fn destination(instruction: &Instruction) -> Result<&Operand, String> {
    instruction.destination.as_ref().ok_or_else(|| UNKNOWN.into())
}

pub(super) fn source(instruction: &Instruction, index: usize) -> Result<&Operand, String> {
    instruction.sources.get(index).ok_or_else(|| UNKNOWN.into())
}

/// The number of its first vector register.
pub(super) fn vector(operand: &Operand) -> Option<u32> {
    match operand.value {
        Place::Vector(number) => Some(number.into()),
        Place::Accumulator(number) => Some(ACCUMULATORS + u32::from(number)),
        _ => None,
    }
}

pub(super) fn word(e: &mut Emitter, operand: &Operand, index: u32) -> Value {
    match operand.value {
        _ if index >= operand.words.max(1).into() => Value::FALSE,
        _ if let Some(number) = vector(operand) => e.vgpr(number + index),
        Place::Scalar(number) => e.sgpr(u32::from(number) + index),
        Place::Constant(bits) => e.constant(bits.unbounded_shr(32 * index) as u32),
        Place::Special(special) => e.special(special)[index as usize % 2],
        _ => Value::FALSE,
    }
}

pub(super) fn pair(e: &mut Emitter, operand: &Operand) -> [Value; 2] {
    [word(e, operand, 0), word(e, operand, 1)]
}

pub(super) fn words(e: &mut Emitter, operand: &Operand) -> Vec<Value> {
    (0..operand.words.into()).map(|index| word(e, operand, index)).collect()
}

/// One word of a scalar operand, and the same as a truth value in each lane.
pub(super) fn both(e: &mut Emitter, operand: &Operand, index: u32) -> [Value; 2] {
    let word = word(e, operand, index);
    match operand.value {
        Place::Scalar(number) => [word, e.read(Register::Mask(number + index as u8))],
        _ => [word, e.spread(word)],
    }
}

pub(super) fn set_both(e: &mut Emitter, operand: &Operand, index: u32, [word, truth]: [Value; 2]) {
    if let Place::Scalar(number) = operand.value {
        e.set_both(u32::from(number) + index, word, truth);
    }
}

pub(super) fn set_word(e: &mut Emitter, operand: &Operand, index: u32, value: Value) {
    match operand.value {
        _ if let Some(number) = vector(operand) => e.set_vgpr(number + index, value),
        Place::Scalar(number) => e.set_sgpr(u32::from(number) + index, value),
        _ => {}
    }
}

/// As many as it has.
pub(super) fn set_words(e: &mut Emitter, operand: &Operand, values: &[Value]) {
    (0..operand.words.into()).zip(values).for_each(|(index, &value)| set_word(e, operand, index, value));
}
