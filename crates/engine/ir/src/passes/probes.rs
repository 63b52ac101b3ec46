//! Lets a warp whose local arrays hold unset values run unobserved, as long as no register holds one.
//!
//! A local variable at a known offset is a row like a register's. So each step that names such a row gets a
//! probe before it, unless an earlier step has surely written the row.

use rustc_hash::FxHashMap;

use crate::{Function, Kind, Op, Probe, Slot, Storage};

/// A bit for each slot that is a word of a local variable.
type Words = Vec<u64>;

/// The blocks must be in order.
pub fn add_probes(function: &mut Function) {
    let is_local = |storage: &Storage| matches!(storage, Storage::Memory(word) if function.local_words.iter().any(|words| words.contains(word)));
    let locals = (0..).map(Slot).zip(&function.slots).filter(|(_, storage)| is_local(storage));
    let numbers: FxHashMap<Slot, usize> = locals.map(|(slot, _)| slot).zip(0..).collect();
    if numbers.is_empty() {
        return;
    }
    let bit = |slot: &Slot| numbers.get(slot).map(|number| (number / 64, 1u64 << (number % 64)));
    let none: Words = vec![0; numbers.len().div_ceil(64)];
    let write = |written: &mut Words, op: &Op| {
        op.outs.iter().filter_map(bit).for_each(|(index, bit)| written[index] |= bit);
    };

    let mut on_entry: Vec<Option<Words>> = vec![None; function.blocks.len()];
    on_entry[0] = Some(none.clone());
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (id, block) in function.blocks.iter().enumerate() {
            let Some(mut written) = on_entry[id].clone() else { continue };
            block.ops.iter().for_each(|op| write(&mut written, op));
            for &target in &block.targets {
                let known = on_entry[target].as_ref().unwrap_or(&written);
                let both = Some(known.iter().zip(&written).map(|(a, b)| a & b).collect());
                has_changed |= target <= id && both != on_entry[target];
                on_entry[target] = both;
            }
        }
    }

    for (block, written) in function.blocks.iter_mut().zip(on_entry) {
        let mut written = written.unwrap_or_else(|| none.clone());
        for op in std::mem::take(&mut block.ops) {
            if op.ins.iter().chain(&op.outs).filter_map(bit).any(|(index, bit)| written[index] & bit == 0) {
                let (kind, (outs, ins)) = (Kind::Probe(Probe::Locals), Default::default());
                block.ops.push(Op { kind, outs, ins, statement: op.statement });
            }
            write(&mut written, &op);
            block.ops.push(op);
        }
    }
}
