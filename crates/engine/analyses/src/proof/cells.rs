//! Who has accessed each piece of memory since the block's last barrier.

use std::collections::BTreeMap;
use std::ops::Range;

use ir::Access;

use super::copies::Flight;

const PAGE: u64 = 64;
const NOBODY: u16 = u16::MAX;
const MANY: u16 = u16::MAX - 1;

#[derive(Clone, Copy)]
pub struct Cell {
    /// How many barriers had been passed at its last access.
    phase: u32,
    /// By `Access`.
    threads: [u16; 3],
    pub is_read: bool,
    pub is_written: bool,
    /// It has surely been written.
    pub is_set: bool,
    /// The last copy to it.
    pub flight: Option<Flight>,
}

impl Cell {
    const NEW: Cell = Cell {
        phase: 0,
        threads: [NOBODY; 3],
        is_read: false,
        is_written: false,
        is_set: false,
        flight: None,
    };

    /// Tells whether it races with nothing.
    #[inline]
    pub fn access(&mut self, phase: u32, thread: u16, access: Access) -> bool {
        if std::mem::replace(&mut self.phase, phase) != phase {
            self.threads = [NOBODY; 3];
        }
        let is_alone = [Access::Read, Access::Write, Access::Atomic].into_iter().all(|other| {
            let theirs = self.threads[other as usize];
            theirs == NOBODY || theirs == thread || !conflict(access, other)
        });
        let own = &mut self.threads[access as usize];
        *own = if *own == NOBODY || *own == thread { thread } else { MANY };
        *if access == Access::Read { &mut self.is_read } else { &mut self.is_written } = true;
        is_alone
    }
}

pub fn conflict(a: Access, b: Access) -> bool {
    a != b || a == Access::Write
}

/// Numbered from 0. Only those near an access take room.
#[derive(Default)]
pub struct Cells {
    pages: BTreeMap<u64, usize>,
    cells: Vec<Cell>,
    recent: Option<(u64, usize)>,
}

impl Cells {
    #[inline]
    pub fn get(&mut self, number: u64) -> &mut Cell {
        let start = match self.recent {
            Some((page, start)) if page == number / PAGE => start,
            _ => self.find(number / PAGE),
        };
        &mut self.cells[start + (number % PAGE) as usize]
    }

    fn find(&mut self, page: u64) -> usize {
        let start = *self.pages.entry(page).or_insert(self.cells.len());
        self.cells.resize(self.cells.len().max(start + PAGE as usize), Cell::NEW);
        self.recent.insert((page, start)).1
    }

    pub fn count(&self) -> usize {
        self.cells.len()
    }

    /// The runs of those for which `is_wanted` holds, in order.
    pub fn runs(&self, is_wanted: impl Fn(&Cell) -> bool) -> Vec<Range<u64>> {
        let mut runs: Vec<Range<u64>> = Vec::new();
        for (page, &start) in &self.pages {
            let cells = (page * PAGE..).zip(&self.cells[start..][..PAGE as usize]);
            for (number, _) in cells.filter(|(_, cell)| is_wanted(cell)) {
                match runs.last_mut() {
                    Some(run) if run.end == number => run.end += 1,
                    _ => runs.push(number..number + 1),
                }
            }
        }
        runs
    }
}
