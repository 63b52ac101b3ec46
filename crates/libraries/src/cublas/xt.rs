//! cuBLASXt's general product. It waits for its result, and its matrices may be in the host's memory.

use std::ffi::CStr;

use super::CUBLAS;
use super::gemm::summing;
use super::operands::Operation;
use crate::arrays::{Array, Scalar};
use crate::call::api;
use crate::device::Device;
use crate::errors::{Result, count, require};
use crate::ffi::{Handle, In, Out, Pointer};
use crate::handles::Handles;
use crate::numbers::{C64, DataType, Number};
use crate::products::{Factor, products};
use crate::runtime;

/// The tiles' size and the pinning mode, which change no result of ours.
static CONTEXTS: Handles<[i32; 2]> = Handles::new();

/// With its bytes, if it is the host's and is to be read.
struct Matrix(Array, Option<Vec<u8>>);

/// The offset and the size of each column, in bytes.
fn columns(array: &Array) -> impl Iterator<Item = (usize, usize)> {
    let ([(rows, _), (columns, leading)], size) = ([array.axes[0], array.axes[1]], array.kind.size());
    (0..columns).map(move |column| (column * leading * size, rows * size))
}

impl Matrix {
    fn new(
        name: &'static CStr,
        (at, leading): (In<u8>, i64),
        kind: DataType,
        shape: [usize; 2],
        is_read: bool,
    ) -> Result<Matrix> {
        let array = Array::matrix(name, at.on_device(), kind, shape, leading)?;
        if !is_read || runtime::is_device_only(array.address) {
            return Ok(Matrix(array, None));
        }
        let bytes =
            columns(&array).map(|(start, len)| at.offset(start).to_vec(len)).collect::<Result<Vec<_>>>()?;
        Ok(Matrix(array, Some(bytes.concat())))
    }

    fn load<N: Number>(&self, device: &Device) -> Result<Vec<N>> {
        self.1.as_ref().map_or_else(|| device.load(&self.0), |bytes| Ok(self.0.kind.decode(bytes)))
    }
}

api! { CUBLAS:
    fn cublasXtCreate(_, handle: Out<Handle>) {
        CONTEXTS.create(handle, [1024, 0])
    }

    fn cublasXtDestroy(_, handle: Handle) {
        CONTEXTS.destroy(handle)
    }

    fn cublasXtDeviceSelect(_, handle: Handle, count: i32, devices: In<i32>) {
        CONTEXTS.get(handle)?;
        require(count > 0 && !devices.is_null(), "it names no device")
    }

    fn cublasXtSetBlockDim | cublasXtSetPinningMemMode(call, handle: Handle, value: i32) {
        CONTEXTS.with(handle, |settings| settings[usize::from(call.name().ends_with("Mode"))] = value)
    }

    fn cublasXtGetBlockDim | cublasXtGetPinningMemMode(call, handle: Handle, value: Out<i32>) {
        value.set(CONTEXTS.get(handle)?[usize::from(call.name().ends_with("Mode"))])
    }

    fn cublasXtSgemm | cublasXtDgemm | cublasXtCgemm | cublasXtZgemm(
        call, handle: Handle, transa: u32, transb: u32, m: i64, n: i64, k: i64, alpha: In<u8>, a: In<u8>, lda: i64,
        b: In<u8>, ldb: i64, beta: In<u8>, c: Out<u8>, ldc: i64,
    ) {
        CONTEXTS.get(handle)?;
        let (kind, on) = (call.kind_after("cublasXt"), [Operation::of("transa", transa)?, Operation::of("transb", transb)?]);
        let [m, n, k] = [count("m", m)?, count("n", n)?, count("k", k)?];
        let scalar = |name, at: In<u8>| Scalar::new(name, at, kind, runtime::is_device_only(at.on_device()));
        let (alpha, beta) = (scalar(c"alpha", alpha)?, scalar(c"beta", beta)?);
        let a = Matrix::new(c"A", (a, lda), kind, on[0].stored([m, k]), true)?;
        let b = Matrix::new(c"B", (b, ldb), kind, on[1].stored([k, n]), true)?;
        let old = Matrix::new(c"C", (c.as_in(), ldc), kind, [m, n], !matches!(beta, Scalar::Host(C64::ZERO)))?;
        let (target, is_on_device) = (old.0.clone(), runtime::is_device_only(old.0.address));
        let bytes = call.compute(Pointer(0), move |device| {
            summing!(kind, N => {
                let (alpha, beta) = (device.scalar::<N>(&alpha)?, device.scalar::<N>(&beta)?);
                let (left, right) = (on[0].on_matrix(a.load::<N>(device)?, a.0.axes[0].0), on[1].on_matrix(b.load(device)?, b.0.axes[0].0));
                let [left, right] = [&left, &right].map(|values| Factor { values, is_transposed: false });
                let mut values = products([m, n, k], &[(left, right)])?;
                values.iter_mut().for_each(|value| *value *= alpha);
                if beta != N::real(0.0) {
                    values.iter_mut().zip(old.load::<N>(device)?).for_each(|(value, old)| *value += beta * old);
                }
                if is_on_device { device.store(&old.0, &values).map(|()| Vec::new()) } else { Ok(kind.encode(&values)) }
            })
        })?;
        columns(&target).zip(bytes.chunks(m.max(1) * kind.size())).try_for_each(|((start, _), column)| c.offset(start).set_all(column))
    }
}
