//! Finds the pairs of accesses within a launch that nothing orders. `rule` tells which of them are races.
//!
//! Each byte keeps its last plain write, and of every other class the accesses that are furthest
//! apart. With whole barriers alone, two of those suffice to find every byte that has a race.
//!
//! Blind spots:
//! - With fences or partial barriers, a byte keeps at most 8 unordered accesses of a class (4 in
//!   global memory), and a race with a further one is missed.
//! - A harmless read may take the place of one by another block that is not, and `harmless` looks only so far for it.

use std::cell::RefCell;

use ir::code::Step;
use ir::geometry::LANES;
use ir::simd::Row;
use ir::{Access, LaneMask, Scope, Transfer};
use machine::fault::FaultKind;
use machine::launched::Launched;
use machine::linear::Linear;
use machine::runner::Runner;
use smallvec::SmallVec;

use crate::footprint;
use crate::races::accessor::Accessor;
use crate::races::broadcasts::representatives;
use crate::races::cells::{CLASSES, Cells, Class, Classes, PAGE};
use crate::races::deferred::Moment;
use crate::races::lines::lines_of;
use crate::races::ordering::BlockOrder;
use crate::races::repeats::Repeats;
use crate::races::rule::{self, Outcome, is_uncached_poll};
use crate::races::shadow::BlockShadow;
use crate::races::sightings::{Sighting, Sightings, Stamps};
use crate::races::{locks, scattered, signals};
use crate::sites;
use crate::state::{BlockAnalyses, LaunchAnalyses};
use crate::stretches::Stretches;
use crate::touch::{Hazards, Touch, hazard};

const WRITES: [Class; 4] = [Class::Write, Class::Silent, Class::StrongWrite, Class::NarrowWrite];

/// An access of one instruction to one object.
pub(crate) struct Checked<'a, 'm> {
    pub launch: &'a LaunchAnalyses,
    pub step: &'a Step,
    pub transfer: Transfer,
    pub access: Access,
    class: Class,
    pub touch: &'a Touch<'m>,
    pub accessor: Accessor<'a>,
    /// If a barrier has settled all other stamps, the classes that have come since.
    recent: Option<Classes>,
    pub order: &'a BlockOrder,
    pub repeats: &'a RefCell<Repeats>,
}

#[inline(never)]
pub(crate) fn check_races(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    step: &Step,
    transfer: Transfer,
    access: Access,
    touch: &Touch,
    hazards: &mut Hazards,
) {
    check_races_as::<false>(runner, watch, (step, transfer), access, touch, hazards);
}

/// For a caller that has vector instructions. With `QUIET` it only takes shortcuts, and tells whether they sufficed.
#[inline(always)]
pub(crate) fn check_races_as<const QUIET: bool>(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    (step, transfer): (&Step, Transfer),
    access: Access,
    touch: &Touch,
    hazards: &mut Hazards,
) -> bool {
    let signals = (transfer.scope != Scope::Thread || is_uncached_poll(runner, transfer, access))
        && runner.cx.launched.kernel.traits.partial_order
        && signals::may_signal(runner, &mut watch.order, (step, transfer), access, touch);
    if signals {
        if QUIET {
            return false;
        }
        locks::follow_locks(runner, watch, (step, transfer), access, touch, hazards);
    }
    let is_done = check_conflicts::<QUIET>(runner, watch, (step, transfer), access, touch, hazards);
    if signals {
        signals::synchronise(runner, watch, transfer, access, touch);
    }
    is_done
}

/// The same, but it leaves out what the access acquires and releases.
#[inline(always)]
pub(crate) fn check_conflicts<const QUIET: bool>(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    (step, transfer): (&Step, Transfer),
    access: Access,
    touch: &Touch,
    hazards: &mut Hazards,
) -> bool {
    let (launched, linear, slot) = (runner.cx.launched, &touch.linear, touch.linear.shared_slot());
    let (layout, traits) = (watch.launch.races.layout, &launched.kernel.traits);
    let (is_clustered, class) =
        (launched.is_clustered(), rule::class_of(runner, transfer, access, slot.is_some()));
    if slot.is_none() {
        footprint::note_access(runner, watch, (step, transfer), access, touch);
        if access == Access::Read && !may_be_written(runner, linear.region.base) {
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
    let (order, shadow) = (&watch.order, &mut watch.races);
    let (warp_floor, floor) = (order.warp_floor(warp), order.floor_for(warp, slot.is_some()));
    let takes_shortcuts = launched.takes_shortcuts;
    // A counter that nothing reads tells no thread anything.
    let only_counts =
        class == Class::StrongWrite && step.out_count == 0 && !traits.partial_order && takes_shortcuts;
    if (class == Class::Read || only_counts)
        && !is_clustered
        && slot.is_some_and(|slot| {
            shadow.variable(slot).defer(
                class,
                linear,
                (touch.lanes, transfer.size),
                (Moment { stamp, time: order.time, warp_floor }, floor),
            )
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
    };
    match slot {
        Some(slot) => {
            shadow.catch_up();
            let variable = &mut shadow.shared[slot];
            // Other blocks of a cluster leave stamps that this block's barriers don't settle.
            let present = variable.prepare(&checked.accessor, class, (touch, transfer.size), (floor, order));
            let checked =
                Checked { recent: (takes_shortcuts && !is_clustered).then_some(present), ..checked };
            let cells = (&mut variable.cells, 0);
            let is_done = check_quietly(runner, &checked, (cells.0, 0), touch.lanes);
            if !is_done && !QUIET {
                check_cells(runner, &checked, cells, touch.lanes, &mut shadow.observed, hazards);
            }
            is_done
        }
        None => check_pages::<QUIET>(runner, &checked, shadow, hazards),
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
pub(crate) fn may_be_written(runner: &Runner, base: u64) -> bool {
    runner.cx.launched.may_be_written(runner.cx.memory, base)
}

#[inline(always)]
fn check_pages<const QUIET: bool>(
    runner: &Runner,
    checked: &Checked,
    shadow: &mut BlockShadow,
    hazards: &mut Hazards,
) -> bool {
    let (linear, mut rest) = (&checked.touch.linear, checked.touch.lanes);
    let (object, size) =
        (checked.launch.races.objects.find(&mut shadow.objects, &linear.region), checked.transfer.size);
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

impl Checked<'_, '_> {
    /// Whether stamping is all that there is to do, where no other stamp is in doubt.
    #[inline(always)]
    fn takes_shortcuts(&self, runner: &Runner) -> bool {
        let is_plain = matches!(self.class, Class::Read | Class::Write);
        self.accessor.takes_shortcuts
            && (is_plain || !rule::observes(runner, self.step, self.transfer))
            && !is_uncached_poll(runner, self.transfer, self.access)
    }
}

/// Each lane's, where the cells start at this offset in the object.
#[inline(always)]
fn first_cells(linear: &Linear, start: u64, shift: u32) -> Row {
    let (mut cells, position) = (linear.offsets, linear.position.wrapping_sub(start) as u32);
    for cell in &mut cells.0 {
        *cell = position.wrapping_add(*cell) >> shift;
    }
    cells
}

/// Does all that `check_cells` would, if there is plainly nothing to report. Otherwise it may have stamped
/// some lanes, as `check_cells` will again.
#[inline(always)]
fn check_quietly(
    runner: &Runner,
    checked: &Checked,
    (cells, start): (&mut Cells, u64),
    lanes: LaneMask,
) -> bool {
    let (Checked { class, accessor, .. }, linear, size) =
        (checked, &checked.touch.linear, checked.transfer.size);
    let conflicts = class.conflicting() & checked.recent.unwrap_or(Classes::ALL);
    if !checked.takes_shortcuts(runner)
        || checked.transfer.is_noncoherent && conflicts & cells.classes != Classes::NONE
    {
        return false;
    }
    if matches!(class, Class::Read | Class::Write)
        && accessor.stamp_lines((cells, start), *class, conflicts, lines_of(linear, size, lanes)) == lanes
    {
        return true;
    }
    let lanes = representatives(runner, checked, (cells, start), lanes).map_or(lanes, |(few, _)| few);
    cells.fit(size);
    let (shift, firsts) = (cells.shift, first_cells(linear, start, cells.shift));
    let depths = if checked.recent.is_some() { cells.depths } else { [u8::MAX; _] };
    accessor.stamp_lanes(cells, (*class, conflicts), depths, (&firsts, usize::from(size) >> shift), lanes)
}

/// `start` is the offset in the object of the first cell.
#[inline(never)]
fn check_cells(
    runner: &Runner,
    checked: &Checked,
    (cells, start): (&mut Cells, u64),
    lanes: LaneMask,
    observed: &mut Sightings,
    hazards: &mut Hazards,
) {
    let (few, third) = representatives(runner, checked, (cells, start), lanes)
        .filter(|_| observed.is_empty())
        .unwrap_or((lanes, 0));
    let (told, mut rest, mut repeated) = (hazards.len(), lanes & !few, Repeated::new());
    if check_lanes(runner, checked, (cells, start), few, observed, (hazards, &mut repeated)).contains(third)
        && !rest.is_empty()
    {
        check_lanes(
            runner,
            checked,
            (cells, start),
            std::mem::take(&mut rest),
            observed,
            (hazards, &mut repeated),
        );
    }
    hazards[told..]
        .iter_mut()
        .filter(|(lanes, _)| lanes.contains(third))
        .for_each(|(lanes, _)| *lanes |= rest);
    for (lane, number) in repeated {
        checked.repeats.borrow_mut().count(number, 1 + if lane == third { rest.0.count_ones() } else { 0 });
    }
}

/// Each lane that has had a known race again, with its number among the `Repeats`.
type Repeated = SmallVec<[(usize, usize); LANES]>;

/// Gives the lanes that have met an unordered stamp, and been let off for some reason of their own.
fn check_lanes(
    runner: &Runner,
    checked: &Checked,
    (cells, start): (&mut Cells, u64),
    lanes: LaneMask,
    observed: &mut Sightings,
    (hazards, repeated): (&mut Hazards, &mut Repeated),
) -> LaneMask {
    use Class::*;
    let (accessor, linear, size) = (&checked.accessor, &checked.touch.linear, checked.transfer.size);
    let conflicts = checked.class.conflicting() & checked.recent.unwrap_or(Classes::ALL) & cells.classes;
    cells.fit(size);
    let (shift, count) = (cells.shift, usize::from(size) >> cells.shift);
    let firsts = first_cells(linear, start, shift);
    let first = |lane: usize| firsts.0[lane % LANES] as usize;
    let mut pardoned = LaneMask::NONE;
    // Tells whether it has found a race with the stamp in this one of the lane's cells.
    let mut suspect = |lane: usize, cell: usize, class: Class, other: u64, observed: &Sightings| {
        let start = linear.address(lane).0 + ((cell as u64) << shift);
        let race = rule::race(runner, (checked, observed), (lane, start..start + (1 << shift)), class, other);
        if race.is_none()
            && !(matches!(class, Write | Silent)
                && rule::is_silent(runner, checked.step, size, checked.touch, lane))
        {
            pardoned |= LaneMask::only(lane);
        }
        match race {
            Some(Outcome::New(race)) => hazards.push(hazard(LaneMask::only(lane), race)),
            Some(Outcome::Again(number)) => repeated.push((lane, number)),
            None => return false,
        }
        true
    };
    let is_noncoherent = checked.transfer.is_noncoherent;
    for class in conflicts.indexes() {
        let depth = checked.recent.map_or(usize::MAX, |_| cells.depths[class].max(1).into());
        for plane in cells.planes[class].iter().take(depth) {
            let doubtful =
                if is_noncoherent { lanes } else { accessor.doubtful(plane, (&firsts, count), lanes) };
            for lane in doubtful.lanes() {
                _ = plane[first(lane)..][..count].iter().enumerate().any(|(cell, &other)| {
                    (is_noncoherent && other != 0 || !accessor.follows(other, accessor.stamp(lane)))
                        && suspect(lane, cell, CLASSES[class], other, observed)
                });
            }
        }
    }

    if checked.class == Write && cells.planes[Write as usize].is_empty() {
        cells.add_plane(Write);
    }
    for lane in lanes.lanes() {
        let (mine, first) = (accessor.stamp(lane), first(lane));
        if checked.class != Write {
            (first..first + count).for_each(|index| accessor.record(cells, checked.class, index, mine));
            continue;
        }
        let stamps = &mut cells.planes[Write as usize][0][first..][..count];
        let other = stamps.iter().copied().enumerate().find(|&(_, other)| !accessor.follows(other, mine));
        if other.is_some() && rule::is_silent(runner, checked.step, size, checked.touch, lane) {
            (first..first + count).for_each(|index| accessor.record(cells, Silent, index, mine));
            continue;
        }
        other.inspect(|&(cell, other)| _ = suspect(lane, cell, Write, other, observed));
        stamps.fill(mine);
    }

    let polls =
        checked.transfer.scope != Scope::Thread || is_uncached_poll(runner, checked.transfer, checked.access);
    if polls && rule::observes(runner, checked.step, checked.transfer) {
        note_observed(runner, checked, cells, lanes.lanes().map(|lane| (lane, first(lane))), observed);
    }
    pardoned
}

/// Keeps the writes that a strong read has seen, if nothing else orders them before it.
fn note_observed(
    runner: &Runner,
    checked: &Checked,
    cells: &Cells,
    lanes: impl Iterator<Item = (usize, usize)>,
    observed: &mut Sightings,
) {
    let (accessor, count) = (&checked.accessor, usize::from(checked.transfer.size) >> cells.shift);
    let (block, warp, time) = (runner.block.index, runner.warp.number as usize, checked.order.time);
    let lanes: SmallVec<[_; LANES]> = lanes.collect();
    for group in lanes.chunk_by(|a, b| a.1 == b.1) {
        let (lane, first) = group[0];
        let readers = match runner.cx.launched.teams {
            Some(_) => LaneMask::ALL,
            None => group.iter().fold(LaneMask::NONE, |all, &(lane, _)| all | LaneMask::only(lane)),
        };
        for cell in 0..count {
            let stamps = WRITES
                .iter()
                .flat_map(|&class| &cells.planes[class as usize])
                .map(|plane| plane[first + cell]);
            let is_news = |&stamp: &u64| {
                stamp != 0 && (group.len() > 1 || !accessor.follows(stamp, accessor.stamp(lane)))
            };
            let writes: Stamps = stamps.filter(is_news).collect();
            if !writes.is_empty() {
                let address = checked.touch.linear.address(lane).0 + ((cell as u64) << cells.shift);
                observed.add(address, Sighting { block, warp, lanes: readers, time, writes });
            }
        }
    }
}

impl BlockAnalyses {
    /// Whether a plain read of a shared variable needs no look at the moment. It must also be wholly set, and
    /// `SharedShadow::could_defer` must hold, and the flights must not be concerned.
    #[inline(always)]
    pub(crate) fn may_put_off_reads(&self, launched: &Launched) -> bool {
        !launched.is_clustered() && self.order.time <= self.launch.races.layout.last_time()
    }
}
