//! The functions of the CUDA runtime and driver. Where the two agree, one definition has both names.

mod callbacks;
mod contexts;
mod copies;
mod devices;
mod entry_points;
mod events;
mod fills;
mod grants;
mod kernels;
mod launches;
mod linker;
mod memory;
mod missing;
mod modules;
mod peers;
mod pointers;
mod pools;
mod registration;
mod registry;
mod status;
mod streams;
mod textures;
mod virtual_memory;
mod visibility;

pub use callbacks::Callbacks;
pub use contexts::Context;
pub use copies::exchange_rows;
pub use events::Event;
pub use linker::Linker;
pub use pools::Pools;
pub use registry::Registry;
pub use streams::Stream;
pub use textures::Textures;
pub use virtual_memory::VirtualMemory;
pub use visibility::{Device, primary, primary_of, uuid};
