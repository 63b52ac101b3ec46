//! The choice of the engine's vector instructions.

use anyhow::{Context, Result};
use engine::Isa;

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
