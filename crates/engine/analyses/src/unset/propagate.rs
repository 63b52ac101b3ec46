//! How unset bits pass through computations. Moving and masking are exact to the bit, so padding
//! and bit fields raise no alarm; arithmetic spoils every bit that it could reach.

use ir::LaneMask;
use ir::code::Step;
use ir::operation::{Format, Int, IntOp, Number, Operation, Primitive, Relation, WordOp};
use ir::simd::Row;
use machine::runner::Runner;
use memory::COMPUTED;

use crate::state::BlockAnalyses;
use crate::unset::taint::Mark;
use crate::unset::values;

/// The bits of each operand word that the operation looks at.
fn relevant_bits(operation: Operation) -> u32 {
    let format = match operation {
        Operation::Float(_, format, _)
        | Operation::CompareFloat { format, .. }
        | Operation::RoundToWhole(format, _) => format,
        Operation::Primitive(Primitive::FromByte { .. }, _) => return 0xff,
        Operation::Primitive(_, format) | Operation::Convert { from: Number::Float(format), .. } => format,
        Operation::Convert { from: Number::Int { bits: bits @ ..32, .. }, .. } => return (1 << bits) - 1,
        _ => Format::Single,
    };
    if matches!(format, Format::Half | Format::Brain) { 0xffff } else { u32::MAX }
}

/// The unset bits of the result in one lane, and whether arithmetic made them.
fn spoilt(operation: Operation, values: &[u32], unset: &[u32]) -> (u64, bool) {
    let wide = |words: &[u32], index: usize, int: Int| match int {
        Int::U32 | Int::S32 => u64::from(words[index]),
        Int::U64 | Int::S64 => u64::from(words[2 * index + 1]) << 32 | u64::from(words[2 * index]),
    };
    let upwards = |bits: u64| bits | bits.wrapping_neg();
    let any = unset.iter().fold(0, |all, bits| all | bits) & relevant_bits(operation);
    let bits = match operation {
        Operation::Word(op @ (WordOp::And | WordOp::Or)) => {
            // A set zero decides an "and", and a set one an "or".
            let open =
                |index: usize| unset[index] | if op == WordOp::And { values[index] } else { !values[index] };
            return ((any & open(0) & open(1)).into(), false);
        }
        Operation::Word(WordOp::Xor | WordOp::Not | WordOp::Table(_)) => any.into(),
        Operation::Int(IntOp::Add | IntOp::Sub, int) => upwards(wide(unset, 0, int) | wide(unset, 1, int)),
        Operation::Int(op @ (IntOp::Mul | IntOp::MulAdd | IntOp::MulWide), int) => {
            let factor = |own: usize, other: usize| {
                let zeros = (wide(values, other, int) | wide(unset, other, int)).trailing_zeros();
                wide(unset, own, int).unbounded_shl(zeros)
            };
            upwards(factor(0, 1) | factor(1, 0) | if op == IntOp::MulAdd { wide(unset, 2, int) } else { 0 })
        }
        Operation::CompareInt(relation, int) => {
            let (open, differing) =
                (wide(unset, 0, int) | wide(unset, 1, int), wide(values, 0, int) ^ wide(values, 1, int));
            let decided = match relation {
                Relation::Equal | Relation::Unequal => differing & !open != 0,
                _ => (differing & !open).leading_zeros() < open.leading_zeros(),
            };
            if decided { 0 } else { u64::MAX }
        }
        _ if any == 0 => 0,
        _ => u64::MAX,
    };
    (bits, true)
}

/// Whether an operand or the result's row has unset bits in an active lane.
#[inline(always)]
pub(crate) fn touches_unset(runner: &Runner, watch: &BlockAnalyses, step: &Step) -> bool {
    let taint = &watch.taints[runner.warp.number as usize];
    let rows = step.rows.ins[..step.in_count.into()].iter().chain(&step.rows.outs[..step.out_count.into()]);
    let lanes = rows.fold(LaneMask::NONE, |all, row| all | taint.lanes(runner.path.base + row.index()));
    !(lanes & runner.path.lanes).is_empty() || runner.cx.launched.checks.nan
}

pub(crate) fn propagate(runner: &Runner, watch: &mut BlockAnalyses, step: &Step, operation: Operation) {
    let (warp, base) = (runner.warp.number as usize, runner.path.base);
    let (ins, outs) = (&step.rows.ins[..step.in_count.into()], &step.rows.outs[..step.out_count.into()]);
    let tainted =
        ins.iter().fold(LaneMask::NONE, |all, row| all | watch.taints[warp].lanes(base + row.index()));
    let tainted = tainted & runner.path.lanes;
    if tainted.is_empty() {
        return values::define(runner, watch, outs);
    }
    // Writing part of a local variable doesn't read the rest.
    let in_place = outs[0] == ins[0] && matches!(operation, Operation::Word(WordOp::Insert { .. }));
    let (mut unset, mut sources) = ([Row::ZERO; 6], Row::ZERO);
    for (index, &row) in ins.iter().enumerate() {
        let unread = in_place && index == 0;
        values::read_marks(runner, watch, base + row.index(), tainted, unread, |lane, mark| {
            unset[index].0[lane] = mark.bits;
            let discarded =
                operation == Operation::Select && index == 1 + usize::from(runner.row(ins[0]).0[lane] != 0);
            if !discarded && (sources.0[lane] == 0 || mark.source & !sources.0[lane] & COMPUTED != 0) {
                sources.0[lane] = mark.source;
            }
        });
    }
    let moved = operation.moved_words().zip(step.routine.as_ref()).map(|(data, routine)| {
        let operand =
            |index| if data.contains(&index) { unset[index] } else { *runner.row(step.rows.ins[index]) };
        (routine.evaluate(std::array::from_fn(operand)), data)
    });
    values::define(runner, watch, outs);
    for lane in tainted.lanes() {
        let unset: [u32; 6] = std::array::from_fn(|index| unset[index].0[lane]);
        let (bits, computed) = match &moved {
            Some((_, data)) if (0..ins.len()).any(|index| !data.contains(&index) && unset[index] != 0) => {
                (u64::MAX, true)
            }
            Some(([low, high], data)) => {
                // Whole bytes are shifted to pack them; any other shift multiplies or divides.
                let shifts = matches!(operation, Operation::Int(IntOp::ShiftLeft | IntOp::ShiftRight, _));
                let scales = shifts && !runner.row(ins[data.end]).0[lane].is_multiple_of(8);
                (u64::from(high.0[lane]) << 32 | u64::from(low.0[lane]), scales)
            }
            // Such a swap's result is compared with its guess, which has the same unset neighbours.
            None if runner.cx.launched.kernel.traits.widens_atomics()
                && matches!(
                    operation,
                    Operation::CompareInt(Relation::Equal | Relation::Unequal, Int::U32 | Int::S32)
                )
                && unset[0] == unset[1] =>
            {
                (0, false)
            }
            None => spoilt(operation, &step.rows.ins.map(|row| runner.row(row).0[lane]), &unset),
        };
        let source = sources.0[lane] | if computed { COMPUTED } else { 0 };
        for (word, row) in outs.iter().enumerate() {
            watch.taints[warp].set(
                base + row.index(),
                lane,
                Mark { bits: (bits >> (32 * word)) as u32, source },
            );
        }
    }
}
