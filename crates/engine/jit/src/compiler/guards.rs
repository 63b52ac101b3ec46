//! What a region takes for granted about the rows on entry, and the code that tests it.

use std::collections::BTreeSet;

use ir::code::Pc;
use ir::operation::Operation;
use ir::simd::{Row, RowId};
use ir::{Kind, LaneMask};
use rustc_hash::FxHashSet;

use super::banks::row_place;
use super::expansion::Sink;
use super::formula::{Formula, NONE, SIGN, Value, splat};
use super::state::{Compiler, Job, Known, Start, may_start_region};
use crate::masm::Register::{A, B, D};
use crate::masm::{Address, ScalarOp, Width};
use crate::region::{Guess, Reason};
use crate::shape::{Guard, Shape, UNIFORM, anchor, is_regular, pattern_of};

const MOST_GUARDS: usize = 64;

/// The rows whose values on entry may serve as integers, addresses or conditions.
fn rows_worth_guarding(compiler: &Compiler) -> BTreeSet<RowId> {
    let (code, mut rows) = (compiler.job.code, BTreeSet::new());
    let (mut seen, mut pending) = (FxHashSet::default(), vec![compiler.job.arrival.pc]);
    while let Some(pc) = pending.pop() {
        let step = &code.steps[pc as usize];
        if !compiler.reach.contains(&pc)
            || !(may_start_region(step) || compiler.parks_at(step))
            || compiler.is_trap(pc)
            || !seen.insert(pc)
        {
            continue;
        }
        let (count, next) = match step.kind {
            Kind::Jump => (0, &step.targets[..1]),
            Kind::Branch => (1, &step.targets[..]),
            Kind::Load(_) | Kind::Store(_) | Kind::Atomic(..) => (2, &[pc + 1][..]),
            Kind::Compute(Operation::Float(..) | Operation::CompareFloat { .. }) => (0, &[pc + 1][..]),
            Kind::Compute(_) => (step.in_count.into(), &[pc + 1][..]),
            _ => (0, &[pc + 1][..]),
        };
        rows.extend(&step.rows.ins[..count]);
        pending.extend(next);
    }
    let live = compiler.job.liveness.walk_back(code, compiler.job.arrival.pc, |_, _| {});
    rows.retain(|&row| live.contains(row) && !compiler.fixed.contains_key(&row));
    rows
}

/// A row's pattern, if it is likely to have it the next time too.
fn lasting_pattern(job: &Job, row: RowId, is_invariant: bool) -> Option<Row> {
    let (words, lanes) = (job.arrival.frame.get(row), job.arrival.lanes);
    let pattern = pattern_of(words);
    if pattern.as_ref().is_some_and(is_regular) {
        return pattern;
    }
    if !is_invariant {
        return lanes.lanes().all(|lane| words.0[lane] == words.0[lanes.first()]).then_some(Row::ZERO);
    }
    // Any pattern will do, unless the block's warps would need many versions.
    let mut others: Vec<_> =
        (job.arrival.others)(row)?.iter().map(pattern_of).filter(|other| *other != pattern).collect();
    others.dedup();
    pattern.filter(|_| others.len() <= 1 && job.is_whole())
}

/// Takes the shapes from the warp at hand. Gives the guards that each entry must test.
pub fn guess_shapes(compiler: &mut Compiler) -> Vec<Guard> {
    let Job { code, function, previous, .. } = *compiler.job;
    let setup = &code.steps[function.setup.start as usize..function.setup.end as usize];
    let invariant: FxHashSet<RowId> = setup.iter().flat_map(|step| code.results(step)).collect();
    let mut guards = Vec::new();
    for row in rows_worth_guarding(compiler) {
        let is_invariant = invariant.contains(&row);
        let Some(pattern) = lasting_pattern(compiler.job, row, is_invariant) else { continue };
        if previous.is_some() && previous_guard(compiler, row).is_none_or(|guard| guard.pattern != pattern) {
            continue;
        }
        if is_invariant {
            let shape = compiler.stepping(pattern);
            compiler.fixed.insert(row, shape);
            compiler.invariants.push(Guard { pattern, row, value: None });
        } else if guards.len() < MOST_GUARDS {
            guards.push(Guard { pattern, row, value: None });
        }
    }
    guards
}

fn previous_guard<'a>(compiler: &Compiler<'a>, row: RowId) -> Option<&'a Guard> {
    let previous = compiler.job.previous?;
    previous.invariants.iter().chain(&previous.guards).find(|guard| guard.row == row)
}

/// Holds a row that the setup wrote to the very value that it has now, if it may be.
fn hold(compiler: &mut Compiler, row: RowId) -> Option<u32> {
    let index = compiler.invariants.iter().position(|guard| guard.row == row)?;
    let scalar = compiler.job.arrival.frame.get(row).0[anchor(&compiler.invariants[index].pattern)];
    if compiler.job.previous.is_some()
        && previous_guard(compiler, row).is_none_or(|it| it.value != Some(scalar))
    {
        return None;
    }
    Some(*compiler.invariants[index].value.insert(scalar))
}

/// Makes a constant of a uniform row that the setup wrote, such as a stride among the arguments.
pub fn specialise(compiler: &mut Compiler, row: RowId) {
    if compiler.fixed.get(&row) == Some(&Shape::Stepping(UNIFORM))
        && let Some(word) = hold(compiler, row)
    {
        compiler.fixed.insert(row, Shape::Constant(word));
    }
}

/// The lanes in which a truth value that the setup wrote is true.
pub fn fixed_lanes(compiler: &mut Compiler, row: RowId) -> Option<LaneMask> {
    hold(compiler, row)?;
    Some(LaneMask::ALL.filter(|lane| compiler.job.arrival.frame.get(row).0[lane] & SIGN != 0))
}

/// Both sides of a rare split may compute the same. Testing for that keeps the shapes that the code at
/// `pc` has from warps that never split.
pub fn regain_shapes(compiler: &mut Compiler, pc: Pc) {
    let usual =
        compiler.starts.get(&Start { is_partial: false, pc }).into_iter().flat_map(|usual| &usual.0.known);
    let lost = usual.filter(|(row, _)| !compiler.values.known.contains_key(row));
    let guard = |(&row, known): (&RowId, &Known)| {
        Some(Guard { pattern: compiler.patterns[usize::from(known.shape.pattern()?)], row, value: None })
    };
    let guards: Vec<Guard> = lost.filter_map(guard).collect();
    let from = std::mem::replace(&mut compiler.pc, pc);
    if compiler.may_guess(Guess::Rejoin) && guards.len() <= MOST_GUARDS {
        test_guards(compiler, &guards, Reason::WrongGuess(Guess::Rejoin));
    }
    compiler.pc = from;
}

/// Puts the guarded rows' scalars in their homes, and leaves if any row has another shape.
pub fn test_guards(compiler: &mut Compiler, guards: &[Guard], reason: Reason) {
    if guards.is_empty() {
        return;
    }
    let (formula, refusal, mut strays) = (&mut Formula::default(), compiler.masm.label(), NONE);
    for Guard { pattern, row, .. } in guards {
        compiler.write_row(*row);
        let (home, offsets) = (compiler.home_place(*row), compiler.masm.constant(&pattern.0));
        let lane = if compiler.values.whole { anchor(pattern) } else { 0 };
        let word = compiler.first_word(row_place(*row).plus(4 * lane));
        compiler.masm.load(Width::Word, A, word.into());
        if !compiler.values.whole {
            compiler.masm.load_address(B, offsets);
            compiler.masm.operate(
                ScalarOp::Sub,
                Width::Word,
                A.into(),
                Address::at(B, 0).indexed(D, 2).into(),
            );
        }
        compiler.masm.store(Width::Word, home, A.into());
        let wanted = formula.add(splat(home), if *pattern == Row::ZERO { NONE } else { Value::At(offsets) });
        let difference = formula.xor(wanted, Value::Row(*row));
        strays = formula.or(strays, difference);
    }
    let strays = compiler.only_active(formula, strays);
    compiler.expand(formula, &[(strays, Sink::IfAny(u32::MAX, refusal))]);
    compiler.bind_exit(refusal, reason);
    compiler.release();
    for guard in guards {
        let shape = compiler.stepping(guard.pattern);
        compiler.values.known.insert(guard.row, Known { shape, stored: true });
    }
}
