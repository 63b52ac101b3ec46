//! Runs the benchmark's programs, and compares what they print.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

/// Runners take turns this often, so that a slow spell of the machine doesn't fall on one alone.
const ROUNDS: usize = 3;

/// Each kernel's name, with its units of work a second or a ratio of those.
pub type Speeds = Vec<(String, f64)>;

pub fn of(command: &mut Command) -> Result<Speeds> {
    let output = xtask::answer(command.stderr(Stdio::inherit()));
    let output = output.with_context(|| format!("{command:?} failed, or a kernel gave a wrong result"))?;
    let speeds = output.lines().map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [kernel, work, seconds, "ok"] => {
            Ok((kernel.to_owned(), work.parse::<f64>()? / seconds.parse::<f64>()?))
        }
        [kernel, speed] => Ok((kernel.to_owned(), speed.parse()?)),
        _ => bail!("{command:?} printed `{line}`"),
    });
    speeds.collect()
}

/// Each command's median speed for each kernel.
pub fn in_turns<const N: usize>(mut commands: [Command; N]) -> Result<[Speeds; N]> {
    let mut all = [const { Vec::new() }; N];
    for _ in 0..ROUNDS {
        for (command, rounds) in commands.iter_mut().zip(&mut all) {
            rounds.push(of(command)?);
        }
    }
    Ok(all.map(|rounds| medians(&rounds)))
}

pub fn ratios(ours: &Speeds, theirs: &Speeds) -> Speeds {
    ours.iter().zip(theirs).map(|((kernel, ours), (_, theirs))| (kernel.clone(), ours / theirs)).collect()
}

/// Each kernel's, over several rounds.
pub fn medians(rounds: &[Speeds]) -> Speeds {
    let median = |(row, (kernel, _)): (usize, &(String, f64))| {
        let mut all: Vec<f64> = rounds.iter().map(|round| round[row].1).collect();
        all.sort_by(f64::total_cmp);
        (kernel.clone(), all[all.len() / 2])
    };
    rounds.first().into_iter().flatten().enumerate().map(median).collect()
}

/// The geometric one.
pub fn mean(ratios: &Speeds) -> f64 {
    (ratios.iter().map(|(_, ratio)| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

pub fn least(ratios: &Speeds) -> f64 {
    ratios.iter().map(|&(_, ratio)| ratio).fold(f64::MAX, f64::min)
}

/// In Markdown, as the manual has it.
pub fn table<Name: AsRef<str>>(columns: &[(Name, Speeds)]) -> String {
    let figure =
        |ratio: f64| format!("{ratio:.*}", if ratio < 10.0 { 2 } else { usize::from(ratio < 100.0) });
    let line = |first: &str, cell: &dyn Fn(&(Name, Speeds)) -> String| {
        let cells =
            columns.iter().map(|column| format!(" {:>1$} |", cell(column), column.0.as_ref().len().max(6)));
        format!("| {first:14} |{}\n", cells.collect::<String>())
    };
    let mut text =
        line("kernel", &|(name, _)| name.as_ref().to_owned()) + &line("---", &|_| "--:".to_owned());
    for (row, (kernel, _)) in columns[0].1.iter().enumerate() {
        text += &line(kernel, &|(_, ratios)| figure(ratios[row].1));
    }
    text + &line("geometric mean", &|(_, ratios)| figure(mean(ratios)))
        + &line("worst", &|(_, ratios)| figure(least(ratios)))
}
