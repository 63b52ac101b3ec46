//! The race check's shadows of a launch's global memory, and of a block's shared memory.

use ir::Kernel;
use machine::launch::Launch;
use machine::launched::Launched;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::races::cells::Layout;
use crate::races::deferred::SharedShadow;
use crate::races::pages::{Objects, RecentObjects};

/// How many numbers there are for sites inside calls. Further ones are known by their instruction alone.
pub const CALL_SITES: u32 = 1 << 16;

pub struct GlobalShadow {
    pub layout: Layout,
    pub objects: Objects,
}

/// What a launch has done through memory that has several mappings.
#[derive(Default)]
pub struct Aliases {
    /// The sites that have accessed each mapping, by its base.
    pub(super) uses: FxHashMap<u64, FxHashSet<u32>>,
    /// By block, the time of its last fence.
    pub(super) fences: FxHashMap<u64, u32>,
}

impl GlobalShadow {
    pub fn new(kernel: &Kernel, launch: &Launch) -> GlobalShadow {
        let sites =
            kernel.code.steps.len() as u32 + if kernel.code.functions.len() > 1 { CALL_SITES } else { 0 };
        GlobalShadow { layout: Layout::new(launch, sites), objects: Objects::new(kernel.options.native) }
    }
}

#[derive(Clone, Default)]
pub struct BlockShadow {
    /// By slot. Stamps of the blocks that used it before are simply ignored.
    pub shared: Vec<SharedShadow>,
    pub log: crate::races::deferred::ReadLog,
    pub objects: RecentObjects,
    pub(super) observed: crate::races::sightings::Sightings,
}

impl BlockShadow {
    pub fn start(&mut self, launched: &Launched) {
        if self.shared.is_empty() {
            self.shared = launched.shared.iter().map(|&(_, size)| SharedShadow::new(size as usize)).collect();
        }
        self.forget_shared();
        self.observed.clear();
    }

    /// Gives the variables the reads that machine code has noted.
    #[inline(always)]
    pub(super) fn catch_up(&mut self) {
        self.log.hand_over(&mut self.shared);
    }

    #[inline(always)]
    pub fn variable(&mut self, slot: usize) -> &mut SharedShadow {
        self.catch_up();
        &mut self.shared[slot]
    }

    pub fn forget_shared(&mut self) {
        self.log.clear();
        self.shared.iter_mut().for_each(SharedShadow::forget);
    }
}
