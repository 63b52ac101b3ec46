//! What `warpstep check` adds to a program with one small kernel.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use xtask::toolkit::Toolkit;

use crate::outputs::verdict;

const ROUNDS: usize = 31;
const MAX_EXTRA_TIME: Duration = Duration::from_millis(50);
const MAX_MEGABYTES: f64 = 50.0;

struct Sample {
    time: Duration,
    kernel_ran: bool,
    program_megabytes: f64,
    parent_megabytes: f64,
}

/// Whether both targets are met.
pub fn measure(toolkit: &Toolkit, warpstep: &Path) -> Result<bool> {
    let program = crate::outputs::target_folder("bench")?.join("startup");
    xtask::run(
        toolkit
            .nvcc()
            .args(["-g", "-lineinfo", "-o"])
            .arg(&program)
            .arg(xtask::root().join("bench/startup.cu")),
    )?;

    // Taken in turns, so that a busy moment slows both.
    let (mut alone, mut checked) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        alone.push(sample(&mut Command::new(&program))?);
        checked.push(sample(Command::new(warpstep).args(["check", "--"]).arg(&program))?);
    }
    ensure!(checked.iter().all(|sample| sample.kernel_ran), "the kernel gave a wrong result under warpstep");

    let peak = |samples: &[Sample], of: fn(&Sample) -> f64| samples.iter().map(of).fold(0.0, f64::max);
    let alone_megabytes = peak(&alone, |sample| sample.program_megabytes);
    let megabytes = peak(&checked, |sample| sample.program_megabytes + sample.parent_megabytes);
    let (alone, checked) = (median_time(alone), median_time(checked));
    let extra = checked.saturating_sub(alone);
    let (quick, small) = (extra < MAX_EXTRA_TIME, megabytes < MAX_MEGABYTES);
    println!("the program alone: {alone:.1?}, {alone_megabytes:.1} MB");
    println!("under check:       {checked:.1?}, {megabytes:.1} MB in both processes together");
    println!("{extra:.1?} more, target under {MAX_EXTRA_TIME:?}: {}", verdict(quick));
    println!("{megabytes:.1} MB, target under {MAX_MEGABYTES} MB: {}", verdict(small));
    Ok(quick && small)
}

fn sample(command: &mut Command) -> Result<Sample> {
    let start = Instant::now();
    let output = xtask::answer(command).with_context(|| format!("{command:?} failed"))?;
    let time = start.elapsed();
    let numbers = output.split_whitespace().map(str::parse).collect::<Result<Vec<u32>, _>>()?;
    let [ran, program, parent] = numbers[..] else { bail!("{command:?} printed `{output}`") };
    let [program_megabytes, parent_megabytes] =
        [program, parent].map(|kibibytes| f64::from(kibibytes) * 1024e-6);
    Ok(Sample { time, kernel_ran: ran == 1, program_megabytes, parent_megabytes })
}

fn median_time(mut samples: Vec<Sample>) -> Duration {
    samples.sort_by_key(|sample| sample.time);
    samples[samples.len() / 2].time
}
