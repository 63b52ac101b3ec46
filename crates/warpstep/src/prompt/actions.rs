//! What a breakpoint does besides stopping: `ignore`, `commands` and `dprintf`. `printf` is here too.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use debugger::{Breakpoint, Message};

use super::console::{self, show};
use super::{Prompt, parse_number, split_word};

/// The lists that `commands` has given to breakpoints.
#[derive(Default)]
pub struct Actions {
    lists: HashMap<u32, Rc<[String]>>,
    recording: Option<Recording>,
    /// Those of the last stop, until they have run.
    due: Vec<Rc<[String]>>,
    pub is_acting: bool,
    /// Whether the program has moved since the current list began.
    has_resumed: bool,
}

struct Recording {
    breakpoints: Vec<u32>,
    lines: Vec<String>,
    /// How many inner `commands` have yet to end.
    depth: usize,
}

impl Actions {
    pub fn of(&self, breakpoint: u32) -> &[String] {
        self.lists.get(&breakpoint).map_or(&[], |list| list)
    }

    pub fn is_recording(&self) -> bool {
        self.recording.is_some()
    }

    pub fn cancel_recording(&mut self) {
        self.recording = None;
    }

    /// Takes the line if a list is being typed.
    pub fn record(&mut self, line: &str) -> bool {
        let Some(recording) = &mut self.recording else { return false };
        match line.trim() {
            "end" if recording.depth == 0 => {
                let list: Rc<[String]> = recording.lines.drain(..).collect();
                self.lists.extend(recording.breakpoints.iter().map(|&number| (number, list.clone())));
                self.recording = None;
                return true;
            }
            "end" => recording.depth -= 1,
            _ if super::commands::find(line).is_ok_and(|(command, _)| command.name == "commands") => {
                recording.depth += 1;
            }
            _ => {}
        }
        recording.lines.push(line.trim().to_owned());
        true
    }

    pub fn note_resumption(&mut self) {
        self.has_resumed = true;
        self.due.clear();
    }

    /// Makes these breakpoints' lists due, and tells whether all of them start with `silent`.
    pub fn note_stop(&mut self, breakpoints: &[u32]) -> bool {
        self.due = breakpoints.iter().filter_map(|number| self.lists.get(number).cloned()).collect();
        let is_silent = |&number| self.of(number).first().is_some_and(|line| line == "silent");
        !breakpoints.is_empty() && breakpoints.iter().all(is_silent)
    }
}

impl Prompt {
    /// As in GDB, a command that resumes the program ends its list. This is a loop, since a list that
    /// ends in `continue` may go round millions of times.
    pub(super) fn act(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.actions.is_acting, true) {
            return Ok(());
        }
        let was_interactive = std::mem::replace(&mut self.is_interactive, false);
        let result = self.run_due_lists();
        (self.is_interactive, self.actions.is_acting) = (was_interactive, false);
        self.actions.due.clear();
        result
    }

    fn run_due_lists(&mut self) -> Result<()> {
        while !self.actions.due.is_empty() {
            let lists = std::mem::take(&mut self.actions.due);
            self.actions.has_resumed = false;
            for line in lists.iter().flat_map(|list| list.iter()).filter(|line| *line != "silent") {
                if self.actions.has_resumed || self.status.is_some() {
                    break;
                } else if self.debugger.take_interrupt() {
                    bail!("Quit");
                }
                self.execute(line)?;
            }
        }
        Ok(())
    }

    pub(super) fn commands(&mut self, list: &str) -> Result<()> {
        let mut breakpoints = self.breakpoint_numbers(list)?;
        if list.is_empty() {
            breakpoints = vec![*breakpoints.last().context("No breakpoints specified.")?];
        }
        breakpoints.iter().try_for_each(|&number| self.require_stopping(number))?;
        if self.is_interactive {
            let numbers: Vec<String> = breakpoints.iter().map(u32::to_string).collect();
            show!("Type commands for breakpoint(s) {}, one per line.", numbers.join(" "));
            show!("End with a line saying just \"end\".");
        }
        self.actions.recording = Some(Recording { breakpoints, lines: Vec::new(), depth: 0 });
        Ok(())
    }

    fn require_stopping(&self, number: u32) -> Result<()> {
        if self.debugger.breakpoints().any(|it| it.number == number && it.message.is_some()) {
            bail!("Breakpoint {number} is a dprintf, which never stops. It can have a condition.");
        }
        Ok(())
    }

    pub(super) fn ignore(&mut self, arguments: &str) -> Result<()> {
        match split_word(arguments) {
            ("", _) => bail!("Argument required (a breakpoint number)."),
            (_, "") => bail!("Second argument (specified ignore-count) is missing."),
            (number, count) => {
                show!("{}", self.set_ignore_count(parse_number(number)?, parse_number(count)?)?)
            }
        }
        Ok(())
    }

    fn set_ignore_count(&mut self, number: u32, count: u64) -> Result<String> {
        self.require_stopping(number)?;
        self.debugger.ignore_breakpoint(number, count)?;
        Ok(match count {
            0 => format!("Will stop next time breakpoint {number} is reached."),
            1 => format!("Will ignore next crossing of breakpoint {number}."),
            _ => format!("Will ignore next {count} crossings of breakpoint {number}."),
        })
    }

    /// For `continue N`.
    pub(super) fn ignore_here(&mut self, count: &str) -> Result<()> {
        let count = parse_number::<u64>(count)?.saturating_sub(1);
        let mut numbers = self.debugger.stopped_by().to_vec();
        numbers.retain(|&number| self.debugger.breakpoints().any(|it| it.number == number));
        if numbers.is_empty() && self.debugger.is_running() {
            show!("Not stopped at any breakpoint; argument ignored.");
        }
        for number in numbers {
            let notice = self.set_ignore_count(number, count)?;
            if self.is_interactive {
                console::write(&format!("{notice}  "));
            }
        }
        Ok(())
    }

    pub(super) fn dprintf(&mut self, arguments: &str) -> Result<()> {
        // A function's name may have commas in it.
        let mut commas = arguments.match_indices(',').map(|(at, _)| (&arguments[..at], &arguments[at + 1..]));
        let (place, message) =
            commas.find(|(_, rest)| rest.trim_start().starts_with('"')).context("Format string required")?;
        let message: Message = message.parse()?;
        self.add_breakpoint_with(place.trim(), |breakpoint: &mut Breakpoint| {
            breakpoint.message = Some(message)
        })
    }

    pub(super) fn printf(&mut self, arguments: &str) -> Result<()> {
        console::write(&self.debugger.format(&arguments.parse()?)?);
        Ok(())
    }
}
