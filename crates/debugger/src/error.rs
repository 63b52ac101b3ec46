//! Why the debugger could not do what it was asked.

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The messages are in GDB's words where it has some.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("The program is not being run.")]
    NotRunning,
    #[error("Focus not set on any active CUDA kernel.")]
    NoFocus,
    #[error("No breakpoint number {0}.")]
    NoSuchBreakpoint(u32),
    #[error("No frame at level {0}.")]
    NoSuchFrame(usize),
    #[error("\"finish\" not meaningful in the outermost frame.")]
    OutermostFrame,
    #[error("{NO_LINES}")]
    NoLines,
    /// With what can't be done there.
    #[error(
        "The kernel has been run backwards, and can't {0} in its past.\nGo forwards to where it was first."
    )]
    InThePast(&'static str),
    #[error(transparent)]
    Expression(#[from] crate::ExpressionError),
    /// Anything that a client can only pass on, such as the host debugger's own words.
    #[error("{0}")]
    Other(String),
}

/// Said wherever lines are wanted from a program that has none.
pub const NO_LINES: &str = "The program has no line information. Build it with nvcc -G for lines and variables, or -lineinfo for lines.";

/// [`NO_LINES`] and [`crate::NO_VARIABLES`], or what says the same of a HIP program.
pub(crate) fn advice(is_hip: bool) -> (&'static str, &'static str) {
    match is_hip {
        true => (
            "The program has no line information. Build it with -g, and with -O0 to see every variable.",
            "Build the program with -g -O0 to see its variables.",
        ),
        false => (NO_LINES, crate::NO_VARIABLES),
    }
}

impl Error {
    pub(crate) fn no_lines(is_hip: bool) -> Error {
        if is_hip { Error::new(advice(true).0) } else { Error::NoLines }
    }

    pub(crate) fn new(message: impl Into<String>) -> Error {
        Error::Other(message.into())
    }
}

impl From<debuginfo::Error> for Error {
    fn from(error: debuginfo::Error) -> Error {
        Error::Other(error.to_string())
    }
}
