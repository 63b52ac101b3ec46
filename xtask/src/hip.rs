//! A HIP compiler: Debian's clang, the headers that Triton ships, and conda-forge's libraries.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::packages::{self, Package};

pub const PACKAGES: &[Package] = &[
    Package { name: "clang-22", probe: &["clang-22", "--version"] },
    Package { name: "lld-22", probe: &["ld.lld-22", "--version"] },
    Package { name: "clang-tools-22", probe: &["clang-offload-bundler-22", "--version"] },
];

/// That of the headers.
const VERSION: &str = "7.1.0";

#[derive(Debug)]
pub struct Hip {
    /// The runtime's headers, without those for half precision and cooperative groups.
    pub include: PathBuf,
    /// The device libraries, and a runtime that serves only to link with, as it lacks what it depends on.
    pub libraries: PathBuf,
}

impl Hip {
    pub fn install() -> Result<Hip> {
        packages::require(PACKAGES)?;
        let specs = ["hip-runtime-amd=6.3.3", "rocm-device-libs=6.4.3"];
        let libraries = crate::conda::without_dependencies("hip-6.3", &specs)?.join("lib");
        let mut python = Command::new(crate::python::install()?);
        let packages =
            crate::answer(python.args(["-c", "import sysconfig; print(sysconfig.get_path('platlib'))"]));
        let packages = PathBuf::from(packages.context("the tests' Python does not run")?.trim_end());
        Ok(Hip { include: packages.join("triton/backends/amd/include"), libraries })
    }

    /// For a target such as `gfx942`. A program that it links can start only under warpstep.
    pub fn hipcc(&self, target: &str) -> Command {
        let mut command = Command::new("clang++-22");
        command.args(["-x", "hip", "-Wno-unused-command-line-argument", &format!("--offload-arch={target}")]);
        let libraries = self.libraries.display();
        command.args([format!("--rocm-path={libraries}/.."), format!("--hip-version={VERSION}")]);
        command
            .arg(format!("--rocm-device-lib-path={libraries}/amdgcn/bitcode"))
            .arg("-isystem")
            .arg(&self.include);
        command.args([
            &format!("-L{libraries}"),
            "-lamdhip64",
            "-Wl,--allow-shlib-undefined",
            "-fuse-ld=lld",
        ]);
        command
    }
}
