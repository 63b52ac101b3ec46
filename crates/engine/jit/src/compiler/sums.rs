//! Sums and multiples of values that have patterns, done once for the warp.
//!
//! They keep a pattern exactly, modulo 2^32. A 64-bit value has one only while its upper word is uniform, so
//! each 64-bit step tests that no lane's lower word wraps.

use ir::code::Step;
use ir::geometry::LANES;
use ir::operation::{Int, IntOp, Operation, WordOp};
use ir::simd::RowId;

use super::guards;
use super::state::Compiler;
use crate::masm::Register::{self, A, B, C, D};
use crate::masm::{Address, Condition, Label, Scalar, ScalarOp, Width};
use crate::region::{Guess, Reason};
use crate::shape::{Shape, UNIFORM, normalised, span};

#[derive(Clone, Copy)]
enum Number {
    Word { row: RowId, signed: bool },
    Wide(RowId, RowId),
    Constant(i64),
}

/// A product, whose second factor must be uniform.
type Term = [Number; 2];

impl Number {
    fn low(self) -> Option<RowId> {
        match self {
            Number::Word { row, .. } | Number::Wide(row, _) => Some(row),
            Number::Constant(_) => None,
        }
    }
}

pub fn as_sum(compiler: &mut Compiler, step: &Step, operation: Operation) -> Option<()> {
    let (ins, outs) = (&step.rows.ins[..step.in_count.into()], &step.rows.outs[..step.out_count.into()]);
    ins.iter().try_for_each(|&row| compiler.pattern_of(row).map(drop))?;
    if operation == Operation::Copy
        && let Some(source) = compiler.invariant_behind(ins[0])
    {
        compiler.define(outs[0], Shape::Invariant(source));
        return Some(());
    }
    let (is, alone) = (
        |index: usize, word| compiler.constant_of(ins[index]) == Some(word),
        |index: usize| [Number::Word { row: ins[index], signed: false }, Number::Constant(1)],
    );
    // LLVM adds to a word that it has shifted to the top, on the way to extending it.
    let upper_terms = match operation {
        Operation::Int(IntOp::Add, Int::U64 | Int::S64) if is(0, 0) && is(2, 0) => vec![alone(1), alone(3)],
        Operation::Int(IntOp::ShiftLeft, Int::U64 | Int::S64) if is(2, 32) => vec![alone(0)],
        _ => return sum(compiler, outs, terms(compiler, operation, ins)?),
    };
    sum(compiler, &outs[1..], upper_terms)?;
    compiler.define(outs[0], Shape::Constant(0));
    Some(())
}

/// The operation as a sum of products.
fn terms(compiler: &Compiler, operation: Operation, ins: &[RowId]) -> Option<Vec<Term>> {
    let (wide, signed) = match operation {
        Operation::Int(IntOp::MulWide, int) => (false, int == Int::S32),
        Operation::Int(_, int) => (matches!(int, Int::U64 | Int::S64), false),
        Operation::Word(WordOp::Widen { signed, .. } | WordOp::Index { signed, .. }) => (false, signed),
        _ => (false, false),
    };
    let at = |index: usize| match wide {
        true => Number::Wide(ins[2 * index], ins[2 * index + 1]),
        false => Number::Word { row: ins[index], signed },
    };
    let times = |number: Number, factor: i64| [number, Number::Constant(factor)];
    Some(match operation {
        Operation::Copy => vec![times(at(0), 1)],
        Operation::Word(WordOp::Not) => vec![times(at(0), -1), times(Number::Constant(-1), 1)],
        Operation::Word(WordOp::Widen { shift, .. }) => vec![times(at(0), 1 << shift)],
        Operation::Word(WordOp::Index { shift, .. }) => {
            vec![times(Number::Wide(ins[0], ins[1]), 1), times(at(2), 1 << shift)]
        }
        Operation::Int(IntOp::Add, _) => vec![times(at(0), 1), times(at(1), 1)],
        Operation::Int(IntOp::Sub, _) => vec![times(at(0), 1), times(at(1), -1)],
        Operation::Int(IntOp::Mul | IntOp::MulWide, _) => vec![[at(0), at(1)]],
        Operation::Int(IntOp::MulAdd, _) => vec![[at(0), at(1)], times(at(2), 1)],
        Operation::Int(IntOp::ShiftLeft, _) => {
            vec![times(at(0), 1 << compiler.constant_of(*ins.last()?).filter(|&by| by < 32)?)]
        }
        // Up and down again is how LLVM extends a word that is in a 64-bit register.
        Operation::Int(IntOp::ShiftRight, int) if wide => {
            match [ins[0], ins[2]].map(|row| compiler.constant_of(row)) {
                [Some(0), Some(by @ 1..=32)] => {
                    vec![times(Number::Word { row: ins[1], signed: int == Int::S64 }, 1 << (32 - by))]
                }
                _ => return None,
            }
        }
        _ => return None,
    })
}

fn is_uniform(compiler: &Compiler, number: Number) -> bool {
    number.low().is_none_or(|row| compiler.is_uniform(row))
}

fn constant(compiler: &Compiler, number: Number) -> Option<i64> {
    let word = |row| compiler.constant_of(row);
    match number {
        Number::Constant(value) => Some(value),
        Number::Word { row, signed: true } => Some(word(row)?.cast_signed().into()),
        Number::Word { row, signed: false } => Some(word(row)?.into()),
        Number::Wide(low, high) => Some(i64::from(word(high)?) << 32 | i64::from(word(low)?)),
    }
}

/// Each lane's offset in a term, once its factors are in order.
fn offsets(compiler: &mut Compiler, term: &mut Term, wide: bool) -> Option<[i64; LANES]> {
    if term.iter().any(|number| matches!(*number, Number::Wide(_, high) if !compiler.is_uniform(high))) {
        return None;
    }
    if !is_uniform(compiler, term[1])
        || constant(compiler, term[0]).is_some() && constant(compiler, term[1]).is_none()
    {
        term.swap(0, 1);
    }
    let Some(row) = term[0].low().filter(|&row| !compiler.is_uniform(row)) else { return Some([0; LANES]) };
    if let Number::Wide(_, high) = term[1] {
        guards::specialise(compiler, high);
    }
    term[1].low().inspect(|&low| guards::specialise(compiler, low));
    let factor = constant(compiler, term[1])?;
    let factor = if wide { i32::try_from(factor).ok()? } else { factor as i32 };
    Some(compiler.offsets_of(row)?.0.map(|offset| i64::from(offset) * i64::from(factor)))
}

fn sum(compiler: &mut Compiler, outs: &[RowId], mut terms: Vec<Term>) -> Option<()> {
    let (wide, mut total) = (outs.len() == 2, [0; LANES]);
    for term in &mut terms {
        total.iter_mut().zip(offsets(compiler, term, wide)?).for_each(|(sum, more)| *sum += more);
    }
    let ((least, pattern), width) = (normalised(&total)?, if wide { Width::Wide } else { Width::Word });
    let tested = wide && terms.iter().any(|term| !is_uniform(compiler, term[0]));
    if tested && !compiler.may_guess(Guess::Shape) {
        return None;
    }
    let high = take_upper_word(compiler, &mut terms).filter(|_| wide);
    let guess = if high.is_some() { Guess::Near } else { Guess::Shape };
    let exit = (tested || high.is_some()).then(|| compiler.side_exit(Reason::WrongGuess(guess)));
    let (mut fixed, mut first) = (least, true);
    for [number, factor] in terms {
        let by = constant(compiler, factor);
        if let (Some(a), Some(b)) = (constant(compiler, number), by) {
            fixed = fixed.wrapping_add(a.wrapping_mul(b));
            continue;
        }
        if let (false, false, Some(row), Some(by @ (1 | -1))) = (wide, first, number.low(), by) {
            let term = compiler.scalar(row);
            compiler.masm.operate(if by == 1 { ScalarOp::Add } else { ScalarOp::Sub }, width, A.into(), term);
            continue;
        }
        let register = if first { A } else { B };
        // An index whose lanes extend differently is so large that the pointer is not near.
        let is_too_far = high.is_some() && matches!((number, by), (Number::Word { .. }, Some(4..0x1_0000)));
        load_number(compiler, register, number, exit.filter(|_| !is_too_far));
        match by {
            Some(1) => {}
            Some(by @ (2 | 4 | 8)) if wide && !first => {
                compiler.masm.load_address(A, Address::at(A, 0).indexed(B, by.ilog2() as u8));
                continue;
            }
            _ if !wide && let Some(row) = factor.low().filter(|_| by.is_none()) => {
                let factor = compiler.scalar(row);
                compiler.masm.operate(ScalarOp::Mul, width, register.into(), factor);
            }
            Some(by @ 2..=0x8000_0000) if by.count_ones() == 1 => {
                compiler.masm.operate(ScalarOp::ShiftLeft, width, register.into(), by.ilog2().into())
            }
            _ => {
                load_number(compiler, C, factor, None);
                compiler.masm.operate(ScalarOp::Mul, width, register.into(), C.into());
            }
        }
        if !std::mem::take(&mut first) {
            compiler.masm.operate(ScalarOp::Add, width, A.into(), B.into());
        }
    }
    if first {
        outs.iter()
            .zip([0, 32])
            .for_each(|(&row, shift)| compiler.define(row, Shape::Constant((fixed >> shift) as u32)));
        return Some(());
    }
    if fixed != 0 {
        compiler.masm.operate(ScalarOp::Add, width, A.into(), Scalar::Number(fixed));
    }
    match (exit, high) {
        (Some(exit), Some(_)) => {
            let most = (u32::MAX - span(&pattern)).into();
            compiler.masm.jump_if((Condition::Greater { signed: false }, width, A.into(), most), exit)
        }
        (Some(exit), None) => unless_it_fits(compiler, A, span(&pattern), false, exit),
        _ => {}
    }
    let shape = compiler.stepping(pattern);
    compiler.define_scalar(outs[0], A, shape);
    if let Some(source) = high {
        compiler.define(outs[1], Shape::Invariant(source));
    } else if wide {
        compiler.masm.operate(ScalarOp::ShiftRight { signed: false }, width, A.into(), 32.into());
        compiler.define_scalar(outs[1], A, Shape::Stepping(UNIFORM));
    }
    Some(())
}

/// If one of two terms is a pointer that is likely to keep its upper word, leaves only its lower word in the sum.
/// Gives the setup's row that has the upper one.
fn take_upper_word(compiler: &mut Compiler, terms: &mut [Term]) -> Option<RowId> {
    let pointer = |term: &Term| match *term {
        [Number::Wide(low, high), Number::Constant(1)] if compiler.constant_of(low).is_none() => {
            Some((low, compiler.pointer_behind(high)?))
        }
        _ => None,
    };
    let (index, (low, source)) = match *terms {
        [first, second] if compiler.may_guess(Guess::Near) => match (pointer(&first), pointer(&second)) {
            (Some(found), None) => (0, found),
            (None, Some(found)) => (1, found),
            _ => return None,
        },
        _ => return None,
    };
    // The difference of two pointers is no pointer.
    if matches!(terms[1 - index][0], Number::Wide(_, high) if compiler.pointer_behind(high).is_some()) {
        return None;
    }
    terms[index][0] = Number::Word { row: low, signed: false };
    terms.swap(0, index);
    if let Number::Wide(_, high) = terms[1][0] {
        guards::specialise(compiler, high);
    }
    Some(source)
}

/// Leaves if adding `span` to the word would wrap.
pub fn unless_it_fits(compiler: &mut Compiler, word: Register, span: u32, signed: bool, exit: Label) {
    if span != 0 {
        let most = (u32::MAX >> u32::from(signed)) - span;
        compiler.masm.jump_if((Condition::Greater { signed }, Width::Word, word.into(), most.into()), exit);
    }
}

/// Of two rows that have patterns. It uses `D`.
pub fn load_wide(compiler: &mut Compiler, register: Register, [low, high]: [RowId; 2]) {
    load_number(compiler, register, Number::Wide(low, high), None);
}

/// Extends the number's scalar to 64 bits. With an exit, it tests that every lane extends alike.
fn load_number(compiler: &mut Compiler, register: Register, number: Number, exit: Option<Label>) {
    let low = match (constant(compiler, number), number.low()) {
        (None, Some(low)) => low,
        (value, _) => return compiler.masm.load(Width::Wide, register, Scalar::Number(value.unwrap_or(0))),
    };
    compiler.load_scalar(register, low);
    let signed = matches!(number, Number::Word { signed: true, .. });
    if let (Some(exit), Some(offsets)) = (exit, compiler.offsets_of(low)) {
        unless_it_fits(compiler, register, span(&offsets), signed, exit);
    }
    match number {
        Number::Wide(_, high) if compiler.constant_of(high) != Some(0) => {
            compiler.load_scalar(D, high);
            compiler.masm.operate(ScalarOp::ShiftLeft, Width::Wide, D.into(), 32.into());
            compiler.masm.operate(ScalarOp::Or, Width::Wide, register.into(), D.into());
        }
        _ if signed => compiler.masm.extend_sign(register),
        _ => {}
    }
}
