//! NVIDIA's compiler: the one on `PATH` if it is CUDA 13, or else one from PyPI in the cache.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::packages::{self, Package};

const REQUIREMENT: &str = "cuda-toolkit[nvcc,cudart,nvrtc,cccl,nvjitlink,nvvm,crt]==13.5.*";

const HOST_COMPILER: Package = Package { name: "g++", probe: &["g++", "--version"] };
pub(crate) const PIP: Package =
    Package { name: "python3-pip", probe: &["python3", "-m", "pip", "--version"] };

#[derive(Debug)]
pub struct Toolkit {
    /// The folder that holds `bin` and `include`.
    pub root: PathBuf,
    /// What `nvcc --version` prints.
    pub version: String,
}

impl Toolkit {
    pub fn find_or_install() -> Result<Toolkit> {
        packages::require(&[HOST_COMPILER])?;
        if let Some(toolkit) = Toolkit::on_path() {
            return Ok(toolkit);
        }
        let root = install()?;
        Toolkit::at(&root)
            .with_context(|| format!("nvcc in {} does not run; delete it and retry", root.display()))
    }

    pub fn nvcc(&self) -> Command {
        let mut command = Command::new(self.root.join("bin/nvcc"));
        // The wheel's nvcc looks for its libraries where the system packages put them.
        command.arg("-L").arg(self.libraries());
        command
    }

    pub fn libraries(&self) -> PathBuf {
        Some(self.root.join("lib64"))
            .filter(|folder| folder.is_dir())
            .unwrap_or_else(|| self.root.join("lib"))
    }

    fn on_path() -> Option<Toolkit> {
        let path = std::env::var_os("PATH")?;
        let nvcc = std::env::split_paths(&path).find_map(|folder| folder.join("nvcc").canonicalize().ok())?;
        Toolkit::at(nvcc.parent()?.parent()?)
    }

    fn at(root: &Path) -> Option<Toolkit> {
        let version = crate::answer(Command::new(root.join("bin/nvcc")).arg("--version"))?;
        version.contains("release 13.").then(|| Toolkit { root: root.to_owned(), version })
    }
}

fn install() -> Result<PathBuf> {
    let folder = crate::cache()?.join("cuda");
    let (root, ready) = (folder.join("nvidia/cu13"), folder.join("ready"));
    if ready.exists() {
        return Ok(root);
    }
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    // Test processes may all get here at once.
    let lock = File::create(folder.with_extension("lock"))?;
    lock.lock()?;
    if !ready.exists() {
        packages::require(&[PIP])?;
        eprintln!("Installing nvcc from PyPI into {}. NVIDIA's licence governs its use.", folder.display());
        let pip = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--upgrade", "--target"];
        crate::run(Command::new("python3").args(pip).arg(&folder).arg(REQUIREMENT))?;
        // The wheel has no unversioned name, which `-cudart shared` needs.
        let unversioned = root.join("lib/libcudart.so");
        if !unversioned.exists() {
            std::os::unix::fs::symlink("libcudart.so.13", unversioned)?;
        }
        File::create(ready)?;
    }
    Ok(root)
}
