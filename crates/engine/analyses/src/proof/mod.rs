//! Shows before a launch runs that some checks can find nothing in it, so that it needn't pay for them.
//!
//! In most kernels the addresses that matter, and the branches around them, depend only on the arguments and on the
//! thread's and the block's indices. So one block is run abstractly, as a stand-in for all: each value is a number for
//! each lane plus multiples of the block's indices, or else unknown. Where blocks differ, as at an image's edge, the
//! grid is cut into boxes that don't. Both sides of a branch on data are taken.
//!
//! A proof never yields a finding. Whatever it leaves open is checked as the launch runs, and so is all of a kernel
//! with volatile accesses, locks, partial barriers, bulk copies or `printf`. Bounds are always checked.

mod cells;
mod copies;
mod global;
mod paths;
mod shared;
mod values;
mod walk;

use std::sync::{Arc, Mutex};

use ir::code::{FunctionCode, Step};
use ir::operation::AtomicOp;
use ir::{Access, Address, Kernel, Kind, LaneMask, Mode, Native, Scope, Space, Transfer};
use machine::launched::Launched;
use memory::{Memory, lock};

use self::global::{Conclusion, Objects};
use self::values::Blocks;
use self::walk::{Scene, Stop, Walk};

/// A walk costs less than checking this many blocks does. Each launch's blocks pay for its kernel's walks.
const WALK_COST: u64 = 32;
/// The same where there are asynchronous copies, whose blocks are slow to check.
const WALK_COST_WITH_COPIES: u64 = 4;
const MOST_WALKS: u64 = 64;
/// How many launches' proofs a kernel keeps.
const KEPT: usize = 16;

/// One warp's access, in a walk.
#[derive(Clone, Copy, PartialEq)]
struct Attempt {
    transfer: Transfer,
    access: Access,
    /// Those that may make it, and those that surely do.
    lanes: LaneMask,
    sure: LaneMask,
    warp: u32,
    /// Lane 0's, in its block.
    first_thread: u32,
    /// It lasts until its thread has waited for it.
    is_copy: bool,
}

impl Attempt {
    fn thread(self, lane: usize) -> u16 {
        self.first_thread as u16 + lane as u16
    }
}

/// What holds for every launch of a kernel with some shape and arguments, whatever memory holds.
struct Proof {
    objects: Vec<Conclusion>,
    /// Shared memory has no race, nothing unset is read from it or from a stack, and all meet at barriers and collectives.
    is_orderly: bool,
    reads_constants: bool,
    has_signals: bool,
}

/// What holds for one launch.
#[derive(Default)]
pub struct Proved {
    /// The bases of objects on which it has no race.
    race_free: Vec<u64>,
    /// No unset value can arise, and shared memory, barriers and collectives need no check.
    pub is_orderly: bool,
    /// With that, all its objects are free of races, and their marks are already as it will leave them.
    pub is_complete: bool,
}

impl Proved {
    #[inline]
    pub fn is_race_free(&self, base: u64) -> bool {
        self.race_free.contains(&base)
    }
}

/// All that a proof depends on.
#[derive(PartialEq)]
struct Premises {
    extents: [ir::Dim3; 2],
    arguments: Vec<u8>,
    environment: Vec<u32>,
    shared: Vec<(u32, u32)>,
}

struct Kept {
    /// The latest comes last.
    proofs: Vec<(Premises, Option<Arc<Proof>>)>,
    /// In blocks, like the rest.
    walk_cost: u64,
    credit: u64,
    /// What the next attempt should have, since the last one ran out.
    wanted: u64,
}

/// A kernel's proofs. `None` if it does something that no walk follows.
pub struct Proofs(Option<Mutex<Kept>>);

fn transfer_of(step: &Step) -> Option<Transfer> {
    match step.kind {
        Kind::Load(transfer) | Kind::Store(transfer) | Kind::Atomic(transfer, _) => Some(transfer),
        _ => None,
    }
}

/// Those that the check for unset values counts as unset in a new frame.
fn unset_rows(function: &FunctionCode) -> impl Iterator<Item = u32> {
    let registers =
        function.unset.iter().filter(|_| function.attributes.for_debugging).map(|row| row.index());
    function.local_words.iter().cloned().flatten().chain(registers)
}

impl Proofs {
    pub fn new(kernel: &Kernel) -> Proofs {
        let (code, options) = (&kernel.code, &kernel.options);
        let mut atomic_size = None;
        let is_followed = |(step, pc): (&Step, u32)| match step.kind {
            Kind::Compute(_) | Kind::Jump | Kind::Branch | Kind::Switch | Kind::Return | Kind::Call(_) => {
                true
            }
            // What a call does to the caller is unknown anyway, but for its locals.
            _ if code.function_index(pc) != 0 => {
                step.kind.is_pure() && !matches!(step.kind, Kind::FrameAddress { .. })
            }
            Kind::Load(it) | Kind::Store(it) => !it.strong && !it.is_uncached,
            Kind::Atomic(_, AtomicOp::CompareExchange | AtomicOp::Exchange)
                if kernel.traits.partial_order =>
            {
                false
            }
            Kind::Atomic(it, _) => {
                let scope = if it.space == Space::Shared { Scope::Block } else { Scope::Device };
                it.scope >= scope && *atomic_size.get_or_insert(it.size) == it.size
            }
            _ => true,
        };
        let suits = options.mode == Mode::Check
            && options.native != Native::Never
            && (options.checks.races
                && options.checks.unset
                && !options.checks.coverage
                && !options.checks.nan)
            && !(kernel.traits.widens_atomics() || kernel.teams.is_some())
            && code.functions[1..].iter().all(|function| unset_rows(function).next().is_none())
            && code.steps.iter().zip(0..).all(is_followed);
        let has_copies = code.steps.iter().any(|step| matches!(step.kind, Kind::Async(_)));
        let walk_cost = if has_copies { WALK_COST_WITH_COPIES } else { WALK_COST };
        let kept = Kept { proofs: Vec::new(), walk_cost, credit: 2 * walk_cost, wanted: walk_cost };
        Proofs(suits.then(|| Mutex::new(kept)))
    }

    /// For a launch that is about to run. If that is complete, what the launch will write has been marked as set.
    pub fn prove(&self, launched: &Launched, memory: &mut Memory) -> Proved {
        let Some(proof) = self.find(launched, memory) else { return Proved::default() };
        let is_set = |base: u64| memory.is_all_set(Address(base), 1);
        let is_orderly = proof.is_orderly
            && proof.objects.iter().all(|it| !it.is_read || is_set(it.base))
            && (!proof.reads_constants || memory.partly_unset(None).is_empty());
        let may_mark = launched.launch.restrictions.is_empty();
        let is_known =
            |it: &Conclusion| it.is_race_free && (is_set(it.base) || may_mark && it.written.is_some());
        let is_complete = is_orderly && proof.objects.iter().all(is_known);
        // What an atomic tells its thread may order other accesses, so the race check must see all or none.
        if proof.has_signals && !is_complete {
            return Proved::default();
        }
        for object in proof.objects.iter().filter(|_| is_complete && may_mark) {
            for bytes in object.written.iter().flatten() {
                memory.make_set(Address(object.base + bytes.start), bytes.end - bytes.start);
            }
        }
        let race_free = proof.objects.iter().filter(|it| it.is_race_free).map(|it| it.base).collect();
        Proved { race_free, is_orderly, is_complete }
    }

    fn find(&self, launched: &Launched, memory: &Memory) -> Option<Arc<Proof>> {
        let (launch, is_eager) = (&launched.launch, launched.kernel.options.native == Native::Always);
        let kept = &mut *lock(self.0.as_ref()?);
        let cost = kept.walk_cost;
        if launch.grid.count() < cost / 2 && !is_eager || launch.cluster.is_some() || launch.ends_only {
            return None;
        }
        let premises = Premises {
            extents: [launch.grid, launch.block],
            arguments: launch.arguments.clone(),
            environment: launch.environment.clone(),
            shared: launched.shared.clone(),
        };
        kept.credit = kept.credit.saturating_add(launch.grid.count());
        if let Some((_, proof)) = kept.proofs.iter().rfind(|it| it.0 == premises) {
            return proof.clone();
        }
        let mut walks = if is_eager { MOST_WALKS } else { (kept.credit / cost).min(MOST_WALKS) };
        if kept.credit < kept.wanted && !is_eager {
            return None;
        }
        let (scene, allowed) = (Scene::new(launched, memory), walks);
        let proof = match attempt(&scene, &mut walks, true) {
            Err(Stop::Cut(_)) if allowed < MOST_WALKS => {
                (kept.wanted, kept.credit) = (4 * allowed * cost, 0);
                return attempt(&scene, &mut 1, false).ok();
            }
            Err(Stop::Cut(_)) => attempt(&scene, &mut 1, false).ok(),
            proof => proof.ok(),
        };
        kept.credit = kept.credit.saturating_sub((allowed - walks) * cost);
        // A kernel that defies proof is tried ever more rarely.
        kept.wanted = if proof.is_some() { cost } else { kept.credit.max(kept.wanted).saturating_mul(2) };
        kept.proofs.drain(..kept.proofs.len().saturating_sub(KEPT - 1));
        kept.proofs.push((premises, proof.clone()));
        proof
    }
}

/// Stops with a cut if it has run out of walks.
fn attempt(scene: &Scene, walks: &mut u64, may_cut: bool) -> Result<Arc<Proof>, Stop> {
    let (grid, code) = (scene.launched.launch.grid, &scene.launched.kernel.code);
    let mut boxes = vec![Blocks { first: [0; 3], extents: [grid.x, grid.y, grid.z] }];
    let (mut objects, mut is_orderly, mut reads_constants) = (Objects::new(scene.global_shift), true, false);
    let mut shared_shift = 2;
    while let Some(blocks) = boxes.pop() {
        *walks -= 1;
        match Walk::run(scene, (blocks, may_cut), shared_shift) {
            Ok(walk) => {
                is_orderly &= walk.shared.is_clean && !walk.needs_watching;
                reads_constants |= walk.reads_constants;
                objects.add(walk.objects, blocks);
            }
            Err(Stop::Cut(cut)) if *walks >= boxes.len() as u64 + 2 => boxes.extend(blocks.cut(cut)),
            Err(Stop::Finer(shift)) => {
                (shared_shift, *walks) = (shift, *walks + 1);
                boxes.push(blocks);
            }
            Err(stop) => return Err(stop),
        }
    }
    for step in code.steps.iter().filter(|step| scene.reads_input(step)) {
        scene.objects[step.window()].iter().for_each(|&base| objects.access_anywhere(base, Access::Read));
    }
    let has_signals =
        code.steps.iter().any(|step| matches!(step.kind, Kind::Atomic(..)) && step.out_count > 0);
    Ok(Arc::new(Proof { objects: objects.conclude(), is_orderly, reads_constants, has_signals }))
}

impl<'l> Scene<'l> {
    fn new(launched: &'l Launched, memory: &'l Memory) -> Scene<'l> {
        let (kernel, steps) = (&launched.kernel, &launched.kernel.code.steps);
        let pointer = |at: u32| Address::join(launched.argument(at), launched.argument(at + 4));
        let objects = (0..kernel.code.accesses as usize).map(|window| {
            let objects =
                kernel.pointer_arguments.of(window).filter_map(|at| memory.object_near(pointer(at)));
            let bases: smallvec::SmallVec<_> = objects.map(|object| object.base.0).collect();
            // A pointer into one mapping leads into the next.
            if bases.iter().any(|&base| ir::address::in_reservations(Address(base))) {
                Default::default()
            } else {
                bases
            }
        });
        let mut scene =
            Scene { launched, memory, objects: objects.collect(), busy_steps: Vec::new(), global_shift: 0 };
        let sizes = steps.iter().filter(|step| !scene.reads_input(step)).filter_map(transfer_of);
        let sizes = sizes.filter(|it| !matches!(it.space, Space::Shared | Space::Local | Space::Param));
        scene.global_shift = sizes.map(|it| it.size.ilog2()).fold(2, u32::min);
        let is_busy = |step: &Step| match step.kind {
            Kind::Load(Transfer { space: Space::Constant | Space::Param, .. }) => false,
            Kind::Barrier { .. } | Kind::Async(_) => true,
            _ => transfer_of(step).is_some() && !scene.reads_input(step),
        };
        let counts = steps
            .iter()
            .scan(0, |count, step| Some(std::mem::replace(count, *count + u32::from(is_busy(step)))));
        scene.busy_steps = counts.collect();
        scene
    }
}
