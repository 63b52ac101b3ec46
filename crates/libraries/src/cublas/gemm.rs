//! Level 3: the general matrix product, in every precision, alone and in batches.

use super::CUBLAS;
use super::context::Blas;
use super::operands::{Batch, Operation, scaled};
use crate::arrays::Array;
use crate::call::{Call, api};
use crate::device::Device;
use crate::errors::{Error, Result, count, require};
use crate::ffi::{Handle, In, Int, Pointer};
use crate::numbers::DataType::{self, *};
use crate::products::{Factor, Multiplies, products};

/// A batch is done in parts that have about so many elements.
const ELEMENTS_AT_ONCE: usize = 1 << 22;
/// What one operand costs besides its elements, counted in those.
const OVERHEAD: usize = 256;

/// The real type that a `cublasComputeType_t` computes in. Before CUDA 11 it was a `cudaDataType`.
pub fn precision(code: u32) -> Result<DataType> {
    match code {
        64 | 65 => Ok(F16),
        68 | 69 | 74 | 75 | 77 | 78 => Ok(F32),
        70 | 71 | 79 => Ok(F64),
        72 | 73 => Ok(I32),
        0..=2 | 4 | 5 | 10 => Ok(DataType::of(code)?.real()),
        _ => Err(Error::NotSupported("computeType is no cublasComputeType_t".to_owned())),
    }
}

/// Whether cuBLAS has a product of these factors, in this precision, with such a result.
pub fn has_product(precision: DataType, [a, b, c]: [DataType; 3]) -> bool {
    a == b
        && matches!(
            (precision, a, c),
            (F16, F16, F16)
                | (I32, I8, I32)
                | (F32, F16, F16)
                | (F32, BF16, BF16)
                | (F32, I8 | F16 | BF16 | F32, F32)
                | (F32, CI8 | C32, C32)
                | (F64, F64, F64)
                | (F64, C64, C64)
        )
}

/// Evaluates `$body` with `$number` as the type in which we sum products whose factors have this one.
macro_rules! summing {
    ($kind:expr, $number:ident => $body:expr) => {
        if let DataType::F16 | DataType::F32 = $kind {
            type $number = f32;
            $body
        } else {
            $crate::numbers::in_double!($kind, $number => $body)
        }
    };
}
pub(super) use summing;

/// op(A) op(B) for each pair of matrices, end to end.
pub fn multiply<N: Multiplies>(
    device: &Device,
    [m, n, k]: [usize; 3],
    factors: [(&[Array], Operation); 2],
) -> Result<Vec<N>> {
    let load = |(arrays, operation): (&[Array], Operation)| {
        let values = device.load::<N>(arrays)?;
        Ok(if operation.conjugates {
            Operation { transposes: false, ..operation }.on_matrix(values, 0)
        } else {
            values
        })
    };
    let (a, b): (Vec<N>, Vec<N>) = (load(factors[0])?, load(factors[1])?);
    let pair = |at: usize| {
        (
            Factor { values: &a[at * m * k..][..m * k], is_transposed: factors[0].1.transposes },
            Factor { values: &b[at * k * n..][..k * n], is_transposed: factors[1].1.transposes },
        )
    };
    products([m, n, k], &(0..factors[0].0.len()).map(pair).collect::<Vec<_>>())
}

/// A matrix's address, type and leading dimension.
type Given = (Pointer, DataType, i64);

#[derive(Clone, Copy)]
struct Gemm {
    trans: [u32; 2],
    sizes: [i64; 3],
    factors: [In<u8>; 2],
    matrices: [Given; 3],
    precision: DataType,
}

impl Gemm {
    /// For a function whose name gives its one type.
    fn plain(
        call: Call,
        trans: [u32; 2],
        sizes: [i64; 3],
        factors: [In<u8>; 2],
        matrices: [(Pointer, i64); 3],
    ) -> Gemm {
        let matrices = matrices.map(|(at, leading)| (at, call.kind(), leading));
        Gemm { trans, sizes, factors, matrices, precision: call.kind().real() }
    }

    fn mixed(
        precision: DataType,
        trans: [u32; 2],
        sizes: [i64; 3],
        factors: [In<u8>; 2],
        matrices: [(Pointer, u32, i64); 3],
    ) -> Result<Gemm> {
        let [a, b, c] =
            matrices.map(|(at, kind, leading)| DataType::of(kind).map(|kind| (at, kind, leading)));
        Ok(Gemm { trans, sizes, factors, matrices: [a?, b?, c?], precision })
    }

    /// That of alpha and beta.
    fn scale(&self) -> DataType {
        if self.matrices[2].1.is_complex() { self.matrices[2].1 } else { self.precision }
    }

    /// C = alpha op(A) op(B) + beta C
    fn run(self, call: Call, handle: Handle, batch: Batch) -> Result {
        let (blas, scale, [a, b, c]) = (Blas::of(handle)?, self.scale(), self.matrices);
        let on = [Operation::of("transa", self.trans[0])?, Operation::of("transb", self.trans[1])?];
        let [m, n, k] = [count("m", self.sizes[0])?, count("n", self.sizes[1])?, count("k", self.sizes[2])?];
        let firsts = [
            Array::matrix(c"A", a.0, a.1, on[0].stored([m, k]), a.2)?,
            Array::matrix(c"B", b.0, b.1, on[1].stored([k, n]), b.2)?,
            Array::matrix(c"C", c.0, c.1, [m, n], c.2)?,
        ];
        if !has_product(self.precision, [a.1, b.1, c.1]) {
            return Err(Error::NotSupported("it has no product of these types".to_owned()));
        } else if m == 0 || n == 0 {
            return Ok(());
        }
        let (alpha, beta) =
            (blas.scalar(c"alpha", self.factors[0], scale)?, blas.scalar(c"beta", self.factors[1], scale)?);
        let at_once =
            (ELEMENTS_AT_ONCE / firsts.iter().map(Array::len).fold(OVERHEAD, usize::saturating_add)).max(1);
        call.enqueue(blas.stream, move |device| {
            summing!(scale, N => {
                let (alpha, beta) = (device.scalar::<N>(&alpha)?, device.scalar::<N>(&beta)?);
                for start in (0..batch.count).step_by(at_once) {
                    let members = |at: usize| batch.spacings[at].members(device, &firsts[at], start..batch.count.min(start + at_once));
                    let c = members(2)?;
                    let mut values = scaled(device, &c, beta)?;
                    if k > 0 && alpha != <N as crate::numbers::Number>::real(0.0) {
                        let sums = multiply::<N>(device, [m, n, k], [(&members(0)?, on[0]), (&members(1)?, on[1])])?;
                        values.iter_mut().zip(sums).for_each(|(value, sum)| *value += alpha * sum);
                    }
                    device.store(&c, &values)?;
                }
                Ok(())
            })
        })
    }
}

/// The host's arrays that give each group's arguments.
struct Groups {
    trans: [In<u32>; 2],
    sizes: [In<i32>; 3],
    leading: [In<i32>; 3],
    members: In<i32>,
}

impl Groups {
    /// `all` has the arrays of factors and of pointers, for all the groups.
    fn run(self, call: Call, handle: Handle, all: Gemm, groups: i64) -> Result {
        require(!Blas::of(handle)?.scalars_on_device, "its pointer mode must be the host's")?;
        let mut done = 0;
        for at in 0..count("group_count", groups)? {
            let number = |array: In<i32>| {
                if call.is_wide() { array.cast::<i64>().at(at) } else { array.at(at).map(i64::from) }
            };
            let mut gemm = Gemm { factors: all.factors.map(|it| it.offset(at * all.scale().size())), ..all };
            gemm.trans = [self.trans[0].at(at)?, self.trans[1].at(at)?];
            for operand in 0..3 {
                let (pointers, kind, _) = all.matrices[operand];
                gemm.sizes[operand] = number(self.sizes[operand])?;
                gemm.matrices[operand] =
                    (Pointer(pointers.0.wrapping_add(8 * done)), kind, number(self.leading[operand])?);
            }
            let batch = Batch::listed(number(self.members)?)?;
            gemm.run(call, handle, batch)?;
            done += batch.count as u64;
        }
        Ok(())
    }
}

api! { CUBLAS + "_64":
    fn cublasSgemm_v2 | cublasDgemm_v2 | cublasCgemm_v2 | cublasZgemm_v2 | cublasHgemm | cublasCgemm3m | cublasZgemm3m(
        call, handle: Handle, transa: u32, transb: u32, m: Int, n: Int, k: Int, alpha: In<u8>, a: Pointer, lda: Int,
        b: Pointer, ldb: Int, beta: In<u8>, c: Pointer, ldc: Int,
    ) {
        Gemm::plain(call, [transa, transb], [m, n, k], [alpha, beta], [(a, lda), (b, ldb), (c, ldc)]).run(call, handle, Batch::ONE)
    }

    fn cublasSgemmBatched | cublasDgemmBatched | cublasCgemmBatched | cublasZgemmBatched | cublasHgemmBatched | cublasCgemm3mBatched(
        call, handle: Handle, transa: u32, transb: u32, m: Int, n: Int, k: Int, alpha: In<u8>, a: Pointer, lda: Int,
        b: Pointer, ldb: Int, beta: In<u8>, c: Pointer, ldc: Int, batch_count: Int,
    ) {
        let gemm = Gemm::plain(call, [transa, transb], [m, n, k], [alpha, beta], [(a, lda), (b, ldb), (c, ldc)]);
        gemm.run(call, handle, Batch::listed(batch_count)?)
    }

    fn cublasSgemmStridedBatched | cublasDgemmStridedBatched | cublasCgemmStridedBatched | cublasZgemmStridedBatched
        | cublasHgemmStridedBatched | cublasCgemm3mStridedBatched(
        call, handle: Handle, transa: u32, transb: u32, m: Int, n: Int, k: Int, alpha: In<u8>, a: Pointer, lda: Int, stride_a: i64,
        b: Pointer, ldb: Int, stride_b: i64, beta: In<u8>, c: Pointer, ldc: Int, stride_c: i64, batch_count: Int,
    ) {
        let gemm = Gemm::plain(call, [transa, transb], [m, n, k], [alpha, beta], [(a, lda), (b, ldb), (c, ldc)]);
        gemm.run(call, handle, Batch::strided(batch_count, [stride_a, stride_b, stride_c])?)
    }

    fn cublasSgemmEx | cublasCgemmEx | cublasCgemm3mEx(
        call, handle: Handle, transa: u32, transb: u32, m: Int, n: Int, k: Int, alpha: In<u8>, a: Pointer, a_type: u32, lda: Int,
        b: Pointer, b_type: u32, ldb: Int, beta: In<u8>, c: Pointer, c_type: u32, ldc: Int,
    ) {
        let matrices = [(a, a_type, lda), (b, b_type, ldb), (c, c_type, ldc)];
        Gemm::mixed(F32, [transa, transb], [m, n, k], [alpha, beta], matrices)?.run(call, handle, Batch::ONE)
    }

    fn cublasGemmEx(
        call, handle: Handle, transa: u32, transb: u32, m: Int, n: Int, k: Int, alpha: In<u8>, a: Pointer, a_type: u32, lda: Int,
        b: Pointer, b_type: u32, ldb: Int, beta: In<u8>, c: Pointer, c_type: u32, ldc: Int, compute_type: u32, _algo: i32,
    ) {
        let matrices = [(a, a_type, lda), (b, b_type, ldb), (c, c_type, ldc)];
        Gemm::mixed(precision(compute_type)?, [transa, transb], [m, n, k], [alpha, beta], matrices)?.run(call, handle, Batch::ONE)
    }

    fn cublasGemmBatchedEx(
        call, handle: Handle, transa: u32, transb: u32, m: Int, n: Int, k: Int, alpha: In<u8>, a: Pointer, a_type: u32, lda: Int,
        b: Pointer, b_type: u32, ldb: Int, beta: In<u8>, c: Pointer, c_type: u32, ldc: Int, batch_count: Int,
        compute_type: u32, _algo: i32,
    ) {
        let matrices = [(a, a_type, lda), (b, b_type, ldb), (c, c_type, ldc)];
        let gemm = Gemm::mixed(precision(compute_type)?, [transa, transb], [m, n, k], [alpha, beta], matrices)?;
        gemm.run(call, handle, Batch::listed(batch_count)?)
    }

    fn cublasGemmStridedBatchedEx(
        call, handle: Handle, transa: u32, transb: u32, m: Int, n: Int, k: Int, alpha: In<u8>,
        a: Pointer, a_type: u32, lda: Int, stride_a: i64, b: Pointer, b_type: u32, ldb: Int, stride_b: i64,
        beta: In<u8>, c: Pointer, c_type: u32, ldc: Int, stride_c: i64, batch_count: Int, compute_type: u32, _algo: i32,
    ) {
        let matrices = [(a, a_type, lda), (b, b_type, ldb), (c, c_type, ldc)];
        let gemm = Gemm::mixed(precision(compute_type)?, [transa, transb], [m, n, k], [alpha, beta], matrices)?;
        gemm.run(call, handle, Batch::strided(batch_count, [stride_a, stride_b, stride_c])?)
    }

    fn cublasSgemmGroupedBatched | cublasDgemmGroupedBatched(
        call, handle: Handle, transa: In<u32>, transb: In<u32>, m: In<i32>, n: In<i32>, k: In<i32>, alpha: In<u8>,
        a: Pointer, lda: In<i32>, b: Pointer, ldb: In<i32>, beta: In<u8>, c: Pointer, ldc: In<i32>, group_count: Int, group_size: In<i32>,
    ) {
        let all = Gemm::plain(call, [0; 2], [0; 3], [alpha, beta], [(a, 0), (b, 0), (c, 0)]);
        Groups { trans: [transa, transb], sizes: [m, n, k], leading: [lda, ldb, ldc], members: group_size }.run(call, handle, all, group_count)
    }

    fn cublasGemmGroupedBatchedEx(
        call, handle: Handle, transa: In<u32>, transb: In<u32>, m: In<i32>, n: In<i32>, k: In<i32>, alpha: In<u8>,
        a: Pointer, a_type: u32, lda: In<i32>, b: Pointer, b_type: u32, ldb: In<i32>, beta: In<u8>,
        c: Pointer, c_type: u32, ldc: In<i32>, group_count: Int, group_size: In<i32>, compute_type: u32,
    ) {
        let all = Gemm::mixed(precision(compute_type)?, [0; 2], [0; 3], [alpha, beta], [(a, a_type, 0), (b, b_type, 0), (c, c_type, 0)])?;
        Groups { trans: [transa, transb], sizes: [m, n, k], leading: [lda, ldb, ldc], members: group_size }.run(call, handle, all, group_count)
    }
}
