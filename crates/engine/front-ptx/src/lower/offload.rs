//! What GCC's PTX means but doesn't say. It is written for GPUs that had no memory model: an atomic load
//! or store is a plain one, with a `membar` beside it unless it is relaxed, and a warp's lanes are
//! taken to run in step.

use ir::code::Item;
use ir::operation::{AtomicOp, Int, IntOp, Operation, Relation};
use ir::teams::Author;
use ir::{Collective, Kind, Op, Scope, Slot, Space, Special};
use ptx::{Instruction, Operand, Position, Statement};
use rustc_hash::FxHashSet;

use super::emit::{Intent, Lowering};
use super::integer;
use crate::offload::OUTLINED;
use crate::program::Program;

/// libgomp's functions that hand out iterations and sections.
const DISPENSERS: [&str; 2] = ["GOMP_loop_", "GOMP_sections"];

fn calls(instruction: &Instruction, prefixes: &[&str]) -> bool {
    let is_named =
        |it: &Operand| matches!(it, Operand::Name(it) if prefixes.iter().any(|p| it.starts_with(p)));
    is(instruction, "call") && instruction.operands.iter().any(is_named)
}

fn is(instruction: &Instruction, name: &str) -> bool {
    instruction.opcode.split('.').next() == Some(name)
}

/// Whether it is an atomic instruction, or a call that stands for one.
fn updates_atomically(instruction: &Instruction) -> bool {
    is(instruction, "atom") || calls(instruction, &["__sync_", "__atomic_"])
}

/// The truth value "this is not the first vector lane", if the instruction computes it.
fn idle_lanes(instruction: &Instruction) -> Option<&Operand> {
    match &instruction.operands[..] {
        [truth, Operand::Name(lane), _] if is(instruction, "setp") && lane == "%x" => Some(truth),
        _ => None,
    }
}

/// One for each statement, or none at all if the program is not GCC's.
pub(super) fn intents(program: &Program, item: Item, statements: &[Statement]) -> Vec<Intent> {
    let Some(offloaded) = &program.offloaded else { return Vec::new() };
    let (author, files) = (program.author(item.module), &program.modules()[item.module].files);
    let mut line = None;
    let mut code: Vec<(usize, _, &Instruction)> = Vec::new();
    for (index, statement) in statements.iter().enumerate() {
        match statement {
            Statement::Loc(ptx::Loc { position: Position { file, line: number, .. }, .. }) => {
                line = Some((*file, *number));
            }
            // Moves only bring an operand to a register.
            Statement::Instruction(it) if !is(it, "mov") && !is(it, "cvta") => code.push((index, line, it)),
            _ => {}
        }
    }
    // An update that has no instruction of its own is a load, then a loop of compare-and-swap.
    let updating: FxHashSet<_> = code.iter().filter(|it| updates_atomically(it.2)).map(|it| it.1).collect();
    let idle = code.iter().find_map(|it| idle_lanes(it.2));
    let is_fence = |at: usize| code.get(at).is_some_and(|it| is(it.2, "membar"));
    let checks_races = program.options.checks.races;
    let swapped = code.iter().filter(|it| it.2.opcode.contains(".cas")).filter_map(|it| it.2.operands.get(1));
    let swapped: Vec<&Operand> = swapped.collect();
    let starts_update = |at: usize| {
        let accesses = |it: &&Instruction| {
            ["ld", "st", "atom", "call"].iter().any(|name| is(it, name)) && !it.opcode.contains(".param")
        };
        let next = code[at + 1..].iter().map(|it| it.2).find(accesses);
        updating.contains(&code[at].1)
            || code[at].2.operands.get(1).is_some_and(|address| swapped.contains(&address))
            || next.is_some_and(|next| next.opcode.contains(".cas") || calls(next, &["__sync_"]))
    };
    let function = program.function(item);
    let is_task =
        !function.is_kernel && function.name.contains(OUTLINED) && !function.name.ends_with("$impl");

    let mut intents = vec![Intent::AsWritten; statements.len()];
    for (at, &(index, line, instruction)) in code.iter().enumerate() {
        let (loads, stores) = (is(instruction, "ld"), is(instruction, "st"));
        let is_atomic_line = || {
            let (file, number) = line?;
            Some(offloaded.atomic_lines.get()?.get(files.get(&file)?)?.contains(&number))
        };
        intents[index] = match author {
            _ if loads && is_fence(at + 1) || stores && is_fence(at.wrapping_sub(1)) => Intent::Atomic,
            Author::Runtime if is(instruction, "bar") => Intent::UnalignedBarrier,
            Author::Runtime if function.name == "gomp_team_barrier_wake" && is(instruction, "atom") => {
                Intent::WakesAtMostAll
            }
            Author::Runtime | Author::Library => continue,
            Author::User if at == 0 && is_task => Intent::YieldsBefore,
            Author::User if calls(instruction, &DISPENSERS) => Intent::YieldsAfter,
            Author::User if is(instruction, "vote") && at > 0 && code[at - 1].2.opcode == "setp.ge.s32" => {
                Intent::AmongActive
            }
            Author::User if !checks_races => continue,
            Author::User if (loads || stores) && is_atomic_line() == Some(true) => Intent::Atomic,
            Author::User if loads && (starts_update(at) || is_atomic_line().is_none()) => {
                Intent::PerhapsAtomic
            }
            Author::User if idle.is_some() && instruction.guard.as_ref() == idle => Intent::LanesMeet,
            Author::User => continue,
        };
    }
    intents
}

fn intent(lowering: &Lowering) -> Intent {
    lowering.intents.get(lowering.statement as usize).copied().unwrap_or(Intent::AsWritten)
}

/// Emits what comes before the instruction, for all lanes whatever its guard.
pub(super) fn prepare_intent(lowering: &mut Lowering) {
    match intent(lowering) {
        Intent::LanesMeet => {
            let lanes = active_lanes(lowering);
            lowering.emit(Kind::Collective(Collective::Sync), &[], &[lanes]);
        }
        Intent::YieldsBefore => lowering.emit(Kind::Yield, &[], &[]),
        _ => {}
    }
}

fn active_lanes(lowering: &mut Lowering) -> Slot {
    lowering.results(Kind::Special(Special::ActiveLanes), 1, &[])[0]
}

/// Limits what a pending atomic addition takes away to what is there. libgomp holds a lock.
fn stop_at_zero(lowering: &mut Lowering) {
    let is_addition = |op: &mut Op| matches!(op.kind, Kind::Atomic(it, AtomicOp::Add) if it.size == 4);
    let Some(mut addition) = lowering.pending.pop_if(is_addition) else { return };
    if let Kind::Atomic(transfer, _) = addition.kind {
        let (count, zero) =
            (lowering.results(Kind::Load(transfer), 1, &addition.ins[..2]), lowering.constant(0));
        let least = integer::int_value(lowering, IntOp::Sub, Int::S32, &[&[zero], &count]);
        let compare = Operation::CompareInt(Relation::Less, Int::S32);
        let is_too_many = lowering.word(compare, &[addition.ins[2], least[0]]);
        lowering.emit(Kind::Averted, &[], &[is_too_many]);
        addition.ins[2] =
            integer::int_value(lowering, IntOp::Max, Int::S32, &[&addition.ins[2..3], &least])[0];
    }
    lowering.pending.push(addition);
}

/// Amends the operations that the instruction has yielded.
pub(super) fn apply_intent(lowering: &mut Lowering) {
    let (intent, mut active) = (intent(lowering), None);
    match intent {
        Intent::AsWritten => return,
        Intent::YieldsAfter => return lowering.emit(Kind::Yield, &[], &[]),
        Intent::WakesAtMostAll => return stop_at_zero(lowering),
        Intent::AmongActive => {
            active = Some(active_lanes(lowering));
            lowering.pending.rotate_right(1);
        }
        _ => {}
    }
    for op in &mut lowering.pending {
        match (&mut op.kind, intent) {
            (Kind::Load(transfer) | Kind::Store(transfer), Intent::Atomic | Intent::PerhapsAtomic)
                if matches!(transfer.space, Space::Generic | Space::Global) =>
            {
                transfer.scope = Scope::Device;
                transfer.strong |= intent == Intent::Atomic;
            }
            (Kind::Collective(_), _) if let Some(active) = active => op.ins[0] = active,
            (Kind::Barrier { aligned, .. }, Intent::UnalignedBarrier) => *aligned = false,
            _ => {}
        }
    }
}
