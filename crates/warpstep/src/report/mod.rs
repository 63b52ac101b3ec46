//! Collects a run's findings, and tells the user.

mod caveats;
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
mod presentation;
mod progress;
mod quoting;
mod rerun;
mod sarif;
mod source;
mod state;
mod suppressions;
mod test_runners;
mod tracefile;
mod unchecked;
mod xml;

use std::sync::{Mutex, MutexGuard, PoisonError};

use check::Finding;
use session::Ending;

pub use coverage::Loaded;
pub use diagnostic::render;
pub use files::Shape;
pub use json::Shard;
pub use merge::{MergeArgs, merge};
pub use names::expand_name;
pub use options::{Plan, ReportOptions};
pub use output::{Framing, has_colour, say, write};
pub use presentation::{Callers, Presentation};
pub use progress::Progress;
pub use quoting::{for_shell, printable};
pub use rerun::Rerun;
pub use test_runners::TestLink;

use coverage::Coverage;
use state::State;
use test_runners::TestRunners;

pub enum Style {
    /// For `run`.
    OneLine,
    /// For `check`.
    Full(Rerun),
    /// For `report merge`.
    Merged,
}

/// Shared by the devices of all the run's processes.
pub struct Report {
    style: Style,
    presentation: Presentation,
    pub sources: sources::Sources,
    state: Mutex<State>,
    pub test_runners: TestRunners,
}

impl Report {
    pub fn new(style: Style, plan: Plan) -> Report {
        let (presentation, test_runners) =
            (plan.presentation, TestRunners::new(plan.presentation.callers, &plan.sources));
        Report {
            style,
            presentation,
            sources: plan.sources.clone(),
            state: Mutex::new(State::new(plan)),
            test_runners,
        }
    }

    /// A new finding is shown at once, since the program may never end. `shape` is its launch's.
    pub fn add(&self, mut finding: Finding, shape: Option<Shape>, test: Option<&TestLink>) {
        source::substitute(&self.sources, &mut finding);
        // A test answers for each occurrence, though the run has seen its like or is past a limit.
        if let Some(test) = test.filter(|_| self.state().exclusion(&finding).is_none()) {
            test.add(&finding);
        }
        self.keep(finding, shape, |finding, stops| self.rerun()?.advice(finding, stops));
    }

    /// If it is to be shown, `advice` gets it, and how many times a debugger stops before it.
    fn keep(
        &self,
        finding: Finding,
        shape: Option<Shape>,
        advice: impl FnOnce(&Finding, usize) -> Option<String>,
    ) {
        let mut state = self.state();
        let reported = state.reported.len();
        let is_shown = state.add(finding, shape);
        if state.reported.len() > reported && self.rerun().is_some() {
            state.draft();
        }
        if !is_shown || !self.presentation.has_findings {
            return;
        }
        let State { findings, reported, .. } = &mut *state;
        let Some(state::Reported { finding, .. }) = reported.last() else { return };
        match &self.style {
            Style::OneLine => say(&printable(&finding.to_string())),
            _ => write(&render(
                &self.sources,
                finding,
                advice(finding, findings.stops_before(finding)).as_deref(),
                self.presentation.callers,
                output::has_colour(),
            )),
        }
    }

    pub fn presentation(&self) -> Presentation {
        self.presentation
    }

    pub fn add_coverage(&self, loaded: &Loaded) {
        let coverage = loaded.measure();
        self.state().coverage.get_or_insert_default().merge(coverage.substituted(&self.sources));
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

    /// Hears of each launch that options choose among.
    pub fn count_choice(&self, symbol: &str, is_checked: bool) {
        self.state().unchecked.count(symbol, is_checked);
    }

    pub fn selects(&self, symbol: &str) -> bool {
        self.state().plan.filter.selects(symbol)
    }

    pub fn has_processes(&self) -> bool {
        self.state().processes > 0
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
        output::start_log();
    }

    pub fn count_test_runner(&self) {
        self.state().test_runners += 1;
    }

    pub fn count_use(&self, usage: device::Usage) {
        let mut state = self.state();
        state.usage = state.usage.max(usage);
    }

    /// Without a summary it is said at once.
    pub fn add_caveat(&self, text: &str) {
        let has_summary = !matches!(self.style, Style::OneLine) && self.presentation.has_summary;
        if self.state().caveats.add(text) && !has_summary {
            say(text);
        }
    }

    pub fn add_unset_copy(&self, text: &str) {
        self.state().caveats.add_unset_copy(text);
    }

    pub fn count_refusal(&self, message: &str) {
        self.state().last_refusal = Some(message.to_owned());
    }

    /// For when the program has started. If warpstep is killed, a new JSON report then says so.
    pub fn begin(&self) {
        self.state().draft();
    }

    pub fn cut_short(&self, kernel: &str) {
        self.state().cut_short = true;
        say(&format!("stopped the kernel `{kernel}`, which was still running after its process had ended"));
    }

    pub fn has_findings(&self) -> bool {
        !self.state().reported.is_empty()
    }

    pub fn has_timed_out(&self) -> bool {
        self.state().findings.as_slice().iter().any(|finding| finding.kind == check::Kind::Timeout)
    }

    pub fn has_failed(&self) -> bool {
        !self.state().failures.is_empty()
    }

    /// `ending` is `None` if the program never ran.
    pub fn finish(&self, ending: Option<Ending>) {
        let gave_up = self.state().gave_up();
        if let Some(message) = gave_up.filter(|_| self.rerun().is_some() && ending == Some(Ending::Exited(0)))
        {
            self.fail(&message);
        }
        let mut state = self.state();
        if !state.results(&[], ending).is_void() {
            output::start_log();
        }
        if !matches!(self.style, Style::OneLine) && self.presentation.has_summary {
            state.summarise(ending);
        }
        state.save(&self.command(), ending);
        self.presentation.last_line(state.reported.len(), !state.failures.is_empty()).inspect(|it| write(it));
    }

    /// Saves what there is, as warpstep is about to die. The dying thread may hold the lock.
    pub fn abandon(&self, message: &str) {
        if let Ok(mut state) = self.state.try_lock() {
            state.failures.push(message.to_owned());
            state.save(&self.command(), None);
        }
    }

    fn rerun(&self) -> Option<&Rerun> {
        if let Style::Full(rerun) = &self.style { Some(rerun) } else { None }
    }

    fn command(&self) -> Vec<String> {
        self.rerun().map(Rerun::quoted_command).unwrap_or_default()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
