//! A warp's stack. Registers and local memory alike are rows: one word of each of the 32 lanes.

use std::marker::PhantomData;

use crate::LaneMask;
use crate::geometry::LANES;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(C, align(64))]
pub struct Row(pub [u32; LANES]);

impl Row {
    pub const ZERO: Row = Row([0; LANES]);

    #[inline(always)]
    pub fn splat(word: u32) -> Row {
        Row([word; LANES])
    }

    #[inline(always)]
    pub fn from_fn(mut word: impl FnMut(usize) -> u32) -> Row {
        let mut row = Row::ZERO;
        for lane in 0..LANES {
            row.0[lane] = word(lane);
        }
        row
    }

    /// Takes the active lanes of `value`.
    #[inline(always)]
    pub fn update(&mut self, value: &Row, active: &Active) {
        if active.alone {
            *self = *value;
        } else {
            for lane in 0..LANES {
                self.0[lane] ^= (self.0[lane] ^ value.0[lane]) & active.row.0[lane];
            }
        }
    }
}

/// A row of a frame, as its byte offset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
pub struct RowId(u32);

impl RowId {
    #[inline]
    pub fn new(index: u32) -> RowId {
        RowId(index * size_of::<Row>() as u32)
    }

    #[inline(always)]
    pub fn index(self) -> u32 {
        self.0 / size_of::<Row>() as u32
    }
}

/// A step's rows. The unused ones are row 0, which every frame has.
#[derive(Debug, Clone, Copy, Default)]
pub struct Operands {
    pub outs: [RowId; 4],
    pub ins: [RowId; 6],
}

/// The lanes that are running.
#[derive(Debug, Clone)]
pub struct Active {
    /// All ones in the active lanes.
    pub row: Row,
    pub lanes: LaneMask,
    /// No other lane is alive, so a result may overwrite a whole row.
    pub alone: bool,
}

impl Active {
    pub const ALL: Active = Active { row: Row([u32::MAX; LANES]), lanes: LaneMask::ALL, alone: true };

    #[inline(always)]
    pub fn new(lanes: LaneMask, alone: bool) -> Active {
        Active { row: Row::from_fn(|lane| if lanes.0 & 1 << lane != 0 { u32::MAX } else { 0 }), lanes, alone }
    }
}

#[derive(Debug, Default, Clone)]
pub struct Stack {
    rows: Vec<Row>,
    /// The size of the kernel's largest frame. This many rows are kept beyond the start of every frame.
    frame_rows: usize,
}

impl Stack {
    /// # Safety
    /// Each `RowId` that is used with this stack's frames must be below `frame_rows`.
    pub unsafe fn new(frame_rows: u32) -> Stack {
        let frame_rows = frame_rows.max(1) as usize;
        Stack { rows: vec![Row::ZERO; frame_rows], frame_rows }
    }

    /// Makes room for a frame that starts at `base`.
    #[inline]
    pub fn reserve(&mut self, base: u32) {
        let needed = base as usize + self.frame_rows;
        if needed > self.rows.len() {
            self.rows.resize(needed, Row::ZERO);
        }
    }

    #[inline(always)]
    pub fn frame(&mut self, base: u32) -> Frame<'_> {
        let rows = &mut self.rows[base as usize..][..self.frame_rows];
        Frame { start: rows.as_mut_ptr(), rows: PhantomData }
    }

    #[inline(always)]
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    #[inline(always)]
    pub fn rows_mut(&mut self) -> &mut [Row] {
        &mut self.rows
    }

    #[inline(always)]
    pub fn get(&self, base: u32, row: RowId) -> &Row {
        &self.rows[(base + row.index()) as usize]
    }
}

/// One call's rows, reached without a bounds check for each operand.
pub struct Frame<'a> {
    start: *mut Row,
    rows: PhantomData<&'a mut [Row]>,
}

impl Frame<'_> {
    /// # Safety
    /// Each `RowId` that is used with the frame must be one of these rows.
    pub unsafe fn over(rows: &mut [Row]) -> Frame<'_> {
        Frame { start: rows.as_mut_ptr(), rows: PhantomData }
    }

    #[inline(always)]
    pub fn reborrow(&mut self) -> Frame<'_> {
        Frame { start: self.start, rows: PhantomData }
    }

    #[inline(always)]
    pub fn get(&self, row: RowId) -> &Row {
        // SAFETY: the frame has `frame_rows` rows, and `Stack::new`'s caller keeps each id below that.
        unsafe { &*self.start.byte_add(row.0 as usize) }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, row: RowId) -> &mut Row {
        // SAFETY: as in `get`.
        unsafe { &mut *self.start.byte_add(row.0 as usize) }
    }

    #[inline(always)]
    pub fn set(&mut self, row: RowId, value: &Row, active: &Active) {
        self.get_mut(row).update(value, active);
    }
}
