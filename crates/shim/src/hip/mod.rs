//! HIP's runtime, on the core that CUDA's uses.
//!
//! Most of its functions are CUDA's under another name, and are rows in `aliases.rs`. The core asks
//! `Call::is_hip` where the two differ in a detail. The rest are defined here.

mod aliases;
mod devices;
mod launches;
mod memory;
mod missing;
mod status;
