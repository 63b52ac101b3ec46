//! Values, the nodes that make them, and blocks of those.

use std::hash::{Hash, Hasher};

use ir::Kind;
use ir::operation::Operation;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// One 32-bit word in each of 32 lanes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Value(u32);

pub(crate) type Values = SmallVec<[Value; 4]>;
pub(crate) type NodeId = usize;
pub(crate) type BlockId = usize;

impl Value {
    pub const FALSE: Value = Value(0);
    pub const TRUE: Value = Value(1);
    /// Nothing reads it, so any value will do. Otherwise it is 0.
    pub const UNREAD: Value = Value(2);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Logic {
    And,
    Or,
    Xor,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    /// A step of all the lanes.
    Step(Kind),
    /// A step of the lanes in which the first operand is true. The results are 0 in the others. An access may have
    /// any size, until it is split.
    Masked(Kind),
    /// `(true, low, high)`: a word for the scalar unit, which loads more than it needs. So an unused one is no access.
    ScalarLoad(i32),
    /// On truth values.
    Logic(Logic),
    /// The truth value that is each lane's bit of a word.
    Spread,
    /// `(mask, new, old)`
    Merge,
    /// `(is_chosen, word, old)`: a scalar in the one lane with this number, as when compilers spill it.
    Spill(u8),
    /// `(mask, value)`: the value, of which only the mask's lanes matter.
    Under,
    /// `(a, b)` or `(a, b, carry)`, to the result and the carry or borrow.
    Sum {
        subtracts: bool,
    },
    /// The truth value decides which way lanes go, so it must be set.
    Decide,
    /// Earlier stores are complete. That is a release, in a kernel that has signals.
    Drained,
    /// These two are for a register that has a row of its own, where a debugger finds it.
    Get(u16),
    Set(u16),
    /// Gives a word of the function's parameters, and sets one of its results.
    Parameter(u32),
    Result(u32),
}

impl Hash for Action {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Action::Step(Kind::Compute(operation)) => operation.hash(state),
            Action::Step(Kind::Argument(offset)) => offset.hash(state),
            other => std::mem::discriminant(other).hash(state),
        }
    }
}

impl Action {
    pub fn compute(operation: Operation) -> Action {
        Action::Step(Kind::Compute(operation))
    }

    /// Whether the same operands always give the same results, and it does nothing else.
    pub fn is_pure(self) -> bool {
        match self {
            Action::Step(Kind::Special(special)) => special != ir::Special::Clock,
            Action::Step(Kind::Collective(collective)) => collective != ir::Collective::Sync,
            Action::Step(kind) | Action::Masked(kind) => kind.is_pure(),
            Action::Logic(_)
            | Action::Spread
            | Action::Spill(_)
            | Action::Merge
            | Action::Under
            | Action::Sum { .. } => true,
            _ => false,
        }
    }

    pub fn is_load(self) -> bool {
        matches!(self, Action::ScalarLoad(_)) || matches!(self, Action::Masked(Kind::Load(it)) if !it.strong)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Node {
    pub action: Action,
    pub ins: Values,
    first: u32,
    pub count: u32,
    /// As in `ir::Op`.
    pub statement: u32,
}

impl Node {
    pub fn out(&self, index: usize) -> Value {
        Value(self.first + index as u32)
    }

    pub fn outs(&self) -> impl Iterator<Item = Value> + use<> {
        (self.first..self.first + self.count).map(Value)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Phi {
    pub value: Value,
    /// One for each of the block's sources.
    pub incoming: Values,
    /// Of the wave, for a vector or a truth value.
    pub half: usize,
    pub is_truth: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Block {
    pub phis: Vec<Phi>,
    /// The last ends the block.
    pub nodes: Vec<NodeId>,
    pub sources: Vec<BlockId>,
    pub targets: SmallVec<[BlockId; 2]>,
    /// For each half, the execution mask at its start and at its end, for as long as there are merges to drop.
    pub masks: SmallVec<[[Value; 2]; 2]>,
    /// The target that it goes to only with no lane active.
    pub skips_to: Option<BlockId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Definition {
    Constant(u32),
    Node(NodeId),
    Phi(BlockId),
}

/// Block 0 is the entry, and every block can be reached from it.
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub blocks: Vec<Block>,
    definitions: Vec<Definition>,
    replacements: Vec<Value>,
    constants: FxHashMap<u32, Value>,
}

impl Graph {
    pub fn new() -> Graph {
        let (nodes, blocks, definitions, replacements, constants) = Default::default();
        let mut graph = Graph { nodes, blocks, definitions, replacements, constants };
        assert_eq!([0, u32::MAX].map(|word| graph.constant(word)), [Value::FALSE, Value::TRUE]);
        assert_eq!(graph.define(Definition::Constant(0)), Value::UNREAD);
        graph
    }

    pub fn value_count(&self) -> usize {
        self.definitions.len()
    }

    fn define(&mut self, definition: Definition) -> Value {
        self.definitions.push(definition);
        *self.replacements.push_mut(Value(self.definitions.len() as u32 - 1))
    }

    pub fn constant(&mut self, word: u32) -> Value {
        if let Some(&value) = self.constants.get(&word) {
            return value;
        }
        let value = self.define(Definition::Constant(word));
        self.constants.insert(word, value);
        value
    }

    pub fn new_phi(&mut self, block: BlockId) -> Value {
        self.define(Definition::Phi(block))
    }

    /// The caller puts it in a block.
    pub fn add(&mut self, action: Action, ins: &[Value], count: usize, statement: u32) -> NodeId {
        let (id, first) = (self.nodes.len(), self.definitions.len() as u32);
        (0..count).for_each(|_| _ = self.define(Definition::Node(id)));
        self.nodes.push(Node { action, ins: ins.into(), first, count: count as u32, statement });
        id
    }

    pub fn definition(&self, value: Value) -> Definition {
        self.definitions[value.index()]
    }

    pub fn known(&self, value: Value) -> Option<u32> {
        if let Definition::Constant(word) = self.definition(value) { Some(word) } else { None }
    }

    pub fn maker(&self, value: Value) -> Option<&Node> {
        if let Definition::Node(id) = self.definition(value) { Some(&self.nodes[id]) } else { None }
    }

    /// What has made the value, if that is a computation.
    pub fn computation(&self, value: Value) -> Option<(Operation, &[Value])> {
        let node = self.maker(value)?;
        if let Action::Step(Kind::Compute(operation)) = node.action {
            Some((operation, &node.ins))
        } else {
            None
        }
    }

    pub fn replace(&mut self, old: Value, new: Value) {
        self.replacements[old.index()] = self.resolve(new);
    }

    pub fn resolve(&mut self, value: Value) -> Value {
        let mut last = value;
        while self.replacements[last.index()] != last {
            last = self.replacements[last.index()];
        }
        self.replacements[value.index()] = last;
        last
    }

    pub fn resolve_operands(&mut self, id: NodeId) {
        for index in 0..self.nodes[id].ins.len() {
            self.nodes[id].ins[index] = self.resolve(self.nodes[id].ins[index]);
        }
    }

    /// Puts each replacement wherever the old value is used.
    pub fn settle(&mut self) {
        let mut blocks = std::mem::take(&mut self.blocks);
        for block in &mut blocks {
            let incoming = block.phis.iter_mut().flat_map(|phi| &mut phi.incoming);
            incoming.chain(block.masks.iter_mut().flatten()).for_each(|value| *value = self.resolve(*value));
            block.nodes.iter().for_each(|&id| self.resolve_operands(id));
        }
        self.blocks = blocks;
    }
}
