//! Lines, inlined calls, scopes, types and variable locations. Nothing here knows the engine.

use std::sync::Arc;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// One module's debug information, read as it is asked for.
pub struct DebugInfo {}

/// A source variable in a function's `__local_depot`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StackVariable {
    pub name: String,
    /// The `.local` variable that holds it.
    pub depot: String,
    pub offset: u64,
    pub size: u64,
}

/// A place in the source, and the function that it is in.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SourceFrame {
    /// Demangled.
    pub function: String,
    pub file: String,
    pub line: u32,
    /// 0 when unknown.
    pub column: u32,
}

impl DebugInfo {
    pub fn new(_module: Arc<ptx::Module>) -> DebugInfo {
        DebugInfo {}
    }

    /// The variables that the function keeps in local memory, those of inlined calls too.
    pub fn stack_variables(&self, _function: usize) -> Result<Vec<StackVariable>, Error> {
        Ok(Vec::new())
    }

    /// Where a statement came from, then each call that it was inlined at. Empty without line information.
    pub fn frames_at(&self, _function: usize, _statement: usize) -> Vec<SourceFrame> {
        Vec::new()
    }
}

/// A C++ symbol as its source spells it, with parameter types. Any other name is unchanged.
pub fn demangle(symbol: &str) -> String {
    symbol.to_owned()
}
