//! What a command works on: the session, and what the prompt remembers between commands.

use std::fmt;
use std::ops::RangeInclusive;
use std::rc::Rc;

use anyhow::{Result, bail};
use debugger::{Focus, HostInspector, Inspector, SourceLine, Style};
use session::debug::Session;

use super::changed::ChangedSources;
use super::command_lists::CommandLists;
use super::console::Console;
use super::output::{Ink, Output};

/// The session is only lent, as an editor's buttons move it too.
pub struct Prompt<'a> {
    pub session: &'a mut Session,
    pub state: &'a mut State,
}

impl Prompt<'_> {
    pub fn sources(&self) -> &sources::Sources {
        self.session.debugger.sources()
    }

    pub fn inspector(&self) -> Inspector<'_> {
        self.session.debugger.inspector()
    }

    pub fn host(&mut self) -> HostInspector<'_> {
        self.session.debugger.host()
    }

    pub fn write(&self, text: &str) {
        self.state.output.write(text);
    }

    pub fn paint(&self, ink: Ink, text: impl fmt::Display) -> String {
        self.state.output.paint(ink, text)
    }

    pub fn may_ask(&self) -> bool {
        self.state.settings.confirm && self.state.is_interactive && self.state.console.is_terminal()
    }

    /// Asks before something is lost. Where nobody can answer, the answer is yes.
    pub fn confirm(&mut self, question: &str) -> Result<()> {
        if self.may_ask() && !self.state.console.agrees(question)? {
            bail!("Not confirmed.");
        }
        Ok(())
    }
}

pub struct State {
    pub output: Rc<Output>,
    pub console: Console,
    pub settings: Settings,
    pub listing: Listing,
    pub examining: Examining,
    pub host: HostView,
    pub lists: CommandLists,
    pub changed: ChangedSources,
    /// The focus that the user was last told of.
    pub announced: Option<Focus>,
    /// Whether they have been told what building with `-G` would give.
    pub has_hinted: bool,
    /// GDB says less in batch mode and in scripts.
    pub is_interactive: bool,
    /// An editor shows for itself where the program has stopped.
    pub is_embedded: bool,
    pub script_depth: usize,
    /// Whether the current command has a count of steps.
    pub has_more_steps: bool,
    /// Whether warpstep itself failed to run the program.
    pub has_failed: bool,
    /// Set by `quit`.
    pub status: Option<u8>,
}

impl State {
    /// The messages of the session's `dprintf`s go to `output` too.
    pub fn new(session: &mut Session, output: Output, is_batch: bool) -> Result<State> {
        let output = Rc::new(output);
        let shared = output.clone();
        session.debugger.on_message(move |text| shared.write(text));
        Ok(State {
            console: Console::new(is_batch, output.clone())?,
            output,
            settings: Settings::default(),
            listing: Listing::default(),
            examining: Examining::default(),
            host: HostView::default(),
            lists: CommandLists::default(),
            changed: ChangedSources::new(session.debugger.sources().clone()),
            announced: None,
            has_hinted: false,
            is_interactive: !is_batch,
            is_embedded: false,
            script_depth: 0,
            has_more_steps: false,
            has_failed: false,
            status: None,
        })
    }
}

pub struct Settings {
    pub prompt: String,
    pub confirm: bool,
    /// `None` asks, where someone can answer.
    pub allows_pending: Option<bool>,
    pub shows_whole_paths: bool,
    pub list_size: u32,
    pub style: Style,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            prompt: "(warpstep) ".to_owned(),
            confirm: true,
            allows_pending: None,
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

/// Where a `list` with no arguments goes on.
#[derive(Default)]
pub enum Listing {
    #[default]
    Start,
    Around(SourceLine),
    After {
        file: String,
        lines: RangeInclusive<u32>,
    },
}

pub struct Examining {
    /// What a bare `x` goes on with.
    pub next: Option<u64>,
    pub count: u64,
    pub letter: char,
    pub size: u64,
    pub displays: Vec<Display>,
    pub last_display: u32,
}

impl Default for Examining {
    fn default() -> Examining {
        Examining { next: None, count: 1, letter: 'x', size: 4, displays: Vec::new(), last_display: 0 }
    }
}

#[derive(Clone)]
pub struct Display {
    pub number: u32,
    pub letters: String,
    pub expression: String,
}

impl Display {
    /// As in GDB, a count, a size or a string asks for `x`, and any other format for `print`.
    pub fn is_examined(&self) -> bool {
        self.letters.contains(|c: char| c.is_ascii_digit() || "bhwgsi".contains(c))
    }

    pub fn heading(&self) -> String {
        match &self.letters[..] {
            "" => self.expression.clone(),
            letters => format!("{}/{letters} {}", if self.is_examined() { "x" } else { "" }, self.expression),
        }
    }
}

#[derive(Default)]
pub struct HostView {
    /// The depth and function of the host frame that was last shown. A step within it doesn't name it again.
    pub call: Option<(usize, String)>,
    pub has_hinted: bool,
}
