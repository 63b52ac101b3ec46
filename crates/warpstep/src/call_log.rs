//! `--log FILE`: one line for each API call.

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use rustix::fs::{Access, OFlags};
use rustix::process::Pid;

use crate::report::names::{Stray, expand};
use crate::report::{create_output, printable};

pub enum CallLog {
    /// All processes write to one file.
    Shared(ProcessLog),
    /// `seen` has the processes that have a file already: one that calls `exec` connects again.
    PerProcess { pattern: PathBuf, seen: Mutex<HashSet<Pid>> },
}

pub struct ProcessLog {
    file: File,
    path: PathBuf,
}

impl CallLog {
    /// Fails now, before the program starts, if the log could not be written later.
    pub fn create(pattern: &Path) -> Result<CallLog> {
        let path = expand(pattern, 1, Stray::Kept)?;
        if path == expand(pattern, 2, Stray::Kept)? {
            return Ok(CallLog::Shared(ProcessLog::create(path)?));
        }
        let folder = Path::new(".").join(path.parent().unwrap_or(&path)).join(".");
        rustix::fs::access(&folder, Access::WRITE_OK).with_context(|| cannot_write(pattern))?;
        Ok(CallLog::PerProcess { pattern: pattern.to_owned(), seen: Mutex::default() })
    }

    pub fn open(&self, process: Pid) -> Result<ProcessLog> {
        let (file, path) = match self {
            CallLog::Shared(log) => (log.file.try_clone(), log.path.clone()),
            CallLog::PerProcess { pattern, seen } => {
                let path = expand(pattern, process.as_raw_pid().unsigned_abs(), Stray::Kept)?;
                if seen.lock().unwrap_or_else(PoisonError::into_inner).insert(process) {
                    return ProcessLog::create(path);
                }
                (File::options().append(true).open(&path), path)
            }
        };
        Ok(ProcessLog { file: file.with_context(|| cannot_write(&path))?, path })
    }
}

impl ProcessLog {
    fn create(path: PathBuf) -> Result<ProcessLog> {
        let file = create_output(&path).with_context(|| cannot_write(&path))?;
        rustix::fs::fcntl_setfl(&file, OFlags::APPEND)?;
        Ok(ProcessLog { file, path })
    }

    /// Unbuffered, so that the last call before a hang or a kill is there to read.
    pub fn write(&mut self, line: &str) -> Result<()> {
        self.file
            .write_all(format!("{}\n", printable(line)).as_bytes())
            .with_context(|| cannot_write(&self.path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the log `{}`", path.display())
}
