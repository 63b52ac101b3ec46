//! The options of `check` that choose what is reported, and where.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::files::{Format, ReportFile, cannot_write};
use super::filter::Filter;
use super::names::{self, Stray};
use super::output;
use super::presentation::Presentation;
use super::suppressions::Suppressions;
use crate::output_file::{self, OutputFile, Use};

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
    /// Also report the races in CuPy's own kernels
    #[arg(long, help_heading = HEADING)]
    no_default_suppressions: bool,
    /// Write suppressions for this run's findings to FILE
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    gen_suppressions: Option<PathBuf>,
    /// Report only the first N findings; 0 is no limit
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = HEADING)]
    max_errors: usize,
    /// Print only the first N findings, but keep all in report files; 0 is no limit
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = HEADING)]
    print_limit: usize,
    /// From `--save` with `--xml`.
    #[arg(skip)]
    xml: Option<PathBuf>,
    #[command(flatten)]
    pub filter: Filter,
    /// From compute-sanitizer's options.
    #[arg(skip)]
    pub presentation: Presentation,
}

/// What the options ask for, with their files read or claimed.
#[derive(Default)]
pub struct Plan {
    pub(super) sources: sources::Sources,
    pub(super) files: Vec<ReportFile>,
    pub(super) filter: Filter,
    pub(super) suppressions: Suppressions,
    pub(super) default_suppressions: Suppressions,
    pub(super) max_errors: Option<usize>,
    pub(super) print_limit: Option<usize>,
    pub(super) presentation: Presentation,
}

impl Plan {
    /// With no files, filters or limits.
    pub fn presented_as(presentation: Presentation) -> Plan {
        Plan { presentation, ..Plan::default() }
    }

    pub fn with_sources(self, sources: sources::Sources) -> Plan {
        Plan { sources, ..self }
    }
}

impl ReportOptions {
    pub fn wants_coverage(&self) -> bool {
        self.coverage.is_some()
    }

    /// For compute-sanitizer's `--save`.
    pub fn save(&mut self, path: &Path, is_xml: bool) -> Result<()> {
        let earlier = if is_xml { &mut self.xml } else { &mut self.json }.replace(path.to_owned());
        anyhow::ensure!(earlier.is_none(), "--save and --json are one option; give only one of them");
        Ok(())
    }

    pub(super) fn outputs(&self) -> impl Iterator<Item = &Path> {
        let all =
            [&self.json, &self.sarif, &self.html, &self.coverage, &self.gen_suppressions, &self.log_file];
        all.into_iter().filter_map(|path| path.as_deref())
    }

    /// No output may be a file that has been [reserved](output_file::reserve).
    pub fn open(self) -> Result<Plan> {
        let suppressions = Suppressions::read(&self.suppressions)?;
        self.suppressions.iter().for_each(|path| output_file::reserve(path, Use::Option));
        let wanted = [
            (Format::Json, self.json),
            (Format::Sarif, self.sarif),
            (Format::Html, self.html),
            (Format::Xml, self.xml),
            (Format::Lcov, self.coverage),
            (Format::Suppressions, self.gen_suppressions),
        ];
        let mut files = Vec::new();
        for (format, path) in wanted.into_iter().filter_map(|(format, path)| Some((format, path?))) {
            let path = super::expand_name(&path)?;
            files.push(ReportFile {
                format,
                output: OutputFile::claim(&path).with_context(|| cannot_write(&path))?,
            });
        }
        if let Some(pattern) = self.log_file {
            let path = names::expand(&pattern, std::process::id(), Stray::Refused)?;
            OutputFile::claim(&path).and_then(output::divert_to).with_context(|| cannot_write(&path))?;
        }
        let [max_errors, print_limit] = [self.max_errors, self.print_limit].map(|n| (n != 0).then_some(n));
        let default_suppressions =
            if self.no_default_suppressions { Suppressions::default() } else { Suppressions::built_in()? };
        Ok(Plan {
            sources: Default::default(),
            files,
            filter: self.filter,
            suppressions,
            default_suppressions,
            max_errors,
            print_limit,
            presentation: self.presentation,
        })
    }
}
