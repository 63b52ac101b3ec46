//! Vector operations on whole rows, before they are given registers.

use ir::operation::Rounding;
use ir::simd::RowId;
use smallvec::SmallVec;

use crate::masm::{Address, Input, Lanes, Test, VectorOp};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Value {
    /// What the row's bank holds, or the frame if it has none.
    Row(RowId),
    /// A row somewhere else in memory.
    At(Address),
    /// The same vector for each part.
    Same(Input),
    /// Of the line with this index.
    Result(usize),
}

pub const fn constant(word: u32) -> Value {
    Value::Same(Input::word(word))
}

pub const fn splat(address: Address) -> Value {
    Value::Same(Input::Splat(address))
}

pub const NONE: Value = constant(0);
pub const ALL: Value = constant(u32::MAX);
pub const SIGN: u32 = 1 << 31;
/// Against `NONE`, it tests a truth value.
pub const NEGATIVE: Test = Test::Less { signed: true };

impl Value {
    fn is_uniform(self) -> bool {
        matches!(self, Value::Same(Input::Splat(_))) || self.word().is_some()
    }

    pub fn word(self) -> Option<u32> {
        match self {
            Value::Same(Input::Constant(bits)) if self == constant(bits as u32) => Some(bits as u32),
            _ => None,
        }
    }
}

#[derive(PartialEq, Eq)]
pub struct Line {
    pub op: VectorOp,
    pub inputs: SmallVec<[Value; 4]>,
}

/// What an operation's template gives.
pub enum Outcome {
    Word(Value),
    Words([Value; 2]),
    Truth(Test, [Value; 2]),
}

#[derive(Default)]
pub struct Formula {
    pub lines: Vec<Line>,
    /// Of all its sums, products and quotients.
    pub rounding: Rounding,
    pub can_scale: bool,
    pub has_wides: bool,
}

macro_rules! binary {
    ($($name:ident: $op:ident,)*) => {$(
        pub fn $name(&mut self, a: Value, b: Value) -> Value {
            self.push(VectorOp::$op, &[a, b])
        }
    )*};
}

impl Formula {
    pub fn push(&mut self, op: VectorOp, inputs: &[Value]) -> Value {
        if let Some(known) = self.folded(op, inputs) {
            return known;
        }
        let line = Line { op, inputs: inputs.into() };
        Value::Result(self.lines.iter().position(|known| *known == line).unwrap_or_else(|| {
            self.lines.push(line);
            self.lines.len() - 1
        }))
    }

    /// The value, as the result of some line.
    pub fn computed(&mut self, value: Value) -> Value {
        if let Value::Result(_) = value { value } else { self.push(VectorOp::Move, &[value]) }
    }

    /// The inputs of the value's line, if it has this operation.
    pub fn inputs_of(&self, value: Value, op: VectorOp) -> Option<&[Value]> {
        let Value::Result(line) = value else { return None };
        (self.lines[line].op == op).then(|| &self.lines[line].inputs[..])
    }

    /// The two vectors of doubles that these words were taken from.
    pub fn doubles_behind(&self, [low, high]: [Value; 2]) -> Option<[Value; 2]> {
        let halves = self.inputs_of(low, VectorOp::Deinterleave { odd: false })?;
        (self.inputs_of(high, VectorOp::Deinterleave { odd: true })? == halves)
            .then(|| [halves[0], halves[1]])
    }

    /// The set of lanes in which a truth value is true, if it was made from one.
    fn lanes_behind(&self, truth: Value) -> Option<Lanes> {
        let Value::Result(line) = truth else { return None };
        match self.lines[line] {
            Line { op: VectorOp::Blend(lanes), ref inputs } if inputs[..] == [ALL, NONE] => Some(lanes),
            _ => None,
        }
    }

    /// The result of an operation that needn't run.
    fn folded(&mut self, op: VectorOp, inputs: &[Value]) -> Option<Value> {
        use VectorOp::*;
        if let (Choose(NEGATIVE), &[truth, NONE, yes, no]) = (op, inputs) {
            return match truth.word() {
                Some(word) => Some(if word & SIGN != 0 { yes } else { no }),
                None => self.lanes_behind(truth).map(|lanes| self.push(Blend(lanes), &[yes, no])),
            };
        }
        let &[a, b] = inputs else { return None };
        Some(match (op, a.word(), b.word()) {
            (Interleave { .. }, Some(low), Some(high)) => {
                Value::Same(Input::Constant(u64::from(high) << 32 | u64::from(low)))
            }
            (Interleave { upper: true }, ..) if [a, b].into_iter().all(Value::is_uniform) => {
                self.push(Interleave { upper: false }, inputs)
            }
            (Interleave { upper }, ..) => self.doubles_behind([a, b])?[usize::from(upper)],
            (Add | Sub | Or | Xor | ShiftLeft | ShiftRight { .. }, _, Some(0)) | (And, _, Some(u32::MAX)) => {
                a
            }
            (Add | Or | Xor, Some(0), _) => b,
            (ShiftLeft | ShiftRight { signed: false }, _, Some(32..)) => NONE,
            (Mul | And, _, Some(0)) | (Mul | And | ShiftLeft | ShiftRight { .. }, Some(0), _) => NONE,
            (Sub, Some(a), Some(b)) => constant(a.wrapping_sub(b)),
            (And, Some(a), Some(b)) => constant(a & b),
            (Min { signed: false }, Some(a), Some(b)) => constant(a.min(b)),
            (Mul, _, Some(factor)) if factor.is_power_of_two() => self.left(a, constant(factor.ilog2())),
            _ => return None,
        })
    }

    binary! {
        add: Add,
        sub: Sub,
        mul: Mul,
        and: And,
        and_not: AndNot,
        or: Or,
        xor: Xor,
        left: ShiftLeft,
    }

    pub fn right(&mut self, a: Value, by: Value, signed: bool) -> Value {
        self.push(VectorOp::ShiftRight { signed }, &[a, by])
    }

    pub fn min(&mut self, a: Value, b: Value, signed: bool) -> Value {
        self.push(VectorOp::Min { signed }, &[a, b])
    }

    pub fn choose(&mut self, test: Test, [a, b]: [Value; 2], yes: Value, no: Value) -> Value {
        self.push(VectorOp::Choose(test), &[a, b, yes, no])
    }

    pub fn select(&mut self, truth: Value, yes: Value, no: Value) -> Value {
        self.choose(NEGATIVE, [truth, NONE], yes, no)
    }

    pub fn blend(&mut self, lanes: Lanes, inside: Value, outside: Value) -> Value {
        self.push(VectorOp::Blend(lanes), &[inside, outside])
    }

    /// A field of each word, extended.
    pub fn field(&mut self, a: Value, at: u32, bits: u32, signed: bool) -> Value {
        if !signed && at == 0 {
            return self.and(a, constant(u32::MAX >> (32 - bits)));
        }
        let top = self.left(a, constant(32 - at - bits));
        self.right(top, constant(32 - bits), signed)
    }

    /// Two vectors of doubles for each part.
    pub fn join(&mut self, words: [Value; 2]) -> [Value; 2] {
        [false, true].map(|upper| self.push(VectorOp::Interleave { upper }, &words))
    }

    pub fn part(&mut self, doubles: [Value; 2]) -> [Value; 2] {
        [false, true].map(|odd| self.push(VectorOp::Deinterleave { odd }, &doubles))
    }
}
