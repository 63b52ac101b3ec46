//! What a second core gains. PoCL is measured too, since two virtual cores may share one real one.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use xtask::toolkit::Toolkit;

use crate::speeds::{self, Speeds};

const LEAST_GAIN: f64 = 1.8;
/// A shared host is nearly twice as fast in some seconds as in others, and one core gets such a spell
/// more often than two do at once. So each ratio is from neighbouring runs, and not from the best of each.
const ROUNDS: usize = 7;

/// Whether the target is met.
pub fn measure(toolkit: &Toolkit, warpstep: &Path) -> Result<bool> {
    let (cuda, opencl) = crate::throughput::build(toolkit)?;
    let gains = |runner: &str| -> Result<Speeds> {
        let [mut one, mut two] = ["1", "2"].map(|cores| {
            let mut command = Command::new(if runner == "pocl" { &opencl } else { warpstep });
            match runner {
                "pocl" => command.env("OCL_ICD_VENDORS", "pocl.icd").env("POCL_MAX_PTHREAD_COUNT", cores),
                mode => command.args([mode, "--jobs", cores, "--"]).arg(&cuda),
            };
            command
        });
        let rounds = (0..ROUNDS).map(|_| Ok(speeds::ratios(&speeds::of(&mut two)?, &speeds::of(&mut one)?)));
        let gains = speeds::medians(&rounds.collect::<Result<Vec<_>>>()?);
        // Each of its launches is one block.
        Ok(gains.into_iter().filter(|(kernel, _)| kernel != "launches").collect())
    };
    let columns = [("run", gains("run")?), ("check", gains("check")?), ("pocl", gains("pocl")?)];
    println!("Two cores over one:\n\n{}", speeds::table(&columns));
    let least = LEAST_GAIN.min(speeds::mean(&columns[2].1));
    let met = columns[..2].iter().all(|(_, gains)| speeds::mean(gains) >= least);
    println!("run and check, target {LEAST_GAIN} or PoCL's gain: {}\n", crate::outputs::verdict(met));
    Ok(met)
}
