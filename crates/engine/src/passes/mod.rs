//! Transformations of a lowered function, in the order in which they run.

mod order;
mod rows;
mod simplify;

pub(crate) use order::order_blocks;
pub(crate) use rows::allocate_rows;
pub(crate) use simplify::simplify;
