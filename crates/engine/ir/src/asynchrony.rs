//! The IR's operations for asynchronous copies, mbarriers and clusters.
//!
//! A copy moves its data at once, with ordinary loads and stores, so bounds, unset values and the
//! debugger need nothing new. Only the race check knows that it would still be in flight.

use tensormap::Element;

use crate::operation::{AtomicOp, Format};
use crate::{Access, Spaces};

/// How an asynchronous operation is waited for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Queue {
    /// `cp.async`: in groups, or through an mbarrier.
    Copy,
    /// Bulk copies to global memory, in groups.
    Bulk,
    /// `wgmma`, in groups.
    Matrix,
    /// Copies and stores that count their bytes on an mbarrier.
    Transaction,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AsyncOp {
    /// Takes the address of an access that has just been made. This and the next two only inform the race check.
    InFlight {
        queue: Queue,
        access: Access,
        size: u8,
    },
    Commit(Queue),
    /// For all groups but the latest `left`.
    Wait {
        queue: Queue,
        left: u32,
        reads_only: bool,
    },
    /// Takes the bytes that a copy of this size is to read.
    CheckSourceSize(u8),
    /// Takes an address, a count or parity, and bytes. It releases or acquires if `ordered`.
    Mbarrier {
        op: MbarrierOp,
        ordered: bool,
    },
    ClusterArrive {
        ordered: bool,
    },
    ClusterWait,
    /// Takes a shared address and a rank, and yields the address of the same place in that block.
    MapToBlock,
    /// Takes a shared address.
    RankOf,
    /// Takes five coordinates and im2col's packed offsets, for the `Plan` that follows.
    Corner,
    /// Starts a bulk copy. Takes the far address or the tensor map's, then the shared address, the size,
    /// the mbarrier's shared address and the multicast mask.
    Plan(Bulk),
    /// Yields the number of the copy's next `Piece`, its far address or value, and its shared address.
    NextPiece,
}

impl AsyncOp {
    /// Whether threads may wait for each other by it, or reach into other blocks.
    pub fn needs_cluster(self) -> bool {
        !matches!(
            self,
            Self::InFlight { .. } | Self::Commit(_) | Self::Wait { .. } | Self::CheckSourceSize(_)
        )
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MbarrierOp {
    Init,
    Invalidate,
    /// Expects the bytes first. Yields the state that it found.
    Arrive {
        drops: bool,
        may_complete: bool,
        /// Its scope is the thread's own block.
        is_narrow: bool,
    },
    Expect,
    /// `by_copy` if the bytes are those of the thread's last `Queue::Transaction`.
    Complete {
        by_copy: bool,
    },
    /// Makes the phase wait for the thread's `cp.async`s. That is an arrival if `counted`.
    Track {
        counted: bool,
    },
    /// Yields whether the phase of this parity is over.
    Test,
}

/// What a proxy fence makes earlier writes visible to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProxyFence {
    /// Bulk copies and `wgmma`.
    Async(Spaces),
    /// A changed tensor map needs both of these.
    MapRelease,
    MapAcquire,
    /// Other mappings of the same memory.
    Alias,
}

/// By the numbers of the registers that an asynchronous product has, or that are copied to or from those.
#[derive(Debug)]
pub enum RegisterUse {
    Product { factor: Box<[u32]>, sums: Box<[u32]> },
    Copy { from: u32, to: u32 },
    Other { reads: Box<[u32]>, writes: Box<[u32]> },
}

/// An mbarrier's state has its pending count in the low bits, and its phase's parity at this bit.
pub const COUNT_BITS: u8 = 20;
pub const PARITY_BIT: u8 = 31;

/// A value that follows from the launch's cluster size and the block's position.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClusterValue {
    Position(u8),
    Count(u8),
    BlockPosition(u8),
    Size(u8),
    Rank,
    Blocks,
    IsExplicit,
}

/// A bulk copy is between shared memory and a far place, which is global or else shared too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bulk {
    pub to_shared: bool,
    pub multicast: bool,
    pub layout: Layout,
    pub reduction: Option<Reduction>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Linear(Element),
    Tensor { rank: u8, im2col: bool },
}

/// How many bits each of im2col's offsets has when they are packed into a word.
pub fn offset_bits(rank: u8) -> u8 {
    if rank == 5 { 10 } else { 16 }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reduction {
    Add,
    Min,
    Max,
    Increment,
    Decrement,
    And,
    Or,
    Xor,
}

impl Reduction {
    /// `None` if there is no such reduction of that type.
    pub fn of(self, element: Element) -> Option<AtomicOp> {
        use {Element::*, Reduction::*};
        let (signed, is_int) = (matches!(element, S32 | S64), !element.is_float());
        let format = match element {
            U8 | U16 => return None,
            F16 => Format::Half,
            Bf16 => Format::Brain,
            F64 => Format::Double,
            _ => Format::Single,
        };
        Some(match self {
            Add if is_int => AtomicOp::Add,
            Add => AtomicOp::AddFloat(format),
            Min if is_int => AtomicOp::Min { signed },
            Max if is_int => AtomicOp::Max { signed },
            Min if element.size() == 2 => AtomicOp::MinFloat(format),
            Max if element.size() == 2 => AtomicOp::MaxFloat(format),
            Increment if element == U32 => AtomicOp::Increment,
            Decrement if element == U32 => AtomicOp::Decrement,
            And if is_int => AtomicOp::And,
            Or if is_int => AtomicOp::Or,
            Xor if is_int => AtomicOp::Xor,
            _ => return None,
        })
    }
}

/// What one turn of a bulk copy's loop does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Piece {
    Done,
    /// Counts the value's bytes on the mbarrier at the shared address.
    Complete,
    /// These two are of 16 bytes if `whole`, else of one.
    Copy {
        whole: bool,
    },
    Fill {
        whole: bool,
    },
    Reduce(Element),
}

impl Piece {
    /// In the order of their numbers.
    pub fn all() -> impl Iterator<Item = Piece> {
        let sized =
            [false, true].into_iter().flat_map(|whole| [Piece::Copy { whole }, Piece::Fill { whole }]);
        [Piece::Done, Piece::Complete].into_iter().chain(sized).chain(Element::ALL.map(Piece::Reduce))
    }

    pub fn number(self) -> u32 {
        match self {
            Piece::Done => 0,
            Piece::Complete => 1,
            Piece::Copy { whole } => 2 + 2 * u32::from(whole),
            Piece::Fill { whole } => 3 + 2 * u32::from(whole),
            Piece::Reduce(element) => 6 + element as u32,
        }
    }

    /// In bytes.
    pub fn size(self) -> u8 {
        match self {
            Piece::Done | Piece::Complete => 0,
            Piece::Copy { whole } | Piece::Fill { whole } => 1 << (4 * u8::from(whole)),
            Piece::Reduce(element) => element.size() as u8,
        }
    }
}
