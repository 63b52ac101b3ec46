//! A kernel's IR, with the names that a debugger knows its registers by.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use amdgpu::Target;
use codeobject::Denormals;
use ir::address::{SHARED_SLOT_BITS, SHARED_WINDOW, STACK_BYTES};
use ir::code::{Attributes, Item, Pc, WholeWords};
use ir::tables::{LocalObject, ObjectKind, SharedKey, Tables};
use ir::teams::Author;
use ir::{Address, CodeAddress, KernelBuilder, Kind, Mode, Slot, Space};
use rustc_hash::FxHashMap;

use crate::body::Body;
use crate::dispatch::Dispatch;
use crate::emitter::Wave;
use crate::graph::{self, Frame, Signals};
use crate::lower::{self, Job, LDS, Signature};
use crate::program::{LoadError, Program};
use crate::references::{self, Use};
use crate::registers::Register;
use crate::roles::{self, Roles};

/// What each thread gets beyond its fixed scratch memory, if the compiler couldn't tell how deep its calls go.
const DYNAMIC_STACK: u32 = 4096;

/// A function's registers that have rows of their own.
type Pinned = Vec<(Register, Slot)>;

pub struct Kernel {
    plan: Plan,
    ir: Arc<ir::Kernel>,
    /// For each of its functions.
    registers: Vec<FxHashMap<String, [Option<Slot>; 2]>>,
}

impl Deref for Kernel {
    type Target = Arc<ir::Kernel>;

    fn deref(&self) -> &Arc<ir::Kernel> {
        &self.ir
    }
}

/// All that decides how a kernel is lowered.
#[derive(Clone)]
struct Plan {
    program: Arc<Program>,
    entry: Item,
    /// Its place among its code object's kernels.
    number: usize,
    wave: Wave,
    /// Every lane of every wave has a thread.
    is_whole: bool,
    signals: Signals,
    /// For a debugger: the signals as they are seen while registers have no rows of their own.
    roles: Option<Arc<Roles>>,
    /// It may call any function whose address is taken.
    calls_pointers: bool,
}

impl Plan {
    fn description(&self) -> &codeobject::Kernel {
        &self.program.code_objects()[self.entry.module].kernels[self.number]
    }

    /// The functions that any code may have made a pointer to.
    fn address_taken(&self) -> impl Iterator<Item = u64> {
        let (object, image) =
            (&self.program.code_objects()[self.entry.module], &self.program.images[self.entry.module]);
        let taken = image.references.iter().filter(|it| it.first_use != Use::Control).map(|it| it.target);
        taken.chain(object.relocations.iter().map(|it| it.target))
    }

    /// Numbers the kernel and all that it may call, and decodes them.
    fn bodies(&self, tables: &mut Tables) -> Vec<Body> {
        let module = self.entry.module;
        let (object, image) = (&self.program.code_objects()[module], &self.program.images[module]);
        let add = |tables: &mut Tables, address| {
            let index = image
                .function_at(object, address)
                .filter(|&it| object.kernel(&image.function(object, it).name).is_none());
            index.inspect(|&index| _ = tables.callee(Item { module, index }));
        };
        tables.callee(self.entry);
        self.address_taken().filter(|_| self.calls_pointers).for_each(|address| add(tables, address));
        let mut bodies = Vec::new();
        while let Some(&item) = tables.functions.get(bodies.len()) {
            let symbol = self.program.function(item);
            if item != self.entry && image.stand_in(symbol).is_some() {
                bodies.push(Body { statements: Vec::new() });
                continue;
            }
            let body = bodies.push_mut(Body::decode(object, image, symbol, 32 * self.wave.halves as u32));
            let near = body.statements.iter().filter_map(|it| {
                it.instruction.as_ref().ok().filter(|it| it.name == "s_call_b64")?.branch_target(it.address)
            });
            let far =
                references::within(&image.references, symbol.address, symbol.size).iter().map(|it| it.target);
            far.chain(near).for_each(|address| add(tables, address));
        }
        bodies
    }

    fn tables(&self) -> Result<Tables, LoadError> {
        let (mut tables, fixed) = (Tables::default(), self.description().descriptor.group_segment_bytes);
        let key = if fixed == 0 { SharedKey::Dynamic } else { SharedKey::Whole };
        tables.place(key, "LDS", fixed.into(), 16).map_err(LoadError::Unsupported)?;
        for half in 0..self.wave.halves as u32 {
            let size = self.wave.scratch_bytes;
            tables.add_local(LocalObject {
                kind: ObjectKind::LocalFrame,
                name: None,
                offset: half * size,
                size,
            });
        }
        Ok(tables)
    }

    /// Any optimiser inlines the functions that give a thread its indices.
    fn is_unoptimised(&self) -> bool {
        let object = &self.program.code_objects()[self.entry.module];
        ["__ockl_get_local_id", "__ockl_get_group_id"].into_iter().any(|name| object.symbol(name).is_some())
    }

    fn attributes(&self, item: Item) -> Attributes {
        Attributes {
            item,
            address: self.program.code_address(item.module, item.index),
            for_debugging: self.is_unoptimised(),
            has_registers: self.wave.pins_registers,
            author: Author::User,
            whole_words: WholeWords::Never,
            only_sleeps: false,
        }
    }

    fn too_large(&self) -> LoadError {
        let name = &self.description().metadata.name;
        LoadError::Unsupported(format!(
            "{name} needs more than {} bytes of stack for each thread",
            STACK_BYTES / 4
        ))
    }

    fn lower(&self) -> Result<(ir::Kernel, Vec<Pinned>), LoadError> {
        let (program, mut tables) = (&*self.program, self.tables()?);
        let bodies = self.bodies(&mut tables);
        let signature = Signature::of(bodies[1..].iter(), self.wave);
        let callees =
            tables.functions.iter().map(|&item| program.function(item).address as u32).zip(0..).collect();
        let (mut builder, mut pinned) = (KernelBuilder::new(program.options), Vec::new());
        for (&item, body) in tables.functions.iter().zip(&bodies) {
            let entry = (item == self.entry).then(|| (self.description(), self.is_whole));
            let job = Job { program, item, body, wave: self.wave, signature: &signature, entry };
            let mut emitter = lower::function(&job, &mut tables.refusals);
            let is_strong = |statement: u32| {
                let at =
                    CodeAddress { module: item.module, function: item.index, statement: statement as usize };
                self.roles.as_ref().is_some_and(|roles| roles.contains_key(&at))
            };
            graph::mark_loads(&mut emitter.graph, is_strong);
            graph::optimise(&mut emitter.graph, &callees, self.signals);
            let scratch =
                Frame { scratch: self.wave.scratch_bytes / 4 * self.wave.halves as u32, ..Frame::default() };
            let (function, slots) =
                graph::to_function(&emitter.graph, if entry.is_some() { scratch } else { signature.frame() });
            builder.add(function, self.attributes(item), |_| {}).map_err(|_| self.too_large())?;
            pinned.push(slots.into_iter().map(|(key, slot)| (emitter.pinned[&key], slot)).collect());
        }
        Ok((self.finish(builder, tables), pinned))
    }

    fn finish(&self, builder: KernelBuilder, tables: Tables) -> ir::Kernel {
        let mut kernel = builder.finish(self.program.clone(), self.program.id(), tables);
        kernel.wave_size = Some(32 * self.wave.halves as u32);
        kernel.hides_atomic_stores = matches!(self.wave.target, Target::Gfx90a | Target::Gfx1100);
        roles::settle(&mut kernel, self.roles.as_deref());
        kernel
    }

    fn build(mut self) -> Result<Kernel, LoadError> {
        if self.wave.pins_registers && self.program.options.checks.races && !self.is_unoptimised() {
            let plain = Plan { wave: Wave { pins_registers: false, ..self.wave }, ..self.clone() }.build()?;
            self = Plan { wave: self.wave, roles: Some(Arc::new(roles::roles_of(&plain))), ..plain.plan };
            // There a flat address isn't known to be in LDS.
            self.signals.hidden_stores[1] |= self.signals.hidden_stores[0] && plain.ir.hides_atomic_stores;
        }
        let (mut ir, mut pinned) = self.lower()?;
        let (object, image) =
            (&self.program.code_objects()[self.entry.module], &self.program.images[self.entry.module]);
        let is_lacking = |index| !ir.tables.functions.contains(&Item { module: self.entry.module, index });
        if ir.code.steps.iter().any(|step| step.kind == Kind::CallIndirect)
            && !self.calls_pointers
            && self.address_taken().filter_map(|it| image.function_at(object, it)).any(is_lacking)
        {
            self.calls_pointers = true;
            (ir, pinned) = self.lower()?;
        }
        // The device library's signals are for the host.
        let is_own =
            |pc| !self.program.function(ir.code.function_at(pc).attributes.item).name.starts_with("__ockl_");
        let signals = roles::signals_of(&ir, is_own);
        if signals.has_any && !self.signals.has_any {
            self.signals = signals;
            (ir, pinned) = self.lower()?;
        }
        Ok(Kernel { plan: self, ir: Arc::new(ir), registers: pinned.into_iter().map(by_name).collect() })
    }
}

fn by_name(pinned: Pinned) -> FxHashMap<String, [Option<Slot>; 2]> {
    let mut all = FxHashMap::<_, [Option<Slot>; 2]>::default();
    for (name, register, slot) in
        pinned.into_iter().filter_map(|(register, slot)| Some((register.name()?, register, slot)))
    {
        match (register, all.entry(name).or_default()) {
            (Register::Vector(_, half), slots) => slots[usize::from(half)] = Some(slot),
            (_, slots) => *slots = [Some(slot); 2],
        }
    }
    all
}

impl Program {
    fn plan(self: &Arc<Self>, name: &str) -> Result<Option<Plan>, LoadError> {
        let mut objects = self.code_objects().iter().enumerate();
        let Some((module, object, kernel)) =
            objects.find_map(|(module, it)| Some((module, it, it.kernel(name)?)))
        else {
            return Ok(None);
        };
        let (image, descriptor, options) = (&self.images[module], &kernel.descriptor, self.options);
        let index =
            object.symbol_at(kernel.entry).and_then(|symbol| image.function_at(object, symbol.address));
        let index = index
            .ok_or_else(|| LoadError::Unsupported(format!("the code of {name} has no symbol with a size")))?;
        let dynamic = if descriptor.uses_dynamic_stack() { DYNAMIC_STACK } else { 0 };
        let wave = Wave {
            target: image.target,
            halves: descriptor.wave_size() as usize / 32,
            flushes: descriptor.denormals().map(|it| it != Denormals::Keep),
            rounding: descriptor.mode() & 15,
            is_ieee: descriptor.mode() >> 9 != 0 && image.target != amdgpu::Target::Gfx1201,
            scratch_bytes: descriptor.private_segment_bytes.min(STACK_BYTES).next_multiple_of(16) + dynamic,
            packet: crate::dispatch::packet_offset(kernel),
            pins_registers: options.mode == Mode::Debug,
            masks_floats: options.checks.nan,
        };
        let plan = Plan {
            program: self.clone(),
            entry: Item { module, index },
            number: object.kernels.iter().position(|it| std::ptr::eq(it, kernel)).expect("it is one of them"),
            wave,
            // Breakpoints and counts go by steps, so there one lowering must serve every launch.
            is_whole: options.mode != Mode::Debug && !options.checks.coverage,
            signals: Signals::default(),
            roles: None,
            calls_pointers: false,
        };
        if wave.scratch_bytes > STACK_BYTES / 4 { Err(plan.too_large()) } else { Ok(Some(plan)) }
    }

    /// Lowers the kernel and all it calls. This is slow, so the caller keeps the result.
    pub fn kernel(self: &Arc<Self>, name: &str) -> Result<Option<Kernel>, LoadError> {
        self.plan(name)?.map(Plan::build).transpose()
    }

    /// Stands in for a kernel that took too long to lower. `Grid::run` times it out.
    pub fn overdue_kernel(
        self: &Arc<Self>,
        name: &str,
        limit: Duration,
    ) -> Result<Option<Kernel>, LoadError> {
        let Some(plan) = self.plan(name)?.map(|plan| Plan { is_whole: false, ..plan }) else {
            return Ok(None);
        };
        let exit = ir::Op { kind: Kind::Exit, outs: ir::Slots::new(), ins: ir::Slots::new(), statement: 0 };
        let stub = ir::Function {
            blocks: vec![ir::Block { ops: vec![exit], ..Default::default() }],
            ..Default::default()
        };
        let mut builder = KernelBuilder::new(self.options);
        builder.add_stub(&stub, plan.attributes(plan.entry)).map_err(|_| plan.too_large())?;
        let ir = Arc::new(ir::Kernel { overdue: Some(limit), ..plan.finish(builder, plan.tables()?) });
        Ok(Some(Kernel { plan, ir, registers: vec![FxHashMap::default()] }))
    }
}

impl Kernel {
    pub fn description(&self) -> &codeobject::Kernel {
        self.plan.description()
    }

    /// Whether it can run blocks of this many threads. If not, `for_any_block` can.
    pub fn suits(&self, threads: u64) -> bool {
        !self.plan.is_whole || threads.is_multiple_of(32 * self.plan.wave.halves as u64)
    }

    pub fn for_any_block(&self) -> Result<Kernel, LoadError> {
        Plan { is_whole: false, ..self.plan.clone() }.build()
    }

    /// Adds the hidden arguments and the dispatch packet to the program's own.
    pub fn complete_arguments(&self, dispatch: &Dispatch, arguments: &mut Vec<u8>) {
        dispatch.complete(self.description(), &self.plan.wave, arguments);
    }

    /// The registers that the function of this step uses, in no order. Only `Mode::Debug` keeps them.
    pub fn registers(&self, pc: Pc) -> impl Iterator<Item = &str> {
        self.registers[self.code.function_index(pc)].keys().map(String::as_str)
    }

    /// For a vector register, its row for one half of the wave.
    pub fn register(&self, pc: Pc, name: &str, half: usize) -> Option<ir::code::Register> {
        let slot = self.registers[self.code.function_index(pc)].get(name)?[half]?;
        let row = self.code.function_at(pc).slot_rows[slot.index()]?;
        Some(ir::code::Register { rows: [row][..].into(), bits: if name == "scc" { 1 } else { 32 } })
    }

    /// What a pointer holds that points to an offset in a thread's scratch memory, or in LDS.
    pub fn pointer(&self, space: Space, offset: u32) -> Address {
        Address::join(
            offset,
            if space == Space::Shared { SHARED_WINDOW } else { self.plan.wave.scratch(0).high() },
        )
    }

    /// The same for what a stack pointer holds. On gfx90a that counts the bytes of the whole wave.
    pub fn frame_pointer(&self, bits: u32) -> Address {
        self.pointer(Space::Local, if self.plan.wave.target == Target::Gfx90a { bits / 64 } else { bits })
    }

    /// The engine's address for what a pointer of a half's thread holds. One of the engine's own is unchanged.
    pub fn resolve(&self, half: usize, pointer: Address) -> Address {
        match pointer.high() {
            _ if pointer.low() >= 1 << (SHARED_SLOT_BITS - 1) => pointer,
            SHARED_WINDOW => LDS.offset(pointer.low().into()),
            high if high == self.plan.wave.scratch(0).high() => {
                self.plan.wave.scratch(half).offset(pointer.low().into())
            }
            _ => pointer,
        }
    }
}
