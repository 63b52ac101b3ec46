//! The choice of the engine's vector instructions, and of when it compiles to machine code.

use anyhow::{Context, Result, bail};
use engine::{Isa, Native};

const VARIABLE: &str = "WARPSTEP_ISA";

/// The best that this processor has, unless the environment names another.
pub fn chosen() -> Result<Isa> {
    let Some(wanted) = std::env::var_os(VARIABLE).filter(|wanted| !wanted.is_empty()) else {
        return Ok(Isa::best());
    };
    Isa::available().into_iter().find(|isa| wanted == isa.name()).with_context(|| {
        format!("{VARIABLE} is `{}`, but this processor has only: {}", wanted.display(), available())
    })
}

pub fn available() -> String {
    Isa::available().into_iter().map(Isa::name).collect::<Vec<_>>().join(", ")
}

pub fn native() -> Result<Native> {
    const VARIABLE: &str = "WARPSTEP_NATIVE";
    let wanted = std::env::var_os(VARIABLE).unwrap_or_default();
    Ok(match wanted.to_str() {
        Some("" | "hot") => Native::WhenHot,
        Some("never") => Native::Never,
        Some("always") => Native::Always,
        _ => bail!("{VARIABLE} is `{}`, but must be one of: never, hot, always", wanted.display()),
    })
}
