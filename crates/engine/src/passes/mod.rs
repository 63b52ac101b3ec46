//! Transformations of a lowered function, in the order in which they run.

mod order;
mod provenance;
mod rows;
mod simplify;

pub(crate) use order::order_blocks;
pub(crate) use provenance::written_arguments;
pub(crate) use rows::allocate_rows;
pub(crate) use simplify::simplify;
