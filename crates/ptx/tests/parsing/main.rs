//! The parser on PTX that is written here. `crates/warpstep/tests/inspect` has real compilers' output.

mod debug_sections;
mod malformed;
mod syntax;

use warpstep_ptx::{Error, Module};

const HANDWRITTEN: &str = include_str!("handwritten.ptx");

/// Three lines.
const HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";

/// Parses the deferred parts too.
fn parse_all(text: impl AsRef<[u8]>) -> Result<Module, Error> {
    let module = Module::parse("test.ptx", text.as_ref())?;
    (0..module.functions.len()).try_for_each(|function| module.body(function).map(drop))?;
    module.debug_sections()?;
    Ok(module)
}

fn after_header(text: &str) -> Result<Module, Error> {
    parse_all(format!("{HEADER}{text}"))
}
