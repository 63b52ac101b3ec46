//! Floating-point arithmetic.

use rustc_apfloat::{Float, Round, ieee::Double};

use super::narrow::{from_brain, from_half};
use super::rounding::{directed_single, finished, odd_sum, rounded, to_double};
use super::series::{self, LARGE_ANGLE};
use crate::operation::{Clamp, Class, FloatOp, Format, Modes, Relation, Rounding};
use crate::simd::{Isa, Routine, unless_large};

pub fn routine(op: FloatOp, format: Format, modes: Modes, isa: Isa) -> Routine {
    match format {
        Format::Single => single(op, modes, isa),
        Format::Double => double(op, modes, isa),
        _ if modes == Modes::default()
            && let Some(quick) = super::narrow::arithmetic(op, format, isa) =>
        {
            quick
        }
        _ => narrow(op, format, modes),
    }
}

#[inline(always)]
pub fn flush(value: f32, flush: bool) -> f32 {
    let tiny = flush & (value.to_bits() & 0x7f80_0000 == 0);
    f32::from_bits(value.to_bits() & if tiny { 1 << 31 } else { u32::MAX })
}

#[inline(always)]
pub fn canonical(value: f32) -> f32 {
    // With a test of the float, LLVM lets `sqrt`'s own NaN stand in for this one.
    let bits = value.to_bits();
    f32::from_bits(if bits & !(1 << 31) > 0x7f80_0000 { Format::Single.nan() as u32 } else { bits })
}

/// The same as `finished` for singles, in a form that vectorises.
#[inline(always)]
pub fn finished_single(value: f32, modes: Modes) -> f32 {
    let value = flush(value, modes.flush);
    let saturated = if value > 0.0 { value.min(1.0) } else { 0.0 };
    if modes.clamp == Clamp::Saturate { saturated } else { canonical(value) }
}

/// A NaN that an operation on doubles gives is its first NaN operand made quiet, or else CUDA's own. Processors
/// differ in that, and compilers swap operands.
#[inline(always)]
pub fn with_payload<const N: usize>(result: f64, operands: [f64; N]) -> f64 {
    let mut nan = 0xfff8 << 48;
    for operand in operands.into_iter().rev() {
        nan = if operand.is_nan() { operand.to_bits() | 1 << 51 } else { nan };
    }
    f64::from_bits(if result.is_nan() { nan } else { result.to_bits() })
}

/// Whether `.ftz` goes by the exact result, and so flushes one that would round up to the least normal single.
/// PTX leaves that open; these are what hardware does (vosen/ptx_tests).
pub fn flushes_exact_result(op: FloatOp, modes: Modes) -> bool {
    modes.flush
        && (matches!(op, FloatOp::Div | FloatOp::Reciprocal)
            || op == FloatOp::Mul && modes.rounding == Rounding::NearestEven)
}

#[inline(always)]
fn unless_tiny(exact: f64) -> f64 {
    if exact.abs() < f32::MIN_POSITIVE.into() { 0f64.copysign(exact) } else { exact }
}

/// Zeros are ordered by sign. One NaN is ignored unless `keep_nan`.
macro_rules! extreme {
    ($t:ty, $a:ident $order:tt $b:ident, $zeros:tt, $keep_nan:expr) => {{
        let ordered = if $a $order $b { $a } else { $b };
        let ordered = if $a == $b { <$t>::from_bits($a.to_bits() $zeros $b.to_bits()) } else { ordered };
        let ignoring = if $b.is_nan() { $a } else { ordered };
        if $keep_nan & ($a.is_nan() | $b.is_nan()) { <$t>::NAN } else { ignoring }
    }};
}

fn single(op: FloatOp, modes: Modes, isa: Isa) -> Routine {
    macro_rules! with_modes {
        ($($x:ident),* => $body:expr) => {
            vector!(isa, |$($x: f32),*| {
                $(let $x = flush($x, modes.flush);)*
                finished_single($body, modes)
            })
        };
    }
    macro_rules! common {
        ($($x:ident),* => $body:expr) => {
            if modes == (Modes { any_nan: true, ..Modes::default() }) {
                vector!(isa, |$($x: f32),*| $body)
            } else if modes == Modes::default() {
                vector!(isa, |$($x: f32),*| canonical($body))
            } else {
                with_modes!($($x),* => $body)
            }
        };
    }
    let rounding = modes.rounding;

    match op {
        // `expf` is built on this one.
        FloatOp::MulAdd if (rounding, modes.flush, modes.clamp) == (Rounding::Down, false, Clamp::None) => {
            vector!(isa, |a: f32, b: f32, c: f32| canonical(directed_mul_add(a, b, c, Rounding::Down)))
        }
        FloatOp::MulAdd if rounding != Rounding::NearestEven => {
            with_modes!(a, b, c => directed_mul_add(a, b, c, rounding))
        }
        _ if rounding != Rounding::NearestEven => narrow(op, Format::Single, modes),
        FloatOp::Mul if modes.flush => with_modes!(a, b => unless_tiny(f64::from(a) * f64::from(b)) as f32),
        FloatOp::Div if modes.flush => with_modes!(a, b => unless_tiny(f64::from(a) / f64::from(b)) as f32),
        FloatOp::Add => common!(a, b => a + b),
        FloatOp::Sub => common!(a, b => a - b),
        FloatOp::Mul => common!(a, b => a * b),
        FloatOp::MulAdd => common!(a, b, c => a.mul_add(b, c)),
        FloatOp::Div => common!(a, b => a / b),
        FloatOp::DivByReciprocal => {
            with_modes!(a, b => if b.abs() > 2f32.powi(126) { a * 0f32.copysign(b) } else { a / b })
        }
        FloatOp::Reciprocal => common!(a => 1.0 / a),
        FloatOp::Sqrt => common!(a => a.sqrt()),
        FloatOp::ReciprocalSqrt => common!(a => 1.0 / a.sqrt()),
        FloatOp::Abs => common!(a => a.abs()),
        FloatOp::Neg => common!(a => -a),
        FloatOp::Min { keep_nan } => with_modes!(a, b => extreme!(f32, a < b, |, keep_nan)),
        FloatOp::Max { keep_nan } => with_modes!(a, b => extreme!(f32, a > b, &, keep_nan)),
        FloatOp::Exp2 => with_modes!(a => exp2(a)),
        FloatOp::Log2 => with_modes!(a => series::log2::<true>(a.into()) as f32),
        FloatOp::Tanh => with_modes!(a => series::tanh::<true>(a.into()) as f32),
        FloatOp::Sin | FloatOp::Cos => {
            let of = move |(sine, cosine): (f64, f64)| if op == FloatOp::Sin { sine } else { cosine } as f32;
            // A lane's result must not depend on its neighbours, so small angles use the series either way.
            let general = scalar!(|a: f32| {
                let angle = f64::from(flush(a, modes.flush));
                let both = if angle.abs() < LARGE_ANGLE {
                    series::sin_cos::<true>(angle)
                } else {
                    libm::sincos(angle)
                };
                finished_single(of(both), modes)
            });
            unless_large(LARGE_ANGLE, true, with_modes!(a => of(series::sin_cos::<true>(a.into()))), general)
        }
        _ => narrow(op, Format::Single, modes),
    }
}

#[inline(always)]
fn directed_mul_add(a: f32, b: f32, c: f32, rounding: Rounding) -> f32 {
    directed_single(odd_sum(f64::from(a) * f64::from(b), c.into(), rounding), rounding)
}

/// Adding this leaves a number's whole part in its low bits.
pub const SHIFT: f32 = 12_582_912.0;
/// The series of 2^f: ln(2)^n / n!, from n = 7 down.
pub const SERIES: [f32; 7] = [
    1.525_273_4e-5,
    1.540_353e-4,
    1.333_355_8e-3,
    9.618_129e-3,
    5.550_411e-2,
    0.240_226_5,
    std::f32::consts::LN_2,
];

/// Within 1.5 units in the last place, and exact for whole numbers.
#[inline(always)]
fn exp2(x: f32) -> f32 {
    let x = x.clamp(-160.0, 160.0);
    let shifted = x + SHIFT;
    let whole = shifted.to_bits().wrapping_sub(SHIFT.to_bits()).cast_signed();
    let fraction = x - (shifted - SHIFT);
    let mut sum = SERIES[0];
    for &term in &SERIES[1..] {
        sum = sum.mul_add(fraction, term);
    }
    scaled(sum.mul_add(fraction, 1.0), whole)
}

/// Within one unit in the last place.
#[inline(always)]
pub(super) fn exp(x: f32) -> f32 {
    use std::f32::consts::{LN_2, LOG2_E};
    const REST_OF_LN_2: f32 = (std::f64::consts::LN_2 - LN_2 as f64) as f32;
    let x = x.clamp(-110.0, 110.0);
    let shifted = x.mul_add(LOG2_E, SHIFT);
    let whole = shifted - SHIFT;
    let rest = whole.mul_add(-REST_OF_LN_2, whole.mul_add(-LN_2, x));
    let mut sum = 1.0f32 / 5040.0;
    for factorial in [720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0] {
        sum = sum.mul_add(rest, 1.0 / factorial);
    }
    scaled(sum, shifted.to_bits().wrapping_sub(SHIFT.to_bits()).cast_signed())
}

/// Two steps reach the subnormals and infinity, which one power of two can't.
#[inline(always)]
fn scaled(value: f32, exponent: i32) -> f32 {
    let power = |n: i32| f32::from_bits((n.wrapping_add(127) << 23).cast_unsigned());
    value * power(exponent >> 1) * power(exponent - (exponent >> 1))
}

/// Any operation on a format narrower than a double.
fn narrow(op: FloatOp, format: Format, modes: Modes) -> Routine {
    scalar!(|a: u32, b: u32, c: u32| narrow_lane(op, format, modes, [a, b, c]))
}

#[inline]
pub fn narrow_lane(op: FloatOp, format: Format, modes: Modes, operands: [u32; 3]) -> u32 {
    let [a, b, c] = operands.map(|bits| to_double(bits.into(), format, modes.flush));
    let exact = almost_exact(op, a, b, c, modes.rounding);
    let is_early = format == Format::Single && flushes_exact_result(op, modes);
    rounded(if is_early { unless_tiny(exact) } else { exact }, format, modes) as u32
}

/// For operands narrower than a double, a result that rounds as the exact one would.
#[inline]
fn almost_exact(op: FloatOp, a: f64, b: f64, c: f64, rounding: Rounding) -> f64 {
    match op {
        FloatOp::Add => odd_sum(a, b, rounding),
        FloatOp::Sub => odd_sum(a, -b, rounding),
        FloatOp::Mul => a * b,
        FloatOp::MulAdd => odd_sum(a * b, c, rounding),
        FloatOp::Div | FloatOp::DivByReciprocal => a / b,
        FloatOp::Reciprocal | FloatOp::CoarseReciprocal => 1.0 / a,
        FloatOp::Sqrt => a.sqrt(),
        FloatOp::ReciprocalSqrt | FloatOp::CoarseReciprocalSqrt => 1.0 / a.sqrt(),
        FloatOp::Abs => a.abs(),
        FloatOp::Neg => -a,
        FloatOp::Min { keep_nan } => extreme!(f64, a < b, |, keep_nan),
        FloatOp::Max { keep_nan } => extreme!(f64, a > b, &, keep_nan),
        FloatOp::Sin => libm::sin(a),
        FloatOp::Cos => libm::cos(a),
        FloatOp::Log2 => libm::log2(a),
        FloatOp::Exp2 => libm::exp2(a),
        FloatOp::Tanh => libm::tanh(a),
    }
}

fn double(op: FloatOp, modes: Modes, isa: Isa) -> Routine {
    let rounding = modes.rounding;
    match op {
        _ if rounding != Rounding::NearestEven => {
            let count = op.operands();
            scalar!(|a: f64, b: f64, c: f64| {
                let operands = [a, if count > 1 { b } else { 0.0 }, if count > 2 { c } else { 0.0 }];
                with_payload(directed_double(op, operands, rounding), operands)
            })
        }
        FloatOp::Add => vector!(isa, |a: f64, b: f64| with_payload(a + b, [a, b])),
        FloatOp::Sub => vector!(isa, |a: f64, b: f64| with_payload(a - b, [a, b])),
        FloatOp::Mul => vector!(isa, |a: f64, b: f64| with_payload(a * b, [a, b])),
        FloatOp::MulAdd => vector!(isa, |a: f64, b: f64, c: f64| with_payload(a.mul_add(b, c), [a, b, c])),
        FloatOp::Div => vector!(isa, |a: f64, b: f64| with_payload(a / b, [a, b])),
        FloatOp::Reciprocal => vector!(isa, |a: f64| with_payload(1.0 / a, [a])),
        FloatOp::Sqrt => vector!(isa, |a: f64| with_payload(a.sqrt(), [a])),
        FloatOp::Abs => vector!(isa, |low: u32, high: u32| (low, high & !(1 << 31))),
        FloatOp::Neg => vector!(isa, |low: u32, high: u32| (low, high ^ 1 << 31)),
        FloatOp::Min { keep_nan } => vector!(isa, |a: f64, b: f64| extreme!(f64, a < b, |, keep_nan)),
        FloatOp::Max { keep_nan } => vector!(isa, |a: f64, b: f64| extreme!(f64, a > b, &, keep_nan)),
        FloatOp::CoarseReciprocal | FloatOp::CoarseReciprocalSqrt => scalar!(|a: u64| {
            const UPPER: u64 = !0 << 32;
            let result = almost_exact(op, to_double(a & UPPER, Format::Double, true), 0.0, 0.0, rounding);
            let nan = result.is_nan() || f64::from_bits(a).is_nan();
            UPPER & if nan { Format::Double.nan() } else { finished(result.to_bits(), Format::Double, modes) }
        }),
        _ => scalar!(|a: f64, b: f64| with_payload(almost_exact(op, a, b, 0.0, rounding), [a])),
    }
}

pub fn directed_double(op: FloatOp, operands: [f64; 3], rounding: Rounding) -> f64 {
    let [a, b, c] = operands.map(|value| Double::from_bits(value.to_bits().into()));
    let round = match rounding {
        Rounding::NearestEven => Round::NearestTiesToEven,
        Rounding::NearestAway => Round::NearestTiesToAway,
        Rounding::TowardZero => Round::TowardZero,
        Rounding::Down => Round::TowardNegative,
        Rounding::Up => Round::TowardPositive,
    };
    let result = match op {
        FloatOp::Add => a.add_r(b, round),
        FloatOp::Sub => a.sub_r(b, round),
        FloatOp::Mul => a.mul_r(b, round),
        FloatOp::MulAdd => a.mul_add_r(b, c, round),
        FloatOp::Div => a.div_r(b, round),
        FloatOp::Reciprocal => Double::from_bits(1f64.to_bits().into()).div_r(a, round),
        FloatOp::Sqrt => return directed_sqrt(operands[0], rounding == Rounding::Up),
        _ => return almost_exact(op, operands[0], operands[1], operands[2], rounding),
    };
    f64::from_bits(result.value.to_bits() as u64)
}

fn directed_sqrt(x: f64, up: bool) -> f64 {
    let root = x.sqrt();
    // Scaling keeps the residual of a tiny root from underflowing.
    let scale = if x < 1e-200 { 2f64.powi(300) } else { 1.0 };
    let excess = (root * scale).mul_add(root * scale, -(x * scale * scale));
    match up {
        true if excess < 0.0 => root.next_up(),
        false if excess > 0.0 => root.next_down(),
        _ => root,
    }
}

pub fn compare(relation: Relation, unordered: bool, format: Format, flushing: bool, isa: Isa) -> Routine {
    let (less, equal, greater) = relation.outcomes();
    macro_rules! holds {
        ($a:expr, $b:expr) => {{
            let (a, b) = ($a, $b);
            less & (a < b) | equal & (a == b) | greater & (a > b) | unordered & (a.is_nan() | b.is_nan())
        }};
    }
    match (format, relation, unordered, flushing) {
        (Format::Single, Relation::Less, false, false) => vector!(isa, |a: f32, b: f32| a < b),
        (Format::Single, ..) => vector!(isa, |a: f32, b: f32| holds!(flush(a, flushing), flush(b, flushing))),
        (Format::Double, ..) => vector!(isa, |a: f64, b: f64| holds!(a, b)),
        (Format::Half, .., false) => vector!(isa, |a: u32, b: u32| holds!(from_half(a), from_half(b))),
        (Format::Brain, .., false) => vector!(isa, |a: u32, b: u32| holds!(from_brain(a), from_brain(b))),
        _ => scalar!(|a: u32, b: u32| {
            holds!(to_double(a.into(), format, flushing), to_double(b.into(), format, flushing))
        }),
    }
}

impl Relation {
    /// Whether it holds when the first operand is less, equal and greater.
    pub(super) fn outcomes(self) -> (bool, bool, bool) {
        match self {
            Relation::Never => (false, false, false),
            Relation::Equal => (false, true, false),
            Relation::Unequal => (true, false, true),
            Relation::Less => (true, false, false),
            Relation::LessOrEqual => (true, true, false),
            Relation::Always => (true, true, true),
        }
    }
}

pub fn classify(class: Class, format: Format) -> Routine {
    scalar!(|bits: u64| {
        let (size, infinity) = (bits & (format.sign_bit() - 1), format.infinity());
        let subnormal = size != 0 && size & infinity == 0;
        match class {
            Class::Finite => size < infinity,
            Class::Infinite => size == infinity,
            Class::Number => size <= infinity,
            Class::NotANumber => size > infinity,
            Class::Normal => size < infinity && !subnormal,
            Class::Subnormal => subnormal,
        }
    })
}
