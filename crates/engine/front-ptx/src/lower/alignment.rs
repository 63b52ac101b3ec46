//! Tells whether code looks after the alignment of its shared variables itself, as by rounding their addresses up.

use ptx::{Instruction, Literal, Operand, Space, Statement};
use rustc_hash::FxHashSet;

use super::emit::Lowering;

/// Whether the instruction may take the low bits of an operand, or clear them.
fn takes_low_bits(instruction: &Instruction) -> bool {
    let is_mask =
        |mask: u32| (15..1 << 12).contains(&mask) && (mask | 15).count_ones() == (mask | 15).ilog2() + 1;
    match (instruction.opcode.split('.').next(), instruction.operands.last()) {
        (Some("and" | "or"), Some(&Operand::Literal(Literal::Int(mask)))) => {
            is_mask(mask as u32) || is_mask(!mask as u32)
        }
        (name, _) => matches!(name, Some("and" | "rem" | "div")),
    }
}

pub(super) fn may_copy_in_bulk(module: &ptx::Module) -> bool {
    let number =
        |word: &str| word.strip_prefix("sm_")?.trim_end_matches(char::is_alphabetic).parse::<u32>().ok();
    module.target.iter().any(|word| number(word) >= Some(90))
}

/// It follows addresses through registers. Once one has been stored or passed on, any generic load, and any from the
/// stack or a call's parameter, may give one.
pub(super) fn note_rounding(lowering: &mut Lowering, statements: &[Statement]) {
    let (program, item) = (lowering.program, lowering.item);
    let instructions = || {
        statements.iter().filter_map(|it| if let Statement::Instruction(it) = it { Some(it) } else { None })
    };
    let mut addresses: FxHashSet<&str> = (statements.iter())
        .filter_map(|it| if let Statement::Declare(it) = it { Some(it) } else { None })
        .filter_map(|variable| (variable.space == Space::Shared).then_some(variable.name.as_str()))
        .collect();
    let is_shared = |name: &str| {
        !name.starts_with('%')
            && matches!(program.symbol(item.module, name),
                Some(crate::program::Symbol::Variable(it)) if program.declaration(it).space == Space::Shared)
    };
    let is_kernel = program.function(item).is_kernel;
    let (mut has_escaped, mut known) = (!is_kernel, None);
    while known.replace((addresses.len(), has_escaped)) != Some((addresses.len(), has_escaped)) {
        for instruction in instructions() {
            let Some((first, sources)) = instruction.operands.split_first() else { continue };
            let has_address = sources.iter().any(|source| {
                matches!(source, Operand::Name(name) | Operand::Offset(name, _) if addresses.contains(name.as_str()) || is_shared(name))
            });
            if has_address && takes_low_bits(instruction) {
                return lowering.tables.aligns_addresses = true;
            }
            let mut words = instruction.opcode.split('.');
            let gives_address = match words.next() {
                Some("ld") => has_escaped && !words.any(|it| matches!(it, "global" | "shared" | "const")),
                Some("st") => {
                    has_escaped |= has_address;
                    false
                }
                Some("mov" | "cvta" | "cvt" | "add" | "sub" | "neg" | "not" | "mad" | "selp") => has_address,
                _ => false,
            };
            if let (true, Operand::Name(name)) = (gives_address, first) {
                addresses.insert(name);
            }
        }
    }
}
