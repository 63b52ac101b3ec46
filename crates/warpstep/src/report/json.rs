//! `--json FILE`.

use check::Finding;
use serde::Serialize;

use super::files::{LeftOut, Results};
use crate::launcher::Ending;

/// It changes only if a field is removed or changes its meaning.
const VERSION: u32 = 1;

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    findings: Vec<&'a Finding>,
    complete: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_status: Option<u8>,
    errors: &'a [String],
    #[serde(skip_serializing_if = "is_none")]
    left_out: LeftOut,
}

fn is_none(left_out: &LeftOut) -> bool {
    left_out.filtered + left_out.suppressed + left_out.over_limit == 0
}

pub fn document(results: &Results) -> serde_json::Result<String> {
    let document = Document {
        version: VERSION,
        findings: results.findings.iter().map(|&(finding, _)| finding).collect(),
        complete: results.complete,
        exit_status: results.ending.map(Ending::status),
        errors: results.errors,
        left_out: results.left_out,
    };
    Ok(serde_json::to_string_pretty(&document)? + "\n")
}
