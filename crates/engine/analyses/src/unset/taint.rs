//! Which bits of a warp's stack, its registers too, hold unset values.

use ir::LaneMask;
use ir::code::FunctionCode;
use ir::simd::Row;

/// One word's unset bits, and the number of their source: 0 until something reads them.
#[derive(Debug, Clone, Copy, Default)]
pub struct Mark {
    pub bits: u32,
    pub source: u32,
}

#[derive(Clone, Copy, Default)]
struct Summary {
    lanes: LaneMask,
    /// Those of the lanes that nothing has written or read, and so have no details.
    fresh: LaneMask,
}

/// Rows count from the bottom of the stack. It is empty until something is unset.
#[derive(Clone, Default)]
pub struct Taint {
    rows: Vec<Summary>,
    details: Vec<[Row; 2]>,
    /// Only local variables have had unset bits, and the code has probes wherever it names one.
    is_confined: bool,
}

impl Taint {
    pub fn clear(&mut self) {
        self.rows.clear();
        self.is_confined = true;
    }

    /// Whether any step may meet unset bits.
    #[inline]
    pub fn needs_steps(&self) -> bool {
        self.is_in_use() && !self.is_confined
    }

    /// Unset bits are about to leave the local variables.
    pub fn escape(&mut self) {
        self.is_confined = false;
    }

    #[inline]
    pub fn is_in_use(&self) -> bool {
        !self.rows.is_empty()
    }

    #[inline]
    pub fn lanes(&self, row: u32) -> LaneMask {
        self.rows.get(row as usize).map_or(LaneMask::NONE, |summary| summary.lanes)
    }

    #[inline]
    pub fn get(&self, row: u32, lane: usize) -> Mark {
        match self.rows.get(row as usize) {
            Some(summary) if summary.fresh.contains(lane) => Mark { bits: u32::MAX, source: 0 },
            Some(summary) if summary.lanes.contains(lane) => {
                let [bits, sources] = &self.details[row as usize];
                Mark { bits: bits.0[lane], source: sources.0[lane] }
            }
            _ => Mark::default(),
        }
    }

    #[inline]
    pub fn define(&mut self, row: u32, lanes: LaneMask) {
        if let Some(summary) = self.rows.get_mut(row as usize) {
            summary.lanes &= !lanes;
            summary.fresh &= !lanes;
        }
    }

    fn summary(&mut self, row: u32) -> &mut Summary {
        if self.rows.len() <= row as usize {
            self.rows.resize(row as usize + 1, Summary::default());
        }
        &mut self.rows[row as usize]
    }

    #[inline]
    pub fn set(&mut self, row: u32, lane: usize, mark: Mark) {
        self.is_confined &= mark.bits == 0;
        self.set_local(row, lane, mark);
    }

    /// The same for a row that a store has reached by its address.
    #[inline]
    pub fn set_local(&mut self, row: u32, lane: usize, mark: Mark) {
        self.define(row, LaneMask::only(lane));
        if mark.bits != 0 {
            self.summary(row).lanes |= LaneMask::only(lane);
            if self.details.len() <= row as usize {
                self.details.resize(row as usize + 1, [Row::ZERO; 2]);
            }
            let [bits, sources] = &mut self.details[row as usize];
            (bits.0[lane], sources.0[lane]) = (mark.bits, mark.source);
        }
    }

    pub fn refresh(&mut self, rows: std::ops::Range<u32>, lanes: LaneMask) {
        for row in rows.rev() {
            let summary = self.summary(row);
            summary.lanes |= lanes;
            summary.fresh |= lanes;
        }
    }

    /// A new frame's local variables are unset. Optimisers read unset registers on purpose, so
    /// those count only in code that was built for debugging.
    pub fn enter(&mut self, function: &FunctionCode, base: u32, lanes: LaneMask) {
        (base..(base + function.rows).min(self.rows.len() as u32)).for_each(|row| self.define(row, lanes));
        function
            .local_words
            .iter()
            .for_each(|words| self.refresh(base + words.start..base + words.end, lanes));
        for row in function.unset.iter().filter(|_| function.attributes.for_debugging) {
            self.escape();
            self.refresh(base + row.index()..base + row.index() + 1, lanes);
        }
    }
}
