//! Meets known races again in one step, where a whole warp makes the same plain access to global memory.
//!
//! Where only whole barriers order threads, what such an access finds and stamps depends only on its site, on whether
//! it changes the value, and on the site of each stamp in its cell and how near that is. So an outcome that had no
//! new finding is kept for its situation.

use ir::LaneMask;
use ir::geometry::LANES;
use machine::runner::Runner;

use crate::races::broadcasts::representatives;
use crate::races::cells::{Cells, Class, Classes};
use crate::races::checked::Checked;
use crate::races::repeats::{Counts, PLANES, Recurrence, Situation};
use crate::races::rule;

/// An access that is about to be checked, with the stamps in its cell.
pub(super) struct Encounter {
    situation: Situation,
    index: usize,
    stamps: [Option<u64>; PLANES.len()],
}

fn stamps_at(cells: &Cells, index: usize) -> [Option<u64>; PLANES.len()] {
    PLANES.map(|(class, number)| Some(cells.planes[class as usize].get(number)?[index]))
}

impl Encounter {
    /// `None` unless the worker knows of a race, and the access is of that kind. `start` is the first cell's offset.
    #[inline(always)]
    pub fn of(
        runner: &Runner,
        checked: &Checked,
        (cells, start): (&Cells, u64),
        lanes: LaneMask,
    ) -> Option<Encounter> {
        let Checked { accessor, launch, order, transfer, touch, .. } = checked;
        if checked.repeats.borrow().is_empty() {
            return None;
        }
        let (launched, layout) = (runner.cx.launched, accessor.layout);
        let plain = Classes::only(Class::Write) | Classes::only(Class::Silent) | Classes::only(Class::Read);
        let is_usual = cells.classes | plain == plain
            && u32::from(transfer.size) == 1 << cells.shift
            && !(transfer.is_noncoherent || transfer.is_uncached || launched.is_clustered())
            && !(launch.looks_back || launch.kernel.is_asynchronous || launched.kernel.wave_size.is_some());
        representatives(runner, checked, (cells, start), lanes).filter(|_| is_usual)?;
        let index = (touch.linear.offset(lanes.first()) - start) as usize >> cells.shift;
        let stamps = stamps_at(cells, index);
        let nearness = |stamp: u64| {
            let ((_, thread, time), distance) = (layout.who(stamp), layout.distance(stamp, accessor.stamp));
            let times = [
                time < order.floor,
                accessor.is_settled(stamp),
                time < accessor.warp_floor,
                time == order.time,
            ];
            let times = times.into_iter().fold(0, |all, holds| all << 1 | u64::from(holds && distance < 2));
            let lane = if distance == 0 { (thread % LANES) as u64 } else { 0 };
            u64::from(layout.site(stamp)) << 16 | lane << 8 | times << 4 | u64::from(distance) << 1 | 1
        };
        let apart =
            |first: usize| stamps[first].zip(stamps[first + 1]).map_or(0, |(a, b)| layout.distance(a, b));
        let situation = Situation {
            object: touch.linear.region.base,
            site: layout.site(accessor.stamp),
            lanes: lanes.0,
            stamps: stamps.map(|stamp| stamp.map_or(u64::MAX, |it| if it == 0 { 0 } else { nearness(it) })),
            apart: [apart(1), apart(3)],
            is_silent: rule::is_silent(runner, checked.step, transfer.size, touch, lanes.first()),
            is_forgotten: cells.last_forgotten == runner.block.index,
        };
        Some(Encounter { situation, index, stamps })
    }

    /// Tells whether its situation has come before. If so, it has been counted and stamped.
    #[inline(always)]
    pub fn recur(&self, runner: &Runner, checked: &Checked, cells: &mut Cells) -> bool {
        let Some((stampers, forgets)) = checked.repeats.borrow_mut().recur(&self.situation) else {
            return false;
        };
        for (&(class, number), lane) in PLANES.iter().zip(stampers) {
            if let Some(lane) = lane {
                cells.planes[class as usize][number][self.index] = checked.accessor.stamp(lane.into());
            }
        }
        if forgets {
            cells.forget_reader(runner.block.index);
        }
        true
    }

    /// Keeps what the full check has just made of it.
    pub fn keep(self, runner: &Runner, checked: &Checked, cells: &Cells, counts: Counts) {
        let (after, first) = (stamps_at(cells, self.index), LaneMask(self.situation.lanes).first());
        // Another worker may have stored meanwhile.
        let is_silent = rule::is_silent(runner, checked.step, checked.transfer.size, checked.touch, first);
        if is_silent == self.situation.is_silent
            && after.map(|it| it.is_some()) == self.stamps.map(|it| it.is_some())
        {
            let stamper = |plane: usize| {
                let stamp = after[plane].filter(|_| after[plane] != self.stamps[plane])?;
                Some((checked.accessor.layout.who(stamp).1 % LANES) as u8)
            };
            let forgets = !self.situation.is_forgotten && cells.last_forgotten == runner.block.index;
            let recurrence = Recurrence { counts, stampers: std::array::from_fn(stamper), forgets };
            checked.repeats.borrow_mut().keep(self.situation, recurrence);
        }
    }
}
