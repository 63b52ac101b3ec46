//! The source line behind a location.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};

use check::{Finding, Location};
use sources::{Lines, Sources};

use super::printable;

/// How many lines are shown on each side of a place.
const CONTEXT: u32 = 3;

/// By file.
pub type Quotations = BTreeMap<String, Lines>;

pub struct Excerpt {
    /// One printable line.
    pub text: String,
    /// The bytes of `text` to underline.
    pub span: Range<usize>,
}

impl Excerpt {
    /// `None` if the file has gone or no longer has that line.
    pub fn at(sources: &Sources, location: &Location) -> Option<Excerpt> {
        let line = Texts::of(sources).around(location).remove(&location.line)?;
        let text = printable(line.trim_end());
        let span = statement(&text, location.column as usize);
        Some(Excerpt { text, span })
    }
}

/// The file as the user would type it here.
pub fn path(sources: &Sources, location: &Location) -> String {
    let (file, here) =
        (PathBuf::from(sources.locate(&location.file)), std::env::current_dir().unwrap_or_default());
    let relative = file.strip_prefix(&here).ok().filter(|_| here.parent().is_some());
    printable(&relative.unwrap_or(&file).to_string_lossy())
}

pub fn position(sources: &Sources, location: &Location) -> String {
    Location { file: path(sources, location), ..location.clone() }.to_string()
}

/// The path from the working folder, for a file below it. A build may reach it through links or `..`.
pub fn below_here(file: &str) -> Option<PathBuf> {
    let (here, file) = (std::env::current_dir().ok()?, std::path::absolute(file).ok()?);
    let inside = |file: &Path| {
        let rest = file.strip_prefix(&here).ok()?;
        (!rest.iter().any(|part| part == "..")).then(|| rest.to_owned())
    };
    inside(&file).or_else(|| inside(&file.canonicalize().ok()?))
}

/// Gives each place its file's name after `--source-map`.
pub fn substitute(sources: &Sources, finding: &mut Finding) {
    finding.locations.iter_mut().for_each(|place| place.file = sources.substitute(&place.file));
}

/// Each file's text, read once.
pub struct Texts<'a> {
    pub sources: &'a Sources,
    read: HashMap<String, String>,
}

impl Texts<'_> {
    pub fn of(sources: &Sources) -> Texts<'_> {
        Texts { sources, read: HashMap::new() }
    }

    /// A place's line and its neighbours, by number. Empty if the file has gone or no longer has that line.
    pub fn around(&mut self, place: &Location) -> Lines {
        let near = place.line.saturating_sub(CONTEXT).max(1)..=place.line.saturating_add(CONTEXT);
        let lines: Lines = match (&place.ptx, self.sources.quoted(&place.file, near.clone())) {
            (Some(instruction), _) if place.is_machine_code => {
                [(place.line, format!("{:#x}  {instruction}", place.line))].into()
            }
            (Some(instruction), _) => [(place.line, instruction.clone())].into(),
            _ if place.line == 0 => Lines::new(),
            (None, Some(lines)) => lines,
            (None, None) => {
                let read = || self.sources.read(&place.file).unwrap_or_default();
                let all = self.read.entry(place.file.clone()).or_insert_with(read).lines();
                near.clone().zip(all.skip(*near.start() as usize - 1).map(str::to_owned)).collect()
            }
        };
        if lines.contains_key(&place.line) { lines } else { Lines::new() }
    }
}

/// The lines that any report would show of these places, so that it can be made where the files are not.
pub fn quote<'a>(sources: &Sources, places: impl Iterator<Item = &'a Location>) -> Quotations {
    let (mut texts, mut quotations) = (Texts::of(sources), Quotations::new());
    for place in places.filter(|place| place.has_source()) {
        quotations.entry(place.file.clone()).or_default().extend(texts.around(place));
    }
    quotations.retain(|_, lines| !lines.is_empty());
    quotations
}

/// Takes a report's lines for all that is known of its places' files. The disk's may have changed since, and
/// a report that was made elsewhere must not choose what is read here.
pub fn remember<'a>(sources: &Sources, quotations: Quotations, places: impl Iterator<Item = &'a Location>) {
    for (file, lines) in quotations.into_iter().chain(places.map(|it| (it.file.clone(), Lines::new()))) {
        sources.add_quoted(&file, lines);
    }
}

/// The statement around a column. Compilers disagree on which of its tokens the column names.
fn statement(line: &str, column: usize) -> Range<usize> {
    let comment = [" //", " # "].iter().filter_map(|mark| line.find(mark)).min();
    let code = line[..comment.unwrap_or(line.len())].trim_end();
    let before = code.get(..column.saturating_sub(1)).unwrap_or_default().trim_end_matches(';');
    let start = before.rfind(';').max(before.rfind("{ ")).map_or(0, |end| end + 1);
    let end = code[before.len()..].find(';').map_or(code.len(), |end| before.len() + end);
    end - code[start..end].trim_start().len()..end
}
