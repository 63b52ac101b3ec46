//! The generic API's descriptors of sparse matrices.

use super::CUSPARSE;
use super::context::{destroy, flag, refuse_unless};
use super::dense::is_by_rows;
use super::matrix::{Format, Matrix};
use crate::call::{Call, api};
use crate::errors::{Error, Result, count, lacks, require};
use crate::ffi::{Handle, In, Out, Pointer};
use crate::handles::Handles;
use crate::numbers::DataType;

// `cusparseSpMatAttribute_t`
const FILL_MODE: u32 = 0;
const DIAGONAL_TYPE: u32 = 1;
const LAST_ATTRIBUTE: u32 = 3;

pub static MATRICES: Handles<Matrix> = Handles::new();

/// Each `cusparseIndexType_t`, from 1.
const INDEX_TYPES: [DataType; 3] = [DataType::U16, DataType::I32, DataType::I64];

pub fn index_type(code: u32) -> Result<DataType> {
    let kind = INDEX_TYPES.get(code.wrapping_sub(1) as usize).copied();
    kind.ok_or_else(|| Error::Invalid("an index type is no cusparseIndexType_t".to_owned()))
}

pub fn index_code(kind: DataType) -> u32 {
    (1..).zip(INDEX_TYPES).find(|(_, its)| *its == kind).map_or(0, |(code, _)| code)
}

fn create(
    descriptor: Out<Handle>,
    format: Format,
    [rows, cols, nnz]: [i64; 3],
    parts: [Pointer; 3],
    types: [u32; 3],
    base: u32,
) -> Result {
    let (shape, nnz) = ([count("rows", rows)?, count("cols", cols)?], count("nnz", nnz)?);
    let kinds = [index_type(types[0])?, index_type(types[1])?, DataType::of(types[2])?];
    MATRICES.create(
        descriptor,
        Matrix::new(format, shape, nnz, [0, 1, 2].map(|at| (parts[at], kinds[at])), base)?,
    )
}

/// The format that a function's name gives.
fn format_of(call: Call) -> Format {
    [("Csc", Format::Csc), ("Coo", Format::Coo)]
        .into_iter()
        .find(|(name, _)| call.name().contains(name))
        .map_or(Format::Csr, |it| it.1)
}

/// Works on a matrix that must have that format.
fn with_named<R>(call: Call, descriptor: Handle, change: impl FnOnce(&mut Matrix) -> R) -> Result<R> {
    MATRICES.with(descriptor, |matrix| {
        refuse_unless(matrix.format == format_of(call), "the matrix has another format")
            .map(|()| change(matrix))
    })?
}

fn set_batch(descriptor: Handle, batches: i32, strides: [i64; 3]) -> Result {
    require(
        batches > 0 && strides.iter().all(|&it| it >= 0),
        "the count is not positive, or a stride is negative",
    )?;
    MATRICES.with(descriptor, |matrix| (matrix.batches, matrix.batch_strides) = (batches as usize, strides))
}

fn give_sizes(matrix: &Matrix, [rows, cols, nnz]: [Out<usize>; 3]) -> Result {
    let [height, width] = if let Format::Bsr { block, .. } = matrix.format { block } else { [1; 2] };
    rows.set(matrix.shape[0] / height).and(cols.set(matrix.shape[1] / width)).and(nnz.set(matrix.nnz))
}

fn give_parts(matrix: &Matrix, parts: [Out<Pointer>; 3], types: [Out<u32>; 3], base: Out<u32>) {
    parts.into_iter().zip(&matrix.parts).for_each(|(place, part)| place.offer(part.address));
    (0..2).for_each(|at| types[at].offer(index_code(matrix.parts[at].kind)));
    types[2].offer(matrix.kind().code());
    base.offer(matrix.base);
}

fn check_attribute(attribute: u32, size: usize) -> Result {
    require(attribute <= LAST_ATTRIBUTE, "attribute is no cusparseSpMatAttribute_t")?;
    require(size == size_of::<u32>(), "size is not that of the attribute")
}

api! { CUSPARSE:
    fn cusparseCreateCsr | cusparseCreateConstCsr | cusparseCreateCsc | cusparseCreateConstCsc(
        call, descriptor: Out<Handle>, rows: i64, cols: i64, nnz: i64, offsets: Pointer, indices: Pointer,
        values: Pointer, offsets_type: u32, indices_type: u32, base: u32, value_type: u32,
    ) {
        create(
            descriptor,
            format_of(call),
            [rows, cols, nnz],
            [offsets, indices, values],
            [offsets_type, indices_type, value_type],
            base,
        )
    }

    fn cusparseCreateCoo | cusparseCreateConstCoo(
        _, descriptor: Out<Handle>, rows: i64, cols: i64, nnz: i64, row_indices: Pointer, indices: Pointer,
        values: Pointer, indices_type: u32, base: u32, value_type: u32,
    ) {
        create(
            descriptor,
            Format::Coo,
            [rows, cols, nnz],
            [row_indices, indices, values],
            [indices_type, indices_type, value_type],
            base,
        )
    }

    fn cusparseCreateBsr | cusparseCreateConstBsr(
        _, descriptor: Out<Handle>, brows: i64, bcols: i64, bnnz: i64, height: i64, width: i64,
        offsets: Pointer, indices: Pointer, values: Pointer, offsets_type: u32, indices_type: u32, base: u32,
        value_type: u32, order: u32,
    ) {
        require(height > 0 && width > 0, "a block's size is not positive")?;
        let format = Format::Bsr { block: [height as usize, width as usize], is_by_rows: is_by_rows(order)? };
        let sizes = [brows.saturating_mul(height), bcols.saturating_mul(width), bnnz];
        create(
            descriptor,
            format,
            sizes,
            [offsets, indices, values],
            [offsets_type, indices_type, value_type],
            base,
        )
    }

    fn cusparseCreateBlockedEll | cusparseCreateConstBlockedEll(
        _, descriptor: Out<Handle>, rows: i64, cols: i64, block: i64, width: i64, indices: Pointer,
        values: Pointer, indices_type: u32, base: u32, value_type: u32,
    ) {
        require(
            block > 0 && [rows, cols, width].iter().all(|size| size % block == 0),
            "a size is no multiple of the block's",
        )?;
        let format = Format::BlockedEll { block: block as usize, width: count("ellCols", width)? };
        let sizes = [rows, cols, rows.saturating_mul(width)];
        create(
            descriptor,
            format,
            sizes,
            [Pointer(0), indices, values],
            [indices_type, indices_type, value_type],
            base,
        )
    }

    fn cusparseCreateSlicedEll | cusparseCreateConstSlicedEll(
        _, descriptor: Out<Handle>, rows: i64, cols: i64, nnz: i64, size: i64, slice: i64, offsets: Pointer,
        indices: Pointer, values: Pointer, offsets_type: u32, indices_type: u32, base: u32, value_type: u32,
    ) {
        require(slice > 0, "sliceSize is not positive")?;
        let format = Format::SlicedEll { slice: slice as usize, size: count("sellValuesSize", size)? };
        create(
            descriptor,
            format,
            [rows, cols, nnz],
            [offsets, indices, values],
            [offsets_type, indices_type, value_type],
            base,
        )
    }

    fn cusparseDestroySpMat(_, descriptor: Handle) {
        destroy(&MATRICES, descriptor)
    }

    fn cusparseCsrGet | cusparseConstCsrGet | cusparseCscGet | cusparseConstCscGet(
        call, descriptor: Handle, rows: Out<usize>, cols: Out<usize>, nnz: Out<usize>, offsets: Out<Pointer>,
        indices: Out<Pointer>, values: Out<Pointer>, offsets_type: Out<u32>, indices_type: Out<u32>,
        base: Out<u32>, value_type: Out<u32>,
    ) {
        with_named(call, descriptor, |matrix| {
            give_parts(matrix, [offsets, indices, values], [offsets_type, indices_type, value_type], base);
            give_sizes(matrix, [rows, cols, nnz])
        })?
    }

    fn cusparseCooGet | cusparseConstCooGet(
        call, descriptor: Handle, rows: Out<usize>, cols: Out<usize>, nnz: Out<usize>,
        row_indices: Out<Pointer>, indices: Out<Pointer>, values: Out<Pointer>, indices_type: Out<u32>,
        base: Out<u32>, value_type: Out<u32>,
    ) {
        with_named(call, descriptor, |matrix| {
            give_parts(
                matrix,
                [row_indices, indices, values],
                [indices_type, indices_type, value_type],
                base,
            );
            give_sizes(matrix, [rows, cols, nnz])
        })?
    }

    fn cusparseBlockedEllGet | cusparseConstBlockedEllGet(
        _, descriptor: Handle, rows: Out<usize>, cols: Out<usize>, block_size: Out<usize>,
        ell_cols: Out<usize>, indices: Out<Pointer>, values: Out<Pointer>, indices_type: Out<u32>,
        base: Out<u32>, value_type: Out<u32>,
    ) {
        let matrix = MATRICES.get(descriptor)?;
        let Format::BlockedEll { block, width } = matrix.format else {
            return refuse_unless(false, "the matrix has another format");
        };
        // It has no offsets, so the indices take their turn too.
        give_parts(&matrix, [indices, indices, values], [indices_type, indices_type, value_type], base);
        rows.set(matrix.shape[0])
            .and(cols.set(matrix.shape[1]))
            .and(block_size.set(block))
            .and(ell_cols.set(width))
    }

    fn cusparseCsrSetPointers | cusparseCscSetPointers | cusparseCooSetPointers(
        call, descriptor: Handle, offsets: Pointer, indices: Pointer, values: Pointer,
    ) {
        with_named(call, descriptor, |matrix| {
            matrix
                .parts
                .iter_mut()
                .zip([offsets, indices, values])
                .for_each(|(part, address)| part.address = address)
        })
    }

    fn cusparseSpMatGetSize(_, descriptor: Handle, rows: Out<usize>, cols: Out<usize>, nnz: Out<usize>) {
        give_sizes(&MATRICES.get(descriptor)?, [rows, cols, nnz])
    }

    fn cusparseSpMatGetFormat(_, descriptor: Handle, format: Out<u32>) {
        format.set(match MATRICES.get(descriptor)?.format {
            Format::Csr => 1,
            Format::Csc => 2,
            Format::Coo => 3,
            Format::BlockedEll { .. } => 5,
            Format::Bsr { .. } => 6,
            Format::SlicedEll { .. } => 7,
        })
    }

    fn cusparseSpMatGetIndexBase(_, descriptor: Handle, base: Out<u32>) {
        base.set(MATRICES.get(descriptor)?.base)
    }

    fn cusparseSpMatGetValues | cusparseConstSpMatGetValues(_, descriptor: Handle, values: Out<Pointer>) {
        values.set(MATRICES.get(descriptor)?.parts[2].address)
    }

    fn cusparseSpMatSetValues(_, descriptor: Handle, values: Pointer) {
        MATRICES.with(descriptor, |matrix| matrix.parts[2].address = values)
    }

    fn cusparseSpMatGetStridedBatch(_, descriptor: Handle, batches: Out<i32>) {
        batches.set(MATRICES.get(descriptor)?.batches as i32)
    }

    fn cusparseCooSetStridedBatch(_, descriptor: Handle, batches: i32, stride: i64) {
        set_batch(descriptor, batches, [stride; 3])
    }

    fn cusparseCsrSetStridedBatch(
        _, descriptor: Handle, batches: i32, offsets_stride: i64, values_stride: i64,
    ) {
        set_batch(descriptor, batches, [offsets_stride, values_stride, values_stride])
    }

    fn cusparseBsrSetStridedBatch(
        _, descriptor: Handle, batches: i32, offsets_stride: i64, indices_stride: i64, values_stride: i64,
    ) {
        set_batch(descriptor, batches, [offsets_stride, indices_stride, values_stride])
    }

    fn cusparseSpMatGetAttribute(_, descriptor: Handle, attribute: u32, data: Out<u32>, size: usize) {
        let matrix = check_attribute(attribute, size).and(MATRICES.get(descriptor))?;
        data.set(u32::from(
            attribute == FILL_MODE && matrix.is_upper
                || attribute == DIAGONAL_TYPE && matrix.has_unit_diagonal,
        ))
    }

    fn cusparseSpMatSetAttribute(_, descriptor: Handle, attribute: u32, data: In<u32>, size: usize) {
        let value = check_attribute(attribute, size).and_then(|()| data.get())?;
        MATRICES.with(descriptor, |matrix| match attribute {
            FILL_MODE => flag("the fill mode", value).map(|it| matrix.is_upper = it),
            DIAGONAL_TYPE => flag("the diagonal's type", value).map(|it| matrix.has_unit_diagonal = it),
            _ if value == 0 => Ok(()),
            _ => lacks("for a symmetric matrix, or one stored by its half"),
        })?
    }
}
