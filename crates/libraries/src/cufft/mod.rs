//! cuFFT.

mod execution;
mod fourier;
mod plans;
mod shapes;
mod spread;

use crate::errors::{Error, Library, Result, Status, is_about_the_library};

const INVALID_PLAN: Status = (1, "CUFFT_INVALID_PLAN");
const INVALID_TYPE: Status = (3, "CUFFT_INVALID_TYPE");
const INVALID_VALUE: Status = (4, "CUFFT_INVALID_VALUE");
const INVALID_SIZE: Status = (8, "CUFFT_INVALID_SIZE");
const INVALID_DEVICE: Status = (11, "CUFFT_INVALID_DEVICE");
const NO_WORKSPACE: Status = (13, "CUFFT_NO_WORKSPACE");
const NOT_SUPPORTED: Status = (16, "CUFFT_NOT_SUPPORTED");

pub static CUFFT: Library = Library {
    prefix: "cufft",
    bad_handle: INVALID_PLAN,
    out_of_memory: (2, "CUFFT_ALLOC_FAILED"),
    invalid: INVALID_VALUE,
    execution_failed: (6, "CUFFT_EXEC_FAILED"),
    not_supported: NOT_SUPPORTED,
    // cuFFTDx's queries are answered from a database in the library.
    is_host_only: |name| {
        is_about_the_library(name) || name.starts_with("cufftDescription") || name.starts_with("cufftDevice")
    },
};

/// The call fails with `status` unless the rule `holds`.
fn demand(holds: bool, status: Status, fault: &str) -> Result {
    if holds { Ok(()) } else { Err(Error::Other(status, fault.to_owned())) }
}
