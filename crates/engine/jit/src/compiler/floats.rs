//! The vector templates for floating-point operations. `semantics` defines what they must give, and runs those
//! that have none.

use ir::operation::{Clamp, FloatOp, Format, Modes, Number, Operation, Primitive, Relation, Rounding};
use ir::semantics::float::{SERIES, SHIFT, flushes_exact_result};
use ir::semantics::primitive::{LEAST_MANTISSA, LOG2_SERIES};

use super::formula::{ALL, Formula, NEGATIVE, NONE, Outcome, SIGN, Value, constant};
use crate::masm::Arithmetic::{self, *};
use crate::masm::Precision::{self, Double, Single};
use crate::masm::{Input, Test, VectorOp, WideOp};

const EXPONENT: Value = constant(0x7f80_0000);
const LEAST: Value = single(f32::MIN_POSITIVE);
const MINUS_LEAST: Value = single(-f32::MIN_POSITIVE);
const NAN: Value = constant(!SIGN);
/// Of halves and of bfloat16.
const NARROW_NAN: Value = constant(0x7fff);
/// From here to twice this, doubles are the whole numbers.
const WHOLE_DOUBLES: f64 = (1u64 << 52) as f64;

/// For each part of a row, two vectors of doubles.
type Doubles = [Value; 2];

const fn single(value: f32) -> Value {
    constant(value.to_bits())
}

const fn double(value: f64) -> Value {
    Value::Same(Input::Constant(value.to_bits()))
}

fn ordered(relation: Relation, precision: Precision) -> Test {
    Test::Float { relation, unordered: false, precision }
}

fn on_singles(f: &mut Formula, op: Arithmetic, inputs: &[Value]) -> Value {
    f.push(VectorOp::Float(op, Single), inputs)
}

fn on_doubles(f: &mut Formula, op: Arithmetic, inputs: &[Doubles]) -> Doubles {
    [0, 1].map(|half| {
        f.push(VectorOp::Float(op, Double), &inputs.iter().map(|input| input[half]).collect::<Vec<_>>())
    })
}

fn if_nan(f: &mut Formula, precision: Precision, tested: Value, yes: Value, no: Value) -> Value {
    f.choose(Test::Float { relation: Relation::Never, unordered: true, precision }, [tested; 2], yes, no)
}

fn flushed(f: &mut Formula, a: Value, flush: bool) -> Value {
    if !flush {
        return a;
    }
    let zero = f.and(a, constant(SIGN));
    f.choose(Test::Overlap, [a, EXPONENT], a, zero)
}

fn finished(f: &mut Formula, value: Value, modes: Modes) -> Value {
    let value = flushed(f, value, modes.flush);
    if modes.clamp == Clamp::Saturate {
        let positive = on_singles(f, Max, &[value, NONE]);
        on_singles(f, Min, &[positive, single(1.0)])
    } else if modes.any_nan {
        value
    } else {
        if_nan(f, Single, value, NAN, value)
    }
}

/// Whether templates know the modes.
fn are_usual(modes: Modes) -> bool {
    !modes.finite && modes.clamp != Clamp::Positive && modes.rounding != Rounding::NearestAway
}

fn only_round(modes: Modes) -> bool {
    modes == Modes { rounding: modes.rounding, ..Modes::default() } && are_usual(modes)
}

pub fn template(f: &mut Formula, operation: Operation, operands: [Value; 6]) -> Option<Outcome> {
    let [a, b, c, ..] = operands;
    let doubles = |f: &mut Formula, index: usize| f.join([operands[2 * index], operands[2 * index + 1]]);
    Some(match operation {
        Operation::Float(op, format @ (Format::Single | Format::Double), modes) if are_usual(modes) => {
            let is_exact = matches!(op, FloatOp::Add | FloatOp::Sub | FloatOp::Mul | FloatOp::MulAdd);
            f.rounding =
                Some(modes.rounding).filter(|&rounding| rounding == Rounding::NearestEven || is_exact)?;
            if format == Format::Double {
                let operands = [0, 1, 2].map(|index| doubles(f, index));
                let result = double_arithmetic(f, op, modes.flush, operands)?;
                return Some(Outcome::Words(f.part(result)));
            }
            let result = single_arithmetic(f, op, modes, [a, b, c])?;
            Outcome::Word(finished(f, result, modes))
        }
        Operation::Float(op, format @ (Format::Half | Format::Brain), modes) if modes == Modes::default() => {
            Outcome::Word(narrow_arithmetic(f, op, format, [a, b, c])?)
        }
        Operation::CompareFloat { relation, unordered, format, flush } => {
            let test = |precision| Test::Float { relation, unordered, precision };
            match format {
                Format::Single => {
                    Outcome::Truth(test(Single), [a, b].map(|operand| flushed(f, operand, flush)))
                }
                Format::Double => {
                    let (a, b) = (doubles(f, 0), doubles(f, 1));
                    let truths = [0, 1].map(|half| f.choose(test(Double), [a[half], b[half]], ALL, NONE));
                    Outcome::Truth(NEGATIVE, [f.part(truths)[0], NONE])
                }
                Format::Half | Format::Brain if !flush => {
                    Outcome::Truth(test(Single), [a, b].map(|operand| from_narrow(f, operand, format)))
                }
                _ => return None,
            }
        }
        Operation::Convert { to, from, modes } if are_usual(modes) => convert(f, (to, from), modes, [a, b])?,
        Operation::Primitive(Primitive::Log2, _) => Outcome::Word(log2(f, a)),
        Operation::Primitive(Primitive::Scale, Format::Single) => Outcome::Word(scaled_single(f, a, b)),
        Operation::Primitive(Primitive::Scale, _) => {
            let value = doubles(f, 0);
            let scaled = scaled_doubles(f, value, c);
            Outcome::Words(f.part(scaled))
        }
        Operation::RoundToWhole(Format::Single, modes) if are_usual(modes) => {
            let a = flushed(f, a, modes.flush);
            let whole = on_singles(f, ToWhole(modes.rounding), &[a]);
            Outcome::Word(finished(f, whole, modes))
        }
        Operation::RoundToWhole(Format::Double, modes) if only_round(modes) => {
            let a = doubles(f, 0);
            let whole = on_doubles(f, ToWhole(modes.rounding), &[a]);
            Outcome::Words(f.part(whole))
        }
        _ => return None,
    })
}

pub fn to_doubles(f: &mut Formula, word: Value, signed: bool) -> Doubles {
    let bias = if signed { SIGN } else { 0 };
    let biased = word.word().map_or_else(|| f.xor(word, constant(bias)), |word| constant(word ^ bias));
    let shifted = f.join([biased, constant((WHOLE_DOUBLES.to_bits() >> 32) as u32)]);
    on_doubles(f, Sub, &[shifted, [double(WHOLE_DOUBLES + f64::from(bias)); 2]])
}

/// Of whole numbers below 2^51.
pub fn low_words(f: &mut Formula, whole: Doubles) -> Value {
    let shifted = on_doubles(f, Add, &[whole, [double(1.5 * WHOLE_DOUBLES); 2]]);
    f.part(shifted)[0]
}

fn from_narrow(f: &mut Formula, a: Value, format: Format) -> Value {
    if format == Format::Half { f.push(VectorOp::HalfToSingle, &[a]) } else { f.left(a, constant(16)) }
}

fn to_narrow(f: &mut Formula, a: Value, format: Format) -> Value {
    let rounded = if format == Format::Half {
        f.push(VectorOp::SingleToHalf, &[a])
    } else {
        let (odd, half_up) = (f.field(a, 16, 1, false), f.add(a, constant(0x7fff)));
        let to_even = f.add(half_up, odd);
        f.right(to_even, constant(16), false)
    };
    if_nan(f, Single, a, NARROW_NAN, rounded)
}

fn range(bits: u8, signed: bool) -> [f64; 2] {
    let count = 2f64.powi(bits.into());
    if signed { [-count / 2.0, count / 2.0 - 1.0] } else { [0.0, count - 1.0] }
}

fn convert(
    f: &mut Formula,
    (to, from): (Number, Number),
    modes: Modes,
    [a, high]: [Value; 2],
) -> Option<Outcome> {
    const SINGLE: Number = Number::Float(Format::Single);
    const DOUBLE: Number = Number::Float(Format::Double);
    let (is_plain, is_nearest) = (modes == Modes::default(), modes.rounding == Rounding::NearestEven);
    let doubles = match (to, from) {
        (DOUBLE, SINGLE) if is_plain => {
            [false, true].map(|upper| f.push(VectorOp::SingleToDouble { upper }, &[a]))
        }
        (Number::Int { bits: 64, signed }, SINGLE | DOUBLE) if f.has_wides => {
            let single = flushed(f, a, modes.flush);
            let doubles = match from {
                SINGLE => [false, true].map(|upper| f.push(VectorOp::SingleToDouble { upper }, &[single])),
                _ => f.join([a, high]),
            };
            on_doubles(f, ToWhole(modes.rounding), &[doubles]).map(|whole| whole_to_wide(f, whole, signed))
        }
        (DOUBLE, Number::Int { bits: 64, signed }) if is_plain && f.has_wides => {
            f.join([a, high]).map(|half| f.push(VectorOp::Wide(WideOp::ToDouble { signed }), &[half]))
        }
        (DOUBLE, Number::Int { bits: 64, signed }) if is_plain => {
            let (high, low) = (to_doubles(f, high, signed), to_doubles(f, a, false));
            on_doubles(f, MulAdd, &[high, [double(2f64.powi(32)); 2], low])
        }
        (DOUBLE, Number::Int { bits, signed }) if is_plain => {
            let word = f.field(a, 0, bits.into(), signed);
            to_doubles(f, word, signed)
        }
        _ => {
            return Some(Outcome::Word(match (to, from) {
                (SINGLE, SINGLE) => finished(f, a, modes),
                (SINGLE, DOUBLE) if is_nearest => {
                    let doubles = f.join([a, high]);
                    let rounded = f.push(VectorOp::DoublesToSingle, &doubles);
                    finished(f, rounded, modes)
                }
                (SINGLE, Number::Int { bits: 64, signed }) if is_plain && f.has_wides => {
                    let wides = f.join([a, high]);
                    f.push(VectorOp::WidesToSingle { signed }, &wides)
                }
                (SINGLE, Number::Int { bits: 32, signed: false }) if is_plain => {
                    let halves = [f.right(a, constant(16), false), f.and(a, constant(0xffff))];
                    let [high, low] = halves.map(|half| f.push(VectorOp::IntToSingle, &[half]));
                    on_singles(f, MulAdd, &[high, single(65536.0), low])
                }
                (SINGLE, Number::Int { bits: bits @ ..=32, signed }) if is_plain => {
                    let word = f.field(a, 0, bits.into(), signed);
                    f.push(VectorOp::IntToSingle, &[word])
                }
                (SINGLE, Number::Float(format @ (Format::Half | Format::Brain))) if only_round(modes) => {
                    let wider = from_narrow(f, a, format);
                    if_nan(f, Single, wider, NAN, wider)
                }
                (Number::Float(format @ (Format::Half | Format::Brain)), SINGLE) if is_plain => {
                    to_narrow(f, a, format)
                }
                (Number::Int { bits: bits @ ..=32, signed }, SINGLE) => {
                    single_to_int(f, a, (bits, signed), modes)
                }
                (Number::Int { bits: 32, signed }, DOUBLE) => {
                    let ([least, most], a) =
                        (range(32, signed).map(|end| [double(end); 2]), f.join([a, high]));
                    let whole = on_doubles(f, ToWhole(modes.rounding), &[a]);
                    let at_least = on_doubles(f, Max, &[whole, least]);
                    let within = on_doubles(f, Min, &[at_least, most]);
                    let whole =
                        [0, 1].map(|half| if_nan(f, Double, a[half], double(SIGN.into()), within[half]));
                    low_words(f, whole)
                }
                _ => return None,
            }));
        }
    };
    Some(Outcome::Words(f.part(doubles)))
}

fn whole_to_wide(f: &mut Formula, whole: Value, signed: bool) -> Value {
    let at_least = if signed { whole } else { f.push(VectorOp::Float(Max, Double), &[whole, NONE]) };
    let wide = f.push(VectorOp::Wide(WideOp::FromDouble { signed }), &[at_least]);
    if signed {
        let most = Value::Same(Input::Constant(i64::MAX.cast_unsigned()));
        f.choose(ordered(Relation::LessOrEqual, Double), [double(2f64.powi(63)), whole], most, wide)
    } else {
        if_nan(f, Double, whole, Value::Same(Input::Constant(1 << 63)), wide)
    }
}

fn single_to_int(f: &mut Formula, a: Value, (bits, signed): (u8, bool), modes: Modes) -> Value {
    let ([least, most], a) = (range(bits, signed), flushed(f, a, modes.flush));
    let (whole, half_way) = (on_singles(f, ToWhole(modes.rounding), &[a]), single(SIGN as f32));
    let at_least = on_singles(f, Max, &[whole, single(least as f32)]);
    let mut word = f.push(VectorOp::SingleToInt, &[at_least]);
    if (bits, signed) == (32, false) {
        let excess = on_singles(f, Sub, &[whole, half_way]);
        let excess = f.push(VectorOp::SingleToInt, &[excess]);
        let large = f.xor(excess, constant(SIGN));
        word = f.choose(ordered(Relation::LessOrEqual, Single), [half_way, whole], large, word);
    }
    let beyond = single((most + 1.0) as f32);
    let word = f.choose(ordered(Relation::LessOrEqual, Single), [beyond, whole], constant(most as u32), word);
    if signed { if_nan(f, Single, whole, NONE, word) } else { word }
}

/// Zeros are ordered by sign, and a NaN gives way to the other operand.
fn extreme(f: &mut Formula, precision: Precision, is_least: bool, [a, b]: [Value; 2]) -> Value {
    let (chosen, tied) = if is_least { (Min, f.or(a, b)) } else { (Max, f.and(a, b)) };
    let chosen = f.push(VectorOp::Float(chosen, precision), &[a, b]);
    let chosen = f.choose(ordered(Relation::Equal, precision), [a, b], tied, chosen);
    if_nan(f, precision, b, a, chosen)
}

fn flushed_double(f: &mut Formula, a: Value) -> Value {
    let (size, zero) = (f.and_not(double(-0.0), a), f.and(a, double(-0.0)));
    f.choose(ordered(Relation::Less, Double), [size, double(f64::MIN_POSITIVE)], zero, a)
}

fn double_arithmetic(f: &mut Formula, op: FloatOp, flush: bool, [a, b, c]: [Doubles; 3]) -> Option<Doubles> {
    let sign = double(-0.0);
    Some(match op {
        FloatOp::Add => on_doubles(f, Add, &[a, b]),
        FloatOp::Sub => on_doubles(f, Sub, &[a, b]),
        FloatOp::Mul => on_doubles(f, Mul, &[a, b]),
        FloatOp::MulAdd => on_doubles(f, MulAdd, &[a, b, c]),
        FloatOp::Div => on_doubles(f, Div, &[a, b]),
        FloatOp::Reciprocal => on_doubles(f, Div, &[[double(1.0); 2], a]),
        FloatOp::Sqrt => on_doubles(f, Sqrt, &[a]),
        FloatOp::ReciprocalSqrt => on_doubles(f, ReciprocalSqrt, &[a]),
        FloatOp::CoarseReciprocal | FloatOp::CoarseReciprocalSqrt => a.map(|half| {
            let upper = Value::Same(Input::Constant(!0 << 32));
            let cut = f.and(half, upper);
            let cut = flushed_double(f, cut);
            let result = match op {
                FloatOp::CoarseReciprocal => f.push(VectorOp::Float(Div, Double), &[double(1.0), cut]),
                _ => f.push(VectorOp::Float(ReciprocalSqrt, Double), &[cut]),
            };
            let result = if flush { flushed_double(f, result) } else { result };
            let test = Test::Float { relation: Relation::Never, unordered: true, precision: Double };
            let result =
                f.choose(test, [half, result], Value::Same(Input::Constant(Format::Double.nan())), result);
            f.and(result, upper)
        }),
        FloatOp::Abs => a.map(|half| f.and_not(sign, half)),
        FloatOp::Neg => a.map(|half| f.xor(half, sign)),
        FloatOp::Min { keep_nan: false } | FloatOp::Max { keep_nan: false } => {
            [0, 1].map(|half| extreme(f, Double, matches!(op, FloatOp::Min { .. }), [a[half], b[half]]))
        }
        _ => return None,
    })
}

fn narrow_arithmetic(f: &mut Formula, op: FloatOp, format: Format, operands: [Value; 3]) -> Option<Value> {
    let [a, b, c] = operands.map(|operand| from_narrow(f, operand, format));
    let result = match op {
        FloatOp::Add => on_singles(f, Add, &[a, b]),
        FloatOp::Sub => on_singles(f, Sub, &[a, b]),
        FloatOp::Mul => on_singles(f, Mul, &[a, b]),
        // The product is exact, and the sum is rounded to odd.
        FloatOp::MulAdd if format == Format::Half => {
            let product = on_singles(f, Mul, &[a, b]);
            let sum = on_singles(f, Add, &[product, c]);
            let c_part = on_singles(f, Sub, &[sum, product]);
            let product_part = on_singles(f, Sub, &[sum, c_part]);
            let errors = [[product, product_part], [c, c_part]].map(|terms| on_singles(f, Sub, &terms));
            let error = on_singles(f, Add, &errors);
            let signs = f.xor(error, sum);
            let step_back = f.right(signs, constant(31), true);
            let cut = f.add(sum, step_back);
            let odd = f.or(cut, constant(1));
            f.choose(ordered(Relation::Unequal, Single), [error, NONE], odd, sum)
        }
        _ => return None,
    };
    Some(to_narrow(f, result, format))
}

fn exp2(f: &mut Formula, x: Value) -> Value {
    let x = on_singles(f, Max, &[single(-160.0), x]);
    let x = on_singles(f, Min, &[single(160.0), x]);
    let shifted = on_singles(f, Add, &[x, single(SHIFT)]);
    let rounded = on_singles(f, Sub, &[shifted, single(SHIFT)]);
    let fraction = on_singles(f, Sub, &[x, rounded]);
    let terms = SERIES[1..].iter().copied().chain([1.0]);
    let sum =
        terms.fold(single(SERIES[0]), |sum, term| on_singles(f, MulAdd, &[fraction, sum, single(term)]));
    if f.can_scale {
        return on_singles(f, Scale, &[sum, rounded]);
    }
    // Each half of the exponent gets its bias.
    let whole = f.sub(shifted, constant(SHIFT.to_bits() - 2 * 127));
    let half = f.right(whole, constant(1), true);
    [half, f.sub(whole, half)].into_iter().fold(sum, |product, exponent| {
        let power = f.left(exponent, constant(23));
        on_singles(f, Mul, &[product, power])
    })
}

fn log2(f: &mut Formula, x: Value) -> Value {
    let above = f.sub(x, constant(LEAST_MANTISSA));
    let (exponent, places) = (f.right(above, constant(23), true), f.and(above, constant(!0 << 23)));
    let mantissa = f.sub(x, places);
    let rest = on_singles(f, Sub, &[mantissa, single(1.0)]);
    let terms = LOG2_SERIES[1..].iter();
    let sum =
        terms.fold(single(LOG2_SERIES[0]), |sum, &term| on_singles(f, MulAdd, &[rest, sum, single(term)]));
    let small = on_singles(f, Mul, &[rest, sum]);
    let fraction = on_singles(f, MulAdd, &[rest, single(std::f32::consts::LOG2_E), small]);
    let whole = f.push(VectorOp::IntToSingle, &[exponent]);
    let (result, special) =
        (on_singles(f, Add, &[fraction, whole]), f.choose(Test::Equal, [x, EXPONENT], EXPONENT, NAN));
    let result = f.choose(Test::Less { signed: false }, [x, EXPONENT], result, special);
    f.choose(Test::Overlap, [x, EXPONENT], result, single(f32::NEG_INFINITY))
}

/// The top words of three powers of two whose product is two to this power, in the order in which to apply them.
fn powers(f: &mut Formula, exponent: Value, bias: u32, fraction_bits: u32) -> [Value; 3] {
    let within = |f: &mut Formula, value, most: u32| {
        let at_most = f.min(value, constant(most), true);
        f.push(VectorOp::Max { signed: true }, &[at_most, constant(1u32.wrapping_sub(most))])
    };
    let all = within(f, exponent, 3 * bias - 2);
    let last = within(f, all, bias);
    let rest = f.sub(all, last);
    let second = within(f, rest, bias);
    [f.sub(rest, second), second, last].map(|part| {
        let biased = f.add(part, constant(bias));
        f.left(biased, constant(fraction_bits))
    })
}

fn scaled_single(f: &mut Formula, value: Value, exponent: Value) -> Value {
    if f.can_scale {
        let exponent = f.push(VectorOp::IntToSingle, &[exponent]);
        return on_singles(f, Scale, &[value, exponent]);
    }
    powers(f, exponent, 127, 23)
        .into_iter()
        .fold(value, |product, power| on_singles(f, Mul, &[product, power]))
}

fn scaled_doubles(f: &mut Formula, value: Doubles, exponent: Value) -> Doubles {
    if f.can_scale {
        let exponent = to_doubles(f, exponent, true);
        return on_doubles(f, Scale, &[value, exponent]);
    }
    powers(f, exponent, 1023, 20).into_iter().fold(value, |product, top| {
        let power = f.join([NONE, top]);
        on_doubles(f, Mul, &[product, power])
    })
}

/// Makes a zero of a result that is the least normal number only by rounding, as `a * b + c` is negative then.
fn unless_rounded_up(f: &mut Formula, result: Value, terms: [Value; 3]) -> Value {
    let (shortfall, size) = (on_singles(f, MulAdd, &terms), f.and(result, constant(!SIGN)));
    let (is_tiny, zero) =
        (f.choose(Test::Equal, [size, LEAST], shortfall, NONE), f.and(result, constant(SIGN)));
    f.select(is_tiny, zero, result)
}

fn single_arithmetic(f: &mut Formula, op: FloatOp, modes: Modes, operands: [Value; 3]) -> Option<Value> {
    // A subnormal power gives 1, as 0 does.
    let [a, b, c] = operands.map(|operand| flushed(f, operand, modes.flush && op != FloatOp::Exp2));
    Some(match op {
        FloatOp::Add => on_singles(f, Add, &[a, b]),
        FloatOp::Sub => on_singles(f, Sub, &[a, b]),
        FloatOp::Mul | FloatOp::Div if flushes_exact_result(op, modes) => {
            let result = on_singles(f, if op == FloatOp::Mul { Mul } else { Div }, &[a, b]);
            let [a, b] = [a, b].map(|operand| f.and(operand, constant(!SIGN)));
            unless_rounded_up(
                f,
                result,
                if op == FloatOp::Mul { [a, b, MINUS_LEAST] } else { [b, MINUS_LEAST, a] },
            )
        }
        FloatOp::Mul => on_singles(f, Mul, &[a, b]),
        FloatOp::MulAdd => on_singles(f, MulAdd, &[a, b, c]),
        FloatOp::Exp2 => exp2(f, a),
        FloatOp::Div => on_singles(f, Div, &[a, b]),
        FloatOp::DivByReciprocal => {
            let (size, zero) = (f.and(b, constant(!SIGN)), f.and(b, constant(SIGN)));
            let (product, quotient) = (on_singles(f, Mul, &[a, zero]), on_singles(f, Div, &[a, b]));
            f.choose(ordered(Relation::Less, Single), [single(2f32.powi(126)), size], product, quotient)
        }
        FloatOp::Reciprocal => on_singles(f, Div, &[single(1.0), a]),
        FloatOp::Sqrt => on_singles(f, Sqrt, &[a]),
        FloatOp::ReciprocalSqrt => on_singles(f, ReciprocalSqrt, &[a]),
        FloatOp::Abs => f.and(a, constant(!SIGN)),
        FloatOp::Neg => f.xor(a, constant(SIGN)),
        FloatOp::Min { keep_nan: false } => extreme(f, Single, true, [a, b]),
        FloatOp::Max { keep_nan: false } => extreme(f, Single, false, [a, b]),
        _ => return None,
    })
}
