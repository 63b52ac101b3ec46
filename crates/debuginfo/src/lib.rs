//! Lines, inlined calls, scopes, types and variable locations. Nothing here knows the engine.
//!
//! A front end describes its code as a [`Module`]. Lines come from its statements, and the rest from DWARF.

mod dwarf;
mod error;
mod flow;
mod function;
mod globals;
pub mod host_version;
mod identifiers;
mod line_table;
mod location;
mod machine_code;
mod module;
mod names;
mod numba;
mod scopes;
mod signature;
mod tracking;
mod type_entries;
mod types;

use std::sync::{Arc, LazyLock, OnceLock};

use dwarf::Dwarf;
pub use error::Error;
pub use function::{Function, Instance, Level};
pub use globals::{Global, Globals};
pub use identifiers::{is_word, unescaped};
pub use line_table::LineTable;
pub use location::{AddressSpace, Location, Storage, Target};
use module::Body;
pub use module::{
    Action, FunctionSymbol, Instruction, Line, Module, Name, Position, RegisterType, Sections, Statement,
    VariableSymbol,
};
pub use names::{demangle, name_matches, qualified_name};
pub use scopes::Variable;
pub use signature::Signature;
pub use types::{Encoding, Enum, Member, Placement, Record, Type, TypeKind};

/// One module's debug information, read as it is asked for.
pub struct DebugInfo {
    module: Arc<dyn Module>,
    dwarf: OnceLock<Result<Arc<Dwarf>, Error>>,
    globals: OnceLock<Result<Globals, Error>>,
    functions: OnceLock<Vec<OnceLock<Box<Function>>>>,
    host_version: OnceLock<LazyHostVersion>,
}

/// The host's half of the file that some of GCC's modules are from. It is read when first needed.
pub type LazyHostVersion = Arc<
    LazyLock<
        Result<host_version::HostVersion, String>,
        Box<dyn FnOnce() -> Result<host_version::HostVersion, String> + Send>,
    >,
>;

/// A source language other than C++.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    C,
    OpenCl,
    Python,
}

/// A source variable in a function's `__local_depot`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StackVariable {
    pub name: String,
    /// The `.local` variable that holds it.
    pub depot: String,
    pub offset: u64,
    pub size: u64,
}

/// A place in the source, and the function that it is in.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SourceFrame {
    /// Demangled.
    pub function: String,
    pub file: String,
    pub line: u32,
    /// 0 when unknown.
    pub column: u32,
}

impl DebugInfo {
    pub fn new(module: Arc<dyn Module>) -> DebugInfo {
        DebugInfo {
            module,
            dwarf: OnceLock::new(),
            globals: OnceLock::new(),
            functions: OnceLock::new(),
            host_version: OnceLock::new(),
        }
    }

    pub fn module(&self) -> &dyn Module {
        &*self.module
    }

    /// `None` for a statement that is none.
    pub fn instruction(&self, function: usize, statement: usize) -> Option<Instruction<'_>> {
        Body::of(&*self.module, function).ok()??.instruction(statement)
    }

    /// Whether it has kernels that were made from OpenMP or OpenACC constructs.
    pub fn has_constructs(&self) -> bool {
        function::has_constructs(&*self.module)
    }

    /// Only the first call counts.
    pub fn set_host_version(&self, version: &LazyHostVersion) {
        self.host_version.get_or_init(|| version.clone());
    }

    pub fn host_version(&self) -> Option<&LazyHostVersion> {
        self.host_version.get()
    }

    fn dwarf(&self) -> Result<&Arc<Dwarf>, Error> {
        let read = || Dwarf::read(&self.module).map(Arc::new);
        self.dwarf.get_or_init(read).as_ref().map_err(Error::clone)
    }

    /// Whether the module has DWARF, as it does with `-G`.
    pub fn has_dwarf(&self) -> bool {
        self.dwarf().map_or(true, |dwarf| !dwarf.is_empty())
    }

    /// `None` for C++, and where nothing says.
    pub fn language(&self) -> Option<Language> {
        match self.dwarf().ok().and_then(|dwarf| dwarf.language) {
            Some(gimli::DW_LANG_OpenCL) => Some(Language::OpenCl),
            Some(gimli::DW_LANG_Python) => Some(Language::Python),
            Some(
                gimli::DW_LANG_C
                | gimli::DW_LANG_C89
                | gimli::DW_LANG_C99
                | gimli::DW_LANG_C11
                | gimli::DW_LANG_C17,
            ) => Some(Language::C),
            Some(_) => None,
            None => {
                self.module.files().values().any(|file| file.ends_with(".cl")).then_some(Language::OpenCl)
            }
        }
    }

    /// `None` for a function that is only declared.
    pub fn function(&self, function: usize) -> Result<Option<&Function>, Error> {
        let slots =
            self.functions.get_or_init(|| self.module.functions().iter().map(|_| OnceLock::new()).collect());
        let Some(slot) = slots.get(function) else { return Ok(None) };
        if let Some(known) = slot.get() {
            return Ok(Some(known));
        }
        let Some(body) = Body::of(&*self.module, function)? else { return Ok(None) };
        Ok(Some(slot.get_or_init(|| Box::new(Function::new(&self.module, body, self.dwarf())))))
    }

    pub fn globals(&self) -> Result<&Globals, Error> {
        self.globals.get_or_init(|| Globals::read(self.dwarf()?)).as_ref().map_err(Error::clone)
    }

    /// The variables that the function keeps in local memory, those of inlined calls too.
    pub fn stack_variables(&self, function: usize) -> Result<Vec<StackVariable>, Error> {
        self.read_stack_variables(function).map_err(|error| Error(format!("{}: {error}", self.module.name())))
    }

    fn read_stack_variables(&self, function: usize) -> Result<Vec<StackVariable>, Error> {
        let mut found = Vec::new();
        let Some(body) = Body::of(&*self.module, function)? else { return Ok(found) };
        let Some(depot) = body.depot() else { return Ok(found) };
        let Some(entry) = self.dwarf()?.subprogram(body)? else { return Ok(found) };
        for variable in scopes::read(&entry)?.iter().flat_map(|scope| &scope.variables) {
            // An expression that we can't decode is no plain offset, so that variable has no bounds.
            if let Ok(Some(location)) = variable.single_location(Some(depot))
                && let Some((_, offset)) = location.as_symbol().filter(|(symbol, _)| *symbol == depot)
                && let size @ 1.. = variable.ty()?.size()
            {
                found.push(StackVariable {
                    name: variable.name.clone(),
                    depot: depot.to_string(),
                    offset,
                    size,
                });
            }
        }
        Ok(found)
    }

    /// Where a statement came from, then each call that it was inlined at. Empty without line information.
    pub fn frames_at(&self, function: usize, statement: usize) -> Vec<SourceFrame> {
        let Ok(Some(function)) = self.function(function) else { return Vec::new() };
        let frame = |Level { instance, position }| {
            Some(SourceFrame {
                function: demangle(function.symbol(instance)),
                file: self.module.files().get(&position.file)?.clone(),
                line: position.line,
                column: position.column,
            })
        };
        function.levels_outwards(function.nearest_with_line(statement)).filter_map(frame).collect()
    }
}
