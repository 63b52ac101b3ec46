//! How GCC lays OpenMP and OpenACC out on a GPU.
//!
//! An OpenMP team is a block and an OpenMP thread is a warp. Outside `simd` loops all 32 lanes run the
//! same code on the same values, with one stack in global memory, and so are one thread. Inside, each
//! lane runs iterations of its own. An OpenACC gang is a block, and its workers and their vector
//! lanes are the block's rows and columns. libgomp and the C library are linked in as PTX modules.

use std::fmt;
use std::sync::{Arc, OnceLock};

use debuginfo::SourceFrame;
use ptx::{Module, Statement};
use rustc_hash::FxHashMap;

use crate::{Address, Kernel, Launch, Program, ThreadId};

/// GCC puts this in the name of each function that it makes from a construct.
pub(crate) const OUTLINED: &str = "$_omp_fn$";
/// libgomp's functions, and the atomic operations that libgcc and libatomic emulate.
const RUNTIME_PREFIXES: [&str; 6] = ["GOMP_", "gomp_", "omp_", "__sync_", "__atomic_", "libat_"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Model {
    OpenMp,
    OpenAcc,
}

/// Whose code a module holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Author {
    User,
    /// The C, maths and Fortran libraries, which work on their caller's behalf.
    Library,
    /// What implements synchronisation.
    Runtime,
}

/// A thread as its programming model counts it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Seat {
    pub model: Model,
    /// Or gang.
    pub team: u32,
    /// Or worker.
    pub thread: u32,
    /// `None` for lane 0 of an OpenMP thread, unless it is known to be in a `simd` loop.
    pub lane: Option<u32>,
}

impl Seat {
    /// From the position alone. That takes lane 0 to be outside `simd`, and a block to run one team.
    pub fn at(model: Model, ThreadId { block, thread }: ThreadId) -> Seat {
        let lane = (model == Model::OpenAcc || thread.x != 0).then_some(thread.x);
        Seat { model, team: block.x, thread: thread.y, lane }
    }
}

impl fmt::Display for Seat {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [lane, thread, team] = self.model.levels();
        self.lane.iter().try_for_each(|number| write!(f, "{lane} {number} of "))?;
        write!(f, "{thread} {} of {team} {}", self.thread, self.team)
    }
}

impl Model {
    /// What it calls a lane, a warp and a block.
    pub fn levels(self) -> [&'static str; 3] {
        match self {
            Model::OpenMp => ["SIMD lane", "thread", "team"],
            Model::OpenAcc => ["vector lane", "worker", "gang"],
        }
    }
}

/// What a program from GCC has beyond others.
pub(crate) struct Offloaded {
    authors: Vec<Author>,
    /// The lines with atomic operations, by the path of each source file that could be read.
    pub atomic_lines: OnceLock<FxHashMap<String, Vec<u32>>>,
}

/// Whether the module holds the constructs that GCC offloads.
pub fn has_constructs(module: &Module) -> bool {
    module.functions.iter().any(|function| function.is_kernel && function.name.contains(OUTLINED))
}

impl Offloaded {
    pub fn find(modules: &[Arc<Module>]) -> Option<Offloaded> {
        let author = |module: &Arc<Module>| {
            let mut defined = module.functions.iter().filter(|function| function.is_defined);
            if has_constructs(module) {
                Author::User
            } else if defined.any(|it| RUNTIME_PREFIXES.iter().any(|prefix| it.name.starts_with(prefix))) {
                Author::Runtime
            } else {
                Author::Library
            }
        };
        let authors = || modules.iter().map(author).collect();
        let is_offloaded = modules.iter().any(|module| has_constructs(module));
        is_offloaded.then(|| Offloaded { authors: authors(), atomic_lines: OnceLock::new() })
    }
}

impl Program {
    /// A program that isn't GCC's is all the user's.
    pub fn author(&self, module: usize) -> Author {
        self.offloaded.as_ref().map_or(Author::User, |offloaded| offloaded.authors[module])
    }

    /// GCC compiles `atomic read` to a plain load, so only the source tells the two apart. `lines` gives
    /// a file's atomic lines, if it can be read. This must come before any kernel is lowered.
    pub fn learn_atomic_lines(&self, mut lines: impl FnMut(&str) -> Option<Vec<u32>>) {
        let Some(offloaded) = &self.offloaded else { return };
        let modules = self.modules().iter().zip(&offloaded.authors);
        let files =
            modules.filter(|(_, author)| **author == Author::User).flat_map(|(it, _)| it.files.values());
        offloaded
            .atomic_lines
            .get_or_init(|| files.filter_map(|it| Some((it.clone(), lines(it)?))).collect());
    }

    /// Whether GCC made this function from a construct.
    pub fn is_outlined(&self, module: usize, function: usize) -> bool {
        self.offloaded.is_some() && self.modules()[module].functions[function].name.contains(OUTLINED)
    }

    /// The directive that GCC made this function from. `None` for other functions, and without `-g`.
    pub fn construct(&self, module: usize, function: usize) -> Option<SourceFrame> {
        let source = &self.modules()[module];
        let name = Some(&source.functions[function].name).filter(|name| name.contains(OUTLINED))?;
        // An OpenMP kernel only sets up stacks, and has libgomp call the function with the region in it.
        let region = format!("{name}$impl");
        let function = source.functions.iter().position(|it| it.name == region).unwrap_or(function);
        let statements = &source.body(function).ok()??.statements;
        let returns =
            |it: &Statement| matches!(it, Statement::Instruction(it) if it.opcode.starts_with("ret"));
        let end = statements.iter().rposition(returns).unwrap_or(0);
        self.debug_info(module).frames_at(function, end).pop().filter(|frame| frame.line != 0)
    }
}

impl Kernel {
    /// `None` unless GCC made it from a construct.
    pub fn model(&self) -> Option<Model> {
        let is_construct = self.program().offloaded.is_some() && self.declaration().name.contains(OUTLINED);
        // An OpenMP kernel also takes the threads' stacks and their size.
        is_construct.then(|| if self.parameters().len() == 3 { Model::OpenMp } else { Model::OpenAcc })
    }

    pub fn construct(&self) -> Option<SourceFrame> {
        let item = self.code.functions[0].item;
        self.program().construct(item.module, item.index)
    }
}

/// A shared variable of the runtime's.
#[derive(Clone, Copy)]
pub(crate) struct TeamVariable {
    pub slot: usize,
    offset: usize,
}

impl TeamVariable {
    /// `shared` is the block's bytes.
    pub fn element<const N: usize>(self, shared: &[u8], index: u32) -> [u8; N] {
        let bytes = shared.get(self.offset + index as usize * N..).and_then(<[u8]>::first_chunk);
        bytes.copied().unwrap_or([0; N])
    }
}

/// Where an OpenMP launch keeps its threads' state.
#[derive(Clone, Copy)]
pub(crate) struct Teams {
    /// For each warp, 0 outside `simd` loops. GCC sets it only where calls or atomics need it.
    pub modes: TeamVariable,
    pub stack_pointers: TeamVariable,
    /// Where there are more teams than blocks, a block runs several in turn.
    number: Option<TeamVariable>,
    /// Each thread's stack follows the last's, and grows down.
    stacks: u64,
    stack_size: u64,
    threads: u64,
    blocks: u64,
}

impl Teams {
    pub fn of(kernel: &Kernel, launch: &Launch) -> Option<Teams> {
        kernel.model().filter(|&model| model == Model::OpenMp)?;
        let variable = |name: &str| {
            let (index, found) = kernel.tables.shared.iter().enumerate().find(|(_, it)| it.name == name)?;
            Some(TeamVariable { slot: index + 1, offset: found.offset as usize })
        };
        let argument =
            |index: usize| Some(u64::from_le_bytes(*launch.arguments.get(index * 8..)?.first_chunk()?));
        Some(Teams {
            modes: variable("__nvptx_uni")?,
            stack_pointers: variable("__nvptx_stacks")?,
            number: variable("__gomp_team_num"),
            stacks: argument(1)?,
            stack_size: argument(2)?,
            threads: launch.block.y.into(),
            blocks: launch.grid.x.into(),
        })
    }

    pub fn is_in_simd(&self, shared: &[u8], warp: u32) -> bool {
        self.modes.element(shared, warp) != [0; 4]
    }

    pub fn stack(&self, block: u64, warp: u32) -> std::ops::Range<u64> {
        let below = (block * self.threads + u64::from(warp)).wrapping_mul(self.stack_size);
        let bottom = self.stacks.wrapping_add(below);
        bottom..bottom.wrapping_add(self.stack_size)
    }

    pub fn is_on_a_stack(&self, Address(address): Address) -> bool {
        address.wrapping_sub(self.stacks) < (self.blocks * self.threads).wrapping_mul(self.stack_size)
    }

    pub fn seat(&self, shared: &[u8], id: ThreadId) -> Seat {
        let seat = Seat::at(Model::OpenMp, id);
        // It is 0 until the team has started.
        let number = self.number.map_or(0, |number| u32::from_le_bytes(number.element(shared, 0)));
        let lane = seat.lane.or(self.is_in_simd(shared, seat.thread).then_some(0));
        Seat { team: seat.team.max(number), lane, ..seat }
    }
}
