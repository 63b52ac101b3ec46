//! The simulated GPU: warps, blocks, barriers, scheduling and history. It runs an [`ir::Kernel`].
//!
//! A [`grid::Grid`] spreads blocks over the cores. `turns` gives a `block`'s warps their turns, and
//! `interpret` runs one warp's steps, with the rarer ones in `instructions`. `debug` is what a debugger sees
//! and does.
//!
//! Two traits let other crates join in. An [`Observer`] watches a block run, and an [`Executor`] runs some
//! of its steps faster. The interpreter is compiled for each pair, so a launch that nothing observes
//! pays nothing for the hooks.

pub mod access;
pub mod barrier;
mod blame;
pub mod block;
pub mod cluster;
mod cluster_turns;
pub mod debug;
mod executor;
pub mod fault;
pub mod grid;
pub mod hazard;
pub mod instructions;
mod interpret;
pub mod last_word;
pub mod launch;
pub mod launched;
pub mod linear;
mod mailbox;
pub mod mbarrier;
pub mod misuse;
mod observer;
pub mod patterns;
mod plugins;
mod progress;
mod regular;
mod reporting;
mod restricted;
pub mod runner;
mod shared_bytes;
pub mod spin;
pub mod teams;
pub mod turns;
mod unaligned;
pub mod warp;
pub mod window;

pub use block::Verdicts;
pub use executor::{Executor, Interpreter};
pub use observer::{Observer, ObserverSlot, TexelRead, Unobserved};
pub use plugins::{Bare, Plugins};
pub use progress::Standstill;
pub use window::Interest;
