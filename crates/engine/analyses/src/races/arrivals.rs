//! What has been brought to a cluster's barrier and its mbarriers, and who has visited each of its blocks.

use ir::geometry::LANES;
use ir::{Address, LaneMask};
use rustc_hash::FxHashMap;

use crate::races::knowledge::Knowledge;
use crate::races::ordering::{Arrival, Event};

#[derive(Clone, Default)]
pub(super) struct Barrier {
    /// What the arrivals have released: all so far, and those up to the last phase's end.
    pub(super) gathered: Knowledge,
    pub(super) completed: Knowledge,
}

/// Some lanes' latest arrival at an mbarrier, or test of it.
#[derive(Clone, Copy)]
pub(super) struct LastUse {
    pub(super) block: u64,
    pub(super) warp: usize,
    pub(super) lanes: LaneMask,
    pub(super) time: u32,
    pub(super) site: u32,
}

#[derive(Clone, Default)]
pub(super) struct Mbarrier {
    pub(super) barrier: Barrier,
    /// Those of its own block in this phase. What they did themselves is not yet in `gathered`.
    pub(super) arrivals: Vec<Arrival>,
    /// For each warp of its block, a time before which all that it did is in `completed`.
    pub(super) warp_times: [u32; LANES],
    /// The same for the whole block.
    pub(super) floor: u32,
    /// For each warp of its block, the lanes and the time of its latest arrival that released anything.
    pub(super) released: [(LaneMask, u32); LANES],
    /// Knowledge of this key counts its phases once a copy `is_tied` to one, whatever it was initialised to in between.
    pub(super) key: u64,
    pub(super) is_tied: bool,
    pub(super) phases: u32,
    /// How many of them some thread has waited for.
    pub(super) awaited: u32,
    /// With its site.
    pub(super) initialised: Option<(Event, u32)>,
    /// One for each warp that has used it since.
    pub(super) uses: Vec<LastUse>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Errand {
    Access,
    Atomic,
    Signal,
}

/// A thread's latest errand of one kind in another block.
#[derive(Clone)]
pub(super) struct Visit {
    pub(super) time: u32,
    /// The phase of the cluster's barrier at which the thread arrives next.
    pub(super) phase: u32,
    pub(super) site: u32,
    pub(super) address: Address,
    /// For a signal, how many phases its mbarrier had been through.
    pub(super) mbarrier_phases: u32,
}

/// Those of a whole cluster.
#[derive(Clone, Default)]
pub struct Phases {
    pub(super) cluster: Barrier,
    /// By their block's rank and their address.
    pub(super) mbarriers: FxHashMap<(usize, Address), Mbarrier>,
    /// The lowest and the highest of those addresses in each shared variable, by its slot.
    pub(super) spans: FxHashMap<usize, (Address, Address)>,
    /// By the rank of the block visited, then the visitor's block and thread.
    pub(super) visits: FxHashMap<(usize, u64, usize, Errand), Visit>,
    /// By rank, the variables that a block has polled since another made an atomic on them, as `Objects` has them.
    pub(super) polled: FxHashMap<usize, u32>,
    /// By rank, a bit for each block that one has stored to since it last released for the whole cluster.
    pub(super) stored_to: FxHashMap<usize, u32>,
}
