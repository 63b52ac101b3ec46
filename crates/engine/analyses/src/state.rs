//! What the analyses know: about a kernel over all its launches, about one launch, and about one block.

use std::cell::RefCell;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use ir::code::Pc;
use ir::{Checks, Kernel, Kind, Spaces};
use machine::launch::Launch;
use machine::launched::Launched;
use memory::Memory;
use rustc_hash::FxHashMap;

use crate::barrier_sites::BarrierSites;
use crate::coverage::Coverage;
use crate::footprint::Footprint;
use crate::footprint::dependency::Dependency;
use crate::footprint::trace::{self, BlockTrace, LaunchTrace};
use crate::proof::{Proofs, Proved};
use crate::races::arrivals::Phases;
use crate::races::disputes::Disputes;
use crate::races::harmless::Harmless;
use crate::races::ordering::BlockOrder;
use crate::races::postings::{self, Heard, Postings};
use crate::races::publications::{GlobalPublications, GuardedWrites};
use crate::races::queues::{Exposed, Flights};
use crate::races::repeats::Repeats;
use crate::races::shadow::{Aliases, BlockShadow, GlobalShadow};
use crate::races::unfenced::{Fences, Proxies};
use crate::scripts::tree::{Cursor, Scripts};
use crate::sites::{SiteCache, Sites};
use crate::unset::shared::SharedUnset;
use crate::unset::taint::Taint;
use crate::warpgroups::Warpgroups;

pub struct KernelAnalyses {
    /// `None` unless it is asked for.
    pub coverage: Option<Coverage>,
    pub(crate) is_asynchronous: bool,
    may_need_trace: bool,
    proofs: Proofs,
    /// Those that no worker has at the moment.
    pub(crate) scripts: Mutex<Vec<Scripts>>,
    /// For the loads that have been asked about, with their calls: whether they only guess for atomics.
    pub(crate) guesses: Mutex<FxHashMap<Box<[Pc]>, bool>>,
    /// Whether it has shuffles, votes or the like.
    pub(crate) exchanges_values: bool,
    /// For the stores that have been asked about: what `LaunchAnalyses::follows_data` gives.
    pub(crate) steered: Mutex<FxHashMap<Box<[Pc]>, [bool; 2]>>,
    may_look_back: bool,
    /// Whether it has a fence, a release or an acquire that reaches beyond its block.
    pub(crate) orders_blocks: bool,
    /// What each step orders if it is a barrier. Empty if every barrier orders all.
    pub(crate) barrier_orders: Vec<Spaces>,
}

impl KernelAnalyses {
    pub fn new(kernel: &Kernel) -> KernelAnalyses {
        let orders = kernel.code.steps.iter().map(|step| match step.kind {
            Kind::Barrier { orders, .. } => orders,
            _ => Spaces::ALL,
        });
        KernelAnalyses {
            scripts: Mutex::default(),
            proofs: Proofs::new(kernel),
            steered: Mutex::default(),
            may_look_back: postings::may_look_back(&kernel.code),
            orders_blocks: kernel.code.steps.iter().any(|step| match step.kind {
                Kind::Fence(it) => it.scope > ir::Scope::Block,
                Kind::Load(it) | Kind::Store(it) | Kind::Atomic(it, _) => {
                    (it.acquire || it.release) && it.scope > ir::Scope::Block
                }
                _ => false,
            }),
            may_need_trace: trace::may_need_trace(kernel),
            is_asynchronous: kernel.code.steps.iter().any(|step| matches!(step.kind, ir::Kind::Async(_))),
            exchanges_values: kernel
                .code
                .steps
                .iter()
                .any(|step| matches!(step.kind, Kind::Collective(_)) && step.out_count > 0),
            barrier_orders: if orders.clone().all(|it| it == Spaces::ALL) {
                Vec::new()
            } else {
                orders.collect()
            },
            coverage: kernel.options.checks.coverage.then(|| Coverage::new(&kernel.code)),
            guesses: Mutex::default(),
        }
    }
}

pub struct LaunchAnalyses {
    pub(crate) kernel: Arc<KernelAnalyses>,
    pub(crate) checks: Checks,
    /// Only for a launch that runs with no debugger.
    proved: OnceLock<Proved>,
    pub(crate) sites: Sites,
    pub(crate) races: GlobalShadow,
    /// The workers' parts that no block has at the moment.
    pub(crate) footprints: Mutex<Vec<Footprint>>,
    /// Faults that are in the log, each with how many more times it has happened.
    pub repeats: Mutex<Vec<machine::fault::Fault>>,
    keeps_footprint: bool,
    pub(crate) trace: Option<Arc<LaunchTrace>>,
    pub(crate) block_threads: u64,
    /// Its plain accesses concern only races, unset values and one class of its footprint each.
    pub(crate) is_simple: bool,
    /// Whether it is a dependent launch, or may have one.
    pub(crate) follows_dependency: bool,
    /// A thread has let dependent launches start before it waited for its own dependencies.
    pub triggers_early: AtomicBool,
    pub(crate) harmless: Harmless,
    pub(crate) publications: GlobalPublications,
    /// Whether the rules of `compaction` apply.
    pub(crate) looks_back: bool,
    pub(crate) postings: Postings,
    pub(crate) aliases: Mutex<Aliases>,
    /// The end of some copy has left out its thread's ordinary accesses.
    pub(crate) has_withheld: AtomicBool,
    pub(crate) exposed: Mutex<Exposed>,
    pub(crate) has_exposed: AtomicBool,
    /// Those for global memory, by block, in a kernel whose blocks may signal each other.
    pub(crate) proxy_fences: Mutex<FxHashMap<u64, Fences>>,
    pub(crate) guarded: GuardedWrites,
}

impl LaunchAnalyses {
    /// Finds out what needn't be checked. It must come before the launch's first step, and later calls do nothing.
    pub fn prove(&self, launched: &Launched, memory: &mut Memory) {
        if self.trace.is_none() {
            self.proved.get_or_init(|| self.kernel.proofs.prove(launched, memory));
        }
    }

    /// Whether an observer would have nothing to do.
    #[inline]
    pub fn is_needless(&self) -> bool {
        !self.keeps_footprint && self.proved.get().is_some_and(|it| it.is_complete)
    }

    #[inline(always)]
    pub(crate) fn is_orderly(&self) -> bool {
        self.proved.get().is_some_and(|it| it.is_orderly)
    }

    /// Whether the launch may have a race on the object that starts here.
    #[inline(always)]
    pub(crate) fn may_race(
        &self,
        (launched, memory): (&Launched, &Memory),
        base: u64,
        is_write: bool,
    ) -> bool {
        (is_write || launched.may_be_written(memory, base))
            && !self.proved.get().is_some_and(|it| it.is_race_free(base))
    }

    /// `None` if the launch has nothing to look for.
    pub fn new(known: &Arc<KernelAnalyses>, kernel: &Kernel, launch: &Launch) -> Option<Arc<LaunchAnalyses>> {
        let checks = Some(launch.checks(kernel)).filter(Checks::any)?;
        let trace = (checks.races && known.may_need_trace).then(|| LaunchTrace::of(launch)).flatten();
        Some(Arc::new(LaunchAnalyses {
            kernel: known.clone(),
            checks,
            proved: OnceLock::new(),
            sites: Sites::default(),
            races: GlobalShadow::new(kernel, launch),
            footprints: Mutex::default(),
            repeats: Mutex::default(),
            is_simple: checks.races
                && trace.is_none()
                && !(launch.is_dependent || kernel.traits.triggers_dependents || known.is_asynchronous)
                && kernel.teams.is_none(),
            keeps_footprint: launch.keep_footprint,
            trace,
            block_threads: launch.block.count(),
            follows_dependency: launch.is_dependent || kernel.traits.triggers_dependents,
            triggers_early: AtomicBool::new(false),
            harmless: Harmless::default(),
            publications: Default::default(),
            looks_back: known.may_look_back && checks.races && !checks.strict && kernel.teams.is_none(),
            postings: Postings::default(),
            aliases: Mutex::default(),
            has_withheld: AtomicBool::new(false),
            exposed: Mutex::default(),
            has_exposed: AtomicBool::new(false),
            proxy_fences: Mutex::default(),
            guarded: Default::default(),
        }))
    }
}

/// The observer of one block.
pub struct BlockAnalyses {
    pub(crate) launch: Arc<LaunchAnalyses>,
    pub(crate) coverage: Option<Coverage>,
    pub(crate) sites: SiteCache,
    pub(crate) order: BlockOrder,
    pub(crate) races: BlockShadow,
    /// Its worker's, while it runs.
    pub(crate) footprint: Option<Box<Footprint>>,
    pub(crate) trace: Option<Box<BlockTrace>>,
    /// The warp and the step of an access that a shortcut has given up on. It is in the footprint, and some lanes
    /// may have stored, which a second look would take for silent.
    pub(crate) half_done: Option<(u32, Pc)>,
    pub(crate) dependency: Dependency,
    pub(crate) script: Cursor,
    pub(crate) repeats: RefCell<Repeats>,
    pub(crate) disputes: RefCell<Disputes>,
    pub(crate) has_disputed: bool,
    pub(crate) heard: RefCell<Heard>,
    /// These three are the whole cluster's, and go with the block in front.
    pub(crate) flights: Flights,
    pub(crate) phases: Phases,
    /// This and the next are `None` unless races are checked in a kernel with bulk copies or `wgmma`.
    pub(crate) proxies: Option<Box<Proxies>>,
    pub(crate) warpgroups: Option<Box<Warpgroups>>,
    pub(crate) taints: Vec<Taint>,
    pub(crate) shared_unset: SharedUnset,
    pub(crate) barriers: BarrierSites,
    pub(crate) chunks: Chunks,
    pub(crate) seen_not_finite: bool,
}

impl BlockAnalyses {
    pub fn new(launch: &Arc<LaunchAnalyses>) -> BlockAnalyses {
        let (sites, order, races, flights, phases, taints, shared_unset, barriers, chunks) =
            Default::default();
        let coverage = launch.kernel.coverage.clone().filter(|_| launch.checks.coverage);
        BlockAnalyses {
            launch: launch.clone(),
            coverage,
            sites,
            order,
            races,
            footprint: None,
            half_done: None,
            trace: None,
            repeats: RefCell::default(),
            disputes: RefCell::default(),
            has_disputed: false,
            heard: RefCell::default(),
            script: Cursor::default(),
            dependency: Dependency::default(),
            flights,
            phases,
            proxies: None,
            warpgroups: None,
            taints,
            shared_unset,
            barriers,
            chunks,
            seen_not_finite: false,
        }
    }
}

/// For each warp in a `simd` loop, the sites that it has accessed memory from in this chunk.
pub type Chunks = Vec<Vec<u32>>;
