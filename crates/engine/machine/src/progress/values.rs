//! A warp's stack, with the lanes of each row that are known.

use std::rc::Rc;

use ir::LaneMask;
use ir::simd::{Active, Row};

#[derive(Clone, Copy)]
pub(super) struct Value {
    pub row: Row,
    pub known: LaneMask,
    /// Those, and the lanes that may have a word of a pointer. That was between `row` and `highest`, and may have
    /// had any offset added since.
    pub ranged: LaneMask,
    pub highest: Row,
}

impl Value {
    pub const UNKNOWN: Value = Value::partly(Row::ZERO, LaneMask::NONE);

    pub fn of(row: Row) -> Value {
        Value::partly(row, LaneMask::ALL)
    }

    pub const fn partly(row: Row, known: LaneMask) -> Value {
        Value { row, known, ranged: known, highest: row }
    }

    /// Gives those of the lanes that have no range the other's.
    pub fn take_range(&mut self, other: &Value, lanes: LaneMask) {
        let lanes = Active::new(lanes & other.ranged & !self.ranged, false);
        self.row.update(&other.row, &lanes);
        self.highest.update(&other.highest, &lanes);
        self.ranged |= lanes.lanes;
    }

    /// Makes these lanes stand for the other's too, and tells whether they didn't yet.
    pub fn widen(&mut self, other: &Value, lanes: LaneMask) -> bool {
        let (before, mut moved) = ((self.known, self.ranged), LaneMask::NONE);
        self.ranged &= other.ranged | !lanes;
        for lane in (lanes & self.ranged).lanes() {
            let (lowest, highest) = (&mut self.row.0[lane], &mut self.highest.0[lane]);
            if other.row.0[lane] < *lowest || other.highest.0[lane] > *highest {
                (*lowest, *highest) = (other.row.0[lane].min(*lowest), other.highest.0[lane].max(*highest));
                moved |= LaneMask::only(lane);
            }
        }
        self.known &= (other.known | !lanes) & !moved;
        !moved.is_empty() || before != (self.known, self.ranged)
    }

    /// Gives these lanes what the other has in them.
    pub fn replace(&mut self, other: &Value, lanes: LaneMask) {
        self.ranged &= !lanes;
        self.take_range(other, lanes);
        self.known = self.known & !lanes | other.known & lanes;
    }

    pub fn word(&self, lane: usize) -> Option<u32> {
        self.known.contains(lane).then_some(self.row.0[lane])
    }

    /// The lanes that are known to hold this.
    pub fn lanes_with(&self, word: u32) -> LaneMask {
        self.known.filter(|lane| self.row.0[lane] == word)
    }

    /// The lanes that may hold false, and those that may hold true.
    pub fn truths(&self) -> [LaneMask; 2] {
        let yes = self.known.filter(|lane| self.row.0[lane].cast_signed() < 0);
        [!yes, yes | !self.known]
    }
}

#[derive(Clone)]
pub(super) struct Values {
    pub lanes: LaneMask,
    /// Shared with the copies that have not changed them. `None` if no lane has a range.
    pub rows: Vec<Option<Rc<Value>>>,
}

impl Values {
    pub fn get(&self, row: u32) -> Value {
        self.rows.get(row as usize).and_then(Option::as_deref).copied().unwrap_or(Value::UNKNOWN)
    }

    pub fn set(&mut self, row: u32, value: Value) {
        if self.rows.len() <= row as usize {
            self.rows.resize(row as usize + 1, None);
        }
        self.rows[row as usize] = (!value.ranged.is_empty()).then(|| Rc::new(value));
    }

    pub fn set_word(&mut self, row: u32, lane: usize, word: Option<u32>) {
        let mut value = self.get(row);
        value.row.0[lane] = word.unwrap_or(0);
        value.highest.0[lane] = value.row.0[lane];
        for lanes in [&mut value.known, &mut value.ranged] {
            *lanes = *lanes & !LaneMask::only(lane) | word.map_or(LaneMask::NONE, |_| LaneMask::only(lane));
        }
        self.set(row, value);
    }

    pub fn set_lanes(&mut self, row: u32, from: &Value, lanes: LaneMask) {
        let mut value = self.get(row);
        value.replace(from, lanes);
        self.set(row, value);
    }

    /// Makes it stand for the other too, and tells whether it didn't yet.
    pub fn merge(&mut self, other: &Values) -> bool {
        let (both, new) = (self.lanes & other.lanes, other.lanes & !self.lanes);
        let mut has_grown = !new.is_empty();
        for (row, shared) in
            (0..self.rows.len() as u32).zip(other.rows.iter().chain(std::iter::repeat(&None)))
        {
            if self.rows[row as usize].as_ref().map(Rc::as_ptr) == shared.as_ref().map(Rc::as_ptr) {
                continue;
            }
            let (mut ours, theirs) = (self.get(row), other.get(row));
            has_grown |= ours.widen(&theirs, both);
            ours.replace(&theirs, new);
            self.set(row, ours);
        }
        self.lanes |= other.lanes;
        has_grown
    }
}
