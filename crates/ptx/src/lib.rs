//! Fatbins, cubins and PTX text to a syntax tree. Nothing here executes code.
//!
//! [`load`] takes PTX text out of whatever holds it, and [`Source::parse`] makes a [`Module`] of it.
//! Function bodies and debug sections are parsed when they are first asked for.

mod container;
mod debug_sections;
mod lexer;
mod module;
mod parser;
mod statics;
mod syntax;

pub use container::{
    Capability, KEPT_SECTIONS, LoadError, LoadProblem, MachineCode, Registers, Source, Unit, bundle, load,
    needs, registers, target, units,
};
pub use debug_sections::DebugSections;
pub use module::Module;
pub use syntax::*;

/// The most PTX text, in bytes, that one module or one container may hold.
pub const MAX_TEXT_BYTES: usize = 1 << 30;

/// Malformed PTX.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{module}:{line}: {message}")]
pub struct Error {
    pub module: String,
    pub line: u32,
    pub message: String,
}
