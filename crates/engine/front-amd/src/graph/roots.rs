//! The hardware's roots are approximate and take no subnormals, so compilers scale the operand and mend the result.
//! The engine's need neither.

use ir::operation::{FloatOp, Format, IntOp, Modes, Operation, Relation, WordOp};

use super::nodes::{Graph, Value};

/// `v_cmp_class`'s mask for the zeros and positive infinity.
const OWN_ROOTS: u32 = 0x260;

fn operands(graph: &Graph, value: Value, is_it: impl Fn(Operation) -> bool) -> Option<&[Value]> {
    graph.computation(value).filter(|&(operation, _)| is_it(operation)).map(|(_, ins)| ins)
}

fn selection(graph: &Graph, value: Value) -> Option<[Value; 3]> {
    operands(graph, value, |it| it == Operation::Select)?.try_into().ok()
}

fn is_single(operation: Operation, op: FloatOp) -> bool {
    matches!(operation, Operation::Float(it, Format::Single, modes) if it == op && Modes { flush: false, ..modes } == Modes::default())
}

/// The constant that an operation combines with `value`.
fn constant_with(graph: &Graph, ins: &[Value], value: Value) -> Option<u32> {
    let &[a, b] = ins else { return None };
    [(a, b), (b, a)].into_iter().find_map(|(it, other)| graph.known(other).filter(|_| it == value))
}

/// The factor in `truth ? factor * value : value`.
fn factor(graph: &Graph, [_, scaled, value]: [Value; 3]) -> Option<f32> {
    constant_with(graph, operands(graph, scaled, |it| is_single(it, FloatOp::Mul))?, value)
        .map(f32::from_bits)
}

/// A root of a small number that was scaled up, scaled back.
fn unscaled(graph: &Graph, after: [Value; 3]) -> Option<(FloatOp, Value)> {
    let (operation, &[operand]) = graph.computation(after[2])? else { return None };
    let before = selection(graph, operand).filter(|before| before[0] == after[0])?;
    let is_less =
        |it| matches!(it, Operation::CompareFloat { relation: Relation::Less, format: Format::Single, .. });
    let &[tested, limit] = operands(graph, before[0], is_less)? else { return None };
    let is_small = tested == before[2] && f32::from_bits(graph.known(limit)?) < 1e-20;
    let op = match (factor(graph, before)?, factor(graph, after)?) {
        (16777216.0, 4096.0) => FloatOp::ReciprocalSqrt,
        (4294967296.0, down) if down * 65536.0 == 1.0 => FloatOp::Sqrt,
        _ => return None,
    };
    (is_small && is_single(operation, op)).then_some((op, before[2]))
}

/// A square root, or whichever of its neighbours a residual shows to be nearer.
fn unmended(graph: &Graph, [is_low, above, rest]: [Value; 3]) -> Option<Value> {
    let [is_high, below, root] = selection(graph, rest)?;
    let &[operand] = operands(graph, root, |it| is_single(it, FloatOp::Sqrt))? else { return None };
    let step = |value| {
        constant_with(graph, operands(graph, value, |it| matches!(it, Operation::Int(IntOp::Add, _)))?, root)
    };
    let is_residual = |&value: &Value| {
        operands(graph, value, |it| is_single(it, FloatOp::MulAdd))
            .is_some_and(|ins| ins[1..] == [root, operand])
    };
    let tests_residual = |truth| {
        operands(graph, truth, |it| matches!(it, Operation::CompareFloat { .. }))
            .is_some_and(|ins| ins.iter().any(is_residual))
    };
    ((step(above)?, step(below)?) == (1, u32::MAX) && tests_residual(is_low) && tests_residual(is_high))
        .then_some(root)
}

/// A square root, unless the scaled operand is its own.
fn unguarded(graph: &Graph, [is_own, scaled, root]: [Value; 3]) -> Option<Value> {
    let &[operand] = operands(graph, root, |it| is_single(it, FloatOp::Sqrt))? else { return None };
    let bit =
        operands(graph, is_own, |it| matches!(it, Operation::Word(WordOp::Extract { at: 0, bits: 1, .. })))?;
    let classes = operands(graph, bit[0], |it| matches!(it, Operation::Int(IntOp::ShiftRight, _)))?[0];
    (graph.known(classes)? == OWN_ROOTS && selection(graph, scaled)?[2] == operand).then_some(root)
}

/// What a selection with these operands comes to: an operation on one value.
pub(super) fn root(graph: &Graph, choice: [Value; 3]) -> Option<(Operation, Value)> {
    match unmended(graph, choice).or_else(|| unguarded(graph, choice)) {
        Some(root) => Some((Operation::Copy, root)),
        None => unscaled(graph, choice)
            .map(|(op, value)| (Operation::Float(op, Format::Single, Modes::default()), value)),
    }
}
