//! Results kept on disk, under a hash of all that they depend on.
//!
//! An entry appears by a rename and carries a checksum, so concurrent runs need no locks and a damaged entry
//! is only a miss. Anything here may be deleted at any time.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fmt};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempDir};
use twox_hash::XxHash3_128;

use crate::Error;
use crate::binary::{seal, unseal};

/// The entries that were used longest ago go when there are more bytes than this.
const CAPACITY: u64 = 512 << 20;
/// The free space that a compilation may need.
const ROOM: u64 = 8 << 20;
/// One store in this many checks the size.
const STORES_PER_TRIM: u128 = 64;
/// A running program may still need what is younger than this.
const SPARED: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Key(u128);

impl Key {
    pub fn new(inputs: &impl Serialize) -> Key {
        // The code that turns these inputs into a result is an input too.
        const STEPS: [&str; 6] = [
            include_str!("clang.rs"),
            include_str!("compile.rs"),
            include_str!("ir.rs"),
            include_str!("library.rs"),
            include_str!("link.rs"),
            include_str!("signature.rs"),
        ];
        Key::of(&seal(&(STEPS, inputs)))
    }

    /// For a result that depends on these bytes alone.
    pub fn of(bytes: &[u8]) -> Key {
        Key(XxHash3_128::oneshot(bytes))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

pub struct Cache {
    folder: PathBuf,
}

impl Cache {
    /// The folder of this name in the user's cache or, if that can't be written or is full, one among the temporary files.
    pub fn open(name: &str) -> Result<Cache, Error> {
        // SAFETY: it has no arguments and can't fail.
        let user = unsafe { libc::geteuid() };
        let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let home = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
        let temporary = [absolute("TMPDIR").unwrap_or("/tmp".into()), "/dev/shm".into()]
            .map(|parent| parent.join(format!("warpstep-{name}-{user}")));
        let usable = |folder: &PathBuf| {
            DirBuilder::new().recursive(true).mode(0o700).create(folder).is_ok()
                // Whoever else could write here could choose the code that runs.
                && fs::symlink_metadata(folder).is_ok_and(|it| it.uid() == user)
                && fs::metadata(folder).is_ok_and(|it| it.uid() == user && it.mode() & 0o022 == 0)
                && tempfile::tempfile_in(folder).is_ok_and(|file| has_room(&file))
        };
        let mut folders = home.map(|home| home.join("warpstep").join(name)).into_iter().chain(temporary);
        folders.find(usable).map(|folder| Cache { folder }).ok_or_else(|| {
            Error::Unavailable(
                "there is no folder with room for compiled kernels; set XDG_CACHE_HOME to one that you can write"
                    .into(),
            )
        })
    }

    pub fn failure(&self, error: io::Error) -> Error {
        let folder = self.folder.display();
        Error::Unavailable(format!("cannot write in {folder}: {error}; make room, or set XDG_CACHE_HOME"))
    }

    /// A folder that goes when it is dropped.
    pub fn scratch(&self) -> Result<TempDir, Error> {
        tempfile::tempdir_in(&self.folder).map_err(|error| self.failure(error))
    }

    /// The value kept under `key`, or else what `make` gives. Failures are not kept.
    pub fn remember<T: Serialize + DeserializeOwned>(
        &self,
        key: Key,
        make: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        if let Some(value) = self.find(key) {
            return Ok(value);
        }
        let value = make()?;
        // A full disk costs only time.
        let _ = self.store(key, &value);
        Ok(value)
    }

    pub fn find<T: DeserializeOwned>(&self, key: Key) -> Option<T> {
        let path = self.folder.join(key.to_string());
        fs::read(&path).ok().and_then(|bytes| unseal(&bytes)).inspect(|_| touch(&path))
    }

    pub fn store(&self, key: Key, value: &impl Serialize) -> Result<(), Error> {
        let written = self.write(&self.folder.join(key.to_string()), &seal(value));
        if key.0.is_multiple_of(STORES_PER_TRIM) {
            self.trim(CAPACITY);
        }
        written.map_err(|error| self.failure(error))
    }

    /// Keeps these files, which have relative paths, in a folder that depends only on them.
    pub fn keep(&self, files: &[(&Path, &[u8])]) -> Result<PathBuf, Error> {
        let named: Vec<_> = files.iter().map(|&(name, text)| (name.as_os_str(), text)).collect();
        let folder = self.folder.join(format!("{:016x}", XxHash3_128::oneshot(&seal(&named)) as u64));
        for &(name, text) in files {
            let path = folder.join(name);
            if fs::read(&path).ok().as_deref() != Some(text) {
                let made = path.parent().map_or(Ok(()), fs::create_dir_all);
                made.and_then(|()| self.write(&path, text)).map_err(|error| self.failure(error))?;
            }
        }
        touch(&folder);
        Ok(folder)
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut file = NamedTempFile::new_in(&self.folder)?;
        file.write_all(bytes)?;
        file.persist(path)?;
        Ok(())
    }

    fn trim(&self, capacity: u64) {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let described = entries.filter_map(|entry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?.elapsed().ok()?, metadata.len(), entry.path()))
        });
        let mut entries: Vec<_> = described.collect();
        entries.sort();
        let mut total = 0;
        for (age, size, path) in entries {
            total += size;
            if total > capacity && age > SPARED {
                // Another run may be trimming too.
                let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
            }
        }
    }
}

fn has_room(file: &File) -> bool {
    // Some file systems count no blocks at all.
    rustix::fs::fstatvfs(file)
        .map_or(true, |it| it.f_blocks == 0 || it.f_bavail.saturating_mul(it.f_frsize) >= ROOM)
}

/// Marks an entry as used. If that fails, it is only trimmed sooner.
fn touch(path: &Path) {
    let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trimming_drops_what_was_used_longest_ago() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache { folder: folder.path().into() };
        let value = |key: u128, made: u8| cache.remember(Key(key), || Ok(vec![made; 1000])).unwrap()[0];
        for key in 1..=3 {
            value(key, 0);
            let file = File::open(folder.path().join(Key(key).to_string())).unwrap();
            file.set_modified(SystemTime::now() - SPARED * (5 - key as u32)).unwrap();
        }
        assert_eq!(value(1, 9), 0);
        cache.trim(2500);
        assert_eq!([value(1, 9), value(2, 9), value(3, 9)], [0, 9, 0]);
    }
}
