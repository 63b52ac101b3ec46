//! Mistakes that hardware lets pass, which only the checks in `watch` find.

use std::sync::Arc;

use crate::{Access, Address, CodePoint, Object, ThreadId};

/// What to look for beyond bad accesses, and how.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Checks {
    pub races: bool,
    pub unset: bool,
    /// Barrier divergence and warp masks.
    pub sync: bool,
    /// Also two stores of one value, and any read of unset global or shared memory.
    pub strict: bool,
    pub nan: bool,
    pub coverage: bool,
    /// Runs blocks and warps in an order that this number decides.
    pub seed: Option<u64>,
}

impl Checks {
    pub const NONE: Checks = Checks {
        races: false,
        unset: false,
        sync: false,
        strict: false,
        nan: false,
        coverage: false,
        seed: None,
    };
    pub const USUAL: Checks = Checks { races: true, unset: true, sync: true, ..Checks::NONE };

    /// For `Launch::is_muted`. Machine code is compiled for whether there are any, so `sync` keeps that.
    pub(crate) fn muted(self, keep_footprint: bool) -> Checks {
        Checks { races: self.races && keep_footprint, sync: self.any(), nan: false, coverage: false, ..self }
    }

    pub(crate) fn any(&self) -> bool {
        self.races || self.unset || self.sync || self.nan || self.coverage
    }
}

/// Another thread that a fault involves, and where it was.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Party {
    pub thread: ThreadId,
    pub stack: Arc<[CodePoint]>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Hazard {
    Race(Box<Race>),
    /// The other access is asynchronous, and may still be in flight.
    Unawaited(Box<Race>, crate::Missing),
    Unset {
        usage: Usage,
        source: Arc<UnsetSource>,
    },
    /// `other` waits at another barrier instruction. Without one, `absent` has exited.
    BarrierDivergence {
        other: Option<Party>,
        absent: Option<ThreadId>,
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
    /// Both are atomic or volatile, but one's scope leaves the other out.
    pub scope_too_narrow: bool,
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

/// Where an unset value came from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnsetSource {
    /// The `Program::id` of the instruction that first read it.
    pub program: u64,
    pub stack: Arc<[CodePoint]>,
    pub kind: UnsetKind,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum UnsetKind {
    /// A local variable that is read by name has no object.
    Memory(Option<Object>),
    /// A variable in a register.
    Register,
    /// A shuffle read a lane that took no part.
    AbsentLane,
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

/// Neighbouring bytes of global memory that one instruction of a launch accessed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Touched {
    pub start: Address,
    pub len: u64,
    /// `Atomic` is a read-modify-write.
    pub access: Access,
    /// Atomic or volatile.
    pub strong: bool,
    /// A store that left the bytes as they were.
    pub silent: bool,
    pub stack: Arc<[CodePoint]>,
    /// Each `element` bytes belong to the thread `step` after the last, counting all the grid's threads.
    pub(crate) first_thread: u64,
    pub(crate) step: i64,
    pub(crate) element: u32,
    pub(crate) extents: [crate::Dim3; 2],
}

impl Touched {
    /// The thread that accessed this address of the range.
    pub fn thread_at(&self, address: Address) -> ThreadId {
        let elements = address.0.wrapping_sub(self.start.0) / u64::from(self.element);
        let [grid, block] = self.extents;
        let thread = self.first_thread.wrapping_add_signed(self.step.wrapping_mul(elements.cast_signed()));
        ThreadId {
            block: grid.point_at(thread / block.count()),
            thread: block.point_at(thread % block.count()),
        }
    }
}

/// How often one instruction ran, counting threads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Covered {
    pub at: CodePoint,
    pub count: u64,
    /// For a conditional branch, how many threads went each way.
    pub branch: Option<[u64; 2]>,
}
