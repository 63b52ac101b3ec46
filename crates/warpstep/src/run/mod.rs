//! `warpstep run`, `check` and `record`.

mod record;
mod recorded;
mod replay;
mod reporter;

use std::ffi::OsString;
use std::fs::File;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use engine::{Checks, Mode};
use session::batch::{Session, Shard};
use session::launcher::{self, Ending, signals};
use session::recordings;

use crate::call_log::CallLog;
use crate::failure;
use crate::installation::INSTALLATION;
use crate::options::launches::LaunchOptions;
use crate::options::{CheckOptions, DeviceOptions, SourceMap, timeout};
use crate::output_file::{self, OutputFile, Use};
use crate::report::{MergeArgs, Plan, Report, ReportOptions, Rerun, Style, say};
use crate::sanitizer::processes::ProcessOptions;
use crate::sanitizer::{self, SanitizerOptions};
pub use record::{RecordArgs, record};
use recorded::Recorded;
use reporter::Reporter;

/// More threads than any machine has cores, and few enough to start.
const MAX_JOBS: usize = 1024;

/// compute-sanitizer's values for `--leak-check`.
const LEAK_CHECKS: [&str; 2] = ["full", "no"];

#[derive(clap::Args)]
pub struct RunArgs {
    /// How many threads run kernels [default: one for each core]
    #[arg(long, value_name = "N", value_parser = parse_jobs)]
    jobs: Option<NonZeroUsize>,
    /// Write each API call, with its arguments and result, to FILE; %p in the name is the process id, %q{NAME} a variable
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Run blocks and warps in another order, which this number decides
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// End a kernel that has run for this many seconds, and show where it was
    #[arg(long, value_name = "SECONDS", value_parser = timeout::parse)]
    timeout: Option<Duration>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    /// Run only the first and the last work-group of each OpenCL kernel
    #[arg(long, short, help_heading = "OpenCL")]
    quick: bool,
    #[command(flatten)]
    device: DeviceOptions,
    #[command(flatten)]
    source_map: SourceMap,
    #[arg(skip)]
    leak_check: bool,
    /// From compute-sanitizer's options.
    #[arg(skip)]
    leftovers: device::Leftovers,
    #[arg(skip)]
    launches: LaunchOptions,
    #[arg(skip)]
    processes: ProcessOptions,
    #[arg(skip)]
    preloads: Vec<OsString>,
    #[arg(skip)]
    needs_process: bool,
    /// The recording to make, and whether the kernels that the program compiles should describe their variables.
    #[arg(skip)]
    output: Option<Arc<OutputFile>>,
    #[arg(skip)]
    debug_info: bool,
    /// The recording that stands in for the program.
    #[arg(skip)]
    input: Option<replay::Input>,
}

impl RunArgs {
    fn jobs(&self) -> NonZeroUsize {
        self.jobs.or_else(|| std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN)
    }

    fn adopt(&mut self, options: &SanitizerOptions, is_recorded: bool) -> Result<()> {
        anyhow::ensure!(
            !is_recorded || options.processes.takes_all(),
            "a recording has every process, so it can't be made with --target-processes or its filter"
        );
        self.leftovers = options.leftovers();
        (self.processes, self.preloads) = (options.processes.clone(), options.preload_library.clone());
        self.needs_process = options.require_cuda_init == Some(true);
        Ok(())
    }

    fn subject(&self) -> Subject {
        let path = Path::new(&self.command[0]);
        match recordings::recognise(path) {
            // An empty file here doesn't hide the program of that name.
            Err(_) if launcher::is_on_path(path) => Ok(None),
            subject => Ok(subject?),
        }
    }
}

/// The command's first word as an open file, if it is a recording.
type Subject = Result<Option<File>>;

#[derive(clap::Args)]
#[command(mut_arg("command", |it| it.required(false).required_unless_present("read")))]
pub struct CheckArgs {
    /// The exit status when there are findings
    #[arg(long, value_name = "N", default_value_t = 1)]
    error_exitcode: u8,
    /// Report allocations that are never freed
    #[arg(long, value_name = "WHEN", value_parser = LEAK_CHECKS)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "full")]
    leak_check: Option<String>,
    /// Also write a recording to FILE, as `warpstep record` does
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Check only part I of N of a recording's launches; `warpstep report merge` joins the parts
    #[arg(long, value_name = "I/N", value_parser = replay::parse_shard, conflicts_with = "record")]
    shard: Option<Shard>,
    #[command(flatten)]
    checks: CheckOptions,
    #[command(flatten)]
    reports: ReportOptions,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    launches: LaunchOptions,
    #[command(flatten)]
    sanitizer: SanitizerOptions,
}

type Parse = fn(&[OsString]) -> Option<CheckArgs>;

/// Readies `check`'s command line for clap, and says what it is to check. Options may follow a recording,
/// which has no arguments of its own.
pub fn arrange_words(words: Vec<OsString>, parse: Parse) -> (Vec<OsString>, Option<Subject>) {
    let mut words = join_values(words, parse);
    let Some(CheckArgs { run, .. }) = parse(&words).filter(|args| args.sanitizer.read.is_none()) else {
        return (words, None);
    };
    let (at, subject) = (words.len() - run.command.len(), run.subject());
    if run.command.len() > 1 && words[at - 1] != "--" && matches!(subject, Ok(Some(_))) {
        words[at..].rotate_left(1);
        words = join_values(words, parse);
    }
    (words, Some(subject))
}

/// Joins `--leak-check full` and its like into one word, as clap can't tell an optional value from the program.
/// `parse` reads the start of a command line, to show whether those words are ours.
fn join_values(mut words: Vec<OsString>, parse: Parse) -> Vec<OsString> {
    let is_pair = |pair: &[OsString]| {
        let mut options = sanitizer::OPTIONAL_VALUES.iter();
        options.any(|(name, values)| pair[0] == *name && values.iter().any(|it| pair[1] == *it))
    };
    while let Some(at) = words.windows(2).position(is_pair)
        && parse(&words[..at + 2]).is_some_and(|args| args.run.command.len() == 1)
    {
        let value = words.remove(at + 1);
        words[at].extend(["=".as_ref(), value.as_os_str()]);
    }
    words
}

fn parse_jobs(text: &str) -> Result<NonZeroUsize, String> {
    let jobs = text.parse().ok().filter(|jobs: &NonZeroUsize| jobs.get() <= MAX_JOBS);
    jobs.ok_or_else(|| format!("give a number from 1 to {MAX_JOBS}"))
}

pub fn run(args: RunArgs) -> Result<u8> {
    args.refuse_recording(args.subject()?.as_ref())?;
    let report =
        Arc::new(Report::new(Style::OneLine, Plan::default().with_sources(args.source_map.sources())));
    supervise(&args, Mode::Run, Checks { seed: args.seed, ..Checks::NONE }, &report)
}

/// `subject` is from [`arrange_words`].
pub fn check(mut args: CheckArgs, subject: Option<Subject>) -> Result<u8> {
    args.sanitizer.translate(&mut args.reports, &mut args.record)?;
    if let Some(saved) = args.sanitizer.read {
        return crate::report::merge(MergeArgs::one(
            saved,
            args.error_exitcode,
            args.run.source_map,
            args.reports,
        ));
    }
    args.run.adopt(&args.sanitizer, args.record.is_some())?;
    args.run.launches = args.launches;
    let recording = subject.unwrap_or_else(|| args.run.subject())?;
    if let Some(pattern) = &args.record {
        args.run.refuse_recording(recording.as_ref())?;
        args.run.output = Some(Arc::new(record::claim(pattern, &args.run)?));
    }
    let sources = args.run.source_map.sources();
    args.run.input = replay::Input::open(&args.run, &sources, recording, args.shard)?;
    if args.run.input.is_some() || !launcher::is_on_path(args.run.command[0].as_ref()) {
        output_file::reserve(args.run.command[0].as_ref(), Use::Input);
    }
    let filter = &args.reports.filter;
    args.run.leak_check = args.leak_check.as_deref() == Some("full") || filter.names(check::Kind::Leak);
    args.checks.check_nan |= filter.names(check::Kind::Nan);
    args.checks.seed = args.run.seed.or(args.run.input.as_ref().and_then(|input| input.recording.start.seed));
    let narrowed = filter.narrow(args.checks.checks());
    let checks = Checks { coverage: args.reports.wants_coverage(), ..narrowed };
    let style = Style::Full(Rerun {
        command: args.run.command.clone(),
        options: [args.run.device.words(), args.run.source_map.words(), args.checks.words()].concat(),
        is_narrowed: narrowed != args.checks.checks()
            || args.launches.leaves_some_out()
            || args.shard.is_some_and(|shard| shard.index > 1),
    });
    let report = Arc::new(Report::new(style, args.reports.open()?.with_sources(sources)));
    args.sanitizer.warnings().for_each(|warning| say(&format!("warning: {warning}")));
    let status = supervise(&args.run, Mode::Check, checks, &report)?;
    Ok(if report.has_findings() && !report.has_failed() { args.error_exitcode } else { status })
}

/// Runs the program to its end and completes the report. The result is its status, or our failure's.
fn supervise(args: &RunArgs, mode: Mode, checks: Checks, report: &Arc<Report>) -> Result<u8> {
    let ranks = crate::ranks::Ranks::join();
    failure::before_exit({
        let report = report.clone();
        move |message| report.abandon(message)
    });
    let ending = launch(args, mode, checks, report)
        .inspect_err(|error| report.fail(&format!("{error:#}")))
        .ok()
        .flatten();
    // Shells are silent about these two, which are how a user or a pipeline stops a program.
    if let Some(Ending::Killed(signal)) = ending.filter(|_| !report.has_failed())
        && ![libc::SIGINT, libc::SIGPIPE].contains(&signal)
    {
        say(&format!("the program was killed by signal {signal} ({})", signals::describe(signal)));
    }
    if args.needs_process && !report.has_processes() && !report.has_failed() {
        report.fail("the program made no CUDA or OpenCL call, and --require-cuda-init is on");
    }
    report.finish(ending);
    if let Some(ranks) = ranks {
        ranks
            .leave(ending, report.has_findings() || report.has_failed() || ending != Some(Ending::Exited(0)));
    }
    let status = |ending: Ending| if report.has_timed_out() { timeout::STATUS } else { ending.status() };
    Ok(if report.has_failed() { failure::STATUS } else { status(ending.unwrap_or(Ending::Exited(0))) })
}

/// The result is `None` for a recording that is cut off.
fn launch(args: &RunArgs, mode: Mode, checks: Checks, report: &Arc<Report>) -> Result<Option<Ending>> {
    let engine = session::isa::engine_options(mode, checks)?;
    let log = args.log.as_deref().map(CallLog::claim).transpose()?;
    let settings = protocol::Settings {
        ends_only: args.quick,
        debug: args.debug_info,
        is_recorded: args.output.is_some(),
        ..args.device.choice().settings()
    };
    let RunArgs { leak_check, leftovers, launches, timeout, .. } = *args;
    let device = device::Config {
        engine,
        log_calls: log.is_some(),
        leak_check,
        leftovers,
        settings,
        sources: report.sources.clone(),
    };
    let session =
        Session { installation: &INSTALLATION, device, jobs: args.jobs(), timeout, relays_signals: true };
    let program = Path::new(&args.command[0]);
    let reporter = Arc::new(Reporter {
        report: report.clone(),
        log,
        recorded: args.output.clone().map(|it| Recorded::new(it, session.recording_start(program), report)),
        processes: args.processes.clone(),
        launches,
        measures_coverage: checks.coverage,
    });
    if let Some(input) = &args.input {
        return input.check(program, &session, &reporter);
    }
    let mut command = Command::new(program);
    command.args(&args.command[1..]);
    if !args.preloads.is_empty() {
        let all = Vec::from_iter(args.preloads.iter().cloned().chain(std::env::var_os("LD_PRELOAD")));
        command.env("LD_PRELOAD", all.join(":".as_ref()));
    }
    let ending = session.run(command, reporter.clone())?;
    reporter.log.iter().for_each(CallLog::end);
    reporter.recorded.iter().for_each(|recorded| recorded.end(ending));
    Ok(Some(ending))
}
