//! The prompt's input and output. Results go to stdout and errors to stderr, as in GDB.

use std::io::{self, BufRead, IsTerminal, Read, Write};

use anyhow::Result;
use rustyline::error::ReadlineError;

use crate::report::{self, printable};

/// Far more than any command needs. It stops a binary file that is piped in by mistake.
const MAX_LINE_BYTES: u64 = 1 << 20;

/// Writes a line to stdout.
macro_rules! show {
    ($($format:tt)*) => { $crate::prompt::console::write(&(format!($($format)*) + "\n")) };
}
pub(super) use show;

/// Sources, names and values are the program's text, so control characters are spelled out.
fn safe(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

pub fn write(text: &str) {
    let mut stdout = io::stdout().lock();
    // A reader that has gone, such as `head`, must not end the session before the program is cleaned up.
    let _ = stdout.write_all(safe(text).as_bytes()).and_then(|()| stdout.flush());
}

pub fn complain(text: &str) {
    report::write(&(safe(text) + "\n"));
}

pub enum Input {
    Line(String),
    /// Ctrl-C.
    Cancelled,
    Ended,
}

pub struct Console {
    /// `None` unless stdin is a terminal.
    editor: Option<rustyline::DefaultEditor>,
}

impl Console {
    pub fn new(is_batch: bool) -> Result<Console> {
        let is_terminal = !is_batch && io::stdin().is_terminal();
        // Scripts that drive GDB through a terminal match its output, which bracketed paste would litter.
        let config = rustyline::Config::builder().max_history_size(1000)?.bracketed_paste(false).build();
        Ok(Console {
            editor: is_terminal.then(|| rustyline::DefaultEditor::with_config(config)).transpose()?,
        })
    }

    pub fn is_terminal(&self) -> bool {
        self.editor.is_some()
    }

    /// Reads a command, and adds it to the history.
    pub fn command(&mut self, prompt: &str) -> Result<Input> {
        let input = self.read(prompt)?;
        if let (Some(editor), Input::Line(line)) = (&mut self.editor, &input) {
            editor.add_history_entry(line)?;
        }
        Ok(input)
    }

    /// Asks until the answer is yes or no. The end of input is a yes, as in GDB.
    pub fn agrees(&mut self, question: &str) -> Result<bool> {
        loop {
            match self.read(&format!("{question} (y or n) "))? {
                Input::Line(line) if line.trim_start().starts_with(['y', 'Y']) => return Ok(true),
                Input::Line(line) if line.trim_start().starts_with(['n', 'N']) => return Ok(false),
                Input::Line(_) => show!("Please answer y or n."),
                Input::Cancelled => return Ok(false),
                Input::Ended => return Ok(true),
            }
        }
    }

    fn read(&mut self, prompt: &str) -> Result<Input> {
        if let Some(editor) = &mut self.editor {
            return match editor.readline(&safe(prompt)) {
                Ok(line) => Ok(Input::Line(line)),
                Err(ReadlineError::Eof) => Ok(Input::Ended),
                Err(ReadlineError::Interrupted) => Ok(Input::Cancelled),
                // A key that isn't UTF-8 loses the line, and no more.
                Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                    Ok(Input::Cancelled)
                }
                Err(error) => Err(error.into()),
            };
        }
        write(prompt);
        let mut bytes = Vec::new();
        let length = io::stdin().lock().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)?;
        anyhow::ensure!(
            (length as u64) < MAX_LINE_BYTES,
            "a line of input is longer than {MAX_LINE_BYTES} bytes"
        );
        Ok(debugger::lines_of(&bytes).pop().map_or(Input::Ended, Input::Line))
    }
}
