//! cuBLAS's factorisations of batches of small matrices. The mathematics is that of cuSOLVER's stand-in.

use std::ffi::CStr;

use super::CUBLAS;
use super::context::Blas;
use super::operands::{Operation, Spacing};
use crate::arrays::{Array, require_on_host};
use crate::call::{Call, api};
use crate::cusolver::lu::{self, Lu};
use crate::cusolver::matrix::{Element, Matrix};
use crate::cusolver::qr::{self, Qr};
use crate::device::Device;
use crate::errors::{Error, Result, count, require};
use crate::ffi::{Handle, Out, Pointer};
use crate::numbers::{DataType, in_double};

/// `matinvBatched` takes no more rows.
const LARGEST_TO_INVERT: i32 = 32;

/// The shape of a batch's matrices, at the address of the array of their pointers.
fn listed(
    call: Call,
    name: &'static CStr,
    at: Pointer,
    [rows, columns]: [i32; 2],
    leading: i32,
) -> Result<Array> {
    Array::matrix(name, at, call.kind(), [count("a size", rows)?, count("a size", columns)?], leading)
}

/// The pivots of a batch lie end to end, if there are any.
fn pivots(all: Pointer, n: i32, at: usize) -> Array {
    Array::new(c"pivots", all, DataType::I32).run(if all.is_null() { 0 } else { at * n as usize }, n as usize)
}

/// Gives each problem's arrays and its place to `routine`, whose results go to `infos` unless that is null.
fn for_each<const N: usize>(
    call: Call,
    handle: Handle,
    (lists, batch): ([Array; N], i32),
    infos: Pointer,
    routine: impl Fn(&Device, [&Array; N], usize) -> Result<usize> + Send + Sync + 'static,
) -> Result {
    let batch = count("batchSize", batch)?;
    call.enqueue(Blas::of(handle)?.stream, move |device| {
        let members = lists
            .iter()
            .map(|list| Spacing::Pointers.members(device, list, 0..batch))
            .collect::<Result<Vec<_>>>()?;
        let each = (0..batch).map(|at| {
            routine(device, std::array::from_fn(|list| &members[list][at]), at).map(|info| info as i32)
        });
        let results = each.collect::<Result<Vec<_>>>()?;
        if infos.is_null() {
            Ok(())
        } else {
            device.write(Array::dense(c"infoArray", infos, DataType::I32, batch), &results)
        }
    })
}

/// This `info` is in the host's memory, and is only about the arguments.
fn accept(info: Out<i32>) -> Result {
    require_on_host(c"info", info.as_in().on_device()).and_then(|()| info.set(0))
}

fn invert<N: Element>(device: &Device, lu: Lu<N>, inverse: &Array) -> Result<usize> {
    let solved = lu.solve(Operation::default(), Matrix::identity([lu.factors.rows; 2])?)?;
    solved.store(device, inverse).map(|()| lu.factors.first_zero_pivot())
}

api! { CUBLAS:
    fn cublasSgetrfBatched | cublasDgetrfBatched | cublasCgetrfBatched | cublasZgetrfBatched(
        call, handle: Handle, n: i32, a: Pointer, lda: i32, p: Pointer, infos: Pointer, batch: i32,
    ) {
        let lists = [listed(call, c"A", a, [n, n], lda)?];
        for_each(call, handle, (lists, batch), infos, move |device, [a], at| {
            lu::factorise(device, a, &pivots(p, n, at))
        })
    }

    fn cublasSgetrsBatched | cublasDgetrsBatched | cublasCgetrsBatched | cublasZgetrsBatched(
        call, handle: Handle, trans: u32, n: i32, nrhs: i32, a: Pointer, lda: i32, p: Pointer, b: Pointer,
        ldb: i32, info: Out<i32>, batch: i32,
    ) {
        let (operation, lists) = (
            Operation::of("trans", trans)?,
            [listed(call, c"A", a, [n, n], lda)?, listed(call, c"B", b, [n, nrhs], ldb)?],
        );
        accept(info)?;
        for_each(call, handle, (lists, batch), Pointer(0), move |device, [a, b], at| {
            lu::solve(device, operation, a, &pivots(p, n, at), b).map(|()| 0)
        })
    }

    fn cublasSgetriBatched | cublasDgetriBatched | cublasCgetriBatched | cublasZgetriBatched(
        call, handle: Handle, n: i32, a: Pointer, lda: i32, p: Pointer, c: Pointer, ldc: i32, infos: Pointer,
        batch: i32,
    ) {
        let lists = [listed(call, c"A", a, [n, n], lda)?, listed(call, c"C", c, [n, n], ldc)?];
        for_each(
            call,
            handle,
            (lists, batch),
            infos,
            move |device, [a, c], at| in_double!(a.kind, N => invert(device, Lu::<N>::load(device, a, &pivots(p, n, at), c)?, c)),
        )
    }

    fn cublasSmatinvBatched | cublasDmatinvBatched | cublasCmatinvBatched | cublasZmatinvBatched(
        call, handle: Handle, n: i32, a: Pointer, lda: i32, inverse: Pointer, ld_inverse: i32,
        infos: Pointer, batch: i32,
    ) {
        require(n <= LARGEST_TO_INVERT, "n is more than 32")?;
        let lists =
            [listed(call, c"A", a, [n, n], lda)?, listed(call, c"Ainv", inverse, [n, n], ld_inverse)?];
        for_each(
            call,
            handle,
            (lists, batch),
            infos,
            |device, [a, inverse], _| in_double!(a.kind, N => invert(device, Lu::<N>::new(Matrix::load(device, a)?, true)?, inverse)),
        )
    }

    fn cublasSgeqrfBatched | cublasDgeqrfBatched | cublasCgeqrfBatched | cublasZgeqrfBatched(
        call, handle: Handle, m: i32, n: i32, a: Pointer, lda: i32, tau: Pointer, info: Out<i32>, batch: i32,
    ) {
        let lists =
            [listed(call, c"A", a, [m, n], lda)?, Array::dense(c"Tau", tau, call.kind(), m.min(n) as usize)];
        accept(info)?;
        for_each(call, handle, (lists, batch), Pointer(0), |device, [a, tau], _| {
            qr::factorise(device, a, tau).map(|()| 0)
        })
    }

    fn cublasSgelsBatched | cublasDgelsBatched | cublasCgelsBatched | cublasZgelsBatched(
        call, handle: Handle, trans: u32, m: i32, n: i32, nrhs: i32, a: Pointer, lda: i32, c: Pointer,
        ldc: i32, info: Out<i32>, infos: Pointer, batch: i32,
    ) {
        if Operation::of("trans", trans)?.transposes || m < n {
            return Err(Error::NotSupported("A is transposed, or m is less than n".to_owned()));
        }
        let lists = [listed(call, c"A", a, [m, n], lda)?, listed(call, c"C", c, [m, nrhs], ldc)?];
        accept(info)?;
        for_each(call, handle, (lists, batch), infos, |device, [a, c], _| {
            in_double!(a.kind, N => {
                let qr = Qr::<N>::new(Matrix::load(device, a)?)?;
                qr.least_squares(Matrix::load(device, c)?)?.store(device, c)?;
                qr.factors.store(device, a).map(|()| qr.factors.first_zero_pivot())
            })
        })
    }
}
