//! The intermediate representation: blocks of operations on 32-bit slots.

use smallvec::SmallVec;

use crate::Space;
use crate::operation::{AtomicOp, Operation};

/// A 32-bit value in each lane.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Slot(pub u32);
pub type Slots = SmallVec<[Slot; 6]>;
pub type BlockId = usize;

impl Slot {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    /// Gets a row for as long as it is live.
    Temporary,
    /// Has a row to itself throughout.
    Pinned,
    Constant(u32),
    /// This word of the frame's addressable memory, which stores and calls can change.
    Memory(u32),
}

#[derive(Debug, Clone)]
pub struct Op {
    pub kind: Kind,
    pub outs: Slots,
    pub ins: Slots,
    /// Where it came from, as an index into the source function. It may have `UPPER_HALF` too.
    pub statement: u32,
}

/// Marks the operations that a wave of 64 lanes makes for its lanes from 32 on.
pub const UPPER_HALF: u32 = 1 << 31;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Compute(Operation),
    Special(Special),
    /// The word of the kernel's arguments at this byte offset.
    Argument(u32),
    /// The address of a byte of the frame's memory, as a pointer into a local object.
    FrameAddress {
        offset: u32,
        object: u16,
    },
    /// Takes an address, and yields its bytes in words, zero-extended.
    Load(Transfer),
    /// Takes an address, then the words.
    Store(Transfer),
    /// Takes an address, then one or two values. It has no outputs if the old value is unused.
    Atomic(Transfer, AtomicOp),
    Async(crate::asynchrony::AsyncOp),
    Fence(Fence),
    /// Lets the block's other warps run.
    Yield,
    /// Takes whether the front end has just kept a bug in the program's runtime from striking.
    Averted,
    /// Does nothing but be shown to the observer.
    Probe(Probe),
    /// Takes an address, and yields whether it lies in the space.
    InSpace(Space),
    /// Takes the barrier's number, its thread count (0 for all) and a truth value.
    Barrier {
        op: BarrierOp,
        aligned: bool,
        orders: Spaces,
    },
    /// Takes the lanes that take part, then the operands.
    Collective(Collective),
    /// The whole warp runs it together.
    Matrix(crate::matrix::MatrixOp),
    /// Takes the arguments' words and yields the results'. The callee is an index into the kernel's functions.
    Call(u32),
    /// The same, after the function's address.
    CallIndirect,
    Service(Service),
    /// Takes a size, and yields the address of that much more stack.
    GrowStack {
        align: u32,
    },
    SaveStack,
    RestoreStack,
    /// The start of a source instruction, where a debugger can stop.
    Point,
    /// Tells a debugger of an access to the frame's memory that has become a copy between slots.
    FrameAccess {
        offset: u32,
        size: u8,
        access: Access,
    },
    // Each block ends with one of the rest.
    Jump,
    /// To the first target if the operand is true, else to the second.
    Branch,
    /// To the target with this index.
    Switch,
    Return,
    Exit,
    Trap,
    /// An instruction that can't run; an index into the kernel's refusals.
    Refuse(u32),
}

impl Kind {
    /// Whether nothing is lost by dropping it when its results are unused.
    pub fn is_pure(self) -> bool {
        matches!(
            self,
            Kind::Compute(_)
                | Kind::Special(_)
                | Kind::Argument(_)
                | Kind::FrameAddress { .. }
                | Kind::InSpace(_)
        )
    }

    /// Whether it has no operands, and gives a thread of the kernel the same in every block.
    pub fn is_source(self) -> bool {
        match self {
            Kind::Special(special) => special.is_same_in_all_blocks(),
            kind => matches!(kind, Kind::Argument(_) | Kind::FrameAddress { .. }),
        }
    }

    /// Whether a debugger's call may have to undo it.
    pub fn has_effects(self) -> bool {
        matches!(self, Kind::Store(_) | Kind::Atomic(..) | Kind::Service(Service::Allocate | Service::Free))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Thread,
    Block,
    Cluster,
    Device,
    /// The host and the other devices too.
    System,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fence {
    pub scope: Scope,
    pub acquire: bool,
    pub release: bool,
}

impl Fence {
    pub fn full(scope: Scope) -> Fence {
        Fence { scope, acquire: true, release: true }
    }
}

/// The memory whose writes a barrier makes visible. Only OpenCL's may leave some out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Spaces {
    pub global: bool,
    pub shared: bool,
}

impl Spaces {
    pub const ALL: Spaces = Spaces { global: true, shared: true };
}

/// What a strong access is used for. Later ones are more surely signals.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Data,
    /// A read of data that is also compared with something.
    Tested,
    /// A read that looks for a state, or a write that may go where a signal is read.
    Flag,
    /// A read that a loop repeats until it gives what the thread waits for.
    Polled,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Transfer {
    pub space: Space,
    /// In bytes: a power of two up to 16, and the alignment too.
    pub size: u8,
    /// Volatile or atomic, so it may be how threads signal each other.
    pub strong: bool,
    /// It bypasses the multiprocessor's cache, and is neither volatile nor atomic.
    pub is_uncached: bool,
    /// The threads for which it is atomic.
    pub scope: Scope,
    pub acquire: bool,
    pub release: bool,
    pub offset: i32,
    pub is_volatile: bool,
    /// It goes through a cache that the launch's own writes don't reach.
    pub is_noncoherent: bool,
    /// This and the next two are set only for strong accesses, and only if races are checked.
    pub role: Role,
    /// Whether its thread may have made a fence for the whole device before it, and whether it may make one after it.
    pub follows_fence: bool,
    pub precedes_fence: bool,
}

impl Transfer {
    pub const fn weak(space: Space, size: u8) -> Transfer {
        Transfer {
            space,
            size,
            strong: false,
            is_uncached: false,
            scope: Scope::Thread,
            acquire: false,
            release: false,
            offset: 0,
            is_volatile: false,
            is_noncoherent: false,
            role: Role::Data,
            follows_fence: false,
            precedes_fence: false,
        }
    }

    /// Whether it is volatile, and not used as a signal.
    #[inline]
    pub fn is_volatile_data(self) -> bool {
        self.is_volatile && self.role < Role::Flag
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Special {
    Thread(u8),
    BlockSize(u8),
    Block(u8),
    GridSize(u8),
    Lane,
    Warp,
    /// The lanes below, at and above this one.
    LaneMask {
        below: bool,
        own: bool,
        above: bool,
    },
    Processor,
    /// Two words, like the next two.
    GridId,
    GridBarrier,
    Clock,
    /// An index into the launch's environment.
    Environment(u8),
    DynamicSharedSize,
    TotalSharedSize,
    ActiveLanes,
    Cluster(crate::asynchrony::ClusterValue),
}

impl Special {
    /// Whether a thread sees the same value as the thread at its place in every other block.
    pub fn is_same_in_all_blocks(self) -> bool {
        use Special::*;
        !matches!(self, Block(_) | Processor | Clock | ActiveLanes | Cluster(_))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BarrierOp {
    Arrive,
    Sync,
    Count,
    All,
    Any,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Collective {
    Sync,
    /// `(value, lane, bounds)` to the value and whether its lane was in range.
    Shuffle(Shuffle),
    All,
    Any,
    Same,
    Ballot,
    /// These two take two words.
    MatchAny,
    MatchAll,
    Reduce(AtomicOp),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Probe {
    /// The next step names a row of a local variable that may be unset.
    Locals,
    /// The thread waits for the launches that its own depends on, which here are always over.
    AwaitDependencies,
    /// The thread lets the launches that depend on its own start.
    TriggerDependents,
    /// For a tensor map's acquire, it takes the map's address.
    ProxyFence(crate::asynchrony::ProxyFence),
    /// `wgmma.fence`
    MatrixFence,
    /// What the next step does to a product's registers, as an index into the kernel's `register_uses`.
    Registers(u32),
    /// The next instruction reads a register, and nothing has waited for this statement's load into it.
    EarlyRegister(u32),
    /// Takes the start and the end of some bytes of the stack, which a function has given up.
    DeadFrame,
    /// The next step ends a turn of a loop.
    Lap,
}

/// A function that the device itself provides.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Print,
    /// Also takes vectors, and gives 0 rather than a count.
    PrintOpenCl,
    AssertFailed,
    Allocate,
    Free,
    Texture(crate::texturing::Texturing),
}

#[derive(Debug, Default, Clone)]
pub struct Block {
    pub ops: Vec<Op>,
    pub targets: SmallVec<[BlockId; 2]>,
    /// Known once the blocks are ordered.
    pub in_loop: bool,
}

/// Block 0 is the entry, and nothing jumps to it.
#[derive(Debug, Default)]
pub struct Function {
    pub blocks: Vec<Block>,
    pub slots: Vec<Storage>,
    /// Operations that give the same in every block, and so run once for each place in a block.
    pub setup: Vec<Op>,
    /// The frame's memory holds the results, then the parameters, then the rest.
    pub result_words: u32,
    pub parameter_words: u32,
    pub memory_words: u32,
    /// Those of them that are local variables.
    pub local_words: Vec<std::ops::Range<u32>>,
    /// The frame's alignment in bytes.
    pub align: u32,
    /// Pinned slots that hold no variable of the source. Machine code keeps them only for as long as they are read.
    pub anonymous: Vec<Slot>,
}

impl Function {
    pub fn ops(&self) -> impl Iterator<Item = &Op> {
        self.blocks.iter().flat_map(|block| &block.ops)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Access {
    Read,
    Write,
    Atomic,
}
