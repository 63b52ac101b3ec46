//! Finds the pairs of accesses within a launch that nothing orders. `rule` tells which of them are races.
//!
//! Each byte keeps its last plain write, and of every other class the accesses that are furthest
//! apart. With whole barriers alone, two of those suffice to find every byte that has a race. With fences or partial
//! barriers, the rest go to its crowd.
//!
//! Blind spot: a harmless read may take the place of one that is not. `harmless` finds that one again only if its address
//! and its conditions don't depend on what the launch writes.

use ir::geometry::LANES;
use ir::{Access, Scope, Transfer};
use machine::fault::FaultKind;
use machine::launched::Launched;
use machine::linear::Linear;
use machine::runner::Runner;

use crate::footprint;
use crate::races::accessor::Accessor;
use crate::races::cells::{Class, PAGE};
use crate::races::checked::Checked;
use crate::races::deferred::Moment;
use crate::races::lanes::{check_cells, check_quietly};
use crate::races::pages::Page;
use crate::races::rule::{self, is_uncached_poll};
use crate::races::shadow::BlockShadow;
use crate::races::{aliases, compaction, flights, locks, scattered, signals};
use crate::sites;
use crate::state::BlockAnalyses;
use crate::stretches::Stretches;
use crate::touch::{Attempt, Hazards};

#[inline(never)]
pub(crate) fn check_races(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    attempt: Attempt,
    hazards: &mut Hazards,
) {
    check_races_as::<false>(runner, watch, attempt, hazards);
}

/// For a caller that has vector instructions. With `QUIET` it only takes shortcuts, and tells whether they sufficed.
#[inline(always)]
pub(crate) fn check_races_as<const QUIET: bool>(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    attempt: Attempt,
    hazards: &mut Hazards,
) -> bool {
    let Attempt { transfer, access, touch, .. } = attempt;
    if let Some(trace) =
        watch.trace.as_mut().filter(|_| transfer.strong && touch.linear.shared_slot().is_some())
    {
        trace.meet_nearby(runner);
    }
    if !QUIET && runner.cx.memory.has_alias(touch.linear.region.base) {
        aliases::check(runner, watch, attempt, hazards);
    }
    if !QUIET && watch.launch.looks_back {
        compaction::observe(runner, watch, attempt);
    }
    let signals = (transfer.scope != Scope::Thread || is_uncached_poll(runner, transfer, access))
        && runner.cx.launched.kernel.traits.partial_order
        && signals::may_signal(runner, &mut watch.order, attempt);
    if signals {
        if QUIET {
            return false;
        }
        locks::follow_locks(runner, watch, attempt, hazards);
    }
    let is_done = check_conflicts::<QUIET>(runner, watch, attempt, hazards);
    if signals {
        signals::synchronise(runner, watch, attempt);
    }
    is_done
}

/// The same, but it leaves out what the access acquires and releases.
#[inline(always)]
pub(crate) fn check_conflicts<const QUIET: bool>(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    attempt: Attempt,
    hazards: &mut Hazards,
) -> bool {
    let Attempt { step, transfer, access, touch } = attempt;
    let (launched, linear, slot) = (runner.cx.launched, &touch.linear, touch.linear.shared_slot());
    let (layout, traits) = (watch.launch.races.layout, &launched.kernel.traits);
    let (is_clustered, class) =
        (launched.is_clustered(), rule::class_of(runner, transfer, access, slot.is_some()));
    let this = (runner.warp.number, runner.path.pc);
    if slot.is_none() {
        if watch.half_done.take() != Some(this) {
            footprint::note_access(runner, watch, attempt);
        }
        if !watch.launch.may_race((launched, runner.cx.memory), linear.region.base, access != Access::Read) {
            return true;
        }
    }
    let (block, warp, order) = (runner.block.index, runner.warp.number as usize, &watch.order);
    if order.time > layout.last_time() {
        let text = format!(
            "a block of this launch synchronises more than {} times, too many to check for races",
            layout.last_time()
        );
        hazards.push((touch.lanes, FaultKind::Unsupported(text)));
        return false;
    }
    let stamp = layout.stamp(block, order.time, warp * LANES, 0) | u64::from(sites::site(runner, watch));
    if class == Class::Read && watch.launch.harmless.ignores(layout.site(stamp)) {
        return true;
    }
    if slot.is_some() && watch.has_disputed && watch.disputes.get_mut().concern(attempt) {
        if QUIET {
            return false;
        }
        watch.disputes.get_mut().settle(runner, &watch.order, attempt, hazards);
    }
    if watch.launch.kernel.is_asynchronous && flights::queue_at(runner.code, runner.path.pc).is_none() {
        watch.order.note_ordinary(warp);
    }
    let (order, shadow) = (&watch.order, &mut watch.races);
    let (warp_floor, floor) = (order.warp_floor(warp), order.floor_for(warp, slot.is_some()));
    let takes_shortcuts = launched.takes_shortcuts;
    let only_counts =
        class == Class::StrongWrite && takes_shortcuts && !rule::observes(runner, step, transfer);
    let moment = Moment { stamp, time: order.time, warp_floor };
    if (class == Class::Read || only_counts)
        && !is_clustered
        && slot.is_some_and(|slot| {
            shadow.variable(slot).defer(class, linear, (touch.lanes, transfer.size), (moment, floor))
        })
    {
        return true;
    }

    let start = layout.stamp(block + u64::from(slot.is_some() && !is_clustered), 0, 0, 0);
    let accessor = Accessor {
        layout,
        stamp,
        settled: (start, layout.stamp(block, floor, 0, 0).wrapping_sub(start)),
        identity: layout.identity(),
        warp_floor,
        order: traits.partial_order.then_some(order),
        most_planes: if !traits.partial_order {
            2
        } else if slot.is_some() {
            8
        } else {
            4
        },

        takes_shortcuts,
    };
    let checked = Checked {
        launch: &watch.launch,
        step,
        transfer,
        access,
        class,
        touch,
        accessor,
        recent: None,
        order,
        repeats: &watch.repeats,
        disputes: &watch.disputes,
        heard: &watch.heard,
    };
    match slot {
        Some(slot) => {
            shadow.catch_up();
            let variable = &mut shadow.shared[slot];
            if only_counts
                && !is_clustered
                && variable.defer_count(&checked.accessor, (touch, transfer.size), (moment, floor))
            {
                return true;
            }
            // Other blocks of a cluster leave stamps that this block's barriers don't settle.
            let present = variable.prepare(&checked.accessor, class, (touch, transfer.size), (floor, order));
            let checked =
                Checked { recent: (takes_shortcuts && !is_clustered).then_some(present), ..checked };
            let cells = (&mut variable.cells, 0);
            let is_done = check_quietly(runner, &checked, (cells.0, 0), touch.lanes);
            if !is_done && !QUIET {
                check_cells(runner, &checked, cells, touch.lanes, &mut shadow.observed, hazards);
                if !watch.disputes.get_mut().is_empty() {
                    watch.has_disputed = true;
                    watch.flights.watched.guard(linear.address(touch.lanes.first()), Access::Write);
                }
            }
            is_done
        }
        None => {
            let is_done = check_pages::<QUIET>(runner, &checked, shadow, hazards);
            watch.half_done = (!is_done).then_some(this);
            is_done
        }
    }
}

/// All the checks' work for the commonest access: a plain read of a shared variable that is
/// wholly set, and unwritten since the last barrier. Tells whether this is one.
#[inline(always)]
pub(crate) fn observe_quiet_read(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    linear: &Linear,
    transfer: Transfer,
) -> bool {
    let Some(slot) = linear.shared_slot() else { return false };
    let (layout, warp) = (watch.launch.races.layout, runner.warp.number as usize);
    let stamp = layout.stamp(runner.block.index, watch.order.time, warp * LANES, runner.path.pc);
    if watch.launch.kernel.is_asynchronous && flights::queue_at(runner.code, runner.path.pc).is_none() {
        watch.order.note_ordinary(warp);
    }
    let simple = !runner.warp.observe_computes && runner.path.depth == 0 && !transfer.strong;
    simple
        && watch.may_put_off_reads(runner.cx.launched)
        && !watch.flights.concerns(Some(slot), Access::Read)
        && watch.shared_unset.is_all_set(slot)
        && (!runner.cx.launched.checks.races
            || watch.races.variable(slot).defer(
                Class::Read,
                linear,
                (runner.path.lanes, transfer.size),
                (
                    Moment { stamp, time: watch.order.time, warp_floor: watch.order.warp_floor(warp) },
                    watch.order.floor_for(warp, true),
                ),
            ))
}

#[inline(always)]
fn check_pages<const QUIET: bool>(
    runner: &Runner,
    checked: &Checked,
    shadow: &mut BlockShadow,
    hazards: &mut Hazards,
) -> bool {
    let (linear, mut rest) = (&checked.touch.linear, checked.touch.lanes);
    let (object, size) = (
        checked.launch.races.objects.find(&mut shadow.objects, runner.cx.memory, &linear.region),
        checked.transfer.size,
    );
    let is_plain = checked.takes_shortcuts(runner) && matches!(checked.class, Class::Read | Class::Write);
    if is_plain
        && !checked.transfer.is_noncoherent
        && Stretches::of(linear, size, rest).distinct().scattered().is_some()
        && scattered::try_stamp(
            runner,
            (checked.step, size),
            checked.touch,
            (&checked.accessor, checked.class),
            object,
        )
    {
        return true;
    }
    while !rest.is_empty() {
        let start = linear.offset(rest.first()) / PAGE * PAGE;
        let lanes = rest & linear.lanes_in(start, PAGE);
        rest &= !lanes;
        let mut page = object.page(start).lock();
        if matches!(*page, Page::Owned { .. }) && is_plain && !checked.transfer.is_noncoherent {
            drop(page);
            let who = (&checked.accessor, checked.class);
            if scattered::claim_words(runner, (checked.step, size), (lanes, linear), who, object).is_empty() {
                continue;
            }
            page = object.page(start).lock();
        }
        let summaries = if is_plain { page.summaries(object, start) } else { None };
        let mut is_summarised = false;
        if let Some(summaries) = summaries.filter(|it| !(checked.transfer.is_noncoherent && it.has_writes)) {
            is_summarised = true;
            for stretch in Stretches::of(linear, size, lanes) {
                is_summarised =
                    is_summarised && summaries.try_stamp(&checked.accessor, checked.class, size, stretch);
            }
        }
        if !is_summarised {
            let cells = page.cells(object, start, checked.accessor.layout);
            if !check_quietly(runner, checked, (cells, start), lanes) {
                if QUIET {
                    return false;
                }
                check_cells(runner, checked, (cells, start), lanes, &mut shadow.observed, hazards);
            }
        }
        // A block on another worker compares its value with memory as soon as it sees this stamp.
        if checked.class == Class::Write {
            runner.store_early(checked.step, linear, lanes);
        }
    }
    true
}

impl BlockAnalyses {
    /// Whether a plain read of a shared variable needs no look at the moment. It must also be wholly set, and
    /// `SharedShadow::could_defer` must hold, and the flights must not be concerned.
    #[inline(always)]
    pub(crate) fn may_put_off_reads(&self, launched: &Launched) -> bool {
        !launched.is_clustered() && self.order.time <= self.launch.races.layout.last_time()
    }
}
