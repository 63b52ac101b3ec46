//! NVIDIA's compiler: the one on `PATH` if it is CUDA 13, or else one from PyPI in the cache.
//! The tests need older releases too.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::downloads::{installed, pip_install};
use crate::packages::{self, Package};

const REQUIREMENT: &str = "cuda-toolkit[nvcc,cudart,nvrtc,cccl,nvjitlink,nvvm,crt]==13.5.*";

const HOST_COMPILER: Package = Package { name: "g++", probe: &["g++", "--version"] };
/// CUDA 12.4 refuses a GCC after 13.
const HOST_COMPILER_FOR_12: Package = Package { name: "g++-12", probe: &["g++-12", "--version"] };
pub(crate) const PIP: Package =
    Package { name: "python3-pip", probe: &["python3", "-m", "pip", "--version"] };

#[derive(Debug)]
pub struct Toolkit {
    /// The folder that holds `bin`, and but for conda-forge's toolkit `include`.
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

    /// CUDA 12.4, whose default target is sm_52. PyPI has no nvcc before 13.
    pub fn cuda_12() -> Result<Toolkit> {
        packages::require(&[HOST_COMPILER, HOST_COMPILER_FOR_12])?;
        let specs = ["cuda-nvcc-impl=12.4.131", "cuda-cccl=12.4.127"];
        let root = crate::conda::environment("cuda-12.4", &specs)?;
        let version = crate::answer(Command::new(root.join("bin/nvcc")).arg("--version"))
            .with_context(|| format!("nvcc in {} does not run; delete it and retry", root.display()))?;
        Ok(Toolkit { root, version })
    }

    pub fn nvcc(&self) -> Command {
        let mut command = Command::new(self.root.join("bin/nvcc"));
        // The wheel's nvcc looks for its libraries where the system packages put them.
        command.arg("-L").arg(self.libraries());
        if self.version.contains("release 12.") {
            command.args(["-ccbin", HOST_COMPILER_FOR_12.name]);
        }
        command
    }

    pub fn libraries(&self) -> PathBuf {
        let mut folders = ["lib64", "targets/x86_64-linux/lib"].into_iter().map(|name| self.root.join(name));
        folders.find(|folder| folder.is_dir()).unwrap_or_else(|| self.root.join("lib"))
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
    let folder = installed("cuda", |folder| {
        eprintln!("Installing nvcc from PyPI into {}. NVIDIA's licence governs its use.", folder.display());
        pip_install(folder, &[REQUIREMENT])?;
        // The wheel has no unversioned name, which `-cudart shared` needs.
        let unversioned = folder.join("nvidia/cu13/lib/libcudart.so");
        if !unversioned.exists() {
            std::os::unix::fs::symlink("libcudart.so.13", unversioned)?;
        }
        Ok(())
    })?;
    Ok(folder.join("nvidia/cu13"))
}

/// The folder that holds `nvtx3`. The compiler's wheels lack it.
pub fn nvtx_headers() -> Result<PathBuf> {
    let folder = installed("nvtx", |folder| pip_install(folder, &["nvidia-nvtx==13.5.*"]))?;
    Ok(folder.join("nvidia/cu13/include"))
}

/// One release's headers and shared runtime, with no compiler.
#[derive(Debug)]
pub struct Runtime {
    /// As `CUDART_VERSION` gives it.
    pub version: u32,
    /// It lacks `crt/`, for which any toolkit's will do.
    pub include: PathBuf,
    pub library: PathBuf,
}

impl Runtime {
    /// Every release that warpstep supports. There was no 12.7.
    pub const VERSIONS: [u32; 16] = [
        11080, 12000, 12010, 12020, 12030, 12040, 12050, 12060, 12080, 12090, 13000, 13010, 13020, 13030,
        13040, 13050,
    ];

    /// From PyPI, into the cache.
    pub fn install(version: u32) -> Result<Runtime> {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        let (package, root, soname) = match major {
            11 => ("nvidia-cuda-runtime-cu11", "nvidia/cuda_runtime", "libcudart.so.11.0"),
            12 => ("nvidia-cuda-runtime-cu12", "nvidia/cuda_runtime", "libcudart.so.12"),
            _ => ("nvidia-cuda-runtime", "nvidia/cu13", "libcudart.so.13"),
        };
        let requirement = format!("{package}=={major}.{minor}.*");
        let root =
            installed(&format!("cudart-{major}.{minor}"), |folder| pip_install(folder, &[&requirement]))?
                .join(root);
        Ok(Runtime { version, include: root.join("include"), library: root.join("lib").join(soname) })
    }

    pub fn install_all() -> Result<Vec<Runtime>> {
        Runtime::VERSIONS.into_iter().map(Runtime::install).collect()
    }
}
