//! Level 1: operations on vectors. A count that is not positive leaves nothing to do.

use std::ffi::CStr;

use super::CUBLAS;
use super::context::Blas;
use super::operands::Vector;
use crate::arrays::{Array, require_on_host};
use crate::call::{Call, api};
use crate::device::Device;
use crate::errors::{Error, Result, require};
use crate::ffi::{Handle, In, Int, Out, Pointer};
use crate::numbers::{C64, DataType, Number, in_double};

pub fn vector(name: &'static CStr, (at, kind): (Pointer, DataType), n: i64, increment: i64) -> Vector {
    Vector::new(name, at, kind, n.max(0) as usize, increment)
}

/// A function of one vector takes one whose increment is not positive for empty.
fn lone(x: (Pointer, DataType), n: i64, increment: i64) -> Vector {
    vector(c"x", x, if increment > 0 { n } else { 0 }, increment)
}

/// The type that two vectors must share.
pub fn common(codes: [u32; 2]) -> Result<DataType> {
    let different = || Error::NotSupported("x and y have different types".to_owned());
    DataType::of(Some(codes[0]).filter(|&code| code == codes[1]).ok_or_else(different)?)
}

/// Gives one number to the host, which waits for it, or leaves it on the device.
fn answer(
    call: Call,
    handle: Handle,
    (result, kind): (Out<u8>, DataType),
    routine: impl Fn(&Device) -> Result<C64> + Send + Sync + 'static,
) -> Result {
    let (blas, address) = (Blas::of(handle)?, result.as_in().on_device());
    require(!result.is_null(), "result is null")?;
    if blas.scalars_on_device {
        let result = Array::new(c"result", address, kind);
        return call.enqueue(blas.stream, move |device| device.store(&result, &[routine(device)?]));
    }
    require_on_host(c"result", address)?;
    result.set_all(&kind.encode(&[call.compute(blas.stream, routine)?]))
}

fn dot(call: Call, handle: Handle, x: Vector, y: Vector, result: (Out<u8>, DataType)) -> Result {
    let conjugates = call.name().ends_with("dotc") || call.name().ends_with("DotcEx");
    answer(call, handle, result, move |device| {
        in_double!(x.array.kind, N => {
            let pairs = x.load::<N>(device)?.into_iter().zip(y.load::<N>(device)?);
            Ok(pairs.map(|(x, y)| if conjugates { x.conjugate() * y } else { x * y }).fold(N::real(0.0), |a, b| a + b).widened())
        })
    })
}

/// Each element's two parts. A real one's second is 0.
fn parts(device: &Device, x: &Vector) -> Result<(Vec<f64>, usize)> {
    if x.array.kind.is_complex() {
        Ok((bytemuck::cast_vec(x.load::<C64>(device)?), 2))
    } else {
        Ok((x.load(device)?, 1))
    }
}

fn norm(call: Call, handle: Handle, x: Vector, result: (Out<u8>, DataType)) -> Result {
    let is_euclidean = call.name().contains("rm2");
    answer(call, handle, result, move |device| {
        let (parts, _) = parts(device, &x)?;
        if !is_euclidean {
            return Ok(parts.iter().fold(0.0, |sum, part| sum + part.abs()).into());
        }
        // A power of two keeps the squares in range, and rounds nothing.
        let largest = parts.iter().fold(0.0, |largest, part| part.abs().max(largest));
        let scale =
            if largest.is_normal() { libm::ldexp(1.0, libm::ilogb(largest)) } else { f64::MIN_POSITIVE };
        Ok((parts.iter().fold(0.0, |sum, part| sum + (part / scale).powi(2)).sqrt() * scale).into())
    })
}

/// The first of the largest or the smallest, counted from 1.
fn extreme(call: Call, handle: Handle, x: Vector, result: Out<u8>) -> Result {
    let sign = if call.name().contains("amax") { 1.0 } else { -1.0 };
    answer(
        call,
        handle,
        (result, if call.is_wide() { DataType::I64 } else { DataType::I32 }),
        move |device| {
            let (parts, step) = parts(device, &x)?;
            let sizes =
                parts.chunks(step).map(|element| sign * element.iter().map(|part| part.abs()).sum::<f64>());
            let best = sizes.zip(1_u64..).reduce(|best, next| if next.0 > best.0 { next } else { best });
            Ok(best.map_or(0.0, |(_, place)| place as f64).into())
        },
    )
}

fn scale(call: Call, handle: Handle, (alpha, kind): (In<u8>, DataType), x: Vector) -> Result {
    let blas = Blas::of(handle)?;
    let alpha = blas.scalar(c"alpha", alpha, kind)?;
    call.enqueue(blas.stream, move |device| {
        in_double!(x.array.kind, N => {
            let (alpha, mut values) = (device.scalar::<N>(&alpha)?, x.load::<N>(device)?);
            values.iter_mut().for_each(|value| *value *= alpha);
            x.store(device, values)
        })
    })
}

fn add(call: Call, handle: Handle, (alpha, kind): (In<u8>, DataType), x: Vector, y: Vector) -> Result {
    let blas = Blas::of(handle)?;
    let alpha = blas.scalar(c"alpha", alpha, kind)?;
    call.enqueue(blas.stream, move |device| {
        in_double!(x.array.kind, N => {
            let (alpha, mut values) = (device.scalar::<N>(&alpha)?, y.load::<N>(device)?);
            if alpha != N::real(0.0) {
                values.iter_mut().zip(x.load::<N>(device)?).for_each(|(y, x)| *y += alpha * x);
            }
            y.store(device, values)
        })
    })
}

/// Copies or swaps. What was unset stays so.
fn shift(call: Call, handle: Handle, x: Vector, y: Vector) -> Result {
    let swaps = call.name().contains("wap");
    call.enqueue(Blas::of(handle)?.stream, move |device| {
        let take = |from: &Vector| {
            let carried = device.carry(&from.array)?;
            let backwards = (0..from.array.len()).rev();
            Ok(if x.is_reversed == y.is_reversed {
                carried
            } else {
                carried.gathered(from.array.kind.size(), backwards)
            })
        };
        let (of_x, of_y) = (take(&x)?, swaps.then(|| take(&y)).transpose()?);
        device.put(&y.array, &of_x)?;
        of_y.map_or(Ok(()), |of_y| device.put(&x.array, &of_y))
    })
}

/// For a name such as `cublasScnrm2`, whose first letter gives the result's type.
fn input_of(call: Call) -> DataType {
    if call.name().len() > "cublasSnrm2".len() { call.kind_after("cublasS") } else { call.kind() }
}

api! { CUBLAS + "_64":
    fn cublasSdot_v2 | cublasDdot_v2 | cublasCdotu_v2 | cublasCdotc_v2 | cublasZdotu_v2 | cublasZdotc_v2(
        call, handle: Handle, n: Int, x: Pointer, incx: Int, y: Pointer, incy: Int, result: Out<u8>,
    ) {
        let kind = call.kind();
        dot(call, handle, vector(c"x", (x, kind), n, incx), vector(c"y", (y, kind), n, incy), (result, kind))
    }

    fn cublasDotEx | cublasDotcEx(
        call, handle: Handle, n: Int, x: Pointer, x_type: u32, incx: Int, y: Pointer, y_type: u32, incy: Int,
        result: Out<u8>, result_type: u32, _execution_type: u32,
    ) {
        let (kind, result) = (common([x_type, y_type])?, (result, DataType::of(result_type)?));
        dot(call, handle, vector(c"x", (x, kind), n, incx), vector(c"y", (y, kind), n, incy), result)
    }

    fn cublasSnrm2_v2 | cublasDnrm2_v2 | cublasScnrm2_v2 | cublasDznrm2_v2
        | cublasSasum_v2 | cublasDasum_v2 | cublasScasum_v2 | cublasDzasum_v2(
        call, handle: Handle, n: Int, x: Pointer, incx: Int, result: Out<u8>,
    ) {
        norm(call, handle, lone((x, input_of(call)), n, incx), (result, call.kind()))
    }

    fn cublasNrm2Ex | cublasAsumEx(
        call, handle: Handle, n: Int, x: Pointer, x_type: u32, incx: Int, result: Out<u8>, result_type: u32, _execution_type: u32,
    ) {
        norm(call, handle, lone((x, DataType::of(x_type)?), n, incx), (result, DataType::of(result_type)?))
    }

    fn cublasIsamax_v2 | cublasIdamax_v2 | cublasIcamax_v2 | cublasIzamax_v2
        | cublasIsamin_v2 | cublasIdamin_v2 | cublasIcamin_v2 | cublasIzamin_v2(
        call, handle: Handle, n: Int, x: Pointer, incx: Int, result: Out<u8>,
    ) {
        extreme(call, handle, lone((x, call.kind_after("cublasI")), n, incx), result)
    }

    fn cublasIamaxEx | cublasIaminEx(call, handle: Handle, n: Int, x: Pointer, x_type: u32, incx: Int, result: Out<u8>) {
        extreme(call, handle, lone((x, DataType::of(x_type)?), n, incx), result)
    }

    fn cublasSscal_v2 | cublasDscal_v2 | cublasCscal_v2 | cublasZscal_v2 | cublasCsscal_v2 | cublasZdscal_v2(
        call, handle: Handle, n: Int, alpha: In<u8>, x: Pointer, incx: Int,
    ) {
        scale(call, handle, (alpha, input_of(call)), lone((x, call.kind()), n, incx))
    }

    fn cublasScalEx(
        call, handle: Handle, n: Int, alpha: In<u8>, alpha_type: u32, x: Pointer, x_type: u32, incx: Int, _execution_type: u32,
    ) {
        scale(call, handle, (alpha, DataType::of(alpha_type)?), lone((x, DataType::of(x_type)?), n, incx))
    }

    fn cublasSaxpy_v2 | cublasDaxpy_v2 | cublasCaxpy_v2 | cublasZaxpy_v2(
        call, handle: Handle, n: Int, alpha: In<u8>, x: Pointer, incx: Int, y: Pointer, incy: Int,
    ) {
        let kind = call.kind();
        add(call, handle, (alpha, kind), vector(c"x", (x, kind), n, incx), vector(c"y", (y, kind), n, incy))
    }

    fn cublasAxpyEx(
        call, handle: Handle, n: Int, alpha: In<u8>, alpha_type: u32, x: Pointer, x_type: u32, incx: Int,
        y: Pointer, y_type: u32, incy: Int, _execution_type: u32,
    ) {
        let (kind, alpha) = (common([x_type, y_type])?, (alpha, DataType::of(alpha_type)?));
        add(call, handle, alpha, vector(c"x", (x, kind), n, incx), vector(c"y", (y, kind), n, incy))
    }

    fn cublasScopy_v2 | cublasDcopy_v2 | cublasCcopy_v2 | cublasZcopy_v2
        | cublasSswap_v2 | cublasDswap_v2 | cublasCswap_v2 | cublasZswap_v2(
        call, handle: Handle, n: Int, x: Pointer, incx: Int, y: Pointer, incy: Int,
    ) {
        shift(call, handle, vector(c"x", (x, call.kind()), n, incx), vector(c"y", (y, call.kind()), n, incy))
    }

    fn cublasCopyEx | cublasSwapEx(
        call, handle: Handle, n: Int, x: Pointer, x_type: u32, incx: Int, y: Pointer, y_type: u32, incy: Int,
    ) {
        let kind = common([x_type, y_type])?;
        shift(call, handle, vector(c"x", (x, kind), n, incx), vector(c"y", (y, kind), n, incy))
    }
}
