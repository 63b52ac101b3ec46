//! `set` and `echo`.

use anyhow::{Result, bail};
use debugger::LaunchStop;
use session::debug::Arguments;

use super::output::show;
use super::state::Prompt;
use super::words::{expand, lacking, parse_number, split_word};
use super::{data, language, source_path, watchpoints};

const SETTINGS: &[(&str, &str)] = &[
    ("args", "ARGS"),
    ("breakpoint", "pending on|off|auto"),
    ("confirm", "on|off"),
    ("cuda", "break_on_launch application|none"),
    ("filename-display", "basename|absolute"),
    ("height", "0|unlimited"),
    ("language", "auto|c|c++|opencl|python"),
    ("listsize", "N"),
    ("pagination", "off"),
    ("print", "elements N|unlimited, or pretty on|off"),
    ("prompt", "TEXT"),
    ("scheduler-locking", "off|on|step|replay"),
    ("style", "enabled on|off"),
    ("substitute-path", "FROM TO"),
    ("variable", "NAME = VALUE"),
    ("width", "0|unlimited"),
];
const LACKING: &[&str] = &["auto-load", "debuginfod", "environment", "logging", "verbose"];

pub fn names() -> Vec<&'static str> {
    SETTINGS.iter().map(|(name, _)| *name).collect()
}

pub fn show_settings(prompt: &Prompt) {
    SETTINGS.iter().for_each(|(name, values)| show!(prompt, "set {name} {values}"));
}

/// The keywords that may come after `set` and these words.
pub fn words_after(words: &[&str]) -> Vec<&'static str> {
    let (name, rest) = words.split_first().unwrap_or((&"", &[]));
    let forms =
        SETTINGS.iter().filter(|(known, _)| known.starts_with(name)).flat_map(|(_, it)| it.split(", or "));
    let next = forms.filter_map(|form| {
        let mut parts = form.split(' ');
        rest.iter()
            .all(|word| parts.next().is_some_and(|part| part.starts_with(word)))
            .then(|| parts.next())?
    });
    next.flat_map(|choices| choices.split('|')).filter(|word| word.starts_with(char::is_lowercase)).collect()
}

pub fn set(prompt: &mut Prompt, arguments: &str) -> Result<()> {
    let (word, value) = split_word(arguments);
    if word.is_empty() {
        show_settings(prompt);
        return Ok(());
    }
    let name = match expand("set ", word, names().iter().chain(LACKING).copied()) {
        Ok(name @ ("args" | "prompt")) => name,
        Ok(name @ "substitute-path") if word.contains('-') => name,
        Ok("variable") if word.len() > 2 && !value.starts_with('=') => {
            return data::set_variable(prompt, value);
        }
        _ if arguments.contains('=') || arguments.starts_with('$') => {
            return data::set_variable(prompt, arguments);
        }
        _ if word == "p" => "print",
        name => name?,
    };
    let (topic, rest) = split_word(value);
    let settings = &mut prompt.state.settings;
    match name {
        "args" => prompt.session.arguments = Arguments::Shell(value.to_owned()),
        "breakpoint" => {
            expand("set breakpoint ", topic, ["pending"])?;
            settings.allows_pending = (rest != "auto").then(|| switch(rest)).transpose()?;
        }
        "confirm" => settings.confirm = switch(value)?,
        "cuda" => {
            expand("set cuda ", topic, ["break_on_launch"])?;
            // There are no system kernels, so all are the application's.
            let when = expand("", rest, ["all", "application", "none", "system"])
                .map_err(|_| anyhow::anyhow!("Valid arguments are none, application, system, all."))?;
            let stops = matches!(when, "all" | "application");
            prompt.session.debugger.break_on_launch(if stops {
                LaunchStop::Always
            } else {
                LaunchStop::Never
            });
        }
        "style" => {
            expand("set style ", topic, ["enabled"])?;
            prompt.state.output.allow_colour(switch(rest)?);
        }
        "filename-display" => {
            settings.shows_whole_paths =
                expand("set filename-display ", value, ["absolute", "basename"])? == "absolute"
        }
        "height" | "width" if limit(value)? == u32::MAX => {}
        "pagination" if !switch(value)? => {}
        "height" | "width" | "pagination" => bail!("Output is never paged or wrapped."),
        "language" => language::set_language(prompt, value)?,
        "listsize" => settings.list_size = limit(value)?,
        "print" => match expand("set print ", topic, ["elements", "pretty"])? {
            "elements" => settings.style.elements = limit(rest)?.into(),
            _ => settings.style.pretty = switch(rest)?,
        },
        "prompt" => settings.prompt = unescaped(arguments[word.len()..].trim_start()),
        "substitute-path" => source_path::substitute(prompt, value)?,
        "scheduler-locking" => watchpoints::set_scheduler_locking(prompt, value)?,
        _ => return lacking(&format!("set {name}")),
    }
    Ok(())
}

pub fn echo(prompt: &mut Prompt, text: &str) -> Result<()> {
    prompt.write(&unescaped(text));
    Ok(())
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
