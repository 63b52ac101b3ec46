//! The library that is preloaded into the user's program, and turns its GPU calls into messages.
//!
//! It exports the runtime's and the driver's functions, and patches any other copy of them to jump here.
//! It runs no kernels. A panic ends the process, so nothing unwinds into C. A process that calls no CUDA
//! function never connects to the device.

mod amd_gpu;
mod answers;
mod api;
mod architecture;
mod builds;
mod call;
mod call_site;
mod compilers;
mod debugged;
mod error_names;
mod errors;
mod ffi;
mod freeze;
mod hip;
#[cfg_attr(not(target_arch = "x86_64"), path = "host_accesses/unwatched.rs")]
mod host_accesses;
mod host_buffers;
mod images;
mod layouts;
mod lifetime;
mod loader;
mod nvml;
mod nvtx;
mod offload;
mod ompd;
mod opencl;
mod pages;
mod properties;
mod python;
mod records;
mod result_use;
mod runtimes;
mod state;
mod stdio;
mod test_runs;
mod thread;
