//! Links modules: resolves their names, and puts their variables in memory.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use debuginfo::DebugInfo;
use ir::address::CODE_WINDOW;
use ir::code::Item;
use ir::tables::{ObjectKind, Unsupported};
use ir::{Address, CodeAddress, Options, Revision, Source};
use memory::{Memory, Origin, OutOfMemory, SharedPages};
use ptx::{Initial, Linkage, Module, Name, Operand, Statement};
use rustc_hash::FxHashMap;

use crate::lower::literal_bits;

#[derive(Debug, Clone, thiserror::Error)]
pub enum LinkError {
    #[error(transparent)]
    Malformed(#[from] ptx::Error),
    #[error(transparent)]
    DebugInfo(#[from] debuginfo::Error),
    #[error("{0} is defined twice")]
    Duplicate(String),
    #[error("{0} is used but not defined")]
    Undefined(String),
    #[error("{0}")]
    Limit(String),
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

/// A declaration that no module defines resolves to itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Symbol {
    Function(Item),
    Variable(Item),
}

pub type Managed<'a> = &'a mut dyn FnMut(&ptx::Variable) -> Result<SharedPages, OutOfMemory>;

type SourceLines = Box<dyn Fn(&str) -> Option<Arc<[String]>> + Send + Sync>;

/// Modules linked together, with their variables in memory.
#[derive(Clone)]
pub struct Program {
    id: u64,
    pub(crate) options: Options,
    modules: Vec<Arc<Module>>,
    debug_info: Arc<[DebugInfo]>,
    pub(crate) offloaded: Option<Arc<crate::offload::Offloaded>>,
    pub(crate) source_lines: Arc<OnceLock<SourceLines>>,
    /// For each module.
    pub(crate) member_tables: Arc<[crate::members::Tables]>,
    /// What each module's names mean.
    symbols: Arc<[FxHashMap<Name, Symbol>]>,
    addresses: FxHashMap<Item, Address>,
    /// How many loaded programs have these managed variables.
    sharers: Arc<AtomicU64>,
    /// How many functions the modules before each one have.
    first_function: Vec<usize>,
    address_taken: Arc<OnceLock<Result<Vec<Item>, ptx::Error>>>,
}

impl Program {
    /// `managed` supplies pages of at least the variable's size for each `.managed` variable.
    pub fn link(
        modules: Vec<Arc<Module>>,
        options: Options,
        memory: &mut Memory,
        managed: Managed<'_>,
    ) -> Result<Arc<Program>, LinkError> {
        Program::resolve(modules, options)?.load(memory, managed)
    }

    /// The same modules for another device: with variables of their own, but the same managed ones.
    pub fn for_another_device(&self, memory: &mut Memory) -> Result<Arc<Program>, LinkError> {
        let mut other = Program::resolve(self.modules.clone(), self.options)?;
        other.addresses.extend(self.addresses.iter().filter(|(item, _)| self.declaration(**item).managed));
        other.sharers = Arc::clone(&self.sharers);
        other.sharers.fetch_add(1, Ordering::Relaxed);
        other.load(memory, &mut |_| Err(OutOfMemory))
    }

    /// The same program, with the same variables, whose kernels are lowered for other checks.
    pub fn with_checks(&self, checks: ir::Checks) -> Arc<Program> {
        Arc::new(Program { options: Options { checks, ..self.options }, ..self.clone() })
    }

    fn load(mut self, memory: &mut Memory, managed: Managed<'_>) -> Result<Arc<Program>, LinkError> {
        if let Err(error) = self.place(memory, managed).and_then(|()| self.initialise(memory)) {
            self.unload(memory, Origin::Declared);
            return Err(error);
        }
        Ok(Arc::new(self))
    }

    /// The variables that no other device has too.
    fn own_variables(&self) -> impl Iterator<Item = Item> {
        let is_alone = self.sharers.load(Ordering::Relaxed) == 1;
        self.stored_variables().filter(move |&item| is_alone || !self.declaration(item).managed)
    }

    /// A program whose names are resolved, but whose variables have no addresses yet.
    pub(crate) fn resolve(modules: Vec<Arc<Module>>, options: Options) -> Result<Program, LinkError> {
        if let Some(module) = modules.iter().find(|module| module.address_size != 64) {
            let name = &module.name;
            return Err(LinkError::Limit(format!(
                "{name} lacks `.address_size 64`; only 64-bit PTX can run"
            )));
        }
        let counts =
            modules.iter().scan(0, |sum, module| Some(std::mem::replace(sum, *sum + module.functions.len())));
        Ok(Program {
            id: ir::new_program_id(),
            options,
            debug_info: modules.iter().cloned().map(crate::debug_info).collect(),
            offloaded: crate::offload::Offloaded::find(&modules).map(Arc::new),
            symbols: resolve_names(&modules)?.into(),
            addresses: FxHashMap::default(),
            sharers: Arc::new(AtomicU64::new(1)),
            first_function: counts.collect(),
            address_taken: Arc::default(),
            source_lines: Arc::default(),
            member_tables: modules.iter().map(|_| Default::default()).collect(),
            modules,
        })
    }

    fn place(&mut self, memory: &mut Memory, managed: Managed<'_>) -> Result<(), LinkError> {
        for item in self.own_variables().collect::<Vec<_>>() {
            let variable = self.declaration(item);
            let (kind, pages) = match variable.space {
                ptx::Space::Const => (ObjectKind::ConstantVariable, None),
                _ => (ObjectKind::GlobalVariable, variable.managed.then(|| managed(variable)).transpose()?),
            };
            let address =
                memory.create(kind, variable.size(), Some(&variable.name), pages, Origin::Declared)?;
            self.addresses.insert(item, address);
        }
        Ok(())
    }

    fn initialise(&self, memory: &mut Memory) -> Result<(), LinkError> {
        for item in self.own_variables() {
            let variable = self.declaration(item);
            let size = variable.ty.size() as usize;
            let len = variable.size().min((variable.initializer.len() * size) as u64);
            let bytes = memory.bytes_mut(self.addresses[&item], len).expect("the variable was just placed");
            for (element, initial) in bytes.chunks_exact_mut(size).zip(&variable.initializer) {
                let value = match initial {
                    Initial::Literal(literal) => literal_bits(*literal, variable.ty),
                    Initial::Address(target) => {
                        let address =
                            self.symbol(item.module, &target.symbol).and_then(|s| self.address_of(s));
                        let address =
                            address.ok_or_else(|| LinkError::Undefined(target.symbol.to_string()))?;
                        address.offset(target.offset).0.unbounded_shr(8 * target.byte.unwrap_or(0))
                    }
                };
                element.copy_from_slice(&u128::from(value).to_le_bytes()[..size]);
            }
        }
        Ok(())
    }

    /// The global and constant variables that won the link.
    fn stored_variables(&self) -> impl Iterator<Item = Item> {
        let modules = self.modules.iter().enumerate();
        let all =
            modules.flat_map(|(module, m)| (0..m.variables.len()).map(move |index| Item { module, index }));
        all.filter(|&item| {
            let variable = self.declaration(item);
            matches!(variable.space, ptx::Space::Global | ptx::Space::Const)
                && variable.linkage != Linkage::Extern
                && self.symbol(item.module, &variable.name) == Some(Symbol::Variable(item))
        })
    }

    /// Unique in this process.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn modules(&self) -> &[Arc<Module>] {
        &self.modules
    }

    /// That of each module.
    pub fn all_debug_info(&self) -> &[DebugInfo] {
        &self.debug_info
    }

    /// Lets lowering see source files, each of which it reads once. Only the first call counts.
    pub fn read_sources_with(&self, read: impl Fn(&str) -> Option<String> + Send + Sync + 'static) {
        let files = std::sync::Mutex::new(FxHashMap::<String, Option<Arc<[String]>>>::default());
        let lines = move |path: &str| {
            let read = || Some(read(path)?.lines().map(str::to_owned).collect());
            memory::lock(&files).entry(path.to_owned()).or_insert_with(read).clone()
        };
        self.source_lines.get_or_init(|| Box::new(lines));
    }

    pub fn debug_info(&self, module: usize) -> &DebugInfo {
        &self.debug_info[module]
    }

    /// A global or constant variable's address and size, by its PTX name; internal ones too.
    pub fn variable(&self, name: &str) -> Option<(Address, u64)> {
        self.named(name).find_map(|symbol| match symbol {
            Symbol::Variable(item) => Some((*self.addresses.get(&item)?, self.declaration(item).size())),
            Symbol::Function(_) => None,
        })
    }

    /// Frees the variables.
    pub fn unload(&self, memory: &mut Memory, origin: Origin) {
        for address in self.own_variables().filter_map(|item| self.addresses.get(&item)) {
            // A device reset may have freed it already.
            let _ = memory.free(*address, origin.clone());
        }
        self.sharers.fetch_sub(1, Ordering::Relaxed);
    }

    pub(crate) fn named(&self, name: &str) -> impl Iterator<Item = Symbol> {
        self.symbols.iter().filter_map(move |symbols| symbols.get(name).copied())
    }

    pub(crate) fn symbol(&self, module: usize, name: &str) -> Option<Symbol> {
        self.symbols[module].get(name).copied()
    }

    /// Whether the module was compiled for a debugger, and so without optimisation.
    pub(crate) fn is_for_debugging(&self, module: usize) -> bool {
        self.modules[module].target.iter().any(|word| word == "debug")
    }

    /// Whether ptxas would fuse the module's products with sums.
    pub(crate) fn fuses(&self, module: usize) -> bool {
        self.modules[module].may_fuse
            && !self.is_for_debugging(module)
            && self.options.revision != Revision::First
    }

    pub(crate) fn function(&self, item: Item) -> &ptx::Function {
        &self.modules[item.module].functions[item.index]
    }

    pub(crate) fn declaration(&self, item: Item) -> &ptx::Variable {
        &self.modules[item.module].variables[item.index]
    }

    /// What a pointer to a function holds.
    pub fn code_address(&self, module: usize, function: usize) -> Address {
        self.function_address(Item { module, index: function })
    }

    pub(crate) fn function_address(&self, item: Item) -> Address {
        Address::join((self.first_function[item.module] + item.index + 1) as u32 * 16, CODE_WINDOW)
    }

    /// `None` for a variable that is undefined or has no single address.
    pub(crate) fn address_of(&self, symbol: Symbol) -> Option<Address> {
        match symbol {
            Symbol::Function(item) => Some(self.function_address(item)),
            Symbol::Variable(item) => self.addresses.get(&item).copied(),
        }
    }

    /// Every function that a pointer can lead to. Any kernel may have made that pointer.
    pub(crate) fn address_taken(&self) -> Result<&[Item], ptx::Error> {
        let find = || {
            let mut found = Vec::new();
            for (index, module) in self.modules.iter().enumerate() {
                let mut mention = |name: &str| match self.symbol(index, name) {
                    Some(Symbol::Function(item)) if !self.function(item).is_kernel => found.push(item),
                    _ => {}
                };
                for initial in module.variables.iter().flat_map(|variable| &variable.initializer) {
                    if let Initial::Address(target) = initial {
                        mention(&target.symbol);
                    }
                }
                for function in 0..module.functions.len() {
                    for statement in module.body(function)?.iter().flat_map(|body| &body.statements) {
                        if let Statement::Instruction(instruction) = statement
                            && !instruction.opcode.starts_with("call")
                            && let Some(Operand::Name(name)) = instruction.operands.get(1)
                        {
                            mention(name);
                        }
                    }
                }
            }
            found.sort();
            found.dedup();
            Ok(found)
        };
        self.address_taken.get_or_init(find).as_deref().map_err(Clone::clone)
    }
}

struct Declared<'a> {
    name: &'a Name,
    symbol: Symbol,
    linkage: Linkage,
    defined: bool,
}

fn declarations(module: usize, source: &Module) -> impl Iterator<Item = Declared<'_>> {
    let functions = source.functions.iter().enumerate().map(move |(index, function)| Declared {
        name: &function.name,
        symbol: Symbol::Function(Item { module, index }),
        linkage: function.linkage,
        defined: function.is_defined,
    });
    let variables = source.variables.iter().enumerate().map(move |(index, variable)| Declared {
        name: &variable.name,
        symbol: Symbol::Variable(Item { module, index }),
        linkage: variable.linkage,
        defined: variable.linkage != Linkage::Extern,
    });
    functions.chain(variables)
}

fn resolve_names(modules: &[Arc<Module>]) -> Result<Vec<FxHashMap<Name, Symbol>>, LinkError> {
    let mut tables: Vec<FxHashMap<&Name, Declared>> = Vec::new();
    for (index, module) in modules.iter().enumerate() {
        let mut table: FxHashMap<_, _> = declarations(index, module).map(|d| (d.name, d)).collect();
        for (alias, target) in &module.aliases {
            let symbol = table.get(target).ok_or_else(|| LinkError::Undefined(target.to_string()))?.symbol;
            let linkage = table.get(alias).map_or(Linkage::Internal, |declared| declared.linkage);
            table.insert(alias, Declared { name: alias, symbol, linkage, defined: true });
        }
        tables.push(table);
    }
    let mut exported: FxHashMap<&Name, &Declared> = FxHashMap::default();
    let public = |declared: &&Declared| declared.defined && declared.linkage != Linkage::Internal;
    for declared in tables.iter().flat_map(|table| table.values().filter(public)) {
        let earlier = exported.get(declared.name).map(|earlier| earlier.linkage);
        match (earlier, declared.linkage) {
            (Some(Linkage::Visible), Linkage::Visible) => {
                return Err(LinkError::Duplicate(declared.name.to_string()));
            }
            (None, _) | (_, Linkage::Visible) => _ = exported.insert(declared.name, declared),
            _ => {}
        }
    }
    let resolved = |declared: &Declared| {
        let private = declared.defined && declared.linkage == Linkage::Internal;
        let winner = exported.get(declared.name).filter(|_| !private);
        (declared.name.clone(), winner.map_or(declared.symbol, |winner| winner.symbol))
    };
    Ok(tables.iter().map(|table| table.values().map(resolved).collect()).collect())
}

impl Source for Program {
    fn refusal(&self, at: CodeAddress, instruction: &Unsupported) -> String {
        let mut place = format!("PTX line {} of {}", instruction.line, self.modules[at.module].name);
        // The outermost frame is the user's own, where the instruction comes from an inlined header.
        if let Some(frame) = self.debug_info(at.module).frames_at(at.function, at.statement).last() {
            place = format!("{}:{} ({place})", frame.file, frame.line);
        }
        format!("can't run `{}` at {place}: {}", instruction.opcode, instruction.reason)
    }

    fn has_variable_at(&self, address: Address) -> bool {
        self.addresses.values().any(|&start| start == address)
    }
}
