//! OMPD, the interface for debuggers in chapter 5 of OpenMP 5.1, for a libgomp that knows nothing of it.
//!
//! It reads the target and allocates only through the debugger's callbacks, and never writes. The target's
//! memory may be corrupt, so every walk has a limit and no value from there can cause a panic.

// Without the prelude nothing allocates by accident.
#![no_std]
#![cfg_attr(not(test), deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used))]

// For a lock and the panic handler.
extern crate std;

pub mod abi;
mod device;
mod exports;
mod handles;
mod host;
mod icvs;
mod layout;
mod mappings;
mod region;
mod space;
mod task;
mod thread;
mod tool;

pub use exports::*;
pub use mappings::{Mapping, MappingTrees};

type Result<T> = core::result::Result<T, abi::Rc>;
