//! The messages between the shim and the device, and the channel that carries them.

/// The environment variable that names the device's abstract Unix socket, without the leading NUL.
pub const SOCKET_VARIABLE: &str = "WARPSTEP_SOCKET";
