//! Adjusts the compilers that run as programs under warpstep, so that what they build has PTX and lines.
//!
//! nvcc's own options are left alone: whatever they are, it runs `cicc`, `ptxas`, `fatbinary` and the host's
//! compiler, and this library is loaded into each before its `main`. The PTX goes into the output itself,
//! which therefore needs no cache and can be copied anywhere. The device's machine code is not changed.

mod arguments;
mod cubin;
mod device_tools;
mod host_tools;

use std::ffi::{CStr, OsStr, OsString, c_char, c_int};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Signal, WaitOptions};

use arguments::Arguments;

/// With the value `0`, compilers do only what they are told.
const SWITCH: &str = "WARPSTEP_KEEP_PTX";

/// What becomes of a tool's run.
enum Plan {
    Unchanged,
    /// The same program starts again, with these arguments.
    Restart(Arguments),
    /// The first word is another program, which runs in its place.
    Replace(Arguments),
    /// This is done once the tool has succeeded.
    Afterwards(Box<dyn FnOnce() -> io::Result<()>>),
}

/// The C library gives constructors the program's arguments.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn(c_int, *const *const c_char) = {
    extern "C" fn at_start(count: c_int, words: *const *const c_char) {
        // SAFETY: these are `main`'s arguments.
        let word = |index| OsStr::from_bytes(unsafe { CStr::from_ptr(*words.add(index)) }.to_bytes()).into();
        let Ok(program) = std::env::current_exe() else { return };
        if let Some(adjust) = program.file_name().and_then(|name| adjuster(name.to_str()?))
            && count > 1
            && std::env::var_os(SWITCH).is_none_or(|value| value != "0")
            && let Err(error) = adjust(Arguments((1..count as usize).map(word).collect()))
                .and_then(|plan| carry_out(plan, &program, word(0)))
        {
            fail(&program, &error);
        }
    }
    at_start
};

fn adjuster(name: &str) -> Option<fn(Arguments) -> io::Result<Plan>> {
    // As in `x86_64-linux-gnu-g++-12` and `clang-22`.
    let unversioned = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.' || it == '-');
    Some(match unversioned.rsplit('-').next()? {
        "cicc" => device_tools::cicc,
        "ptxas" => device_tools::ptxas,
        "fatbinary" => device_tools::fatbinary,
        "nvlink" => device_tools::nvlink,
        "gcc" | "g++" | "cc" | "c++" | "clang" | "clang++" => host_tools::compiler,
        "strip" => host_tools::strip,
        "ccache" => host_tools::ccache,
        "sccache" => host_tools::sccache,
        // Triton's copy for newer GPUs.
        _ if name.starts_with("ptxas-") => device_tools::ptxas,
        _ => return None,
    })
}

fn carry_out(plan: Plan, program: &Path, name: OsString) -> io::Result<()> {
    match plan {
        Plan::Unchanged => Ok(()),
        Plan::Restart(Arguments(words)) => Err(Command::new(program).arg0(name).args(words).exec()),
        Plan::Replace(Arguments(words)) => Err(Command::new(&words[0]).args(&words[1..]).exec()),
        Plan::Afterwards(finish) => {
            let Some(tool) = fork()? else { return Ok(()) };
            let ended =
                rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(tool), WaitOptions::empty()))?;
            let (_, status) = ended.ok_or(io::ErrorKind::NotFound)?;
            if status.exit_status() == Some(0) {
                finish()?;
            }
            // SAFETY: none of these has conditions. The tool has run its exit handlers, in the child.
            unsafe {
                if let Some(signal) = status.terminating_signal() {
                    libc::signal(signal, libc::SIG_DFL);
                    libc::raise(signal);
                }
                libc::_exit(status.exit_status().unwrap_or(1))
            }
        }
    }
}

/// The child goes on to be the tool, and gets `None`.
fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: before `main` the process has one thread. A child that is ignored would leave no status.
    let child = unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::fork()
    };
    match child {
        ..0 => Err(io::Error::last_os_error()),
        0 => Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL)).map(|()| None)?),
        _ => Ok(Pid::from_raw(child)),
    }
}

/// A build that went on would fail only when its program runs, and then for no visible reason.
fn fail(program: &Path, error: &io::Error) -> ! {
    let program = program.display();
    let _ = writeln!(
        io::stderr(),
        "warpstep: error: cannot keep PTX and lines in the output of {program}: {error}; \
         {SWITCH}=0 builds without them"
    );
    crate::stdio::exit_failed()
}
