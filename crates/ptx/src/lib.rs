//! Fatbins, cubins and PTX text to a syntax tree. Nothing here executes code.

mod syntax;

pub use syntax::*;

/// Malformed PTX.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{module}:{line}: {message}")]
pub struct Error {
    pub module: String,
    pub line: u32,
    pub message: String,
}

impl Module {
    /// Parses a module's declarations. Function bodies wait until [`Module::body`] asks for them.
    pub fn parse(_name: &str, _text: &[u8]) -> Result<Module, Error> {
        todo!()
    }

    /// The body of `self.functions[function]`, or `None` for a declaration.
    pub fn body(&self, _function: usize) -> Result<Option<&Body>, Error> {
        todo!()
    }
}
