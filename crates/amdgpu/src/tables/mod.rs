//! The opcodes of every target, and their operands.
//!
//! A row of a table is `OPCODES MNEMONIC[>NAME] RESULTS=SOURCES [bare]`. There is an opcode for each target, or `-`.
//! `VOPC`, `VOP2` and `VOP1` are listed under their opcodes in `VOP3`; `bare` marks one whose listing has no `_e32`.
//!
//! | operand | is |
//! |---|---|
//! | `f32`, `bf16`, `u16x2`… | a register or constant of that type, or of that many elements |
//! | `m` | a lane mask |
//! | `s:TYPE`, `a:TYPE`, `k:TYPE` | a scalar register, an accumulation register, a literal |
//! | `@N` | an address of N registers |
//! | `#STYLE` | an immediate, and how it is listed |
//!
//! The numbers are from AMD's machine-readable specification and from `llvm-mc`, to which the tests hold them.

use std::collections::HashMap;
use std::sync::OnceLock;

use crate::{Encoding, Kind, Operand, Part, Target, Value};

const TEXTS: [&str; 3] = [include_str!("scalar.txt"), include_str!("vector.txt"), include_str!("memory.txt")];

#[derive(Debug, PartialEq, Eq)]
pub struct Row {
    pub mnemonic: &'static str,
    pub name: &'static str,
    pub results: Vec<Typed>,
    pub sources: Vec<Typed>,
    pub address_words: Option<u8>,
    /// Its style, and how many sources are listed before it.
    pub immediate: Option<(&'static str, usize)>,
    pub is_bare: bool,
    /// Whether a row of `VOP3` is one of `VOPC`, `VOP2` or `VOP1` too.
    pub has_short_form: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Typed {
    pub class: Class,
    /// With no value yet.
    pub operand: Operand,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// Whatever the encoding has there.
    Usual,
    Scalar,
    Accumulator,
    Literal,
}

impl Typed {
    fn new(kind: Kind, bits: u8, elements: u8) -> Typed {
        let words = (u16::from(bits) * u16::from(elements)).div_ceil(32) as u8;
        let (value, part) = (Value::Null, Part::Whole);
        let operand = Operand {
            value,
            is_literal: false,
            words,
            kind,
            bits,
            elements,
            part,
            abs: false,
            neg: false,
            sext: false,
        };
        Typed { class: Class::Usual, operand }
    }

    pub fn words(count: u8) -> Typed {
        if count == 2 { Typed::new(Kind::Bits, 64, 1) } else { Typed::new(Kind::Bits, 32, count) }
    }

    fn parse(text: &str) -> Option<Typed> {
        let (class, text) = match text.split_once(':') {
            Some(("s", text)) => (Class::Scalar, text),
            Some(("a", text)) => (Class::Accumulator, text),
            Some((_, text)) => (Class::Literal, text),
            None if text == "m" => {
                return Some(Typed { class: Class::Scalar, ..Typed::new(Kind::Mask, 32, 1) });
            }
            None => (Class::Usual, text),
        };
        let (element, count) = text.split_once('x').unwrap_or((text, "1"));
        let (kind, bits) = element.split_at(element.len() - 2);
        let kind = match kind {
            "b" => Kind::Bits,
            "u" => Kind::Unsigned,
            "i" => Kind::Signed,
            "f" => Kind::Float,
            "bf" => Kind::Brain,
            _ => return None,
        };
        Some(Typed { class, ..Typed::new(kind, bits.parse().ok()?, count.parse().ok()?) })
    }
}

impl Row {
    fn parse(fields: &[&'static str], has_short_form: bool) -> Option<Row> {
        let (mnemonic, name) = fields[0].split_once('>').unwrap_or((fields[0], fields[0]));
        let (results, sources) = fields[1].split_once('=')?;
        let results = results.split_terminator(',').map(Typed::parse).collect::<Option<_>>()?;
        let is_bare = fields.len() > 2;
        let mut row = Row {
            mnemonic,
            name,
            results,
            sources: vec![],
            address_words: None,
            immediate: None,
            is_bare,
            has_short_form,
        };
        for source in sources.split_terminator(',') {
            match source.split_at(1) {
                ("@", words) => row.address_words = Some(words.parse().ok()?),
                ("#", style) => row.immediate = Some((style, row.sources.len())),
                _ => row.sources.push(Typed::parse(source)?),
            }
        }
        Some(row)
    }
}

fn section(heading: &str) -> Encoding {
    use Encoding::*;
    let all = [Sop1, Sop2, Sopc, Sopk, Sopp, Smem, Vop3, Vop3p, Vopd, Ds, Flat, Global, Scratch, Buffer];
    all.into_iter()
        .find(|encoding| format!("[{encoding:?}]").eq_ignore_ascii_case(heading))
        .unwrap_or(TypedBuffer)
}

type Table = HashMap<(Encoding, u32), Row>;

fn table(target: Target) -> &'static Table {
    static TABLES: [OnceLock<Table>; 4] = [const { OnceLock::new() }; 4];
    TABLES[target as usize].get_or_init(|| {
        let (mut table, mut encoding) = (Table::new(), Encoding::Sop1);
        for line in TEXTS.iter().flat_map(|text| text.lines()) {
            let fields: Vec<&str> = line.split(' ').collect();
            if let [heading] = fields[..] {
                encoding = section(heading);
            } else if let Ok(opcode) = fields[target as usize].parse() {
                let row = Row::parse(&fields[4..], opcode < if target.is_cdna() { 448 } else { 512 });
                table.insert((encoding, opcode), row.expect("the tables are well formed"));
            }
        }
        table
    })
}

pub fn find(target: Target, encoding: Encoding, opcode: u32) -> Option<&'static Row> {
    table(target).get(&(encoding, opcode))
}

/// The [`name`](crate::Instruction::name) of each of the target's opcodes, in no order. Some have two.
pub fn names(target: Target) -> impl Iterator<Item = &'static str> {
    table(target).values().map(|row| row.name)
}
