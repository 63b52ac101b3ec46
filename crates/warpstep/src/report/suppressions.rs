//! Suppression files. Users store them, so docs/guides/reports.md is a promise about this format.

mod syntax;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use check::{Finding, Location, Role};
use regex_lite::Regex;
use sources::Sources;

use super::filter::spellings;
use super::printable;
use super::source::{self, Excerpt};
pub use syntax::Entry;
use syntax::{MAGIC, VERSION, parse, without_spaces};

const MAX_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Suppressions(Vec<Entry>);

impl Suppressions {
    pub fn read(paths: &[PathBuf]) -> Result<Suppressions> {
        let mut entries = Vec::new();
        for path in paths {
            let context = || format!("cannot read the suppressions `{}`", path.display());
            let text = sources::read_text(path, MAX_BYTES).with_context(context)?;
            entries.extend(
                super::xml::suppressions(&text).unwrap_or_else(|| parse(&text)).with_context(context)?,
            );
        }
        Ok(Suppressions(entries))
    }

    pub fn built_in() -> Result<Suppressions> {
        parse(include_str!("default.supp")).map(Suppressions)
    }

    pub fn cover(&self, sources: &Sources, finding: &Finding) -> bool {
        self.0.iter().any(|entry| entry.matches(sources, finding))
    }
}

/// An absent pattern fits anything.
fn fits(pattern: &Option<Regex>, names: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
    pattern
        .as_ref()
        .is_none_or(|it| names.into_iter().any(|name| it.is_match(printable(name.as_ref()).trim())))
}

impl Entry {
    fn matches(&self, sources: &Sources, finding: &Finding) -> bool {
        let has_place =
            self.file.is_some() || self.function.is_some() || self.line.is_some() || self.code.is_some();
        // Either side of a race may come first.
        let mut places =
            finding.locations.iter().filter(|place| matches!(place.role, Role::Fault | Role::Other));
        self.kind.is_none_or(|kind| kind == finding.kind)
            && fits(&self.kernel, finding.symbols.iter().flat_map(|symbol| spellings(symbol)))
            && fits(&self.call, &finding.call)
            && fits(&self.error, &finding.error)
            && (!has_place || places.any(|place| self.is_at(sources, place)))
    }

    fn is_at(&self, sources: &Sources, place: &Location) -> bool {
        let function = &place.function[..];
        fits(&self.file, [place.file.clone(), source::path(sources, place), short_path(place)])
            && fits(&self.function, [function, function.split('(').next().unwrap_or_default()])
            && self.line.is_none_or(|line| line == place.line)
            && self.code.as_ref().is_none_or(|code| {
                Excerpt::at(sources, place)
                    .is_some_and(|excerpt| sources::may_be_same(&without_spaces(&excerpt.text), code))
            })
    }
}

/// As much of the path as is the same in another checkout.
fn short_path(place: &Location) -> String {
    let path = source::below_here(&place.file);
    let path = path.or_else(|| Path::new(&place.file).file_name().map(PathBuf::from));
    path.unwrap_or_default().to_string_lossy().into_owned()
}

/// A file that suppresses these findings. It names lines by their text, which outlasts edits elsewhere.
pub fn generate<'a>(sources: &Sources, findings: impl Iterator<Item = &'a Finding>) -> String {
    let (mut text, mut seen) = (format!("{MAGIC} {VERSION}\n"), HashSet::new());
    for finding in findings {
        let mut fields = vec![("kind", finding.kind.to_string())];
        match (&finding.call, finding.symbols.first()) {
            (Some(call), _) => fields.push(("call", call.clone())),
            (None, symbol) => {
                fields.extend(symbol.map(|symbol| ("kernel", debuginfo::qualified_name(symbol))))
            }
        }
        if let Some(place) = finding.locations.first().filter(|place| place.role == Role::Fault) {
            fields.push(("file", short_path(place)));
            fields.push(match Excerpt::at(sources, place) {
                Some(excerpt) if !excerpt.text.is_empty() => ("code", excerpt.text),
                _ if place.line != 0 => ("line", place.line.to_string()),
                _ => ("function", place.function.clone()),
            });
        }
        fields.retain(|(_, value)| !value.trim().is_empty());
        let entry: String =
            fields.iter().map(|(key, value)| format!("{key}: {}\n", printable(value).trim())).collect();
        if seen.insert(entry.clone()) {
            text += &format!("\n# {}\n{entry}", printable(&finding.message));
        }
    }
    text
}
