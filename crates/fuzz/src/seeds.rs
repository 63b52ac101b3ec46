//! Seeds come from the project's own tests and examples, through the real compiler.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use xtask::toolkit::Toolkit;

pub fn test_file(name: &str) -> PathBuf {
    xtask::root().join("crates/warpstep/tests").join(name)
}

/// What nvcc makes of a test's source. `flags` are divided by spaces.
pub fn nvcc(source: &str, flags: &str) -> Result<Vec<u8>> {
    let output = tempfile::NamedTempFile::new()?;
    let mut nvcc = Toolkit::find_or_install()?.nvcc();
    xtask::run(nvcc.arg(test_file(source)).args(flags.split(' ')).args(["-w", "-o"]).arg(output.path()))?;
    Ok(fs::read(output.path())?)
}
