//! What each running test has caused, in its own process and in those that it started.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use check::{Causes, Finding};
use protocol::Verdict;
use rustix::process::Pid;
use sources::Sources;

use super::diagnostic::render;
use super::presentation::Callers;
use super::printable;

/// How many findings, and how many of each kind of message, one test's report shows.
const MOST_SHOWN: usize = 10;

/// The processes that run tests.
pub struct TestRunners {
    running: Mutex<Vec<Weak<TestRunner>>>,
    callers: Callers,
    sources: Sources,
}

pub struct TestRunner {
    pid: Pid,
    current: Mutex<Test>,
    /// Its descendants that have a device.
    clients: Mutex<Vec<Pid>>,
}

#[derive(Default)]
struct Test {
    findings: Vec<Finding>,
    causes: Causes,
    has_more: bool,
    failures: Vec<String>,
    refusals: Vec<String>,
}

/// One process's way to the test that it works for.
pub struct TestLink {
    pid: Pid,
    runner: Arc<TestRunner>,
    callers: Callers,
    sources: Sources,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `None` for a process that has ended.
fn parent(pid: Pid) -> Option<Pid> {
    let stat = std::fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
    // The state and the parent follow the name, which may hold anything.
    let mut fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?.split_whitespace();
    fields.next().filter(|&state| state != "Z")?;
    Pid::from_raw(fields.next()?.parse().ok()?)
}

impl TestRunners {
    pub fn new(callers: Callers, sources: &Sources) -> TestRunners {
        TestRunners { running: Mutex::default(), callers, sources: sources.clone() }
    }

    pub fn add(&self, pid: Pid) -> TestLink {
        let runner = Arc::new(TestRunner { pid, current: Mutex::default(), clients: Mutex::default() });
        let mut runners = lock(&self.running);
        runners.retain(|runner| runner.strong_count() > 0);
        runners.push(Arc::downgrade(&runner));
        TestLink { pid, runner, callers: self.callers, sources: self.sources.clone() }
    }

    /// To the process's nearest ancestor that runs tests.
    pub fn link(&self, pid: Pid) -> Option<TestLink> {
        let runners: Vec<_> = lock(&self.running).iter().rev().filter_map(Weak::upgrade).collect();
        runners.first()?;
        let mut ancestors = std::iter::successors(parent(pid), |&pid| parent(pid));
        let runner = ancestors.find_map(|ancestor| runners.iter().find(|it| it.pid == ancestor))?.clone();
        lock(&runner.clients).push(pid);
        Some(TestLink { pid, runner, callers: self.callers, sources: self.sources.clone() })
    }
}

impl TestLink {
    pub fn add(&self, finding: &Finding) {
        let Test { findings, causes, has_more, .. } = &mut *lock(&self.runner.current);
        let next = Some(findings.len()).filter(|&next| next < MOST_SHOWN);
        match causes.join(finding, next) {
            Some(known) => findings[known].absorb(finding),
            None if next.is_some() => findings.push(finding.clone()),
            None => *has_more = true,
        }
    }

    pub fn fail(&self, message: &str) {
        keep(&mut lock(&self.runner.current).failures, message);
    }

    pub fn refuse(&self, message: &str) {
        keep(&mut lock(&self.runner.current).refusals, message);
    }

    /// Whether a process has ended whose device may have more to tell.
    pub fn awaits_processes(&self) -> bool {
        lock(&self.runner.clients).iter().any(|&pid| parent(pid).is_none())
    }

    /// Takes all that has come since the last one.
    pub fn verdict(&self) -> Verdict {
        let Test { findings, has_more, failures, refusals, .. } =
            std::mem::take(&mut *lock(&self.runner.current));
        let mut errors: String = findings
            .iter()
            .map(|finding| render(&self.sources, finding, None, self.callers, false))
            .collect();
        if has_more {
            errors += "more findings are left out here, and are in warpstep's own output\n";
        }
        errors.extend(failures.iter().map(|failure| format!("error: {failure}\n")));
        Verdict { errors: errors.trim_end().to_owned(), notes: refusals.join("\n"), needs_recovery: false }
    }
}

impl Drop for TestLink {
    fn drop(&mut self) {
        let mut clients = lock(&self.runner.clients);
        clients.iter().position(|&pid| pid == self.pid).map(|at| clients.swap_remove(at));
    }
}

fn keep(messages: &mut Vec<String>, message: &str) {
    let message = message.split('\n').map(printable).collect::<Vec<_>>().join("\n");
    if messages.len() < MOST_SHOWN && !messages.contains(&message) {
        messages.push(message);
    }
}
