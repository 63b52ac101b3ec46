//! Instructions that work on two values in each lane, and those that mix halves with singles.

use amdgpu::{Encoding, Kind, Operand, Packed, Part, Value as Place};
use ir::operation::{Format, Rounding};
use ir::semantics::{from_double, to_double};

use super::call::Call;
use super::operands::{Site, format};
use super::words::{Wide, Word};
use super::{floats, integers};

/// The lower or the upper element that `op_sel` and `neg` make of a packed source.
pub(super) fn element<'s>(site: &'s Site, index: usize, bits: Wide<'s>, is_upper: bool) -> Word<'s> {
    let (instruction, source) = (site.instruction, site.instruction.sources[index]);
    let usual = Packed { op_sel_hi: 7, ..Packed::default() };
    let packed = if instruction.encoding == Encoding::Vop3p { instruction.modifiers.packed } else { usual };
    let (picks, signs) =
        if is_upper { (packed.op_sel_hi, packed.neg_hi) } else { (packed.op_sel, packed.neg_lo) };
    let pick = picks >> index & 1;
    let neg = signs >> index & 1 != 0 && matches!(source.kind, Kind::Float | Kind::Brain);
    let (word, part) = if source.bits == 16 {
        (bits.low(), Part::Half(pick))
    } else {
        (bits.0[usize::from(pick)], Part::Whole)
    };
    site.modified(&Operand { elements: 1, part, neg, abs: false, sext: false, ..source }, word.widened())
        .low()
}

pub(super) fn result<'s>(site: &'s Site, name: &'s str, bits: [Wide<'s>; 3]) -> Option<Wide<'s>> {
    let instruction = site.instruction;
    let (result, clamp) = (Operand { elements: 1, ..instruction.destination? }, instruction.modifiers.clamp);
    let Some(name) = name.strip_prefix("pk_") else {
        return Some(mixed(site, &Call::new(name, result, bits, clamp)));
    };
    if name == "mov_b32" {
        return Some(Wide([0, 1].map(|index| element(site, index, bits[index], false))));
    }
    let [low, high] = [false, true].map(|is_upper| {
        let mut call = Call::new(name, result, bits, clamp);
        for (index, source) in call.sources.iter_mut().enumerate().take(instruction.sources.len()) {
            *source = element(site, index, *source, is_upper).widened();
        }
        if call.stem == "fmac" {
            (call.stem, call.sources[2]) =
                ("fma", (site.old().low() >> (16 * u32::from(is_upper))).widened());
        }
        match result.kind {
            Kind::Float => Some(floats::finished(site, &call, floats::result(site, &call)?.bits).low()),
            _ => Some(integers::result(site, &call)?.low()),
        }
    });
    Some(if result.bits == 16 { low?.with_field(16, 16, high?).widened() } else { Wide([low?, high?]) })
}

/// A source is a half where `op_sel_hi` says so, and else a single.
fn mixed<'s>(site: &'s Site, call: &Call<'s>) -> Wide<'s> {
    let (packed, sources) = (site.instruction.modifiers.packed, &site.instruction.sources);
    let [a, b, c] = [0, 1, 2].map(|index| {
        let (source, word) = (sources[index], call.sources[index].low());
        let single = match source.value {
            _ if packed.op_sel_hi >> index & 1 != 0 => {
                let half = word >> (16 * u32::from(packed.op_sel >> index & 1));
                site.float(half.widened(), Format::Half).to(Format::Single).word()
            }
            // An inline float was decoded as a half.
            Place::Constant(half @ 0x100..=0xffff) if !source.is_literal => word.of(from_double(
                to_double(half, Format::Half, false),
                Format::Single,
                Rounding::NearestEven,
            ) as u32),
            _ => word,
        };
        site.float(site.modified(&Operand { bits: 32, ..source }, single.widened()), Format::Single)
    });
    floats::finished(site, call, a.mul_add(b, c).to(format(&call.result)).bits)
}
