//! `list`, and the source line that is shown at each stop.

use std::ops::RangeInclusive;

use anyhow::{Result, anyhow, bail};
use debugger::{Frame, LocationSpec, SourceLine, read_source};
use session::without_code;

use super::output::{complain, show};
use super::state::{Listing, Prompt};
use super::words::parse_number;

pub fn show_line_of(prompt: &mut Prompt, frame: &Frame) {
    frame.location.source.iter().for_each(|source| show_line(prompt, source));
}

pub fn show_line(prompt: &mut Prompt, source: &SourceLine) {
    if let Err(error) = show_lines(prompt, &source.file, source.line..=source.line) {
        complain(&error.to_string());
    }
    prompt.state.listing = Listing::Around(source.clone());
}

/// A place as the user writes it, where a bare line is in the file that was last shown.
pub fn place(prompt: &Prompt, text: &str) -> Result<LocationSpec> {
    if let Some(expression) = text.strip_prefix('*') {
        anyhow::ensure!(
            prompt.inspector().has_waves(),
            "Device code has no addresses. Give a function or a line."
        );
        let address = prompt.inspector().address_in(&prompt.inspector().evaluate(expression)?)?;
        return Ok(format!("*{address:#x}").parse()?);
    }
    Ok(match (text.parse()?, &prompt.state.listing) {
        (
            LocationSpec::Line { file: None, line },
            Listing::Around(SourceLine { file, .. }) | Listing::After { file, .. },
        ) => LocationSpec::Line { file: Some(file.clone()), line },
        (place, _) => place,
    })
}

pub fn list(prompt: &mut Prompt, arguments: &str) -> Result<()> {
    let size = prompt.state.settings.list_size;
    let from = |first: u32| first..=first.saturating_add(size - 1);
    let up_to = |last: u32| last.saturating_sub(size - 1).max(1)..=last;
    let around = |at: SourceLine| (at.file, from(at.line.saturating_sub(size / 2).max(1)));
    let find = |text| Ok::<_, anyhow::Error>(prompt.session.debugger.find_line(&place(prompt, text)?)?);
    // A comma may also be part of a function's name.
    let range =
        arguments.rsplit_once(',').filter(|(_, last)| last.trim().chars().all(|c| c.is_ascii_digit()));
    let (file, lines) = match (range, arguments, &prompt.state.listing) {
        (None, "" | "+" | "-", Listing::Start) => (find("1")?.file, from(1)),
        (None, "" | "+" | "-", Listing::Around(at)) => around(at.clone()),
        (None, "" | "+", Listing::After { file, lines }) => {
            (file.clone(), from(lines.end().saturating_add(1)))
        }
        (None, "-", Listing::After { file, lines }) if *lines.start() == 1 => {
            bail!("Already at the start of {}.", prompt.state.settings.file_name(file))
        }
        (None, "-", Listing::After { file, lines }) => (file.clone(), up_to(lines.start() - 1)),
        (None, place, _) => around(find(place)?),
        (Some(("", last)), ..) => find(last).map(|last| (last.file, up_to(last.line)))?,
        (Some((first, "")), ..) => find(first).map(|first| (first.file, from(first.line)))?,
        (Some((first, last)), ..) => {
            let first = find(first)?;
            (first.file, first.line..=parse_number(last)?)
        }
    };
    let lines = show_lines(prompt, &file, lines)?;
    prompt.state.listing = Listing::After { file, lines };
    Ok(())
}

/// Shows those of the lines that exist, and says which they were.
fn show_lines(prompt: &Prompt, file: &str, wanted: RangeInclusive<u32>) -> Result<RangeInclusive<u32>> {
    let first = *wanted.start();
    let text = read_source(prompt.sources(), file)
        .map_err(|error| anyhow!("{first}\t{file}: {}.", without_code(&error)))?;
    prompt.state.changed.warn_if_changed(file);
    let count = text.lines().count() as u32;
    if first > count {
        bail!(
            "Line number {first} out of range; {} has {count} lines.",
            prompt.state.settings.file_name(file)
        );
    }
    let shown = first..=(*wanted.end()).min(count);
    let lines = shown.clone().zip(text.lines().skip(first as usize - 1));
    lines.for_each(|(number, line)| show!(prompt, "{number}\t{line}"));
    Ok(shown)
}
