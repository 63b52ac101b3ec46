//! Matrices as layout descriptors give them, and `cublasLtMatrixTransform`.

use std::ffi::CStr;

use super::descriptors::{layout, transform};
use crate::arrays::{Array, Scalar};
use crate::call::api;
use crate::cublas::CUBLAS;
use crate::cublas::context::Blas;
use crate::cublas::operands::{Operation, Spacing, is_second, scaled};
use crate::device::Device;
use crate::errors::{Result, count, lacks, require};
use crate::ffi::{Handle, In, Pointer, Stream};
use crate::numbers::{DataType, Number, in_double};

/// A batch of matrices, and what is done to each as it is read.
#[derive(Clone)]
pub struct Matrices {
    /// One in row-major order is the column-major array of its transpose.
    pub first: Array,
    pub operation: Operation,
    pub spacing: Spacing,
    pub count: usize,
}

impl Matrices {
    pub fn new(
        name: &'static CStr,
        at: Pointer,
        descriptor: Handle,
        operation: Operation,
    ) -> Result<Matrices> {
        let layout = layout::KIND.get(descriptor)?;
        let order = match layout.get(layout::ORDER) {
            order @ (0 | 1) => Operation { transposes: order == 1, conjugates: false },
            _ => return lacks("with a matrix in a tiled order"),
        };
        let spacing = match (layout.get(layout::BATCH_MODE), layout.get(layout::PLANE_OFFSET)) {
            (0, 0) => Spacing::Stride(layout.get(layout::BATCH_STRIDE)),
            (1, 0) => Spacing::Pointers,
            _ => return lacks("with a grouped or a planar matrix"),
        };
        let shape = [count("rows", layout.get(layout::ROWS))?, count("cols", layout.get(layout::COLUMNS))?];
        let kind = DataType::of(layout.get(layout::TYPE) as u32)?;
        Ok(Matrices {
            first: Array::matrix(name, at, kind, order.stored(shape), layout.get(layout::LEADING))?,
            operation: if order.transposes { operation.then_transpose() } else { operation },
            spacing,
            count: count("the batch count", layout.get(layout::BATCH_COUNT))?,
        })
    }

    /// The rows and columns, after the operation.
    pub fn shape(&self) -> [usize; 2] {
        self.operation.stored([self.first.axes[0].0, self.first.axes[1].0])
    }

    pub fn member(&self, device: &Device, at: usize) -> Result<Array> {
        self.spacing.member(device, &self.first, at)
    }

    /// In column-major order, after the operation.
    pub fn load<N: Number>(&self, device: &Device, at: usize) -> Result<Vec<N>> {
        Ok(self.operation.on_matrix(device.load(self.member(device, at)?)?, self.first.axes[0].0))
    }

    /// Zeros for an output, once its bounds are checked.
    pub fn blank<N: Number>(&self, device: &Device, at: usize) -> Result<Vec<N>> {
        scaled(device, self.member(device, at)?.as_ref(), N::zero())
    }

    pub fn store<N: Number>(&self, device: &Device, at: usize, values: Vec<N>) -> Result {
        device.store(self.member(device, at)?, &self.operation.on_matrix(values, self.shape()[0]))
    }
}

api! { CUBLAS:
    /// C = alpha op(A) + beta op(B)
    fn cublasLtMatrixTransform(
        call, handle: Handle, descriptor: Handle, alpha: In<u8>, a: Pointer, a_layout: Handle, beta: In<u8>, b: Pointer,
        b_layout: Handle, c: Pointer, c_layout: Handle, stream: Stream,
    ) {
        let (_, settings) = (Blas::of(handle)?, transform::KIND.get(descriptor)?);
        let c = Matrices::new(c"C", c, c_layout, Operation::default())?;
        let kind = DataType::of(settings.get(transform::SCALE_TYPE) as u32)?;
        let is_on_device = is_second("the pointer mode", settings.get(transform::POINTER_MODE) as u32)?;
        let mut terms = Vec::new();
        for (name, at, layout, trans, factor) in
            [(c"A", a, a_layout, transform::TRANSA, (c"alpha", alpha)), (c"B", b, b_layout, transform::TRANSB, (c"beta", beta))]
        {
            if !at.is_null() && !layout.is_null() {
                let matrices = Matrices::new(name, at, layout, Operation::of("a transpose", settings.get(trans) as u32)?)?;
                require(matrices.shape() == c.shape(), "the matrices' shapes differ")?;
                terms.push((Scalar::new(factor.0, factor.1, kind, is_on_device)?, matrices));
            }
        }
        call.enqueue(stream, move |device| {
            in_double!(c.first.kind, N => (0..c.count).try_for_each(|at| {
                let mut values = c.blank::<N>(device, at)?;
                for (factor, matrices) in &terms {
                    let factor = device.scalar::<N>(factor)?;
                    if factor != N::real(0.0) {
                        values.iter_mut().zip(matrices.load::<N>(device, at)?).for_each(|(value, term)| *value += factor * term);
                    }
                }
                c.store(device, at, values)
            }))
        })
    }
}
