//! `warpstep check` with its JSON report.

use std::ffi::OsStr;
use std::path::Path;

use serde_json::Value;

use super::{Ran, run, warpstep};

pub struct Checked {
    pub ran: Ran,
    pub report: Value,
}

impl Checked {
    /// A finished run that was given `--json report`.
    pub fn read(ran: Ran, report: &Path) -> Checked {
        let text = std::fs::read(report).unwrap();
        let report = serde_json::from_slice(&text).unwrap_or_else(|error| panic!("{error}\n{ran:#?}"));
        Checked { ran, report }
    }

    pub fn findings(&self) -> &[Value] {
        self.report["findings"].as_array().unwrap()
    }
}

pub fn check(options: &[&str], program: impl AsRef<OsStr>, args: &[&str]) -> Checked {
    let report = tempfile::NamedTempFile::new().unwrap();
    let ran = run(warpstep(&["check", "--json"])
        .arg(report.path())
        .args(options)
        .arg("--")
        .arg(program)
        .args(args));
    Checked::read(ran, report.path())
}
