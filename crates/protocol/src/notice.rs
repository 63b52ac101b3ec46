//! What a process tells a debugger of its host code.
//!
//! Each notice has a connection of its own, so that a signal handler or a forked child can send one.
//! The thread then waits until the debugger hangs up.

/// The environment variable that names the debugger's abstract socket. Without it nothing is sent.
pub const NOTICE_VARIABLE: &str = "WARPSTEP_DEBUGGER";

/// Set under the debugger: kernels that the program compiles should describe their variables.
pub const DEBUG_INFO_VARIABLE: &str = "WARPSTEP_DEBUG_INFO";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Notice {
    /// The process has mapped code that has yet to run.
    Loaded,
    /// A signal is about to end it.
    Crashing { uses_device: bool },
}

impl Notice {
    pub fn to_byte(self) -> u8 {
        match self {
            Notice::Loaded => 0,
            Notice::Crashing { uses_device } => 1 + u8::from(uses_device),
        }
    }

    pub fn from_byte(byte: u8) -> Notice {
        if byte == 0 { Notice::Loaded } else { Notice::Crashing { uses_device: byte == 2 } }
    }
}
