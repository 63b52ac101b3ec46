//! Incomplete LU and Cholesky factorisations with no fill: ILU(0) and IC(0).

use std::sync::{Arc, Mutex};

use super::CUSPARSE;
use super::context::{Properties, Sparse, WORKSPACE, destroy, workspace, workspace_size};
use super::matrix::{Entry, Matrix};
use crate::arrays::Scalar;
use crate::call::{Call, api};
use crate::device::Device;
use crate::errors::{Error, Result, require};
use crate::ffi::{Handle, In, Out, Pointer};
use crate::handles::{Handles, locked};
use crate::numbers::{DataType, Number, in_double};

const ZERO_PIVOT: u32 = 9;

#[derive(Clone, Default)]
struct Info {
    is_analysed: bool,
    /// The first row whose pivot is absent or zero, in the matrix's base.
    zero_pivot: Arc<Mutex<Option<usize>>>,
    /// A pivot no larger than the first is replaced by the second.
    boost: Option<[Scalar; 2]>,
}

static INFOS: Handles<Info> = Handles::new();

/// Each row's entries, in the order of their columns.
struct Pattern(Vec<Vec<Entry>>);

impl Pattern {
    fn read(device: &Device, matrix: &Matrix, is_lower_only: bool) -> Result<Pattern> {
        // A column picks the row to eliminate with.
        let entries = matrix
            .entries(device, &|_, column| device.will_read(matrix.parts[0].shifted(column).run(0, 2)))?;
        let mut rows = vec![Vec::new(); matrix.rows()];
        entries
            .into_iter()
            .filter(|it| !is_lower_only || it.column <= it.row)
            .for_each(|it| rows[it.row].push(it));
        require(
            rows.iter().all(|row| row.is_sorted_by_key(|it| it.column)),
            "a row's column indices are not sorted",
        )?;
        Ok(Pattern(rows))
    }

    fn find(&self, row: usize, column: usize) -> Option<usize> {
        self.0[row]
            .binary_search_by_key(&column, |entry| entry.column)
            .ok()
            .map(|index| self.0[row][index].at)
    }

    fn eliminate<N: Number>(&self, values: &mut [N], boost: Option<(f64, N)>) {
        for (i, row) in self.0.iter().enumerate() {
            for entry in row.iter().take_while(|entry| entry.column < i) {
                let Some(pivot) = self.find(entry.column, entry.column) else { continue };
                let factor = values[entry.at] / values[pivot];
                values[entry.at] = factor;
                for upper in self.0[entry.column].iter().filter(|upper| upper.column > entry.column) {
                    if let Some(at) = self.find(i, upper.column) {
                        let term = factor * values[upper.at];
                        values[at] -= term;
                    }
                }
            }
            if let (Some(at), Some((tolerance, boost))) = (self.find(i, i), boost)
                && values[at].widened().norm() <= tolerance
            {
                values[at] = boost;
            }
        }
    }

    fn take_root<N: Number>(&self, values: &mut [N]) {
        for entry in self.0.iter().flatten() {
            let earlier = self.0[entry.column].iter().take_while(|other| other.column < entry.column);
            let terms = earlier.filter_map(|other| {
                Some(values[self.find(entry.row, other.column)?] * values[other.at].conjugate())
            });
            let rest = terms.fold(values[entry.at], |rest, term| rest - term);
            values[entry.at] = match self.find(entry.column, entry.column) {
                Some(pivot) if pivot == entry.at => N::real(rest.widened().re.sqrt()),
                Some(pivot) => rest / values[pivot],
                None => rest,
            };
        }
    }
}

fn factorise<N: Number>(device: &Device, matrix: &Matrix, info: &Info, is_cholesky: bool) -> Result {
    let pattern = Pattern::read(device, matrix, is_cholesky)?;
    let used = matrix.select(device, &pattern.0.concat())?;
    let mut values: Vec<N> = used.load(device)?;
    match &info.boost {
        _ if is_cholesky => pattern.take_root(&mut values),
        Some([tolerance, boost]) => {
            pattern.eliminate(&mut values, Some((device.scalar(tolerance)?, device.scalar(boost)?)))
        }
        None => pattern.eliminate(&mut values, None),
    }
    let is_bad = |at: usize| values[at].is_zero() || is_cholesky && values[at].widened().is_nan();
    let row = (0..matrix.rows()).find(|&row| pattern.find(row, row).is_none_or(is_bad));
    *locked(&info.zero_pivot) = row.map(|row| row + matrix.base as usize);
    used.store(device, &values)
}

fn square(call: Call, m: i32, nnz: i32, descriptor: Handle, parts: [Pointer; 3]) -> Result<Matrix> {
    Matrix::csr(call.kind(), [m, m, nnz], parts, Properties::general(descriptor)?.base)
}

api! { CUSPARSE:
    fn cusparseCreateCsrilu02Info | cusparseCreateCsric02Info(_, info: Out<Handle>) {
        INFOS.create(info, Info::default())
    }

    fn cusparseDestroyCsrilu02Info | cusparseDestroyCsric02Info(_, info: Handle) {
        destroy(&INFOS, info)
    }

    fn cusparseScsrilu02_numericBoost | cusparseDcsrilu02_numericBoost | cusparseCcsrilu02_numericBoost
        | cusparseZcsrilu02_numericBoost(
        call, handle: Handle, info: Handle, enable: i32, tol: In<u8>, value: In<u8>,
    ) {
        let sparse = Sparse::of(handle)?;
        let given = || {
            Ok([sparse.scalar(c"tol", tol, DataType::F64)?, sparse.scalar(c"boost_val", value, call.kind())?])
        };
        let boost = (enable != 0).then(given).transpose()?;
        INFOS.with(info, |info| info.boost = boost)
    }

    fn cusparseScsrilu02_bufferSize | cusparseDcsrilu02_bufferSize | cusparseCcsrilu02_bufferSize
        | cusparseZcsrilu02_bufferSize | cusparseScsric02_bufferSize | cusparseDcsric02_bufferSize
        | cusparseCcsric02_bufferSize | cusparseZcsric02_bufferSize(
        call, handle: Handle, m: i32, nnz: i32, descriptor: Handle, values: Pointer, offsets: Pointer,
        indices: Pointer, _info: Handle, size: Out<i32>,
    ) {
        Sparse::of(handle)
            .and(square(call, m, nnz, descriptor, [values, offsets, indices]))
            .and_then(|_| size.set(WORKSPACE as i32))
    }

    fn cusparseScsrilu02_bufferSizeExt | cusparseDcsrilu02_bufferSizeExt | cusparseCcsrilu02_bufferSizeExt
        | cusparseZcsrilu02_bufferSizeExt | cusparseScsric02_bufferSizeExt | cusparseDcsric02_bufferSizeExt
        | cusparseCcsric02_bufferSizeExt | cusparseZcsric02_bufferSizeExt(
        call, handle: Handle, m: i32, nnz: i32, descriptor: Handle, values: Pointer, offsets: Pointer,
        indices: Pointer, _info: Handle, size: Out<usize>,
    ) {
        square(call, m, nnz, descriptor, [values, offsets, indices])
            .and_then(|_| workspace_size(handle, size))
    }

    fn cusparseScsrilu02_analysis | cusparseDcsrilu02_analysis | cusparseCcsrilu02_analysis
        | cusparseZcsrilu02_analysis | cusparseScsric02_analysis | cusparseDcsric02_analysis
        | cusparseCcsric02_analysis | cusparseZcsric02_analysis(
        call, handle: Handle, m: i32, nnz: i32, descriptor: Handle, values: Pointer, offsets: Pointer,
        indices: Pointer, info: Handle, _policy: u32, buffer: Pointer,
    ) {
        let (matrix, zero_pivot) =
            (square(call, m, nnz, descriptor, [values, offsets, indices])?, INFOS.get(info)?.zero_pivot);
        Sparse::of(handle)?.enqueue(call, workspace(buffer), move |device| {
            let pattern = Pattern::read(device, &matrix, call.name().contains("csric"))?;
            *locked(&zero_pivot) = (0..matrix.rows())
                .find(|&row| pattern.find(row, row).is_none())
                .map(|row| row + matrix.base as usize);
            Ok(())
        })?;
        INFOS.with(info, |info| info.is_analysed = true)
    }

    fn cusparseScsrilu02 | cusparseDcsrilu02 | cusparseCcsrilu02 | cusparseZcsrilu02 | cusparseScsric02
        | cusparseDcsric02 | cusparseCcsric02 | cusparseZcsric02(
        call, handle: Handle, m: i32, nnz: i32, descriptor: Handle, values: Pointer, offsets: Pointer,
        indices: Pointer, info: Handle, _policy: u32, buffer: Pointer,
    ) {
        let (matrix, info) =
            (square(call, m, nnz, descriptor, [values, offsets, indices])?, INFOS.get(info)?);
        require(info.is_analysed, "info has had no analysis")?;
        Sparse::of(handle)?.enqueue(call, workspace(buffer), move |device| {
            in_double!(call.kind(), N => factorise::<N>(device, &matrix, &info, call.name().contains("csric")))
        })
    }

    fn cusparseXcsrilu02_zeroPivot | cusparseXcsric02_zeroPivot(
        call, handle: Handle, info: Handle, position: Out<u8>,
    ) {
        let (sparse, zero_pivot) = (Sparse::of(handle)?, INFOS.get(info)?.zero_pivot);
        let row = call.compute(sparse.stream, move |_| Ok(*locked(&zero_pivot)))?;
        sparse.give(call, (c"position", position, DataType::I32), move |_| {
            Ok(row.map_or(-1.0, |row| row as f64).into())
        })?;
        row.map_or(Ok(()), |_| Err(Error::Answer(ZERO_PIVOT)))
    }
}
