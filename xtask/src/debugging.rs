//! A conditional breakpoint that only the last of a million threads meets, and a step back from it.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use xtask::toolkit::Toolkit;

use crate::outputs::verdict;

const ROUNDS: usize = 11;
const MAX_RATIO: f64 = 2.0;
const MAX_REVERSE_STEP: Duration = Duration::from_millis(200);
const CONDITIONS: [&str; 3] =
    ["i == n - 1", "blockIdx.x == 4095 && threadIdx.x == 255", "in[i] == mean && i + 1 >= n"];
const LAST_THREAD: &str = "block (4095,0,0), thread (255,0,0)";

/// Whether both targets are met.
pub fn measure(toolkit: &Toolkit, warpstep: &Path) -> Result<bool> {
    let (source, program) =
        (xtask::root().join("bench/million.cu"), crate::outputs::target_folder("bench")?.join("million"));
    xtask::run(toolkit.nvcc().args(["-G", "-o"]).arg(&program).arg(&source))?;
    let text = std::fs::read_to_string(source)?;
    let line =
        1 + text.lines().position(|line| line.contains("The breakpoint")).context("no line is marked")?;
    let whole = |arguments: &[&str]| {
        let start = Instant::now();
        xtask::answer(Command::new(warpstep).args(arguments).arg(&program)).context("the program failed")?;
        Ok::<_, anyhow::Error>(start.elapsed())
    };

    // Taken in turns, so that a busy moment slows all.
    let (mut run, mut debug, mut back, mut stops) =
        (Vec::new(), Vec::new(), Vec::new(), CONDITIONS.map(|_| Vec::new()));
    for _ in 0..ROUNDS {
        run.push(whole(&["run", "--"])?);
        debug.push(whole(&["debug", "-batch", "-ex", "run"])?);
        for (condition, times) in CONDITIONS.iter().zip(&mut stops) {
            let (to_stop, to_step_back) = session(warpstep, &program, line, condition)?;
            times.push(to_stop);
            back.push(to_step_back);
        }
    }

    let (run, debug, back) = (median(run), median(debug), median(back));
    println!("warpstep run: {run:.1?}\nwarpstep debug, `run` with no breakpoint: {debug:.1?}");
    let mut worst = Duration::ZERO;
    for (condition, time) in CONDITIONS.iter().zip(stops.map(median)) {
        println!("to the stop if {condition}: {time:.1?}");
        worst = worst.max(time);
    }
    let ratios = [("the debugger's own `run`", debug), ("warpstep run", run)].map(|(name, base)| {
        let ratio = worst.div_duration_f64(base);
        println!("{ratio:.2} times {name}, target at most {MAX_RATIO}: {}", verdict(ratio <= MAX_RATIO));
        ratio
    });
    println!(
        "reverse-step: {back:.1?}, target under {MAX_REVERSE_STEP:?}: {}",
        verdict(back < MAX_REVERSE_STEP)
    );
    Ok(ratios.iter().all(|&ratio| ratio <= MAX_RATIO) && back < MAX_REVERSE_STEP)
}

/// The time from the debugger's start to the stop, and from there to the end of a reverse step.
fn session(warpstep: &Path, program: &Path, line: usize, condition: &str) -> Result<(Duration, Duration)> {
    let mut debug = Command::new(warpstep);
    debug.args(["debug", "-batch", "-ex", &format!("break million.cu:{line} if {condition}")]);
    debug.args(["-ex", "run", "-ex", "reverse-step"]).arg(program);
    let start = Instant::now();
    let mut child = debug.stdout(Stdio::piped()).spawn()?;
    let output = BufReader::new(child.stdout.take().context("it has a pipe")?);
    let lines: Vec<_> = output.lines().map_while(Result::ok).map(|text| (text, start.elapsed())).collect();
    ensure!(child.wait()?.success(), "{debug:?} failed");
    ensure!(lines.iter().any(|(text, _)| text.contains(LAST_THREAD)), "`{condition}` stopped elsewhere");
    let shown = |line: usize| {
        let found = lines.iter().find(|(text, _)| text.starts_with(&format!("{line}\t")));
        found.map(|(_, time)| *time).with_context(|| format!("line {line} was not shown"))
    };
    Ok((shown(line)?, shown(line - 1)?.saturating_sub(shown(line)?)))
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
