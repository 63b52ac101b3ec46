//! Whether 100,000 launches hold steady memory, in warpstep and in the program.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use xtask::toolkit::Toolkit;

use crate::outputs::verdict;

const LAUNCHES: &str = "100000";
/// The record of the latest 65,536 frees takes most of this.
const MAX_GROWTH_KIB: i64 = 4096;

pub fn measure(toolkit: &Toolkit, warpstep: &Path) -> Result<bool> {
    let (folder, sources) =
        (crate::outputs::target_folder("bench")?, xtask::root().join("crates/warpstep/tests/limits"));
    let [cuda, opencl] = ["steady", "steady-opencl"].map(|name| folder.join(name));
    xtask::packages::require(&[xtask::packages::OPENCL])?;
    xtask::run(toolkit.nvcc().arg(sources.join("steady.cu")).args(["-lineinfo", "-o"]).arg(&cuda))?;
    xtask::run(Command::new("cc").arg(sources.join("opencl.c")).args(["-lOpenCL", "-o"]).arg(&opencl))?;

    println!("Resident memory after a tenth of {LAUNCHES} launches, and its growth by the end:");
    let mut all_met = true;
    for (api, program) in [("CUDA", cuda), ("OpenCL", opencl)] {
        // Under `check` every launch has a finding.
        for (mode, bug) in [("run", None), ("check", Some("bug"))] {
            let ran =
                Command::new(warpstep).args([mode, "--"]).arg(&program).arg(LAUNCHES).args(bug).output()?;
            let line = String::from_utf8_lossy(&ran.stdout);
            let growth = xtask::growth_kib(&line).with_context(|| format!("{api} failed: {ran:?}"))?;
            let met = growth.iter().all(|&kib| kib <= MAX_GROWTH_KIB);
            println!("{api:6} {mode:5} {}: {}", line.trim_end(), verdict(met));
            all_met &= met;
        }
    }
    Ok(all_met)
}
