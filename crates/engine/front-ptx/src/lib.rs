//! The PTX front end: links modules, and lowers a kernel and all that it calls to the IR.
//!
//! It executes nothing. What is known of one compiler's code leaves here as attributes of the IR.

mod caller;
mod description;
mod kernel;

mod lower;
mod members;
mod offload;
mod program;

pub use description::{debug_info, debug_info_in};
pub use kernel::{Kernel, unsupported};
pub use lower::Parameter;
pub use offload::has_constructs;
pub use program::{LinkError, Managed, Program};
