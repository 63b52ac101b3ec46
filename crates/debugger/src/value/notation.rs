//! Single numbers and characters, as GDB writes them.

use debuginfo::Enum;

use super::scalar::{Number, Scalar, extend};

/// The letter of `print/FMT`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Hexadecimal,
    /// Hexadecimal, padded to the type's width.
    Padded,
    Octal,
    Binary,
    Signed,
    Unsigned,
    Character,
    Float,
    Address,
}

/// `bits` holds a value of `size` bytes. A float is converted for the decimal formats, and the others show its bits.
pub(super) fn formatted(format: Format, scalar: Scalar, bits: u128, size: u64) -> String {
    match format {
        Format::Hexadecimal | Format::Address => format!("{bits:#x}"),
        Format::Padded => format!("0x{bits:0width$x}", width = size as usize * 2),
        Format::Octal if bits == 0 => "0".to_owned(),
        Format::Octal => format!("0{bits:o}"),
        Format::Binary => format!("{bits:b}"),
        Format::Signed | Format::Unsigned if let Number::Float(value) = scalar.decode(bits) => {
            match value.is_finite() {
                true => format!("{:.0}", value.trunc() + 0.0),
                false => number(scalar, bits),
            }
        }
        Format::Signed => plain(extend(bits, size * 8, true)),
        Format::Unsigned => bits.to_string(),
        Format::Character => {
            let is_signed = !matches!(scalar, Scalar::Integer { is_signed: false, .. });
            character(extend(scalar.decode(bits).to_integer() as u128, 8, is_signed))
        }
        Format::Float => match (scalar, size) {
            (Scalar::Integer { .. }, 4) => number(Scalar::Single, bits),
            (Scalar::Integer { .. }, 8) => number(Scalar::Double, bits),
            _ => number(scalar, bits),
        },
    }
}

/// A float gets the digits that tell it from its neighbours.
pub(super) fn number(scalar: Scalar, bits: u128) -> String {
    let (digits, fraction_bits) = match scalar {
        Scalar::Bool | Scalar::Integer { .. } => return plain(scalar.decode(bits)),
        Scalar::BrainHalf => (4, 7),
        Scalar::Half => (5, 10),
        Scalar::Single => (9, 23),
        Scalar::Double => (17, 52),
    };
    let value = scalar.decode(bits).to_float();
    let sign = if value.is_sign_negative() { "-" } else { "" };
    match value {
        _ if value.is_nan() => format!("{sign}nan({:#x})", bits & ((1 << fraction_bits) - 1)),
        _ if value.is_infinite() => format!("{sign}inf"),
        _ => general(value, digits),
    }
}

fn plain(number: Number) -> String {
    match number {
        Number::Unsigned(value) => value.to_string(),
        number => number.to_integer().to_string(),
    }
}

/// C's `%.*g`.
fn general(value: f64, digits: i32) -> String {
    let trim = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned()
    };
    let scientific = format!("{value:.*e}", digits as usize - 1);
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    match exponent.parse().unwrap_or(0) {
        exponent if (-4..digits).contains(&exponent) => {
            trim(&format!("{value:.*}", (digits - 1 - exponent) as usize))
        }
        exponent => format!("{}e{exponent:+03}", trim(mantissa)),
    }
}

/// `65 'A'`
pub(super) fn character(number: Number) -> String {
    format!("{} '{}'", plain(number), escaped(number.to_integer() as u8, '\''))
}

pub(super) fn escaped(byte: u8, quote: char) -> String {
    match char::from(byte) {
        character if character == quote || character == '\\' => format!("\\{character}"),
        character @ ' '..='~' => character.to_string(),
        '\x07'..='\r' => format!("\\{}", char::from(b"abtnvfr"[usize::from(byte) - 7])),
        _ => format!("\\{byte:03o}"),
    }
}

/// An enumerator's name, or for an enum whose enumerators are single bits, those that are set.
pub(super) fn enumerator(definition: &Enum, number: Number) -> String {
    let value = number.to_integer();
    let enumerators = &definition.enumerators;
    if let Some((name, _)) = enumerators.iter().find(|(_, known)| *known == value) {
        return name.clone();
    }
    if value <= 0 || enumerators.is_empty() || enumerators.iter().any(|(_, flag)| flag.count_ones() > 1) {
        return plain(number);
    }
    let (mut names, mut rest) = (Vec::new(), value);
    for (name, flag) in enumerators {
        if rest & flag != 0 {
            names.push(name.clone());
            rest &= !flag;
        }
    }
    names.extend((rest != 0).then(|| format!("unknown: {rest:#x}")));
    format!("({})", names.join(" | "))
}
