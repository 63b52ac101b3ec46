//! Integer arithmetic. Sixteen-bit types are computed in words.

use ptx::{Literal, Operand, Type};

use super::opcode::{Opcode, int, is_signed, words, wrong_type};
use super::{Lowered, Lowering, exactly, refuse};
use crate::ir::{Slot, Slots, Storage};
use crate::operation::{Int, IntOp, Operation, WordOp};

/// Which part of a product is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Low,
    High,
    Wide,
}

impl Lowering<'_> {
    pub(super) fn integer(&mut self, op: &mut Opcode, operands: &[Operand]) -> Lowered {
        let ty = op.ty()?;
        let kind = int(ty)?;
        match op.name {
            "add" | "sub" | "addc" | "subc" => {
                let [d, a, b] = exactly(operands)?;
                // Only this exact spelling names a variable in a depot; `add.s64` is pointer arithmetic.
                if let ("add", Type::U64, Operand::Literal(Literal::Int(offset))) = (op.name, ty, b)
                    && let Some(pointer) = self.known_pointer(a)
                    && let Some(sum) = self.frame.displaced(pointer, offset.cast_signed())
                {
                    return self.assign_pointer(d, sum);
                }
                let (a, b) = (self.source(a, ty)?, self.source(b, ty)?);
                let sum = self.sum(op, ty, &a, &b)?;
                self.assign(d, ty, &sum)
            }
            "mul" | "mad" | "madc" | "mul24" | "mad24" => self.multiply(op, ty, operands),
            "neg" | "abs" => {
                let [d, a] = exactly(operands)?;
                let (a, zero) = (self.extended(a, ty)?, self.constant_words(0, words(ty)));
                let result = match op.name {
                    "neg" => self.int_value(IntOp::Sub, kind, &[&zero, &a]),
                    _ => self.int_value(IntOp::Abs, kind, &[&a]),
                };
                self.assign(d, ty, &result)
            }
            "sad" => {
                let [d, a, b, c] = exactly(operands)?;
                let (a, b, c) = (self.extended(a, ty)?, self.extended(b, ty)?, self.source(c, ty)?);
                let [larger, smaller] =
                    [IntOp::Max, IntOp::Min].map(|op| self.int_value(op, kind, &[&a, &b]));
                let distance = self.int_value(IntOp::Sub, kind, &[&larger, &smaller]);
                let sum = self.int_value(IntOp::Add, kind, &[&distance, &c]);
                self.assign(d, ty, &sum)
            }
            name => {
                let [d, a, b] = exactly(operands)?;
                let (a, b) = (self.extended(a, ty)?, self.extended(b, ty)?);
                let binary = match name {
                    "div" => IntOp::Div,
                    "rem" => IntOp::Rem,
                    "min" => IntOp::Min,
                    _ => IntOp::Max,
                };
                let mut result = self.int_value(binary, kind, &[&a, &b]);
                result[0] = self.rectified(result[0], ty == Type::S32 && op.take("relu"));
                self.assign(d, ty, &result)
            }
        }
    }

    /// An operation whose result is as wide as its type.
    pub(super) fn int_value(&mut self, op: IntOp, kind: Int, operands: &[&[Slot]]) -> Slots {
        let count = if matches!(kind, Int::U32 | Int::S32) && op != IntOp::MulWide { 1 } else { 2 };
        self.value(Operation::Int(op, kind), count, &operands.concat())
    }

    /// The last step of an addition, subtraction or multiply-add, with its carry or saturation.
    fn sum(&mut self, op: &mut Opcode, ty: Type, a: &[Slot], b: &[Slot]) -> Lowered<Slots> {
        let subtract = op.name.starts_with("sub");
        let (carry_in, carry_out) = (op.name.ends_with('c'), op.take("cc"));
        if !carry_in && !carry_out {
            let sum = match (subtract, ty == Type::S32 && op.take("sat")) {
                (false, false) => IntOp::Add,
                (true, false) => IntOp::Sub,
                (false, true) => IntOp::AddSaturating,
                (true, true) => IntOp::SubSaturating,
            };
            return Ok(self.int_value(sum, int(ty)?, &[a, b]));
        }
        if ty.size() < 4 {
            return Err(wrong_type());
        }
        let flag = self.carry.unwrap_or_else(|| self.new_slot(Storage::Temporary, true));
        self.carry = Some(flag);
        // A subtraction adds the complement, so the flag is 1 where it did not borrow. The
        // specification doesn't say so, but nvcc's 128-bit division reads that flag with `addc`.
        let mut carry = if carry_in { flag } else { self.constant(subtract.into()) };
        let mut sum = Slots::new();
        for (&a, &b) in a.iter().zip(b) {
            let b = if subtract { self.word(Operation::Word(WordOp::Not), &[b]) } else { b };
            let both = self.value(Operation::Word(WordOp::AddCarry), 2, &[a, b, carry]);
            sum.push(both[0]);
            carry = both[1];
        }
        if carry_out {
            self.copy(&[flag], &[carry]);
        }
        Ok(sum)
    }

    fn multiply(&mut self, op: &mut Opcode, ty: Type, operands: &[Operand]) -> Lowered {
        let part = op.require(&[("lo", Part::Low), ("hi", Part::High), ("wide", Part::Wide)])?;
        let (kind, signed, short) = (int(ty)?, is_signed(ty), op.name.ends_with("24"));
        let result_type = match (part, ty.size()) {
            (_, 1) | (Part::Wide, 8) => return Err(wrong_type()),
            (_, size) if short && (size != 4 || part == Part::Wide) => return Err(wrong_type()),
            (Part::Wide, 2) => Type::B32,
            (Part::Wide, _) => Type::B64,
            _ => ty,
        };
        let (d, a, b, addend) = match (op.name.starts_with("mad"), operands) {
            (false, [d, a, b]) => (d, a, b, None),
            (true, [d, a, b, c]) => (d, a, b, Some(self.source(c, result_type)?)),
            _ => return Err(refuse("it has the wrong number of operands")),
        };
        let (mut a, mut b) = (self.extended(a, ty)?, self.extended(b, ty)?);
        if short {
            (a[0], b[0]) = (self.extract(a[0], 0, 24, signed), self.extract(b[0], 0, 24, signed));
        }
        let product = match (part, ty.size()) {
            (Part::Low, _) | (Part::Wide, 2) => match &addend {
                Some(c) if op.name != "madc" && !op.has("cc") => {
                    let sum = self.int_value(IntOp::MulAdd, kind, &[&a, &b, c]);
                    return self.assign(d, result_type, &sum);
                }
                _ => self.int_value(IntOp::Mul, kind, &[&a, &b]),
            },
            // Indexing an array multiplies by its element's size.
            (Part::Wide, _)
                if let Storage::Constant(factor @ ..0x8000_0000) = self.function.slots[b[0].index()]
                    && factor.is_power_of_two() =>
            {
                self.value(Operation::Word(WordOp::Widen { shift: factor.ilog2() as u8, signed }), 2, &a)
            }
            (Part::Wide, _) => self.int_value(IntOp::MulWide, kind, &[&a, &b]),
            (Part::High, 2) => {
                let whole = self.int_value(IntOp::Mul, kind, &[&a, &b]);
                self.unpacked(&whole, 1, 2)
            }
            (Part::High, _) if short => {
                let (whole, by) = (self.int_value(IntOp::MulWide, kind, &[&a, &b]), self.constant(16));
                self.value(
                    Operation::Word(WordOp::FunnelShift { left: false, clamp: true }),
                    1,
                    &[whole[0], whole[1], by],
                )
            }
            (Part::High, _) => self.int_value(IntOp::MulHigh, kind, &[&a, &b]),
        };
        let result = match addend {
            Some(addend) => self.sum(op, result_type, &product, &addend)?,
            None => product,
        };
        self.assign(d, result_type, &result)
    }
}
