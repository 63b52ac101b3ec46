//! Where warpstep's own words go.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;

use super::printable;

/// Writes a message to stderr under warpstep's name. It may hold the user's text, and several lines.
pub fn say(message: &str) {
    let lines: Vec<String> = message.split('\n').map(printable).collect();
    write(&format!("warpstep: {}\n", lines.join("\n")));
}

/// Writes to stderr in one piece, as the program writes there too. A closed stderr must not end the run.
pub fn write(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// See <https://no-color.org>.
pub fn has_colour() -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    io::stderr().is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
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
