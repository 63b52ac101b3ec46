//! Where warpstep's own words go.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use super::printable;

/// From `--log-file`.
static LOG: OnceLock<File> = OnceLock::new();
static HAS_STATUS: AtomicBool = AtomicBool::new(false);

/// Sends all later messages to this file.
pub fn divert_to(file: File) {
    LOG.get_or_init(|| file);
}

/// Writes a message to stderr under warpstep's name. It may hold the user's text, and several lines.
pub fn say(message: &str) {
    let lines: Vec<String> = message.split('\n').map(printable).collect();
    let text = format!("warpstep: {}\n", lines.join("\n"));
    // Our own failure is never only in a file.
    if !log(&text) || message.starts_with("error: ") {
        show(&text);
    }
}

pub fn write(text: &str) {
    if !log(text) {
        show(text);
    }
}

fn log(text: &str) -> bool {
    LOG.get().is_some_and(|mut log| log.write_all(text.as_bytes()).is_ok())
}

/// Writes to stderr in one piece, as the program writes there too. A closed stderr must not end the run.
fn show(text: &str) {
    let mut stderr = io::stderr().lock();
    clear_status();
    let _ = stderr.write_all(text.as_bytes());
}

/// Shows text after the cursor, unwrapped, and leaves the cursor. So the program's unfinished line stays.
pub fn show_status(text: &str) {
    let mut stderr = io::stderr().lock();
    // SAFETY: the call takes any descriptor, and touches no memory.
    let foreground = unsafe { libc::tcgetpgrp(libc::STDERR_FILENO) };
    if foreground == rustix::process::getpgrp().as_raw_pid() {
        HAS_STATUS.store(true, Ordering::Relaxed);
        let _ = stderr.write_all(format!("\x1b7\x1b[?7l\x1b[K{text}\x1b[?7h\x1b8").as_bytes());
    }
}

pub fn clear_status() {
    if HAS_STATUS.swap(false, Ordering::Relaxed) {
        let _ = io::stderr().write_all(b"\x1b[K");
    }
}

/// Whether stderr is a terminal that takes escape sequences.
pub fn is_screen() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").unwrap_or_default() != "dumb"
}

/// See <https://no-color.org>.
pub fn has_colour() -> bool {
    is_screen() && LOG.get().is_none() && std::env::var_os("NO_COLOR").unwrap_or_default().is_empty()
}

/// Creates or empties a file that the user named, unless it is a program: `--json ./app input` is a slip.
pub fn create_output(path: &Path) -> io::Result<File> {
    let mut magic = [0; 4];
    if path.is_file()
        && File::open(path).and_then(|mut old| old.read_exact(&mut magic)).is_ok()
        && magic == *b"\x7fELF"
    {
        return Err(io::Error::other(
            "that would overwrite a program; give the option a file name of its own",
        ));
    }
    File::create(path)
}
