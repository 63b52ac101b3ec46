//! What `check` costs over `run`, on programs that are hard for a checker.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use xtask::toolkit::Toolkit;

use crate::outputs::{target_folder, verdict};
use crate::speeds::{self, Speeds};

const MOST_MEAN: f64 = 3.0;
const MOST: f64 = 5.0;
/// A shorter run is mostly start-up, and counts as this many seconds.
const SHORTEST: f64 = 0.1;
const ROUNDS: usize = 3;

fn seconds(warpstep: &Path, mode: &str, program: &Path) -> Result<f64> {
    let (mut command, start) = (Command::new(warpstep), Instant::now());
    // One of them has a race, so the status says nothing.
    let output = command.args([mode, "--jobs", "1", "--"]).arg(program).stderr(Stdio::null()).output()?;
    ensure!(output.stdout.starts_with(b"PASS"), "{command:?} did not pass");
    Ok(start.elapsed().as_secs_f64())
}

/// Whether the targets are met.
pub fn measure(toolkit: &Toolkit, warpstep: &Path) -> Result<bool> {
    let sources = std::fs::read_dir(xtask::root().join("bench/overhead"))?.map(|entry| Ok(entry?.path()));
    let mut sources = sources.collect::<Result<Vec<_>>>()?;
    sources.sort();
    let mut rounds = [(); 2].map(|()| vec![Speeds::new(); ROUNDS]);
    for source in sources {
        let name = source.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let (program, headers) =
            (target_folder("bench")?.join(&name), xtask::root().join("crates/warpstep/tests/cases"));
        let flags = ["-std=c++17", "-w", "-O2", "-lineinfo", "-arch=sm_80", "-I"];
        xtask::run(toolkit.nvcc().args(flags).arg(headers).arg(&source).arg("-o").arg(&program))?;
        for round in 0..ROUNDS {
            for (mode, times) in ["run", "check"].into_iter().zip(&mut rounds) {
                times[round].push((name.clone(), seconds(warpstep, mode, &program)?));
            }
        }
    }
    let [run, check] = rounds.map(|rounds| speeds::medians(&rounds));
    let ratios =
        speeds::ratios(&check, &run.iter().map(|(name, time)| (name.clone(), time.max(SHORTEST))).collect());
    println!("{:16}{:>10}{:>10}{:>12}", "", "run s", "check s", "check/run");
    for (((name, run), (_, check)), (_, ratio)) in run.iter().zip(&check).zip(&ratios) {
        println!("{name:16}{run:10.2}{check:10.2}{ratio:12.1}");
    }
    let (mean, worst) =
        (speeds::mean(&ratios), ratios.iter().fold(0.0, |worst, (_, ratio)| ratio.max(worst)));
    println!("geometric mean {mean:.1}, target at most {MOST_MEAN}: {}", verdict(mean <= MOST_MEAN));
    println!("worst {worst:.1}, target at most {MOST}: {}\n", verdict(worst <= MOST));
    Ok(mean <= MOST_MEAN && worst <= MOST)
}
