//! The operations in which Python differs from C, with the types that Numba gives their results.

mod parser;

pub(super) use parser::parse;

use super::arithmetic::{self, Operand};
use super::{Binary, Evaluator, Expression, Unary};
use crate::value::numba::{self, Array, Axis};
use crate::value::{Number, Scalar};
use crate::{Error, ExpressionError, Result, Value};

#[derive(Debug, Clone)]
pub(crate) enum Operation {
    Sign(Unary),
    Divide,
    FloorDivide,
    Modulo,
    Power,
    Tuple,
    /// The first operand is indexed by the others.
    Subscript,
    /// Which of the start, the end and the step are among the operands.
    Slice([bool; 3]),
    /// One that an array computes.
    Attribute(String),
    /// A built-in function. Several arguments come as a tuple.
    Call(String),
}

fn converted(operand: &Operand, scalar: Scalar) -> Result<Operand> {
    let ty = numba::widened(scalar);
    let scalar = Scalar::required(&ty)?;
    Ok(Operand { ty, scalar, number: scalar.convert(operand.number) })
}

/// Both in one type. Integers are 64 bits wide, and one makes a float a double.
fn unified(left: &Operand, right: &Operand) -> Result<[Operand; 2]> {
    let scalar = match [left.number, right.number].map(|number| matches!(number, Number::Float(_))) {
        [true, true] => arithmetic::common_type(left, right).1,
        [false, false] if left.scalar == right.scalar => left.scalar,
        [false, false] => Scalar::required(&numba::int64())?,
        _ => Scalar::Double,
    };
    Ok([converted(left, scalar)?, converted(right, scalar)?])
}

/// The position that an index names, which counts from the end if it is negative.
fn position(index: i128, length: i64, what: impl FnOnce() -> String) -> Result<i64> {
    let from_start = if index < 0 { index + i128::from(length) } else { index };
    let found = i64::try_from(from_start).ok().filter(|position| (0..length).contains(position));
    found.ok_or_else(|| {
        Error::from(ExpressionError::IndexOutOfBounds {
            index: index.to_string(),
            what: what().to_string(),
            length: length.to_string(),
        })
    })
}

/// The first index and the new axis.
fn sliced(Axis { length, stride }: Axis, [start, end, step]: [Option<i64>; 3]) -> Result<(i64, Axis)> {
    let (step, length) = (i128::from(step.unwrap_or(1)), i128::from(length.max(0)));
    let (low, high) = match step {
        0 => return Err(ExpressionError::ZeroStep.into()),
        1.. => (0, length),
        _ => (-1, length - 1),
    };
    let clamped = |bound: i64| (i128::from(bound) + if bound < 0 { length } else { 0 }).clamp(low, high);
    let (first, last) = if step > 0 { (low, high) } else { (high, low) };
    let (start, end) = (start.map_or(first, clamped), end.map_or(last, clamped));
    let length = ((end - start + step - step.signum()) / step).max(0);
    Ok((start as i64, Axis { length: length as i64, stride: stride.wrapping_mul(step as i64) }))
}

impl Evaluator<'_> {
    pub(super) fn python(self, operation: &Operation, operands: &[Expression]) -> Result<Value> {
        let values = || operands.iter().map(|operand| self.object(operand)).collect::<Result<Vec<_>>>();
        let number = |index: usize| self.operand(&self.object(&operands[index])?);
        match operation {
            Operation::Sign(operator) => {
                let operand = number(0)?;
                arithmetic::unary(*operator, &converted(&operand, operand.scalar)?)
                    .and_then(|it| self.retyped(&it))
            }
            Operation::Divide | Operation::FloorDivide | Operation::Modulo | Operation::Power => {
                self.divide_or_raise(operation, unified(&number(0)?, &number(1)?)?)
            }
            Operation::Tuple if self.types_only => {
                let unread = values()?.into_iter().map(|value| Value::unavailable(value.ty)).collect();
                self.look(|scope| numba::tuple(unread, scope))
            }
            Operation::Tuple => values().and_then(|items| self.look(|scope| numba::tuple(items, scope))),
            Operation::Subscript => self.subscript(&operands[0], &operands[1..]),
            Operation::Slice(_) => Err(ExpressionError::NotSliceable.into()),
            Operation::Attribute(name) => match self.array(&self.object(&operands[0])?)? {
                Some(array) if name == "ndim" => Ok(numba::integer(array.axes.len() as i64)),
                Some(array) => {
                    Ok(numba::integer(array.axes.iter().fold(1, |size, axis| axis.length.wrapping_mul(size))))
                }
                None => self.value(&Expression::Member(Box::new(operands[0].clone()), name.clone())),
            },
            Operation::Call(name) => self.built_in(name, &self.object(&operands[0])?),
        }
    }

    /// An operator that means the same as in C, once its operands have one type.
    pub(super) fn python_binary(self, operator: Binary, left: &Operand, right: &Operand) -> Result<Value> {
        let [left, right] = unified(left, right)?;
        let result = arithmetic::binary(operator, &left, &right)?;
        match super::operators::is_comparison(operator) {
            true => Value::from_number(numba::boolean(), self.look(|scope| result.number(scope))?),
            false => self.retyped(&result),
        }
    }

    fn retyped(self, result: &Value) -> Result<Value> {
        let number = self.look(|scope| result.number(scope))?;
        Value::from_number(numba::widened(Scalar::required(&result.ty)?), number)
    }

    fn divide_or_raise(self, operation: &Operation, [left, right]: [Operand; 2]) -> Result<Value> {
        let (x, y) = (left.number.to_float(), right.number.to_float());
        let (a, b) = (left.number.to_integer(), right.number.to_integer());
        // A remainder has the divisor's sign.
        let number = match (operation, left.number) {
            (Operation::Divide, Number::Float(_)) => Number::Float(x / y),
            (Operation::Divide, _) => {
                return Value::from_number(numba::widened(Scalar::Double), Number::Float(x / y));
            }
            (Operation::Power, Number::Float(_)) => Number::Float(x.powf(y)),
            (Operation::Power, _) => match u32::try_from(b) {
                Ok(exponent) => Number::Signed(a.wrapping_pow(exponent)),
                Err(_) => return Err(ExpressionError::Exponent.into()),
            },
            (_, Number::Float(_)) => {
                let rest = if x % y != 0.0 && (x < 0.0) != (y < 0.0) { x % y + y } else { x % y };
                let quotient = if y == 0.0 { x / y } else { ((x - rest) / y).round() };
                Number::Float(if matches!(operation, Operation::Modulo) { rest } else { quotient })
            }
            _ if b == 0 && !self.types_only => return Err(ExpressionError::DivisionByZero.into()),
            _ => {
                let b = if b == 0 { 1 } else { b };
                let rest = (a % b + b) % b;
                Number::Signed(if matches!(operation, Operation::Modulo) { rest } else { (a - rest) / b })
            }
        };
        Value::from_number(left.ty, number)
    }

    fn array(self, value: &Value) -> Result<Option<Array>> {
        self.look(|scope| Array::of(value, self.types_only, scope))
    }

    fn items(self, value: &Value) -> Result<Option<Vec<Value>>> {
        self.look(|scope| numba::items(value, scope))
    }

    fn position(self, index: &Value, length: i64, what: impl FnOnce() -> String) -> Result<i64> {
        let index = self.integer(index)?;
        if self.types_only { Ok(0) } else { position(index, length, what) }
    }

    fn subscript(self, base: &Expression, indices: &[Expression]) -> Result<Value> {
        let whole = self.object(base)?;
        let Some(mut array) = self.array(&whole)? else {
            return match (self.items(&whole)?, indices) {
                (Some(items), [index]) => {
                    // Which item it is decides the type, so a constant counts even where values don't.
                    let reader =
                        if let Expression::Literal(_) = index { self.with_types_only(false) } else { self };
                    let at =
                        reader.position(&self.object(index)?, items.len() as i64, || "a tuple".to_owned())?;
                    items.into_iter().nth(at as usize).ok_or_else(|| Error::from(ExpressionError::EmptyTuple))
                }
                (Some(_), _) => Err(ExpressionError::TupleIndices.into()),
                // A pointer, or an array in a record.
                (None, _) => self.value(&indices.iter().fold(Expression::Literal(whole), |base, index| {
                    Expression::Index(Box::new([base, index.clone()]))
                })),
            };
        };
        let (dimensions, mut kept) = (array.axes.len(), 0);
        let too_many = || Error::from(ExpressionError::TooManyIndices { dimensions: dimensions.to_string() });
        for index in indices {
            if let Expression::Python(Operation::Slice(given), bounds) = index {
                let mut bounds = bounds.iter().map(|bound| Ok(self.integer(&self.object(bound)?)? as i64));
                let [start, end, step] = given.map(|it| it.then(|| bounds.next()).flatten().transpose());
                let [start, end, step]: [Result<Option<i64>>; 3] = [start, end, step];
                let (first, axis) =
                    sliced(*array.axes.get(kept).ok_or_else(too_many)?, [start?, end?, step?])?;
                array.skip(kept, first);
                array.axes[kept] = axis;
                kept += 1;
                continue;
            }
            let index = self.object(index)?;
            for index in self.items(&index)?.unwrap_or_else(|| vec![index]) {
                let length = array.axes.get(kept).ok_or_else(too_many)?.length;
                let axis = kept + dimensions - array.axes.len();
                array = array.at(kept, self.position(&index, length, || format!("axis {axis}"))?);
            }
        }
        self.look(|scope| array.into_value(scope))
    }

    fn built_in(self, name: &str, argument: &Value) -> Result<Value> {
        match name {
            "len" => {
                let length = self.array(argument)?.and_then(|array| Some(array.axes.first()?.length));
                let length = length.or(self.items(argument)?.map(|items| items.len() as i64));
                length
                    .map(numba::integer)
                    .ok_or_else(|| Error::from(ExpressionError::NoLength { ty: argument.ty.to_string() }))
            }
            "int" => Value::from_number(numba::int64(), self.operand(argument)?.number),
            "float" => Value::from_number(numba::widened(Scalar::Double), self.operand(argument)?.number),
            "abs" => {
                let operand = self.operand(argument)?;
                let sign =
                    if operand.number.to_float().is_sign_negative() { Unary::Negate } else { Unary::Plus };
                self.retyped(&arithmetic::unary(sign, &converted(&operand, operand.scalar)?)?)
            }
            _ => Err(ExpressionError::NotInPython { name: name.to_string() }.into()),
        }
    }
}
