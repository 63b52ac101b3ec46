//! What can be wrong with an asynchronous copy, an mbarrier or a cluster.

use ir::asynchrony::{Queue, Reduction};
use ir::{Access, Address, Dim3};
use memory::Object;
use tensormap::Element;
pub use tensormap::Flaw as MapFlaw;

use crate::fault::FaultKind;

/// An address, with the object that it lies in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    pub address: Address,
    pub object: Option<Object>,
}

/// A use of a copy, an mbarrier or a cluster that the PTX ISA leaves undefined.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Misuse {
    Operand(WrongOperand),
    Misaligned {
        target: Target,
        alignment: u32,
    },
    /// A copy's address is aligned only because of where its variable lies, which has the `declared` alignment.
    Underaligned {
        target: Target,
        alignment: u32,
        declared: u32,
    },
    UnsetMbarrier(Target),
    /// A copy may still be reading or writing this shared memory when its block exits.
    OutlivesBlock {
        target: Target,
        access: Access,
    },
    /// An access to the shared memory of another block of the cluster.
    AbsentBlock {
        target: Target,
        block: Dim3,
        absence: Absence,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WrongOperand {
    /// A copy of `size` bytes is told to read more.
    SourceSize {
        size: u8,
        read: i32,
    },
    BulkSize(u32),
    /// In bytes, within the tensor's rows.
    BoxStart(i64),
    NegativeCorner,
    /// A copy's mbarrier is in another block than its destination.
    DistantMbarrier,
    MapSpace,
    Map(MapFlaw),
    /// The rank and whether it is im2col, of the copy and then of its map.
    MapShape([(usize, bool); 2]),
    MapReduction(Reduction, Element),
    /// With `or_more`, the address has no room for the real rank.
    Rank {
        rank: usize,
        or_more: bool,
        blocks: usize,
    },
    SecondClusterArrival,
    MbarrierSpace,
    /// Another block's mbarrier is used for something other than a signal.
    RemoteMbarrier,
    MbarrierCount {
        count: u32,
        most: u32,
    },
    MbarrierBytes {
        bytes: u64,
        most: u32,
    },
    Arrivals {
        count: u32,
        pending: u32,
    },
    /// An arrival that must not complete the phase does.
    LastArrival,
}

impl From<WrongOperand> for FaultKind {
    fn from(operand: WrongOperand) -> FaultKind {
        misuse(Misuse::Operand(operand))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Absence {
    Exited,
    /// These two didn't happen in this order of blocks, but nothing rules them out.
    MayHaveExited,
    MayNotHaveStarted,
}

/// What keeps an access from being ordered after an asynchronous operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Missing {
    Commit(Queue),
    Wait(Queue),
    /// Its own thread has waited for it, but that wait isn't ordered before the access.
    Barrier(Queue),
    Phase,
    /// The other access is an mbarrier's initialisation.
    Initialisation,
    /// The other access is a use of the mbarrier that this one ends.
    LastUse,
    /// For these three the other access is an ordinary write, which is ordered before this one but for that.
    ProxyFence,
    MapRelease,
    MapAcquire,
    /// The other access went through another mapping of the same memory.
    AliasFence,
}

/// What the first thread of a deadlock waits for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Awaited {
    /// The phase lacks this many arrivals, and bytes, which are negative if too many have come.
    Mbarrier {
        target: Target,
        arrivals: u32,
        bytes: i32,
    },
    Cluster,
    /// One of the block's, with its counts of threads.
    Barrier {
        number: u32,
        expected: u32,
        arrived: u32,
    },
}

pub fn misuse(misuse: Misuse) -> FaultKind {
    FaultKind::Misuse(Box::new(misuse))
}
