//! Packages from npm, installed into the cache just as a lock file has them.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::packages::{self, Package};

const NODE: [Package; 2] = [
    Package { name: "nodejs", probe: &["node", "--version"] },
    Package { name: "npm", probe: &["npm", "--version"] },
];

/// The `node_modules` for the package in `source`.
pub fn install(source: &Path) -> Result<PathBuf> {
    packages::require(&NODE)?;
    let mut key = DefaultHasher::new();
    fs::read(source.join("package-lock.json"))?.hash(&mut key);
    let folder = crate::cache()?.join(format!("npm/{:016x}", key.finish()));
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    // Test processes may all get here at once.
    let lock = File::create(folder.join("lock"))?;
    lock.lock()?;
    if !folder.join("ready").exists() {
        for name in ["package.json", "package-lock.json"] {
            fs::copy(source.join(name), folder.join(name))?;
        }
        let options = ["--ignore-scripts", "--no-audit", "--no-fund", "--include=dev", "--loglevel=error"];
        crate::run(Command::new("npm").arg("ci").args(options).current_dir(&folder))?;
        File::create(folder.join("ready"))?;
    }
    Ok(folder.join("node_modules"))
}
