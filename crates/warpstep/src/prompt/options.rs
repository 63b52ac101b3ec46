//! The command line of `warpstep debug`. It is GDB's, whose long options take one dash or two.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use debugger::HostDebugger;

use crate::options::DeviceOptions;

pub const USAGE: &str = "\
Debug a program's kernels and host code, with GDB's and cuda-gdb's commands

Usage: warpstep debug [OPTIONS] [PROGRAM | RECORDING]
       warpstep debug [OPTIONS] --args PROGRAM [ARGS]...

Options:
  --args        Pass everything after PROGRAM to it
  -ex COMMAND   Run a command; may be given many times
  -x FILE       Run the commands in a file
  -iex COMMAND  Run a command before PROGRAM is loaded
  -d FOLDER     Look for moved sources there too
  -batch        Exit after those commands, with status 1 if the last one failed
  -q            Leave out the greeting
  -nx, -nw      Accepted for GDB's sake: there is no init file and no window
  --host-debugger gdb|lldb|none
                What debugs host code; by default GDB, or else LLDB
  --source-map OLD=NEW
                The sources that the build saw in OLD are now in NEW
  --arch sm_NN, --devices N, --memory SIZE, --strict, --check-nan, --seed N
                As for `warpstep check`
  --no-checks   Stop only at faults, as `warpstep run` does; it is faster
  -h, --help    Print help

OpenCL:
  --build-options, --max-wgsize, --local-mem-size and --global-mem-size, as for `warpstep run`";

#[derive(Default)]
pub struct Options {
    pub wants_help: bool,
    pub is_batch: bool,
    pub is_quiet: bool,
    pub host_debugger: HostDebugger,
    pub source_map: Vec<sources::Substitution>,
    pub early_commands: Vec<String>,
    pub actions: Vec<Action>,
    pub program: Option<PathBuf>,
    pub arguments: Vec<OsString>,
    /// For [`DeviceOptions::parse`].
    pub device: Vec<OsString>,
    pub checks: crate::options::CheckOptions,
    pub has_no_checks: bool,
}

pub enum Action {
    Command(String),
    File(PathBuf),
}

impl Options {
    pub fn parse(words: Vec<OsString>) -> Result<Options> {
        let mut options = Options { host_debugger: HostDebugger::Either, ..Options::default() };
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let text = word.to_string_lossy();
            let Some(option) = text.strip_prefix("--").or_else(|| text.strip_prefix('-')) else {
                options.set_program(word)?;
                continue;
            };
            let (name, attached) =
                option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value.into())));
            let value =
                || attached.or_else(|| words.next()).with_context(|| format!("`{text}` needs a value"));
            let command = |value: OsString| value.to_string_lossy().into_owned();
            match name {
                "h" | "help" => options.wants_help = true,
                "batch" => options.is_batch = true,
                "q" | "quiet" | "silent" => options.is_quiet = true,
                "n" | "nx" | "nh" | "nw" | "nowindows" => {}
                "ex" | "eval-command" => options.actions.push(Action::Command(command(value()?))),
                "iex" | "init-eval-command" => options.early_commands.push(command(value()?)),
                "x" | "command" => options.actions.push(Action::File(value()?.into())),
                "host-debugger" => options.host_debugger = command(value()?).parse()?,
                "source-map" => {
                    let pair = crate::options::source_map::parse(&command(value()?));
                    options.source_map.push(pair.map_err(|why| anyhow!("`--source-map`: {why}"))?)
                }
                "d" | "directory" => options.early_commands.push(format!("directory {}", command(value()?))),
                "strict" => options.checks.strict = true,
                "check-nan" => options.checks.check_nan = true,
                "no-checks" => options.has_no_checks = true,
                "seed" => {
                    options.checks.seed = Some(command(value()?).parse().context("`--seed` needs a number")?)
                }
                "args" | "" => {
                    options.set_program(
                        words.next().with_context(|| format!("`{text}` needs a program after it"))?,
                    )?;
                    options.arguments.extend(&mut words);
                }
                _ if DeviceOptions::has(name) => {
                    options.device.extend([format!("--{name}").into(), value()?])
                }
                _ => bail!("`{text}` is not an option of `warpstep debug`; see `warpstep debug --help`"),
            }
        }
        if options.has_no_checks && (options.checks.strict || options.checks.check_nan) {
            bail!("`--no-checks` can't go with `--strict` or `--check-nan`");
        }
        Ok(options)
    }

    fn set_program(&mut self, word: OsString) -> Result<()> {
        if self.program.is_some() {
            bail!(
                "unexpected `{}`; to give the program arguments, write `--args PROGRAM ARGS...`",
                word.display()
            );
        }
        self.program = Some(word.into());
        Ok(())
    }
}
