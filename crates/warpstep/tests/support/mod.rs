//! Builds the tests' programs with real compilers, and runs the binary under test.

mod build;
mod checked;
mod offload;
mod process;
mod python;
mod terminal;

pub use build::{compile, fixture, generated, hip, hipcc, nvcc, nvcc_12, toolkit, toolkit_12};
pub use checked::{Checked, check};
pub use offload::offloaded;
pub use process::{DEADLINE, Ran, Running, run, warpstep};
pub use python::{at_home, check_python, python};
pub use terminal::Terminal;
