//! The groups of options that several commands share.

mod checks;
mod device;
pub mod launches;
mod opencl;
pub mod source_map;
pub mod timeout;

pub use checks::CheckOptions;
pub use device::{ArchOption, CountOption, DeviceOptions, parse_architecture, parse_count, parse_size};
pub use source_map::SourceMap;
