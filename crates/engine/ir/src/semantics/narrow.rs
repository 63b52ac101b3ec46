//! Halves, bfloat16 and 8-bit floats, rounded to nearest, in forms that vectorise.
//!
//! Arithmetic is done on singles. They have more than twice the digits, so rounding a sum or a product
//! twice changes nothing. A fused result is first rounded to odd.

use super::float::canonical;
use super::rounding::{directed_single, odd_sum};
use crate::operation::{ByteFloat, FloatOp, Format, Rounding};
use crate::simd::{Isa, Routine};

const SIGN: u32 = 1 << 31;

/// A finite value of a format with so many bits of exponent and of fraction.
#[inline(always)]
pub fn widened(bits: u32, exponent: u32, fraction: u32) -> f32 {
    let (width, least_normal) = (exponent + fraction, (129 - (1 << (exponent - 1))) << 23);
    let size = (bits & ((1 << width) - 1)) << (23 - fraction);
    // A subnormal is the normal number with its fraction, less the implicit one.
    let subnormal = f32::from_bits(size.wrapping_add(least_normal)) - f32::from_bits(least_normal);
    let size = if size < 1 << 23 { subnormal.to_bits() } else { size.wrapping_add(least_normal - (1 << 23)) };
    f32::from_bits(size | bits << (31 - width) & SIGN)
}

/// Rounds to such a format. What is too large becomes `largest`.
#[inline(always)]
pub fn narrowed(value: f32, exponent: u32, fraction: u32, largest: u32) -> u32 {
    let (width, least_normal) = (exponent + fraction, (129 - (1 << (exponent - 1))) << 23);
    let (size, dropped) = (value.to_bits() & !SIGN, 23 - fraction);
    let half_up = (1 << (dropped - 1)) - 1 + (size >> dropped & 1);
    let normal = size.wrapping_add(half_up).wrapping_sub(least_normal - (1 << 23)) >> dropped;
    // This number's last place is the format's smallest, so the addition does the rounding.
    let shifter = least_normal + (dropped << 23);
    let subnormal = (f32::from_bits(size) + f32::from_bits(shifter)).to_bits().wrapping_sub(shifter);
    let size = if size < least_normal { subnormal } else { normal.min(largest) };
    if value.is_nan() { (1 << width) - 1 } else { size | (value.to_bits() & SIGN) >> (31 - width) }
}

#[inline(always)]
pub fn from_half(bits: u32) -> f32 {
    let all_ones = if bits & 0x7c00 == 0x7c00 { 0x7f80_0000 } else { 0 };
    f32::from_bits(widened(bits, 5, 10).to_bits() | all_ones)
}

#[inline(always)]
pub fn to_half(value: f32) -> u32 {
    narrowed(value, 5, 10, 0x7c00)
}

#[inline(always)]
pub fn from_brain(bits: u32) -> f32 {
    f32::from_bits(bits << 16)
}

#[inline(always)]
fn to_brain(value: f32) -> u32 {
    let bits = value.to_bits();
    if value.is_nan() { 0x7fff } else { bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16 }
}

#[inline(always)]
fn from_byte(bits: u32, format: ByteFloat) -> f32 {
    match format {
        ByteFloat::E5M2 => from_half(bits << 8),
        ByteFloat::E4M3 if bits & 0x7f == 0x7f => f32::NAN,
        ByteFloat::E4M3 => widened(bits, 4, 3),
    }
}

#[inline(always)]
fn not_negative(value: f32, is_wanted: bool) -> f32 {
    if is_wanted & value.is_sign_negative() & !value.is_nan() { 0.0 } else { value }
}

pub fn single_to_byte(format: ByteFloat, positive: bool, isa: Isa) -> Routine {
    let (exponent, fraction, largest) = if format == ByteFloat::E4M3 { (4, 3, 0x7e) } else { (5, 2, 0x7b) };
    vector!(isa, |a: f32| narrowed(not_negative(a, positive), exponent, fraction, largest))
}

pub fn byte_to_half(format: ByteFloat, positive: bool, isa: Isa) -> Routine {
    vector!(isa, |a: u32| to_half(not_negative(from_byte(a, format), positive)))
}

/// Between a single and a narrower format, if this pair has a quick form. No other mode may be set.
pub fn conversion(to: Format, from: Format, rounding: Rounding, isa: Isa) -> Option<Routine> {
    Some(match (to, from, rounding) {
        (Format::Single, Format::Half, _) => vector!(isa, |a: u32| canonical(from_half(a))),
        (Format::Single, Format::Brain, _) => vector!(isa, |a: u32| canonical(from_brain(a))),
        (Format::Half, Format::Single, Rounding::NearestEven) => vector!(isa, |a: f32| to_half(a)),
        (Format::Brain, Format::Single, Rounding::NearestEven) => vector!(isa, |a: f32| to_brain(a)),
        (Format::Tensor, Format::Single, Rounding::NearestAway) => vector!(isa, |a: f32| {
            (if a.is_nan() { !SIGN } else { a.to_bits().wrapping_add(0x1000) }) & !0x1fff
        }),
        _ => return None,
    })
}

/// The product of two halves is an exact single, so only the sum needs rounding to odd.
#[inline(always)]
fn fused_halves(a: f32, b: f32, c: f32) -> f32 {
    let (product, sum) = (a * b, a * b + c);
    let c_part = sum - product;
    let error = (product - (sum - c_part)) + (c - c_part);
    to_odd(sum, error.abs() > 0.0, error.is_sign_negative() != sum.is_sign_negative())
}

#[inline(always)]
fn fused_brains(a: f32, b: f32, c: f32) -> f32 {
    let sum = odd_sum(f64::from(a) * f64::from(b), c.into(), Rounding::NearestEven);
    let cut = directed_single(sum, Rounding::TowardZero);
    to_odd(cut, f64::from(cut).abs() < sum.abs(), false)
}

#[inline(always)]
fn to_odd(rounded: f32, inexact: bool, too_large: bool) -> f32 {
    f32::from_bits(rounded.to_bits().wrapping_sub(u32::from(inexact & too_large)) | u32::from(inexact))
}

/// The lesser of two 16-bit floats, or with `flip` all ones the greater. They order as integers do
/// once the sizes of the negative ones are inverted.
#[inline(always)]
fn extreme(a: u32, b: u32, flip: u32, infinity: u32, keep_nan: bool) -> u32 {
    let rank = |bits: u32| (bits << 16 ^ (bits >> 15 & 1).wrapping_neg() >> 1 ^ flip).cast_signed();
    let (a_is_nan, b_is_nan) = (a & 0x7fff > infinity, b & 0x7fff > infinity);
    let chosen = if b_is_nan | !a_is_nan & (rank(a) < rank(b)) { a } else { b };
    if a_is_nan & b_is_nan | keep_nan & (a_is_nan | b_is_nan) { 0x7fff } else { chosen & 0xffff }
}

/// An operation on halves or bfloat16 with no modes, if it has a quick form.
pub fn arithmetic(op: FloatOp, format: Format, isa: Isa) -> Option<Routine> {
    let infinity = format.infinity() as u32;
    macro_rules! either {
        (|$($x:ident),*| $half:expr, $brain:expr) => {
            if format == Format::Half {
                vector!(isa, |$($x: u32),*| { $(let $x = from_half($x);)* to_half($half) })
            } else {
                vector!(isa, |$($x: u32),*| { $(let $x = from_brain($x);)* to_brain($brain) })
            }
        };
    }
    Some(match op {
        FloatOp::Add | FloatOp::Sub => {
            let sign = if op == FloatOp::Sub { -1.0 } else { 1.0 };
            either!(|a, b| a + sign * b, a + sign * b)
        }
        FloatOp::Mul => either!(|a, b| a * b, a * b),
        FloatOp::MulAdd => either!(|a, b, c| fused_halves(a, b, c), fused_brains(a, b, c)),
        FloatOp::Abs | FloatOp::Neg => {
            let (kept, flipped) = if op == FloatOp::Abs { (0x7fff, 0) } else { (0xffff, 0x8000) };
            vector!(isa, |a: u32| if a & 0x7fff > infinity { 0x7fff } else { a & kept ^ flipped })
        }
        FloatOp::Min { keep_nan } | FloatOp::Max { keep_nan } => {
            let flip = u32::from(matches!(op, FloatOp::Max { .. })).wrapping_neg();
            vector!(isa, |a: u32, b: u32| extreme(a, b, flip, infinity, keep_nan))
        }
        _ => return None,
    })
}
