//! Ten kernels under warpstep and under its peers, as ratios from one run.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use xtask::packages::{self, Package};
use xtask::toolkit::Toolkit;

const PEER_PACKAGES: &[Package] = &[
    Package { name: "pocl-opencl-icd", probe: &["test", "-e", "/etc/OpenCL/vendors/pocl.icd"] },
    packages::OPENCL,
    Package { name: "clang-22", probe: &["clang-22", "--version"] },
    Package { name: "oclgrind", probe: &["oclgrind", "--version"] },
    Package { name: "python3-venv", probe: &["python3", "-c", "import ensurepip"] },
];

/// Oclgrind needs a smaller problem to finish. It is work for each second that is compared.
const OCLGRIND_SCALE: &str = "0.004";

/// Each with the least geometric mean that it should have.
const RATIOS: [(&str, &str, Option<f64>); 6] = [
    ("run", "pocl", Some(0.5)),
    ("opencl", "pocl", Some(0.5)),
    ("run", "intel", None),
    ("run", "oclgrind", None),
    ("check", "pocl", None),
    ("check", "oclgrind-all", Some(300.0)),
];

/// Each kernel's name and units of work a second.
type Speeds = Vec<(String, f64)>;

/// Whether the targets are met.
pub fn measure(toolkit: &Toolkit, warpstep: &Path) -> Result<bool> {
    packages::require(PEER_PACKAGES)?;
    let intel = install_intel_runtime()?;
    let (cuda, opencl) = build(toolkit)?;

    let mut speeds = HashMap::new();
    speeds.insert("pocl", speeds_of(Command::new(&opencl).env("OCL_ICD_VENDORS", "pocl.icd"))?);
    let mut on_intel = Command::new(&opencl);
    on_intel
        .env("LD_LIBRARY_PATH", intel.join("lib"))
        .env("OCL_ICD_FILENAMES", intel.join("lib/libintelocl.so"));
    speeds.insert("intel", speeds_of(on_intel.env("OCL_ICD_VENDORS", intel.join("no-others")))?);
    for (peer, checks) in [("oclgrind", &[][..]), ("oclgrind-all", &["--data-races", "--uninitialized"])] {
        speeds.insert(
            peer,
            speeds_of(Command::new("oclgrind").args(checks).arg(&opencl).args(["-s", OCLGRIND_SCALE]))?,
        );
    }
    for (name, mode, program) in
        [("run", "run", &cuda), ("opencl", "run", &opencl), ("check", "check", &cuda)]
    {
        speeds.insert(name, speeds_of(Command::new(warpstep).args([mode, "--"]).arg(program))?);
    }

    println!(
        "{:16}{}",
        "",
        RATIOS.map(|(ours, peer, _)| format!("{:>20}", format!("{ours}/{peer}"))).concat()
    );
    let print_row =
        |name: &str, row: [f64; _]| println!("{name:16}{}", row.map(|r| format!("{r:20.2}")).concat());
    let kernels = &speeds["pocl"];
    let mut means = [1.0; RATIOS.len()];
    for (index, (kernel, _)) in kernels.iter().enumerate() {
        let row = RATIOS.map(|(ours, peer, _)| speeds[ours][index].1 / speeds[peer][index].1);
        means.iter_mut().zip(row).for_each(|(mean, ratio)| *mean *= ratio.powf(1.0 / kernels.len() as f64));
        print_row(kernel, row);
    }
    print_row("geometric mean", means);
    let mut all_met = true;
    for ((ours, peer, target), mean) in RATIOS.into_iter().zip(means) {
        let Some(target) = target else { continue };
        println!("{ours}/{peer}, target at least {target}: {}", crate::verdict(mean >= target));
        all_met &= mean >= target;
    }
    Ok(all_met)
}

/// The same source, as a CUDA program and as an OpenCL one.
pub fn build(toolkit: &Toolkit) -> Result<(PathBuf, PathBuf)> {
    let (sources, folder) = (xtask::root().join("bench"), crate::target_folder("bench")?);
    let (cuda, opencl) = (folder.join("bench-cuda"), folder.join("bench-opencl"));
    let (source, flags) = (sources.join("bench.cpp"), ["-std=c++17", "-O2", "-o"]);
    xtask::run(toolkit.nvcc().args(flags).arg(&cuda).args(["-lineinfo", "-x", "cu"]).arg(&source))?;
    let kernels = format!("-DKERNELS_PATH=\"{}\"", sources.join("kernels.h").display());
    xtask::run(Command::new("g++").args(flags).arg(&opencl).arg(kernels).arg(&source).arg("-lOpenCL"))?;
    Ok((cuda, opencl))
}

fn install_intel_runtime() -> Result<PathBuf> {
    let folder = xtask::cache()?.join("intel");
    // An empty list of vendors hides the other platforms. It is made last, so it also marks success.
    let no_others = folder.join("no-others");
    if !no_others.exists() {
        eprintln!("Installing Intel's OpenCL runtime from PyPI into {}.", folder.display());
        xtask::run(Command::new("python3").args(["-m", "venv"]).arg(&folder))?;
        xtask::run(Command::new(folder.join("bin/pip")).args([
            "install",
            "-q",
            "intel-opencl-rt",
            "intel-cmplr-lib-rt",
        ]))?;
        std::fs::create_dir(no_others)?;
    }
    Ok(folder)
}

fn speeds_of(command: &mut Command) -> Result<Speeds> {
    let output = xtask::answer(command.stderr(Stdio::inherit()));
    let output = output.with_context(|| format!("{command:?} failed, or a kernel gave a wrong result"))?;
    let speeds = output.lines().map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [kernel, work, seconds, "ok"] => {
            Ok((kernel.to_owned(), work.parse::<f64>()? / seconds.parse::<f64>()?))
        }
        _ => bail!("{command:?} printed `{line}`"),
    });
    speeds.collect()
}
