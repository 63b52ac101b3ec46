//! LU with partial pivoting: P A = L U, with both factors in A and the row swaps counted from 1.

use super::CUSOLVER;
use super::context::{Job, WORK_BYTES, stream_of, work_bytes, work_size};
use super::matrix::{Element, Matrix, Part, corner, panels, shape, subtract_multiple};
use crate::arrays::Array;
use crate::call::api;
use crate::cublas::Operation;
use crate::cusparse::{read_indices, write_indices};
use crate::device::Device;
use crate::errors::{Error, Result, count, lacks, require};
use crate::ffi::{Handle, Out, Pointer};
use crate::numbers::{DataType, in_double};

pub struct Lu<N> {
    pub factors: Matrix<N>,
    /// The row that each step swaps with its own.
    swaps: Vec<usize>,
}

/// `rows` is the matrix whose rows they swap. Null stands for no swaps.
fn read_swaps(device: &Device, pivots: &Array, rows: &Array) -> Result<Vec<usize>> {
    if pivots.address.is_null() {
        return Ok(Vec::new());
    }
    let [height, width] = shape(rows);
    let check = |(at, pivot): (usize, i64)| {
        if (1..=height as i64).contains(&pivot) {
            return Ok(pivot as usize - 1);
        }
        device.will_read(corner(rows, [1, width]).shifted(pivot.saturating_sub(1)))?;
        Err(Error::Invalid(format!("pivot {at} is {pivot}, and rows are counted from 1 to {height}")))
    };
    read_indices(device, pivots)?.into_iter().enumerate().map(check).collect()
}

impl<N: Element> Lu<N> {
    /// A column with no pivot is left as it is, and the elimination goes on.
    pub fn new(mut a: Matrix<N>, pivots: bool) -> Result<Lu<N>> {
        let (rows, columns, mut swaps) = (a.rows, a.columns, Vec::new());
        for panel in panels(rows.min(columns)) {
            for step in panel.clone() {
                let weight = |row: usize| a[[row, step]].widened().l1_norm();
                let last = if pivots { rows } else { step };
                let best =
                    (step..last).fold(step, |best, row| if weight(row) > weight(best) { row } else { best });
                a.columns_mut().for_each(|column| column.swap(step, best));
                swaps.push(best);
                let (column, others) = a.split(step, panel.end);
                let (pivot, below) = (column[step], &mut column[step + 1..]);
                if !pivot.is_zero() {
                    below.iter_mut().for_each(|value| *value = value.over(pivot));
                }
                for other in others {
                    let factor = other[step];
                    subtract_multiple(&mut other[step + 1..], factor, below);
                }
            }
            let mut upper = a.block(panel.clone(), panel.end..columns);
            a.block(panel.clone(), panel.clone()).solve(Part::UnitLower, &mut upper)?;
            a.update([panel.start, panel.end], &upper, |target, value| *target = value);
            a.subtract_product([panel.end; 2], &a.block(panel.end..rows, panel), &upper)?;
        }
        Ok(Lu { factors: a, swaps })
    }

    /// `rows` is the matrix that it will solve for.
    pub fn load(device: &Device, a: &Array, pivots: &Array, rows: &Array) -> Result<Lu<N>> {
        Ok(Lu { factors: Matrix::load(device, a)?, swaps: read_swaps(device, pivots, rows)? })
    }

    fn store_pivots(&self, device: &Device, pivots: &Array) -> Result {
        if pivots.address.is_null() {
            Ok(())
        } else {
            write_indices(device, pivots, self.swaps.iter().copied(), 1)
        }
    }

    pub fn solve(&self, operation: Operation, mut b: Matrix<N>) -> Result<Matrix<N>> {
        let swaps = self.swaps.iter().copied().enumerate();
        if operation.transposes {
            let factors = self.factors.transposed(operation.conjugates);
            factors.solve(Part::Lower, &mut b).and_then(|()| factors.solve(Part::UnitUpper, &mut b))?;
            b.columns_mut().for_each(|x| swaps.clone().rev().for_each(|(row, other)| x.swap(row, other)));
        } else {
            b.columns_mut().for_each(|x| swaps.clone().for_each(|(row, other)| x.swap(row, other)));
            self.factors
                .solve(Part::UnitLower, &mut b)
                .and_then(|()| self.factors.solve(Part::Upper, &mut b))?;
        }
        Ok(b)
    }
}

/// `getrf`, which gives its `info`. With null for `pivots` it doesn't pivot.
pub fn factorise(device: &Device, a: &Array, pivots: &Array) -> Result<usize> {
    in_double!(a.kind, N => {
        let lu = Lu::<N>::new(Matrix::load(device, a)?, !pivots.address.is_null())?;
        lu.factors.store(device, a).and_then(|()| lu.store_pivots(device, pivots)).map(|()| lu.factors.first_zero_pivot())
    })
}

/// `getrs`
pub fn solve(device: &Device, operation: Operation, a: &Array, pivots: &Array, b: &Array) -> Result {
    in_double!(a.kind, N => Lu::<N>::load(device, a, pivots, b)?.solve(operation, Matrix::load(device, b)?)?.store(device, b))
}

fn getrf(job: Job, [m, n, lda]: [i64; 3], a: Pointer, pivots: Pointer, pivot_type: DataType) -> Result {
    let a = job.matrix(c"A", a, [m, n], lda)?;
    let pivots = Array::dense(c"ipiv", pivots, pivot_type, m.min(n) as usize);
    job.run(move |device| factorise(device, &a, &pivots))
}

fn getrs(
    job: Job,
    trans: u32,
    [n, nrhs, lda, ldb]: [i64; 4],
    [a, pivots, b]: [Pointer; 3],
    pivot_type: DataType,
) -> Result {
    let (operation, a, b) = (
        Operation::of("trans", trans)?,
        job.matrix(c"A", a, [n, n], lda)?,
        job.matrix(c"B", b, [n, nrhs], ldb)?,
    );
    let pivots = Array::dense(c"ipiv", pivots, pivot_type, n as usize);
    job.run(move |device| solve(device, operation, &a, &pivots, &b).map(|()| 0))
}

api! { CUSOLVER:
    fn cusolverDnSgetrf_bufferSize | cusolverDnDgetrf_bufferSize | cusolverDnCgetrf_bufferSize
        | cusolverDnZgetrf_bufferSize | cusolverDnSgeqrf_bufferSize | cusolverDnDgeqrf_bufferSize
        | cusolverDnCgeqrf_bufferSize | cusolverDnZgeqrf_bufferSize(
        _, handle: Handle, m: i32, n: i32, _a: Pointer, lda: i32, lwork: Out<i32>,
    ) {
        work_size(handle, &[m, n, lda], lwork)
    }

    fn cusolverDnSgetrf | cusolverDnDgetrf | cusolverDnCgetrf | cusolverDnZgetrf(
        call, handle: Handle, m: i32, n: i32, a: Pointer, lda: i32, work: Pointer, ipiv: Pointer,
        info: Pointer,
    ) {
        getrf(
            Job::new(call, handle, info)?.with_work(work, None)?,
            [m, n, lda].map(i64::from),
            a,
            ipiv,
            DataType::I32,
        )
    }

    fn cusolverDnXgetrf_bufferSize(
        _, handle: Handle, _params: Handle, m: i64, n: i64, _a_type: u32, _a: Pointer, lda: i64,
        _compute: u32, on_device: Out<usize>, on_host: Out<usize>,
    ) {
        work_bytes(handle, &[m, n, lda], on_device, on_host)
    }

    fn cusolverDnXgetrf(
        call, handle: Handle, _params: Handle, m: i64, n: i64, a_type: u32, a: Pointer, lda: i64,
        ipiv: Pointer, compute: u32, work: Pointer, bytes: usize, _host_work: Pointer, _host_bytes: usize,
        info: Pointer,
    ) {
        getrf(
            Job::typed(call, handle, info, &[a_type, compute])?.with_bytes(work, bytes)?,
            [m, n, lda],
            a,
            ipiv,
            DataType::I64,
        )
    }

    fn cusolverDnSgetrs | cusolverDnDgetrs | cusolverDnCgetrs | cusolverDnZgetrs(
        call, handle: Handle, trans: u32, n: i32, nrhs: i32, a: Pointer, lda: i32, ipiv: Pointer, b: Pointer,
        ldb: i32, info: Pointer,
    ) {
        getrs(
            Job::new(call, handle, info)?,
            trans,
            [n, nrhs, lda, ldb].map(i64::from),
            [a, ipiv, b],
            DataType::I32,
        )
    }

    fn cusolverDnXgetrs(
        call, handle: Handle, _params: Handle, trans: u32, n: i64, nrhs: i64, a_type: u32, a: Pointer,
        lda: i64, ipiv: Pointer, b_type: u32, b: Pointer, ldb: i64, info: Pointer,
    ) {
        getrs(
            Job::typed(call, handle, info, &[a_type, b_type])?,
            trans,
            [n, nrhs, lda, ldb],
            [a, ipiv, b],
            DataType::I64,
        )
    }

    fn cusolverDnSlaswp | cusolverDnDlaswp | cusolverDnClaswp | cusolverDnZlaswp(
        call, handle: Handle, n: i32, a: Pointer, lda: i32, k1: i32, k2: i32, ipiv: Pointer, incx: i32,
    ) {
        if incx.unsigned_abs() != 1 {
            return lacks(format!("with an increment of {incx}"));
        }
        require(k1 >= 1, "k1 is less than 1")?;
        let (a, first) =
            (Job::new(call, handle, Pointer(0))?.matrix(c"A", a, [lda, n], lda)?, k1 as usize - 1);
        let pivots =
            Array::new(c"ipiv", ipiv, DataType::I32).run(first, count("k2", k2)?.saturating_sub(first));
        require(k2 <= lda, "k2 is more than lda")?;
        call.enqueue(stream_of(handle)?, move |device| {
            let mut swaps: Vec<_> = (first..).zip(read_swaps(device, &pivots, &a)?).collect();
            if incx < 0 {
                swaps.reverse();
            }
            swaps.into_iter().try_for_each(|(one, other)| {
                let row = |at: usize| corner(&a, [1, n as usize]).shifted(at as i64);
                device.put([row(other), row(one)], &device.carry([row(one), row(other)])?)
            })
        })
    }

    fn cusolverDnSSgesv_bufferSize | cusolverDnSHgesv_bufferSize | cusolverDnSBgesv_bufferSize
        | cusolverDnSXgesv_bufferSize | cusolverDnDDgesv_bufferSize | cusolverDnDSgesv_bufferSize
        | cusolverDnDHgesv_bufferSize | cusolverDnDBgesv_bufferSize | cusolverDnDXgesv_bufferSize
        | cusolverDnCCgesv_bufferSize | cusolverDnCEgesv_bufferSize | cusolverDnCKgesv_bufferSize
        | cusolverDnCYgesv_bufferSize | cusolverDnZZgesv_bufferSize | cusolverDnZCgesv_bufferSize
        | cusolverDnZEgesv_bufferSize | cusolverDnZKgesv_bufferSize | cusolverDnZYgesv_bufferSize(
        _, handle: Handle, n: i32, nrhs: i32, _a: Pointer, _lda: i32, _ipiv: Pointer, _b: Pointer, _ldb: i32,
        _x: Pointer, _ldx: i32, _work: Pointer, bytes: Out<usize>,
    ) {
        stream_of(handle).and(count("n or nrhs", n.min(nrhs))).and_then(|_| bytes.set(WORK_BYTES))
    }

    /// The second letter is the precision to start refining from. We start in full, so no iteration is needed.
    fn cusolverDnSSgesv | cusolverDnSHgesv | cusolverDnSBgesv | cusolverDnSXgesv | cusolverDnDDgesv
        | cusolverDnDSgesv | cusolverDnDHgesv | cusolverDnDBgesv | cusolverDnDXgesv | cusolverDnCCgesv
        | cusolverDnCEgesv | cusolverDnCKgesv | cusolverDnCYgesv | cusolverDnZZgesv | cusolverDnZCgesv
        | cusolverDnZEgesv | cusolverDnZKgesv | cusolverDnZYgesv(
        call, handle: Handle, n: i32, nrhs: i32, a: Pointer, lda: i32, ipiv: Pointer, b: Pointer, ldb: i32,
        x: Pointer, ldx: i32, work: Pointer, bytes: usize, iterations: Out<i32>, info: Pointer,
    ) {
        let job = Job::new(call, handle, info)?.with_bytes(work, bytes)?;
        let (a, b, x) = (
            job.matrix(c"A", a, [n, n], lda)?,
            job.matrix(c"B", b, [n, nrhs], ldb)?,
            job.matrix(c"X", x, [n, nrhs], ldx)?,
        );
        let pivots = Array::dense(c"ipiv", ipiv, DataType::I32, n as usize);
        iterations.set(0)?;
        job.run(move |device| {
            in_double!(a.kind, N => {
                let lu = Lu::<N>::new(Matrix::load(device, &a)?, true)?;
                lu.solve(Operation::default(), Matrix::load(device, &b)?)?.store(device, &x)?;
                lu.store_pivots(device, &pivots).map(|()| lu.factors.first_zero_pivot())
            })
        })
    }
}
