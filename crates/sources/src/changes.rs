//! Whether a source is still the text that its code was compiled from.
//!
//! A checksum settles that, or else a size. nvcc and GCC store neither, so then the rule is GDB's: the source
//! must be no more recent than the binary. Code that is compiled as the program runs is held to the text that
//! was there when it was loaded.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};

use crate::Sources;
use crate::line_tables::{self, Compiled};

/// Reports and recordings store it, so a name that has been released stays.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
pub enum Change {
    MoreRecent { binary: String },
    OtherText { binary: String },
    EditedSinceLoading,
}

/// It follows the source's name.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Change::MoreRecent { binary } => write!(f, "is more recent than `{binary}`"),
            Change::OtherText { binary } => write!(f, "has changed since `{binary}` was built"),
            Change::EditedSinceLoading => write!(f, "has changed since the program loaded it"),
        }
    }
}

struct Build {
    modified: SystemTime,
    /// By file name.
    sources: BTreeMap<OsString, HashSet<Compiled>>,
    /// Its line tables are read only once a line is to be shown.
    has_line_tables: bool,
}

#[derive(Default)]
pub(crate) struct Known {
    builds: BTreeMap<PathBuf, Build>,
    /// Each file's time and checksum, by where it is.
    loaded: BTreeMap<String, (SystemTime, [u8; 16])>,
    supplied: BTreeMap<String, Change>,
}

impl Sources {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.1.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn checksum(&self, path: &str) -> Option<[u8; 16]> {
        self.bytes(path).ok().map(|bytes| Md5::digest(bytes).into())
    }

    /// Tells of a file of compiled code, and of sources that its line tables may lack, each with any size it had.
    pub fn note_build<'a>(&self, binary: &Path, sources: impl IntoIterator<Item = (&'a str, Option<u64>)>) {
        let Some((binary, modified)) = binary.canonicalize().ok().zip(modified(binary)) else { return };
        let (mut known, new) =
            (self.known(), || Build { modified, sources: BTreeMap::new(), has_line_tables: false });
        let build = known.builds.entry(binary).or_insert_with(new);
        if build.modified != modified {
            *build = new();
        }
        build.add(sources.into_iter().map(|(path, size)| Compiled { path: path.into(), size, md5: None }));
    }

    /// Tells that the program has just taken its code from this source as it is now.
    pub fn note_loaded(&self, path: &str) {
        let place = self.locate(path);
        if let Some(time) = modified(&place)
            && self.known().loaded.get(&place).is_none_or(|&(earlier, _)| earlier != time)
            && let Some(md5) = self.checksum(path)
        {
            self.known().loaded.insert(place, (time, md5));
        }
    }

    /// Gives what a recording or a report says of one of its sources.
    pub fn supply_change(&self, path: &str, change: Change) {
        self.known().supplied.insert(self.substitute(path), change);
    }

    pub(crate) fn forget_changes(&self) {
        self.known().supplied.clear();
    }

    /// Why the text in `shown` may not be what was compiled as `path`. The two are usually the same.
    pub fn change(&self, path: &str, shown: &str) -> Option<Change> {
        let (moved, place, has_disk) = (self.substitute(path), self.locate(shown), self.has_disk());
        let Known { builds, loaded, supplied } = &mut *self.known();
        if let Some(change) = supplied.get(path).or(supplied.get(&moved)) {
            return Some(change.clone());
        }
        let time = has_disk.then(|| modified(&place))??;
        if loaded.get(&place).is_some_and(|&(then, md5)| then != time && self.checksum(shown) != Some(md5)) {
            return Some(Change::EditedSinceLoading);
        }
        builds.iter_mut().find_map(|(binary, build)| {
            if !std::mem::replace(&mut build.has_line_tables, true)
                && modified(binary) == Some(build.modified)
            {
                build.add(line_tables::read(binary).unwrap_or_default());
            }
            build.judge(self, binary, (path, shown), time)
        })
    }

    /// `path` may have been substituted already.
    fn is_same_file(&self, compiled: &Path, path: &str) -> bool {
        let real = |path: &str| Path::new(&self.locate(path)).canonicalize().ok();
        Path::new(path).ends_with(compiled.strip_prefix(".").unwrap_or(compiled))
            || real(path).is_some_and(|file| Some(file) == real(&compiled.to_string_lossy()))
    }
}

fn modified(path: impl AsRef<Path>) -> Option<SystemTime> {
    path.as_ref().metadata().and_then(|file| file.modified()).ok()
}

impl Build {
    fn add(&mut self, sources: impl IntoIterator<Item = Compiled>) {
        for source in sources {
            self.sources
                .entry(source.path.file_name().unwrap_or_default().into())
                .or_default()
                .insert(source);
        }
    }

    /// `time` is the shown file's.
    fn judge(
        &self,
        sources: &Sources,
        binary: &Path,
        (path, shown): (&str, &str),
        time: SystemTime,
    ) -> Option<Change> {
        let namesakes = self.sources.get(Path::new(path).file_name()?)?;
        let entries = Vec::from_iter(namesakes.iter().filter(|it| sources.is_same_file(&it.path, path)));
        let (first, binary) = (entries.first()?, binary.file_name()?.to_string_lossy().into_owned());
        let text = || sources.bytes(shown).ok();
        let is_other = if entries.iter().any(|it| it.md5.is_some()) {
            let md5 = sources.checksum(shown)?;
            entries.iter().filter_map(|it| it.md5).any(|built| built != md5)
        } else if let Some(size) = entries.iter().find_map(|it| it.size) {
            text()?.len() as u64 != size
        } else if time <= self.modified || self.modified <= SystemTime::UNIX_EPOCH + Duration::from_secs(1) {
            // Reproducible builds give a binary one of those two times.
            false
        } else if first.path.is_absolute() && first.path.is_file() && modified(&first.path)? <= self.modified
        {
            // A copy is shown, and the original is still there to compare it with.
            let original = crate::read_bytes(&first.path).ok()?;
            let [original, copy] = [original, text()?].map(|bytes| crate::decode(&bytes));
            original.trim_end().lines().map(str::trim).ne(copy.trim_end().lines().map(str::trim))
        } else {
            return Some(Change::MoreRecent { binary });
        };
        is_other.then_some(Change::OtherText { binary })
    }
}
