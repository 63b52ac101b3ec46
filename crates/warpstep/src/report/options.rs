//! The options of `check` that choose what is reported, and where.

use std::fs::TryLockError;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::files::{Format, ReportFile, cannot_write};
use super::filter::Filter;
use super::names::{self, Stray};
use super::output;
use super::suppressions::Suppressions;

const HEADING: &str = "Reports (in a file's name, %q{NAME} is a variable and %p the process id)";

#[derive(clap::Args)]
pub struct ReportOptions {
    /// Also write the findings to FILE as JSON
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    json: Option<PathBuf>,
    /// Also write the findings to FILE as SARIF 2.1.0, for code scanning
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    sarif: Option<PathBuf>,
    /// Also write the findings to FILE as one HTML page
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    html: Option<PathBuf>,
    /// Write the line and branch coverage of device code to FILE, in lcov's format
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    coverage: Option<PathBuf>,
    /// Write warpstep's messages to FILE instead of stderr
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    log_file: Option<PathBuf>,
    /// Leave out the findings that FILE describes; may be repeated
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    suppressions: Vec<PathBuf>,
    /// Write suppressions for this run's findings to FILE
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    gen_suppressions: Option<PathBuf>,
    /// Report only the first N findings; 0 is no limit
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = HEADING)]
    max_errors: usize,
    /// Print only the first N findings, but keep all in report files; 0 is no limit
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = HEADING)]
    print_limit: usize,
    #[command(flatten)]
    pub filter: Filter,
}

/// What the options ask for, with their files read or opened.
#[derive(Default)]
pub struct Plan {
    pub(super) files: Vec<ReportFile>,
    pub(super) filter: Filter,
    pub(super) suppressions: Suppressions,
    pub(super) max_errors: Option<usize>,
    pub(super) print_limit: Option<usize>,
}

impl ReportOptions {
    pub fn wants_coverage(&self) -> bool {
        self.coverage.is_some()
    }

    pub(super) fn outputs(&self) -> impl Iterator<Item = &Path> {
        let all =
            [&self.json, &self.sarif, &self.html, &self.coverage, &self.gen_suppressions, &self.log_file];
        all.into_iter().filter_map(|path| path.as_deref())
    }

    /// No output may be one of the command's `inputs`.
    pub fn open(self, inputs: &[PathBuf]) -> Result<Plan> {
        let inputs: Vec<PathBuf> = inputs.iter().filter_map(|path| real_file(path)).collect();
        let suppressions = Suppressions::read(&self.suppressions)?;
        let mut taken: Vec<PathBuf> = self.suppressions.iter().filter_map(|path| real_file(path)).collect();
        let mut create = |path: &Path| {
            ensure!(
                real_file(path).is_none_or(|file| !inputs.contains(&file)),
                "`{}` is an input too; give the option a file name of its own",
                path.display()
            );
            ensure!(
                real_file(path).is_none_or(|file| !taken.contains(&file)),
                "two options name `{}`; give each a file of its own",
                path.display()
            );
            let file = output::create_output(path).with_context(|| cannot_write(path))?;
            if path.is_file() && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
                output::say(&format!(
                    "another run is writing `{}` too; put %p, or a rank's %q{{VARIABLE}}, in the name",
                    path.display()
                ));
            }
            taken.extend(real_file(path));
            Ok(file)
        };
        let wanted = [
            (Format::Json, self.json),
            (Format::Sarif, self.sarif),
            (Format::Html, self.html),
            (Format::Lcov, self.coverage),
            (Format::Suppressions, self.gen_suppressions),
        ];
        let mut files = Vec::new();
        for (format, path) in wanted.into_iter().filter_map(|(format, path)| Some((format, path?))) {
            let path = super::expand_name(&path)?;
            files.push(ReportFile { format, file: create(&path)?, path, has_draft: false });
        }
        if let Some(pattern) = self.log_file {
            output::divert_to(create(&names::expand(&pattern, std::process::id(), Stray::Refused)?)?);
        }
        let [max_errors, print_limit] = [self.max_errors, self.print_limit].map(|n| (n != 0).then_some(n));
        Ok(Plan { files, filter: self.filter, suppressions, max_errors, print_limit })
    }
}

fn real_file(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok().filter(|path| path.is_file())
}
