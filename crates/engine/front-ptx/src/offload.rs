//! How GCC lays OpenMP and OpenACC out on a GPU.
//!
//! `ir::teams` has the layout. libgomp and the C library are linked in as PTX modules.

use std::sync::{Arc, OnceLock};

use debuginfo::SourceFrame;
use ir::CodeAddress;
use ir::code::{Item, WholeWords};
use ir::tables::Tables;
use ir::teams::{Author, Model, TeamLayout, TeamVariable};
use ptx::{Module, Statement};
use rustc_hash::FxHashMap;

use crate::program::Program;

/// GCC puts this in the name of each function that it makes from a construct.
pub(crate) const OUTLINED: &str = "$_omp_fn$";
/// libgomp's functions, and the atomic operations that libgcc and libatomic emulate.
const RUNTIME_PREFIXES: [&str; 6] = ["GOMP_", "gomp_", "omp_", "__sync_", "__atomic_", "libat_"];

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

    /// The part of a stack that is the user's: their own frames up to the body of a construct, and the library
    /// function that they called. What lies beyond differs between the threads that run one construct.
    pub fn users_part(&self, stack: &[CodeAddress]) -> Vec<CodeAddress> {
        let is_users = |point: &&CodeAddress| self.author(point.module) == Author::User;
        let Some(first) = stack.iter().position(|point| is_users(&point)) else { return stack.to_vec() };
        let is_body = |point: &CodeAddress| self.is_outlined(point.module, point.function);
        let end = stack.iter().position(is_body).map_or(stack.len(), |body| body + 1);
        let CodeAddress { module, function, statement } = stack[first];
        // A library's source line would be shown in place of a line of the user's PTX.
        let has_lines = || !self.debug_info(module).frames_at(function, statement).is_empty();
        let called = stack[..first].last().filter(|_| has_lines());
        called.into_iter().chain(stack[..end].iter().filter(is_users)).copied().collect()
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

/// `None` unless GCC made the kernel from a construct.
pub(crate) fn model(program: &Program, entry: Item) -> Option<Model> {
    // An OpenMP kernel also takes the threads' stacks and their size.
    let model = if program.function(entry).params.len() == 3 { Model::OpenMp } else { Model::OpenAcc };
    program.is_outlined(entry.module, entry.index).then_some(model)
}

pub(crate) fn team_layout(tables: &Tables) -> Option<TeamLayout> {
    let variable = |name: &str| {
        let (index, found) = tables.shared.iter().enumerate().find(|(_, it)| it.name == name)?;
        Some(TeamVariable { slot: index + 1, offset: found.offset as usize })
    };
    Some(TeamLayout {
        modes: variable("__nvptx_uni")?,
        stack_pointers: variable("__nvptx_stacks")?,
        number: variable("__gomp_team_num"),
        stack_arguments: [8, 16],
    })
}

pub(crate) fn whole_words(program: &Program, item: Item) -> WholeWords {
    let is_any =
        |prefixes: &[&str]| prefixes.iter().any(|prefix| program.function(item).name.starts_with(prefix));
    match program.author(item.module) {
        Author::User => WholeWords::Never,
        _ if is_any(&["__sync_", "__atomic_", "libat_"]) => WholeWords::Updates,
        _ if is_any(&["str", "stp", "memchr", "rawmemchr"]) => WholeWords::Reads,
        _ => WholeWords::Never,
    }
}
