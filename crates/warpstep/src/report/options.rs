//! The options of `check` that choose what is reported, and where.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::files::{Format, ReportFile, cannot_write};
use super::filter::Filter;
use super::output;
use super::suppressions::Suppressions;

const HEADING: &str = "Reports";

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
    /// Write warpstep's messages to FILE instead of stderr; %p is its process id, %q{NAME} a variable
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

    pub fn open(self) -> Result<Plan> {
        let suppressions = Suppressions::read(&self.suppressions)?;
        let mut taken: Vec<PathBuf> = self.suppressions.iter().filter_map(|path| real_file(path)).collect();
        let mut create = |path: &Path| {
            ensure!(
                real_file(path).is_none_or(|file| !taken.contains(&file)),
                "two options name `{}`; give each a file of its own",
                path.display()
            );
            let file = output::create_output(path).with_context(|| cannot_write(path))?;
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
            files.push(ReportFile { format, file: create(&path)?, path });
        }
        if let Some(pattern) = self.log_file {
            output::divert_to(create(&expand(&pattern)?)?);
        }
        let [max_errors, print_limit] = [self.max_errors, self.print_limit].map(|n| (n != 0).then_some(n));
        Ok(Plan { files, filter: self.filter, suppressions, max_errors, print_limit })
    }
}

fn real_file(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok().filter(|path| path.is_file())
}

/// Fills in compute-sanitizer's `%p`, `%q{NAME}` and `%%`.
fn expand(pattern: &Path) -> Result<PathBuf> {
    let (mut name, mut rest) = (Vec::new(), pattern.as_os_str().as_bytes());
    while let Some((&byte, after)) = rest.split_first() {
        let (text, after): (OsString, _) = match (byte, after) {
            (b'%', [b'%', after @ ..]) => ("%".into(), after),
            (b'%', [b'p', after @ ..]) => (std::process::id().to_string().into(), after),
            (b'%', [b'q', b'{', inside @ ..]) if let Some(end) = inside.iter().position(|&b| b == b'}') => {
                let variable = String::from_utf8_lossy(&inside[..end]);
                let value = std::env::var_os(&*variable).with_context(|| {
                    format!("--log-file names the variable `{variable}`, which is not set")
                })?;
                (value, &inside[end + 1..])
            }
            (b'%', _) => bail!("in --log-file `{}`, write each % as %p, %q{{NAME}} or %%", pattern.display()),
            _ => (OsString::from_vec(vec![byte]), after),
        };
        name.extend(text.as_bytes());
        rest = after;
    }
    Ok(OsString::from_vec(name).into())
}
