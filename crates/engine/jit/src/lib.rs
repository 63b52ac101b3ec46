//! Compiles the hot parts of a kernel to machine code, as the machine's [`machine::Executor`].
//!
//! A region is compiled from one step, for one path of a warp. The path's lanes may part and meet inside it,
//! and it ends where they call, return or wait in some unusual way. The interpreter's state is the only lasting
//! state: a region reads it on entry, and every way out brings it up to date. So the interpreter can take over
//! at any step, and does for all that is rare. Faults and findings come from it alone.
//!
//! The gain comes from knowing shapes. Most integers are one number plus a fixed offset for each lane, so one
//! scalar operation and one bounds check serve the warp. A region is compiled for the shapes that its first
//! warp had, and guards test them on entry.
//!
//! `compiler` writes to the macro assembler in `masm`, which has a folder of back ends for each kind of
//! processor. Where there is none, every step is left to the interpreter.

#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "only a back end reads much of `masm`"))]

mod chain;
mod compiled;
mod compiler;
mod executor;
mod masm;
#[cfg(not(target_arch = "x86_64"))]
mod no_back_end;
mod passes;
mod region;
mod scratch;
mod session;
mod shape;
mod stubs;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(not(target_arch = "x86_64"))]
use no_back_end as back_end;
#[cfg(target_arch = "x86_64")]
use x86_64 as back_end;

pub use executor::Jit;
