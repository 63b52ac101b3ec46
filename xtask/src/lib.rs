//! The set-up that the project's tasks and its tests share.

pub mod conda;
pub mod dist;
pub mod downloads;
pub mod hip;
pub mod libraries;
pub mod listing;
pub mod npm;
pub mod packages;
pub mod python;
pub mod toolkit;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The root of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is a folder of the checkout")
}

/// Where downloaded tools are kept between checkouts.
pub fn cache() -> Result<PathBuf> {
    let base = std::env::var_os("XDG_CACHE_HOME").filter(|base| !base.is_empty()).map(PathBuf::from);
    let base = base.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    Ok(base.context("set HOME or XDG_CACHE_HOME to a folder that can hold the toolkit")?.join("warpstep"))
}

/// The cargo that is running us, in the checkout.
pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root());
    cargo
}

/// Runs a command that must succeed.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}

/// What a command prints, if it is installed and succeeds.
pub fn answer(command: &mut Command) -> Option<String> {
    let output = command.output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// How much the program and warpstep grew, from the line that the tests' `growth.h` prints.
pub fn growth_kib(line: &str) -> Option<[i64; 2]> {
    let (program, warpstep) = line.trim_end().split_once(", ")?;
    let last_number = |part: &str| part.rsplit(' ').next()?.parse().ok();
    Some([last_number(program)?, last_number(warpstep)?])
}
