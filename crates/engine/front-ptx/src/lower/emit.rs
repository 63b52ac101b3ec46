//! A function that is being lowered, and the ways to add to it.

use ir::code::Item;
use ir::operation::Operation;
use ir::tables::Tables;
use ir::{Block, BlockId, Function, Kind, Mode, Op, Slot, Slots, Storage};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::names::Names;
use super::{contraction, frame, scopes};
use crate::program::{LinkError, Program};

/// How an instruction leaves its block.
pub(super) struct Ending {
    pub(super) kind: Kind,
    pub(super) ins: Slots,
    pub(super) targets: SmallVec<[BlockId; 2]>,
}

impl Ending {
    pub(super) fn plain(kind: Kind) -> Ending {
        Ending { kind, ins: Slots::new(), targets: SmallVec::new() }
    }

    pub(super) fn jump(target: BlockId) -> Ending {
        Ending { targets: smallvec![target], ..Ending::plain(Kind::Jump) }
    }
}

pub(super) struct Lowering<'a> {
    pub(super) program: &'a Program,
    pub(super) item: Item,
    pub(super) tables: &'a mut Tables,
    pub(super) function: Function,
    pub(super) names: Names,
    pub(super) scopes: scopes::Scopes<'a>,
    pub(super) frame: frame::FrameState<'a>,
    pub(super) constants: FxHashMap<u32, Slot>,
    pub(super) carry: Option<Slot>,
    pub(super) intents: Vec<Intent>,
    pub(super) contractions: contraction::Contractions,
    /// For each `mul` that is fused, copies of its factors.
    pub(super) factors: FxHashMap<u32, Slots>,
    /// By statement.
    pub(super) member_bounds: std::collections::HashMap<usize, Vec<crate::members::MemberBound>>,
    pub(super) block: BlockId,
    pub(super) statement: u32,
    /// What the current instruction has yielded so far.
    pub(super) pending: Vec<Op>,
    pub(super) ending: Option<Ending>,
    /// Where the current instruction ends, if it has blocks of its own.
    pub(super) rejoin: Option<BlockId>,
    /// The slots that stand for registers.
    pub(super) registers: Vec<bool>,
}

impl Lowering<'_> {
    pub(super) fn debugging(&self) -> bool {
        self.program.options.mode == Mode::Debug
    }

    pub(super) fn malformed(&self, index: u32, message: String) -> LinkError {
        let module = &self.program.modules()[self.item.module];
        let line = self.scopes.line_near(index).unwrap_or(self.program.function(self.item).line);
        ptx::Error { module: module.name.clone(), line, message }.into()
    }

    /// Moves the pending operations to the current block.
    pub(super) fn place(&mut self, ending: Option<Ending>) {
        self.function.blocks[self.block].ops.append(&mut self.pending);
        if let Some(ending) = ending {
            self.end_block(ending);
            self.block = self.new_block();
        }
    }

    pub(super) fn new_block(&mut self) -> BlockId {
        self.function.blocks.push(Block::default());
        self.function.blocks.len() - 1
    }

    pub(super) fn end_block(&mut self, Ending { kind, ins, targets }: Ending) {
        let block = &mut self.function.blocks[self.block];
        block.ops.push(Op { kind, outs: Slots::new(), ins, statement: self.statement });
        block.targets = targets;
    }

    pub(super) fn new_slot(&mut self, storage: Storage, register: bool) -> Slot {
        self.function.slots.push(storage);
        self.registers.push(register);
        Slot(self.function.slots.len() as u32 - 1)
    }

    pub(super) fn temporary(&mut self) -> Slot {
        self.new_slot(Storage::Temporary, false)
    }

    pub(super) fn temporaries(&mut self, count: usize) -> Slots {
        (0..count).map(|_| self.temporary()).collect()
    }

    pub(super) fn constant(&mut self, value: u32) -> Slot {
        if let Some(&slot) = self.constants.get(&value) {
            return slot;
        }
        let slot = self.new_slot(Storage::Constant(value), false);
        self.constants.insert(value, slot);
        slot
    }

    /// The low `count` words of `value`.
    pub(super) fn constant_words(&mut self, value: u64, count: usize) -> Slots {
        (0..count).map(|word| self.constant(value.unbounded_shr(32 * word as u32) as u32)).collect()
    }

    pub(super) fn emit(&mut self, kind: Kind, outs: &[Slot], ins: &[Slot]) {
        self.pending.push(Op { kind, outs: outs.into(), ins: ins.into(), statement: self.statement });
    }

    pub(super) fn compute(&mut self, operation: Operation, outs: &[Slot], ins: &[Slot]) {
        self.emit(Kind::Compute(operation), outs, ins);
    }

    /// Emits an operation with `count` new slots for its results.
    pub(super) fn results(&mut self, kind: Kind, count: usize, ins: &[Slot]) -> Slots {
        let outs = self.temporaries(count);
        self.emit(kind, &outs, ins);
        outs
    }

    pub(super) fn value(&mut self, operation: Operation, count: usize, ins: &[Slot]) -> Slots {
        self.results(Kind::Compute(operation), count, ins)
    }

    pub(super) fn word(&mut self, operation: Operation, ins: &[Slot]) -> Slot {
        self.value(operation, 1, ins)[0]
    }
}

/// What one statement is beyond its text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Intent {
    AsWritten,
    Atomic,
    /// A load whose source can't be read, so that it may be an `atomic read`.
    PerhapsAtomic,
    /// libgomp's threads meet at a barrier from different places on purpose.
    UnalignedBarrier,
    /// OpenACC's lanes are done with a vector loop, and all but one skip what follows.
    LanesMeet,
    /// The vote that ends an `ordered simd` region names all lanes, but is for those still in the loop.
    AmongActive,
    /// A task starts, or the thread has asked for work. Were the others not to run now, one thread
    /// would do all the work, and no race between threads could show.
    YieldsBefore,
    YieldsAfter,
    /// libgomp 12 takes the threads that it wakes for new tasks off its count of those that wait, even
    /// if fewer wait, and then aborts or hangs. That depends on timing, so the count stops at 0 here.
    WakesAtMostAll,
}
