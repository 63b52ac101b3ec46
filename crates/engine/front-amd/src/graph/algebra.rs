//! Identities of single operations, and the idioms from which compilers build 64-bit addresses.

use ir::operation::{FloatOp, Format, Int, IntOp, Modes, Operation, Primitive, WordOp};
use ir::{Collective, Kind, Shuffle};

use super::nodes::{Action, Graph, Logic, Value, Values};

/// How far back a spill is looked for.
const MOST_SPILLS: usize = 128;

pub(super) enum Simpler {
    /// The results are these.
    Values(Values),
    /// With as many results.
    Node(Action, Values),
}

fn same(values: &[Value]) -> Option<Simpler> {
    Some(Simpler::Values(values.into()))
}

fn word(op: WordOp, ins: &[Value]) -> Option<Simpler> {
    Some(Simpler::Node(Action::compute(Operation::Word(op)), ins.into()))
}

/// Whether they are the two results of one node.
pub(super) fn are_results(graph: &Graph, [low, high]: [Value; 2]) -> bool {
    graph.maker(low).is_some_and(|node| node.count == 2 && [node.out(0), node.out(1)] == [low, high])
}

/// The word that the pair extends, how far that is shifted, and whether it has a sign.
pub(super) fn widened(graph: &Graph, [low, high]: [Value; 2]) -> Option<(Value, u8, bool)> {
    match graph.computation(high) {
        _ if graph.known(low).is_some() => None,
        _ if high == Value::FALSE => Some((low, 0, false)),
        Some((Operation::Int(IntOp::ShiftRight, Int::S32), &[of, by]))
            if of == low && graph.known(by) == Some(31) =>
        {
            Some((low, 0, true))
        }
        Some((Operation::Word(WordOp::Widen { shift, signed }), &[of]))
            if are_results(graph, [low, high]) =>
        {
            Some((of, shift, signed))
        }
        _ => None,
    }
}

fn bitwise(logic: Logic, a: Value, b: Value) -> Option<Simpler> {
    match (logic, a.min(b), a.max(b)) {
        (Logic::And, Value::FALSE, _) => same(&[Value::FALSE]),
        (Logic::Or, Value::TRUE, _) => same(&[Value::TRUE]),
        (Logic::And, Value::TRUE, other) | (_, Value::FALSE, other) => same(&[other]),
        _ if a == b => same(&[if logic == Logic::Xor { Value::FALSE } else { a }]),
        _ => None,
    }
}

fn select(truth: Value, yes: Value, no: Value) -> Option<Simpler> {
    match truth {
        Value::FALSE => same(&[no]),
        _ if truth == Value::TRUE || yes == no || no == Value::UNREAD => same(&[yes]),
        _ => same(&[truth]).filter(|_| (yes, no) == (Value::TRUE, Value::FALSE)),
    }
}

fn wide_sum(graph: &Graph, a: [Value; 2], b: [Value; 2]) -> Option<Simpler> {
    if let Some((other, _)) = [(a, b), (b, a)].into_iter().find(|(_, it)| *it == [Value::FALSE; 2]) {
        return same(&other);
    }
    let indexed = [(a, b), (b, a)].into_iter().filter_map(|(base, it)| Some((base, widened(graph, it)?)));
    if let Some((base, (index, shift, signed))) = indexed.max_by_key(|(_, (_, shift, _))| *shift) {
        return word(WordOp::Index { shift, signed }, &[base[0], base[1], index]);
    }
    let is_constant = |pair: [Value; 2]| pair.iter().all(|&it| graph.known(it).is_some());
    let add = Action::compute(Operation::Int(IntOp::Add, Int::U64));
    (is_constant(a) && !is_constant(b)).then(|| Simpler::Node(add, [b[0], b[1], a[0], a[1]].into()))
}

fn integer(graph: &Graph, op: IntOp, int: Int, ins: &[Value]) -> Option<Simpler> {
    use IntOp::*;
    let (is_wide, signed) = (matches!(int, Int::U64 | Int::S64), matches!(int, Int::S32 | Int::S64));
    let is = |value: Value, word: u32| graph.known(value) == Some(word);
    match (op, ins) {
        (Add, &[a, b, c, d]) => wide_sum(graph, [a, b], [c, d]),
        (Add, &[Value::FALSE, a]) | (Add | Sub | ShiftLeft | ShiftRight, &[a, Value::FALSE]) => same(&[a]),
        (ShiftLeft | ShiftRight, &[low, high, Value::FALSE]) => same(&[low, high]),
        (Mul, &[a, b]) if is(a, 0) || is(b, 1) => same(&[a]),
        (Mul, &[a, b]) if is(b, 0) || is(a, 1) => same(&[b]),
        (MulWide, &[a, b]) => [(a, b), (b, a)].into_iter().find_map(|(index, scale)| {
            let scale = graph.known(scale).filter(|&it| it.is_power_of_two() && it < 1 << 31)?;
            word(WordOp::Widen { shift: scale.ilog2() as u8, signed }, &[index])
        }),
        (ShiftLeft, &[low, high, by]) if is_wide => {
            let ((index, shift, signed), by) = (widened(graph, [low, high])?, graph.known(by)?);
            let shift = by.checked_add(shift.into()).filter(|&it| it < 32)? as u8;
            word(WordOp::Widen { shift, signed }, &[index])
        }
        (ShiftRight, &[Value::FALSE, high, by]) => {
            let by = graph.known(by).filter(|by| (1..=32).contains(by))?;
            word(WordOp::Widen { shift: 32 - by as u8, signed }, &[high])
        }
        _ => None,
    }
}

/// The eleven instructions from `v_div_scale` to `v_div_fixup` give the correctly rounded quotient, as one division
/// does. Takes the last one's operands, and returns the division's.
fn division(graph: &Graph, format: Format, ins: &[Value]) -> Option<(Kind, Values)> {
    let (estimate, rest) = ins.split_at(ins.len() / 3);
    let (Operation::Select, &[_, unscaled, _]) = graph.computation(estimate[0])? else { return None };
    let expected = Kind::Compute(Operation::Primitive(Primitive::UnscaledMulAdd, format));
    let (divisor, dividend) = rest.split_at(estimate.len());
    [Action::Step(expected), Action::Masked(expected)].contains(&graph.maker(unscaled)?.action).then(|| {
        (
            Kind::Compute(Operation::Float(FloatOp::Div, format, Modes::default())),
            [dividend, divisor].concat().into(),
        )
    })
}

/// The single of which this is the negative.
fn negated(graph: &Graph, value: Value) -> Option<Value> {
    let (Operation::Word(WordOp::Xor), &[of, sign]) = graph.computation(value)? else { return None };
    (graph.known(sign)? == 1 << 31).then_some(of)
}

/// Code for 16-bit values keeps two in a register.
fn field(graph: &Graph, op: WordOp, ins: &[Value]) -> Option<Simpler> {
    let (Operation::Word(WordOp::Insert { at: put, bits: width }), &[rest, part]) =
        graph.computation(ins[0])?
    else {
        return None;
    };
    match op {
        WordOp::Extract { at, bits, signed } if at >= put && at + bits <= put + width => {
            word(WordOp::Extract { at: at - put, bits, signed }, &[part])
        }
        WordOp::Extract { at, bits, .. } if at + bits <= put || at >= put + width => word(op, &[rest]),
        WordOp::Insert { at, bits } if (at, bits) == (put, width) => word(op, &[rest, ins[1]]),
        _ => None,
    }
}

/// The scalar that was last spilt to a lane.
fn spilt(graph: &Graph, vector: Value, lane: u32) -> Option<Value> {
    let spill = |value| graph.maker(value).filter(|it| matches!(it.action, Action::Spill(_)));
    let mut spills = std::iter::successors(spill(vector), |it| spill(it.ins[2])).take(MOST_SPILLS);
    Some(spills.find(|it| it.action == Action::Spill(lane as u8))?.ins[1])
}

/// For a node whose operands aren't all constants.
pub(super) fn simpler(graph: &Graph, action: Action, ins: &[Value]) -> Option<Simpler> {
    let is_plain = |value: Value| value <= Value::TRUE;
    match (action, ins) {
        (Action::Logic(logic), &[a, b]) => bitwise(logic, a, b),
        (Action::Merge, &[mask, new, Value::FALSE])
            if graph
                .maker(new)
                .is_some_and(|it| matches!(it.action, Action::Masked(_)) && it.ins[0] == mask) =>
        {
            same(&[new])
        }
        (Action::Merge, &[mask, new, old]) => select(mask, new, old),
        (Action::Under, &[mask, value]) if mask == Value::TRUE || graph.known(value).is_some() => {
            same(&[value])
        }
        (Action::Spread, &[word]) if is_plain(word) => same(&[word]),
        (Action::Spread, &[word]) => {
            let ballot = graph
                .maker(word)
                .filter(|it| it.action == Action::Step(Kind::Collective(Collective::Ballot)));
            same(&ballot?.ins[1..2])
        }
        (Action::Step(Kind::Collective(Collective::Ballot | Collective::Any)), &[_, truth, ..])
            if is_plain(truth) =>
        {
            same(&[truth])
        }
        (Action::Step(Kind::Collective(Collective::Shuffle(Shuffle::Index))), &[_, vector, lane, last]) => {
            let lane = graph.known(lane).filter(|_| graph.known(last) == Some(31))?;
            same(&[spilt(graph, vector, lane % 32)?])
        }
        (Action::Decide, &[truth]) if is_plain(truth) => same(&[]),
        (
            Action::Masked(Kind::Compute(Operation::Primitive(Primitive::FixQuotient, format))),
            &[mask, ref ins @ ..],
        ) => {
            let (kind, ins) = division(graph, format, ins)?;
            Some(Simpler::Node(Action::Masked(kind), [mask].into_iter().chain(ins).collect()))
        }
        (Action::Step(Kind::Compute(operation)), _) => match (operation, ins) {
            (Operation::Primitive(Primitive::FixQuotient, format), _) => {
                division(graph, format, ins).map(|(kind, ins)| Simpler::Node(Action::Step(kind), ins))
            }
            (Operation::Copy, _) => same(ins),
            (Operation::Select, &[truth, yes, no]) => select(truth, yes, no).or_else(|| {
                let (operation, value) = super::roots::root(graph, [truth, yes, no])?;
                Some(Simpler::Node(Action::compute(operation), [value][..].into()))
            }),
            (Operation::Word(WordOp::And), &[a, b]) => bitwise(Logic::And, a, b),
            (Operation::Word(WordOp::Or), &[a, b]) => bitwise(Logic::Or, a, b),
            (Operation::Word(WordOp::Xor), &[a, b]) => bitwise(Logic::Xor, a, b),
            (Operation::Word(WordOp::Index { .. }), &[low, high, Value::FALSE]) => same(&[low, high]),
            (Operation::Word(op @ (WordOp::Extract { .. } | WordOp::Insert { .. })), _) => {
                field(graph, op, ins)
            }
            (Operation::Float(FloatOp::Add, Format::Single, modes), &[a, b]) => {
                let (kept, taken) =
                    [(a, b), (b, a)].into_iter().find_map(|(kept, it)| Some((kept, negated(graph, it)?)))?;
                Some(Simpler::Node(
                    Action::compute(Operation::Float(FloatOp::Sub, Format::Single, modes)),
                    [kept, taken][..].into(),
                ))
            }
            (Operation::Int(op, int), _) => integer(graph, op, int, ins),
            _ => None,
        },
        _ => None,
    }
}
