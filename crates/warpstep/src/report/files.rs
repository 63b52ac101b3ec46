//! The files that a run leaves behind.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use check::Finding;
use engine::Dim3;

use super::{Coverage, Shard, html, json, sarif, suppressions};
use crate::launcher::Ending;

/// The extents of a launch.
#[derive(Clone, Copy)]
pub struct Shape {
    pub grid: Dim3,
    pub block: Dim3,
}

/// How many distinct findings are in no report, and why.
#[derive(Default, Clone, Copy, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct LeftOut {
    pub filtered: usize,
    pub suppressed: usize,
    pub over_limit: usize,
    /// Past the most that a run keeps.
    #[serde(skip_serializing_if = "is_zero")]
    pub dropped: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl LeftOut {
    pub fn add(&mut self, more: LeftOut) {
        // A report's numbers may be anything, and later findings are still counted.
        let sum = |a: usize, b: usize| a.saturating_add(b).min(usize::MAX / 2);
        self.filtered = sum(self.filtered, more.filtered);
        self.suppressed = sum(self.suppressed, more.suppressed);
        self.over_limit = sum(self.over_limit, more.over_limit);
        self.dropped = sum(self.dropped, more.dropped);
    }
}

/// All that the files are made from.
pub struct Results<'a> {
    /// The program and its arguments, quoted for a shell. Empty for merged runs.
    pub command: &'a [String],
    pub findings: Vec<(&'a Finding, Option<Shape>)>,
    /// Those past `--max-errors`.
    pub surplus: Vec<&'a Finding>,
    pub left_out: LeftOut,
    /// One line, such as `2 findings`.
    pub headline: String,
    pub ending: Option<Ending>,
    pub errors: &'a [String],
    pub complete: bool,
    pub nothing_checked: bool,
    /// With the position of each finding.
    pub shard: Option<(&'a Shard, Vec<u64>)>,
    pub coverage: Option<&'a Coverage>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Sarif,
    Html,
    Lcov,
    Suppressions,
}

/// Opened before the program starts, so that a bad path costs no run and an old report can't linger.
pub struct ReportFile {
    pub format: Format,
    pub file: File,
    pub path: PathBuf,
    pub has_draft: bool,
}

impl ReportFile {
    pub fn write(self, results: &Results) -> Result<()> {
        let text = match self.format {
            Format::Json => json::document(results)?,
            Format::Sarif => serde_json::to_string_pretty(&sarif::log(results))? + "\n",
            Format::Html => html::page(results),
            Format::Lcov => results.coverage.map(Coverage::to_string).unwrap_or_default(),
            Format::Suppressions => {
                let reported = results.findings.iter().map(|&(finding, _)| finding);
                suppressions::generate(reported.chain(results.surplus.iter().copied()))
            }
        };
        // A draft is overwritten before it is cut, so that there is never less than it.
        let cut = |()| if self.has_draft { self.file.set_len(text.len() as u64) } else { Ok(()) };
        (&self.file).write_all(text.as_bytes()).and_then(cut).with_context(|| cannot_write(&self.path))
    }

    /// Whether it can be written more than once. `/dev/stdout` may be a file that has other text too.
    pub fn takes_drafts(&self) -> bool {
        self.format == Format::Json && self.path.is_file() && !self.path.is_symlink()
    }

    /// Saves what there is so far. If that fails, so will [`ReportFile::write`], which says why.
    pub fn draft(&mut self, results: &Results) {
        self.has_draft = true;
        if let Ok(text) = json::document(results) {
            let _ = self.file.write_all_at(text.as_bytes(), 0);
        }
    }
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write the report `{}`", path.display())
}
