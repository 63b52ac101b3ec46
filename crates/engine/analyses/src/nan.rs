//! The first instruction that makes a NaN or an infinity from finite operands.

use ir::code::Step;
use ir::operation::{Format, Number, Operation, Primitive};
use ir::semantics::to_double;
use ir::simd::Row;
use machine::hazard::Hazard;
use machine::runner::Runner;

use crate::state::BlockAnalyses;
use crate::touch::{Hazards, hazard};

/// The values of one format that the rows hold in a lane.
fn values(rows: &[Row], format: Format, lane: usize) -> impl Iterator<Item = f64> {
    let bits =
        move |words: &[Row]| words.iter().rev().fold(0, |bits, row| bits << 32 | u64::from(row.0[lane]));
    rows.chunks(if format == Format::Double { 2 } else { 1 })
        .map(move |words| to_double(bits(words), format, false))
}

pub(crate) fn check_finite(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    step: &Step,
    operation: Operation,
    hazards: &mut Hazards,
) {
    let (to, from) = match operation {
        Operation::Float(_, format, _) | Operation::Primitive(Primitive::Log2 | Primitive::Scale, format) => {
            (format, Number::Float(format))
        }
        Operation::Convert { to: Number::Float(to), from, .. } => (to, from),
        _ => return,
    };
    let Some(routine) = step.routine.as_ref().filter(|_| !watch.seen_not_finite) else { return };
    let operands = step.rows.ins.map(|row| *runner.row(row));
    let results = routine.evaluate(operands);
    let result = |lane| values(&results[..step.out_count.into()], to, lane).next().unwrap_or(0.0);
    let lanes = runner.path.lanes.filter(|lane| {
        let Number::Float(from) = from else { return !result(lane).is_finite() };
        !result(lane).is_finite() && values(&operands[..step.in_count.into()], from, lane).all(f64::is_finite)
    });
    if !lanes.is_empty() {
        watch.seen_not_finite = true;
        hazards.push(hazard(lanes, Hazard::NotFinite { nan: result(lanes.first()).is_nan() }));
    }
}
