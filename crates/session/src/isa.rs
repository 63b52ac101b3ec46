//! The choice of the engine's vector instructions, and of when it compiles to machine code.

use std::ffi::OsStr;

use engine::{Isa, Native};

use crate::{Error, Result};

fn bad(variable: &'static str, value: &OsStr, expected: String) -> Error {
    Error::BadVariable { variable, value: value.display().to_string(), expected }
}

/// The best that this processor has, unless the environment names another.
pub fn chosen() -> Result<Isa> {
    const VARIABLE: &str = "WARPSTEP_ISA";
    let Some(wanted) = std::env::var_os(VARIABLE).filter(|wanted| !wanted.is_empty()) else {
        return Ok(Isa::best());
    };
    let found = Isa::available().into_iter().find(|isa| wanted == isa.name());
    found.ok_or_else(|| bad(VARIABLE, &wanted, format!("this processor has only: {}", available())))
}

pub fn available() -> String {
    Isa::available().into_iter().map(Isa::name).collect::<Vec<_>>().join(", ")
}

fn native() -> Result<Native> {
    const VARIABLE: &str = "WARPSTEP_NATIVE";
    let wanted = std::env::var_os(VARIABLE).unwrap_or_default();
    match wanted.to_str() {
        Some("" | "hot") => Ok(Native::WhenHot),
        Some("never") => Ok(Native::Never),
        Some("always") => Ok(Native::Always),
        _ => Err(bad(VARIABLE, &wanted, "must be one of: never, hot, always".to_owned())),
    }
}

/// With the choices that the environment makes.
pub fn engine_options(mode: engine::Mode, checks: engine::Checks) -> Result<engine::Options> {
    let (isa, native) = (chosen()?, native()?);
    Ok(engine::Options { revision: engine::Revision::Current, mode, isa, native, checks })
}
