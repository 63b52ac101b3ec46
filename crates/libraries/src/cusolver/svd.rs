//! Singular value decompositions: A = U S Vᴴ. A is left as it was, unless a job asks for vectors in its place.

use factorisations::Failure;

use super::CUSOLVER;
use super::context::{Job, RESIDUALS, forget_residual, wants_vectors, work_bytes, work_size};
use super::matrix::{Element, Matrix, corner, norm, shape};
use crate::arrays::Array;
use crate::call::api;
use crate::device::{Device, zeros};
use crate::errors::{Error, Result, count, require};
use crate::ffi::{Handle, Out, Pointer};
use crate::handles::locked;
use crate::numbers::in_double;

/// `gesvdjBatched` takes no more rows or columns.
const LARGEST_IN_BATCH: i32 = 32;

/// Runs an iterative decomposition of a normalised matrix, and gives its values and its `info`. One that is not
/// finite, or does not converge, has NaN in all its results.
pub fn iterate<N: Element>(
    mut a: Matrix<N>,
    [u, v]: [&mut [N]; 2],
    decompose: impl FnOnce(&[N], &mut [N], [&mut [N]; 2]) -> factorisations::Result,
) -> Result<(Vec<f64>, usize)> {
    let mut values: Vec<N> = zeros(a.rows.min(a.columns))?;
    let outcome = match a.normalise() {
        _ if values.is_empty() => Ok(1.0),
        Some(scale) => decompose(&a.values, &mut values, [&mut *u, &mut *v]).map(|()| scale),
        None => Err(Failure::NoConvergence),
    };
    match outcome {
        Ok(scale) => Ok((values.iter().map(|value| value.widened().re * scale).collect(), 0)),
        Err(Failure::OutOfMemory) => Err(Error::OutOfMemory),
        Err(Failure::NoConvergence) => {
            u.iter_mut().chain(v).for_each(|value| *value = N::real(f64::NAN));
            Ok((vec![f64::NAN; values.len()], 1))
        }
    }
}

/// Where one problem's matrix and results are. Each result may be only the first values or vectors.
struct Problem {
    a: Array,
    s: Array,
    u: Option<Array>,
    v: Option<Array>,
    /// Whether `v` is for Vᴴ.
    is_adjoint: bool,
}

impl Problem {
    /// With V itself. `widths` are the columns of U and V, and each array has its leading dimension.
    fn new(
        job: &Job,
        [m, n]: [i64; 2],
        (s, rank): (Pointer, i64),
        arrays: [(Pointer, i64); 3],
        widths: [Option<i64>; 2],
    ) -> Result<Problem> {
        let [a, u, v] = arrays;
        Ok(Problem {
            a: job.matrix(c"A", a.0, [m, n], a.1)?,
            s: job.reals(c"S", s, count("the rank", rank)?),
            u: widths[0].map(|width| job.matrix(c"U", u.0, [m, width], u.1)).transpose()?,
            v: widths[1].map(|width| job.matrix(c"V", v.0, [n, width], v.1)).transpose()?,
            is_adjoint: false,
        })
    }

    /// For the functions that have `jobz` and `econ`.
    fn whole(
        job: &Job,
        jobz: u32,
        is_thin: bool,
        [m, n]: [i64; 2],
        s: Pointer,
        arrays: [(Pointer, i64); 3],
    ) -> Result<Problem> {
        let (wanted, widths) = (wants_vectors(jobz)?, if is_thin { [m.min(n); 2] } else { [m, n] });
        Problem::new(job, [m, n], (s, m.min(n)), arrays, widths.map(|width| wanted.then_some(width)))
    }

    /// The strides are those of A, S, U and V.
    fn member(&self, at: usize, strides: [i64; 4]) -> Problem {
        let shifted = |array: &Array, part: usize| array.shifted(strides[part].wrapping_mul(at as i64));
        let (u, v) = (self.u.as_ref().map(|u| shifted(u, 2)), self.v.as_ref().map(|v| shifted(v, 3)));
        Problem { a: shifted(&self.a, 0), s: shifted(&self.s, 1), u, v, is_adjoint: self.is_adjoint }
    }

    /// It gives `info`, and if it `measures`, the norm of A less its approximation by the values that are kept.
    fn solve_as<N: Element>(&self, device: &Device, measures: bool) -> Result<(usize, f64)> {
        let mut a = Matrix::<N>::load(device, &self.a)?;
        device.will_write([self.u.as_slice(), self.v.as_slice()].concat())?;
        let (thin, rank) = (a.rows.min(a.columns), self.s.len());
        let widths = [
            self.u.as_ref().map(|u| shape(u)[1]),
            self.v.as_ref().map(|v| shape(v)[usize::from(!self.is_adjoint)]),
        ];
        let room = |rows: usize, width: Option<usize>| {
            Matrix::<N>::identity([rows, width.or(measures.then_some(0)).map_or(0, |it| it.max(thin))])
        };
        let (mut u, mut v, size) = (room(a.rows, widths[0])?, room(a.columns, widths[1])?, shape(&self.a));
        let (s, info) =
            iterate(a.clone(), [&mut u.values, &mut v.values], |a, s, [u, v]| N::singular(a, size, s, u, v))?;
        device.store(&self.s, &s[..rank])?;
        let first = |vectors: &Matrix<N>, width: usize| vectors.block(0..vectors.rows, 0..width);
        if let (Some(place), Some(width)) = (&self.u, widths[0]) {
            first(&u, width).store(device, place)?;
        }
        if let (Some(place), Some(width)) = (&self.v, widths[1]) {
            if self.is_adjoint { first(&v, width).adjoint() } else { first(&v, width) }
                .store(device, place)?;
        }
        if !measures {
            return Ok((info, 0.0));
        }
        a.subtract_product([0, 0], &first(&u, rank).scaled(&s), &first(&v, rank).adjoint())
            .map(|()| (info, norm(&a.values)))
    }

    fn solve(&self, device: &Device, measures: bool) -> Result<(usize, f64)> {
        in_double!(self.a.kind, N => self.solve_as::<N>(device, measures))
    }

    fn run(self, job: Job) -> Result {
        job.run(move |device| Ok(self.solve(device, false)?.0))
    }
}

/// A job's letter asks for all the vectors, for the first `thin`, for those in A's place, or for none.
fn width(name: &str, letter: u8, all: i64, thin: i64) -> Result<Option<i64>> {
    match letter.to_ascii_uppercase() {
        b'A' => Ok(Some(all)),
        b'S' | b'O' => Ok(Some(thin)),
        b'N' => Ok(None),
        _ => Err(Error::Invalid(format!("{name} is none of A, S, O and N"))),
    }
}

fn gesvd(
    job: Job,
    [jobu, jobvt]: [u8; 2],
    [m, n]: [i64; 2],
    s: Pointer,
    [a, u, vt]: [(Pointer, i64); 3],
) -> Result {
    let [u_is_a, vt_is_a] = [jobu, jobvt].map(|letter| letter.eq_ignore_ascii_case(&b'O'));
    require(!(u_is_a && vt_is_a), "both jobs are O").and(require(m >= n, "m is less than n"))?;
    let mut problem = Problem::new(
        &job,
        [m, n],
        (s, n),
        [a, if u_is_a { a } else { u }, vt],
        [width("jobu", jobu, m, n)?, None],
    )?;
    let place = |_| {
        if vt_is_a { Ok(corner(&problem.a, [n as usize; 2])) } else { job.matrix(c"VT", vt.0, [n, n], vt.1) }
    };
    (problem.v, problem.is_adjoint) = (width("jobvt", jobvt, n, n)?.map(place).transpose()?, true);
    problem.run(job)
}

api! { CUSOLVER:
    fn cusolverDnSgesvd_bufferSize | cusolverDnDgesvd_bufferSize | cusolverDnCgesvd_bufferSize
        | cusolverDnZgesvd_bufferSize(_, handle: Handle, m: i32, n: i32, lwork: Out<i32>) {
        work_size(handle, &[m, n], lwork)
    }

    fn cusolverDnSgesvd | cusolverDnDgesvd | cusolverDnCgesvd | cusolverDnZgesvd(
        call, handle: Handle, jobu: u8, jobvt: u8, m: i32, n: i32, a: Pointer, lda: i32, s: Pointer,
        u: Pointer, ldu: i32, vt: Pointer, ldvt: i32, work: Pointer, lwork: i32, _rwork: Pointer,
        info: Pointer,
    ) {
        let job = Job::new(call, handle, info)?.with_work(work, lwork)?;
        gesvd(
            job,
            [jobu, jobvt],
            [m.into(), n.into()],
            s,
            [(a, lda.into()), (u, ldu.into()), (vt, ldvt.into())],
        )
    }

    fn cusolverDnXgesvd_bufferSize | cusolverDnXgesvdp_bufferSize(
        _, handle: Handle, _params: Handle, _job: u8, _other_job: u8, m: i64, n: i64, _a_type: u32,
        _a: Pointer, lda: i64, _s_type: u32, _s: Pointer, _u_type: u32, _u: Pointer, _ldu: i64, _v_type: u32,
        _v: Pointer, _ldv: i64, _compute: u32, on_device: Out<usize>, on_host: Out<usize>,
    ) {
        work_bytes(handle, &[m, n, lda], on_device, on_host)
    }

    fn cusolverDnXgesvd(
        call, handle: Handle, _params: Handle, jobu: u8, jobvt: u8, m: i64, n: i64, a_type: u32, a: Pointer,
        lda: i64, s_type: u32, s: Pointer, u_type: u32, u: Pointer, ldu: i64, vt_type: u32, vt: Pointer,
        ldvt: i64, compute: u32, work: Pointer, bytes: usize, _host_work: Pointer, _host_bytes: usize,
        info: Pointer,
    ) {
        let job = Job::typed(call, handle, info, &[a_type, u_type, vt_type, compute])?
            .with_real_type(s_type)?
            .with_bytes(work, bytes)?;
        gesvd(job, [jobu, jobvt], [m, n], s, [(a, lda), (u, ldu), (vt, ldvt)])
    }

    /// `perturbation` is how far A was moved to keep it from being singular, which our method never needs.
    fn cusolverDnXgesvdp(
        call, handle: Handle, _params: Handle, jobz: u32, econ: i32, m: i64, n: i64, a_type: u32, a: Pointer,
        lda: i64, s_type: u32, s: Pointer, u_type: u32, u: Pointer, ldu: i64, v_type: u32, v: Pointer,
        ldv: i64, compute: u32, work: Pointer, bytes: usize, _host_work: Pointer, _host_bytes: usize,
        info: Pointer, perturbation: Out<f64>,
    ) {
        let job = Job::typed(call, handle, info, &[a_type, u_type, v_type, compute])?
            .with_real_type(s_type)?
            .with_bytes(work, bytes)?;
        perturbation.offer(0.0);
        Problem::whole(&job, jobz, econ != 0, [m, n], s, [(a, lda), (u, ldu), (v, ldv)])?.run(job)
    }

    fn cusolverDnXgesvdr_bufferSize(
        _, handle: Handle, _params: Handle, _jobu: u8, _jobv: u8, m: i64, n: i64, k: i64, p: i64,
        _iterations: i64, _a_type: u32, _a: Pointer, _lda: i64, _s_type: u32, _s: Pointer, _u_type: u32,
        _u: Pointer, _ldu: i64, _v_type: u32, _v: Pointer, _ldv: i64, _compute: u32, on_device: Out<usize>,
        on_host: Out<usize>,
    ) {
        work_bytes(handle, &[m, n, k, p], on_device, on_host)
    }

    fn cusolverDnXgesvdr(
        call, handle: Handle, _params: Handle, jobu: u8, jobv: u8, m: i64, n: i64, k: i64, _p: i64,
        _iterations: i64, a_type: u32, a: Pointer, lda: i64, s_type: u32, s: Pointer, u_type: u32,
        u: Pointer, ldu: i64, v_type: u32, v: Pointer, ldv: i64, compute: u32, work: Pointer, bytes: usize,
        _host_work: Pointer, _host_bytes: usize, info: Pointer,
    ) {
        let job = Job::typed(call, handle, info, &[a_type, u_type, v_type, compute])?
            .with_real_type(s_type)?
            .with_bytes(work, bytes)?;
        require(k <= m.min(n), "k is more than m or n")?;
        Problem::new(
            &job,
            [m, n],
            (s, k),
            [(a, lda), (u, ldu), (v, ldv)],
            [width("jobu", jobu, k, k)?, width("jobv", jobv, k, k)?],
        )?
        .run(job)
    }

    fn cusolverDnSgesvdj_bufferSize | cusolverDnDgesvdj_bufferSize | cusolverDnCgesvdj_bufferSize
        | cusolverDnZgesvdj_bufferSize(
        _, handle: Handle, _jobz: u32, _econ: i32, m: i32, n: i32, _a: Pointer, lda: i32, _s: Pointer,
        _u: Pointer, _ldu: i32, _v: Pointer, _ldv: i32, lwork: Out<i32>,
    ) {
        work_size(handle, &[m, n, lda], lwork)
    }

    fn cusolverDnSgesvdj | cusolverDnDgesvdj | cusolverDnCgesvdj | cusolverDnZgesvdj(
        call, handle: Handle, jobz: u32, econ: i32, m: i32, n: i32, a: Pointer, lda: i32, s: Pointer,
        u: Pointer, ldu: i32, v: Pointer, ldv: i32, work: Pointer, lwork: i32, info: Pointer, params: Handle,
    ) {
        let (job, residual) = (Job::new(call, handle, info)?.with_work(work, lwork)?, RESIDUALS.get(params)?);
        let problem = Problem::whole(
            &job,
            jobz,
            econ != 0,
            [m.into(), n.into()],
            s,
            [(a, lda.into()), (u, ldu.into()), (v, ldv.into())],
        )?;
        job.run(move |device| {
            let (info, distance) = problem.solve(device, true)?;
            *locked(&residual) = Some(distance);
            Ok(info * (problem.s.len() + 1))
        })
    }

    fn cusolverDnSgesvdjBatched_bufferSize | cusolverDnDgesvdjBatched_bufferSize
        | cusolverDnCgesvdjBatched_bufferSize | cusolverDnZgesvdjBatched_bufferSize(
        _, handle: Handle, _jobz: u32, m: i32, n: i32, _a: Pointer, lda: i32, _s: Pointer, _u: Pointer,
        _ldu: i32, _v: Pointer, _ldv: i32, lwork: Out<i32>, _params: Handle, batch: i32,
    ) {
        work_size(handle, &[m, n, lda, batch], lwork)
    }

    fn cusolverDnSgesvdjBatched | cusolverDnDgesvdjBatched | cusolverDnCgesvdjBatched
        | cusolverDnZgesvdjBatched(
        call, handle: Handle, jobz: u32, m: i32, n: i32, a: Pointer, lda: i32, s: Pointer, u: Pointer,
        ldu: i32, v: Pointer, ldv: i32, work: Pointer, lwork: i32, info: Pointer, params: Handle, batch: i32,
    ) {
        require(m.max(n) <= LARGEST_IN_BATCH, "m or n is more than 32")?;
        let (job, [m, n, lda, ldu, ldv]) =
            (Job::new(call, handle, info)?.with_work(work, lwork)?, [m, n, lda, ldu, ldv].map(i64::from));
        let first = Problem::whole(&job, jobz, false, [m, n], s, [(a, lda), (u, ldu), (v, ldv)])?;
        forget_residual(params)?;
        job.run_each(batch.into(), move |device, at| {
            Ok(first.member(at, [lda * n, m.min(n), ldu * m, ldv * n]).solve(device, false)?.0
                * (first.s.len() + 1))
        })
    }

    fn cusolverDnSgesvdaStridedBatched_bufferSize | cusolverDnDgesvdaStridedBatched_bufferSize
        | cusolverDnCgesvdaStridedBatched_bufferSize | cusolverDnZgesvdaStridedBatched_bufferSize(
        _, handle: Handle, _jobz: u32, rank: i32, m: i32, n: i32, _a: Pointer, lda: i32, _a_stride: i64,
        _s: Pointer, _s_stride: i64, _u: Pointer, _ldu: i32, _u_stride: i64, _v: Pointer, _ldv: i32,
        _v_stride: i64, lwork: Out<i32>, batch: i32,
    ) {
        work_size(handle, &[rank, m, n, lda, batch], lwork)
    }

    fn cusolverDnSgesvdaStridedBatched | cusolverDnDgesvdaStridedBatched | cusolverDnCgesvdaStridedBatched
        | cusolverDnZgesvdaStridedBatched(
        call, handle: Handle, jobz: u32, rank: i32, m: i32, n: i32, a: Pointer, lda: i32, a_stride: i64,
        s: Pointer, s_stride: i64, u: Pointer, ldu: i32, u_stride: i64, v: Pointer, ldv: i32, v_stride: i64,
        work: Pointer, lwork: i32, info: Pointer, residuals: Out<f64>, batch: i32,
    ) {
        require(m >= n && n >= rank, "m, n and rank don't fall in that order")?;
        let (job, [rank, m, n, lda, ldu, ldv]) = (
            Job::new(call, handle, info)?.with_work(work, lwork)?,
            [rank, m, n, lda, ldu, ldv].map(i64::from),
        );
        let first = Problem::new(
            &job,
            [m, n],
            (s, rank),
            [(a, lda), (u, ldu), (v, ldv)],
            [wants_vectors(jobz)?.then_some(rank); 2],
        )?;
        let measures = !residuals.is_null();
        let solve = move |device: &Device, at| {
            first.member(at, [a_stride, s_stride, u_stride, v_stride]).solve(device, measures)
        };
        if measures {
            return residuals.set_all(&job.compute_each(batch.into(), solve)?);
        }
        job.run_each(batch.into(), move |device, at| Ok(solve(device, at)?.0))
    }
}
