//! Breakpoints, stepping and expressions for GPU threads. Results are data: nothing here formats for a
//! terminal, so the prompt and an editor's adapter can both be thin clients.
//!
//! A client calls [`Debugger::start`], launches the program with devices that the [`Link`] supervises,
//! and then takes turns at [`Debugger::wait`] and [`Debugger::resume`]. Kernels run on the client's thread,
//! inside `wait`, one block after another, so a session can be repeated exactly.

mod breakpoints;
mod control;
mod expression;
mod frame;
mod inspect;
mod launch;
mod link;
mod place;
mod scope;
mod source;
mod stepping;
mod value;

use std::cell::LazyCell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use breakpoints::Breakpoint;
pub use control::{Event, Focus, Motion, Reason};
use debuginfo::DebugInfo;
pub use frame::{CodeLocation, Frame};
pub use inspect::Variable;
pub use link::{Exit, Link};
pub use place::{NO_LINES, Place};
pub use scope::NO_VARIABLES;
pub use source::{SourceLine, lines_of, read_source};
pub use value::{Detail, Format, Style, Value};

/// A message for the user, in GDB's words where it has some.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    fn new(message: impl Into<String>) -> Error {
        Error(message.into())
    }
}

impl From<debuginfo::Error> for Error {
    fn from(error: debuginfo::Error) -> Error {
        Error(error.to_string())
    }
}

type LazyModules = LazyCell<Vec<DebugInfo>, Box<dyn FnOnce() -> Vec<DebugInfo>>>;

pub struct Debugger {
    /// The modules in the program's file, which are known before it runs.
    executable: LazyModules,
    /// Those that have launched a kernel, which may have come from anywhere.
    programs: Vec<Arc<engine::Program>>,
    breakpoints: breakpoints::Breakpoints,
    history: Vec<Value>,
    interrupt: Arc<AtomicBool>,
    run: Option<control::Run>,
}

impl Debugger {
    /// Setting `interrupt`, from any thread or a signal handler, makes [`Debugger::wait`] stop soon.
    pub fn new(interrupt: Arc<AtomicBool>) -> Debugger {
        Debugger {
            executable: LazyCell::new(Box::new(Vec::new)),
            programs: Vec::new(),
            breakpoints: breakpoints::Breakpoints::default(),
            history: Vec::new(),
            interrupt,
            run: None,
        }
    }

    /// Says how to get the modules in the program's file. That is put off until something needs them.
    pub fn set_executable(&mut self, load: impl FnOnce() -> Vec<ptx::Module> + 'static) {
        let read = || load().into_iter().map(|module| DebugInfo::new(Arc::new(module))).collect();
        self.executable = LazyCell::new(Box::new(read));
        self.programs.clear();
    }

    /// The file's modules, then those of each program that has run.
    fn known_code(&self) -> Vec<Vec<&DebugInfo>> {
        let programs = self.programs.iter().map(|program| frame::modules_of(program));
        std::iter::once(self.executable.iter().collect()).chain(programs).collect()
    }

    /// Gives the breakpoint a number. If no known code is at its place it is pending, and waits for some.
    pub fn add_breakpoint(&mut self, mut breakpoint: Breakpoint) -> Result<&Breakpoint> {
        breakpoint.resolve(breakpoint.condition.clone(), &self.known_code(), &self.history)?;
        Ok(self.breakpoints.add(breakpoint))
    }

    /// Whether any known code is at the breakpoint's place.
    pub fn has_code_for(&self, breakpoint: &Breakpoint) -> Result<bool> {
        Ok(!breakpoint.place().sites(&self.known_code().concat())?.is_empty())
    }

    /// Why a breakpoint has no locations.
    pub fn why_pending(&self, breakpoint: &Breakpoint) -> String {
        breakpoint.place().absence(&self.known_code().concat())
    }

    pub fn breakpoints(&self) -> impl Iterator<Item = &Breakpoint> {
        self.breakpoints.iter()
    }

    pub fn delete_breakpoint(&mut self, number: u32) -> Result<()> {
        self.breakpoints.remove(number)
    }

    pub fn enable_breakpoint(&mut self, number: u32, is_enabled: bool) -> Result<()> {
        self.breakpoints.get_mut(number).map(|breakpoint| breakpoint.is_enabled = is_enabled)
    }

    pub fn set_condition(&mut self, number: u32, condition: Option<String>) -> Result<()> {
        let mut changed = self.breakpoints.get_mut(number)?.clone();
        changed.resolve(condition, &self.known_code(), &self.history)?;
        self.breakpoints.get_mut(number).map(|breakpoint| *breakpoint = changed)
    }

    /// The source line that a place names, whether or not it has code. A function's is its heading.
    pub fn find_line(&self, place: &Place) -> Result<SourceLine> {
        let modules = self.known_code().concat();
        if modules.is_empty() {
            return Err(Error::new("No device code is loaded. Use the \"file\" or \"run\" command."));
        }
        let found = match place {
            Place::Line { file: Some(name), line } => {
                place::find_file(&modules, name).map(|file| SourceLine { file, line: *line })
            }
            Place::Line { file: None, line } => {
                place::main_file(&modules).map(|file| SourceLine { file, line: *line })
            }
            Place::Function { .. } => match place.sites(&modules)?.first() {
                Some(&site) => Some(frame::heading(&modules, site).ok_or_else(|| Error::new(NO_LINES))?),
                None => None,
            },
        };
        found.ok_or_else(|| Error::new(place.absence(&modules)))
    }
}
