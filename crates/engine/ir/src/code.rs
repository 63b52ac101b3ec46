//! A kernel's functions as one flat list of steps, with rows for their operands.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::address::STACK_BYTES;
use crate::simd::{Isa, Operands, Routine, RowId, Stack};
use crate::teams::Author;
use crate::{Address, Function, Kind, Op, Storage, passes, semantics};

/// An index into `Code::steps`. Within a function, a lower one is earlier in the program's flow.
pub type Pc = u32;

pub struct Step {
    /// Present exactly for `Kind::Compute`.
    pub routine: Option<Routine>,
    pub rows: Operands,
    pub kind: Kind,
    pub quick: Quick,
    pub out_count: u8,
    pub in_count: u8,
    /// Where a jump or branch goes. For a switch, call or service, `targets[0]` is an index into
    /// `Code::switches` or `Code::calls`.
    /// A barrier has its number and count here, or `VARIES`, and an access has its window.
    pub targets: [Pc; 2],
}

impl Step {
    /// The index of a load's, store's or atomic's window.
    #[inline(always)]
    pub fn window(&self) -> usize {
        self.targets[0] as usize
    }
}

pub const VARIES: u32 = u32::MAX;

/// The steps that the interpreter's innermost loop tries by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quick {
    No,
    Load,
    Store,
    Jump,
    Branch,
    /// With its axis in `targets[0]`.
    BlockIndex,
    Point,
}

impl Quick {
    fn of(kind: Kind) -> Quick {
        match kind {
            Kind::Load(transfer) if !transfer.strong => Quick::Load,
            Kind::Store(transfer) if !transfer.strong => Quick::Store,
            Kind::Jump => Quick::Jump,
            Kind::Point => Quick::Point,
            Kind::Special(crate::Special::Block(_)) => Quick::BlockIndex,
            Kind::Branch => Quick::Branch,
            _ => Quick::No,
        }
    }
}

/// A call's operands, which may be too many for a step.
pub struct CallRows {
    pub arguments: Vec<RowId>,
    pub results: Vec<RowId>,
}

pub struct FunctionCode {
    pub attributes: Attributes,
    pub entry: Pc,
    /// Steps to run once for each place in a block, before its first thread.
    pub setup: Range<Pc>,
    pub rows: u32,
    /// The frame's alignment in rows.
    pub align: u32,
    pub result_words: u32,
    pub parameter_words: u32,
    pub memory_words: u32,
    pub local_words: Vec<Range<u32>>,

    pub constants: Vec<(RowId, u32)>,
    /// Rows that may be read before they are written. They start as zero, so that even such a
    /// program behaves the same whichever block used the stack before.
    pub unset: Vec<RowId>,

    /// Each slot's row, kept only for a debugger.
    pub slot_rows: Vec<Option<u32>>,
    /// The registers that a debugger may read at any instruction, whether or not the code still does.
    pub shown: Vec<RowId>,
}

pub struct Code {
    isa: Isa,
    pub steps: Vec<Step>,
    /// Each step's function and statement.
    sites: Vec<(u32, u32)>,
    /// The kernel comes first.
    pub functions: Vec<FunctionCode>,
    pub by_address: FxHashMap<Address, u32>,
    pub switches: Vec<Vec<Pc>>,
    pub calls: Vec<CallRows>,
    /// How many steps are loads, stores or atomics.
    pub accesses: u32,
    largest_frame: u32,
}

impl Code {
    pub fn new(isa: Isa) -> Code {
        Code {
            isa,
            steps: Vec::new(),
            sites: Vec::new(),
            functions: Vec::new(),
            by_address: FxHashMap::default(),
            switches: Vec::new(),
            calls: Vec::new(),
            accesses: 0,
            largest_frame: 0,
        }
    }

    #[inline]
    pub fn function_index(&self, pc: Pc) -> usize {
        self.sites[pc as usize].0 as usize
    }

    #[inline]
    pub fn function_at(&self, pc: Pc) -> &FunctionCode {
        &self.functions[self.function_index(pc)]
    }

    /// The rows that a step reads, apart from those that it reaches by an address.
    pub fn operands<'c>(&'c self, step: &'c Step) -> impl Iterator<Item = RowId> {
        let more = self.call_rows(step).map_or(&[][..], |call| &call.arguments);
        step.rows.ins[..step.in_count.into()].iter().chain(more).copied()
    }

    pub fn results<'c>(&'c self, step: &'c Step) -> impl Iterator<Item = RowId> {
        let more = self.call_rows(step).map_or(&[][..], |call| &call.results);
        step.rows.outs[..step.out_count.into()].iter().chain(more).copied()
    }

    fn call_rows(&self, step: &Step) -> Option<&CallRows> {
        has_call_rows(step.kind).then(|| &self.calls[step.targets[0] as usize])
    }

    pub fn point(&self, pc: Pc) -> CodeAddress {
        let Item { module, index } = self.function_at(pc).attributes.item;
        let statement = self.sites[pc as usize].1 & !crate::UPPER_HALF;
        CodeAddress { module, function: index, statement: statement as usize }
    }

    /// 1 if the step is for the upper half of a wave of 64 lanes, else 0.
    pub fn half(&self, pc: Pc) -> u32 {
        u32::from(self.sites[pc as usize].1 & crate::UPPER_HALF != 0)
    }

    /// Makes a strong store an ordinary one.
    pub fn weaken(&mut self, pc: Pc) {
        let step = &mut self.steps[pc as usize];
        if let Kind::Store(crate::Transfer { space, size, offset, .. }) = step.kind {
            step.kind = Kind::Store(crate::Transfer { offset, ..crate::Transfer::weak(space, size) });
            step.quick = Quick::of(step.kind);
        }
    }

    pub fn new_stack(&self) -> Stack {
        // SAFETY: `append` makes every `RowId`, and checks it against its function's row count.
        unsafe { Stack::new(self.largest_frame) }
    }

    /// Adds a function whose blocks are in order.
    pub fn append(&mut self, function: &Function, attributes: Attributes) -> Result<(), FrameTooLarge> {
        let frame = passes::allocate_rows(function);
        if frame.size > STACK_BYTES / 4 {
            return Err(FrameTooLarge);
        }
        let row = |index: u32| {
            assert!(index < frame.size);
            RowId::new(index)
        };
        let rows_of = |slots: &[crate::Slot]| -> Vec<RowId> {
            slots.iter().map(|slot| row(frame.rows[slot.index()].expect("a used slot has a row"))).collect()
        };

        let setup_start = self.steps.len() as Pc;
        function.setup.iter().for_each(|op| self.push(op, &rows_of(&op.outs), &rows_of(&op.ins), &[]));
        let entry = self.steps.len() as Pc;
        let lengths = emitted_lengths(function);
        let starts: Vec<Pc> =
            lengths.iter().scan(entry, |pc, &len| Some(std::mem::replace(pc, *pc + len as Pc))).collect();
        for (block, &len) in function.blocks.iter().zip(&lengths) {
            let targets: Vec<Pc> = block.targets.iter().map(|&target| starts[target]).collect();
            for op in &block.ops[..len] {
                let constant = |operand: usize| match function.slots[op.ins[operand].index()] {
                    Storage::Constant(value) => value,
                    _ => VARIES,
                };
                let operands = matches!(op.kind, Kind::Barrier { .. }).then(|| [constant(0), constant(1)]);
                self.push(
                    op,
                    &rows_of(&op.outs),
                    &rows_of(&op.ins),
                    operands.as_ref().map_or(&targets, |both| both),
                );
            }
        }

        let constants = function.slots.iter().zip(&frame.rows).filter_map(|slot| match slot {
            (Storage::Constant(value), Some(index)) => Some((row(*index), *value)),
            _ => None,
        });
        let mut shown = Vec::new();
        if attributes.has_registers {
            let mut rows = frame.rows.clone();
            function.anonymous.iter().for_each(|slot| rows[slot.index()] = None);
            let pinned = rows.into_iter().zip(&function.slots).filter(|(_, it)| **it == Storage::Pinned);
            shown.extend(pinned.filter_map(|(index, _)| index).map(row));
        }
        self.by_address.insert(attributes.address, self.functions.len() as u32);
        self.largest_frame = self.largest_frame.max(frame.size);
        self.functions.push(FunctionCode {
            attributes,
            entry,
            setup: setup_start..entry,
            rows: frame.size,
            align: function.align.max(16) / 4,
            result_words: function.result_words,
            parameter_words: function.parameter_words,
            memory_words: function.memory_words,
            local_words: function.local_words.clone(),

            constants: constants.collect(),
            unset: rows_of(&frame.unset),
            shown,
            slot_rows: if attributes.has_registers { frame.rows.clone() } else { Vec::new() },
        });
        Ok(())
    }

    fn push(&mut self, op: &Op, outs: &[RowId], ins: &[RowId], targets: &[Pc]) {
        let mut step = Step {
            routine: None,
            rows: Operands::default(),
            kind: op.kind,
            quick: Quick::of(op.kind),
            out_count: 0,
            in_count: 0,
            targets: [0; 2],
        };
        let (outs, ins) = match op.kind {
            kind if has_call_rows(kind) => {
                let (address, arguments) = ins.split_at(if op.kind == Kind::CallIndirect { 2 } else { 0 });
                step.targets[0] = self.calls.len() as u32;
                self.calls.push(CallRows { arguments: arguments.to_vec(), results: outs.to_vec() });
                (&[][..], address)
            }
            _ => (outs, ins),
        };
        step.rows.outs[..outs.len()].copy_from_slice(outs);
        step.rows.ins[..ins.len()].copy_from_slice(ins);
        (step.out_count, step.in_count) = (outs.len() as u8, ins.len() as u8);
        match op.kind {
            Kind::Compute(operation) => step.routine = Some(semantics::routine(operation, self.isa)),
            Kind::Jump | Kind::Branch | Kind::Barrier { .. } => {
                step.targets[..targets.len()].copy_from_slice(targets)
            }
            Kind::Special(crate::Special::Block(axis)) => step.targets[0] = axis.into(),
            Kind::Load(_) | Kind::Store(_) | Kind::Atomic(..) => {
                step.targets[0] = self.accesses;
                self.accesses += 1;
            }
            Kind::Switch => {
                step.targets[0] = self.switches.len() as u32;
                self.switches.push(targets.to_vec());
            }
            _ => {}
        }
        self.steps.push(step);
        self.sites.push((self.functions.len() as u32, op.statement));
    }
}

fn has_call_rows(kind: Kind) -> bool {
    matches!(kind, Kind::Call(_) | Kind::CallIndirect | Kind::Service(_) | Kind::Matrix(_))
}

/// How many of each block's operations become steps. Lanes reconverge only at jumps, so a jump to
/// the next block is dropped only when no other leads there.
fn emitted_lengths(function: &Function) -> Vec<usize> {
    let mut entries = vec![0u32; function.blocks.len()];
    function.blocks.iter().flat_map(|block| &block.targets).for_each(|&target| entries[target] += 1);
    let length = |(index, block): (usize, &crate::Block)| {
        let jumps = block.ops.last().is_some_and(|op| op.kind == Kind::Jump);
        block.ops.len() - usize::from(jumps && block.targets[0] == index + 1 && entries[index + 1] == 1)
    };
    function.blocks.iter().enumerate().map(length).collect()
}

/// An instruction of the source program. Only its front end knows what the numbers count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CodeAddress {
    pub module: usize,
    pub function: usize,
    pub statement: usize,
}

/// A function or a variable, by its place in its module.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Item {
    pub module: usize,
    pub index: usize,
}

/// What a front end says about a function, besides its operations.
#[derive(Debug, Clone, Copy)]
pub struct Attributes {
    pub item: Item,
    /// What a pointer to it holds.
    pub address: Address,
    /// It was compiled without optimisation, for a debugger.
    pub for_debugging: bool,
    /// A debugger will ask for its slots' rows.
    pub has_registers: bool,
    pub author: Author,
    pub whole_words: WholeWords,
    /// It only passes time. What it asserts of that time can't end a wait.
    pub only_sleeps: bool,
}

/// Some library functions take a whole aligned word where they want only some of its bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WholeWords {
    Never,
    Reads,
    Updates,
}

/// Where a register of the source program is in its function's frame.
pub struct Register {
    /// The low word's first.
    pub rows: smallvec::SmallVec<[u32; 2]>,
    /// 1 for a truth value.
    pub bits: u32,
}

impl Register {
    pub fn mask(&self) -> u64 {
        !u64::MAX.unbounded_shl(self.bits)
    }
}

/// A function's frame doesn't fit a thread's stack.
#[derive(Debug)]
pub struct FrameTooLarge;
