//! Results kept on disk, under a hash of all that they depend on.
//!
//! An entry appears by a rename and carries a checksum, so concurrent runs need no locks and a damaged entry
//! is only a miss. Anything here may be deleted at any time.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fmt};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempDir};
use twox_hash::XxHash3_128;

use crate::binary::{seal, unseal};
use crate::error::Error;

/// The entries that were used longest ago go when there are more bytes than this.
const CAPACITY: u64 = 512 << 20;
/// The free space that a compilation may need.
const ROOM: u64 = 8 << 20;
/// The size is checked each time that so many bytes have been written, by whatever processes.
const BYTES_PER_TRIM: u64 = 8 << 20;
/// A file that grows by a byte for each block that is written.
const TALLY: &str = ".written";
const BLOCK: u64 = 4096;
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
        Cache::open_first(name, false)
    }

    /// The same for a few small files that are quick to make again. It prefers a folder that a restart empties.
    pub fn open_in_memory(name: &str) -> Result<Cache, Error> {
        Cache::open_first(name, true)
    }

    fn open_first(name: &str, prefers_memory: bool) -> Result<Cache, Error> {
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
        let first = prefers_memory.then(|| temporary[1].clone());
        let mut folders =
            first.into_iter().chain(home.map(|it| it.join("warpstep").join(name))).chain(temporary);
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
        self.write(&self.folder.join(key.to_string()), &seal(value)).map_err(|error| self.failure(error))
    }

    /// Keeps these files, which have relative paths, in a folder that depends only on them.
    pub fn keep(&self, files: &[(&Path, &[u8])]) -> Result<PathBuf, Error> {
        let named: Vec<_> = files.iter().map(|&(name, text)| (name.as_os_str(), text)).collect();
        let folder = self.folder.join(format!("{:016x}", XxHash3_128::oneshot(&seal(&named)) as u64));
        // First, so that making room for one file doesn't take the others.
        touch(&folder);
        for &(name, text) in files {
            let path = folder.join(name);
            if fs::read(&path).ok().as_deref() != Some(text) {
                let made = path.parent().map_or(Ok(()), fs::create_dir_all);
                made.and_then(|()| self.write(&path, text)).map_err(|error| self.failure(error))?;
            }
        }
        Ok(folder)
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut file = NamedTempFile::new_in(&self.folder)?;
        file.write_all(bytes)?;
        file.persist(path)?;
        // If the count is lost, the next write starts it afresh.
        let _ = self.count_written(bytes.len() as u64);
        Ok(())
    }

    fn count_written(&self, bytes: u64) -> io::Result<()> {
        let mut tally = File::options().create(true).append(true).open(self.folder.join(TALLY))?;
        let before = tally.metadata()?.len();
        // With no count, nothing is known of the size.
        if before == 0 || before * BLOCK + bytes >= BYTES_PER_TRIM {
            trim(children(&self.folder));
            return tally.set_len(1);
        }
        tally.write_all(&vec![0; bytes.div_ceil(BLOCK) as usize])
    }
}

pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Deletes the entries that were used longest ago, until the rest fit. An entry is a file or a whole folder.
pub fn trim(entries: impl Iterator<Item = PathBuf>) {
    let mut entries: Vec<_> = entries.filter_map(|path| Some((usage(&path)?, path))).collect();
    entries.sort();
    let mut total = 0_u64;
    for ((used, size), path) in entries.into_iter().rev() {
        total = total.saturating_add(size);
        if total > CAPACITY && used.elapsed().is_ok_and(|age| age > SPARED) {
            // Another run may be trimming too.
            let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        }
    }
}

/// When anything in an entry was last used, and the bytes of it all. Links are not followed.
fn usage(path: &Path) -> Option<(SystemTime, u64)> {
    let metadata = fs::symlink_metadata(path).ok()?;
    let own = (last_use(&metadata)?, metadata.len().next_multiple_of(BLOCK));
    let inside = metadata.is_dir().then(|| children(path)).into_iter().flatten().filter_map(|it| usage(&it));
    Some(inside.fold(own, |all, one| (all.0.max(one.0), all.1.saturating_add(one.1))))
}

/// The clients only read their entries. Reading a folder says nothing, as a trim does that too.
fn last_use(metadata: &Metadata) -> Option<SystemTime> {
    metadata.modified().ok().max(metadata.accessed().ok().filter(|_| metadata.is_file()))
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
    use std::fs::FileTimes;

    use super::*;

    /// It takes no room on the disk.
    fn old_file(path: &Path, size: u64, hours: u32) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        File::create(path).unwrap().set_len(size).unwrap();
        let time = SystemTime::now() - SPARED * hours;
        for path in [path, path.parent().unwrap()] {
            File::open(path)
                .unwrap()
                .set_times(FileTimes::new().set_modified(time).set_accessed(time))
                .unwrap();
        }
    }

    #[test]
    fn any_write_drops_the_files_and_folders_that_were_used_longest_ago() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, path) = (Cache { folder: folder.path().into() }, |name: &str| folder.path().join(name));
        let names = ["sources/main.cl", "oldest", "used", "newer/header.h"];
        for (name, hours) in names.into_iter().zip([4, 5, 6, 3]) {
            old_file(&path(name), CAPACITY * 2 / 5, hours);
        }
        touch(&path("used"));
        let kept = cache.keep(&[(Path::new("new.cl"), b"text")]).unwrap();
        assert_eq!(names.map(|name| path(name).exists()), [false, false, true, true]);
        assert!(kept.join("new.cl").exists());
    }

    #[test]
    fn the_size_is_checked_again_once_enough_has_been_written() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, large) = (Cache { folder: folder.path().into() }, folder.path().join("large"));
        let store = |key| cache.store(Key(key), &"x".repeat(BYTES_PER_TRIM as usize / 4)).unwrap();
        store(1);
        old_file(&large, CAPACITY, 2);
        (2..5).for_each(store);
        assert!(large.exists());
        store(5);
        assert!(!large.exists() && cache.find::<String>(Key(1)).is_some());
    }
}
