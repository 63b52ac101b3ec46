//! Dot products, and sums of absolute differences.

use amdgpu::Kind;
use ir::operation::{Format, IntOp, Operation, WordOp};

use super::call::Call;
use super::operands::{Site, format};
use super::words::{Float, Wide, Word};
use super::{conversions, packed};

pub(super) fn result<'s>(site: &'s Site, call: &Call<'s>) -> Option<Wide<'s>> {
    let [a, b, c] = call.sources.map(Wide::low);
    let plus = |sum: Word<'s>| if call.clamp { sum.int(IntOp::AddSaturating, false, c) } else { sum + c };
    let word = match call.stem {
        "sad" | "msad" => plus(differences(call.stem, call.suffix[1..].parse().ok()?, a, b)),
        "sad_hi" => plus(differences("sad", 8, a, b) << 16),
        "qsad_pk_u16" | "mqsad_pk_u16" if !call.clamp => {
            let sums = [0, 1, 2, 3].map(|at| {
                let start = call.sources[2].0[usize::from(at / 2)] >> (16 * u32::from(at % 2));
                differences(call.stem, 8, window(call.sources[0], at), b) + start
            });
            return Some(Wide([0, 2].map(|at| sums[at].with_field(16, 16, sums[at + 1]))));
        }
        "lerp" => [0, 8, 16, 24].into_iter().fold(a.of(0), |word, at| {
            word.with_field(
                at,
                8,
                (a.field(at, 8, false) + b.field(at, 8, false) + c.field(at, 1, false)) >> 1,
            )
        }),
        stem if !stem.starts_with("dot") => return None,
        _ if matches!(call.result.kind, Kind::Float | Kind::Brain) => of_floats(site, call).word(),
        _ => of_integers(site, call),
    };
    Some(word.widened())
}

/// `v_mqsad_u32_u8`
pub(super) fn four_sums(site: &Site) {
    let (sources, clamp) = (&site.instruction.sources, site.instruction.modifiers.clamp);
    for at in 0..4 {
        let sum = differences("msad", 8, window(site.bits(&sources[0]), at), site.raw(&sources[1], 0));
        let sum =
            sum.int(if clamp { IntOp::AddSaturating } else { IntOp::Add }, false, site.raw(&sources[2], at));
        site.instruction.destination.inspect(|destination| site.write_word(destination, at, sum));
    }
}

/// Four bytes, from this one on.
fn window(bytes: Wide, first: u8) -> Word {
    bytes.int(IntOp::ShiftRight, false, &[bytes.low().of(8 * u32::from(first))]).low()
}

/// The masked forms, whose names start with `m`, leave out the pieces where `b` is 0.
fn differences<'s>(name: &str, bits: u8, a: Word<'s>, b: Word<'s>) -> Word<'s> {
    (0..32 / bits).fold(a.of(0), |sum, piece| {
        let [a, b] = [a, b].map(|word| word.field(piece * bits, bits, false));
        let difference = a.int(IntOp::Max, false, b) - a.int(IntOp::Min, false, b);
        sum + if name.starts_with('m') { b.equals(0).select(0, difference) } else { difference }
    })
}

/// The forms with two sources add to their destination.
fn start<'s>(site: &'s Site, call: &Call<'s>) -> Word<'s> {
    if site.instruction.sources.len() == 2 { site.old() } else { call.sources[2] }.low()
}

fn of_floats<'s>(site: &'s Site, call: &Call<'s>) -> Float<'s> {
    let (instruction, result) = (site.instruction, format(&call.result));
    let of_bytes = call.stem.starts_with("dot4");
    let factor = |index: usize, place: u8| {
        let (bits, name) =
            (call.sources[index], if index == 0 { &call.stem[call.stem.len() - 3..] } else { call.suffix });
        if of_bytes {
            return conversions::from_byte(site, name, bits.low() >> u32::from(8 * place));
        }
        packed::element(site, index, bits, place == 1)
            .float(format(&instruction.sources[index]))
            .to(Format::Single)
    };
    let (packed, start) = (instruction.modifiers.packed, start(site, call).float(result));
    let start = if of_bytes && packed.neg_hi & 4 != 0 { start.abs() } else { start };
    let start = if packed.neg_lo & 4 != 0 { -start } else { start };
    let places = 0..if of_bytes { 4 } else { 2 };
    places
        .fold(start.to(Format::Single), |sum, place| factor(0, place).mul_add(factor(1, place), sum))
        .to(result)
}

fn of_integers<'s>(site: &'s Site, call: &Call<'s>) -> Word<'s> {
    let (parts, start, signed) =
        (call.stem.as_bytes()[3] - b'0', start(site, call), call.result.kind == Kind::Signed);
    // Where the type is `iu`, the bits that would negate the sources say which have signs.
    let has_sign = |index: usize| match call.suffix.starts_with("iu") {
        true => site.instruction.modifiers.packed.neg_lo >> index & 1 != 0,
        false => signed,
    };
    let ([a, b, _], zero) = (call.sources.map(Wide::low), start.of(0));
    let factor = |index: usize, place: u8| match parts {
        2 => packed::element(site, index, call.sources[index], place == 1),
        _ => call.sources[index].low().field(4 * place, 4, has_sign(index)),
    };
    let dot = Operation::Word(WordOp::Dot { parts, first: 0, a_signed: has_sign(0), b_signed: has_sign(1) });
    match (parts, call.clamp) {
        (4, false) => a.apply(dot, &[b, start]),
        (4, true) => a.apply(dot, &[b, zero]).int(IntOp::AddSaturating, signed, start),
        (_, false) => (0..parts).fold(start, |sum, place| factor(0, place) * factor(1, place) + sum),
        (_, true) => {
            let widened =
                |word: Word<'s>| word.apply_wide(Operation::Word(WordOp::Widen { shift: 0, signed }), &[]);
            let products = (0..parts).map(|place| widened(factor(0, place) * factor(1, place)));
            products
                .fold(widened(start), |sum, product| sum.int(IntOp::Add, false, &product.0))
                .saturated(32, signed)
        }
    }
}
