//! Which of a kernel's arguments its stores may go through. No access to an object that the launch
//! only reads can race with another, so the race check needn't remember those. And where
//! arguments are parts of one object, each access has the bounds of the part that it goes through.

use std::collections::BTreeSet;

use crate::operation::{Int, IntOp, Operation, WordOp};
use crate::{Address, Function, Kind, Op, Slot, Space, Storage};

/// What a value may depend on: a bit for each of a kernel's arguments, or of a function's parameter words.
type Origin = u64;
/// Fewer than eight bytes from memory, which may be an index or a piece of a pointer.
const PIECE: Origin = 1 << 61;
/// The stack, shared memory or a variable, which no argument need lead to.
const OWN: Origin = 1 << 62;
const UNKNOWN: Origin = 1 << 63;
const DEEPEST_CALL: usize = 64;

fn bit(number: usize) -> Origin {
    if number < PIECE.ilog2() as usize { 1 << number } else { UNKNOWN }
}

#[derive(Clone)]
struct Summary {
    results: Vec<Origin>,
    /// Of the addresses that it, or anything that it calls, may store to.
    stores: BTreeSet<Origin>,
}

struct Analysis<'f> {
    functions: &'f [Function],
    summaries: Vec<Option<Summary>>,
    /// The byte offset of each argument that has a bit.
    arguments: Vec<u32>,
}

/// The byte offsets of those arguments, or `None` if a store's pointer may come from anywhere.
/// The kernel comes first, then all that it calls.
pub fn written_arguments(functions: &[Function]) -> Option<Vec<u32>> {
    let mut analysis = Analysis { functions, summaries: vec![None; functions.len()], arguments: Vec::new() };
    let stores = analysis.summarise(0, 0)?.stores;

    let written = stores.iter().fold(0, |all, &origin| all | if origin == 0 { UNKNOWN } else { origin });
    let chosen = analysis.arguments.iter().enumerate().filter(|&(number, _)| written & bit(number) != 0);
    (written & (PIECE | UNKNOWN) == 0).then(|| chosen.map(|(_, &offset)| offset).collect())
}

/// Which arguments the addresses of a kernel's own accesses come from.
#[derive(Default)]
pub struct PointerArguments {
    offsets: Vec<u32>,
    /// By each access's window.
    origins: Vec<Origin>,
}

impl PointerArguments {
    /// Their byte offsets, or none if the address may come from elsewhere.
    pub fn of(&self, window: usize) -> impl Iterator<Item = u32> {
        let origin = self.origins.get(window).filter(|&origin| origin & (PIECE | OWN | UNKNOWN) == 0);
        let origin = origin.copied().unwrap_or(0);
        self.offsets
            .iter()
            .enumerate()
            .filter(move |&(number, _)| origin & bit(number) != 0)
            .map(|(_, &at)| at)
    }
}

pub fn pointer_arguments(functions: &[Function]) -> Option<PointerArguments> {
    let mut analysis = Analysis { functions, summaries: vec![None; functions.len()], arguments: Vec::new() };
    let values = analysis.values(0, 0)?;
    let ops = functions[0].setup.iter().chain(functions[0].ops());
    let accesses = ops.filter(|op| matches!(op.kind, Kind::Load(_) | Kind::Store(_) | Kind::Atomic(..)));
    let origins = accesses.map(|op| values.as_upper_word(op.ins[1])).collect();
    Some(PointerArguments { offsets: analysis.arguments, origins })
}

impl<'f> Analysis<'f> {
    /// `None` for calls that are indirect, recursive or too deep.
    fn values(&mut self, index: usize, depth: usize) -> Option<Values<'f>> {
        let function = self.functions.get(index).filter(|_| depth < DEEPEST_CALL)?;
        let ops = || function.setup.iter().chain(function.ops());
        for op in ops() {
            match op.kind {
                Kind::Call(callee) if self.summaries.get(callee as usize)?.is_none() => {
                    self.summaries[callee as usize] = Some(self.summarise(callee as usize, depth + 1)?);
                }
                Kind::CallIndirect => return None,
                _ => {}
            }
        }
        let mut values = Values::on_entry(function);
        while std::mem::take(&mut values.changed) {
            ops().for_each(|op| self.follow(op, &mut values));
        }
        Some(values)
    }

    fn summarise(&mut self, index: usize, depth: usize) -> Option<Summary> {
        let (values, function) = (self.values(index, depth)?, &self.functions[index]);
        let ops = || function.setup.iter().chain(function.ops());
        let mut summary =
            Summary { results: vec![0; function.result_words as usize], stores: BTreeSet::new() };
        for (storage, origin) in function.slots.iter().zip(&values.origins) {
            if let Storage::Memory(word) = *storage {
                summary.results.get_mut(word as usize).into_iter().for_each(|result| *result |= origin);
            }
        }
        summary.results.iter_mut().for_each(|result| *result |= values.exposure);
        for op in ops() {
            match op.kind {
                Kind::Store(transfer) | Kind::Atomic(transfer, _)
                    if !matches!(transfer.space, Space::Shared | Space::Local) =>
                {
                    summary.stores.insert(values.as_upper_word(op.ins[1]));
                }
                Kind::Call(callee) => {
                    let stores = self.summaries[callee as usize].iter().flat_map(|callee| &callee.stores);
                    summary.stores.extend(stores.map(|&origin| values.passed(origin, op)));
                }
                _ => {}
            }
        }
        Some(summary)
    }

    fn follow(&mut self, op: &Op, values: &mut Values) {
        let operands = op.ins.iter().fold(0, |all, slot| all | values.origins[slot.index()]);
        let origin = match op.kind {
            Kind::Call(callee) => {
                let results = self.summaries[callee as usize].iter().flat_map(|callee| &callee.results);
                return op
                    .outs
                    .iter()
                    .zip(results)
                    .for_each(|(&out, &it)| values.add(out, values.passed(it, op)));
            }
            Kind::Argument(offset) => {
                if !self.arguments.contains(&(offset / 8 * 8)) {
                    self.arguments.push(offset / 8 * 8);
                }
                self.arguments.iter().position(|&known| known == offset / 8 * 8).map_or(UNKNOWN, bit)
            }
            Kind::FrameAddress { .. } => OWN,
            Kind::Load(transfer) | Kind::Atomic(transfer, _) if transfer.size < 8 => PIECE,
            Kind::Load(_)
            | Kind::Atomic(..)
            | Kind::Service(crate::Service::Texture(_))
            | Kind::Async(crate::asynchrony::AsyncOp::NextPiece) => UNKNOWN,
            Kind::Compute(Operation::Word(WordOp::Index { .. })) => {
                operands & !PIECE | values.as_upper_word(op.ins[1])
            }
            Kind::Compute(Operation::Int(IntOp::Add, Int::U64 | Int::S64)) => {
                operands & !PIECE | values.as_upper_word(op.ins[1]) | values.as_upper_word(op.ins[3])
            }
            Kind::Compute(operation) if !values.moves_bytes(operation, op) => operands & !PIECE,
            _ => operands,
        };
        op.outs.iter().for_each(|&out| values.add(out, origin));
    }
}

struct Values<'f> {
    slots: &'f [Storage],
    origins: Vec<Origin>,
    /// `UNKNOWN` if a pointer can reach the function's parameters or results, or those of its calls.
    exposure: Origin,
    changed: bool,
}

impl Values<'_> {
    fn on_entry(function: &Function) -> Values<'_> {
        let parameters = function.result_words..function.result_words + function.parameter_words;
        let is_variable = |word: u32| function.local_words.iter().any(|words| words.contains(&word));
        let (mut reaches_variables, mut exposure) = (false, 0);
        for op in function.setup.iter().chain(function.ops()) {
            if let Kind::FrameAddress { offset, .. } = op.kind {
                reaches_variables = true;
                exposure |= if is_variable(offset / 4) { 0 } else { UNKNOWN };
            }
        }
        let origin = |storage: &Storage| match *storage {
            Storage::Memory(word) if reaches_variables && is_variable(word) => UNKNOWN,
            Storage::Memory(word) if parameters.contains(&word) => {
                exposure | bit((word - parameters.start) as usize)
            }
            Storage::Memory(_) => exposure,
            _ => 0,
        };
        Values {
            slots: &function.slots,
            origins: function.slots.iter().map(origin).collect(),
            exposure,
            changed: true,
        }
    }

    fn add(&mut self, slot: Slot, origin: Origin) {
        self.changed |= origin & !self.origins[slot.index()] != 0;
        self.origins[slot.index()] |= origin;
    }

    /// Whether the operation could help to put a pointer together.
    fn moves_bytes(&self, operation: Operation, op: &Op) -> bool {
        use WordOp::{And, Insert, Or, Permute};
        match operation {
            Operation::Int(IntOp::ShiftLeft, _) => op.ins.last().is_some_and(
                |by| matches!(self.slots[by.index()], Storage::Constant(by) if by.is_multiple_of(8)),
            ),
            Operation::Copy | Operation::Select | Operation::Int(IntOp::InsertField, _) => true,
            Operation::Word(op) => {
                matches!(op, And | Or | Insert { .. } | Permute(_) | WordOp::Extract { signed: false, .. })
            }
            _ => false,
        }
    }

    /// A constant there may be a place of the kernel's own, or an allocation that the compiler knew.
    fn as_upper_word(&self, slot: Slot) -> Origin {
        let Storage::Constant(word) = self.slots[slot.index()] else { return self.origins[slot.index()] };
        match Address::join(0, word) {
            _ if word == 0 || word == u32::MAX => 0,
            address if address.space() != Space::Global || address.is_reached_by_name() => OWN,
            _ => UNKNOWN,
        }
    }

    /// A callee's origin in terms of its caller's.
    fn passed(&self, origin: Origin, call: &Op) -> Origin {
        let used = call.ins.iter().enumerate().filter(|&(word, _)| origin & bit(word) != 0);
        used.fold(origin & (PIECE | OWN | UNKNOWN), |all, (_, &slot)| all | self.as_upper_word(slot))
    }
}
