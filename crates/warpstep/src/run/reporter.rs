//! Turns a run's events into its report, its log and its progress line.

use std::io::Write;
use std::sync::Arc;

use engine::Outcome;
use rustix::process::Pid;
use session::batch::{Event, Monitor, Process, ProcessMonitor};

use super::recorded::Recorded;
use crate::call_log::{CallLog, ProcessLog};
use crate::options::launches::{LaunchOptions, Launches};
use crate::recordings;
use crate::report::{Loaded, Plan, Progress, Report, Shape, Style, TestLink, say};
use crate::sanitizer::processes::ProcessOptions;

pub struct Reporter {
    pub report: Arc<Report>,
    pub log: Option<CallLog>,
    pub recorded: Option<Recorded>,
    pub processes: ProcessOptions,
    pub launches: LaunchOptions,
    pub measures_coverage: bool,
}

impl Monitor for Reporter {
    fn started(&self) {
        self.report.begin();
        self.recorded.iter().for_each(Recorded::begin);
    }

    fn checks(&self, process: Pid) -> bool {
        self.processes.takes(process)
    }

    fn watch(&self, process: Process) -> Box<dyn ProcessMonitor + '_> {
        let pid = match process {
            Process::Checked(pid) => Some(pid),
            Process::Replayed => None,
            Process::Unchecked => {
                let own = ProcessReporter::new(Arc::new(Report::new(
                    Style::OneLine,
                    Plan::presented_as(self.report.presentation()).with_sources(self.report.sources.clone()),
                )));
                return Box::new(ProcessReporter { main_report: Some(self.report.clone()), ..own });
            }
        };
        self.report.count_process();
        let log = self.log.as_ref().zip(pid).map(|(log, pid)| log.open(pid));
        Box::new(ProcessReporter {
            log: log.and_then(|log| log.inspect_err(|error| self.report.fail(&format!("{error:#}"))).ok()),
            loaded: self.measures_coverage.then(Loaded::default),
            launches: Launches::new(self.launches),
            pid,
            test: pid.and_then(|pid| self.report.test_runners.link(pid)),
            ..ProcessReporter::new(self.report.clone())
        })
    }

    fn archive(&self) -> Option<&recording::Archive> {
        self.recorded.as_ref()?.archive()
    }
}

struct ProcessReporter {
    report: Arc<Report>,
    /// A process that isn't checked has a report of its own. Only warpstep's failures count for this one.
    main_report: Option<Arc<Report>>,
    log: Option<ProcessLog>,
    /// Of the latest launch, which any finding in a kernel comes from.
    shape: Option<Shape>,
    progress: Option<Progress>,
    /// Only for coverage.
    loaded: Option<Loaded>,
    launches: Launches,
    /// `None` in a replay.
    pid: Option<Pid>,
    test: Option<TestLink>,
}

impl ProcessReporter {
    fn new(report: Arc<Report>) -> ProcessReporter {
        ProcessReporter {
            report,
            main_report: None,
            log: None,
            shape: None,
            progress: Progress::start(),
            loaded: None,
            launches: Launches::default(),
            pid: None,
            test: None,
        }
    }
}

impl ProcessMonitor for ProcessReporter {
    fn hear(&mut self, event: Event) {
        let report = &*self.report;
        match event {
            Event::Loaded(program) => self.loaded.iter_mut().for_each(|loaded| loaded.add_program(program)),
            Event::TurnBegins(grid) => {
                self.shape = Some(Shape { grid: grid.launch().grid, block: grid.launch().block });
                report.count_launch(grid.kernel().symbol());
                self.loaded.iter_mut().for_each(|loaded| loaded.add_kernel(grid.kernel()));
                self.progress.iter().for_each(|progress| progress.resume(grid));
            }
            Event::TurnEnded(grid, outcome) => {
                self.progress.iter().for_each(Progress::pause);
                self.launches.note_turn(grid, outcome);
                if *outcome == Outcome::Interrupted {
                    report.cut_short(&debuginfo::demangle(grid.kernel().symbol()));
                }
            }
            Event::Findings(mut findings) => {
                findings.retain(|finding| !self.launches.hides(finding));
                findings.into_iter().for_each(|finding| report.add(finding, self.shape, self.test.as_ref()));
            }
            Event::Failure(message) => {
                self.test.iter().for_each(|test| test.fail(message));
                report.fail(message);
            }
            Event::Refusal(message) => {
                self.test.iter().for_each(|test| test.refuse(message));
                report.count_refusal(message);
            }
            Event::Note(message) => say(message),
            Event::Caveat(message) => report.add_caveat(message),
            Event::UnsetCopy(message) => report.add_unset_copy(message),
            Event::Used(usage) => report.count_use(usage),
            Event::RunsTests => {
                report.count_test_runner();
                self.test = self.pid.map(|pid| report.test_runners.add(pid));
            }
            Event::Call(line) => {
                if let Some(Err(error)) = self.log.as_ref().map(|log| log.write(line)) {
                    self.log = None;
                    report.fail(&format!("{error:#}"));
                }
            }
            Event::Output { stdout, stderr } => {
                // A reader that has gone must not end the check.
                let _ = std::io::stdout().write_all(recordings::harmless(stdout).as_bytes());
                let _ = std::io::stderr().write_all(recordings::harmless(stderr).as_bytes());
            }
            Event::Reached(position) => report.set_position(position),
            Event::Gone => {
                self.loaded.iter().for_each(|loaded| report.add_coverage(loaded));
                if let Some(main) = self.main_report.as_ref().filter(|_| report.has_failed()) {
                    main.fail("a process that is not checked could not be run");
                }
            }
        }
    }

    fn checks(&mut self, kernel: &engine::Kernel, launch: &engine::Launch) -> bool {
        self.launches.admit(kernel, launch, &self.report)
    }

    fn awaits_processes(&mut self) -> bool {
        self.test.as_ref().is_some_and(TestLink::awaits_processes)
    }

    fn verdict(&mut self) -> protocol::Verdict {
        self.test.as_ref().map(TestLink::verdict).unwrap_or_default()
    }
}
