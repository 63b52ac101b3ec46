//! QR by Householder's reflections. Q = H₁ H₂ …, where Hᵢ = I - τᵢ v vᴴ, and v is 1 over column i below the diagonal.

use std::ops::Range;

use super::CUSOLVER;
use super::context::{Job, WORK_BYTES, stream_of, work_bytes, work_size};
use super::matrix::{Element, Matrix, Part, corner, magnifier, norm, panels, shape, subtract_multiple};
use crate::arrays::Array;
use crate::call::api;
use crate::cublas::{Operation, is_second};
use crate::device::Device;
use crate::errors::{Result, count, require};
use crate::ffi::{Handle, Out, Pointer};
use crate::numbers::in_double;

pub struct Qr<N> {
    pub factors: Matrix<N>,
    pub tau: Vec<N>,
}

/// Turns a column into R's element, which is real and has the other sign, over the rest of v. It gives τ.
fn reflect<N: Element>(column: &mut [N]) -> N {
    if column[1..].iter().all(N::is_zero) && column[0].widened().im == 0.0 {
        return N::zero();
    }
    let scale = magnifier(norm(column));
    column.iter_mut().for_each(|value| *value *= N::real(scale));
    let (first, rest) = (column[0].widened(), norm(&column[1..]));
    let beta = -first.norm().hypot(rest).copysign(first.re);
    column[1..].iter_mut().for_each(|value| *value = value.over(N::of(first - beta)));
    column[0] = N::real(beta / scale);
    N::of((beta - first) / beta)
}

impl<N: Element> Qr<N> {
    pub fn new(a: Matrix<N>) -> Result<Qr<N>> {
        let (rows, columns, mut qr) = (a.rows, a.columns, Qr { factors: a, tau: Vec::new() });
        for panel in panels(rows.min(columns)) {
            for step in panel.clone() {
                let (column, others) = qr.factors.split(step, panel.end);
                let (tau, v) = (reflect(&mut column[step..]), &column[step + 1..]);
                for other in others {
                    let dot = v
                        .iter()
                        .zip(&other[step + 1..])
                        .fold(other[step], |sum, (v, &x)| sum + v.conjugate() * x);
                    other[step] -= tau.conjugate() * dot;
                    subtract_multiple(&mut other[step + 1..], tau.conjugate() * dot, v);
                }
                qr.tau.push(tau);
            }
            let (v, t) = qr.block_reflector(panel.clone())?;
            let sums = t
                .adjoint()
                .times(&v.adjoint().times(&qr.factors.block(panel.start..rows, panel.end..columns))?)?;
            qr.factors.subtract_product([panel.start, panel.end], &v, &sums)?;
        }
        Ok(qr)
    }

    /// Only the reflections are read.
    fn load(device: &Device, a: &Array, tau: &Array) -> Result<Qr<N>> {
        Ok(Qr {
            factors: Matrix::load_part(device, &corner(a, [shape(a)[0], tau.len()]), Part::UnitLower)?,
            tau: device.load(tau)?,
        })
    }

    pub fn store(&self, device: &Device, a: &Array, tau: &Array) -> Result {
        self.factors.store(device, a).and_then(|()| device.store(tau, &self.tau))
    }

    /// V and T, such that the product of these reflections is I - V T Vᴴ from their first row on.
    fn block_reflector(&self, panel: Range<usize>) -> Result<(Matrix<N>, Matrix<N>)> {
        let mut v = self.factors.block(panel.start..self.factors.rows, panel.clone());
        for (at, column) in v.columns_mut().enumerate() {
            column[..at].fill(N::zero());
            column[at] = N::one();
        }
        let (dots, mut t) = (v.adjoint().times(&v)?, Matrix::<N>::zeros([panel.len(); 2])?);
        for (column, &tau) in self.tau[panel].iter().enumerate() {
            for row in 0..column {
                t[[row, column]] =
                    -tau * (row..column).fold(N::zero(), |sum, at| sum + t[[row, at]] * dots[[at, column]]);
            }
            t[[column, column]] = tau;
        }
        Ok((v, t))
    }

    /// Q C, or Qᴴ C.
    fn apply(&self, is_adjoint: bool, mut c: Matrix<N>) -> Result<Matrix<N>> {
        let mut order: Vec<_> = panels(self.tau.len()).collect();
        if !is_adjoint {
            order.reverse();
        }
        for panel in order {
            let (v, t) = self.block_reflector(panel.clone())?;
            let sums = v.adjoint().times(&c.block(panel.start..c.rows, 0..c.columns))?;
            c.subtract_product(
                [panel.start, 0],
                &v,
                &if is_adjoint { t.adjoint() } else { t }.times(&sums)?,
            )?;
        }
        Ok(c)
    }

    /// Qᴴ B with the solution in its first rows. There must be no fewer rows than columns.
    pub fn least_squares(&self, b: Matrix<N>) -> Result<Matrix<N>> {
        let (mut b, size) = (self.apply(true, b)?, self.factors.columns);
        let mut x = b.block(0..size, 0..b.columns);
        self.factors.block(0..size, 0..size).solve(Part::Upper, &mut x)?;
        b.update([0, 0], &x, |target, value| *target = value);
        Ok(b)
    }
}

/// `geqrf`
pub fn factorise(device: &Device, a: &Array, tau: &Array) -> Result {
    in_double!(a.kind, N => Qr::<N>::new(Matrix::load(device, a)?)?.store(device, a, tau))
}

fn geqrf(job: Job, [m, n, lda]: [i64; 3], a: Pointer, tau: Pointer) -> Result {
    let (a, tau) =
        (job.matrix(c"A", a, [m, n], lda)?, Array::dense(c"tau", tau, job.kind, m.min(n) as usize));
    job.run(move |device| factorise(device, &a, &tau).map(|()| 0))
}

api! { CUSOLVER:
    fn cusolverDnSgeqrf | cusolverDnDgeqrf | cusolverDnCgeqrf | cusolverDnZgeqrf(
        call, handle: Handle, m: i32, n: i32, a: Pointer, lda: i32, tau: Pointer, work: Pointer, lwork: i32,
        info: Pointer,
    ) {
        geqrf(Job::new(call, handle, info)?.with_work(work, lwork)?, [m, n, lda].map(i64::from), a, tau)
    }

    fn cusolverDnXgeqrf_bufferSize(
        _, handle: Handle, _params: Handle, m: i64, n: i64, _a_type: u32, _a: Pointer, lda: i64,
        _tau_type: u32, _tau: Pointer, _compute: u32, on_device: Out<usize>, on_host: Out<usize>,
    ) {
        work_bytes(handle, &[m, n, lda], on_device, on_host)
    }

    fn cusolverDnXgeqrf(
        call, handle: Handle, _params: Handle, m: i64, n: i64, a_type: u32, a: Pointer, lda: i64,
        tau_type: u32, tau: Pointer, compute: u32, work: Pointer, bytes: usize, _host_work: Pointer,
        _host_bytes: usize, info: Pointer,
    ) {
        geqrf(
            Job::typed(call, handle, info, &[a_type, tau_type, compute])?.with_bytes(work, bytes)?,
            [m, n, lda],
            a,
            tau,
        )
    }

    fn cusolverDnSorgqr_bufferSize | cusolverDnDorgqr_bufferSize | cusolverDnCungqr_bufferSize
        | cusolverDnZungqr_bufferSize(
        _, handle: Handle, m: i32, n: i32, k: i32, _a: Pointer, lda: i32, _tau: Pointer, lwork: Out<i32>,
    ) {
        work_size(handle, &[m, n, k, lda], lwork)
    }

    fn cusolverDnSorgqr | cusolverDnDorgqr | cusolverDnCungqr | cusolverDnZungqr(
        call, handle: Handle, m: i32, n: i32, k: i32, a: Pointer, lda: i32, tau: Pointer, work: Pointer,
        lwork: i32, info: Pointer,
    ) {
        let job = Job::new(call, handle, info)?.with_work(work, lwork)?;
        let (a, tau) =
            (job.matrix(c"A", a, [m, n], lda)?, Array::dense(c"tau", tau, job.kind, count("k", k)?));
        require(m >= n && n >= k, "m, n and k don't fall in that order")?;
        job.run(move |device| in_double!(a.kind, N => {
            device.will_write(&a)?;
            Qr::<N>::load(device, &a, &tau)?.apply(false, Matrix::identity(shape(&a))?)?.store(device, &a).map(|()| 0)
        }))
    }

    fn cusolverDnSormqr_bufferSize | cusolverDnDormqr_bufferSize | cusolverDnCunmqr_bufferSize
        | cusolverDnZunmqr_bufferSize(
        _, handle: Handle, _side: u32, _trans: u32, m: i32, n: i32, k: i32, _a: Pointer, lda: i32,
        _tau: Pointer, _c: Pointer, ldc: i32, lwork: Out<i32>,
    ) {
        work_size(handle, &[m, n, k, lda, ldc], lwork)
    }

    fn cusolverDnSormqr | cusolverDnDormqr | cusolverDnCunmqr | cusolverDnZunmqr(
        call, handle: Handle, side: u32, trans: u32, m: i32, n: i32, k: i32, a: Pointer, lda: i32,
        tau: Pointer, c: Pointer, ldc: i32, work: Pointer, lwork: i32, info: Pointer,
    ) {
        let job = Job::new(call, handle, info)?.with_work(work, lwork)?;
        let (is_right, Operation { transposes, conjugates }) =
            (is_second("side", side)?, Operation::of("trans", trans)?);
        let order = if is_right { n } else { m };
        require(k <= order, "k is more than Q's order")?;
        require(
            transposes == conjugates || !job.kind.is_complex(),
            "a complex Q has only its conjugate transpose",
        )?;
        let (a, c) = (job.matrix(c"A", a, [order, k], lda)?, job.matrix(c"C", c, [m, n], ldc)?);
        let tau = Array::dense(c"tau", tau, job.kind, k as usize);
        job.run(move |device| in_double!(a.kind, N => {
            let (qr, given) = (Qr::<N>::load(device, &a, &tau)?, Matrix::load(device, &c)?);
            let product = if is_right { qr.apply(!transposes, given.adjoint())?.adjoint() } else { qr.apply(transposes, given)? };
            product.store(device, &c).map(|()| 0)
        }))
    }

    fn cusolverDnSSgels_bufferSize | cusolverDnSHgels_bufferSize | cusolverDnSBgels_bufferSize
        | cusolverDnSXgels_bufferSize | cusolverDnDDgels_bufferSize | cusolverDnDSgels_bufferSize
        | cusolverDnDHgels_bufferSize | cusolverDnDBgels_bufferSize | cusolverDnDXgels_bufferSize
        | cusolverDnCCgels_bufferSize | cusolverDnCEgels_bufferSize | cusolverDnCKgels_bufferSize
        | cusolverDnCYgels_bufferSize | cusolverDnZZgels_bufferSize | cusolverDnZCgels_bufferSize
        | cusolverDnZEgels_bufferSize | cusolverDnZKgels_bufferSize | cusolverDnZYgels_bufferSize(
        _, handle: Handle, m: i32, n: i32, nrhs: i32, _a: Pointer, _lda: i32, _b: Pointer, _ldb: i32,
        _x: Pointer, _ldx: i32, _work: Pointer, bytes: Out<usize>,
    ) {
        stream_of(handle).and(count("m, n or nrhs", m.min(n).min(nrhs))).and_then(|_| bytes.set(WORK_BYTES))
    }

    /// As with `gesv`, no iteration is needed.
    fn cusolverDnSSgels | cusolverDnSHgels | cusolverDnSBgels | cusolverDnSXgels | cusolverDnDDgels
        | cusolverDnDSgels | cusolverDnDHgels | cusolverDnDBgels | cusolverDnDXgels | cusolverDnCCgels
        | cusolverDnCEgels | cusolverDnCKgels | cusolverDnCYgels | cusolverDnZZgels | cusolverDnZCgels
        | cusolverDnZEgels | cusolverDnZKgels | cusolverDnZYgels(
        call, handle: Handle, m: i32, n: i32, nrhs: i32, a: Pointer, lda: i32, b: Pointer, ldb: i32,
        x: Pointer, ldx: i32, work: Pointer, bytes: usize, iterations: Out<i32>, info: Pointer,
    ) {
        let job = Job::new(call, handle, info)?.with_bytes(work, bytes)?;
        let (a, b, x) = (
            job.matrix(c"A", a, [m, n], lda)?,
            job.matrix(c"B", b, [m, nrhs], ldb)?,
            job.matrix(c"X", x, [n, nrhs], ldx)?,
        );
        require(m >= n, "m is less than n").and_then(|()| iterations.set(0))?;
        job.run(move |device| in_double!(a.kind, N => {
            let solved = Qr::<N>::new(Matrix::load(device, &a)?)?.least_squares(Matrix::load(device, &b)?)?;
            solved.block(0..n as usize, 0..nrhs as usize).store(device, &x).map(|()| 0)
        }))
    }
}
