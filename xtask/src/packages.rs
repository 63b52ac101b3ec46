//! System packages: installed with apt where that is possible, and otherwise named to the user.

use std::io::IsTerminal;
use std::process::Command;

use anyhow::{Context, Result, bail};

#[derive(Debug, Clone, Copy)]
pub struct Package {
    /// Debian's name for it.
    pub name: &'static str,
    /// A command that succeeds only if it is installed, on any distribution.
    pub probe: &'static [&'static str],
}

/// OpenCL's headers and loader.
pub const OPENCL: Package = Package {
    name: "ocl-icd-opencl-dev",
    probe: &["sh", "-c", "g++ -print-file-name=libOpenCL.so | grep -q /"],
};

pub fn require(packages: &[Package]) -> Result<()> {
    let missing: Vec<&str> = packages.iter().filter(|p| !succeeds(p.probe)).map(|p| p.name).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let advice = format!(
        "install these and retry: `sudo apt-get install {}` on Debian 12, or their equivalents",
        missing.join(" ")
    );
    if !succeeds(&["apt-get", "--version"]) {
        bail!(advice);
    }
    eprintln!("Installing {} with apt-get.", missing.join(", "));
    crate::run(apt_get().arg("update"))
        .and_then(|()| {
            crate::run(apt_get().args(["install", "--yes", "--no-install-recommends"]).args(&missing))
        })
        .context(advice)
}

fn succeeds(words: &[&str]) -> bool {
    crate::answer(Command::new(words[0]).args(&words[1..])).is_some()
}

fn apt_get() -> Command {
    let mut command = Command::new("env");
    if crate::answer(Command::new("id").arg("-u")).is_none_or(|user| user.trim() != "0") {
        command.arg("sudo");
        if !std::io::stdin().is_terminal() {
            command.arg("--non-interactive");
        }
    }
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
    command
}
