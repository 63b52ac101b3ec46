//! The messages between the shim and the device, and the channel that carries them.
//!
//! A client sends [`Message`]s in order. The device answers each with one [`Response`], except those for
//! which [`Request::is_answered`] is false. It never keeps an answer back: a request that must wait gets
//! [`Reply::Pending`] and is sent again, so one waiting thread holds up no other. Bulk data follows its
//! message as raw bytes. Nothing here names a type of CUDA's or OpenCL's.

mod amd;
mod architecture;
mod channel;
mod construct;
mod declaration;
mod guard;
mod handshake;
mod inventory;
mod maps;
mod notice;
mod operand;
mod placement;
mod range;
mod region;
mod reply;
mod request;
mod ring;
mod settings;
mod written;

pub use amd::AmdGpu;
pub use architecture::Architecture;
pub use channel::Channel;
pub use construct::{Construct, ItemAddress, MappedItem};
pub use declaration::{Allowed, Declaration};
pub use guard::{Guard, Guards, OPEN_MPI_VARIABLES};
pub use handshake::{Greeting, accept, connect};
pub use inventory::Inventory;
pub use maps::{Mapping, mappings};
pub use notice::{CHECKS_VARIABLE, DEBUG_INFO_VARIABLE, NOTICE_VARIABLE, Notice};
pub use operand::{Axis, Operand, Use};
pub use placement::*;
pub use range::*;
pub use region::{Extent, Region};
pub use reply::*;
pub use request::*;
pub use settings::Settings;
pub use written::{PageMap, WriteWatch};

/// Changes whenever the encoding or meaning of a message does.
pub const VERSION: u32 = 1;

/// The environment variable that names the device's abstract Unix socket, without the leading NUL.
pub const SOCKET_VARIABLE: &str = "WARPSTEP_SOCKET";

/// The bytes of each device's memory, unless the user says. Only what a program touches takes real memory.
pub const MEMORY_CAPACITY: u64 = 40 << 30;
pub const LARGEST_MEMORY: u64 = 1 << 40;

/// The environment variable with a path from which a debugger can load the OMPD library.
pub const OMPD_VARIABLE: &str = "WARPSTEP_OMPD";

/// The environment variable that names a socket, which answers with the path of the stand-ins for closed libraries.
pub const LIBRARIES_VARIABLE: &str = "WARPSTEP_LIBRARIES";

/// The status with which a client exits when warpstep itself has failed.
pub const FAILURE_STATUS: i32 = 125;
