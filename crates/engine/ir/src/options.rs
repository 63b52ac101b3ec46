//! How a kernel is to be lowered and run.

use crate::Isa;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// The first fault ends the launch.
    Run,
    /// A bad access is recorded and skipped (a load gives 0); local arrays have bounds.
    Check,
    /// As `Check`, but a fault stops its warp before the instruction, and registers keep their names.
    Debug,
}

/// When steps are compiled to machine code, where the processor allows that. Results are the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Native {
    /// The reference: outside a debugger the checks also go lane by lane.
    Never,
    WhenHot,
    Always,
}

/// Which release's results kernels give. A recording is replayed with those that it was made with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Revision {
    /// No product is fused with a sum, each block's clock starts at 0, and blocks of the heap have no overhead.
    First,
    /// Unset memory holds zeros, and an object has no bounds inside it but OpenCL's.
    Second,
    Current,
}

#[derive(Debug, Clone, Copy)]
pub struct Options {
    pub revision: Revision,
    pub native: Native,
    pub mode: Mode,
    pub isa: Isa,
    pub checks: Checks,
}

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

    /// The same order of blocks and warps, with nothing looked for.
    pub fn none(self) -> Checks {
        Checks { seed: self.seed, ..Checks::NONE }
    }

    /// For `Launch::is_muted`. Machine code is compiled for whether there are any, so `sync` keeps that.
    pub fn muted(self, keep_footprint: bool) -> Checks {
        Checks { races: self.races && keep_footprint, sync: self.any(), nan: false, coverage: false, ..self }
    }

    pub fn any(&self) -> bool {
        self.races || self.unset || self.sync || self.nan || self.coverage
    }
}
