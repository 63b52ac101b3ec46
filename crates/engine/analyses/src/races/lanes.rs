//! Compares an access with the stamps in its cells, lane by lane, and stamps them.

use ir::geometry::LANES;
use ir::simd::Row;
use ir::{LaneMask, Scope};
use machine::linear::Linear;
use machine::runner::Runner;
use smallvec::SmallVec;

use crate::races::broadcasts::representatives;
use crate::races::cells::{CLASSES, Cells, Class, Classes};
use crate::races::checked::Checked;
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
