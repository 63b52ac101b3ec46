//! Tridiagonal and pentadiagonal systems. All are solved by elimination with partial pivoting.

use std::ffi::CStr;

use super::CUSPARSE;
use super::context::{Sparse, optional_workspace, workspace_size};
use super::dense::Dense;
use crate::arrays::Array;
use crate::call::{Call, api};
use crate::device::Device;
use crate::errors::{Result, count};
use crate::ffi::{Handle, Out, Pointer};
use crate::numbers::{Number, in_double};

const MOST_DIAGONALS: usize = 5;

/// Each row has its elements from its first diagonal's on, and becomes its unknown in `x`.
fn eliminate<N: Number>(mut rows: Vec<[N; MOST_DIAGONALS]>, below: usize, x: &mut [N]) {
    let size = rows.len();
    // From here on, a row that takes part in a step starts at that step's column.
    rows.iter_mut().take(below).enumerate().for_each(|(at, row)| row.rotate_left(below - at));
    for step in 0..size {
        let (end, weight) = ((step + below + 1).min(size), |at: usize| rows[at][0].widened().l1_norm());
        let pivot = (step..end).fold(step, |best, at| if weight(at) > weight(best) { at } else { best });
        rows.swap(step, pivot);
        x.swap(step, pivot);
        for at in step + 1..end {
            let (factor, top, old) = (rows[at][0] / rows[step][0], rows[step], rows[at]);
            rows[at] = std::array::from_fn(|j| {
                if j + 1 < MOST_DIAGONALS { old[j + 1] - factor * top[j + 1] } else { N::zero() }
            });
            let known = x[step];
            x[at] -= factor * known;
        }
    }
    for at in (0..size).rev() {
        let rest = rows[at][1..].iter().zip(&x[at + 1..]).fold(x[at], |rest, (&a, &x)| rest - a * x);
        x[at] = rest / rows[at][0];
    }
}

/// Each column of `x` is a system. The diagonals, from the lowest, have a column for each or one for all.
fn solve<N: Number>(device: &Device, diagonals: &[Dense], x: &Dense) -> Result {
    let (below, size, systems, width) = (diagonals.len() / 2, x.rows, x.columns, diagonals[0].columns);
    let mut all: Vec<N> = x.load(device)?;
    if all.is_empty() {
        return Ok(());
    }
    let load = |(at, diagonal): (usize, &Dense)| {
        diagonal.load_rows::<N>(device, below.saturating_sub(at)..(size + below).saturating_sub(at).min(size))
    };
    let diagonals = diagonals.iter().enumerate().map(load).collect::<Result<Vec<_>>>()?;
    for system in 0..systems {
        let row = |i: usize| {
            std::array::from_fn(|at| diagonals.get(at).map_or(N::zero(), |it| it[i * width + system % width]))
        };
        let mut unknowns: Vec<N> = all[system..].iter().step_by(systems).copied().collect();
        eliminate((0..size).map(row).collect(), below, &mut unknowns);
        all[system..].iter_mut().step_by(systems).zip(unknowns).for_each(|(place, value)| *place = value);
    }
    x.store(device, &all)
}

fn enqueue(call: Call, handle: Handle, diagonals: Vec<Dense>, x: Dense, buffer: Pointer) -> Result {
    let routine = move |device: &Device| in_double!(x.kind(), N => solve::<N>(device, &diagonals, &x));
    Sparse::of(handle)?.enqueue(call, optional_workspace(buffer), routine)
}

/// For systems that each have their own diagonals. The last of `arrays` is the right side.
fn enqueue_batch(
    call: Call,
    handle: Handle,
    arrays: &[(&'static CStr, Pointer)],
    [m, batches]: [i32; 2],
    stride: Option<i32>,
    buffer: Pointer,
) -> Result {
    let shape = [count("m", m)?, count("batchCount", batches)?];
    let dense = |&(name, at)| {
        Dense::new(Array::new(name, at, call.kind()), shape, stride.unwrap_or(batches), stride.is_none())
    };
    let (diagonals, x) = arrays.split_at(arrays.len() - 1);
    enqueue(call, handle, diagonals.iter().map(dense).collect::<Result<_>>()?, dense(&x[0])?, buffer)
}

api! { CUSPARSE:
    fn cusparseSgtsv2_bufferSizeExt | cusparseDgtsv2_bufferSizeExt | cusparseCgtsv2_bufferSizeExt
        | cusparseZgtsv2_bufferSizeExt | cusparseSgtsv2_nopivot_bufferSizeExt
        | cusparseDgtsv2_nopivot_bufferSizeExt | cusparseCgtsv2_nopivot_bufferSizeExt
        | cusparseZgtsv2_nopivot_bufferSizeExt(
        _, handle: Handle, m: i32, n: i32, _dl: Pointer, _d: Pointer, _du: Pointer, _b: Pointer, _ldb: i32,
        size: Out<usize>,
    ) {
        count("m or n", m.min(n)).and_then(|_| workspace_size(handle, size))
    }

    fn cusparseSgtsv2 | cusparseDgtsv2 | cusparseCgtsv2 | cusparseZgtsv2 | cusparseSgtsv2_nopivot
        | cusparseDgtsv2_nopivot | cusparseCgtsv2_nopivot | cusparseZgtsv2_nopivot(
        call, handle: Handle, m: i32, n: i32, dl: Pointer, d: Pointer, du: Pointer, b: Pointer, ldb: i32,
        buffer: Pointer,
    ) {
        let b = Dense::new(Array::new(c"B", b, call.kind()), [count("m", m)?, count("n", n)?], ldb, false)?;
        let diagonals = [(c"dl", dl), (c"d", d), (c"du", du)]
            .map(|(name, at)| Dense::column(Array::new(name, at, call.kind()), b.rows));
        enqueue(call, handle, diagonals.into(), b, buffer)
    }

    fn cusparseSgtsv2StridedBatch_bufferSizeExt | cusparseDgtsv2StridedBatch_bufferSizeExt
        | cusparseCgtsv2StridedBatch_bufferSizeExt | cusparseZgtsv2StridedBatch_bufferSizeExt(
        _, handle: Handle, m: i32, _dl: Pointer, _d: Pointer, _du: Pointer, _x: Pointer, batches: i32,
        _stride: i32, size: Out<usize>,
    ) {
        count("m or batchCount", m.min(batches)).and_then(|_| workspace_size(handle, size))
    }

    fn cusparseSgtsv2StridedBatch | cusparseDgtsv2StridedBatch | cusparseCgtsv2StridedBatch
        | cusparseZgtsv2StridedBatch(
        call, handle: Handle, m: i32, dl: Pointer, d: Pointer, du: Pointer, x: Pointer, batches: i32,
        stride: i32, buffer: Pointer,
    ) {
        enqueue_batch(
            call,
            handle,
            &[(c"dl", dl), (c"d", d), (c"du", du), (c"x", x)],
            [m, batches],
            Some(stride),
            buffer,
        )
    }

    fn cusparseSgtsvInterleavedBatch_bufferSizeExt | cusparseDgtsvInterleavedBatch_bufferSizeExt
        | cusparseCgtsvInterleavedBatch_bufferSizeExt | cusparseZgtsvInterleavedBatch_bufferSizeExt(
        _, handle: Handle, _alg: i32, m: i32, _dl: Pointer, _d: Pointer, _du: Pointer, _x: Pointer,
        batches: i32, size: Out<usize>,
    ) {
        count("m or batchCount", m.min(batches)).and_then(|_| workspace_size(handle, size))
    }

    fn cusparseSgtsvInterleavedBatch | cusparseDgtsvInterleavedBatch | cusparseCgtsvInterleavedBatch
        | cusparseZgtsvInterleavedBatch(
        call, handle: Handle, _alg: i32, m: i32, dl: Pointer, d: Pointer, du: Pointer, x: Pointer,
        batches: i32, buffer: Pointer,
    ) {
        enqueue_batch(
            call,
            handle,
            &[(c"dl", dl), (c"d", d), (c"du", du), (c"x", x)],
            [m, batches],
            None,
            buffer,
        )
    }

    fn cusparseSgpsvInterleavedBatch_bufferSizeExt | cusparseDgpsvInterleavedBatch_bufferSizeExt
        | cusparseCgpsvInterleavedBatch_bufferSizeExt | cusparseZgpsvInterleavedBatch_bufferSizeExt(
        _, handle: Handle, _alg: i32, m: i32, _ds: Pointer, _dl: Pointer, _d: Pointer, _du: Pointer,
        _dw: Pointer, _x: Pointer, batches: i32, size: Out<usize>,
    ) {
        count("m or batchCount", m.min(batches)).and_then(|_| workspace_size(handle, size))
    }

    fn cusparseSgpsvInterleavedBatch | cusparseDgpsvInterleavedBatch | cusparseCgpsvInterleavedBatch
        | cusparseZgpsvInterleavedBatch(
        call, handle: Handle, _alg: i32, m: i32, ds: Pointer, dl: Pointer, d: Pointer, du: Pointer,
        dw: Pointer, x: Pointer, batches: i32, buffer: Pointer,
    ) {
        let arrays = [(c"ds", ds), (c"dl", dl), (c"d", d), (c"du", du), (c"dw", dw), (c"x", x)];
        enqueue_batch(call, handle, &arrays, [m, batches], None, buffer)
    }
}
