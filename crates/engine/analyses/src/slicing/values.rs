//! Abstract values, and the computations on them.

use std::sync::Arc;

use ir::code::Step;
use ir::geometry::LANES;
use ir::operation::{FloatOp, IntOp, Number, Operation, WordOp};
use ir::simd::{Portable, Row, Vectors};
use ir::{Address, LaneMask, Transfer};
use smallvec::SmallVec;

use super::formula;
use super::formula::{Operand, mix};
use super::graph::{AtomicId, ByteMap, Edge, Graph, NodeId, Route};

/// What holds of a value if it does of any that went into it.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Origins {
    /// It is no mere constant.
    pub varies: bool,
    pub has_rounded_sum: bool,
    pub may_be_local: bool,
    /// An atomic whose result went into it.
    pub atomic: Option<AtomicId>,
}

impl Origins {
    pub const VARYING: Origins =
        Origins { varies: true, has_rounded_sum: false, may_be_local: false, atomic: None };

    pub fn with(self, other: Origins) -> Origins {
        Origins {
            varies: self.varies | other.varies,
            has_rounded_sum: self.has_rounded_sum | other.has_rounded_sum,
            may_be_local: self.may_be_local | other.may_be_local,
            atomic: self.atomic.max(other.atomic),
        }
    }
}

/// A word in each lane.
pub struct Value {
    /// Meaningful in the lanes that are `known`.
    pub bits: Row,
    pub known: LaneMask,
    /// A fingerprint of how each lane's was computed, as if in exact arithmetic.
    pub formula: Row,
    pub origins: Origins,
}

/// What a row holds.
#[derive(Clone)]
pub struct Cell {
    pub value: Arc<Value>,
    /// `None` if no load can change it.
    pub node: Option<NodeId>,
}

impl Cell {
    /// A known word's formula depends on its bits alone.
    pub fn partly_known(bits: Row, known: LaneMask, formula: Row, origins: Origins) -> Cell {
        let formula =
            Row::from_fn(
                |lane| if known.contains(lane) { formula::of_word(bits.0[lane]) } else { formula.0[lane] },
            );
        Cell { value: Arc::new(Value { bits, known, formula, origins }), node: None }
    }

    pub fn known(bits: Row, origins: Origins) -> Cell {
        Cell::partly_known(bits, LaneMask::ALL, Row::ZERO, origins)
    }

    /// Its formulas are equal to no others, if `serial` is new.
    pub fn unknown(serial: u32, origins: Origins) -> Cell {
        Cell::partly_known(Row::ZERO, LaneMask::NONE, Row::from_fn(|lane| mix(serial, lane as u32)), origins)
    }

    pub fn edge(&self, lanes: LaneMask, route: Route) -> Option<Edge> {
        Some(Edge { from: self.node?, lanes, route })
    }

    /// The known lanes in which it is true, and those in which it is false.
    pub fn truth(&self) -> [LaneMask; 2] {
        let yes = Portable.true_lanes(&self.value.bits);
        [yes & self.value.known, !yes & self.value.known]
    }

    fn lanes_holding(&self, word: u32) -> LaneMask {
        self.value.known.filter(|lane| self.value.bits.0[lane] == word)
    }

    /// This cell in `lanes`, and the other in the rest.
    pub fn blend(&self, lanes: LaneMask, other: &Cell, graph: &mut Graph) -> Cell {
        let (ours, theirs) = (&self.value, &other.value);
        let pick = |a: &Row, b: &Row| Row::from_fn(|lane| if lanes.contains(lane) { a } else { b }.0[lane]);
        let value = Value {
            bits: pick(&ours.bits, &theirs.bits),
            known: ours.known & lanes | theirs.known & !lanes,
            formula: pick(&ours.formula, &theirs.formula),
            origins: ours.origins.with(theirs.origins),
        };
        let edges = [self.edge(lanes, Route::Copied), other.edge(!lanes, Route::Copied)];
        Cell { value: Arc::new(value), node: graph.join(edges.into_iter().flatten()) }
    }
}

/// Where an access goes.
#[derive(Clone)]
pub struct Addresses {
    words: [Arc<Value>; 2],
    transfer: Transfer,
}

impl Addresses {
    pub fn new(low: &Cell, high: &Cell, transfer: Transfer) -> Addresses {
        Addresses { words: [low.value.clone(), high.value.clone()], transfer }
    }

    pub fn known(&self, lane: usize) -> Option<Address> {
        (self.words[0].known & self.words[1].known).contains(lane).then(|| self.sample(lane))
    }

    /// The address, if every unknown load gave zero.
    pub fn sample(&self, lane: usize) -> Address {
        let [low, high] = self.words.each_ref().map(|word| word.bits.0[lane]);
        Address::join(low, high).offset(self.transfer.offset.into()).generic(self.transfer.space)
    }

    /// The address, or a stand-in that is the same for the same computation.
    pub fn key(&self, lane: usize) -> u64 {
        let [low, high] = self.words.each_ref().map(|word| word.formula.0[lane]);
        self.known(lane).unwrap_or(Address::join(low, high | 1 << 31).offset(self.transfer.offset.into())).0
    }

    pub fn may_be_local(&self) -> bool {
        self.words.iter().any(|word| word.origins.may_be_local)
    }
}

/// The results of a computation.
pub fn compute(step: &Step, operation: Operation, ins: &[&Cell], graph: &mut Graph) -> SmallVec<[Cell; 2]> {
    let origins = ins.iter().fold(Origins::default(), |all, cell| all.with(cell.value.origins));
    if let (Operation::CompareInt(..) | Operation::CompareFloat { .. }, Some(atomic)) =
        (operation, origins.atomic)
    {
        graph.atomics[atomic as usize].is_tested = true;
    }
    match operation {
        Operation::Copy => return [ins[0].clone()][..].into(),
        Operation::Select => return [select(ins, origins, graph)][..].into(),
        _ => {}
    }
    let routine = step.routine.as_ref().expect("a computation has a routine");
    let operands = std::array::from_fn(|index| ins.get(index).map_or(Row::ZERO, |cell| cell.value.bits));
    let decided = match operation {
        Operation::Word(WordOp::And) => ins[0].lanes_holding(0) | ins[1].lanes_holding(0),
        Operation::Word(WordOp::Or) => ins[0].lanes_holding(!0) | ins[1].lanes_holding(!0),
        Operation::Int(IntOp::Mul, _) if ins.len() == 2 => ins[0].lanes_holding(0) | ins[1].lanes_holding(0),
        _ => LaneMask::NONE,
    };
    let known = ins.iter().fold(LaneMask::ALL, |all, cell| all & cell.value.known) | decided;
    let keeps_formula = matches!(
        operation,
        Operation::Float(..) | Operation::Convert { to: Number::Float(_), from: Number::Float(_), .. }
    );
    let is_sum = matches!(operation, Operation::Float(FloatOp::Add | FloatOp::Sub | FloatOp::MulAdd, ..));
    let origins = Origins { has_rounded_sum: origins.has_rounded_sum | is_sum, ..origins };
    // A sum keeps its formula even where its rounded bits are known, and so does a word that it is packed in.
    let keeps_formula = keeps_formula
        || origins.has_rounded_sum
            && matches!(operation, Operation::Word(WordOp::Insert { .. } | WordOp::Extract { .. }));
    let tag = std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, operation) as u32;
    let formulas = Row::from_fn(|lane| match known.contains(lane) && !keeps_formula {
        true => 0,
        false => {
            let operand = |value: &Value| {
                (value.formula.0[lane], value.known.contains(lane).then(|| value.bits.0[lane]))
            };
            formula::of_result(
                operation,
                tag,
                &ins.iter().map(|cell| operand(&cell.value)).collect::<SmallVec<[Operand; 6]>>(),
            )
        }
    });
    let results = routine.evaluate(operands);
    let result = |word: usize| {
        let bits = results[word];
        let cell = match keeps_formula {
            true => Cell { value: Arc::new(Value { bits, known, formula: formulas, origins }), node: None },
            false => Cell::partly_known(
                bits,
                known,
                Row::from_fn(|lane| mix(formulas.0[lane], word as u32)),
                origins,
            ),
        };
        let edges =
            ins.iter().enumerate().filter(|(_, cell)| cell.node.is_some()).filter_map(|(index, cell)| {
                let moved = byte_map(step, operation, ins, index, word);
                cell.edge(!known, moved.map_or(Route::Mixed, |map| Route::Moved(Arc::new(map))))
            });
        Cell { node: graph.join(edges), ..cell }
    };
    (0..step.out_count.into()).map(result).collect()
}

fn select(ins: &[&Cell], origins: Origins, graph: &mut Graph) -> Cell {
    let ([yes, no], [truth, a, b]) = (ins[0].truth(), [0, 1, 2].map(|index| &ins[index].value));
    let agree = (a.known & b.known).filter(|lane| a.bits.0[lane] == b.bits.0[lane]);
    let open = !(yes | no | agree);
    let value = Value {
        bits: Row::from_fn(|lane| if no.contains(lane) { b } else { a }.bits.0[lane]),
        known: yes & a.known | no & b.known | agree,
        formula: Row::from_fn(|lane| match open.contains(lane) {
            true => formula::of_choice(truth.formula.0[lane], a.formula.0[lane], b.formula.0[lane]),
            false => if no.contains(lane) { b } else { a }.formula.0[lane],
        }),
        origins,
    };
    let edges =
        [ins[0].edge(open, Route::Mixed), ins[1].edge(!no, Route::Copied), ins[2].edge(!yes, Route::Copied)];
    Cell { value: Arc::new(value), node: graph.join(edges.into_iter().flatten()) }
}

/// Where the bytes of one operand go in one word of the result, if the operation only moves or masks them.
fn byte_map(
    step: &Step,
    operation: Operation,
    ins: &[&Cell],
    operand: usize,
    word: usize,
) -> Option<ByteMap> {
    let is_known = |cell: &Cell| cell.value.known == LaneMask::ALL;
    let data = match operation {
        Operation::Word(WordOp::And) if is_known(ins[1 - operand]) => operand..operand + 1,
        Operation::Word(WordOp::Or | WordOp::Xor) => 0..2,
        _ => operation.moved_words().filter(|data| data.contains(&operand))?,
    };
    if !(0..ins.len()).all(|index| data.contains(&index) || is_known(ins[index])) {
        return None;
    }
    let mut map = [0; LANES];
    for from in 0..4 {
        let marks = std::array::from_fn(|index| match ins.get(index) {
            Some(_) if index == operand => Row::splat(0xff << (8 * from)),
            Some(cell) if !data.contains(&index) => cell.value.bits,
            _ => Row::ZERO,
        });
        for (entry, moved) in map.iter_mut().zip(step.routine.as_ref()?.evaluate(marks)[word].0) {
            *entry |=
                (0..4).map(|to| u16::from(moved >> (8 * to) & 0xff != 0) << (4 * from + to)).sum::<u16>();
        }
    }
    Some(map)
}

/// Takes these bytes of a word, and moves them up by `by` bytes.
pub fn shifted(bytes: std::ops::Range<i32>, by: i32) -> Route {
    let entry = bytes.filter(|from| (0..4).contains(&(from + by))).map(|from| 1 << (5 * from + by)).sum();
    Route::Moved(Arc::new([entry; LANES]))
}
