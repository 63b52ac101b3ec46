//! A program of either front end.

use std::sync::Arc;
use std::time::Duration;

use codeobject::CodeObject;
use debuginfo::{DebugInfo, SourceFrame};
use front_amd::LoadError;
use front_ptx::{LinkError, Managed};
use ir::teams::Author;
use ir::{Address, CodeAddress, Options};
use memory::{Memory, Origin};

use crate::kernel::{Kernel, Lowered};

/// PTX modules that are linked together, or AMD's code objects, with their variables in memory.
pub struct Program(Code);

enum Code {
    Ptx(Arc<front_ptx::Program>),
    Amd(Arc<front_amd::Program>),
}

/// Calls a method that both front ends have.
macro_rules! either {
    ($this:expr, $program:ident => $call:expr) => {
        match &$this.0 {
            Code::Ptx($program) => $call,
            Code::Amd($program) => $call,
        }
    };
}

fn link_error(error: LoadError) -> LinkError {
    match error {
        LoadError::Unsupported(reason) => LinkError::Limit(reason),
        LoadError::OutOfMemory(error) => error.into(),
    }
}

impl Program {
    /// `managed` supplies pages of at least the variable's size for each `.managed` variable.
    pub fn link(
        modules: Vec<Arc<ptx::Module>>,
        options: Options,
        memory: &mut Memory,
        managed: Managed<'_>,
    ) -> Result<Arc<Program>, LinkError> {
        Ok(Arc::new(Program(Code::Ptx(front_ptx::Program::link(modules, options, memory, managed)?))))
    }

    pub fn link_code_objects(
        objects: Vec<Arc<CodeObject>>,
        options: Options,
        memory: &mut Memory,
        managed: front_amd::Managed<'_>,
    ) -> Result<Arc<Program>, LinkError> {
        let program = front_amd::Program::load(objects, options, memory, managed).map_err(link_error)?;
        Ok(Arc::new(Program(Code::Amd(program))))
    }

    /// The same code for another device: with variables of its own, but the same managed ones.
    pub fn new_instance(&self, memory: &mut Memory) -> Result<Arc<Program>, LinkError> {
        Ok(Arc::new(Program(match &self.0 {
            Code::Ptx(program) => Code::Ptx(program.for_another_device(memory)?),
            Code::Amd(program) => Code::Amd(program.for_another_device(memory).map_err(link_error)?),
        })))
    }

    /// The same program, with the same variables, whose kernels are lowered for other checks.
    pub fn with_checks(&self, checks: ir::Checks) -> Arc<Program> {
        Arc::new(Program(match &self.0 {
            Code::Ptx(program) => Code::Ptx(program.with_checks(checks)),
            Code::Amd(program) => Code::Amd(program.with_checks(checks)),
        }))
    }

    /// Lowers the kernel and all it calls. This is slow, so the caller keeps the result.
    pub fn kernel(self: &Arc<Self>, name: &str) -> Result<Option<Arc<Kernel>>, LinkError> {
        let lowered = match &self.0 {
            Code::Ptx(program) => program.kernel(name)?.map(Lowered::Ptx),
            Code::Amd(program) => program.kernel(name).map_err(link_error)?.map(Lowered::Amd),
        };
        Ok(lowered.map(|lowered| Kernel::new(self, lowered)))
    }

    /// Stands in for a kernel that took too long to lower. It has only the parameters, and `Grid::run` times it out.
    pub fn overdue_kernel(
        self: &Arc<Self>,
        name: &str,
        limit: Duration,
    ) -> Result<Option<Arc<Kernel>>, LinkError> {
        let lowered = match &self.0 {
            Code::Ptx(program) => program.overdue_kernel(name, limit)?.map(Lowered::Ptx),
            Code::Amd(program) => program.overdue_kernel(name, limit).map_err(link_error)?.map(Lowered::Amd),
        };
        Ok(lowered.map(|lowered| Kernel::new(self, lowered)))
    }

    fn ptx(&self) -> Option<&front_ptx::Program> {
        if let Code::Ptx(program) = &self.0 { Some(program) } else { None }
    }

    pub fn amd(&self) -> Option<&front_amd::Program> {
        if let Code::Amd(program) = &self.0 { Some(program) } else { None }
    }

    /// Unique in this process.
    pub fn id(&self) -> u64 {
        either!(self, program => program.id())
    }

    /// A program has either these or code objects.
    pub fn modules(&self) -> &[Arc<ptx::Module>] {
        self.ptx().map_or(&[], front_ptx::Program::modules)
    }

    pub fn code_objects(&self) -> &[Arc<CodeObject>] {
        self.amd().map_or(&[], front_amd::Program::code_objects)
    }

    /// That of each module or code object.
    pub fn all_debug_info(&self) -> &[DebugInfo] {
        either!(self, program => program.all_debug_info())
    }

    pub fn debug_info(&self, module: usize) -> &DebugInfo {
        &self.all_debug_info()[module]
    }

    /// A global or constant variable's address and size, by its symbol; internal ones too.
    pub fn variable(&self, name: &str) -> Option<(Address, u64)> {
        either!(self, program => program.variable(name))
    }

    /// What a pointer to a function holds.
    pub fn code_address(&self, module: usize, function: usize) -> Address {
        either!(self, program => program.code_address(module, function))
    }

    /// Frees the variables.
    pub fn unload(&self, memory: &mut Memory, origin: Origin) {
        either!(self, program => program.unload(memory, origin))
    }

    /// See [`front_ptx::Program::read_sources_with`].
    pub fn read_sources_with(&self, read: impl Fn(&str) -> Option<String> + Send + Sync + 'static) {
        self.ptx().inspect(|program| program.read_sources_with(read));
    }

    /// See [`front_ptx::Program::learn_atomic_lines`].
    pub fn learn_atomic_lines(&self, lines: impl FnMut(&str) -> Option<Vec<u32>>) {
        self.ptx().inspect(|program| program.learn_atomic_lines(lines));
    }

    /// A program that isn't GCC's is all the user's.
    pub fn author(&self, module: usize) -> Author {
        self.ptx().map_or(Author::User, |program| program.author(module))
    }

    /// See [`front_ptx::Program::users_part`].
    pub fn users_part(&self, stack: &[CodeAddress]) -> Vec<CodeAddress> {
        self.ptx().map_or_else(|| stack.to_vec(), |program| program.users_part(stack))
    }

    /// The directive that GCC made this function from. `None` for other functions, and without `-g`.
    pub fn construct(&self, module: usize, function: usize) -> Option<SourceFrame> {
        self.ptx()?.construct(module, function)
    }
}
