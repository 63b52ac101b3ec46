//! The names of registers and constants.

use crate::tables::Class;
use crate::{Encoding, Instruction, Kind, Operand, Part, Special, Target, Value, scalar};

/// The results, then the sources.
pub fn all(instruction: &Instruction) -> Vec<String> {
    let is_long = instruction.encoding == Encoding::Vop3p
        || instruction.target == Target::Gfx1201 && instruction.encoding == Encoding::Vop3;
    // There the name or `op_sel` alone tells of an upper half.
    let text = |operand: &Operand| {
        text(
            &Operand { part: if is_long { Part::Whole } else { operand.part }, ..*operand },
            instruction.target,
        )
    };
    let results = instruction.destination.iter().chain(&instruction.carry);
    let sources =
        instruction.sources.iter().zip(&instruction.row.sources).map(|(source, typed)| match source.value {
            Value::Constant(bits) if typed.class == Class::Literal && source.kind == Kind::Float => {
                format!("{bits:#x}")
            }
            _ if typed.class == Class::Literal => text(&Operand { is_literal: false, ..*source }),
            _ => text(source),
        });
    results.map(text).chain(sources).collect()
}

pub fn text(operand: &Operand, target: Target) -> String {
    let mut text = match operand.value {
        Value::Scalar(number) => scalar(number, operand.words, target),
        Value::Vector(number) => range("v", number, operand.words) + half(operand, target),
        Value::Accumulator(number) => range("a", number, operand.words),
        Value::Constant(bits) => constant(bits, operand),
        Value::Null => "null".to_owned(),
        Value::Special(special) => format!("src_{}", name(special)),
    };
    if operand.abs {
        text = format!("|{text}|");
    }
    match operand.value {
        _ if operand.sext => format!("sext({text})"),
        _ if !operand.neg => text,
        Value::Constant(_) if !operand.abs => format!("neg({text})"),
        _ => format!("-{text}"),
    }
}

/// For gfx1201, LLVM names no halves unless asked to. An upper one is named here all the same.
fn half(operand: &Operand, target: Target) -> &'static str {
    match (operand.part, target) {
        (Part::Half(0), Target::Gfx1100) => ".l",
        (Part::Half(1), Target::Gfx1100 | Target::Gfx1201) => ".h",
        _ => "",
    }
}

fn range(file: &str, first: u8, words: u8) -> String {
    match words {
        1 => format!("{file}{first}"),
        _ => format!("{file}[{first}:{}]", u32::from(first) + u32::from(words) - 1),
    }
}

fn scalar(number: u8, words: u8, target: Target) -> String {
    let pair = match number & !1 {
        _ if number == scalar::M0 => return "m0".to_owned(),
        scalar::FLAT_SCRATCH if target.is_cdna() => "flat_scratch",
        scalar::XNACK_MASK if target.is_cdna() => "xnack_mask",
        scalar::VCC => "vcc",
        scalar::EXEC => "exec",
        scalar::TTMP.. => return range("ttmp", number - scalar::TTMP, words),
        _ => return range("s", number, words),
    };
    format!("{pair}{}", if words > 1 { "" } else { ["_lo", "_hi"][usize::from(number & 1)] })
}

fn constant(bits: u64, operand: &Operand) -> String {
    let is_wide = operand.bits == 64;
    let is_short_float = operand.is_half() && matches!(operand.kind, Kind::Float | Kind::Brain);
    let integer = match (is_wide, is_short_float) {
        (true, _) => bits as i64,
        (_, true) => (bits as i16).into(),
        _ => (bits as i32).into(),
    };
    let inverse_two_pi = if is_wide { "0.15915494309189532" } else { "0.15915494" };
    let floats = ["0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0", inverse_two_pi];
    let inline = match (0..floats.len()).find(|&index| operand.inline_float(index) == bits) {
        _ if (-16..=64).contains(&integer) => Some(integer.to_string()),
        index => index.map(|index| floats[index].to_owned()),
    };
    let word = if is_wide && operand.kind == Kind::Float { bits >> 32 } else { bits } as u32;
    match inline {
        Some(_) if operand.is_literal => format!("lit({word:#x})"),
        Some(text) => text,
        None if operand.is_half() => format!("{:#x}", word as u16),
        None => format!("{word:#x}"),
    }
}

fn name(special: Special) -> &'static str {
    match special {
        Special::SharedBase => "shared_base",
        Special::SharedLimit => "shared_limit",
        Special::PrivateBase => "private_base",
        Special::PrivateLimit => "private_limit",
        Special::ExitingWave => "pops_exiting_wave_id",
        Special::VccIsZero => "vccz",
        Special::ExecIsZero => "execz",
        Special::Scc => "scc",
        Special::LdsDirect => "lds_direct",
    }
}
