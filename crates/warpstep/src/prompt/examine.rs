//! `x`, which shows memory, and `display`, which shows expressions at every stop.

use anyhow::{Context, Result, bail};
use debugger::{Detail, Format, Style};

use super::console::{self, complain, show};
use super::data::{format, split_format};
use super::{Prompt, parse_number};

const SIZES: [(char, u64); 4] = [('b', 1), ('h', 2), ('w', 4), ('g', 8)];
/// Each item is formatted before anything else can happen.
const MAX_ITEMS: u64 = 1 << 16;

pub struct Examining {
    /// What a bare `x` goes on with.
    next: Option<u64>,
    count: u64,
    letter: char,
    size: u64,
    displays: Vec<Display>,
    last_display: u32,
}

impl Default for Examining {
    fn default() -> Examining {
        Examining { next: None, count: 1, letter: 'x', size: 4, displays: Vec::new(), last_display: 0 }
    }
}

#[derive(Clone)]
struct Display {
    number: u32,
    letters: String,
    expression: String,
}

impl Display {
    /// As in GDB, a count, a size or a string asks for `x`, and any other format for `print`.
    fn is_examined(&self) -> bool {
        self.letters.contains(|c: char| c.is_ascii_digit() || "bhwgs".contains(c))
    }

    fn heading(&self) -> String {
        match &self.letters[..] {
            "" => self.expression.clone(),
            letters => format!("{}/{letters} {}", if self.is_examined() { "x" } else { "" }, self.expression),
        }
    }
}

impl Prompt {
    pub(super) fn examine(&mut self, arguments: &str) -> Result<()> {
        let (letters, expression) = split_format(arguments);
        let (digits, letters) =
            letters.split_at(letters.find(|c: char| !c.is_ascii_digit()).unwrap_or(letters.len()));
        let (mut letter, mut size) = (self.examining.letter, None);
        for given in letters.chars() {
            match SIZES.iter().find(|size| size.0 == given) {
                Some(&(_, bytes)) => size = Some(bytes),
                None if given == 'i' => bail!("Device code is not in memory. Use \"disassemble\"."),
                None => letter = given,
            }
        }
        let format = format(&letter.to_string())?;
        let size = size.unwrap_or(match letter {
            'a' => 8,
            'c' | 's' => 1,
            'f' => self.examining.size.max(4),
            _ => self.examining.size,
        });
        let count = match digits {
            "" if arguments.is_empty() => self.examining.count,
            "" => 1,
            _ => parse_number(digits)?,
        };
        if count > MAX_ITEMS {
            bail!("At most {MAX_ITEMS} items can be examined at once.");
        }
        let mut address = match expression {
            "" => self.examining.next.context("Argument required (starting display address).")?,
            _ => {
                let value = self.value_of(expression)?;
                self.debugger.address_in(&value)?
            }
        };
        (self.examining.count, self.examining.letter) = (count, letter);
        self.examining.size = if "acs".contains(letter) { self.examining.size } else { size };
        let per_line = match (letter, size) {
            ('s', _) => 1,
            (_, 8) => 2,
            (_, 4) => 4,
            _ => 8,
        };
        let mut line = String::new();
        let result = (0..count).try_for_each(|index| {
            let (text, length) = match format {
                Some(format) => (self.debugger.examine(address, size, format)?, size),
                None => self.debugger.examine_string(address, self.settings.style)?,
            };
            if index % per_line == 0 {
                line += &format!("{}{address:#x}:", if index == 0 { "" } else { "\n" });
            }
            line += &format!("\t{text}");
            address = address.wrapping_add(length);
            self.examining.next = Some(address);
            Ok(())
        });
        if !line.is_empty() {
            show!("{line}");
        }
        result
    }

    pub(super) fn display(&mut self, arguments: &str) -> Result<()> {
        let (letters, expression) = split_format(arguments);
        if expression.is_empty() {
            self.show_displays();
            return Ok(());
        }
        let number = self.examining.last_display + 1;
        let display = Display { number, letters: letters.to_owned(), expression: expression.to_owned() };
        if !display.is_examined() {
            format(letters)?;
        }
        // Before the program runs, its variables aren't in scope yet.
        if self.debugger.focus().is_some() {
            self.debugger.type_of(expression)?;
        }
        self.examining.last_display = number;
        self.examining.displays.push(display.clone());
        self.show_display(&display);
        Ok(())
    }

    pub(super) fn undisplay(&mut self, list: &str) -> Result<()> {
        if list.is_empty() && !self.examining.displays.is_empty() {
            self.confirm("Delete all auto-display expressions?")?;
            self.examining.displays.clear();
        }
        for word in list.split_whitespace() {
            let number: u32 = parse_number(word)?;
            let index = self.examining.displays.iter().position(|display| display.number == number);
            self.examining.displays.remove(index.with_context(|| format!("No display number {number}."))?);
        }
        Ok(())
    }

    pub(super) fn list_displays(&self) -> Result<()> {
        if self.examining.displays.is_empty() {
            show!("There are no auto-display expressions now.");
            return Ok(());
        }
        show!("Auto-display expressions now in effect:\nNum Enb Expression");
        for display in &self.examining.displays {
            show!("{:<4} y  {}", format!("{}:", display.number), display.heading());
        }
        Ok(())
    }

    pub(super) fn show_displays(&mut self) {
        self.examining.displays.clone().iter().for_each(|display| self.show_display(display));
    }

    /// One that names something out of scope is left out.
    fn show_display(&mut self, display: &Display) {
        if self.debugger.focus().is_none() || self.debugger.type_of(&display.expression).is_err() {
            return;
        }
        console::write(&format!("{}: {}", display.number, display.heading()));
        if display.is_examined() {
            show!("");
            let shown = self.examine(&format!("/{} {}", display.letters, display.expression));
            return shown.unwrap_or_else(|error| complain(&error.to_string()));
        }
        let text = format(&display.letters).and_then(|format: Option<Format>| {
            let style = Style { format, detail: Detail::Typed, ..self.settings.style };
            let value = self.value_of(&display.expression)?;
            Ok(self.debugger.describe(&value, style)?)
        });
        show!(" = {}", text.unwrap_or_else(|error| format!("<error: {error}>")));
    }
}
