//! Operations on constants, on truth values and on uniform words, done once for the warp.

use ir::Kind;
use ir::code::Step;
use ir::operation::{Int, IntOp, Operation, Relation, WordOp};
use ir::simd::Row;

use super::state::Compiler;
use crate::masm::Register::{A, B};
use crate::masm::{Comparison, Condition, ScalarOp, Width};
use crate::shape::{Shape, UNIFORM};

pub fn on_constants(compiler: &mut Compiler, step: &Step, _: Operation) -> Option<()> {
    let mut words = [0; 6];
    for (word, row) in words.iter_mut().zip(compiler.job.code.operands(step)) {
        *word = compiler.constant_of(row)?;
    }
    let results = step.routine.as_ref()?.evaluate(words.map(Row::splat));
    compiler
        .job
        .code
        .results(step)
        .zip(results)
        .for_each(|(row, result)| compiler.define(row, Shape::Constant(result.0[0])));
    Some(())
}

fn logic(op: WordOp) -> Option<ScalarOp> {
    match op {
        WordOp::And => Some(ScalarOp::And),
        WordOp::Or => Some(ScalarOp::Or),
        WordOp::Xor | WordOp::Not => Some(ScalarOp::Xor),
        _ => None,
    }
}

pub fn on_truths(compiler: &mut Compiler, step: &Step, operation: Operation) -> Option<()> {
    let (ins, mut shape) = (&step.rows.ins[..step.in_count.into()], Shape::Truth);
    for &row in ins {
        shape = compiler.shape(row).filter(|shape| shape.is_truth())?.meet(shape)?;
    }
    let op = match operation {
        Operation::Copy => None,
        Operation::Word(op) => Some(logic(op)?),
        _ => return None,
    };
    compiler.load_scalar(A, ins[0]);
    let second = ins.get(1).map_or(u32::MAX.into(), |&row| compiler.scalar(row));
    op.inspect(|&op| compiler.masm.operate(op, Width::LANES, A.into(), second));
    compiler.define_scalar(step.rows.outs[0], A, shape);
    Some(())
}

/// Of a step that compares uniform integers. It may use the temporaries.
pub fn comparison(compiler: &mut Compiler, step: &Step) -> Option<Comparison> {
    let (Kind::Compute(Operation::CompareInt(relation, int)), [a, b, c, d, ..]) = (step.kind, step.rows.ins)
    else {
        return None;
    };
    let (signed, is_wide) = (matches!(int, Int::S32 | Int::S64), matches!(int, Int::U64 | Int::S64));
    let condition = match relation {
        Relation::Equal => Condition::Equal,
        Relation::Unequal => Condition::Unequal,
        Relation::Less => Condition::Less { signed },
        Relation::LessOrEqual => Condition::AtMost { signed },
        Relation::Never | Relation::Always => return None,
    };
    Some(if is_wide {
        super::sums::load_wide(compiler, A, [a, b]);
        super::sums::load_wide(compiler, B, [c, d]);
        (condition, Width::Wide, A.into(), B.into())
    } else {
        (condition, Width::Word, compiler.scalar(a), compiler.scalar(b))
    })
}

pub fn on_scalars(compiler: &mut Compiler, step: &Step, operation: Operation) -> Option<()> {
    let ([a, b, c, ..], out) = (step.rows.ins, step.rows.outs[0]);
    if operation == Operation::Select && compiler.is_uniform(a) {
        let shape = compiler.shape(b)?.meet(compiler.shape(c)?)?;
        let (truth, yes) = (compiler.scalar(a), compiler.scalar(b));
        compiler.load_scalar(A, c);
        compiler.masm.load_word_if((Condition::Less { signed: true }, Width::Word, truth, 0.into()), A, yes);
        compiler.define_scalar(out, A, shape);
        return Some(());
    }
    if !compiler.job.code.operands(step).all(|row| compiler.is_uniform(row)) {
        return None;
    }
    let steps: &[_] = match operation {
        Operation::CompareInt(..) => {
            let comparison = comparison(compiler, step)?;
            compiler.masm.load_truth(comparison, A);
            compiler.define_scalar(out, A, Shape::Truth);
            return Some(());
        }
        Operation::Int(op @ (IntOp::Min | IntOp::Max), int @ (Int::U32 | Int::S32)) => {
            let (signed, other) = (int == Int::S32, compiler.scalar(b));
            let loses =
                if op == IntOp::Min { Condition::Greater { signed } } else { Condition::Less { signed } };
            compiler.load_scalar(A, a);
            compiler.masm.load_word_if((loses, Width::Word, A.into(), other), A, other);
            compiler.define_scalar(out, A, Shape::Stepping(UNIFORM));
            return Some(());
        }
        Operation::Word(op @ (WordOp::And | WordOp::Or | WordOp::Xor)) => &[(logic(op)?, compiler.scalar(b))],
        Operation::Word(WordOp::Extract { at, bits: bits @ 1.., signed }) => &[
            (ScalarOp::ShiftLeft, u32::from(32 - at - bits).into()),
            (ScalarOp::ShiftRight { signed }, u32::from(32 - bits).into()),
        ],
        Operation::Int(IntOp::ShiftRight, int @ (Int::U32 | Int::S32)) => &[(
            ScalarOp::ShiftRight { signed: int == Int::S32 },
            compiler.constant_of(b).filter(|&by| by < 32)?.into(),
        )],
        _ => return None,
    };
    compiler.load_scalar(A, a);
    steps.iter().for_each(|&(op, with)| compiler.masm.operate(op, Width::Word, A.into(), with));
    compiler.define_scalar(out, A, Shape::Stepping(UNIFORM));
    Some(())
}
