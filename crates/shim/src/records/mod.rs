//! What the shim remembers of the objects that the program has made. Nothing here talks to the device.

pub mod advice;
pub mod captures;
pub mod code;
pub mod contexts;
pub mod graph_memory;
pub mod graphs;
pub mod host_watch;
pub mod operations;
pub mod plans;
pub mod pools;
pub mod routines;
pub mod streams;
pub mod tensors;
pub mod textures;
pub mod virtual_memory;
