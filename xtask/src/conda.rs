//! What only conda-forge has. The client is py-rattler, from PyPI, so no conda need be installed.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::downloads::{installed, pip_install};

const CLIENT: &str = "py-rattler==0.30.0";

/// An environment in the cache, with these packages and what they depend on.
pub fn environment(name: &str, specs: &[&str]) -> Result<PathBuf> {
    install(name, &[], specs)
}

/// The same with these packages alone, for their headers and data.
pub fn without_dependencies(name: &str, specs: &[&str]) -> Result<PathBuf> {
    install(name, &["--alone"], specs)
}

fn install(name: &str, options: &[&str], specs: &[&str]) -> Result<PathBuf> {
    installed(name, |prefix| {
        let client = installed(&CLIENT.replace("==", "-"), |folder| pip_install(folder, &[CLIENT]))?;
        eprintln!("Installing {} from conda-forge into {}.", specs.join(", "), prefix.display());
        let mut python = Command::new("python3");
        python.env("PYTHONPATH", client).arg(crate::root().join("xtask/conda_install.py"));
        crate::run(python.arg(prefix).args(options).args(specs)).context("cannot install from conda-forge")
    })
}

/// The library's file, for a release that Debian doesn't have.
pub fn libgomp(version: &str) -> Result<PathBuf> {
    let prefix = environment(&format!("libgomp-{version}"), &[&format!("libgomp={version}")])?;
    Ok(prefix.join("lib/libgomp.so.1.0.0"))
}
