//! `--json FILE`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use check::Finding;
use serde::Serialize;

use crate::launcher::Ending;

/// It changes only if a field is removed or changes its meaning.
const VERSION: u32 = 1;

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    findings: &'a [Finding],
    complete: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_status: Option<u8>,
    errors: &'a [String],
}

/// Opened before the program starts, so that a bad path costs no run and an old report can't linger.
pub struct JsonFile {
    file: File,
    path: PathBuf,
}

impl JsonFile {
    pub fn create(path: &Path) -> Result<JsonFile> {
        Ok(JsonFile {
            file: super::create_output(path).with_context(|| cannot_write(path))?,
            path: path.to_owned(),
        })
    }

    pub fn write(
        mut self,
        findings: &[Finding],
        ending: Option<Ending>,
        errors: &[String],
        cut_short: bool,
    ) -> Result<()> {
        let complete = matches!(ending, Some(Ending::Exited(_))) && errors.is_empty() && !cut_short;
        let document = Document {
            version: VERSION,
            findings,
            complete,
            exit_status: ending.map(Ending::status),
            errors,
        };
        let text = serde_json::to_string_pretty(&document)? + "\n";
        self.file.write_all(text.as_bytes()).with_context(|| cannot_write(&self.path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the report `{}`", path.display())
}
