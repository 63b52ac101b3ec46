//! Removes the work that changes no result: copies, unused values, and what every block repeats.

use rustc_hash::FxHashMap;

use crate::ir::{Function, Kind, Slot, Storage};
use crate::operation::Operation;

const COPY: Kind = Kind::Compute(Operation::Copy);

/// With `keep_unset`, a slot that may be read before it is written still may be afterwards.
pub fn simplify(function: &mut Function, is_kernel: bool, keep_unset: bool) {
    skip_empty_blocks(function);
    let unset = if keep_unset { super::allocate_rows(function).unset } else { Vec::new() };
    forward_copies(function, &unset);
    remove_unused(function);
    if is_kernel {
        hoist_invariants(function, &unset);
    }
}

/// Being unset at the start counts as one.
fn definition_counts(function: &Function, unset: &[Slot]) -> Vec<u32> {
    let mut counts = vec![0; function.slots.len()];
    function.ops().flat_map(|op| &op.outs).chain(unset).for_each(|slot| counts[slot.index()] += 1);
    counts
}

/// Only forward jumps are skipped, since lanes must still meet at the end of a loop.
fn skip_empty_blocks(function: &mut Function) {
    for index in (0..function.blocks.len()).rev() {
        for place in 0..function.blocks[index].targets.len() {
            let target = function.blocks[index].targets[place];
            let block = &function.blocks[target];
            if target > index && block.ops[0].kind == Kind::Jump && block.targets[0] > target {
                function.blocks[index].targets[place] = block.targets[0];
            }
        }
    }
}

/// Makes the readers of a copy read its source instead.
fn forward_copies(function: &mut Function, unset: &[Slot]) {
    let definitions = definition_counts(function, unset);
    let slots = &function.slots;
    let temporary = |slot: Slot| slots[slot.index()] == Storage::Temporary;
    // Slots whose value never changes once it is there: constants, and those written at most once.
    let mut settled: Vec<bool> =
        slots.iter().map(|storage| matches!(storage, Storage::Constant(_))).collect();
    let mut always: Vec<Option<Slot>> = vec![None; slots.len()];
    let mut writes = vec![0u32; slots.len()];
    for block in &mut function.blocks {
        // A copy made in this block, with how often its source had been written by then.
        let mut lately: FxHashMap<Slot, (Slot, u32)> = FxHashMap::default();
        for op in &mut block.ops {
            for slot in &mut op.ins {
                let fresh = lately.get(slot).filter(|(source, count)| writes[source.index()] == *count);
                *slot = always[slot.index()].or(fresh.map(|(source, _)| *source)).unwrap_or(*slot);
            }
            for &out in &op.outs {
                writes[out.index()] += 1;
                lately.remove(&out);
                settled[out.index()] = temporary(out) && definitions[out.index()] == 1 && !block.in_loop;
            }
            if op.kind == COPY && temporary(op.outs[0]) {
                let (copy, source) = (op.outs[0], op.ins[0]);
                if settled[source.index()] && definitions[copy.index()] == 1 {
                    always[copy.index()] = Some(source);
                } else if !matches!(slots[source.index()], Storage::Memory(_)) {
                    lately.insert(copy, (source, writes[source.index()]));
                }
            }
        }
    }
}

fn remove_unused(function: &mut Function) {
    let mut uses: Vec<u32> =
        function.slots.iter().map(|storage| u32::from(*storage != Storage::Temporary)).collect();
    function.ops().flat_map(|op| &op.ins).for_each(|slot| uses[slot.index()] += 1);
    for block in function.blocks.iter_mut().rev() {
        block.ops.reverse();
        block.ops.retain_mut(|op| {
            let unused = op.outs.iter().all(|slot| uses[slot.index()] == 0);
            if unused && op.kind.is_pure() {
                op.ins.iter().for_each(|slot| uses[slot.index()] -= 1);
                return false;
            }
            if unused && matches!(op.kind, Kind::Atomic(..)) {
                op.outs.clear();
            }
            true
        });
        block.ops.reverse();
    }
}

/// Moves to the kernel's setup what depends only on the arguments and the thread's place in its block.
fn hoist_invariants(function: &mut Function, unset: &[Slot]) {
    let definitions = definition_counts(function, unset);
    let Function { blocks, slots, setup, .. } = function;
    for block in blocks {
        let hoisted = block.ops.extract_if(.., |op| {
            let hoist = match op.kind {
                Kind::Special(special) => special.is_same_in_all_blocks(),
                kind => kind.is_pure(),
            } && op
                .ins
                .iter()
                .all(|slot| matches!(slots[slot.index()], Storage::Constant(_) | Storage::Pinned))
                && op
                    .outs
                    .iter()
                    .all(|slot| slots[slot.index()] == Storage::Temporary && definitions[slot.index()] == 1);
            if hoist {
                op.outs.iter().for_each(|slot| slots[slot.index()] = Storage::Pinned);
            }
            hoist
        });
        setup.extend(hoisted);
    }
}
