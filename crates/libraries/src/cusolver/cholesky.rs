//! Cholesky's factorisation, and inverses from triangles. Only the triangle that `uplo` names is touched.

use super::CUSOLVER;
use super::context::{Job, work_bytes, work_size};
use super::matrix::{Element, Matrix, Part, panels, subtract_multiple};
use crate::arrays::Array;
use crate::call::api;
use crate::cublas::{Spacing, is_second};
use crate::device::Device;
use crate::errors::{Result, count, require};
use crate::ffi::{Handle, Out, Pointer};
use crate::numbers::in_double;

/// Makes L of the lower triangle, with zeros above. It gives 0, or the order of a minor that is not positive.
pub fn factorise<N: Element>(a: &mut Matrix<N>) -> Result<usize> {
    let size = a.rows;
    for panel in panels(size) {
        let (done, corner) = (0..panel.start, [panel.start; 2]);
        a.subtract_product(
            corner,
            &a.block(panel.start..size, done.clone()),
            &a.block(panel.clone(), done).adjoint(),
        )?;
        for step in panel.clone() {
            let (column, others) = a.split(step, panel.end);
            let square = column[step].widened().re;
            if square <= 0.0 || square.is_nan() {
                return Ok(step + 1);
            }
            column[..step].fill(N::zero());
            column[step] = N::real(square.sqrt());
            column[step + 1..].iter_mut().for_each(|value| *value = value.over(N::real(square.sqrt())));
            (step + 1..).zip(others).for_each(|(at, other)| {
                subtract_multiple(&mut other[at..], column[at].conjugate(), &column[at..])
            });
        }
    }
    Ok(0)
}

fn factorise_stored(device: &Device, a: &Array, is_upper: bool) -> Result<usize> {
    in_double!(a.kind, N => {
        let mut matrix = Matrix::<N>::load_lower(device, a, is_upper)?;
        let info = factorise(&mut matrix)?;
        matrix.store_lower(device, a, is_upper).map(|()| info)
    })
}

fn solve<N: Element>(device: &Device, a: &Array, is_upper: bool, b: &Array) -> Result {
    let (lower, mut x) = (Matrix::<N>::load_lower(device, a, is_upper)?, Matrix::load(device, b)?);
    lower.solve(Part::Lower, &mut x).and_then(|()| lower.adjoint().solve(Part::Upper, &mut x))?;
    x.store(device, b)
}

fn inverse<N: Element>(triangle: &Matrix<N>, part: Part) -> Result<Matrix<N>> {
    let mut inverse = Matrix::identity([triangle.rows; 2])?;
    triangle.solve(part, &mut inverse).map(|()| inverse)
}

/// `lauum` makes Lᴴ L. `potri` does so with L's inverse.
fn square<N: Element>(device: &Device, a: &Array, is_upper: bool, inverts: bool) -> Result<usize> {
    let mut lower = Matrix::<N>::load_lower(device, a, is_upper)?;
    if inverts {
        match lower.first_zero_pivot() {
            0 => lower = inverse(&lower, Part::Lower)?,
            info => return Ok(info),
        }
    }
    lower.adjoint().times(&lower)?.store_lower(device, a, is_upper).map(|()| 0)
}

fn potrf(job: Job, uplo: u32, [n, lda]: [i64; 2], a: Pointer) -> Result {
    let (is_upper, a) = (is_second("uplo", uplo)?, job.matrix(c"A", a, [n, n], lda)?);
    job.run(move |device| factorise_stored(device, &a, is_upper))
}

/// It has one `info`, even for a batch.
fn potrs(
    job: Job,
    uplo: u32,
    [n, nrhs, lda, ldb]: [i64; 4],
    [a, b]: [Pointer; 2],
    (size, spacing): (usize, Spacing),
) -> Result {
    let (is_upper, a, b) =
        (is_second("uplo", uplo)?, job.matrix(c"A", a, [n, n], lda)?, job.matrix(c"B", b, [n, nrhs], ldb)?);
    job.run(move |device| {
        let mut pairs =
            spacing.members(device, &a, 0..size)?.into_iter().zip(spacing.members(device, &b, 0..size)?);
        pairs.try_for_each(|(a, b)| in_double!(a.kind, N => solve::<N>(device, &a, is_upper, &b))).map(|()| 0)
    })
}

api! { CUSOLVER:
    fn cusolverDnSpotrf_bufferSize | cusolverDnDpotrf_bufferSize | cusolverDnCpotrf_bufferSize
        | cusolverDnZpotrf_bufferSize | cusolverDnSpotri_bufferSize | cusolverDnDpotri_bufferSize
        | cusolverDnCpotri_bufferSize | cusolverDnZpotri_bufferSize | cusolverDnSlauum_bufferSize
        | cusolverDnDlauum_bufferSize | cusolverDnClauum_bufferSize | cusolverDnZlauum_bufferSize(
        _, handle: Handle, _uplo: u32, n: i32, _a: Pointer, lda: i32, lwork: Out<i32>,
    ) {
        work_size(handle, &[n, lda], lwork)
    }

    fn cusolverDnSpotrf | cusolverDnDpotrf | cusolverDnCpotrf | cusolverDnZpotrf(
        call, handle: Handle, uplo: u32, n: i32, a: Pointer, lda: i32, work: Pointer, lwork: i32,
        info: Pointer,
    ) {
        potrf(Job::new(call, handle, info)?.with_work(work, lwork)?, uplo, [n.into(), lda.into()], a)
    }

    fn cusolverDnXpotrf_bufferSize(
        _, handle: Handle, _params: Handle, _uplo: u32, n: i64, _a_type: u32, _a: Pointer, lda: i64,
        _compute: u32, on_device: Out<usize>, on_host: Out<usize>,
    ) {
        work_bytes(handle, &[n, lda], on_device, on_host)
    }

    fn cusolverDnXpotrf(
        call, handle: Handle, _params: Handle, uplo: u32, n: i64, a_type: u32, a: Pointer, lda: i64,
        compute: u32, work: Pointer, bytes: usize, _host_work: Pointer, _host_bytes: usize, info: Pointer,
    ) {
        potrf(Job::typed(call, handle, info, &[a_type, compute])?.with_bytes(work, bytes)?, uplo, [n, lda], a)
    }

    fn cusolverDnSpotrfBatched | cusolverDnDpotrfBatched | cusolverDnCpotrfBatched | cusolverDnZpotrfBatched(
        call, handle: Handle, uplo: u32, n: i32, a: Pointer, lda: i32, info: Pointer, batch: i32,
    ) {
        let job = Job::new(call, handle, info)?;
        let (is_upper, a) = (is_second("uplo", uplo)?, job.matrix(c"A", a, [n, n], lda)?);
        job.run_each(batch.into(), move |device, at| {
            factorise_stored(device, &Spacing::Pointers.member(device, &a, at)?, is_upper)
        })
    }

    fn cusolverDnSpotrs | cusolverDnDpotrs | cusolverDnCpotrs | cusolverDnZpotrs(
        call, handle: Handle, uplo: u32, n: i32, nrhs: i32, a: Pointer, lda: i32, b: Pointer, ldb: i32,
        info: Pointer,
    ) {
        potrs(
            Job::new(call, handle, info)?,
            uplo,
            [n, nrhs, lda, ldb].map(i64::from),
            [a, b],
            (1, Spacing::ALONE),
        )
    }

    fn cusolverDnXpotrs(
        call, handle: Handle, _params: Handle, uplo: u32, n: i64, nrhs: i64, a_type: u32, a: Pointer,
        lda: i64, b_type: u32, b: Pointer, ldb: i64, info: Pointer,
    ) {
        potrs(
            Job::typed(call, handle, info, &[a_type, b_type])?,
            uplo,
            [n, nrhs, lda, ldb],
            [a, b],
            (1, Spacing::ALONE),
        )
    }

    fn cusolverDnSpotrsBatched | cusolverDnDpotrsBatched | cusolverDnCpotrsBatched | cusolverDnZpotrsBatched(
        call, handle: Handle, uplo: u32, n: i32, nrhs: i32, a: Pointer, lda: i32, b: Pointer, ldb: i32,
        info: Pointer, batch: i32,
    ) {
        require(nrhs <= 1, "nrhs is more than 1")?;
        potrs(
            Job::new(call, handle, info)?,
            uplo,
            [n, nrhs, lda, ldb].map(i64::from),
            [a, b],
            (count("batchSize", batch)?, Spacing::Pointers),
        )
    }

    fn cusolverDnSpotri | cusolverDnDpotri | cusolverDnCpotri | cusolverDnZpotri | cusolverDnSlauum
        | cusolverDnDlauum | cusolverDnClauum | cusolverDnZlauum(
        call, handle: Handle, uplo: u32, n: i32, a: Pointer, lda: i32, work: Pointer, lwork: i32,
        info: Pointer,
    ) {
        let job = Job::new(call, handle, info)?.with_work(work, lwork)?;
        let (is_upper, a) = (is_second("uplo", uplo)?, job.matrix(c"A", a, [n, n], lda)?);
        job.run(move |device| in_double!(a.kind, N => square::<N>(device, &a, is_upper, call.name().ends_with("potri"))))
    }

    fn cusolverDnXtrtri_bufferSize(
        _, handle: Handle, _uplo: u32, _diag: u32, n: i64, _a_type: u32, _a: Pointer, lda: i64,
        on_device: Out<usize>, on_host: Out<usize>,
    ) {
        work_bytes(handle, &[n, lda], on_device, on_host)
    }

    fn cusolverDnXtrtri(
        call, handle: Handle, uplo: u32, diag: u32, n: i64, a_type: u32, a: Pointer, lda: i64, work: Pointer,
        bytes: usize, _host_work: Pointer, _host_bytes: usize, info: Pointer,
    ) {
        let (job, is_unit) =
            (Job::typed(call, handle, info, &[a_type])?.with_bytes(work, bytes)?, is_second("diag", diag)?);
        let (part, a) = (Part::new(is_second("uplo", uplo)?, is_unit), job.matrix(c"A", a, [n, n], lda)?);
        job.run(move |device| {
            in_double!(a.kind, N => {
                let triangle = Matrix::<N>::load_part(device, &a, part)?;
                match triangle.first_zero_pivot() {
                    info if info > 0 && !is_unit => Ok(info),
                    _ => inverse(&triangle, part)?.store_part(device, &a, part).map(|()| 0),
                }
            })
        })
    }
}
