//! Gives an expression its value in one scope.

use debuginfo::{AddressSpace, Type, TypeKind};

use super::arithmetic::{self, Operand};
use super::vectors::{self, is_vector};
use super::{Binary, Evaluator, Expression, Unary, operators};
use crate::scope::Scope;
use crate::value::{Number, Scalar, builtin, numba};
use crate::{Error, ExpressionError, Language, Result, Value};

impl Evaluator<'_> {
    pub fn type_of(self, expression: &Expression) -> Result<Type> {
        Ok(self.with_types_only(true).value(expression)?.ty)
    }

    /// Fails if the expression could never serve as a condition, whatever the variables hold.
    pub fn check_condition(self, expression: &Expression) -> Result<()> {
        self.with_types_only(true).is_true(expression).map(drop)
    }

    pub fn is_true(self, expression: &Expression) -> Result<bool> {
        self.holds(self.object(expression)?)
    }

    fn holds(self, value: Value) -> Result<bool> {
        if is_vector(&value) {
            return Err(ExpressionError::VectorAsCondition.into());
        }
        Ok(!self.number(&self.decay(value)?)?.is_zero())
    }

    /// What a comparison gives.
    fn truth(self, holds: bool) -> Result<Value> {
        let ty = match self.language {
            Language::Cpp => builtin::bool(),
            Language::Python => numba::boolean(),
            Language::C | Language::OpenCl => builtin::integer(4, true),
        };
        Value::from_number(ty, Number::Signed(holds.into()))
    }

    pub fn value(self, expression: &Expression) -> Result<Value> {
        match expression {
            Expression::Literal(value) => Ok(value.clone()),
            Expression::Name(name) => self
                .look(|scope| scope.lookup(name))
                .or_else(|unknown| self.function_named(name)?.ok_or(unknown)),
            Expression::History(index) => self.history.recall(*index),
            Expression::Convenience(name) => {
                Ok(self.look(|scope| scope.machine_value(name)).unwrap_or_else(|| self.history.get(name)))
            }
            Expression::Unary(operator, operand) => self.unary(*operator, operand),
            Expression::Binary(operator, operands) => self.binary(*operator, &operands[0], &operands[1]),
            Expression::Conditional(parts) => self.conditional(parts),
            Expression::Member(record, name) => self.member(record, name),
            Expression::Index(parts) => self.index(&parts[0], &parts[1]),
            Expression::Repeat(parts) => self.repeat(&parts[0], &parts[1]),
            Expression::Comma(parts) => self.value(&parts[0]).and_then(|_| self.value(&parts[1])),
            Expression::Cast(ty, operand) => self.cast(ty, self.object(operand)?),
            Expression::Assign(operator, parts) => self.assign(*operator, &parts[0], &parts[1]),
            Expression::Increment { operator, is_prefix, target } => {
                self.increment(*operator, *is_prefix, target)
            }
            Expression::Call(function, arguments) => self.call(function, arguments),
            Expression::List(Some(ty), items) => self.aggregate(ty, items),
            Expression::List(None, items) => self.array_literal(items),
            Expression::Python(operation, operands) => self.python(operation, operands),
        }
    }

    pub(super) fn number(self, value: &Value) -> Result<Number> {
        if self.types_only {
            Ok(Scalar::required(&value.ty)?.convert(Number::Signed(1)))
        } else {
            self.look(|scope| value.number(scope))
        }
    }

    pub(super) fn operand(self, value: &Value) -> Result<Operand> {
        if pointee(value).is_some() {
            return Err(Scalar::not_a_number());
        }
        Ok(Operand {
            ty: value.ty.clone(),
            scalar: Scalar::required(&value.ty)?,
            number: self.number(value)?,
        })
    }

    pub(super) fn integer(self, value: &Value) -> Result<i128> {
        match self.operand(value)?.number {
            Number::Float(_) => Err(ExpressionError::IndexNotAnInteger.into()),
            number => Ok(number.to_integer()),
        }
    }

    /// The value, seen through a reference.
    pub(super) fn object(self, expression: &Expression) -> Result<Value> {
        let value = self.value(expression)?;
        match value.ty.resolved() {
            TypeKind::Reference { .. } => self.dereference(&value),
            _ => Ok(value),
        }
    }

    /// An array becomes a pointer to its first element, and a function one to itself.
    fn decay(self, value: Value) -> Result<Value> {
        match value.ty.resolved() {
            TypeKind::Array { element, .. } => self.address_as(&value, element.pointer()),
            TypeKind::Function { .. } => self.address_as(&value, value.ty.pointer()),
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
            return Err(ExpressionError::NotAPointer.into());
        };
        if matches!(target.resolved(), TypeKind::Void) {
            return Err(ExpressionError::NotAPointer.into());
        }
        Ok(Value::at(
            target.clone(),
            if self.types_only { 0 } else { self.look(|scope| pointer.target_address(scope))? },
        ))
    }

    fn unary(self, operator: Unary, operand: &Expression) -> Result<Value> {
        let value = self.with_types_only(self.types_only || operator == Unary::SizeOf).object(operand)?;
        match operator {
            Unary::SizeOf => Value::from_number(
                builtin::integer(8, false),
                Number::Unsigned(known_size(&value.ty)?.into()),
            ),
            Unary::AddressOf => self.address_as(&value, value.ty.pointer()),
            _ if let Some(result) = self.overloaded(operator.sign(), &[&value])? => Ok(result),
            Unary::Dereference => value.element(0).map_or_else(|| self.dereference(&value), Ok),
            _ if is_vector(&value) => self.vector_unary(operator, &value),
            Unary::Not => self.truth(!self.holds(value)?),
            _ => arithmetic::unary(operator, &self.operand(&value)?),
        }
    }

    fn binary(self, operator: Binary, left: &Expression, right: &Expression) -> Result<Value> {
        let left = self.object(left)?;
        // With a vector on either side, `&&` and `||` evaluate both.
        if matches!(operator, Binary::And | Binary::Or)
            && !self.types_only
            && !is_vector(&left)
            && self.holds(left.clone())? == (operator == Binary::Or)
            && !(self.language == Language::OpenCl && vectors::shape(&self.type_of(right)?).is_some())
        {
            return self.truth(operator == Binary::Or);
        }
        self.operate(operator, left, self.object(right)?)
    }

    pub(super) fn operate(self, operator: Binary, left: Value, right: Value) -> Result<Value> {
        match operator {
            _ if is_vector(&left) || is_vector(&right) => return self.vector_binary(operator, &left, &right),
            Binary::And => return self.truth(self.holds(right)? & self.holds(left)?),
            Binary::Or => return self.truth(self.holds(right)? | self.holds(left)?),
            _ if let Some(result) = self.overloaded(operator.sign(), &[&left, &right])? => return Ok(result),
            _ => {}
        }
        let (left, right) = (self.decay(left)?, self.decay(right)?);
        let address = |value| self.number(value).map(|number| number.to_integer() as u64);
        match (operator, pointee(&left), pointee(&right)) {
            (_, None, None) => self.on_numbers(operator, self.operand(&left)?, self.operand(&right)?),
            (Binary::Add, Some(_), None) => self.advance(&left, self.integer(&right)?),
            (Binary::Add, None, Some(_)) => self.advance(&right, self.integer(&left)?),
            (Binary::Subtract, Some(_), None) => self.advance(&left, self.integer(&right)?.wrapping_neg()),
            (Binary::Subtract, Some(target), Some(other)) if target.size() == other.size() => {
                let bytes = address(&left)?.wrapping_sub(address(&right)?) as i64;
                let count = i128::from(bytes) / i128::from(known_size(target)?.max(1));
                Value::from_number(builtin::integer(8, true), Number::Signed(count))
            }
            (Binary::Subtract, Some(_), Some(_)) => Err(ExpressionError::PointerDifference.into()),
            _ => {
                let holds = operators::holds(operator, address(&left)?, address(&right)?);
                self.truth(holds.ok_or_else(Scalar::not_a_number)?)
            }
        }
    }

    fn on_numbers(self, operator: Binary, mut left: Operand, mut right: Operand) -> Result<Value> {
        if self.language == Language::Python {
            return self.python_binary(operator, &left, &right);
        }
        if self.language == Language::OpenCl {
            let as_half = |half: &Operand, other: &Operand| Operand {
                number: Scalar::Half.convert(other.number),
                ..half.clone()
            };
            match (operator, left.scalar, right.scalar) {
                (Binary::ShiftLeft | Binary::ShiftRight, ..) => {
                    right = right.into_shift_count(left.ty.size().max(4))
                }
                // Here `half` is a floating type like the others, and so outranks an integer.
                (_, Scalar::Half, Scalar::Integer { .. }) => right = as_half(&left, &right),
                (_, Scalar::Integer { .. }, Scalar::Half) => left = as_half(&right, &left),
                _ => {}
            }
        }
        let result = arithmetic::binary(operator, &left, &right)?;
        if operators::is_comparison(operator) { self.truth(self.holds(result)?) } else { Ok(result) }
    }

    fn advance(self, pointer: &Value, count: i128) -> Result<Value> {
        let stride = pointee(pointer).map_or(Ok(1), known_size)?;
        let address = self.number(pointer)?.to_integer().wrapping_add(count.wrapping_mul(stride.into()));
        Value::from_number(pointer.ty.clone(), Number::Signed(address))
    }

    fn conditional(self, [condition, then, otherwise]: &[Expression; 3]) -> Result<Value> {
        let condition = self.object(condition)?;
        if is_vector(&condition) {
            return self.vector_select(&condition, &self.object(then)?, &self.object(otherwise)?);
        }
        let (taken, skipped) = if self.holds(condition)? { (then, otherwise) } else { (otherwise, then) };
        let (value, types) = (self.object(taken)?, self.with_types_only(true));
        let other = types.object(skipped)?;
        match (types.operand(&value), types.operand(&other)) {
            (Ok(_), _) if is_vector(&other) => self.widened(&value, &other.ty),
            (Ok(left), Ok(right)) if left.scalar != right.scalar => {
                Value::from_number(arithmetic::common_type(&left, &right).0, self.number(&value)?)
            }
            _ => Ok(value),
        }
    }

    /// The struct or vector whose member is meant: the value, or what it points to.
    pub(super) fn owner(self, mut value: Value) -> Result<Value> {
        value = value.element(0).filter(|_| !is_vector(&value)).unwrap_or(value);
        if pointee(&value).is_some() {
            value = self.dereference(&value)?;
        }
        if !matches!(value.ty.resolved(), TypeKind::Record(_)) && !is_vector(&value) {
            return Err(ExpressionError::NotAStructure.into());
        }
        known_size(&value.ty)?;
        Ok(if self.types_only { Value::unavailable(value.ty) } else { value })
    }

    fn member(self, record: &Expression, name: &str) -> Result<Value> {
        let owner = self.owner(self.object(record)?)?;
        if is_vector(&owner) {
            return self.swizzle(&owner, name);
        }
        let member = self.look(|scope| owner.member_named(name, scope))?;
        member.ok_or_else(|| Error::from(ExpressionError::NoMember { name: name.to_string() }))
    }

    fn index(self, base: &Expression, index: &Expression) -> Result<Value> {
        let (mut base, mut index) = (self.object(base)?, self.object(index)?);
        if let Some(result) = self.overloaded("[]", &[&base, &index])? {
            return Ok(result);
        }
        let is_indexable =
            |value: &Value| matches!(value.ty.resolved(), TypeKind::Array { .. } | TypeKind::Pointer { .. });
        if !is_indexable(&base) && is_indexable(&index) {
            std::mem::swap(&mut base, &mut index);
        }
        if !is_indexable(&base) {
            return Err(ExpressionError::NotSubscriptable { ty: base.ty.to_string() }.into());
        }
        let index = self.integer(&index)?;
        if let TypeKind::Array { element: row, .. } | TypeKind::Pointer { target: row, .. } =
            base.ty.resolved()
            && matches!(row.resolved(), TypeKind::Array { .. })
            && (row.size() == 0 && index != 0)
        {
            return Err(ExpressionError::UnknownRowLength { ty: base.ty.to_string() }.into());
        }
        match u64::try_from(index).ok().and_then(|index| base.element(index)) {
            Some(element) => Ok(element),
            None if pointee(&base).is_none()
                && (base.address().is_none() || is_vector(&base))
                && !self.types_only =>
            {
                Err(ExpressionError::NoSuchElement.into())
            }
            None => self.dereference(&self.advance(&self.decay(base)?, index)?),
        }
    }

    fn repeat(self, first: &Expression, count: &Expression) -> Result<Value> {
        let first = self.object(first)?;
        // The count is part of the type, so it is wanted even where values are not.
        let valued = self.with_types_only(false);
        let count = valued.integer(&valued.object(count)?)?;
        let Some(count) = u64::try_from(count).ok().filter(|&count| count > 0) else {
            return Err(ExpressionError::Repetitions { count: count.to_string() }.into());
        };
        let address = first.address().or(self.types_only.then_some(0));
        let address = address.ok_or(ExpressionError::RepeatOutsideMemory)?;
        Ok(Value::at(first.ty.array(count), address))
    }

    pub(super) fn cast(self, ty: &Type, value: Value) -> Result<Value> {
        let base = |base| self.look(|scope| value.as_base(base, scope));
        let invalid = || Error::from(ExpressionError::InvalidCast);
        match (ty.resolved(), value.ty.resolved()) {
            (TypeKind::Void, _) => Ok(Value::from_bytes(ty.clone(), &[0])),
            (TypeKind::Reference { target, .. }, _) => {
                self.address_as(&base(target)?.unwrap_or(value), ty.clone())
            }
            (TypeKind::Array { is_vector: true, .. }, _) => self.widened(&value, ty),
            _ if is_vector(&value) => Err(invalid()),
            (TypeKind::Pointer { target, space }, TypeKind::Pointer { .. }) => {
                let address = if self.types_only {
                    0
                } else {
                    self.look(|scope| converted_pointer(&value, target, *space, scope))?
                };
                Value::from_number(ty.clone(), Number::Unsigned(address.into()))
            }
            _ if Scalar::of(ty).is_some() => {
                let value = self.decay(value)?;
                Scalar::of(&value.ty).ok_or_else(invalid)?;
                Value::from_number(ty.clone(), self.number(&value)?)
            }
            // As in GDB, one aggregate can be seen as another that is in the same bytes.
            _ => match base(ty)? {
                Some(base) => Ok(base),
                None if value.address().is_some() || value.ty.size() == ty.size() => {
                    Ok(value.part(ty.clone(), 0))
                }
                None => Err(invalid()),
            },
        }
    }
}

/// A pointer to a class becomes one to its base, or the reverse, which may move it.
fn converted_pointer(pointer: &Value, target: &Type, space: AddressSpace, scope: &Scope) -> Result<u64> {
    let raw = pointer.number(scope)?.to_integer() as u64;
    let Some(source) = pointee(pointer).filter(|_| raw != 0 && space == AddressSpace::Generic) else {
        return Ok(raw);
    };
    let address = pointer.target_address(scope)?;
    let base_in = |derived: &Type, base| {
        Ok::<_, Error>(
            Value::at(derived.clone(), address).as_base(base, scope)?.and_then(|base| base.address()),
        )
    };
    Ok(match base_in(source, target)? {
        Some(base) => base,
        None => {
            base_in(target, source)?.map_or(address, |base| address.wrapping_sub(base.wrapping_sub(address)))
        }
    })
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
            Err(ExpressionError::IncompleteType { ty: ty.to_string() }.into())
        }
        _ => Ok(ty.size()),
    }
}
