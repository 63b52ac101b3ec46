//! Mistakes that hardware lets pass, which only observers find.

use std::sync::Arc;

use ir::{Access, Address, CodeAddress, ThreadId};
use memory::{Object, UnsetSource};

/// Another thread that a fault involves, and where it was.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Party {
    pub thread: ThreadId,
    pub stack: Arc<[CodeAddress]>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Hazard {
    Race(Box<Race>),
    /// An earlier step's fault, which could change nothing until this one. It is logged in this one's place.
    Earlier(Box<crate::fault::Fault>),
    /// The other access is asynchronous, and may still be in flight.
    Unawaited(Box<Race>, crate::misuse::Missing),
    Unset {
        usage: Usage,
        source: Arc<UnsetSource>,
    },
    /// `other` waits at another barrier instruction. Without one, `absent` has exited.
    BarrierDivergence {
        other: Option<Party>,
        absent: Option<ThreadId>,
    },
    /// With the other thread that it concerns.
    BadArrival(BadArrival, Option<Party>),
    /// The step reads a register of the `wgmma` that the other has started, which may not be over.
    EarlyResult(Party),
    /// The step reads a register that the other has started to load, with no wait for that between them.
    EarlyRegister(Party),
    /// A `wgmma` has no `wgmma.fence` before it, or none since the other wrote one of its registers.
    UnfencedProduct(Option<Party>),
    /// The other thread passes another address, stride or descriptor to an operation on matrices.
    OperandsDiffer {
        other: Party,
        is_descriptor: bool,
    },
    OutsideMask {
        mask: u32,
    },
    /// The thread's mask names `other`, which runs the collective with another mask.
    MasksDisagree {
        mask: u32,
        other_mask: u32,
        other: Party,
    },
    /// An operation on matrices has only these lanes, or a warpgroup has fewer than four warps.
    LanesMissing {
        present: u32,
        lacks_warps: bool,
    },
    /// Finite operands gave a NaN, or else an infinity.
    NotFinite {
        nan: bool,
    },
}

/// An arrival at a block's barrier that the PTX ISA leaves undefined.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BadArrival {
    /// The count is no multiple of a warp's threads.
    OddCount(u32),
    /// Those of the two arrivals.
    CountsDiffer([u32; 2]),
    /// One is a reduction, and the other isn't.
    Mixed,
    /// The warp has arrived before, and that phase may not be over.
    Twice,
    /// The other's phase, which is for this many threads, may not be over, and the warp had no part in it.
    Uncounted(u32),
    /// The two are in different turns of a loop.
    OtherIteration,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Race {
    pub access: Access,
    pub address: Address,
    pub size: u32,
    pub object: Option<Object>,
    /// The access that ran earlier.
    pub other: Party,
    pub other_access: Access,
    pub same_warp: bool,
    pub cause: Option<RaceCause>,
}

/// Why what looks as if it ordered two accesses doesn't.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RaceCause {
    /// Both are atomic, but one's scope leaves the other out.
    NarrowScope,
    /// One is volatile and the other strong too, but they pass data.
    VolatileData,
    /// The read goes through a cache that the write doesn't reach.
    Noncoherent,
    /// The barrier between them has no flag for this memory.
    BarrierFlags,
    /// Both hold one lock, but the other made no fence wide enough when it took it.
    UnfencedLock,
    /// Only the end of a copy that the other's thread started afterwards comes between them.
    BeforeCopy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Usage {
    Branch,
    Address,
    Print,
    /// A result of arithmetic on it goes to global memory.
    Store,
    /// A barrier's number or count, a warp mask, or a size to allocate.
    Control,
    /// Only with `Checks::strict`.
    Read,
}

impl Hazard {
    pub(crate) fn is_like(&self, other: &Hazard) -> bool {
        use Hazard::*;
        match (self, other) {
            (Race(a), Race(b)) | (Unawaited(a, _), Unawaited(b, _)) => {
                let name =
                    |race: &self::Race| race.object.as_ref().map(|o| (o.name.clone(), o.allocated.clone()));
                a.other.stack == b.other.stack && name(a) == name(b)
            }
            (Unset { usage: a, source: x }, Unset { usage: b, source: y }) => {
                a == b && (x.program, &x.stack) == (y.program, &y.stack)
            }
            (BarrierDivergence { other: a, .. }, BarrierDivergence { other: b, .. }) => {
                a.as_ref().map(|party| &party.stack) == b.as_ref().map(|party| &party.stack)
            }
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}
