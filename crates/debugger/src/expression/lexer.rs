//! Splits an expression into tokens, and gives literals their C types.

use debuginfo::{AddressSpace, TypeKind};
use unicode_normalization::UnicodeNormalization;

use super::HistoryIndex;
use crate::value::{Number, builtin};
use crate::{Error, ExpressionError, Language, Result, Value};

/// This also bounds the depth of the parser's and the evaluator's recursion.
const MAX_TOKENS: usize = 1000;

/// Longest first.
const PUNCTUATORS: [&str; 46] = [
    "<<=", ">>=", "->", "::", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "++", "--", "+=", "-=", "*=",
    "/=", "%=", "&=", "|=", "^=", "+", "-", "*", "/", "%", "<", ">", "&", "|", "^", "!", "~", "?", ":", "(",
    ")", "[", "]", "{", "}", ".", ",", "@", "=",
];

#[derive(Debug, Clone)]
pub(super) enum Token<'a> {
    Literal(Value),
    Word(&'a str),
    History(HistoryIndex),
    Convenience(&'a str),
    Punctuator(&'static str),
}

/// Each token with the offset at which it starts.
pub(super) fn tokens(text: &str) -> Result<Vec<(usize, Token<'_>)>> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let starts_number = rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit());
        let (token, length) = match first {
            _ if starts_number => {
                let length = number_length(rest);
                (Token::Literal(number(&rest[..length])?), length)
            }
            '\'' | '"' => quoted(rest, first)?,
            _ if let Some((pointer, length)) = pointer_into_space(rest) => (Token::Literal(pointer), length),
            _ if is_word(first) => {
                let word = &rest[..rest.find(|c| !is_word(c)).unwrap_or(rest.len())];
                (if first == '$' { history(word)? } else { Token::Word(word) }, word.len())
            }
            _ => match PUNCTUATORS.into_iter().find(|punctuator| rest.starts_with(punctuator)) {
                Some(punctuator) => (Token::Punctuator(punctuator), punctuator.len()),
                None => return Err(ExpressionError::InvalidCharacter { first: first.to_string() }.into()),
            },
        };
        tokens.push((text.len() - rest.len(), token));
        if tokens.len() > MAX_TOKENS {
            return Err(ExpressionError::TooLong { limit: MAX_TOKENS }.into());
        }
        rest = rest[length..].trim_start();
    }
    Ok(tokens)
}

/// What ROCgdb writes as `local#16`, and its length: a pointer into the memory that it names.
fn pointer_into_space(text: &str) -> Option<(Value, usize)> {
    let (name, rest) = text.split_once('#')?;
    let space = match name {
        "local" => AddressSpace::Shared,
        "private_lane" => AddressSpace::Local,
        "global" | "generic" => AddressSpace::Generic,
        _ => return None,
    };
    let digits = rest.split(|c: char| !c.is_ascii_alphanumeric()).next()?;
    let address = digits.strip_prefix("0x").map_or(digits.parse(), |it| u64::from_str_radix(it, 16)).ok()?;
    let ty = TypeKind::Pointer { target: TypeKind::Void.into(), space }.into();
    Some((Value::from_bytes(ty, &address.to_le_bytes()), name.len() + 1 + digits.len()))
}

fn is_word(character: char) -> bool {
    debuginfo::is_word(character) || character == '$'
}

/// The expression with each name as debug information has it. Python takes `µ` and `μ` for one letter.
pub(super) fn respelled(text: &str, language: Language) -> Result<String> {
    let mut respelled = text.to_owned();
    for (start, token) in tokens(text)?.into_iter().rev() {
        if let Token::Word(word) = token
            && text[start..].starts_with(word)
        {
            let plain = debuginfo::unescaped(word);
            let name = if language == Language::Python { plain.nfkc().collect() } else { plain };
            respelled.replace_range(start..start + word.len(), &name);
        }
    }
    Ok(respelled)
}

fn history(word: &str) -> Result<Token<'_>> {
    let index = match (word.strip_prefix("$$"), &word[1..]) {
        (Some(""), _) => Some(HistoryIndex::Back(1)),
        (Some(count), _) => count.parse().ok().map(HistoryIndex::Back),
        (None, "" | "0") => Some(HistoryIndex::Back(0)),
        (None, name) if !name.starts_with(|c: char| c.is_ascii_digit()) => {
            return Ok(Token::Convenience(name));
        }
        (None, number) => number.parse().ok().map(HistoryIndex::Absolute),
    };
    index
        .map(Token::History)
        .ok_or_else(|| Error::from(ExpressionError::InvalidHistoryNumber { word: word.to_string() }))
}

fn number_length(text: &str) -> usize {
    let exponents: &[u8] = if text.starts_with("0x") || text.starts_with("0X") { b"pP" } else { b"eE" };
    let bytes = text.as_bytes();
    let continues = |index: usize| match bytes[index] {
        b'+' | b'-' => exponents.contains(&bytes[index - 1]),
        byte => byte.is_ascii_alphanumeric() || byte == b'.',
    };
    (1..bytes.len()).find(|&index| !continues(index)).unwrap_or(bytes.len())
}

fn number(text: &str) -> Result<Value> {
    let invalid = || Error::from(ExpressionError::InvalidNumber { text: text.to_string() });
    let lower = text.to_ascii_lowercase();
    let (radix, digits) = match lower.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0b", digits)) => (2, digits),
        _ => (if lower.starts_with('0') { 8 } else { 10 }, &lower[..]),
    };
    if digits.contains(if radix == 16 { ['.', 'p'] } else { ['.', 'e'] }) {
        let (body, is_single) = digits
            .strip_suffix('f')
            .map_or((digits.trim_end_matches(['l', 'h']), false), |body| (body, true));
        let value = match radix {
            16 => hexadecimal_float(body),
            _ if is_single => body.parse::<f32>().ok().map(f64::from),
            _ => body.parse().ok(),
        };
        let ty = match digits.chars().next_back() {
            Some('f') => builtin::float(),
            Some('h') => builtin::half(),
            _ => builtin::double(),
        };
        return Value::from_number(ty, Number::Float(value.ok_or_else(invalid)?));
    }
    let (digits, suffix) = digits.split_at(digits.trim_end_matches(['u', 'l']).len());
    if !["", "u", "l", "ul", "lu", "ll", "ull", "llu"].contains(&suffix) {
        return Err(invalid());
    }
    let value = u64::from_str_radix(digits, radix).map_err(|error| match error.kind() {
        std::num::IntErrorKind::PosOverflow => Error::from(ExpressionError::NumberTooLarge),
        _ => invalid(),
    })?;
    // C11 6.4.4.1: the first type that can hold it. A plain decimal is never `unsigned int`.
    let (is_unsigned, is_long) = (suffix.contains('u'), suffix.contains('l'));
    let (size, is_signed) = match value {
        ..=0x7fff_ffff if !is_long => (4, !is_unsigned),
        ..=0xffff_ffff if !is_long && (is_unsigned || radix != 10) => (4, false),
        _ => (8, !is_unsigned && i64::try_from(value).is_ok()),
    };
    let ty =
        if suffix.contains("ll") { builtin::long_long(is_signed) } else { builtin::integer(size, is_signed) };
    Value::from_number(ty, Number::Signed(value.into()))
}

fn hexadecimal_float(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once('p')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok()?;
    let exponent = exponent.parse::<i32>().ok()?.checked_sub(4 * i32::try_from(fraction.len()).ok()?)?;
    // In two steps, as 2^exponent alone may be out of range.
    Some(digits as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2))
}

/// A character, a string, or as in GDB a name in single quotes.
fn quoted(text: &str, quote: char) -> Result<(Token<'_>, usize)> {
    let unmatched = || {
        Error::from(if quote == '"' { ExpressionError::OpenString } else { ExpressionError::OpenCharacter })
    };
    let mut bytes = Vec::new();
    let mut rest = &text.as_bytes()[1..];
    loop {
        let (byte, length) = match rest {
            [] => return Err(unmatched()),
            [end, ..] if char::from(*end) == quote => break,
            [b'\\', escaped @ ..] => {
                escape(escaped).map(|(byte, length)| (byte, length + 1)).ok_or_else(unmatched)?
            }
            [byte, ..] => (*byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    let end = text.len() - rest.len();
    let token = match (quote, bytes.len()) {
        ('"', length) => {
            bytes.push(0);
            Token::Literal(Value::from_bytes(builtin::char().array(length as u64 + 1), &bytes))
        }
        (_, 0) => return Err(ExpressionError::EmptyCharacter.into()),
        (_, 1) => Token::Literal(Value::from_bytes(builtin::char(), &bytes)),
        _ => Token::Word(&text[1..end]),
    };
    Ok((token, end + 1))
}

/// The byte that follows a backslash, and how many characters spell it.
fn escape(text: &[u8]) -> Option<(u8, usize)> {
    let digits = |text: &[u8], radix: u32, most| {
        let digits = text.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
        digits.fold((0u8, 0), |(value, count), digit| ((u32::from(value) * radix + digit) as u8, count + 1))
    };
    Some(match *text.first()? {
        b'0'..=b'7' => digits(text, 8, 3),
        b'x' => {
            let (value, count) = digits(&text[1..], 16, 2);
            (value, count + 1)
        }
        letter => {
            (b"abtnvfr".iter().position(|&known| known == letter).map_or(letter, |index| 7 + index as u8), 1)
        }
    })
}
