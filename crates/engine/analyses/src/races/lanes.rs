//! Compares an access with the stamps in its cells, lane by lane, and stamps them.

use std::sync::atomic::Ordering::Relaxed;

use ir::geometry::LANES;
use ir::simd::Row;
use ir::{Address, LaneMask, Scope};
use machine::linear::Linear;
use machine::runner::Runner;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::races::broadcasts::representatives;
use crate::races::cells::{CLASSES, Cells, Class, Classes};
use crate::races::checked::Checked;
use crate::races::completions;
use crate::races::crowded::{self, Ruling};
use crate::races::lines::lines_of;
use crate::races::rule::{self, Outcome, is_uncached_poll};
use crate::races::sightings::{Sighting, Sightings, Stamps};
use crate::touch::{Hazards, hazard};

const WRITES: [Class; 4] = [Class::Write, Class::Silent, Class::StrongWrite, Class::NarrowWrite];

impl Checked<'_, '_> {
    /// Whether stamping is all that there is to do, where no other stamp is in doubt.
    #[inline(always)]
    pub fn takes_shortcuts(&self, runner: &Runner) -> bool {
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
pub(super) fn check_quietly(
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
    if conflicts & cells.crowded != Classes::NONE {
        cells.fit(size);
        let (firsts, count) = (first_cells(linear, start, cells.shift), usize::from(size) >> cells.shift);
        if !crowded::make_way(checked, cells, conflicts & cells.crowded, (&firsts, count), lanes) {
            return false;
        }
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
pub(super) fn check_cells(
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
    if checked.launch.has_withheld.load(Relaxed) {
        completions::forget_superseded(runner, checked, cells, lanes, |lane| {
            first(lane)..first(lane) + count
        });
    }
    let (mut pardoned, mut overflow) = (LaneMask::NONE, cells.overflow.take());
    let (nobody, mut no_crowds) = (FxHashSet::default(), Default::default());
    let (crowds, forgotten) = match &mut overflow {
        Some(overflow) => (&mut overflow.crowds, &overflow.forgotten_readers),
        None => (&mut no_crowds, &nobody),
    };
    let address = |lane: usize, cell: usize| linear.address(lane).0 + ((cell as u64) << shift);
    // For a stamp in this one of the lane's cells.
    let mut suspect = |lane: usize, cell: usize, class: Class, other: u64, forgotten: &FxHashSet<u64>| {
        let bytes = address(lane, cell)..address(lane, cell) + (1 << shift);
        match rule::race(runner, (checked, observed), (lane, bytes), (class, other), forgotten) {
            Outcome::New(race) => hazards.push(hazard(LaneMask::only(lane), race)),
            Outcome::Again(number) => repeated.push((lane, number)),
            Outcome::Disputed => {}
            outcome => {
                if !(matches!(class, Write | Silent)
                    && rule::is_silent(runner, checked.step, size, checked.touch, lane))
                {
                    pardoned |= LaneMask::only(lane);
                }
                return if matches!(outcome, Outcome::Harmless) { Ruling::Harmless } else { Ruling::Allowed };
            }
        }
        Ruling::Race
    };
    let is_noncoherent = checked.transfer.is_noncoherent;
    for class in conflicts.indexes() {
        let (depth, mut raced) =
            (checked.recent.map_or(usize::MAX, |_| cells.depths[class].max(1).into()), LaneMask::NONE);
        for plane in cells.planes[class].iter().take(depth) {
            let doubtful =
                if is_noncoherent { lanes } else { accessor.doubtful(plane, (&firsts, count), lanes) };
            for lane in doubtful.lanes() {
                if plane[first(lane)..][..count].iter().enumerate().any(|(cell, &other)| {
                    (is_noncoherent && other != 0 || !accessor.follows(other, accessor.stamp(lane)))
                        && suspect(lane, cell, CLASSES[class], other, forgotten) == Ruling::Race
                }) {
                    raced |= LaneMask::only(lane);
                }
            }
        }
        let Some(crowd) = crowds[class].as_deref_mut() else { continue };
        crowd.close();
        for lane in crowded::concerned(runner, checked, crowd, lanes & !raced).lanes() {
            let reader = (runner.block.index, runner.warp.number as usize * LANES + lane);
            _ = (0..count).any(|cell| {
                let alias = || runner.cx.memory.first_alias(Address(address(lane, cell))).0;
                let sighted = || {
                    if WRITES.contains(&CLASSES[class]) {
                        observed.serial(alias(), checked.order, reader)
                    } else {
                        0
                    }
                };
                let rule_on = |other| suspect(lane, cell, CLASSES[class], other, forgotten);
                crowd.head(first(lane) + cell) != 0
                    && crowded::check(
                        runner,
                        checked,
                        (crowd, first(lane) + cell),
                        (lane, sighted()),
                        rule_on,
                    )
            });
        }
    }
    cells.overflow = overflow;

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
        other.inspect(|&(cell, other)| _ = suspect(lane, cell, Write, other, &nobody));
        stamps.fill(mine);
        // Whatever would race with the crowds now races with this.
        for class in cells.crowded.indexes() {
            cells
                .crowd(class)
                .into_iter()
                .for_each(|crowd| (first..first + count).for_each(|index| crowd.clear(index)));
        }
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
    cells: &mut Cells,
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
            let crowds = WRITES
                .map(|class| cells.crowd(class as usize).map_or(0, |it| it.serial(it.head(first + cell))));
            let serial = crowds.into_iter().max().unwrap_or(0);
            let stamps = WRITES
                .iter()
                .flat_map(|&class| &cells.planes[class as usize])
                .map(|plane| plane[first + cell]);
            let is_news = |&stamp: &u64| {
                stamp != 0 && (group.len() > 1 || !accessor.follows(stamp, accessor.stamp(lane)))
            };
            let writes: Stamps = stamps.filter(is_news).collect();
            if !writes.is_empty() || serial > 0 {
                let address = runner.cx.memory.first_alias(checked.touch.linear.address(lane)).0
                    + ((cell as u64) << cells.shift);
                observed.add(address, Sighting { block, warp, lanes: readers, time, writes, serial });
            }
        }
    }
}
