//! Level 2: a matrix with vectors.

use super::CUBLAS;
use super::context::Blas;
use super::operands::{Batch, Operation, Vector, scaled};
use super::storage::{Layout, Stored, Triangular};
use crate::call::{Call, api};
use crate::errors::Result;
use crate::ffi::{Handle, In, Int, Pointer};
use crate::numbers::{DataType, Number, in_double};

/// A vector's address and increment.
type Stepped = (Pointer, i64);

/// What a product makes of the stored elements.
#[derive(Clone, Copy)]
enum Reading {
    General(Operation),
    /// A triangle of a symmetric or a Hermitian matrix.
    Mirrored,
}

/// The names of the functions for Hermitian matrices have an h after their type.
pub fn is_hermitian(call: Call) -> bool {
    call.name()["cublasC".len()..].starts_with('h')
}

/// The types of A and x, and of y. Three capitals name them, with that of the factors between.
fn kinds(call: Call) -> [DataType; 2] {
    match &call.name()["cublas".len()..][..3] {
        "HSH" => [DataType::F16; 2],
        "HSS" => [DataType::F16, DataType::F32],
        "TST" => [DataType::BF16; 2],
        "TSS" => [DataType::BF16, DataType::F32],
        _ => [call.kind(); 2],
    }
}

/// y = alpha A x + beta y
fn multiply(
    call: Call,
    handle: Handle,
    (a, reading): (Stored, Reading),
    [x, y]: [Stepped; 2],
    factors: [In<u8>; 2],
    batch: Batch,
) -> Result {
    let (blas, [input, output], is_hermitian) = (Blas::of(handle)?, kinds(call), is_hermitian(call));
    let [rows, columns] =
        if let Reading::General(operation) = reading { operation.stored(a.shape) } else { a.shape };
    let (x, y) =
        (Vector::stepping(c"x", x.0, input, columns, x.1)?, Vector::stepping(c"y", y.0, output, rows, y.1)?);
    if a.is_empty() {
        return Ok(());
    }
    let kind = if input.size() == 2 { DataType::F32 } else { input };
    let (alpha, beta) = (blas.scalar(c"alpha", factors[0], kind)?, blas.scalar(c"beta", factors[1], kind)?);
    call.enqueue(blas.stream, move |device| {
        in_double!(kind, N => {
            let (alpha, beta) = (device.scalar::<N>(&alpha)?, device.scalar::<N>(&beta)?);
            for at in 0..batch.count {
                let place = |operand: usize, first| Ok(batch.spacings[operand].member(device, first, at)?.address);
                let y = y.at(place(2, &y.array)?);
                let mut ys = scaled(device, y.array.as_ref(), beta)?;
                if y.is_reversed {
                    ys.reverse();
                }
                if alpha != N::real(0.0) {
                    let a = a.at(place(0, &a.start)?);
                    let (values, xs) = (a.load::<N>(device)?, x.at(place(1, &x.array)?).load::<N>(device)?);
                    let mut add = |row: usize, column: usize, value: N| ys[row] += alpha * value * xs[column];
                    match reading {
                        Reading::Mirrored => a.mirrored(&values, is_hermitian, add),
                        Reading::General(operation) => a.places().zip(values).for_each(|((row, column), value)| {
                            let [row, column] = operation.stored([row, column]);
                            add(row, column, operation.on_element(value))
                        }),
                    }
                }
                y.store(device, ys)?;
            }
            Ok(())
        })
    })
}

fn general(call: Call, trans: u32, shape: [i64; 2], (a, lda): Stepped) -> Result<(Stored, Reading)> {
    Ok((Stored::general(a, kinds(call)[0], shape, lda)?, Reading::General(Operation::of("trans", trans)?)))
}

fn triangle(call: Call, a: Pointer, uplo: u32, n: i64, layout: Layout) -> Result<Stored> {
    Stored::triangle(if let Layout::Packed = layout { c"AP" } else { c"A" }, a, call.kind(), uplo, n, layout)
}

/// x = op(A) x, or the solution of that.
fn apply(call: Call, handle: Handle, a: Stored, [trans, diag]: [u32; 2], x: Stepped) -> Result {
    let (a, operation, solves) =
        (a.with_diagonal(diag)?, Operation::of("trans", trans)?, call.name().ends_with("sv"));
    let x = Vector::stepping(c"x", x.0, a.start.kind, a.shape[0], x.1)?;
    call.enqueue(Blas::of(handle)?.stream, move |device| {
        in_double!(a.start.kind, N => {
            let mut values = x.load::<N>(device)?;
            Triangular::load(device, &a, operation)?.apply(&mut values, solves);
            x.store(device, values)
        })
    })
}

/// Adds alpha x yᵀ to A, and for the functions of rank 2 its mirror image. With no y it is x.
fn update(call: Call, handle: Handle, a: Stored, alpha: In<u8>, x: Stepped, y: Option<Stepped>) -> Result {
    let (blas, kind, is_hermitian, is_mirrored) =
        (Blas::of(handle)?, call.kind(), is_hermitian(call), call.name().ends_with('2'));
    let second = Operation { transposes: true, conjugates: is_hermitian || call.name().ends_with('c') };
    let x = Vector::stepping(c"x", x.0, kind, a.shape[0], x.1)?;
    let y = y.map(|y| Vector::stepping(c"y", y.0, kind, a.shape[1], y.1)).transpose()?;
    if a.is_empty() {
        return Ok(());
    }
    let alpha = blas.scalar(c"alpha", alpha, if is_hermitian && y.is_none() { kind.real() } else { kind })?;
    call.enqueue(blas.stream, move |device| {
        in_double!(kind, N => {
            let alpha = device.scalar::<N>(&alpha)?;
            if alpha == N::real(0.0) {
                return Ok(());
            }
            let (xs, ys) = (x.load::<N>(device)?, y.as_ref().unwrap_or(&x).load::<N>(device)?);
            let term = |row: usize, column: usize| alpha * xs[row] * second.on_element(ys[column]);
            let arrays = a.arrays(device, true)?;
            let mut values = device.load::<N>(&arrays)?;
            for ((row, column), value) in a.places().zip(&mut values) {
                *value += term(row, column) + if is_mirrored { second.on_element(term(column, row)) } else { N::real(0.0) };
                *value = if is_hermitian && row == column { N::real(value.widened().re) } else { *value };
            }
            device.store(&arrays, &values)
        })
    })
}

/// Copies a triangle from one layout to another.
fn repack(call: Call, handle: Handle, from: Stored, to: Stored) -> Result {
    call.enqueue(Blas::of(handle)?.stream, move |device| {
        device.put(to.arrays(device, true)?, &device.carry(from.arrays(device, false)?)?)
    })
}

api! { CUBLAS + "_64":
    fn cublasSgemv_v2 | cublasDgemv_v2 | cublasCgemv_v2 | cublasZgemv_v2(
        call, handle: Handle, trans: u32, m: Int, n: Int, alpha: In<u8>, a: Pointer, lda: Int, x: Pointer, incx: Int,
        beta: In<u8>, y: Pointer, incy: Int,
    ) {
        multiply(call, handle, general(call, trans, [m, n], (a, lda))?, [(x, incx), (y, incy)], [alpha, beta], Batch::ONE)
    }

    fn cublasSgemvBatched | cublasDgemvBatched | cublasCgemvBatched | cublasZgemvBatched
        | cublasHSHgemvBatched | cublasHSSgemvBatched | cublasTSTgemvBatched | cublasTSSgemvBatched(
        call, handle: Handle, trans: u32, m: Int, n: Int, alpha: In<u8>, a: Pointer, lda: Int, x: Pointer, incx: Int,
        beta: In<u8>, y: Pointer, incy: Int, batch_count: Int,
    ) {
        let (a, batch) = (general(call, trans, [m, n], (a, lda))?, Batch::listed(batch_count)?);
        multiply(call, handle, a, [(x, incx), (y, incy)], [alpha, beta], batch)
    }

    fn cublasSgemvStridedBatched | cublasDgemvStridedBatched | cublasCgemvStridedBatched | cublasZgemvStridedBatched
        | cublasHSHgemvStridedBatched | cublasHSSgemvStridedBatched | cublasTSTgemvStridedBatched | cublasTSSgemvStridedBatched(
        call, handle: Handle, trans: u32, m: Int, n: Int, alpha: In<u8>, a: Pointer, lda: Int, stride_a: i64,
        x: Pointer, incx: Int, stride_x: i64, beta: In<u8>, y: Pointer, incy: Int, stride_y: i64, batch_count: Int,
    ) {
        let (a, batch) = (general(call, trans, [m, n], (a, lda))?, Batch::strided(batch_count, [stride_a, stride_x, stride_y])?);
        multiply(call, handle, a, [(x, incx), (y, incy)], [alpha, beta], batch)
    }

    fn cublasSgbmv_v2 | cublasDgbmv_v2 | cublasCgbmv_v2 | cublasZgbmv_v2(
        call, handle: Handle, trans: u32, m: Int, n: Int, kl: Int, ku: Int, alpha: In<u8>, a: Pointer, lda: Int,
        x: Pointer, incx: Int, beta: In<u8>, y: Pointer, incy: Int,
    ) {
        let a = (Stored::band(a, call.kind(), [m, n, kl, ku], lda)?, Reading::General(Operation::of("trans", trans)?));
        multiply(call, handle, a, [(x, incx), (y, incy)], [alpha, beta], Batch::ONE)
    }

    fn cublasSsymv_v2 | cublasDsymv_v2 | cublasCsymv_v2 | cublasZsymv_v2 | cublasChemv_v2 | cublasZhemv_v2(
        call, handle: Handle, uplo: u32, n: Int, alpha: In<u8>, a: Pointer, lda: Int, x: Pointer, incx: Int,
        beta: In<u8>, y: Pointer, incy: Int,
    ) {
        let a = (triangle(call, a, uplo, n, Layout::Full(lda))?, Reading::Mirrored);
        multiply(call, handle, a, [(x, incx), (y, incy)], [alpha, beta], Batch::ONE)
    }

    fn cublasSsbmv_v2 | cublasDsbmv_v2 | cublasChbmv_v2 | cublasZhbmv_v2(
        call, handle: Handle, uplo: u32, n: Int, k: Int, alpha: In<u8>, a: Pointer, lda: Int, x: Pointer, incx: Int,
        beta: In<u8>, y: Pointer, incy: Int,
    ) {
        let a = (triangle(call, a, uplo, n, Layout::Band(k, lda))?, Reading::Mirrored);
        multiply(call, handle, a, [(x, incx), (y, incy)], [alpha, beta], Batch::ONE)
    }

    fn cublasSspmv_v2 | cublasDspmv_v2 | cublasChpmv_v2 | cublasZhpmv_v2(
        call, handle: Handle, uplo: u32, n: Int, alpha: In<u8>, ap: Pointer, x: Pointer, incx: Int, beta: In<u8>, y: Pointer, incy: Int,
    ) {
        let a = (triangle(call, ap, uplo, n, Layout::Packed)?, Reading::Mirrored);
        multiply(call, handle, a, [(x, incx), (y, incy)], [alpha, beta], Batch::ONE)
    }

    fn cublasStrmv_v2 | cublasDtrmv_v2 | cublasCtrmv_v2 | cublasZtrmv_v2
        | cublasStrsv_v2 | cublasDtrsv_v2 | cublasCtrsv_v2 | cublasZtrsv_v2(
        call, handle: Handle, uplo: u32, trans: u32, diag: u32, n: Int, a: Pointer, lda: Int, x: Pointer, incx: Int,
    ) {
        apply(call, handle, triangle(call, a, uplo, n, Layout::Full(lda))?, [trans, diag], (x, incx))
    }

    fn cublasStbmv_v2 | cublasDtbmv_v2 | cublasCtbmv_v2 | cublasZtbmv_v2
        | cublasStbsv_v2 | cublasDtbsv_v2 | cublasCtbsv_v2 | cublasZtbsv_v2(
        call, handle: Handle, uplo: u32, trans: u32, diag: u32, n: Int, k: Int, a: Pointer, lda: Int, x: Pointer, incx: Int,
    ) {
        apply(call, handle, triangle(call, a, uplo, n, Layout::Band(k, lda))?, [trans, diag], (x, incx))
    }

    fn cublasStpmv_v2 | cublasDtpmv_v2 | cublasCtpmv_v2 | cublasZtpmv_v2
        | cublasStpsv_v2 | cublasDtpsv_v2 | cublasCtpsv_v2 | cublasZtpsv_v2(
        call, handle: Handle, uplo: u32, trans: u32, diag: u32, n: Int, ap: Pointer, x: Pointer, incx: Int,
    ) {
        apply(call, handle, triangle(call, ap, uplo, n, Layout::Packed)?, [trans, diag], (x, incx))
    }

    fn cublasSger_v2 | cublasDger_v2 | cublasCgeru_v2 | cublasCgerc_v2 | cublasZgeru_v2 | cublasZgerc_v2(
        call, handle: Handle, m: Int, n: Int, alpha: In<u8>, x: Pointer, incx: Int, y: Pointer, incy: Int, a: Pointer, lda: Int,
    ) {
        update(call, handle, Stored::general(a, call.kind(), [m, n], lda)?, alpha, (x, incx), Some((y, incy)))
    }

    fn cublasSsyr_v2 | cublasDsyr_v2 | cublasCsyr_v2 | cublasZsyr_v2 | cublasCher_v2 | cublasZher_v2(
        call, handle: Handle, uplo: u32, n: Int, alpha: In<u8>, x: Pointer, incx: Int, a: Pointer, lda: Int,
    ) {
        update(call, handle, triangle(call, a, uplo, n, Layout::Full(lda))?, alpha, (x, incx), None)
    }

    fn cublasSspr_v2 | cublasDspr_v2 | cublasChpr_v2 | cublasZhpr_v2(
        call, handle: Handle, uplo: u32, n: Int, alpha: In<u8>, x: Pointer, incx: Int, ap: Pointer,
    ) {
        update(call, handle, triangle(call, ap, uplo, n, Layout::Packed)?, alpha, (x, incx), None)
    }

    fn cublasSsyr2_v2 | cublasDsyr2_v2 | cublasCsyr2_v2 | cublasZsyr2_v2 | cublasCher2_v2 | cublasZher2_v2(
        call, handle: Handle, uplo: u32, n: Int, alpha: In<u8>, x: Pointer, incx: Int, y: Pointer, incy: Int, a: Pointer, lda: Int,
    ) {
        update(call, handle, triangle(call, a, uplo, n, Layout::Full(lda))?, alpha, (x, incx), Some((y, incy)))
    }

    fn cublasSspr2_v2 | cublasDspr2_v2 | cublasChpr2_v2 | cublasZhpr2_v2(
        call, handle: Handle, uplo: u32, n: Int, alpha: In<u8>, x: Pointer, incx: Int, y: Pointer, incy: Int, ap: Pointer,
    ) {
        update(call, handle, triangle(call, ap, uplo, n, Layout::Packed)?, alpha, (x, incx), Some((y, incy)))
    }
}

api! { CUBLAS:
    fn cublasStpttr | cublasDtpttr | cublasCtpttr | cublasZtpttr(call, handle: Handle, uplo: u32, n: Int, ap: Pointer, a: Pointer, lda: Int) {
        repack(call, handle, triangle(call, ap, uplo, n, Layout::Packed)?, triangle(call, a, uplo, n, Layout::Full(lda))?)
    }

    fn cublasStrttp | cublasDtrttp | cublasCtrttp | cublasZtrttp(call, handle: Handle, uplo: u32, n: Int, a: Pointer, lda: Int, ap: Pointer) {
        repack(call, handle, triangle(call, a, uplo, n, Layout::Full(lda))?, triangle(call, ap, uplo, n, Layout::Packed)?)
    }
}
