//! Finds and reads the source files that debug information names.

mod authors;
mod changes;
mod line_tables;
mod text;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

pub use authors::is_users_file;
pub use changes::Change;
pub use text::{LineReader, decode, may_be_same, read_text};

/// Debug information may name any file, so don't read for ever.
pub const MAX_BYTES: u64 = 64 << 20;

/// What the build saw in `from` is now in `to`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Substitution {
    pub from: PathBuf,
    pub to: PathBuf,
}

/// Where one session's sources are, and what is known of them. Its clones share all that.
#[derive(Clone, Default)]
pub struct Sources(Arc<(RwLock<Settings>, Mutex<changes::Known>)>);

impl std::fmt::Debug for Sources {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_tuple("Sources").field(&self.substitutions()).finish()
    }
}

/// Some of a file's lines, by their numbers.
pub type Lines = BTreeMap<u32, String>;

#[derive(Default)]
struct Settings {
    substitutions: Vec<Substitution>,
    folders: Vec<PathBuf>,
    supplied: BTreeMap<PathBuf, Vec<u8>>,
    /// What reports have quoted, by the path after substitution.
    quoted: BTreeMap<String, Lines>,
    forbids_disk: bool,
}

impl Sources {
    fn settings(&self) -> RwLockReadGuard<'_, Settings> {
        self.0.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn settings_mut(&self) -> RwLockWriteGuard<'_, Settings> {
        self.0.0.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds to the lines that a report has of a file. From now on only those are known of it.
    pub fn add_quoted(&self, path: &str, lines: Lines) {
        let mut settings = self.settings_mut();
        let path = settings.substitute(Path::new(path)).to_string_lossy().into_owned();
        let known = settings.quoted.entry(path).or_default();
        lines.into_iter().for_each(|(number, text)| _ = known.entry(number).or_insert(text));
    }

    /// `None` unless a report has named the file.
    pub fn quoted(&self, path: &str, numbers: RangeInclusive<u32>) -> Option<Lines> {
        Some(
            self.settings()
                .quoted
                .get(path)?
                .range(numbers)
                .map(|(&number, text)| (number, text.clone()))
                .collect(),
        )
    }

    pub fn substitutions(&self) -> Vec<Substitution> {
        self.settings().substitutions.clone()
    }

    /// It comes after the others, and replaces any with the same `from`.
    pub fn add_substitution(&self, new: Substitution) {
        self.remove_substitution(&new.from);
        self.settings_mut().substitutions.push(new);
    }

    /// Whether there was one.
    pub fn remove_substitution(&self, from: &Path) -> bool {
        self.settings_mut().substitutions.extract_if(.., |old| old.from == from).count() > 0
    }

    /// Where a file that is not in its place is looked for.
    pub fn folders(&self) -> Vec<PathBuf> {
        self.settings().folders.clone()
    }

    pub fn set_folders(&self, folders: Vec<PathBuf>) {
        self.settings_mut().folders = folders;
    }

    /// Gives a file's content, which is then read in place of the disk's.
    pub fn supply(&self, path: &str, content: Vec<u8>) {
        self.settings_mut().supplied.insert(path.into(), content);
    }

    /// From now on only what is yet to be supplied is read, as the paths come from someone else.
    pub fn forbid_disk(&self) {
        let mut settings = self.settings_mut();
        (settings.forbids_disk, settings.supplied) = (true, BTreeMap::new());
        self.forget_changes();
    }

    /// Undoes [`Sources::forbid_disk`], and forgets what was supplied.
    pub fn allow_disk(&self) {
        let mut settings = self.settings_mut();
        (settings.forbids_disk, settings.supplied) = (false, BTreeMap::new());
        self.forget_changes();
    }

    pub fn has_disk(&self) -> bool {
        !self.settings().forbids_disk
    }

    /// The path after the first substitution that fits it, whether or not a file is there.
    pub fn substitute(&self, path: &str) -> String {
        self.settings().substitute(Path::new(path)).to_string_lossy().into_owned()
    }

    /// Where the file is now; `path` itself if it is nowhere on the disk.
    pub fn locate(&self, path: &str) -> String {
        self.settings()
            .find(Path::new(path))
            .map_or_else(|| path.to_owned(), |found| found.to_string_lossy().into())
    }

    pub fn exists(&self, path: &str) -> bool {
        let (settings, path) = (self.settings(), Path::new(path));
        settings.supplied(path).is_some() || settings.find(path).is_some()
    }

    pub fn bytes(&self, path: &str) -> io::Result<Vec<u8>> {
        let (settings, path) = (self.settings(), Path::new(path));
        if let Some(content) = settings.supplied(path) {
            return Ok(content.to_vec());
        }
        let Some(found) = settings.find(path) else {
            if settings.forbids_disk {
                return Err(io::Error::new(io::ErrorKind::NotFound, "Not in the recording"));
            }
            return path.metadata().and(Err(io::Error::other("Not a regular file")));
        };
        read_bytes(&found)
    }

    /// The file's text, as [`decode`] gives it.
    pub fn read(&self, path: &str) -> io::Result<String> {
        self.bytes(path).map(|content| decode(&content))
    }
}

fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    File::open(path)?.take(MAX_BYTES).read_to_end(&mut content)?;
    Ok(content)
}

impl Settings {
    fn substitute(&self, path: &Path) -> PathBuf {
        let moved = self.substitutions.iter().find_map(|Substitution { from, to }| {
            // `.` stands for the folder of every relative path.
            let rest = Path::new(".").join(path).strip_prefix(Path::new(".").join(from)).ok()?.to_owned();
            Some(if rest.as_os_str().is_empty() { to.clone() } else { to.join(rest) })
        });
        moved.unwrap_or_else(|| path.to_owned())
    }

    /// A report's paths have been substituted already.
    fn supplied(&self, path: &Path) -> Option<&[u8]> {
        let renamed = || Some(self.supplied.iter().find(|(old, _)| self.substitute(old) == path)?.1);
        self.supplied.get(path).or_else(renamed).map(Vec::as_slice)
    }

    fn find(&self, path: &Path) -> Option<PathBuf> {
        if self.forbids_disk {
            return None;
        }
        // The longest end of the path comes first, to tell `a/kernel.cu` from `b/kernel.cu`.
        let parts: Vec<_> = path.iter().filter(|part| *part != "/").collect();
        let ends = (0..parts.len()).map(|first| parts[first..].iter().collect::<PathBuf>());
        let in_folders = ends.flat_map(|end| self.folders.iter().map(move |folder| folder.join(&end)));
        [self.substitute(path), path.to_owned()].into_iter().chain(in_folders).find(|place| place.is_file())
    }
}
