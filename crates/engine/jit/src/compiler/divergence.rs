//! Lanes that part and meet again inside a region, in the order that the interpreter would run them.
//!
//! Lanes that must wait at a later step are kept as bits in that step's slot. The compiler knows at which steps
//! any can be waiting, so a jump tests only those slots that it would pass. Their rows stay in their banks.

use ir::LaneMask;
use ir::code::Pc;

use super::exits::active_lanes;
use super::state::{Compiler, merged};
use super::{edges, guards};
use crate::masm::Register::{A, B};
use crate::masm::{Address, Condition, Label, ScalarOp, Width};
use crate::scratch::{SLOTS, in_scratch};

/// Each step that lanes may wait at adds a test to the jumps that pass it.
const MOST_WAITING: usize = 8;

/// Of the lanes that wait at `pc`, unless the slots have run out.
fn slot(compiler: &mut Compiler, pc: Pc) -> Option<Address> {
    if !compiler.slots.contains(&pc) && compiler.slots.len() < SLOTS {
        compiler.slots.push(pc);
    }
    Some(in_scratch!(waiting).plus(size_of::<LaneMask>() * compiler.slots.iter().position(|&at| at == pc)?))
}

/// The slot for lanes that leave the path for `pc`, if they can wait there.
pub fn may_wait_at(compiler: &mut Compiler, pc: Pc) -> Option<Address> {
    let has_room = compiler.values.waiting.len() < MOST_WAITING || compiler.values.waiting.contains_key(&pc);
    if has_room && pc > compiler.pc { slot(compiler, pc) } else { None }
}

/// The path goes on with the lanes in `A`, and the other active ones wait at `far`.
pub fn split(compiler: &mut Compiler, far: Pc, slot: Address) {
    prepare_to_wait(compiler, far);
    compiler.masm.load(Width::LANES, B, active_lanes(compiler));
    compiler.masm.operate(ScalarOp::Xor, Width::LANES, B.into(), A.into());
    compiler.masm.operate(ScalarOp::Or, Width::LANES, slot.into(), B.into());
    activate(compiler);
}

/// A forward jump of some lanes. Those that wait before `target` run first, and those at it join.
pub fn advance_to(compiler: &mut Compiler, target: Pc, exit: Label) {
    let passed: Vec<Pc> = compiler.values.waiting.range(..target).map(|(&pc, _)| pc).collect();
    for pc in passed {
        let Some((theirs, ours)) = slot(compiler, pc).zip(slot(compiler, target)) else {
            return compiler.masm.jump(exit);
        };
        // The lanes that are missing must be somewhere.
        if compiler.job.is_whole() && compiler.values.waiting.len() == 1 {
            return give_way(compiler, (pc, theirs), (target, ours));
        }
        let (nobody, before) = (compiler.masm.label(), (compiler.values.clone(), compiler.banks));
        compiler.masm.jump_if((Condition::Equal, Width::LANES, theirs.into(), 0.into()), nobody);
        give_way(compiler, (pc, theirs), (target, ours));
        compiler.masm.bind(nobody);
        (compiler.values, compiler.banks) = before;
        compiler.values.waiting.remove(&pc);
    }
    match compiler.values.waiting.contains_key(&target).then(|| slot(compiler, target)).flatten() {
        Some(slot) => join(compiler, target, slot),
        None => edges::edge(compiler, target),
    }
}

/// The active lanes wait at `target`, and those that waited at `pc` go on.
fn give_way(compiler: &mut Compiler, (pc, theirs): (Pc, Address), (target, ours): (Pc, Address)) {
    prepare_to_wait(compiler, target);
    compiler.masm.operate(ScalarOp::Or, Width::LANES, ours.into(), in_scratch!(active).into());
    take_lanes(compiler, pc, theirs);
    activate(compiler);
    edges::edge(compiler, pc);
}

fn join(compiler: &mut Compiler, target: Pc, slot: Address) {
    prepare_to_wait(compiler, target);
    take_lanes(compiler, target, slot);
    compiler.masm.operate(ScalarOp::Or, Width::LANES, A.into(), in_scratch!(active).into());
    if compiler.job.is_whole() {
        let (partial, before) = (compiler.masm.label(), (compiler.values.clone(), compiler.banks));
        if !before.0.waiting.is_empty() {
            compiler
                .masm
                .jump_if((Condition::Unequal, Width::LANES, A.into(), LaneMask::ALL.0.into()), partial);
        }
        compiler.masm.store(Width::LANES, in_scratch!(active), LaneMask::ALL.0.into());
        (compiler.values.whole, compiler.values.waiting) = (true, Default::default());
        guards::regain_shapes(compiler, target);
        edges::edge(compiler, target);
        if before.0.waiting.is_empty() {
            return;
        }
        compiler.masm.bind(partial);
        (compiler.values, compiler.banks) = before;
    }
    activate(compiler);
    edges::edge(compiler, target);
}

/// Stores what the active lanes will need at `pc`, and adds what is known of them to those that wait there.
fn prepare_to_wait(compiler: &mut Compiler, pc: Pc) {
    let live = compiler.job.liveness.at_start(pc);
    for (row, _) in compiler.all_pending().into_iter().filter(|&(row, _)| live.contains(row)) {
        compiler.store_row(row);
    }
    let mut known = compiler.values.known.clone();
    known.retain(|&row, _| live.contains(row));
    compiler.values.waiting.entry(pc).and_modify(|theirs| *theirs = merged(theirs, &known)).or_insert(known);
}

/// Moves the lanes that wait at `pc` to `A`. What is known is now what holds for them.
fn take_lanes(compiler: &mut Compiler, pc: Pc, slot: Address) {
    compiler.masm.load(Width::LANES, A, slot.into());
    compiler.masm.store(Width::LANES, slot, 0.into());
    compiler.values.known = compiler.values.waiting.remove(&pc).unwrap_or_default();
}

/// Makes the lanes in `A` the active ones.
fn activate(compiler: &mut Compiler) {
    compiler.values.whole = false;
    compiler.masm.store(Width::LANES, in_scratch!(active), A.into());
    compiler.masm.activate(false);
}
