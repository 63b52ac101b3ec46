//! The OpenCL host API: all of version 1.2, presented as 3.0. Section numbers are those of the 3.0 API.
//!
//! Each queue is a queue of the device, and each wait is a wait for one of its events, so the device
//! knows just the order that the program asked for. Only commands that depend on a user event wait here.

mod buffers;
mod building;
mod callbacks;
mod commands;
mod contexts;
mod device;
mod events;
mod export;
mod image_transfers;
mod images;
mod info;
mod kernels;
mod launches;
mod mapping;
mod memory;
mod missing;
mod objects;
mod pixels;
mod platform;
mod programs;
mod queues;
mod runtime;
mod samplers;
mod source_files;
mod status;
mod transfers;

pub use source_files::file_holding;
