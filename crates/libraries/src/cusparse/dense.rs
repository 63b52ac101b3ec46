//! Dense matrices and their descriptors. A vector is a matrix of one column.

use std::ffi::CStr;
use std::ops::Range;

use super::CUSPARSE;
use super::context::{Operation, destroy};
use super::selection::runs;
use crate::arrays::Array;
use crate::call::api;
use crate::device::{Device, zeros};
use crate::errors::{Result, count, require};
use crate::ffi::{Handle, Out, Pointer};
use crate::handles::Handles;
use crate::numbers::{DataType, Number};

// `cusparseOrder_t`
const BY_COLUMNS: u32 = 1;
const BY_ROWS: u32 = 2;

pub fn is_by_rows(order: u32) -> Result<bool> {
    require(matches!(order, BY_COLUMNS | BY_ROWS), "order is no cusparseOrder_t").map(|()| order == BY_ROWS)
}

/// On the host its values are in row-major order.
#[derive(Clone)]
pub struct Dense {
    pub first: Array,
    pub rows: usize,
    pub columns: usize,
    leading: usize,
    is_by_rows: bool,
    is_conjugated: bool,
    pub batches: usize,
    pub batch_stride: i64,
}

static VECTORS: Handles<Dense> = Handles::new();
static MATRICES: Handles<Dense> = Handles::new();

impl Dense {
    pub fn new(
        first: Array,
        [rows, columns]: [usize; 2],
        leading: impl Into<i64>,
        is_by_rows: bool,
    ) -> Result<Dense> {
        let (leading, least) =
            (count("a leading dimension", leading)?, if is_by_rows { columns } else { rows });
        require(leading >= least, &format!("a leading dimension is less than {least}"))?;
        Ok(Dense {
            first,
            rows,
            columns,
            leading,
            is_by_rows,
            is_conjugated: false,
            batches: 1,
            batch_stride: 0,
        })
    }

    pub fn column(first: Array, rows: usize) -> Dense {
        Dense {
            first,
            rows,
            columns: 1,
            leading: 1,
            is_by_rows: true,
            is_conjugated: false,
            batches: 1,
            batch_stride: 0,
        }
    }

    fn named(mut self, name: &'static CStr) -> Dense {
        self.first.name = name;
        self
    }

    pub fn vector(name: &'static CStr, descriptor: Handle) -> Result<Dense> {
        Ok(VECTORS.get(descriptor)?.named(name))
    }

    pub fn matrix(name: &'static CStr, descriptor: Handle) -> Result<Dense> {
        Ok(MATRICES.get(descriptor)?.named(name))
    }

    pub fn kind(&self) -> DataType {
        self.first.kind
    }

    pub fn transposed(self) -> Dense {
        Dense { rows: self.columns, columns: self.rows, is_by_rows: !self.is_by_rows, ..self }
    }

    pub fn after(self, operation: u32) -> Result<Dense> {
        let Operation { transposes, conjugates } = Operation::of(operation)?;
        Ok(Dense { is_conjugated: conjugates, ..if transposes { self.transposed() } else { self } })
    }

    /// One that is no batch serves for each.
    pub fn batch(&self, index: usize) -> Dense {
        let shift = if self.batches > 1 { self.batch_stride.wrapping_mul(index as i64) } else { 0 };
        Dense { first: self.first.shifted(shift), ..self.clone() }
    }

    /// So many rows, which need not be among its own.
    fn band(&self, start: i64, count: usize) -> Array {
        if self.is_by_rows {
            self.first
                .shifted(start.wrapping_mul(self.leading as i64))
                .run(0, self.columns)
                .repeated(count, self.leading)
        } else {
            self.first.shifted(start).run(0, count).repeated(self.columns, self.leading)
        }
    }

    pub fn row(&self, index: i64) -> Array {
        self.band(index, 1)
    }

    pub fn whole(&self) -> Array {
        self.band(0, self.rows)
    }

    /// An element's place among those of `whole`.
    pub fn packed(&self, row: usize, column: usize) -> usize {
        if self.is_by_rows { row * self.columns + column } else { column * self.rows + row }
    }

    /// An element's distance from the first, in memory.
    pub fn offset(&self, row: usize, column: usize) -> usize {
        if self.is_by_rows { row * self.leading + column } else { column * self.leading + row }
    }

    /// Each element's place on the host, in the order of those of the band.
    fn places(&self, rows: Range<usize>) -> impl Iterator<Item = usize> + use<> {
        let (first, width) = (rows.start * self.columns, self.columns);
        let (outer, inner, step) =
            if self.is_by_rows { (1, rows.len() * width, 1) } else { (width, rows.len(), width) };
        (0..outer).flat_map(move |column| (0..inner).map(move |at| first + column + at * step))
    }

    fn load_runs<N: Number>(&self, device: &Device, runs: Vec<Range<usize>>) -> Result<Vec<N>> {
        let read: Vec<N> =
            device.load(runs.iter().map(|run| self.band(run.start as i64, run.len())).collect::<Vec<_>>())?;
        let mut values: Vec<N> = zeros(self.whole().len())?;
        let places = runs.into_iter().flat_map(|run| self.places(run));
        places
            .zip(read)
            .for_each(|(at, value)| values[at] = if self.is_conjugated { value.conjugate() } else { value });
        Ok(values)
    }

    pub fn load<N: Number>(&self, device: &Device) -> Result<Vec<N>> {
        self.load_runs(device, std::iter::once(0..self.rows).filter(|_| self.whole().len() > 0).collect())
    }

    /// The other rows are not read, and are given as zeros.
    pub fn load_rows<N: Number>(&self, device: &Device, rows: impl Iterator<Item = usize>) -> Result<Vec<N>> {
        device.will_read(self.whole())?;
        if self.whole().len() == 0 { Ok(Vec::new()) } else { self.load_runs(device, runs(self.rows, rows)?) }
    }

    /// Its values times `beta`. They are not read if that is zero.
    pub fn load_scaled<N: Number>(&self, device: &Device, beta: N) -> Result<Vec<N>> {
        if beta.is_zero() {
            return device.will_write(self.whole()).and_then(|()| zeros(self.whole().len()));
        }
        Ok(self
            .load(device)?
            .into_iter()
            .map(|value: N| if beta.is_one() { value } else { beta * value })
            .collect())
    }

    pub fn store<N: Number>(&self, device: &Device, values: &[N]) -> Result {
        if self.is_by_rows || values.is_empty() {
            return device.store(self.whole(), values);
        }
        device.store(self.whole(), &self.places(0..self.rows).map(|at| values[at]).collect::<Vec<_>>())
    }
}

api! { CUSPARSE:
    fn cusparseCreateDnVec | cusparseCreateConstDnVec(
        _, descriptor: Out<Handle>, size: i64, values: Pointer, value_type: u32,
    ) {
        VECTORS.create(
            descriptor,
            Dense::column(Array::new(c"", values, DataType::of(value_type)?), count("size", size)?),
        )
    }

    fn cusparseDestroyDnVec(_, descriptor: Handle) {
        destroy(&VECTORS, descriptor)
    }

    fn cusparseDnVecGet | cusparseConstDnVecGet(
        _, descriptor: Handle, size: Out<usize>, values: Out<Pointer>, value_type: Out<u32>,
    ) {
        let vector = VECTORS.get(descriptor)?;
        size.set(vector.rows).and(values.set(vector.first.address)).and(value_type.set(vector.kind().code()))
    }

    fn cusparseDnVecGetValues | cusparseConstDnVecGetValues(_, descriptor: Handle, values: Out<Pointer>) {
        values.set(VECTORS.get(descriptor)?.first.address)
    }

    fn cusparseDnVecSetValues(_, descriptor: Handle, values: Pointer) {
        VECTORS.with(descriptor, |vector| vector.first.address = values)
    }

    fn cusparseCreateDnMat | cusparseCreateConstDnMat(
        _, descriptor: Out<Handle>, rows: i64, cols: i64, ld: i64, values: Pointer, value_type: u32,
        order: u32,
    ) {
        let (first, shape) = (
            Array::new(c"", values, DataType::of(value_type)?),
            [count("rows", rows)?, count("cols", cols)?],
        );
        MATRICES.create(descriptor, Dense::new(first, shape, ld, is_by_rows(order)?)?)
    }

    fn cusparseDestroyDnMat(_, descriptor: Handle) {
        destroy(&MATRICES, descriptor)
    }

    fn cusparseDnMatGet | cusparseConstDnMatGet(
        _, descriptor: Handle, rows: Out<usize>, cols: Out<usize>, ld: Out<usize>, values: Out<Pointer>,
        value_type: Out<u32>, order: Out<u32>,
    ) {
        let matrix = MATRICES.get(descriptor)?;
        rows.set(matrix.rows).and(cols.set(matrix.columns)).and(ld.set(matrix.leading))?;
        values.set(matrix.first.address).and(value_type.set(matrix.kind().code()))?;
        order.set(if matrix.is_by_rows { BY_ROWS } else { BY_COLUMNS })
    }

    fn cusparseDnMatGetValues | cusparseConstDnMatGetValues(_, descriptor: Handle, values: Out<Pointer>) {
        values.set(MATRICES.get(descriptor)?.first.address)
    }

    fn cusparseDnMatSetValues(_, descriptor: Handle, values: Pointer) {
        MATRICES.with(descriptor, |matrix| matrix.first.address = values)
    }

    fn cusparseDnMatSetStridedBatch(_, descriptor: Handle, batches: i32, stride: i64) {
        require(batches > 0 && stride >= 0, "the count is not positive, or the stride is negative")?;
        MATRICES.with(descriptor, |matrix| (matrix.batches, matrix.batch_stride) = (batches as usize, stride))
    }

    fn cusparseDnMatGetStridedBatch(_, descriptor: Handle, batches: Out<i32>, stride: Out<i64>) {
        let matrix = MATRICES.get(descriptor)?;
        batches.set(matrix.batches as i32).and(stride.set(matrix.batch_stride))
    }
}
