//! Two sets of kernels under warpstep and under its peers, as ratios from one run.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use xtask::packages::{self, Package};
use xtask::toolkit::Toolkit;

use crate::speeds::{self, Speeds, mean, ratios};

const PEER_PACKAGES: &[Package] = &[
    Package { name: "pocl-opencl-icd", probe: &["test", "-e", "/etc/OpenCL/vendors/pocl.icd"] },
    packages::OPENCL,
    Package { name: "clang-22", probe: &["clang-22", "--version"] },
    Package { name: "oclgrind", probe: &["oclgrind", "--version"] },
    Package { name: "python3-venv", probe: &["python3", "-c", "import ensurepip"] },
];

/// Oclgrind needs a smaller problem to finish. It is work for each second that is compared.
const OCLGRIND_SCALE: &str = "0.004";

/// As multiples of the speed of Intel's runtime.
const LEAST_RUN: f64 = 1.2;
const LEAST_FOR_A_KERNEL: f64 = 0.5;
const LEAST_CHECK: f64 = 0.5;
/// The same for the varied kernels.
const LEAST_VARIED_RUN: f64 = 1.0;
const LEAST_VARIED_CHECK: f64 = 0.35;
/// And of Oclgrind's with the same checks.
const LEAST_OVER_OCLGRIND: f64 = 800.0;

/// Whether the targets are met.
pub fn measure(toolkit: &Toolkit, warpstep: &Path) -> Result<bool> {
    let (cuda, opencl) = build(toolkit)?;
    let runtime = install_intel_runtime()?;

    let mut on_pocl = Command::new(&opencl);
    on_pocl.env("OCL_ICD_VENDORS", "pocl.icd");
    let on_intel = |program: &Path| {
        let mut command = Command::new(program);
        command
            .env("LD_LIBRARY_PATH", runtime.join("lib"))
            .env("OCL_ICD_FILENAMES", runtime.join("lib/libintelocl.so"))
            .env("OCL_ICD_VENDORS", runtime.join("no-others"));
        command
    };
    let on_oclgrind = |checks: &[&str]| {
        let mut command = Command::new("oclgrind");
        command.args(checks).arg(&opencl).args(["-s", OCLGRIND_SCALE]);
        command
    };
    let ours = |mode: &str, program: &Path| {
        let mut command = Command::new(warpstep);
        command.args([mode, "--"]).arg(program);
        command
    };
    let [pocl, run, run_opencl, intel, check, check_opencl, oclgrind, oclgrind_all] = speeds::in_turns([
        on_pocl,
        ours("run", &cuda),
        ours("run", &opencl),
        on_intel(&opencl),
        ours("check", &cuda),
        ours("check", &opencl),
        on_oclgrind(&[]),
        on_oclgrind(&["--data-races", "--uninitialized"]),
    ])?;

    let runs = [("run/intel", ratios(&run, &intel)), ("in OpenCL", ratios(&run_opencl, &intel))];
    let checks = [("check/intel", ratios(&check, &intel)), ("in OpenCL", ratios(&check_opencl, &intel))];
    let others = [
        ("run/pocl", ratios(&run, &pocl)),
        ("check/pocl", ratios(&check, &pocl)),
        ("run/oclgrind", ratios(&run, &oclgrind)),
        ("check/oclgrind-all", ratios(&check, &oclgrind_all)),
    ];
    println!("{}", speeds::table(&[&runs[..], &checks, &others].concat()));
    let series = [
        ("warpstep run", run),
        ("warpstep check", check),
        ("Intel's runtime", intel),
        ("Oclgrind", oclgrind),
        ("Oclgrind, all checks", oclgrind_all),
    ];
    draw_chart(&pocl, &series)?;

    let (cuda, opencl) = build_set(toolkit, "varied", "varied.h")?;
    let [run, intel, check] =
        speeds::in_turns([ours("run", &cuda), on_intel(&opencl), ours("check", &cuda)])?;
    let varied = [("run/intel", ratios(&run, &intel)), ("check/intel", ratios(&check, &intel))];
    println!("{}", speeds::table(&varied));

    let targets = [
        ("run/intel", mean(&runs[0].1), LEAST_RUN),
        ("run/intel for each kernel", speeds::least(&runs[0].1), LEAST_FOR_A_KERNEL),
        ("check/intel", mean(&checks[0].1), LEAST_CHECK),
        ("check/oclgrind-all", mean(&others[3].1), LEAST_OVER_OCLGRIND),
        ("run/intel for the varied kernels", mean(&varied[0].1), LEAST_VARIED_RUN),
        ("check/intel for the varied kernels", mean(&varied[1].1), LEAST_VARIED_CHECK),
    ];
    for (name, ratio, least) in targets {
        println!("{name}, target at least {least}: {}", crate::outputs::verdict(ratio >= least));
    }
    Ok(targets.iter().all(|(_, ratio, least)| ratio >= least))
}

fn draw_chart(pocl: &Speeds, series: &[(&str, Speeds)]) -> Result<()> {
    let rows: Vec<&str> = pocl.iter().map(|(kernel, _)| kernel.as_str()).chain(["geometric mean"]).collect();
    let dots = |speeds: &Speeds| {
        let ratios = ratios(speeds, pocl);
        ratios.iter().map(|&(_, ratio)| ratio).chain([mean(&ratios)]).collect()
    };
    let (mut svg, file) = (String::new(), crate::outputs::target_folder("bench")?.join("speed.svg"));
    crate::chart::draw(
        &mut svg,
        &rows,
        &series.iter().map(|(name, speeds)| (*name, dots(speeds))).collect::<Vec<_>>(),
    )?;
    std::fs::write(&file, svg)?;
    println!("The chart is in {}.", file.display());
    Ok(())
}

/// The ten kernels' programs.
pub fn build(toolkit: &Toolkit) -> Result<(PathBuf, PathBuf)> {
    build_set(toolkit, "bench", "kernels.h")
}

/// The same source, as a CUDA program and as an OpenCL one.
fn build_set(toolkit: &Toolkit, name: &str, kernels: &str) -> Result<(PathBuf, PathBuf)> {
    packages::require(PEER_PACKAGES)?;
    let (sources, folder) = (xtask::root().join("bench"), crate::outputs::target_folder("bench")?);
    let (cuda, opencl) = (folder.join(format!("{name}-cuda")), folder.join(format!("{name}-opencl")));
    let (source, flags) = (sources.join(format!("{name}.cpp")), ["-std=c++17", "-O2", "-o"]);
    let kernels = format!("-DKERNELS_PATH=\"{}\"", sources.join(kernels).display());
    xtask::run(toolkit.nvcc().args(flags).arg(&cuda).args([&kernels, "-lineinfo", "-x", "cu"]).arg(&source))?;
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
