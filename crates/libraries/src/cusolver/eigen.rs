//! Hermitian eigenproblems, standard and generalised. The values rise, and the vectors take A's place.

use std::ops::Range;

use super::context::{Job, RESIDUALS, forget_residual, wants_vectors, work_bytes, work_size};
use super::matrix::{Element, Matrix, Part, corner, norm};
use super::svd::iterate;
use super::{CUSOLVER, cholesky};
use crate::arrays::Array;
use crate::call::api;
use crate::cublas::is_second;
use crate::device::Device;
use crate::errors::{Error, Result, require};
use crate::ffi::{Float, Handle, In, Out, Pointer};
use crate::handles::locked;
use crate::numbers::in_double;

// `cusolverEigRange_t`
const ALL: u32 = 1001;
const BY_INDEX: u32 = 1002;
const BY_VALUE: u32 = 1003;

// `cusolverEigType_t`: A x = λ B x, A B x = λ x, and B A x = λ x.
const QUOTIENT: u32 = 1;
const B_FIRST: u32 = 3;

#[derive(Clone)]
enum Wanted {
    Places(Range<usize>),
    /// Above the first, and up to the second.
    Between(f64, f64),
}

#[derive(Clone)]
struct Problem {
    a: Array,
    w: Array,
    is_upper: bool,
    with_vectors: bool,
    /// B, which is left holding its Cholesky factor, and the problem's type.
    pencil: Option<(Array, u32)>,
    wanted: Wanted,
}

#[derive(Default)]
struct Outcome {
    info: usize,
    found: usize,
    residual: f64,
}

impl Problem {
    fn new<I: Into<i64> + Copy>(
        job: &Job,
        jobz: u32,
        uplo: u32,
        n: I,
        (a, lda): (Pointer, I),
        w: Pointer,
    ) -> Result<Problem> {
        let (a, size) = (job.matrix(c"A", a, [n, n], lda)?, n.into() as usize);
        let (is_upper, with_vectors) = (is_second("uplo", uplo)?, wants_vectors(jobz)?);
        Ok(Problem {
            a,
            w: job.reals(c"W", w, size),
            is_upper,
            with_vectors,
            pencil: None,
            wanted: Wanted::Places(0..size),
        })
    }

    fn with_pencil(self, job: &Job, itype: u32, b: Pointer, ldb: impl Into<i64>) -> Result<Problem> {
        require((QUOTIENT..=B_FIRST).contains(&itype), "itype is no cusolverEigType_t")?;
        Ok(Problem {
            pencil: Some((job.matrix(c"B", b, [self.w.len() as i64; 2], ldb.into())?, itype)),
            ..self
        })
    }

    /// Indices are counted from 1.
    fn with_range(
        mut self,
        range: u32,
        bounds: impl Fn() -> Result<[f64; 2]>,
        [first, last]: [i64; 2],
    ) -> Result<Problem> {
        match range {
            ALL => {}
            BY_INDEX if self.w.len() == 0 => {}
            BY_INDEX => {
                require(
                    1 <= first && first <= last && last <= self.w.len() as i64,
                    "il and iu are not in order between 1 and n",
                )?;
                self.wanted = Wanted::Places(first as usize - 1..last as usize);
            }
            BY_VALUE => {
                let [low, high] = bounds()?;
                require(low < high, "vl is not less than vu")?;
                self.wanted = Wanted::Between(low, high);
            }
            _ => return Err(Error::Invalid("range is no cusolverEigRange_t".to_owned())),
        }
        Ok(self)
    }

    /// If it `measures`, the residual is the norm of C Y - Y W, for the standard problem that it reduces to.
    fn solve_as<N: Element>(&self, device: &Device, measures: bool) -> Result<Outcome> {
        let (mut c, size) =
            (Matrix::<N>::load_lower(device, &self.a, self.is_upper)?.mirrored(), self.w.len());
        let mut factor = None;
        if let Some((b, itype)) = &self.pencil {
            let mut lower = Matrix::load_lower(device, b, self.is_upper)?;
            let info = cholesky::factorise(&mut lower)?;
            lower.store_lower(device, b, self.is_upper)?;
            if info > 0 {
                return Ok(Outcome { info: size + info, ..Outcome::default() });
            }
            if *itype == QUOTIENT {
                lower.solve(Part::Lower, &mut c)?;
                c = c.adjoint();
                lower.solve(Part::Lower, &mut c)?;
            } else {
                c = lower.adjoint().times(&c)?.times(&lower)?;
            }
            (c, factor) = (c.mirrored(), Some((lower, *itype)));
        }

        let mut y = Matrix::<N>::zeros([size, if self.with_vectors || measures { size } else { 0 }])?;
        let (w, info) = iterate(c.clone(), [&mut y.values, &mut []], |c, w, [y, _]| N::hermitian(c, w, y))?;
        let mut residual = 0.0;
        if measures {
            let mut difference = y.clone().scaled(&w);
            difference.subtract_product([0, 0], &c, &y)?;
            residual = norm(&difference.values);
        }
        let kept = match self.wanted {
            Wanted::Places(ref places) => places.clone(),
            Wanted::Between(low, high) => {
                w.partition_point(|&it| it <= low)..w.partition_point(|&it| it <= high)
            }
        };
        // As in NVIDIA's library, all of W is written, whichever values are moved to its start.
        device.store(&self.w, &[&w[kept.clone()], &w[kept.len()..]].concat())?;
        if self.with_vectors {
            let mut x = y.block(0..size, kept.clone());
            match factor {
                Some((lower, B_FIRST)) => x = lower.times(&x)?,
                Some((lower, _)) => lower.adjoint().solve(Part::Upper, &mut x)?,
                None => {}
            }
            x.store(device, &corner(&self.a, [size, kept.len()]))?;
        }
        Ok(Outcome { info, found: kept.len(), residual })
    }

    fn solve(&self, device: &Device, measures: bool) -> Result<Outcome> {
        in_double!(self.a.kind, N => self.solve_as::<N>(device, measures))
    }

    /// A batch's matrices and values lie end to end.
    fn run_each(self, job: Job, batch: i64) -> Result {
        let (size, leading) = (self.w.len() as i64, self.a.axes[1].1 as i64);
        job.run_each(batch, move |device, at| {
            let (a, w) = (
                self.a.shifted(leading.wrapping_mul(size).wrapping_mul(at as i64)),
                self.w.shifted(size * at as i64),
            );
            Ok(Problem { a, w, ..self.clone() }.solve(device, false)?.info)
        })
    }

    fn run_jacobi(self, job: Job, parameters: Handle) -> Result {
        let residual = RESIDUALS.get(parameters)?;
        job.run(move |device| {
            let outcome = self.solve(device, true)?;
            *locked(&residual) = Some(outcome.residual);
            Ok(outcome.info)
        })
    }

    /// Gives the count of the values found. It waits only if that depends on them.
    fn count(self, job: Job) -> Result<usize> {
        if let Wanted::Places(places) = self.wanted.clone() {
            return self.run_each(job, 1).map(|()| places.len());
        }
        let counts =
            job.compute_each(1, move |device, _| self.solve(device, false).map(|it| (it.info, it.found)))?;
        counts.first().copied().ok_or(Error::Device)
    }
}

/// The 64-bit functions have `vl` and `vu` in the host's memory.
fn bounds(job: &Job, low: In<u8>, high: In<u8>) -> Result<[f64; 2]> {
    let read = |at: In<u8>| Ok(job.kind.real().decode(&at.to_vec(job.kind.real().size())?)[0]);
    Ok([read(low)?, read(high)?])
}

api! { CUSOLVER:
    fn cusolverDnSsyevd_bufferSize | cusolverDnDsyevd_bufferSize | cusolverDnCheevd_bufferSize
        | cusolverDnZheevd_bufferSize | cusolverDnSsyevj_bufferSize | cusolverDnDsyevj_bufferSize
        | cusolverDnCheevj_bufferSize | cusolverDnZheevj_bufferSize | cusolverDnSsyevjBatched_bufferSize
        | cusolverDnDsyevjBatched_bufferSize | cusolverDnCheevjBatched_bufferSize
        | cusolverDnZheevjBatched_bufferSize(
        _, handle: Handle, _jobz: u32, _uplo: u32, n: i32, _a: Pointer, lda: i32, _w: Pointer,
        lwork: Out<i32>,
    ) {
        work_size(handle, &[n, lda], lwork)
    }

    fn cusolverDnSsyevd | cusolverDnDsyevd | cusolverDnCheevd | cusolverDnZheevd(
        call, handle: Handle, jobz: u32, uplo: u32, n: i32, a: Pointer, lda: i32, w: Pointer, work: Pointer,
        lwork: i32, info: Pointer,
    ) {
        let job = Job::new(call, handle, info)?.with_work(work, lwork)?;
        Problem::new(&job, jobz, uplo, n, (a, lda), w)?.run_each(job, 1)
    }

    fn cusolverDnSsyevj | cusolverDnDsyevj | cusolverDnCheevj | cusolverDnZheevj(
        call, handle: Handle, jobz: u32, uplo: u32, n: i32, a: Pointer, lda: i32, w: Pointer, work: Pointer,
        lwork: i32, info: Pointer, params: Handle,
    ) {
        let job = Job::new(call, handle, info)?.with_work(work, lwork)?;
        Problem::new(&job, jobz, uplo, n, (a, lda), w)?.run_jacobi(job, params)
    }

    fn cusolverDnSsyevjBatched | cusolverDnDsyevjBatched | cusolverDnCheevjBatched | cusolverDnZheevjBatched(
        call, handle: Handle, jobz: u32, uplo: u32, n: i32, a: Pointer, lda: i32, w: Pointer, work: Pointer,
        lwork: i32, info: Pointer, params: Handle, batch: i32,
    ) {
        let job = Job::new(call, handle, info)?.with_work(work, lwork)?;
        forget_residual(params)?;
        Problem::new(&job, jobz, uplo, n, (a, lda), w)?.run_each(job, batch.into())
    }

    fn cusolverDnXsyevd_bufferSize | cusolverDnXsyevBatched_bufferSize(
        _, handle: Handle, _params: Handle, _jobz: u32, _uplo: u32, n: i64, _a_type: u32, _a: Pointer,
        lda: i64, _w_type: u32, _w: Pointer, _compute: u32, on_device: Out<usize>, on_host: Out<usize>,
    ) {
        work_bytes(handle, &[n, lda], on_device, on_host)
    }

    fn cusolverDnXsyevd(
        call, handle: Handle, _params: Handle, jobz: u32, uplo: u32, n: i64, a_type: u32, a: Pointer,
        lda: i64, w_type: u32, w: Pointer, compute: u32, work: Pointer, bytes: usize, _host_work: Pointer,
        _host_bytes: usize, info: Pointer,
    ) {
        let job = Job::typed(call, handle, info, &[a_type, compute])?
            .with_real_type(w_type)?
            .with_bytes(work, bytes)?;
        Problem::new(&job, jobz, uplo, n, (a, lda), w)?.run_each(job, 1)
    }

    fn cusolverDnXsyevBatched(
        call, handle: Handle, _params: Handle, jobz: u32, uplo: u32, n: i64, a_type: u32, a: Pointer,
        lda: i64, w_type: u32, w: Pointer, compute: u32, work: Pointer, bytes: usize, _host_work: Pointer,
        _host_bytes: usize, info: Pointer, batch: i64,
    ) {
        let job = Job::typed(call, handle, info, &[a_type, compute])?
            .with_real_type(w_type)?
            .with_bytes(work, bytes)?;
        Problem::new(&job, jobz, uplo, n, (a, lda), w)?.run_each(job, batch)
    }

    fn cusolverDnSsyevdx_bufferSize | cusolverDnDsyevdx_bufferSize | cusolverDnCheevdx_bufferSize
        | cusolverDnZheevdx_bufferSize(
        _, handle: Handle, _jobz: u32, _range: u32, _uplo: u32, n: i32, _a: Pointer, lda: i32, _vl: Float,
        _vu: Float, _il: i32, _iu: i32, _found: Pointer, _w: Pointer, lwork: Out<i32>,
    ) {
        work_size(handle, &[n, lda], lwork)
    }

    fn cusolverDnSsyevdx | cusolverDnDsyevdx | cusolverDnCheevdx | cusolverDnZheevdx(
        call, handle: Handle, jobz: u32, range: u32, uplo: u32, n: i32, a: Pointer, lda: i32, vl: Float,
        vu: Float, il: i32, iu: i32, found: Out<i32>, w: Pointer, work: Pointer, lwork: i32, info: Pointer,
    ) {
        let job = Job::new(call, handle, info)?.with_work(work, lwork)?;
        let problem = Problem::new(&job, jobz, uplo, n, (a, lda), w)?;
        found.set(
            problem
                .with_range(range, || Ok([vl, vu].map(|it| it.value(job.kind))), [il.into(), iu.into()])?
                .count(job)? as i32,
        )
    }

    fn cusolverDnXsyevdx_bufferSize(
        _, handle: Handle, _params: Handle, _jobz: u32, _range: u32, _uplo: u32, n: i64, _a_type: u32,
        _a: Pointer, lda: i64, _vl: Pointer, _vu: Pointer, _il: i64, _iu: i64, _found: Pointer, _w_type: u32,
        _w: Pointer, _compute: u32, on_device: Out<usize>, on_host: Out<usize>,
    ) {
        work_bytes(handle, &[n, lda], on_device, on_host)
    }

    fn cusolverDnXsyevdx(
        call, handle: Handle, _params: Handle, jobz: u32, range: u32, uplo: u32, n: i64, a_type: u32,
        a: Pointer, lda: i64, vl: In<u8>, vu: In<u8>, il: i64, iu: i64, found: Out<usize>, w_type: u32,
        w: Pointer, compute: u32, work: Pointer, bytes: usize, _host_work: Pointer, _host_bytes: usize,
        info: Pointer,
    ) {
        let job = Job::typed(call, handle, info, &[a_type, compute])?
            .with_real_type(w_type)?
            .with_bytes(work, bytes)?;
        found.set(
            Problem::new(&job, jobz, uplo, n, (a, lda), w)?
                .with_range(range, || bounds(&job, vl, vu), [il, iu])?
                .count(job)?,
        )
    }

    fn cusolverDnSsygvd_bufferSize | cusolverDnDsygvd_bufferSize | cusolverDnChegvd_bufferSize
        | cusolverDnZhegvd_bufferSize | cusolverDnSsygvj_bufferSize | cusolverDnDsygvj_bufferSize
        | cusolverDnChegvj_bufferSize | cusolverDnZhegvj_bufferSize(
        _, handle: Handle, _itype: u32, _jobz: u32, _uplo: u32, n: i32, _a: Pointer, lda: i32, _b: Pointer,
        ldb: i32, _w: Pointer, lwork: Out<i32>,
    ) {
        work_size(handle, &[n, lda, ldb], lwork)
    }

    fn cusolverDnSsygvd | cusolverDnDsygvd | cusolverDnChegvd | cusolverDnZhegvd(
        call, handle: Handle, itype: u32, jobz: u32, uplo: u32, n: i32, a: Pointer, lda: i32, b: Pointer,
        ldb: i32, w: Pointer, work: Pointer, lwork: i32, info: Pointer,
    ) {
        let job = Job::new(call, handle, info)?.with_work(work, lwork)?;
        Problem::new(&job, jobz, uplo, n, (a, lda), w)?.with_pencil(&job, itype, b, ldb)?.run_each(job, 1)
    }

    fn cusolverDnSsygvj | cusolverDnDsygvj | cusolverDnChegvj | cusolverDnZhegvj(
        call, handle: Handle, itype: u32, jobz: u32, uplo: u32, n: i32, a: Pointer, lda: i32, b: Pointer,
        ldb: i32, w: Pointer, work: Pointer, lwork: i32, info: Pointer, params: Handle,
    ) {
        let job = Job::new(call, handle, info)?.with_work(work, lwork)?;
        Problem::new(&job, jobz, uplo, n, (a, lda), w)?
            .with_pencil(&job, itype, b, ldb)?
            .run_jacobi(job, params)
    }

    fn cusolverDnXsygvd_bufferSize(
        _, handle: Handle, _params: Handle, _itype: u32, _jobz: u32, _uplo: u32, n: i64, _a_type: u32,
        _a: Pointer, lda: i64, _b_type: u32, _b: Pointer, ldb: i64, _w_type: u32, _w: Pointer, _compute: u32,
        on_device: Out<usize>, on_host: Out<usize>,
    ) {
        work_bytes(handle, &[n, lda, ldb], on_device, on_host)
    }

    fn cusolverDnXsygvd(
        call, handle: Handle, _params: Handle, itype: u32, jobz: u32, uplo: u32, n: i64, a_type: u32,
        a: Pointer, lda: i64, b_type: u32, b: Pointer, ldb: i64, w_type: u32, w: Pointer, compute: u32,
        work: Pointer, bytes: usize, _host_work: Pointer, _host_bytes: usize, info: Pointer,
    ) {
        let job = Job::typed(call, handle, info, &[a_type, b_type, compute])?
            .with_real_type(w_type)?
            .with_bytes(work, bytes)?;
        Problem::new(&job, jobz, uplo, n, (a, lda), w)?.with_pencil(&job, itype, b, ldb)?.run_each(job, 1)
    }

    fn cusolverDnSsygvdx_bufferSize | cusolverDnDsygvdx_bufferSize | cusolverDnChegvdx_bufferSize
        | cusolverDnZhegvdx_bufferSize(
        _, handle: Handle, _itype: u32, _jobz: u32, _range: u32, _uplo: u32, n: i32, _a: Pointer, lda: i32,
        _b: Pointer, ldb: i32, _vl: Float, _vu: Float, _il: i32, _iu: i32, _found: Pointer, _w: Pointer,
        lwork: Out<i32>,
    ) {
        work_size(handle, &[n, lda, ldb], lwork)
    }

    fn cusolverDnSsygvdx | cusolverDnDsygvdx | cusolverDnChegvdx | cusolverDnZhegvdx(
        call, handle: Handle, itype: u32, jobz: u32, range: u32, uplo: u32, n: i32, a: Pointer, lda: i32,
        b: Pointer, ldb: i32, vl: Float, vu: Float, il: i32, iu: i32, found: Out<i32>, w: Pointer,
        work: Pointer, lwork: i32, info: Pointer,
    ) {
        let job = Job::new(call, handle, info)?.with_work(work, lwork)?;
        let problem = Problem::new(&job, jobz, uplo, n, (a, lda), w)?.with_pencil(&job, itype, b, ldb)?;
        found.set(
            problem
                .with_range(range, || Ok([vl, vu].map(|it| it.value(job.kind))), [il.into(), iu.into()])?
                .count(job)? as i32,
        )
    }

    fn cusolverDnXsygvdx_bufferSize(
        _, handle: Handle, _params: Handle, _itype: u32, _jobz: u32, _uplo: u32, n: i64, _a_type: u32,
        _a: Pointer, lda: i64, _b_type: u32, _b: Pointer, ldb: i64, _vl: Pointer, _vu: Pointer, _il: i64,
        _iu: i64, _found: Pointer, _w_type: u32, _w: Pointer, _compute: u32, on_device: Out<usize>,
        on_host: Out<usize>,
    ) {
        work_bytes(handle, &[n, lda, ldb], on_device, on_host)
    }

    fn cusolverDnXsygvdx(
        call, handle: Handle, _params: Handle, itype: u32, jobz: u32, range: u32, uplo: u32, n: i64,
        a_type: u32, a: Pointer, lda: i64, b_type: u32, b: Pointer, ldb: i64, vl: In<u8>, vu: In<u8>,
        il: i64, iu: i64, found: Out<usize>, w_type: u32, w: Pointer, compute: u32, work: Pointer,
        bytes: usize, _host_work: Pointer, _host_bytes: usize, info: Pointer,
    ) {
        let job = Job::typed(call, handle, info, &[a_type, b_type, compute])?
            .with_real_type(w_type)?
            .with_bytes(work, bytes)?;
        let problem = Problem::new(&job, jobz, uplo, n, (a, lda), w)?.with_pencil(&job, itype, b, ldb)?;
        found.set(problem.with_range(range, || bounds(&job, vl, vu), [il, iu])?.count(job)?)
    }
}
