//! Which pairs of accesses are a race (PTX ISA, "Memory Consistency Model: Conflict and Data-races").
//!
//! The rule: two accesses to the same byte, one a write, race unless one happens before the other, or both are
//! strong within each other's scope. Two stores of one value don't, and `harmless`, `disputes`, `compaction` and
//! `libraries` let some more pass.
//!
//! - A volatile access is strong only where it is used as a signal (`Role`). Volatile data bypasses the caches,
//!   so only its writer needs a fence.
//! - A non-coherent read races with every earlier write of its launch ("ld.global.nc").
//! - One of OpenCL's barriers makes writes visible only in the memory that its flags name.

use std::ops::Range;

use ir::code::Step;
use ir::geometry::LANES;
use ir::operation::AtomicOp;
use ir::{Access, Kind, Role, Scope, Space, ThreadId, Transfer};
use machine::hazard::{Hazard, Party, Race, RaceCause};
use machine::runner::Runner;
use rustc_hash::FxHashSet;

use crate::races::cells::{Class, PAGE};
use crate::races::checked::Checked;
use crate::races::disputes::Clash;
use crate::races::harmless::{Conflict, Racer, Verdict};
use crate::races::ordering::Event;
use crate::races::sightings::Sightings;
use crate::races::{compaction, completions, libraries};
use crate::touch::Touch;
use crate::waves;

#[inline(always)]
pub(crate) fn class_of(runner: &Runner, transfer: Transfer, access: Access, is_shared: bool) -> Class {
    let is_read = access == Access::Read;
    if transfer.scope == Scope::Thread || is_data(runner, transfer) {
        return if is_read { Class::Read } else { Class::Write };
    }
    let is_narrow = match transfer.scope {
        Scope::Block => !is_shared || runner.cx.launched.is_clustered(),
        scope => scope == Scope::Cluster && !is_shared,
    };
    match (is_read, is_narrow) {
        (true, true) => Class::NarrowRead,
        (false, true) => Class::NarrowWrite,
        (true, false) => Class::StrongRead,
        (false, false) => Class::StrongWrite,
    }
}

/// GCC's atomic loads and stores can't be told from volatile ones.
#[inline(always)]
pub(crate) fn is_data(runner: &Runner, transfer: Transfer) -> bool {
    transfer.is_volatile_data() && !runner.cx.launched.kernel.is_offloaded
}

/// Code from before sm_70 polls a volatile flag with `ld.cg`, and puts a fence before the flag's store.
#[inline(always)]
pub(crate) fn is_uncached_poll(runner: &Runner, transfer: Transfer, access: Access) -> bool {
    transfer.is_uncached && access == Access::Read && runner.cx.launched.kernel.traits.has_fences
}

/// Whether a strong access's thread may rely on the writes that it reads having happened. A counter tells it nothing.
#[inline(always)]
pub(crate) fn observes(runner: &Runner, step: &Step, transfer: Transfer) -> bool {
    let only_counts = transfer.role == Role::Data && matches!(step.kind, Kind::Atomic(..));
    step.out_count > 0 && (!only_counts || runner.cx.launched.kernel.is_offloaded)
}

/// Whether a lane stores just what is there already, or what a lower lane is storing there.
pub(crate) fn is_silent(runner: &Runner, step: &Step, size: u8, touch: &Touch, lane: usize) -> bool {
    if !matches!(step.kind, Kind::Store(_)) {
        return false;
    }
    let linear = &touch.linear;
    let earlier =
        (0..lane).rfind(|&it| touch.lanes.contains(it) && linear.offsets.0[it] == linear.offsets.0[lane]);
    let mut data = step.rows.ins[2..][..size.div_ceil(4).into()].iter().enumerate();
    !runner.cx.launched.checks.strict
        && data.all(|(word, &row)| {
            let before = earlier.map_or_else(|| linear.read(lane, word), |other| runner.row(row).0[other]);
            (before ^ runner.row(row).0[lane]) << (32 - 8 * size.min(4)) == 0
        })
}

/// The instruction of one access of a pair.
#[derive(Clone, Copy)]
struct Side {
    access: Access,
    transfer: Transfer,
    /// An atomic whose results mean something only once all of them are in.
    accumulates: bool,
    has_result: bool,
}

impl Side {
    fn of(&Step { kind, out_count, .. }: &Step) -> Side {
        use AtomicOp::*;
        let (access, transfer) = match kind {
            Kind::Load(transfer) => (Access::Read, transfer),
            Kind::Store(transfer) => (Access::Write, transfer),
            Kind::Atomic(transfer, _) => (Access::Atomic, transfer),
            Kind::Service(ir::Service::Texture(_)) => (Access::Read, Transfer::weak(Space::Global, 1)),
            _ => unreachable!("only accesses leave stamps"),
        };
        let accumulates = matches!(kind, Kind::Atomic(_, Add | AddFloat(_) | Increment | Decrement | Xor));
        Side { access, transfer, accumulates, has_result: out_count > 0 }
    }

    fn scope(self, runner: &Runner) -> Scope {
        if is_uncached_poll(runner, self.transfer, self.access) { Scope::Device } else { self.transfer.scope }
    }

    /// Whether it passes data to or from the other, though both are strong.
    fn is_data_for(self, runner: &Runner, other: Side) -> bool {
        is_data(runner, self.transfer)
            && match (self.access, other.access) {
                // A volatile read is also how programs spell an atomic load, as of a bound or a hash table's key.
                (Access::Read, _) if self.transfer.role == Role::Data => {
                    other.transfer.is_volatile || other.accumulates
                }
                (Access::Read, _) => other.transfer.is_volatile_data(),
                (_, Access::Read) => false,
                (_, Access::Atomic) if !other.has_result => true,
                _ => other.transfer.role < Role::Flag,
            }
    }
}

/// Whether the access races with none that is made at this site, in any thread. That may hold only if it `is_silent`.
pub(crate) fn never_races(runner: &Runner, checked: &Checked, site: u32, is_silent: bool) -> bool {
    let own = Side { transfer: checked.transfer, ..Side::of(checked.step) };
    let other = Side::of(&runner.code.steps[checked.launch.sites.pc(runner.code, site) as usize]);
    let is_local = checked.touch.linear.shared_slot().is_some() && !runner.cx.launched.is_clustered();
    let is_strong =
        own.scope(runner).min(other.scope(runner)) >= if is_local { Scope::Block } else { Scope::Device };
    is_strong && !own.is_data_for(runner, other) && !other.is_data_for(runner, own)
        || is_silent && other.access == Access::Write
        || checked.launch.harmless.ignores(site)
}

/// Whether a lane's access and an earlier one that no clock orders before it are a race, and any cause.
fn breach(
    runner: &Runner,
    (checked, sightings): (&Checked, &Sightings),
    (lane, address): (usize, u64),
    (other, class, stamp): (Side, Class, u64),
) -> Option<Option<RaceCause>> {
    let own = Side { transfer: checked.transfer, ..Side::of(checked.step) };
    let (order, block, thread) =
        (checked.order, runner.block.index, runner.warp.number as usize * LANES + lane);
    let (other_block, other_thread, time) = checked.accessor.layout.who(stamp);
    let event = Event { block: other_block, thread: other_thread, time };
    let is_silent = || is_silent(runner, checked.step, own.transfer.size, checked.touch, lane);
    if libraries::accounts_for(runner, checked, address, event) {
        return None;
    }
    let follows_copies = checked.launch.kernel.is_asynchronous && order.follows_copies(thread, event);
    if follows_copies && !own.transfer.is_noncoherent && completions::is_copy(runner, checked, stamp) {
        return None;
    }
    let kernel = &runner.cx.launched.kernel;
    if kernel.wave_size.is_some() {
        let other_pc = checked.launch.sites.pc(runner.code, checked.accessor.layout.site(stamp));
        let is_same_step =
            checked.accessor.layout.site(stamp) == checked.accessor.layout.site(checked.accessor.stamp);
        let is_atomic_load =
            |it: Side| it.access == Access::Read && it.transfer.strong && !it.transfer.is_volatile;
        if other_block == block
            && waves::is_in_step(runner, checked.touch, lane, (other_thread, is_same_step))
            || kernel.hides_atomic_stores && (is_atomic_load(own) || is_atomic_load(other))
            || waves::may_be_guess(
                runner,
                [(own, runner.path.pc), (other, other_pc)].map(|(it, pc)| (it.access, it.accumulates, pc)),
            )
        {
            return None;
        }
    }
    if checked.launch.looks_back
        && other_block != block
        && checked.touch.linear.shared_slot().is_none()
        && !(own.transfer.strong || other.transfer.strong)
        && own.access != other.access
    {
        let earlier = Racer {
            block: other_block,
            thread: other_thread,
            site: checked.accessor.layout.site(stamp),
            access: other.access,
        };
        if compaction::allows(runner, checked, lane, (earlier, event)) {
            return None;
        }
    }
    if own.transfer.is_noncoherent {
        return Some(Some(RaceCause::Noncoherent));
    }
    let is_past_barrier = other_block == block && time < order.floor;

    let scope = own.scope(runner).min(other.scope(runner));
    let is_strong = runner.cx.launched.launch.is_within(scope, [other_block, block]);
    let is_too_narrow = !is_strong && scope != Scope::Thread;
    let bypasses_caches = own.transfer.is_volatile || own.transfer.is_uncached || is_too_narrow;
    // Nor can a write overtake the signal that its thread has waited for, as when the last block resets a counter.
    let only_overwrites =
        own.access == Access::Write && (other.access != Access::Write || other.transfer.strong);
    // One lane often polls for its warp, and tells the others with a shuffle or a vote.
    let has_seen = || match own.transfer.is_volatile && checked.launch.kernel.exchanges_values {
        true => (0..LANES).any(|other| order.has_seen(thread - lane + other, event)),
        false => order.has_seen(thread, event),
    };
    let is_allowed = is_strong && !own.is_data_for(runner, other) && !other.is_data_for(runner, own)
        || (bypasses_caches || only_overwrites) && has_seen()
        || match other.access {
            Access::Read => {
                is_past_barrier || other.transfer.is_volatile && order.has_seen_read(thread, event)
            }
            // Reading a write proves nothing about it if one of the two scopes is too narrow.
            _ => {
                other.transfer.scope != Scope::Thread
                    && !is_too_narrow
                    && sightings.precedes(
                        (runner.cx.memory.first_alias(ir::Address(address)).0, stamp),
                        order,
                        block,
                        thread,
                    )
            }
        }
        || class != Class::Read && other.access == Access::Write && is_silent();
    (!is_allowed).then_some(match () {
        _ if is_past_barrier => Some(RaceCause::BarrierFlags),
        _ if follows_copies => Some(RaceCause::BeforeCopy),
        _ if is_too_narrow => Some(RaceCause::NarrowScope),
        _ => is_strong.then_some(RaceCause::VolatileData),
    })
}

pub(crate) enum Outcome {
    Allowed,
    Harmless,
    /// It is among the `Disputes`.
    Disputed,
    New(Hazard),
    /// Its number among the `Repeats`.
    Again(usize),
}

/// The race with an access that isn't ordered before this one, unless the rule allows the pair.
#[cold]
pub(crate) fn race(
    runner: &Runner,
    (checked, sightings): (&Checked, &Sightings),
    (lane, bytes): (usize, Range<u64>),
    (class, stamp): (Class, u64),
    forgotten_readers: &FxHashSet<u64>,
) -> Outcome {
    let (launched, layout, sites) = (runner.cx.launched, checked.accessor.layout, &checked.launch.sites);
    let ((block, thread, time), site) = (layout.who(stamp), layout.site(stamp));
    let other = Side::of(&runner.code.steps[sites.pc(runner.code, site) as usize]);
    let Some(cause) = breach(runner, (checked, sightings), (lane, bytes.start), (other, class, stamp)) else {
        return Outcome::Allowed;
    };
    let later = Racer {
        block: runner.block.index,
        thread: runner.warp.number as usize * LANES + lane,
        site: layout.site(checked.accessor.stamp),
        access: checked.access,
    };
    let pair = (later.site, site, checked.touch.linear.region.base);
    if let Some(number) = checked.repeats.borrow().find(pair) {
        return Outcome::Again(number);
    }
    let (linear, own) =
        (&checked.touch.linear, Event { block: later.block, thread: later.thread, time: checked.order.time });
    let may_wait = (later.access, other.access, cause) == (Access::Write, Access::Write, None)
        && linear.shared_slot().is_some()
        && !(launched.checks.strict
            || launched.is_clustered()
            || launched.teams.is_some()
            || checked.launch.kernel.is_asynchronous
                && (completions::is_copy(runner, checked, stamp)
                    || completions::is_copy(runner, checked, checked.accessor.stamp)));
    let (sites_of_both, writers) = ((later.site, site), [Event { block, thread, time }, own]);
    let mut clash = may_wait.then(|| Clash {
        bytes: (linear.address(lane), checked.transfer.size),
        sites: sites_of_both,
        writers,
    });
    if clash.is_some_and(|clash| checked.disputes.borrow_mut().join(clash)) {
        return Outcome::Disputed;
    }
    let earlier = Racer { block, thread, site, access: other.access };
    let page = linear.region.base + (bytes.start - linear.region.base) / PAGE * PAGE;
    let conflict =
        Conflict { earlier, later, bytes, barriers: checked.order.barriers, page, forgotten_readers };
    let verdict = checked.launch.judge((launched, runner.cx.memory), &conflict);
    // A debugger stops at the store, if it can tell that a read will come.
    clash.take_if(|_| {
        launched.kernel.options.mode == ir::Mode::Debug
            && matches!(verdict, Verdict::Race)
            && checked.launch.is_read_soon((launched, runner.cx.memory), &conflict)
    });
    // A debugger stops at each, and the checks of OpenMP and of copies in flight take some back.
    let is_counted = matches!(verdict, Verdict::Race)
        && launched.takes_shortcuts
        && launched.kernel.options.mode == ir::Mode::Check
        && launched.teams.is_none()
        && !checked.launch.kernel.is_asynchronous;
    let (block, thread, stack) = match verdict {
        Verdict::Harmless => return Outcome::Harmless,
        Verdict::Race => {
            let thread = launched.kernel.thread_at(thread as u32, sites.pc(runner.code, site));
            (block, thread as usize, sites.stack(runner.code, site))
        }
        Verdict::RaceWith { block, thread, stack } => {
            let thread =
                stack.first().map_or(thread, |&pc| launched.kernel.thread_at(thread as u32, pc) as usize);
            (block, thread, stack.iter().map(|&pc| runner.code.point(pc)).collect())
        }
    };
    let (address, launch) = (checked.touch.linear.address(lane), &launched.launch);
    let id = ThreadId { block: launch.grid.point_at(block), thread: launch.block.point_at(thread as u64) };
    let race = Hazard::Race(Box::new(Race {
        access: checked.access,
        address,
        size: checked.transfer.size.into(),
        object: launched.object_at(runner.cx.memory, address),
        other: Party { thread: id, stack },
        other_access: other.access,
        same_warp: (block, thread / launched.kernel.wave_size.map_or(LANES, |size| size as usize))
            == (later.block, later.thread / LANES),
        cause,
    }));
    if let Some(clash) = clash {
        let (kind, lanes) = (machine::fault::FaultKind::Hazard(race), ir::LaneMask::only(lane));
        checked
            .disputes
            .borrow_mut()
            .open(clash, runner.block.fault(launched, runner.warp, runner.path, kind, lanes));
        return Outcome::Disputed;
    } else if is_counted {
        let (kind, lanes) = (machine::fault::FaultKind::Hazard(race.clone()), ir::LaneMask::only(lane));
        checked
            .repeats
            .borrow_mut()
            .add(pair, runner.block.fault(launched, runner.warp, runner.path, kind, lanes));
    }
    Outcome::New(race)
}
