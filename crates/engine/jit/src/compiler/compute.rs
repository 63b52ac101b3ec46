//! Compiles a computation: once for the warp if its operands' shapes allow, or else from its template.

use ir::Kind;
use ir::code::Step;
use ir::operation::{Format, Operation};
use ir::simd::RowId;
use smallvec::SmallVec;

use super::edges::pairs_doubles;
use super::expansion::{Plan, Sink};
use super::formula::{ALL, Formula, NONE, Outcome, Value};
use super::state::Compiler;
use super::{divisors, floats, guesses, integers, sums, uniforms, wides};
use crate::masm::{Lanes, VectorFile};
use crate::shape::{Shape, UNIFORM};

pub fn compute(compiler: &mut Compiler, step: &Step, mut operation: Operation) {
    if let Operation::Float(_, Format::Single, modes) = &mut operation {
        modes.any_nan |= compiler.run.any_nan.binary_search_by(|pc| compiler.pc.cmp(pc)).is_ok();
    }
    let ways = [
        uniforms::on_constants,
        uniforms::on_truths,
        sums::as_sum,
        uniforms::on_scalars,
        guesses::by_guess,
        divisors::by_inverse,
        wides::on_both_words,
    ];
    let is_done =
        compiler.has_homes() && ways.into_iter().any(|way| way(compiler, step, operation).is_some());
    if !is_done && by_template(compiler, step, operation).is_none() {
        compiler.release();
        compiler.call_routine();
    }
}

fn by_template(compiler: &mut Compiler, step: &Step, operation: Operation) -> Option<()> {
    let (ins, outs) = (&step.rows.ins[..step.in_count.into()], &step.rows.outs[..step.out_count.into()]);
    let VectorFile { can_scale, has_wides, .. } = compiler.file;
    let formula = &mut Formula { can_scale, has_wides, ..Formula::default() };
    let operands =
        std::array::from_fn(|index| ins.get(index).map_or(NONE, |&row| compiler.value(formula, row)));
    let outcome = wides::template(formula, operation, operands)
        .or_else(|| integers::template(formula, operation, operands))
        .or_else(|| floats::template(formula, operation, operands))?;
    let is_uniform = compiler.has_homes() && ins.iter().all(|&row| compiler.is_uniform(row));
    let (results, shape): (SmallVec<[Value; 2]>, _) = match outcome {
        Outcome::Word(word) => ([word][..].into(), Shape::Stepping(UNIFORM)),
        Outcome::Words(words) => (words.into(), Shape::Stepping(UNIFORM)),
        Outcome::Truth(test, [a, b]) if !is_uniform && wants_lanes(compiler, outs[0]) => {
            fits(compiler, formula, &[a, b], 0)?;
            let home = compiler.home_place(outs[0]);
            compiler.expand(formula, &[(a, Sink::Lanes(test, b, home))]);
            compiler.define(outs[0], Shape::Lanes);
            return Some(());
        }
        Outcome::Truth(test, operands) => {
            ([formula.choose(test, operands, ALL, NONE)][..].into(), Shape::Truth)
        }
    };
    if !is_uniform {
        let constant = |index: usize| results[index].word().filter(|_| compiler.has_homes());
        // Masks and shifts of 64 bits often leave one word that is known.
        let Some((index, word)) = (0..outs.len()).rev().find_map(|index| Some((index, constant(index)?)))
        else {
            return define_vectors(compiler, formula, outs, &results);
        };
        if outs.len() == 2 {
            define_vectors(compiler, formula, &[outs[1 - index]], &[results[1 - index]])?;
        }
        compiler.define(outs[index], Shape::Constant(word));
        return Some(());
    }
    let results: SmallVec<[Value; 2]> = results.into_iter().map(|result| formula.computed(result)).collect();
    fits(compiler, formula, &results, 0)?;
    let sinks: Vec<_> = results
        .iter()
        .zip(outs)
        .map(|(&value, &row)| (value, Sink::Word(compiler.home_place(row))))
        .collect();
    compiler.expand(formula, &sinks);
    outs.iter().for_each(|&row| compiler.define(row, shape));
    Some(())
}

/// Without masks, a truth value that goes to a selection is better left a vector.
fn wants_lanes(compiler: &Compiler, truth: RowId) -> bool {
    let reader =
        compiler.next_reader(truth, compiler.pc + 1).map(|pc| compiler.job.code.steps[pc as usize].kind);
    compiler.has_homes() && (compiler.file.has_masks || reader != Some(Kind::Compute(Operation::Select)))
}

fn fits(compiler: &Compiler, formula: &Formula, wanted: &[Value], banks: usize) -> Option<()> {
    (Plan::new(formula, wanted).temporaries <= compiler.most_temporaries(banks)).then_some(())
}

/// Gives the rows these values in the active lanes, unless there are too few registers.
pub fn define_vectors(
    compiler: &mut Compiler,
    formula: &mut Formula,
    outs: &[RowId],
    results: &[Value],
) -> Option<()> {
    let mut results = SmallVec::<[Value; 2]>::from_slice(results);
    for (result, &row) in results.iter_mut().zip(outs) {
        if compiler.others_need(row) {
            let theirs = compiler.held(formula, row);
            *result = formula.blend(Lanes::Active, *result, theirs);
        }
    }
    // Doubles usually go on to more arithmetic.
    let mut pair = None;
    if let [low, high] = results[..]
        && let Some(doubles) = formula.doubles_behind([low, high]).filter(|_| pairs_doubles(compiler))
    {
        (results, pair) = (doubles.into(), Some([outs[0], outs[1]]));
    }
    results.iter_mut().for_each(|result| *result = formula.computed(*result));
    fits(compiler, formula, &results, outs.len())?;

    // A part's operands are all read before its results are written, so they can share a bank.
    let is_spent = |compiler: &Compiler, row| {
        outs.contains(&row) || compiler.dying.contains(&row) && !compiler.others_need(row)
    };
    let mut banks = SmallVec::<[usize; 2]>::new();
    for (word, &out) in outs.iter().enumerate() {
        let is_free = |&index: &usize| {
            let rows = compiler.banks[index].map(|bank| bank.pair.unwrap_or([bank.row; 2]));
            !banks.contains(&index)
                && rows.is_some_and(|rows| rows.into_iter().all(|row| is_spent(compiler, row)))
        };
        let usual = compiler.loop_banks.iter().position(|bank| bank.is_some_and(|bank| bank.row == out));
        let is_empty = |index: usize| compiler.banks[index].is_none() && compiler.reserved >> index & 1 == 0;
        // Each half of a pair is computed from the same half of the operands.
        let is_same_half = |&index: &usize| {
            compiler.banks[index].is_some_and(|bank| bank.pair.is_some_and(|rows| rows[word] == bank.row))
        };
        let all = 0..compiler.bank_count();
        let mut others = all.clone().filter(is_same_half).chain(compiler.bank_of(out)).chain(all);
        let spent = usual.filter(|index| is_empty(*index) || is_free(index)).or_else(|| others.find(is_free));
        let bank = spent.unwrap_or_else(|| compiler.reserve_bank());
        compiler.reserved |= 1 << bank;
        banks.push(bank);
    }
    let sinks: SmallVec<[_; 2]> =
        results.into_iter().zip(banks.iter().map(|&bank| Sink::Bank(bank))).collect();
    compiler.expand(formula, &sinks);
    compiler.drop_banks(is_spent);
    outs.iter().zip(banks).for_each(|(&row, bank)| compiler.define_bank(row, bank, pair));
    Some(())
}
