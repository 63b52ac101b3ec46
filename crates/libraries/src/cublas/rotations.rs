//! Level 1: plain and modified Givens rotations.

use std::ffi::CStr;

use super::CUBLAS;
use super::context::Blas;
use super::operands::Vector;
use super::vectors::{common, vector};
use crate::arrays::{Array, Scalar, require_on_host};
use crate::call::{Call, api};
use crate::device::Device;
use crate::errors::Result;
use crate::ffi::{Handle, In, Int, Out, Pointer};
use crate::numbers::{C64, DataType};

/// Multiplies each pair of elements by a matrix, which is given row by row.
fn rotate(
    call: Call,
    blas: Blas,
    [x, y]: [Vector; 2],
    matrix: impl Fn(&Device) -> Result<[C64; 4]> + Send + Sync + 'static,
) -> Result {
    call.enqueue(blas.stream, move |device| {
        let ([a, b, c, d], xs, ys) = (matrix(device)?, x.load::<C64>(device)?, y.load::<C64>(device)?);
        let (xs, ys) = xs.into_iter().zip(ys).map(|(x, y)| (a * x + b * y, c * x + d * y)).unzip();
        x.store::<C64>(device, xs).and_then(|()| y.store::<C64>(device, ys))
    })
}

fn by_angle(
    call: Call,
    handle: Handle,
    vectors: [Vector; 2],
    c: In<u8>,
    (s, kind): (In<u8>, DataType),
) -> Result {
    let blas = Blas::of(handle)?;
    let (c, s) = (blas.scalar(c"c", c, kind.real())?, blas.scalar(c"s", s, kind)?);
    rotate(call, blas, vectors, move |device| {
        let (c, s) = (device.scalar::<C64>(&c)?, device.scalar::<C64>(&s)?);
        Ok([c, s, -s.conj(), c])
    })
}

/// `param` has a flag and then a matrix, column by column, of which the flag implies some elements.
fn by_parameters(
    call: Call,
    handle: Handle,
    vectors: [Vector; 2],
    (param, kind): (In<u8>, DataType),
) -> Result {
    let blas = Blas::of(handle)?;
    let param = (0..5).map(|at| blas.scalar(c"param", param.offset(at * kind.size()), kind));
    let param: Vec<Scalar> = param.collect::<Result<_>>()?;
    rotate(call, blas, vectors, move |device| {
        let (at, one) = (|index: usize| device.scalar::<C64>(&param[index]), C64::ONE);
        Ok(match at(0)?.re {
            -2.0 => [one, C64::ZERO, C64::ZERO, one],
            ..0.0 => [at(1)?, at(3)?, at(2)?, at(4)?],
            0.0 => [one, at(3)?, at(2)?, one],
            _ => [at(1)?, one, -one, at(4)?],
        })
    })
}

/// An argument that holds one number.
type Cell = (&'static CStr, Out<u8>, DataType);

/// Computes some numbers from others, where the pointer mode has them.
fn derive(
    call: Call,
    handle: Handle,
    inputs: &[Cell],
    outputs: &[Cell],
    formula: fn(&[C64], bool) -> Vec<C64>,
) -> Result {
    let (blas, is_complex) = (Blas::of(handle)?, call.kind().is_complex());
    if !blas.scalars_on_device {
        inputs
            .iter()
            .chain(outputs)
            .try_for_each(|(name, at, _)| require_on_host(name, at.as_in().on_device()))?;
        let read = |(_, at, kind): &Cell| Ok(kind.decode::<C64>(&at.as_in().to_vec(kind.size())?)[0]);
        let results = formula(&inputs.iter().map(read).collect::<Result<Vec<_>>>()?, is_complex);
        return outputs
            .iter()
            .zip(results)
            .try_for_each(|((_, at, kind), value)| at.set_all(&kind.encode(&[value])));
    }
    let [inputs, outputs]: [Vec<Array>; 2] = [inputs, outputs].map(|cells| {
        cells.iter().map(|&(name, at, kind)| Array::new(name, at.as_in().on_device(), kind)).collect()
    });
    call.enqueue(blas.stream, move |device| {
        let results = formula(&device.load(&inputs)?, is_complex);
        outputs.iter().zip(results).try_for_each(|(output, value)| device.store(output, &[value]))
    })
}

/// From a and b: r, what replaces b, c and s.
fn givens(given: &[C64], is_complex: bool) -> Vec<C64> {
    let (a, b, length) = (given[0], given[1], given[0].norm().hypot(given[1].norm()));
    if is_complex && a == C64::ZERO {
        return vec![b, b, C64::ZERO, C64::ONE];
    } else if is_complex {
        let phase = a / a.norm();
        return vec![phase * length, b, (a.norm() / length).into(), phase * b.conj() / length];
    }
    let (a, b) = (a.re, b.re);
    let r = length.copysign(if a.abs() > b.abs() { a } else { b });
    let (c, s) = if length == 0.0 { (1.0, 0.0) } else { (a / r, b / r) };
    // The one number from which c and s can be had again.
    let z = if a.abs() > b.abs() || length == 0.0 {
        s
    } else if c == 0.0 {
        1.0
    } else {
        1.0 / c
    };
    [r, z, c, s].map(C64::from).into()
}

/// From d1, d2, x1 and y1: the first three again, and the five parameters.
fn modified_givens(given: &[C64], _: bool) -> Vec<C64> {
    /// The factors are kept between this one's square and its inverse.
    const RANGE: f64 = 4096.0;
    let [d1, d2, x1, y1] = [0, 1, 2, 3].map(|at| given[at].re);
    let (first, second) = (d1 * x1 * x1, d2 * y1 * y1);
    // The matrix is by rows.
    let (mut flag, mut d, mut x, mut rows) = if d1 >= 0.0 && d2 * y1 == 0.0 {
        (-2.0, [d1, d2], x1, [[1.0, 0.0], [0.0, 1.0]])
    } else if d1 >= 0.0 && first.abs() > second.abs() {
        let growth = 1.0 + second / first;
        (0.0, [d1 / growth, d2 / growth], x1 * growth, [[1.0, d2 * y1 / (d1 * x1)], [-y1 / x1, 1.0]])
    } else if d1 >= 0.0 && second >= 0.0 {
        let growth = 1.0 + first / second;
        (1.0, [d2 / growth, d1 / growth], y1 * growth, [[d1 * x1 / (d2 * y1), 1.0], [-1.0, x1 / y1]])
    } else {
        (-1.0, [0.0; 2], 0.0, [[0.0; 2]; 2])
    };
    for at in 0..2 {
        while flag != -2.0
            && d[at] != 0.0
            && d[at].is_finite()
            && !(RANGE.powi(-2) < d[at].abs() && d[at].abs() < RANGE.powi(2))
        {
            let factor = if d[at].abs() > 1.0 { RANGE } else { RANGE.recip() };
            (flag, d[at], rows[at]) = (-1.0, d[at] / (factor * factor), rows[at].map(|it| it * factor));
            x *= if at == 0 { factor } else { 1.0 };
        }
    }
    [d[0], d[1], x, flag, rows[0][0], rows[1][0], rows[0][1], rows[1][1]].map(C64::from).into()
}

api! { CUBLAS + "_64":
    fn cublasSrot_v2 | cublasDrot_v2 | cublasCrot_v2 | cublasZrot_v2 | cublasCsrot_v2 | cublasZdrot_v2(
        call, handle: Handle, n: Int, x: Pointer, incx: Int, y: Pointer, incy: Int, c: In<u8>, s: In<u8>,
    ) {
        let kind = call.kind();
        let s = (s, if call.name().len() > "cublasCrot".len() { kind.real() } else { kind });
        by_angle(call, handle, [vector(c"x", (x, kind), n, incx), vector(c"y", (y, kind), n, incy)], c, s)
    }

    fn cublasRotEx(
        call, handle: Handle, n: Int, x: Pointer, x_type: u32, incx: Int, y: Pointer, y_type: u32, incy: Int,
        c: In<u8>, s: In<u8>, cs_type: u32, _execution_type: u32,
    ) {
        let (kind, s) = (common([x_type, y_type])?, (s, DataType::of(cs_type)?));
        by_angle(call, handle, [vector(c"x", (x, kind), n, incx), vector(c"y", (y, kind), n, incy)], c, s)
    }

    fn cublasSrotm_v2 | cublasDrotm_v2(call, handle: Handle, n: Int, x: Pointer, incx: Int, y: Pointer, incy: Int, param: In<u8>) {
        let kind = call.kind();
        by_parameters(call, handle, [vector(c"x", (x, kind), n, incx), vector(c"y", (y, kind), n, incy)], (param, kind))
    }

    fn cublasRotmEx(
        call, handle: Handle, n: Int, x: Pointer, x_type: u32, incx: Int, y: Pointer, y_type: u32, incy: Int,
        param: In<u8>, param_type: u32, _execution_type: u32,
    ) {
        let (kind, param) = (common([x_type, y_type])?, (param, DataType::of(param_type)?));
        by_parameters(call, handle, [vector(c"x", (x, kind), n, incx), vector(c"y", (y, kind), n, incy)], param)
    }
}

api! { CUBLAS:
    fn cublasSrotg_v2 | cublasDrotg_v2 | cublasCrotg_v2 | cublasZrotg_v2(
        call, handle: Handle, a: Out<u8>, b: Out<u8>, c: Out<u8>, s: Out<u8>,
    ) {
        let kind = call.kind();
        let cells = [(c"a", a, kind), (c"b", b, kind), (c"c", c, kind.real()), (c"s", s, kind)];
        derive(call, handle, &cells[..2], &cells, givens)
    }

    fn cublasSrotmg_v2 | cublasDrotmg_v2(call, handle: Handle, d1: Out<u8>, d2: Out<u8>, x1: Out<u8>, y1: Out<u8>, param: Out<u8>) {
        let kind = call.kind();
        let inputs = [(c"d1", d1, kind), (c"d2", d2, kind), (c"x1", x1, kind), (c"y1", y1, kind)];
        let param = (0..5).map(|at| (c"param", param.offset(at * kind.size()), kind));
        derive(call, handle, &inputs, &inputs[..3].iter().copied().chain(param).collect::<Vec<_>>(), modified_givens)
    }
}
