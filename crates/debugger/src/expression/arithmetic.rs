//! C's conversions and operators on numbers. Signed overflow wraps, as it does on the device.

use std::cmp::Ordering;

use debuginfo::{Type, TypeKind};

use super::{Binary, Unary};
use crate::value::{Number, Scalar, builtin};
use crate::{Error, Result, Value};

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
    if let Some(holds) = comparison(operator, left.partial_cmp(&right)) {
        return Ok(Value::from_bool(holds));
    }
    let number = match (left, right) {
        // Rounding a double's result again gives the narrower types' own result for these four.
        (Number::Float(left), Number::Float(right)) => Number::Float(match operator {
            Binary::Add => left + right,
            Binary::Subtract => left - right,
            Binary::Multiply => left * right,
            Binary::Divide => left / right,
            _ => return Err(not_an_integer()),
        }),
        _ => Number::Signed(integer(operator, left, right)?),
    };
    Value::from_number(ty, number)
}

fn integer(operator: Binary, left: Number, right: Number) -> Result<i128> {
    let (a, b) = (left.to_integer(), right.to_integer());
    let is_signed = matches!(left, Number::Signed(_));
    Ok(match operator {
        Binary::Divide | Binary::Remainder if b == 0 => return Err(Error::new("Division by zero")),
        Binary::Divide if is_signed => a.wrapping_div(b),
        Binary::Divide => (a as u128 / b as u128) as i128,
        Binary::Remainder if is_signed => a.wrapping_rem(b),
        Binary::Remainder => (a as u128 % b as u128) as i128,
        Binary::Add => a.wrapping_add(b),
        Binary::Subtract => a.wrapping_sub(b),
        Binary::Multiply => a.wrapping_mul(b),
        Binary::BitAnd => a & b,
        Binary::BitXor => a ^ b,
        _ => a | b,
    })
}

fn shift(operator: Binary, left: &Operand, right: &Operand) -> Result<Value> {
    if matches!(left.number, Number::Float(_)) || matches!(right.number, Number::Float(_)) {
        return Err(not_an_integer());
    }
    let (ty, _) = left.promoted();
    // PTX clamps the count to the type's width, and takes a negative one for a huge one.
    let count = u32::try_from(right.number.to_integer()).unwrap_or(u32::MAX);
    let number = match (operator, left.number) {
        (Binary::ShiftLeft, number) => number.to_integer().unbounded_shl(count),
        (_, Number::Unsigned(value)) => value.unbounded_shr(count) as i128,
        (_, number) => number.to_integer().unbounded_shr(count),
    };
    Value::from_number(ty, Number::Signed(number))
}

/// Whether a comparison holds; `None` for any other operator. NaNs have no order.
pub(super) fn comparison(operator: Binary, order: Option<Ordering>) -> Option<bool> {
    Some(match operator {
        Binary::Less => order.is_some_and(Ordering::is_lt),
        Binary::LessOrEqual => order.is_some_and(Ordering::is_le),
        Binary::Greater => order.is_some_and(Ordering::is_gt),
        Binary::GreaterOrEqual => order.is_some_and(Ordering::is_ge),
        Binary::Equal => order.is_some_and(Ordering::is_eq),
        Binary::NotEqual => !order.is_some_and(Ordering::is_eq),
        _ => return None,
    })
}

fn not_an_integer() -> Error {
    Error::new("Integer-only operation on floating point number.")
}
