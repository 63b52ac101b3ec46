//! The scalar unit's moves and logic, which serve lane masks and numbers alike.

use amdgpu::Instruction;
use ir::operation::{Operation, Relation, WordOp};

use super::operands::{both, destination, set_both, source};
use crate::emitter::{EXEC, Emitter, Value};
use crate::graph::Logic;
use crate::registers::Register;

/// A word, and the same as a truth value in each lane.
type Both = [Value; 2];

/// The operation, and whether it inverts its first operand, its second and its result.
fn function(name: &str) -> Option<(Logic, [bool; 3])> {
    Some(match name {
        "and" => (Logic::And, [false; 3]),
        "or" => (Logic::Or, [false; 3]),
        "xor" => (Logic::Xor, [false; 3]),
        "and_not0" => (Logic::And, [true, false, false]),
        "or_not0" => (Logic::Or, [true, false, false]),
        "and_not1" => (Logic::And, [false, true, false]),
        "or_not1" => (Logic::Or, [false, true, false]),
        "nand" => (Logic::And, [false, false, true]),
        "nor" => (Logic::Or, [false, false, true]),
        "xnor" => (Logic::Xor, [false, false, true]),
        _ => return None,
    })
}

fn inverted(e: &mut Emitter, [word, truth]: Both, inverts: bool) -> Both {
    if inverts { [e.op(Operation::Word(WordOp::Not), &[word]), e.not(truth)] } else { [word, truth] }
}

fn apply(e: &mut Emitter, (logic, inverts): (Logic, [bool; 3]), a: Both, b: Both) -> Both {
    let (a, b) = (inverted(e, a, inverts[0]), inverted(e, b, inverts[1]));
    let op = match logic {
        Logic::And => WordOp::And,
        Logic::Or => WordOp::Or,
        Logic::Xor => WordOp::Xor,
    };
    let result = [e.op(Operation::Word(op), &[a[0], b[0]]), e.logic(logic, a[1], b[1])];
    inverted(e, result, inverts[2])
}

/// `None` for another kind of instruction.
pub(super) fn lower(e: &mut Emitter, instruction: &Instruction) -> Option<()> {
    let (name, _) = instruction.name.strip_prefix("s_")?.rsplit_once('_')?;
    let (first, result) = (source(instruction, 0).ok()?, destination(instruction).ok()?);
    let (stem, ending) = name.rsplit_once('_').filter(|it| it.1.ends_with("exec")).unwrap_or((name, ""));
    if !matches!(name, "mov" | "cmov" | "cselect" | "not") {
        function(stem)?;
    }
    let mut any = Value::FALSE;
    for index in 0..result.words.into() {
        let a = both(e, first, index);
        let value = match name {
            "mov" => a,
            "not" => inverted(e, a, true),
            "cmov" | "cselect" => {
                let (scc, b) =
                    (e.read(Register::Scc), both(e, instruction.sources.get(1).unwrap_or(result), index));
                [0, 1].map(|view| e.select(scc, a[view], b[view]))
            }
            _ if ending.is_empty() => {
                let b = both(e, source(instruction, 1).ok()?, index);
                apply(e, function(stem)?, a, b)
            }
            _ => {
                let number = (EXEC + index) as u8;
                let old = [Register::Scalar(number), Register::Mask(number)].map(|register| e.read(register));
                let new = apply(e, function(stem)?, a, old);
                set_both(e, result, index, if ending == "saveexec" { old } else { new });
                e.set_both(EXEC + index, new[0], new[1]);
                new
            }
        };
        if ending.is_empty() {
            set_both(e, result, index, value);
        }
        any = e.op(Operation::Word(WordOp::Or), &[any, value[0]]);
    }
    if !matches!(name, "mov" | "cmov" | "cselect") {
        let is_nonzero = e.compare_with(Relation::Unequal, any, 0);
        e.set_scc(is_nonzero);
    }
    Some(())
}
