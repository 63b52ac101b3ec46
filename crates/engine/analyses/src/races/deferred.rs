//! The shadow of one shared variable. Between two barriers most are only read, or only counted in,
//! and then nothing can race. So such accesses are just listed, and stamped if another kind comes.
//!
//! A warp's floor is a time before which all that its block did precedes it.

use ir::LaneMask;
use ir::simd::Row;
use machine::linear::Linear;
use machine::patterns::{Logged, Patterned};

use crate::races::accessor::Accessor;
use crate::races::cells::{CLASSES, Cells, Class, Classes};
use crate::races::lines::lines;
use crate::races::ordering::BlockOrder;

/// How many accesses are put off before they are stamped anyway.
const MOST_DEFERRED: usize = 2048;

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
}

impl SharedShadow {
    pub fn new(bytes: usize) -> SharedShadow {
        SharedShadow { cells: Cells::new(bytes, 0), classes: Classes::NONE, latest: Default::default(), deferred: Vec::new() }
    }

    #[inline(always)]
    pub fn forget(&mut self) {
        (self.classes, self.cells.depths) = (Classes::NONE, Default::default());
        self.deferred.clear();
    }

    /// Whether the access could be put off. Its class must not conflict with itself.
    #[inline(always)]
    pub fn defer(&mut self, class: Class, linear: &Linear, (lanes, size): (LaneMask, u8), (moment, floor): (Moment, u32)) -> bool {
        let is_quiet = self.could_defer(class, floor);
        if is_quiet {
            let (offsets, position) = (linear.offsets, linear.position as u32);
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
            (self.classes, self.latest[Class::Silent as usize]) = (self.classes | Classes::only(Class::Silent), time);
        }
    }

    #[inline(always)]
    pub fn list(&mut self, access: Deferred) {
        self.note(access.class, access.moment.time);
        self.deferred.push(access);
    }

    /// Makes the cells ready for an access of this class. Gives the classes that have come since its warp's floor.
    #[inline(always)]
    pub fn prepare(&mut self, accessor: &Accessor, class: Class, (floor, order): (u32, &BlockOrder)) -> Classes {
        if let Some(last) = self.deferred.last() {
            // Reads that all precede a write may yet race with another warp's, so they stay listed.
            let needs_stamps = class != Class::Write || last.moment.time >= floor;
            self.work_off(accessor, order.floor_of(true), needs_stamps);
        }
        let recent = self.since(floor, Classes::ALL);
        self.note(class, order.time);
        recent
    }

    /// Drops the listed accesses that precede all warps, and may stamp the others.
    #[inline(always)]
    fn work_off(&mut self, accessor: &Accessor, floor: u32, stamps: bool) {
        if self.deferred[0].moment.time < floor {
            self.deferred.drain(..self.deferred.partition_point(|access| access.moment.time < floor));
        }
        if !stamps {
            return;
        }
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
        self.deferred.clear();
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
                variables[read.slot()].list(Deferred::of(read, unsafe { read.pattern() }, Class::Read, moment));
            }
        }
        self.clear();
    }
}
