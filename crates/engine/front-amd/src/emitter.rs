//! Builds a function's graph, one instruction at a time.
//!
//! Reads see the registers as they were before the instruction, and its writes land when it ends.

use amdgpu::{Special, Target, scalar};
use ir::address::{LocalAddress, SHARED_WINDOW};
use ir::operation::{Format, Int, IntOp, Operation, Relation, Rounding, WordOp};
use ir::{Address, Collective, Kind, Shuffle, UPPER_HALF};
use rustc_hash::FxHashMap;

pub(crate) use crate::graph::Value;
use crate::graph::{Action, Block, BlockId, Graph, Logic, Phi, Values};
use crate::registers::Register;

pub(crate) const VCC: u32 = scalar::VCC as u32;
pub(crate) const EXEC: u32 = scalar::EXEC as u32;
/// RDNA's number for the register that reads as zero.
const NULL: u32 = 124;

/// What holds for all of a kernel's functions.
#[derive(Clone, Copy)]
pub(crate) struct Wave {
    pub target: Target,
    pub halves: usize,
    /// Of singles, and of halves and doubles.
    pub flushes: [bool; 2],
    /// `MODE`'s two bits for singles, and its two for halves and doubles.
    pub rounding: u32,
    /// Output modifiers have no effect.
    pub is_ieee: bool,
    /// Each thread's scratch memory.
    pub scratch_bytes: u32,
    /// Where the dispatch packet is among the launch's arguments.
    pub packet: u32,
    /// Registers have rows of their own, for a debugger.
    pub pins_registers: bool,
    /// Inactive lanes must not compute with floats, since a check would see their NaNs.
    pub masks_floats: bool,
}

impl Wave {
    /// The start of the scratch memory of a half's threads. The kernel's frame holds it.
    pub fn scratch(&self, half: usize) -> Address {
        LocalAddress {
            object: half as u16 + 1,
            frame: 0,
            offset: (half as u32 * self.scratch_bytes).cast_signed(),
        }
        .encode()
    }
}

pub(crate) struct Emitter {
    pub target: Target,
    pub wave: Wave,
    pub graph: Graph,
    pub block: BlockId,
    pub statement: u32,
    /// On CDNA, a bit for each operand of vector instructions that M0 is added to.
    pub indexed: u8,
    half: usize,
    /// For each block, what its registers hold by now.
    values: Vec<FxHashMap<Register, Value>>,
    writes: Vec<(Register, Value)>,
    /// What was read before its block wrote it.
    inherited: Vec<(BlockId, Register, Value)>,
    pub pinned: FxHashMap<u16, Register>,
}

/// Nodes.
impl Emitter {
    pub fn new(wave: Wave) -> Emitter {
        let (values, writes, inherited, pinned) = Default::default();
        let (target, graph) = (wave.target, Graph::new());
        let mut emitter = Emitter {
            target,
            wave,
            graph,
            block: 0,
            statement: 0,
            indexed: 0,
            half: 0,
            values,
            writes,
            inherited,
            pinned,
        };
        emitter.new_block();
        emitter
    }

    pub fn halves(&self) -> usize {
        self.wave.halves
    }

    pub fn half(&self) -> usize {
        self.half
    }

    pub fn set_half(&mut self, half: usize) {
        self.half = half;
    }

    pub fn each_half(
        &mut self,
        mut lower: impl FnMut(&mut Emitter) -> Result<(), String>,
    ) -> Result<(), String> {
        for half in 0..self.halves() {
            self.half = half;
            lower(self)?;
        }
        self.half = 0;
        Ok(())
    }

    pub fn flushes(&self, format: Format) -> bool {
        self.wave.flushes[usize::from(format != Format::Single)]
    }

    pub fn rounding(&self, format: Format) -> Rounding {
        let bits = self.wave.rounding >> if format == Format::Single { 0 } else { 2 };
        [Rounding::NearestEven, Rounding::Up, Rounding::Down, Rounding::TowardZero][bits as usize & 3]
    }

    pub fn constant(&mut self, word: u32) -> Value {
        self.graph.constant(word)
    }

    pub fn address(&mut self, address: Address) -> [Value; 2] {
        [address.low(), address.high()].map(|word| self.constant(word))
    }

    pub fn known(&self, value: Value) -> Option<u32> {
        self.graph.known(value)
    }

    pub fn node(&mut self, action: Action, ins: &[Value], results: usize) -> Values {
        let id = self.graph.add(
            action,
            ins,
            results,
            self.statement | if self.half == 1 { UPPER_HALF } else { 0 },
        );
        self.graph.blocks[self.block].nodes.push(id);
        self.graph.nodes[id].outs().collect()
    }

    pub fn step(&mut self, kind: Kind, ins: &[Value], results: usize) -> Vec<Value> {
        self.node(Action::Step(kind), ins, results).into_vec()
    }

    /// A step of this half's active lanes.
    pub fn masked(&mut self, kind: Kind, ins: &[Value], results: usize) -> Values {
        let operands: Values = std::iter::once(self.exec(self.half)).chain(ins.iter().copied()).collect();
        self.node(Action::Masked(kind), &operands, results)
    }

    fn compute(&mut self, operation: Operation, ins: &[Value], results: usize) -> Values {
        match operation {
            Operation::Float(..)
            | Operation::Elementary(..)
            | Operation::Convert { .. }
            | Operation::Primitive(..)
                if self.wave.masks_floats =>
            {
                self.masked(Kind::Compute(operation), ins, results)
            }
            _ => self.node(Action::compute(operation), ins, results),
        }
    }

    pub fn op(&mut self, operation: Operation, ins: &[Value]) -> Value {
        self.compute(operation, ins, 1)[0]
    }

    pub fn op2(&mut self, operation: Operation, ins: &[Value]) -> [Value; 2] {
        let results = self.compute(operation, ins, 2);
        [results[0], results[1]]
    }

    /// An operation on unsigned words.
    pub fn int(&mut self, op: IntOp, a: Value, b: Value) -> Value {
        self.op(Operation::Int(op, Int::U32), &[a, b])
    }

    pub fn int_by(&mut self, op: IntOp, a: Value, word: u32) -> Value {
        let b = self.constant(word);
        if word == 0 && op == IntOp::Add { a } else { self.int(op, a, b) }
    }

    pub fn bits_by(&mut self, op: WordOp, a: Value, word: u32) -> Value {
        let b = self.constant(word);
        self.op(Operation::Word(op), &[a, b])
    }

    pub fn compare_with(&mut self, relation: Relation, a: Value, word: u32) -> Value {
        let b = self.constant(word);
        self.op(Operation::CompareInt(relation, Int::U32), &[a, b])
    }

    pub fn select(&mut self, truth: Value, yes: Value, no: Value) -> Value {
        self.op(Operation::Select, &[truth, yes, no])
    }

    pub fn logic(&mut self, logic: Logic, a: Value, b: Value) -> Value {
        self.node(Action::Logic(logic), &[a, b], 1)[0]
    }

    pub fn not(&mut self, truth: Value) -> Value {
        self.logic(Logic::Xor, truth, Value::TRUE)
    }

    fn sum(&mut self, subtracts: bool, a: Value, b: Value, carry: Option<Value>) -> (Value, Value) {
        let results =
            self.node(Action::Sum { subtracts }, &Values::from_iter([a, b].into_iter().chain(carry)), 2);
        (results[0], results[1])
    }

    pub fn add_with_carry(&mut self, a: Value, b: Value, carry: Option<Value>) -> (Value, Value) {
        self.sum(false, a, b, carry)
    }

    pub fn sub_with_borrow(&mut self, a: Value, b: Value, borrow: Option<Value>) -> (Value, Value) {
        self.sum(true, a, b, borrow)
    }

    pub fn lane(&mut self) -> Value {
        let lane = self.step(Kind::Special(ir::Special::Lane), &[], 1)[0];
        self.int_by(IntOp::Add, lane, 32 * self.half as u32)
    }

    /// Of the whole warp.
    pub fn collective(&mut self, collective: Collective, operands: &[Value]) -> Value {
        let ins: Values = std::iter::once(Value::TRUE).chain(operands.iter().copied()).collect();
        self.node(Action::Step(Kind::Collective(collective)), &ins, 1)[0]
    }

    pub fn shuffle(&mut self, value: Value, mode: Shuffle, b: u32, c: u32) -> Value {
        let operands = [value, self.constant(b), self.constant(c)];
        self.collective(Collective::Shuffle(mode), &operands)
    }

    /// Each lane gets the word of the lane that it names, modulo the wave's size.
    pub fn permute(&mut self, values: [Value; 2], lane: Value) -> Value {
        if let Some(lane) = self.known(lane) {
            return self.shuffle(values[lane as usize / 32 % self.halves()], Shuffle::Index, lane % 32, 31);
        }
        let last = self.constant(31);
        let lower = self.collective(Collective::Shuffle(Shuffle::Index), &[values[0], lane, last]);
        if self.halves() == 1 || values[0] == values[1] {
            return lower;
        }
        let upper = self.collective(Collective::Shuffle(Shuffle::Index), &[values[1], lane, last]);
        let half = self.bits_by(WordOp::And, lane, 32);
        let is_lower = self.compare_with(Relation::Equal, half, 0);
        self.select(is_lower, lower, upper)
    }
}

/// Registers.
impl Emitter {
    fn value_in(&mut self, block: BlockId, register: Register) -> Value {
        // What nothing has set is zero.
        let inherit = || match block {
            0 => Value::FALSE,
            _ => self.inherited.push_mut((block, register, self.graph.new_phi(block))).2,
        };
        *self.values[block].entry(register).or_insert_with(inherit)
    }

    /// In all the lanes.
    pub fn read(&mut self, register: Register) -> Value {
        match register {
            _ if !self.wave.pins_registers => self.value_in(self.block, register),
            Register::Mask(number) => {
                let word = self.read(Register::Scalar(number));
                self.spread(word)
            }
            _ => {
                self.pinned.insert(register.key(), register);
                self.node(Action::Get(register.key()), &[], 1)[0]
            }
        }
    }

    /// The caller keeps a scalar register's mask in step with it.
    pub fn write(&mut self, register: Register, value: Value) {
        self.writes.push((register, value));
    }

    pub fn end_instruction(&mut self) {
        self.half = 0;
        for (register, value) in std::mem::take(&mut self.writes) {
            if !self.wave.pins_registers {
                self.values[self.block].insert(register, value);
            } else if !matches!(register, Register::Mask(_)) {
                self.pinned.insert(register.key(), register);
                self.node(Action::Set(register.key()), &[value], 0);
            }
        }
    }

    pub fn spread(&mut self, word: Value) -> Value {
        self.node(Action::Spread, &[word], 1)[0]
    }

    pub fn exec(&mut self, half: usize) -> Value {
        self.read(Register::Mask(scalar::EXEC + half as u8))
    }

    pub fn whole_exec(&mut self) -> [Value; 2] {
        [self.exec(0), self.exec(self.halves() - 1)]
    }

    fn for_active_lanes(&mut self, register: Register) -> Value {
        let operands = [self.exec(self.half), self.read(register)];
        self.node(Action::Under, &operands, 1)[0]
    }

    fn vector(&self, number: u32) -> Register {
        Register::Vector(number as u16, self.half as u8)
    }

    pub fn vgpr(&mut self, number: u32) -> Value {
        self.for_active_lanes(self.vector(number))
    }

    pub fn whole_vgpr(&mut self, number: u32) -> [Value; 2] {
        [0, self.halves() - 1].map(|half| self.read(Register::Vector(number as u16, half as u8)))
    }

    pub fn set_vgpr(&mut self, number: u32, value: Value) {
        let operands = [self.exec(self.half), value, self.read(self.vector(number))];
        let merged = self.node(Action::Merge, &operands, 1)[0];
        self.set_whole_vgpr(number, merged);
    }

    pub fn set_whole_vgpr(&mut self, number: u32, value: Value) {
        self.write(self.vector(number), value);
    }

    pub fn sgpr(&mut self, code: u32) -> Value {
        if code == NULL || code > 127 { Value::FALSE } else { self.read(Register::Scalar(code as u8)) }
    }

    pub fn sgpr_pair(&mut self, code: u32) -> [Value; 2] {
        [self.sgpr(code), self.sgpr(if code == NULL { code } else { code + 1 })]
    }

    /// Sets a scalar register, given both as a word and as a truth value in each lane.
    pub fn set_both(&mut self, code: u32, word: Value, truth: Value) {
        if code != NULL && code <= 127 {
            self.write(Register::Scalar(code as u8), word);
            self.write(Register::Mask(code as u8), truth);
        }
    }

    pub fn set_sgpr(&mut self, code: u32, word: Value) {
        let truth = self.spread(word);
        self.set_both(code, word, truth);
    }

    pub fn set_scc(&mut self, truth: Value) {
        self.write(Register::Scc, truth);
    }

    /// This half's bits of the mask that starts at a scalar register.
    pub fn mask(&mut self, code: u32) -> Value {
        if code == NULL {
            Value::FALSE
        } else {
            self.for_active_lanes(Register::Mask((code as usize + self.half) as u8))
        }
    }

    /// Inactive lanes get zeros.
    pub fn set_mask(&mut self, code: u32, truth: Value) {
        let exec = self.exec(self.half);
        let truth = self.logic(Logic::And, truth, exec);
        let word = self.collective(Collective::Ballot, &[truth]);
        self.set_both(if code == NULL { code } else { code + self.half as u32 }, word, truth);
    }

    /// Whether the mask that starts at this register has any lane.
    pub fn any(&mut self, code: u32) -> Value {
        let [lower, upper] =
            [0, self.halves() - 1].map(|half| self.read(Register::Mask(code as u8 + half as u8)));
        let either = self.logic(Logic::Or, lower, upper);
        self.collective(Collective::Any, &[either])
    }

    pub fn special(&mut self, special: Special) -> [Value; 2] {
        let (shared, private) = (SHARED_WINDOW, self.wave.scratch(0).high());
        let truth = match special {
            Special::SharedBase => return self.address(Address::join(0, shared)),
            Special::SharedLimit => return self.address(Address::join(u32::MAX, shared)),
            Special::PrivateBase => return self.address(Address::join(0, private)),
            Special::PrivateLimit => return self.address(Address::join(u32::MAX, private)),
            // Only graphics has these.
            Special::ExitingWave | Special::LdsDirect => Value::FALSE,
            Special::Scc => self.read(Register::Scc),
            Special::VccIsZero | Special::ExecIsZero => {
                let any = self.any(if special == Special::VccIsZero { VCC } else { EXEC });
                self.not(any)
            }
        };
        [self.bits_by(WordOp::And, truth, 1), Value::FALSE]
    }
}

/// Blocks.
impl Emitter {
    pub fn new_block(&mut self) -> BlockId {
        self.values.push(FxHashMap::default());
        self.graph.blocks.push(Block::default());
        self.graph.blocks.len() - 1
    }

    /// Where the masks aren't values of the graph, all that is known is that they lie within the wave.
    fn masks(&mut self) -> [Value; 2] {
        if self.wave.pins_registers { [Value::TRUE; 2] } else { self.whole_exec() }
    }

    pub fn start_block(&mut self, block: BlockId) {
        self.block = block;
        let masks = self.masks();
        self.graph.blocks[block].masks = masks[..self.halves()].iter().map(|&mask| [mask; 2]).collect();
    }

    pub fn end_block(&mut self, kind: Kind, ins: &[Value], targets: &[BlockId]) {
        self.end_instruction();
        let (masks, block) = (self.masks(), self.block);
        self.step(kind, ins, 0);
        self.graph.blocks[block].masks.iter_mut().zip(masks).for_each(|(known, last)| known[1] = last);
        self.graph.blocks[block].targets = targets.into();
        targets.iter().for_each(|&target| self.graph.blocks[target].sources.push(block));
    }

    /// Joins what each block inherits to what the blocks before it leave.
    pub fn connect_blocks(&mut self) {
        while let Some((block, register, value)) = self.inherited.pop() {
            let sources = self.graph.blocks[block].sources.clone();
            let incoming = sources.into_iter().map(|source| self.value_in(source, register)).collect();
            let (half, is_truth) = match register {
                Register::Vector(_, half) => (half.into(), false),
                Register::Mask(number) => (usize::from(number) % self.halves(), true),
                _ => (0, false),
            };
            self.graph.blocks[block].phis.push(Phi { value, incoming, half, is_truth });
        }
    }
}
