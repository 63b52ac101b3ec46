//! What has to change so that a value has new contents.

use std::sync::Arc;

use debuginfo::{Name, Target};

use super::{Scalar, Value, optimized_out};
use crate::scope::Scope;
use crate::{ExpressionError, Result};

/// Where a value came from, if not from its address.
#[derive(Debug, Clone, Default)]
pub(crate) enum Origin {
    #[default]
    Nowhere,
    /// It is in the history, which doesn't change.
    Frozen,
    Register(Name),
    Convenience(String),
    Part(Arc<Value>, u64),
    BitField {
        unit: Arc<Value>,
        shift: u64,
        width: u64,
    },
    /// One after the other, as a swizzle's components are.
    Pieces(Vec<Value>),
}

pub(crate) enum Change {
    Memory(u64, Vec<u8>),
    Register(Name, u64),
    Convenience(String, Value),
    Free(engine::Address, engine::Origin),
}

impl Value {
    pub(crate) fn with_origin(self, origin: Origin) -> Value {
        Value { origin, ..self }
    }

    /// Whether it stands for a place that could be assigned to.
    pub(crate) fn is_lvalue(&self) -> bool {
        match self.origin {
            Origin::Nowhere => self.address.is_some(),
            Origin::Frozen => false,
            _ => true,
        }
    }

    /// The value as it is once it has been given these contents.
    pub(crate) fn holding(&self, contents: Vec<Option<u8>>) -> Value {
        Value { bytes: Some(contents), ..self.clone() }
    }

    /// Adds the changes that store `new`. A byte that is `None` stays as it is.
    pub(crate) fn store(&self, new: &[Option<u8>], scope: &Scope, changes: &mut Vec<Change>) -> Result<()> {
        if new.iter().all(Option::is_none) {
            return Ok(());
        }
        match (&self.origin, self.address) {
            (Origin::Frozen, _) => {
                return Err(ExpressionError::NotModifiable.into());
            }
            (_, Some(mut address)) => {
                for run in new.chunk_by(|a, b| a.is_some() == b.is_some()) {
                    let bytes: Option<Vec<u8>> = run.iter().copied().collect();
                    changes.extend(bytes.map(|bytes| Change::Memory(address, bytes)));
                    address = address.wrapping_add(run.len() as u64);
                }
            }
            (Origin::Nowhere, _) if self.is_unavailable() => return Err(optimized_out()),
            (Origin::Nowhere, _) => return Err(ExpressionError::NotAnLvalue.into()),
            (Origin::Register(name), _) => {
                let pending = changes.iter().rev().find_map(|change| match change {
                    Change::Register(changed, bits) if changed == name => Some(*bits),
                    _ => None,
                });
                let mut bytes = pending.or(scope.register(name)).ok_or_else(optimized_out)?.to_le_bytes();
                bytes.iter_mut().zip(new).for_each(|(byte, new)| *byte = new.unwrap_or(*byte));
                let mut bits = u64::from_le_bytes(bytes);
                // Compilers rely on a narrow integer filling its register.
                if let Some(scalar @ (Scalar::Integer { .. } | Scalar::Bool)) = Scalar::of(&self.ty) {
                    bits = scalar.decode(bits.into()).to_integer() as u64;
                }
                changes.extend(scope.holders(name)?.into_iter().map(|name| Change::Register(name, bits)));
            }
            (Origin::Convenience(name), _) => {
                let mut whole = self.clone();
                if let Some(Change::Convenience(_, pending)) =
                    changes.pop_if(|last| matches!(last, Change::Convenience(own, _) if own == name))
                {
                    whole = pending;
                }
                let bytes = whole.bytes.iter_mut().flatten();
                bytes.zip(new).for_each(|(byte, new)| *byte = new.or(*byte));
                changes.push(Change::Convenience(name.clone(), whole));
            }
            (Origin::Part(whole, offset), _) => {
                if offset.saturating_add(new.len() as u64) > whole.ty.size() {
                    return Err(ExpressionError::OutsideVariable.into());
                }
                whole.store(&[&vec![None; *offset as usize], new].concat(), scope, changes)?;
            }
            (Origin::BitField { unit, shift, width }, _) => {
                let field = self.holding(new.to_vec()).bits(scope)?.ok_or_else(optimized_out)?;
                let mask = ((1u128 << width) - 1) << shift;
                let bits = unit.bits(scope)?.ok_or_else(optimized_out)? & !mask | field << shift & mask;
                unit.store(&bits.to_le_bytes().map(Some)[..unit.ty.size() as usize], scope, changes)?;
            }
            (Origin::Pieces(pieces), _) => {
                let mut rest = new;
                for piece in pieces {
                    let (own, others) = rest.split_at(rest.len().min(piece.ty.size() as usize));
                    piece.store(own, scope, changes)?;
                    rest = others;
                }
            }
        }
        Ok(())
    }

    /// `contents` without the bits that a bit field has no room for.
    pub(crate) fn fitted(&self, contents: Vec<Option<u8>>, scope: &Scope) -> Result<Value> {
        let value = self.holding(contents);
        let (Origin::BitField { width, .. }, Some(bits)) = (&self.origin, value.bits(scope)?) else {
            return Ok(value);
        };
        let is_signed = matches!(Scalar::of(&self.ty), Some(Scalar::Integer { is_signed: true, .. }));
        Value::from_number(value.ty, super::scalar::extend(bits, *width, is_signed))
    }
}
