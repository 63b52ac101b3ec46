//! Conversions between numbers, those that pack two results, and `frexp`.

use amdgpu::{Kind, Target};
use ir::operation::{ByteFloat, Format, IntOp, Operation, Primitive, Rounding};

use super::call::Call;
use super::comparisons::size;
use super::operands::{Site, format};
use super::words::{Float, Wide, Word};

pub(super) fn result<'s>(site: &'s Site, call: &Call<'s>) -> Option<Wide<'s>> {
    let (from, to, op_sel) = (&site.instruction.sources[0], &call.result, site.instruction.modifiers.op_sel);
    let ([a, b, c], signed) = (call.sources.map(Wide::low), to.kind == Kind::Signed);
    let [x, y] = [0, 1].map(|index| site.float(call.sources[index], format(from)));
    let pair = |low: Word<'s>, high: Word<'s>| low.with_field(16, 16, high);
    let both = |convert: &dyn Fn(Float<'s>) -> Word<'s>| pair(convert(x), convert(y));
    let normalised = |x: Float<'s>| {
        let (x, most) = (x.to(Format::Single), if signed { 32767.0 } else { 65535.0 });
        let scaled = x * x.constant(most);
        x.constant(-most).or_else(scaled.less(x.constant(-most)), scaled).to_int(
            16,
            signed,
            Rounding::NearestEven,
        )
    };
    let into_byte = |word: Word<'s>| {
        let at = (b & 3) << 3;
        word & !(a.of(0xff) << at) | x.to_int(8, false, Rounding::TowardZero) << at
    };
    let word = match (call.stem, call.suffix) {
        ("frexp_mant", _) => return Some(parts(x).0.bits),
        (stem, _) if stem.starts_with("frexp_exp") => parts(x).1,
        ("pack_b32", _) => pair(a, b),
        ("sat_pk_u8", _) => {
            let [low, high] = [0, 16].map(|at| a.field(at, 16, true).saturated(8, false));
            low | high << 8
        }
        ("cvt_pk_rtz_f16", _) => both(&|x| x.rounded_to(Format::Half, Rounding::TowardZero).word()),
        ("cvt_pk_norm_i16" | "cvt_pk_norm_u16", _) => both(&normalised),
        ("cvt_norm_i16" | "cvt_norm_u16", _) => normalised(x),
        ("cvt_pk_i16" | "cvt_pk_u16", "f32") => both(&|x| x.to_int(16, signed, Rounding::TowardZero)),
        ("cvt_pk_i16", _) => both(&|x| x.word().saturated(16, true)),
        ("cvt_pk_u16", _) => both(&|x| x.word().int(IntOp::Min, false, 0xffff)),
        ("cvt_pk_u8", _) => into_byte(c),
        ("cvt_pkaccum_u8", _) => into_byte(site.old().low()),
        ("cvt_floor_i32", _) => x.to_int(32, true, Rounding::Down),
        ("cvt_nearest_i32", _) => {
            (x.to(Format::Double) + x.to(Format::Double).constant(0.5)).to_int(32, true, Rounding::Down)
        }
        ("cvt_off_f32", _) => {
            let whole = a.field(0, 4, true).to_float(Format::Single, true, Rounding::NearestEven);
            (whole * whole.constant(1.0 / 16.0)).word()
        }
        ("cvt_hi_f32", _) => site.float((a >> 16).widened(), Format::Half).to(Format::Single).word(),
        ("cvt_f32", "fp8" | "bf8") => {
            from_byte(site, call.suffix, a >> u32::from((op_sel & 1) << 4 | (op_sel & 2) << 2)).word()
        }
        ("cvt_pk_f32", _) => {
            let a = if from.is_half() { a } else { a >> u32::from((op_sel & 1) << 4) };
            return Some(Wide([a, a >> 8].map(|byte| from_byte(site, call.suffix, byte).word())));
        }
        ("cvt_pk_fp8" | "cvt_pk_bf8", _) => {
            let bytes = to_byte(site, &call.stem[7..], x) | to_byte(site, &call.stem[7..], y) << 8;
            if to.is_half() { bytes } else { site.old().low().with_field(op_sel >> 3 << 4, 16, bytes) }
        }
        // The second source is noise, which is added to the bits that are then cut off.
        ("cvt_sr_fp8" | "cvt_sr_bf8", _) => {
            let dropped = if call.stem == "cvt_sr_fp8" { 20 } else { 21 };
            let noisy = ((a + (b >> (32 - dropped))) & u32::MAX << dropped).float(Format::Single);
            let value = noisy.or_else(size(x).below(x.infinity()), x);
            site.old().low().with_field(op_sel >> 2 << 3, 8, to_byte(site, &call.stem[7..], value))
        }
        ("cvt_f32", suffix) if suffix.starts_with("ubyte") => a
            .field(8 * suffix[5..].parse::<u8>().ok()?, 8, false)
            .to_float(Format::Single, true, Rounding::NearestEven)
            .word(),
        _ => return Some(plain(site, call)),
    };
    Some(word.widened())
}

/// The operands' types say it all.
fn plain<'s>(site: &Site, call: &Call<'s>) -> Wide<'s> {
    let (from, to, source) = (&site.instruction.sources[0], &call.result, call.sources[0]);
    let float = site.float(source, format(from));
    // Widening is exact.
    let rounding =
        if to.bits > from.bits { Rounding::NearestEven } else { site.emitter().rounding(format(to)) };
    match (to.kind == Kind::Float, from.kind == Kind::Float) {
        (true, true) => site.float(float.rounded_to(format(to), rounding).bits, format(to)).flushed().bits,
        // A single holds any 16-bit integer.
        (true, false) if from.bits == 16 => {
            source
                .low()
                .to_float(Format::Single, true, Rounding::NearestEven)
                .rounded_to(format(to), rounding)
                .bits
        }
        (true, false) => source.low().to_float(format(to), from.kind == Kind::Signed, rounding).bits,
        (false, true) => float.to_int(to.bits, to.kind == Kind::Signed, Rounding::TowardZero).widened(),
        (false, false) => source,
    }
}

/// The mantissa, from 0.5 up to 1, and the exponent. What is zero or not finite stays, with an exponent of 0.
fn parts(value: Float) -> (Float, Word) {
    let value = value.flushed().flushing(false);
    let (size, infinity) = (size(value), value.infinity());
    let fraction = infinity.trailing_zeros();
    let boost = if value.format == Format::Half { 12 } else { 64 };
    let is_subnormal = size.below(1 << fraction);
    let normal = value * value.constant(2f64.powi(boost)).or_else(is_subnormal, value.constant(1.0));
    let half_bias = (infinity >> fraction) / 2 - 1;
    let exponent =
        ((normal.top() & infinity) >> fraction) - is_subnormal.select(half_bias + boost as u32, half_bias);
    let is_ordinary = (size - 1).below(infinity - 1);
    (
        normal.with_top(normal.top() & !infinity | half_bias << fraction).or_else(is_ordinary, value),
        exponent & is_ordinary,
    )
}

/// The format that is called `fp8` or `bf8`, and whether it is gfx942's, with only one zero.
pub(super) fn byte_format(site: &Site, name: &str) -> (ByteFloat, bool) {
    (if name == "fp8" { ByteFloat::E4M3 } else { ByteFloat::E5M2 }, site.instruction.target == Target::Gfx942)
}

pub(super) fn from_byte<'s>(site: &Site, name: &str, bits: Word<'s>) -> Float<'s> {
    let (byte, one_zero) = byte_format(site, name);
    bits.apply(Operation::Primitive(Primitive::FromByte { byte, one_zero }, Format::Single), &[])
        .float(Format::Single)
}

fn to_byte<'s>(site: &Site, name: &str, value: Float<'s>) -> Word<'s> {
    let (byte, one_zero) = byte_format(site, name);
    value.primitive(Primitive::ToByte { byte, one_zero }, &[]).word()
}
