//! A kernel's IR, with the PTX names that a debugger knows its parts by.

use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use debuginfo::{RegisterType, SourceFrame};
use ir::address::{LocalAddress, STACK_BYTES};
use ir::code::{Attributes, Item, Pc, Register};
use ir::tables::{SharedKey, Tables, Unsupported};
use ir::teams::Model;
use ir::{
    Address, Block, Checks, Function, Isa, KernelBuilder, Kind, Mode, Native, Op, Options, Revision, Slots,
    Space,
};
use rustc_hash::FxHashMap;

use crate::description::register_type;
use crate::lower::{Names, Parameter, VariableLocation};
use crate::program::{LinkError, Program, Symbol};
use crate::{lower, offload};

pub struct Kernel {
    pub(crate) program: Arc<Program>,
    pub(crate) entry: Item,
    parameters: Vec<Parameter>,
    ir: Arc<ir::Kernel>,
    /// For each of its functions.
    names: Vec<Names>,
    /// For the functions that a debugger has called.
    pub(crate) callers: Mutex<FxHashMap<Item, Arc<ir::Kernel>>>,
}

impl Deref for Kernel {
    type Target = Arc<ir::Kernel>;

    fn deref(&self) -> &Arc<ir::Kernel> {
        &self.ir
    }
}

fn attributes(program: &Program, item: Item, names: &Names) -> Attributes {
    let name = &program.function(item).name;
    Attributes {
        item,
        address: program.function_address(item),
        for_debugging: program.is_for_debugging(item.module),
        has_registers: !names.registers.is_empty(),
        author: program.author(item.module),
        whole_words: offload::whole_words(program, item),
        // libcu++ backs off with this in all its waits.
        only_sleeps: name.starts_with("_ZN4cuda") && name.contains("_thread_sleep_for"),
    }
}

/// Lowers the functions in `tables`, and those that they call, each as `adapt` leaves it. A `stub` stands for the entry.
pub(crate) fn lower_all(
    program: &Arc<Program>,
    (entry, stub): (Item, Option<&Function>),
    mut tables: Tables,
    adapt: fn(&mut Function),
) -> Result<(ir::Kernel, Vec<Names>), LinkError> {
    let too_large = |item| {
        let name = &program.function(item).name;
        LinkError::Limit(format!("{name} needs more than {STACK_BYTES} bytes of stack for each thread"))
    };
    let (mut builder, mut all_names) = (KernelBuilder::new(program.options), Vec::new());
    if let Some(stub) = stub {
        all_names.push(Names::default());
        builder.add_stub(stub, attributes(program, entry, &all_names[0])).map_err(|_| too_large(entry))?;
    }
    let (first, mut functions) = (builder.count(), Vec::new());
    while let Some(&item) = tables.functions.get(all_names.len()) {
        let (function, names) = lower::function(program, item, &mut tables)?;
        if function.ops().any(|op| op.kind == Kind::CallIndirect) {
            let defined = program.address_taken()?.iter().filter(|&&item| program.function(item).is_defined);
            defined.for_each(|&item| _ = tables.callee(item));
        }
        functions.push(function);
        all_names.push(names);
    }
    if stub.is_none() && program.options.mode != ir::Mode::Debug && !program.options.checks.any() {
        ir::passes::inline_leaves(&mut functions);
    }
    for (function, (&item, names)) in
        functions.into_iter().zip(tables.functions.iter().zip(&all_names).skip(first))
    {
        builder.add(function, attributes(program, item, names), adapt).map_err(|_| too_large(item))?;
    }
    let (model, is_offloaded) = (offload::model(program, entry), program.offloaded.is_some());
    let teams = offload::team_layout(&tables).filter(|_| model == Some(Model::OpenMp));
    Ok((
        ir::Kernel { is_offloaded, model, teams, ..builder.finish(program.clone(), program.id(), tables) },
        all_names,
    ))
}

impl Kernel {
    pub(crate) fn build(program: &Arc<Program>, entry: Item) -> Result<Kernel, LinkError> {
        let mut tables = Tables::default();
        tables.callee(entry);
        Kernel::new(program, entry, lower_all(program, (entry, None), tables, |_| {})?)
    }

    pub(crate) fn overdue(program: &Arc<Program>, entry: Item, limit: Duration) -> Result<Kernel, LinkError> {
        let statements =
            program.modules()[entry.module].body(entry.index)?.map_or(&[][..], |body| &body.statements);
        let first =
            statements.iter().position(|it| matches!(it, ptx::Statement::Instruction(_))).unwrap_or(0);
        let exit = Op { kind: Kind::Exit, outs: Slots::new(), ins: Slots::new(), statement: first as u32 };
        let stub =
            Function { blocks: vec![Block { ops: vec![exit], ..Block::default() }], ..Function::default() };
        let (ir, names) = lower_all(program, (entry, Some(&stub)), Tables::default(), |_| {})?;
        Kernel::new(program, entry, (ir::Kernel { overdue: Some(limit), ..ir }, names))
    }

    fn new(
        program: &Arc<Program>,
        entry: Item,
        (ir, names): (ir::Kernel, Vec<Names>),
    ) -> Result<Kernel, LinkError> {
        let parameters = lower::parameter_layout(program.function(entry))?;
        Ok(Kernel {
            program: program.clone(),
            entry,
            parameters,
            ir: Arc::new(ir),
            names,
            callers: Mutex::default(),
        })
    }

    /// Its name, `.maxntid` and so on.
    pub fn declaration(&self) -> &ptx::Function {
        self.program.function(self.entry)
    }

    /// Mangled.
    pub fn symbol(&self) -> &str {
        &self.declaration().name
    }

    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// `None` unless GCC made it from a construct.
    pub fn model(&self) -> Option<Model> {
        self.ir.model
    }

    pub fn construct(&self) -> Option<SourceFrame> {
        self.program.construct(self.entry.module, self.entry.index)
    }

    fn names_at(&self, pc: Pc) -> &Names {
        &self.names[self.code.function_index(pc)]
    }

    /// The registers that the function of this step uses, in no order. Only `Mode::Debug` keeps names.
    pub fn registers(&self, pc: Pc) -> impl Iterator<Item = (&str, RegisterType)> {
        self.names_at(pc)
            .registers
            .iter()
            .filter_map(|(name, (_, ty))| Some((name.as_str(), register_type(name, *ty)?)))
    }

    pub fn register(&self, pc: Pc, name: &str) -> Option<Register> {
        let (slots, ty) = self.names_at(pc).registers.get(name)?;
        let rows = slots.iter().take(2).map(|slot| self.code.function_at(pc).slot_rows[slot.index()]);
        Some(Register {
            rows: rows.collect::<Option<_>>()?,
            bits: if *ty == ptx::Type::Pred { 1 } else { 8 * ty.size() },
        })
    }

    /// The generic address of a variable at this step, in a frame that starts at the row `base`: its
    /// `__local_depot`, a kernel or function parameter, `func_retval0`, a call's `retval0`, or a shared,
    /// global or constant variable.
    pub fn address_of(&self, pc: Pc, base: u32, symbol: &str) -> Option<Address> {
        let (at, program) = (self.code.point(pc), &self.program);
        let shared = |key| Some(Address(self.tables.shared_address(key)?.into()).generic(Space::Shared));
        let mut own = self.names_at(pc).variables.iter().rev();
        let own = own.find(|(name, visible, _)| name == symbol && visible.contains(&(at.statement as u32)));
        match own.map(|entry| entry.2) {
            Some(VariableLocation::Frame(offset)) => {
                Some(LocalAddress { object: 0, frame: 0, offset: (base * 4 + offset).cast_signed() }.encode())
            }
            Some(VariableLocation::Fixed(address)) => Some(address),
            Some(VariableLocation::Shared(key)) => shared(key),
            None => match program.symbol(at.module, symbol) {
                Some(Symbol::Variable(item)) if program.declaration(item).space == ptx::Space::Shared => {
                    let dynamic = program.declaration(item).size() == 0;
                    shared(if dynamic { SharedKey::Dynamic } else { SharedKey::Module(item) })
                }
                Some(symbol) => program.address_of(symbol),
                None => shared(self.tables.shared.iter().find(|variable| variable.name == symbol)?.key),
            },
        }
    }

    /// The address of such a frame's local variable as the program's own pointers to it have it, with
    /// its object inside.
    pub fn local_pointer(&self, pc: Pc, base: u32, address: Address) -> Option<Address> {
        let (plain, frame) = (LocalAddress::decode(address), base * 4);
        let object = *self.names_at(pc).locals.get(&plain.offset.cast_unsigned().checked_sub(frame)?)?;
        (address.is_local() && plain.object == 0).then(|| LocalAddress { object, frame, ..plain }.encode())
    }
}

/// Lowers every function of the module, without running anything. Names that another module may
/// define are not reported.
pub fn unsupported(module: &Arc<ptx::Module>) -> Result<Vec<Unsupported>, LinkError> {
    let program = Program::resolve(
        vec![module.clone()],
        Options {
            revision: Revision::Current,
            mode: Mode::Run,
            isa: Isa::Portable,
            native: Native::Never,
            checks: Checks::NONE,
        },
    )?;
    let mut found = Vec::new();
    for index in (0..module.functions.len()).filter(|&index| module.functions[index].is_defined) {
        let mut tables = Tables::default();
        lower::function(&program, Item { module: 0, index }, &mut tables)?;
        found.extend(tables.refusals.into_iter().filter(|r| !r.undefined).map(|refusal| refusal.instruction));
    }
    Ok(found)
}

impl Program {
    /// Lowers the kernel and all it calls. This is slow, so the caller keeps the result.
    pub fn kernel(self: &Arc<Self>, name: &str) -> Result<Option<Kernel>, LinkError> {
        self.entry(name).map(|entry| Kernel::build(self, entry)).transpose()
    }

    /// Stands in for a kernel that took too long to lower. It has only the parameters, and `Grid::run` times it out.
    pub fn overdue_kernel(
        self: &Arc<Self>,
        name: &str,
        limit: Duration,
    ) -> Result<Option<Kernel>, LinkError> {
        self.entry(name).map(|entry| Kernel::overdue(self, entry, limit)).transpose()
    }

    fn entry(&self, name: &str) -> Option<Item> {
        self.named(name).find_map(|symbol| match symbol {
            Symbol::Function(item) if self.function(item).is_kernel && self.function(item).is_defined => {
                Some(item)
            }
            _ => None,
        })
    }
}
