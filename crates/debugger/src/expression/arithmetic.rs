//! C's conversions of numbers, which give an operator's operands and its result their types.

use debuginfo::{Type, TypeKind};

use super::{Binary, Unary, operators};
use crate::value::{Number, Scalar, builtin};
use crate::{Error, ExpressionError, Result, Value};

/// A number of an arithmetic type.
#[derive(Clone)]
pub(super) struct Operand {
    pub ty: Type,
    pub scalar: Scalar,
    pub number: Number,
}

impl Operand {
    /// The type after the integer promotions (C11 6.3.1.1).
    fn promoted(&self) -> (Type, Scalar) {
        match self.scalar {
            Scalar::Integer { size: size @ 4.., is_signed } => match self.ty.resolved() {
                TypeKind::Base { name, encoding, .. } => (Type::base(name, *encoding, size), self.scalar),
                // DWARF may not say what underlies an enum, and C++ promotes one to `int` if it fits.
                _ if size == 4 && i32::try_from(self.number.to_integer()).is_ok() => int(),
                _ => (builtin::integer(size, is_signed), self.scalar),
            },
            Scalar::Integer { .. } | Scalar::Bool => int(),
            Scalar::Single => (builtin::float(), self.scalar),
            Scalar::Double => (builtin::double(), self.scalar),
            Scalar::Half | Scalar::BrainHalf => (self.ty.clone(), self.scalar),
        }
    }

    /// OpenCL shifts a value of `size` bytes by the count's low bits only.
    pub fn into_shift_count(self, size: u64) -> Operand {
        match self.number {
            Number::Float(_) => self,
            number => {
                Operand { number: Number::Signed(number.to_integer() & i128::from(size * 8 - 1)), ..self }
            }
        }
    }
}

fn int() -> (Type, Scalar) {
    (builtin::integer(4, true), Scalar::Integer { size: 4, is_signed: true })
}

/// The usual arithmetic conversions (C11 6.3.1.8). A half meets any other type as a `float`.
pub(super) fn common_type(left: &Operand, right: &Operand) -> (Type, Scalar) {
    let (left, right) = (left.promoted(), right.promoted());
    let rank = |scalar| match scalar {
        Scalar::Integer { size, is_signed } => size * 2 + u64::from(!is_signed),
        Scalar::Double => u64::MAX,
        _ => u64::MAX - 1,
    };
    let is_mixed = left.1 != right.1;
    match if rank(right.1) > rank(left.1) { right } else { left } {
        (_, Scalar::Half | Scalar::BrainHalf) if is_mixed => (builtin::float(), Scalar::Single),
        common => common,
    }
}

pub(super) fn unary(operator: Unary, operand: &Operand) -> Result<Value> {
    let number = match (operator, operand.number) {
        (Unary::Negate, Number::Float(value)) => Number::Float(-value),
        (Unary::Negate, number) => Number::Signed(number.to_integer().wrapping_neg()),
        (Unary::Complement, Number::Float(_)) => return Err(not_an_integer()),
        (Unary::Complement, number) => Number::Signed(!number.to_integer()),
        (_, number) => number,
    };
    Value::from_number(operand.promoted().0, number)
}

pub(super) fn binary(operator: Binary, left: &Operand, right: &Operand) -> Result<Value> {
    if matches!(operator, Binary::ShiftLeft | Binary::ShiftRight) {
        return shift(operator, left, right);
    }
    let (ty, scalar) = common_type(left, right);
    let (left, right) = (scalar.convert(left.number), scalar.convert(right.number));
    if let Some(holds) = operators::holds(operator, left, right) {
        return Ok(Value::from_bool(holds));
    }
    let number = match (left, right) {
        (Number::Float(left), Number::Float(right)) => {
            let [result] = operators::on_floats(operator, |_| (left, right), Number::Float)
                .ok_or_else(not_an_integer)?;
            result
        }
        _ => integer(operator, left, right)?,
    };
    Value::from_number(ty, number)
}

fn integer(operator: Binary, left: Number, right: Number) -> Result<Number> {
    if operators::divides(operator) && right.is_zero() {
        return Err(ExpressionError::DivisionByZero.into());
    }
    let (is_signed, bits) = (matches!(left, Number::Signed(_)), |it: Number| it.to_integer().cast_unsigned());
    let result = operators::on_128_bits(operator, is_signed, |_| (bits(left), bits(right)));
    result.map(|[bits]| Number::Signed(bits.cast_signed())).ok_or_else(Scalar::not_a_number)
}

fn shift(operator: Binary, left: &Operand, right: &Operand) -> Result<Value> {
    if matches!(left.number, Number::Float(_)) || matches!(right.number, Number::Float(_)) {
        return Err(not_an_integer());
    }
    Value::from_number(left.promoted().0, integer(operator, left.number, right.number)?)
}

fn not_an_integer() -> Error {
    Error::from(ExpressionError::NotAnInteger)
}
