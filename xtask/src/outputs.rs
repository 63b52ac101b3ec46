//! Where the tasks put what they make, and how they tell of a target.

use std::path::PathBuf;

use anyhow::{Context, Result};

/// A folder in cargo's target folder, wherever the user has put that.
pub fn target_folder(name: &str) -> Result<PathBuf> {
    let xtask = std::env::current_exe()?;
    let folder = xtask.ancestors().nth(3).context("run this through `cargo xtask`")?.join(name);
    std::fs::create_dir_all(&folder)?;
    Ok(folder)
}

pub fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}
