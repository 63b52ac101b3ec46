//! A warp's stack, with the lanes of each row that are known.

use std::rc::Rc;

use ir::LaneMask;
use ir::simd::{Active, Row};

#[derive(Clone, Copy)]
pub(super) struct Value {
    pub row: Row,
    pub known: LaneMask,
}

impl Value {
    pub const UNKNOWN: Value = Value { row: Row::ZERO, known: LaneMask::NONE };

    pub fn of(row: Row) -> Value {
        Value { row, known: LaneMask::ALL }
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
    /// Shared with the copies that have not changed them. `None` if no lane is known.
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
        self.rows[row as usize] = (!value.known.is_empty()).then(|| Rc::new(value));
    }

    pub fn set_word(&mut self, row: u32, lane: usize, word: Option<u32>) {
        let mut value = self.get(row);
        value.row.0[lane] = word.unwrap_or(0);
        value.known &= !LaneMask::only(lane);
        value.known |= word.map_or(LaneMask::NONE, |_| LaneMask::only(lane));
        self.set(row, value);
    }

    /// Makes it stand for the other too, and tells whether it didn't yet.
    pub fn merge(&mut self, other: &Values) -> bool {
        let (both, new) = (self.lanes & other.lanes, Active::new(other.lanes & !self.lanes, false));
        let mut has_grown = !new.lanes.is_empty();
        for (row, shared) in
            (0..self.rows.len() as u32).zip(other.rows.iter().chain(std::iter::repeat(&None)))
        {
            if self.rows[row as usize].as_ref().map(Rc::as_ptr) == shared.as_ref().map(Rc::as_ptr) {
                continue;
            }
            let (mut ours, theirs) = (self.get(row), other.get(row));
            let lost = (both & ours.known).filter(|lane| theirs.word(lane) != Some(ours.row.0[lane]));
            has_grown |= !lost.is_empty();
            ours.row.update(&theirs.row, &new);
            ours.known = ours.known & !lost & !new.lanes | theirs.known & new.lanes;
            self.set(row, ours);
        }
        self.lanes |= other.lanes;
        has_grown
    }
}
