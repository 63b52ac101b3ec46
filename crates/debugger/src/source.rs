//! Source files, by the paths that debug information gives.

use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::{PoisonError, RwLock};

/// Debug information may name any file, so don't read for ever.
const MAX_BYTES: u64 = 64 << 20;

/// Like the working directory, these belong to the whole process.
static FOLDERS: RwLock<Vec<PathBuf>> = RwLock::new(Vec::new());

/// Where a source that has moved is looked for, before the working directory.
pub fn source_folders() -> Vec<PathBuf> {
    FOLDERS.read().unwrap_or_else(PoisonError::into_inner).clone()
}

pub fn set_source_folders(folders: Vec<PathBuf>) {
    *FOLDERS.write().unwrap_or_else(PoisonError::into_inner) = folders;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourceLine {
    pub file: String,
    /// From 1.
    pub line: u32,
}

/// The file's lines without their ends. If it has moved since the build, one of that name in
/// [`source_folders`] or the working directory serves, as in GDB. A line that isn't UTF-8 is taken for Latin-1.
pub fn read_source(path: &str) -> io::Result<Vec<String>> {
    let path = Path::new(path);
    let folders = source_folders().into_iter().chain([PathBuf::new()]).filter(|_| !path.exists());
    let moved =
        folders.filter_map(|folder| Some(folder.join(path.file_name()?))).find(|moved| moved.is_file());
    let path = moved.as_deref().unwrap_or(path);
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("Not a regular file"));
    }
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(lines_of(&bytes))
}

/// Text as lines, whatever its line ends, byte-order mark and encoding.
pub fn lines_of(bytes: &[u8]) -> Vec<String> {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let decode = |line: &[u8]| {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        str::from_utf8(line).map_or_else(|_| line.iter().copied().map(char::from).collect(), str::to_owned)
    };
    bytes.split_inclusive(|&byte| byte == b'\n').map(decode).collect()
}

/// Whether a user who writes `wanted` means the file at `path`: its last parts, or another way to it.
pub(crate) fn is_same_file(wanted: &str, path: &str) -> bool {
    let parts: std::path::PathBuf =
        Path::new(wanted).components().filter(|part| *part != Component::CurDir).collect();
    let path = Path::new(path);
    path.ends_with(&parts)
        || (path.file_name() == parts.file_name()
            && parts.canonicalize().is_ok_and(|real| path.canonicalize().is_ok_and(|other| real == other)))
}
