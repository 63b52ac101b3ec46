//! Products of a sparse and a dense matrix, and the sampled product of two dense ones.

use super::CUSPARSE;
use super::context::{Properties, Sparse, compute_type, optional_workspace, require_equal, workspace_size};
use super::dense::Dense;
use super::descriptors::MATRICES;
use super::matrix::Matrix;
use crate::arrays::{Array, Scalar};
use crate::call::{Call, api};
use crate::device::{Device, zeros};
use crate::errors::{Result, count, require};
use crate::ffi::{Handle, In, Out, Pointer};
use crate::numbers::{Number, in_double};

/// Each input has the result's count of matrices, or one.
fn check_batches(inputs: [usize; 2], result: usize, result_stride: i64) -> Result {
    require(result == 1 || result_stride > 0, "the batch's results are all in one place")?;
    require(inputs.iter().all(|&it| it == 1 || it == result), "the operands' batch counts differ")
}

fn check_shapes(a: [usize; 2], b: [usize; 2], c: [usize; 2]) -> Result {
    require_equal("the left factor's columns and the right one's rows", a[1], b[0])?;
    require_equal("the left factor's rows and the result's", a[0], c[0])?;
    require_equal("the right factor's columns and the result's", b[1], c[1])
}

/// C = alpha A B + beta C
struct Product {
    a: Matrix,
    b: Dense,
    c: Dense,
}

impl Product {
    fn of_vector(op: u32, a: Handle, x: Handle, y: Handle) -> Result<Product> {
        Product::new(MATRICES.get(a)?.after(op)?, Dense::vector(c"x", x)?, Dense::vector(c"y", y)?)
    }

    fn of_matrix([op_a, op_b]: [u32; 2], a: Handle, b: Handle, c: Handle) -> Result<Product> {
        Product::new(
            MATRICES.get(a)?.after(op_a)?,
            Dense::matrix(c"B", b)?.after(op_b)?,
            Dense::matrix(c"C", c)?,
        )
    }

    fn new(a: Matrix, b: Dense, c: Dense) -> Result<Product> {
        check_shapes([a.rows(), a.columns()], [b.rows, b.columns], [c.rows, c.columns])?;
        check_batches([a.batches, b.batches], c.batches, c.batch_stride).map(|()| Product { a, b, c })
    }

    fn compute<N: Number>(&self, device: &Device, batch: usize, [alpha, beta]: &[Scalar; 2]) -> Result {
        let (a, b, c) = (self.a.batch(batch), self.b.batch(batch), self.c.batch(batch));
        let (alpha, width): (N, _) = (device.scalar(alpha)?, c.columns);
        let entries = a.entries(device, &|row, column| {
            device.will_read(b.row(column)).and_then(|()| device.will_write(c.row(row)))
        })?;
        let (left, right) =
            (a.load::<N>(device, &entries)?, b.load_rows::<N>(device, entries.iter().map(|it| it.column))?);
        let mut result = c.load_scaled::<N>(device, device.scalar(beta)?)?;
        for entry in entries {
            let (factor, row) = (alpha * left[entry.at], &right[entry.column * width..][..width]);
            result[entry.row * width..][..width]
                .iter_mut()
                .zip(row)
                .for_each(|(sum, &value)| *sum += factor * value);
        }
        c.store(device, &result)
    }

    fn enqueue(
        self,
        call: Call,
        handle: Handle,
        [alpha, beta]: [In<u8>; 2],
        compute: u32,
        buffer: Pointer,
    ) -> Result {
        let (sparse, kind) =
            (Sparse::of(handle)?, compute_type(compute, &[self.a.kind(), self.b.kind()], self.c.kind())?);
        let factors = sparse.factors(alpha, beta, kind)?;
        sparse.enqueue(call, optional_workspace(buffer), move |device| {
            (0..self.c.batches)
                .try_for_each(|batch| in_double!(kind, N => self.compute::<N>(device, batch, &factors)))
        })
    }
}

/// C = alpha A B + beta C, where C has entries.
struct Sampled {
    a: Dense,
    /// B's transpose.
    b: Dense,
    c: Matrix,
}

impl Sampled {
    fn new([op_a, op_b]: [u32; 2], a: Handle, b: Handle, c: Handle) -> Result<Sampled> {
        let (a, b, c) =
            (Dense::matrix(c"A", a)?.after(op_a)?, Dense::matrix(c"B", b)?.after(op_b)?, MATRICES.get(c)?);
        check_shapes([a.rows, a.columns], [b.rows, b.columns], c.shape)?;
        check_batches([a.batches, b.batches], c.batches, c.batch_strides[2]).map(|()| Sampled {
            a,
            b: b.transposed(),
            c,
        })
    }

    fn compute<N: Number>(&self, device: &Device, batch: usize, [alpha, beta]: &[Scalar; 2]) -> Result {
        let (a, b, c) = (self.a.batch(batch), self.b.batch(batch), self.c.batch(batch));
        let (alpha, beta, depth): (N, N, _) = (device.scalar(alpha)?, device.scalar(beta)?, a.columns);
        let entries = c.entries(device, &|row, column| device.will_read([a.row(row), b.row(column)]))?;
        let left = a.load_rows::<N>(device, entries.iter().map(|it| it.row))?;
        let right = b.load_rows::<N>(device, entries.iter().map(|it| it.column))?;
        let samples = c.select(device, &entries)?;
        let mut values: Vec<N> =
            if beta.is_zero() { zeros(c.values().len())? } else { samples.load(device)? };
        for entry in entries {
            let pairs = left[entry.row * depth..][..depth].iter().zip(&right[entry.column * depth..]);
            values[entry.at] =
                alpha * pairs.fold(N::zero(), |sum, (&a, &b)| sum + a * b) + beta * values[entry.at];
        }
        samples.store(device, &values)
    }
}

/// We prepare nothing.
fn preprocess(call: Call, handle: Handle, buffer: Pointer) -> Result {
    Sparse::of(handle)?.enqueue(call, optional_workspace(buffer), |_| Ok(()))
}

api! { CUSPARSE:
    fn cusparseSpMV_bufferSize(
        _, handle: Handle, op: u32, _alpha: Pointer, a: Handle, x: Handle, _beta: Pointer, y: Handle,
        _compute: u32, _alg: u32, size: Out<usize>,
    ) {
        Product::of_vector(op, a, x, y).and_then(|_| workspace_size(handle, size))
    }

    fn cusparseSpMV_preprocess(
        call, handle: Handle, op: u32, _alpha: Pointer, a: Handle, x: Handle, _beta: Pointer, y: Handle,
        _compute: u32, _alg: u32, buffer: Pointer,
    ) {
        Product::of_vector(op, a, x, y).and_then(|_| preprocess(call, handle, buffer))
    }

    fn cusparseSpMV(
        call, handle: Handle, op: u32, alpha: In<u8>, a: Handle, x: Handle, beta: In<u8>, y: Handle,
        compute: u32, _alg: u32, buffer: Pointer,
    ) {
        Product::of_vector(op, a, x, y)?.enqueue(call, handle, [alpha, beta], compute, buffer)
    }

    fn cusparseSpMM_bufferSize(
        _, handle: Handle, op_a: u32, op_b: u32, _alpha: Pointer, a: Handle, b: Handle, _beta: Pointer,
        c: Handle, _compute: u32, _alg: u32, size: Out<usize>,
    ) {
        Product::of_matrix([op_a, op_b], a, b, c).and_then(|_| workspace_size(handle, size))
    }

    fn cusparseSpMM_preprocess(
        call, handle: Handle, op_a: u32, op_b: u32, _alpha: Pointer, a: Handle, b: Handle, _beta: Pointer,
        c: Handle, _compute: u32, _alg: u32, buffer: Pointer,
    ) {
        Product::of_matrix([op_a, op_b], a, b, c).and_then(|_| preprocess(call, handle, buffer))
    }

    fn cusparseSpMM(
        call, handle: Handle, op_a: u32, op_b: u32, alpha: In<u8>, a: Handle, b: Handle, beta: In<u8>,
        c: Handle, compute: u32, _alg: u32, buffer: Pointer,
    ) {
        Product::of_matrix([op_a, op_b], a, b, c)?.enqueue(call, handle, [alpha, beta], compute, buffer)
    }

    fn cusparseSDDMM_bufferSize(
        _, handle: Handle, op_a: u32, op_b: u32, _alpha: Pointer, a: Handle, b: Handle, _beta: Pointer,
        c: Handle, _compute: u32, _alg: u32, size: Out<usize>,
    ) {
        Sampled::new([op_a, op_b], a, b, c).and_then(|_| workspace_size(handle, size))
    }

    fn cusparseSDDMM_preprocess(
        call, handle: Handle, op_a: u32, op_b: u32, _alpha: Pointer, a: Handle, b: Handle, _beta: Pointer,
        c: Handle, _compute: u32, _alg: u32, buffer: Pointer,
    ) {
        Sampled::new([op_a, op_b], a, b, c).and_then(|_| preprocess(call, handle, buffer))
    }

    fn cusparseSDDMM(
        call, handle: Handle, op_a: u32, op_b: u32, alpha: In<u8>, a: Handle, b: Handle, beta: In<u8>,
        c: Handle, compute: u32, _alg: u32, buffer: Pointer,
    ) {
        let (sparse, product) = (Sparse::of(handle)?, Sampled::new([op_a, op_b], a, b, c)?);
        let kind = compute_type(compute, &[product.a.kind(), product.b.kind()], product.c.kind())?;
        let factors = sparse.factors(alpha, beta, kind)?;
        sparse.enqueue(call, optional_workspace(buffer), move |device| {
            (0..product.c.batches)
                .try_for_each(|batch| in_double!(kind, N => product.compute::<N>(device, batch, &factors)))
        })
    }

    fn cusparseSbsrmv | cusparseDbsrmv | cusparseCbsrmv | cusparseZbsrmv(
        call, handle: Handle, direction: u32, op: u32, mb: i32, nb: i32, nnzb: i32, alpha: In<u8>,
        descriptor: Handle, values: Pointer, offsets: Pointer, indices: Pointer, block: i32, x: Pointer,
        beta: In<u8>, y: Pointer,
    ) {
        let kind = call.kind();
        let a = Matrix::bsr(
            kind,
            [mb, nb, nnzb],
            [values, offsets, indices],
            Properties::general(descriptor)?,
            direction,
            block,
        )?
        .after(op)?;
        let (x, y) = (
            Dense::column(Array::new(c"x", x, kind), a.columns()),
            Dense::column(Array::new(c"y", y, kind), a.rows()),
        );
        Product::new(a, x, y)?.enqueue(call, handle, [alpha, beta], kind.code(), Pointer(0))
    }

    fn cusparseSbsrmm | cusparseDbsrmm | cusparseCbsrmm | cusparseZbsrmm(
        call, handle: Handle, direction: u32, op_a: u32, op_b: u32, mb: i32, n: i32, kb: i32, nnzb: i32,
        alpha: In<u8>, descriptor: Handle, values: Pointer, offsets: Pointer, indices: Pointer, block: i32,
        b: Pointer, ldb: i32, beta: In<u8>, c: Pointer, ldc: i32,
    ) {
        let (kind, n) = (call.kind(), count("n", n)?);
        let a = Matrix::bsr(
            kind,
            [mb, kb, nnzb],
            [values, offsets, indices],
            Properties::general(descriptor)?,
            direction,
            block,
        )?
        .after(op_a)?;
        let stored = if op_b == 0 { [a.columns(), n] } else { [n, a.columns()] };
        let b = Dense::new(Array::new(c"B", b, kind), stored, ldb, false)?.after(op_b)?;
        let c = Dense::new(Array::new(c"C", c, kind), [a.rows(), n], ldc, false)?;
        Product::new(a, b, c)?.enqueue(call, handle, [alpha, beta], kind.code(), Pointer(0))
    }
}
