//! The region compiler. It knows processors only through the macro assembler.
//!
//! What is known at the start of each run of steps depends on all the jumps to it, so a region is compiled again
//! and again until that settles.

mod access;
mod banks;
mod branches;
mod collectives;
mod compute;
mod divergence;
mod divisors;
mod edges;
mod exits;
mod expansion;
mod floats;
mod formula;
mod guards;
mod guesses;
mod integers;
mod liveness;
mod loads;
mod locals;
mod locate;
mod matrices;
mod state;
mod stores;
mod sums;
mod translate;
mod uniforms;
mod values;
mod wides;

pub use liveness::{Liveness, Need};
pub use state::{Arrival, Job, may_start_region};
pub use translate::compile;
