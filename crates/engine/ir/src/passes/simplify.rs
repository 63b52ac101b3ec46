//! Removes the work that changes no result: copies, unused values, and what every block repeats.

use rustc_hash::FxHashMap;

use crate::operation::{Format, Int, IntOp, Operation, WordOp};
use crate::{Function, Kind, Op, Slot, Storage};

const COPY: Kind = Kind::Compute(Operation::Copy);

/// With `keep_unset`, a slot that may be read before it is written still may be afterwards.
pub fn simplify(function: &mut Function, is_kernel: bool, keep_unset: bool) {
    skip_empty_blocks(function);
    let unset = if keep_unset { super::allocate_rows(function).unset } else { Vec::new() };
    forward_copies(function, &unset);
    fuse_widening(function, &unset);
    fuse_indexing(function);
    remove_unused(function);
    loosen_nans(function);
    if is_kernel {
        isolate_invariants(function, &unset);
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

/// Finds the 64-bit shifts and sums whose operand is only a word with its sign, or with zeros.
fn fuse_widening(function: &mut Function, unset: &[Slot]) {
    const SIGN: Kind = Kind::Compute(Operation::Word(WordOp::Extract { at: 31, bits: 1, signed: true }));
    let definitions = definition_counts(function, unset);
    let Function { blocks, slots, .. } = function;
    let is_temporary = |slot: Slot| slots[slot.index()] == Storage::Temporary;
    // The words that hold the signs of others: for good, and until either changes in this block.
    let (mut always, mut settled) = (FxHashMap::<Slot, Slot>::default(), vec![false; slots.len()]);
    for block in blocks {
        let mut lately: Vec<[Slot; 2]> = Vec::new();
        for op in &mut block.ops {
            let has_sign = |low, high| always.get(&high) == Some(&low) || lately.contains(&[low, high]);
            let fused = match (op.kind, &op.ins[..]) {
                (Kind::Compute(Operation::Int(IntOp::ShiftLeft, Int::S64 | Int::U64)), &[low, high, by])
                    if let Storage::Constant(shift @ 1..16) = slots[by.index()]
                        && (has_sign(low, high) || slots[high.index()] == Storage::Constant(0)) =>
                {
                    Some((WordOp::Widen { shift: shift as u8, signed: has_sign(low, high) }, vec![low]))
                }
                (Kind::Compute(Operation::Int(IntOp::Add, Int::S64 | Int::U64)), &[a, b, low, high])
                    if has_sign(low, high) =>
                {
                    Some((WordOp::Index { shift: 0, signed: true }, vec![a, b, low]))
                }
                _ => None,
            };
            if let Some((operation, ins)) = fused {
                (op.kind, op.ins) = (Kind::Compute(Operation::Word(operation)), ins.into());
            }
            lately.retain(|words| !op.outs.iter().any(|out| words.contains(out)));
            for &out in &op.outs {
                settled[out.index()] = is_temporary(out) && definitions[out.index()] == 1 && !block.in_loop;
            }
            if let (SIGN, &[low], &[high]) = (op.kind, &op.ins[..], &op.outs[..]) {
                if settled[low.index()] && settled[high.index()] {
                    always.insert(high, low);
                } else if low != high && is_temporary(low) && is_temporary(high) {
                    lately.truncate(7);
                    lately.insert(0, [low, high]);
                }
            }
        }
    }
}

/// Makes one operation of scaling an index and adding it to a pointer.
fn fuse_indexing(function: &mut Function) {
    for block in &mut function.blocks {
        // The scaled indexes that still hold: their two words, the index, and the fused operation.
        let mut scaled: Vec<([Slot; 2], Slot, WordOp)> = Vec::new();
        for op in &mut block.ops {
            if matches!(op.kind, Kind::Compute(Operation::Int(IntOp::Add, Int::S64 | Int::U64)))
                && let Some(&(_, index, fused)) = scaled.iter().find(|(words, ..)| op.ins[2..] == *words)
            {
                op.kind = Kind::Compute(Operation::Word(fused));
                op.ins = [op.ins[0], op.ins[1], index][..].into();
            }
            let is_temporary = |slot: Slot| !matches!(function.slots[slot.index()], Storage::Memory(_));
            scaled.retain(|(words, index, _)| !op.outs.iter().any(|out| words.contains(out) || out == index));
            if let Kind::Compute(Operation::Word(WordOp::Widen { shift, signed })) = op.kind
                && !op.outs.contains(&op.ins[0])
                && op.outs.iter().chain(&op.ins).all(|&slot| is_temporary(slot))
            {
                scaled.truncate(7);
                scaled.insert(0, ([op.outs[0], op.outs[1]], op.ins[0], WordOp::Index { shift, signed }));
            }
        }
    }
}

/// A NaN that only goes into more arithmetic, or a comparison, needn't have the hardware's bits.
fn loosen_nans(function: &mut Function) {
    let mut seen: Vec<bool> = function.slots.iter().map(|storage| *storage != Storage::Temporary).collect();
    for op in function.ops() {
        let blind = matches!(
            op.kind,
            Kind::Compute(
                Operation::Float(_, Format::Single, _)
                    | Operation::CompareFloat { format: Format::Single, .. }
            )
        );
        op.ins.iter().for_each(|slot| seen[slot.index()] |= !blind);
    }
    for op in function.blocks.iter_mut().flat_map(|block| &mut block.ops) {
        if let Kind::Compute(Operation::Float(_, Format::Single, modes)) = &mut op.kind {
            modes.any_nan = !seen[op.outs[0].index()];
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

/// An argument or a thread's index that only starts a variable off gets a slot of its own, so that it can be hoisted.
fn isolate_invariants(function: &mut Function, unset: &[Slot]) {
    let definitions = definition_counts(function, unset);
    for block in &mut function.blocks {
        for mut op in std::mem::take(&mut block.ops) {
            let is_invariant = match op.kind {
                Kind::Special(special) => special.is_same_in_all_blocks(),
                kind => matches!(kind, Kind::Argument(_) | Kind::FrameAddress { .. }),
            };
            let mut copies = Vec::new();
            for out in op.outs.iter_mut().filter(|out| is_invariant && definitions[out.index()] > 1) {
                let own = Slot(function.slots.len() as u32);
                function.slots.push(Storage::Temporary);
                let outs = [std::mem::replace(out, own)][..].into();
                copies.push(Op { kind: COPY, outs, ins: [own][..].into(), statement: op.statement });
            }
            block.ops.push(op);
            block.ops.append(&mut copies);
        }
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
