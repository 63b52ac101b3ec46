//! Turns a finished graph into the IR: values become slots, phis copies, and masks branches.

use ir::operation::Operation;
use ir::{Function, Kind, Op, Slot, Space, Storage, Transfer};
use rustc_hash::FxHashMap;

use super::nodes::{Action, BlockId, Graph, Node, NodeId, Value};
use super::{coalescing, schedule};

const COPY: Kind = Kind::Compute(Operation::Copy);

/// The words of a frame's memory, in this order.
#[derive(Clone, Copy, Default)]
pub(crate) struct Frame {
    pub results: u32,
    pub parameters: u32,
    pub scratch: u32,
}

struct Builder<'g> {
    graph: &'g Graph,
    function: Function,
    leaders: FxHashMap<Value, Value>,
    slots: Vec<Option<Slot>>,
    registers: FxHashMap<u16, Slot>,
    block: ir::BlockId,
    statement: u32,
}

/// Also gives the slot of each register that has its own.
pub(crate) fn to_function(graph: &Graph, frame: Frame) -> (Function, FxHashMap<u16, Slot>) {
    let scratch = frame.results + frame.parameters..frame.results + frame.parameters + frame.scratch;
    let function = Function {
        blocks: vec![ir::Block::default(); graph.blocks.len()],
        result_words: frame.results,
        parameter_words: frame.parameters,
        memory_words: scratch.end,
        local_words: Vec::from_iter((frame.scratch > 0).then_some(scratch)),
        ..Function::default()
    };
    let (leaders, slots) = (coalescing::leaders(graph), vec![None; graph.value_count()]);
    let mut builder =
        Builder { graph, function, leaders, slots, registers: FxHashMap::default(), block: 0, statement: 0 };
    (0..graph.blocks.len()).for_each(|block| builder.block(block));
    // A register that nothing has written is no unset variable.
    let (zero, mut own) = (builder.slot(Value::FALSE), Vec::from_iter(builder.registers.values().copied()));
    own.sort_by_key(|slot| slot.0);
    let cleared = own.into_iter().map(|slot| Op {
        kind: COPY,
        outs: [slot][..].into(),
        ins: [zero][..].into(),
        statement: 0,
    });
    builder.function.blocks[0].ops.splice(..0, cleared);
    (builder.function, builder.registers)
}

impl Builder<'_> {
    fn new_slot(&mut self, storage: Storage) -> Slot {
        self.function.slots.push(storage);
        Slot(self.function.slots.len() as u32 - 1)
    }

    fn slot(&mut self, value: Value) -> Slot {
        let value = self.leaders.get(&value).copied().unwrap_or(value);
        let storage = self.graph.known(value).map_or(Storage::Temporary, Storage::Constant);
        let slot = self.slots[value.index()].unwrap_or_else(|| self.new_slot(storage));
        *self.slots[value.index()].insert(slot)
    }

    fn register(&mut self, register: u16) -> Slot {
        let slot = self.registers.get(&register).copied().unwrap_or_else(|| self.new_slot(Storage::Pinned));
        *self.registers.entry(register).or_insert(slot)
    }

    fn new_block(&mut self) -> ir::BlockId {
        self.function.blocks.push(ir::Block::default());
        self.function.blocks.len() - 1
    }

    fn push(&mut self, kind: Kind, outs: &[Slot], ins: &[Slot]) {
        let op = Op { kind, outs: outs.into(), ins: ins.into(), statement: self.statement };
        self.function.blocks[self.block].ops.push(op);
    }

    fn end(&mut self, kind: Kind, ins: &[Slot], targets: &[ir::BlockId]) {
        self.push(kind, &[], ins);
        self.function.blocks[self.block].targets = targets.into();
    }

    fn block(&mut self, block: BlockId) {
        let graph = self.graph;
        let (&last, nodes) = graph.blocks[block].nodes.split_last().expect("something ends each block");
        self.block = block;
        for run in nodes.chunk_by(|&a, &b| schedule::mask_of(graph, a) == schedule::mask_of(graph, b)) {
            match schedule::mask_of(graph, run[0]) {
                Some(mask) => self.masked(mask, run),
                None => run.iter().for_each(|&id| self.node(&graph.nodes[id])),
            }
        }
        let Node { action: Action::Step(kind), ins, statement, .. } = &graph.nodes[last] else {
            unreachable!("a step ends each block")
        };
        self.statement = *statement;
        let ins: Vec<Slot> = ins.iter().map(|&value| self.slot(value)).collect();
        let targets: Vec<_> =
            graph.blocks[block].targets.iter().map(|&to| self.edge(block, to, *kind)).collect();
        self.end(*kind, &ins, &targets);
    }

    fn masked(&mut self, mask: Value, nodes: &[NodeId]) {
        let (graph, zero, mask) = (self.graph, self.slot(Value::FALSE), self.slot(mask));
        self.statement = graph.nodes[nodes[0]].statement;
        for value in nodes.iter().flat_map(|&id| graph.nodes[id].outs()) {
            let slot = self.slot(value);
            self.push(COPY, &[slot], &[zero]);
        }
        let (inside, after) = (self.new_block(), self.new_block());
        self.end(Kind::Branch, &[mask], &[inside, after]);
        self.block = inside;
        for node in nodes.iter().map(|&id| &graph.nodes[id]) {
            self.node(node);
        }
        self.end(Kind::Jump, &[], &[after]);
        self.block = after;
    }

    fn node(&mut self, node: &Node) {
        self.statement = node.statement;
        let outs: Vec<Slot> = node.outs().map(|value| self.slot(value)).collect();
        let ins: Vec<Slot> = node.ins.iter().map(|&value| self.slot(value)).collect();
        match node.action {
            Action::Masked(Kind::Trap) => {
                self.end(Kind::Trap, &[], &[]);
                self.block = self.new_block();
            }
            Action::Step(kind) => self.push(kind, &outs, &ins),
            Action::Masked(kind) => self.push(kind, &outs, &ins[1..]),
            Action::ScalarLoad(offset) => self.push(
                Kind::Load(Transfer { offset, ..Transfer::weak(Space::Global, 4) }),
                &outs,
                &ins[1..],
            ),
            Action::Decide => {
                let next = self.new_block();
                self.end(Kind::Branch, &ins, &[next, next]);
                self.block = next;
            }
            Action::Get(register) => {
                let own = self.register(register);
                self.push(COPY, &outs, &[own]);
            }
            Action::Set(register) => {
                let own = self.register(register);
                self.push(COPY, &[own], &ins);
            }
            Action::Parameter(word) => {
                let own = self.new_slot(Storage::Memory(self.function.result_words + word));
                self.push(COPY, &outs, &[own]);
            }
            Action::Result(word) => {
                let own = self.new_slot(Storage::Memory(word));
                self.push(COPY, &[own], &ins);
            }
            action => unreachable!("{action:?} has been expanded"),
        }
    }

    /// Where to go for `to`, once its phis have their values.
    fn edge(&mut self, from: BlockId, to: BlockId, ending: Kind) -> ir::BlockId {
        let target = &self.graph.blocks[to];
        let source = target.sources.iter().position(|&it| it == from).expect("it is a target");
        let mut copies: Vec<_> =
            target.phis.iter().map(|it| (self.slot(it.value), self.slot(it.incoming[source]))).collect();
        copies.retain(|(to, from)| to != from);
        if copies.is_empty() || ending == Kind::Jump {
            self.copy_at_once(copies);
            return to;
        }
        let (between, origin) = (self.new_block(), self.block);
        self.block = between;
        self.copy_at_once(copies);
        self.end(Kind::Jump, &[], &[to]);
        self.block = origin;
        between
    }

    fn copy_at_once(&mut self, mut copies: Vec<(Slot, Slot)>) {
        for index in 0..copies.len() {
            let (to, from) = copies[index];
            if copies[index + 1..].iter().any(|later| later.1 == to) {
                let saved = self.new_slot(Storage::Temporary);
                self.push(COPY, &[saved], &[to]);
                copies[index + 1..]
                    .iter_mut()
                    .filter(|later| later.1 == to)
                    .for_each(|later| later.1 = saved);
            }
            self.push(COPY, &[to], &[from]);
        }
    }
}
