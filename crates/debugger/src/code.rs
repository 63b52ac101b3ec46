//! The device code that is known so far.

use std::cell::LazyCell;
use std::sync::Arc;

use debuginfo::DebugInfo;
use engine::Program;
use sources::Sources;

use crate::{Error, LocationSpec, Result, SourceLine, frame, place};

type LazyModules = LazyCell<Vec<DebugInfo>, Box<dyn FnOnce() -> Vec<DebugInfo>>>;

pub(crate) struct Code {
    /// The modules in the program's file, which are known before it runs.
    executable: LazyModules,
    /// Those that have launched a kernel, which may have come from anywhere.
    programs: Vec<Arc<Program>>,
    pub sources: Sources,
}

impl Code {
    /// `read` is put off until something needs the file's modules.
    pub fn new(sources: Sources, read: impl FnOnce() -> Vec<DebugInfo> + 'static) -> Code {
        Code { executable: LazyCell::new(Box::new(read)), programs: Vec::new(), sources }
    }

    /// Whether it is new.
    pub fn add_program(&mut self, program: &Arc<Program>) -> bool {
        let is_new = !self.programs.iter().any(|known| Arc::ptr_eq(known, program));
        self.programs.extend(is_new.then(|| program.clone()));
        is_new
    }

    pub fn forget_programs(&mut self) {
        self.programs.clear();
    }

    /// The file's modules, then those of each program that has run.
    pub fn by_program(&self) -> Vec<Vec<&DebugInfo>> {
        let programs = self.programs.iter().map(|program| frame::modules_of(program));
        std::iter::once(self.executable.iter().collect()).chain(programs).collect()
    }

    pub fn modules(&self) -> Vec<&DebugInfo> {
        self.by_program().concat()
    }

    /// The source line that a place names, whether or not it has code. A function's is its heading.
    pub fn find_line(&self, place: &LocationSpec) -> Result<SourceLine> {
        let modules = self.modules();
        if modules.is_empty() {
            return Err(Error::new("No device code is loaded. Use the \"file\" or \"run\" command."));
        }
        let found = match place {
            LocationSpec::Line { file: Some(name), line } => {
                place::find_file(&self.sources, &modules, name).map(|file| SourceLine { file, line: *line })
            }
            LocationSpec::Line { file: None, line } => {
                place::main_file(&modules).map(|file| SourceLine { file, line: *line })
            }
            LocationSpec::Address(_) => {
                place.sites(&self.sources, &modules)?.first().and_then(|&site| frame::line_at(&modules, site))
            }
            LocationSpec::Function { .. } => match place.sites(&self.sources, &modules)?.first() {
                Some(&site) => Some(
                    frame::heading(&modules, site)
                        .ok_or_else(|| Error::no_lines(crate::scope::are_machine_code(&modules)))?,
                ),
                None => None,
            },
        };
        found.ok_or_else(|| Error::new(place.absence(&self.sources, &modules)))
    }
}
