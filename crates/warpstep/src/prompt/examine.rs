//! `x`, which shows memory, and `display`, which shows expressions at every stop.

use anyhow::{Context, Result, bail};
use debugger::{Detail, Format, Style};

use super::data;
use super::data::{format, split_format};
use super::output::{complain, show};
use super::state::{Display, Prompt};
use super::words::parse_number;

const SIZES: [(char, u64); 4] = [('b', 1), ('h', 2), ('w', 4), ('g', 8)];
/// Each item is formatted before anything else can happen.
const MAX_ITEMS: u64 = 1 << 16;

pub fn examine(prompt: &mut Prompt, arguments: &str) -> Result<()> {
    let (letters, expression) = split_format(arguments);
    let (digits, letters) =
        letters.split_at(letters.find(|c: char| !c.is_ascii_digit()).unwrap_or(letters.len()));
    let (mut letter, mut size) = (prompt.state.examining.letter, None);
    for given in letters.chars() {
        match SIZES.iter().find(|size| size.0 == given) {
            Some(&(_, bytes)) => size = Some(bytes),
            None if given == 'i' && !prompt.inspector().has_waves() => {
                bail!("Device code is not in memory. Use \"disassemble\".")
            }
            None => letter = given,
        }
    }
    let format = if letter == 'i' { None } else { format(&letter.to_string())? };
    let size = size.unwrap_or(match letter {
        'a' => 8,
        'c' | 's' => 1,
        'f' => prompt.state.examining.size.max(4),
        _ => prompt.state.examining.size,
    });
    let count = match digits {
        "" if arguments.is_empty() => prompt.state.examining.count,
        "" => 1,
        _ => parse_number(digits)?,
    };
    if count > MAX_ITEMS {
        bail!("At most {MAX_ITEMS} items can be examined at once.");
    }
    let mut address = match expression {
        "" => prompt.state.examining.next.context("Argument required (starting display address).")?,
        _ => {
            let value = data::value_of(prompt, expression)?;
            prompt.inspector().address_in(&value)?
        }
    };
    (prompt.state.examining.count, prompt.state.examining.letter) = (count, letter);
    if letter == 'i' {
        prompt.state.examining.next = super::machine::show_instructions(prompt, address, count)?;
        return Ok(());
    }
    prompt.state.examining.size = if "acs".contains(letter) { prompt.state.examining.size } else { size };
    let per_line = match (letter, size) {
        ('s', _) => 1,
        (_, 8) => 2,
        (_, 4) => 4,
        _ => 8,
    };
    let mut line = String::new();
    let result = (0..count).try_for_each(|index| {
        let (text, length) = match format {
            Some(format) => (prompt.inspector().examine(address, size, format)?, size),
            None => prompt.inspector().examine_string(address, prompt.state.settings.style)?,
        };
        if index % per_line == 0 {
            line += &format!("{}{address:#x}:", if index == 0 { "" } else { "\n" });
        }
        line += &format!("\t{text}");
        address = address.wrapping_add(length);
        prompt.state.examining.next = Some(address);
        Ok(())
    });
    if !line.is_empty() {
        show!(prompt, "{line}");
    }
    result
}

pub fn display(prompt: &mut Prompt, arguments: &str) -> Result<()> {
    let (letters, expression) = split_format(arguments);
    if expression.is_empty() {
        show_displays(prompt);
        return Ok(());
    }
    let number = prompt.state.examining.last_display + 1;
    let display = Display { number, letters: letters.to_owned(), expression: expression.to_owned() };
    if !display.is_examined() {
        format(letters)?;
    }
    // Before the program runs, its variables aren't in scope yet.
    if prompt.inspector().focus().is_some() {
        prompt.inspector().type_of(expression)?;
    }
    prompt.state.examining.last_display = number;
    prompt.state.examining.displays.push(display.clone());
    show_display(prompt, &display);
    Ok(())
}

pub fn undisplay(prompt: &mut Prompt, list: &str) -> Result<()> {
    if list.is_empty() && !prompt.state.examining.displays.is_empty() {
        prompt.confirm("Delete all auto-display expressions?")?;
        prompt.state.examining.displays.clear();
    }
    for word in list.split_whitespace() {
        let number: u32 = parse_number(word)?;
        let index = prompt.state.examining.displays.iter().position(|display| display.number == number);
        prompt
            .state
            .examining
            .displays
            .remove(index.with_context(|| format!("No display number {number}."))?);
    }
    Ok(())
}

pub fn list_displays(prompt: &Prompt) -> Result<()> {
    if prompt.state.examining.displays.is_empty() {
        show!(prompt, "There are no auto-display expressions now.");
        return Ok(());
    }
    show!(prompt, "Auto-display expressions now in effect:\nNum Enb Expression");
    for display in &prompt.state.examining.displays {
        show!(prompt, "{:<4} y  {}", format!("{}:", display.number), display.heading());
    }
    Ok(())
}

pub fn show_displays(prompt: &mut Prompt) {
    prompt.state.examining.displays.clone().iter().for_each(|display| show_display(prompt, display));
}

/// One that names something out of scope is left out.
fn show_display(prompt: &mut Prompt, display: &Display) {
    if prompt.inspector().focus().is_none() || prompt.inspector().type_of(&display.expression).is_err() {
        return;
    }
    prompt.write(&format!("{}: {}", display.number, display.heading()));
    if display.is_examined() {
        show!(prompt, "");
        let shown = examine(prompt, &format!("/{} {}", display.letters, display.expression));
        return shown.unwrap_or_else(|error| complain(&error.to_string()));
    }
    let text = format(&display.letters).and_then(|format: Option<Format>| {
        let style = Style { format, detail: Detail::Typed, ..prompt.state.settings.style };
        let value = data::value_of(prompt, &display.expression)?;
        Ok(prompt.inspector().describe(&value, style)?)
    });
    show!(prompt, " = {}", text.unwrap_or_else(|error| format!("<error: {error}>")));
}
