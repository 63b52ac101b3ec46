//! The steps from which AMD's compilers build division and C's functions, and AMD's 8-bit floats.
//! They follow the pseudocode of the ISA manuals, but for two places where hardware is known to differ.

use rustc_apfloat::ieee::{Double, Quad};
use rustc_apfloat::{Float, FloatConvert, Round, Status};

use super::narrow::{narrowed, widened};
use super::rounding::{from_double, odd_sum, to_double};
use crate::operation::{ByteFloat, Format, Primitive, Rounding};
use crate::simd::{Isa, Routine};

/// The first 1201 bits of the fraction of 2/π.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9_836e_4e44_1529,
    0xfc27_57d1_f534_ddc0,
    0xdb62_9599_3c43_9041,
    0xfe51_63ab_debb_c561,
    0xb724_6e3a_424d_d2e0,
    0x0649_2eea_09d1_921c,
    0xfe1d_eb1c_b129_a73e,
    0xe882_35f5_2ebb_4484,
    0xe99c_7026_b45f_7e41,
    0x3991_d639_8353_39f4,
    0x9c84_5f8b_bdf9_283b,
    0x1ff8_97ff_de05_980f,
    0xef2f_118b_5a0a_6d1f,
    0x6d36_7ecf_27cb_09b7,
    0x4f46_3f66_9e5f_ea2d,
    0x7527_bac7_ebe5_f17b,
    0x3d07_39f7_8a52_92ea,
    0x6bfb_5fb1_1f8d_5d08,
    0x5603_3046_fc7b_0000,
];

pub fn routine(primitive: Primitive, format: Format, isa: Isa) -> Routine {
    macro_rules! in_format {
        ($function:expr) => {
            if format == Format::Double {
                scalar!(|a: f64, b: f64, c: f64| $function(format, [a, b, c]))
            } else {
                scalar!(|a: u32, b: u32, c: u32| {
                    let result =
                        $function(format, [a, b, c].map(|bits| to_double(bits.into(), format, false)));
                    from_double(result, format, Rounding::NearestEven) as u32
                })
            }
        };
    }
    match primitive {
        Primitive::Log2 => vector!(isa, |a: u32| log2(a)),
        Primitive::Scale if format == Format::Single => {
            vector!(isa, |a: f32, exponent: i32| scaled_single(a, exponent))
        }
        Primitive::Scale => vector!(isa, |a: f64, exponent: i32| scaled(a, exponent)),
        Primitive::ScaleForDivision => in_format!(|format, operands| for_division(format, operands).0),
        Primitive::ScalesQuotient if format == Format::Double => {
            scalar!(|a: f64, b: f64, c: f64| for_division(format, [a, b, c]).1)
        }
        Primitive::ScalesQuotient => {
            scalar!(|a: f32, b: f32, c: f32| for_division(format, [a, b, c].map(f64::from)).1)
        }
        Primitive::UnscaledMulAdd => in_format!(unscaled_mul_add),
        Primitive::FixQuotient => in_format!(fixed_quotient),
        Primitive::TwoOverPi => scalar!(|angle: f64, part: u32| two_over_pi(angle, part)),
        Primitive::FromByte { byte, one_zero } => vector!(isa, |a: u32| from_byte(a, byte, one_zero)),
        Primitive::ToByte { byte, one_zero } => vector!(isa, |a: f32| to_byte(a, byte, one_zero)),
    }
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The first two products are exact unless the result is 0 or infinite anyway, so it is rounded once.
#[inline(always)]
fn scaled(value: f64, exponent: i32) -> f64 {
    let exponent = exponent.clamp(-2200, 2200);
    let last = exponent.clamp(-1022, 1023);
    let second = (exponent - last).clamp(-1022, 1023);
    value * power_of_two(exponent - last - second) * power_of_two(second) * power_of_two(last)
}

#[inline(always)]
fn scaled_single(value: f32, exponent: i32) -> f32 {
    let power = |exponent: i32| f32::from_bits(((exponent + 127) as u32) << 23);
    let exponent = exponent.clamp(-300, 300);
    let last = exponent.clamp(-126, 127);
    let second = (exponent - last).clamp(-126, 127);
    value * power(exponent - last - second) * power(second) * power(last)
}

/// The bits of √½. A mantissa is brought between that and √2.
pub const LEAST_MANTISSA: u32 = 0x3f35_04f3;
/// A minimax fit there of `log2(1 + f) / f - LOG2_E`, from the highest power down.
pub const LOG2_SERIES: [f32; 10] = [
    -0.112_957_82,
    0.187_817_84,
    -0.190_615_4,
    0.204_297_66,
    -0.239_636_44,
    0.288_585_2,
    -0.360_696_43,
    0.480_897_9,
    -0.721_347_33,
    2.021_528_2e-8,
];

#[inline(always)]
fn log2(bits: u32) -> u32 {
    let exponent = bits.wrapping_sub(LEAST_MANTISSA).cast_signed() >> 23;
    let rest = f32::from_bits(bits.wrapping_sub((exponent << 23).cast_unsigned())) - 1.0;
    let mut sum = LOG2_SERIES[0];
    for &term in &LOG2_SERIES[1..] {
        sum = sum.mul_add(rest, term);
    }
    let result = rest.mul_add(std::f32::consts::LOG2_E, rest * sum) + exponent as f32;
    let infinity = f32::INFINITY.to_bits();
    let special = if bits == infinity { infinity } else { Format::Single.nan() as u32 };
    let result = if bits < infinity { result.to_bits() } else { special };
    if bits & infinity == 0 { f32::NEG_INFINITY.to_bits() } else { result }
}

/// The bias of a single's or a double's exponent, and the power of two by which a division is scaled.
fn bias_and_scale(format: Format) -> (i32, i32) {
    if format == Format::Double { (1023, 128) } else { (127, 64) }
}

/// As the format stores it.
fn exponent(value: f64, format: Format) -> i32 {
    let bias = bias_and_scale(format).0;
    ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023 + bias).clamp(0, 2 * bias + 1)
}

/// Keeps every step of a division clear of the subnormals. Also tells whether the quotient is scaled.
fn for_division(format: Format, [value, divisor, dividend]: [f64; 3]) -> (f64, bool) {
    let (bias, scale) = bias_and_scale(format);
    let (largest_gap, least_dividend) = if format == Format::Double { (768, 53) } else { (96, 23) };
    let (above, below) = (exponent(dividend, format), exponent(divisor, format));
    let (is_huge_divisor, is_tiny_quotient) = (below >= 2 * bias - 1, above - below <= 1 - bias);
    // What the divisor is scaled by, and what the dividend is.
    let (of_divisor, of_dividend) = match () {
        _ if divisor == 0.0 || dividend == 0.0 => return (f64::NAN, true),
        _ if above - below >= largest_gap => (scale, 0),
        _ if below == 0 => (scale, scale),
        _ if is_huge_divisor => (-scale, if is_tiny_quotient { 0 } else { -scale }),
        _ if is_tiny_quotient => (0, scale),
        _ if above <= least_dividend => (scale, scale),
        _ => (0, 0),
    };
    (value * power_of_two(if value == divisor { of_divisor } else { of_dividend }), of_divisor != of_dividend)
}

/// Hardware scales up or down by the size of `c`, which is the quotient so far. The manuals say otherwise.
fn unscaled_mul_add(format: Format, [a, b, c]: [f64; 3]) -> f64 {
    let (bias, scale) = bias_and_scale(format);
    let scale = if exponent(c, format) > bias { scale } else { -scale };
    if format != Format::Double {
        return odd_sum(a * b, c, Rounding::NearestEven) * power_of_two(scale);
    }
    let sum = a.mul_add(b, c);
    let result = sum * power_of_two(scale);
    if sum == 0.0 || !sum.is_finite() || result.abs() > f64::MIN_POSITIVE {
        return result;
    }
    // A subnormal result must be rounded only once.
    let [a, b, c]: [Quad; 3] =
        [a, b, c].map(|x| Double::from_bits(x.to_bits().into()).convert(&mut false).value);
    let cut = a.mul_add_r(b, c, Round::TowardZero);
    let odd = Quad::from_bits(cut.value.to_bits() | u128::from(cut.status.contains(Status::INEXACT)));
    let rounded: Double = odd.scalbn(scale).convert(&mut false).value;
    f64::from_bits(rounded.to_bits() as u64)
}

/// On hardware, an estimate that is a NaN stands for an overflow.
fn fixed_quotient(format: Format, [estimate, divisor, dividend]: [f64; 3]) -> f64 {
    let quotient = dividend / divisor;
    let is_special = [divisor, dividend].iter().any(|x| *x == 0.0 || !x.is_finite());
    let least_gap = if format == Format::Double { -1075 } else { -150 };
    match () {
        _ if is_special => quotient,
        _ if exponent(dividend, format) - exponent(divisor, format) < least_gap => 0f64.copysign(quotient),
        _ if estimate.is_nan() => f64::INFINITY.copysign(quotient),
        _ => estimate.copysign(quotient),
    }
}

fn two_over_pi(angle: f64, part: u32) -> f64 {
    let exponent = exponent(angle, Format::Double);
    let shift = (part as i32 & 31) * 53 + (exponent - 1077).max(0);
    let word = |index: i32| u128::from(TWO_OVER_PI.get(index as usize).copied().unwrap_or(0));
    let bits = (word(shift / 64) << 64 | word(shift / 64 + 1)) << (shift % 64) >> (128 - 53);
    scaled(bits as f64, -53 - shift + if exponent >= 1968 { 128 } else { 0 })
}

#[inline(always)]
fn fields(byte: ByteFloat) -> (u32, u32) {
    if byte == ByteFloat::E4M3 { (4, 3) } else { (5, 2) }
}

#[inline(always)]
pub fn from_byte(bits: u32, byte: ByteFloat, one_zero: bool) -> f32 {
    let (exponent, fraction) = fields(byte);
    let (value, size) = (widened(bits, exponent, fraction), bits & 0x7f);
    match byte {
        _ if one_zero => {
            if bits & 0xff == 0x80 {
                f32::NAN
            } else {
                value / 2.0
            }
        }
        ByteFloat::E5M2 if size == 0x7c => f32::INFINITY.copysign(value),
        ByteFloat::E5M2 if size > 0x7c => f32::NAN,
        _ if size == 0x7f => f32::NAN,
        _ => value,
    }
}

#[inline(always)]
fn to_byte(value: f32, byte: ByteFloat, one_zero: bool) -> u32 {
    let (exponent, fraction) = fields(byte);
    if !one_zero {
        return narrowed(value, exponent, fraction, if byte == ByteFloat::E4M3 { 0x7f } else { 0x7c });
    }
    match narrowed(2.0 * value.abs(), exponent, fraction, 0x80) {
        _ if value.is_nan() => 0x80,
        0 => 0,
        size => size | value.to_bits() >> 31 << 7,
    }
}
