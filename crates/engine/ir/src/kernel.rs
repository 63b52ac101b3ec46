//! A kernel with everything that it can call, ready to run.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::asynchrony::{AsyncOp, Queue};
use crate::code::{Attributes, Code, FrameTooLarge, Pc};
use crate::geometry::{LaneMask, WARP_SIZE};
use crate::operation::{AtomicOp, Operation, WordOp};
use crate::tables::{Tables, Unsupported};
use crate::teams::{Model, TeamLayout};
use crate::{
    Address, BarrierOp, CodeAddress, Collective, Function, Kind, Mode, Options, Revision, Service, Space,
    Special, Storage, Transfer, passes,
};

/// The program that a kernel was lowered from. It is asked only when something goes wrong.
pub trait Source: Send + Sync {
    /// The message for an instruction that can't run.
    fn refusal(&self, at: CodeAddress, instruction: &Unsupported) -> String;

    /// Whether one of its own variables starts here.
    fn has_variable_at(&self, address: Address) -> bool;
}

/// Unique in this process, whatever the front end.
pub fn new_program_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub struct Kernel {
    pub source: Arc<dyn Source>,
    /// Tells its program from the others in this process.
    pub program_id: u64,
    pub options: Options,
    pub code: Code,
    pub tables: Tables,
    /// The time limit, if lowering ran past it.
    pub overdue: Option<Duration>,
    /// Whether the order in which blocks reach their atomics could change a result.
    pub order_matters: bool,
    /// Whether it uses mbarriers, bulk copies or other blocks of its cluster.
    pub needs_cluster: bool,
    pub traits: Traits,
    /// The offsets of the arguments that stores may go through, if they go through nothing else.
    pub written_arguments: Option<Vec<u32>>,
    pub pointer_arguments: passes::PointerArguments,
    /// Whether its program has OpenMP or OpenACC constructs, and so may use mapped variables.
    pub is_offloaded: bool,
    /// `None` unless it was made from a construct.
    pub model: Option<Model>,
    pub teams: Option<TeamLayout>,
    /// 32 or 64, if its warps are AMD's waves. All their lanes are always there and in step, the code masks them
    /// itself, and accesses needn't be aligned. With 64, each lane runs two threads, one step after the other.
    pub wave_size: Option<u32>,
    /// Its instruction set writes an atomic store just like a plain one.
    pub hides_atomic_stores: bool,
}

impl Kernel {
    /// How many warps a block of this many threads has.
    pub fn warps(&self, threads: u32) -> u32 {
        threads.div_ceil(self.wave_size.unwrap_or(WARP_SIZE))
    }

    /// The lanes that one of those starts with.
    pub fn present_lanes(&self, threads: u32, warp: u32) -> LaneMask {
        match self.wave_size {
            Some(_) => LaneMask::ALL,
            None => LaneMask::lowest((threads - warp * WARP_SIZE).min(WARP_SIZE)),
        }
    }

    /// The index in its block of the thread that a lane runs at this step. Lanes count through the block's warps.
    pub fn thread_at(&self, lane: u32, pc: Pc) -> u32 {
        let first = lane / WARP_SIZE * self.wave_size.unwrap_or(WARP_SIZE);
        first + self.code.half(pc) * WARP_SIZE + lane % WARP_SIZE
    }

    /// Whether it stands in for one that took too long to lower.
    pub fn is_overdue(&self) -> bool {
        self.overdue.is_some()
    }

    /// Whether its blocks' clocks must agree with the device's.
    #[inline]
    pub fn keeps_time(&self) -> bool {
        self.traits.reads_clock && self.options.revision != Revision::First
    }

    /// The device's own functions that it may call.
    pub fn services(&self) -> impl Iterator<Item = Service> {
        self.code
            .steps
            .iter()
            .filter_map(|step| if let Kind::Service(it) = step.kind { Some(it) } else { None })
    }

    pub fn static_shared_bytes(&self) -> u32 {
        self.tables.shared_bytes - self.tables.reserved_bytes
    }

    pub fn local_bytes(&self) -> u32 {
        self.code.functions[0].memory_words * 4
    }

    /// The instructions for which `wanted` holds, in the kernel and all it can call.
    pub fn traps(&self, mut wanted: impl FnMut(CodeAddress) -> bool) -> Traps {
        let steps = self.code.steps.iter().zip(0..);
        Traps(steps.map(|(step, pc)| step.kind == Kind::Point && wanted(self.code.point(pc))).collect())
    }
}

/// Gathers a kernel's functions, in the order of their numbers.
pub struct KernelBuilder {
    options: Options,
    code: Code,
    traits: Traits,
    /// Kept to find what the kernel may write. `None` once there is a stub.
    functions: Option<Vec<Function>>,
}

impl KernelBuilder {
    pub fn new(options: Options) -> KernelBuilder {
        KernelBuilder {
            options,
            code: Code::new(options.isa),
            traits: Traits::default(),
            functions: Some(Vec::new()),
        }
    }

    /// The number of the next function.
    pub fn count(&self) -> usize {
        self.code.functions.len()
    }

    /// Runs the passes on a function, then `adapt`, and adds it.
    pub fn add(
        &mut self,
        mut function: Function,
        attributes: Attributes,
        adapt: fn(&mut Function),
    ) -> Result<(), FrameTooLarge> {
        passes::order_blocks(&mut function);
        if self.options.mode != Mode::Debug {
            let is_entry =
                self.code.functions.first().is_none_or(|entry| entry.attributes.item == attributes.item);
            passes::simplify(&mut function, is_entry, self.options.checks.unset && attributes.for_debugging);
        } else if self.code.functions.is_empty() {
            passes::hoist_sources(&mut function);
        }
        adapt(&mut function);
        if self.options.checks.sync && attributes.for_debugging {
            passes::count_laps(&mut function);
        }
        if self.options.checks.unset {
            passes::add_probes(&mut function);
        }
        self.code.append(&function, attributes)?;
        self.traits.add(&function);
        if let Some(functions) =
            self.functions.as_mut().filter(|_| self.options.checks.races || self.options.mode != Mode::Run)
        {
            functions.push(function);
        }
        Ok(())
    }

    /// Adds a function of one block just as it is.
    pub fn add_stub(&mut self, function: &Function, attributes: Attributes) -> Result<(), FrameTooLarge> {
        self.functions = None;
        self.code.append(function, attributes)
    }

    pub fn finish(self, source: Arc<dyn Source>, program_id: u64, tables: Tables) -> Kernel {
        let KernelBuilder { options, mut code, traits, functions } = self;
        let transfers = code.steps.iter_mut().filter_map(|step| match &mut step.kind {
            Kind::Load(transfer) | Kind::Store(transfer) | Kind::Atomic(transfer, _) => Some(transfer),
            _ => None,
        });
        let marked = functions.as_deref().and_then(passes::mark_roles).unwrap_or_default();
        transfers.zip(marked).for_each(|(transfer, marked)| *transfer = marked);
        Kernel {
            order_matters: order_matters(&code),
            needs_cluster: code
                .steps
                .iter()
                .any(|step| matches!(step.kind, Kind::Async(op) if op.needs_cluster())),
            pointer_arguments: (functions.as_deref().filter(|_| options.revision > Revision::Second))
                .and_then(passes::pointer_arguments)
                .unwrap_or_default(),
            written_arguments: functions.and_then(|functions| passes::written_arguments(&functions)),
            source,
            program_id,
            options,
            code,
            tables,
            traits,
            overdue: None,
            is_offloaded: false,
            model: None,
            teams: None,
            wave_size: None,
            hides_atomic_stores: false,
        }
    }
}

/// What running and checking need to know of a kernel's code as a whole.
#[derive(Default)]
pub struct Traits {
    /// Ways to synchronise other than barriers of a whole block or a whole warp.
    pub partial_order: bool,
    pub syncs_warps: bool,
    pub reads_clock: bool,
    pub triggers_dependents: bool,
    /// It has bulk copies or `wgmma`.
    pub uses_async_proxy: bool,
    pub has_fences: bool,
    /// It uses the result of a volatile or atomic read, outside shared memory.
    pub may_poll: bool,
    pub has_acquires: bool,
    pub has_atomics: bool,
    /// It has a volatile or atomic load, or an atomic of system scope, that may be of global memory.
    pub loads_strongly: bool,
    /// The same for a store or any atomic.
    pub stores_strongly: bool,
    /// A compare-and-swap of a word, or an atomic load of a half.
    has_wider_atomics: bool,
    /// A mask that parts an address into its word or half and the offset in that.
    rounds_addresses: bool,
}

impl Traits {
    fn add(&mut self, function: &Function) {
        for op in function.setup.iter().chain(function.ops()) {
            let is =
                |operand: usize, value| function.slots[op.ins[operand].index()] == Storage::Constant(value);
            self.partial_order |= match op.kind {
                Kind::Fence(_) | Kind::Barrier { op: BarrierOp::Arrive, .. } => true,
                Kind::Async(op) => op.needs_cluster(),
                Kind::Barrier { .. } => !is(1, 0),
                Kind::Collective(Collective::Sync) => !is(0, u32::MAX),
                Kind::Load(transfer) | Kind::Store(transfer) | Kind::Atomic(transfer, _) => {
                    transfer.acquire || transfer.release
                }
                _ => false,
            };
            self.syncs_warps |= op.kind == Kind::Collective(Collective::Sync);
            self.reads_clock |= op.kind == Kind::Special(Special::Clock);
            self.triggers_dependents |= op.kind == Kind::Probe(crate::Probe::TriggerDependents);
            self.uses_async_proxy |= matches!(
                op.kind,
                Kind::Async(AsyncOp::Plan(_) | AsyncOp::InFlight { queue: Queue::Matrix, .. })
            );
            self.may_poll |= matches!(op.kind, Kind::Load(it) | Kind::Atomic(it, _)
                if (it.strong || it.is_uncached) && it.space != Space::Shared && !op.outs.is_empty());
            self.has_fences |= matches!(op.kind, Kind::Fence(_));
            self.has_acquires |= matches!(op.kind, Kind::Load(it) | Kind::Atomic(it, _) if it.acquire);
            if let Kind::Load(it) | Kind::Store(it) | Kind::Atomic(it, _) = op.kind
                && it.strong
                && it.space != crate::Space::Shared
            {
                let is_load = matches!(op.kind, Kind::Load(_));
                let is_far = it.scope == crate::Scope::System && matches!(op.kind, Kind::Atomic(..));
                self.loads_strongly |= is_load || is_far;
                self.stores_strongly |= !is_load;
            }
            self.has_atomics |= matches!(op.kind, Kind::Atomic(..));
            self.has_wider_atomics |= matches!(
                op.kind,
                Kind::Atomic(Transfer { size: 4, .. }, AtomicOp::CompareExchange)
                    | Kind::Load(Transfer { size: 2, strong: true, .. })
            );
            self.rounds_addresses |= op.kind == Kind::Compute(Operation::Word(WordOp::And))
                && [!3, 3, 2, !1, !2].into_iter().any(|mask| is(0, mask) || is(1, mask));
        }
    }

    /// Whether it may make atomics on bytes or halves from wider ones.
    #[inline]
    pub fn widens_atomics(&self) -> bool {
        self.has_wider_atomics && self.rounds_addresses
    }
}

/// Instructions at which `Grid::debug` asks whether to stop.
pub struct Traps(pub Vec<bool>);

/// Order can't matter if nothing reads what other blocks publish, and all their updates commute.
fn order_matters(code: &Code) -> bool {
    let mut update = None;
    code.steps.iter().any(|step| match step.kind {
        Kind::Load(transfer) | Kind::Store(transfer) | Kind::Atomic(transfer, _)
            if !transfer.strong || matches!(transfer.space, Space::Shared | Space::Local) =>
        {
            false
        }
        Kind::Load(_) | Kind::Store(_) => true,
        Kind::Atomic(transfer, op) => {
            step.out_count > 0
                || !op.commutes()
                || *update.get_or_insert((op, transfer.size)) != (op, transfer.size)
        }
        Kind::Service(service) => matches!(service, Service::Allocate | Service::Free),
        _ => false,
    })
}
