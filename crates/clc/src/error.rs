//! Why a build fails.

/// Each variant holds the text for the build log.
#[derive(Debug, Clone)]
pub enum Error {
    /// An option is unknown or malformed.
    Options(String),
    /// The program is wrong.
    Program(String),
    /// There is no suitable clang, or nowhere to write. The user should see this even if the program hides
    /// the log.
    Unavailable(String),
}

impl Error {
    pub fn log(&self) -> &str {
        let (Error::Options(log) | Error::Program(log) | Error::Unavailable(log)) = self;
        log
    }
}
