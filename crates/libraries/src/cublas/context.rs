//! A cuBLAS handle and its settings, and the helpers that copy.

use std::collections::BTreeMap;
use std::ffi::CStr;

use super::CUBLAS;
use crate::arrays::Scalar;
use crate::call::{Call, api};
use crate::errors::{Error, Result, count, require};
use crate::ffi::{Handle, In, Int, Out, Pointer, Stream};
use crate::handles::Handles;
use crate::numbers::DataType;
use crate::shim;

// `cudaMemcpyKind`
const TO_DEVICE: u32 = 1;
const TO_HOST: u32 = 2;

#[derive(Clone, Copy, Default)]
pub struct Blas {
    pub stream: Stream,
    /// Whether factors such as alpha, and results that are one number, are in device memory.
    pub scalars_on_device: bool,
}

#[derive(Default)]
struct Context {
    blas: Blas,
    /// Settings that change no result of ours, by their names.
    hints: BTreeMap<&'static str, u32>,
}

static CONTEXTS: Handles<Context> = Handles::new();

impl Blas {
    pub fn of(handle: Handle) -> Result<Blas> {
        CONTEXTS.with(handle, |context| context.blas)
    }

    pub fn scalar(self, name: &'static CStr, at: In<u8>, kind: DataType) -> Result<Scalar> {
        Scalar::new(name, at, kind, self.scalars_on_device)
    }
}

fn hint_of(call: Call) -> &'static str {
    &call.name()["cublasSet".len()..]
}

/// Copies `columns` runs of `rows` elements. Each end has its leading dimension.
fn copy(
    call: Call,
    [rows, columns, size]: [i64; 3],
    from: (Pointer, i64),
    to: (Pointer, i64),
    stream: Option<Stream>,
) -> Result {
    let [rows, columns] = [count("a count", rows)?, count("a count", columns)?].map(|it| it as u64);
    require(
        size > 0 && from.1 > 0 && to.1 > 0,
        "an element size, increment or leading dimension is not positive",
    )?;
    let bytes =
        |count: u64| count.checked_mul(size as u64).ok_or(Error::Invalid("its size overflows".to_owned()));
    let pitch = |leading: i64| bytes(if columns > 1 { leading as u64 } else { rows });
    let kind = if call.name().starts_with("cublasSet") { TO_DEVICE } else { TO_HOST };
    // A run with no gaps is copied as one row.
    if rows == from.1 as u64 && rows == to.1 as u64 {
        let whole = bytes(rows.saturating_mul(columns))?;
        return shim::copy_rows((to.0, whole), (from.0, whole), [whole, 1], kind, stream);
    }
    shim::copy_rows((to.0, pitch(to.1)?), (from.0, pitch(from.1)?), [bytes(rows)?, columns], kind, stream)
}

api! { CUBLAS:
    /// A cuBLAS handle also serves as one of cuBLASLt's.
    fn cublasCreate_v2 | cublasLtCreate(_, handle: Out<Handle>) {
        shim::checked(shim::cudaGetDevice(&mut 0))?;
        CONTEXTS.create(handle, Context::default())
    }

    fn cublasDestroy_v2 | cublasLtDestroy(_, handle: Handle) {
        CONTEXTS.destroy(handle)
    }

    fn cublasSetStream_v2(_, handle: Handle, stream: Stream) {
        CONTEXTS.with(handle, |context| context.blas.stream = stream)
    }

    fn cublasGetStream_v2(_, handle: Handle, stream: Out<Stream>) {
        stream.set(Blas::of(handle)?.stream)
    }

    fn cublasSetPointerMode_v2(_, handle: Handle, mode: u32) {
        require(mode <= 1, "mode is no cublasPointerMode_t")?;
        CONTEXTS.with(handle, |context| context.blas.scalars_on_device = mode == 1)
    }

    fn cublasGetPointerMode_v2(_, handle: Handle, mode: Out<u32>) {
        mode.set(Blas::of(handle)?.scalars_on_device.into())
    }

    fn cublasSetMathMode | cublasSetAtomicsMode | cublasSetSmCountTarget | cublasSetEmulationStrategy(call, handle: Handle, value: u32) {
        CONTEXTS.with(handle, |context| context.hints.insert(hint_of(call), value)).map(drop)
    }

    fn cublasGetMathMode | cublasGetAtomicsMode | cublasGetSmCountTarget | cublasGetEmulationStrategy(call, handle: Handle, value: Out<u32>) {
        value.set(CONTEXTS.with(handle, |context| context.hints.get(hint_of(call)).copied())?.unwrap_or(0))
    }

    /// We need none.
    fn cublasSetWorkspace_v2(_, handle: Handle, workspace: Pointer, _size: usize) {
        Blas::of(handle)?;
        require(workspace.0.is_multiple_of(256), "workspace is not aligned to 256 bytes")
    }

    /// That of the library which the program has loaded.
    fn cublasGetVersion_v2(_, _handle: Handle, version: Out<i32>) {
        let [major, minor, patch] = shim::version(c"cublasGetProperty")?;
        version.set(major * 10000 + minor * 100 + patch)
    }
}

api! { CUBLAS + "_64":
    fn cublasSetVector | cublasGetVector(call, n: Int, size: Int, x: Pointer, incx: Int, y: Pointer, incy: Int) {
        copy(call, [1, n, size], (x, incx), (y, incy), None)
    }

    fn cublasSetVectorAsync | cublasGetVectorAsync(call, n: Int, size: Int, x: Pointer, incx: Int, y: Pointer, incy: Int, stream: Stream) {
        copy(call, [1, n, size], (x, incx), (y, incy), Some(stream))
    }

    fn cublasSetMatrix | cublasGetMatrix(call, rows: Int, columns: Int, size: Int, a: Pointer, lda: Int, b: Pointer, ldb: Int) {
        copy(call, [rows, columns, size], (a, lda), (b, ldb), None)
    }

    fn cublasSetMatrixAsync | cublasGetMatrixAsync(
        call, rows: Int, columns: Int, size: Int, a: Pointer, lda: Int, b: Pointer, ldb: Int, stream: Stream,
    ) {
        copy(call, [rows, columns, size], (a, lda), (b, ldb), Some(stream))
    }
}
