//! The source line behind a location.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use check::Location;

use super::printable;

/// Debug information may name any file, so don't read for ever.
const MAX_SOURCE_BYTES: u64 = 64 << 20;

pub struct Excerpt {
    /// One printable line.
    pub text: String,
    /// The bytes of `text` to underline.
    pub span: Range<usize>,
}

impl Excerpt {
    /// `None` if the file has gone or no longer has that line.
    pub fn at(location: &Location) -> Option<Excerpt> {
        let line = match &location.ptx {
            Some(instruction) => instruction.clone(),
            None => read_line(Path::new(&location.file), location.line)?,
        };
        let text = printable(line.trim_end());
        let span = statement(&text, location.column as usize);
        Some(Excerpt { text, span })
    }
}

/// The file as the user would type it here.
pub fn path(location: &Location) -> String {
    let (file, here) = (Path::new(&location.file), std::env::current_dir().unwrap_or_default());
    let relative = file.strip_prefix(&here).ok().filter(|_| here.parent().is_some());
    printable(&relative.unwrap_or(file).to_string_lossy())
}

pub fn position(location: &Location) -> String {
    Location { file: path(location), ..location.clone() }.to_string()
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

/// None if the file has gone.
pub fn lines(path: &Path) -> Vec<String> {
    raw_lines(path).map(decode).collect()
}

fn read_line(path: &Path, number: u32) -> Option<String> {
    raw_lines(path).nth(number.checked_sub(1)? as usize).map(decode)
}

fn raw_lines(path: &Path) -> impl Iterator<Item = Vec<u8>> {
    let file = path.is_file().then(|| File::open(path).ok()).flatten();
    let lines = |file: File| BufReader::new(file.take(MAX_SOURCE_BYTES)).split(b'\n').map_while(Result::ok);
    file.into_iter().flat_map(lines)
}

/// UTF-8, or else Latin-1.
pub fn decode(bytes: Vec<u8>) -> String {
    let latin_1 = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect();
    let text = String::from_utf8(bytes).unwrap_or_else(|error| latin_1(error.as_bytes()));
    text.trim_start_matches('\u{feff}').to_owned()
}

/// The statement around a column. Compilers disagree on which of its tokens the column names.
fn statement(line: &str, column: usize) -> Range<usize> {
    let code = line.split_once(" //").map_or(line, |(code, _)| code).trim_end();
    let before = code.get(..column.saturating_sub(1)).unwrap_or_default().trim_end_matches(';');
    let start = before.rfind(';').max(before.rfind("{ ")).map_or(0, |end| end + 1);
    let end = code[before.len()..].find(';').map_or(code.len(), |end| before.len() + end);
    end - code[start..end].trim_start().len()..end
}
