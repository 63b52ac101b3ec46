//! An instruction's fields, and what the numbers in its operand fields stand for.

use crate::tables::{self, Class, Row, Typed};
use crate::{Encoding, Error, Instruction, Kind, Operand, Special, Target, Value, scalar};

/// The first vector register, in a field that can also name scalars and constants.
pub const VECTORS: u32 = 256;
pub const LITERAL: u32 = 255;

pub struct Reader {
    pub target: Target,
    pub is_wave64: bool,
    /// The next sixteen bytes, or zeros where the code has ended.
    bits: u128,
    /// Those of the encoding, which any literal follows.
    pub words: u32,
    has_literal: bool,
    mnemonic: &'static str,
}

impl Reader {
    pub fn new(bytes: &[u8], target: Target, is_wave64: bool) -> Reader {
        let bits = bytes.iter().take(16).rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
        Reader { target, is_wave64, bits, words: 1, has_literal: false, mnemonic: "" }
    }

    pub fn size(&self) -> u8 {
        4 * (self.words as u8 + u8::from(self.has_literal))
    }

    pub fn field(&self, at: u32, bits: u32) -> u32 {
        (self.bits >> at) as u32 & (u32::MAX >> (32 - bits))
    }

    pub fn signed(&self, at: u32, bits: u32) -> i32 {
        (self.field(at, bits) << (32 - bits)) as i32 >> (32 - bits)
    }

    pub fn flag(&self, at: u32) -> bool {
        self.field(at, 1) != 0
    }

    pub fn unknown(&self) -> Error {
        Error::Unknown(self.bits as u32)
    }

    pub fn reserved(&self) -> Error {
        Error::Reserved(self.mnemonic)
    }

    /// The instruction with this opcode, as yet with no operands.
    pub fn start(&mut self, encoding: Encoding, opcode: u32) -> Result<(Instruction, &'static Row), Error> {
        let row = tables::find(self.target, encoding, opcode).ok_or(self.unknown())?;
        self.mnemonic = row.mnemonic;
        let instruction = Instruction {
            target: self.target,
            size: 0,
            encoding,
            name: row.name,
            mnemonic: row.mnemonic,
            destination: None,
            carry: None,
            sources: Vec::new(),
            immediate: 0,
            memory: Default::default(),
            modifiers: Default::default(),
            dual: None,
            row,
        };
        Ok((instruction, row))
    }

    /// An operand that is written, or that can only be a register.
    pub fn register(&mut self, typed: Typed, code: u32) -> Result<Operand, Error> {
        if (128..VECTORS).contains(&code) { Err(self.reserved()) } else { self.operand(typed, code) }
    }

    /// The vector register with this number, or the accumulation register if `accumulates`.
    pub fn vector(&mut self, typed: Typed, number: u32, accumulates: bool) -> Result<Operand, Error> {
        let class = if accumulates { Class::Accumulator } else { typed.class };
        self.operand(Typed { class, ..typed }, VECTORS + number)
    }

    pub fn operand(&mut self, typed: Typed, code: u32) -> Result<Operand, Error> {
        let mut operand = typed.operand;
        if operand.kind == Kind::Mask && self.is_wave64 {
            (operand.words, operand.bits) = (2, 64);
        }
        let (end, is_wide) = (code + u32::from(operand.words), operand.bits == 64);
        let (null, m0) = if self.target.is_cdna() { (125, 124) } else { (124, 125) };
        let special = [
            Special::SharedBase,
            Special::SharedLimit,
            Special::PrivateBase,
            Special::PrivateLimit,
            Special::ExitingWave,
        ];
        let integer =
            |value: i64| Value::Constant(if is_wide { value as u64 } else { u64::from(value as u32) });
        operand.value = match code {
            _ if code == null => Value::Null,
            _ if code == m0 && operand.words == 1 => Value::Scalar(scalar::M0),
            0..124 if end <= 124 => Value::Scalar(code as u8),
            126..128 if end <= 128 => Value::Scalar(code as u8),
            128..=192 => integer(i64::from(code) - 128),
            193..=208 => integer(192 - i64::from(code)),
            235..=239 => Value::Special(special[code as usize - 235]),
            240..=248 => Value::Constant(operand.inline_float(code as usize - 240)),
            251 => Value::Special(Special::VccIsZero),
            252 => Value::Special(Special::ExecIsZero),
            253 => Value::Special(Special::Scc),
            254 => Value::Special(Special::LdsDirect),
            LITERAL => {
                (self.has_literal, operand.is_literal) = (true, true);
                let literal = self.field(32 * self.words, 32);
                match operand.kind {
                    Kind::Float if is_wide => Value::Constant(u64::from(literal) << 32),
                    Kind::Signed => integer((literal as i32).into()),
                    _ => Value::Constant(literal.into()),
                }
            }
            VECTORS.. if end <= 2 * VECTORS => match typed.class {
                Class::Usual => Value::Vector(code as u8),
                Class::Accumulator => Value::Accumulator(code as u8),
                Class::Scalar | Class::Literal => return Err(self.reserved()),
            },
            _ => return Err(self.reserved()),
        };
        Ok(operand)
    }

    /// The row's sources, from these fields in turn. A literal takes none.
    pub fn sources(&mut self, row: &Row, codes: &[u32]) -> Result<Vec<Operand>, Error> {
        let mut codes = codes.iter().copied();
        let mut code =
            |typed: &Typed| if typed.class == Class::Literal { LITERAL } else { codes.next().unwrap_or(0) };
        row.sources.iter().map(|typed| self.operand(*typed, code(typed))).collect()
    }
}
