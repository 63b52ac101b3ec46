//! Jumps and branches.

use ir::code::{Pc, Step};
use ir::simd::RowId;
use ir::{Kind, LaneMask};
use machine::spin::SpinDetector;

use super::exits::active_lanes;
use super::expansion::Sink;
use super::formula::{Formula, NEGATIVE, NONE, SIGN};
use super::state::Compiler;
use super::{divergence, edges, guards, uniforms};
use crate::masm::Register::A;
use crate::masm::{Address, Comparison, Condition, Label, Scalar, ScalarOp, Width};
use crate::region::{Guess, Reason};
use crate::scratch::{in_scratch, in_warp};
use crate::shape::Shape;

/// The set of lanes in which the row is true. Those of inactive lanes may be in it or not.
pub fn true_lanes(compiler: &mut Compiler, row: RowId) -> Scalar {
    if compiler.shape(row).is_some_and(Shape::is_truth) {
        return compiler.scalar(row);
    }
    let (formula, lanes) = (&mut Formula::default(), in_scratch!(words));
    let truth = compiler.value(formula, row);
    compiler.expand(formula, &[(truth, Sink::Lanes(NEGATIVE, NONE, lanes))]);
    compiler.release();
    lanes.into()
}

/// Compiles a jump to `target` that is taken unless the comparison holds.
fn jump_unless(compiler: &mut Compiler, comparison: Comparison, target: Pc) {
    let (otherwise, before) = (compiler.masm.label(), (compiler.values.clone(), compiler.banks));
    compiler.masm.jump_if(comparison, otherwise);
    jump_to(compiler, target);
    compiler.masm.bind(otherwise);
    (compiler.values, compiler.banks) = before;
}

/// The targets of a branch. The second is the one that may follow without a jump.
fn in_order(pc: Pc, [yes, no]: [Pc; 2]) -> (Pc, Pc) {
    let (near, far) = (yes.min(no), yes.max(no));
    if near <= pc { (near, far) } else { (far, near) }
}

/// If the step compares uniform integers for the branch after it, compiles both.
pub fn compare_and_branch(compiler: &mut Compiler, step: &Step) -> Option<()> {
    let (pc, truth, code) = (compiler.pc + 1, step.rows.outs[0], compiler.job.code);
    let next = compiler.next_step().filter(|next| next.kind == Kind::Branch && next.rows.ins[0] == truth)?;
    let is_known = code.operands(step).all(|row| compiler.constant_of(row).is_some());
    if is_known || !compiler.has_homes() || !code.operands(step).all(|row| compiler.is_uniform(row)) {
        return None;
    }
    let (condition, width, a, b) = uniforms::comparison(compiler, step)?;
    let is_yes_first = in_order(pc, next.targets).0 == next.targets[0];
    let (otherwise, before) = (compiler.masm.label(), (compiler.values.clone(), compiler.banks));
    let dying = std::mem::take(&mut compiler.dying);
    let go_on = |compiler: &mut Compiler, holds: bool| {
        compiler.discard(&dying);
        compiler.define(truth, Shape::Constant(u32::from(holds).wrapping_neg()));
        jump_to(compiler, next.targets[usize::from(!holds)]);
    };
    compiler.pc = pc;
    compiler
        .masm
        .jump_if((if is_yes_first { condition.opposite() } else { condition }, width, a, b), otherwise);
    go_on(compiler, is_yes_first);
    compiler.masm.bind(otherwise);
    (compiler.values, compiler.banks) = before;
    go_on(compiler, !is_yes_first);
    Some(())
}

pub fn branch(compiler: &mut Compiler, step: &Step) {
    let ([yes, no], truth) = (step.targets, step.rows.ins[0]);
    let (near, far) = (yes.min(no), yes.max(no));
    let (first, second) = in_order(compiler.pc, step.targets);
    if let Some(word) = compiler.constant_of(truth).or((yes == no).then_some(0)) {
        return jump_to(compiler, if word & SIGN != 0 { yes } else { no });
    }
    if compiler.is_uniform(truth) {
        let condition =
            if first == yes { Condition::AtLeast { signed: true } } else { Condition::Less { signed: true } };
        let comparison = (condition, Width::Word, compiler.scalar(truth), 0.into());
        jump_unless(compiler, comparison, first);
        return jump_to(compiler, second);
    }

    let fixed = guards::fixed_lanes(compiler, truth);
    let lanes = fixed.map_or_else(|| true_lanes(compiler, truth), |lanes| lanes.0.into());
    let (active, slot) = (active_lanes(compiler), divergence::may_wait_at(compiler, far));
    let expects_split = compiler.job.eager || fixed.is_some() || !compiler.may_guess(Guess::Shape);
    compiler.masm.load(Width::LANES, A, lanes);
    if !compiler.values.whole {
        compiler.masm.operate(ScalarOp::And, Width::LANES, A.into(), active);
    }
    let unless_all_go_to =
        |target| (Condition::Unequal, Width::LANES, A.into(), if target == yes { active } else { 0.into() });
    let slot = match slot {
        Some(slot) if expects_split => slot,
        _ => {
            let uneven = compiler.side_exit(if slot.is_some() {
                Reason::WrongGuess(Guess::Shape)
            } else {
                Reason::Step
            });
            jump_unless(compiler, unless_all_go_to(first), first);
            compiler.masm.jump_if(unless_all_go_to(second), uneven);
            return jump_to(compiler, second);
        }
    };
    // Lanes that have parted already split whether or not any leave, so the processor has less to foresee.
    let surely_splits =
        compiler.values.whole && fixed.is_some_and(|lanes| !lanes.is_empty() && lanes != LaneMask::ALL);
    if compiler.values.whole && !surely_splits {
        jump_unless(compiler, unless_all_go_to(near), near);
    }
    if !surely_splits {
        jump_unless(compiler, unless_all_go_to(far), far);
    }
    if near == no {
        compiler.masm.operate(ScalarOp::Xor, Width::LANES, A.into(), active);
    }
    divergence::split(compiler, far, slot);
    jump_to(compiler, near);
}

/// The interpreter takes the jump if a loop is due to be looked at, or if it has lanes that wait on the way.
pub fn jump_to(compiler: &mut Compiler, target: Pc) {
    if target <= compiler.pc {
        let exit = compiler.side_exit(Reason::Step);
        count_repeat(compiler, exit);
    } else if !compiler.values.whole {
        let exit = compiler.side_exit(Reason::Step);
        let meets =
            (Condition::AtMost { signed: false }, Width::Word, in_scratch!(meeting).into(), target.into());
        compiler.masm.jump_if(meets, exit);
        return divergence::advance_to(compiler, target, exit);
    }
    edges::edge(compiler, target);
}

/// `SpinDetector::repeats_quietly`
fn count_repeat(compiler: &mut Compiler, exit: Label) {
    let (masm, [used, reads]) =
        (&mut compiler.masm, [SpinDetector::USED, SpinDetector::READS].map(|at| Address::at(A, at).into()));
    masm.load(Width::Wide, A, in_warp!(spin).into());
    masm.jump_if((Condition::Unequal, Width::Wide, reads, 0.into()), exit);
    masm.jump_if(
        (Condition::AtLeast { signed: false }, Width::Word, used, (SpinDetector::SLICE - 1).into()),
        exit,
    );
    masm.operate(ScalarOp::Add, Width::Word, used, 1.into());
}
