//! Transformations of a lowered function, in the order in which they run.

mod flow;
mod inline;
mod laps;
mod order;
mod probes;
mod provenance;
mod roles;
mod rows;
mod simplify;
mod sources;

pub use inline::inline_leaves;
pub use laps::count_laps;
pub use order::order_blocks;
pub use probes::add_probes;
pub use provenance::{PointerArguments, pointer_arguments, written_arguments};
pub use roles::mark_roles;
pub use rows::allocate_rows;
pub use simplify::simplify;
pub use sources::hoist_sources;
