//! The `warpstep` command.

mod call_log;
mod dap;
mod doctor;
mod failure;
mod inspect;
mod installation;
mod manual;
mod ompd_library;
mod options;
mod output_file;
mod prompt;
mod ranks;
mod recordings;
mod replay_memory;
mod report;
mod run;
mod sanitizer;
mod smi;
mod tools;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

const EXAMPLES: &str = "\
Examples:
  nvcc -g -G app.cu -o app
  warpstep check -- ./app
  warpstep debug -ex run ./app
  warpstep check -- pytest";

/// A debugger and correctness checker for CUDA, HIP, OpenCL and OpenMP-offload programs that needs no GPU
#[derive(Parser)]
#[command(name = "warpstep", version, after_help = EXAMPLES)]
enum Command {
    /// Run a program with its kernels on the CPU
    #[command(override_usage = "warpstep run [OPTIONS] -- PROGRAM [ARGS]...")]
    Run(run::RunArgs),
    /// Run a program, or replay a recording, and report the bugs in its use of the GPU
    #[command(
        override_usage = "warpstep check [OPTIONS] -- PROGRAM [ARGS]...\n       warpstep check [OPTIONS] RECORDING"
    )]
    Check(Box<run::CheckArgs>),
    /// Run a program, and save what it gives the GPU for `check` and `debug` to replay anywhere
    #[command(override_usage = "warpstep record [OPTIONS] -o FILE -- PROGRAM [ARGS]...")]
    Record(run::RecordArgs),
    /// Debug a program's kernels, with GDB's and cuda-gdb's commands
    #[command(disable_help_flag = true, override_help = prompt::USAGE)]
    Debug(prompt::DebugArgs),
    /// Serve an editor as its debugger, through the Debug Adapter Protocol
    Dap {
        #[command(flatten)]
        arch: options::ArchOption,
        #[command(flatten)]
        count: options::CountOption,
        #[command(flatten)]
        source_map: options::SourceMap,
    },
    /// Merge the reports of earlier runs
    #[command(subcommand)]
    Report(ReportCommand),
    /// List the kernels and other device code in a file
    Inspect(inspect::InspectArgs),
    /// Say which toolchains are installed, and how to get the others
    Doctor,
    /// Write the OMPD library, through which other debuggers can see OpenMP programs from GCC
    Libompd(ompd_library::WriteArgs),
    /// Print the man page, to read with `man -l -`
    Man,
    /// Print the script that completes warpstep's command lines in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Subcommand)]
enum ReportCommand {
    /// Fold the findings and coverage of many runs, ranks or shards into one report
    Merge(Box<report::MergeArgs>),
}

fn main() -> ExitCode {
    failure::exit_on_panic();
    failure::survive_size_limit();
    let words: Vec<_> = std::env::args_os().collect();
    if words.first().is_some_and(|name| std::path::Path::new(name).ends_with(smi::PROGRAM)) {
        return smi::main(words);
    }
    let words = sanitizer::as_check(words, |start| Command::try_parse_from(start).is_err());
    let (words, subject) = run::arrange_words(words, |start| {
        if let Ok(Command::Check(args)) = Command::try_parse_from(start) { Some(*args) } else { None }
    });
    let command = match Command::try_parse_from(words) {
        Ok(command) => command,
        Err(usage) => {
            let _ = usage.print();
            // clap's own status, 2, could be taken for the program's.
            return ExitCode::from(if usage.use_stderr() { failure::STATUS } else { 0 });
        }
    };
    let status = match command {
        Command::Run(args) => run::run(args),
        Command::Check(args) => run::check(*args, subject),
        Command::Record(args) => run::record(args),
        Command::Debug(args) => prompt::debug(args),
        Command::Dap { arch, count, source_map } => {
            dap::serve(session::DeviceChoice { count: count.devices, ..arch.choice() }, &source_map)
        }
        Command::Report(ReportCommand::Merge(args)) => report::merge(*args),
        Command::Inspect(args) => inspect::inspect(args),
        Command::Doctor => doctor::doctor(),
        Command::Libompd(args) => ompd_library::write(args),
        Command::Man => manual::page(Command::command()),
        Command::Completions { shell } => manual::completions(Command::command(), shell),
    };
    ExitCode::from(status.unwrap_or_else(|error| {
        report::say(&format!("error: {error:#}"));
        failure::STATUS
    }))
}
