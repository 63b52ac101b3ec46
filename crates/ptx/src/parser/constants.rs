//! Literals and constant expressions (PTX ISA, "Constants"). They follow C, with 64-bit types only.

use std::cmp::Ordering;

use super::{Parsed, Parser, ascii, quoted};
use crate::Literal;
use crate::lexer::Kind;

#[derive(Debug, Clone, Copy)]
enum Value {
    Signed(i64),
    Unsigned(u64),
    /// `0f...` keeps its exact bits until it is used in arithmetic.
    Single(u32),
    Double(f64),
}

use Value::{Double, Signed, Single, Unsigned};

const NEEDS_INTEGERS: &str = "this operator takes only integers";

impl Value {
    fn bits(self) -> Result<u64, &'static str> {
        match self {
            Signed(value) => Ok(value as u64),
            Unsigned(value) => Ok(value),
            Single(_) | Double(_) => Err(NEEDS_INTEGERS),
        }
    }

    fn float(self) -> f64 {
        match self {
            Signed(value) => value as f64,
            Unsigned(value) => value as f64,
            Single(bits) => f32::from_bits(bits).into(),
            Double(value) => value,
        }
    }

    fn truth(holds: bool) -> Value {
        Signed(holds.into())
    }
}

/// C's usual arithmetic conversions: both results are of one kind.
fn convert(left: Value, right: Value) -> (Value, Value) {
    match (left, right, left.bits(), right.bits()) {
        (Signed(_), Signed(_), ..) => (left, right),
        (.., Ok(left), Ok(right)) => (Unsigned(left), Unsigned(right)),
        _ => (Double(left.float()), Double(right.float())),
    }
}

fn precedence(operator: &[u8]) -> Option<u8> {
    Some(match operator {
        b"*" | b"/" | b"%" => 10,
        b"+" | b"-" => 9,
        b"<<" | b">>" => 8,
        b"<" | b">" | b"<=" | b">=" => 7,
        b"==" | b"!=" => 6,
        b"&" => 5,
        b"^" => 4,
        b"|" => 3,
        b"&&" => 2,
        b"||" => 1,
        _ => return None,
    })
}

fn compare(left: Value, right: Value) -> Option<Ordering> {
    match convert(left, right) {
        (Signed(left), Signed(right)) => Some(left.cmp(&right)),
        (Unsigned(left), Unsigned(right)) => Some(left.cmp(&right)),
        (left, right) => left.float().partial_cmp(&right.float()),
    }
}

fn apply(operator: &[u8], left: Value, right: Value) -> Result<Value, &'static str> {
    let order = compare(left, right);
    let (converted, _) = convert(left, right);
    let (x, y) = (left.float(), right.float());
    match (operator, converted) {
        (b"<", _) => Ok(Value::truth(order.is_some_and(Ordering::is_lt))),
        (b">", _) => Ok(Value::truth(order.is_some_and(Ordering::is_gt))),
        (b"<=", _) => Ok(Value::truth(order.is_some_and(Ordering::is_le))),
        (b">=", _) => Ok(Value::truth(order.is_some_and(Ordering::is_ge))),
        (b"==", _) => Ok(Value::truth(order == Some(Ordering::Equal))),
        (b"!=", _) => Ok(Value::truth(order != Some(Ordering::Equal))),
        (b"+", Double(_)) => Ok(Double(x + y)),
        (b"-", Double(_)) => Ok(Double(x - y)),
        (b"*", Double(_)) => Ok(Double(x * y)),
        (b"/", Double(_)) => Ok(Double(x / y)),
        (b"<<" | b">>", _) => {
            integer_operation(operator, left.bits()?, right.bits()?, matches!(left, Signed(_)))
        }
        _ => integer_operation(operator, left.bits()?, right.bits()?, matches!(converted, Signed(_))),
    }
}

fn integer_operation(operator: &[u8], a: u64, b: u64, signed: bool) -> Result<Value, &'static str> {
    let bits = match operator {
        b"/" | b"%" if b == 0 => return Err("division by zero in a constant expression"),
        b"&&" => return Ok(Value::truth(a != 0 && b != 0)),
        b"||" => return Ok(Value::truth(a != 0 || b != 0)),
        // Unlike C's, PTX's remainder reads both operands as unsigned.
        b"%" => return Ok(Unsigned(a % b)),
        b"+" => a.wrapping_add(b),
        b"-" => a.wrapping_sub(b),
        b"*" => a.wrapping_mul(b),
        b"/" if signed => (a as i64).wrapping_div(b as i64) as u64,
        b"/" => a / b,
        b"<<" => a.wrapping_shl(b as u32),
        b">>" if signed => (a as i64).wrapping_shr(b as u32) as u64,
        b">>" => a.wrapping_shr(b as u32),
        b"&" => a & b,
        b"^" => a ^ b,
        _ => a | b,
    };
    Ok(if signed { Signed(bits as i64) } else { Unsigned(bits) })
}

fn digits(text: &[u8], radix: u32) -> Option<u64> {
    if text.is_empty() {
        return None;
    }
    let mut value = 0u64;
    for &byte in text {
        value = value.checked_mul(radix.into())?.checked_add(char::from(byte).to_digit(radix)?.into())?;
    }
    Some(value)
}

fn number(text: &[u8]) -> Option<Value> {
    let (magnitude, unsigned) = match text {
        [rest @ .., b'U'] => (rest, true),
        _ => (text, false),
    };
    let value = match magnitude {
        [b'0', b'f' | b'F', hex @ ..] if hex.len() == 8 => {
            return Some(Single(digits(&text[2..], 16)? as u32));
        }
        [b'0', b'd' | b'D', hex @ ..] if hex.len() == 16 => {
            return Some(Double(f64::from_bits(digits(&text[2..], 16)?)));
        }
        [b'0', b'x' | b'X', hex @ ..] => digits(hex, 16),
        [b'0', b'b' | b'B', binary @ ..] => digits(binary, 2),
        [b'0', ..] => digits(magnitude, 8),
        _ => digits(magnitude, 10),
    };
    match value {
        Some(value) if unsigned || value > i64::MAX as u64 => Some(Unsigned(value)),
        Some(value) => Some(Signed(value as i64)),
        None if text.iter().any(|byte| b".eE".contains(byte)) => ascii(text).parse().ok().map(Double),
        None => None,
    }
}

impl Parser<'_> {
    /// Whether the next token is a word other than the constant `WARP_SZ`.
    pub(super) fn at_name(&self) -> bool {
        self.token.kind == Kind::Word && !self.is("WARP_SZ")
    }

    pub(super) fn constant(&mut self) -> Parsed<Literal> {
        Ok(match self.conditional()? {
            Signed(value) => Literal::Int(value as u64),
            Unsigned(value) => Literal::Int(value),
            Single(bits) => Literal::F32(bits),
            Double(value) => Literal::F64(value.to_bits()),
        })
    }

    pub(super) fn integer(&mut self) -> Parsed<u64> {
        let line = self.token.at.line;
        self.conditional()?.bits().map_err(|_| self.error_at(line, "expected an integer, found a float"))
    }

    /// The `+4` or `-4` after a name, or 0.
    pub(super) fn offset(&mut self) -> Parsed<i64> {
        Ok(if self.is("+") || self.is("-") { self.integer()? as i64 } else { 0 })
    }

    /// One integer token with no operators.
    pub fn integer_literal(&mut self) -> Parsed<u64> {
        if self.token.kind == Kind::Number
            && let Some(Ok(value)) = number(self.token.text).map(Value::bits)
        {
            self.advance();
            return Ok(value);
        }
        Err(self.expected("an integer"))
    }

    pub(super) fn small_integer(&mut self) -> Parsed<u32> {
        let line = self.token.at.line;
        let value = if self.eat("WARP_SZ") { 32 } else { self.integer_literal()? };
        u32::try_from(value).map_err(|_| self.error_at(line, format!("{value} does not fit in 32 bits")))
    }

    fn conditional(&mut self) -> Parsed<Value> {
        let condition = self.binary(1)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let condition = condition.bits().map_err(|message| self.error(message))?;
        let if_true = self.nested(Self::conditional)?;
        self.expect(":")?;
        let if_false = self.nested(Self::conditional)?;
        // As in ptxas, the other operand's type does not matter.
        Ok(if condition != 0 { if_true } else { if_false })
    }

    fn binary(&mut self, loosest: u8) -> Parsed<Value> {
        let mut left = self.unary()?;
        while let Some(level) = precedence(self.token.text).filter(|&level| level >= loosest) {
            let operator = self.advance();
            let right = self.nested(|parser| parser.binary(level + 1))?;
            left = apply(operator.text, left, right).map_err(|why| self.error_at(operator.at.line, why))?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed<Value> {
        if let [b'.', b'0'..=b'9', ..] = self.token.text {
            self.token = self.lexer.reread_as_number(self.token);
        }
        let token = self.token;
        match token.text {
            _ if token.kind == Kind::Number => {
                let value = number(self.advance().text);
                value.ok_or_else(|| {
                    self.error_at(
                        token.at.line,
                        format!("{} is not a valid 64-bit number", quoted(token.text)),
                    )
                })
            }
            b"WARP_SZ" => {
                self.advance();
                Ok(Signed(32))
            }
            b"+" | b"-" | b"!" | b"~" => {
                self.advance();
                self.prefixed(token.text)
            }
            b"(" => {
                self.advance();
                if self.is(".s64") || self.is(".u64") {
                    let cast = self.advance();
                    self.expect(")")?;
                    return self.prefixed(cast.text);
                }
                let value = self.nested(Self::conditional)?;
                self.expect(")")?;
                Ok(value)
            }
            _ => Err(self.expected("a value")),
        }
    }

    /// Applies a unary operator or a cast to what follows it.
    fn prefixed(&mut self, operator: &[u8]) -> Parsed<Value> {
        let line = self.token.at.line;
        let value = self.nested(Self::unary)?;
        Ok(match (operator, value, value.bits()) {
            (b"+", ..) => value,
            (b"-", Signed(value), _) => Signed(value.wrapping_neg()),
            (b"-", Unsigned(value), _) => Unsigned(value.wrapping_neg()),
            (b"-", Single(bits), _) => Single(bits ^ (1 << 31)),
            (b"-", Double(value), _) => Double(-value),
            (b"!", _, Ok(bits)) => Value::truth(bits == 0),
            (b"~", _, Ok(bits)) => Unsigned(!bits),
            (b".s64", _, Ok(bits)) => Signed(bits as i64),
            (b".u64", _, Ok(bits)) => Unsigned(bits),
            _ => return Err(self.error_at(line, NEEDS_INTEGERS)),
        })
    }
}
