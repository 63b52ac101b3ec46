//! Source files, by the paths that debug information gives.

use std::io;
use std::path::{Component, Path, PathBuf};

use sources::Sources;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourceLine {
    pub file: String,
    /// From 1.
    pub line: u32,
}

/// As in GDB, the last resort is a file of that name in the working directory.
fn shown_for<'a>(sources: &Sources, path: &'a str) -> &'a str {
    path.rsplit('/').next().filter(|name| !sources.exists(path) && sources.exists(name)).unwrap_or(path)
}

pub fn read_source(sources: &Sources, path: &str) -> io::Result<String> {
    sources.read(shown_for(sources, path))
}

/// Why the text that [`read_source`] gives may not be the one that was compiled.
pub fn source_change(sources: &Sources, path: &str) -> Option<sources::Change> {
    sources.change(path, shown_for(sources, path))
}

/// Whether a user who writes `wanted` means the file at `path`: its last parts, or another way to it or to
/// where it has moved.
pub(crate) fn is_same_file(sources: &Sources, wanted: &str, path: &str) -> bool {
    let parts: PathBuf = Path::new(wanted).components().filter(|part| *part != Component::CurDir).collect();
    let is_there = || {
        let now = PathBuf::from(sources.locate(path));
        now.ends_with(&parts)
            || parts.canonicalize().is_ok_and(|real| now.canonicalize().is_ok_and(|other| real == other))
    };
    // A command file in Latin-1 has lost the letters of its names.
    let mut own = Path::new(path).iter().rev().map(|part| part.to_string_lossy());
    let ends_alike = parts
        .iter()
        .rev()
        .all(|part| own.next().is_some_and(|own| sources::may_be_same(&own, &part.to_string_lossy())));
    ends_alike || (Path::new(path).file_name() == parts.file_name() && is_there())
}
