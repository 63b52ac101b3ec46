//! Debug information, or the code that it describes, that can't be read.

use std::fmt::Display;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

impl Error {
    pub fn new(message: String) -> Error {
        Error(message)
    }

    pub(crate) fn malformed(problem: impl Display) -> Error {
        Error(format!("malformed DWARF: {problem}"))
    }
}

impl From<gimli::Error> for Error {
    fn from(error: gimli::Error) -> Error {
        Error::malformed(error)
    }
}
