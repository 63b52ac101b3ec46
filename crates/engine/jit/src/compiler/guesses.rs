//! Operations that keep a shape only for some values. The code tests for those, and leaves otherwise.

use ir::code::Step;
use ir::operation::{Int, IntOp, Operation, WordOp};
use ir::simd::{Row, RowId};

use super::expansion::Sink;
use super::formula::{Formula, SIGN, constant};
use super::state::Compiler;
use super::sums::{load_wide, unless_it_fits};
use crate::masm::Register::{A, B, C};
use crate::masm::{Condition, Label, ScalarOp, Width};
use crate::region::{Guess, Reason};
use crate::scratch::in_scratch;
use crate::shape::{Shape, UNIFORM, span};

/// A shift this long only asks for a number's sign or its upper word.
const LONG_SHIFT: u32 = 24;
const WRONG: Reason = Reason::WrongGuess(Guess::Shape);

pub fn by_guess(compiler: &mut Compiler, step: &Step, operation: Operation) -> Option<()> {
    let ([a, b, c, d, ..], out) = (step.rows.ins, step.rows.outs[0]);
    let divides = matches!(operation, Operation::Int(IntOp::Div | IntOp::Rem, _));
    if !compiler.may_guess(Guess::Shape)
        || !divides && compiler.job.code.operands(step).all(|row| compiler.is_uniform(row))
    {
        return None;
    }
    // The upper word of a pointer is uniform, but not a constant.
    let is_pointer =
        |high| matches!(compiler.shape(high), Some(Shape::Stepping(UNIFORM) | Shape::Invariant(_)));
    let (word, is_uniform) = (compiler.constant_of(b), |row| compiler.is_uniform(row));
    match operation {
        Operation::Word(WordOp::Or) if is_uniform(a) => disjoint_or(compiler, out, b, a),
        Operation::Word(WordOp::Or) if is_uniform(b) => disjoint_or(compiler, out, a, b),
        Operation::Word(WordOp::And) => masked(compiler, out, a, word?),
        Operation::Word(WordOp::Xor) => aligned(compiler, out, a, (ScalarOp::Xor, word?)),
        Operation::Word(WordOp::Extract { at: 0, bits: bits @ ..32, signed: false }) => {
            masked(compiler, out, a, (1 << bits) - 1)
        }
        Operation::Word(WordOp::Extract { at, bits, signed }) if at + bits == 32 => {
            shifted(compiler, out, a, at.into(), signed)
        }
        Operation::Int(IntOp::ShiftRight, int @ (Int::U32 | Int::S32)) => {
            shifted(compiler, out, a, word?, int == Int::S32)
        }
        Operation::Int(op @ (IntOp::Div | IntOp::Rem), Int::U32 | Int::S32) if is_uniform(b) => {
            divided(compiler, out, [a, b], op == IntOp::Rem)
        }
        Operation::Word(WordOp::Index { shift: shift @ ..16, .. }) if is_pointer(b) && is_uniform(a) => {
            index_array(compiler, step, [a, b, c], shift.into())
        }
        Operation::Int(IntOp::Add, Int::U64 | Int::S64)
            if compiler.pointer_behind(b).is_some()
                && is_uniform(a)
                && compiler.constant_of(d) == Some(0) =>
        {
            index_array(compiler, step, [a, b, c], 0)
        }
        Operation::Word(WordOp::Index { shift: shift @ ..16, signed }) if is_pointer(b) => {
            move_pointer(compiler, step, [a, b], Distance::Index(c, shift.into(), signed))
        }
        Operation::Int(IntOp::Add, Int::U64 | Int::S64)
            if is_pointer(b) && is_uniform(c) && is_uniform(d) =>
        {
            move_pointer(compiler, step, [a, b], Distance::Uniform([c, d]))
        }
        _ => None,
    }
}

fn stepping_offsets(compiler: &Compiler, row: RowId) -> Option<Row> {
    compiler.offsets_of(row).filter(|_| !compiler.job.modest)
}

/// The bits from the lowest to the highest that some offset has.
fn field(offsets: &Row) -> u32 {
    let all = offsets.0.into_iter().fold(0, |all, offset| all | offset);
    u32::MAX.unbounded_shr(all.leading_zeros()) & u32::MAX.unbounded_shl(all.trailing_zeros())
}

fn define(compiler: &mut Compiler, out: RowId, offsets: Row) -> Option<()> {
    let shape = compiler.stepping(offsets);
    compiler.define_scalar(out, A, shape);
    Some(())
}

/// Loads the scalar into `A`, and leaves unless the lanes differ only in the pattern's field.
fn within_field(compiler: &mut Compiler, stepping: RowId, offsets: &Row) -> Label {
    let exit = compiler.side_exit(WRONG);
    compiler.load_scalar(A, stepping);
    compiler.masm.load(Width::Word, B, A.into());
    compiler.masm.operate(ScalarOp::And, Width::Word, B.into(), field(offsets).into());
    let most = field(offsets) - span(offsets);
    compiler.masm.jump_if((Condition::Greater { signed: false }, Width::Word, B.into(), most.into()), exit);
    exit
}

/// Compilers write a sum as an "or" where they know that the operands share no bits.
fn disjoint_or(compiler: &mut Compiler, out: RowId, stepping: RowId, uniform: RowId) -> Option<()> {
    let offsets = stepping_offsets(compiler, stepping)?;
    if let Some(word) = compiler.constant_of(uniform).filter(|word| word & field(&offsets) != 0) {
        return aligned(compiler, out, stepping, (ScalarOp::Or, word));
    }
    let (exit, bits) = (within_field(compiler, stepping, &offsets), compiler.scalar(uniform));
    compiler.masm.jump_if((Condition::Overlap, Width::Word, bits, field(&offsets).into()), exit);
    compiler.masm.operate(ScalarOp::Or, Width::Word, A.into(), bits);
    define(compiler, out, offsets)
}

fn masked(compiler: &mut Compiler, out: RowId, stepping: RowId, mask: u32) -> Option<()> {
    let offsets = stepping_offsets(compiler, stepping)?;
    let kept = match mask & field(&offsets) {
        0 => Row::ZERO,
        all if all == field(&offsets) => offsets,
        _ => return aligned(compiler, out, stepping, (ScalarOp::And, mask)),
    };
    within_field(compiler, stepping, &offsets);
    compiler.masm.operate(ScalarOp::And, Width::Word, A.into(), mask.into());
    define(compiler, out, kept)
}

/// If the scalar has no bit in the pattern's field, as with a thread's index in the grid, an operation on bits
/// can take the two apart.
fn aligned(compiler: &mut Compiler, out: RowId, stepping: RowId, (op, word): (ScalarOp, u32)) -> Option<()> {
    let offsets = stepping_offsets(compiler, stepping)?;
    let (field, exit) = (field(&offsets), compiler.side_exit(WRONG));
    let results = offsets.0.map(|offset| match op {
        ScalarOp::And => offset & word,
        ScalarOp::Or => offset | word & field,
        ScalarOp::Xor => offset ^ word & field,
        _ => offset >> word,
    });
    let (least, outside) =
        (*results.iter().min()?, if let ScalarOp::ShiftRight { .. } = op { word } else { word & !field });
    compiler.load_scalar(A, stepping);
    compiler.masm.jump_if((Condition::Overlap, Width::Word, A.into(), field.into()), exit);
    compiler.masm.operate(op, Width::Word, A.into(), outside.into());
    if least != 0 {
        compiler.masm.operate(ScalarOp::Add, Width::Word, A.into(), least.into());
    }
    define(compiler, out, Row(results.map(|result| result - least)))
}

fn shifted(compiler: &mut Compiler, out: RowId, stepping: RowId, by: u32, signed: bool) -> Option<()> {
    let (offsets, shift) =
        (compiler.offsets_of(stepping).filter(|_| by < 32)?, ScalarOp::ShiftRight { signed });
    let is_exact = field(&offsets).trailing_zeros() >= by;
    if !is_exact && !(span(&offsets) >> by == 0 && (by >= LONG_SHIFT || !compiler.job.modest)) {
        return aligned(compiler, out, stepping, (shift, by));
    }
    let exit = compiler.side_exit(WRONG);
    compiler.load_scalar(A, stepping);
    unless_it_fits(compiler, A, span(&offsets), signed, exit);
    compiler.masm.load(Width::Word, B, A.into());
    compiler.masm.operate(shift, Width::Word, A.into(), by.into());
    if !is_exact {
        compiler.masm.operate(ScalarOp::Add, Width::Word, B.into(), span(&offsets).into());
        compiler.masm.operate(shift, Width::Word, B.into(), by.into());
        compiler.masm.jump_if((Condition::Unequal, Width::Word, A.into(), B.into()), exit);
    }
    define(compiler, out, Row(offsets.0.map(|offset| offset >> by)))
}

/// An index that is taken apart into a row and a column usually has the same row in every lane.
fn divided(
    compiler: &mut Compiler,
    out: RowId,
    [dividend, divisor]: [RowId; 2],
    is_remainder: bool,
) -> Option<()> {
    let offsets = compiler.offsets_of(dividend)?;
    let (exit, span) = (compiler.side_exit(WRONG), span(&offsets));
    compiler.load_scalar(A, dividend);
    compiler.load_scalar(B, divisor);
    compiler
        .masm
        .jump_if((Condition::Greater { signed: false }, Width::Word, A.into(), (!SIGN - span).into()), exit);
    compiler.masm.jump_if((Condition::AtMost { signed: true }, Width::Word, B.into(), span.into()), exit);
    compiler.masm.divide(B);
    compiler.masm.operate(ScalarOp::Sub, Width::Word, B.into(), span.into());
    compiler.masm.jump_if((Condition::AtLeast { signed: false }, Width::Word, C.into(), B.into()), exit);
    if is_remainder {
        compiler.masm.load(Width::Word, A, C.into());
    }
    define(compiler, out, if is_remainder { offsets } else { Row::ZERO })
}

#[derive(Clone, Copy)]
enum Distance {
    /// With its shift, and whether it is signed.
    Index(RowId, u32, bool),
    Uniform([RowId; 2]),
}

/// A pointer that moves by less than 2^31, and keeps the top bit of its lower word, keeps its upper word.
fn move_pointer(
    compiler: &mut Compiler,
    step: &Step,
    [low, high]: [RowId; 2],
    distance: Distance,
) -> Option<()> {
    let (formula, exit) = (&mut Formula::default(), compiler.masm.label());
    let before = compiler.value(formula, low);
    let (moved, wrong) = match distance {
        Distance::Index(row, shift, signed) => {
            let index = compiler.value(formula, row);
            let scaled = formula.left(index, constant(shift));
            // Its upper bits are clear for the indexes that are near enough.
            let size = formula.add(index, constant(if signed { 1 << (30 - shift) } else { 0 }));
            (formula.add(before, scaled), formula.and(size, constant(u32::MAX << (31 - shift))))
        }
        Distance::Uniform([low, _]) => {
            let distance = compiler.value(formula, low);
            (formula.add(before, distance), constant(0))
        }
    };
    let changed = formula.xor(moved, before);
    let (wrong, bits) = match distance {
        Distance::Index(..) => {
            let changed = formula.and(changed, constant(SIGN));
            (formula.or(changed, wrong), u32::MAX)
        }
        Distance::Uniform(_) => (changed, SIGN),
    };
    let (wrong, bank) = (compiler.only_active(formula, wrong), compiler.reserve_bank());
    compiler.expand(formula, &[(moved, Sink::Bank(bank)), (wrong, Sink::IfAny(bits, exit))]);
    compiler.bind_exit(exit, WRONG);
    if let Distance::Uniform(rows) = distance {
        load_wide(compiler, A, rows);
        compiler.masm.load(Width::Word, B, A.into());
        compiler.masm.extend_sign(B);
        compiler.masm.jump_if((Condition::Unequal, Width::Wide, A.into(), B.into()), exit);
    }
    define_pointer(compiler, step, bank, high)
}

/// The same for one pointer and indexes that are not negative, which one bound tests.
fn index_array(
    compiler: &mut Compiler,
    step: &Step,
    [low, high, index]: [RowId; 3],
    shift: u32,
) -> Option<()> {
    let bound = in_scratch!(words);
    compiler.load_scalar(A, low);
    compiler.masm.operate(ScalarOp::Xor, Width::Word, A.into(), u32::MAX.into());
    compiler.masm.operate(ScalarOp::ShiftRight { signed: false }, Width::Word, A.into(), shift.max(1).into());
    compiler.masm.store(Width::Word, bound, A.into());
    let (f, exit) = (&mut Formula::default(), compiler.masm.label());
    let [low, index] = [low, index].map(|row| compiler.value(f, row));
    let scaled = f.left(index, constant(shift));
    let (moved, tested, bank) = (f.add(scaled, low), compiler.only_active(f, index), compiler.reserve_bank());
    compiler.expand(f, &[(moved, Sink::Bank(bank)), (tested, Sink::IfAbove(bound, exit))]);
    compiler.bind_exit(exit, WRONG);
    define_pointer(compiler, step, bank, high)
}

fn define_pointer(compiler: &mut Compiler, step: &Step, bank: usize, high: RowId) -> Option<()> {
    if let Some(source) = compiler.invariant_behind(high) {
        compiler.deliver(step.rows.outs[0], bank);
        compiler.define(step.rows.outs[1], Shape::Invariant(source));
        return Some(());
    }
    compiler.load_scalar(A, high);
    compiler.deliver(step.rows.outs[0], bank);
    if step.rows.outs[1] != high {
        compiler.define_scalar(step.rows.outs[1], A, Shape::Stepping(UNIFORM));
    }
    Some(())
}
