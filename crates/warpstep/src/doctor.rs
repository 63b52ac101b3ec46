//! `warpstep doctor`: what this machine has for building and running GPU programs.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;

use session::isa;
use session::launcher::{Ending, ProcessTree};

use crate::failure;
use crate::installation::INSTALLATION;
use crate::report::{for_shell, printable};

struct Toolchain {
    name: &'static str,
    purpose: &'static str,
    /// Tried in order.
    programs: &'static [&'static str],
    /// Part of the line of `--version` that has the version.
    version_line: &'static str,
    how_to_get: &'static str,
}

const TOOLCHAINS: &[Toolchain] = &[
    Toolchain {
        name: "nvcc",
        purpose: "builds CUDA programs",
        programs: &["nvcc"],
        version_line: "release",
        how_to_get: "pip install 'cuda-toolkit[nvcc,cudart,cccl,nvvm,crt]==13.*', which needs no GPU or driver",
    },
    Toolchain {
        name: "g++",
        purpose: "nvcc's compiler for host code",
        programs: &["g++"],
        version_line: "g++",
        how_to_get: "apt-get install g++, or your system's equivalent",
    },
    Toolchain {
        name: "clang",
        purpose: "optional: compiles CUDA and OpenCL C to PTX",
        programs: &["clang-22", "clang"],
        version_line: "version",
        how_to_get: "apt-get install clang-22, or your system's equivalent",
    },
    Toolchain {
        name: "hipcc",
        purpose: "optional: builds HIP programs, given an `--offload-arch`",
        programs: &["hipcc", "/opt/rocm/bin/hipcc"],
        version_line: "HIP version",
        how_to_get: "ROCm 6 or later, whose `hip-dev` package needs no GPU or driver",
    },
    Toolchain {
        name: "gdb",
        purpose: "optional: lets the debugger stop in host code, as LLDB does too",
        programs: &["gdb"],
        version_line: "gdb",
        how_to_get: "apt-get install gdb, or your system's equivalent",
    },
    Toolchain {
        name: "gcc-nvptx",
        purpose: "optional: compiles OpenMP and OpenACC regions to PTX",
        programs: &[
            "x86_64-linux-gnu-accel-nvptx-none-gcc-15",
            "x86_64-linux-gnu-accel-nvptx-none-gcc-14",
            "x86_64-linux-gnu-accel-nvptx-none-gcc-13",
            "x86_64-linux-gnu-accel-nvptx-none-gcc-12",
        ],
        version_line: "gcc",
        how_to_get: "apt-get install gcc-12-offload-nvptx, or your system's equivalent",
    },
];

/// A missing toolchain is no failure, as programs may be built elsewhere. A broken launcher is.
pub fn doctor() -> Result<u8> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut lines = vec![
        format!("warpstep {}", env!("CARGO_PKG_VERSION")),
        format!("ok       engine: {cores} cores, using {} (of {})", isa::chosen()?.name(), isa::available()),
    ];
    let launched = try_launcher();
    lines.push(match &launched {
        Ok(()) => "ok       launcher: programs start with the CUDA and HIP libraries preloaded".to_owned(),
        Err(error) => format!("broken   launcher: {error:#}"),
    });
    lines.push(match crate::tools::folder() {
        Ok(folder) => {
            format!("ok       driver: programs get nvidia-smi and -lcuda from {}", folder.display())
        }
        Err(error) => format!("missing  driver: programs get no nvidia-smi and no -lcuda: {error:#}"),
    });
    lines.push(match clc::compiler() {
        Ok(clang) => format!("ok       OpenCL: kernels are compiled with {}", clang.display()),
        Err(error) => format!("missing  OpenCL: {}", error.log().trim_end()),
    });
    for toolchain in TOOLCHAINS {
        let Toolchain { name, purpose, how_to_get, .. } = toolchain;
        lines.extend(match toolchain.find() {
            Some((path, version)) => {
                let found = [format!("found    {name}: {version}"), format!("         {}", path.display())];
                found.into_iter().chain(path_advice(&path)).collect()
            }
            None => vec![format!("missing  {name}: {purpose}"), format!("         to get it: {how_to_get}")],
        });
    }
    lines.extend(offloading());
    let text: String = lines.iter().map(|line| printable(line) + "\n").collect();
    // A reader that has gone, such as `head`, wants no more.
    let _ = std::io::stdout().write_all(text.as_bytes());
    Ok(if launched.is_ok() { 0 } else { failure::STATUS })
}

/// pip puts nvcc where no shell looks.
fn path_advice(program: &Path) -> Option<String> {
    let (folder, path) = (program.parent()?, std::env::var_os("PATH").unwrap_or_default());
    let is_on_path = std::env::split_paths(&path).any(|it| it == folder);
    (!is_on_path).then(|| format!("         to use it: export PATH={}:$PATH", for_shell(folder.as_os_str())))
}

/// libgomp reaches the device through a plugin, and without one runs regions on the host.
fn offloading() -> [String; 2] {
    const FLAGS: &str = "-g -fopenmp -foffload=nvptx-none -fcf-protection=none -fno-stack-protector -no-pie";
    let mut ask = Command::new("gcc");
    let answer = ask.arg("-print-file-name=libgomp-plugin-nvptx.so.1").stdin(Stdio::null()).output();
    let path = answer.map(|it| PathBuf::from(String::from_utf8_lossy(&it.stdout).trim_end())).ok();
    match path.filter(|path| path.is_absolute()).and_then(|path| path.canonicalize().ok()) {
        Some(path) => [
            format!("found    libgomp's plugin: {}", path.display()),
            format!("         build with: gcc {FLAGS}"),
        ],
        None => [
            "missing  libgomp's plugin: optional: takes OpenMP and OpenACC regions to the device".to_owned(),
            "         to get it: apt-get install libgomp-plugin-nvptx1, or your system's equivalent"
                .to_owned(),
        ],
    }
}

/// Starts a shell as a program, and has it look for the shim among its own mappings.
fn try_launcher() -> Result<()> {
    let mut shell = Command::new("/bin/sh");
    shell.args([
        "-c",
        "while read -r m; do case $m in *memfd:warpstep-*) exit 0;; esac; done </proc/self/maps; exit 1",
    ]);
    let ending = ProcessTree::start(&INSTALLATION, shell, drop)?.wait()?;
    anyhow::ensure!(
        ending == Ending::Exited(0),
        "the loader cannot preload from /proc; check that it is mounted"
    );
    Ok(())
}

impl Toolchain {
    fn find(&self) -> Option<(PathBuf, String)> {
        let folders = search_path();
        let mut candidates =
            self.programs.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
        candidates.find_map(|path| Some((path.clone(), self.version_of(&path)?)))
    }

    fn version_of(&self, program: &Path) -> Option<String> {
        let output = Command::new(program).arg("--version").stdin(Stdio::null()).output().ok()?;
        let text = String::from_utf8_lossy(&output.stdout);
        text.lines().find(|line| line.contains(self.version_line)).map(str::to_owned)
    }
}

/// `PATH`, then the folders that CUDA's installers, pip and `cargo xtask` use without adding them to it.
fn search_path() -> Vec<PathBuf> {
    const IN_WHEEL: &str = "nvidia/cu13/bin";
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let home = std::env::home_dir().unwrap_or_default();
    let mut folders: Vec<PathBuf> = std::env::split_paths(&variable("PATH").unwrap_or_default()).collect();
    // pip installs under the prefix of the Python on `PATH`, or under the user's own.
    let prefixes =
        folders.iter().filter_map(|bin| bin.parent().map(Path::to_owned)).chain([home.join(".local")]);
    let pythons = prefixes.filter_map(|prefix| prefix.join("lib").read_dir().ok()).flatten().flatten();
    let pythons = pythons.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python3"));
    let wheels: Vec<PathBuf> =
        pythons.map(|python| python.path().join("site-packages").join(IN_WHEEL)).collect();
    folders.extend(
        [variable("CUDA_HOME"), variable("CUDA_PATH"), Some("/usr/local/cuda".into())]
            .into_iter()
            .flatten()
            .map(|root| root.join("bin")),
    );
    folders.extend(wheels);
    folders
        .push(variable("XDG_CACHE_HOME").unwrap_or(home.join(".cache")).join("warpstep/cuda").join(IN_WHEEL));
    folders
}
