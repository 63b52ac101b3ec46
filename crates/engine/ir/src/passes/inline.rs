//! Replaces the calls of small functions that only compute with their code, since machine code stops at a call.
//!
//! That code counts as the call's statement. It can't fault and has no loop to be stuck in, so only a check or a
//! debugger could tell.

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use crate::operation::Operation;
use crate::{Block, Function, Kind, Op, Slot, Slots, Storage};

/// In operations. The `pow` of doubles has about 200.
const LARGEST_LEAF: usize = 600;
const MOST_GROWTH: usize = 10_000;

/// The functions are in the order of their numbers.
pub fn inline_leaves(functions: &mut [Function]) {
    let mut leaves = FxHashMap::default();
    // A callee mostly has a higher number than its callers.
    for (number, function) in functions.iter_mut().enumerate().rev() {
        inline_calls(function, &leaves);
        leaves.extend((number != 0).then(|| as_leaf(function)).flatten().map(|leaf| (number as u32, leaf)));
    }
}

fn copy_of(block: &Block) -> Block {
    Block { ops: block.ops.clone(), targets: block.targets.clone(), in_loop: false }
}

/// A copy of its reachable code, if it may be inlined.
fn as_leaf(function: &Function) -> Option<Function> {
    if function.ops().count() > LARGEST_LEAF {
        return None;
    }
    let mut leaf = Function {
        blocks: function.blocks.iter().map(copy_of).collect(),
        slots: function.slots.clone(),
        result_words: function.result_words,
        parameter_words: function.parameter_words,
        ..Function::default()
    };
    super::order_blocks(&mut leaf);
    let only_computes =
        leaf.ops().all(|op| matches!(op.kind, Kind::Compute(_) | Kind::Jump | Kind::Branch | Kind::Return));
    (only_computes && leaf.blocks.iter().all(|block| !block.in_loop)).then_some(leaf)
}

fn inline_calls(function: &mut Function, leaves: &FxHashMap<u32, Function>) {
    let leaf_of = |op: &Op| match op.kind {
        Kind::Call(number) => leaves.get(&number).filter(|leaf| {
            op.ins.len() == leaf.parameter_words as usize && op.outs.len() <= leaf.result_words as usize
        }),
        _ => None,
    };
    // What follows a call becomes a new block, and has its turn later.
    let (mut index, mut growth) = (0, 0);
    while index < function.blocks.len() && growth < MOST_GROWTH && !leaves.is_empty() {
        let mut ops = function.blocks[index].ops.iter().enumerate();
        if let Some((place, leaf)) = ops.find_map(|(place, op)| Some((place, leaf_of(op)?))) {
            inline(function, (index, place), leaf);
            growth += leaf.ops().count();
        }
        index += 1;
    }
}

fn inline(function: &mut Function, (index, place): (usize, usize), leaf: &Function) {
    let Function { blocks, slots, .. } = function;
    let mut after = blocks[index].ops.split_off(place);
    let call @ Op { statement, .. } = &after.remove(0);
    let mut new_slot = |storage| {
        slots.push(storage);
        Slot(slots.len() as u32 - 1)
    };
    // Nothing takes the address of the leaf's memory, so its words can be anywhere.
    let mut words = FxHashMap::default();
    let mut word = |word: u32, new_slot: &mut dyn FnMut(Storage) -> Slot| {
        *words.entry(word).or_insert_with(|| new_slot(Storage::Temporary))
    };
    let passed: Vec<Slot> =
        (0..leaf.result_words + leaf.parameter_words).map(|at| word(at, &mut new_slot)).collect();
    let rename = |&storage: &Storage| match storage {
        Storage::Memory(at) => word(at, &mut new_slot),
        _ => new_slot(storage),
    };
    let renamed: Vec<Slot> = leaf.slots.iter().map(rename).collect();
    let (zero, (results, parameters)) =
        (new_slot(Storage::Constant(0)), passed.split_at(leaf.result_words as usize));

    let op = |kind, outs, ins| Op { kind, outs, ins, statement: *statement };
    let copy =
        |(&to, &from): (&Slot, &Slot)| op(Kind::Compute(Operation::Copy), smallvec![to], smallvec![from]);
    let jump = || op(Kind::Jump, Slots::new(), Slots::new());
    let (first, last) = (blocks.len(), blocks.len() + leaf.blocks.len());
    let given = parameters.iter().zip(&call.ins).chain(results.iter().zip(std::iter::repeat(&zero)));
    blocks[index].ops.extend(given.map(copy).chain([jump()]));
    let targets = std::mem::replace(&mut blocks[index].targets, smallvec![first]);
    for Block { ops, targets, .. } in &leaf.blocks {
        let rename = |slots: &Slots| slots.iter().map(|slot| renamed[slot.index()]).collect();
        let own = |it: &Op| {
            if it.kind == Kind::Return { jump() } else { op(it.kind, rename(&it.outs), rename(&it.ins)) }
        };
        let targets =
            if targets.is_empty() { smallvec![last] } else { targets.iter().map(|it| first + it).collect() };
        blocks.push(Block { ops: ops.iter().map(own).collect(), targets, in_loop: false });
    }
    let ops = call.outs.iter().zip(results).map(copy).chain(after).collect();
    blocks.push(Block { ops, targets, in_loop: false });
}
