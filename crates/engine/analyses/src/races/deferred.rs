//! The shadow of one shared variable. Between two barriers most are only read, or only counted in,
//! and then nothing can race. So such accesses are just listed, and stamped if another kind comes.
//!
//! A warp's floor is a time before which all that its block did precedes it.

use std::ops::RangeInclusive;

use ir::LaneMask;
use ir::simd::Row;
use machine::linear::Linear;
use machine::patterns::{Logged, Patterned};

use crate::races::accessor::Accessor;
use crate::races::cells::{CLASSES, Cells, Class, Classes};
use crate::races::lines::lines;
use crate::races::ordering::BlockOrder;
use crate::touch::Touch;

/// How many accesses are put off before they are stamped anyway.
const MOST_DEFERRED: usize = 2048;
const PARTS: usize = 64;

#[derive(Clone)]
pub struct Deferred {
    pub offsets: Row,
    pub position: u32,
    pub lanes: LaneMask,
    pub is_line: bool,
    pub size: u8,
    pub class: Class,
    pub moment: Moment,
}

/// When a warp made an access.
#[derive(Clone, Copy)]
pub struct Moment {
    /// Lane 0's.
    pub stamp: u64,
    pub time: u32,
    pub warp_floor: u32,
}

#[derive(Clone)]
pub struct SharedShadow {
    pub cells: Cells,
    /// The classes of the accesses since the last barrier of the whole block, and the time of each one's latest.
    classes: Classes,
    latest: [u32; CLASSES.len()],
    deferred: Vec<Deferred>,
    /// They are all atomics.
    has_only_counts: bool,
    /// A pipeline writes some stages of one variable while it reads others. So for each part of `1 << shift`
    /// bytes, these have the time of the latest write, and of the latest among the first `mapped` listed accesses.
    shift: u32,
    written: [u32; PARTS],
    listed: [u32; PARTS],
    mapped: usize,
}

impl SharedShadow {
    pub fn new(bytes: usize) -> SharedShadow {
        SharedShadow {
            cells: Cells::new(bytes, 0),
            classes: Classes::NONE,
            latest: Default::default(),
            deferred: Vec::new(),
            has_only_counts: true,
            shift: bytes.div_ceil(PARTS).next_power_of_two().ilog2(),
            written: [0; PARTS],
            listed: [0; PARTS],
            mapped: 0,
        }
    }

    #[inline(always)]
    pub fn forget(&mut self) {
        if self.classes != Classes::NONE {
            (self.classes, self.cells.depths, self.written) = (Classes::NONE, Default::default(), [0; PARTS]);
            self.clear_list();
        }
    }

    #[inline(always)]
    fn clear_list(&mut self) {
        self.deferred.clear();
        self.has_only_counts = true;
        if std::mem::take(&mut self.mapped) != 0 {
            self.listed = [0; PARTS];
        }
    }

    /// Those from the lowest lane's to the highest's.
    #[inline(always)]
    fn parts(&self, (offsets, position): (&Row, u64), lanes: LaneMask, size: u8) -> RangeInclusive<usize> {
        let (mut lowest, mut highest) = (u32::MAX, 0);
        for (lane, offset) in offsets.0.iter().enumerate() {
            let idle = u32::from(lanes.0 & 1 << lane == 0).wrapping_neg();
            (lowest, highest) = (lowest.min(offset | idle), highest.max(offset & !idle));
        }
        let part = |offset: u32| ((position + u64::from(offset)) >> self.shift) as usize;
        part(lowest)..=part(highest + u32::from(size) - 1)
    }

    /// Whether the access could be put off. Its class must not conflict with itself.
    #[inline(always)]
    pub fn defer(
        &mut self,
        class: Class,
        linear: &Linear,
        (lanes, size): (LaneMask, u8),
        (moment, floor): (Moment, u32),
    ) -> bool {
        let is_quiet = self.could_defer(class, floor)
            || class == Class::Read
                && self.deferred.len() < MOST_DEFERRED
                && self.written[self.parts((&linear.offsets, linear.position), lanes, size)]
                    .iter()
                    .all(|&time| time < floor);
        if is_quiet {
            let (offsets, position) = (linear.offsets, linear.position as u32);
            self.list(Deferred { offsets, position, lanes, is_line: linear.is_line, size, class, moment });
        }
        is_quiet
    }

    /// The same for an atomic that follows other kinds of access since the barrier, as when a warp has just cleared
    /// its own counters. They must have been stamped, and must plainly precede it.
    #[inline(always)]
    pub fn defer_count(
        &mut self,
        accessor: &Accessor,
        (Touch { lanes, linear }, size): (&Touch, u8),
        (moment, floor): (Moment, u32),
    ) -> bool {
        let (class, cells) = (Class::StrongWrite, &self.cells);
        let (conflicts, count) =
            (self.since(floor, class.conflicting()) & cells.classes, usize::from(size) >> cells.shift);
        if !self.has_only_counts
            || count == 0
            || conflicts & cells.crowded != Classes::NONE
            || self.deferred.len() >= MOST_DEFERRED
        {
            return false;
        }
        let (offsets, position, lanes) = (linear.offsets, linear.position as u32, *lanes);
        let firsts = Row::from_fn(|lane| position.wrapping_add(offsets.0[lane]) >> cells.shift);
        let mut planes = conflicts
            .indexes()
            .flat_map(|other| cells.planes[other].iter().take(cells.depths[other].max(1).into()));
        let is_quiet = planes.all(|plane| accessor.doubtful(plane, (&firsts, count), lanes).is_empty());
        if is_quiet {
            self.list(Deferred { offsets, position, lanes, is_line: linear.is_line, size, class, moment });
        }
        is_quiet
    }

    /// Those of the classes that have come since the floor.
    #[inline(always)]
    fn since(&self, floor: u32, classes: Classes) -> Classes {
        let mut recent = Classes::NONE;
        for class in (classes & self.classes).indexes() {
            recent = if self.latest[class] < floor { recent } else { recent | Classes::only(CLASSES[class]) };
        }
        recent
    }

    #[inline(always)]
    pub fn could_defer(&self, class: Class, floor: u32) -> bool {
        self.since(floor, class.conflicting()) == Classes::NONE && self.deferred.len() < MOST_DEFERRED
    }

    #[inline(always)]
    fn note(&mut self, class: Class, time: u32) {
        (self.classes, self.latest[class as usize]) = (self.classes | Classes::only(class), time);
        // Any plain write may turn out to be silent.
        if class == Class::Write {
            (self.classes, self.latest[Class::Silent as usize]) =
                (self.classes | Classes::only(Class::Silent), time);
        }
    }

    #[inline(always)]
    pub fn list(&mut self, access: Deferred) {
        if access.class != Class::Read {
            self.written = [access.moment.time; PARTS];
        }
        self.note(access.class, access.moment.time);
        self.has_only_counts &= access.class == Class::StrongWrite;
        self.deferred.push(access);
    }

    /// Makes the cells ready for an access of this class. Gives the classes that have come since its warp's floor.
    #[inline(always)]
    pub fn prepare(
        &mut self,
        accessor: &Accessor,
        class: Class,
        (Touch { lanes, linear }, size): (&Touch, u8),
        (floor, order): (u32, &BlockOrder),
    ) -> Classes {
        let parts = self.parts((&linear.offsets, linear.position), *lanes, size);
        if !self.deferred.is_empty() {
            self.drop_settled(order.floor_of(true));
            while let Some(access) = self.deferred.get(self.mapped).filter(|_| class == Class::Write) {
                let parts = self.parts((&access.offsets, access.position.into()), access.lanes, access.size);
                self.listed[parts].fill(access.moment.time);
                self.mapped += 1;
            }
            // What precedes a write, or is elsewhere, may yet race with another, so it stays listed.
            if class != Class::Write || self.listed[parts.clone()].iter().any(|&time| time >= floor) {
                self.stamp_listed(accessor, order.floor_of(true));
            }
        }
        if !matches!(class, Class::Read | Class::StrongRead | Class::NarrowRead) {
            self.written[parts].fill(order.time);
        }
        let recent = self.since(floor, Classes::ALL);
        self.note(class, order.time);
        recent
    }

    /// Drops the listed accesses that precede all warps.
    #[inline(always)]
    fn drop_settled(&mut self, floor: u32) {
        if self.deferred[0].moment.time < floor {
            let settled = self.deferred.partition_point(|access| access.moment.time < floor);
            self.deferred.drain(..settled);
            self.mapped = self.mapped.saturating_sub(settled);
            if self.mapped == 0 {
                self.listed = [0; PARTS];
            }
        }
    }

    #[inline(always)]
    fn stamp_listed(&mut self, accessor: &Accessor, floor: u32) {
        let accessor = accessor.with_floor(floor);
        for access in &self.deferred {
            let Moment { stamp, warp_floor, .. } = access.moment;
            let then = Accessor { stamp, warp_floor, order: None, ..accessor };
            self.cells.fit(access.size);
            let lines =
                lines((&access.offsets, access.is_line), access.position.into(), access.size, access.lanes);
            let rest =
                access.lanes & !then.stamp_lines((&mut self.cells, 0), access.class, Classes::NONE, lines);
            if !rest.is_empty() {
                access.stamp(&then, &mut self.cells, rest);
            }
        }
        self.clear_list();
    }
}

impl Deferred {
    /// The moment's stamp has no site.
    #[inline(always)]
    pub fn of(access: &Logged, pattern: &Patterned, class: Class, moment: Moment) -> Deferred {
        let Patterned { offsets, is_line, size, pc, .. } = *pattern;
        let moment = Moment { stamp: moment.stamp | u64::from(pc), ..moment };
        Deferred { offsets, position: access.position(), lanes: access.lanes, is_line, size, class, moment }
    }

    #[inline(never)]
    fn stamp(&self, accessor: &Accessor, cells: &mut Cells, lanes: LaneMask) {
        for lane in lanes.lanes() {
            let offset = (self.position + self.offsets.0[lane]) as usize;
            for index in offset >> cells.shift..(offset + usize::from(self.size)) >> cells.shift {
                accessor.record(cells, self.class, index, accessor.stamp(lane));
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct ReadLog {
    pub(super) reads: Vec<Logged>,
    /// For each warp's stretch of them, its end and its moment. The stamp has no site.
    pub(super) stretches: Vec<(usize, Moment)>,
}

impl ReadLog {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.reads.clear();
        self.stretches.clear();
    }

    #[inline(always)]
    pub fn hand_over(&mut self, variables: &mut [SharedShadow]) {
        let mut start = 0;
        for &(end, moment) in &self.stretches {
            for read in &self.reads[std::mem::replace(&mut start, end)..end] {
                // SAFETY: the log is a block's, and a block doesn't outlive its kernel.
                variables[read.slot()].list(Deferred::of(
                    read,
                    unsafe { read.pattern() },
                    Class::Read,
                    moment,
                ));
            }
        }
        self.clear();
    }
}
