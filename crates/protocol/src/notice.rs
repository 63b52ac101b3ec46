//! What a process tells a debugger of its host code.
//!
//! Each notice has a connection of its own, so that a signal handler or a forked child can send one.
//! The thread then waits until the debugger hangs up.

/// The environment variable that names the debugger's abstract socket. Without it nothing is sent.
pub const NOTICE_VARIABLE: &str = "WARPSTEP_DEBUGGER";

/// Set under the debugger: kernels that the program compiles should describe their variables.
pub const DEBUG_INFO_VARIABLE: &str = "WARPSTEP_DEBUG_INFO";

/// Set if those kernels are checked, now or in a replay: to `usual` or `strict`.
pub const CHECKS_VARIABLE: &str = "WARPSTEP_CHECKS";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Notice {
    /// The process has mapped code that has yet to run.
    Loaded,
    /// A signal is about to end it.
    Crashing { uses_device: bool },
    /// Whether a `SIGSEGV` should be passed on without a stop, as it may be from a guard. Any other comes again.
    Guarding(bool),
}

impl Notice {
    pub fn to_byte(self) -> u8 {
        match self {
            Notice::Loaded => 0,
            Notice::Crashing { uses_device } => 1 + u8::from(uses_device),
            Notice::Guarding(is_guarding) => 3 + u8::from(is_guarding),
        }
    }

    pub fn from_byte(byte: u8) -> Notice {
        match byte {
            0 => Notice::Loaded,
            3 | 4 => Notice::Guarding(byte == 4),
            _ => Notice::Crashing { uses_device: byte == 2 },
        }
    }
}
