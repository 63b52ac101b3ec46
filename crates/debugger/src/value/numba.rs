//! Numba's types. Its arrays and tuples are structs in DWARF, and are known by their names.

use debuginfo::{Encoding, Member, Placement, Record, Type, TypeKind};

use super::{Number, Scalar, Value};
use crate::scope::Scope;
use crate::{Error, ExpressionError, Result};

/// NumPy's limit.
const MAX_AXES: usize = 64;

pub fn boolean() -> Type {
    Type::base("boolean", Encoding::Bool, 1)
}

pub fn int64() -> Type {
    Type::base("int64", Encoding::Signed, 8)
}

/// Numba's type for the result of arithmetic that C would do in this type.
pub fn widened(scalar: Scalar) -> Type {
    match scalar {
        Scalar::Integer { size: 8.., is_signed: false } => Type::base("uint64", Encoding::Unsigned, 8),
        Scalar::Integer { .. } | Scalar::Bool => int64(),
        Scalar::Half | Scalar::BrainHalf | Scalar::Single => Type::base("float32", Encoding::Float, 4),
        Scalar::Double => Type::base("float64", Encoding::Float, 8),
    }
}

pub fn integer(number: i64) -> Value {
    Value::from_bytes(int64(), &number.to_le_bytes())
}

/// Python's spelling of a scalar, given C's, if its type is one of Numba's.
pub fn respelled(ty: &Type, text: &str) -> Option<String> {
    let TypeKind::Base { name, encoding, .. } = ty.kind() else { return None };
    match (name.as_str(), encoding) {
        ("boolean", Encoding::Bool) => Some(if text == "0" { "False" } else { "True" }.to_owned()),
        ("float16" | "float32" | "float64", Encoding::Float) if text.parse::<i128>().is_ok() => {
            Some(format!("{text}.0"))
        }
        _ => None,
    }
}

/// The struct, if its name starts so. No name in C++ starts as these do.
fn named<'a>(ty: &'a Type, start: &str) -> Option<&'a Record> {
    let TypeKind::Record(record) = ty.resolved() else { return None };
    record.name.as_ref()?.starts_with(start).then_some(record)
}

pub fn is_array(ty: &Type) -> bool {
    named(ty, "array(").is_some()
}

fn packed(name: &str, fields: &[(String, Value)], scope: &Scope) -> Result<Value> {
    let mut size = 0;
    let member = |(name, value): &(String, Value)| {
        size += value.ty.size();
        let placement = Placement::Offset(size - value.ty.size());
        Member { name: Some(name.clone()), ty: value.ty.clone(), is_base: false, placement }
    };
    let members = fields.iter().map(member).collect();
    let values: Vec<Value> = fields.iter().map(|(_, value)| value.clone()).collect();
    Value::joined(TypeKind::Record(Record::new(name, size, members)).into(), &values, scope)
}

pub fn tuple(items: Vec<Value>, scope: &Scope) -> Result<Value> {
    let types: Vec<String> = items.iter().map(|item| item.ty.to_string()).collect();
    let fields: Vec<_> = items.into_iter().enumerate().map(|(index, it)| (index.to_string(), it)).collect();
    packed(&format!("tuple[{}]", types.join(", ")), &fields, scope)
}

/// `None` if it is no tuple.
pub fn items(value: &Value, scope: &Scope) -> Result<Option<Vec<Value>>> {
    let Some(record) = named(&value.ty, "tuple[") else { return Ok(None) };
    record.members()?.iter().map(|member| value.member(member, scope)).collect::<Result<_>>().map(Some)
}

#[derive(Debug, Clone, Copy)]
pub struct Axis {
    pub length: i64,
    /// In bytes.
    pub stride: i64,
}

/// Where an array's elements are.
#[derive(Debug, Clone)]
pub struct Array {
    pub element: Type,
    /// The generic address of the first.
    pub data: u64,
    pub axes: Vec<Axis>,
}

impl Array {
    /// `None` if it is no array. With `types_only` nothing is read, and each axis has one element.
    pub fn of(value: &Value, types_only: bool, scope: &Scope) -> Result<Option<Array>> {
        if !is_array(&value.ty) {
            return Ok(None);
        }
        let malformed = || Error::from(ExpressionError::NotANumbaArray { ty: value.ty.to_string() });
        let field = |name| value.member_named(name, scope)?.ok_or_else(malformed);
        let numbers = |name| {
            let items = items(&field(name)?, scope)?.filter(|items| items.len() <= MAX_AXES);
            let number =
                |item: &Value| Ok(if types_only { 1 } else { item.number(scope)?.to_integer() as i64 });
            items.ok_or_else(malformed)?.iter().map(number).collect::<Result<Vec<i64>>>()
        };
        let pointer = field("data")?;
        let TypeKind::Pointer { target, .. } = pointer.ty.resolved() else { return Err(malformed()) };
        let axes = numbers("shape")?.into_iter().zip(numbers("strides")?);
        Ok(Some(Array {
            element: target.clone(),
            data: if types_only { 0 } else { pointer.target_address(scope)? },
            axes: axes.map(|(length, stride)| Axis { length, stride }).collect(),
        }))
    }

    /// Makes one index along an axis the first.
    pub fn skip(&mut self, axis: usize, count: i64) {
        self.data = self.data.wrapping_add_signed(count.wrapping_mul(self.axes[axis].stride));
    }

    /// What is at an index along an axis, which it then lacks.
    pub fn at(&self, axis: usize, index: i64) -> Array {
        let mut part = self.clone();
        part.skip(axis, index);
        part.axes.remove(axis);
        part
    }

    /// With no axis left, that is the element.
    pub fn into_value(self, scope: &Scope) -> Result<Value> {
        if self.axes.is_empty() {
            return Ok(Value::at(self.element, self.data));
        }
        let numbers = |of: fn(&Axis) -> i64| tuple(self.axes.iter().map(of).map(integer).collect(), scope);
        let fields = [
            ("data", Value::from_number(self.element.pointer(), Number::Unsigned(self.data.into()))?),
            ("itemsize", integer(self.element.size() as i64)),
            ("shape", numbers(|axis| axis.length)?),
            ("strides", numbers(|axis| axis.stride)?),
        ];
        let name = format!("array({}, {}d, A)", self.element, self.axes.len());
        packed(&name, &fields.map(|(name, value)| (name.to_owned(), value)), scope)
    }
}
