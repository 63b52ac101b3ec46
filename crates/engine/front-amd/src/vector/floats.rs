//! Arithmetic on halves, singles and doubles. What hardware approximates is rounded correctly here, or nearly.

use amdgpu::scalar;
use ir::operation::{Elementary, FloatOp, Format, Operation, Primitive, Relation, Rounding};

use super::call::Call;
use super::operands::{Site, format};
use super::words::{Float, Wide, Word};

fn sources<'s>(site: &Site, call: &Call<'s>) -> [Float<'s>; 3] {
    call.sources.map(|bits| site.float(bits, format(&call.result)))
}

pub(super) fn result<'s>(site: &'s Site, call: &Call<'s>) -> Option<Float<'s>> {
    let [a, b, c] = sources(site, call);
    let (old, zero) = (|| site.float(site.old(), a.format), a.constant(0.0));
    let minimum = |a: Float<'s>, b| a.op(FloatOp::Min { keep_nan: true }, &[b]);
    let maximum = |a: Float<'s>, b| a.op(FloatOp::Max { keep_nan: true }, &[b]);
    // These two kinds have no subnormal singles, whatever the mode.
    let unfused = |c: Float<'s>| a.flushing(true) * b + c;
    let approximate = |op| a.flushing(a.flush || a.format == Format::Single).op(op, &[]);
    let has_zero = || a.is_zero() | b.is_zero();
    Some(match call.stem {
        "add" => a + b,
        "sub" => a - b,
        "subrev" => b - a,
        "mul" => a * b,
        "fma" | "fma_legacy" | "fmaak" | "fmamk" => a.mul_add(b, c),
        "fmac" => a.mul_add(b, old()),
        "mad" | "madak" | "madmk" => unfused(c),
        "mac" => unfused(old()),
        "mad_legacy" if a.format == Format::Half => unfused(c),
        "mad_legacy" => (zero.flushing(true) + c).or_else(has_zero(), unfused(c)),
        "mul_dx9_zero" => zero.or_else(has_zero(), a * b),
        "mullit" => {
            let least = a.constant(f32::MIN.into());
            zero.or_else(has_zero(), a * b).or_else(least.less(b) & zero.less(c), least)
        }
        "fma_dx9_zero" => c.or_else(has_zero(), a.mul_add(b, c)),
        "fmac_dx9_zero" => old().or_else(has_zero(), a.mul_add(b, old())),
        "min" => a.min(b),
        "max" => a.max(b),
        "min3" => a.min(b).min(c),
        "max3" => a.max(b).max(c),
        "minmax" => a.min(b).max(c),
        "maxmin" => a.max(b).min(c),
        "med3" => {
            let has_nan = a.compare(Relation::Never, true, b) | c.is_nan();
            a.min(b).min(c).or_else(has_nan, a.min(b).max(a.max(b).min(c)))
        }
        "minimum" => minimum(a, b),
        "maximum" => maximum(a, b),
        "minimum3" => minimum(minimum(a, b), c),
        "maximum3" => maximum(maximum(a, b), c),
        "minimummaximum" => maximum(minimum(a, b), c),
        "maximumminimum" => minimum(maximum(a, b), c),
        "trunc" => a.whole(Rounding::TowardZero),
        "floor" => a.whole(Rounding::Down),
        "ceil" => a.whole(Rounding::Up),
        "rndne" => a.whole(Rounding::NearestEven),
        "fract" => {
            let (fraction, most) = (a - a.whole(Rounding::Down), a.constant(1f64.next_down()));
            most.or_else(most.less(fraction), fraction)
        }
        "rcp" | "rcp_iflag" => approximate(FloatOp::Reciprocal),
        "rsq" => approximate(FloatOp::ReciprocalSqrt),
        "sqrt" => approximate(FloatOp::Sqrt),
        "exp" | "exp_legacy" => approximate(FloatOp::Exp2),
        "log" | "log_legacy" => a.to(Format::Single).primitive(Primitive::Log2, &[]).to(a.format),
        "sin" | "cos" => {
            let turns = a.to(Format::Single).flushing(false);
            let rest = turns - turns.whole(Rounding::TowardZero);
            let function = if call.stem == "sin" { Elementary::SinPi } else { Elementary::CosPi };
            let result = (rest + rest).apply(Operation::Elementary(function, Format::Single), &[]);
            // Only an angle of -0 has a result of -0.
            let result = result + result.constant(0.0);
            if call.stem == "sin" { turns.or_else(turns.is_zero(), result) } else { result }.to(a.format)
        }
        "ldexp" => scaled(a, b.word()),
        "div_scale" => a.flushed().primitive(Primitive::ScaleForDivision, &[b.flushed(), c.flushed()]),
        "div_fmas" => {
            let is_scaled = site.emitter().mask(scalar::VCC.into());
            let unscaled = a.primitive(Primitive::UnscaledMulAdd, &[b, c]);
            unscaled.or_else(
                site.word(is_scaled),
                a.flushing(false).mul_add(b.flushing(false), c.flushing(false)),
            )
        }
        "div_fixup" | "div_fixup_legacy" => {
            a.primitive(Primitive::FixQuotient, &[b.flushed(), c.flushed()]).flushed()
        }
        "trig_preop" => a.primitive(Primitive::TwoOverPi, &[b.word().float(Format::Single)]),
        "cubeid" | "cubesc" | "cubetc" | "cubema" => cube(call.stem, [a, b, c]),
        _ => return None,
    })
}

/// The second result of `v_div_scale`.
pub(super) fn scales_quotient<'s>(site: &Site, call: &Call<'s>) -> Word<'s> {
    let [a, b, c] = sources(site, call).map(Float::flushed);
    a.test(Operation::Primitive(Primitive::ScalesQuotient, a.format), &[b, c])
}

/// With the output modifier and the clamp.
pub(super) fn finished<'s>(site: &Site, call: &Call<'s>, result: Wide<'s>) -> Wide<'s> {
    let mut result = site.float(result, format(&call.result));
    if let omod @ 1.. = site.instruction.modifiers.omod
        && !site.emitter().wave.is_ieee
    {
        result = result * result.constant([2.0, 4.0, 0.5][usize::from(omod) - 1]);
    }
    if call.clamp { result.max(result.constant(0.0)).min(result.constant(1.0)) } else { result }.bits
}

fn scaled<'s>(value: Float<'s>, exponent: Word<'s>) -> Float<'s> {
    let is_whole = value.format == Format::Double
        || value.format == Format::Single && value.rounding == Rounding::NearestEven;
    let scale = |value: Float<'s>, exponent: Word<'s>| {
        value.primitive(Primitive::Scale, &[exponent.float(Format::Single)])
    };
    if is_whole {
        return scale(value.flushed(), exponent).flushed();
    }
    // The result is exact as a double, and is rounded only from that.
    let exponent = exponent.saturated(10, true);
    scale(value.to(Format::Double), exponent)
        .rounded_to(value.format, value.rounding)
        .flushing(value.flush)
        .flushed()
}

/// For a direction: the face of a cube map, the two coordinates on it, and twice the major axis.
fn cube<'s>(stem: &str, [x, y, z]: [Float<'s>; 3]) -> Float<'s> {
    let number = |value| x.constant(value);
    // For each axis: the result on its positive face, and on its negative one.
    let faces = match stem {
        "cubeid" => [[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]].map(|pair| pair.map(number)),
        "cubesc" => [[-z, z], [x, x], [x, -x]],
        "cubetc" => [[-y, -y], [z, -z], [-y, -y]],
        _ => [x, y, z].map(|axis| [axis + axis; 2]),
    };
    let on = |index: usize, axis: Float<'s>| faces[index][1].or_else(axis.less(number(0.0)), faces[index][0]);
    let reaches = |a: Float<'s>, b: Float<'s>| b.abs().compare(Relation::LessOrEqual, false, a.abs());
    on(2, z).or_else(reaches(z, x) & reaches(z, y), on(1, y).or_else(reaches(y, x), on(0, x)))
}
