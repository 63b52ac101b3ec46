//! Stands between one device and its monitor.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use engine::{Grid, Kernel, LinkError, Memory, Outcome, Program, Workers};

use super::monitor::{Event, ProcessMonitor};
use super::watchdog::Watchdog;

/// How long a launch may run whose end the recording lacks: as long as one outlives its program.
const LAST_LAUNCH: Duration = Duration::from_secs(10);

/// Runs one process's kernels at full speed.
pub(super) struct Runner<'a> {
    monitor: Box<dyn ProcessMonitor + 'a>,
    jobs: NonZeroUsize,
    /// Started by the first launch. Each process has its own, so an endless kernel holds up no other.
    workers: Option<Workers>,
    interrupt: Arc<AtomicBool>,
    watchdog: Option<Watchdog>,
    /// In a replay: the entry that starts a launch whose end wasn't recorded.
    pub endless_turn: Option<u64>,
}

impl<'a> Runner<'a> {
    pub fn new(
        monitor: Box<dyn ProcessMonitor + 'a>,
        jobs: NonZeroUsize,
        interrupt: Arc<AtomicBool>,
        watchdog: Option<Watchdog>,
    ) -> Self {
        Runner { monitor, jobs, workers: None, interrupt, watchdog, endless_turn: None }
    }

    /// For when the process has gone.
    pub fn finish(mut self) {
        self.monitor.hear(Event::Gone);
    }

    fn limit_last_launch(&self) {
        let interrupt = self.interrupt.clone();
        std::thread::spawn(move || {
            std::thread::sleep(LAST_LAUNCH);
            interrupt.store(true, Ordering::Relaxed);
        });
    }
}

impl device::Supervisor for Runner<'_> {
    fn advance(&mut self, grid: &mut Grid, memory: &mut Memory, _: &dyn check::Host) -> Outcome {
        let workers = self.workers.get_or_insert_with(|| Workers::new(self.jobs));
        self.monitor.hear(Event::TurnBegins(grid));
        let outcome = match &mut self.watchdog {
            _ if self.interrupt.load(Ordering::Relaxed) => Outcome::Interrupted,
            Some(watchdog) => watchdog.run(grid, memory, workers),
            None => grid.run(memory, workers, &self.interrupt),
        };
        self.monitor.hear(Event::TurnEnded(grid, &outcome));
        outcome
    }

    fn lower(&mut self, program: &Arc<Program>, name: &str) -> Result<Option<Arc<Kernel>>, LinkError> {
        self.watchdog.as_ref().map_or_else(|| program.kernel(name), |watchdog| watchdog.lower(program, name))
    }

    fn checks(&mut self, kernel: &Kernel, launch: &engine::Launch) -> bool {
        self.monitor.checks(kernel, launch)
    }

    fn findings(&mut self, findings: Vec<check::Finding>) {
        self.monitor.hear(Event::Findings(findings));
    }

    fn loaded(&mut self, program: &Arc<Program>) {
        self.monitor.hear(Event::Loaded(program));
    }

    fn failure(&mut self, message: &str) {
        self.monitor.hear(Event::Failure(message));
    }

    fn refused(&mut self, message: &str) {
        self.monitor.hear(Event::Refusal(message));
    }

    fn used(&mut self, usage: device::Usage) {
        self.monitor.hear(Event::Used(usage));
    }

    fn runs_tests(&mut self) {
        self.monitor.hear(Event::RunsTests);
    }

    fn awaits_processes(&mut self) -> bool {
        self.monitor.awaits_processes()
    }

    fn verdict(&mut self) -> protocol::Verdict {
        self.monitor.verdict()
    }

    fn caveat(&mut self, message: &str) {
        self.monitor.hear(Event::Caveat(message));
    }

    fn copied_unset(&mut self, message: &str) {
        self.monitor.hear(Event::UnsetCopy(message));
    }

    fn note(&mut self, message: &str) {
        self.monitor.hear(Event::Note(message));
    }

    fn output(&mut self, stdout: &[u8], stderr: &[u8]) {
        self.monitor.hear(Event::Output { stdout, stderr });
    }

    fn reached(&mut self, position: u64) {
        self.monitor.hear(Event::Reached(position));
        if self.endless_turn == Some(position) {
            self.limit_last_launch();
        }
    }

    fn call(&mut self, line: &str) {
        self.monitor.hear(Event::Call(line));
    }
}
