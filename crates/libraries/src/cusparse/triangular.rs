//! Triangular solves. As in NVIDIA's library, the analysis takes the matrix's values, and a solve uses those.

use std::sync::{Arc, Mutex};

use super::CUSPARSE;
use super::context::{Sparse, compute_type, destroy, flag, require_equal, workspace, workspace_size};
use super::dense::Dense;
use super::descriptors::MATRICES;
use super::matrix::{Entry, Matrix, NOWHERE};
use crate::arrays::{Array, Scalar};
use crate::call::{Call, api};
use crate::device::{Device, zeros};
use crate::errors::{Error, Result};
use crate::ffi::{Handle, In, Out, Pointer};
use crate::handles::{Handles, locked};
use crate::numbers::{C64, Number, in_double};

/// The part of a matrix that its fill mode and its diagonal's type select, after its operation.
struct Triangle {
    matrix: Matrix,
    /// In the order of their rows.
    entries: Vec<Entry>,
    values: Vec<C64>,
    diagonal: Vec<C64>,
    /// NVIDIA's library keeps its analysis here, so it must outlive the solves.
    buffer: Pointer,
}

type Analysis = Arc<Mutex<Triangle>>;

static ANALYSES: Handles<Option<Analysis>> = Handles::new();

fn analysis(descriptor: Handle) -> Result<Analysis> {
    ANALYSES.get(descriptor)?.ok_or_else(|| Error::Invalid("the descriptor has had no analysis".to_owned()))
}

impl Triangle {
    fn analyse(device: &Device, matrix: Matrix, unknowns: &Dense, buffer: Pointer) -> Result<Triangle> {
        device.scribble(workspace(buffer))?;
        let reach = |row, column| device.will_read([unknowns.row(row), unknowns.row(column)]);
        let entries =
            matrix.entries(device, if unknowns.first.address.is_null() { NOWHERE } else { &reach })?;
        let mut triangle =
            Triangle { diagonal: zeros(matrix.rows())?, matrix, entries, values: Vec::new(), buffer };
        let (is_upper, is_unit) = (triangle.is_upper(), triangle.matrix.has_unit_diagonal);
        triangle
            .entries
            .retain(|it| if it.row == it.column { !is_unit } else { (it.column > it.row) == is_upper });
        triangle.entries.sort_by_key(|entry| entry.row);
        triangle.take_values(device).map(|()| triangle)
    }

    fn is_upper(&self) -> bool {
        self.matrix.is_upper != self.matrix.operation.transposes
    }

    fn take_values(&mut self, device: &Device) -> Result {
        self.values = self.matrix.load(device, &self.entries)?;
        for entry in self.entries.iter().filter(|entry| entry.row == entry.column) {
            self.diagonal[entry.row] = self.values[entry.at];
        }
        Ok(())
    }

    fn update(&mut self, device: &Device, values: Pointer, is_diagonal: bool) -> Result {
        self.matrix.parts[2].address = values;
        if !is_diagonal {
            return self.take_values(device);
        }
        let diagonal: Vec<C64> = device.load(self.matrix.parts[2].run(0, self.diagonal.len()))?;
        self.diagonal = diagonal
            .into_iter()
            .map(|it| if self.matrix.operation.conjugates { it.conj() } else { it })
            .collect();
        Ok(())
    }

    fn solve<N: Number>(&self, device: &Device, alpha: &Scalar, given: &Dense, unknowns: &Dense) -> Result {
        require_equal("the analysed matrix's rows and the result's", self.diagonal.len(), unknowns.rows)?;
        device.carry(workspace(self.buffer))?;
        let (alpha, width, size): (N, _, _) = (device.scalar(alpha)?, given.columns, given.rows);
        let mut x: Vec<N> = given.load(device)?.into_iter().map(|value: N| alpha * value).collect();
        for row in (0..size).map(|step| if self.is_upper() { size - 1 - step } else { step }) {
            let entries = &self.entries[self.entries.partition_point(|entry| entry.row < row)..];
            for entry in
                entries.iter().take_while(|entry| entry.row == row).filter(|entry| entry.column != row)
            {
                for at in 0..width {
                    let term = N::of(self.values[entry.at]) * x[entry.column * width + at];
                    x[row * width + at] -= term;
                }
            }
            if !self.matrix.has_unit_diagonal {
                x[row * width..][..width].iter_mut().for_each(|value| *value /= N::of(self.diagonal[row]));
            }
        }
        unknowns.store(device, &x)
    }
}

/// A X = alpha B
struct System {
    a: Matrix,
    b: Dense,
    x: Dense,
}

impl System {
    fn of_vectors(op: u32, a: Handle, x: Handle, y: Handle) -> Result<System> {
        System::new(MATRICES.get(a)?.after(op)?, Dense::vector(c"x", x)?, Dense::vector(c"y", y)?)
    }

    /// Only a solve needs the vectors.
    fn before_solving(op: u32, a: Handle, x: Handle, y: Handle) -> Result<System> {
        if !x.is_null() && !y.is_null() {
            return System::of_vectors(op, a, x, y);
        }
        let a = MATRICES.get(a)?.after(op)?;
        let absent = Dense::column(Array::new(c"y", Pointer(0), a.kind()), a.rows());
        System::new(a, absent.clone(), absent)
    }

    fn of_matrices([op_a, op_b]: [u32; 2], a: Handle, b: Handle, c: Handle) -> Result<System> {
        System::new(
            MATRICES.get(a)?.after(op_a)?,
            Dense::matrix(c"B", b)?.after(op_b)?,
            Dense::matrix(c"C", c)?,
        )
    }

    fn new(a: Matrix, b: Dense, x: Dense) -> Result<System> {
        require_equal("the matrix's rows and columns", a.rows(), a.columns())?;
        require_equal("the matrix's rows and the right side's", a.rows(), b.rows)?;
        require_equal("the matrix's rows and the result's", a.rows(), x.rows)?;
        require_equal("the right side's columns and the result's", b.columns, x.columns).map(|()| System {
            a,
            b,
            x,
        })
    }

    fn analyse(self, call: Call, handle: Handle, descriptor: Handle, buffer: Pointer) -> Result {
        ANALYSES.get(descriptor)?;
        let triangle = call.compute(Sparse::of(handle)?.stream, move |device| {
            Triangle::analyse(device, self.a.clone(), &self.x, buffer)
        })?;
        ANALYSES.with(descriptor, |analysis| *analysis = Some(Arc::new(Mutex::new(triangle))))
    }

    fn solve(self, call: Call, handle: Handle, alpha: In<u8>, compute: u32, descriptor: Handle) -> Result {
        let (sparse, kind) =
            (Sparse::of(handle)?, compute_type(compute, &[self.a.kind(), self.b.kind()], self.x.kind())?);
        let (alpha, triangle) = (sparse.scalar(c"alpha", alpha, kind)?, analysis(descriptor)?);
        call.enqueue(sparse.stream, move |device| in_double!(kind, N => locked(&triangle).solve::<N>(device, &alpha, &self.b, &self.x)))
    }
}

api! { CUSPARSE:
    fn cusparseSpSV_createDescr | cusparseSpSM_createDescr(_, descriptor: Out<Handle>) {
        ANALYSES.create(descriptor, None)
    }

    fn cusparseSpSV_destroyDescr | cusparseSpSM_destroyDescr(_, descriptor: Handle) {
        destroy(&ANALYSES, descriptor)
    }

    fn cusparseSpSV_bufferSize(
        _, handle: Handle, op: u32, _alpha: Pointer, a: Handle, x: Handle, y: Handle, _compute: u32,
        _alg: u32, _descriptor: Handle, size: Out<usize>,
    ) {
        System::before_solving(op, a, x, y).and_then(|_| workspace_size(handle, size))
    }

    fn cusparseSpSV_analysis(
        call, handle: Handle, op: u32, _alpha: Pointer, a: Handle, x: Handle, y: Handle, _compute: u32,
        _alg: u32, descriptor: Handle, buffer: Pointer,
    ) {
        System::before_solving(op, a, x, y)?.analyse(call, handle, descriptor, buffer)
    }

    fn cusparseSpSV_solve(
        call, handle: Handle, op: u32, alpha: In<u8>, a: Handle, x: Handle, y: Handle, compute: u32,
        _alg: u32, descriptor: Handle,
    ) {
        System::of_vectors(op, a, x, y)?.solve(call, handle, alpha, compute, descriptor)
    }

    fn cusparseSpSM_bufferSize(
        _, handle: Handle, op_a: u32, op_b: u32, _alpha: Pointer, a: Handle, b: Handle, c: Handle,
        _compute: u32, _alg: u32, _descriptor: Handle, size: Out<usize>,
    ) {
        System::of_matrices([op_a, op_b], a, b, c).and_then(|_| workspace_size(handle, size))
    }

    fn cusparseSpSM_analysis(
        call, handle: Handle, op_a: u32, op_b: u32, _alpha: Pointer, a: Handle, b: Handle, c: Handle,
        _compute: u32, _alg: u32, descriptor: Handle, buffer: Pointer,
    ) {
        System::of_matrices([op_a, op_b], a, b, c)?.analyse(call, handle, descriptor, buffer)
    }

    fn cusparseSpSM_solve(
        call, handle: Handle, op_a: u32, op_b: u32, alpha: In<u8>, a: Handle, b: Handle, c: Handle,
        compute: u32, _alg: u32, descriptor: Handle,
    ) {
        System::of_matrices([op_a, op_b], a, b, c)?.solve(call, handle, alpha, compute, descriptor)
    }

    fn cusparseSpSV_updateMatrix | cusparseSpSM_updateMatrix(
        call, handle: Handle, descriptor: Handle, values: Pointer, part: u32,
    ) {
        let (triangle, is_diagonal) = (analysis(descriptor)?, flag("updatePart", part)?);
        call.enqueue(Sparse::of(handle)?.stream, move |device| {
            locked(&triangle).update(device, values, is_diagonal)
        })
    }
}
