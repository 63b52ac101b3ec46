//! Asynchronous copies, mbarriers and clusters. The rules are with the engine's checks.

use std::slice;

use engine::{Absence, Dim3, Missing, Party, Queue};

use super::races::Conflict;
use super::target::Target;
use super::{Bug, Evidence};
use crate::object::bytes;
use crate::{AccessKind, Kind, Vocabulary};

/// A race with an operation that may still be in flight.
pub struct Unawaited<'a> {
    pub conflict: Conflict,
    pub other: &'a Party,
    pub missing: Missing,
}

impl Unawaited<'_> {
    /// The operation's name, and how to commit it and wait for it.
    fn instructions(&self) -> [&'static str; 3] {
        let queue = match self.missing {
            Missing::Commit(queue) | Missing::Wait(queue) | Missing::Barrier(queue) => queue,
            _ => Queue::Transaction,
        };
        match queue {
            Queue::Copy | Queue::Transaction => [
                "an asynchronous copy",
                "cp.async.commit_group",
                "cp.async.wait_group (__pipeline_wait_prior)",
            ],
            Queue::Bulk if self.conflict.other_access == AccessKind::Read => {
                ["a bulk copy", "cp.async.bulk.commit_group", "cp.async.bulk.wait_group.read"]
            }
            Queue::Bulk => {
                ["a bulk copy", "cp.async.bulk.commit_group", "cp.async.bulk.wait_group, without .read"]
            }
            Queue::Matrix => ["a wgmma", "wgmma.commit_group", "wgmma.wait_group"],
        }
    }
}

impl Bug for Unawaited<'_> {
    fn kind(&self) -> Kind {
        Kind::Race
    }

    fn message(&self, words: &Vocabulary) -> String {
        let [name, ..] = self.instructions();
        let direction = if self.conflict.other_access == AccessKind::Read { "from" } else { "to" };
        let copy = format!("{name} {direction} there");
        let other = match self.missing {
            Missing::Commit(_) => format!("{copy} that has not been committed"),
            Missing::Wait(_) => format!("{copy} that has not been waited for"),
            Missing::Barrier(_) => format!("{copy} that only another {} has waited for", words.thread),
            Missing::Phase => format!("{copy} whose mbarrier phase has not been waited for"),
            Missing::Initialisation => "the mbarrier's initialisation".to_owned(),
            Missing::LastUse => "a use of the mbarrier there".to_owned(),
            Missing::ProxyFence => "an ordinary write that no proxy fence follows".to_owned(),
            Missing::MapRelease => "a change of the tensor map that no proxy fence releases".to_owned(),
            Missing::MapAcquire => "a change of the tensor map that no proxy fence acquires".to_owned(),
            Missing::AliasFence => "an access through another mapping that no proxy fence follows".to_owned(),
        };
        format!("{} races with {other}", self.conflict.own_side(words))
    }

    fn help(&self, Vocabulary { thread, blocks, .. }: &Vocabulary) -> Option<String> {
        let [_, commit, wait] = self.instructions();
        Some(match self.missing {
            Missing::Commit(_) => format!("commit it with {commit}, then wait with {wait}"),
            Missing::Wait(_) => {
                format!("its {thread} must first wait with {wait}, and leave only later groups pending")
            }
            Missing::Barrier(_) => format!("put a barrier between that {thread}'s wait and this access"),
            Missing::Phase => {
                "wait for that phase first: check its parity, and that it expects all the copy's bytes".into()
            }
            Missing::Initialisation => {
                format!("put a barrier after the initialisation: the cluster's, if other {blocks} use it")
            }
            Missing::LastUse => format!("put a barrier between every {thread}'s last use of the mbarrier and this"),
            Missing::ProxyFence => {
                "put fence.proxy.async for this memory between the write and the barrier before this access".into()
            }
            Missing::MapRelease => {
                "follow the change with fence.proxy.tensormap::generic.release, or use tensormap.cp_fenceproxy".into()
            }
            Missing::MapAcquire => "put fence.proxy.tensormap::generic.acquire on the map before this copy".into(),
            Missing::AliasFence => "put fence.proxy.alias between the two, or use one mapping for both".into(),
        })
    }

    fn evidence(&self) -> Evidence<'_> {
        self.conflict.evidence(slice::from_ref(self.other))
    }
}

/// A `wgmma`'s registers, or a load's, are used with nothing to order that with the instruction.
pub enum RegisterRace<'a> {
    EarlyResult(&'a Party),
    EarlyLoad(&'a Party),
    Unfenced(Option<&'a Party>),
}

impl Bug for RegisterRace<'_> {
    fn kind(&self) -> Kind {
        Kind::Race
    }

    fn message(&self, _: &Vocabulary) -> String {
        match self {
            Self::EarlyResult(_) => "read of an accumulator races with a wgmma that has not been waited for",
            Self::EarlyLoad(_) => {
                "read of a register races with the load that fills it, which has not been waited for"
            }
            Self::Unfenced(Some(_)) => {
                "this wgmma races with a write of its registers that no wgmma.fence follows"
            }
            Self::Unfenced(None) => "this is the warp's first wgmma, and no wgmma.fence comes before it",
        }
        .to_owned()
    }

    fn help(&self, _: &Vocabulary) -> Option<String> {
        Some(match self {
            Self::EarlyResult(_) => {
                "first use wgmma.commit_group, and a wgmma.wait_group that covers it".to_owned()
            }
            Self::EarlyLoad(_) => "put an s_waitcnt that covers the load before this instruction".to_owned(),
            Self::Unfenced(_) => {
                "put wgmma.fence between the last write of its registers and the wgmma".to_owned()
            }
        })
    }

    fn evidence(&self) -> Evidence<'_> {
        let other = match *self {
            Self::EarlyResult(other) | Self::EarlyLoad(other) => Some(other),
            Self::Unfenced(other) => other,
        };
        Evidence { others: other.map_or(&[], slice::from_ref), ..Evidence::default() }
    }
}

/// The threads of one operation on matrices disagree on where a matrix is.
pub struct OperandsDiffer<'a> {
    pub other: &'a Party,
    pub is_descriptor: bool,
}

impl Bug for OperandsDiffer<'_> {
    fn kind(&self) -> Kind {
        Kind::InvalidOperand
    }

    fn message(&self, Vocabulary { threads, .. }: &Vocabulary) -> String {
        match self.is_descriptor {
            true => format!("{threads} of one warpgroup pass different descriptors to this wgmma"),
            false => format!("{threads} of one warp pass different pointers or strides for this fragment"),
        }
    }

    fn help(&self, _: &Vocabulary) -> Option<String> {
        let group = if self.is_descriptor { "warpgroup" } else { "warp" };
        Some(format!("name the whole matrix, by values that are the same in all of the {group}"))
    }

    fn evidence(&self) -> Evidence<'_> {
        Evidence { others: slice::from_ref(self.other), ..Evidence::default() }
    }
}

/// A block exits while a copy may still use its shared memory.
pub struct CopyOutlivesBlock {
    pub target: Target,
    pub reads: bool,
}

impl Bug for CopyOutlivesBlock {
    fn kind(&self) -> Kind {
        Kind::UseAfterFree
    }

    fn message(&self, words: &Vocabulary) -> String {
        let (verb, position) = (if self.reads { "read" } else { "write" }, self.target.position(words));
        format!("this copy may still {verb} {position} after that {} has exited", words.block)
    }

    fn help(&self, Vocabulary { block, .. }: &Vocabulary) -> Option<String> {
        Some(format!(
            "before the {block} exits, wait for the copy's mbarrier, or with cp.async.bulk.wait_group.read"
        ))
    }

    fn evidence(&self) -> Evidence<'_> {
        Evidence::of(&self.target)
    }
}

pub struct MisalignedCopy {
    pub target: Target,
    pub alignment: u32,
}

impl Bug for MisalignedCopy {
    fn kind(&self) -> Kind {
        Kind::Misaligned
    }

    fn message(&self, words: &Vocabulary) -> String {
        let (alignment, position) = (self.alignment, self.target.position(words));
        format!("this copy needs an address that is aligned to {alignment} bytes, not {position}")
    }

    fn evidence(&self) -> Evidence<'_> {
        Evidence::of(&self.target)
    }
}

pub struct UnderalignedCopy {
    pub target: Target,
    pub alignment: u32,
    pub declared: u32,
}

impl Bug for UnderalignedCopy {
    fn kind(&self) -> Kind {
        Kind::Misaligned
    }

    fn message(&self, words: &Vocabulary) -> String {
        let (alignment, declared, position) = (self.alignment, self.declared, self.target.position(words));
        format!(
            "this copy needs an address that is aligned to {alignment} bytes, but {position} is declared with only {declared}"
        )
    }

    fn help(&self, _: &Vocabulary) -> Option<String> {
        Some(format!(
            "other variables may come before it and displace it: declare it with `alignas({})`",
            self.alignment
        ))
    }

    fn evidence(&self) -> Evidence<'_> {
        Evidence::of(&self.target)
    }
}

pub struct UnsetMbarrier(pub Target);

impl Bug for UnsetMbarrier {
    fn kind(&self) -> Kind {
        Kind::Uninitialized
    }

    fn message(&self, words: &Vocabulary) -> String {
        format!("the mbarrier at {} is not initialised", self.0.position(words))
    }

    fn help(&self, words: &Vocabulary) -> Option<String> {
        Some(format!("initialise it in one {}, then put a barrier before any other uses it", words.thread))
    }

    fn evidence(&self) -> Evidence<'_> {
        Evidence::of(&self.0)
    }
}

/// An access to the shared memory of a block of the cluster that may not be running.
pub struct AbsentBlock {
    pub target: Target,
    pub block: Dim3,
    pub absence: Absence,
}

impl Bug for AbsentBlock {
    fn kind(&self) -> Kind {
        if self.absence == Absence::MayNotHaveStarted { Kind::Race } else { Kind::UseAfterFree }
    }

    fn message(&self, words: &Vocabulary) -> String {
        let state = match self.absence {
            Absence::Exited => "has exited",
            Absence::MayHaveExited => "may have exited",
            Absence::MayNotHaveStarted => "may not have started",
        };
        format!("access to {} in {} {}, which {state}", self.target.position(words), words.block, self.block)
    }

    fn help(&self, words: &Vocabulary) -> Option<String> {
        Some(match self.absence {
            Absence::MayNotHaveStarted => "synchronise the cluster before the first access".to_owned(),
            _ => format!("synchronise the cluster after the last access, before any {} exits", words.block),
        })
    }

    fn evidence(&self) -> Evidence<'_> {
        Evidence::of(&self.target)
    }
}

/// A wait for an mbarrier's phase that can't complete.
pub struct StuckPhase<'a> {
    pub target: Target,
    /// How many it lacks of each. The bytes are negative if too many have come.
    pub arrivals: u32,
    pub bytes: i32,
    pub others: &'a [Party],
}

impl Bug for StuckPhase<'_> {
    fn kind(&self) -> Kind {
        Kind::Deadlock
    }

    fn message(&self, words: &Vocabulary) -> String {
        let arrivals = match self.arrivals {
            0 => None,
            1 => Some("lacks 1 arrival".to_owned()),
            count => Some(format!("lacks {count} arrivals")),
        };
        let amount = bytes(self.bytes.unsigned_abs().into());
        let copied = match self.bytes {
            0 => None,
            1.. => Some(format!("expects {amount} that no copy brings")),
            _ => Some(format!("has had {amount} more than it expects")),
        };
        let lacks: Vec<String> = arrivals.into_iter().chain(copied).collect();
        let lacks =
            if lacks.is_empty() { format!("has no {} left", words.threads) } else { lacks.join(" and ") };
        format!("this wait cannot end: the phase of the mbarrier at {} {lacks}", self.target.position(words))
    }

    fn help(&self, _: &Vocabulary) -> Option<String> {
        Some(
            "check the mbarrier's count, the bytes that it is told to expect, and the parity waited for"
                .into(),
        )
    }

    fn evidence(&self) -> Evidence<'_> {
        Evidence { others: self.others, ..Evidence::of(&self.target) }
    }
}
