//! Dense matrices on the host, and the steps that the factorisations share.

use std::ops::{Index, IndexMut, Range};

use factorisations::Decomposes;

use crate::arrays::{Array, Band};
use crate::device::{Device, zeros};
use crate::errors::Result;
use crate::products::{Factor, Multiplies, products};

/// The columns that are factorised one by one, before a product updates the rest.
const PANEL: usize = 48;

/// `f64` or complex `f64`.
pub trait Element: Multiplies + Decomposes {
    /// Unlike the operator, it squares no part of a complex divisor, which could overflow or vanish.
    fn over(self, divisor: Self) -> Self {
        if !Self::KIND.is_complex() {
            return self / divisor;
        }
        let size = divisor.widened().re.abs().max(divisor.widened().im.abs());
        Self::of((self.widened() / size) / (divisor.widened() / size))
    }
}

impl<N: Multiplies + Decomposes> Element for N {}

pub fn panels(size: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
    (0..size).step_by(PANEL).map(move |start| start..size.min(start + PANEL))
}

/// The Euclidean norm, with no overflow on the way.
pub fn norm<N: Element>(values: &[N]) -> f64 {
    values.iter().map(|value| value.widened()).fold(0.0, |norm, value| {
        if value.im == 0.0 { norm.hypot(value.re) } else { norm.hypot(value.norm()) }
    })
}

/// A power of two to multiply a vector of this length by. Subnormal numbers have too few digits to make a
/// reflection or a rotation orthogonal, and the remainders of a matrix of low rank fall that far.
pub fn magnifier(length: f64) -> f64 {
    if length < 1e-150 { libm::scalbn(1.0, 600) } else { 1.0 }
}

/// `target` less `factor` times `source`.
pub fn subtract_multiple<N: Element>(target: &mut [N], factor: N, source: &[N]) {
    target.iter_mut().zip(source).for_each(|(target, &source)| *target -= factor * source);
}

/// The rows and columns of an array that [`Array::matrix`] made.
pub fn shape(array: &Array) -> [usize; 2] {
    [array.axes[0].0, array.axes[1].0]
}

/// The same, cut down to so many rows and columns.
pub fn corner(array: &Array, [rows, columns]: [usize; 2]) -> Array {
    array.run(0, rows).repeated(columns, array.axes[1].1)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Lower,
    /// Its diagonal is taken for ones.
    UnitLower,
    Upper,
    UnitUpper,
}

impl Part {
    pub fn new(is_upper: bool, is_unit: bool) -> Part {
        [[Part::Lower, Part::UnitLower], [Part::Upper, Part::UnitUpper]][usize::from(is_upper)]
            [usize::from(is_unit)]
    }

    fn is_upper(self) -> bool {
        matches!(self, Part::Upper | Part::UnitUpper)
    }

    fn is_unit(self) -> bool {
        matches!(self, Part::UnitLower | Part::UnitUpper)
    }

    /// The rows of it that are stored, in a column of so many.
    fn rows(self, column: usize, rows: usize) -> Range<usize> {
        self.band().rows(column, rows)
    }

    fn band(self) -> Band {
        Band::triangle(self.is_upper(), self.is_unit())
    }
}

/// In column-major order, with no gaps.
#[derive(Clone)]
pub struct Matrix<N> {
    pub rows: usize,
    pub columns: usize,
    pub values: Vec<N>,
}

impl<N> Index<[usize; 2]> for Matrix<N> {
    type Output = N;
    fn index(&self, [row, column]: [usize; 2]) -> &N {
        &self.values[column * self.rows + row]
    }
}

impl<N> IndexMut<[usize; 2]> for Matrix<N> {
    fn index_mut(&mut self, [row, column]: [usize; 2]) -> &mut N {
        &mut self.values[column * self.rows + row]
    }
}

impl<N: Element> Matrix<N> {
    pub fn zeros([rows, columns]: [usize; 2]) -> Result<Self> {
        Ok(Matrix { rows, columns, values: zeros(rows.saturating_mul(columns))? })
    }

    pub fn identity(shape: [usize; 2]) -> Result<Self> {
        let mut matrix = Self::zeros(shape)?;
        (0..shape[0].min(shape[1])).for_each(|at| matrix[[at, at]] = N::one());
        Ok(matrix)
    }

    pub fn load(device: &Device, array: &Array) -> Result<Self> {
        let [rows, columns] = shape(array);
        Ok(Matrix { rows, columns, values: device.load(array)? })
    }

    pub fn store(&self, device: &Device, array: &Array) -> Result {
        device.store(array, &self.values)
    }

    /// The rest is not read, and is given as zeros.
    pub fn load_part(device: &Device, array: &Array, part: Part) -> Result<Self> {
        let [rows, columns] = shape(array);
        if rows == 0 {
            return Self::zeros([rows, columns]);
        }
        device.will_read(array)?;
        let read: Vec<N> = device.load(array.columns_in(part.band()))?;
        let mut matrix = Self::zeros([rows, columns])?;
        let places = (0..columns).flat_map(|column| part.rows(column, rows).map(move |row| [row, column]));
        places.zip(read).for_each(|(place, value)| matrix[place] = value);
        Ok(matrix)
    }

    pub fn store_part(&self, device: &Device, array: &Array, part: Part) -> Result {
        let values: Vec<N> =
            (0..self.columns).flat_map(|at| &self.column(at)[part.rows(at, self.rows)]).copied().collect();
        device.store(array.columns_in(part.band()), &values)
    }

    /// The lower triangle of a Hermitian matrix, or of its Cholesky factor, from the one that is stored.
    pub fn load_lower(device: &Device, array: &Array, is_upper: bool) -> Result<Self> {
        let stored = Self::load_part(device, array, Part::new(is_upper, false))?;
        Ok(if is_upper { stored.adjoint() } else { stored })
    }

    pub fn store_lower(&self, device: &Device, array: &Array, is_upper: bool) -> Result {
        if is_upper {
            self.adjoint().store_part(device, array, Part::Upper)
        } else {
            self.store_part(device, array, Part::Lower)
        }
    }

    pub fn column(&self, at: usize) -> &[N] {
        &self.values[at * self.rows..][..self.rows]
    }

    pub fn columns_mut(&mut self) -> impl Iterator<Item = &mut [N]> {
        self.values.chunks_exact_mut(self.rows.max(1))
    }

    /// A column, and those after it up to `end`.
    pub fn split(&mut self, at: usize, end: usize) -> (&mut [N], impl Iterator<Item = &mut [N]>) {
        let (column, rest) = self.values[at * self.rows..end * self.rows].split_at_mut(self.rows);
        (column, rest.chunks_exact_mut(self.rows))
    }

    pub fn block(&self, rows: Range<usize>, columns: Range<usize>) -> Self {
        let mut values = Vec::with_capacity(rows.len() * columns.len());
        columns.clone().for_each(|at| values.extend_from_slice(&self.column(at)[rows.clone()]));
        Matrix { rows: rows.len(), columns: columns.len(), values }
    }

    /// Combines a block with the elements that it covers from `[row, column]` on.
    pub fn update(&mut self, [row, column]: [usize; 2], block: &Self, change: impl Fn(&mut N, N)) {
        for (at, target) in self.columns_mut().skip(column).take(block.columns).enumerate() {
            target[row..].iter_mut().zip(block.column(at)).for_each(|(target, &value)| change(target, value));
        }
    }

    pub fn subtract_product(&mut self, corner: [usize; 2], left: &Self, right: &Self) -> Result {
        left.times(right).map(|product| self.update(corner, &product, |target, value| *target -= value))
    }

    pub fn times(&self, right: &Self) -> Result<Self> {
        let [a, b] = [self, right].map(|matrix| Factor { values: &matrix.values, is_transposed: false });
        Ok(Matrix {
            rows: self.rows,
            columns: right.columns,
            values: products([self.rows, right.columns, self.columns], &[(a, b)])?,
        })
    }

    pub fn transposed(&self, conjugates: bool) -> Self {
        let mut values = crate::cublas::transposed(&self.values, self.rows);
        if conjugates {
            values.iter_mut().for_each(|value| *value = value.conjugate());
        }
        Matrix { rows: self.columns, columns: self.rows, values }
    }

    pub fn adjoint(&self) -> Self {
        self.transposed(true)
    }

    /// The Hermitian matrix that has its lower triangle.
    pub fn mirrored(mut self) -> Self {
        for column in 0..self.columns {
            self[[column, column]] = N::real(self[[column, column]].widened().re);
            (0..column).for_each(|row| self[[row, column]] = self[[column, row]].conjugate());
        }
        self
    }

    /// Each column times its factor.
    pub fn scaled(mut self, factors: &[f64]) -> Self {
        self.columns_mut()
            .zip(factors)
            .for_each(|(column, &factor)| column.iter_mut().for_each(|value| *value *= N::real(factor)));
        self
    }

    /// The first zero on the diagonal, counted from 1, or else 0. That is LAPACK's `info`.
    pub fn first_zero_pivot(&self) -> usize {
        (0..self.rows.min(self.columns)).position(|at| self[[at, at]].is_zero()).map_or(0, |at| at + 1)
    }

    /// Divides `b` from the left by a triangle of this square matrix.
    pub fn solve(&self, part: Part, b: &mut Self) -> Result {
        let is_upper = part.is_upper();
        let mut order: Vec<_> = panels(self.rows).collect();
        if is_upper {
            order.reverse();
        }
        for panel in order {
            for x in b.columns_mut() {
                for at in panel
                    .clone()
                    .map(|step| if is_upper { panel.end - 1 - (step - panel.start) } else { step })
                {
                    let known = if part.is_unit() { x[at] } else { x[at].over(self[[at, at]]) };
                    let rest = if is_upper { panel.start..at } else { at + 1..panel.end };
                    x[at] = known;
                    subtract_multiple(&mut x[rest.clone()], known, &self.column(at)[rest]);
                }
            }
            let rest = if is_upper { 0..panel.start } else { panel.end..self.rows };
            b.subtract_product(
                [rest.start, 0],
                &self.block(rest, panel.clone()),
                &b.block(panel, 0..b.columns),
            )?;
        }
        Ok(())
    }

    /// Scales it by a power of two, so that no square overflows or vanishes. It gives that power's reciprocal, or
    /// `None` if an element is not finite.
    pub fn normalise(&mut self) -> Option<f64> {
        let parts = self.values.iter().flat_map(|value| [value.widened().re, value.widened().im]);
        let largest = parts
            .map(f64::abs)
            .try_fold(0.0, |largest: f64, part| part.is_finite().then(|| largest.max(part)))?;
        let exponent = if largest == 0.0 { 0 } else { libm::ilogb(largest).clamp(-1000, 1000) };
        self.values.iter_mut().for_each(|value| *value *= N::real(libm::scalbn(1.0, -exponent)));
        Some(libm::scalbn(1.0, exponent))
    }
}
