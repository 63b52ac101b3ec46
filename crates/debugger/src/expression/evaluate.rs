//! Gives an expression its value in one scope.

use debuginfo::{AddressSpace, Type, TypeKind};

use super::arithmetic::{self, Operand};
use super::{Binary, Expression, HistoryIndex, Unary};
use crate::scope::Scope;
use crate::value::{Number, Scalar, builtin};
use crate::{Error, Result, Value};

#[derive(Clone, Copy)]
pub(crate) struct Evaluator<'a> {
    scope: &'a Scope<'a>,
    history: &'a [Value],
    /// As in `sizeof`: nothing is read, and only the result's type means anything.
    types_only: bool,
}

impl<'a> Evaluator<'a> {
    pub fn new(scope: &'a Scope<'a>, history: &'a [Value]) -> Evaluator<'a> {
        Evaluator { scope, history, types_only: false }
    }

    pub fn type_of(self, expression: &Expression) -> Result<Type> {
        Ok(Evaluator { types_only: true, ..self }.value(expression)?.ty)
    }

    /// Fails if the expression could never serve as a condition, whatever the variables hold.
    pub fn check_condition(self, expression: &Expression) -> Result<()> {
        Evaluator { types_only: true, ..self }.is_true(expression).map(drop)
    }

    pub fn is_true(self, expression: &Expression) -> Result<bool> {
        Ok(!self.number(&self.decayed(expression)?)?.is_zero())
    }

    pub fn value(self, expression: &Expression) -> Result<Value> {
        match expression {
            Expression::Literal(value) => Ok(value.clone()),
            Expression::Name(name) => self.scope.lookup(name),
            Expression::History(index) => self.recall(*index),
            Expression::Unary(operator, operand) => self.unary(*operator, operand),
            Expression::Binary(operator, operands) => self.binary(*operator, &operands[0], &operands[1]),
            Expression::Conditional(parts) => self.conditional(parts),
            Expression::Member(record, name) => self.member(record, name),
            Expression::Index(parts) => self.index(&parts[0], &parts[1]),
            Expression::Repeat(parts) => self.repeat(&parts[0], &parts[1]),
            Expression::Comma(parts) => self.value(&parts[0]).and_then(|_| self.value(&parts[1])),
            Expression::Cast(ty, operand) => self.cast(ty, operand),
        }
    }

    fn recall(self, index: HistoryIndex) -> Result<Value> {
        let (position, problem) = match index {
            HistoryIndex::Absolute(number) => {
                (number.checked_sub(1), format!("History has not yet reached ${number}."))
            }
            HistoryIndex::Back(_) if self.history.is_empty() => (None, "History is empty.".to_owned()),
            HistoryIndex::Back(count) => (
                (self.history.len() - 1).checked_sub(count),
                format!("History does not go back to $${count}."),
            ),
        };
        position.and_then(|position| self.history.get(position)).cloned().ok_or_else(|| Error::new(problem))
    }

    fn number(self, value: &Value) -> Result<Number> {
        if self.types_only {
            Ok(Scalar::required(&value.ty)?.convert(Number::Signed(1)))
        } else {
            value.number(self.scope)
        }
    }

    fn operand(self, value: &Value) -> Result<Operand> {
        if pointee(value).is_some() {
            return Err(Scalar::not_a_number());
        }
        Ok(Operand {
            ty: value.ty.clone(),
            scalar: Scalar::required(&value.ty)?,
            number: self.number(value)?,
        })
    }

    fn integer(self, value: &Value) -> Result<i128> {
        match self.operand(value)?.number {
            Number::Float(_) => Err(Error::new("An index, an offset or a count must be an integer.")),
            number => Ok(number.to_integer()),
        }
    }

    /// The value, seen through a reference.
    fn object(self, expression: &Expression) -> Result<Value> {
        let value = self.value(expression)?;
        match value.ty.resolved() {
            TypeKind::Reference { .. } => self.dereference(&value),
            _ => Ok(value),
        }
    }

    /// The value, with an array turned into a pointer to its first element.
    fn decayed(self, expression: &Expression) -> Result<Value> {
        self.decay(self.object(expression)?)
    }

    fn decay(self, value: Value) -> Result<Value> {
        match value.ty.resolved() {
            TypeKind::Array { element, .. } => self.address_as(&value, element.pointer()),
            _ => Ok(value),
        }
    }

    fn address_as(self, value: &Value, pointer: Type) -> Result<Value> {
        let address = if self.types_only { 0 } else { value.required_address()? };
        Value::from_number(pointer, Number::Unsigned(address.into()))
    }

    fn dereference(self, pointer: &Value) -> Result<Value> {
        let (TypeKind::Pointer { target, .. } | TypeKind::Reference { target, .. }) = pointer.ty.resolved()
        else {
            return Err(Error::new("Attempt to take contents of a non-pointer value."));
        };
        if matches!(target.resolved(), TypeKind::Void) {
            return Err(Error::new("Attempt to take contents of a non-pointer value."));
        }
        Ok(Value::at(target.clone(), if self.types_only { 0 } else { pointer.target_address(self.scope)? }))
    }

    fn unary(self, operator: Unary, operand: &Expression) -> Result<Value> {
        match operator {
            Unary::Not => Ok(Value::from_bool(!self.is_true(operand)?)),
            Unary::Dereference => {
                let value = self.object(operand)?;
                value.element(0).map_or_else(|| self.dereference(&value), Ok)
            }
            Unary::AddressOf => {
                let value = self.object(operand)?;
                self.address_as(&value, value.ty.pointer())
            }
            Unary::SizeOf => {
                let ty = Evaluator { types_only: true, ..self }.object(operand)?.ty;
                Value::from_number(builtin::integer(8, false), Number::Unsigned(known_size(&ty)?.into()))
            }
            _ => arithmetic::unary(operator, &self.operand(&self.object(operand)?)?),
        }
    }

    fn binary(self, operator: Binary, left: &Expression, right: &Expression) -> Result<Value> {
        if matches!(operator, Binary::And | Binary::Or) {
            let first = self.is_true(left)?;
            let is_decided = first == (operator == Binary::Or) && !self.types_only;
            return Ok(Value::from_bool(if is_decided { first } else { self.is_true(right)? }));
        }
        let (left, right) = (self.decayed(left)?, self.decayed(right)?);
        let address = |value| self.number(value).map(|number| number.to_integer() as u64);
        match (operator, pointee(&left), pointee(&right)) {
            (_, None, None) => arithmetic::binary(operator, &self.operand(&left)?, &self.operand(&right)?),
            (Binary::Add, Some(_), None) => self.advance(&left, self.integer(&right)?),
            (Binary::Add, None, Some(_)) => self.advance(&right, self.integer(&left)?),
            (Binary::Subtract, Some(_), None) => self.advance(&left, self.integer(&right)?.wrapping_neg()),
            (Binary::Subtract, Some(target), Some(other)) if target.size() == other.size() => {
                let bytes = address(&left)?.wrapping_sub(address(&right)?) as i64;
                let count = i128::from(bytes) / i128::from(known_size(target)?.max(1));
                Value::from_number(builtin::integer(8, true), Number::Signed(count))
            }
            (Binary::Subtract, Some(_), Some(_)) => Err(Error::new(
                "First argument of `-' is a pointer and second argument is neither\n\
                 an integer nor a pointer of the same type.",
            )),
            _ => {
                let holds = arithmetic::comparison(operator, Some(address(&left)?.cmp(&address(&right)?)));
                holds.map(Value::from_bool).ok_or_else(Scalar::not_a_number)
            }
        }
    }

    fn advance(self, pointer: &Value, count: i128) -> Result<Value> {
        let stride = pointee(pointer).map_or(Ok(1), known_size)?;
        let address = self.number(pointer)?.to_integer().wrapping_add(count.wrapping_mul(stride.into()));
        Value::from_number(pointer.ty.clone(), Number::Signed(address))
    }

    fn conditional(self, [condition, then, otherwise]: &[Expression; 3]) -> Result<Value> {
        let (taken, skipped) = if self.is_true(condition)? { (then, otherwise) } else { (otherwise, then) };
        let (value, types) = (self.object(taken)?, Evaluator { types_only: true, ..self });
        let other = types.object(skipped)?;
        match (types.operand(&value), types.operand(&other)) {
            (Ok(left), Ok(right)) if left.scalar != right.scalar => {
                Value::from_number(arithmetic::common_type(&left, &right).0, self.number(&value)?)
            }
            _ => Ok(value),
        }
    }

    fn member(self, record: &Expression, name: &str) -> Result<Value> {
        let mut value = self.object(record)?;
        value = value.element(0).unwrap_or(value);
        if pointee(&value).is_some() {
            value = self.dereference(&value)?;
        }
        if !matches!(value.ty.resolved(), TypeKind::Record(_)) {
            return Err(Error::new("Attempt to extract a component of a value that is not a structure."));
        }
        known_size(&value.ty)?;
        if self.types_only {
            value = Value::unavailable(value.ty);
        }
        value
            .member_named(name, self.scope)?
            .ok_or_else(|| Error::new(format!("There is no member named {name}.")))
    }

    fn index(self, base: &Expression, index: &Expression) -> Result<Value> {
        let (mut base, mut index) = (self.object(base)?, self.object(index)?);
        let is_indexable =
            |value: &Value| matches!(value.ty.resolved(), TypeKind::Array { .. } | TypeKind::Pointer { .. });
        if !is_indexable(&base) && is_indexable(&index) {
            std::mem::swap(&mut base, &mut index);
        }
        if !is_indexable(&base) {
            return Err(Error::new(format!("cannot subscript something of type `{}'", base.ty)));
        }
        let index = self.integer(&index)?;
        match u64::try_from(index).ok().and_then(|index| base.element(index)) {
            Some(element) => Ok(element),
            None if pointee(&base).is_none() && base.address().is_none() && !self.types_only => {
                Err(Error::new("no such vector element"))
            }
            None => self.dereference(&self.advance(&self.decay(base)?, index)?),
        }
    }

    fn repeat(self, first: &Expression, count: &Expression) -> Result<Value> {
        let first = self.object(first)?;
        // The count is part of the type, so it is wanted even where values are not.
        let valued = Evaluator { types_only: false, ..self };
        let count = valued.integer(&valued.object(count)?)?;
        let Some(count) = u64::try_from(count).ok().filter(|&count| count > 0) else {
            return Err(Error::new(format!("Invalid number {count} of repetitions.")));
        };
        let address = first.address().or(self.types_only.then_some(0));
        let address = address.ok_or_else(|| Error::new("Only values in memory can be extended with '@'."))?;
        Ok(Value::at(first.ty.array(count), address))
    }

    fn cast(self, ty: &Type, operand: &Expression) -> Result<Value> {
        let value = self.object(operand)?;
        let invalid = || Error::new("Invalid cast.");
        match (ty.resolved(), value.ty.resolved()) {
            (TypeKind::Void, _) => Ok(Value::from_bytes(ty.clone(), &[0])),
            (TypeKind::Reference { target, .. }, _) => {
                self.address_as(&value.as_base(target, self.scope)?.unwrap_or(value), ty.clone())
            }
            (TypeKind::Pointer { target, space }, TypeKind::Pointer { .. }) => {
                let address =
                    if self.types_only { 0 } else { self.converted_pointer(&value, target, *space)? };
                Value::from_number(ty.clone(), Number::Unsigned(address.into()))
            }
            _ if Scalar::of(ty).is_some() => {
                let value = self.decay(value)?;
                Scalar::of(&value.ty).ok_or_else(invalid)?;
                Value::from_number(ty.clone(), self.number(&value)?)
            }
            // As in GDB, one aggregate can be seen as another that is in the same bytes.
            _ => match value.as_base(ty, self.scope)? {
                Some(base) => Ok(base),
                None if value.address().is_some() || value.ty.size() == ty.size() => {
                    Ok(value.part(ty.clone(), 0))
                }
                None => Err(invalid()),
            },
        }
    }

    /// A pointer to a class becomes one to its base, or the reverse, which may move it.
    fn converted_pointer(self, pointer: &Value, target: &Type, space: AddressSpace) -> Result<u64> {
        let raw = pointer.number(self.scope)?.to_integer() as u64;
        let Some(source) = pointee(pointer).filter(|_| raw != 0 && space == AddressSpace::Generic) else {
            return Ok(raw);
        };
        let address = pointer.target_address(self.scope)?;
        let base_in = |derived: &Type, base| {
            Ok::<_, Error>(
                Value::at(derived.clone(), address)
                    .as_base(base, self.scope)?
                    .and_then(|base| base.address()),
            )
        };
        Ok(match base_in(source, target)? {
            Some(base) => base,
            None => base_in(target, source)?
                .map_or(address, |base| address.wrapping_sub(base.wrapping_sub(address))),
        })
    }
}

fn pointee(value: &Value) -> Option<&Type> {
    match value.ty.resolved() {
        TypeKind::Pointer { target, .. } => Some(target),
        _ => None,
    }
}

fn known_size(ty: &Type) -> Result<u64> {
    match ty.resolved() {
        TypeKind::Record(record) if record.is_incomplete => {
            Err(Error::new(format!("The type {ty} is incomplete: this module only declares it.")))
        }
        _ => Ok(ty.size()),
    }
}
