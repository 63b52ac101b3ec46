//! How the memory and time of `check` compare with the program's own, and grow with its work.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use xtask::toolkit::Toolkit;

use crate::outputs::verdict;

/// `launches` touches no memory to speak of.
const KERNELS: [&str; 9] =
    ["saxpy", "sgemm", "reduce", "stencil", "nbody", "mandelbrot", "histogram", "spmv", "options"];
const MOST_MEMORY: f64 = 2.5;
/// For each unit of work, at ten times the work. Larger problems fall out of the caches.
const MOST_GROWTH: f64 = 1.5;

struct Sample {
    seconds_for_work: f64,
    megabytes: f64,
}

/// Whether both targets are met.
pub fn measure(toolkit: &Toolkit, warpstep: &Path) -> Result<bool> {
    let (program, _) = crate::throughput::build(toolkit)?;
    let (mut most_memory, mut most_growth) = (0.0, 0.0);
    println!(
        "{:12}{:>12}{:>12}{:>12}{:>16}{:>12}",
        "", "run MB", "check MB", "check/run", "the same at 1", "time growth"
    );
    for kernel in KERNELS {
        let sample = |mode, scale| sample(warpstep, &program, [mode, kernel, scale]);
        let (run, check) = (sample("run", "10")?, sample("check", "10")?);
        let (small_run, small) = (sample("run", "1")?, sample("check", "1")?);
        let (memory, small_memory) = (check.megabytes / run.megabytes, small.megabytes / small_run.megabytes);
        let growth = check.seconds_for_work / small.seconds_for_work;
        println!(
            "{kernel:12}{:12.0}{:12.0}{memory:12.2}{small_memory:16.2}{growth:12.2}",
            run.megabytes, check.megabytes
        );
        (most_memory, most_growth) = (memory.max(small_memory).max(most_memory), growth.max(most_growth));
    }
    let (small, steady) = (most_memory <= MOST_MEMORY, most_growth <= MOST_GROWTH);
    println!("memory, target at most {MOST_MEMORY} times that of run: {}", verdict(small));
    println!("time for each unit of work, target at most {MOST_GROWTH} times as much: {}", verdict(steady));
    Ok(small && steady)
}

fn sample(warpstep: &Path, program: &Path, [mode, kernel, scale]: [&str; 3]) -> Result<Sample> {
    // The shell's parent is warpstep, which holds the device's memory and the shadows.
    const SCRIPT: &str = r#""$0" -k "$1" -s "$2" && grep VmHWM "/proc/$PPID/status""#;
    let mut command = Command::new(warpstep);
    command.args([mode, "--", "sh", "-c", SCRIPT]).arg(program).args([kernel, scale]);
    let output = xtask::answer(&mut command).with_context(|| format!("{command:?} failed"))?;
    let [_, work, seconds, "ok", _, kibibytes, _] = output.split_whitespace().collect::<Vec<_>>()[..] else {
        bail!("{command:?} printed `{output}`");
    };
    let seconds_for_work = seconds.parse::<f64>()? / work.parse::<f64>()?;
    Ok(Sample { seconds_for_work, megabytes: kibibytes.parse::<f64>()? * 1024e-6 })
}
