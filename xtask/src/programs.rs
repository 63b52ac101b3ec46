//! Programs of other kinds than the ten kernels, beside warpstep's own reference interpreter.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use xtask::toolkit::Toolkit;

use crate::speeds::{self, Speeds};

struct Program {
    name: &'static str,
    source: &'static str,
    flags: &'static [&'static str],
    arguments: &'static [&'static str],
}

const PROGRAMS: [Program; 3] = [
    Program { name: "thrust", source: "sort.cu", flags: &["-O2"], arguments: &[] },
    Program {
        name: "tensor",
        source: "tensor.cu",
        flags: &["-O2", "-gencode=arch=compute_90a,code=compute_90a"],
        arguments: &["512"],
    },
    Program { name: "-G", source: "bench.cpp", flags: &["-O2", "-G", "-x", "cu"], arguments: &["-s", "0.1"] },
];

pub fn measure(toolkit: &Toolkit, warpstep: &Path) -> Result<()> {
    let mut columns = [("run", Speeds::new()), ("check", Speeds::new())];
    for Program { name, source, flags, arguments } in PROGRAMS {
        let built = crate::outputs::target_folder("bench")?.join(format!("program-{name}"));
        xtask::run(
            toolkit
                .nvcc()
                .args(["-std=c++17", "-o"])
                .arg(&built)
                .args(flags)
                .arg(xtask::root().join("bench").join(source)),
        )?;
        for (mode, gains) in &mut columns {
            let [usual, reference] = speeds::in_turns(["hot", "never"].map(|native| {
                let mut command = Command::new(warpstep);
                command
                    .env("WARPSTEP_NATIVE", native)
                    .args([mode, "--arch", "sm_90", "--"])
                    .arg(&built)
                    .args(arguments);
                command
            }))?;
            gains.push((name.to_owned(), speeds::mean(&speeds::ratios(&usual, &reference))));
        }
    }
    println!("Other programs, over WARPSTEP_NATIVE=never:\n\n{}", speeds::table(&columns));
    Ok(())
}
