//! The program that the machine runs, whatever instruction set it came from.
//!
//! A front end makes [`Function`]s of operations on 32-bit slots, and gives them to a [`KernelBuilder`].
//! That runs the `passes` (block order, clean-up, rows) and makes `code`: one flat list of steps.
//! `semantics` has each operation's meaning in one lane, and `simd` compiles it for whole rows.

pub mod address;
pub mod asynchrony;
pub mod code;
mod function;
pub mod geometry;
mod kernel;
pub mod matrix;
pub mod operation;
mod options;
pub mod passes;
pub mod semantics;
pub mod simd;
pub mod tables;
pub mod teams;
pub mod texturing;

pub use address::{Address, Space};
pub use code::CodeAddress;
pub use function::*;
pub use geometry::{Dim3, LaneMask, ThreadId, WARP_SIZE};
pub use kernel::{Kernel, KernelBuilder, Source, Traits, Traps, new_program_id};
pub use options::{Checks, Mode, Native, Options, Revision};
pub use simd::Isa;
