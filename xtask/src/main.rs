//! The project's tasks: `cargo xtask TASK`.

mod chart;
mod cores;
mod debugging;
mod demo;
mod extension;
mod installs;
mod outputs;
mod overhead;
mod programs;
mod scaling;
mod speeds;
mod startup;
mod steady;
mod throughput;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use xtask::cargo;
use xtask::packages::{self, Package};
use xtask::toolkit::{Runtime, Toolkit};

use outputs::target_folder;

/// What the tests need besides nvcc.
const TEST_PACKAGES: &[Package] = &[
    Package {
        name: "gcc-12-offload-nvptx",
        probe: &["x86_64-linux-gnu-accel-nvptx-none-gcc-12", "--version"],
    },
    Package { name: "gdb", probe: &["gdb", "--version"] },
    Package { name: "lldb-22", probe: &["lldb-dap-22", "--help"] },
    packages::OPENCL,
    Package { name: "g++-12", probe: &["g++-12", "--version"] },
    Package { name: "gfortran-12", probe: &["gfortran-12", "--version"] },
    Package {
        name: "libomp-22-dev",
        probe: &["sh", "-c", "test -e \"$(clang-22 -print-resource-dir)/include/omp-tools.h\""],
    },
    Package { name: "chromium", probe: &["chromium", "--version"] },
    Package { name: "libblas3", probe: &["sh", "-c", "/sbin/ldconfig -p | grep libblas.so.3"] },
    Package { name: "lcov", probe: &["genhtml", "--version"] },
    Package { name: "clinfo", probe: &["clinfo", "--version"] },
    Package { name: "man-db", probe: &["mandb", "--version"] },
    Package { name: "openmpi-bin", probe: &["mpirun", "--version"] },
    Package { name: "libopenmpi-dev", probe: &["sh", "-c", "echo '#include <mpi.h>' | mpicc -E -"] },
];

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build an example with a bug, check it, and look at the bug in the debugger
    Demo {
        /// Use this binary instead of a new build
        #[arg(long, value_name = "FILE")]
        warpstep: Option<PathBuf>,
    },
    /// Install the compilers that the tests need, and run every test
    Test {
        /// Passed on to `cargo test`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Install PyTorch, and run the tests that need it
    Pytorch {
        /// Run only the tests whose names start so
        #[arg(default_value = "")]
        name: String,
    },
    /// Install JAX and Warp, and run the tests that need them
    Frameworks,
    /// Compare the listing of the AMD code objects in a folder with llvm-objdump's
    Listing { folder: PathBuf },
    /// Check the Python sources with ruff and mypy
    Lint,
    /// Build a wheel, a Debian package and a tarball, in target/dist
    Dist(Binary),
    /// Install warpstep outside the checkout, from the wheel and from git, and find the demo's bug with each
    Installs {
        #[command(flatten)]
        binary: Binary,
        /// Build without optimisation, which is quicker
        #[arg(long)]
        debug: bool,
    },
    /// Package the VS Code extension as a .vsix
    Vsix,
    /// Measure start-up cost, the checker's memory, the debugger, and throughput against PoCL, Intel's CPU runtime and Oclgrind
    Bench {
        /// Run only this benchmark
        only: Option<Benchmark>,
        /// Measure this binary instead of a new release build
        #[arg(long, value_name = "FILE")]
        warpstep: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
struct Binary {
    /// Package this binary instead of a new release build
    #[arg(long, value_name = "FILE")]
    warpstep: Option<PathBuf>,
}

impl Binary {
    fn package(self, profile: &str, folder: &str) -> Result<xtask::dist::Dist> {
        let warpstep = self.warpstep.map_or_else(|| build_warpstep(profile, folder), Ok)?;
        let dist = xtask::dist::build(&warpstep, &target_folder("dist")?)?;
        [&dist.wheel, &dist.debian, &dist.tarball].iter().for_each(|file| println!("{}", file.display()));
        Ok(dist)
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Benchmark {
    Startup,
    Throughput,
    Programs,
    Overhead,
    Cores,
    Scaling,
    Debugging,
    Steady,
    /// Only when it is named, since PyTorch is a large download
    Pytorch,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Dist(binary) => binary.package("release", "release").map(drop),
        Task::Installs { binary, debug } => {
            let (profile, folder) = if debug { ("dev", "debug") } else { ("release", "release") };
            installs::try_both(&Toolkit::find_or_install()?, &binary.package(profile, folder)?.wheel, debug)
        }
        Task::Pytorch { name } => {
            Toolkit::find_or_install()?;
            xtask::python::install_pytorch()?;
            let tests = ["test", "--package", "warpstep", "--test", "main", "--", "--ignored", "--nocapture"];
            xtask::run(cargo().args(tests).arg(format!("pytorch::{name}")))
        }
        Task::Frameworks => {
            xtask::python::install_frameworks()?;
            let tests =
                ["test", "--package", "warpstep", "--test", "main", "--", "--ignored", "frameworks::"];
            xtask::run(cargo().args(tests))
        }
        Task::Listing { folder } => xtask::listing::compare_folder(&folder),
        Task::Lint => xtask::python::lint(),
        Task::Vsix => extension::package(),
        Task::Demo { warpstep } => {
            let toolkit = Toolkit::find_or_install()?;
            demo::show(&toolkit, &warpstep.map_or_else(|| build_warpstep("dev", "debug"), Ok)?)
        }
        Task::Test { args } => {
            Toolkit::find_or_install()?;
            packages::require(
                &[TEST_PACKAGES, xtask::dist::PACKAGES, xtask::hip::PACKAGES, xtask::listing::PACKAGES]
                    .concat(),
            )?;
            xtask::npm::install(&xtask::root().join("crates/warpstep/tests/dap"))?;
            xtask::npm::install(&xtask::root().join("crates/warpstep/tests/reports"))?;
            packages::require(xtask::python::PACKAGES)?;
            // The downloads overlap the build. Tests that need one wait for its lock.
            let downloads = std::thread::spawn(|| {
                xtask::python::install()
                    .and(xtask::libraries::install())
                    .and(Runtime::install_all())
                    .and(Toolkit::cuda_12())
                    .and(xtask::hip::Hip::install())
            });
            let tested = xtask::run(cargo().args(["test", "--workspace", "--no-fail-fast"]).args(args));
            downloads.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(tested)
        }
        Task::Bench { only, warpstep } => {
            let toolkit = Toolkit::find_or_install()?;
            let warpstep = warpstep.map_or_else(|| build_warpstep("release", "release"), Ok)?;
            if only == Some(Benchmark::Pytorch) {
                let (python, script) =
                    (xtask::python::install_pytorch()?, xtask::root().join("xtask/operator_speed.py"));
                return xtask::run(
                    std::process::Command::new(warpstep).args(["check", "--"]).arg(python).arg(script),
                );
            }
            let wanted = |benchmark| only.is_none_or(|only| only == benchmark);
            let starts = !wanted(Benchmark::Startup) || startup::measure(&toolkit, &warpstep)?;
            let runs = !wanted(Benchmark::Throughput) || throughput::measure(&toolkit, &warpstep)?;
            if wanted(Benchmark::Programs) {
                programs::measure(&toolkit, &warpstep)?;
            }
            let is_cheap = !wanted(Benchmark::Overhead) || overhead::measure(&toolkit, &warpstep)?;
            let spreads = !wanted(Benchmark::Cores) || cores::measure(&toolkit, &warpstep)?;
            let scales = !wanted(Benchmark::Scaling) || scaling::measure(&toolkit, &warpstep)?;
            let debugs = !wanted(Benchmark::Debugging) || debugging::measure(&toolkit, &warpstep)?;
            let holds = !wanted(Benchmark::Steady) || steady::measure(&toolkit, &warpstep)?;
            anyhow::ensure!(
                holds && debugs && starts && runs && is_cheap && spreads && scales,
                "a target was missed"
            );
            Ok(())
        }
    }
}

fn build_warpstep(profile: &str, folder: &str) -> Result<PathBuf> {
    xtask::run(cargo().args(["build", "--package", "warpstep", "--profile", profile]))?;
    Ok(target_folder(folder)?.join("warpstep"))
}
