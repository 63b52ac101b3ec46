//! Products and sums of two sparse matrices. The result's pattern has the entries that cancel too.
//!
//! A program first learns the count of entries, and then gives room for them. Each step works from A and B anew.

use super::CUSPARSE;
use super::context::{
    Operation, Properties, Sparse, WORKSPACE, compute_type, destroy, optional_workspace, refuse_unless,
    require_equal, workspace, workspace_size,
};
use super::descriptors::MATRICES;
use super::matrix::{Format, Key, Matrix, NOWHERE, Rows, merged};
use crate::arrays::{Array, Scalar};
use crate::call::{Call, api};
use crate::device::Device;
use crate::errors::{Error, Result, require};
use crate::ffi::{Handle, In, Out, Pointer};
use crate::handles::Handles;
use crate::numbers::{DataType, Number, in_double};

#[derive(Clone, Copy, Default)]
struct Progress {
    /// The count of multiplications, once the work has been estimated.
    products: Option<usize>,
    is_counted: bool,
}

static DESCRIPTORS: Handles<Progress> = Handles::new();

/// C = alpha A B + beta C, or C = alpha A + beta B.
struct Combination {
    a: Matrix,
    b: Matrix,
    c: Matrix,
    is_product: bool,
}

fn keys<N>(rows: &Rows<N>) -> Vec<Key> {
    rows.iter().enumerate().flat_map(|(at, row)| row.iter().map(move |item| (at, item.0))).collect()
}

fn scaled<N: Number>(row: &[(usize, N)], factor: N) -> impl Iterator<Item = (usize, N)> {
    row.iter().map(move |&(column, value)| (column, factor * value))
}

impl Combination {
    fn new(call: Call, operations: [u32; 2], [a, b, c]: [Handle; 3]) -> Result<Combination> {
        for operation in operations {
            refuse_unless(!Operation::of(operation)?.transposes, "neither matrix may be transposed")?;
        }
        let (a, b, c, is_product) =
            (MATRICES.get(a)?, MATRICES.get(b)?, MATRICES.get(c)?, call.name().contains("GEMM"));
        refuse_unless([&a, &b, &c].iter().all(|it| it.format == Format::Csr), "the matrices must be in CSR")?;
        require_equal("A's rows and C's", a.rows(), c.rows())?;
        require_equal("B's columns and C's", b.columns(), c.columns())?;
        if is_product {
            require_equal("A's columns and B's rows", a.columns(), b.rows())?;
        } else {
            require(a.shape == b.shape, "A and B have different shapes")?;
        }
        Ok(Combination { a, b, c, is_product })
    }

    fn operands<N: Number>(&self, device: &Device, with_values: bool) -> Result<[Rows<N>; 2]> {
        // In a product, a column of A picks two of B's offsets.
        let reach = |_, column| device.will_read(self.b.parts[0].shifted(column).run(0, 2));
        let a = self.a.load_rows(device, with_values, if self.is_product { &reach } else { NOWHERE })?;
        Ok([a, self.b.load_rows(device, with_values, NOWHERE)?])
    }

    fn rows<N: Number>(&self, device: &Device, factors: Option<[N; 2]>) -> Result<Rows<N>> {
        let ([a, b], [alpha, beta]) =
            (self.operands::<N>(device, factors.is_some())?, factors.unwrap_or([N::one(); 2]));
        let row = |at: usize| match self.is_product {
            true => scaled(&a[at], alpha).flat_map(|(inner, factor)| scaled(&b[inner], factor)).collect(),
            false => scaled(&a[at], alpha).chain(scaled(&b[at], beta)).collect(),
        };
        Ok((0..a.len()).map(row).map(merged).collect())
    }

    fn pattern(&self, device: &Device) -> Result<Vec<Key>> {
        Ok(keys(&self.rows::<f64>(device, None)?))
    }

    /// Gives C's descriptor its count of entries. Offsets are written if C has a place for them yet.
    fn count(self, call: Call, handle: Handle, [c, descriptor]: [Handle; 2], buffers: Vec<Array>) -> Result {
        DESCRIPTORS.get(descriptor)?;
        let nnz = call.compute(Sparse::of(handle)?.stream, move |device| {
            let keys = device.scribble(&buffers).and_then(|()| self.pattern(device))?;
            if !self.is_product && !self.c.parts[0].address.is_null() {
                self.c.store_offsets(device, &keys)?;
            }
            Ok(keys.len())
        })?;
        MATRICES
            .with(c, |c| c.nnz = nnz)
            .and(DESCRIPTORS.with(descriptor, |progress| progress.is_counted = true))
    }

    fn store_pattern(&self, device: &Device, keys: &[Key]) -> Result {
        self.c.store_offsets(device, keys).and_then(|()| self.c.store_indices(device, keys))
    }

    fn compute<N: Number>(&self, device: &Device, [alpha, beta]: &[Scalar; 2], with_pattern: bool) -> Result {
        let (alpha, beta): (N, N) = (device.scalar(alpha)?, device.scalar(beta)?);
        let rows = self.rows(device, Some([alpha, beta]))?;
        let mut values: Vec<N> = rows.iter().flatten().map(|item| item.1).collect();
        let place = self.c.parts[2].run(0, values.len());
        if self.is_product && !beta.is_zero() {
            values.iter_mut().zip(device.load::<N>(&place)?).for_each(|(value, old)| *value += beta * old);
        }
        if with_pattern {
            self.store_pattern(device, &keys(&rows))?;
        }
        device.store(place, &values)
    }

    fn enqueue(
        self,
        call: Call,
        handle: Handle,
        [alpha, beta]: [In<u8>; 2],
        compute: u32,
        buffer: Array,
    ) -> Result {
        let (sparse, kind) =
            (Sparse::of(handle)?, compute_type(compute, &[self.a.kind(), self.b.kind()], self.c.kind())?);
        let (factors, with_pattern) = (sparse.factors(alpha, beta, kind)?, !call.name().contains("reuse"));
        sparse.enqueue(
            call,
            buffer,
            move |device| in_double!(kind, N => self.compute::<N>(device, &factors, with_pattern)),
        )
    }

    fn estimate(
        self,
        call: Call,
        handle: Handle,
        descriptor: Handle,
        size: Out<usize>,
        buffer: Pointer,
    ) -> Result {
        DESCRIPTORS.get(descriptor)?;
        if buffer.is_null() {
            return workspace_size(handle, size);
        }
        let products = call.compute(Sparse::of(handle)?.stream, move |device| {
            let [a, b] =
                device.scribble(workspace(buffer)).and_then(|()| self.operands::<f64>(device, false))?;
            Ok(a.iter().flatten().map(|item| b[item.0].len()).sum())
        })?;
        DESCRIPTORS.with(descriptor, |progress| progress.products = Some(products))
    }
}

fn require_counted(descriptor: Handle) -> Result {
    require(DESCRIPTORS.get(descriptor)?.is_counted, "the step that counts C's entries has not been done")
}

/// `csrgeam2`'s matrices. Each has its descriptor, its count, and its values, offsets and indices.
fn sum_of(kind: DataType, m: i32, n: i32, operands: [(Handle, i32, [Pointer; 3]); 3]) -> Result<Combination> {
    let [a, b, c] = operands.map(|(descriptor, nnz, parts)| {
        Matrix::csr(kind, [m, n, nnz], parts, Properties::general(descriptor)?.base)
    });
    Ok(Combination { a: a?, b: b?, c: c?, is_product: false })
}

api! { CUSPARSE:
    fn cusparseSpGEMM_createDescr | cusparseSpGEAM_createDescr(_, descriptor: Out<Handle>) {
        DESCRIPTORS.create(descriptor, Progress::default())
    }

    fn cusparseSpGEMM_destroyDescr | cusparseSpGEAM_destroyDescr(_, descriptor: Handle) {
        destroy(&DESCRIPTORS, descriptor)
    }

    fn cusparseSpGEMM_workEstimation(
        call, handle: Handle, op_a: u32, op_b: u32, _alpha: Pointer, a: Handle, b: Handle, _beta: Pointer,
        c: Handle, _compute: u32, _alg: u32, descriptor: Handle, size: Out<usize>, buffer: Pointer,
    ) {
        Combination::new(call, [op_a, op_b], [a, b, c])?.estimate(call, handle, descriptor, size, buffer)
    }

    fn cusparseSpGEMM_getNumProducts(_, descriptor: Handle, products: Out<usize>) {
        products.set(
            DESCRIPTORS
                .get(descriptor)?
                .products
                .ok_or(Error::Invalid("the work has not been estimated".to_owned()))?,
        )
    }

    fn cusparseSpGEMM_estimateMemory(
        call, handle: Handle, op_a: u32, op_b: u32, _alpha: Pointer, a: Handle, b: Handle, _beta: Pointer,
        c: Handle, _compute: u32, _alg: u32, _descriptor: Handle, _fraction: f32, size: Out<usize>,
        buffer: Pointer, compute_size: Out<usize>,
    ) {
        Combination::new(call, [op_a, op_b], [a, b, c])?;
        compute_size.offer(WORKSPACE);
        if buffer.is_null() {
            workspace_size(handle, size)
        } else {
            Sparse::of(handle)?.enqueue(call, workspace(buffer), |_| Ok(()))
        }
    }

    fn cusparseSpGEMM_compute(
        call, handle: Handle, op_a: u32, op_b: u32, _alpha: Pointer, a: Handle, b: Handle, _beta: Pointer,
        c: Handle, _compute: u32, _alg: u32, descriptor: Handle, size: Out<usize>, buffer: Pointer,
    ) {
        let product = Combination::new(call, [op_a, op_b], [a, b, c])?;
        if buffer.is_null() {
            workspace_size(handle, size)
        } else {
            product.count(call, handle, [c, descriptor], vec![workspace(buffer)])
        }
    }

    fn cusparseSpGEMM_copy | cusparseSpGEMMreuse_compute(
        call, handle: Handle, op_a: u32, op_b: u32, alpha: In<u8>, a: Handle, b: Handle, beta: In<u8>,
        c: Handle, compute: u32, _alg: u32, descriptor: Handle,
    ) {
        require_counted(descriptor)?;
        Combination::new(call, [op_a, op_b], [a, b, c])?.enqueue(
            call,
            handle,
            [alpha, beta],
            compute,
            optional_workspace(Pointer(0)),
        )
    }

    fn cusparseSpGEMMreuse_workEstimation(
        call, handle: Handle, op_a: u32, op_b: u32, a: Handle, b: Handle, c: Handle, _alg: u32,
        descriptor: Handle, size: Out<usize>, buffer: Pointer,
    ) {
        Combination::new(call, [op_a, op_b], [a, b, c])?.estimate(call, handle, descriptor, size, buffer)
    }

    fn cusparseSpGEMMreuse_nnz(
        call, handle: Handle, op_a: u32, op_b: u32, a: Handle, b: Handle, c: Handle, _alg: u32,
        descriptor: Handle, size2: Out<usize>, buffer2: Pointer, size3: Out<usize>, buffer3: Pointer,
        size4: Out<usize>, buffer4: Pointer,
    ) {
        let (product, buffers) =
            (Combination::new(call, [op_a, op_b], [a, b, c])?, [buffer2, buffer3, buffer4]);
        if buffers.iter().all(|buffer| buffer.is_null()) {
            return [size2, size3, size4].into_iter().try_for_each(|size| workspace_size(handle, size));
        }
        product.count(call, handle, [c, descriptor], buffers.map(workspace).into())
    }

    fn cusparseSpGEMMreuse_copy(
        call, handle: Handle, op_a: u32, op_b: u32, a: Handle, b: Handle, c: Handle, _alg: u32,
        descriptor: Handle, size: Out<usize>, buffer: Pointer,
    ) {
        let product = Combination::new(call, [op_a, op_b], [a, b, c])?;
        if buffer.is_null() {
            return workspace_size(handle, size);
        }
        require_counted(descriptor)?;
        Sparse::of(handle)?.enqueue(call, workspace(buffer), move |device| {
            product.store_pattern(device, &product.pattern(device)?)
        })
    }

    fn cusparseSpGEAM_bufferSize(
        call, handle: Handle, op_a: u32, op_b: u32, _alpha: Pointer, a: Handle, _beta: Pointer, b: Handle,
        c: Handle, _compute: u32, _alg: u32, _descriptor: Handle, size: Out<usize>,
    ) {
        Combination::new(call, [op_a, op_b], [a, b, c]).and_then(|_| workspace_size(handle, size))
    }

    fn cusparseSpGEAM_nnz(
        call, handle: Handle, op_a: u32, op_b: u32, _alpha: Pointer, a: Handle, _beta: Pointer, b: Handle,
        c: Handle, _compute: u32, _alg: u32, descriptor: Handle, buffer: Pointer,
    ) {
        Combination::new(call, [op_a, op_b], [a, b, c])?.count(
            call,
            handle,
            [c, descriptor],
            vec![workspace(buffer)],
        )
    }

    fn cusparseSpGEAM(
        call, handle: Handle, op_a: u32, op_b: u32, alpha: In<u8>, a: Handle, beta: In<u8>, b: Handle,
        c: Handle, compute: u32, _alg: u32, descriptor: Handle, buffer: Pointer,
    ) {
        require_counted(descriptor)?;
        Combination::new(call, [op_a, op_b], [a, b, c])?.enqueue(
            call,
            handle,
            [alpha, beta],
            compute,
            workspace(buffer),
        )
    }

    fn cusparseScsrgeam2_bufferSizeExt | cusparseDcsrgeam2_bufferSizeExt | cusparseCcsrgeam2_bufferSizeExt
        | cusparseZcsrgeam2_bufferSizeExt(
        call, handle: Handle, m: i32, n: i32, _alpha: Pointer, a: Handle, nnz_a: i32, values_a: Pointer,
        offsets_a: Pointer, indices_a: Pointer, _beta: Pointer, b: Handle, nnz_b: i32, values_b: Pointer,
        offsets_b: Pointer, indices_b: Pointer, c: Handle, values_c: Pointer, offsets_c: Pointer,
        indices_c: Pointer, size: Out<usize>,
    ) {
        let (a, b) =
            ((a, nnz_a, [values_a, offsets_a, indices_a]), (b, nnz_b, [values_b, offsets_b, indices_b]));
        sum_of(call.kind(), m, n, [a, b, (c, 0, [values_c, offsets_c, indices_c])])
            .and_then(|_| workspace_size(handle, size))
    }

    fn cusparseXcsrgeam2Nnz(
        call, handle: Handle, m: i32, n: i32, a: Handle, nnz_a: i32, offsets_a: Pointer, indices_a: Pointer,
        b: Handle, nnz_b: i32, offsets_b: Pointer, indices_b: Pointer, c: Handle, offsets_c: Pointer,
        total: Out<u8>, buffer: Pointer,
    ) {
        let none = Pointer(0);
        let (a, b) = ((a, nnz_a, [none, offsets_a, indices_a]), (b, nnz_b, [none, offsets_b, indices_b]));
        let sum = sum_of(DataType::F32, m, n, [a, b, (c, 0, [none, offsets_c, none])])?;
        Sparse::of(handle)?.give_count(call, total, move |device| {
            let keys = device.scribble(workspace(buffer)).and_then(|()| sum.pattern(device))?;
            sum.c.store_offsets(device, &keys).map(|()| keys.len())
        })
    }

    fn cusparseScsrgeam2 | cusparseDcsrgeam2 | cusparseCcsrgeam2 | cusparseZcsrgeam2(
        call, handle: Handle, m: i32, n: i32, alpha: In<u8>, a: Handle, nnz_a: i32, values_a: Pointer,
        offsets_a: Pointer, indices_a: Pointer, beta: In<u8>, b: Handle, nnz_b: i32, values_b: Pointer,
        offsets_b: Pointer, indices_b: Pointer, c: Handle, values_c: Pointer, offsets_c: Pointer,
        indices_c: Pointer, buffer: Pointer,
    ) {
        let (a, b) =
            ((a, nnz_a, [values_a, offsets_a, indices_a]), (b, nnz_b, [values_b, offsets_b, indices_b]));
        let sum = sum_of(call.kind(), m, n, [a, b, (c, 0, [values_c, offsets_c, indices_c])])?;
        sum.enqueue(call, handle, [alpha, beta], call.kind().code(), optional_workspace(buffer))
    }
}
