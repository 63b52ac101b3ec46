//! OpenMP programs from GCC: their threads, regions and tasks through the OMPD library, and their mapped data.

mod callbacks;
mod client;
mod focus;
mod host_version;
mod mapped;
mod maps;
mod runtime;
mod targets;

pub use host_version::host_code;
pub(crate) use host_version::{attach_host_version, hide_runtime, is_declare_target, is_library};
pub use maps::OpenMpMapping;
pub use runtime::{OpenMp, OpenMpIcv, OpenMpRegion, OpenMpTask, OpenMpThread, Worker};
