//! The functions of the CUDA runtime and driver. Where the two agree, one definition has both names.

mod callbacks;
mod contexts;
mod copies;
mod devices;
mod entry_points;
mod events;
mod fills;
mod kernels;
mod launches;
mod linker;
mod memory;
mod missing;
mod modules;
mod pointers;
mod pools;
mod registration;
mod registry;
mod status;
mod streams;

pub use callbacks::Callbacks;
pub use contexts::Context;
pub use copies::exchange_rows;
pub use events::Event;
pub use linker::Linker;
pub use pools::Pools;
pub use registry::Registry;
pub use streams::Stream;
