//! OpenMP programs from GCC: their threads, regions and tasks through the OMPD library, and their mapped data.

mod callbacks;
mod client;
mod focus;
mod mapped;
mod maps;
mod runtime;
mod targets;
mod twins;

pub use maps::OpenMpMapping;
pub use runtime::{OpenMpIcv, OpenMpRegion, OpenMpTask, OpenMpThread, Worker};
pub use twins::host_code;
pub(crate) use twins::{give_twin, hide_runtime, is_declare_target, is_library, is_outlined};
