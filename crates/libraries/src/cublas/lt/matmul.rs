//! `cublasLtMatmul`: D = epilogue(alpha op(A) op(B) + beta C).

use std::ffi::CStr;

use super::descriptors::{Attribute, Descriptor, operation};
use super::epilogues::{Epilogue, Scaling, float_at};
use super::layouts::Matrices;
use crate::arrays::{Array, Scalar};
use crate::call::api;
use crate::cublas::CUBLAS;
use crate::cublas::context::Blas;
use crate::cublas::gemm::{has_product, multiply, precision, summing};
use crate::cublas::operands::Operation;
use crate::device::Device;
use crate::errors::{Error, Result, lacks, require};
use crate::ffi::{Handle, In, Pointer, Stream};
use crate::numbers::DataType::{self, *};
use crate::numbers::Number;
use crate::products::Multiplies;

// `cublasLtMatmulMatrixScale_t`
const ONE_SCALE: i64 = 0;
const OUTER_VECTOR: i64 = 3;

/// Factors for the rows or the columns of a matrix: one each, or one for all.
#[derive(Clone)]
enum Weights {
    Same(Scalar),
    /// With its stride in a batch.
    Each(Array, i64),
}

impl Weights {
    fn load<N: Number>(&self, device: &Device, at: usize) -> Result<Vec<N>> {
        match self {
            Weights::Same(scalar) => Ok(vec![device.scalar(scalar)?]),
            Weights::Each(first, stride) => device.load(first.shifted(stride.wrapping_mul(at as i64))),
        }
    }
}

pub struct Matmul {
    settings: Descriptor,
    matrices: [Matrices; 4],
    /// That of alpha and beta.
    scale: DataType,
    /// The one to sum in.
    precision: DataType,
    epilogue: Epilogue,
    /// Those of A, B and C.
    scales: [Weights; 3],
}

impl Matmul {
    /// Each matrix is given by its address and its layout.
    pub fn new(descriptor: Handle, given: [(Pointer, Handle); 4]) -> Result<Matmul> {
        let settings = operation::KIND.get(descriptor)?;
        let matrices = |name, at: usize, trans| {
            Matrices::new(name, given[at].0, given[at].1, Operation::of("a transpose", trans as u32)?)
        };
        let (a, b) = (
            matrices(c"A", 0, settings.get(operation::TRANSA))?,
            matrices(c"B", 1, settings.get(operation::TRANSB))?,
        );
        let (c, d) = (matrices(c"C", 2, settings.get(operation::TRANSC))?, matrices(c"D", 3, 0)?);
        let ([m, k], [_, n]) = (a.shape(), b.shape());
        require(
            [b.shape(), c.shape(), d.shape()] == [[k, n], [m, n], [m, n]],
            "the matrices' shapes don't fit a product",
        )?;
        require([a.count, b.count, c.count] == [d.count; 3], "the matrices' batch counts differ")?;
        if settings.get(operation::FILL_MODE) != operation::FILL_MODE.2 {
            return lacks("with a fill mode");
        }
        let (precision, scale) = (
            precision(settings.get(operation::COMPUTE_TYPE) as u32)?,
            DataType::of(settings.get(operation::SCALE_TYPE) as u32)?,
        );
        let kinds = [&a, &b, &c, &d].map(|it| it.first.kind);
        let is_usual = scale.real() == precision && scale.is_complex() == kinds[3].is_complex();
        let is_known = match (precision, kinds) {
            (F32, [E4M3, E4M3 | E5M2, c, d] | [E5M2, E4M3, c, d]) => {
                is_usual
                    && matches!((c, d), (F32, F32) | (F16, F16 | E4M3 | E5M2) | (BF16, BF16 | E4M3 | E5M2))
            }
            (I32, [I8, I8, I8, I8]) => scale == F32,
            (_, [a, b, c, d]) => is_usual && c == d && has_product(precision, [a, b, c]),
        };
        if !is_known {
            return Err(Error::NotSupported("it has no product of these types".to_owned()));
        }
        let weights = |name: &'static CStr, pointer, mode: Attribute, count: Option<usize>| match (
            float_at(&settings, name, pointer),
            settings.get(mode),
            count,
        ) {
            (None, ..) => Ok(Weights::Same(Scalar::Host(1.0.into()))),
            (Some(scale), ONE_SCALE, _) => Ok(Weights::Same(Scalar::Device(scale))),
            (Some(scale), OUTER_VECTOR, Some(count)) => Ok(Weights::Each(scale.run(0, count), count as i64)),
            _ => lacks("with scales for blocks"),
        };
        let scales = [
            weights(c"the scale of A", operation::A_SCALE, operation::A_SCALE_MODE, Some(m))?,
            weights(c"the scale of B", operation::B_SCALE, operation::B_SCALE_MODE, Some(n))?,
            weights(c"the scale of C", operation::C_SCALE, operation::C_SCALE_MODE, None)?,
        ];
        let epilogue = Epilogue::new(&settings, [m, n], [kinds[0], kinds[3]])?;
        let precision = if scale.is_complex() { scale } else { precision };
        Ok(Matmul { settings, matrices: [a, b, c, d], scale, precision, epilogue, scales })
    }

    /// Alpha and beta, by the `cublasLtPointerMode_t`.
    fn factors(&self, alpha: In<u8>, beta: In<u8>) -> Result<[Weights; 2]> {
        let one = |name, at, is_on_device| Scalar::new(name, at, self.scale, is_on_device).map(Weights::Same);
        let each = |name, at: In<u8>, stride| {
            Weights::Each(Array::dense(name, at.on_device(), self.scale, self.matrices[3].shape()[0]), stride)
        };
        let alphas = each(c"alpha", alpha, self.settings.get(operation::ALPHA_STRIDE));
        Ok(match self.settings.get(operation::POINTER_MODE) {
            mode @ (0 | 1) => [one(c"alpha", alpha, mode == 1)?, one(c"beta", beta, mode == 1)?],
            2 => [alphas, each(c"beta", beta, 0)],
            3 => [alphas, Weights::Same(Scalar::Host(0.0.into()))],
            4 => [alphas, one(c"beta", beta, false)?],
            _ => return Err(Error::Invalid("the pointer mode is no cublasLtPointerMode_t".to_owned())),
        })
    }

    fn run<N: Multiplies>(&self, device: &Device, [alpha, beta]: &[Weights; 2]) -> Result {
        let [a, b, c, d] = &self.matrices;
        let ([m, k], [_, n]) = (a.shape(), b.shape());
        let scaling = Scaling(
            float_at(&self.settings, c"the scale of D", operation::D_SCALE),
            float_at(&self.settings, c"the amax of D", operation::D_AMAX),
        );
        let (mut largest, mut largest_aux) = (0.0, 0.0);
        for at in 0..d.count {
            let mut values = d.blank::<N>(device, at)?;
            // Adds a matrix, with two sets of weights for its rows and one for its columns.
            let mut add = |term: Vec<N>, rows: [Vec<N>; 2], columns: Vec<N>| {
                let rows: Vec<N> =
                    (0..m).map(|row| rows[0][row % rows[0].len()] * rows[1][row % rows[1].len()]).collect();
                for ((sums, terms), &column) in
                    values.chunks_mut(m).zip(term.chunks(m)).zip(columns.iter().cycle())
                {
                    sums.iter_mut()
                        .zip(terms)
                        .zip(&rows)
                        .for_each(|((sum, term), row)| *sum += *term * *row * column);
                }
            };
            let (alpha, beta, scale) =
                (alpha.load::<N>(device, at)?, beta.load::<N>(device, at)?, |of: usize| {
                    self.scales[of].load(device, at)
                });
            if alpha.iter().any(|it| !it.is_zero()) {
                let (left, right) = (a.member(device, at)?, b.member(device, at)?);
                let sums = multiply(
                    device,
                    [m, n, k],
                    [(left.as_ref(), a.operation), (right.as_ref(), b.operation)],
                )?;
                add(sums, [alpha, scale(0)?], scale(1)?);
            }
            if beta.iter().any(|it| !it.is_zero()) {
                add(c.load(device, at)?, [beta, scale(2)?], vec![N::one()]);
            }
            self.epilogue.apply(device, (at, [a, b]), &mut values, &mut largest_aux)?;
            scaling.apply(device, &mut values, &mut largest)?;
            d.store(device, at, values)?;
        }
        Ok(())
    }
}

api! { CUBLAS:
    fn cublasLtMatmul(
        call, handle: Handle, descriptor: Handle, alpha: In<u8>, a: Pointer, a_layout: Handle, b: Pointer, b_layout: Handle,
        beta: In<u8>, c: Pointer, c_layout: Handle, d: Pointer, d_layout: Handle, _algo: Pointer, workspace: Pointer,
        workspace_size: usize, stream: Stream,
    ) {
        Blas::of(handle)?;
        let matmul = Matmul::new(descriptor, [(a, a_layout), (b, b_layout), (c, c_layout), (d, d_layout)])?;
        if matmul.matrices[3].first.len() == 0 {
            return Ok(());
        }
        matmul.epilogue.require_pointers()?;
        let (factors, workspace) = (matmul.factors(alpha, beta)?, Array::dense(c"workspace", workspace, U8, workspace_size));
        call.enqueue(stream, move |device| {
            // NVIDIA's algorithms may use all of it.
            if !workspace.address.is_null() {
                device.will_write(&workspace)?;
            }
            summing!(matmul.precision, N => matmul.run::<N>(device, &factors))
        })
    }
}
