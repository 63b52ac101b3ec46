//! The vector ALU's encodings, with their extensions SDWA and DPP.

use super::reader::{Reader, VECTORS};
use crate::tables::{Class, Row, Typed};
use crate::{
    Dpp, Encoding, Error, Instruction, Kind, Operand, Packed, Part, Pattern, Target, Unused, Value, scalar,
};

const VCC: u32 = scalar::VCC as u32;
/// These take the first source's place, and say that another word follows.
const SDWA: u32 = 249;
const DPP16: u32 = 250;
const DPP8: u32 = 233;
const DPP8_INACTIVE: u32 = 234;

/// In `VOP3`, the opcodes of `VOP2` start here.
const VOP2_BASE: u32 = 256;

fn result(r: &mut Reader, typed: Typed, number: u32) -> Result<Operand, Error> {
    if typed.class == Class::Scalar { r.register(typed, number) } else { r.vector(typed, number, false) }
}

/// The bit that negates a float extends an integer's sign.
fn set_signs(operand: &mut Operand, neg: bool, abs: bool) {
    let is_integer = matches!(operand.kind, Kind::Signed | Kind::Unsigned);
    (operand.neg, operand.sext, operand.abs) = (neg && !is_integer, neg && is_integer, abs && !is_integer);
}

/// In RDNA's short forms, the top bit of a 16-bit operand's register picks the half.
fn split_half(operand: &mut Operand) {
    if let (true, Value::Vector(number)) = (operand.is_half(), operand.value) {
        (operand.value, operand.part) = (Value::Vector(number & 127), Part::Half(number >> 7));
    }
}

/// `VOP1`, `VOP2` and `VOPC`.
pub fn short(r: &mut Reader, encoding: Encoding) -> Result<Instruction, Error> {
    let cdna = r.target.is_cdna();
    let opcode = match encoding {
        Encoding::Vopc => r.field(17, 8),
        Encoding::Vop2 => VOP2_BASE + r.field(25, 6),
        _ if r.flag(16) => return Err(r.unknown()),
        _ => r.field(9, 7) + if cdna { 320 } else { 384 },
    };
    let (mut instruction, row) = r.start(Encoding::Vop3, opcode)?;
    instruction.encoding = encoding;
    if row.name == "v_illegal" && r.field(0, 32) != 0 {
        return Err(r.unknown());
    }
    let mut codes = [r.field(0, 9), VECTORS + r.field(9, 8), VCC];
    let mut destination = if encoding == Encoding::Vopc { VCC } else { r.field(17, 8) };
    let is_sdwa = cdna && codes[0] == SDWA;
    if is_sdwa {
        r.words = 2;
        codes[0] = r.field(32, 8) + if r.flag(55) { 0 } else { VECTORS };
        codes[1] -= if r.flag(63) { VECTORS } else { 0 };
        if encoding == Encoding::Vopc && r.flag(47) {
            destination = r.field(40, 7);
        }
    } else {
        instruction.modifiers.dpp = dpp(r, &mut codes[0])?;
    }
    instruction.destination = row.results.first().map(|&typed| result(r, typed, destination)).transpose()?;
    instruction.carry = row.results.get(1).map(|&typed| r.register(typed, VCC)).transpose()?;
    instruction.sources = r.sources(row, &codes)?;
    if is_sdwa {
        sdwa(r, &mut instruction)?;
    } else if !cdna {
        instruction.destination.iter_mut().chain(&mut instruction.sources).for_each(split_half);
    } else if let Some(destination) = &mut instruction.destination
        && keeps_upper_half(row)
    {
        destination.part = Part::Half(0);
    }
    if instruction.modifiers.dpp.is_some_and(|dpp| !matches!(dpp.pattern, Pattern::Octet(_))) {
        for (source, at) in instruction.sources.iter_mut().zip([52, 54]) {
            set_signs(source, r.flag(at), r.flag(at + 1));
        }
    }
    Ok(instruction)
}

/// CDNA's older instructions with 16-bit results clear the rest of the register.
fn keeps_upper_half(row: &Row) -> bool {
    let is_newer = !row.has_short_form || row.name.starts_with("v_mac_") || row.name.starts_with("v_mad");
    row.results[0].operand.is_half() && is_newer && !row.name.contains("legacy")
}

fn sdwa(r: &Reader, instruction: &mut Instruction) -> Result<(), Error> {
    let part = |at| match r.field(at, 3) as u8 {
        byte @ 0..4 => Ok(Part::Byte(byte)),
        half @ 4..6 => Ok(Part::Half(half - 4)),
        6 => Ok(Part::Whole),
        _ => Err(r.reserved()),
    };
    if instruction.row.is_bare || r.size() > 8 {
        return Err(r.reserved());
    }
    for (source, at) in instruction.sources.iter_mut().zip([48, 56]) {
        (source.part, source.sext, source.neg, source.abs) =
            (part(at)?, r.flag(at + 3), r.flag(at + 4), r.flag(at + 5));
    }
    let modifiers = &mut instruction.modifiers;
    modifiers.sdwa = Some(Unused::Pad);
    if let Some(destination) = instruction.destination.as_mut().filter(|operand| operand.kind != Kind::Mask) {
        destination.part = part(40)?;
        let unused =
            [Unused::Pad, Unused::SignExtend, Unused::Preserve].get(r.field(43, 2) as usize).copied();
        (modifiers.sdwa, modifiers.clamp, modifiers.omod) =
            (Some(unused.ok_or(r.reserved())?), r.flag(45), r.field(46, 2) as u8);
    }
    Ok(())
}

/// If the first source says so, reads the word that follows, and puts the real source in its place.
fn dpp(r: &mut Reader, source: &mut u32) -> Result<Option<Dpp>, Error> {
    let (at, cdna) = (32 * r.words, r.target.is_cdna());
    let dpp = match *source {
        DPP8 | DPP8_INACTIVE if !cdna => Dpp {
            pattern: Pattern::Octet(r.field(at + 8, 24)),
            row_mask: 15,
            bank_mask: 15,
            bound_ctrl: true,
            fetch_inactive: *source == DPP8_INACTIVE,
        },
        DPP16 => {
            let count = r.field(at + 8, 4) as u8;
            let pattern = match r.field(at + 8, 9) {
                selectors @ 0..=0xff => Pattern::Quad(selectors as u8),
                0x101..=0x10f => Pattern::RowShiftLeft(count),
                0x111..=0x11f => Pattern::RowShiftRight(count),
                0x121..=0x12f => Pattern::RowRotateRight(count),
                0x130 if cdna => Pattern::WaveShiftLeft,
                0x134 if cdna => Pattern::WaveRotateLeft,
                0x138 if cdna => Pattern::WaveShiftRight,
                0x13c if cdna => Pattern::WaveRotateRight,
                0x140 => Pattern::RowMirror,
                0x141 => Pattern::RowHalfMirror,
                0x142 if cdna => Pattern::RowBroadcast(15),
                0x143 if cdna => Pattern::RowBroadcast(31),
                0x150..0x160 => Pattern::RowShare(count),
                0x160..0x170 if !cdna => Pattern::RowXor(count),
                _ => return Err(r.reserved()),
            };
            let (bank_mask, row_mask) = (r.field(at + 24, 4) as u8, r.field(at + 28, 4) as u8);
            Dpp {
                pattern,
                row_mask,
                bank_mask,
                bound_ctrl: r.flag(at + 19),
                fetch_inactive: !cdna && r.flag(at + 18),
            }
        }
        _ => return Ok(None),
    };
    *source = VECTORS + r.field(at, 8);
    r.words += 1;
    Ok(Some(dpp))
}

/// The three source fields of `VOP3` and `VOP3P`.
fn long_sources(r: &mut Reader, instruction: &mut Instruction) -> Result<[u32; 3], Error> {
    r.words = 2;
    let mut codes = [32, 41, 50].map(|at| r.field(at, 9));
    if !r.target.is_cdna() {
        instruction.modifiers.dpp = dpp(r, &mut codes[0])?;
    }
    Ok(codes)
}

/// `VOP3`
pub fn long(r: &mut Reader) -> Result<Instruction, Error> {
    let (opcode, cdna) = (r.field(16, 10), r.target.is_cdna());
    let (mut instruction, row) = r.start(Encoding::Vop3, opcode)?;
    if row.is_bare && !row.results.is_empty() {
        return Err(r.unknown());
    }
    let codes = long_sources(r, &mut instruction)?;
    instruction.destination =
        row.results.first().map(|&typed| result(r, typed, r.field(0, 8))).transpose()?;
    instruction.carry = row.results.get(1).map(|&typed| r.register(typed, r.field(8, 7))).transpose()?;
    instruction.sources = r.sources(row, &codes)?;
    let (abs, op_sel) =
        if instruction.carry.is_some() { (0, 0) } else { (r.field(8, 3), r.field(11, 4) as u8) };
    for (source, index) in instruction.sources.iter_mut().zip(0..) {
        set_signs(source, r.flag(61 + index), abs >> index & 1 != 0);
        if source.is_half() {
            source.part = Part::Half(op_sel >> index & 1);
        }
    }
    if let Some(destination) = instruction.destination.as_mut().filter(|operand| operand.is_half())
        && row.results[0].class == Class::Usual
        && (!cdna || keeps_upper_half(row))
    {
        destination.part = Part::Half(op_sel >> 3);
    }
    let modifiers = &mut instruction.modifiers;
    (modifiers.clamp, modifiers.omod, modifiers.op_sel) = (r.flag(15), r.field(59, 2) as u8, op_sel);
    Ok(instruction)
}

/// `VOP3P`, which has the matrix instructions too.
pub fn packed(r: &mut Reader) -> Result<Instruction, Error> {
    let (mut instruction, row) = r.start(Encoding::Vop3p, r.field(16, 7))?;
    let codes = long_sources(r, &mut instruction)?;
    let is_mfma = row.name.contains("mfma");
    // A wave of 64 lanes holds half as much of a matrix in each. gfx1100 repeats the factors instead.
    let halves = r.is_wave64 && row.name.contains("wmma");
    let halved = |mut typed: Typed, is_factor: bool| {
        if halves && typed.operand.words > 1 && !(is_factor && r.target == Target::Gfx1100) {
            (typed.operand.words, typed.operand.elements) =
                (typed.operand.words / 2, typed.operand.elements / 2);
        }
        typed
    };
    let sum = halved(row.results[0], false);
    let sources: Vec<Typed> =
        row.sources.iter().enumerate().map(|(index, &typed)| halved(typed, index < 2)).collect();
    instruction.destination = Some(r.vector(sum, r.field(0, 8), is_mfma && r.flag(15))?);
    for (index, mut typed) in sources.into_iter().enumerate() {
        if is_mfma && r.flag([59, 60, 15][index]) && !(index == 2 && row.name.contains("smfmac")) {
            typed.class = Class::Accumulator;
        }
        instruction.sources.push(r.operand(typed, codes[index])?);
    }
    let field = |at, bits| r.field(at, bits) as u8;
    let modifiers = &mut instruction.modifiers;
    if is_mfma {
        modifiers.broadcast = [field(8, 3), field(11, 4), field(61, 3)];
    } else {
        let op_sel_hi = field(59, 2) | field(14, 1) << 2;
        modifiers.packed =
            Packed { op_sel: field(11, 3), op_sel_hi, neg_lo: field(61, 3), neg_hi: field(8, 3) };
        modifiers.clamp = r.flag(15);
    }
    if row.name.contains("_mix") {
        if let Some(destination) = instruction.destination.as_mut().filter(|operand| operand.is_half()) {
            destination.part = Part::Half(row.name.contains("mixhi").into());
        }
        for (source, index) in instruction.sources.iter_mut().zip(0..) {
            set_signs(source, r.flag(61 + index), r.flag(8 + index));
        }
    }
    Ok(instruction)
}

/// `VOPD`
pub fn dual(r: &mut Reader) -> Result<Instruction, Error> {
    r.words = 2;
    let first = r.field(56, 8);
    // The two results are in registers of different parity.
    let second = r.field(49, 7) << 1 | !first & 1;
    let opcodes = [r.field(22, 4), r.field(17, 5)];
    let mut half = |opcode: u32, destination: u32, at: u32| {
        let (mut instruction, row) = r.start(Encoding::Vopd, opcode)?;
        instruction.destination = Some(r.vector(row.results[0], destination, false)?);
        instruction.sources = r.sources(row, &[r.field(at, 9), VECTORS + r.field(at + 9, 8), VCC])?;
        Ok(instruction)
    };
    let (x, y) = (half(opcodes[0], first, 0)?, half(opcodes[1], second, 32)?);
    Ok(Instruction { dual: Some(Box::new(y)), ..x })
}
