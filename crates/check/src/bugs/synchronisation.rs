//! Barriers, warp collectives and waits that can't end.

use std::slice;

use engine::{BadArrival, Party, ThreadId};

use super::{Bug, Evidence};
use crate::{Kind, Vocabulary};

pub enum BarrierDivergence<'a> {
    /// The other thread waits at another barrier.
    Apart(&'a Party),
    /// The thread ends while the other waits.
    Ends(&'a Party),
    /// The thread waits for one that has ended.
    Outlives(Option<ThreadId>),
}

impl Bug for BarrierDivergence<'_> {
    fn kind(&self) -> Kind {
        Kind::BarrierDivergence
    }

    fn message(&self, Vocabulary { thread, threads, block, .. }: &Vocabulary) -> String {
        match self {
            Self::Apart(_) => format!("{threads} of one {block} wait at different barriers"),
            Self::Ends(_) => format!("this {thread} ends while others of its {block} wait at a barrier"),
            Self::Outlives(_) => format!("a {thread} of the {block} has ended without reaching this barrier"),
        }
    }

    fn help(&self, Vocabulary { thread, block, .. }: &Vocabulary) -> Option<String> {
        Some(format!("make every {thread} of the {block} reach the same barrier"))
    }

    fn evidence(&self) -> Evidence<'_> {
        match *self {
            Self::Apart(other) | Self::Ends(other) => {
                Evidence { others: slice::from_ref(other), ..Evidence::default() }
            }
            Self::Outlives(ended) => Evidence { ended, ..Evidence::default() },
        }
    }
}

pub struct WrongArrival<'a> {
    pub arrival: BadArrival,
    pub other: Option<&'a Party>,
}

impl Bug for WrongArrival<'_> {
    fn kind(&self) -> Kind {
        Kind::BarrierDivergence
    }

    fn message(&self, Vocabulary { threads, block, .. }: &Vocabulary) -> String {
        match self.arrival {
            BadArrival::OddCount(count) => format!("this barrier's count, {count}, is no multiple of 32"),
            BadArrival::CountsDiffer([own, other]) => {
                format!(
                    "this barrier is for {own} {threads}, but others have come to it with a count of {other}"
                )
            }
            BadArrival::Mixed => format!("only some of the {threads} at this barrier make a reduction"),
            BadArrival::Twice => {
                "this warp arrives at a barrier again, though its last phase may not be over".into()
            }
            BadArrival::Uncounted(count) => {
                format!("this barrier is for {count} {threads}, but more may come at once")
            }
            BadArrival::OtherIteration => {
                format!("{threads} of one {block} meet at this barrier in different iterations of a loop")
            }
        }
    }

    fn help(&self, Vocabulary { thread, threads, block, .. }: &Vocabulary) -> Option<String> {
        Some(match self.arrival {
            BadArrival::OddCount(_) => "count 32 for each warp that takes part".to_owned(),
            BadArrival::CountsDiffer(_) | BadArrival::Uncounted(_) => {
                format!(
                    "count all the {threads} that use the barrier, or give each group a number of its own"
                )
            }
            BadArrival::Mixed => "give the reduction a barrier of its own".to_owned(),
            BadArrival::Twice => {
                "make the warp wait, here or at a second barrier, before it comes again".to_owned()
            }
            BadArrival::OtherIteration => {
                format!("make every {thread} of the {block} reach it in the same iterations")
            }
        })
    }

    fn evidence(&self) -> Evidence<'_> {
        Evidence { others: self.other.map_or(&[], slice::from_ref), ..Evidence::default() }
    }
}

/// A warp collective runs with other lanes than it names or needs.
pub enum WrongLanes<'a> {
    OutsideMask { mask: u32 },
    MasksDisagree { mask: u32, other_mask: u32, other: &'a Party },
    PartialWarp { present: u32 },
    PartialWarpgroup,
}

impl Bug for WrongLanes<'_> {
    fn kind(&self) -> Kind {
        Kind::WarpMask
    }

    fn message(&self, Vocabulary { thread, threads, .. }: &Vocabulary) -> String {
        match self {
            Self::OutsideMask { mask } => format!("the {thread}'s own lane is not in its mask, {mask:#010x}"),
            Self::MasksDisagree { mask, other_mask, .. } => {
                format!("the mask {mask:#010x} names a lane that passes another mask, {other_mask:#010x}")
            }
            Self::PartialWarp { present } => {
                format!("this matrix instruction needs all 32 lanes, and has only {present:#010x}")
            }
            Self::PartialWarpgroup => {
                format!("this matrix instruction needs a warpgroup of 128 {threads}, and has fewer")
            }
        }
    }

    fn help(&self, words: &Vocabulary) -> Option<String> {
        Some(match self {
            Self::OutsideMask { .. } => {
                "each lane that runs a warp collective must be in the mask that it passes".to_owned()
            }
            Self::MasksDisagree { .. } => "all the lanes in a mask must pass that same mask".to_owned(),
            Self::PartialWarp { .. } => {
                "launch whole warps, and let no lane return or branch away before it".to_owned()
            }
            Self::PartialWarpgroup => {
                format!("launch {} that have all four warps of each warpgroup that runs it", words.blocks)
            }
        })
    }

    fn evidence(&self) -> Evidence<'_> {
        let others = if let Self::MasksDisagree { other, .. } = *self { slice::from_ref(other) } else { &[] };
        Evidence { others, ..Evidence::default() }
    }
}

pub struct Deadlock<'a> {
    pub wait: Wait,
    pub others: &'a [Party],
}

pub enum Wait {
    Spin,
    InBlock,
    /// At a barrier with a count of threads.
    Counted {
        number: u32,
        expected: u32,
        arrived: u32,
    },
    InCluster,
}

impl Bug for Deadlock<'_> {
    fn kind(&self) -> Kind {
        Kind::Deadlock
    }

    fn message(&self, Vocabulary { thread, threads, block, .. }: &Vocabulary) -> String {
        match self.wait {
            Wait::Spin => format!("this loop waits for a change in memory that no {thread} is left to make"),
            Wait::InBlock | Wait::Counted { .. } => {
                format!("every live {thread} of the {block} waits for {threads} that cannot arrive")
            }
            Wait::InCluster => format!("the cluster's barrier waits for {threads} that cannot arrive"),
        }
    }

    fn help(&self, Vocabulary { threads, .. }: &Vocabulary) -> Option<String> {
        let Wait::Counted { number, expected, arrived } = self.wait else { return None };
        Some(format!(
            "barrier {number} is for {expected} {threads}, and {arrived} have come; those that exit don't count"
        ))
    }

    fn evidence(&self) -> Evidence<'_> {
        Evidence { others: self.others, ..Evidence::default() }
    }
}
