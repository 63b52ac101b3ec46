//! The functions of the CUDA runtime and driver. Where the two agree, one definition has both names.

mod advice;
pub mod callback_thread;
mod callbacks;
mod clusters;
mod contexts;
mod copies;
mod devices;
mod entry_points;
mod events;
mod fills;
mod grants;
mod graphs;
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
mod revisions;
mod routines;
mod status;
mod streams;
mod tensor_maps;
mod textures;
mod virtual_memory;
mod visibility;
mod words;

pub use copies::exchange_rows;
pub use linker::usable_library;
pub use missing::refuse_unknown;
