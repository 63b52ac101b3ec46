//! Rebuilds each block with constants folded, repeated work shared, and simpler nodes where there are some.

use ir::address::{CODE_WINDOW, PARAM_BASE};
use ir::operation::{Int, IntOp, Operation, Relation, WordOp};
use ir::simd::{Routine, Row};
use ir::{Address, Collective, Isa, Kind, Space, Special, Transfer};
use rustc_hash::{FxHashMap, FxHashSet};

use super::algebra::{self, Simpler};
use super::dead;
use super::flow::Flow;
use super::nodes::{Action, BlockId, Definition, Graph, Logic, Node, NodeId, Value, Values};

/// The number in its kernel of the function at each address of the code object.
pub(crate) type Callees<'a> = &'a FxHashMap<u32, u32>;

/// The engine's windows need an object's start to stay in reach of a 32-bit offset.
const FARTHEST_OFFSET: i64 = 1 << 20;

struct Rebuilder<'a> {
    graph: &'a mut Graph,
    flow: &'a Flow,
    callees: Callees<'a>,
    block: BlockId,
    statement: u32,
    kept: Vec<NodeId>,
    seen: FxHashMap<(Action, Values), NodeId>,
    /// For the low word of a sum: the same word of the 64-bit sum that was made from it later, and where.
    low_words: FxHashMap<Value, (Value, BlockId)>,
    routines: FxHashMap<Operation, Routine>,
    /// The block of each node that has been kept.
    homes: FxHashMap<NodeId, BlockId>,
    /// Those of them whose results are plainly the same in every lane.
    uniform: FxHashSet<NodeId>,
    /// In the last rebuilding, which leaves only what the IR has: whether each value is used.
    is_used: Option<Vec<bool>>,
}

pub(super) fn simplify(graph: &mut Graph, flow: &Flow, callees: Callees) {
    rebuild(graph, flow, callees, None);
}

/// Also computes only the low word of a 64-bit result whose high word is unused.
pub(super) fn expand(graph: &mut Graph, flow: &Flow, callees: Callees) {
    for _ in 0..2 {
        rebuild(graph, flow, callees, Some(dead::used_values(graph)));
    }
}

fn rebuild(graph: &mut Graph, flow: &Flow, callees: Callees, is_used: Option<Vec<bool>>) {
    let (kept, seen, low_words, routines, homes, uniform) = Default::default();
    let mut this = Rebuilder {
        graph,
        flow,
        callees,
        block: 0,
        statement: 0,
        kept,
        seen,
        low_words,
        routines,
        homes,
        uniform,
        is_used,
    };
    for &block in &flow.order {
        this.block = block;
        this.skip_unread();
        for id in std::mem::take(&mut this.graph.blocks[block].nodes) {
            this.statement = this.graph.nodes[id].statement;
            this.visit(id);
        }
        this.graph.blocks[block].nodes = std::mem::take(&mut this.kept);
    }
    for block in 0..this.graph.blocks.len() {
        let mut phis = std::mem::take(&mut this.graph.blocks[block].phis);
        for (index, source) in this.graph.blocks[block].sources.clone().into_iter().enumerate() {
            this.block = source;
            phis.iter_mut().for_each(|phi| phi.incoming[index] = this.latest(phi.incoming[index]));
        }
        this.graph.blocks[block].phis = phis;
    }
    this.graph.settle();
}

impl Rebuilder<'_> {
    fn latest(&mut self, value: Value) -> Value {
        let value = self.graph.resolve(value);
        let later = self.low_words.get(&value).filter(|(_, block)| self.flow.dominates(*block, self.block));
        later.map_or(value, |&(word, _)| word)
    }

    fn visit(&mut self, id: NodeId) {
        for index in 0..self.graph.nodes[id].ins.len() {
            self.graph.nodes[id].ins[index] = self.latest(self.graph.nodes[id].ins[index]);
        }
        let node = self.graph.nodes[id].clone();
        match self.results(&node).or_else(|| self.earlier(id, &node)) {
            Some(results) => node.outs().zip(results).for_each(|(old, new)| self.graph.replace(old, new)),
            None => {
                self.kept.push(id);
                self.homes.insert(id, self.block);
                let is_uniform = match node.action {
                    Action::Step(Kind::Compute(_)) | Action::Logic(_) | Action::Sum { .. } => {
                        node.ins.iter().all(|&value| self.is_uniform(value))
                    }
                    Action::Step(Kind::Special(special)) => {
                        matches!(special, Special::Block(_) | Special::BlockSize(_))
                    }
                    action => matches!(action, Action::Step(Kind::Argument(_)) | Action::ScalarLoad(_)),
                };
                self.uniform.extend(is_uniform.then_some(id));
            }
        }
    }

    fn is_uniform(&self, value: Value) -> bool {
        match self.graph.definition(value) {
            Definition::Node(id) => self.uniform.contains(&id),
            definition => matches!(definition, Definition::Constant(_)),
        }
    }

    /// A phi needn't choose between a value and what is never read.
    fn skip_unread(&mut self) {
        for phi in std::mem::take(&mut self.graph.blocks[self.block].phis) {
            let incoming: Values = phi.incoming.iter().map(|&it| self.graph.resolve(it)).collect();
            let mut read = incoming.into_iter().filter(|&it| it != Value::UNREAD && it != phi.value);
            let only = read.next().filter(|&first| read.all(|it| it == first)).filter(|&only| {
                let home = match self.graph.definition(only) {
                    Definition::Constant(_) => Some(0),
                    Definition::Node(id) => self.homes.get(&id).copied(),
                    Definition::Phi(block) => Some(block),
                };
                home.is_some_and(|home| home != self.block && self.flow.dominates(home, self.block))
            });
            match only {
                Some(only) => self.graph.replace(phi.value, only),
                None => self.graph.blocks[self.block].phis.push(phi),
            }
        }
    }

    /// An index that both sides of a branch work out moves before it, so that it needs no merge and keeps its shape.
    fn earlier(&mut self, id: NodeId, node: &Node) -> Option<Values> {
        let key = node.action.is_pure().then(|| (node.action, node.ins.clone()))?;
        let Some(&same) = self.seen.get(&key).filter(|&&same| self.graph.nodes[same].count == node.count)
        else {
            return self.seen.insert(key, id).and(None);
        };
        let (home, common) = (self.homes[&same], self.flow.common_dominator(self.homes[&same], self.block));
        if home != common {
            if !matches!(node.action, Action::Step(Kind::Compute(Operation::Int(..) | Operation::Word(_)))) {
                return self.seen.insert(key, id).and(None);
            }
            self.graph.blocks[home].nodes.retain(|&it| it != same);
            let nodes = &mut self.graph.blocks[common].nodes;
            nodes.insert(nodes.len() - 1, same);
            self.homes.insert(same, common);
        }
        Some(self.graph.nodes[same].outs().collect())
    }

    fn emit(&mut self, action: Action, ins: &[Value], count: usize) -> Values {
        let id = self.graph.add(action, ins, count, self.statement);
        self.visit(id);
        self.graph.nodes[id].outs().map(|value| self.graph.resolve(value)).collect()
    }

    fn op(&mut self, operation: Operation, ins: &[Value]) -> Value {
        self.emit(Action::compute(operation), ins, 1)[0]
    }

    fn number(&self, low: Value, high: Value) -> Option<Address> {
        Some(Address::join(self.graph.known(low)?, self.graph.known(high)?))
    }

    /// What stands for the node's results, unless it must stay.
    fn results(&mut self, node: &Node) -> Option<Values> {
        let (ins, count) = (&node.ins[..], node.count as usize);
        if let Action::Step(Kind::Compute(operation)) = node.action
            && ins.iter().all(|&value| self.graph.known(value).is_some())
        {
            let word =
                |index: usize| Row::splat(ins.get(index).and_then(|&it| self.graph.known(it)).unwrap_or(0));
            let routine = self
                .routines
                .entry(operation)
                .or_insert_with(|| ir::semantics::routine(operation, Isa::Portable));
            let results = routine.evaluate(std::array::from_fn(word));
            return Some(results[..count].iter().map(|row| self.graph.constant(row.0[0])).collect());
        }
        match algebra::simpler(self.graph, node.action, ins) {
            Some(Simpler::Values(values)) => return Some(values),
            Some(Simpler::Node(action, ins)) => return Some(self.emit(action, &ins, count)),
            None => {}
        }
        match node.action {
            Action::Masked(_) if ins[0] == Value::FALSE => {
                Some(std::iter::repeat_n(Value::FALSE, count).collect())
            }
            Action::Masked(_) | Action::ScalarLoad(_) => self.access(node),
            Action::Step(Kind::Collective(Collective::Shuffle(_) | Collective::Any | Collective::Ballot))
                if self.is_uniform(ins[1]) =>
            {
                Some(ins[1..2].into())
            }
            Action::Step(Kind::CallIndirect) => {
                let target = self.number(ins[0], ins[1]).filter(|it| it.high() == CODE_WINDOW)?;
                let callee = *self.callees.get(&target.low()).filter(|&&callee| callee != 0)?;
                Some(self.emit(Action::Step(Kind::Call(callee)), &ins[2..], count))
            }
            _ if self.is_used.is_some() => self.expanded(node),
            Action::Sum { subtracts } => self.sum(node, subtracts),
            _ => None,
        }
    }

    fn access(&mut self, node: &Node) -> Option<Values> {
        let transfer = match node.action {
            Action::ScalarLoad(offset) => Transfer { offset, ..Transfer::weak(Space::Global, 4) },
            Action::Masked(Kind::Load(it) | Kind::Store(it) | Kind::Atomic(it, _)) => it,
            _ => return None,
        };
        let (mut ins, mut better) = (node.ins.clone(), transfer);
        if let Some(address) = self.number(ins[1], ins[2]).map(|it| it.offset(transfer.offset.into()))
            && let Some(offset) = address.0.checked_sub(PARAM_BASE.0).filter(|&it| it < 1 << 30)
            && node.action.is_load()
        {
            let mut word =
                |index| self.emit(Action::Step(Kind::Argument(offset as u32 + 4 * index)), &[], 1)[0];
            let mut words: Values = (0..node.count).map(&mut word).collect();
            if transfer.size < 4 {
                let part = WordOp::Extract { at: 0, bits: 8 * transfer.size, signed: false };
                words[0] = self.op(Operation::Word(part), &words);
            }
            return Some(words);
        }
        if let Some((Operation::Int(IntOp::Add, Int::U64), &[low, high, c, d])) =
            self.graph.computation(ins[1])
            && algebra::are_results(self.graph, [ins[1], ins[2]])
            && let Some(offset) =
                self.number(c, d).map(|it| it.offset(transfer.offset.into()).0.cast_signed())
            && (-FARTHEST_OFFSET..FARTHEST_OFFSET).contains(&offset)
            && transfer.space == Space::Global
        {
            (ins[1], ins[2], better.offset) = (low, high, offset as i32);
        } else if let (Space::Generic, Some(high)) = (transfer.space, self.graph.known(ins[2])) {
            better.space = Some(Address::join(0, high).space())
                .filter(|space| matches!(space, Space::Shared | Space::Local))
                .unwrap_or(Space::Global);
        }
        let action = match node.action {
            Action::Masked(Kind::Load(_)) => Action::Masked(Kind::Load(better)),
            Action::Masked(Kind::Store(_)) => Action::Masked(Kind::Store(better)),
            Action::Masked(Kind::Atomic(_, op)) => Action::Masked(Kind::Atomic(better, op)),
            _ => Action::ScalarLoad(better.offset),
        };
        (better != transfer).then(|| self.emit(action, &ins, node.count as usize))
    }

    /// How surely they are the words of one number.
    fn kinship(&self, pair: [Value; 2]) -> u32 {
        let actions = pair.map(|value| self.graph.maker(value).map(|node| node.action));
        match (pair.map(|value| self.graph.definition(value)), actions) {
            (_, [Some(Action::Step(Kind::Argument(low))), Some(Action::Step(Kind::Argument(high)))])
                if high == low + 4 =>
            {
                4
            }
            ([Definition::Node(low), Definition::Node(high)], _) if low == high => 4,
            ([Definition::Constant(_), Definition::Constant(_)], _) => 3,
            ([low, high], _) if low == high => 2,
            _ => algebra::widened(self.graph, pair).map_or(0, |(_, _, signed)| 1 + u32::from(signed)),
        }
    }

    /// A sum that takes the carry of another is the high word of a 64-bit one.
    fn sum(&mut self, node: &Node, subtracts: bool) -> Option<Values> {
        let op = if subtracts { IntOp::Sub } else { IntOp::Add };
        let &[mut c, mut d, carry] = &node.ins[..] else { return None };
        let low =
            self.graph.maker(carry).filter(|it| it.action == node.action && it.out(1) == carry)?.clone();
        let &[a, b] = &low.ins[..] else { return None };
        if !subtracts
            && self.kinship([a, d]) + self.kinship([b, c]) > self.kinship([a, c]) + self.kinship([b, d])
        {
            (c, d) = (d, c);
        }
        let words = self.emit(Action::compute(Operation::Int(op, Int::U64)), &[a, c, b, d], 2);
        self.low_words.insert(low.out(0), (words[0], self.block));
        Some([words[1], self.spelt_out(node, subtracts)[1]][..].into())
    }

    fn spelt_out(&mut self, node: &Node, subtracts: bool) -> [Value; 2] {
        let [op, opposite] = if subtracts { [IntOp::Sub, IntOp::Add] } else { [IntOp::Add, IntOp::Sub] };
        let wraps = |this: &mut Self, before, after| {
            let order = if subtracts { [before, after] } else { [after, before] };
            this.op(Operation::CompareInt(Relation::Less, Int::U32), &order)
        };
        let partial = self.op(Operation::Int(op, Int::U32), &node.ins[..2]);
        let first = wraps(self, node.ins[0], partial);
        let Some(&carry) = node.ins.get(2) else { return [partial, first] };
        // A truth value is minus one.
        let total = self.op(Operation::Int(opposite, Int::U32), &[partial, carry]);
        let second = wraps(self, partial, total);
        [total, self.op(Operation::Word(WordOp::Or), &[first, second])]
    }

    fn expanded(&mut self, node: &Node) -> Option<Values> {
        let (ins, int) = (&node.ins[..], |op| Operation::Int(op, Int::U32));
        let is_narrow = node.count == 2 && self.is_used.as_ref()?.get(node.out(1).index()) == Some(&false);
        let shifted = |this: &mut Self, value, shift: u8| {
            let shift = this.graph.constant(shift.into());
            this.op(int(IntOp::ShiftLeft), &[value, shift])
        };
        let result = match node.action {
            Action::Sum { subtracts } => return Some(self.spelt_out(node, subtracts)[..].into()),
            Action::Merge | Action::Spill(_) => self.op(Operation::Select, ins),
            Action::Logic(Logic::And) => self.op(Operation::Word(WordOp::And), ins),
            Action::Logic(Logic::Or) => self.op(Operation::Word(WordOp::Or), ins),
            Action::Logic(Logic::Xor) => self.op(Operation::Word(WordOp::Xor), ins),
            Action::Spread => {
                let own = Special::LaneMask { below: false, own: true, above: false };
                let own = self.emit(Action::Step(Kind::Special(own)), &[], 1)[0];
                let bit = self.op(Operation::Word(WordOp::And), &[ins[0], own]);
                self.op(Operation::CompareInt(Relation::Unequal, Int::U32), &[bit, Value::FALSE])
            }
            Action::Step(Kind::Compute(operation)) if is_narrow => match operation {
                Operation::Int(op @ (IntOp::Add | IntOp::Sub), _) => self.op(int(op), &[ins[0], ins[2]]),
                Operation::Int(IntOp::MulWide, _) => self.op(int(IntOp::Mul), ins),
                Operation::Word(WordOp::Widen { shift, .. }) => shifted(self, ins[0], shift),
                Operation::Word(WordOp::Index { shift, .. }) => {
                    let index = shifted(self, ins[2], shift);
                    self.op(int(IntOp::Add), &[ins[0], index])
                }
                _ => return None,
            },
            _ => return None,
        };
        Some([result][..].into())
    }
}
