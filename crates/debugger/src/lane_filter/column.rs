//! One number for each lane of a warp. The operators and conversions are the evaluator's own.

use debuginfo::{Type, TypeKind};
use engine::{LaneMask, WARP_SIZE};

use crate::expression::{Binary, operators};
use crate::value::{Number, Scalar};

/// Integers are extended to 64 bits, and floats are the bits of a double.
pub(super) type Column = [u64; WARP_SIZE as usize];

pub(super) const ADDRESS: Scalar = Scalar::Integer { size: 8, is_signed: false };

/// `None` for a type whose values a column can't hold.
pub(super) fn scalar_of(ty: &Type) -> Option<Scalar> {
    let fits = |scalar: &Scalar| scalar.size() <= 8 && !matches!(scalar, Scalar::Half | Scalar::BrainHalf);
    Scalar::of(ty).filter(|scalar| fits(scalar) && !matches!(ty.resolved(), TypeKind::Reference { .. }))
}

#[inline(always)]
pub(super) fn bits_of(number: Number) -> u64 {
    if let Number::Float(value) = number { value.to_bits() } else { number.to_integer() as u64 }
}

/// Each common type gets a loop of its own, in which the evaluator's rule comes down to an instruction or two.
#[inline(always)]
fn in_each_lane(mut column: Column, scalar: Scalar, rule: impl Fn(Scalar, u64) -> Number) -> Column {
    macro_rules! each {
        ($($common:expr),*) => {$(if scalar == $common {
            column.iter_mut().for_each(|bits| *bits = bits_of(rule($common, *bits)));
            return column;
        })*};
    }
    let integer = |size, is_signed| Scalar::Integer { size, is_signed };
    each!(integer(4, true), integer(4, false), integer(8, true), ADDRESS, Scalar::Bool, Scalar::Single);
    column.map(|bits| bits_of(rule(scalar, bits)))
}

/// From the bits that the device stores, or from a result that may have overflowed.
pub(super) fn decode(column: Column, scalar: Scalar) -> Column {
    in_each_lane(
        column,
        scalar,
        #[inline(always)]
        |scalar, bits| scalar.decode(bits.into()),
    )
}

pub(super) fn convert(column: Column, from: Scalar, to: Scalar) -> Column {
    if from.is_float() {
        in_each_lane(
            column,
            to,
            #[inline(always)]
            |to, bits| to.convert(Number::Float(f64::from_bits(bits))),
        )
    } else if from.is_signed() {
        in_each_lane(
            column,
            to,
            #[inline(always)]
            |to, bits| to.convert(Number::Signed(bits.cast_signed().into())),
        )
    } else {
        in_each_lane(
            column,
            to,
            #[inline(always)]
            |to, bits| to.convert(Number::Unsigned(bits.into())),
        )
    }
}

/// `None` if one of `lanes` has an error, which is the evaluator's to report.
pub(super) fn apply(
    operator: Binary,
    left: &Column,
    right: &Column,
    kind: Scalar,
    lanes: LaneMask,
) -> Option<Column> {
    let floats = |lane: usize| (f64::from_bits(left[lane]), f64::from_bits(right[lane]));
    // With their top bits flipped, signed numbers are in the order of unsigned ones.
    let bias = u64::from(kind.is_signed()) << 63;
    match (operators::is_comparison(operator), kind.is_float()) {
        (true, true) => operators::compare(operator, floats),
        (true, false) => operators::compare(operator, |lane| (left[lane] ^ bias, right[lane] ^ bias)),
        (false, true) => {
            Some(convert(operators::on_floats(operator, floats, f64::to_bits)?, Scalar::Double, kind))
        }
        _ if operators::divides(operator) && lanes.lanes().any(|lane| right[lane] == 0) => None,
        _ => Some(decode(
            operators::on_64_bits(operator, kind.is_signed(), |lane| (left[lane], right[lane]))?,
            kind,
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::builtin;

    fn column(number: Number) -> Column {
        [bits_of(number); WARP_SIZE as usize]
    }

    #[test]
    fn operators_give_the_devices_results_at_the_edges() {
        let of = |operator, (size, is_signed), left, right| {
            let kind = scalar_of(&builtin::integer(size, is_signed)).unwrap();
            let [left, right] = [left, right].map(|number| column(Number::Signed(number)));
            apply(operator, &left, &right, kind, LaneMask(1)).map(|result| result[0].cast_signed())
        };
        let (int, unsigned, long) = ((4, true), (4, false), (8, true));
        assert_eq!(of(Binary::Add, int, i32::MAX.into(), 1), Some(i32::MIN.into()));
        assert_eq!(of(Binary::Subtract, unsigned, 0, 1), Some(u32::MAX.into()));
        assert_eq!(of(Binary::Divide, long, i64::MIN.into(), -1), Some(i64::MIN));
        assert_eq!(of(Binary::Remainder, long, i64::MIN.into(), -1), Some(0));
        assert_eq!(of(Binary::Remainder, int, -7, 2), Some(-1));
        assert_eq!(of(Binary::Divide, int, 1, 0), None);
        assert_eq!(of(Binary::ShiftLeft, int, 1, 32), Some(0));
        assert_eq!(of(Binary::ShiftRight, int, -8, -1), Some(-1));
        assert_eq!(of(Binary::Less, int, -1, 0), Some(1));
        assert_eq!(of(Binary::Less, (8, false), -1, 0), Some(0));
    }
}
