//! `warpstep debug`: GDB's command language over the debugger.

mod breakpoints;
mod commands;
mod console;
mod data;
mod focus;
mod inferior;
mod interrupt;
mod listing;
mod options;
mod running;
mod settings;
mod stack;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use debugger::{Debugger, Focus};

use commands::Repeat;
use console::{Console, Input, complain, show};
use inferior::{Arguments, Process};
use listing::Listing;
pub use options::USAGE;
use options::{Action, Options};
use settings::Settings;

/// A file that sources itself would never end.
const MAX_SCRIPT_DEPTH: usize = 32;

#[derive(clap::Args)]
pub struct DebugArgs {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

struct Prompt {
    debugger: Debugger,
    console: Console,
    settings: Settings,
    program: Option<PathBuf>,
    arguments: Arguments,
    opencl: crate::opencl_options::OpenClOptions,
    process: Option<Process>,
    /// Whether the process is stopped in host code.
    is_paused: bool,
    listing: Listing,
    /// The focus that the user was last told of.
    announced: Option<Focus>,
    /// Whether they have been told what building with `-G` would give.
    has_hinted: bool,
    /// GDB says less in batch mode and in scripts.
    is_interactive: bool,
    script_depth: usize,
    /// Whether warpstep itself failed to run the program.
    has_failed: bool,
    /// Set by `quit`.
    status: Option<u8>,
}

pub fn debug(args: DebugArgs) -> Result<u8> {
    let options = Options::parse(args.words)?;
    if options.wants_help {
        show!("{USAGE}");
        return Ok(0);
    }
    if !options.is_quiet && !options.is_batch {
        show!("warpstep {}. For help, type \"help\".", env!("CARGO_PKG_VERSION"));
    }
    let mut prompt = Prompt {
        debugger: Debugger::new(interrupt::catch()),
        console: Console::new(options.is_batch)?,
        settings: Settings::default(),
        program: None,
        arguments: Arguments::Words(options.arguments),
        opencl: crate::opencl_options::OpenClOptions::parse(options.opencl)?,
        process: None,
        is_paused: false,
        listing: Listing::default(),
        announced: None,
        has_hinted: false,
        is_interactive: !options.is_batch,
        script_depth: 0,
        has_failed: false,
        status: None,
    };
    let mut succeeded = true;
    for command in &options.early_commands {
        succeeded = prompt.attempt(|prompt| prompt.execute(command));
    }
    if let Some(program) = &options.program {
        succeeded = prompt.attempt(|prompt| prompt.load(program));
    }
    for action in &options.actions {
        succeeded = prompt.attempt(|prompt| match action {
            Action::Command(command) => prompt.execute(command),
            Action::File(path) => prompt.run_script(path),
        });
    }
    if !options.is_batch {
        prompt.converse()?;
    }
    Ok(if prompt.has_failed { crate::failure::STATUS } else { prompt.status.unwrap_or(u8::from(!succeeded)) })
}

impl Drop for Prompt {
    fn drop(&mut self) {
        self.end_run();
    }
}

impl Prompt {
    /// Does something unless the user has quit, and shows its error.
    fn attempt(&mut self, action: impl FnOnce(&mut Prompt) -> Result<()>) -> bool {
        self.status.is_some() || action(self).inspect_err(|error| complain(&format!("{error:#}"))).is_ok()
    }

    fn converse(&mut self) -> Result<()> {
        let mut again = String::new();
        while self.status.is_none() {
            match self.console.command(&self.settings.prompt)? {
                Input::Line(line) => {
                    let line = if line.trim().is_empty() { again } else { line };
                    again = match commands::find(&line) {
                        Ok((command, _)) if command.repeat == Repeat::Whole => line.clone(),
                        Ok((command, "-")) if command.repeat == Repeat::Bare => line.clone(),
                        Ok((command, _)) if command.repeat == Repeat::Bare => command.name.to_owned(),
                        _ => String::new(),
                    };
                    self.attempt(|prompt| prompt.execute(&line));
                }
                Input::Cancelled => complain("Quit"),
                Input::Ended => {
                    show!("quit");
                    self.attempt(|prompt| prompt.quit(""));
                }
            }
        }
        Ok(())
    }

    fn execute(&mut self, line: &str) -> Result<()> {
        let line = line.trim_start();
        if line.is_empty() || line.starts_with('#') {
            return Ok(());
        }
        let (command, arguments) = commands::find(line)?;
        (command.run)(self, arguments)
    }

    /// As in GDB, an error ends the script.
    fn run_script(&mut self, path: &Path) -> Result<()> {
        if self.script_depth == MAX_SCRIPT_DEPTH {
            bail!("Command files are nested more than {MAX_SCRIPT_DEPTH} deep.");
        }
        let bytes = read_script(path).map_err(|error| anyhow!("{}: {}.", path.display(), plain(&error)))?;
        let was_interactive = std::mem::replace(&mut self.is_interactive, false);
        self.script_depth += 1;
        let result = debugger::lines_of(&bytes).iter().zip(1..).try_for_each(|(line, number): (_, u64)| {
            let result = if self.status.is_none() { self.execute(line) } else { Ok(()) };
            result.map_err(|error| {
                anyhow!("{}:{number}: Error in sourced command file:\n{error:#}", path.display())
            })
        });
        self.script_depth -= 1;
        self.is_interactive = was_interactive;
        result
    }

    /// Asks before something is lost. Where nobody can answer, the answer is yes.
    fn confirm(&mut self, question: &str) -> Result<()> {
        let asks = self.settings.confirm && self.is_interactive && self.console.is_terminal();
        if asks && !self.console.agrees(question)? {
            bail!("Not confirmed.");
        }
        Ok(())
    }
}

/// A script may be a pipe, which has no size to check first.
fn read_script(path: &Path) -> std::io::Result<Vec<u8>> {
    use std::io::Read;
    const MAX_BYTES: usize = 16 << 20;
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_BYTES {
        Err(std::io::Error::other("A command file may be at most 16 MiB"))
    } else {
        Ok(bytes)
    }
}

/// An error's text without its `(os error 2)`.
fn plain(error: &std::io::Error) -> String {
    error.to_string().split(" (os error").next().unwrap_or_default().to_owned()
}

/// The first word and the rest.
fn split_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    let (word, rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
    (word, rest.trim())
}

fn parse_number<T: std::str::FromStr>(text: &str) -> Result<T> {
    text.trim().parse().map_err(|_| anyhow!("Invalid number \"{}\".", text.trim()))
}
