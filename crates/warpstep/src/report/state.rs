//! What a report has gathered, and what becomes of each finding.

use anyhow::Result;
use check::{Finding, Findings};

use super::coverage::Coverage;
use super::files::{Format, LeftOut, Results};
use super::{Plan, Shape, Shard, say, source};
use crate::launcher::Ending;

/// How many distinct findings a run keeps. Later ones are only counted.
const MAX_FINDINGS: usize = 10_000;

#[derive(Default)]
pub struct State {
    /// Those that are left out too, as the debugger stops at them.
    pub findings: Findings,
    pub reported: Vec<Reported>,
    /// The findings past `--max-errors`, by index.
    surplus: Vec<usize>,
    pub left_out: LeftOut,
    /// `None` unless it is measured.
    pub coverage: Option<Coverage>,
    pub shard: Option<Shard>,
    /// How far into its recording the run is.
    pub position: u64,
    pub has_selected_kernel: bool,
    /// warpstep's own.
    pub failures: Vec<String>,
    pub processes: usize,
    pub cut_short: bool,
    pub plan: Plan,
}

/// A finding that no filter or limit leaves out.
pub struct Reported {
    index: usize,
    shape: Option<Shape>,
    position: u64,
}

impl State {
    pub fn new(plan: Plan) -> State {
        let coverage = plan.files.iter().any(|file| file.format == Format::Lcov).then(Coverage::default);
        State { plan, coverage, ..State::default() }
    }

    /// Decides what becomes of the newest finding. The result is whether to print it.
    pub fn sort_last(&mut self, shape: Option<Shape>) -> bool {
        let Some((finding, earlier)) = self.findings.as_slice().split_last() else { return false };
        let (index, is_full) = (earlier.len(), earlier.len() >= MAX_FINDINGS);
        if finding.kind == check::Kind::Timeout {
            // Nothing hides it, as the rest of its launch went unchecked.
            self.cut_short = true;
            self.reported.push(Reported { index, shape, position: self.position });
            return true;
        } else if !self.plan.filter.admits(finding) {
            self.left_out.filtered += 1;
        } else if self.plan.suppressions.cover(finding) {
            self.left_out.suppressed += 1;
        } else if self.plan.max_errors.is_some_and(|most| self.reported.len() >= most) {
            self.left_out.over_limit += 1;
            self.surplus.extend((!is_full).then_some(index));
        } else if self.reported.len() >= MAX_FINDINGS {
            self.left_out.dropped += 1;
            if self.left_out.dropped == 1 {
                say(&format!("this is the limit of {MAX_FINDINGS} findings; later ones are only counted"));
            }
        } else {
            self.reported.push(Reported { index, shape, position: self.position });
            return self.plan.print_limit.is_none_or(|limit| self.reported.len() <= limit);
        }
        if is_full {
            self.findings.forget_last();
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
        let LeftOut { filtered, suppressed, over_limit, dropped } = self.left_out;
        let others = [
            (dropped, "more dropped past the limit"),
            (over_limit, "more past --max-errors"),
            (suppressed, "suppressed"),
            (filtered, "filtered out"),
        ];
        let others: Vec<String> = others
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, why)| format!("{count} {why}"))
            .collect();
        if others.is_empty() { found } else { format!("{found} ({})", others.join(", ")) }
    }

    pub fn summarise(&self) {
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
        for &Reported { index, .. } in &self.reported[..printed] {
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
    pub fn draft(&mut self) {
        const ALWAYS: usize = 32;
        if self.reported.len() <= ALWAYS || self.reported.len().is_power_of_two() {
            let mut files = std::mem::take(&mut self.plan.files);
            for file in files.iter_mut().filter(|file| file.takes_drafts()) {
                let errors =
                    ["its run was killed, or has not ended; these are the findings so far".to_owned()];
                file.draft(&Results { errors: &errors, ..self.results(&[], None) });
            }
            self.plan.files = files;
        }
    }

    pub fn save(&mut self, command: &[String], ending: Option<Ending>) -> Result<()> {
        let files = std::mem::take(&mut self.plan.files);
        let results = self.results(command, ending);
        // One that can't be written must not cost the others.
        let outcomes: Vec<Result<()>> = files.into_iter().map(|file| file.write(&results)).collect();
        outcomes.into_iter().collect()
    }

    fn results<'a>(&'a self, command: &'a [String], ending: Option<Ending>) -> Results<'a> {
        let all = self.findings.as_slice();
        Results {
            command,
            findings: self.reported.iter().map(|it| (&all[it.index], it.shape)).collect(),
            surplus: self.surplus.iter().map(|&index| &all[index]).collect(),
            left_out: self.left_out,
            headline: self.headline(),
            ending,
            errors: &self.failures,
            complete: matches!(ending, Some(Ending::Exited(_)))
                && self.failures.is_empty()
                && !self.cut_short,
            nothing_checked: self.processes == 0,
            shard: self
                .shard
                .as_ref()
                .map(|shard| (shard, self.reported.iter().map(|it| it.position).collect())),
            coverage: self.coverage.as_ref(),
        }
    }
}
