//! Collects a run's findings, and tells the user.

mod diagnostic;
mod json;
mod output;
mod quoting;
mod source;

use std::ffi::OsString;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use check::{Finding, Findings};

pub use diagnostic::render;
pub use json::JsonFile;
pub use output::{create_output, has_colour, say, write};
pub use quoting::printable;

use crate::launcher::Ending;

pub enum Style {
    /// For `run`.
    OneLine,
    /// For `check`. `command` is the program and its arguments; the debugger needs `options` too.
    Full { command: Vec<OsString>, options: Vec<OsString> },
}

/// Shared by the devices of all the run's processes.
pub struct Report {
    style: Style,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    findings: Findings,
    /// warpstep's own.
    failures: Vec<String>,
    processes: usize,
    cut_short: bool,
    json: Option<JsonFile>,
}

impl Report {
    pub fn new(style: Style, json: Option<JsonFile>) -> Report {
        Report { style, state: Mutex::new(State { json, ..State::default() }) }
    }

    /// A new finding is shown at once, since the program may never end.
    pub fn add(&self, finding: Finding) {
        let mut state = self.state();
        if !state.findings.add(finding) {
            return;
        }
        let Some((finding, earlier)) = state.findings.as_slice().split_last() else { return };
        match &self.style {
            Style::OneLine => say(&printable(&finding.to_string())),
            Style::Full { command, options } => {
                let stops_before = earlier.iter().filter(|earlier| earlier.kernel.is_some()).count();
                let debug = finding.kernel.is_some().then(|| debug_command(stops_before, options, command));
                write(&render(finding, debug.as_deref(), output::has_colour()));
            }
        }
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
        !self.state().findings.as_slice().is_empty()
    }

    pub fn has_failed(&self) -> bool {
        !self.state().failures.is_empty()
    }

    /// `ending` is `None` if the program never ran.
    pub fn finish(&self, ending: Option<Ending>) -> Result<()> {
        let mut state = self.state();
        if matches!(self.style, Style::Full { .. }) {
            state.summarise();
        }
        state.save(ending)
    }

    /// Saves what there is, as warpstep is about to die. The dying thread may hold the lock.
    pub fn abandon(&self, message: &str) {
        if let Ok(mut state) = self.state.try_lock() {
            state.failures.push(message.to_owned());
            let _ = state.save(None);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn summarise(&self) {
        let findings = self.findings.as_slice();
        let mut summary = match findings.len() {
            0 if !self.failures.is_empty() => return,
            0 if self.processes == 0 => "nothing was checked: the program made no CUDA call".to_owned(),
            0 => "no findings".to_owned(),
            1 => "1 finding".to_owned(),
            count => format!("{count} findings"),
        };
        for Finding { kind, count, locations, .. } in findings {
            let place = locations.first().map(|first| format!(" at {}", source::position(first)));
            let times = if *count == 1 { "once".to_owned() } else { format!("{count} times") };
            summary += &format!("\n  {kind}{}, {times}", place.unwrap_or_default());
        }
        say(&summary);
    }

    fn save(&mut self, ending: Option<Ending>) -> Result<()> {
        let Some(file) = self.json.take() else { return Ok(()) };
        file.write(self.findings.as_slice(), ending, &self.failures, self.cut_short)
    }
}

/// The debugger stops once at each distinct finding, so the earlier ones are continued past.
fn debug_command(stops_before: usize, options: &[OsString], program: &[OsString]) -> String {
    let warpstep = std::env::args_os().next().unwrap_or_else(|| "warpstep".into());
    let program: Vec<String> = program.iter().map(|word| quoting::for_shell(word)).collect();
    let continues = " -ex c".repeat(stops_before);
    let options: String = options.iter().map(|word| format!(" {}", quoting::for_shell(word))).collect();
    format!("{} debug{options} -ex run{continues} --args {}", quoting::for_shell(&warpstep), program.join(" "))
}
