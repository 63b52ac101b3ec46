//! Puts the simulated GPU together: the front ends, the machine, its analyses and its JIT.
//! It does no I/O and knows no host API.
//!
//! The parts are the crates in this folder. This one chooses a launch's observer and executor, gives the
//! machine's threads their registers' names, and has the one list of what other crates may use.

mod grid;
mod kernel;
mod lanes;
mod plugins;
mod program;
mod views;

pub use analyses::{Covered, Side, TouchClass, Touched, Trace, Witness};
pub use front_amd::{debug_info as code_object_debug_info, unsupported as unsupported_in};
pub use front_ptx::{LinkError, Parameter, debug_info, has_constructs, unsupported};
pub use grid::{Grid, Helpers, ThreadEdit, Writer};
pub use ir::Service;
pub use ir::address::GRANULE;
pub use ir::asynchrony::Queue;
pub use ir::tables::{ObjectKind, Unsupported};
pub use ir::teams::{Author, Model, TeamThread};
pub use ir::{
    Access, Address, Checks, CodeAddress, Dim3, Isa, LaneMask, Mode, Native, Options, Revision, Space,
    ThreadId, Traps, WARP_SIZE,
};
pub use ir::{Role as SignalRole, Scope as MemoryScope};
pub use kernel::Kernel;
pub use lanes::Lanes;
pub use machine::Standstill;
pub use machine::debug::invoke::{Call, CallError, Returned};
pub use machine::debug::trace::{Moment, Touch, Watched, Watches};
pub use machine::debug::view::ThreadState;
pub use machine::fault::{Fault, FaultKind, Output};
pub use machine::grid::{Arrival, BlockState, Diverged, Outcome, Scope, Workers};
pub use machine::hazard::{BadArrival, Hazard, Party, Race, RaceCause, Usage};
pub use machine::instructions::printf;
pub use machine::launch::{Launch, SharedArgument};
pub use machine::misuse::{Absence, Awaited, MapFlaw, Missing, Misuse, Target, WrongOperand};
pub use machine::warp::Held;
pub use memory::{
    Allowed, MAX_DEVICES, Memory, Miss, Object, Origin, OutOfMemory, PADDING, POISON, Part, Permissions,
    Pools, Problem, Restriction, Restrictions, Rule, SharedPages, TextureFault, TextureProblem, UnsetKind,
    UnsetSource, Viewer, WHOLE_PROCESS,
};
pub use program::Program;
pub use views::{ThreadView, WarpView, is_vector};

/// The device code in a host's file, for whichever target it has.
pub fn debug_info_in(file: &[u8]) -> Vec<debuginfo::DebugInfo> {
    let bundles = codeobject::bundles(file).unwrap_or_default();
    let objects = bundles.iter().filter_map(|bundle| {
        codeobject::CodeObject::parse(String::new(), bundle.contents(bundle.entries.first()?).to_vec()).ok()
    });
    objects
        .map(|object| code_object_debug_info(object.into()))
        .chain(front_ptx::debug_info_in(file))
        .collect()
}
