//! Splits wide loads and stores into pieces that are likely to be aligned.
//!
//! The hardware needs no alignment, so compilers join neighbouring words freely. The engine is fast only for aligned
//! accesses. A wrong guess here costs time and nothing else.

use ir::operation::{IntOp, Operation, WordOp};
use ir::{Kind, Special, Transfer};

use super::nodes::{Action, Graph, Node, NodeId, Value, Values};

/// Sixteen bytes.
const MOST_ZEROS: u8 = 4;

/// How many of a value's low bits are zero.
#[derive(Clone, Copy, PartialEq)]
struct Zeros {
    surely: u8,
    /// If each pointer that the kernel is given, or loads, is aligned.
    as_pointer: u8,
    /// If each such number is too, as a pitch is.
    at_best: u8,
}

impl Zeros {
    const ALL: Zeros = Zeros::exactly(MOST_ZEROS);
    const GIVEN: Zeros = Zeros { surely: 0, ..Zeros::ALL };

    const fn exactly(zeros: u8) -> Zeros {
        Zeros { surely: zeros, as_pointer: zeros, at_best: zeros }
    }

    fn least(self, other: Zeros) -> Zeros {
        Zeros {
            surely: self.surely.min(other.surely),
            as_pointer: self.as_pointer.min(other.as_pointer),
            at_best: self.at_best.min(other.at_best),
        }
    }
}

/// For each value.
struct Alignments(Vec<Zeros>);

/// Of a computation's first result, from each operand's as a number and as a pointer.
fn of_result(
    graph: &Graph,
    node: &Node,
    number: impl Fn(usize) -> u8,
    pointer: impl Fn(usize) -> u8,
) -> Option<u8> {
    let operation = match node.action {
        Action::Sum { .. } if node.ins.len() == 2 => return Some(number(0).min(number(1))),
        Action::Step(Kind::Special(Special::Lane | Special::Block(_))) => return Some(0),
        Action::Step(Kind::Compute(operation)) => operation,
        _ => return None,
    };
    let distance = || graph.known(node.ins[node.ins.len() - 1]).map_or(0, |by| by.min(32) as u8);
    Some(match operation {
        Operation::Int(IntOp::Add | IntOp::Sub, _) if node.count == 2 => pointer(0).min(pointer(2)),
        Operation::Int(IntOp::Add | IntOp::Sub | IntOp::Min | IntOp::Max, _)
        | Operation::Word(WordOp::Or | WordOp::Xor) => number(0).min(number(node.ins.len() / 2)),
        Operation::Int(IntOp::Mul | IntOp::MulWide, _) => number(0) + number(node.ins.len() / 2),
        Operation::Int(IntOp::MulAdd, _) if node.count == 1 => (number(0) + number(1)).min(number(2)),
        Operation::Int(IntOp::ShiftLeft, _) => number(0) + distance(),
        Operation::Int(IntOp::Div | IntOp::Rem, _) => 0,
        Operation::Word(WordOp::And) => number(0).max(number(1)),
        Operation::Word(WordOp::Extract { at: 0, .. }) => number(0),
        Operation::Word(WordOp::Widen { shift, .. }) => number(0) + shift,
        Operation::Word(WordOp::Index { shift, .. }) => pointer(0).min(number(2) + shift),
        _ => return None,
    })
}

impl Alignments {
    fn get(&self, graph: &Graph, value: Value) -> Zeros {
        let of_constant = |word: u32| Zeros::exactly(word.trailing_zeros().min(MOST_ZEROS.into()) as u8);
        graph.known(value).map_or(self.0[value.index()], of_constant)
    }

    fn least(&self, graph: &Graph, values: &[Value]) -> Zeros {
        values.iter().fold(Zeros::ALL, |least, &value| least.least(self.get(graph, value)))
    }

    fn of_node(&self, graph: &Graph, node: &Node) -> Zeros {
        if matches!(node.action, Action::Merge | Action::Step(Kind::Compute(Operation::Select))) {
            return self.least(graph, &node.ins[1..]);
        }
        let of = |operand: usize| self.get(graph, node.ins[operand]);
        let sure = of_result(graph, node, |it| of(it).surely, |it| of(it).as_pointer);
        match sure.zip(of_result(graph, node, |it| of(it).at_best, |it| of(it).at_best)) {
            Some((sure, at_best)) => Zeros { at_best, ..Zeros::exactly(sure) }.least(Zeros::ALL),
            None => Zeros::GIVEN,
        }
    }

    fn of(graph: &Graph) -> Alignments {
        let (mut all, mut has_changed) = (Alignments(vec![Zeros::ALL; graph.value_count()]), true);
        while std::mem::take(&mut has_changed) {
            let mut set = |all: &mut Alignments, value: Value, new| {
                has_changed |= std::mem::replace(&mut all.0[value.index()], new) != new;
            };
            for block in &graph.blocks {
                for phi in &block.phis {
                    let least = all.least(graph, &phi.incoming);
                    set(&mut all, phi.value, least);
                }
                for node in block.nodes.iter().map(|&id| &graph.nodes[id]) {
                    let each =
                        std::iter::once(all.of_node(graph, node)).chain(std::iter::repeat(Zeros::GIVEN));
                    node.outs().zip(each).for_each(|(out, zeros)| set(&mut all, out, zeros));
                }
            }
        }
        all
    }
}

/// The size of the piece that starts `done` bytes into an access.
fn piece_size(whole: Transfer, done: u8, zeros: Zeros) -> u8 {
    let of_offset = (whole.offset + i32::from(done)).trailing_zeros();
    let likely = match zeros.at_best {
        // An atomic access is aligned, and must stay whole.
        _ if whole.strong && whole.size <= 8 => 3,
        // The address has a thread's index in its lowest bits.
        few @ ..2 => of_offset.min(few.into()),
        _ => of_offset.min(zeros.as_pointer.into()).max(2),
    };
    let left = if done.is_multiple_of(4) { whole.size - done } else { (whole.size - done).min(4 - done % 4) };
    1 << left.ilog2().min(likely)
}

/// The nodes that make an access in pieces.
fn pieces(graph: &mut Graph, node: &Node, whole: Transfer, zeros: Zeros) -> Vec<NodeId> {
    let (mut ids, mut loaded, mut done) = (Vec::new(), Values::new(), 0);
    let mut add = |action, ins: &[Value], count| {
        let id = *ids.push_mut(graph.add(action, ins, count, node.statement));
        graph.nodes[id].outs().collect::<Values>()
    };
    while done < whole.size {
        let size = piece_size(whole, done, zeros);
        let piece = Transfer { size, offset: whole.offset + i32::from(done), ..whole };
        let (word, count, at, bits) =
            (usize::from(done / 4), usize::from(size.div_ceil(4)), done % 4 * 8, size.min(4) * 8);
        if node.count == 0 {
            let mut data = Values::from(&node.ins[3 + word..][..count]);
            if at != 0 {
                data = add(
                    Action::compute(Operation::Word(WordOp::Extract { at, bits, signed: false })),
                    &data,
                    1,
                );
            }
            add(Action::Masked(Kind::Store(piece)), &[&node.ins[..3], &data].concat(), 0);
        } else {
            let part = add(Action::Masked(Kind::Load(piece)), &node.ins[..3], count);
            let insert = Action::compute(Operation::Word(WordOp::Insert { at, bits }));
            if at == 0 {
                loaded.extend(part)
            } else {
                loaded[word] = add(insert, &[loaded[word], part[0]], 1)[0]
            }
        }
        done += size;
    }
    node.outs().zip(loaded).for_each(|(old, new)| graph.replace(old, new));
    ids
}

pub(super) fn split(graph: &mut Graph) {
    let alignments = Alignments::of(graph);
    for block in 0..graph.blocks.len() {
        for id in std::mem::take(&mut graph.blocks[block].nodes) {
            let node = graph.nodes[id].clone();
            let ids = match node.action {
                Action::Masked(Kind::Load(whole) | Kind::Store(whole)) => {
                    pieces(graph, &node, whole, alignments.get(graph, node.ins[1]))
                }
                _ => vec![id],
            };
            graph.blocks[block].nodes.extend(ids);
        }
    }
    graph.settle();
}
