//! The files that a run leaves behind.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use check::Finding;
use engine::Dim3;

use super::{Coverage, html, json, sarif, suppressions};
use crate::launcher::Ending;

/// The extents of a launch.
#[derive(Clone, Copy)]
pub struct Shape {
    pub grid: Dim3,
    pub block: Dim3,
}

/// How many distinct findings are in no report, and why.
#[derive(Default, Clone, Copy, serde::Serialize)]
pub struct LeftOut {
    pub filtered: usize,
    pub suppressed: usize,
    pub over_limit: usize,
}

/// All that the files are made from.
pub struct Results<'a> {
    /// The program and its arguments, quoted for a shell.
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
    pub coverage: &'a Coverage,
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
}

impl ReportFile {
    pub fn write(mut self, results: &Results) -> Result<()> {
        let text = match self.format {
            Format::Json => json::document(results)?,
            Format::Sarif => serde_json::to_string_pretty(&sarif::log(results))? + "\n",
            Format::Html => html::page(results),
            Format::Lcov => results.coverage.to_string(),
            Format::Suppressions => {
                let reported = results.findings.iter().map(|&(finding, _)| finding);
                suppressions::generate(reported.chain(results.surplus.iter().copied()))
            }
        };
        self.file.write_all(text.as_bytes()).with_context(|| cannot_write(&self.path))
    }
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write the report `{}`", path.display())
}
