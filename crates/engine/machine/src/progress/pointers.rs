//! Follows which object a pointer is into, once its offset there is unknown.
//!
//! An access that leaves its pointer's object is a fault and changes nothing. So a store through such a pointer may
//! change all of that object, but no other.

use ir::address::{HEAP, SHARED_WINDOW};
use ir::code::Step;
use ir::operation::{Int, IntOp, Operation, WordOp};
use ir::{Address, Kind, LaneMask};

use super::values::Value;
use crate::launched::Launched;

/// Stands for the blocks that `malloc` has yet to give. No thread can be waiting on those.
pub(super) const FRESH: Address = Address(HEAP[0].start - 1);

/// The lanes in which the operand, of one word or two, looks like a pointer. One of a single word is to shared memory.
fn pointing(launched: &Launched, operand: &[Value]) -> LaneMask {
    let is_pointer = |lane: usize| match operand {
        [_, high] => high.row.0[lane].wrapping_add(1) > 1,
        _ => (1..launched.shared.len())
            .contains(&Address::join(operand[0].row.0[lane], SHARED_WINDOW).shared_slot()),
    };
    operand.iter().fold(LaneMask::ALL, |all, word| all & word.ranged).filter(is_pointer)
}

/// Gives the unknown lanes of a computation's results the ranges of the pointers that they are made from.
pub(super) fn pass_on(launched: &Launched, step: &Step, operands: &[Value; 6], results: &mut [Value; 2]) {
    let Kind::Compute(operation) = step.kind else { return };
    let (width, [a, b, c, ..]) = (usize::from(step.out_count), operands);
    let mut take = |lanes: LaneMask, pointer: &[Value]| {
        results.iter_mut().zip(pointer).for_each(|(result, word)| result.take_range(word, lanes));
    };
    let operand = |index: usize| &operands[index * width..][..width];
    let points = |index: usize| pointing(launched, operand(index));
    match operation {
        Operation::Copy => take(LaneMask::ALL, operand(0)),
        Operation::Word(WordOp::Index { .. }) => take(points(0), operand(0)),
        Operation::Int(IntOp::Add, _) => {
            take(points(0) & !points(1), operand(0));
            take(points(1) & !points(0), operand(1));
        }
        Operation::Int(IntOp::Sub, _) => {
            take(operand(1).iter().fold(points(0) & !points(1), |all, word| all & word.known), operand(0));
        }
        Operation::Int(IntOp::MulAdd, Int::U32 | Int::S32) => take(points(2), operand(2)),
        Operation::Select if step.in_count == 3 => {
            let ([may_be_false, may_be_true], mut either) = (a.truths(), *b);
            either.widen(c, may_be_true & may_be_false);
            take(may_be_true, &[either]);
            take(!may_be_true, &[*c]);
        }
        // These change the window that a pointer is in, or round it.
        Operation::Word(op @ (WordOp::And | WordOp::Or)) => {
            for (pointer, mask) in [(a, b), (b, a)] {
                let mut masked = *pointer;
                for row in [&mut masked.row, &mut masked.highest] {
                    for (word, mask) in row.0.iter_mut().zip(mask.row.0) {
                        *word = if op == WordOp::And { *word & mask } else { *word | mask };
                    }
                }
                take(mask.known, &[masked]);
            }
        }
        _ => {}
    }
}
