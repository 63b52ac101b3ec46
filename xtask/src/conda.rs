//! Releases of libgomp that Debian doesn't have, from conda-forge.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

/// Any of these can install a package.
const CLIENTS: [&str; 3] = ["micromamba", "mamba", "conda"];

/// The library's file, in the cache.
pub fn libgomp(version: &str) -> Result<PathBuf> {
    let folder = crate::cache()?.join("libgomp");
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    // Test processes may all get here at once, and the clients share one index.
    let lock = File::create(folder.join("lock"))?;
    lock.lock()?;
    let (prefix, ready) = (folder.join(version), folder.join(format!("{version}.ready")));
    if !ready.exists() {
        let client =
            CLIENTS.iter().find(|client| crate::answer(Command::new(client).arg("--version")).is_some());
        let client =
            client.context("install micromamba, mamba or conda, to get other releases of libgomp")?;
        // What an interrupted run has left would be refused as a prefix.
        let _ = fs::remove_dir_all(&prefix);
        let options =
            ["create", "--quiet", "--yes", "--no-deps", "--override-channels", "--channel", "conda-forge"];
        crate::run(
            Command::new(client).args(options).arg("--prefix").arg(&prefix).arg(format!("libgomp={version}")),
        )?;
        File::create(ready)?;
    }
    Ok(prefix.join("lib/libgomp.so.1.0.0"))
}
