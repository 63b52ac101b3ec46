//! The AMD front end: loads code objects, and lowers a kernel's machine code and all that it calls to the IR.
//!
//! It executes nothing. A wave becomes one warp that always has all its lanes, and the execution mask is a value like
//! any other. A wave of 64 lanes has two halves: each vector register is two rows, and each instruction two steps.

mod allocator;
mod body;
mod counters;
mod description;
mod dispatch;
mod emitter;
mod graph;
mod image;
mod kernel;
mod lower;
mod program;
mod references;
mod registers;
mod roles;
mod vector;

pub use description::debug_info;
pub use dispatch::Dispatch;
pub use kernel::Kernel;
pub use program::{LoadError, Managed, Program, unsupported};
