//! Conversions between formats. Values that are only moved keep their bits, and stay unset if they were.

use super::CUSPARSE;
use super::context::{
    Properties, Sparse, flag, optional_workspace, refuse_unless, workspace, workspace_size,
};
use super::dense::Dense;
use super::descriptors::MATRICES;
use super::matrix::{Entry, Format, Key, Matrix, NOWHERE, read_indices, write_indices, write_offsets};
use super::selection::{Selection, moved};
use crate::arrays::Array;
use crate::call::api;
use crate::device::{Device, zeros};
use crate::errors::{Error, Result, count, require};
use crate::ffi::{Float, Handle, Out, Pointer};
use crate::numbers::{C64, DataType, Number, in_double};

const NONE: Pointer = Pointer(0);

fn pair(sparse: Handle, dense: Dense) -> Result<(Matrix, Dense)> {
    let sparse = MATRICES.get(sparse)?;
    require(sparse.shape == [dense.rows, dense.columns], "the matrices have different shapes")?;
    refuse_unless(sparse.kind() == dense.kind(), "the matrices' types differ").map(|()| (sparse, dense))
}

/// In row-major order, each with its place in `Dense::whole`.
fn nonzeros(device: &Device, dense: &Dense) -> Result<Vec<Entry>> {
    let places: Vec<usize> = in_double!(dense.kind(), N => {
        dense.load::<N>(device)?.into_iter().enumerate().filter(|it| it.1 != N::real(0.0)).map(|it| it.0).collect()
    });
    let entry = |(row, column)| Entry { row, column, at: dense.packed(row, column) };
    Ok(places.into_iter().map(|at| (at / dense.columns, at % dense.columns)).map(entry).collect())
}

/// Puts entries in the order of `target`, which is in CSR, CSC or COO, and gives their keys.
fn arrange(target: &Matrix, entries: &mut [Entry]) -> Vec<Key> {
    entries.sort_by_key(|entry| target.key(entry));
    entries.iter().map(|entry| target.key(entry)).collect()
}

/// Writes `target`'s pattern, and its values if there is a source of them.
fn store(device: &Device, target: &Matrix, mut entries: Vec<Entry>, source: Option<&Array>) -> Result {
    let keys = arrange(target, &mut entries);
    let places = entries.iter().map(|entry| entry.at);
    let values = source.map(|all| Selection::new(device, all, places.clone())?.carry(device)).transpose()?;
    target.store_offsets(device, &keys).and_then(|()| target.store_indices(device, &keys))?;
    values.map_or(Ok(()), |values| {
        device.put(target.parts[2].run(0, keys.len()), &values.gathered(target.kind().size(), places))
    })
}

fn to_sparse(device: &Device, dense: &Dense, target: &Matrix) -> Result {
    let size = target.kind().size();
    if let Format::BlockedEll { .. } = target.format {
        // The program has chosen the blocks.
        let entries = target.entries(device, NOWHERE)?;
        let span = entries.iter().map(|it| dense.offset(it.row, it.column) + 1).max().unwrap_or(0);
        device.will_read(dense.whole())?;
        let moves = entries.iter().map(|it| (dense.offset(it.row, it.column), it.at));
        let values =
            Selection::new(device, &dense.first.run(0, span), moves.clone().map(|it| it.0))?.carry(device)?;
        return device.put(target.values(), &moved(&values, &target.values(), moves)?);
    }
    let mut entries = nonzeros(device, dense)?;
    let (nnz, given) = (entries.len(), target.nnz);
    require(
        nnz <= given,
        &format!("the dense matrix has {nnz} nonzeros, and the sparse one has room for {given}"),
    )?;
    let values = device.carry(dense.whole())?;
    let keys = arrange(target, &mut entries);
    target.store_offsets(device, &keys).and_then(|()| target.store_indices(device, &keys))?;
    device.put(target.parts[2].run(0, nnz), &values.gathered(size, entries.iter().map(|entry| entry.at)))
}

fn dense_and_sparse(dense: Handle, sparse: Handle) -> Result<(Matrix, Dense)> {
    let (sparse, dense) = pair(sparse, Dense::matrix(c"A", dense)?)?;
    let is_known = !matches!(sparse.format, Format::Bsr { .. } | Format::SlicedEll { .. });
    refuse_unless(is_known, "the sparse matrix must be in CSR, CSC, COO or Blocked-ELL")
        .map(|()| (sparse, dense))
}

/// Those whose size is more than `tolerance`.
fn large_entries(device: &Device, matrix: &Matrix, tolerance: f64) -> Result<Vec<Entry>> {
    let mut entries = matrix.entries(device, NOWHERE)?;
    let values = matrix.load::<C64>(device, &entries)?;
    entries.retain(|entry| values[entry.at].norm() > tolerance || values[entry.at].is_nan());
    Ok(entries)
}

/// Writes how many entries each of `lines` has, and gives their total.
fn store_counts(
    device: &Device,
    place: Pointer,
    lines: usize,
    owners: impl Iterator<Item = usize>,
) -> Result<usize> {
    let place = Array::dense(c"nnzPerRow", place, DataType::I32, lines);
    let mut counts: Vec<i32> = device.will_write(&place).and_then(|()| zeros(lines))?;
    let total = owners.map(|owner| counts[owner] += 1).count();
    device.write(place, &counts).map(|()| total)
}

/// The entries of a CSR matrix, and the blocks that hold any, in order.
fn blocks(device: &Device, source: &Matrix, size: usize) -> Result<(Vec<Entry>, Vec<Key>)> {
    let entries = source.entries(device, NOWHERE)?;
    let mut keys: Vec<_> = entries.iter().map(|entry| (entry.row / size, entry.column / size)).collect();
    keys.sort_unstable();
    keys.dedup();
    Ok((entries, keys))
}

/// The BSR matrix that covers one of m by n.
fn covering(
    kind: DataType,
    [m, n]: [i32; 2],
    parts: [Pointer; 3],
    descriptor: Handle,
    direction: u32,
    block: i32,
) -> Result<Matrix> {
    let [mb, nb] = [m, n].map(|size| size.unsigned_abs().div_ceil(block.max(1).unsigned_abs()) as i32);
    Matrix::bsr(kind, [mb, nb, 0], parts, Properties::of(descriptor)?, direction, block)
}

api! { CUSPARSE:
    fn cusparseSparseToDense_bufferSize(
        _, handle: Handle, a: Handle, b: Handle, _alg: u32, size: Out<usize>,
    ) {
        pair(a, Dense::matrix(c"B", b)?).and_then(|_| workspace_size(handle, size))
    }

    fn cusparseSparseToDense(call, handle: Handle, a: Handle, b: Handle, _alg: u32, buffer: Pointer) {
        let (a, b) = pair(a, Dense::matrix(c"B", b)?)?;
        Sparse::of(handle)?.enqueue(call, optional_workspace(buffer), move |device| {
            device.will_write(b.whole())?;
            let entries = a.entries(device, &|row, column| {
                device.will_write([b.row(row), b.clone().transposed().row(column)])
            })?;
            let moves = entries.iter().map(|entry| (entry.at, b.packed(entry.row, entry.column)));
            device.put(b.whole(), &moved(&a.select(device, &entries)?.carry(device)?, &b.whole(), moves)?)
        })
    }

    fn cusparseDenseToSparse_bufferSize(
        _, handle: Handle, a: Handle, b: Handle, _alg: u32, size: Out<usize>,
    ) {
        dense_and_sparse(a, b).and_then(|_| workspace_size(handle, size))
    }

    fn cusparseDenseToSparse_analysis(
        call, handle: Handle, a: Handle, b: Handle, _alg: u32, buffer: Pointer,
    ) {
        let (target, dense) = dense_and_sparse(a, b)?;
        let nnz = call.compute(Sparse::of(handle)?.stream, move |device| {
            device.scribble(optional_workspace(buffer))?;
            if let Format::BlockedEll { .. } = target.format {
                return Ok(target.nnz);
            }
            let keys = arrange(&target, &mut nonzeros(device, &dense)?);
            if target.format != Format::Coo && !target.parts[0].address.is_null() {
                target.store_offsets(device, &keys)?;
            }
            Ok(keys.len())
        })?;
        MATRICES.with(b, |target| target.nnz = nnz)
    }

    fn cusparseDenseToSparse_convert(call, handle: Handle, a: Handle, b: Handle, _alg: u32, buffer: Pointer) {
        let (target, dense) = dense_and_sparse(a, b)?;
        Sparse::of(handle)?
            .enqueue(call, optional_workspace(buffer), move |device| to_sparse(device, &dense, &target))
    }

    fn cusparseCsr2cscEx2_bufferSize(
        _, handle: Handle, m: i32, n: i32, nnz: i32, _values: Pointer, _offsets: Pointer, _indices: Pointer,
        _new_values: Pointer, _new_offsets: Pointer, _new_indices: Pointer, value_type: u32, _action: u32,
        base: u32, _alg: u32, size: Out<usize>,
    ) {
        Matrix::csr(DataType::of(value_type)?, [m, n, nnz], [NONE; 3], base)
            .and_then(|_| workspace_size(handle, size))
    }

    fn cusparseCsr2cscEx2(
        call, handle: Handle, m: i32, n: i32, nnz: i32, values: Pointer, offsets: Pointer, indices: Pointer,
        new_values: Pointer, new_offsets: Pointer, new_indices: Pointer, value_type: u32, action: u32,
        base: u32, _alg: u32, buffer: Pointer,
    ) {
        let (kind, with_values) = (DataType::of(value_type)?, flag("copyValues", action)?);
        let source = Matrix::csr(kind, [m, n, nnz], [values, offsets, indices], base)?;
        let target =
            Matrix::csr(kind, [n, m, nnz], [new_values, new_offsets, new_indices], base)?.as_csc()?;
        Sparse::of(handle)?.enqueue(
            call,
            if nnz == 0 { optional_workspace(buffer) } else { workspace(buffer) },
            move |device| {
                let entries = source.entries(device, &|_, column| {
                    device.will_write(target.parts[0].shifted(column).run(0, 2))
                })?;
                store(device, &target, entries, with_values.then_some(&source.values()))
            },
        )
    }

    fn cusparseXcoo2csr(call, handle: Handle, rows: Pointer, nnz: i32, m: i32, offsets: Pointer, base: u32) {
        let (rows, m) =
            (Array::dense(c"row indices", rows, DataType::I32, count("nnz", nnz)?), count("m", m)?);
        let offsets =
            flag("the index base", base).map(|_| Array::new(c"row offsets", offsets, DataType::I32))?;
        call.enqueue(Sparse::of(handle)?.stream, move |device| {
            let rows: Vec<usize> = read_indices(device, &rows)?
                .into_iter()
                .map(|row| (row - i64::from(base)) as usize)
                .collect();
            if let Some(at) = rows.iter().position(|&row| row >= m) {
                device.will_write(offsets.run(rows[at], 2))?;
                return Err(Error::Invalid(format!(
                    "value {at} is in row {}, counted from 0, of {m}",
                    rows[at] as i64
                )));
            }
            require(rows.is_sorted(), "the row indices are not sorted")?;
            write_offsets(device, &offsets, m, &rows, base)
        })
    }

    fn cusparseXcsr2coo(call, handle: Handle, offsets: Pointer, nnz: i32, m: i32, rows: Pointer, base: u32) {
        let mut matrix = Matrix::csr(DataType::F32, [m, 0, nnz], [NONE, offsets, rows], base)?;
        matrix.parts[1].name = c"row indices";
        call.enqueue(Sparse::of(handle)?.stream, move |device| {
            let spans =
                device.will_write(matrix.parts[1].run(0, matrix.nnz)).and_then(|()| matrix.spans(device))?;
            let first = matrix.parts[1].run(spans.first().map_or(0, |span| span.start), 0);
            write_indices(
                device,
                &first,
                spans.into_iter().enumerate().flat_map(|(row, span)| span.map(move |_| row)),
                base,
            )
        })
    }

    fn cusparseSnnz | cusparseDnnz | cusparseCnnz | cusparseZnnz(
        call, handle: Handle, direction: u32, m: i32, n: i32, descriptor: Handle, a: Pointer, lda: i32,
        counts: Pointer, total: Out<u8>,
    ) {
        let a = Dense::new(Array::new(c"A", a, call.kind()), [count("m", m)?, count("n", n)?], lda, false)?;
        let a = if Properties::of(descriptor).and(flag("the direction", direction))? {
            a.transposed()
        } else {
            a
        };
        Sparse::of(handle)?.give_count(call, total, move |device| {
            store_counts(device, counts, a.rows, nonzeros(device, &a)?.iter().map(|entry| entry.row))
        })
    }

    fn cusparseSnnz_compress | cusparseDnnz_compress | cusparseCnnz_compress | cusparseZnnz_compress(
        call, handle: Handle, m: i32, descriptor: Handle, values: Pointer, offsets: Pointer, counts: Pointer,
        total: Out<u8>, tol: Float,
    ) {
        let matrix =
            Matrix::csr(call.kind(), [m, 0, 0], [values, offsets, NONE], Properties::of(descriptor)?.base)?;
        let tolerance = tol.value(call.kind());
        require(tolerance >= 0.0, "tol is negative")?;
        Sparse::of(handle)?.give_count(call, total, move |device| {
            let matrix = matrix.counted(device)?;
            let (spans, values) = (matrix.spans(device)?, device.load::<C64>(matrix.values())?);
            let places = spans.into_iter().enumerate().flat_map(|(row, span)| span.map(move |at| (row, at)));
            let kept = places.filter(|it| values[it.1].norm() > tolerance || values[it.1].is_nan());
            store_counts(device, counts, matrix.rows(), kept.map(|it| it.0))
        })
    }

    fn cusparseScsr2csr_compress | cusparseDcsr2csr_compress | cusparseCcsr2csr_compress
        | cusparseZcsr2csr_compress(
        call, handle: Handle, m: i32, n: i32, descriptor: Handle, values: Pointer, indices: Pointer,
        offsets: Pointer, nnz: i32, _counts: Pointer, new_values: Pointer, new_indices: Pointer,
        new_offsets: Pointer, tol: Float,
    ) {
        let (kind, base) = (call.kind(), Properties::of(descriptor)?.base);
        let source = Matrix::csr(kind, [m, n, nnz], [values, offsets, indices], base)?;
        let target = Matrix::csr(kind, [m, n, 0], [new_values, new_offsets, new_indices], base)?;
        call.enqueue(Sparse::of(handle)?.stream, move |device| {
            store(device, &target, large_entries(device, &source, tol.value(kind))?, Some(&source.values()))
        })
    }

    fn cusparseXcsr2bsrNnz(
        call, handle: Handle, direction: u32, m: i32, n: i32, a: Handle, offsets: Pointer, indices: Pointer,
        block: i32, c: Handle, new_offsets: Pointer, total: Out<u8>,
    ) {
        let source =
            Matrix::csr(DataType::F32, [m, n, 0], [NONE, offsets, indices], Properties::of(a)?.base)?;
        let target = covering(DataType::F32, [m, n], [NONE, new_offsets, NONE], c, direction, block)?;
        Sparse::of(handle)?.give_count(call, total, move |device| {
            let (_, keys) = blocks(device, &source.counted(device)?, block as usize)?;
            target.store_offsets(device, &keys).map(|()| keys.len())
        })
    }

    fn cusparseScsr2bsr | cusparseDcsr2bsr | cusparseCcsr2bsr | cusparseZcsr2bsr(
        call, handle: Handle, direction: u32, m: i32, n: i32, a: Handle, values: Pointer, offsets: Pointer,
        indices: Pointer, block: i32, c: Handle, new_values: Pointer, new_offsets: Pointer,
        new_indices: Pointer,
    ) {
        let source =
            Matrix::csr(call.kind(), [m, n, 0], [values, offsets, indices], Properties::of(a)?.base)?;
        let (target, size) = (
            covering(call.kind(), [m, n], [new_values, new_offsets, new_indices], c, direction, block)?,
            block as usize,
        );
        call.enqueue(Sparse::of(handle)?.stream, move |device| {
            let source = source.counted(device)?;
            let (entries, keys) = blocks(device, &source, size)?;
            let all = Matrix { nnz: keys.len(), ..target.clone() }.values();
            let moves = entries.iter().map(|&Entry { row, column, at }| {
                let (outer, inner) = if direction == 0 { (row, column) } else { (column, row) };
                (
                    at,
                    (keys.partition_point(|&key| key < (row / size, column / size)) * size + outer % size)
                        * size
                        + inner % size,
                )
            });
            device.will_write(&all)?;
            device.put(&all, &moved(&source.select(device, &entries)?.carry(device)?, &all, moves)?)?;
            target.store_offsets(device, &keys).and_then(|()| target.store_indices(device, &keys))
        })
    }

    fn cusparseSbsr2csr | cusparseDbsr2csr | cusparseCbsr2csr | cusparseZbsr2csr(
        call, handle: Handle, direction: u32, mb: i32, nb: i32, a: Handle, values: Pointer, offsets: Pointer,
        indices: Pointer, block: i32, c: Handle, new_values: Pointer, new_offsets: Pointer,
        new_indices: Pointer,
    ) {
        let source = Matrix::bsr(
            call.kind(),
            [mb, nb, 0],
            [values, offsets, indices],
            Properties::of(a)?,
            direction,
            block,
        )?;
        let target = Matrix::csr(
            call.kind(),
            [0; 3],
            [new_values, new_offsets, new_indices],
            Properties::of(c)?.base,
        )?;
        let target = Matrix { shape: source.shape, ..target };
        call.enqueue(Sparse::of(handle)?.stream, move |device| {
            let source = source.counted(device)?;
            store(device, &target, source.entries(device, NOWHERE)?, Some(&source.values()))
        })
    }
}
