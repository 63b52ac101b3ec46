//! `cargo xtask demo`.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use xtask::toolkit::Toolkit;

const SOURCE: &str = "examples/saxpy.cu";
const SCRIPT: [&str; 5] = ["run", "print i", "print n", "print blockIdx", "print threadIdx"];

pub fn show(toolkit: &Toolkit, warpstep: &Path) -> Result<()> {
    std::env::set_current_dir(xtask::root())?;
    let program = crate::outputs::target_folder("demo")?.join("saxpy");
    let [warpstep, program] =
        [warpstep, &program].map(|path| path.strip_prefix(xtask::root()).unwrap_or(path));

    step(
        "Build a CUDA program that has a bug.",
        toolkit.nvcc().args(["-g", "-G", SOURCE, "-o"]).arg(program),
        0,
    )?;
    step("Check it, with no GPU.", Command::new(warpstep).args(["check", "--"]).arg(program), 1)?;
    let mut debug = Command::new(warpstep);
    debug.args(["debug", "-batch"]).args(SCRIPT.iter().flat_map(|line| ["-ex", line])).arg(program);
    step("Stop at the bad access, and print its index.", &mut debug, 0)
}

fn step(title: &str, command: &mut Command, expected: i32) -> Result<()> {
    let words =
        [command.get_program()].into_iter().chain(command.get_args()).map(|word| word.to_string_lossy());
    let words: Vec<_> =
        words.map(|word| if word.contains(' ') { format!("'{word}'") } else { word.into() }).collect();
    println!("\n# {title}\n$ {}", words.join(" "));
    let status = command.status()?;
    ensure!(status.code() == Some(expected), "that should have ended with status {expected}, not {status}");
    Ok(())
}
