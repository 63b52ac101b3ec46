//! Collects a run's findings, and tells the user.

mod coverage;
mod diagnostic;
mod files;
mod filter;
mod html;
mod json;
mod merge;
pub mod names;
mod options;
mod output;
mod picture;
mod progress;
mod quoting;
mod sarif;
mod source;
mod suppressions;
mod tracefile;

use std::ffi::OsString;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use check::{Finding, Findings};

pub use coverage::Loaded;
pub use diagnostic::render;
pub use files::Shape;
pub use json::Shard;
pub use merge::{MergeArgs, merge};
pub use names::expand_name;
pub use options::{Plan, ReportOptions};
pub use output::{create_output, has_colour, say, write};
pub use progress::Progress;
pub use quoting::printable;

use crate::launcher::Ending;
use coverage::Coverage;
use files::{Format, LeftOut, Results};

pub enum Style {
    /// For `run`.
    OneLine,
    /// For `check`. `command` is the program and its arguments; the debugger needs `options` too.
    /// `is_narrowed` if a filter has turned off a check that the debugger makes.
    Full { command: Vec<OsString>, options: Vec<OsString>, is_narrowed: bool },
    /// For `report merge`.
    Merged,
}

/// Shared by the devices of all the run's processes.
pub struct Report {
    style: Style,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Those that are left out too, as the debugger stops at them.
    findings: Findings,
    /// The findings within the limit, by index, and the others that count.
    reported: Vec<(usize, Option<Shape>)>,
    surplus: Vec<usize>,
    left_out: LeftOut,
    /// `None` unless it is measured.
    coverage: Option<Coverage>,
    shard: Option<Shard>,
    /// How far into its recording the run is, and was at each of `reported`.
    position: u64,
    positions: Vec<u64>,
    has_selected_kernel: bool,
    /// warpstep's own.
    failures: Vec<String>,
    processes: usize,
    cut_short: bool,
    plan: Plan,
}

impl Report {
    pub fn new(style: Style, plan: Plan) -> Report {
        let coverage = plan.files.iter().any(|file| file.format == Format::Lcov).then(Coverage::default);
        Report { style, state: Mutex::new(State { plan, coverage, ..State::default() }) }
    }

    /// A new finding is shown at once, since the program may never end. `shape` is its launch's.
    pub fn add(&self, mut finding: Finding, shape: Option<Shape>) {
        source::substitute(&mut finding);
        let is_in_kernel = finding.kernel.is_some();
        self.keep(finding, shape, |earlier| {
            let Style::Full { command, options, is_narrowed } = &self.style else { return None };
            let stops_before = earlier.iter().filter(|earlier| earlier.kind != check::Kind::Leak).count();
            let caveat =
                if *is_narrowed { "\n(it makes every check, so it may stop elsewhere first)" } else { "" };
            let command = debug_command(stops_before, options, command);
            is_in_kernel.then(|| format!("to stop there in the debugger: {command}{caveat}"))
        });
    }

    /// `advice` gets the earlier findings, if this one is to be shown.
    fn keep(
        &self,
        finding: Finding,
        shape: Option<Shape>,
        advice: impl FnOnce(&[Finding]) -> Option<String>,
    ) {
        let mut state = self.state();
        let reported = state.reported.len();
        let is_shown = state.findings.add(finding) && state.sort_last(shape);
        if state.reported.len() > reported && matches!(self.style, Style::Full { .. }) {
            state.draft();
        }
        if !is_shown {
            return;
        }
        let Some((finding, earlier)) = state.findings.as_slice().split_last() else { return };
        match &self.style {
            Style::OneLine => say(&printable(&finding.to_string())),
            _ => write(&render(finding, advice(earlier).as_deref(), output::has_colour())),
        }
    }

    pub fn add_coverage(&self, loaded: &Loaded) {
        let coverage = loaded.measure();
        self.state().coverage.get_or_insert_default().merge(coverage.substituted());
    }

    /// Marks the report as one of several that `report merge` joins.
    pub fn set_shard(&self, shard: Shard) {
        self.state().shard = Some(shard);
    }

    /// How far into the recording the next findings are. All its shards count alike.
    pub fn set_position(&self, position: u64) {
        self.state().position = position;
    }

    /// Hears of each launch, to tell of a filter that selects nothing.
    pub fn count_launch(&self, symbol: &str) {
        let mut state = self.state();
        state.has_selected_kernel = state.has_selected_kernel || state.plan.filter.selects(symbol);
    }

    pub fn fail(&self, message: &str) {
        let failures = &mut self.state().failures;
        if !failures.iter().any(|earlier| earlier == message) {
            say(&format!("error: {message}"));
            failures.push(message.to_owned());
        }
    }

    pub fn count_process(&self) {
        self.state().processes += 1;
    }

    pub fn cut_short(&self, kernel: &str) {
        self.state().cut_short = true;
        say(&format!("stopped the kernel `{kernel}`, which was still running after its process had ended"));
    }

    pub fn has_findings(&self) -> bool {
        !self.state().reported.is_empty()
    }

    pub fn has_failed(&self) -> bool {
        !self.state().failures.is_empty()
    }

    /// `ending` is `None` if the program never ran.
    pub fn finish(&self, ending: Option<Ending>) -> Result<()> {
        let mut state = self.state();
        if !matches!(self.style, Style::OneLine) {
            state.summarise();
        }
        state.save(&self.style, ending)
    }

    /// Saves what there is, as warpstep is about to die. The dying thread may hold the lock.
    pub fn abandon(&self, message: &str) {
        if let Ok(mut state) = self.state.try_lock() {
            state.failures.push(message.to_owned());
            let _ = state.save(&self.style, None);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// Decides what becomes of the newest finding. The result is whether to print it.
    fn sort_last(&mut self, shape: Option<Shape>) -> bool {
        let Some((finding, earlier)) = self.findings.as_slice().split_last() else { return false };
        if !self.plan.filter.admits(finding) {
            self.left_out.filtered += 1;
        } else if self.plan.suppressions.cover(finding) {
            self.left_out.suppressed += 1;
        } else if self.plan.max_errors == Some(self.reported.len()) {
            self.left_out.over_limit += 1;
            self.surplus.push(earlier.len());
        } else {
            self.reported.push((earlier.len(), shape));
            self.positions.push(self.position);
            return self.plan.print_limit.is_none_or(|limit| self.reported.len() <= limit);
        }
        false
    }

    fn headline(&self) -> String {
        let found = match self.reported.len() {
            0 if self.processes == 0 => {
                "nothing was checked: the program made no CUDA or OpenCL call".to_owned()
            }
            0 => "no findings".to_owned(),
            1 => "1 finding".to_owned(),
            count => format!("{count} findings"),
        };
        let LeftOut { filtered, suppressed, over_limit } = self.left_out;
        let others =
            [(over_limit, "more past --max-errors"), (suppressed, "suppressed"), (filtered, "filtered out")];
        let others: Vec<String> = others
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, why)| format!("{count} {why}"))
            .collect();
        if others.is_empty() { found } else { format!("{found} ({})", others.join(", ")) }
    }

    fn summarise(&self) {
        if self.reported.is_empty() && !self.failures.is_empty() {
            return;
        }
        if let Some(coverage) = &self.coverage {
            say(&coverage.summary());
        }
        if self.plan.filter.has_kernels() && !self.has_selected_kernel {
            say("--kernel-name selected no kernel that ran; `warpstep inspect` lists a program's kernels");
        }
        let mut summary = self.headline();
        let printed = self.plan.print_limit.unwrap_or(usize::MAX).min(self.reported.len());
        for &(index, _) in &self.reported[..printed] {
            let Finding { kind, count, locations, .. } = &self.findings.as_slice()[index];
            let place = locations.first().map(|first| format!(" at {}", source::position(first)));
            let times = if *count == 1 { "once".to_owned() } else { format!("{count} times") };
            summary += &format!("\n  {kind}{}, {times}", place.unwrap_or_default());
        }
        if printed < self.reported.len() {
            summary += &format!("\n  and {} more past --print-limit", self.reported.len() - printed);
        }
        say(&summary);
    }

    /// Keeps the JSON report near the present, as a launcher or a scheduler may kill warpstep at any time.
    fn draft(&mut self) {
        const ALWAYS: usize = 32;
        if self.reported.len() <= ALWAYS || self.reported.len().is_power_of_two() {
            let mut files = std::mem::take(&mut self.plan.files);
            for file in files.iter_mut().filter(|file| file.takes_drafts()) {
                file.draft(&self.results(&[], None));
            }
            self.plan.files = files;
        }
    }

    fn save(&mut self, style: &Style, ending: Option<Ending>) -> Result<()> {
        let command = if let Style::Full { command, .. } = style { &command[..] } else { &[] };
        let command: Vec<String> = command.iter().map(|word| quoting::for_shell(word)).collect();
        let files = std::mem::take(&mut self.plan.files);
        let results = self.results(&command, ending);
        // One that can't be written must not cost the others.
        let outcomes: Vec<Result<()>> = files.into_iter().map(|file| file.write(&results)).collect();
        outcomes.into_iter().collect()
    }

    fn results<'a>(&'a self, command: &'a [String], ending: Option<Ending>) -> Results<'a> {
        let all = self.findings.as_slice();
        Results {
            command,
            findings: self.reported.iter().map(|&(index, shape)| (&all[index], shape)).collect(),
            surplus: self.surplus.iter().map(|&index| &all[index]).collect(),
            left_out: self.left_out,
            headline: self.headline(),
            ending,
            errors: &self.failures,
            complete: matches!(ending, Some(Ending::Exited(_)))
                && self.failures.is_empty()
                && !self.cut_short,
            nothing_checked: self.processes == 0,
            shard: self.shard.as_ref().map(|shard| (shard, &self.positions[..])),
            coverage: self.coverage.as_ref(),
        }
    }
}

/// The debugger stops once at each distinct finding, so the earlier ones are continued past.
fn debug_command(stops_before: usize, options: &[OsString], program: &[OsString]) -> String {
    let warpstep = std::env::args_os().next().unwrap_or_else(|| "warpstep".into());
    let program: Vec<String> = program.iter().map(|word| quoting::for_shell(word)).collect();
    let continues = " -ex c".repeat(stops_before);
    let options: String = options.iter().map(|word| format!(" {}", quoting::for_shell(word))).collect();
    format!(
        "{} debug{options} -ex run{continues} --args {}",
        quoting::for_shell(&warpstep),
        program.join(" ")
    )
}
