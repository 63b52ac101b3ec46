//! `--json FILE`. `report merge` reads it back, so a field that is added needs a default.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use check::{Finding, Thread};
use engine::Dim3;
use serde::{Deserialize, Serialize};
use session::Ending;

use super::Coverage;
use super::files::{LeftOut, Results, Shape};
use super::source::{self, Quotations};
use super::unchecked::Unchecked;

/// It changes only if a field is removed or changes its meaning.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Document<'a> {
    version: u32,
    pub findings: Vec<Entry<'a>>,
    pub complete: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_status: Option<u8>,
    pub errors: Cow<'a, [String]>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "is_none")]
    pub left_out: LeftOut,
    #[serde(default, skip_serializing_if = "Unchecked::is_empty")]
    pub launches: Unchecked,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub nothing_checked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Part>,
    /// Absent from the first release's reports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sources: Option<Quotations>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub changed_sources: BTreeMap<String, sources::Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Cow<'a, Coverage>>,
}

#[derive(Serialize, Deserialize)]
pub struct Entry<'a> {
    #[serde(flatten)]
    pub finding: Cow<'a, Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    grid_dim: Option<[u32; 3]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    block_dim: Option<[u32; 3]>,
}

/// One of the parts that a recording's checking is split into.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: u32,
    pub count: u32,
    /// Tells the recording from others.
    pub recording: String,
}

#[derive(Serialize, Deserialize)]
pub struct Part {
    #[serde(flatten)]
    pub shard: Shard,
    /// How far into the recording each finding was first seen.
    pub positions: Vec<u64>,
}

fn is_none(left_out: &LeftOut) -> bool {
    [left_out.filtered, left_out.suppressed, left_out.over_limit, left_out.dropped] == [0; 4]
}

pub fn document(results: &Results) -> serde_json::Result<String> {
    let findings = results.findings.iter();
    let places = findings.clone().flat_map(|(finding, _)| &finding.locations);
    let files = BTreeSet::from_iter(places.clone().filter(|it| it.has_source()).map(|place| &place.file));
    let change = |file: &String| Some((file.clone(), results.sources.change(file, file)?));
    let document = Document {
        version: VERSION,
        findings: findings.map(|&(finding, shape)| Entry::new(finding, shape)).collect(),
        complete: results.complete,
        exit_status: results.ending.map(Ending::status),
        errors: results.errors.into(),
        notes: results.notes.clone(),
        left_out: results.left_out,
        launches: results.unchecked.clone(),
        nothing_checked: results.nothing_checked,
        shard: results.shard.clone().map(|(shard, positions)| Part { shard: shard.clone(), positions }),
        changed_sources: files.into_iter().filter_map(change).collect(),
        sources: (!results.findings.is_empty()).then(|| source::quote(results.sources, places)),
        coverage: results.coverage.map(Cow::Borrowed),
    };
    Ok(serde_json::to_string_pretty(&document)? + "\n")
}

pub fn parse(text: &str) -> Result<Document<'static>> {
    #[derive(Deserialize)]
    struct Head {
        version: serde_json::Value,
    }
    let version = match serde_json::from_str::<Head>(text) {
        Err(error) if error.is_eof() => bail!("it is cut off: its run was killed, or ran out of disk"),
        Err(error) if error.is_data() => bail!("it is not a report from `warpstep check --json`"),
        head => head.context("it is not valid JSON")?.version,
    };
    match version.as_u64() {
        Some(version) if version == u64::from(VERSION) => {}
        Some(version) => {
            bail!("it has version {version}, and this warpstep reads version {VERSION}; upgrade warpstep")
        }
        None => bail!("it is not a report from `warpstep check --json`; SARIF can't be merged"),
    }
    let document: Document = serde_json::from_str(text).context("it is damaged, or from a newer warpstep")?;
    ensure!(
        document.shard.as_ref().is_none_or(|part| part.positions.len() == document.findings.len()),
        "it is damaged: its shard's `positions` don't match its findings"
    );
    let stacks_fit = |it: &Entry| it.finding.locations.iter().all(|place| u32::try_from(place.frame).is_ok());
    ensure!(document.findings.iter().all(stacks_fit), "it is damaged: a `frame` is out of range");
    Ok(document)
}

impl Entry<'_> {
    fn new(finding: &Finding, shape: Option<Shape>) -> Entry<'_> {
        let (shape, array) = (shape.filter(|_| finding.thread.is_some()), |Dim3 { x, y, z }| [x, y, z]);
        Entry {
            finding: Cow::Borrowed(finding),
            grid_dim: shape.map(|shape| array(shape.grid)),
            block_dim: shape.map(|shape| array(shape.block)),
        }
    }

    /// `None` unless a launch could have it, as it sizes a picture.
    pub fn shape(&self) -> Option<Shape> {
        const MAX_GRID: [u32; 3] = [u32::MAX, 1 << 16, 1 << 16];
        const MAX_THREADS: u64 = 1 << 16;
        let (extents, dim) = ([self.grid_dim?, self.block_dim?], |[x, y, z]: [u32; 3]| Dim3 { x, y, z });
        let shape = Shape { grid: dim(extents[0]), block: dim(extents[1]) };
        let is_below = |point: [u32; 3], end: [u32; 3]| point.iter().zip(end).all(|(&at, end)| at < end);
        let is_possible = |it: &Thread| is_below(it.block, MAX_GRID) && is_below(it.thread, [1 << 16; 3]);
        let mut threads = self.finding.thread.iter().chain(&self.finding.others);
        let fits = (1..=MAX_THREADS).contains(&shape.block.count())
            && (1..1 << 63).contains(&shape.grid.count())
            && is_below(extents[0], MAX_GRID);
        (fits && threads.all(is_possible)).then_some(shape)
    }
}
