//! `warpstep report merge`: the reports of many runs as one.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use check::{Finding, Findings};
use session::Ending;

use super::json::{self, Document, Shard};
use super::{Coverage, Report, ReportOptions, Shape, Style, printable, say, source, tracefile};
use crate::options::SourceMap;
use crate::output_file::{self, Use};

const MAX_BYTES: u64 = 1 << 30;
/// How many of the reports that have a finding are named beside it.
const MAX_NAMED: usize = 4;

#[derive(clap::Args)]
pub struct MergeArgs {
    /// The files from `check --json` and `check --coverage`
    #[arg(value_name = "FILE", required = true)]
    inputs: Vec<PathBuf>,
    /// The exit status when there are findings
    #[arg(long, value_name = "N", default_value_t = 1)]
    error_exitcode: u8,
    #[command(flatten)]
    source_map: SourceMap,
    #[command(flatten)]
    reports: ReportOptions,
}

impl MergeArgs {
    /// For showing one report again.
    pub fn one(
        input: PathBuf,
        error_exitcode: u8,
        source_map: SourceMap,
        reports: ReportOptions,
    ) -> MergeArgs {
        MergeArgs { inputs: vec![input], error_exitcode, source_map, reports }
    }
}

/// A file that can't be read fails the merge, but the others' findings are still reported.
pub fn merge(args: MergeArgs) -> Result<u8> {
    let mut seen = HashSet::new();
    for input in &args.inputs {
        let is_new = input.canonicalize().ok().is_none_or(|file| seen.insert(file));
        ensure!(is_new, "`{}` is given twice, and its findings would count twice", input.display());
        output_file::reserve(input, Use::Input);
    }
    args.reports.outputs().try_for_each(|output| refuse_sibling(output, &args.inputs))?;
    let wants_coverage = args.reports.wants_coverage();
    let report = Report::new(Style::Merged, args.reports.open()?.with_sources(args.source_map.sources()));
    let mut runs = Runs { report: &report, tally: Tally::default() };
    for input in &args.inputs {
        if let Err(error) = runs.read(input) {
            report.fail(&format!("cannot merge `{}`: {error:#}", input.display()));
        }
    }
    if wants_coverage && runs.tally.coverages.is_empty() {
        report.fail("no input has coverage; give `--coverage FILE` to each `warpstep check`");
    }
    let status = runs.finish();
    Ok(match (report.has_failed(), report.has_findings()) {
        (true, _) => crate::failure::STATUS,
        (false, true) => args.error_exitcode,
        (false, false) => status,
    })
}

/// Fills in the fields that earlier releases' reports lack. Their text is fixed, whatever today's messages say.
fn upgraded(mut finding: check::Finding) -> check::Finding {
    if finding.symbols.is_empty() {
        finding.symbols.extend(finding.kernel.clone());
    }
    if finding.kind == check::Kind::ApiError && finding.error.is_none() {
        finding.error = finding.message.split_once(" failed with ").map(|(_, error)| error.to_owned());
    }
    finding
}

/// In `merge --json r.*.json` the first rank's report is taken for the output, and would be lost.
fn refuse_sibling(output: &Path, inputs: &[PathBuf]) -> Result<()> {
    let pattern = |path: &Path| path.to_string_lossy().replace(|c: char| c.is_ascii_digit(), "");
    ensure!(
        !output.is_file() || inputs.iter().all(|input| pattern(input) != pattern(output)),
        "`{}` looks like an input, and would be overwritten; give the option a file name of its own",
        output.display()
    );
    Ok(())
}

struct Runs<'a> {
    report: &'a Report,
    tally: Tally,
}

#[derive(Default)]
struct Tally {
    names: Vec<String>,
    sightings: Vec<Sighting>,
    /// The first that isn't 0.
    status: u8,
    is_unended: bool,
    /// The indices that were given, by recording and number of shards.
    shards: Vec<(Shard, BTreeSet<u32>)>,
    /// How many JSON reports, and how many tracefiles, had the coverage with this hash.
    coverages: HashMap<u64, [usize; 2]>,
}

/// A finding in one report.
struct Sighting {
    /// The run, then the place in it. The shards of a recording are one run.
    order: (usize, u64, u32),
    report: usize,
    finding: Finding,
    shape: Option<Shape>,
}

#[derive(Clone, Copy)]
enum Carrier {
    Json,
    Tracefile,
}

impl Runs<'_> {
    fn read(&mut self, path: &Path) -> Result<()> {
        let text = sources::read_text(path, MAX_BYTES)?;
        // A run with no device code leaves an empty tracefile.
        let is_named_tracefile = path.extension().is_some_and(|it| it == "info" || it == "lcov");
        match text.lines().map(str::trim_start).find(|line| !line.is_empty()) {
            Some(first) if first.starts_with('{') => self.add_report(path, json::parse(&text)?)?,
            Some(first) if first.starts_with("TN:") || first.starts_with("SF:") => {
                self.add_coverage(tracefile::parse(&text)?, Carrier::Tracefile);
            }
            Some(_) => bail!("it is neither a report from --json nor a tracefile from --coverage"),
            None if is_named_tracefile => self.add_coverage(Coverage::default(), Carrier::Tracefile),
            None => bail!("it is empty: its run has not ended, or was killed"),
        }
        Ok(())
    }

    fn add_report(&mut self, path: &Path, document: Document) -> Result<()> {
        let (name, report) = (path.display().to_string(), self.tally.names.len());
        let recording = document.shard.as_ref().map(|part| self.add_shard(&part.shard)).transpose()?;
        document.notes.iter().for_each(|note| self.report.add_caveat(note));
        document.errors.iter().for_each(|error| self.report.fail(&format!("{name}: {error}")));
        let mut state = self.report.state();
        if !document.complete && document.errors.is_empty() {
            say(&format!("the run behind `{name}` was cut short, so there may be more to find"));
        } else if let Some(status @ 1..) = document.exit_status {
            say(&format!("the program behind `{name}` ended with status {status}"));
        }
        state.cut_short |= !document.complete;
        state.left_out.add(document.left_out);
        state.unchecked.merge(document.launches);
        drop(state);
        if !document.nothing_checked {
            self.report.count_process();
            self.report.count_use(device::Usage::Work);
        }
        self.tally.is_unended |= document.exit_status.is_none();
        if self.tally.status == 0 {
            self.tally.status = document.exit_status.unwrap_or(0);
        }
        document
            .changed_sources
            .into_iter()
            .for_each(|(file, change)| self.report.sources.supply_change(&file, change));
        if let Some(quotations) = document.sources {
            let places = document.findings.iter().flat_map(|entry| &entry.finding.locations);
            source::remember(&self.report.sources, quotations, places);
        }
        for (at, entry) in document.findings.into_iter().enumerate() {
            let order = match document.shard.as_ref().zip(recording) {
                Some((part, recording)) => (recording, part.positions[at], part.shard.index),
                None => (usize::MAX, 0, 0),
            };
            let (shape, finding) = (entry.shape(), upgraded(entry.finding.into_owned()));
            self.tally.sightings.push(Sighting { order, report, finding, shape });
        }
        document.coverage.into_iter().for_each(|it| self.add_coverage(it.into_owned(), Carrier::Json));
        self.tally.names.push(name);
        Ok(())
    }

    /// The result numbers its recording.
    fn add_shard(&mut self, shard: &Shard) -> Result<usize> {
        let all = &mut self.tally.shards;
        let at = all.iter().position(|(known, _)| known.recording == shard.recording).unwrap_or(all.len());
        all.extend((at == all.len()).then(|| (shard.clone(), BTreeSet::new())));
        let (Shard { index, count, .. }, (first, given)) = (shard, &mut all[at]);
        ensure!(first.count == *count, "it is one of {count} shards, and another is one of {}", first.count);
        ensure!(given.insert(*index), "another input is shard {index}/{count} too");
        Ok(at)
    }

    /// A run's coverage is in its JSON report and in its tracefile, and counts once if both are given.
    fn add_coverage(&mut self, coverage: Coverage, carrier: Carrier) {
        let mut hash = DefaultHasher::new();
        coverage.to_string().hash(&mut hash);
        let counts = self.tally.coverages.entry(hash.finish()).or_default();
        let runs = counts[0].max(counts[1]);
        counts[carrier as usize] += 1;
        if counts[carrier as usize] > runs {
            self.report
                .state()
                .coverage
                .get_or_insert_default()
                .merge(coverage.substituted(&self.report.sources));
        }
    }

    /// The result is the programs' status.
    fn finish(self) -> u8 {
        let Runs { report, tally: Tally { names, mut sightings, status, is_unended, shards, .. } } = self;
        for (Shard { count, .. }, given) in
            shards.iter().filter(|(it, given)| given.len() < it.count as usize)
        {
            let given: Vec<String> = given.iter().map(u32::to_string).collect();
            report.fail(&format!(
                "some of a recording's {count} shards are missing; given: {}",
                given.join(", ")
            ));
        }
        sightings.sort_by_key(|sighting| sighting.order);
        // Folding comes first, so that each finding is shown with all the reports that have it.
        let (mut findings, mut details) =
            (Findings::default(), Vec::<(Option<Shape>, BTreeSet<usize>)>::new());
        let sources = report.sources.clone();
        for Sighting { report, mut finding, shape, .. } in sightings {
            source::substitute(&sources, &mut finding);
            let at = findings.fold(finding);
            details.extend((at == details.len()).then(|| (shape, BTreeSet::new())));
            details[at].1.insert(report);
        }
        for (finding, (shape, reports)) in findings.as_slice().iter().zip(details) {
            finding.symbols.iter().for_each(|symbol| report.count_launch(symbol));
            report.keep(finding.clone(), shape, |_, _| Some(whereabouts(&reports, &names)));
        }
        report.finish((!is_unended).then_some(Ending::Exited(status)));
        status
    }
}

fn whereabouts(reports: &BTreeSet<usize>, names: &[String]) -> String {
    let named: Vec<&str> = reports.iter().take(MAX_NAMED).map(|&report| &names[report][..]).collect();
    let more = if reports.len() > MAX_NAMED { ", ..." } else { "" };
    format!("it is in {} of {} reports: {}{more}", reports.len(), names.len(), printable(&named.join(", ")))
}
