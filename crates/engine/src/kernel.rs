//! A kernel of either front end, with what the analyses and the JIT keep for it.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use analyses::{Covered, KernelAnalyses};
use debuginfo::{RegisterType, SourceFrame};
use front_ptx::Parameter;
use ir::code::{Pc, Register};
use ir::teams::Model;
use jit::Jit;
use machine::launch::Launch;

use crate::program::Program;

pub(crate) enum Lowered {
    Ptx(front_ptx::Kernel),
    Amd(front_amd::Kernel),
}

impl Lowered {
    fn ir(&self) -> &Arc<ir::Kernel> {
        match self {
            Lowered::Ptx(kernel) => kernel,
            Lowered::Amd(kernel) => kernel,
        }
    }

    fn symbol(&self) -> &str {
        match self {
            Lowered::Ptx(kernel) => kernel.symbol(),
            Lowered::Amd(kernel) => &kernel.description().metadata.name,
        }
    }
}

/// A kernel with everything that it can call, ready to run.
pub struct Kernel {
    program: Arc<Program>,
    lowered: Lowered,
    /// The same kernel for blocks that don't fill their last wave.
    for_any_block: OnceLock<Arc<Kernel>>,
    pub(crate) analyses: Arc<KernelAnalyses>,
    pub(crate) jit: Jit,
    /// For launches whose checks have all been proved.
    pub(crate) unwatched_jit: OnceLock<Jit>,
}

impl Deref for Kernel {
    type Target = Arc<ir::Kernel>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        self.lowered.ir()
    }
}

impl Kernel {
    pub(crate) fn new(program: &Arc<Program>, lowered: Lowered) -> Arc<Kernel> {
        let (analyses, jit) = (Arc::new(KernelAnalyses::new(lowered.ir())), Jit::new(lowered.ir()));
        Arc::new(Kernel {
            program: program.clone(),
            lowered,
            for_any_block: OnceLock::new(),
            analyses,
            jit,
            unwatched_jit: OnceLock::new(),
        })
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    pub(crate) fn ir(&self) -> &Arc<ir::Kernel> {
        self.lowered.ir()
    }

    pub(crate) fn ptx(&self) -> Option<&front_ptx::Kernel> {
        if let Lowered::Ptx(kernel) = &self.lowered { Some(kernel) } else { None }
    }

    pub fn amd(&self) -> Option<&front_amd::Kernel> {
        if let Lowered::Amd(kernel) = &self.lowered { Some(kernel) } else { None }
    }

    /// A PTX kernel's name, `.maxntid` and so on.
    pub fn declaration(&self) -> Option<&ptx::Function> {
        self.ptx().map(front_ptx::Kernel::declaration)
    }

    pub fn code_object_kernel(&self) -> Option<&codeobject::Kernel> {
        self.amd().map(front_amd::Kernel::description)
    }

    /// Mangled.
    pub fn symbol(&self) -> &str {
        self.lowered.symbol()
    }

    /// Those that the program gives.
    pub fn parameters(&self) -> Vec<Parameter> {
        match &self.lowered {
            Lowered::Ptx(kernel) => kernel.parameters().to_vec(),
            Lowered::Amd(kernel) => {
                let own = kernel.description().metadata.arguments.iter().filter(|it| !it.kind.is_hidden());
                own.map(|it| Parameter { offset: it.offset, size: it.size }).collect()
            }
        }
    }

    /// `None` unless GCC made it from a construct.
    pub fn model(&self) -> Option<Model> {
        self.ir().model
    }

    pub fn construct(&self) -> Option<SourceFrame> {
        self.ptx()?.construct()
    }

    /// The registers that the function of this step uses, in no order. Only `Mode::Debug` keeps names.
    pub fn registers(&self, pc: Pc) -> impl Iterator<Item = (&str, RegisterType)> {
        let word = |name| (name, RegisterType::Integer { size: 4, is_signed: false });
        let words = self.amd().into_iter().flat_map(move |kernel| kernel.registers(pc)).map(word);
        self.ptx().into_iter().flat_map(move |kernel| kernel.registers(pc)).chain(words)
    }

    /// In a wave of 64 lanes, a vector register has a row for each half.
    pub fn register(&self, pc: Pc, name: &str, half: usize) -> Option<Register> {
        match &self.lowered {
            Lowered::Ptx(kernel) => kernel.register(pc, name),
            Lowered::Amd(kernel) => kernel.register(pc, name, half),
        }
    }

    /// The engine's address for what a pointer of a half's thread holds.
    pub(crate) fn resolve(&self, half: usize, pointer: ir::Address) -> ir::Address {
        self.amd().map_or(pointer, |kernel| kernel.resolve(half, pointer))
    }

    /// Gives the launch what AMD's runtime adds to its arguments, and gives the lowering that suits its blocks.
    pub(crate) fn prepare(self: Arc<Self>, launch: &mut Launch) -> Arc<Kernel> {
        let Some(kernel) = self.amd() else { return self };
        let &mut Launch { grid, block, dynamic_shared, cooperative, .. } = launch;
        kernel.complete_arguments(
            &front_amd::Dispatch { grid, block, dynamic_shared, cooperative },
            &mut launch.arguments,
        );
        if kernel.suits(block.count()) {
            return self;
        }
        let lower =
            || Lowered::Amd(kernel.for_any_block().expect("it has been lowered within the same limits"));
        self.for_any_block.get_or_init(|| Kernel::new(&self.program, lower())).clone()
    }

    /// Whether some of it has become machine code so far.
    pub fn has_machine_code(&self) -> bool {
        self.jit.has_machine_code() || self.unwatched_jit.get().is_some_and(Jit::has_machine_code)
    }

    /// With `Checks::coverage`, every reachable instruction's count over all launches so far.
    /// A branch has an entry of its own, after its instruction's.
    pub fn coverage(&self) -> Vec<Covered> {
        let all =
            self.analyses.coverage.as_ref().map(|coverage| coverage.counts(&self.code)).unwrap_or_default();
        if self.amd().is_none() {
            return all;
        }
        // A wave's branches are the lowering's own, or skip only what no lane runs. Each half counts by itself.
        let points: Vec<Covered> = all.into_iter().filter(|it| it.branch.is_none()).collect();
        let total =
            |halves: &[Covered]| Covered { count: halves.iter().map(|it| it.count).sum(), ..halves[0] };
        points.chunk_by(|a, b| a.at == b.at).map(total).collect()
    }
}
