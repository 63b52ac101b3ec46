//! Opens a recording for `check`, `debug` or `inspect`, and says what is in it.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use recording::Recording;
use session::debug::Session;

use crate::replay_memory;
use crate::report::{printable, say};

/// From now on warpstep's memory is bounded.
pub fn open(path: &Path, file: File) -> Result<Recording> {
    replay_memory::bound()?;
    Ok(session::recordings::open(path, file)?)
}

/// Has the session debug a program or a recording. `path` is where `name` was found. The result is whether
/// the file is whole, and if it isn't, the user has been told.
pub fn load(session: &mut Session, name: &Path, path: PathBuf) -> Result<bool> {
    let Some(file) = session::recordings::recognise(&path)? else {
        replay_memory::lift();
        session.load_program(path);
        return Ok(true);
    };
    let recording = open(&path, file)?;
    let cut = cut(name, &recording);
    session.load_recording(path, recording)?;
    Ok(cut.inspect(|cut| say(&format!("error: {cut}"))).is_none())
}

/// The failure that a command must end with, once it has done what it can, if the recording is cut off.
pub fn cut(path: &Path, recording: &Recording) -> Option<String> {
    let (path, launches) = (path.display(), count(recording.launches(), "launch"));
    let message = format!("the recording `{path}` is cut off, and has only the {launches} before the cut");
    recording.ending.is_none().then_some(message)
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "es" })
}

/// With every source that it holds, so that a user can see what they are about to hand on.
pub fn summary(recording: &Recording, amd_gpu: Option<&str>) -> String {
    let recording::Start { warpstep, program, .. } = &recording.start;
    let capability = protocol::Architecture::at_least(recording.newest_ptx()).capability;
    let gpu = amd_gpu.map_or_else(|| format!("sm_{capability}"), str::to_owned);
    let mut lines = vec![format!(
        "a recording of `{program}`, in format {} from warpstep {warpstep}: {} by {} on {gpu}",
        recording.version,
        count(recording.launches(), "launch"),
        count(recording.processes.len() as u64, "process"),
    )];
    lines.extend(recording.sources.keys().map(|path| format!("  it holds the source {path}")));
    lines.extend(
        recording.host_code.first().map(|_| "  it holds host code with its debug information".into()),
    );
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}

/// What kernels printed. It is the recording's text, so it must not act on a terminal.
pub fn harmless(output: &[u8]) -> String {
    String::from_utf8_lossy(output).split('\n').map(printable).collect::<Vec<_>>().join("\n")
}
