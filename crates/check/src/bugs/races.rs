//! Races between the threads of a launch, whose rule is with the engine's check.

use std::slice;

use engine::{Party, RaceCause};

use super::target::Target;
use super::{Bug, Evidence};
use crate::vocabulary::Rival;
use crate::{AccessKind, Kind, MemoryAccess, ObjectClass, Vocabulary};

/// Two accesses to the same bytes. The other ran earlier.
pub struct Conflict {
    pub access: MemoryAccess,
    pub other_access: AccessKind,
    pub target: Target,
}

impl Conflict {
    /// Such as "read of 4 bytes in the 64-byte shared variable `tile`".
    pub(super) fn own_side(&self, words: &Vocabulary) -> String {
        match &self.target.object {
            Some(object) => format!("{} in {}", self.access, words.object(object)),
            None => self.access.to_string(),
        }
    }

    pub(super) fn evidence<'a>(&'a self, others: &'a [Party]) -> Evidence<'a> {
        let (access, other_access) = (Some(self.access), Some(self.other_access));
        Evidence { access, other_access, others, ..Evidence::of(&self.target) }
    }
}

pub struct ThreadRace<'a> {
    pub conflict: Conflict,
    pub other: &'a Party,
    pub within: Within,
    pub reason: Option<Reason>,
}

/// The smallest group that has both threads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Within {
    Thread,
    Warp,
    Block,
    Cluster,
    Grid,
}

/// Why the usual remedy is not the one.
#[derive(Clone, Copy)]
pub enum Reason {
    TextureFetch,
    AsynchronousCopy,
    AsynchronousProduct,
    Cause(RaceCause),
}

impl ThreadRace<'_> {
    fn rival<'w>(&self, words: &'w Vocabulary) -> &'w Rival {
        match self.within {
            Within::Thread | Within::Warp => &words.rivals.in_warp,
            Within::Block => &words.rivals.in_block,
            Within::Cluster | Within::Grid => &words.rivals.in_grid,
        }
    }
}

impl Bug for ThreadRace<'_> {
    fn kind(&self) -> Kind {
        Kind::Race
    }

    fn message(&self, words: &Vocabulary) -> String {
        let (own, other) = (self.conflict.own_side(words), self.conflict.other_access.with_article());
        if self.within == Within::Thread {
            return format!("{own} may miss {other} that the same {} made before it", words.thread);
        }
        let cluster = if self.within == Within::Cluster { " of its cluster" } else { "" };
        format!("{own} races with {other} by {}{cluster}", self.rival(words).who)
    }

    fn help(&self, words: &Vocabulary) -> Option<String> {
        const AWAIT: &str = "is asynchronous: start it after a barrier or mbarrier wait that follows the other \
                             access, or make that access wait for it";
        Some(match self.reason {
            Some(Reason::TextureFetch) => {
                "a fetch can't see its own launch's writes, even after a barrier: write to a second buffer"
                    .into()
            }
            Some(Reason::AsynchronousCopy) => format!("the copy {AWAIT}"),
            Some(Reason::AsynchronousProduct) => format!("the wgmma {AWAIT}"),
            Some(Reason::Cause(RaceCause::NarrowScope)) => "give both atomics a scope that covers the device".into(),
            Some(Reason::Cause(RaceCause::VolatileData)) if self.within == Within::Grid => {
                "`volatile` orders nothing: put a fence between the write and the flag that announces it, or use atomics".into()
            }
            Some(Reason::Cause(RaceCause::VolatileData)) => format!("`volatile` orders nothing; {}", self.rival(words).remedy),
            Some(Reason::Cause(RaceCause::Noncoherent)) => {
                "a read-only load (`__ldg`, or a `const __restrict__` pointer) may miss its own launch's writes, even \
                 after a barrier: use a plain load".into()
            }
            Some(Reason::Cause(RaceCause::BarrierFlags)) => {
                let is_local = matches!(self.conflict.target.class(), Some(ObjectClass::Shared | ObjectClass::DynamicShared));
                let flag = if is_local { "CLK_LOCAL_MEM_FENCE" } else { "CLK_GLOBAL_MEM_FENCE" };
                format!("the barrier between the two doesn't order this memory: add {flag} to its flags")
            }
            Some(Reason::Cause(RaceCause::BeforeCopy)) => {
                "waiting for a copy orders only the copy's own accesses: make the other thread arrive at the mbarrier \
                 after its access".into()
            }
            Some(Reason::Cause(RaceCause::UnfencedLock)) => {
                "both hold one lock, but only one makes a fence after taking it that reaches the other: give both that fence".into()
            }
            None if self.within == Within::Cluster => {
                "synchronise the cluster between the two, or make both atomic".into()
            }
            None => self.rival(words).remedy.into(),
        })
    }

    fn evidence(&self) -> Evidence<'_> {
        self.conflict.evidence(slice::from_ref(self.other))
    }
}
