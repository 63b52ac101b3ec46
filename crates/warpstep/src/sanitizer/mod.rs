//! compute-sanitizer's command lines, for `warpstep check`. The options that we have of our own are elsewhere.

mod ignored;
pub mod processes;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::report::{Callers, Framing, Presentation, ReportOptions};
use processes::ProcessOptions;

/// Under this name the binary is `warpstep check`.
pub const PROGRAM: &str = "compute-sanitizer";
const HEADING: &str = "From compute-sanitizer (its other options are accepted too)";
const DEFAULT_PREFIX: &str = "=========";

/// Flags that its older releases gave a value, with their values. `--leak-check` is ours too.
pub const OPTIONAL_VALUES: [(&str, [&str; 2]); 9] = {
    const SWITCH: [&str; 2] = ["yes", "no"];
    [
        ("--leak-check", ["full", "no"]),
        ("--xml", SWITCH),
        ("--track-unused-memory", SWITCH),
        ("--generate-coredump", SWITCH),
        ("--force-blocking-launches", SWITCH),
        ("--check-cache-control", SWITCH),
        ("--check-optix", SWITCH),
        ("--check-optix-leaks", SWITCH),
        ("--kill", SWITCH),
    ]
};

fn yes_or_no() -> impl TypedValueParser<Value = bool> {
    PossibleValuesParser::new(["yes", "no", "true", "false"]).map(|word| word == "yes" || word == "true")
}

/// A flag that may have `yes` or `no` after it.
fn switch(flag: clap::Arg) -> clap::Arg {
    let flag =
        flag.action(clap::ArgAction::Set).value_name("yes|no").value_parser(yes_or_no()).required(false);
    flag.num_args(0..=1)
        .require_equals(true)
        .default_missing_value("yes")
        .default_value("no")
        .hide_possible_values(true)
}

const SWITCHES: [&str; 3] = ["xml", "track_unused_memory", "generate_coredump"];

#[derive(clap::Args)]
#[command(next_help_heading = HEADING)]
#[command(mut_args(|it| if SWITCHES.contains(&it.get_id().as_str()) { switch(it) } else { it }))]
pub struct SanitizerOptions {
    #[command(flatten)]
    pub processes: ProcessOptions,
    /// With `no`, don't report API calls that fail
    #[arg(long, value_name = "WHICH", value_parser = ["all", "extended", "explicit", "no"])]
    report_api_errors: Option<String>,
    /// Report device allocations that are not all written by the time they are freed
    #[arg(long, hide_default_value = true)]
    track_unused_memory: bool,
    /// Report only those of which at least this much is unused
    #[arg(long, value_name = "PERCENT", default_value_t = 0, value_parser = clap::value_parser!(u8).range(..=100))]
    unused_memory_threshold: u8,
    /// Report modules that are never unloaded, in a program that uses only the driver API
    #[arg(long)]
    detect_missing_module_unload: bool,
    /// With `yes`, fail if the program makes no CUDA or OpenCL call
    #[arg(long, value_name = "yes|no", value_parser = yes_or_no(), hide_possible_values = true)]
    pub require_cuda_init: Option<bool>,
    /// Load these libraries into the program, before warpstep's
    #[arg(long, value_name = "LIBRARIES", value_delimiter = ',')]
    pub preload_library: Vec<OsString>,
    /// The same as --json, or with --xml the findings in compute-sanitizer's XML
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Have --save write XML, which --suppressions reads
    #[arg(long, hide_default_value = true)]
    xml: bool,
    /// Show the findings that --save wrote without --xml, and run no program
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    pub read: Option<PathBuf>,
    /// The same as --record, to the file that --coredump-name gives
    #[arg(long, hide_default_value = true)]
    generate_coredump: bool,
    #[arg(long, value_name = "FILE", default_value = "core_%p.wsr", hide = true)]
    coredump_name: PathBuf,
    /// Start each line with TEXT, and end with an `ERROR SUMMARY` line
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prefix: Option<String>,
    /// Print no summary
    #[arg(long)]
    quiet: bool,
    #[arg(long, value_parser = ["info", "auto", "warn", "error", "fatal"], hide = true)]
    print_level: Option<String>,
    /// Whose callers to show
    #[arg(long, value_name = "WHOSE", value_parser = ["yes", "host", "device", "no"])]
    show_backtrace: Option<String>,
    /// How many of a kernel's callers to show; 0 is no limit
    #[arg(long, value_name = "N")]
    num_callers_device: Option<usize>,
    /// The same for a host call
    #[arg(long, value_name = "N")]
    num_callers_host: Option<usize>,
    #[arg(long, value_parser = parse_mode, hide = true)]
    mode: Option<String>,
    #[command(flatten)]
    ignored: ignored::Ignored,
}

fn parse_mode(mode: &str) -> Result<String, &'static str> {
    let why = "warpstep must start the program itself, so the only mode is launch-and-attach";
    (mode == "launch-and-attach").then(|| mode.to_owned()).ok_or(why)
}

impl SanitizerOptions {
    /// Sets the options of ours that these stand for.
    pub fn translate(&self, reports: &mut ReportOptions, record: &mut Option<PathBuf>) -> anyhow::Result<()> {
        anyhow::ensure!(!self.xml || self.save.is_some(), "--xml needs `--save FILE`");
        if self.report_api_errors.as_deref() == Some("no") {
            reports.filter.skip(check::Kind::ApiError);
        }
        if let Some(path) = &self.save {
            reports.save(path, self.xml)?;
        }
        if self.generate_coredump {
            record.get_or_insert_with(|| self.coredump_name.clone());
        }
        let callers = |side: &str, count: Option<usize>| match self.show_backtrace.as_deref() {
            Some(shown) if shown != "yes" && shown != side => Some(0),
            _ => count.map(|count| if count == 0 { usize::MAX } else { count }),
        };
        let prefix = self.prefix.clone().or_else(|| is_our_name().then(|| DEFAULT_PREFIX.to_owned()));
        reports.presentation = Presentation {
            has_summary: !self.quiet,
            has_last_line: prefix.is_some(),
            has_findings: self.print_level.as_deref() != Some("fatal"),
            is_racecheck: reports.filter.is_racecheck(),
            callers: Callers {
                device: callers("device", self.num_callers_device),
                host: callers("host", self.num_callers_host),
            },
        };
        Framing { prefix, uses_stdout: is_our_name() }.install();
        Ok(())
    }

    /// What the user should know of options that had no effect.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.ignored.warnings.iter().map(String::as_str)
    }

    pub fn leftovers(&self) -> device::Leftovers {
        device::Leftovers {
            unused_percent: self.track_unused_memory.then_some(self.unused_memory_threshold),
            modules: self.detect_missing_module_unload,
        }
    }
}

fn is_our_name() -> bool {
    std::env::args_os().next().is_some_and(|name| Path::new(&name).ends_with(PROGRAM))
}

/// Makes compute-sanitizer's command line warpstep's. `-q` is Oclgrind's `--quick` there.
pub fn as_check(mut words: Vec<OsString>, is_option: impl Fn(&[OsString]) -> bool) -> Vec<OsString> {
    if !is_our_name() {
        return words;
    }
    if words.get(1).is_some_and(|word| word == "-v" || word == "--version") {
        return ["warpstep", "--version"].map(OsString::from).into();
    }
    words.splice(..1, ["warpstep", "check"].map(OsString::from));
    if let Some(at) = words.iter().position(|word| word == "-q").filter(|&at| is_option(&words[..at])) {
        words[at] = "--quiet".into();
    }
    words
}
