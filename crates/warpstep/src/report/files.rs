//! The files that a run leaves behind.

use std::path::Path;

use anyhow::{Context, Result};
use check::Finding;
use engine::Dim3;
use session::Ending;

use super::{Coverage, Shard, html, json, sarif, suppressions};
use crate::output_file::OutputFile;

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
    /// Each that was folded into those, and those past `--max-errors`.
    pub unsuppressed: Vec<&'a Finding>,
    pub left_out: LeftOut,
    pub sources: &'a sources::Sources,
    pub unchecked: &'a super::unchecked::Unchecked,
    /// One line, such as `2 findings`.
    pub headline: String,
    pub ending: Option<Ending>,
    pub errors: &'a [String],
    /// The summary's.
    pub notes: Vec<String>,
    pub complete: bool,
    pub nothing_checked: bool,
    pub made_calls: bool,
    /// With the position of each finding.
    pub shard: Option<(&'a Shard, Vec<u64>)>,
    pub coverage: Option<&'a Coverage>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Sarif,
    Html,
    Xml,
    Lcov,
    Suppressions,
}

impl Results<'_> {
    /// Whether the run failed before anything was checked, as it does when a name is mistyped.
    pub fn is_void(&self) -> bool {
        !self.made_calls && self.findings.is_empty() && !self.has_succeeded()
    }

    fn has_succeeded(&self) -> bool {
        self.complete && self.ending == Some(Ending::Exited(0))
    }
}

/// Claimed before the program starts, so that a bad path costs no run.
pub struct ReportFile {
    pub format: Format,
    pub output: OutputFile,
}

impl ReportFile {
    /// An earlier report stays if these results have nothing for it.
    pub fn write(mut self, results: &Results) -> Result<()> {
        let (text, is_worth_it) = match self.format {
            Format::Json => (json::document(results)?, !results.is_void()),
            Format::Sarif => (serde_json::to_string_pretty(&sarif::log(results))? + "\n", !results.is_void()),
            Format::Html => (html::page(results), !results.is_void()),
            Format::Xml => (super::xml::document(results.unsuppressed.iter().copied()), !results.is_void()),
            Format::Lcov => {
                let text = results.coverage.map(Coverage::to_string).unwrap_or_default();
                let is_worth_it = !text.is_empty();
                (text, is_worth_it)
            }
            Format::Suppressions => {
                let text = suppressions::generate(results.sources, results.unsuppressed.iter().copied());
                // Only a whole run shows that none is needed.
                (text, !results.findings.is_empty() || results.has_succeeded() && !results.nothing_checked)
            }
        };
        if !is_worth_it && self.output.has_earlier_content() {
            self.output.say_kept();
            return Ok(());
        }
        self.output.replace(text.as_bytes()).with_context(|| cannot_write(&self.output.path))
    }

    /// Saves what there is so far. If that fails, so will [`ReportFile::write`], which says why.
    pub fn draft(&mut self, results: &Results) {
        let is_worth_it = !results.findings.is_empty() || !self.output.has_earlier_content();
        if self.format == Format::Json
            && self.output.is_replaceable()
            && is_worth_it
            && let Ok(text) = json::document(results)
        {
            let _ = self.output.replace(text.as_bytes());
        }
    }
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write the report `{}`", path.display())
}
