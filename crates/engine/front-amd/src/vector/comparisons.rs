//! `v_cmp`, `v_cmpx`, and the scalar unit's comparisons of floats.

use amdgpu::Kind;
use ir::operation::{Format, Int, Operation, Relation};

use super::call::Call;
use super::operands::{Site, format};
use super::words::{Float, Word, narrow};

pub(super) fn truth<'s>(site: &'s Site, call: &Call<'s>) -> Option<Word<'s>> {
    let (condition, operand, [a, b, _]) =
        (call.stem.split_once('_')?.1, &site.instruction.sources[0], call.sources);
    // The relation, whether its operands are swapped, and whether it holds of a NaN.
    let (relation, swapped, unordered) = match condition {
        "class" => return Some(is_in_class(a.float(format(operand)), b.low())),
        "f" => return Some(site.number(0)),
        "t" | "tru" => return Some(site.number(u32::MAX)),
        "eq" => (Relation::Equal, false, false),
        "ne" | "lg" => (Relation::Unequal, false, false),
        "lt" => (Relation::Less, false, false),
        "le" => (Relation::LessOrEqual, false, false),
        "gt" => (Relation::Less, true, false),
        "ge" => (Relation::LessOrEqual, true, false),
        "o" => (Relation::Always, false, false),
        "u" => (Relation::Never, false, true),
        "nlg" => (Relation::Equal, false, true),
        "neq" => (Relation::Unequal, false, true),
        "nge" => (Relation::Less, false, true),
        "ngt" => (Relation::LessOrEqual, false, true),
        "nle" => (Relation::Less, true, true),
        "nlt" => (Relation::LessOrEqual, true, true),
        _ => return None,
    };
    let ([a, b], signed) = (if swapped { [b, a] } else { [a, b] }, operand.kind == Kind::Signed);
    Some(match operand.kind {
        Kind::Float => {
            site.float(a, format(operand)).compare(relation, unordered, site.float(b, format(operand)))
        }
        _ if operand.bits == 64 => {
            let int = if signed { Int::S64 } else { Int::U64 };
            a.low().apply(Operation::CompareInt(relation, int), &[a.0[1], b.0[0], b.0[1]])
        }
        _ => a.low().apply(Operation::CompareInt(relation, narrow(signed)), &[b.low()]),
    })
}

/// Its size, in a word that is ordered against the top words of powers of two as the whole value is.
pub(super) fn size(value: Float) -> Word {
    let top = value.abs().top();
    if value.format == Format::Double { top | value.word().equals(0).select(0, 1) } else { top }
}

/// The mask has bits for signalling and quiet NaNs, then from -∞ to ∞: normal, subnormal and zero on each side.
/// As the size grows, the answer flips wherever two classes' bits differ. So a constant mask leaves only a few tests.
fn is_in_class<'s>(value: Float<'s>, mask: Word<'s>) -> Word<'s> {
    let (size, infinity) = (size(value), value.infinity());
    let least_normal = infinity & infinity.wrapping_neg();
    let is_positive = (value.top() & value.sign_bit()).equals(0);
    // For each class by size: where it starts, and its bit if it is positive and if it is negative.
    let classes = [
        (0, 6, 5),
        (1, 7, 4),
        (least_normal, 8, 3),
        (infinity, 9, 2),
        (infinity + 1, 0, 0),
        (infinity + least_normal / 2, 1, 1),
    ];
    let bit = |number| mask.field(number, 1, true);
    let flips = classes.windows(2).map(|pair| {
        let ((_, positive, negative), (start, next_positive, next_negative)) = (pair[0], pair[1]);
        let differs =
            is_positive.select(bit(positive) ^ bit(next_positive), bit(negative) ^ bit(next_negative));
        size.below(start) & differs
    });
    flips.fold(bit(1), |answer, flip| answer ^ flip)
}
