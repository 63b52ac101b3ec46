//! OpenCL C's vectors: components, literals and operators (OpenCL C 1.2, sections 6.1.6 to 6.3).

use debuginfo::{Type, TypeKind};

use super::arithmetic::{self, Operand};
use super::{Binary, Evaluator, Unary};
use crate::value::{Number, Origin, Scalar, builtin};
use crate::{Error, ExpressionError, Result, Value};

pub(super) const LENGTHS: [u64; 5] = [2, 3, 4, 8, 16];

/// A vector type's element and length.
pub(super) fn shape(ty: &Type) -> Option<(&Type, u64)> {
    match ty.resolved() {
        TypeKind::Array { element, count, is_vector: true } => Some((element, *count)),
        _ => None,
    }
}

pub(super) fn is_vector(value: &Value) -> bool {
    shape(&value.ty).is_some()
}

/// With a length of 1, the element itself.
pub(super) fn vector_of(element: &Type, count: u64) -> Type {
    if count == 1 {
        element.clone()
    } else {
        TypeKind::Array { element: element.clone(), count, is_vector: true }.into()
    }
}

/// The components that an accessor such as `xzy`, `s0F` or `hi` picks from a vector of this length.
fn selection(accessor: &str, count: u64) -> Option<Vec<u64>> {
    // A vector of three has halves as if it had four.
    let whole = count.next_power_of_two();
    let lettered =
        |letters: &str| accessor.chars().map(|c| Some(letters.find(c)? as u64)).collect::<Option<_>>();
    let picked: Vec<u64> = match (accessor, accessor.strip_prefix(['s', 'S'])) {
        ("lo", _) => return Some((0..whole / 2).collect()),
        ("hi", _) => return Some((whole / 2..whole).collect()),
        ("even", _) => return Some((0..whole).step_by(2).collect()),
        ("odd", _) => return Some((1..whole).step_by(2).collect()),
        (_, Some(digits)) => digits.chars().map(|c| c.to_digit(16).map(u64::from)).collect::<Option<_>>()?,
        _ => lettered("xyzw").or_else(|| lettered("rgba"))?,
    };
    let is_valid = picked.len() == 1 || LENGTHS.contains(&(picked.len() as u64));
    (is_valid && picked.iter().all(|&index| index < count)).then_some(picked)
}

/// A vector of these numbers, each converted to the element's type.
pub(super) fn assemble(ty: &Type, numbers: impl IntoIterator<Item = Number>) -> Result<Value> {
    let element = shape(ty).map_or(ty, |(element, _)| element);
    let (scalar, size) = (Scalar::required(element)?, element.size() as usize);
    let encoded = |number| scalar.encode(number).to_le_bytes().into_iter().take(size);
    let mut bytes: Vec<u8> = numbers.into_iter().flat_map(encoded).collect();
    bytes.resize(ty.size() as usize, 0);
    Ok(Value::from_bytes(ty.clone(), &bytes))
}

/// What a comparison of such vectors gives: signed integers of the same size, all ones for true.
fn truths(element: &Type, holds: impl ExactSizeIterator<Item = bool>) -> Result<Value> {
    let ty = vector_of(&builtin::integer(element.size(), true), holds.len() as u64);
    assemble(&ty, holds.map(|holds| Number::Signed(-i128::from(holds))))
}

fn mismatch(left: &Type, right: &Type) -> Error {
    Error::from(ExpressionError::VectorsDiffer { left: left.to_string(), right: right.to_string() })
}

impl Evaluator<'_> {
    pub(super) fn swizzle(self, vector: &Value, accessor: &str) -> Result<Value> {
        let invalid = || Error::from(ExpressionError::InvalidAccessor { accessor: accessor.to_string() });
        let (element, count) = shape(&vector.ty).ok_or_else(invalid)?;
        let picked = selection(accessor, count).ok_or_else(invalid)?;
        let component = |&index| vector.element(index).unwrap_or_else(|| Value::unavailable(element.clone()));
        let components: Vec<Value> = picked.iter().map(component).collect();
        let ty = vector_of(element, picked.len() as u64);
        match &components[..] {
            [only] => return Ok(only.clone()),
            _ if self.types_only => return Ok(Value::unavailable(ty)),
            _ => {}
        }
        let value = self.look(|scope| Value::joined(ty, &components, scope))?;
        let repeats = picked.iter().enumerate().any(|(at, index)| picked[..at].contains(index));
        Ok(if repeats { value } else { value.with_origin(Origin::Pieces(components)) })
    }

    /// A vector's components, or a scalar alone.
    pub(super) fn components(self, value: &Value) -> Result<Vec<Operand>> {
        let Some((_, count)) = shape(&value.ty) else { return Ok(vec![self.operand(value)?]) };
        (0..count)
            .filter_map(|index| value.element(index))
            .map(|component| self.operand(&component))
            .collect()
    }

    /// The value as a vector of type `ty`, which a scalar fills.
    pub(super) fn widened(self, value: &Value, ty: &Type) -> Result<Value> {
        let (element, count) = shape(ty).ok_or_else(|| mismatch(&value.ty, ty))?;
        match shape(&value.ty) {
            Some((own, length)) if (Scalar::of(own), length) == (Scalar::of(element), count) => {
                Ok(value.part(ty.clone(), 0))
            }
            Some(_) => Err(mismatch(&value.ty, ty)),
            None => {
                let Operand { scalar, mut number, .. } = self.operand(value)?;
                if scalar == Scalar::Bool && matches!(Scalar::of(element), Some(Scalar::Integer { .. })) {
                    number = Number::Signed(-number.to_integer());
                }
                assemble(ty, (0..count).map(|_| number))
            }
        }
    }

    /// `(float4)(v.xy, 0, 1)`
    pub(super) fn vector_literal(self, ty: &Type, parts: &[Value]) -> Result<Value> {
        if let [only] = parts {
            return self.widened(only, ty);
        }
        let mut numbers = Vec::new();
        for part in parts {
            numbers.extend(self.components(part)?.iter().map(|component| component.number));
        }
        match shape(ty) {
            Some((_, count)) if count != numbers.len() as u64 => Err(ExpressionError::ComponentCount {
                ty: ty.to_string(),
                count: count.to_string(),
                given: numbers.len().to_string(),
            }
            .into()),
            _ => assemble(ty, numbers),
        }
    }

    /// The operand of a vector operation, component by component.
    fn spread(self, value: &Value, ty: &Type) -> Result<Vec<Operand>> {
        let is_float = |ty| !matches!(Scalar::of(ty), Some(Scalar::Integer { .. } | Scalar::Bool) | None);
        if is_float(&value.ty) && shape(ty).is_some_and(|(element, _)| !is_float(element)) {
            return Err(mismatch(&value.ty, ty));
        }
        self.components(&self.widened(value, ty)?)
    }

    pub(super) fn vector_unary(self, operator: Unary, vector: &Value) -> Result<Value> {
        let components = self.components(vector)?;
        if let (Unary::Not, Some((element, _))) = (operator, shape(&vector.ty)) {
            return truths(element, components.iter().map(|component| component.number.is_zero()));
        }
        let results =
            components.iter().map(|component| self.number(&arithmetic::unary(operator, component)?));
        assemble(&vector.ty, results.collect::<Result<Vec<_>>>()?)
    }

    /// At least one operand is a vector.
    pub(super) fn vector_binary(self, operator: Binary, left: &Value, right: &Value) -> Result<Value> {
        let ty = if is_vector(left) { &left.ty } else { &right.ty };
        let (element, count) = shape(ty).ok_or_else(Scalar::not_a_number)?;
        // Only a scalar's truth matters here, so it may be of any type.
        let is_logical = matches!(operator, Binary::And | Binary::Or);
        let spread = |value: &Value| match self.operand(value) {
            Ok(Operand { number: number @ Number::Float(_), .. }) if is_logical => {
                self.spread(&Value::from_bool(!number.is_zero()), ty)
            }
            _ => self.spread(value, ty),
        };
        let lefts = spread(left)?;
        let rights = match (operator, shape(&right.ty)) {
            (Binary::ShiftLeft | Binary::ShiftRight, _) if !is_vector(left) => {
                return Err(ExpressionError::ShiftByVector.into());
            }
            (Binary::ShiftLeft | Binary::ShiftRight, counts)
                if counts.is_none_or(|(_, own)| own == count) =>
            {
                let counts = self.components(right)?.into_iter().cycle().take(lefts.len());
                counts.map(|count| count.into_shift_count(element.size())).collect()
            }
            _ => spread(right)?,
        };
        let mut results = Vec::new();
        for (left, right) in lefts.iter().zip(&rights) {
            let holds = [left, right].map(|operand| !operand.number.is_zero());
            results.push(match operator {
                Binary::And => Number::Signed((holds[0] && holds[1]).into()),
                Binary::Or => Number::Signed((holds[0] || holds[1]).into()),
                _ => self.number(&arithmetic::binary(operator, left, right)?)?,
            });
        }
        if is_logical || super::operators::is_comparison(operator) {
            return truths(element, results.iter().map(|result| !result.is_zero()));
        }
        assemble(ty, results)
    }

    /// `condition ? then : otherwise` is `select`, in which a component's top bit decides. The language
    /// allows no floats there, and we take those as a scalar condition would.
    pub(super) fn vector_select(self, condition: &Value, then: &Value, otherwise: &Value) -> Result<Value> {
        let (element, count) = shape(&condition.ty).ok_or_else(Scalar::not_a_number)?;
        let ty = match [then, otherwise].into_iter().find(|arm| is_vector(arm)) {
            Some(vector) => vector.ty.clone(),
            None => {
                let (common, _) = arithmetic::common_type(&self.operand(then)?, &self.operand(otherwise)?);
                vector_of(if common.size() == element.size() { &common } else { element }, count)
            }
        };
        if shape(&ty).is_none_or(|(own, length)| (own.size(), length) != (element.size(), count)) {
            return Err(ExpressionError::VectorCondition {
                condition: condition.ty.to_string(),
                ty: ty.to_string(),
            }
            .into());
        }
        let arms = self.spread(then, &ty)?.into_iter().zip(self.spread(otherwise, &ty)?);
        let chosen =
            self.components(condition)?.into_iter().zip(arms).map(|(condition, (then, otherwise))| {
                let holds = match condition.number {
                    Number::Float(value) => value != 0.0,
                    number => number.to_integer() >> (element.size() * 8 - 1) & 1 == 1,
                };
                if holds { then.number } else { otherwise.number }
            });
        assemble(&ty, chosen)
    }
}
