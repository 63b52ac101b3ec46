//! What GCC's PTX means but doesn't say. It is written for GPUs that had no memory model: an atomic load
//! or store is a plain one, with a `membar` beside it unless it is relaxed, and a warp's lanes are
//! taken to run in step.

use ptx::{Instruction, Operand, Position, Statement};
use rustc_hash::FxHashSet;

use super::Lowering;
use crate::ir::{Collective, Kind, Scope, Slot, Special};
use crate::offload::{Author, OUTLINED};
use crate::program::Item;
use crate::{Program, Space};

/// What one statement is beyond its text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Intent {
    AsWritten,
    Atomic,
    /// A load whose source can't be read, so that it may be an `atomic read`.
    PerhapsAtomic,
    /// libgomp's threads meet at a barrier from different places on purpose.
    UnalignedBarrier,
    /// OpenACC's lanes are done with a vector loop, and all but one skip what follows.
    LanesMeet,
    /// The vote that ends an `ordered simd` region names all lanes, but is for those still in the loop.
    AmongActive,
    /// A task starts, or the thread has asked for work. Were the others not to run now, one thread
    /// would do all the work, and no race between threads could show.
    YieldsBefore,
    YieldsAfter,
}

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
    let mut code: Vec<(usize, Option<(u32, u32)>, &Instruction)> = Vec::new();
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
            Author::Runtime | Author::Library => continue,
            Author::User if at == 0 && is_task => Intent::YieldsBefore,
            Author::User if calls(instruction, &DISPENSERS) => Intent::YieldsAfter,
            Author::User if is(instruction, "vote") && at > 0 && code[at - 1].2.opcode == "setp.ge.s32" => {
                Intent::AmongActive
            }
            Author::User if !checks_races => continue,
            Author::User if (loads || stores) && is_atomic_line() == Some(true) => Intent::Atomic,
            Author::User if loads && (updating.contains(&line) || is_atomic_line().is_none()) => {
                Intent::PerhapsAtomic
            }
            Author::User if idle.is_some() && instruction.guard.as_ref() == idle => Intent::LanesMeet,
            Author::User => continue,
        };
    }
    intents
}

impl Lowering<'_> {
    fn intent(&self) -> Intent {
        self.intents.get(self.statement as usize).copied().unwrap_or(Intent::AsWritten)
    }

    /// Emits what comes before the instruction, for all lanes whatever its guard.
    pub(super) fn prepare_intent(&mut self) {
        match self.intent() {
            Intent::LanesMeet => {
                let lanes = self.active_lanes();
                self.emit(Kind::Collective(Collective::Sync), &[], &[lanes]);
            }
            Intent::YieldsBefore => self.emit(Kind::Yield, &[], &[]),
            _ => {}
        }
    }

    fn active_lanes(&mut self) -> Slot {
        self.results(Kind::Special(Special::ActiveLanes), 1, &[])[0]
    }

    /// Amends the operations that the instruction has yielded.
    pub(super) fn apply_intent(&mut self) {
        let (intent, mut active) = (self.intent(), None);
        match intent {
            Intent::AsWritten => return,
            Intent::YieldsAfter => return self.emit(Kind::Yield, &[], &[]),
            Intent::AmongActive => {
                active = Some(self.active_lanes());
                self.pending.rotate_right(1);
            }
            _ => {}
        }
        for op in &mut self.pending {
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
}
