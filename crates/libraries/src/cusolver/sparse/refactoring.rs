//! cusolverRf, which factorises P A Qᵀ again with no pivoting when A's values change.
//!
//! The first L and U follow from A, P and Q, so those that the program gives are not read.

use std::sync::Arc;

use super::factors::{Factors, Method, factorise, singularity};
use super::operands::{Csr, Side, inverse, on_host};
use super::orderings::permuted;
use crate::arrays::Array;
use crate::call::{Call, api};
use crate::cusolver::CUSOLVER;
use crate::cusparse::Rows;
use crate::errors::{Error, Result, count, lacks, require};
use crate::ffi::{Handle, In, Out, Pointer};
use crate::handles::Handles;
use crate::numbers::{C64, DataType};
use crate::shim;

const ZERO_PIVOT: u32 = 10;
const NO_PIVOTING: Method = Method::Lu { threshold: 0.0 };

#[derive(Clone, Default)]
struct Context {
    /// P A Qᵀ
    matrix: Option<Arc<Rows<C64>>>,
    factors: Option<Arc<dyn Factors>>,
    /// A pivot no larger than this counts as zero.
    zero: f64,
    boost: f64,
}

static CONTEXTS: Handles<Context> = Handles::new();

/// It has no stream of its own.
fn side(call: Call) -> Side {
    Side { call, stream: Pointer(0), kind: DataType::F64 }
}

fn not_set_up() -> Error {
    Error::Invalid("the handle has had no setup".to_owned())
}

fn permutation(call: Call, at: In<i32>, size: usize) -> Result<Vec<i32>> {
    let array = Array::dense(c"P or Q", at.on_device(), DataType::I32, size);
    if side(call).is_host() {
        on_host("P or Q", at, size)
    } else {
        call.compute(Pointer(0), move |device| device.read(&array))
    }
}

fn take_matrix(call: Call, handle: Handle, csr: Csr, [p, q]: [In<i32>; 2]) -> Result {
    let a = CONTEXTS.get(handle).and_then(|_| side(call).matrix(csr, false))?;
    let matrix = permuted(&a, &permutation(call, p, a.len())?, &permutation(call, q, a.len())?)?;
    CONTEXTS.with(handle, |context| context.matrix = Some(Arc::new(matrix)))
}

/// It says whether a pivot is zero.
fn refactor(handle: Handle) -> Result<bool> {
    let context = CONTEXTS.get(handle)?;
    let matrix = context.matrix.ok_or_else(not_set_up)?;
    let factors = factorise(DataType::F64, NO_PIVOTING, &matrix, matrix.len());
    let is_singular = singularity(&*factors, NO_PIVOTING, context.zero) >= 0;
    if is_singular && context.boost > 0.0 {
        return lacks("with a pivot to boost");
    }
    CONTEXTS.with(handle, |context| context.factors = Some(factors)).map(|()| is_singular)
}

api! { CUSOLVER:
    fn cusolverRfCreate(_, handle: Out<Handle>) {
        shim::checked(shim::cudaGetDevice(&mut 0))?;
        CONTEXTS.create(handle, Context::default())
    }

    fn cusolverRfDestroy(_, handle: Handle) {
        CONTEXTS.destroy(handle)
    }

    fn cusolverRfSetNumericProperties(_, handle: Handle, zero: f64, boost: f64) {
        CONTEXTS.with(handle, |context| (context.zero, context.boost) = (zero, boost))
    }

    fn cusolverRfGetNumericProperties(_, handle: Handle, zero: Out<f64>, boost: Out<f64>) {
        CONTEXTS.get(handle).and_then(|context| zero.set(context.zero).and(boost.set(context.boost)))
    }

    /// These only choose how NVIDIA's library goes about it.
    fn cusolverRfSetAlgs | cusolverRfSetResetValuesFastMode | cusolverRfAnalyze(_, handle: Handle) {
        CONTEXTS.get(handle).map(drop)
    }

    fn cusolverRfSetMatrixFormat(_, handle: Handle, format: u32, _diagonal: u32) {
        CONTEXTS.get(handle).and(if format == 0 { Ok(()) } else { lacks("with the format CSC") })
    }

    fn cusolverRfSetupHost | cusolverRfSetupDevice(
        call, n: i32, nnz: i32, offsets: In<i32>, indices: In<i32>, values: In<u8>, _l_nnz: i32,
        _l_offsets: Pointer, _l_indices: Pointer, _l_values: Pointer, _u_nnz: i32, _u_offsets: Pointer,
        _u_indices: Pointer, _u_values: Pointer, p: In<i32>, q: In<i32>, handle: Handle,
    ) {
        take_matrix(call, handle, Csr { sizes: [n, n, nnz], base: 0, values, offsets, indices }, [p, q])?;
        refactor(handle).map(drop)
    }

    fn cusolverRfResetValues(
        call, n: i32, nnz: i32, offsets: In<i32>, indices: In<i32>, values: In<u8>, p: In<i32>, q: In<i32>,
        handle: Handle,
    ) {
        take_matrix(call, handle, Csr { sizes: [n, n, nnz], base: 0, values, offsets, indices }, [p, q])
    }

    fn cusolverRfRefactor(_, handle: Handle) {
        if refactor(handle)? { Err(Error::Answer(ZERO_PIVOT)) } else { Ok(()) }
    }

    fn cusolverRfSolve(
        call, handle: Handle, p: In<i32>, q: In<i32>, nrhs: i32, temporary: Pointer, ldt: i32, x: Out<u8>,
        ldx: i32,
    ) {
        let factors = CONTEXTS.get(handle)?.factors.ok_or_else(not_set_up)?;
        let size = factors.pivots().len();
        let temporary = Array::matrix(c"Temp", temporary, DataType::F64, [size, count("nrhs", nrhs)?], ldt)?;
        require(count("ldxf", ldx)? >= size, "ldxf is less than n")?;
        call.enqueue(Pointer(0), move |device| device.will_write(&temporary))?;
        let p = permutation(call, p, size)?;
        let places = inverse(&p).and(inverse(&permutation(call, q, size)?))?;
        (0..nrhs as usize).map(|at| x.offset(at * ldx as usize * size_of::<f64>())).try_for_each(|x| {
            let b = side(call).vector(c"XF", x.as_in(), size)?;
            let solution = factors.solve(&p.iter().map(|&old| b[old as usize]).collect::<Vec<_>>());
            side(call).set_vector(c"XF", x, places.iter().map(|&new| solution[new]).collect())
        })
    }
}
