//! Numbers, and how each scalar type stores one.

use debuginfo::{Encoding, Type, TypeKind};
use half::{bf16, f16};

use crate::{Error, ExpressionError, Result};

/// Two numbers compare properly only after [`Scalar::convert`] has given them one type.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Number {
    Signed(i128),
    Unsigned(u128),
    Float(f64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scalar {
    Bool,
    /// Enums and pointers too.
    Integer {
        size: u64,
        is_signed: bool,
    },
    Half,
    BrainHalf,
    Single,
    Double,
}

impl Number {
    pub fn is_zero(self) -> bool {
        if let Number::Float(value) = self { value == 0.0 } else { self.to_integer() == 0 }
    }

    pub fn to_integer(self) -> i128 {
        match self {
            Number::Signed(value) => value,
            Number::Unsigned(value) => value as i128,
            Number::Float(value) => value as i128,
        }
    }

    pub fn to_float(self) -> f64 {
        match self {
            Number::Signed(value) => value as f64,
            Number::Unsigned(value) => value as f64,
            Number::Float(value) => value,
        }
    }

    /// Rounded once, which going through a double would not be.
    fn to_single(self) -> f32 {
        match self {
            Number::Signed(value) => value as f32,
            Number::Unsigned(value) => value as f32,
            Number::Float(value) => value as f32,
        }
    }
}

impl Scalar {
    pub fn of(ty: &Type) -> Option<Scalar> {
        Some(match ty.resolved() {
            &TypeKind::Base { encoding, size, .. } => match (encoding, size) {
                (Encoding::Bool, _) => Scalar::Bool,
                (Encoding::Signed | Encoding::SignedChar, _) => Scalar::Integer { size, is_signed: true },
                (Encoding::Unsigned | Encoding::UnsignedChar, _) => {
                    Scalar::Integer { size, is_signed: false }
                }
                (Encoding::BrainFloat, _) => Scalar::BrainHalf,
                (Encoding::Float, 2) => Scalar::Half,
                (Encoding::Float, 4) => Scalar::Single,
                (Encoding::Float, _) => Scalar::Double,
            },
            TypeKind::Enum(definition) if definition.size > 0 => {
                Scalar::Integer { size: definition.size, is_signed: definition.is_signed }
            }
            TypeKind::Pointer { .. } | TypeKind::Reference { .. } => {
                Scalar::Integer { size: 8, is_signed: false }
            }
            // CUDA's headers define these as structs around their bits.
            TypeKind::Record(record) if record.size == 2 => match record.name.as_deref()? {
                "__half" => Scalar::Half,
                "__nv_bfloat16" => Scalar::BrainHalf,
                _ => return None,
            },
            _ => return None,
        })
    }

    pub fn required(ty: &Type) -> Result<Scalar> {
        Scalar::of(ty).ok_or_else(Scalar::not_a_number)
    }

    pub fn not_a_number() -> Error {
        Error::from(ExpressionError::NotANumber)
    }

    pub fn is_float(self) -> bool {
        !matches!(self, Scalar::Bool | Scalar::Integer { .. })
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Scalar::Integer { is_signed: true, .. })
    }

    pub fn size(self) -> u64 {
        match self {
            Scalar::Bool => 1,
            Scalar::Integer { size, .. } => size,
            Scalar::Half | Scalar::BrainHalf => 2,
            Scalar::Single => 4,
            Scalar::Double => 8,
        }
    }

    /// Bits above the type's size are ignored.
    #[inline(always)]
    pub fn decode(self, bits: u128) -> Number {
        match self {
            Scalar::Bool => Number::Unsigned(bits & 0xff),
            Scalar::Integer { size, is_signed } => extend(bits, size * 8, is_signed),
            Scalar::Half => Number::Float(f16::from_bits(bits as u16).to_f64()),
            Scalar::BrainHalf => Number::Float(bf16::from_bits(bits as u16).to_f64()),
            Scalar::Single => Number::Float(f32::from_bits(bits as u32).into()),
            Scalar::Double => Number::Float(f64::from_bits(bits as u64)),
        }
    }

    /// Converts as C does. Where C leaves a float's conversion undefined, it saturates as PTX does.
    #[inline(always)]
    pub fn encode(self, number: Number) -> u128 {
        match (self, number) {
            (Scalar::Bool, _) => u128::from(!number.is_zero()),
            (Scalar::Integer { size, is_signed }, Number::Float(value)) => {
                let spare = 128 - size.max(4) * 8;
                match is_signed {
                    true => (value as i128).clamp(i128::MIN >> spare, i128::MAX >> spare) as u128,
                    false => (value as u128).min(u128::MAX >> spare),
                }
            }
            (Scalar::Integer { .. }, _) => number.to_integer() as u128,
            (Scalar::Half, _) => f16::from_f64(number.to_float()).to_bits().into(),
            (Scalar::BrainHalf, _) => bf16::from_f64(number.to_float()).to_bits().into(),
            (Scalar::Single, _) => number.to_single().to_bits().into(),
            (Scalar::Double, _) => number.to_float().to_bits().into(),
        }
    }

    #[inline(always)]
    pub fn convert(self, number: Number) -> Number {
        self.decode(self.encode(number))
    }
}

/// The number in the lowest `width` bits.
#[inline(always)]
pub(crate) fn extend(bits: u128, width: u64, is_signed: bool) -> Number {
    let spare = 128 - width.min(128) as u32;
    let top = bits.unbounded_shl(spare);
    match is_signed {
        true => Number::Signed((top as i128).unbounded_shr(spare)),
        false => Number::Unsigned(top.unbounded_shr(spare)),
    }
}
