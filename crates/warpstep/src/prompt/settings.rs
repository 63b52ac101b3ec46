//! `set`, and the commands that script a session.

use std::path::Path;

use anyhow::{Result, bail};
use debugger::Style;

use super::commands::{expand, lacking};
use super::console::{self, show};
use super::inferior::Arguments;
use super::{Prompt, parse_number, split_word};

const SETTINGS: [(&str, &str); 10] = [
    ("args", "ARGS"),
    ("breakpoint", "pending on|off"),
    ("confirm", "on|off"),
    ("filename-display", "basename|absolute"),
    ("height", "0|unlimited"),
    ("listsize", "N"),
    ("pagination", "off"),
    ("print", "elements N|unlimited, or pretty on|off"),
    ("prompt", "TEXT"),
    ("width", "0|unlimited"),
];
const LACKING: [&str; 10] = [
    "auto-load",
    "cuda",
    "debuginfod",
    "environment",
    "language",
    "logging",
    "scheduler-locking",
    "style",
    "variable",
    "verbose",
];

pub struct Settings {
    pub prompt: String,
    pub confirm: bool,
    pub allows_pending: bool,
    pub shows_whole_paths: bool,
    pub list_size: u32,
    pub style: Style,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            prompt: "(warpstep) ".to_owned(),
            confirm: true,
            allows_pending: true,
            shows_whole_paths: false,
            list_size: 10,
            style: Style::default(),
        }
    }
}

impl Settings {
    pub fn file_name<'a>(&self, path: &'a str) -> &'a str {
        path.rsplit_once('/').filter(|_| !self.shows_whole_paths).map_or(path, |(_, name)| name)
    }
}

impl Prompt {
    pub(super) fn set(&mut self, arguments: &str) -> Result<()> {
        let (word, value) = split_word(arguments);
        if word.is_empty() {
            SETTINGS.iter().for_each(|(name, values)| show!("set {name} {values}"));
            return Ok(());
        }
        let name = match expand("set ", word, SETTINGS.map(|(name, _)| name).into_iter().chain(LACKING)) {
            Ok(name @ ("args" | "prompt")) => name,
            _ if arguments.contains('=') => "variable",
            _ if word == "p" => "print",
            name => name?,
        };
        let (topic, rest) = split_word(value);
        let settings = &mut self.settings;
        match name {
            "args" => self.arguments = Arguments::Shell(value.to_owned()),
            "breakpoint" => {
                expand("set breakpoint ", topic, ["pending"])?;
                settings.allows_pending = rest == "auto" || switch(rest)?;
            }
            "confirm" => settings.confirm = switch(value)?,
            "filename-display" => {
                settings.shows_whole_paths =
                    expand("set filename-display ", value, ["absolute", "basename"])? == "absolute"
            }
            "height" | "width" if limit(value)? == u32::MAX => {}
            "pagination" if !switch(value)? => {}
            "height" | "width" | "pagination" => bail!("Output is never paged or wrapped."),
            "listsize" => settings.list_size = limit(value)?,
            "print" => match expand("set print ", topic, ["elements", "pretty"])? {
                "elements" => settings.style.elements = limit(rest)?.into(),
                _ => settings.style.pretty = switch(rest)?,
            },
            "prompt" => settings.prompt = unescaped(arguments[word.len()..].trim_start()),
            _ => return lacking(&format!("set {name}")),
        }
        Ok(())
    }

    pub(super) fn source(&mut self, path: &str) -> Result<()> {
        if path.is_empty() {
            bail!("source command requires file name of file to source.");
        }
        self.run_script(Path::new(path))
    }

    pub(super) fn echo(&mut self, text: &str) -> Result<()> {
        console::write(&unescaped(text));
        Ok(())
    }
}

fn switch(value: &str) -> Result<bool> {
    match value {
        "" | "on" | "1" | "yes" | "enable" => Ok(true),
        "off" | "0" | "no" | "disable" => Ok(false),
        _ => bail!("\"on\" or \"off\" expected."),
    }
}

/// As in GDB, 0 is no limit.
fn limit(value: &str) -> Result<u32> {
    let number = if value == "unlimited" { 0 } else { parse_number(value)? };
    Ok(if number == 0 { u32::MAX } else { number })
}

fn unescaped(text: &str) -> String {
    let mut characters = text.chars();
    let next = || match characters.next()? {
        '\\' => characters.next().map(|escaped| match escaped {
            'n' => '\n',
            't' => '\t',
            other => other,
        }),
        plain => Some(plain),
    };
    std::iter::from_fn(next).collect()
}
