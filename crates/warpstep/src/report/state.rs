//! What a report has gathered, and what becomes of each finding.

use std::collections::HashMap;

use check::{Causes, Finding, Findings, Role};
use device::Usage;
use session::Ending;

use super::caveats::Caveats;
use super::coverage::Coverage;
use super::files::{Format, LeftOut, Results};
use super::unchecked::Unchecked;
use super::{Plan, Shape, Shard, say, source};

/// The number of a cause that is past a limit.
const UNREPORTED: usize = usize::MAX;
/// How many distinct findings a run keeps. Later ones are only counted.
const MAX_FINDINGS: usize = 10_000;

#[derive(Default)]
pub struct State {
    /// Those that are left out too, as the debugger stops at them.
    pub findings: Findings,
    pub reported: Vec<Reported>,
    /// Of the findings that no filter or suppression leaves out. Those that are reported have their index there.
    causes: Causes,
    /// For each of the findings that went into a reported one, which that is.
    folded_into: HashMap<usize, usize>,
    /// Those, and the findings past `--max-errors`, by index.
    unsuppressed: Vec<usize>,
    has_used_defaults: bool,
    pub left_out: LeftOut,
    pub unchecked: Unchecked,
    /// `None` unless it is measured.
    pub coverage: Option<Coverage>,
    pub shard: Option<Shard>,
    /// How far into its recording the run is.
    pub position: u64,
    pub has_selected_kernel: bool,
    /// warpstep's own.
    pub failures: Vec<String>,
    pub processes: usize,
    /// Those of the processes that came to run tests, and so may have made no call.
    pub test_runners: usize,
    /// The most that any has used its device.
    pub usage: Usage,
    pub last_refusal: Option<String>,
    pub caveats: Caveats,
    pub cut_short: bool,
    pub plan: Plan,
}

/// A finding that no filter or limit leaves out.
pub struct Reported {
    /// With all that have its cause folded in.
    pub finding: Finding,
    shape: Option<Shape>,
    position: u64,
}

/// What keeps a finding out of the report.
#[derive(PartialEq, Eq)]
pub enum Exclusion {
    Filter,
    Suppression,
    DefaultSuppression,
}

impl State {
    pub fn new(plan: Plan) -> State {
        let coverage = plan.files.iter().any(|file| file.format == Format::Lcov).then(Coverage::default);
        State { plan, coverage, ..State::default() }
    }

    /// Decides what becomes of a finding. The result is whether to print it, and then it is the last reported.
    pub fn add(&mut self, finding: Finding, shape: Option<Shape>) -> bool {
        let (count, new) = (finding.count, self.findings.as_slice().len());
        match self.findings.add(finding) {
            Some(index) if index == new => return self.sort_last(shape),
            Some(index) if let Some(&owner) = self.folded_into.get(&index) => {
                let total = &mut self.reported[owner].finding.count;
                *total = total.saturating_add(count);
            }
            _ => {}
        }
        false
    }

    pub fn exclusion(&self, finding: &Finding) -> Option<Exclusion> {
        // Only our own rules hide it, as the rest of its launch went unchecked.
        let is_timeout = finding.kind == check::Kind::Timeout;
        if !is_timeout && !self.plan.filter.admits(finding) {
            Some(Exclusion::Filter)
        } else if !is_timeout && self.plan.suppressions.cover(&self.plan.sources, finding) {
            Some(Exclusion::Suppression)
        } else {
            self.plan
                .default_suppressions
                .cover(&self.plan.sources, finding)
                .then_some(Exclusion::DefaultSuppression)
        }
    }

    fn sort_last(&mut self, shape: Option<Shape>) -> bool {
        let Some((finding, earlier)) = self.findings.as_slice().split_last() else { return false };
        let (index, is_full, next) = (earlier.len(), earlier.len() >= MAX_FINDINGS, self.reported.len());
        let is_timeout = finding.kind == check::Kind::Timeout;
        self.cut_short |= is_timeout;
        let exclusion = self.exclusion(finding);
        if exclusion == Some(Exclusion::Filter) {
            self.left_out.filtered += 1;
        } else if let Some(suppression) = exclusion {
            self.left_out.suppressed += 1;
            self.has_used_defaults |= suppression == Exclusion::DefaultSuppression;
        } else {
            let is_over_limit = !is_timeout && self.plan.max_errors.is_some_and(|most| next >= most);
            let has_room = is_timeout || !is_over_limit && next < MAX_FINDINGS;
            self.unsuppressed.extend((has_room || !is_full).then_some(index));
            match self
                .causes
                .join(finding, if has_room { Some(next) } else { (!is_full).then_some(UNREPORTED) })
            {
                Some(UNREPORTED) => {}
                Some(owner) => {
                    self.reported[owner].finding.absorb(finding);
                    self.folded_into.extend((!is_full).then_some((index, owner)));
                    self.unsuppressed.pop_if(|last| is_full && *last == index);
                }
                None if has_room => {
                    self.reported.push(Reported { finding: finding.clone(), shape, position: self.position });
                    self.folded_into.insert(index, next);
                    return is_timeout || self.plan.print_limit.is_none_or(|limit| next < limit);
                }
                None if is_over_limit => self.left_out.over_limit += 1,
                None => {
                    self.left_out.dropped += 1;
                    if self.left_out.dropped == 1 {
                        say(&format!(
                            "this is the limit of {MAX_FINDINGS} findings; later ones are only counted"
                        ));
                    }
                }
            }
        }
        if is_full {
            self.findings.forget_last();
        }
        false
    }

    fn is_unchecked(&self) -> bool {
        self.usage == Usage::Questions && self.findings.as_slice().is_empty()
    }

    fn made_calls(&self) -> bool {
        self.processes > self.test_runners || !self.is_unchecked()
    }

    /// What to say of a program that would have used a GPU, and did without ours.
    pub fn gave_up(&self) -> Option<String> {
        let refusal =
            self.last_refusal.as_ref().filter(|_| self.is_unchecked() && self.failures.is_empty())?;
        Some(format!("nothing was checked: the program gave up on the GPU after this: {refusal}"))
    }

    fn headline(&self) -> String {
        let found = match self.reported.len() {
            0 if self.is_unchecked() && !self.failures.is_empty() => "nothing was checked".to_owned(),
            0 if self.processes == 0 => {
                "nothing was checked: the program made no CUDA or OpenCL call".to_owned()
            }
            0 if self.is_unchecked() => {
                "nothing was checked: the program ran no kernel and used no device memory".to_owned()
            }
            0 if self.usage < Usage::Work => "no findings, but no kernel ran".to_owned(),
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

    pub fn summarise(&self, ending: Option<Ending>) {
        if !self.reported.is_empty() || self.failures.is_empty() {
            self.summarise_findings(ending);
        }
        // The tests went on, so these were told long ago.
        if self.test_runners > 0 && !self.failures.is_empty() && !self.is_unchecked() {
            say(&format!("not everything could be checked\n  {}", self.failures.join("\n  ")));
        }
    }

    fn summarise_findings(&self, ending: Option<Ending>) {
        if let Some(coverage) = &self.coverage {
            say(&coverage.summary());
        }
        if self.plan.filter.has_kernels() && !self.has_selected_kernel {
            say("--kernel-name selected no kernel that ran; `warpstep inspect` lists a program's kernels");
        }
        self.unchecked.summary().inspect(|unchecked| say(unchecked));
        let mut summary = self.headline();
        let printed = self.plan.print_limit.unwrap_or(usize::MAX).min(self.reported.len());
        for Reported { finding, .. } in &self.reported[..printed] {
            let Finding { kind, count, locations, .. } = finding;
            let place =
                locations.first().map(|first| format!(" at {}", source::position(&self.plan.sources, first)));
            let times = if *count == 1 { "once".to_owned() } else { format!("{count} times") };
            summary += &format!("\n  {kind}{}, {times}", place.unwrap_or_default());
            summary += &what_was_folded(&self.plan.sources, finding);
        }
        if printed < self.reported.len() {
            summary += &format!("\n  and {} more past --print-limit", self.reported.len() - printed);
        }
        if self.has_used_defaults {
            summary += "\n  races in CuPy's own kernels are suppressed; --no-default-suppressions shows them";
        }
        self.caveats.lines(ending).iter().for_each(|line| summary += &format!("\n  note: {line}"));
        say(&summary);
    }

    /// Keeps the JSON report near the present, as a launcher or a scheduler may kill warpstep at any time.
    pub fn draft(&mut self) {
        const ALWAYS: usize = 32;
        if self.reported.len() <= ALWAYS || self.reported.len().is_power_of_two() {
            let mut files = std::mem::take(&mut self.plan.files);
            for file in &mut files {
                let errors =
                    ["its run was killed, or has not ended; these are the findings so far".to_owned()];
                file.draft(&Results { errors: &errors, ..self.results(&[], None) });
            }
            self.plan.files = files;
        }
    }

    /// Each file that can't be written is a failure, and costs no other.
    pub fn save(&mut self, command: &[String], ending: Option<Ending>) {
        let files = std::mem::take(&mut self.plan.files);
        let results = self.results(command, ending);
        let errors = files.into_iter().filter_map(|file| file.write(&results).err());
        let errors: Vec<String> = errors.map(|error| format!("{error:#}")).collect();
        errors.iter().for_each(|error| say(&format!("error: {error}")));
        self.failures.extend(errors);
    }

    pub fn results<'a>(&'a self, command: &'a [String], ending: Option<Ending>) -> Results<'a> {
        let all = self.findings.as_slice();
        Results {
            command,
            findings: self.reported.iter().map(|it| (&it.finding, it.shape)).collect(),
            unsuppressed: self.unsuppressed.iter().map(|&index| &all[index]).collect(),
            left_out: self.left_out,
            sources: &self.plan.sources,
            unchecked: &self.unchecked,
            headline: self.headline(),
            ending,
            errors: &self.failures,
            notes: self.caveats.lines(ending),
            complete: matches!(ending, Some(Ending::Exited(_)))
                && self.failures.is_empty()
                && !self.cut_short,
            nothing_checked: self.is_unchecked(),
            made_calls: self.made_calls(),
            shard: self
                .shard
                .as_ref()
                .map(|shard| (shard, self.reported.iter().map(|it| it.position).collect())),
            coverage: self.coverage.as_ref(),
        }
    }
}

/// The end of a finding's line in the summary: what it has gained since it was printed.
fn what_was_folded(sources: &sources::Sources, finding: &Finding) -> String {
    const MOST_NAMED: usize = 4;
    let mut text = String::new();
    if !finding.other_kernels.is_empty() {
        text += &format!(" in {} kernels", finding.other_kernels.len() + 1);
    }
    let others = finding.stacks(Role::Other).skip(1).filter(|_| finding.kind == check::Kind::Race);
    let places: Vec<String> = others.map(|stack| source::position(sources, &stack[0])).collect();
    if !places.is_empty() {
        let more = if places.len() > MOST_NAMED { ", ..." } else { "" };
        text += &format!("; also at {}{more}", places[..places.len().min(MOST_NAMED)].join(", "));
    }
    text
}
