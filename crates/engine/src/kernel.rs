//! A program, and its kernels with what the analyses and the JIT keep for each.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use analyses::{Covered, KernelAnalyses};
use front_ptx::{LinkError, Managed};
use ir::Options;
use jit::Jit;
use memory::Memory;

/// Modules linked together, with their variables in memory.
pub struct Program(Arc<front_ptx::Program>);

impl Deref for Program {
    type Target = front_ptx::Program;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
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
        Ok(Arc::new(Program(front_ptx::Program::link(modules, options, memory, managed)?)))
    }

    /// The same modules for another device: with variables of their own, but the same managed ones.
    pub fn new_instance(&self, memory: &mut Memory) -> Result<Arc<Program>, LinkError> {
        Ok(Arc::new(Program(self.0.for_another_device(memory)?)))
    }

    /// The same program, with the same variables, whose kernels are lowered for other checks.
    pub fn with_checks(&self, checks: ir::Checks) -> Arc<Program> {
        Arc::new(Program(self.0.with_checks(checks)))
    }

    /// Lowers the kernel and all it calls. This is slow, so the caller keeps the result.
    pub fn kernel(self: &Arc<Self>, name: &str) -> Result<Option<Arc<Kernel>>, LinkError> {
        Ok(self.0.kernel(name)?.map(|lowered| Kernel::new(self, lowered)))
    }

    /// Stands in for a kernel that took too long to lower. It has only the parameters, and `Grid::run` times it out.
    pub fn overdue_kernel(
        self: &Arc<Self>,
        name: &str,
        limit: Duration,
    ) -> Result<Option<Arc<Kernel>>, LinkError> {
        Ok(self.0.overdue_kernel(name, limit)?.map(|lowered| Kernel::new(self, lowered)))
    }
}

/// A kernel with everything that it can call, ready to run.
pub struct Kernel {
    program: Arc<Program>,
    lowered: front_ptx::Kernel,
    pub(crate) analyses: Arc<KernelAnalyses>,
    pub(crate) jit: Jit,
}

impl Deref for Kernel {
    type Target = front_ptx::Kernel;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.lowered
    }
}

impl Kernel {
    fn new(program: &Arc<Program>, lowered: front_ptx::Kernel) -> Arc<Kernel> {
        let (analyses, jit) = (Arc::new(KernelAnalyses::new(&lowered, lowered.symbol())), Jit::new(&lowered));
        Arc::new(Kernel { program: program.clone(), lowered, analyses, jit })
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    pub(crate) fn ir(&self) -> &Arc<ir::Kernel> {
        &self.lowered
    }

    /// Whether some of it has become machine code so far.
    pub fn has_machine_code(&self) -> bool {
        self.jit.has_machine_code()
    }

    /// With `Checks::coverage`, every reachable instruction's count over all launches so far.
    /// A branch has an entry of its own, after its instruction's.
    pub fn coverage(&self) -> Vec<Covered> {
        self.analyses.coverage.as_ref().map(|coverage| coverage.counts(&self.code)).unwrap_or_default()
    }
}
