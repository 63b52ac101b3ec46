//! Matrices of which only a band or a triangle is stored. The rest is neither read nor written.

use std::ffi::CStr;
use std::ops::Range;

use super::operands::{Operation, is_second};
use crate::arrays::{Array, Band};
use crate::device::Device;
use crate::errors::{Result, count, require};
use crate::ffi::Pointer;
use crate::numbers::{DataType, Number};

#[derive(Clone, Copy)]
pub enum Layout {
    /// With its leading dimension.
    Full(i64),
    /// With its count of diagonals beside the main one, and its leading dimension. Each diagonal is a row.
    Band(i64, i64),
    /// A triangle's columns, end to end.
    Packed,
}

#[derive(Clone)]
pub struct Stored {
    /// Its first element.
    pub start: Array,
    pub shape: [usize; 2],
    layout: Layout,
    /// How many diagonals there are below the main one, and above it.
    band: [usize; 2],
    /// Whether the main diagonal is taken to hold ones.
    has_unit_diagonal: bool,
    is_upper: bool,
}

impl Stored {
    fn new(start: Array, shape: [usize; 2], layout: Layout, band: [usize; 2]) -> Result<Stored> {
        let (leading, least) = match layout {
            Layout::Full(leading) => (leading, shape[0].max(1)),
            Layout::Band(_, leading) => (leading, band[0].saturating_add(band[1]).saturating_add(1)),
            Layout::Packed => (0, 0),
        };
        let fault = format!("the leading dimension of {} is less than {least}", start.name.to_string_lossy());
        require(usize::try_from(leading).is_ok_and(|leading| leading >= least), &fault)?;
        Ok(Stored { start, shape, layout, band, has_unit_diagonal: false, is_upper: false })
    }

    pub fn general(at: Pointer, kind: DataType, [m, n]: [i64; 2], leading: i64) -> Result<Stored> {
        let shape = [count("m", m)?, count("n", n)?];
        Stored::new(Array::new(c"A", at, kind), shape, Layout::Full(leading), shape)
    }

    pub fn band(at: Pointer, kind: DataType, [m, n, kl, ku]: [i64; 4], leading: i64) -> Result<Stored> {
        let (shape, band) = ([count("m", m)?, count("n", n)?], [count("kl", kl)?, count("ku", ku)?]);
        Stored::new(Array::new(c"A", at, kind), shape, Layout::Band(0, leading), band)
    }

    pub fn triangle(
        name: &'static CStr,
        at: Pointer,
        kind: DataType,
        uplo: u32,
        n: i64,
        layout: Layout,
    ) -> Result<Stored> {
        let (is_upper, n) = (is_second("uplo", uplo)?, count("n", n)?);
        let reach = if let Layout::Band(k, _) = layout { count("k", k)? } else { n };
        let band = if is_upper { [0, reach] } else { [reach, 0] };
        Ok(Stored { is_upper, ..Stored::new(Array::new(name, at, kind), [n; 2], layout, band)? })
    }

    /// `diag` is a `cublasDiagType_t`.
    pub fn with_diagonal(self, diag: u32) -> Result<Stored> {
        Ok(Stored { has_unit_diagonal: is_second("diag", diag)?, ..self })
    }

    pub fn at(&self, address: Pointer) -> Stored {
        Stored { start: Array { address, ..self.start.clone() }, ..*self }
    }

    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Those that are stored.
    fn rows(&self, column: usize) -> Range<usize> {
        let unit_upper = self.has_unit_diagonal.then_some(self.is_upper);
        Band { reach: self.band, unit_upper }.rows(column, self.shape[0])
    }

    fn column(&self, column: usize) -> Array {
        let (rows, [row, j, n]) =
            (self.rows(column), [self.rows(column).start, column, self.shape[1]].map(|it| it as u128));
        let offset = match self.layout {
            Layout::Full(leading) => j * leading as u128 + row,
            Layout::Band(_, leading) => (j * leading as u128 + row + self.band[1] as u128).saturating_sub(j),
            Layout::Packed if self.is_upper => j * (j + 1) / 2 + row,
            Layout::Packed => j * (2 * n - j - 1) / 2 + row,
        };
        // So far on, it is outside every allocation, and doesn't wrap around into one.
        self.start.run(offset.min(1 << 48) as usize, rows.len())
    }

    /// The stored parts, column by column. Their span is checked first, which bounds their count.
    pub fn arrays(&self, device: &Device, writes: bool) -> Result<Vec<Array>> {
        if let (Layout::Full(leading), true) = (self.layout, self.band == self.shape) {
            return Ok(vec![self.start.run(0, self.shape[0]).repeated(self.shape[1], leading as usize)]);
        }
        let columns = self.shape[1].min(self.shape[0].saturating_add(self.band[1]));
        if let Some(last) = (0..columns).rev().map(|at| self.column(at)).find(|it| it.len() > 0) {
            let before = last.address.0.wrapping_sub(self.start.address.0) as usize / last.kind.size();
            let span = self.start.run(0, before.saturating_add(last.len()));
            if writes { device.will_write(span)? } else { device.will_read(span)? }
        } else {
            return Ok(Vec::new());
        }
        Ok((0..columns).map(|at| self.column(at)).collect())
    }

    /// The row and the column of each stored element, in order.
    pub fn places(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.shape[1]).flat_map(|column| self.rows(column).map(move |row| (row, column)))
    }

    pub fn load<N: Number>(&self, device: &Device) -> Result<Vec<N>> {
        device.load(self.arrays(device, false)?)
    }

    /// Each element of the symmetric or Hermitian matrix whose triangle this is, with its row and column.
    pub fn mirrored<N: Number>(
        &self,
        values: &[N],
        is_hermitian: bool,
        mut each: impl FnMut(usize, usize, N),
    ) {
        for ((row, column), &value) in self.places().zip(values) {
            if row == column {
                each(row, row, if is_hermitian { N::real(value.widened().re) } else { value });
            } else {
                each(row, column, value);
                each(column, row, if is_hermitian { value.conjugate() } else { value });
            }
        }
    }
}

/// An operation on a triangular matrix that has been read.
pub struct Triangular<N> {
    diagonal: Vec<N>,
    /// For each column, the first row of its other elements, and where they are in `values`.
    columns: Vec<(usize, Range<usize>)>,
    values: Vec<N>,
    is_upper: bool,
    transposes: bool,
}

impl<N: Number> Triangular<N> {
    pub fn load(device: &Device, stored: &Stored, operation: Operation) -> Result<Triangular<N>> {
        let values = Operation { transposes: false, ..operation }.on_matrix(stored.load::<N>(device)?, 0);
        let (mut diagonal, mut columns, mut start) = (Vec::new(), Vec::new(), 0);
        for rows in (0..stored.shape[1]).map(|column| stored.rows(column)) {
            let end = start + rows.len();
            let (own, first, others) = match (stored.has_unit_diagonal, stored.is_upper) {
                (true, _) => (N::one(), rows.start, start..end),
                (false, true) => (values[end - 1], rows.start, start..end - 1),
                (false, false) => (values[start], rows.start + 1, start + 1..end),
            };
            diagonal.push(own);
            columns.push((first, others));
            start = end;
        }
        Ok(Triangular {
            diagonal,
            columns,
            values,
            is_upper: stored.is_upper,
            transposes: operation.transposes,
        })
    }

    pub fn work(&self) -> usize {
        self.values.len()
    }

    /// Replaces `x` with the matrix times it, or if it `solves` with the inverse times it.
    pub fn apply(&self, x: &mut [N], solves: bool) {
        let ascends = self.is_upper ^ self.transposes ^ solves;
        for at in (0..x.len()).map({
            let n = x.len();
            move |step| if ascends { step } else { n - 1 - step }
        }) {
            let (own, (first, others)) = (self.diagonal[at], self.columns[at].clone());
            let (others, old) = (&self.values[others], x[at]);
            let beside = &mut x[first..][..others.len()];
            x[at] = if self.transposes {
                let sum = others.iter().zip(&*beside).fold(N::zero(), |sum, (a, x)| sum + *a * *x);
                if solves { (old - sum) / own } else { old * own + sum }
            } else {
                let (new, factor) = if solves { (old / own, -(old / own)) } else { (old * own, old) };
                beside.iter_mut().zip(others).for_each(|(x, a)| *x += *a * factor);
                new
            };
        }
    }
}
