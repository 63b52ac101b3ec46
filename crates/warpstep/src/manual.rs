//! `warpstep man` and `warpstep completions`, both made from the command line's definition.

use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::{Arg, Args, Command};
use clap_complete::Shell;
use clap_mangen::Man;

use crate::options::{CheckOptions, DeviceOptions, SourceMap};

const DESCRIPTION: &str = r".SH DESCRIPTION
warpstep runs an unmodified program with its kernels on the CPU.
It finds memory errors, races and unset values in one pass,
and steps through any GPU thread, forwards and backwards.
.PP
.EX
nvcc \-g \-G app.cu \-o app
warpstep check \-\- ./app
warpstep debug \-ex run ./app
.EE
";

const ENDING: &str = r".SH EXIT STATUS
125 for warpstep's own failure.
Otherwise 1, or \fB\-\-error\-exitcode\fR, if there were findings.
Otherwise 124 if, under \fBrun\fR, a kernel ran past \fB\-\-timeout\fR.
Otherwise the program's status, or 128 plus the signal that killed it.
.SH SEE ALSO
The full manual and the examples, which packages install in \fIshare/doc/warpstep\fR.
.PP
\fBgdb\fR(1)
";

pub fn page(mut top: Command) -> Result<u8> {
    top = top.disable_help_subcommand(true);
    top.build();
    let (man, mut page) = (Man::new(top.clone()), Vec::new());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    write!(page, ".SH SYNOPSIS\n\\fBwarpstep\\fR \\fICOMMAND\\fR [\\fIOPTIONS\\fR]\n{DESCRIPTION}")?;
    top.get_subcommands_mut().try_for_each(|command| section(command, &mut page))?;
    page.extend(ENDING.bytes());
    print(&page)
}

fn section(command: &mut Command, page: &mut Vec<u8>) -> io::Result<()> {
    if command.has_subcommands() {
        return command.get_subcommands_mut().try_for_each(|command| section(command, page));
    }
    let literal = |text: &str| -> String {
        text.lines().map(|line| format!("\\&{}\n", line.replace('\\', r"\e").replace('-', r"\-"))).collect()
    };
    writeln!(page, ".SH \"{}\"", command.get_bin_name().unwrap_or_default().to_uppercase())?;
    if command.get_name() == "debug" {
        return write!(page, ".nf\n{}.fi\n", literal(crate::prompt::USAGE));
    }
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    write!(page, "{}.PP\n.nf\n{}.fi\n", literal(&about), literal(&command.render_usage().to_string()))?;
    let mut options = Vec::new();
    Man::new(command.clone()).render_options_section(&mut options)?;
    page.write_all(String::from_utf8_lossy(&options).replace("\n.SH ", "\n.SS ").as_bytes())
}

pub fn completions(top: Command, shell: Shell) -> Result<u8> {
    // `debug` reads its own options, as GDB's have one dash or two.
    let mut top = top.mut_subcommand("debug", |debug| {
        let debug = SourceMap::augment_args(CheckOptions::augment_args(DeviceOptions::augment_args(debug)));
        let flags = ["args", "batch", "help", "quiet"].map(|name| Arg::new(name).long(name).num_args(0));
        let valued = ["command", "directory", "eval-command", "seed"].map(|name| Arg::new(name).long(name));
        let host = Arg::new("host-debugger").long("host-debugger").value_parser(["gdb", "lldb", "none"]);
        debug
            .args(flags)
            .args(valued)
            .arg(host)
            .about(crate::prompt::USAGE.lines().next().unwrap_or_default())
    });
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut top, "warpstep", &mut script);
    print(&script)
}

fn print(text: &[u8]) -> Result<u8> {
    match io::stdout().write_all(text) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(0),
        written => written.map(|()| 0).context("cannot write to stdout"),
    }
}
