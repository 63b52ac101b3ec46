//! Graphs and stream capture.
//!
//! Graphs live in this library alone. A launch turns one into ordinary commands, in queues of its own that
//! events join, so the device runs and checks it as it does streams.

mod allocations;
mod building;
mod capture;
mod conditions;
mod dot;
mod executables;
mod host_ends;
mod kernels;
mod launch;
mod nodes;
mod plan;
mod structure;
mod transfers;
mod user_objects;

pub use self::allocations::{capture_allocation, capture_free};
pub use self::capture::{abandon_captures, append_launch, capture, capture_record, capture_wait};
