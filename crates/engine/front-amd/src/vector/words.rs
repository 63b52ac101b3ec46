//! Values with operators, so that a meaning reads as its formula. Each operator emits an operation.

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Neg, Not, Shl, Shr, Sub};

use ir::operation::{
    FloatOp, Format, Int, IntOp, Modes, Number, Operation, Primitive, Relation, Rounding, WordOp,
};

use crate::emitter::Value;

/// The part of the emitter that values need.
pub trait Sink {
    fn op(&self, operation: Operation, operands: &[Value]) -> Value;
    fn op2(&self, operation: Operation, operands: &[Value]) -> [Value; 2];
    fn constant(&self, word: u32) -> Value;
    fn known(&self, value: Value) -> Option<u32>;
}

/// It is unsigned, unless a method says otherwise. A truth value is all ones or zero.
#[derive(Clone, Copy)]
pub struct Word<'s> {
    pub sink: &'s dyn Sink,
    pub value: Value,
}

/// A word or a constant.
pub trait Term: Copy {
    fn value(self, sink: &dyn Sink) -> Value;
}

impl Term for Word<'_> {
    fn value(self, _: &dyn Sink) -> Value {
        self.value
    }
}

impl Term for u32 {
    fn value(self, sink: &dyn Sink) -> Value {
        sink.constant(self)
    }
}

pub fn narrow(signed: bool) -> Int {
    if signed { Int::S32 } else { Int::U32 }
}

macro_rules! operators {
    ($($name:ident $method:ident $operation:expr;)*) => {$(
        impl<'s, T: Term> $name<T> for Word<'s> {
            type Output = Word<'s>;

            fn $method(self, other: T) -> Word<'s> {
                self.binary($operation, other)
            }
        }
    )*};
}

operators! {
    Add add Operation::Int(IntOp::Add, Int::U32);
    Sub sub Operation::Int(IntOp::Sub, Int::U32);
    Mul mul Operation::Int(IntOp::Mul, Int::U32);
    Shl shl Operation::Int(IntOp::ShiftLeft, Int::U32);
    Shr shr Operation::Int(IntOp::ShiftRight, Int::U32);
    BitAnd bitand Operation::Word(WordOp::And);
    BitOr bitor Operation::Word(WordOp::Or);
    BitXor bitxor Operation::Word(WordOp::Xor);
}

impl<'s> Not for Word<'s> {
    type Output = Word<'s>;

    fn not(self) -> Word<'s> {
        self.apply(Operation::Word(WordOp::Not), &[])
    }
}

impl<'s> Word<'s> {
    /// As a word of the same instruction.
    pub fn of(self, term: impl Term) -> Word<'s> {
        Word { value: term.value(self.sink), ..self }
    }

    pub fn known(self) -> Option<u32> {
        self.sink.known(self.value)
    }

    fn operands(self, rest: &[Word]) -> Vec<Value> {
        [self.value].into_iter().chain(rest.iter().map(|word| word.value)).collect()
    }

    /// With this as the first operand.
    pub fn apply(self, operation: Operation, rest: &[Word]) -> Word<'s> {
        Word { value: self.sink.op(operation, &self.operands(rest)), ..self }
    }

    pub fn apply_wide(self, operation: Operation, rest: &[Word]) -> Wide<'s> {
        Wide(self.sink.op2(operation, &self.operands(rest)).map(|value| Word { value, ..self }))
    }

    fn binary(self, operation: Operation, other: impl Term) -> Word<'s> {
        self.apply(operation, &[self.of(other)])
    }

    pub fn int(self, op: IntOp, signed: bool, other: impl Term) -> Word<'s> {
        self.binary(Operation::Int(op, narrow(signed)), other)
    }

    pub fn unary(self, op: IntOp, signed: bool) -> Word<'s> {
        self.apply(Operation::Int(op, narrow(signed)), &[])
    }

    pub fn equals(self, other: impl Term) -> Word<'s> {
        self.binary(Operation::CompareInt(Relation::Equal, Int::U32), other)
    }

    pub fn below(self, other: impl Term) -> Word<'s> {
        self.binary(Operation::CompareInt(Relation::Less, Int::U32), other)
    }

    pub fn select(self, yes: impl Term, no: impl Term) -> Word<'s> {
        self.apply(Operation::Select, &[self.of(yes), self.of(no)])
    }

    pub fn field(self, at: u8, bits: u8, signed: bool) -> Word<'s> {
        if bits == 32 { self } else { self.apply(Operation::Word(WordOp::Extract { at, bits, signed }), &[]) }
    }

    pub fn with_field(self, at: u8, bits: u8, field: impl Term) -> Word<'s> {
        self.binary(Operation::Word(WordOp::Insert { at, bits }), field)
    }

    /// Whether the bit with this number, which is below 32, is set.
    pub fn has_bit(self, number: Word<'s>) -> Word<'s> {
        (self >> number).field(0, 1, true)
    }

    /// A signed word, brought into the range of a narrower integer.
    pub fn saturated(self, bits: u8, signed: bool) -> Word<'s> {
        let most = (1 << (bits - u8::from(signed))) - 1;
        self.int(IntOp::Max, true, if signed { !most } else { 0 }).int(IntOp::Min, true, most)
    }

    pub fn widened(self) -> Wide<'s> {
        Wide([self, self.of(0)])
    }

    pub fn float(self, format: Format) -> Float<'s> {
        self.widened().float(format)
    }

    /// This integer as a float.
    pub fn to_float(self, format: Format, signed: bool, rounding: Rounding) -> Float<'s> {
        let (to, from) = (Number::Float(format), Number::Int { bits: 32, signed });
        Float::made(
            self,
            format,
            Operation::Convert { to, from, modes: Modes { rounding, ..Modes::default() } },
            &[],
        )
    }
}

/// The low word, then the high one. A narrower value leaves that 0.
#[derive(Clone, Copy)]
pub struct Wide<'s>(pub [Word<'s>; 2]);

impl<'s> Wide<'s> {
    pub fn low(self) -> Word<'s> {
        self.0[0]
    }

    pub fn int(self, op: IntOp, signed: bool, rest: &[Word]) -> Wide<'s> {
        let int = if signed { Int::S64 } else { Int::U64 };
        self.low().apply_wide(Operation::Int(op, int), &[&self.0[1..], rest].concat())
    }

    /// Brought into the range of a narrower integer.
    pub fn saturated(self, bits: u8, signed: bool) -> Word<'s> {
        let (most, low) = (u32::MAX >> (32 - bits + u8::from(signed)), self.low());
        let at_most = self.int(IntOp::Min, signed, &low.of(most).widened().0);
        if signed { at_most.int(IntOp::Max, true, &[low.of(!most), low.of(u32::MAX)]) } else { at_most }.low()
    }

    pub fn or_else(self, truth: Word<'s>, other: Wide<'s>) -> Wide<'s> {
        Wide([0, 1].map(|at| truth.select(self.0[at], other.0[at])))
    }

    pub fn float(self, format: Format) -> Float<'s> {
        Float { bits: self, format, flush: false, rounding: Rounding::NearestEven }
    }
}

#[derive(Clone, Copy)]
pub struct Float<'s> {
    pub bits: Wide<'s>,
    pub format: Format,
    /// Operations that start from it take subnormals as zeros, and give none.
    pub flush: bool,
    /// Of the sums and products that start from it.
    pub rounding: Rounding,
}

macro_rules! float_operators {
    ($($name:ident $method:ident;)*) => {$(
        impl<'s> $name for Float<'s> {
            type Output = Float<'s>;

            fn $method(self, other: Float<'s>) -> Float<'s> {
                self.op(FloatOp::$name, &[other])
            }
        }
    )*};
}

float_operators! {
    Add add;
    Sub sub;
    Mul mul;
}

impl<'s> Neg for Float<'s> {
    type Output = Float<'s>;

    fn neg(self) -> Float<'s> {
        self.with_top(self.top() ^ self.sign_bit())
    }
}

impl<'s> Float<'s> {
    fn made(first: Word<'s>, format: Format, operation: Operation, rest: &[Word]) -> Float<'s> {
        match format {
            Format::Double => first.apply_wide(operation, rest).float(format),
            _ => first.apply(operation, rest).float(format),
        }
    }

    pub fn word(self) -> Word<'s> {
        self.bits.low()
    }

    fn words(&self) -> &[Word<'s>] {
        &self.bits.0[..if self.format == Format::Double { 2 } else { 1 }]
    }

    /// All the operands' words but the first.
    fn rest(self, others: &[Float<'s>]) -> Vec<Word<'s>> {
        self.words()[1..].iter().chain(others.iter().flat_map(Float::words)).copied().collect()
    }

    /// The word with the sign and the exponent.
    pub fn top(self) -> Word<'s> {
        self.bits.0[self.words().len() - 1]
    }

    pub fn with_top(mut self, top: Word<'s>) -> Float<'s> {
        self.bits.0[self.words().len() - 1] = top;
        self
    }

    fn in_top(self, bits: u64) -> u32 {
        (bits >> (32 * (self.words().len() - 1))) as u32
    }

    pub fn sign_bit(self) -> u32 {
        self.in_top(self.format.sign_bit())
    }

    /// The bits of the exponent in the top word.
    pub fn infinity(self) -> u32 {
        self.in_top(self.format.infinity())
    }

    pub fn constant(self, value: f64) -> Float<'s> {
        let bits = ir::semantics::from_double(value, self.format, Rounding::TowardZero);
        Float { bits: Wide([bits as u32, (bits >> 32) as u32].map(|word| self.word().of(word))), ..self }
    }

    pub fn flushing(self, flush: bool) -> Float<'s> {
        Float { flush, ..self }
    }

    /// With a subnormal as zero, if it flushes.
    pub fn flushed(self) -> Float<'s> {
        let zero = self.constant(0.0).with_top(self.top() & self.sign_bit());
        if self.flush { zero.or_else((self.top() & self.infinity()).equals(0), self) } else { self }
    }

    /// The operations on doubles ignore that mode.
    fn flushed_double(self) -> Float<'s> {
        if self.format == Format::Double { self.flushed() } else { self }
    }

    /// An operation whose result has the same format.
    pub fn apply(self, operation: Operation, others: &[Float<'s>]) -> Float<'s> {
        Float { bits: Float::made(self.word(), self.format, operation, &self.rest(others)).bits, ..self }
    }

    pub fn test(self, operation: Operation, others: &[Float<'s>]) -> Word<'s> {
        self.word().apply(operation, &self.rest(others))
    }

    fn modes(self, rounding: Rounding) -> Modes {
        Modes { flush: self.flush && self.format != Format::Double, rounding, ..Modes::default() }
    }

    pub fn op(self, op: FloatOp, others: &[Float<'s>]) -> Float<'s> {
        let others: Vec<Float> = others.iter().map(|other| other.flushed_double()).collect();
        let is_rounded = matches!(op, FloatOp::Add | FloatOp::Sub | FloatOp::Mul | FloatOp::MulAdd);
        let rounding = if is_rounded { self.rounding } else { Rounding::NearestEven };
        let operation = Operation::Float(op, self.format, self.modes(rounding));
        self.flushed_double().apply(operation, &others).flushed_double()
    }

    pub fn primitive(self, primitive: Primitive, others: &[Float<'s>]) -> Float<'s> {
        self.apply(Operation::Primitive(primitive, self.format), others)
    }

    pub fn mul_add(self, b: Float<'s>, c: Float<'s>) -> Float<'s> {
        self.op(FloatOp::MulAdd, &[b, c])
    }

    pub fn abs(self) -> Float<'s> {
        self.with_top(self.top() & (self.sign_bit() - 1))
    }

    /// One NaN is ignored, as in the next.
    pub fn min(self, other: Float<'s>) -> Float<'s> {
        self.op(FloatOp::Min { keep_nan: false }, &[other])
    }

    pub fn max(self, other: Float<'s>) -> Float<'s> {
        self.op(FloatOp::Max { keep_nan: false }, &[other])
    }

    pub fn whole(self, rounding: Rounding) -> Float<'s> {
        self.flushed_double().apply(Operation::RoundToWhole(self.format, self.modes(rounding)), &[])
    }

    pub fn compare(self, relation: Relation, unordered: bool, other: Float<'s>) -> Word<'s> {
        let flush = self.modes(Rounding::NearestEven).flush;
        let operation = Operation::CompareFloat { relation, unordered, format: self.format, flush };
        self.flushed_double().test(operation, &[other.flushed_double()])
    }

    pub fn less(self, other: Float<'s>) -> Word<'s> {
        self.compare(Relation::Less, false, other)
    }

    pub fn is_nan(self) -> Word<'s> {
        self.compare(Relation::Never, true, self)
    }

    pub fn is_zero(self) -> Word<'s> {
        self.compare(Relation::Equal, false, self.constant(0.0))
    }

    /// This where the truth holds, and else the other.
    pub fn or_else(self, truth: Word<'s>, other: Float<'s>) -> Float<'s> {
        Float { bits: self.bits.or_else(truth, other.bits), ..self }
    }

    pub fn rounded_to(self, format: Format, rounding: Rounding) -> Float<'s> {
        let (to, from) = (Number::Float(format), Number::Float(self.format));
        let operation = Operation::Convert { to, from, modes: Modes { rounding, ..Modes::default() } };
        let source = self.flushed();
        if to == from { source } else { Float::made(source.word(), format, operation, &source.rest(&[])) }
    }

    pub fn to(self, format: Format) -> Float<'s> {
        self.rounded_to(format, Rounding::NearestEven)
    }

    /// The nearest that the integer can be, in that direction. A NaN becomes 0.
    pub fn to_int(self, bits: u8, signed: bool, rounding: Rounding) -> Word<'s> {
        let source = if self.format == Format::Half { self.to(Format::Single) } else { self.flushed() };
        let (to, from) = (Number::Int { bits, signed }, Number::Float(source.format));
        let word =
            source.test(Operation::Convert { to, from, modes: Modes { rounding, ..Modes::default() } }, &[]);
        if self.format == Format::Double { self.is_nan().select(0, word) } else { word }
    }
}
