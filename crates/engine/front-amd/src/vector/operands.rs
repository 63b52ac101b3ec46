//! Reads an instruction's sources, with their modifiers, and writes its results.

use std::cell::{RefCell, RefMut};

use amdgpu::{Instruction, Kind, Operand, Part, Unused, Value as Place};
use ir::operation::{Format, Operation};

use super::words::{Float, Sink, Wide, Word};
use crate::emitter::{Emitter, Value};

/// The emitter numbers the accumulation registers from here.
const ACCUMULATORS: u32 = 256;

/// An instruction that is being lowered.
pub struct Site<'e> {
    emitter: RefCell<&'e mut Emitter>,
    pub instruction: &'e Instruction,
}

impl Sink for Site<'_> {
    fn op(&self, operation: Operation, operands: &[Value]) -> Value {
        self.emitter().op(operation, operands)
    }

    fn op2(&self, operation: Operation, operands: &[Value]) -> [Value; 2] {
        self.emitter().op2(operation, operands)
    }

    fn constant(&self, word: u32) -> Value {
        self.emitter().constant(word)
    }

    fn known(&self, value: Value) -> Option<u32> {
        self.emitter().known(value)
    }
}

/// Bits that take signs, as `v_cndmask`'s do, are floats of their size.
pub fn format(operand: &Operand) -> Format {
    match (operand.bits, operand.kind) {
        (64, _) => Format::Double,
        (16, Kind::Brain) => Format::Brain,
        (16, _) => Format::Half,
        _ => Format::Single,
    }
}

/// The emitter's number for a vector or accumulation register.
pub fn vector_register(operand: &Operand) -> Option<u32> {
    match operand.value {
        Place::Vector(number) => Some(number.into()),
        Place::Accumulator(number) => Some(ACCUMULATORS + u32::from(number)),
        _ => None,
    }
}

/// Its position and its size.
fn field(part: Part) -> (u8, u8) {
    match part {
        Part::Whole => (0, 32),
        Part::Byte(byte) => (8 * byte, 8),
        Part::Half(half) => (16 * half, 16),
    }
}

impl<'e> Site<'e> {
    pub fn new(emitter: &'e mut Emitter, instruction: &'e Instruction) -> Self {
        Site { emitter: RefCell::new(emitter), instruction }
    }

    pub fn emitter(&self) -> RefMut<'_, &'e mut Emitter> {
        self.emitter.borrow_mut()
    }

    pub fn word(&self, value: Value) -> Word<'_> {
        Word { sink: self, value }
    }

    pub fn number(&self, word: u32) -> Word<'_> {
        self.word(self.constant(word))
    }

    /// Each lane's number in the wave.
    pub fn lane(&self) -> Word<'_> {
        self.word(self.emitter().lane())
    }

    /// A word of an operand, with no modifiers.
    pub fn raw(&self, operand: &Operand, index: u8) -> Word<'_> {
        let (mut e, at) = (self.emitter(), u32::from(index));
        self.word(match operand.value {
            Place::Scalar(number) if operand.kind == Kind::Mask => e.mask(number.into()),
            Place::Scalar(number) => e.sgpr(u32::from(number) + at),
            Place::Vector(number) => e.vgpr(u32::from(number) + at),
            Place::Accumulator(number) => e.vgpr(ACCUMULATORS + u32::from(number) + at),
            Place::Constant(bits) if operand.kind == Kind::Mask => {
                let half = e.half();
                let (bits, lane) = (e.constant((bits >> (32 * half)) as u32), e.lane());
                drop(e);
                return self.word(bits).has_bit(self.word(lane) & 31);
            }
            Place::Constant(bits) => {
                e.constant((bits >> if operand.bits == 64 { 32 * (at % 2) } else { 0 }) as u32)
            }
            Place::Null => e.constant(0),
            Place::Special(special) => e.special(special)[usize::from(index % 2)],
        })
    }

    /// Its first two words.
    pub fn bits(&self, operand: &Operand) -> Wide<'_> {
        let low = self.raw(operand, 0);
        if operand.words > 1 && operand.kind != Kind::Mask {
            Wide([low, self.raw(operand, 1)])
        } else {
            low.widened()
        }
    }

    /// The value that the operand's modifiers make of these bits. A 16-bit integer is extended.
    pub fn modified<'s>(&'s self, operand: &Operand, Wide([low, high]): Wide<'s>) -> Wide<'s> {
        let (at, bits) = field(operand.part);
        let is_integer = matches!(operand.kind, Kind::Signed | Kind::Unsigned);
        let low = match (operand.is_half(), bits) {
            (true, 16..) if is_integer => low.field(at, 16, operand.kind == Kind::Signed),
            (true, _) if is_integer && operand.sext => {
                low.field(at, bits, true).field(0, 16, operand.kind == Kind::Signed)
            }
            (true, 16) if at == 0 => low,
            _ => low.field(at, bits, operand.sext),
        };
        let value = Wide([low, high]).float(format(operand));
        let value = if operand.abs { value.abs() } else { value };
        if operand.neg { -value } else { value }.bits
    }

    /// In the kernel's modes for subnormals and for rounding.
    pub fn float<'s>(&self, bits: Wide<'s>, format: Format) -> Float<'s> {
        let e = self.emitter();
        Float {
            bits,
            format,
            flush: format != Format::Brain && e.flushes(format),
            rounding: e.rounding(format),
        }
    }

    /// What the destination holds, as a source of its type.
    pub fn old(&self) -> Wide<'_> {
        match &self.instruction.destination {
            Some(destination) => self.modified(destination, self.bits(destination)),
            None => self.number(0).widened(),
        }
    }

    /// Only in the lanes that are `enabled`, if DPP leaves some out.
    pub fn write(&self, destination: &Operand, result: Wide, enabled: Option<Word>) {
        if destination.kind == Kind::Mask {
            let truth = enabled.map_or(result.low(), |enabled| enabled & result.low());
            if let Place::Scalar(number) = destination.value {
                self.emitter().set_mask(number.into(), truth.value);
            }
            return;
        }
        for (index, word) in (0..destination.words).zip(result.0) {
            let word = self.placed(destination, word);
            let word = enabled.map_or(word, |enabled| enabled.select(word, self.raw(destination, index)));
            self.write_word(destination, index, word);
        }
    }

    pub fn write_word(&self, destination: &Operand, index: u8, word: Word) {
        match (destination.value, vector_register(destination)) {
            (_, Some(number)) => self.emitter().set_vgpr(number + u32::from(index), word.value),
            (Place::Scalar(number), _) => self.emitter().set_sgpr((number + index).into(), word.value),
            _ => {}
        }
    }

    /// The whole register, once the result is in its part.
    fn placed<'s>(&'s self, destination: &Operand, result: Word<'s>) -> Word<'s> {
        let (at, bits) = field(destination.part);
        match self.instruction.modifiers.sdwa {
            _ if bits == 32 => {
                if destination.is_half() {
                    result.field(0, 16, false)
                } else {
                    result
                }
            }
            Some(Unused::Pad) => result.field(0, bits, false) << u32::from(at),
            Some(Unused::SignExtend) => result.field(0, bits, true) << u32::from(at),
            _ => self.raw(destination, 0).with_field(at, bits, result),
        }
    }
}
