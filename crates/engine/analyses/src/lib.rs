//! The checks and counts that watch a kernel run, as the machine's observers.
//!
//! Each check opens with its rule and its blind spots. `state` gathers what they know
//! of a kernel, a launch and a block. `steps` sends each step to the checks that care about it, and
//! `hooks` does the same for the machine's other events.

mod barrier_sites;
mod barriers;
mod copy_alignment;
mod counted_barriers;
mod coverage;
mod footprint;
mod hooks;
mod laps;
mod matrix;
mod nan;
mod proof;
mod races;
mod regular;
mod report;
mod scripts;
mod sites;
mod slicing;
mod state;
mod steps;
mod stretches;
mod texels;
mod touch;
mod unset;
mod warpgroups;
mod waves;

pub use coverage::{Coverage, Covered};
pub use footprint::{Side, TouchClass, Touched, Trace, Witness};
pub use state::{BlockAnalyses, KernelAnalyses, LaunchAnalyses};
