//! `warpstep run` and `warpstep check`.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use engine::{Grid, Memory, Mode, Outcome, Workers};

use crate::call_log::{CallLog, ProcessLog};
use crate::launcher::{Client, Ending, Session, signals};
use crate::opencl_options::OpenClOptions;
use crate::report::{JsonFile, Report, Style, say};
use crate::{failure, isa};

/// More threads than any machine has cores, and few enough to start.
const MAX_JOBS: usize = 1024;

#[derive(clap::Args)]
pub struct RunArgs {
    /// How many threads run kernels [default: one for each core]
    #[arg(long, value_name = "N", value_parser = parse_jobs)]
    jobs: Option<NonZeroUsize>,
    /// Write each API call, with its arguments and result, to FILE; %p in the name is the process id
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    /// Run only the first and the last work-group of each OpenCL kernel
    #[arg(long, short, help_heading = "OpenCL")]
    quick: bool,
    #[command(flatten)]
    opencl: OpenClOptions,
}

#[derive(clap::Args)]
pub struct CheckArgs {
    /// Also write the findings to FILE as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// The exit status when there are findings
    #[arg(long, value_name = "N", default_value_t = 1)]
    error_exitcode: u8,
    #[command(flatten)]
    run: RunArgs,
}

fn parse_jobs(text: &str) -> Result<NonZeroUsize, String> {
    let jobs = text.parse().ok().filter(|jobs: &NonZeroUsize| jobs.get() <= MAX_JOBS);
    jobs.ok_or_else(|| format!("give a number from 1 to {MAX_JOBS}"))
}

pub fn run(args: RunArgs) -> Result<u8> {
    let report = Arc::new(Report::new(Style::OneLine, None));
    supervise(&args, Mode::Run, &report)
}

pub fn check(args: CheckArgs) -> Result<u8> {
    let json = args.json.as_deref().map(JsonFile::create).transpose()?;
    let report = Arc::new(Report::new(
        Style::Full { command: args.run.command.clone(), options: args.run.opencl.words() },
        json,
    ));
    let status = supervise(&args.run, Mode::Check, &report)?;
    Ok(if report.has_findings() && !report.has_failed() { args.error_exitcode } else { status })
}

/// Runs the program to its end and completes the report. The result is its status, or our failure's.
fn supervise(args: &RunArgs, mode: Mode, report: &Arc<Report>) -> Result<u8> {
    failure::before_exit({
        let report = report.clone();
        move |message| report.abandon(message)
    });
    let ending = launch(args, mode, report).inspect_err(|error| report.fail(&format!("{error:#}"))).ok();
    // Shells are silent about these two, which are how a user or a pipeline stops a program.
    if let Some(Ending::Killed(signal)) = ending.filter(|_| !report.has_failed())
        && ![libc::SIGINT, libc::SIGPIPE].contains(&signal)
    {
        say(&format!("the program was killed by signal {signal} ({})", signals::describe(signal)));
    }
    report.finish(ending)?;
    Ok(ending.filter(|_| !report.has_failed()).map_or(failure::STATUS, Ending::status))
}

fn launch(args: &RunArgs, mode: Mode, report: &Arc<Report>) -> Result<Ending> {
    let checks = if mode == engine::Mode::Run { engine::Checks::NONE } else { engine::Checks::USUAL };
    let engine = engine::Options { mode, isa: isa::chosen()?, checks };
    let log = args.log.as_deref().map(CallLog::create).transpose()?;
    let settings = protocol::Settings { ends_only: args.quick, ..args.opencl.settings() };
    let config = device::Config { engine, log_calls: log.is_some(), settings };
    let jobs = args.jobs.or_else(|| std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);

    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    let held = signals::Held::new(&mut command);
    let report = report.clone();
    let session = Session::start(command, move |Client { stream, pid, interrupt }| {
        report.count_process();
        let log =
            log.as_ref().and_then(|log| log.open(pid).inspect_err(|e| report.fail(&format!("{e:#}"))).ok());
        let mut runner = Runner { report: &report, log, jobs, workers: None, interrupt: &interrupt };
        device::serve(stream, &config, &mut runner);
    })?;
    let _relay = held.relay(&session);
    session.wait()
}

/// Runs one process's kernels at full speed.
struct Runner<'a> {
    report: &'a Report,
    log: Option<ProcessLog>,
    jobs: NonZeroUsize,
    /// Started by the first launch. Each process has its own, so an endless kernel holds up no other.
    workers: Option<Workers>,
    interrupt: &'a AtomicBool,
}

impl device::Supervisor for Runner<'_> {
    fn advance(&mut self, grid: &mut Grid, memory: &mut Memory, _: &dyn check::Host) -> Outcome {
        let workers = self.workers.get_or_insert_with(|| Workers::new(self.jobs));
        let given_up = self.interrupt.load(Ordering::Relaxed);
        let outcome = if given_up { Outcome::Interrupted } else { grid.run(memory, workers, self.interrupt) };
        if outcome == Outcome::Interrupted {
            self.report.cut_short(&debuginfo::demangle(&grid.kernel().declaration().name));
        }
        outcome
    }

    fn findings(&mut self, findings: Vec<check::Finding>) {
        findings.into_iter().for_each(|finding| self.report.add(finding));
    }

    fn failure(&mut self, message: &str) {
        self.report.fail(message);
    }

    fn note(&mut self, message: &str) {
        say(message);
    }

    fn call(&mut self, line: &str) {
        if let Some(Err(error)) = self.log.as_mut().map(|log| log.write(line)) {
            self.log = None;
            self.report.fail(&format!("{error:#}"));
        }
    }
}
