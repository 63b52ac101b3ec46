//! Level 3 for symmetric, Hermitian, triangular and diagonal matrices, and sums of matrices.

use super::CUBLAS;
use super::context::Blas;
use super::gemm::multiply;
use super::matrix_vector::is_hermitian;
use super::operands::{Batch, Operation, Vector, is_second, scaled, transposed};
use super::storage::{Layout, Stored, Triangular};
use crate::arrays::Array;
use crate::call::{Call, api};
use crate::device::zeros;
use crate::errors::{Result, count, require};
use crate::ffi::{Handle, In, Int, Pointer};
use crate::numbers::{DataType, Number, in_double};
use crate::products::{Factor, in_parallel, products};

/// A matrix's address and leading dimension.
type Given = (Pointer, i64);

fn shape([m, n]: [i64; 2]) -> Result<[usize; 2]> {
    Ok([count("m", m)?, count("n", n)?])
}

/// The square matrix that stands on one side of one with these rows and columns, and whether that is the right.
fn square(call: Call, [side, uplo]: [u32; 2], [m, n]: [i64; 2], a: Given) -> Result<(Stored, bool)> {
    let is_right = is_second("side", side)?;
    Ok((
        Stored::triangle(c"A", a.0, call.kind(), uplo, if is_right { n } else { m }, Layout::Full(a.1))?,
        is_right,
    ))
}

/// Adds alpha op(A) op(B)ᵀ to a triangle of beta C, and for the functions of rank 2k its mirror image.
fn update(
    call: Call,
    handle: Handle,
    c: Stored,
    (trans, k): (u32, i64),
    factors: [In<u8>; 2],
    (a, input): (Given, DataType),
    b: Option<Given>,
) -> Result {
    let (blas, kind, is_hermitian, is_mirrored) =
        (Blas::of(handle)?, call.kind(), is_hermitian(call), call.name().ends_with("2k"));
    let (first, n, k) = (Operation::of("trans", trans)?, c.shape[0], count("k", k)?);
    require(
        !kind.is_complex() || !first.transposes || first.conjugates == is_hermitian,
        "trans doesn't suit this function",
    )?;
    let second = Operation { transposes: !first.transposes, conjugates: is_hermitian && !first.transposes };
    let matrix = |name, (at, leading): Given| Array::matrix(name, at, input, first.stored([n, k]), leading);
    let real_if = |is_real| if is_real { kind.real() } else { kind };
    let (alpha_kind, a) = (real_if(is_hermitian && b.is_none()), matrix(c"A", a)?);
    let b = b.map_or(Ok(a.clone()), |b| matrix(c"B", b))?;
    if n == 0 {
        return Ok(());
    }
    let (alpha, beta) = (
        blas.scalar(c"alpha", factors[0], alpha_kind)?,
        blas.scalar(c"beta", factors[1], real_if(is_hermitian))?,
    );
    call.enqueue(blas.stream, move |device| {
        in_double!(kind, N => {
            let (alpha, arrays) = (device.scalar::<N>(&alpha)?, c.arrays(device, true)?);
            let mut values = scaled(device, &arrays, device.scalar::<N>(&beta)?)?;
            let pair = [(a.as_ref(), first), (b.as_ref(), second)];
            let sums = if alpha == N::real(0.0) { zeros(n * n)? } else { multiply::<N>(device, [n, n, k], pair)? };
            for ((row, column), value) in c.places().zip(&mut values) {
                *value += alpha * sums[column * n + row];
                if is_mirrored {
                    *value += Operation { transposes: true, conjugates: is_hermitian }.on_element(alpha * sums[row * n + column]);
                }
                *value = if is_hermitian && row == column { N::real(value.widened().re) } else { *value };
            }
            device.store(&arrays, &values)
        })
    })
}

/// C = alpha op(A) B or alpha B op(A) with a triangular A, or the same with its inverse.
fn apply(
    call: Call,
    handle: Handle,
    (a, is_right): (Stored, bool),
    [trans, diag]: [u32; 2],
    alpha: In<u8>,
    [b, c]: [Array; 2],
    batch: Batch,
) -> Result {
    let (blas, a, operation) = (Blas::of(handle)?, a.with_diagonal(diag)?, Operation::of("trans", trans)?);
    let (m, n, solves) = (b.axes[0].0, b.axes[1].0, call.name().contains("trsm"));
    if b.len() == 0 {
        return Ok(());
    }
    let alpha = blas.scalar(c"alpha", alpha, b.kind)?;
    call.enqueue(blas.stream, move |device| {
        in_double!(b.kind, N => {
            let alpha = device.scalar::<N>(&alpha)?;
            for at in 0..batch.count {
                let member = |operand: usize, first| batch.spacings[operand].member(device, first, at);
                let mut values = scaled(device, member(1, &b)?.as_ref(), alpha)?;
                if alpha != N::real(0.0) {
                    // From the right, it is the transpose from the left.
                    let operation = if is_right { operation.then_transpose() } else { operation };
                    let triangular = Triangular::load(device, &a.at(member(0, &a.start)?.address), operation)?;
                    values = if is_right { transposed(&values, m) } else { values };
                    let columns = values.chunks_mut(a.shape[0]);
                    in_parallel(triangular.work() * columns.len(), columns, |column| triangular.apply(column, solves));
                    values = if is_right { transposed(&values, n) } else { values };
                }
                device.store(member(2, &c)?, &values)?;
            }
            Ok(())
        })
    })
}

api! { CUBLAS + "_64":
    fn cublasSsymm_v2 | cublasDsymm_v2 | cublasCsymm_v2 | cublasZsymm_v2 | cublasChemm_v2 | cublasZhemm_v2(
        call, handle: Handle, side: u32, uplo: u32, m: Int, n: Int, alpha: In<u8>, a: Pointer, lda: Int, b: Pointer, ldb: Int,
        beta: In<u8>, c: Pointer, ldc: Int,
    ) {
        let (blas, kind, is_hermitian) = (Blas::of(handle)?, call.kind(), is_hermitian(call));
        let ((a, is_right), [m, n]) = (square(call, [side, uplo], [m, n], (a, lda))?, shape([m, n])?);
        let (b, c) = (Array::matrix(c"B", b, kind, [m, n], ldb)?, Array::matrix(c"C", c, kind, [m, n], ldc)?);
        if c.len() == 0 {
            return Ok(());
        }
        let (alpha, beta, k) = (blas.scalar(c"alpha", alpha, kind)?, blas.scalar(c"beta", beta, kind)?, a.shape[0]);
        call.enqueue(blas.stream, move |device| {
            in_double!(kind, N => {
                let (alpha, mut values) = (device.scalar::<N>(&alpha)?, scaled(device, c.as_ref(), device.scalar::<N>(&beta)?)?);
                if alpha != N::real(0.0) {
                    let (triangle, other) = (a.load::<N>(device)?, device.load::<N>(&b)?);
                    let mut whole = zeros(k * k)?;
                    a.mirrored(&triangle, is_hermitian, |row, column, value| whole[column * k + row] = value);
                    let [whole, other] = [&whole, &other].map(|values| Factor { values, is_transposed: false });
                    let sums = products([m, n, k], &[if is_right { (other, whole) } else { (whole, other) }])?;
                    values.iter_mut().zip(sums).for_each(|(value, sum)| *value += alpha * sum);
                }
                device.store(&c, &values)
            })
        })
    }

    fn cublasSsyrk_v2 | cublasDsyrk_v2 | cublasCsyrk_v2 | cublasZsyrk_v2 | cublasCherk_v2 | cublasZherk_v2(
        call, handle: Handle, uplo: u32, trans: u32, n: Int, k: Int, alpha: In<u8>, a: Pointer, lda: Int, beta: In<u8>, c: Pointer, ldc: Int,
    ) {
        let c = Stored::triangle(c"C", c, call.kind(), uplo, n, Layout::Full(ldc))?;
        update(call, handle, c, (trans, k), [alpha, beta], ((a, lda), call.kind()), None)
    }

    fn cublasCsyrkEx | cublasCsyrk3mEx | cublasCherkEx | cublasCherk3mEx(
        call, handle: Handle, uplo: u32, trans: u32, n: Int, k: Int, alpha: In<u8>, a: Pointer, a_type: u32, lda: Int,
        beta: In<u8>, c: Pointer, c_type: u32, ldc: Int,
    ) {
        let c = Stored::triangle(c"C", c, DataType::of(c_type)?, uplo, n, Layout::Full(ldc))?;
        update(call, handle, c, (trans, k), [alpha, beta], ((a, lda), DataType::of(a_type)?), None)
    }

    fn cublasSsyr2k_v2 | cublasDsyr2k_v2 | cublasCsyr2k_v2 | cublasZsyr2k_v2 | cublasCher2k_v2 | cublasZher2k_v2
        | cublasSsyrkx | cublasDsyrkx | cublasCsyrkx | cublasZsyrkx | cublasCherkx | cublasZherkx(
        call, handle: Handle, uplo: u32, trans: u32, n: Int, k: Int, alpha: In<u8>, a: Pointer, lda: Int, b: Pointer, ldb: Int,
        beta: In<u8>, c: Pointer, ldc: Int,
    ) {
        let c = Stored::triangle(c"C", c, call.kind(), uplo, n, Layout::Full(ldc))?;
        update(call, handle, c, (trans, k), [alpha, beta], ((a, lda), call.kind()), Some((b, ldb)))
    }

    fn cublasStrmm_v2 | cublasDtrmm_v2 | cublasCtrmm_v2 | cublasZtrmm_v2(
        call, handle: Handle, side: u32, uplo: u32, trans: u32, diag: u32, m: Int, n: Int, alpha: In<u8>, a: Pointer, lda: Int,
        b: Pointer, ldb: Int, c: Pointer, ldc: Int,
    ) {
        let (a, shape) = (square(call, [side, uplo], [m, n], (a, lda))?, shape([m, n])?);
        let ends = [Array::matrix(c"B", b, call.kind(), shape, ldb)?, Array::matrix(c"C", c, call.kind(), shape, ldc)?];
        apply(call, handle, a, [trans, diag], alpha, ends, Batch::ONE)
    }

    fn cublasStrsm_v2 | cublasDtrsm_v2 | cublasCtrsm_v2 | cublasZtrsm_v2(
        call, handle: Handle, side: u32, uplo: u32, trans: u32, diag: u32, m: Int, n: Int, alpha: In<u8>, a: Pointer, lda: Int,
        b: Pointer, ldb: Int,
    ) {
        let (a, b) = (square(call, [side, uplo], [m, n], (a, lda))?, Array::matrix(c"B", b, call.kind(), shape([m, n])?, ldb)?);
        apply(call, handle, a, [trans, diag], alpha, [b.clone(), b], Batch::ONE)
    }

    fn cublasStrsmBatched | cublasDtrsmBatched | cublasCtrsmBatched | cublasZtrsmBatched(
        call, handle: Handle, side: u32, uplo: u32, trans: u32, diag: u32, m: Int, n: Int, alpha: In<u8>, a: Pointer, lda: Int,
        b: Pointer, ldb: Int, batch_count: Int,
    ) {
        let (a, b) = (square(call, [side, uplo], [m, n], (a, lda))?, Array::matrix(c"B", b, call.kind(), shape([m, n])?, ldb)?);
        apply(call, handle, a, [trans, diag], alpha, [b.clone(), b], Batch::listed(batch_count)?)
    }

    /// C = alpha op(A) + beta op(B)
    fn cublasSgeam | cublasDgeam | cublasCgeam | cublasZgeam(
        call, handle: Handle, transa: u32, transb: u32, m: Int, n: Int, alpha: In<u8>, a: Pointer, lda: Int, beta: In<u8>,
        b: Pointer, ldb: Int, c: Pointer, ldc: Int,
    ) {
        let (blas, kind, shape) = (Blas::of(handle)?, call.kind(), shape([m, n])?);
        let term = |name, (trans, operation), (factor_name, factor), (at, leading): Given| {
            let operation = Operation::of(trans, operation)?;
            require(at != c || (leading == ldc && !operation.transposes), "it can't work in place with another layout")?;
            Ok((blas.scalar(factor_name, factor, kind)?, Array::matrix(name, at, kind, operation.stored(shape), leading)?, operation))
        };
        let terms = [term(c"A", ("transa", transa), (c"alpha", alpha), (a, lda))?, term(c"B", ("transb", transb), (c"beta", beta), (b, ldb))?];
        let c = Array::matrix(c"C", c, kind, shape, ldc)?;
        call.enqueue(blas.stream, move |device| {
            in_double!(kind, N => {
                let mut values = scaled(device, c.as_ref(), N::real(0.0))?;
                for (factor, matrix, operation) in &terms {
                    let factor = device.scalar::<N>(factor)?;
                    if factor != N::real(0.0) {
                        let term = operation.on_matrix(device.load::<N>(matrix)?, matrix.axes[0].0);
                        values.iter_mut().zip(term).for_each(|(value, term)| *value += factor * term);
                    }
                }
                device.store(&c, &values)
            })
        })
    }

    /// C = diag(x) A, or A diag(x)
    fn cublasSdgmm | cublasDdgmm | cublasCdgmm | cublasZdgmm(
        call, handle: Handle, mode: u32, m: Int, n: Int, a: Pointer, lda: Int, x: Pointer, incx: Int, c: Pointer, ldc: Int,
    ) {
        let (kind, is_right, [m, n]) = (call.kind(), is_second("mode", mode)?, shape([m, n])?);
        let (a, c) = (Array::matrix(c"A", a, kind, [m, n], lda)?, Array::matrix(c"C", c, kind, [m, n], ldc)?);
        let x = Vector::new(c"x", x, kind, if a.len() == 0 { 0 } else if is_right { n } else { m }, incx);
        call.enqueue(Blas::of(handle)?.stream, move |device| {
            in_double!(kind, N => {
                let (mut values, xs) = (device.load::<N>(&a)?, x.load::<N>(device)?);
                values.iter_mut().enumerate().for_each(|(at, value)| *value *= xs[if is_right { at / m } else { at % m }]);
                device.store(&c, &values)
            })
        })
    }
}
