//! Assignment, and the conversions and initialisers that give a value another type.

use debuginfo::{Encoding, Type, TypeKind};

use super::{Binary, Evaluator, Expression, vectors};
use crate::value::{Change, MAX_BYTES, Number, Scalar, builtin};
use crate::{Error, ExpressionError, Result, Value};

/// Whether a value of one type is one of the other too, whatever their qualifiers and typedefs.
pub(super) fn is_same_type(one: &Type, other: &Type) -> bool {
    use TypeKind::*;
    match (one.resolved(), other.resolved()) {
        (Void, Void) => true,
        (Base { .. }, Base { .. }) => Scalar::of(one) == Scalar::of(other),
        (Pointer { target: a, .. }, Pointer { target: b, .. })
        | (Reference { target: a, .. }, Reference { target: b, .. }) => is_same_type(a, b),
        (Array { element: a, count: m, .. }, Array { element: b, count: n, .. }) => {
            m == n && is_same_type(a, b)
        }
        (Record(a), Record(b)) => a.is(b),
        (Enum(a), Enum(b)) => a.name == b.name && a.enumerators == b.enumerators,
        (Function { .. }, Function { .. }) | (Opaque { .. }, Opaque { .. }) => {
            one.to_string() == other.to_string()
        }
        _ => false,
    }
}

fn limited(ty: &Type) -> Result<&Type> {
    if ty.size() > MAX_BYTES {
        Err(ExpressionError::TooLargeToAssign { limit: MAX_BYTES }.into())
    } else {
        Ok(ty)
    }
}

impl Evaluator<'_> {
    pub(super) fn assign(
        self,
        operator: Option<Binary>,
        target: &Expression,
        source: &Expression,
    ) -> Result<Value> {
        if let (None, Expression::Convenience(name)) = (operator, target)
            && self.look(|scope| scope.machine_value(name)).is_none()
        {
            // It takes the value's type.
            let value = self.object(source)?;
            if self.assigns()? {
                let kept = self.look(|scope| value.detached(scope))?;
                self.apply(vec![Change::Convenience(name.clone(), kept)])?;
            }
            return Ok(value);
        }
        let target = self.object(target)?;
        let value = match operator {
            Some(operator) => {
                let source = self.object(source)?;
                if let Some(result) =
                    self.overloaded(&format!("{}=", operator.sign()), &[&target, &source])?
                {
                    return Ok(result);
                }
                self.converted(self.operate(operator, target.clone(), source)?, &target.ty)
            }
            None => self.initial(&target.ty, source),
        };
        self.store(&target, &value?)
    }

    /// `++` and `--`.
    pub(super) fn increment(self, operator: Binary, is_prefix: bool, target: &Expression) -> Result<Value> {
        let target = self.object(target)?;
        let old = if self.types_only { target.clone() } else { self.look(|scope| target.detached(scope))? };
        let one = Value::from_number(builtin::integer(4, true), Number::Signed(1))?;
        // C++ tells the postfix operator from the prefix one by an `int` parameter.
        let operands = &[&target, &one][..if is_prefix { 1 } else { 2 }];
        if let Some(result) = self.overloaded(&operator.sign().repeat(2), operands)? {
            return Ok(result);
        }
        let new =
            self.store(&target, &self.converted(self.operate(operator, old.clone(), one)?, &target.ty)?)?;
        Ok(if is_prefix { new } else { old })
    }

    /// Gives `target` a value of its own type.
    pub(super) fn store(self, target: &Value, value: &Value) -> Result<Value> {
        if !self.assigns()? {
            return Ok(target.clone());
        }
        let mut changes = Vec::new();
        let stored = self.look(|scope| {
            let contents: Vec<_> = value.known_bytes(scope)?.into_iter().map(Some).collect();
            target.store(&contents, scope, &mut changes)?;
            target.fitted(contents, scope)
        })?;
        self.apply(changes).map(|()| stored)
    }

    /// What a variable of type `ty` would hold if `source` initialised it.
    pub(super) fn initial(self, ty: &Type, source: &Expression) -> Result<Value> {
        match source {
            Expression::List(None, items) => self.aggregate(ty, items),
            _ => self.converted(self.object(source)?, ty),
        }
    }

    /// As in an assignment. Unlike a cast, it never takes one type's bytes for another's.
    pub(super) fn converted(self, value: Value, ty: &Type) -> Result<Value> {
        let is_character = |ty: &Type| {
            matches!(
                ty.resolved(),
                TypeKind::Base { encoding: Encoding::SignedChar | Encoding::UnsignedChar, .. }
            )
        };
        match (ty.resolved(), value.ty.resolved()) {
            _ if Scalar::of(ty).is_some() => self.cast(ty, value),
            (TypeKind::Array { is_vector: true, .. }, _) => self.widened(&value, ty),
            _ if is_same_type(ty, &value.ty) => Ok(value.part(ty.clone(), 0)),
            (TypeKind::Array { element, count, .. }, TypeKind::Array { element: own, count: length, .. })
                if is_character(element) && is_character(own) && length <= count =>
            {
                self.look(|scope| Value::joined(ty.clone(), &[value], scope))
            }
            _ => self.look(|scope| value.as_base(ty, scope))?.ok_or_else(|| {
                Error::from(ExpressionError::Inconvertible { from: value.ty.to_string(), ty: ty.to_string() })
            }),
        }
    }

    /// `{1, 2, 3}` with no type to go by is an array of its first item's.
    pub(super) fn array_literal(self, items: &[Expression]) -> Result<Value> {
        let first = items.first().ok_or(ExpressionError::UntypedList)?;
        let mut values = vec![self.object(first)?];
        let ty = values[0].ty.array(items.len() as u64);
        for item in &items[1..] {
            values.push(self.initial(&values[0].ty, item)?);
        }
        if self.types_only {
            Ok(Value::unavailable(ty))
        } else {
            self.look(|scope| Value::joined(limited(&ty)?.clone(), &values, scope))
        }
    }

    /// Elements or members in order. As in C, those that are left out are zero.
    pub(super) fn aggregate(self, ty: &Type, items: &[Expression]) -> Result<Value> {
        if vectors::shape(ty).is_some() && !items.is_empty() {
            return self.vector_literal(
                ty,
                &items.iter().map(|item| self.object(item)).collect::<Result<Vec<_>>>()?,
            );
        }
        // It is built at address 0, so that each change's address is an offset.
        let (whole, mut bytes) = (Value::at(ty.clone(), 0), vec![0; limited(ty)?.size() as usize]);
        for (index, item) in items.iter().enumerate() {
            let so_far = whole.holding(bytes.iter().copied().map(Some).collect());
            let part = match ty.resolved() {
                _ if Scalar::of(ty).is_some() => Some(so_far).filter(|_| index == 0),
                TypeKind::Array { count, .. } => so_far.element(index as u64).filter(|_| *count > 0),
                TypeKind::Record(record) => {
                    let member =
                        record.members()?.get(index).filter(|_| index == 0 || record.keyword != "union");
                    member.map(|member| self.look(|scope| so_far.member(member, scope))).transpose()?
                }
                _ => None,
            };
            let part =
                part.ok_or_else(|| Error::from(ExpressionError::TooManyInitializers { ty: ty.to_string() }))?;
            let (value, mut changes) = (self.initial(&part.ty, item)?, Vec::new());
            if !self.types_only {
                self.look(|scope| part.store(&value.contents(scope)?, scope, &mut changes))?;
            }
            for change in changes {
                if let Change::Memory(offset, new) = change {
                    bytes.iter_mut().skip(offset as usize).zip(new).for_each(|(byte, new)| *byte = new);
                }
            }
        }
        Ok(Value::from_bytes(ty.clone(), &bytes))
    }
}
