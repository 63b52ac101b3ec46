//! Typed values, in device memory or out of it.

pub(crate) mod builtin;
mod definition;
mod notation;
pub(crate) mod numba;
mod scalar;
mod store;
mod text;

use std::borrow::Cow;
use std::sync::Arc;

use debuginfo::{Member, Placement, Storage, Target, Type, TypeKind};
pub use definition::definition;
pub use notation::Format;
pub(crate) use scalar::{Number, Scalar};
pub(crate) use store::{Change, Origin};
pub use text::{Detail, Style};
pub(crate) use text::{describe, string_at};

use crate::scope::Scope;
use crate::{Error, ExpressionError, Result};

/// The most that is read for one value.
pub(crate) const MAX_BYTES: u64 = 1 << 20;
/// How many bases and anonymous members a search visits. Malformed DWARF can make them endless.
const MAX_SUBOBJECTS: usize = 10_000;

#[derive(Debug, Clone)]
pub struct Value {
    pub ty: Type,
    /// Generic.
    address: Option<u64>,
    /// `None` until it is read from `address`. A byte that is `None`, or past the end, is unavailable.
    bytes: Option<Vec<Option<u8>>>,
    origin: Origin,
}

impl Value {
    pub(crate) fn at(ty: Type, address: u64) -> Value {
        Value { ty, address: Some(address), bytes: None, origin: Origin::Nowhere }
    }

    pub(crate) fn unavailable(ty: Type) -> Value {
        Value::from_bytes(ty, &[])
    }

    pub(crate) fn from_bytes(ty: Type, bytes: &[u8]) -> Value {
        let bytes = bytes.iter().take(ty.size() as usize).copied().map(Some).collect();
        Value { ty, address: None, bytes: Some(bytes), origin: Origin::Nowhere }
    }

    pub(crate) fn from_number(ty: Type, number: Number) -> Result<Value> {
        let bits = Scalar::required(&ty)?.encode(number);
        Ok(Value::from_bytes(ty, &bits.to_le_bytes()))
    }

    pub(crate) fn from_bool(value: bool) -> Value {
        Value::from_bytes(builtin::bool(), &[value.into()])
    }

    pub(crate) fn stored(ty: Type, storage: Storage, scope: &Scope) -> Value {
        match storage {
            Storage::Memory(address) => Value::at(ty, address),
            Storage::Register(name) => match scope.register(&name) {
                Some(bits) => Value::from_bytes(ty, &bits.to_le_bytes()).with_origin(Origin::Register(name)),
                None => Value::unavailable(ty),
            },
            Storage::Constant(bytes) => Value::from_bytes(ty, &bytes),
            Storage::Missing => Value::unavailable(ty),
            Storage::Pieces(pieces) => {
                let (mut bytes, mut parts) = (Vec::new(), Vec::new());
                for (size, storage) in pieces {
                    let end = (bytes.len() as u64).saturating_add(size).min(ty.size()).min(MAX_BYTES);
                    let piece =
                        Value::stored(builtin::char().array(end - bytes.len() as u64), storage, scope);
                    bytes.extend(piece.contents(scope).iter().flat_map(|contents| contents.iter()));
                    bytes.resize(end as usize, None);
                    parts.push(piece);
                }
                Value { ty, address: None, bytes: Some(bytes), origin: Origin::Pieces(parts) }
            }
        }
    }

    /// Where it is in device memory, as a generic address.
    pub fn address(&self) -> Option<u64> {
        self.address
    }

    pub(crate) fn required_address(&self) -> Result<u64> {
        self.address.ok_or_else(|| match self.is_unavailable() {
            true => optimized_out(),
            false => Error::from(ExpressionError::NoAddress),
        })
    }

    /// Whether two values that have been read have the same bytes.
    pub(crate) fn is_like(&self, other: &Value) -> bool {
        self.bytes == other.bytes
    }

    /// Whether no part of it is known.
    pub fn is_unavailable(&self) -> bool {
        let has_contents = self.ty.size() > 0 && !matches!(self.ty.resolved(), TypeKind::Function { .. });
        has_contents && self.bytes.as_ref().is_some_and(|bytes| bytes.iter().all(Option::is_none))
    }

    pub(crate) fn contents(&self, scope: &Scope) -> Result<Cow<'_, [Option<u8>]>> {
        let size = self.ty.size();
        match (&self.bytes, self.address) {
            (Some(bytes), _) => Ok(Cow::Borrowed(bytes)),
            (None, Some(_)) if size > MAX_BYTES => {
                Err(ExpressionError::TooLargeToShow { size, limit: MAX_BYTES }.into())
            }
            (None, Some(address)) if size > 0 && !matches!(self.ty.resolved(), TypeKind::Function { .. }) => {
                let mut bytes = vec![0; size as usize];
                scope.read_memory(address, &mut bytes)?;
                Ok(bytes.into_iter().map(Some).collect())
            }
            _ => Ok(Cow::Borrowed(&[])),
        }
    }

    /// A copy that keeps what memory holds now.
    pub(crate) fn loaded(&self, scope: &Scope) -> Result<Value> {
        Ok(self.holding(self.contents(scope)?.into_owned()))
    }

    /// Its bytes, all of which must be available.
    pub(crate) fn known_bytes(&self, scope: &Scope) -> Result<Vec<u8>> {
        let bytes: Option<Vec<u8>> = self.contents(scope)?.iter().copied().collect();
        bytes.filter(|bytes| bytes.len() as u64 >= self.ty.size()).ok_or_else(optimized_out)
    }

    /// These values one after the other, then zeros.
    pub(crate) fn joined(ty: Type, parts: &[Value], scope: &Scope) -> Result<Value> {
        let mut bytes = Vec::new();
        for part in parts {
            let end = bytes.len() + part.ty.size().min(MAX_BYTES) as usize;
            bytes.extend(part.contents(scope)?.iter());
            bytes.resize(end, None);
        }
        bytes.resize(ty.size().min(MAX_BYTES) as usize, Some(0));
        Ok(Value { ty, address: None, bytes: Some(bytes), origin: Origin::Nowhere })
    }

    /// A copy that is no longer anywhere in memory.
    pub(crate) fn detached(&self, scope: &Scope) -> Result<Value> {
        Ok(Value { address: None, origin: Origin::Nowhere, ..self.loaded(scope)? })
    }

    /// The bits of a value of at most 16 bytes; `None` if any is unavailable.
    fn bits(&self, scope: &Scope) -> Result<Option<u128>> {
        let contents = self.contents(scope)?;
        let bytes = contents.get(..self.ty.size().min(16) as usize);
        Ok(bytes.and_then(|bytes| {
            bytes.iter().rev().try_fold(0, |bits, &byte| Some(bits << 8 | u128::from(byte?)))
        }))
    }

    pub(crate) fn number(&self, scope: &Scope) -> Result<Number> {
        Ok(Scalar::required(&self.ty)?.decode(self.bits(scope)?.ok_or_else(optimized_out)?))
    }

    /// The generic address that a pointer or reference holds.
    pub(crate) fn target_address(&self, scope: &Scope) -> Result<u64> {
        let address = self.number(scope)?.to_integer() as u64;
        Ok(match self.ty.resolved() {
            TypeKind::Pointer { space, .. } => scope.to_generic(*space, address),
            _ => address,
        })
    }

    /// The bytes from `offset` on, seen as another type.
    pub(crate) fn part(&self, ty: Type, offset: u64) -> Value {
        let address = self.address.map(|address| address.wrapping_add(offset));
        let range = offset as usize..offset.saturating_add(ty.size()) as usize;
        let bytes = self.bytes.as_ref().and_then(|bytes| match bytes.get(range.clone()) {
            Some(part) => Some(part.to_vec()),
            None if address.is_some() => None,
            None => Some(bytes.get(range.start..).unwrap_or_default().to_vec()),
        });
        let origin = match self.origin {
            Origin::Nowhere | Origin::Frozen => self.origin.clone(),
            _ => Origin::Part(Arc::new(self.clone()), offset),
        };
        Value { ty, address, bytes, origin }
    }

    /// An array's element, if the index is in bounds. An array of unknown size has no bounds.
    pub(crate) fn element(&self, index: u64) -> Option<Value> {
        match self.ty.resolved() {
            TypeKind::Array { element, count, .. } if index < *count || *count == 0 => {
                Some(self.part(element.clone(), index.wrapping_mul(element.size())))
            }
            _ => None,
        }
    }

    pub(crate) fn member(&self, member: &Member, scope: &Scope) -> Result<Value> {
        let ty = member.ty.clone();
        Ok(match &member.placement {
            Placement::Offset(offset) => self.part(ty, *offset),
            Placement::BitField { offset, width } => {
                let unit = self.part(builtin::char().array((offset % 8 + width).div_ceil(8)), offset / 8);
                let is_signed = matches!(Scalar::of(&ty), Some(Scalar::Integer { is_signed: true, .. }));
                match unit.bits(scope)? {
                    Some(bits) => {
                        let (shift, width) = (offset % 8, *width);
                        Value::from_number(ty, scalar::extend(bits >> shift, width, is_signed))?
                            .with_origin(Origin::BitField { unit: Arc::new(unit), shift, width })
                    }
                    None => Value::unavailable(ty),
                }
            }
            Placement::Computed(location) => match self.address {
                Some(_) => Value::stored(ty, location.evaluate_from(self.address, scope), scope),
                None => Value::unavailable(ty),
            },
        })
    }

    /// A record's member, which may be in a base or an anonymous member.
    pub(crate) fn member_named(&self, name: &str, scope: &Scope) -> Result<Option<Value>> {
        self.search(scope, |member| member.name.as_deref() == Some(name))
    }

    /// The part of a record that is its base class `base`.
    pub(crate) fn as_base(&self, base: &Type, scope: &Scope) -> Result<Option<Value>> {
        let TypeKind::Record(wanted) = base.resolved() else { return Ok(None) };
        self.search(scope, |member| {
            member.is_base
                && matches!(member.ty.resolved(), TypeKind::Record(found) if found.name == wanted.name)
        })
    }

    /// Breadth first, so that a derived class's member hides its base's.
    fn search(&self, scope: &Scope, wanted: impl Fn(&Member) -> bool) -> Result<Option<Value>> {
        let mut pending = std::collections::VecDeque::from([self.clone()]);
        for _ in 0..MAX_SUBOBJECTS {
            let Some(value) = pending.pop_front() else { return Ok(None) };
            let TypeKind::Record(record) = value.ty.resolved() else { continue };
            if let Some(member) = record.members()?.iter().find(|member| wanted(member)) {
                return value.member(member, scope).map(Some);
            }
            for member in record.members()?.iter().filter(|member| member.name.is_none()) {
                pending.push_back(value.member(member, scope)?);
            }
        }
        Err(ExpressionError::ContainsItself { ty: self.ty.to_string() }.into())
    }
}

fn optimized_out() -> Error {
    Error::from(ExpressionError::OptimizedOut)
}
